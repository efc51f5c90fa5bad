#include "compiler/tile/analysis/Allocation.h"
#include "compiler/tile/ir/Channel.h"
#include "compiler/tile/transforms/Rearrange.h"
#include "compiler/tile/transforms/TmaAccess.h"

namespace heddle::tile {

namespace {

/// Each round of a store waits for the one before, so a smaller one would cost more than a stage.
constexpr int64_t minRoundBytes = 16384;

class StoreMaker {
public:
  StoreMaker(func::FuncOp kernel, int wanted) : kernel(kernel), wanted(wanted) {}

  void finish() {
    ImplicitLocOpBuilder b(kernel.getLoc(), kernel.front().getTerminator());
    if (!buffers.empty())
      TmaWaitOp::create(b, llvm::to_vector(llvm::make_second_range(buffers)));
  }

  void make(TmaAccess &bulk) {
    auto store = cast<StoreOp>(bulk.window.access);
    ImplicitLocOpBuilder b(store.getLoc(), store);
    const Chip &chip = chipOf(kernel);
    int64_t used = allocateShared(kernel).totalBytes;
    int64_t blocks = std::min<int64_t>(blocksThatFit(chip, used), wanted);
    auto type = BufferType::get(store.getTile(), bulk.shared);
    int64_t bytes = type.getStageBytes();
    auto leaves = [&](int64_t count) {
      return buffers.contains(type) || blocksThatFit(chip, used + bytes) >= count;
    };
    blocks = std::max<int64_t>(blocks, 1);
    for (int halvings = countHalvings(bulk); halvings && bytes > minRoundBytes && !leaves(blocks);
         --halvings)
      bytes /= 2;
    if (!leaves(blocks)) {
      store.emitRemark("this store misses TMA: its buffer would cost a stage or a resident block");
      return;
    }
    bulk.explain();
    // TMA keeps no order with the threads' accesses, or with its own.
    auto unlessAlone = [&](function_ref<void()> order) {
      if (!bulk.isLeftAlone)
        return;
      Value zero = arith::ConstantIntOp::create(b, 0, 32);
      auto branch = scf::IfOp::create(
          b, arith::CmpIOp::create(b, arith::CmpIPredicate::eq, bulk.isLeftAlone, zero), false);
      OpBuilder::InsertionGuard guard(b);
      b.setInsertionPoint(branch.thenYield());
      order();
    };
    unlessAlone([&] { AsyncFenceOp::create(b, /*global=*/true); });
    follows = bool(store->getParentOfType<LoopLikeOpInterface>());
    storeInRounds(b, bulk, storedTile(store), bulk.shared, 0, bytes);
    unlessAlone([&] {
      TmaWaitOp::create(b, ValueRange(), /*written=*/true);
      BarrierOp::create(b)->setAttr(apartAttr, b.getUnitAttr());
    });
    store.erase();
  }

private:
  /// How often each thread can part its elements, so that one half fills the first boxes.
  static int countHalvings(TmaAccess &bulk) {
    Value value = storedTile(cast<StoreOp>(bulk.window.access));
    auto [inner, side] = bulk.boxes.sides[0];
    Shape shape = shapeOf(value);
    BitList bits = splitBits(shape.field(inner) & ~shape.leading(inner, side));
    int count = 0;
    for (auto [bit, basis] :
         llvm::zip(llvm::reverse(bits), llvm::reverse(bulk.shared.bases(Layout::Offset)))) {
      if (basis != bit || !(bit & layoutOf(value).mask(Layout::Register)))
        break;
      ++count;
    }
    return count;
  }

  void storeInRounds(ImplicitLocOpBuilder &b, TmaAccess &bulk, Value value, const Layout &shared,
                     int64_t shift, int64_t roundBytes) {
    auto store = cast<StoreOp>(bulk.window.access);
    RankedTensorType tile = tileOf(value);
    auto type = BufferType::get(tile, shared);
    unsigned inner = bulk.boxes.sides[0].first;
    Bits bit = std::bit_floor(shapeOf(value).field(inner));
    if (type.getStageBytes() > roundBytes && !buffers.contains(type)) {
      SmallVector<int64_t> half(tile.getShape());
      half[inner] /= 2;
      Layout rest =
          Layout::shared(shared.bases(Layout::Offset).drop_back()).rename([&](Bits basis) {
            return compress(basis, ~bit);
          });
      for (Value part : splitAtBit(b, value, bit)) {
        storeInRounds(b, bulk, reshape(b, part, half), rest, shift, roundBytes);
        shift += half[inner];
      }
      return;
    }

    Value &buffer = buffers[type];
    if (ImplicitLocOpBuilder top(b.getLoc(), &kernel.front().front()); !buffer)
      buffer = AllocOp::create(top, type);
    TmaWaitOp::create(b, buffer, /*written=*/std::exchange(follows, false));
    SharedStoreOp::create(b, value, buffer);
    TmaStoreOp::create(b, buffer, bulk.createWindow(b, tile, shift), store.getEviction());
  }

  func::FuncOp kernel;
  int wanted;
  llvm::MapVector<Type, Value> buffers;
  bool follows = false;
};

} // namespace

void makeTmaStores(func::FuncOp kernel, ArrayRef<TmaAccess *> stores, int blocks) {
  StoreMaker maker(kernel, blocks);
  for (TmaAccess *bulk : stores)
    maker.make(*bulk);
  maker.finish();
}

} // namespace heddle::tile
