#include "compiler/layout/TensorMemory.h"

namespace heddle {

namespace {

/// `ptxas` must give an instruction consecutive registers, so short ones leave it more freedom.
constexpr unsigned mostWordBits = 5;

Layout withLanes(ArrayRef<Bits> lanes, ArrayRef<Bits> offsets) {
  Layout::Bases bases;
  bases[Layout::Lane] = BitList(lanes);
  bases[Layout::Offset] = BitList(offsets);
  return Layout(bases);
}

unsigned bitsInWord(int elementBytes) { return llvm::Log2_32(tensorColumnBytes / elementBytes); }

/// How many columns of a matrix the first of these bases hold side by side.
int64_t countAdjacent(ArrayRef<Bits> offsets, const Shape &shape) {
  Bits count = 1;
  for (; !offsets.empty() && offsets[0] == (count & shape.field(1)) && offsets[0]; count *= 2)
    offsets = offsets.drop_front();
  return count;
}

/// Whether the lanes hold `rows` rows where the MMA of a single thread block expects them.
bool holdsRows(ArrayRef<Bits> lanes, const Shape &shape, int64_t rows) {
  BitList used(lanes);
  if (rows == 64)
    used.erase(used.begin() + 4);
  return used == splitBits(shape.leading(0, rows));
}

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
  BitList lanes = splitBits(shape.leading(0, 32));
  BitList offsets =
      bitsInOrder({shape.leading(1, 4), shape.field(0) & ~unite(lanes), shape.field(1)});
  lanes.resize(tensorLaneBits);
  return withLanes(lanes, offsets);
}

Layout sharedScalesLayout(const Shape &shape) {
  Bits lanes = shape.leading(0, 32);
  return Layout::shared(
      bitsInOrder({shape.leading(1, 4), shape.leading(0, 128) & ~lanes, lanes, shape.all()}));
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

static std::optional<TensorAccess> planWords(const Layout &distributed, const Layout &memory,
                                             int elementBytes, bool packs) {
  ArrayRef<Bits> l = memory.bases(Layout::Lane);
  ArrayRef<Bits> offsets = memory.bases(Layout::Offset).drop_front(packs);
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
    TensorAccess access{.shape = form.shape, .word = word, .words = form.words, .packs = packs};
    for (unsigned bit = form.columns; (c[bit] & registers) && access.words.size() < mostWordBits;
         ++bit, access.repeats *= 2)
      access.words.push_back(c[bit]);
    if (form.shape == TensorAccess::Halves)
      access.gap = tensorAddressOf(memory, lanes.back(), elementBytes);
    return access;
  }
  return std::nullopt;
}

std::optional<TensorAccess> planTensorAccess(const Layout &distributed, const Layout &memory,
                                             int elementBytes) {
  std::optional<TensorAccess> access =
      planWords(distributed, memory, elementBytes, /*packs=*/false);
  ArrayRef<Bits> offsets = memory.bases(Layout::Offset);
  if (!access && elementBytes == 2 && offsets.size() > 1 && !offsets[0] && offsets[1])
    return planWords(distributed, memory, elementBytes, /*packs=*/true);
  return access;
}

Bits TensorTransfer::offsetOf(const Layout &shared, Bits element, int elementBytes) const {
  Bits offset = shared.offsetOf(element) * elementBytes;
  return offset ^ (offset >> 3 & (panelBytes - 16));
}

std::optional<TensorTransfer> planTensorTransfer(const Layout &shared, const Layout &memory,
                                                 int elementBytes) {
  ArrayRef<Bits> lanes = memory.bases(Layout::Lane), offsets = memory.bases(Layout::Offset);
  BitList rows(lanes);
  llvm::erase(rows, 0);
  if (llvm::is_contained(lanes.take_front(5), 0) || shared.mask(Layout::Padding))
    return std::nullopt;
  using enum TensorTransfer::Shape;
  constexpr std::array narrow = {By32x128, Alternating64x128, Adjacent64x128, By128x128};
  for (Bits rowBytes : {32, 16})
    for (Bits panelBytes : {128, 64, 32, 16}) {
      ArrayRef<Bits> row = offsets.take_front(llvm::Log2_32(rowBytes / elementBytes));
      if (Bits(elementBytes) << row.size() != rowBytes || rowBytes > panelBytes ||
          (rowBytes == 32 && rows.size() < tensorLaneBits))
        continue;
      TensorTransfer plan{rowBytes == 32 ? By128x256 : narrow[bool(lanes[5]) + 2 * bool(lanes[6])],
                          unite(row) | unite(rows), panelBytes};
      auto placeOf = [&](Bits element) { return plan.offsetOf(shared, element, elementBytes); };
      auto advances = [&](ArrayRef<Bits> bases, Bits step) {
        return llvm::all_of(llvm::enumerate(bases), [&](auto basis) {
          return placeOf(basis.value()) == step << basis.index();
        });
      };
      plan.bytesBetweenEightRows = placeOf(rows[3]);
      if (advances(row, elementBytes) && advances(ArrayRef(rows).take_front(3), panelBytes) &&
          advances(ArrayRef(rows).drop_front(3), plan.bytesBetweenEightRows) &&
          llvm::all_of(splitBits(memory.all()),
                       [&](Bits bit) { return std::has_single_bit(placeOf(bit)); }))
        return plan;
    }
  return std::nullopt;
}

std::optional<MmaExtents> findMmaExtents(const Layout &memory, const Shape &shape, int elementBytes,
                                         bool pairs) {
  constexpr int64_t fewestColumns = 8, mostColumns = 256;
  ArrayRef<Bits> lanes = memory.bases(Layout::Lane), offsets = memory.bases(Layout::Offset);
  if (unite(offsets.take_front(bitsInWord(elementBytes))))
    return std::nullopt;
  MmaExtents extents{holdsRows(lanes, shape, 128) ? 128 : 64,
                     countAdjacent(offsets.drop_front(bitsInWord(elementBytes)), shape)};
  // A pair with 64 rows in each block keeps the second half of the columns in the upper lanes.
  if (pairs && extents.rows == 64) {
    if (lanes.drop_back() != ArrayRef(splitBits(shape.leading(0, 64))) ||
        lanes.back() != extents.columns)
      return std::nullopt;
    extents.columns *= 2;
  } else if (!holdsRows(lanes, shape, extents.rows)) {
    return std::nullopt;
  }
  extents.columns = std::min(extents.columns, mostColumns);
  if (pairs ? extents.columns != shape.extent(1) || extents.columns < 2 * fewestColumns
            : extents.columns < fewestColumns)
    return std::nullopt;
  return extents;
}

bool suitsMmaOperand(const Layout &memory, const Shape &shape, int64_t rows, int64_t depth) {
  return holdsRows(memory.bases(Layout::Lane), shape, rows) &&
         countAdjacent(memory.bases(Layout::Offset), shape) >= depth;
}

} // namespace heddle
