// Scans and sorts, in which a block has whole rows.
#include "compiler/tensor/kernel/KernelWriter.h"

namespace heddle::fused {

void KernelWriter::scan(ScanOp op) {
  prepare(op);
  auto both = [&](ArrayRef<Tile> x, ArrayRef<Tile> y) { return combine(op, x, y); };
  Tiles firsts;
  for (Type type : op.getResultTypes())
    firsts.push_back(filled(b.getZeroAttr(type), b.bit(Row)));
  sweep(Column, columnVariable, columns, firsts, [&](ArrayRef<Tile> before) {
    Tiles own = b.scan(Column, evaluate(yielded(op.getElements())), b.bit(Row), both);
    Tiles totals = both(before, own);
    Tile hasEarlier = b.isBelow(scalar(0), b.ranges[Column].origin);
    totals = b.selectEach(hasEarlier, totals, own);
    assign(known, op.getResults(), totals);
    storeResults();
    return b.reduce(Column, totals, false, [](auto, ArrayRef<Tile> later) { return Tiles(later); });
  });
}

namespace {

/// A bitonic network on tiles of (Row, Depth). Runs of each length go up and down in turn.
class Network {
public:
  using Less = function_ref<Tile(ArrayRef<Tile>, ArrayRef<Tile>)>;
  /// With `isTotal`, two elements are less than each other in just one way, or are the same.
  Network(TileBuilder &b, Less less, bool isTotal) : b(b), less(less), isTotal(isTotal) {}

  /// Puts each run in order, if it first rises and then falls.
  void merge(Tiles &tiles, int64_t run) {
    for (int64_t stride = run / 2; stride > 0; stride /= 2)
      exchange(tiles, stride, run);
  }

  /// The lesser half of a rising run and a falling one is the lesser of each pair.
  void halve(Tiles &tiles, int64_t run) {
    Tiles lesser = inPairs(tiles, run, [&](ArrayRef<Tile> pairs) {
      return b.reduce(Depth, pairs, false,
                      [&](auto x, auto y) { return b.selectEach(less(y, x), y, x); });
    });
    b.ranges[Depth].size /= 2;
    tiles = flatten(lesser);
  }

private:
  Tiles reshape(ArrayRef<Tile> tiles, Axes axes) {
    return llvm::map_to_vector(tiles, [&](Tile tile) { return b.reshape(tile, axes); });
  }
  Tiles flatten(ArrayRef<Tile> tiles) { return reshape(tiles, b.bit(Row) | b.bit(Depth)); }

  /// Shows the tiles with two elements along the depth, which were `stride` apart.
  Tiles inPairs(ArrayRef<Tile> tiles, int64_t stride, function_ref<Tiles(ArrayRef<Tile>)> action) {
    llvm::SaveAndRestore ranges(b.ranges);
    b.ranges[Head].size = b.ranges[Depth].size / stride / 2;
    b.ranges[Depth].size = 2;
    b.ranges[Column].size = stride;
    return action(reshape(tiles, b.bit(Row) | b.bit(Head) | b.bit(Depth) | b.bit(Column)));
  }

  Tile hasBit(int64_t bit) {
    Type type = b.getI32Type();
    Tile zero = b.constant(type, 0), place = b.count(Depth, zero.value);
    return b.compare<arith::CmpIOp>(arith::CmpIPredicate::ne,
                                    b.apply<arith::AndIOp>(place, b.constant(type, bit)), zero);
  }

  void exchange(Tiles &tiles, int64_t stride, int64_t run) {
    // An element's partner is the bits of both, less its own.
    Tiles partners = flatten(inPairs(tiles, stride, [&](ArrayRef<Tile> pairs) {
      return llvm::map_to_vector(pairs, [&](Tile tile) {
        Tile bits = b.bitcast(tile, b.getIntegerType(tile.element().getIntOrFloatBitWidth()));
        return b.bitcast(b.apply<arith::XOrIOp>(bits, b.reduce<arith::XOrIOp>(Depth, bits)),
                         tile.element());
      });
    }));
    // Both must come to one decision, whatever the order does, or an element would be lost.
    Tile isLater = hasBit(stride), falls = hasBit(run);
    Tile isInverted = isTotal ? b.apply<arith::XOrIOp>(less(partners, tiles), isLater)
                              : less(b.selectEach(isLater, tiles, partners),
                                     b.selectEach(isLater, partners, tiles));
    tiles = b.selectEach(b.apply<arith::XOrIOp>(isInverted, falls), partners, tiles);
  }

  TileBuilder &b;
  Less less;
  bool isTotal;
};

} // namespace

void KernelWriter::sort(SortOp op) {
  prepare(op);
  int64_t length = b.ranges[Depth].size = *algebra.of(op.getExtent()).constant();
  int64_t kept = b.ranges[Column].size;
  bind(Depth, stepOf(op), scalar(0), {});
  Tiles tiles = b.spreadEach(evaluate(yielded(op.getElements())), b.bit(Row) | b.bit(Depth));

  bool isTotal = op.getCombiner().empty();
  auto less = [&](ArrayRef<Tile> x, ArrayRef<Tile> y) {
    return isTotal ? b.isBelow(x[0], y[0]) : combine(op, x, y)[0];
  };
  Network network(b, less, isTotal);
  for (int64_t run = 2; run <= kept; run *= 2)
    network.merge(tiles, run);
  for (; length > kept; length /= 2) {
    network.halve(tiles, kept);
    network.merge(tiles, kept);
  }
  for (auto [result, tile] : llvm::zip(op.getResults(), tiles))
    known[result] = {tile.value, b.bit(Row) | b.bit(Column)};
  storeResults();
}

} // namespace heddle::fused
