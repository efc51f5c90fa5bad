// What makes a tensor map valid, and the ways in which the host and a kernel make one.
#include "simulator/ptx/TensorMap.h"

#include "simulator/checks/Checker.h"
#include "simulator/ptx/Instructions.h"

#include <algorithm>

namespace heddle::sim::ptx {
namespace {

uint32_t sharedRowBytes(const TensorMap &map) {
  return map.isPadded() ? map.box[0] : map.rowBytes();
}

bool keepsRulesOfPadding(const TensorMap &map) {
  constexpr uint32_t rowElements = 128, alignment = 32;
  return map.box[0] == rowElements && map.extents[0] % rowElements == 0 &&
         map.address % alignment == 0 &&
         std::ranges::all_of(std::span(map.strides).first(map.rankMinusOne),
                             [](uint64_t stride) { return stride % alignment == 0; });
}

/// The driver's documented rules. Empty if the map keeps them.
std::string findBrokenRule(const TensorMap &map) {
  constexpr uint32_t maxBoxExtent = 256;
  if (map.address % chunkBytes != 0)
    return concat("has the address ", hex(map.address), ", which is not a multiple of 16");
  for (size_t i = 0; i <= map.rankMinusOne; ++i) {
    if (map.extents[i] == 0)
      return concat("has an extent in dimension ", i, " that is not 1 to 2^32");
    if (map.box[i] == 0 || map.box[i] > maxBoxExtent)
      return concat("has a box side of ", map.box[i], ", which is not 1 to ", maxBoxExtent);
    if (i != 0 && (map.strides[i - 1] % chunkBytes != 0 || map.strides[i - 1] >> 40 != 0))
      return concat("has a stride of ", map.strides[i - 1],
                    " bytes, which is not a multiple of 16 below 2^40");
  }
  if (map.isPadded() && !keepsRulesOfPadding(map))
    return "pads its elements, and so needs rows of 128 of them, a first extent that is a multiple "
           "of 128, and an address and strides that are multiples of 32";
  if (map.elementBits() < 8 && (map.fillsWithNan != 0 || map.extents[0] % 2 != 0))
    return "has elements of less than a byte, and an odd first extent or a fill of NaN";
  uint32_t rowBytes = sharedRowBytes(map);
  if (rowBytes % chunkBytes != 0 || (map.swizzle != 0 && rowBytes > chunkBytes << map.swizzle))
    return concat("has rows of ", rowBytes,
                  " bytes, which are not a multiple of 16 within the span of its swizzle");
  return "";
}

struct Field {
  size_t offset;
  Type type = b32;
  /// For an array.
  size_t length = 0;
};

void decodeReplace(Decoder &decoder) {
  constexpr size_t rank = TensorMap::maxRank;
  Field field =
      decoder.expectFrom<Field>({{"global_address", {offsetof(TensorMap, address), b64}},
                                 {"global_stride", {offsetof(TensorMap, strides), b64, rank - 1}},
                                 {"global_dim", {offsetof(TensorMap, extents), b32, rank}},
                                 {"box_dim", {offsetof(TensorMap, box), b32, rank}},
                                 {"element_stride", {offsetof(TensorMap, steps), b32, rank}},
                                 {"rank", {offsetof(TensorMap, rankMinusOne)}},
                                 {"elemtype", {offsetof(TensorMap, elementType)}},
                                 {"interleave_layout", {offsetof(TensorMap, interleave)}},
                                 {"swizzle_mode", {offsetof(TensorMap, swizzle)}},
                                 {"swizzle_atomicity", {offsetof(TensorMap, swizzleAtomicity)}},
                                 {"fill_mode", {offsetof(TensorMap, fillsWithNan)}}});
  decoder.expectAll({"tile", "b1024"});
  Type type = decoder.takeType(field.type.name);
  Space space = decoder.takeSpace();
  Address address = decoder.address(space);
  uint64_t index = field.length != 0 ? decoder.immediate() : 0;
  if (index != 0 && index >= field.length)
    decoder.refuse(concat("there is no dimension ", index));
  size_t offset = field.offset + index * type.bytes();
  decoder.emitEachLane([=, value = decoder.source(type)](Warp &warp, unsigned lane) {
    std::byte *map = TensorMap::locate(warp, lane, address.of(warp, lane), Access::Store, space);
    bool shared = space == Space::Shared || spaceOf(address.of(warp, lane)) == Space::Shared;
    if (checks::Checker *checker = warp.checker()) {
      checker->accessObject(warp, {laneBit(lane), map + offset, type.bytes(), shared},
                            Access::Store);
      if (!shared)
        checker->tensorMaps.write(warp, lane, map);
    }
    uint64_t bits = warp.read(value, type.isWide(), lane);
    std::memcpy(map + offset, &bits, type.bytes());
  });
}

void decodePublish(Decoder &decoder) {
  decoder.expectAll({"global", "shared::cta"});
  decoder.ignore("tensormap::generic release cta cluster gpu sys sync aligned");
  Address to = decoder.addressIn(Space::Global);
  Address from = decoder.addressIn(Space::Shared);
  if (decoder.immediate() != TensorMap::bytes)
    decoder.refuse("a tensor map has 128 bytes");
  decoder.emitWarpWide([=](Warp &warp) {
    std::byte *map = TensorMap::locate(warp, 0, to.of(warp, 0), Access::Store, Space::Global);
    std::byte *draft = TensorMap::locate(warp, 0, from.of(warp, 0), Access::Load, Space::Shared);
    if (checks::Checker *checker = warp.checker()) {
      // The warp acts as one, before and after.
      checker->order.synchronizeLanes(warp);
      checker->accessObject(warp, {laneBit(0), draft, TensorMap::bytes, /*shared=*/true},
                            Access::Load);
      checker->accessObject(warp, {laneBit(0), map, TensorMap::bytes}, Access::Store);
      checker->tensorMaps.write(warp, 0, map);
      checker->tensorMaps.release(warp);
      checker->order.synchronizeLanes(warp);
    }
    std::memcpy(map, draft, TensorMap::bytes);
  });
}

} // namespace

void decodeTensorMap(Decoder &decoder) {
  decoder.requireCapability(90);
  if (decoder.expect("replace cp_fenceproxy") == "replace")
    decodeReplace(decoder);
  else
    decodePublish(decoder);
}

TensorMap TensorMap::encode(const runtime::TensorView &view) {
  auto refuse = [](std::string_view objection) {
    throw Error(runtime::Status::Refused, concat("error: the tensor map ", objection, "\n"));
  };
  if (view.rank == 0 || view.rank > maxRank)
    refuse(concat("has rank ", view.rank, ", which is not 1 to ", maxRank));
  if (!std::has_single_bit(view.elementBytes) || view.elementBytes > sizeof(uint64_t))
    refuse(concat("cannot have elements of ", view.elementBytes, " bytes"));
  uint32_t span = view.swizzleBytes;
  if (span != 0 && span != 32 && span != 64 && span != 128)
    refuse(concat("cannot have a swizzle of ", span, " bytes"));
  // The codes of the unsigned types happen to be half their sizes.
  TensorMap map{.address = view.address,
                .box = view.box,
                .rankMinusOne = view.rank - 1,
                .elementType = view.padsFp4 ? paddedFp4 : view.elementBytes / 2,
                .swizzle = static_cast<uint32_t>(std::bit_width(span / 32))};
  map.steps.fill(1);
  std::ranges::copy(std::span(view.strides).subspan(1), map.strides.begin());
  // No coordinate reaches the last element of the largest extent.
  for (size_t i = 0; i < view.rank; ++i)
    if (view.extents[i] <= uint64_t{1} << 32)
      map.extents[i] = std::min<uint64_t>(view.extents[i], UINT32_MAX);
  if (std::string rule = findBrokenRule(map); !rule.empty())
    refuse(rule);
  return map;
}

std::optional<Type> TensorMap::element() const {
  constexpr std::array names = {"u8", "u16", "u32",  "s32", "u64", "s64", "f16", "f32",
                                "",   "f64", "bf16", "",    "",    "u8",  "u8",  "u8"};
  return findType(elementType < names.size() ? names[elementType] : "");
}

unsigned TensorMap::elementBits() const {
  if (elementType < packedFp4)
    return element()->bits;
  return elementType == paddedFp6 ? 6 : 4;
}

TensorMap TensorMap::read(const Warp &warp, unsigned lane, const std::byte *place, size_t rank) {
  constexpr uint32_t maxBoxBytes = 1 << 20;
  auto refuse = [&](const std::string &reason) { warp.fault(lane, "the tensor map " + reason); };
  auto map = readAs<TensorMap>(place);
  if (map.rankMinusOne != rank - 1)
    refuse(concat("does not have rank ", rank));
  if (!map.element() || map.interleave != 0 || map.swizzle > 3 ||
      (map.swizzleAtomicity != 0 && (map.swizzle != 3 || map.swizzleAtomicity != 1)))
    refuse("has an element type or a layout that is not supported");
  if (std::string rule = findBrokenRule(map); !rule.empty())
    refuse(rule);
  uint64_t boxBytes = sharedRowBytes(map);
  for (size_t i = 0; i < rank; ++i) {
    if (map.steps[i] != 1)
      refuse("has an element stride other than 1, which is not supported");
    boxBytes *= i != 0 ? map.box[i] : 1;
  }
  if (map.swizzle != 0 && sharedRowBytes(map) != chunkBytes << map.swizzle)
    refuse("has rows narrower than its swizzle, which is not supported");
  if (boxBytes > maxBoxBytes)
    refuse("has a box that is larger than shared memory");
  return map;
}

} // namespace heddle::sim::ptx
