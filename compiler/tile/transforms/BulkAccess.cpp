#include "compiler/tile/transforms/BulkAccess.h"

#include "compiler/layout/SharedAccess.h"
#include "compiler/tile/analysis/Aliasing.h"
#include "compiler/tile/analysis/Allocation.h"
#include "compiler/tile/ir/Channel.h"
#include "compiler/tile/transforms/Rearrange.h"

namespace heddle::tile {

namespace {

/// Each round of a store waits for the one before, so a smaller one would cost more than a stage.
constexpr int64_t minRoundBytes = 16384;
constexpr int64_t maxBoxes = 32;

bool tryBuffer(BulkAccess &bulk, const Layout &shared) {
  RankedTensorType tile = bulk.window.access.getTile();
  const CopyEngine &engine = *chipOf(bulk.window.access).copyEngine;
  std::optional<Boxes> boxes = cutIntoBoxes(shared, tile.getShape(), bulk.window.dims[0].ofTile,
                                            elementBytes(tile), engine.maxBox);
  if (!boxes || boxes->elements() * elementBytes(tile) < engine.sharedAlignment ||
      boxes->elements() * maxBoxes < tile.getNumElements())
    return false;
  bulk.shared = shared;
  bulk.boxes = *boxes;
  return true;
}

/// The widest panels, of those that suit the threads' layout best.
bool tryPanels(BulkAccess &bulk, const Layout &threads) {
  RankedTensorType tile = bulk.window.access.getTile();
  int inner = bulk.window.dims[0].ofTile, bytes = elementBytes(tile);
  SmallVector<Layout> layouts;
  for (int panelBytes : {128, 64, 32})
    if (tile.getRank() > 1 && inner + 2 >= tile.getRank() &&
        tile.getDimSize(inner) * bytes >= panelBytes)
      layouts.push_back(panelLayout(tile.getShape(), inner, panelBytes, bytes));
  layouts.push_back(rowMajorLayout(tile));
  auto cost = [&](const Layout &shared) {
    return sharedAccessCost(threads, shared, bytes, {}, MatrixMoves::Rows);
  };
  std::ranges::stable_sort(layouts, {}, cost);
  return llvm::any_of(layouts, [&](const Layout &shared) { return tryBuffer(bulk, shared); });
}

SharedStoreOp onlyStoreOf(LoadOp load) {
  return load->hasOneUse() ? dyn_cast<SharedStoreOp>(*load->user_begin()) : nullptr;
}

Value storedTile(StoreOp store) {
  auto conversion = store.getValue().getDefiningOp<ConvertLayoutOp>();
  return conversion ? conversion.getSource() : store.getValue();
}

/// The ops of the buffer's own block that hold its readers, first to last.
SmallVector<Operation *> readersOf(Value buffer) {
  SmallVector<Operation *> readers;
  for (Operation *user : usersOfBuffer(buffer))
    if (!isa<ViewOp, SharedStoreOp>(user))
      readers.push_back(buffer.getParentBlock()->findAncestorOpInBlock(*user));
  llvm::sort(readers, [](Operation *x, Operation *y) { return x->isBeforeInBlock(y); });
  return readers;
}

void explain(BulkAccess &bulk) {
  Operation *op = bulk.window.access;
  InFlightDiagnostic remark = op->emitRemark("this ") << op->getName().stripDialect()
                                                      << " takes the copy engine, in boxes of ";
  llvm::interleave(
      bulk.boxes.sides, [&](auto side) { remark << side.second; }, [&] { remark << "x"; });
}

/// `shift` moves it along the contiguous dimension.
Value createWindow(ImplicitLocOpBuilder &b, const BulkAccess &bulk, RankedTensorType tile,
                   int64_t shift = 0) {
  SmallVector<Value> coordinates;
  SmallVector<int32_t> dims;
  SmallVector<int64_t> box;
  for (auto [dim, side] : bulk.mapDimensions()) {
    coordinates.push_back(
        bulk.window.scalars.inKernel(b, dim->coordinate + std::exchange(shift, 0)));
    dims.push_back(dim->ofTile);
    box.push_back(side);
  }
  return WindowOp::create(b, BlockType::get(b.getContext(), tile.cloneWithEncoding({})), bulk.map,
                          coordinates, dims, box);
}

class LoadMaker {
public:
  explicit LoadMaker(func::FuncOp kernel) : top(kernel.getLoc(), &kernel.front().front()) {}
  ~LoadMaker() { BarrierOp::create(top); }

  /// Loads that are first needed together share a channel.
  void make(Operation *need, ArrayRef<BulkAccess *> loads) {
    const Channel &channel = channelFor(need, loads);
    ImplicitLocOpBuilder b(loads[0]->window.access.getLoc(), need);
    auto stageOf = [&](Value ring, Value index) {
      return StageOp::create(b, cast<BufferType>(ring.getType()).withStages(1), ring, index);
    };
    auto windows = llvm::map_to_vector(loads, [&](BulkAccess *bulk) {
      return createWindow(b, *bulk, bulk->window.access.getTile());
    });
    int64_t bytes = 0;
    for (Value ring : channel.rings)
      bytes += cast<BufferType>(ring.getType()).getStageBytes();
    Value filled = ReserveOp::create(b, b.getI32Type(), channel.signals, Value(), bytes);
    for (auto [bulk, ring, window] : llvm::zip(loads, channel.rings, windows)) {
      auto load = cast<LoadOp>(bulk->window.access);
      explain(*bulk);
      BulkLoadOp::create(b, load.getLoc(), stageOf(ring, filled), window, channel.signals, filled,
                         Value(), load.getEviction());
    }

    auto receive = ReceiveOp::create(b, b.getI32Type(), channel.signals);
    auto stages = llvm::map_to_vector(
        channel.rings, [&](Value ring) { return stageOf(ring, receive).getResult(); });
    for (auto [bulk, stage] : llvm::zip(loads, stages))
      readFrom(cast<LoadOp>(bulk->window.access), stage, need);
    SmallVector<Operation *> readers = readersOf(receive);
    bool byThreads = llvm::any_of(usersOfBuffer(receive), [](Operation *user) {
      auto dot = dyn_cast<DotOp>(user);
      return dot ? dot.getEngine() != Engine::Group : !isa<StageOp, ViewOp, DotWaitOp>(user);
    });
    b.setInsertionPointAfter(readers.back());
    ReleaseOp::create(b, channel.signals, receive, Value(), byThreads);
  }

private:
  struct Channel {
    Value signals;
    SmallVector<Value> rings;
    /// The ops whose bodies use it.
    SmallVector<Operation *> owners;
  };

  static void readFrom(LoadOp load, Value stage, Operation *need) {
    SharedStoreOp store = onlyStoreOf(load);
    if (!store || store.getBuffer().getType() != stage.getType()) {
      ImplicitLocOpBuilder b(load.getLoc(), load);
      load.replaceAllUsesWith(SharedLoadOp::create(b, load.getType(), stage).getResult());
      return load.erase();
    }
    Value buffer = store.getBuffer();
    store.erase();
    load.erase();
    for (Operation *user : usersOfBuffer(buffer))
      if (user->getBlock() == need->getBlock() && user->isBeforeInBlock(need))
        user->moveBefore(need);
    buffer.replaceAllUsesWith(stage);
    buffer.getDefiningOp()->erase();
  }

  /// Loops that follow one another take the same rings, so the second fills while the first drains.
  const Channel &channelFor(Operation *need, ArrayRef<BulkAccess *> loads) {
    Operation *owner = need->getParentOp();
    bool isOuter =
        owner
            ->walk([&](DotOp dot) {
              return WalkResult(success(dot->getParentOfType<LoopLikeOpInterface>() == owner));
            })
            .wasInterrupted();
    int stages = isOuter ? 1 : numStagesOf(owner);
    auto types = llvm::map_to_vector(loads, [&](BulkAccess *bulk) -> Type {
      return BufferType::get(bulk->window.access.getTile(), bulk->shared, stages);
    });
    auto *channel = llvm::find_if(channels, [&](const Channel &other) {
      return llvm::equal(ValueRange(other.rings).getTypes(), types) &&
             llvm::none_of(other.owners, [&](Operation *op) {
               return op->isAncestor(owner) || owner->isAncestor(op);
             });
    });
    if (channel == channels.end()) {
      channel = &channels.emplace_back();
      for (auto [type, bulk] : llvm::zip(types, loads))
        channel->rings.push_back(
            AllocOp::create(top, bulk->window.access.getLoc(), cast<BufferType>(type)));
      channel->signals = AllocOp::create(top, channelType(top.getContext(), stages));
      OpenChannelOp::create(top, channel->signals);
    }
    channel->owners.push_back(owner);
    return *channel;
  }

  ImplicitLocOpBuilder top;
  SmallVector<Channel> channels;
};

class StoreMaker {
public:
  explicit StoreMaker(func::FuncOp kernel) : kernel(kernel) {}
  ~StoreMaker() {
    ImplicitLocOpBuilder b(kernel.getLoc(), kernel.front().getTerminator());
    if (!buffers.empty())
      BulkWaitOp::create(b, llvm::to_vector(llvm::make_second_range(buffers)));
  }

  void make(BulkAccess &bulk) {
    auto store = cast<StoreOp>(bulk.window.access);
    ImplicitLocOpBuilder b(store.getLoc(), store);
    const Chip &chip = chipOf(kernel);
    int64_t used = allocateShared(kernel).totalBytes;
    int64_t blocks =
        std::min<int64_t>(blocksThatFit(chip, used), numWarpsOf(kernel) > groupWarps ? 1 : 2);
    auto type = BufferType::get(store.getTile(), bulk.shared);
    int64_t bytes = type.getStageBytes();
    auto leaves = [&](int64_t count) {
      return buffers.contains(type) || blocksThatFit(chip, used + bytes) >= count;
    };
    while (bytes > minRoundBytes && !leaves(std::max<int64_t>(blocks, 1)))
      bytes /= 2;
    if (!leaves(blocks)) {
      store.emitRemark(
          "this store misses the copy engine: its buffer would cost a stage or a resident block");
      return;
    }
    explain(bulk);
    storeInRounds(b, bulk, storedTile(store), bulk.shared, 0, bytes);
    store.erase();
  }

private:
  void storeInRounds(ImplicitLocOpBuilder &b, BulkAccess &bulk, Value value, const Layout &shared,
                     int64_t shift, int64_t roundBytes) {
    auto store = cast<StoreOp>(bulk.window.access);
    RankedTensorType tile = tileOf(value);
    auto type = BufferType::get(tile, shared);
    auto [inner, side] = bulk.boxes.sides[0];
    Bits bit = std::bit_floor(shapeOf(value).field(inner));
    if (type.getStageBytes() > roundBytes && !buffers.contains(type) &&
        tile.getDimSize(inner) > side && (bit & layoutOf(value).mask(Layout::Register)) &&
        shared.bases(Layout::Offset).back() == bit) {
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
    // A loop may store to one address twice, and the engine keeps no order.
    BulkWaitOp::create(b, buffer, /*written=*/bool(store->getParentOfType<LoopLikeOpInterface>()));
    SharedStoreOp::create(b, value, buffer);
    BulkStoreOp::create(b, buffer, createWindow(b, bulk, tile, shift), store.getEviction());
  }

  func::FuncOp kernel;
  llvm::MapVector<Type, Value> buffers;
};

} // namespace

SmallVector<std::pair<const Window::Dim *, int64_t>> BulkAccess::mapDimensions() const {
  SmallVector<std::pair<const Window::Dim *, int64_t>> ordered;
  for (auto [ofTile, side] : boxes.sides)
    ordered.emplace_back(
        llvm::find_if(window.dims, [&](auto &dim) { return dim.ofTile == int(ofTile); }), side);
  for (const Window::Dim &dim : window.dims)
    if (!llvm::is_contained(llvm::make_first_range(ordered), &dim))
      ordered.emplace_back(&dim, 1);
  return ordered;
}

Operation *firstNeedOf(LoadOp load) {
  SharedStoreOp store = onlyStoreOf(load);
  if (!store || store->getBlock() != load->getBlock() || readersOf(store.getBuffer()).empty())
    return load;
  return readersOf(store.getBuffer()).front();
}

bool chooseLoadBuffer(BulkAccess &bulk) {
  auto load = cast<LoadOp>(bulk.window.access);
  if (firstNeedOf(load) == load)
    return tryPanels(bulk, layoutOf(load));
  return tryBuffer(bulk, layoutOf(onlyStoreOf(load).getBuffer()));
}

bool chooseStoreBuffer(BulkAccess &bulk) {
  return tryPanels(bulk, layoutOf(storedTile(cast<StoreOp>(bulk.window.access))));
}

void makeBulkLoads(func::FuncOp kernel, ArrayRef<BulkAccess *> loads) {
  llvm::MapVector<Operation *, SmallVector<BulkAccess *>> groups;
  for (BulkAccess *bulk : loads)
    groups[firstNeedOf(cast<LoadOp>(bulk->window.access))].push_back(bulk);
  LoadMaker maker(kernel);
  for (auto &[need, group] : groups)
    maker.make(need, group);
}

void makeBulkStores(func::FuncOp kernel, ArrayRef<BulkAccess *> stores) {
  StoreMaker maker(kernel);
  for (BulkAccess *bulk : stores)
    maker.make(*bulk);
}

} // namespace heddle::tile
