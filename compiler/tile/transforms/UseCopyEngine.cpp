#include "compiler/tile/analysis/Aliasing.h"
#include "compiler/tile/analysis/Allocation.h"
#include "compiler/tile/analysis/Product.h"
#include "compiler/tile/ir/Channel.h"
#include "compiler/tile/transforms/BulkAccess.h"
#include "compiler/tile/transforms/Passes.h"
#include "compiler/tile/transforms/Variants.h"

#include <list>

namespace heddle::tile {
#define GEN_PASS_DEF_USECOPYENGINE
#include "compiler/tile/transforms/Passes.h.inc"

namespace {

bool isInLoop(Operation *op) { return isa<scf::ForOp>(op->getParentOp()); }

/// Picks the accesses of a kernel that the copy engine takes.
class Chooser {
public:
  explicit Chooser(func::FuncOp kernel) : host(kernel), alignment(kernel) {
    kernel.walk([&](Operation *op) {
      if (isa<AccessInterface, BarrierOp>(op))
        accesses.push_back(op);
    });
    for (Operation *op : accesses)
      if (auto load = dyn_cast<LoadOp>(op);
          load && feedsProduct(load) && load.getType().getRank() > 1 &&
          (isInLoop(load) ||
           (firstNeedOf(load) != load && !load->getParentOfType<LoopLikeOpInterface>())))
        consider(load, loads);
    if (!isWorthIt() || !isEnabled(kernel, Feature::BulkStores))
      return;
    // A store that needs no change of layout is as quick from registers.
    for (Operation *op : accesses)
      if (auto store = dyn_cast<StoreOp>(op); store &&
                                              store.getValue().getDefiningOp<ConvertLayoutOp>() &&
                                              store.getTile().getRank() > 1)
        consider(store, stores);
  }

  bool isWorthIt() const {
    return llvm::any_of(loads, [](BulkAccess *bulk) { return isInLoop(bulk->window.access); });
  }

  HostCode host;
  std::list<BulkAccess> chosen;
  SmallVector<BulkAccess *> loads, stores;

private:
  void consider(AccessInterface access, SmallVectorImpl<BulkAccess *> &list) {
    BulkAccess &bulk = chosen.emplace_back(BulkAccess{Window(host, alignment, access)});
    if (StringRef obstacle = findObstacle(bulk); !obstacle.empty()) {
      access->emitRemark("this ") << access->getName().stripDialect()
                                  << " misses the copy engine: " << obstacle;
      chosen.pop_back();
      return;
    }
    list.push_back(&bulk);
  }

  StringRef findObstacle(BulkAccess &bulk) {
    Window &window = bulk.window;
    auto load = dyn_cast<LoadOp>(*window.access);
    if (!window.obstacle.empty())
      return window.obstacle;
    if (window.access.getMask())
      return "its mask is not one interval in each dimension";
    if (load && load.getIsVolatile())
      return "it is volatile";
    if (load && !requireZeroFill(load, window.scalars))
      return "its fill is not zero";
    if (window.requireCopyEngine(alignment); !window.obstacle.empty())
      return window.obstacle;
    if (window.access.getTile().getElementType().isInteger(1) || window.dims[0].ofTile < 0 ||
        !(load ? chooseLoadBuffer(bulk) : chooseStoreBuffer(bulk)))
      return "the engine cannot copy its shape, or the layout that its product needs";
    for (Operation *other : accesses)
      if (needsOrder(window.access, other) && !requireApart(window, other))
        return load ? "it may read what the program has written or waited for"
                    : "the program may go on to read or write the same memory";
    return {};
  }

  /// A descriptor from the host chooses its fill by a parameter.
  bool requireZeroFill(LoadOp load, Scalars &scalars) {
    if (!load.getFill() || isAllZeroBits(load.getFill()) ||
        load.getAddress().getDefiningOp<BlockOp>().getLimits().empty())
      return true;
    auto splat = load.getFill().getDefiningOp<SplatOp>();
    auto select = splat ? splat.getScalar().getDefiningOp<arith::SelectOp>() : nullptr;
    if (!select || !isAllZeroBits(select.getFalseValue()) || !host.isUniform(select.getCondition()))
      return false;
    scalars.requireMultiple(host.valueOf(select.getCondition()), 2);
    return true;
  }

  /// The engine's loads run early and its stores late, and no barrier holds either.
  static bool needsOrder(AccessInterface bulk, Operation *other) {
    if (auto load = dyn_cast<LoadOp>(*bulk))
      return ordersLoads(other) && mayPrecede(other, firstNeedOf(load));
    if (auto store = dyn_cast<StoreOp>(other))
      return store != bulk && originsOf(store.getAddress()).mayShare(originsOf(bulk.getAddress()));
    return mayPrecede(bulk, other) || isa<AtomicOp>(other);
  }

  bool requireApart(Window &window, Operation *op) {
    auto read = dyn_cast<LoadOp>(op);
    if (read ? read.getIsVolatile() : !isa<StoreOp>(op))
      return false;
    Window other(host, alignment, cast<AccessInterface>(op));
    if (!other.obstacle.empty() ||
        originsOf(other.access.getAddress()).mayShare(originsOf(window.access.getAddress())))
      return false;
    window.requireApartFrom(other);
    return true;
  }

  AlignmentAnalysis alignment;
  SmallVector<Operation *> accesses;
};

/// The host code of the choice between the variants, and of the faster one's tensor maps.
class Dispatch {
public:
  explicit Dispatch(Chooser &chooser) : chooser(chooser), host(chooser.host) {
    // Persistent blocks number their programs in 32 bits.
    Value programs = host.apply<arith::MulIOp>(
        host.apply<arith::MulIOp>(host.gridExtent(0), host.gridExtent(1)), host.gridExtent(2));
    conditions.push_back(host.compare(arith::CmpIPredicate::ult, programs, host.constant(1 << 30)));
    for (BulkAccess &bulk : chooser.chosen) {
      Scalars &scalars = bulk.window.scalars;
      llvm::append_range(conditions, scalars.conditions());
      views.push_back(scalars.onHost(bulk.window.base));
      for (auto [dim, side] : bulk.mapDimensions())
        views.push_back(dim->extent);
      for (auto [dim, side] : llvm::drop_begin(bulk.mapDimensions()))
        views.push_back(scalars.onHost(dim->stride));
    }
  }

  void rewrite(plan::LaunchOp launch, func::FuncOp fast) {
    plan::LaunchOp copy = launchInstead(launch, holdAt(launch, host, conditions), fast);
    ImplicitLocOpBuilder b(launch.getLoc(), copy);
    SmallVector<Value> arguments = launch.getArguments();
    SmallVector<Value> all = valuesAt(b, launch, host, views);
    ArrayRef<Value> rest = all;
    for (BulkAccess &bulk : chooser.chosen) {
      auto box = llvm::to_vector(llvm::make_second_range(bulk.mapDimensions()));
      ArrayRef<Value> values = rest.take_front(2 * box.size());
      rest = rest.drop_front(values.size());
      Value address = LLVM::IntToPtrOp::create(b, globalPointerType(b.getContext()), values[0]);
      arguments.push_back(plan::TensorMapOp::create(
          b, plan::TensorMapType::get(b.getContext()), address, values.slice(1, box.size()),
          values.drop_front(1 + box.size()), box, elementBytes(bulk.window.access.getTile()),
          bulk.boxes.swizzleBytes));
    }
    copy.getArgumentsMutable().assign(arguments);
  }

private:
  Chooser &chooser;
  HostCode &host;
  SmallVector<Value> conditions;
  /// Each map's address, extents and strides, one map after another.
  SmallVector<Value> views;
};

struct UseCopyEngine : impl::UseCopyEngineBase<UseCopyEngine> {
  void runOnOperation() override {
    SymbolTable symbols(getOperation());
    for (auto kernel : llvm::to_vector(getOperation().getOps<func::FuncOp>())) {
      auto multiplies = [](LoadOp load) {
        return WalkResult(failure(isInLoop(load) && feedsProduct(load)));
      };
      SmallVector<plan::LaunchOp> launches = plan::launchesOf(kernel);
      if (!chipOf(kernel).copyEngine || !isEnabled(kernel, Feature::CopyEngine) ||
          launches.empty() || !kernel.walk(multiplies).wasInterrupted())
        continue;
      func::FuncOp fast = kernel.clone();
      fast.setName((kernel.getName() + "_bulk").str());
      symbols.insert(fast, kernel->getIterator());
      if (makeVariant(fast, launches))
        kernel->setAttr(plan::fallbackAttr, UnitAttr::get(&getContext()));
      else
        symbols.erase(fast);
    }
  }

  static bool makeVariant(func::FuncOp fast, ArrayRef<plan::LaunchOp> launches) {
    Chooser chooser(fast);
    if (!chooser.isWorthIt())
      return false;
    llvm::MapVector<Operation *, SmallVector<Operation *>> byLoop;
    for (BulkAccess *bulk : chooser.loads)
      byLoop[bulk->window.access->getParentOp()].push_back(bulk->window.access);
    for (auto &[loop, loads] : byLoop)
      if (isa<scf::ForOp>(loop) && !hasRoomForRings(fast, loads)) {
        loop->emitRemark("this loop misses the copy engine: shared memory has no room for a stage");
        return false;
      }
    fast.emitRemark(
        "the copy engine serves each launch whose arrays are aligned to 16 bytes and not "
        "empty, and whose offsets stay between 0 and 2^31; any other takes a general variant");
    Dispatch dispatch(chooser);
    for (plan::LaunchOp launch : launches)
      dispatch.rewrite(launch, fast);
    for (BulkAccess &bulk : chooser.chosen)
      bulk.map = addMapParameter(fast);
    makeBulkLoads(fast, chooser.loads);
    makeBulkStores(fast, chooser.stores);
    return true;
  }
};

} // namespace
} // namespace heddle::tile
