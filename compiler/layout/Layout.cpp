#include "compiler/layout/Layout.h"

namespace heddle {

namespace {
/// Gaussian elimination that remembers which of the given vectors make up each row.
class Echelon {
public:
  explicit Echelon(ArrayRef<Bits> vectors) {
    for (auto [i, vector] : llvm::enumerate(vectors))
      if (Row row = reduce({vector, Bits(1) << i}); row.vector)
        rows.push_back(row);
  }
  unsigned rank() const { return rows.size(); }
  Bits solve(Bits vector) const { return reduce({vector, 0}).parts; }

private:
  struct Row {
    Bits vector, parts;
  };
  Row reduce(Row row) const {
    for (const Row &pivot : rows)
      if (row.vector & std::bit_floor(pivot.vector))
        row = {row.vector ^ pivot.vector, row.parts ^ pivot.parts};
    return row;
  }
  llvm::SmallVector<Row, 24> rows;
};
} // namespace

unsigned rankOf(ArrayRef<Bits> vectors) { return Echelon(vectors).rank(); }

Layout Layout::distributed(Bits all, ArrayRef<Bits> lanes, ArrayRef<Bits> warps) {
  return Layout({splitBits(all & ~unite(lanes) & ~unite(warps)), BitList(lanes), BitList(warps)});
}

Layout Layout::shared(ArrayRef<Bits> offsets, ArrayRef<Bits> padding) {
  Bases bases;
  bases[Offset] = BitList(offsets);
  bases[Padding] = BitList(padding);
  return Layout(bases);
}

bool Layout::isDistributedOver(Bits all) const {
  Bits seen = 0;
  for (Bits basis : threadBases()) {
    if (std::popcount(basis) > 1 || (basis & (seen | ~all)))
      return false;
    seen |= basis;
  }
  return *this == distributed(all, bases(Lane), bases(Warp));
}

bool Layout::isSharedOver(Bits all) const {
  ArrayRef<Bits> offsets = bases(Offset);
  return *this == shared(offsets, bases(Padding)) && mask(Offset) == all &&
         int(offsets.size()) == std::popcount(all) && areIndependent(offsets);
}

BitList Layout::threadBases() const {
  return llvm::to_vector_of<Bits, 8>(llvm::concat<const Bits>(bases(Lane), bases(Warp)));
}

Bits Layout::redundantThreads() const {
  Bits threads = 0;
  for (auto [i, basis] : llvm::enumerate(threadBases()))
    if (!basis)
      threads |= Bits(1) << i;
  return threads;
}

Bits Layout::offsetOf(Bits element) const { return Echelon(bases(Offset)).solve(element); }

Bits Layout::paddingBefore(Bits offset) const {
  Bits total = 0;
  for (Bits gap : bases(Padding)) {
    total += offset * gap;
    offset /= 2;
  }
  return total;
}

Bits Layout::unpaddedRun() const {
  Bits breaks = Bits(1) << bases(Offset).size();
  for (auto [bit, gap] : llvm::enumerate(bases(Padding)))
    breaks |= gap ? gap | Bits(1) << bit : 0;
  return breaks & -breaks;
}

Bits Layout::entangledWith(Bits slice) const {
  Bits inside = 0, outside = 0;
  for (Bits bit : splitBits(all()))
    (bit & slice ? inside : outside) |= offsetOf(bit);
  return inside & outside;
}

Layout Layout::rename(llvm::function_ref<Bits(Bits)> map) const {
  Bases renamed = allBases;
  for (BitList &list : llvm::drop_end(renamed))
    llvm::transform(list, list.begin(), map);
  renamed[Register] = splitBits(unite(renamed[Register]));
  return Layout(renamed);
}

Layout Layout::without(Bits bits) const {
  return rename([&](Bits basis) { return compress(basis, ~bits); });
}

Layout Layout::gathering(Bits bits) const {
  Layout rest = rename([&](Bits basis) { return basis & ~bits; });
  return distributed(all(), rest.bases(Lane), rest.bases(Warp));
}

llvm::hash_code hash_value(const Layout &layout) {
  llvm::hash_code code(0);
  for (const BitList &list : layout.allBases)
    code = llvm::hash_combine(code, ArrayRef(list));
  return code;
}

} // namespace heddle
