#include "compiler/layout/Boxes.h"

#include "compiler/layout/SharedAccess.h"

#include "llvm/ADT/Sequence.h"

namespace heddle {

std::optional<Boxes> cutIntoBoxes(const Layout &shared, const Shape &shape, unsigned inner,
                                  int elementBytes, int maxSide) {
  for (int swizzleBytes : {128, 64, 32, 0}) {
    // This undoes the layout's swizzle. If it was another one, some basis has several bits.
    BitList offsets = swizzlePanels(shared.bases(Layout::Offset), swizzleBytes, elementBytes);
    if (!llvm::all_of(offsets, [](Bits basis) { return std::has_single_bit(basis); }))
      continue;
    ArrayRef<Bits> rest = offsets;
    Boxes boxes{.swizzleBytes = swizzleBytes};
    auto takeSide = [&](unsigned dim, int64_t most) {
      int64_t side = 1;
      for (; side < most && !rest.empty() && shape.coordinate(rest[0], dim) == side; side *= 2)
        rest = rest.drop_front();
      if (side > 1)
        boxes.sides.emplace_back(dim, side);
      return side > 1;
    };
    takeSide(inner, swizzleBytes ? swizzleBytes / elementBytes : maxSide);
    if (boxes.elements() * elementBytes < std::max(16, swizzleBytes))
      continue;
    while (llvm::any_of(llvm::seq(shape.rank()), [&](unsigned d) { return takeSide(d, maxSide); }))
      ;
    // TMA permutes by the address, so each box must hold the whole pattern, of eight rows.
    if (boxes.elements() * elementBytes >= 8 * swizzleBytes)
      return boxes;
  }
  return std::nullopt;
}

std::optional<Panels> findPanels(const Layout &shared, const Shape &shape, int elementBytes) {
  constexpr int patternRows = 8, maxSide = 256;
  if (shape.rank() != 2 || !shared.bases(Layout::Padding).empty())
    return std::nullopt;
  for (unsigned major : {1, 0})
    for (int bytes : {128, 64, 32}) {
      Bits width = bytes / elementBytes, pattern = patternRows * width;
      Layout one = panelLayout(Shape({maxSide, width}), 1, bytes, elementBytes);
      Bits between = shape.extent(major) > width ? shared.offsetOf(width << shape.shift(major))
                                                 : width * shape.extent(1 - major);
      auto fits = [&](Bits element) {
        Bits column = shape.coordinate(element, major), row = shape.coordinate(element, 1 - major);
        Bits offset = shared.offsetOf(element);
        if (column < width && int(row) < maxSide)
          return offset == one.offsetOf(row * width + column);
        return std::has_single_bit(offset) && offset >= pattern &&
               (row || int(column) >= maxSide || offset == between * (column / width));
      };
      if (shape.extent(1 - major) >= patternRows && llvm::all_of(splitBits(shape.all()), fits))
        return Panels{major, bytes, int64_t(between) * elementBytes};
    }
  return std::nullopt;
}

} // namespace heddle
