#include "compiler/tile/analysis/Aliasing.h"
#include "compiler/tile/analysis/Allocation.h"
#include "compiler/tile/transforms/ChooseTransfers.h"
#include "compiler/tile/transforms/Passes.h"
#include "compiler/tile/transforms/Variants.h"

namespace heddle::tile {
#define GEN_PASS_DEF_USETMA
#include "compiler/tile/transforms/Passes.h.inc"

namespace {

/// Host code for whether the writes that may precede a TMA store, and the accesses that may follow
/// it, all keep clear of it. Null if there are none.
Value testLeftAlone(HostCode &host, func::FuncOp kernel, AccessInterface store) {
  Value alone;
  kernel.walk([&](Operation *op) {
    auto other = dyn_cast<AccessInterface>(op);
    if ((!other && !ordersLoads(op)) || op == store || op->hasAttr(apartAttr) ||
        !(mayPrecede(store, op) || (isa<StoreOp, AtomicOp>(op) && mayPrecede(op, store))))
      return;
    auto load = dyn_cast<LoadOp>(op);
    bool isPlain = load ? !load.getIsVolatile() : isa<StoreOp>(op);
    Value test = isPlain ? testApart(host, store, other) : Value();
    test = test ? test : host.apply<arith::XOrIOp>(host.truth(), host.truth());
    alone = alone ? host.apply<arith::AndIOp>(test, alone) : test;
  });
  return alone;
}

/// An array that some access needs anyway, or else the first, which then leads to the others.
BlockArgument chooseAnchor(func::FuncOp kernel, ArrayRef<TmaAccess *> accesses) {
  for (TmaAccess *tma : accesses)
    if (Origins origins = originsOf(tma->window.access.getAddress()); !origins.parameters.empty())
      return cast<BlockArgument>(origins.parameters.front());
  for (BlockArgument parameter : kernel.getArguments())
    if (parameter.getType() == globalPointerType(kernel.getContext()))
      return parameter;
  return {};
}

/// The host code of the choice between the variants, and of the faster one's extra arguments.
class Dispatch {
public:
  Dispatch(func::FuncOp kernel, Transfers &transfers, BlockArgument anchor)
      : host(transfers.host), accesses(transfers.tmaAccesses()), anchor(anchor) {
    // Persistent blocks number their programs in 32 bits.
    Value programs = host.apply<arith::MulIOp>(
        host.apply<arith::MulIOp>(host.gridExtent(0), host.gridExtent(1)), host.gridExtent(2));
    guards.push_back({host.compare(arith::CmpIPredicate::ult, programs, host.constant(1 << 30)),
                      kernel.getLoc(), "it has 2^30 programs or more"});
    if (!accesses.empty()) {
      Value address = host.valueOf(anchor);
      Value exists = host.compare(arith::CmpIPredicate::ne, address, host.constant(0));
      Value isAligned = host.isMultiple(address, Window::addressStrides[0]);
      guards.push_back({host.apply<arith::AndIOp>(exists, isAligned),
                        accesses[0]->window.access->getLoc(),
                        "its array is empty, or does not start at a multiple of 16 bytes"});
    }
    for (TmaAccess *tma : accesses) {
      tma->window.anchor = anchor;
      const Scalars &scalars = tma->window.scalars;
      for (auto [condition, failure] : llvm::zip(scalars.conditions(), scalars.failures()))
        guards.push_back({condition, tma->window.access->getLoc(), failure});
      Map &map = maps.emplace_back();
      map.swizzleBytes = tma->boxes.swizzleBytes;
      map.elementBytes = elementBytes(tma->window.access.getTile());
      for (auto [dim, side] : tma->mapDimensions())
        map.add(dim->extent, dim->stride, side);
      for (int64_t stride : Window::addressStrides)
        map.add(host.constant(Window::openExtent), host.constant(stride), 1);
      bool stores = isa<StoreOp>(tma->window.access);
      flags.push_back(stores ? testLeftAlone(host, kernel, tma->window.access) : Value());
    }
  }

  void rewrite(plan::LaunchOp launch, func::FuncOp fast) {
    plan::LaunchOp copy = launchUnderGuards(launch, host, guards, fast);
    ImplicitLocOpBuilder b(launch.getLoc(), copy);
    SmallVector<Value> arguments = launch.getArguments();
    for (auto [index, map] : llvm::enumerate(maps)) {
      if (firstLike(index) == index)
        arguments.push_back(plan::TensorMapOp::create(
            b, plan::TensorMapType::get(b.getContext()), arguments[anchor.getArgNumber()],
            valuesAt(b, launch, host, map.extents),
            valuesAt(b, launch, host, ArrayRef(map.strides).drop_front()), map.box,
            map.elementBytes, map.swizzleBytes));
      if (flags[index])
        arguments.push_back(
            arith::ExtUIOp::create(b, b.getI32Type(), valuesAt(b, launch, host, flags[index])[0]));
    }
    copy.getArgumentsMutable().assign(arguments);
  }

  /// Accesses with the same strides and boxes share a map.
  void addParameters(func::FuncOp fast) {
    for (auto [index, tma] : llvm::enumerate(accesses)) {
      tma->map =
          firstLike(index) == index ? addMapParameter(fast) : accesses[firstLike(index)]->map;
      if (flags[index])
        tma->isLeftAlone = addParameter(fast, IntegerType::get(fast.getContext(), 32));
    }
  }

private:
  struct Map {
    SmallVector<Value> extents, strides;
    SmallVector<int64_t> box;
    int elementBytes, swizzleBytes;

    void add(Value extent, Value stride, int64_t side) {
      extents.push_back(extent);
      strides.push_back(stride);
      box.push_back(side);
    }
    bool operator==(const Map &) const = default;
  };

  size_t firstLike(size_t index) const { return llvm::find(maps, maps[index]) - maps.begin(); }

  HostCode &host;
  SmallVector<TmaAccess *> accesses;
  BlockArgument anchor;
  SmallVector<Guard> guards;
  SmallVector<Value> flags;
  SmallVector<Map, 0> maps;
};

struct UseTma : impl::UseTmaBase<UseTma> {
  using Base::Base;

  void runOnOperation() override {
    SymbolTable symbols(getOperation());
    for (auto kernel : llvm::to_vector(getOperation().getOps<func::FuncOp>())) {
      SmallVector<plan::LaunchOp> launches = plan::launchesOf(kernel);
      if (kernel->hasAttr(plan::fallbackAttr) || launches.empty() || !mayTakeTma(kernel))
        continue;
      StringRef againstProducer = capsRegisters ? "the number of registers is given" : "";
      if (tryVariant(kernel, symbols, launches, againstProducer) == Outcome::TooLarge &&
          tryVariant(kernel, symbols, launches,
                     "the rings of all their loops together would cost a resident block") ==
              Outcome::TooLarge)
        kernel.emitRemark("no load takes TMA: shared memory has no room for their stages");
    }
  }

  enum class Outcome : uint8_t { Made, Useless, TooLarge };

  /// Only the remarks about the attempt that counts reach the user.
  Outcome tryVariant(func::FuncOp kernel, SymbolTable &symbols, ArrayRef<plan::LaunchOp> launches,
                     StringRef againstProducer) {
    func::FuncOp fast = makeVariant(kernel, symbols, "_bulk");
    SmallVector<Diagnostic, 0> remarks;
    Outcome outcome = [&] {
      ScopedDiagnosticHandler held(
          &getContext(), [&](Diagnostic &remark) { remarks.push_back(std::move(remark)); });
      return rewriteVariant(fast, launches, againstProducer);
    }();
    for (Diagnostic &remark : remarks)
      if (outcome != Outcome::TooLarge)
        getContext().getDiagEngine().emit(std::move(remark));
    if (outcome == Outcome::Made)
      setFlag(kernel, plan::fallbackAttr);
    else
      symbols.erase(fast);
    return outcome;
  }

  static Outcome rewriteVariant(func::FuncOp fast, ArrayRef<plan::LaunchOp> launches,
                                StringRef againstProducer) {
    Transfers transfers(fast, againstProducer);
    BlockArgument anchor = chooseAnchor(fast, transfers.tmaAccesses());
    if (transfers.fills.empty() || !anchor)
      return Outcome::Useless;
    Dispatch dispatch(fast, transfers, anchor);
    dispatch.addParameters(fast);
    std::optional<Transfers::Producer> producer = transfers.producer;
    bool grows = producer && isEnabled(fast, Feature::ExtraStages);
    BarrierOp opened = makeChannels(fast, transfers.fills, grows ? producer->blocks : 0);
    if (producer)
      joinBeforeWrites(fast, sliceOfFills(fast));
    if (!hasRoomForRings(fast, {}))
      return Outcome::TooLarge;
    // The mbarriers may take the last bytes of one block in a crowd.
    int64_t room = producer ? residentBlocks(fast) : 0;
    if (producer && producer->blocks > 3 && room < producer->blocks)
      --producer->blocks;
    if (producer && room < producer->blocks && std::exchange(producer->blocks, 1) > 1 &&
        !producer->isAsked)
      return Outcome::TooLarge;
    makeTmaStores(fast, transfers.stores, numWarpsOf(fast) > groupWarps ? 1 : 2);
    if (producer) {
      ImplicitLocOpBuilder b(fast.getLoc(), opened->getNextNode());
      ProducerOp::create(b, producer->blocks, producer->registers, producer->isSingleWarp)
          .getRegion()
          .emplaceBlock();
    }
    fast.emitRemark("TMA serves each launch whose addresses and strides are multiples "
                    "of 16 bytes; any other takes a general variant");
    for (plan::LaunchOp launch : launches)
      dispatch.rewrite(launch, fast);
    return Outcome::Made;
  }
};

} // namespace
} // namespace heddle::tile
