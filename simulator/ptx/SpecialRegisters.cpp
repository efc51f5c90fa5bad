// `%tid` and the other registers that are fixed for the life of a thread.
#include "simulator/Cluster.h"
#include "simulator/ptx/FunctionBuilder.h"

namespace heddle::sim::ptx {
namespace {

struct Thread {
  const Warp &warp;
  unsigned lane;
  const Block &block = warp.block;
  const Cluster &cluster = warp.cluster;
  const Grid &grid = warp.grid;
};

const NameMap<Extent (*)(const Thread &)> vectorRegisters = {
    {"%tid",
     [](auto &t) { return coordinatesOf(t.warp.index * warpSize + t.lane, t.grid.blockExtent); }},
    {"%ntid", [](auto &t) { return t.grid.blockExtent; }},
    {"%ctaid", [](auto &t) { return t.block.coordinates(); }},
    {"%nctaid", [](auto &t) { return t.grid.extent; }},
    {"%clusterid", [](auto &t) { return coordinatesOf(t.cluster.index(), t.grid.clusters()); }},
    {"%nclusterid", [](auto &t) { return t.grid.clusters(); }},
    {"%cluster_ctaid", [](auto &t) { return coordinatesOf(t.block.rank, t.grid.kernel.cluster); }},
    {"%cluster_nctaid", [](auto &t) { return t.grid.kernel.cluster; }}};

const NameMap<std::function<uint64_t(const Thread &)>> scalarRegisters = {
    {"%laneid", [](auto &t) { return t.lane; }},
    {"%warpid", [](auto &t) { return t.warp.index; }},
    {"%nwarpid", [](auto &) { return 64; }},
    {"%smid",
     [](auto &t) {
       return (t.cluster.index() * t.cluster.size() + t.block.rank) %
              t.grid.options.multiprocessors;
     }},
    {"%nsmid", [](auto &t) { return t.grid.options.multiprocessors; }},
    {"%cluster_ctarank", [](auto &t) { return t.block.rank; }},
    {"%cluster_nctarank", [](auto &t) { return t.cluster.size(); }},
    {"%is_explicit_cluster", [](auto &t) { return t.cluster.size() > 1; }},
    {"%lanemask_eq", [](auto &t) { return laneBit(t.lane); }},
    {"%lanemask_lt", [](auto &t) { return lowLanes(t.lane); }},
    {"%lanemask_le", [](auto &t) { return lowLanes(t.lane + 1); }},
    {"%lanemask_ge", [](auto &t) { return t.warp.allLanes() ^ lowLanes(t.lane); }},
    {"%lanemask_gt", [](auto &t) { return t.warp.allLanes() ^ lowLanes(t.lane + 1); }},
    {"%dynamic_smem_size", [](auto &t) { return t.grid.dynamicSharedBytes; }},
    {"%total_smem_size", [](auto &t) { return t.grid.sharedBytes(); }},
    // Libraries name these in code that never runs. What they point to is out of bounds.
    {"%reserved_smem_offset_end", [](auto &) { return sharedBase; }},
    {"%reserved_smem_offset_cap", [](auto &) { return sharedBase; }}};

constexpr std::string_view zeroRegisters =
    "%reserved_smem_offset_begin %reserved_smem_offset_0 %reserved_smem_offset_1 "
    "%envreg1 %envreg2 %gridid";

} // namespace

LaneValue findSpecialRegister(std::string_view name, std::string_view component) {
  if (component.empty() && isAmong(name, zeroRegisters))
    return [](const Warp &, unsigned) { return 0; };
  if (component.empty() && scalarRegisters.contains(name))
    return [&value = scalarRegisters.at(name)](const Warp &warp, unsigned lane) {
      return value({warp, lane});
    };
  if (!vectorRegisters.contains(name) || !isAmong(component, "x y z"))
    return nullptr;
  return [value = vectorRegisters.at(name), axis = component[0] - 'x'](
             const Warp &warp, unsigned lane) { return value({warp, lane})[axis]; };
}

} // namespace heddle::sim::ptx
