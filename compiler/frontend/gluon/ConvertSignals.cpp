// mbarriers, and the copy engine.
#include "compiler/frontend/gluon/Converter.h"
#include "compiler/frontend/triton/Patterns.h"

namespace heddle::tt {

namespace {

/// A copy's buffer in the shape of the descriptor's block, and its window.
template <typename Op>
FailureOr<std::pair<Value, Value>> endsOf(Converter &c, Op op, Value buffer) {
  ImplicitLocOpBuilder &b = c.b;
  auto descriptor = cast<DescriptorType>(c.writtenType(op.getDesc()));
  FailureOr<Boxing> boxing = boxingOf(op.getLoc(), descriptor);
  if (failed(boxing))
    return failure();
  RankedTensorType held = tile::tileOf(buffer), block = descriptor.getBlock();
  Shape shape = block.getShape();
  Bits box = 0;
  for (auto [dim, side] : llvm::enumerate(boxing->box))
    box |= shape.leading(dim, side);
  const Layout &shared = tile::layoutOf(buffer);
  auto agrees = [&](Bits bit) {
    return bit & box ? shared.offsetOf(bit) == boxing->shared.offsetOf(bit)
                     : shared.offsetOf(bit) % (Bits(1) << std::popcount(box)) == 0;
  };
  if (op.getCoordinates().size() != shape.rank() ||
      held.getNumElements() != block.getNumElements() ||
      tile::elementBytes(held) != tile::elementBytes(block) || shared.mask(Layout::Padding) ||
      !llvm::all_of(splitBits(shape.all()), agrees))
    return op.emitError("a copy needs a coordinate for each dimension, and a buffer with the size "
                        "and the layout of its descriptor's block");

  auto tile = RankedTensorType::get(block.getShape(), held.getElementType());
  Value view = tile::ViewOp::create(b, tile::BufferType::get(tile, shared), buffer);
  Value window = tile::WindowOp::create(
      b, tile::BlockType::get(b.getContext(), tile), op.getDesc(),
      llvm::to_vector(llvm::reverse(op.getCoordinates())), /*fits=*/nullptr, /*block=*/nullptr,
      llvm::to_vector(llvm::reverse(llvm::seq<int32_t>(int32_t(shape.rank())))),
      llvm::to_vector(llvm::reverse(boxing->box)));
  return std::pair(view, window);
}

LogicalResult convertLoad(Converter &c, TmaLoadOp op) {
  auto ends = endsOf(c, op, op.getDst());
  if (failed(ends))
    return failure();
  // A signal is a channel's first, as far as a load can tell.
  c.when(op.getPred(), [&] {
    tile::BulkLoadOp::create(c.b, ends->first, ends->second, op.getSignal(), c.i32(0), Value(),
                             hintsOf(op).second);
  });
  return c.replace(op);
}

template <typename Op>
LogicalResult convertStore(Converter &c, Op op, tile::Eviction eviction, tile::AtomicKind kind) {
  auto ends = endsOf(c, op, op.getSrc());
  if (failed(ends))
    return failure();
  tile::BulkStoreOp::create(c.b, ends->first, ends->second, eviction, kind);
  return c.replace(op);
}

} // namespace

Outcome convertSignalOp(Converter &c, Operation *op) {
  ImplicitLocOpBuilder &b = c.b;
  if (!isa<TTNGDialect>(op->getDialect()) || isa<GroupDotOp, GroupWaitOp>(op))
    return std::nullopt;
  const Chip &chip = tile::chipOf(op);
  if (chip.vendor != Vendor::Nvidia ||
      (chip.generation < 90 && isa<ExpectOp, FenceOp, TmaWaitOp>(op)))
    return op->emitOpError("is not supported on ") << chip.name;
  auto under = [&](Value predicate, function_ref<void()> body) {
    c.when(predicate, body);
    return c.replace(op);
  };
  return TypeSwitch<Operation *, Outcome>(op)
      .Case([&](InitOp init) {
        return under({}, [&] { tile::InitSignalOp::create(b, init.getSignal(), init.getCount()); });
      })
      .Case([&](InvalidateOp close) {
        return under({}, [&] { tile::CloseSignalOp::create(b, close.getSignal()); });
      })
      .Case([&](ExpectOp expect) {
        return under(expect.getPred(),
                     [&] { tile::ArriveOp::create(b, expect.getSignal(), 1, expect.getSize()); });
      })
      .Case([&](ArriveOp arrive) {
        return under(arrive.getPred(),
                     [&] { tile::ArriveOp::create(b, arrive.getSignal(), arrive.getCount(), 0); });
      })
      .Case([&](CopyArriveOp arrive) {
        return under({}, [&] {
          tile::ArriveAfterCopiesOp::create(b, arrive.getSignal(), arrive.getNoIncrement());
        });
      })
      .Case([&](AwaitOp wait) {
        c.when(wait.getPred(),
               [&] { tile::AwaitOp::create(b, wait.getSignal(), wait.getPhase()); });
        for (Value buffer : wait.getDeps())
          tile::KeepOp::create(b, buffer);
        return c.replace(op);
      })
      .Case([&](FenceOp) { return under({}, [&] { tile::AsyncFenceOp::create(b); }); })
      .Case([&](ClusterBarrierOp) { return under({}, [&] { tile::BarrierOp::create(b); }); })
      .Case([&](TmaLoadOp load) { return convertLoad(c, load); })
      .Case([&](TmaStoreOp store) {
        return convertStore(c, store, hintsOf(store).second, tile::AtomicKind::Store);
      })
      .Case([&](TmaReduceOp reduce) -> LogicalResult {
        std::optional<tile::AtomicKind> kind = atomicKindOf(reduce.getKind(), /*isUnsigned=*/false);
        return kind ? convertStore(c, reduce, tile::Eviction::Normal, *kind)
                    : op->emitOpError("is not supported");
      })
      .Case([&](TmaWaitOp wait) {
        return under({}, [&] {
          tile::BulkWaitOp::create(b, ValueRange(), !wait.getReadOnly(), wait.getPendings());
        });
      });
}

} // namespace heddle::tt
