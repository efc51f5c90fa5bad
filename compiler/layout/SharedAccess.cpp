#include "compiler/layout/SharedAccess.h"

namespace heddle {

namespace {

constexpr int wordBytes = 4, vectorBytes = 16, columnBytes = 8, lineBytes = 128;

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

/// The differences between the elements of lanes that the banks serve together.
BitList lanesServedTogether(ArrayRef<Bits> lanes, int rowBytes, const Banks &banks) {
  if (rowBytes == vectorBytes && !banks.wideLanes.empty())
    return llvm::map_to_vector<8>(banks.wideLanes, [&](Bits lane) { return combine(lanes, lane); });
  return BitList(lanes.take_front(bitsIn(banks.bytes, std::max(rowBytes, wordBytes))));
}

std::optional<SharedAccess> planMatrixAccess(const Layout &distributed, ArrayRef<Bits> offsets,
                                             int elementBytes, MatrixMoves moves,
                                             ArrayRef<Bits> preferred) {
  int rowBytes = moves == MatrixMoves::Columns ? columnBytes : vectorBytes;
  unsigned rowBits = bitsIn(rowBytes, elementBytes);
  if (elementBytes > wordBytes || !isPlainPrefix(offsets, rowBits))
    return std::nullopt;
  ArrayRef<Bits> row = offsets.take_front(rowBits), lanes = distributed.bases(Layout::Lane);
  Bits registers = distributed.mask(Layout::Register);
  BitList spare;
  for (Bits bit : llvm::concat<const Bits>(preferred, distributed.bases(Layout::Register)))
    if ((bit & registers & ~unite(row)) && !llvm::is_contained(spare, bit))
      spare.push_back(bit);

  if (moves == MatrixMoves::Columns) {
    if (elementBytes != 2 || row != lanes.take_front(2) || spare.size() < 2)
      return std::nullopt;
    BitList addressLanes = {lanes[2], lanes[3], spare[0], spare[1]};
    llvm::append_range(addressLanes, lanes.drop_front(4));
    return SharedAccess{SharedAccess::Column, {spare[0], spare[1]}, addressLanes, rowBytes};
  }
  SharedAccess access{.rowBytes = rowBytes};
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
                              MatrixMoves moves, ArrayRef<Bits> preferred) {
  ArrayRef<Bits> offsets = shared.bases(Layout::Offset);
  int64_t runBytes = int64_t(shared.unpaddedRun()) * elementBytes;
  unsigned width = bitsIn(int(std::min<int64_t>(vectorBytes, runBytes)), elementBytes);
  while (!isPlainPrefix(offsets, width) ||
         (unite(offsets.take_front(width)) & ~distributed.mask(Layout::Register)))
    --width;
  if (moves != MatrixMoves::None && runBytes >= vectorBytes)
    if (auto matrix = planMatrixAccess(distributed, offsets, elementBytes, moves, preferred);
        matrix && matrix->registers.size() > width)
      return *matrix;
  return {SharedAccess::Vector, BitList(offsets.take_front(width)),
          BitList(distributed.bases(Layout::Lane)), elementBytes << width};
}

int bankConflictFactor(const SharedAccess &access, const Layout &shared, int elementBytes,
                       const Banks &banks) {
  BitList words, inBanks;
  for (Bits lane : lanesServedTogether(access.addressLanes, access.rowBytes, banks)) {
    words.push_back(shared.offsetOf(lane) * elementBytes / wordBytes);
    inBanks.push_back(words.back() % (banks.bytes / wordBytes));
  }
  return 1 << (rankOf(words) - rankOf(inBanks));
}

int64_t sharedAccessCost(const Layout &distributed, const Layout &shared, int elementBytes,
                         const Banks &banks, MatrixMoves moves, ArrayRef<Bits> preferred) {
  SharedAccess access = planSharedAccess(distributed, shared, elementBytes, moves, preferred);
  int64_t passes = std::max(1, (elementBytes << access.registers.size()) / wordBytes);
  return (distributed.numRegisters() >> access.registers.size()) *
         (1 + passes * bankConflictFactor(access, shared, elementBytes, banks));
}

Layout swizzleAround(ArrayRef<Bits> vector, const Layout &writer, const Layout &reader,
                     int elementBytes, const Banks &readBanks) {
  BitList rest = splitBits(writer.all() & ~unite(vector)), plain(vector);
  llvm::append_range(plain, rest);
  auto spread = [&](const Layout &side, const Banks &banks) {
    unsigned width = 0;
    while (width < vector.size() && (vector[width] & side.mask(Layout::Register)))
      ++width;
    BitList served = lanesServedTogether(side.bases(Layout::Lane), elementBytes << width, banks);
    llvm::append_range(served, vector);
    return served;
  };
  BitList written = spread(writer, {}), read = spread(reader, readBanks), upper;
  auto isOutside = [&](Bits candidate, BitList space) {
    llvm::append_range(space, upper);
    unsigned rank = rankOf(space);
    space.push_back(candidate);
    return rankOf(space) > rank;
  };
  auto firstOutside = [&](const BitList &space) {
    auto *found = llvm::find_if(rest, [&](Bits bit) { return isOutside(bit, space); });
    return found == rest.end() ? 0 : *found;
  };

  // The upper bits of an offset keep the bank. They cause no conflict if nothing that they span
  // is a difference of two lanes: so take bits that neither side's lanes vary, then XORs of one
  // bit from each side, and only then whatever is left. Reads may have more banks than writes.
  while (upper.size() + bitsIn(lineBytes, elementBytes) < plain.size()) {
    if (upper.size() + bitsIn(readBanks.bytes, elementBytes) >= plain.size())
      read = written;
    auto *neutral = llvm::find_if(
        rest, [&](Bits bit) { return isOutside(bit, written) && isOutside(bit, read); });
    Bits next = neutral != rest.end() ? *neutral : firstOutside(written) ^ firstOutside(read);
    upper.push_back(next ? next : firstOutside(BitList(vector)));
  }
  size_t upperBits = upper.size();
  if (readBanks.bytes > lineBytes)
    std::ranges::reverse(upper);
  for (Bits bit : plain)
    if (isOutside(bit, {}))
      upper.push_back(bit);
  std::rotate(upper.begin(), upper.begin() + upperBits, upper.end());
  return Layout::shared(upper);
}

Layout exchangeLayout(const Layout &writer, const Layout &reader, int elementBytes,
                      const Banks &readBanks) {
  Bits common = writer.mask(Layout::Register) & reader.mask(Layout::Register);
  std::optional<Layout> best;
  int64_t bestCost = 0;
  // Past the bits that both sides hold, one side alone may still widen its accesses.
  for (const Layout *side : {&writer, &reader}) {
    BitList bits = bitsInOrder({common, side->mask(Layout::Register), side->all()});
    for (unsigned width = bitsIn(wordBytes, elementBytes);
         width <= bitsIn(vectorBytes, elementBytes); ++width) {
      Layout shared =
          swizzleAround(ArrayRef(bits).take_front(width), writer, reader, elementBytes, readBanks);
      int64_t cost = 0;
      for (const auto &[user, banks] : {std::pair(&writer, Banks()), {&reader, readBanks}}) {
        SharedAccess access = planSharedAccess(*user, shared, elementBytes);
        cost += sharedAccessCost(*user, shared, elementBytes, banks) *
                bankConflictFactor(access, shared, elementBytes, banks);
      }
      if (!best || cost < bestCost)
        std::tie(best, bestCost) = std::pair(shared, cost);
    }
  }
  return best.value_or(Layout());
}

Layout laneOrderLayout(ArrayRef<Bits> vector, const Layout &writer) {
  BitList offsets(vector);
  llvm::append_range(offsets, writer.threadBases());
  llvm::append_range(offsets, splitBits(writer.all() & ~unite(offsets)));
  return Layout::shared(offsets);
}

Layout twistAgainst(const SharedAccess &read, Layout shared, unsigned vectorBits, int elementBytes,
                    const Banks &banks) {
  size_t count = shared.bases(Layout::Offset).size(), bankBits = bitsIn(banks.bytes, elementBytes);
  size_t first = std::max(vectorBits, bitsIn(read.rowBytes, elementBytes));
  // Each step that helps at all halves the conflicts, and never stands in a later one's way.
  for (size_t upper = bankBits; upper < count; ++upper)
    for (size_t bank = first; bank < bankBits; ++bank) {
      BitList offsets(shared.bases(Layout::Offset));
      offsets[upper] ^= offsets[bank];
      if (Layout twisted = Layout::shared(offsets);
          bankConflictFactor(read, twisted, elementBytes, banks) <
          bankConflictFactor(read, shared, elementBytes, banks))
        shared = twisted;
    }
  return shared;
}

bool fillsInLaneOrder(ArrayRef<Bits> vector, const Layout &writer, const Layout &shared) {
  ArrayRef<Bits> offsets = shared.bases(Layout::Offset);
  size_t laneBits = writer.bases(Layout::Lane).size();
  return !writer.redundantThreads() &&
         !unite(shared.bases(Layout::Padding).take_front(vector.size() + laneBits)) &&
         offsets.take_front(vector.size()) == vector && isPlainPrefix(offsets, vector.size()) &&
         unite(offsets.slice(vector.size(), laneBits)) == writer.mask(Layout::Lane);
}

BitList swizzlePanels(ArrayRef<Bits> offsets, int panelBytes, int elementBytes) {
  BitList swizzled(offsets);
  unsigned piece = bitsIn(vectorBytes, elementBytes), line = bitsIn(lineBytes, elementBytes);
  for (; (elementBytes << piece) < panelBytes && line < offsets.size(); ++piece, ++line)
    swizzled[line] ^= swizzled[piece];
  return swizzled;
}

Layout panelLayout(const Shape &shape, unsigned major, int panelBytes, int elementBytes) {
  assert(major < shape.rank() && major + 2 >= shape.rank() && "panels cut the last two dimensions");
  unsigned minor = 2 * shape.rank() - 3 - major;
  Bits panel = shape.leading(major, panelBytes / elementBytes);
  BitList offsets = bitsInOrder({panel, shape.field(minor), shape.all()});
  return Layout::shared(swizzlePanels(offsets, elementBytes << std::popcount(panel), elementBytes));
}

} // namespace heddle
