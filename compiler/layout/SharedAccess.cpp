#include "compiler/layout/SharedAccess.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/Support/MathExtras.h"

#include <algorithm>
#include <bit>
#include <optional>

using llvm::ArrayRef;

namespace heddle {

namespace {

constexpr int wordBytes = 4, vectorBytes = 16, allBanksBytes = 128;

/// How many bits number the elements in `bytes`.
unsigned bitsIn(int bytes, int elementBytes) {
  return bytes > elementBytes ? llvm::Log2_32(bytes / elementBytes) : 0;
}

/// Whether the lowest `count` bits of the offset are single bits that no swizzle touches.
bool isPlainPrefix(ArrayRef<Bits> offsets, unsigned count) {
  return count <= offsets.size() &&
         llvm::all_of(offsets.take_front(count), [](Bits b) { return std::has_single_bit(b); }) &&
         !(unite(offsets.take_front(count)) & unite(offsets.drop_front(count)));
}

/// The lane bits that vary among the lanes that the banks serve together.
ArrayRef<Bits> lanesServedTogether(ArrayRef<Bits> lanes, int rowBytes) {
  return lanes.take_front(bitsIn(allBanksBytes, std::max(rowBytes, wordBytes)));
}

std::optional<SharedAccess> planMatrixAccess(const Layout &distributed, ArrayRef<Bits> offsets,
                                             int elementBytes, ArrayRef<Bits> preferred) {
  unsigned rowBits = bitsIn(vectorBytes, elementBytes);
  if (elementBytes > wordBytes || !isPlainPrefix(offsets, rowBits))
    return std::nullopt;
  ArrayRef<Bits> row = offsets.take_front(rowBits), lanes = distributed.bases(Layout::Lane);
  Bits registers = distributed.mask(Layout::Register);
  BitList spare;
  for (Bits bit : llvm::concat<const Bits>(preferred, distributed.bases(Layout::Register)))
    if ((bit & registers & ~unite(row)) && !llvm::is_contained(spare, bit))
      spare.push_back(bit);

  SharedAccess access{.rowBytes = vectorBytes};
  ArrayRef<Bits> matrices = spare;
  if (row.take_back(2) == lanes.take_front(2) && !(unite(row.drop_back(2)) & ~registers)) {
    access.kind = SharedAccess::Matrix;
    access.registers = BitList(row.drop_back(2));
    access.addressLanes = BitList(lanes.drop_front(2));
  } else if (elementBytes == 2 && row == lanes.drop_front(2) && !spare.empty()) {
    access.kind = SharedAccess::TransposedMatrix;
    access.registers = {spare[0]};
    access.addressLanes = {spare[0], lanes[0], lanes[1]};
    matrices = matrices.drop_front();
  } else {
    return std::nullopt;
  }
  llvm::append_range(access.registers, matrices.take_front(2));
  llvm::append_range(access.addressLanes, matrices.take_front(2));
  access.addressLanes.resize(lanes.size());
  return access;
}

} // namespace

SharedAccess planSharedAccess(const Layout &distributed, const Layout &shared, int elementBytes,
                              bool matrices, ArrayRef<Bits> preferred) {
  ArrayRef<Bits> offsets = shared.bases(Layout::Offset);
  unsigned width = bitsIn(vectorBytes, elementBytes);
  while (!isPlainPrefix(offsets, width) ||
         (unite(offsets.take_front(width)) & ~distributed.mask(Layout::Register)))
    --width;
  if (matrices)
    if (auto matrix = planMatrixAccess(distributed, offsets, elementBytes, preferred);
        matrix && matrix->registers.size() > width)
      return *matrix;
  return {SharedAccess::Vector, BitList(offsets.take_front(width)),
          BitList(distributed.bases(Layout::Lane)), elementBytes << width};
}

int bankConflictFactor(const SharedAccess &access, const Layout &shared, int elementBytes) {
  BitList words, banks;
  for (Bits lane : lanesServedTogether(access.addressLanes, access.rowBytes)) {
    words.push_back(shared.offsetOf(lane) * elementBytes / wordBytes);
    banks.push_back(words.back() % (allBanksBytes / wordBytes));
  }
  return 1 << (rankOf(words) - rankOf(banks));
}

int64_t sharedAccessCost(const Layout &distributed, const Layout &shared, int elementBytes,
                         bool matrices) {
  SharedAccess access = planSharedAccess(distributed, shared, elementBytes, matrices);
  int64_t passes = std::max(1, (elementBytes << access.registers.size()) / wordBytes);
  return (distributed.numRegisters() >> access.registers.size()) *
         (1 + passes * bankConflictFactor(access, shared, elementBytes));
}

Layout swizzleAround(ArrayRef<Bits> vector, const Layout &writer, const Layout &reader,
                     int elementBytes) {
  Bits rest = writer.all() & ~unite(vector);
  BitList plain(vector);
  llvm::append_range(plain, splitBits(rest));
  auto spread = [&](const Layout &side) {
    unsigned width = 0;
    while (width < vector.size() && (vector[width] & side.mask(Layout::Register)))
      ++width;
    return rest & unite(lanesServedTogether(side.bases(Layout::Lane), elementBytes << width));
  };
  Bits written = spread(writer), read = spread(reader);

  // The upper bits of an offset keep the bank. They cause no conflict if nothing that they span
  // is a difference of two lanes: so take bits that neither side's lanes vary, then sums of one
  // bit from each side, and only then whatever is left.
  BitList sameBank = splitBits(rest & ~written & ~read);
  for (auto [w, r] : llvm::zip(splitBits(written & ~read), splitBits(read & ~written)))
    sameBank.push_back(w ^ r);
  llvm::append_range(sameBank, splitBits(rest));
  auto extend = [](BitList &basis, ArrayRef<Bits> candidates, size_t size) {
    for (Bits candidate : candidates) {
      basis.push_back(candidate);
      if (basis.size() > size || !areIndependent(basis))
        basis.pop_back();
    }
  };
  size_t bankBits = std::min<size_t>(plain.size(), bitsIn(allBanksBytes, elementBytes));
  size_t upperBits = plain.size() - bankBits;
  BitList offsets;
  extend(offsets, sameBank, upperBits);
  extend(offsets, plain, plain.size());
  std::rotate(offsets.begin(), offsets.begin() + upperBits, offsets.end());
  return Layout::shared(offsets);
}

Layout exchangeLayout(const Layout &writer, const Layout &reader, int elementBytes) {
  Bits common = writer.mask(Layout::Register) & reader.mask(Layout::Register);
  std::optional<Layout> best;
  int64_t bestCost = 0;
  // Past the bits that both sides hold, one side alone may still widen its accesses.
  for (const Layout *side : {&writer, &reader}) {
    BitList bits = splitBits(common);
    llvm::append_range(bits, splitBits(side->mask(Layout::Register) & ~common));
    llvm::append_range(bits, splitBits(side->all() & ~side->mask(Layout::Register)));
    for (unsigned width = bitsIn(wordBytes, elementBytes);
         width <= bitsIn(vectorBytes, elementBytes); ++width) {
      Layout shared = swizzleAround(ArrayRef(bits).take_front(width), writer, reader, elementBytes);
      int64_t cost = 0;
      for (const Layout *user : {&writer, &reader}) {
        SharedAccess access = planSharedAccess(*user, shared, elementBytes);
        cost += sharedAccessCost(*user, shared, elementBytes) *
                bankConflictFactor(access, shared, elementBytes);
      }
      if (!best || cost < bestCost)
        std::tie(best, bestCost) = std::pair(shared, cost);
    }
  }
  return best.value_or(Layout());
}

Layout panelLayout(const Shape &shape, unsigned major, int panelBytes, int elementBytes) {
  unsigned minor = 2 * shape.rank() - 3 - major;
  Bits panel = shape.leading(major, panelBytes / elementBytes);
  BitList offsets = splitBits(panel);
  llvm::append_range(offsets, splitBits(shape.field(minor)));
  llvm::append_range(offsets, splitBits(shape.all() & ~panel & ~shape.field(minor)));
  unsigned piece = bitsIn(vectorBytes, elementBytes), line = bitsIn(allBanksBytes, elementBytes);
  for (; int(piece) < std::popcount(panel) && line < offsets.size(); ++piece, ++line)
    offsets[line] ^= offsets[piece];
  return Layout::shared(offsets);
}

} // namespace heddle
