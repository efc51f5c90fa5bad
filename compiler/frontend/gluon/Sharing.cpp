#include "compiler/frontend/gluon/Sharing.h"

#include "compiler/frontend/gluon/Encodings.h"

namespace heddle::tt {

static Bits setBitsOf(ArrayRef<Bits> distances) {
  Bits bits = 0;
  for (auto [bit, distance] : llvm::enumerate(distances))
    bits |= Bits(distance != 0) << bit;
  return bits;
}

Bits Sharing::copies() const {
  return setBitsOf(llvm::map_to_vector(steps, [](Step step) { return Bits(!step.distance); }));
}

Bits Sharing::along(unsigned dim) const { return setBitsOf(distancesAlong(dim)); }

BitList Sharing::distancesAlong(unsigned dim) const {
  return llvm::map_to_vector<8>(
      steps, [&](Step step) { return Bits(step.dim == dim ? step.distance : 0); });
}

BitList Sharing::elementsIn(const Shape &whole) const {
  return llvm::map_to_vector<8>(steps, [&](Step step) {
    return Bits(step.distance) << whole.shift(whole.rank() - 1 - step.dim);
  });
}

SmallVector<int64_t> Sharing::partOf(ArrayRef<int64_t> whole) const {
  SmallVector<int64_t> part(whole);
  for (auto [dim, extent] : llvm::enumerate(llvm::reverse(part)))
    extent >>= std::popcount(along(dim));
  return part;
}

SmallVector<int64_t> Sharing::wholeOf(ArrayRef<int64_t> part) const {
  SmallVector<int64_t> whole(part);
  for (auto [dim, extent] : llvm::enumerate(llvm::reverse(whole)))
    extent <<= std::popcount(along(dim));
  return whole;
}

Sharing Sharing::only(unsigned dim, unsigned renamed) const {
  return {llvm::map_to_vector<3>(distancesAlong(dim), [&](Bits distance) {
    return distance ? Step{renamed, distance} : Step();
  })};
}

/// A CGA layout counts in boxes, and block bases count in elements. Steps beyond the tile make
/// copies.
static std::optional<Sharing> readSteps(Attribute layout, SmallVector<int64_t> extents) {
  auto encoding = dyn_cast_or_null<EncodingAttr>(layout);
  if (!encoding)
    return std::nullopt;
  DictionaryAttr fields = encoding.getFields();
  size_t rank = extents.size();
  if (auto gone = fields.getAs<IntegerAttr>("dim"); gone && gone.getValue().ule(rank)) {
    extents.insert(extents.begin() + gone.getInt(), 1);
    std::optional<Sharing> parent = readSteps(fields.get("parent"), extents);
    for (size_t bit = 0; parent && bit < parent->steps.size(); ++bit)
      parent->steps[bit].dim -= parent->steps[bit].dim > rank - gone.getInt();
    return parent;
  }
  if (auto operand = fields.getAs<IntegerAttr>("opIdx"); operand && rank >= 2) {
    extents[rank - (operand.getInt() ? 2 : 1)] = 1;
    return readSteps(fields.get("parent"), extents);
  }
  auto inBoxes = fields.getAs<ArrayAttr>("CGALayout"),
       inElements = fields.getAs<ArrayAttr>("block");
  if (!inBoxes && !inElements)
    return std::nullopt;
  Sharing sharing;
  for (Attribute basis : inBoxes ? inBoxes : inElements) {
    Sharing::Step &step = sharing.steps.emplace_back();
    SmallVector<int64_t> coordinates = numbersIn(basis);
    for (auto [dim, coordinate] : llvm::enumerate(llvm::reverse(coordinates))) {
      if (coordinate &&
          (step.distance || dim >= rank || coordinate < 0 || coordinate > tile::maxTileElements))
        return std::nullopt;
      step = coordinate ? Sharing::Step{unsigned(dim), coordinate} : step;
    }
  }
  Sharing written = sharing;
  for (Sharing::Step &step : sharing.steps) {
    int64_t extent = extents[rank - 1 - step.dim];
    if (inBoxes)
      step.distance *= std::max<int64_t>(extent >> std::popcount(written.along(step.dim)), 1);
    step = step.distance < extent ? step : Sharing::Step();
  }
  return sharing;
}

FailureOr<Sharing> readSharing(Location location, Attribute layout, ArrayRef<int64_t> extents,
                               int blocks) {
  if (blocks == 1)
    return Sharing();
  std::optional<Sharing> sharing =
      extents.empty() ? std::nullopt : readSteps(layout, llvm::to_vector(extents));
  if (!sharing || sharing->steps.size() != llvm::Log2_32(blocks))
    return emitError(location, "this layout needs a cga_layout for ") << blocks << " blocks";
  SmallVector<int64_t> part = sharing->partOf(extents);
  for (auto [dim, extent] : llvm::enumerate(llvm::reverse(part))) {
    BitList distances = sharing->distancesAlong(dim);
    llvm::erase(distances, 0);
    llvm::sort(distances);
    for (auto [bit, distance] : llvm::enumerate(distances))
      if (distance != extent << bit)
        return emitError(location, "this layout is not supported: each block of the cluster must "
                                   "hold neighbouring elements of each dimension");
  }
  return *sharing;
}

} // namespace heddle::tt
