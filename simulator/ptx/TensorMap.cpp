// The instructions with which a kernel makes a tensor map.
#include "simulator/ptx/TensorMap.h"

#include "simulator/checks/Checker.h"
#include "simulator/ptx/Instructions.h"

namespace heddle::sim::ptx {
namespace {

struct Field {
  size_t offset;
  Type type = b32;
  /// For an array.
  size_t length = 0;
};

void decodeReplace(Decoder &decoder) {
  constexpr size_t rank = TensorMap::maxRank;
  static const NameMap<Field> fields = {
      {"global_address", {offsetof(TensorMap, address), b64}},
      {"global_stride", {offsetof(TensorMap, strides), b64, rank - 1}},
      {"global_dim", {offsetof(TensorMap, extents), b32, rank}},
      {"box_dim", {offsetof(TensorMap, box), b32, rank}},
      {"element_stride", {offsetof(TensorMap, steps), b32, rank}},
      {"rank", {offsetof(TensorMap, rankMinusOne)}},
      {"elemtype", {offsetof(TensorMap, elementType)}},
      {"interleave_layout", {offsetof(TensorMap, interleave)}},
      {"swizzle_mode", {offsetof(TensorMap, swizzle)}},
      {"swizzle_atomicity", {offsetof(TensorMap, swizzleAtomicity)}},
      {"fill_mode", {offsetof(TensorMap, fillsWithNan)}}};
  const Field &field =
      fields.at(decoder.expect("global_address global_stride global_dim box_dim element_stride "
                               "rank elemtype interleave_layout swizzle_mode "
                               "swizzle_atomicity fill_mode"));
  decoder.expect("tile");
  decoder.expect("b1024");
  Type type = decoder.takeType(field.type.name);
  Space space = decoder.takeSpace();
  Address address = decoder.address(space);
  uint64_t index = field.length != 0 ? decoder.immediate() : 0;
  if (index != 0 && index >= field.length)
    decoder.refuse(concat("there is no dimension ", index));
  decoder.emit([=, offset = field.offset + index * type.bytes(),
                value = decoder.source(type)](Warp &warp, LaneMask lanes) {
    for (unsigned lane : EachLane(lanes)) {
      std::byte *map = locateOne(warp, lane, address.of(warp, lane),
                                 {Access::Store, space, TensorMap::bytes, TensorMap::alignment});
      bool shared = space == Space::Shared || spaceOf(address.of(warp, lane)) == Space::Shared;
      if (checks::Checker *checker = warp.checker())
        checker->accessObject(warp, {laneBit(lane), map + offset, type.bytes(), shared},
                              Access::Store);
      uint64_t bits = warp.read(value, type.isWide(), lane);
      std::memcpy(map + offset, &bits, type.bytes());
    }
  });
}

void decodePublish(Decoder &decoder) {
  decoder.expect("global");
  decoder.expect("shared::cta");
  decoder.ignore("tensormap::generic release cta cluster gpu sys sync aligned");
  Space global = Space::Global;
  Space shared = Space::Shared;
  Address to = decoder.address(global);
  Address from = decoder.address(shared);
  if (decoder.immediate() != TensorMap::bytes)
    decoder.refuse("a tensor map has 128 bytes");
  decoder.emit([=](Warp &warp, LaneMask lanes) {
    if (!warp.converge(lanes))
      return;
    std::byte *map = locateOne(warp, 0, to.of(warp, 0),
                               {Access::Store, global, TensorMap::bytes, TensorMap::alignment});
    const std::byte *draft = locateOne(
        warp, 0, from.of(warp, 0), {Access::Load, shared, TensorMap::bytes, TensorMap::alignment});
    if (checks::Checker *checker = warp.checker()) {
      // The warp acts as one, before and after.
      checker->order.synchronizeLanes(warp);
      checker->accessObject(warp, {laneBit(0), draft, TensorMap::bytes, /*shared=*/true},
                            Access::Load);
      checker->accessObject(warp, {laneBit(0), map, TensorMap::bytes}, Access::Store);
      checker->order.synchronizeLanes(warp);
    }
    std::memcpy(map, draft, TensorMap::bytes);
  });
}

void decodeTensorMap(Decoder &decoder) {
  decoder.requireCapability(90);
  if (decoder.expect("replace cp_fenceproxy") == "replace")
    decodeReplace(decoder);
  else
    decodePublish(decoder);
}

} // namespace

void addTensorMapInstructions(InstructionSet &set) { set["tensormap"] = decodeTensorMap; }

} // namespace heddle::sim::ptx
