// mbarriers, and TMA.
#include "compiler/frontend/gluon/Converter.h"

namespace heddle::tt {

namespace {

/// The rows of a gather or a scatter. Each warp gets whole boxes of them, in all its lanes.
Value spreadRows(Converter &c, Operation *op, Value rows, const Sharing &sharing) {
  Layout layout = c.layoutOf(rows);
  if (c.sharingOf(rows) == sharing && !layout.mask(Layout::Lane) &&
      layout.mask(Layout::Warp) % tile::gatheredRows == 0)
    return c.held(rows);
  rows = redistribute(c, c.held(rows), c.sharingOf(rows), sharing);
  Bits all = tile::shapeOf(rows).all();
  ThreadBits threads = tile::threadBitsOf(op);
  BitList warps = splitBits(all & -tile::gatheredRows);
  warps.resize(threads.warps);
  return tile::hold(c, rows, Layout::distributed(all, BitList(threads.lanes), warps));
}

/// Of blocks that share an mbarrier, the first has the one that counts. `others` flips bits of the
/// rank.
Value reach(Converter &c, Value mbarrier, Bits others = 0) {
  Bits shared = c.sharingOf(mbarrier).copies();
  if (!shared && !others)
    return mbarrier;
  return tile::InBlockOp::create(
      c, mbarrier, c.createOrFold<arith::XOrIOp>(c.rank(~shared), c.i32(others & ~shared)));
}

/// With `fromCTA`, only blocks whose rank has no other bits arrive, and do so for those that differ
/// in them.
template <typename Op>
LogicalResult convertArrival(Converter &c, Op op, uint32_t count, uint32_t bytes) {
  Bits silent = (c.blocks - 1) & ~op.getFromCTA().value_or(~0U);
  c.when(c.both(op.getPred(), c.isFirst(silent)), [&] {
    for (Bits others : span(splitBits(silent)))
      tile::ArriveOp::create(c, reach(c, op.getMbarrier(), others), count, bytes);
  });
  return c.replace(op);
}

/// A copy's buffer in the shape of the descriptor's block, and its window. With `rows`, the block
/// is one of those.
FailureOr<std::pair<Value, Value>> endsOf(Converter &c, Operation *op, Value buffer,
                                          SmallVector<Value> coordinates, Value rows = {}) {
  Value map = op->getOperand(0);
  RankedTensorType held = tile::tileOf(buffer);
  RankedTensorType block = cast<DescriptorType>(c.ownType(map)).getBlock();
  Sharing sharing = c.sharingOf(buffer);
  if (rows) {
    if (block.getRank() != 2 || block.getDimSize(0) != 1 || held.getRank() != 2 ||
        held.getDimSize(0) < 2 * tile::gatheredRows ||
        c.sharingOf(rows).wholeOf(tile::tileOf(rows).getShape())[0] !=
            sharing.wholeOf(held.getShape())[0])
      return op->emitError(
          "a gather or a scatter needs a descriptor with a block of one row, and a "
          "buffer with a row for each index, at least eight in each block");
    block = block.clone({held.getDimSize(0), block.getDimSize(1)});
  }
  FailureOr<Boxing> boxing = boxingOf(op->getLoc(), block);
  if (failed(boxing))
    return failure();
  Shape shape = block.getShape();
  Bits box = 0;
  for (auto [dim, side] : llvm::enumerate(boxing->box))
    box |= shape.leading(dim, side);
  const Layout &shared = tile::layoutOf(buffer);
  auto agrees = [&](Bits bit) {
    return bit & box ? shared.offsetOf(bit) == boxing->shared.offsetOf(bit)
                     : shared.offsetOf(bit) % (Bits(1) << std::popcount(box)) == 0;
  };
  if (coordinates.size() != shape.rank() ||
      c.sharingOf(map) != (rows ? sharing.only(0, 0) : sharing) ||
      held.getNumElements() != block.getNumElements() ||
      tile::elementBytes(held) != tile::elementBytes(block) || shared.mask(Layout::Padding) ||
      !llvm::all_of(splitBits(shape.all()), agrees))
    return op->emitError("a copy needs a coordinate for each dimension, and a buffer with the size "
                         "and the layout of its descriptor's block");

  for (auto [dim, coordinate] : llvm::enumerate(llvm::reverse(coordinates)))
    coordinate =
        c.createOrFold<arith::AddIOp>(coordinate, c.applyToRank(sharing.distancesAlong(dim)));
  if (paddedDimOf(block.getEncoding())) {
    if (!isa<TmaLoadOp, TmaGatherOp>(op))
      return op->emitError("TMA cannot store from a buffer with fp4_padded; use one without");
    coordinates.back() = arith::MulIOp::create(c, coordinates.back(), c.i32(2));
  }
  if (rows) {
    boxing->box[0] = tile::gatheredRows;
    if (tile::gatheredRows * boxing->box[1] * tile::elementBytes(block) <
        tile::chipOf(op).tma->sharedAlignment)
      return op->emitError("a gather or a scatter needs rows of at least 32 bytes");
  }
  auto tile = RankedTensorType::get(block.getShape(), held.getElementType());
  Value view = tile::ViewOp::create(c, tile::BufferType::get(tile, shared), buffer);
  Value window = tile::WindowOp::create(
      c, tile::BlockType::get(c.getContext(), tile), map,
      llvm::to_vector(llvm::reverse(coordinates)), /*fits=*/nullptr, /*block=*/nullptr,
      llvm::to_vector(llvm::reverse(llvm::seq<int32_t>(int32_t(shape.rank())))),
      llvm::to_vector(llvm::reverse(boxing->box)));
  if (rows)
    window = tile::RowsOp::create(c, window, spreadRows(c, op, rows, sharing.only(1, 0)));
  return std::pair(view, window);
}

template <typename Op>
LogicalResult convertLoad(Converter &c, Op op, ValueRange coordinates, Value rows = {}) {
  auto ends = endsOf(c, op, op.getDst(), coordinates, rows);
  if (failed(ends))
    return failure();
  const Chip &chip = tile::chipOf(op);
  if (c.sharingOf(op.getMbarrier()).copies() > Bits(chip.tensorColumns > 0))
    return op.emitError(
        "a TMA load needs an mbarrier in each block, or on sm_100 and sm_103 in each pair");
  // Where the chip has no multicast, each block loads for itself.
  Bits sharers =
      op.getMulticast() && chip.clusterBlocks > 1 ? c.sharingOf(op.getDst()).copies() : 0;
  // The load takes the mbarrier as if it were that of a channel's first stage.
  c.when(c.both(op.getPred(), c.isFirst(sharers)), [&] {
    Value buffer = ends->first;
    if (sharers)
      buffer = tile::MulticastOp::create(c, buffer, c.groupOf(sharers));
    tile::TmaLoadOp::create(c, buffer, ends->second, reach(c, op.getMbarrier()), c.i32(0), Value(),
                            hintsOf(op).second);
  });
  return c.replace(op);
}

template <typename Op>
LogicalResult convertStore(Converter &c, Op op, tile::Eviction eviction, tile::AtomicKind kind,
                           ValueRange coordinates, Value rows = {}) {
  auto ends = endsOf(c, op, op.getSrc(), coordinates, rows);
  if (failed(ends))
    return failure();
  c.when(c.isFirst(c.sharingOf(op.getSrc()).copies()),
         [&] { tile::TmaStoreOp::create(c, ends->first, ends->second, eviction, kind); });
  return c.replace(op);
}

} // namespace

Outcome convertMbarrierOp(Converter &c, Operation *op) {
  if (!isa<TTNGDialect>(op->getDialect()))
    return std::nullopt;
  const Chip &chip = tile::chipOf(op);
  if (!chip.hasMbarriers || (chip.generation < 90 && isa<ExpectOp, FenceOp, TmaWaitOp>(op)) ||
      (!chip.tensorColumns && isa<TmaGatherOp, TmaScatterOp>(op)))
    return op->emitOpError("is not supported on ") << chip.name;
  return TypeSwitch<Operation *, Outcome>(op)
      .Case([&](InitOp init) {
        uint32_t arrivals = init.getCount()
                            << std::popcount(c.sharingOf(init.getMbarrier()).copies());
        return c.replace(op, tile::InitMbarrierOp::create(c, init.getMbarrier(), arrivals));
      })
      .Case([&](InvalidateOp close) {
        return c.replace(op, tile::InvalidateMbarrierOp::create(c, close.getMbarrier()));
      })
      .Case([&](ExpectOp expect) { return convertArrival(c, expect, 1, expect.getSize()); })
      .Case([&](ArriveOp arrive) -> LogicalResult {
        if (arrive.getMulticastCTA())
          return op->emitError("an arrival has no multicast on ") << chip.name << "; use from_cta";
        return convertArrival(c, arrive, arrive.getCount(), 0);
      })
      .Case([&](CopyArriveOp arrive) -> LogicalResult {
        if (c.sharingOf(arrive.getMbarrier()).copies())
          return op->emitError("the threads' copies need an mbarrier in each block");
        return c.replace(op, tile::ArriveAfterCopiesOp::create(c, arrive.getMbarrier(),
                                                               arrive.getNoIncrement()));
      })
      .Case([&](AwaitOp wait) {
        c.when(c.both(wait.getPred(), c.isFirst(c.sharingOf(wait.getMbarrier()).copies())),
               [&] { tile::AwaitOp::create(c, wait.getMbarrier(), wait.getPhase()); });
        for (Value buffer : wait.getDeps())
          tile::KeepOp::create(c, buffer);
        return c.replace(op);
      })
      .Case([&](FenceOp fence) {
        bool isWide = c.blocks > 1 && fence.getBCluster().value_or(false);
        return c.replace(op, tile::AsyncFenceOp::create(c, /*global=*/isWide));
      })
      .Case([&](ClusterBarrierOp) {
        if (c.blocks > 1)
          return c.replace(op, tile::ClusterBarrierOp::create(c));
        return c.replace(op, tile::BarrierOp::create(c));
      })
      .Case([&](TmaLoadOp load) { return convertLoad(c, load, load.getCoordinates()); })
      .Case([&](TmaGatherOp gather) {
        return convertLoad(c, gather, {c.i32(0), gather.getColumn()}, gather.getRows());
      })
      .Case([&](TmaScatterOp scatter) {
        return convertStore(c, scatter, hintsOf(scatter).second, tile::AtomicKind::Store,
                            {c.i32(0), scatter.getColumn()}, scatter.getRows());
      })
      .Case([&](TmaStoreOp store) {
        return convertStore(c, store, hintsOf(store).second, tile::AtomicKind::Store,
                            store.getCoordinates());
      })
      .Case([&](TmaReduceOp reduce) -> LogicalResult {
        std::optional<tile::AtomicKind> kind = atomicKindOf(reduce.getKind(), /*isUnsigned=*/false);
        return kind
                   ? convertStore(c, reduce, tile::Eviction::Normal, *kind, reduce.getCoordinates())
                   : op->emitOpError("is not supported");
      })
      .Case([&](TmaWaitOp wait) {
        return c.replace(
            op, tile::TmaWaitOp::create(c, ValueRange(), !wait.getReadOnly(), wait.getPendings()));
      });
}

} // namespace heddle::tt
