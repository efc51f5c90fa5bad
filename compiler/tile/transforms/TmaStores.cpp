#include "compiler/tile/analysis/Allocation.h"
#include "compiler/tile/ir/Channel.h"
#include "compiler/tile/transforms/Rearrange.h"
#include "compiler/tile/transforms/TmaAccess.h"

namespace heddle::tile {

namespace {

/// Each round of a store waits for the one before, so a smaller one would cost more than a stage.
constexpr int64_t minRoundBytes = 16384;

struct StoreMaker {
  void make(TmaAccess &tma) {
    auto store = cast<StoreOp>(tma.window.access);
    ImplicitLocOpBuilder b(store.getLoc(), store);
    const Chip &chip = chipOf(kernel);
    int64_t used = allocateShared(kernel).totalBytes;
    int64_t blocks = std::clamp<int64_t>(blocksThatFit(chip, used), 1, wanted);
    auto type = BufferType::get(store.getTile(), tma.shared);
    int64_t bytes = type.getStageBytes();
    auto fits = [&] {
      return buffers.contains(type) || blocksThatFit(chip, used + bytes) >= blocks;
    };
    for (int halvings = countHalvings(tma); halvings && bytes > minRoundBytes && !fits();
         --halvings)
      bytes /= 2;
    if (!fits()) {
      store.emitRemark("this store misses TMA: its buffer would cost a stage or a resident block");
      return;
    }
    tma.explain();
    // TMA keeps no order with the threads' accesses, or with its own.
    auto unlessAlone = [&](function_ref<void()> order) {
      if (!tma.isLeftAlone)
        return;
      Value zero = arith::ConstantIntOp::create(b, 0, 32);
      auto branch = scf::IfOp::create(
          b, arith::CmpIOp::create(b, arith::CmpIPredicate::eq, tma.isLeftAlone, zero), false);
      OpBuilder::InsertionGuard guard(b);
      b.setInsertionPoint(branch.thenYield());
      order();
    };
    unlessAlone([&] { AsyncFenceOp::create(b, /*global=*/true); });
    follows = bool(loopAround(store));
    storeInRounds(b, tma, storedTile(store), tma.shared, 0, bytes);
    unlessAlone([&] {
      TmaWaitOp::create(b, ValueRange(), /*written=*/true);
      setFlag(BarrierOp::create(b), apartAttr);
    });
    store.erase();
  }

  /// How often the tile can be halved within each thread's registers, so that each half is whole
  /// boxes.
  static int countHalvings(TmaAccess &tma) {
    Value value = storedTile(cast<StoreOp>(tma.window.access));
    auto [inner, side] = tma.boxes.sides[0];
    Shape shape = shapeOf(value);
    BitList bits = splitBits(shape.field(inner) & ~shape.leading(inner, side));
    int count = 0;
    for (auto [bit, basis] :
         llvm::zip(llvm::reverse(bits), llvm::reverse(tma.shared.bases(Layout::Offset)))) {
      if (basis != bit || !(bit & layoutOf(value).mask(Layout::Register)))
        break;
      ++count;
    }
    return count;
  }

  void storeInRounds(ImplicitLocOpBuilder &b, TmaAccess &tma, Value value, const Layout &shared,
                     int64_t shift, int64_t roundBytes) {
    auto store = cast<StoreOp>(tma.window.access);
    RankedTensorType tile = tileOf(value);
    auto type = BufferType::get(tile, shared);
    unsigned inner = tma.boxes.sides[0].first;
    Bits bit = std::bit_floor(shapeOf(value).field(inner));
    if (type.getStageBytes() > roundBytes && !buffers.contains(type)) {
      SmallVector<int64_t> half(tile.getShape());
      half[inner] /= 2;
      Layout rest = Layout::shared(shared.bases(Layout::Offset).drop_back()).without(bit);
      for (Value part : splitAtBit(b, value, bit)) {
        storeInRounds(b, tma, reshape(b, part, half), rest, shift, roundBytes);
        shift += half[inner];
      }
      return;
    }

    Value &buffer = buffers[type];
    if (ImplicitLocOpBuilder top(b.getLoc(), &kernel.front().front()); !buffer)
      buffer = AllocOp::create(top, type);
    TmaWaitOp::create(b, buffer, /*written=*/std::exchange(follows, false));
    SharedStoreOp::create(b, value, buffer);
    TmaStoreOp::create(b, buffer, tma.createWindow(b, tile, shift), store.getEviction());
  }

  func::FuncOp kernel;
  int wanted;
  llvm::MapVector<Type, Value> buffers;
  /// Whether the next round may write where the loop's previous iteration has.
  bool follows = false;
};

} // namespace

void makeTmaStores(func::FuncOp kernel, ArrayRef<TmaAccess *> stores, int blocks) {
  StoreMaker maker{kernel, blocks};
  for (TmaAccess *tma : stores)
    maker.make(*tma);
  ImplicitLocOpBuilder b(kernel.getLoc(), kernel.front().getTerminator());
  if (!maker.buffers.empty())
    TmaWaitOp::create(b, llvm::to_vector(llvm::make_second_range(maker.buffers)));
}

} // namespace heddle::tile
