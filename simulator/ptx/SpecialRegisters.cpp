#include "simulator/ptx/SpecialRegisters.h"

#include "simulator/Cluster.h"
#include "simulator/ptx/Syntax.h"
#include "simulator/ptx/Target.h"

namespace heddle::sim::ptx {
namespace {

using VectorValue = Extent (*)(const Warp &, unsigned lane);
using ScalarValue = uint64_t (*)(const Warp &, unsigned lane);

uint64_t multiprocessors(const Warp &warp, unsigned /*lane*/) {
  return warp.block().grid().options.multiprocessors;
}
template <uint64_t Value>
uint64_t fixed(const Warp & /*warp*/, unsigned /*lane*/) {
  return Value;
}

const NameMap<VectorValue> &vectorRegisters() {
  static const NameMap<VectorValue> table = {
      {"%tid",
       [](const Warp &warp, unsigned lane) {
         return coordinatesOf(warp.index() * warpSize + lane, warp.block().grid().blockExtent);
       }},
      {"%ntid", [](const Warp &warp, unsigned) { return warp.block().grid().blockExtent; }},
      {"%ctaid", [](const Warp &warp, unsigned) { return warp.block().coordinates(); }},
      {"%nctaid", [](const Warp &warp, unsigned) { return warp.block().grid().extent; }},
      {"%clusterid",
       [](const Warp &warp, unsigned) {
         return coordinatesOf(warp.cluster().index(), warp.block().grid().clusters());
       }},
      {"%nclusterid", [](const Warp &warp, unsigned) { return warp.block().grid().clusters(); }},
      {"%cluster_ctaid",
       [](const Warp &warp, unsigned) {
         return coordinatesOf(warp.block().rank(), warp.block().grid().kernel.cluster);
       }},
      {"%cluster_nctaid",
       [](const Warp &warp, unsigned) { return warp.block().grid().kernel.cluster; }},
  };
  return table;
}

const NameMap<ScalarValue> &scalarRegisters() {
  static const NameMap<ScalarValue> table = {
      {"%laneid", [](const Warp &, unsigned lane) -> uint64_t { return lane; }},
      {"%warpid", [](const Warp &warp, unsigned) -> uint64_t { return warp.index(); }},
      {"%nwarpid", fixed<64>},
      {"%smid",
       [](const Warp &warp, unsigned lane) {
         return (warp.cluster().index() * warp.cluster().size() + warp.block().rank()) %
                multiprocessors(warp, lane);
       }},
      {"%nsmid", multiprocessors},
      // Libraries name these in code that never runs. What they point to is out of bounds.
      {"%reserved_smem_offset_begin", fixed<0>},
      {"%reserved_smem_offset_end", fixed<sharedBase>},
      {"%reserved_smem_offset_cap", fixed<sharedBase>},
      {"%reserved_smem_offset_0", fixed<0>},
      {"%reserved_smem_offset_1", fixed<0>},
      {"%envreg1", fixed<0>},
      {"%envreg2", fixed<0>},
      {"%gridid", fixed<0>},
      {"%cluster_ctarank",
       [](const Warp &warp, unsigned) -> uint64_t { return warp.block().rank(); }},
      {"%cluster_nctarank",
       [](const Warp &warp, unsigned) -> uint64_t { return warp.cluster().size(); }},
      {"%is_explicit_cluster",
       [](const Warp &warp, unsigned) -> uint64_t { return warp.cluster().size() > 1; }},
      {"%lanemask_eq", [](const Warp &, unsigned lane) { return laneBit(lane); }},
      {"%lanemask_lt", [](const Warp &, unsigned lane) { return lowLanes(lane); }},
      {"%lanemask_le", [](const Warp &, unsigned lane) { return lowLanes(lane + 1); }},
      {"%lanemask_ge",
       [](const Warp &warp, unsigned lane) { return warp.allLanes() ^ lowLanes(lane); }},
      {"%lanemask_gt",
       [](const Warp &warp, unsigned lane) { return warp.allLanes() ^ lowLanes(lane + 1); }},
      {"%dynamic_smem_size",
       [](const Warp &warp, unsigned) -> uint64_t {
         return warp.block().grid().dynamicSharedBytes;
       }},
      {"%total_smem_size",
       [](const Warp &warp, unsigned) -> uint64_t { return warp.block().grid().sharedBytes(); }},
  };
  return table;
}

} // namespace

std::function<uint64_t(const Warp &, unsigned)> findSpecialRegister(std::string_view name,
                                                                    std::string_view component) {
  if (auto scalar = scalarRegisters().find(name);
      scalar != scalarRegisters().end() && component.empty())
    return scalar->second;
  auto vector = vectorRegisters().find(name);
  if (vector == vectorRegisters().end() ||
      (component != "x" && component != "y" && component != "z"))
    return nullptr;
  return [value = vector->second, axis = component[0] - 'x'](const Warp &warp, unsigned lane) {
    return value(warp, lane)[axis];
  };
}

} // namespace heddle::sim::ptx
