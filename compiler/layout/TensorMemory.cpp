#include "compiler/layout/TensorMemory.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/Support/MathExtras.h"

#include <bit>

using llvm::ArrayRef;

namespace heddle {

namespace {

/// An assembler needs an instruction's registers side by side, so short ones leave it more freedom.
constexpr unsigned mostWordBits = 5;

Layout withLanes(ArrayRef<Bits> lanes, ArrayRef<Bits> offsets) {
  Layout::Bases bases;
  bases[Layout::Lane] = BitList(lanes);
  bases[Layout::Offset] = BitList(offsets);
  return Layout(bases);
}

unsigned bitsInWord(int elementBytes) { return llvm::Log2_32(tensorColumnBytes / elementBytes); }

} // namespace

bool coversTensorMemory(const Layout &layout, Bits all) {
  ArrayRef<Bits> lanes = layout.bases(Layout::Lane), offsets = layout.bases(Layout::Offset);
  int count = 0;
  for (Bits basis : llvm::concat<const Bits>(lanes, offsets))
    count += std::popcount(basis) > 1 ? 64 : std::popcount(basis);
  return layout == withLanes(lanes, offsets) && lanes.size() == tensorLaneBits &&
         layout.all() == all && count == std::popcount(all);
}

Layout tensorLayout(const Shape &shape, int elementBytes, bool packed) {
  BitList lanes = splitBits(shape.leading(0, 128)), offsets(packed ? 0 : bitsInWord(elementBytes));
  if (lanes.size() < tensorLaneBits)
    lanes.insert(lanes.begin() + 4, 0);
  llvm::append_range(offsets, splitBits(shape.all() & ~unite(lanes)));
  return withLanes(lanes, offsets);
}

Layout tensorScalesLayout(const Shape &shape) {
  BitList lanes = splitBits(shape.leading(0, 32)), offsets = splitBits(shape.leading(1, 4));
  llvm::append_range(offsets, splitBits(shape.field(0) & ~unite(lanes)));
  llvm::append_range(offsets, splitBits(shape.field(1) & ~unite(offsets)));
  lanes.resize(tensorLaneBits);
  return withLanes(lanes, offsets);
}

Layout sharedScalesLayout(const Shape &shape) {
  BitList offsets;
  for (Bits next : {shape.leading(1, 4), shape.leading(0, 128) & ~shape.leading(0, 32),
                    shape.leading(0, 32), shape.all()})
    llvm::append_range(offsets, splitBits(next & ~unite(offsets)));
  return Layout::shared(offsets);
}

Bits tensorAddressOf(const Layout &memory, Bits element, int elementBytes) {
  auto placeIn = [&](Layout::Axis axis) {
    Bits place = 0;
    for (auto [bit, basis] : llvm::enumerate(memory.bases(axis)))
      place |= Bits((basis & element) != 0) << bit;
    return place;
  };
  return placeIn(Layout::Lane) << 16 | placeIn(Layout::Offset) >> bitsInWord(elementBytes);
}

std::optional<TensorAccess> planTensorAccess(const Layout &distributed, const Layout &memory,
                                             int elementBytes) {
  ArrayRef<Bits> l = memory.bases(Layout::Lane), offsets = memory.bases(Layout::Offset);
  ArrayRef<Bits> lanes = distributed.bases(Layout::Lane), warps = distributed.bases(Layout::Warp);
  Bits registers = distributed.mask(Layout::Register);
  if (elementBytes > tensorColumnBytes || offsets.size() < bitsInWord(elementBytes) ||
      warps.take_front(2) != l.take_back(2))
    return std::nullopt;
  BitList word(offsets.take_front(bitsInWord(elementBytes))), c(offsets.drop_front(word.size()));
  c.append(3, 0);
  if (unite(word) & ~registers)
    return std::nullopt;

  struct Form {
    TensorAccess::Shape shape;
    BitList lanes, words;
    /// The bits of the column that those take.
    unsigned columns;
  };
  const std::array<Form, 5> forms = {{
      {TensorAccess::By32x32, {l[0], l[1], l[2], l[3], l[4]}, {}, 0},
      {TensorAccess::By16x256, {c[1], c[2], l[0], l[1], l[2]}, {c[0], l[3]}, 3},
      {TensorAccess::By16x128, {c[0], c[1], l[0], l[1], l[2]}, {l[3]}, 2},
      {TensorAccess::By16x64, {l[3], c[0], l[0], l[1], l[2]}, {}, 1},
      {TensorAccess::Halves, {l[0], l[1], l[2], l[3]}, {}, 0},
  }};
  for (const Form &form : forms) {
    if (lanes.take_front(form.lanes.size()) != ArrayRef(form.lanes) ||
        llvm::is_contained(form.lanes, 0) ||
        !llvm::all_of(form.words, [&](Bits bit) { return bit & registers; }))
      continue;
    TensorAccess access{form.shape, word, form.words};
    for (unsigned bit = form.columns; (c[bit] & registers) && access.words.size() < mostWordBits;
         ++bit, access.repeats *= 2)
      access.words.push_back(c[bit]);
    if (form.shape == TensorAccess::Halves)
      access.gap = tensorAddressOf(memory, lanes.back(), elementBytes);
    return access;
  }
  return std::nullopt;
}

} // namespace heddle
