#include "compiler/layout/Conversion.h"
#include "compiler/tile/analysis/DotSpace.h"
#include "compiler/tile/analysis/Ties.h"
#include "compiler/tile/ir/Explicit.h"
#include "compiler/tile/transforms/DotLayout.h"
#include "compiler/tile/transforms/LayoutTransfer.h"
#include "compiler/tile/transforms/Passes.h"
#include "compiler/tile/transforms/Rearrange.h"
#include "compiler/tile/transforms/Rings.h"

#include "llvm/ADT/EquivalenceClasses.h"

#include <deque>

namespace heddle::tile {
#define GEN_PASS_DEF_ASSIGNLAYOUTS
#include "compiler/tile/transforms/Passes.h.inc"

namespace {

bool isTensor(Value value) { return isa<RankedTensorType>(value.getType()); }

/// A ring is filled in whole vectors, and then read in any layout.
bool isBoundForRing(AccessInterface access) {
  auto load = dyn_cast<LoadOp>(*access);
  return load && chipOf(load).asyncCopies == AsyncCopies::Anywhere &&
         isa<scf::ForOp>(load->getParentOp()) && tileBytes(load) >= minRingBytes && feedsDot(load);
}

bool isOperandAsLoaded(Value tile) {
  return llvm::all_of(tile.getUsers(), [](Operation *user) {
    return isa<DotOp>(user) || (isa<TransposeOp>(user) && isOperandAsLoaded(user->getResult(0)));
  });
}

/// Decides. Tiles that must agree form a class, and a class has one layout. So conversions can
/// only stand between classes: at accesses, dots, reductions and shape ops.
class Chooser {
public:
  explicit Chooser(func::FuncOp function) {
    function.walk<WalkOrder::PreOrder>([&](Operation *op) { classify(op); });
    function.walk([&](Operation *op) { connect(op); });

    obeyHolds(function);

    DenseSet<Operation *> chained = findChainedDots(function);
    function.walk([&](DotOp dot) {
      auto held = ofClasses.find(classes.getLeaderValue(dot));
      const Layout &layout = ofOps[dot] = dot->hasAttr(asWrittenAttr) && held != ofClasses.end() &&
                                                  suitsAccumulator(dot, held->second)
                                              ? held->second
                                              : chooseDotLayout(dot, chained.contains(dot));
      propose(dot, layout);
      propose(dot.getC(), layout);
    });
    spread();
    // An operand that is computed where its dot reads it needs no buffer of its own, and what
    // it is computed from can be read from a ring in any layout.
    function.walk([&](DotOp dot) {
      if (dot->hasAttr(asWrittenAttr))
        return;
      DotSpace space(dot);
      for (DotSpace::Operand operand : {DotSpace::A, DotSpace::B}) {
        Value value = dot->getOperand(operand);
        Layout layout = space.operandLayout(operand, ofOps.at(dot));
        if (space.instruction() && !(space.isGroup() && operand == DotSpace::B) &&
            !layout.redundantThreads() && hasRoomForA(dot, ofOps.at(dot)) &&
            chipOf(dot).asyncCopies == AsyncCopies::Anywhere &&
            isEnabled(dot, Feature::SwappedOperands) && isDecodedInLoop(value))
          propose(value, layout);
        // So can a local buffer.
        if (value.getDefiningOp<SharedLoadOp>() && value.hasOneUse() && !space.isGroup())
          propose(value, layout);
      }
    });
    spread();
    seedBySize(function);
  }

  bool isRecomputed(Value value) const { return recomputed.contains(value); }
  /// The layout in which an op that takes any would like this tile.
  Layout ofClass(Value value) const {
    return isRecomputed(value) ? plainLayout(value) : ofClasses.at(classes.getLeaderValue(value));
  }

  /// The tiles that are not recomputed.
  SmallVector<Value> tiles;
  /// The layouts in which accesses and dots work.
  DenseMap<Operation *, Layout> ofOps;

private:
  /// A hold separates two classes. It dictates the layout of its result, and of any access that
  /// loads or stores the held tile.
  void obeyHolds(func::FuncOp function) {
    function.walk([&](HoldOp hold) { propose(hold, ofOps[hold] = hold.getLayout().getValue()); });
    function.walk([&](HoldOp hold) {
      const Layout &layout = hold.getLayout().getValue();
      propose(hold.getSource(), layout);
      if (auto access = hold.getSource().getDefiningOp<AccessInterface>())
        decide(access, layout);
      for (OpOperand &use : hold->getUses())
        if (isa<StoreOp, AtomicOp>(use.getOwner()) && use.getOperandNumber() == 1)
          decide(cast<AccessInterface>(use.getOwner()), layout);
    });
  }

  Layout plainLayout(Value value) const {
    Shape shape = shapeOf(value);
    return coalescedLayout(shape, {.dim = shape.rank() - 1, .vector = 4},
                           threadBitsOf(value.getParentBlock()->getParentOp()));
  }

  /// An operand is still coalesced if a warp takes only one cache line of each row at a time. Each
  /// thread then has fewer rows, and so fewer addresses, indices and masks.
  static std::optional<Layout> chooseLineLayout(AccessInterface access) {
    constexpr int lineBytes = 128;
    Shape shape = access.getTile().getShape();
    Run run = access.getRunOrDefault();
    int bytes = elementBytes(access.getTile());
    auto load = dyn_cast<LoadOp>(*access);
    const Chip &chip = chipOf(access);
    if (!load || chip.asyncCopies != AsyncCopies::Anywhere ||
        run.vector * bytes < chip.vectorBytes || run.length * bytes <= lineBytes ||
        !isOperandAsLoaded(load))
      return std::nullopt;
    ThreadBits threads = threadBitsOf(access);
    // In a block access, a few rows cost no more than the bounds checks of more columns would.
    Layout plain = coalescedLayout(shape, run, threads);
    if (isa<BlockType>(load.getAddress().getType()) &&
        std::popcount(plain.mask(Layout::Register) & ~shape.field(run.dim)) < 3)
      return std::nullopt;
    Bits line = shape.leading(run.dim, lineBytes / bytes);
    Bits vector = shape.leading(run.dim, run.vector);
    BitList order =
        bitsInOrder({line & ~vector, shape.all() & ~shape.field(run.dim), shape.all() & ~line});
    if (order.size() < threads.lanes + threads.warps)
      return std::nullopt;
    return distributeInOrder(shape.all(), order, threads);
  }

  Layout preferredLayout(AccessInterface access) const {
    if (std::optional<Layout> transposing = chooseTransposingLayout(access))
      return *transposing;
    if (std::optional<Layout> byLines = chooseLineLayout(access))
      return *byLines;
    return coalescedLayout(access.getTile().getShape(), access.getRunOrDefault(),
                           threadBitsOf(access));
  }

  void classify(Operation *op) {
    bool cheap =
        (isElementwise(op) ||
         isa<arith::ConstantOp, IotaOp, SplatOp, ReshapeOp, BroadcastOp, TransposeOp>(op)) &&
        llvm::all_of(op->getOperands(), [&](Value v) { return !isTensor(v) || isRecomputed(v); });
    SmallVector<Value> defined(op->getResults());
    for (Region &region : op->getRegions())
      llvm::append_range(defined, region.getArguments());
    for (Value value : llvm::make_filter_range(defined, isTensor))
      if (cheap)
        recomputed.insert(value);
      else
        classes.insert(tiles.emplace_back(value));
  }

  void unite(ValueRange values) {
    Value first;
    for (Value value : values)
      if (classes.contains(value))
        classes.unionSets(first = first ? first : value, value);
  }

  void connect(Operation *op) {
    for (const Tie &tie : tiesOf(op))
      unite(tie.allValues());
    if (isa<SharedIndexOp>(op) || keepsLayout(op))
      unite(llvm::to_vector(llvm::concat<Value>(op->getOperands(), op->getResults())));
    if (isa<AwaitDotsOp>(op))
      for (auto [before, after] : llvm::zip(op->getOperands(), op->getResults()))
        unite({before, after});
    if (auto gather = dyn_cast<GatherOp>(op))
      unite({gather.getIndices(), gather});
    if (isa<ReduceOp, HistogramOp, JoinOp>(op))
      unite(op->getOperands());
    if (isa<ReduceOp, SplitOp>(op))
      unite(op->getResults());
  }

  void propose(Value value, const Layout &layout) {
    if (classes.contains(value) &&
        ofClasses.try_emplace(classes.getLeaderValue(value), layout).second)
      queue.emplace_back(value, layout);
  }

  void decide(AccessInterface access, const Layout &layout) {
    if (!ofOps.try_emplace(access, layout).second)
      return;
    for (Value value : llvm::concat<Value>(access->getOperands(), access->getResults()))
      propose(value, layout);
  }

  void offer(AccessInterface access, const Layout &layout) {
    Layout preferred = preferredLayout(access);
    int bytes = elementBytes(access.getTile());
    Shape shape = access.getTile().getShape();
    Run run = access.getRunOrDefault();
    auto cost = [&](const Layout &each) { return globalAccessCost(each, shape, run, bytes); };
    if (isBoundForRing(access) &&
        vectorBits(layout, shape, run) != vectorBits(preferred, shape, run))
      return;
    if (!ofOps.contains(access) &&
        cost(layout) <= cost(preferred) + cheapestConversion(layout, preferred, bytes).cost)
      decide(access, layout);
  }

  void spread() {
    while (!queue.empty()) {
      auto [start, layout] = queue.front();
      queue.pop_front();
      for (Value value : classes.members(start)) {
        Operation *source = value.getDefiningOp();
        if (auto access = dyn_cast_or_null<AccessInterface>(source))
          offer(access, layout);
        else if (auto before = source ? operandLayout(source, layout) : std::nullopt)
          propose(source->getOperand(0), *before);
        for (Operation *user : value.getUsers())
          if (auto access = dyn_cast<AccessInterface>(user))
            offer(access, layout);
          else if (std::optional<Layout> after = resultLayout(user, layout))
            propose(user->getResult(0), *after);
      }
    }
  }

  /// A large tile has the most to lose. Among equals an access goes first, and of those the one
  /// whose vectors leave the others' coalesced too: the widest, of the widest elements.
  void seedBySize(func::FuncOp function) {
    struct Seed {
      std::tuple<int64_t, int64_t, int> rank;
      AccessInterface access;
      Value tile;
    };
    SmallVector<Seed> seeds;
    function.walk([&](AccessInterface access) {
      int bytes = elementBytes(access.getTile());
      int64_t vectorBytes = access.getRunOrDefault().vector * bytes;
      seeds.push_back({{access.getTile().getNumElements(), vectorBytes, bytes}, access});
    });
    for (Value tile : tiles)
      seeds.push_back({{tileOf(tile).getNumElements(), 0, 0}, {}, tile});
    llvm::stable_sort(seeds, [](const Seed &a, const Seed &b) { return a.rank > b.rank; });
    for (const Seed &seed : seeds) {
      if (seed.access)
        decide(seed.access, preferredLayout(seed.access));
      else
        propose(seed.tile, plainLayout(seed.tile));
      spread();
    }
  }

  DenseSet<Value> recomputed;
  llvm::EquivalenceClasses<Value> classes;
  DenseMap<Value, Layout> ofClasses;
  std::deque<std::pair<Value, Layout>> queue;
};

/// Writes the decisions into the types, and adds the conversions and copies that they need.
class Applier {
public:
  Applier(func::FuncOp function, const Chooser &chosen) : chosen(chosen) {
    SmallVector<Operation *> originals, users;
    function.walk([&](Operation *op) {
      (op->getNumResults() && chosen.isRecomputed(op->getResult(0)) ? originals : users)
          .push_back(op);
      for (const Tie &tie : tiesOf(op))
        for (OpOperand *source : tie.sources)
          tiedTo[source] = tie.values[0];
    });
    for (Value tile : chosen.tiles)
      tile.setType(withLayout(tileOf(tile), producedLayout(tile)));
    for (Operation *op : users) {
      // Every layout is settled before any operand changes, since one may depend on another.
      SmallVector<std::pair<OpOperand *, Layout>> needs;
      for (OpOperand &operand : op->getOpOperands())
        if (isTensor(operand.get()))
          needs.emplace_back(&operand, neededLayout(operand));
      for (auto &[operand, layout] : needs)
        operand->set(inLayout(operand->get(), layout));
    }
    for (Operation *op : llvm::reverse(originals))
      op->erase();
    function.walk([](HoldOp hold) { replaceOp(hold, hold.getSource()); });
  }

private:
  Layout commonLayout(ValueRange operands) const {
    auto placed = llvm::find_if(operands, [&](Value v) { return !chosen.isRecomputed(v); });
    return chosen.ofClass(placed == operands.end() ? operands[0] : *placed);
  }

  Layout producedLayout(Value tile) const {
    Operation *op = tile.getDefiningOp();
    if (chosen.ofOps.contains(op))
      return chosen.ofOps.at(op);
    if (isa_and_nonnull<ReduceOp>(op))
      return resultLayout(op, commonLayout(op->getOperands())).value_or(Layout());
    return isa_and_nonnull<JoinOp>(op) ? pairedLayout(chosen.ofClass(tile)) : chosen.ofClass(tile);
  }

  Layout neededLayout(OpOperand &operand) const {
    Operation *op = operand.getOwner();
    Value value = operand.get();
    unsigned index = operand.getOperandNumber();
    if (Value tied = tiedTo.lookup(&operand))
      return layoutOf(tied);
    if (chosen.ofOps.contains(op) && (!isa<DotOp>(op) || index == DotSpace::C))
      return chosen.ofOps.at(op);
    if (isa<ReduceOp, HistogramOp>(op))
      return commonLayout(op->getOperands());
    if (isa<SharedIndexOp>(op) || (isa<GatherOp>(op) && index == 1))
      return layoutOf(op->getResult(0));
    if (op->getNumResults() && isTensor(op->getResult(0)))
      if (std::optional<Layout> layout = operandLayout(op, layoutOf(op->getResult(0))))
        return *layout;
    return chosen.isRecomputed(value) ? chosen.ofClass(value) : layoutOf(value);
  }

  Value inLayout(Value value, const Layout &layout) {
    std::pair<Value, Type> key(value, withLayout(tileOf(value), layout));
    if (Value made = versions.lookup(key))
      return made;
    ImplicitLocOpBuilder b = builderAfter(value);
    if (!chosen.isRecomputed(value))
      return versions[key] = convertLayout(b, value, layout);

    Operation *copy = b.clone(*value.getDefiningOp());
    for (Value result : copy->getResults())
      result.setType(withLayout(tileOf(result), layout));
    if (auto constant = dyn_cast<arith::ConstantOp>(copy))
      constant.setValueAttr(cast<DenseElementsAttr>(constant.getValue()).reshape(tileOf(constant)));
    for (OpOperand &operand : copy->getOpOperands())
      if (isTensor(operand.get()))
        operand.set(inLayout(operand.get(), operandLayout(copy, layout).value_or(layout)));
    return versions[key] = copy->getResult(cast<OpResult>(value).getResultNumber());
  }

  const Chooser &chosen;
  DenseMap<OpOperand *, Value> tiedTo;
  DenseMap<std::pair<Value, Type>, Value> versions;
};

struct AssignLayouts : impl::AssignLayoutsBase<AssignLayouts> {
  void runOnOperation() override { Applier(getOperation(), Chooser(getOperation())); }
};

} // namespace
} // namespace heddle::tile
