// A scan reads slice i of its inputs in iteration i, and writes slice i of its outputs. So an
// output needs no first value, and can be made over the input that it comes from.
#include "compiler/tensor/Passes.h"
#include "compiler/tensor/analysis/Uses.h"
#include "compiler/tensor/transforms/Inline.h"

namespace heddle::fused {
#define GEN_PASS_DEF_UPDATEINPLACE
#include "compiler/tensor/Passes.h.inc"

namespace {

class Scan {
public:
  Scan(scf::ForOp loop, int64_t steps) : loop(loop), steps(steps) {}

  void update(BlockArgument output) {
    auto write = output.hasOneUse() ? dyn_cast<MapOp>(*output.user_begin()) : nullptr;
    OpOperand *yield = loop.getTiedLoopYieldedValue(output), *first = loop.getTiedLoopInit(output);
    if (!write || !countOf(output) || yield->get() != write.getResult(0) || !write->hasOneUse())
      return;
    slice = *countOf(output) / steps;
    OperandRange parts = yielded(write.getRegion());
    auto values = parts[0].getDefiningOp<LoadOp>(), positions = parts[1].getDefiningOp<LoadOp>();
    if (!values || !positions || slice * steps != countOf(output) ||
        countOf(values.getSource()) != slice || !areOfSlice(positions.getSource()))
      return;

    ImplicitLocOpBuilder b(write.getLoc(), loop);
    Value input = findInput(values.getSource(), output.getType());
    SmallVector<MapOp> updates =
        input ? findUpdates(values.getSource(), input) : SmallVector<MapOp>();
    bool isState = isa_and_nonnull<BlockArgument>(input) &&
                   (isDonated(input) || !isa<func::FuncOp>(input.getParentBlock()->getParentOp()));
    if (!isState && updates.empty())
      return first->set(tensor::EmptyOp::create(b, output.getType(), ValueRange()));
    input.replaceUsesWithIf(output,
                            [&](OpOperand &use) { return loop->isProperAncestor(use.getOwner()); });
    first->set(input);
    // Whatever reads the input's slice must come before the write.
    write->moveBefore(yield->getOwner());
    if (updates.empty())
      return;
    yield->set(updateWhole(output, updates));
    write.erase();
  }

private:
  /// Whether it is the loop's counter, perhaps in another type, or clamped to its own range.
  bool isCounter(Value value) {
    Operation *op = value.getDefiningOp();
    Type type = value.getType();
    if (!op || !(type.isIndex() || (type.isInteger() && bytesOf(type) >= 4)))
      return value == loop.getInductionVar();
    if (isa<arith::IndexCastOp, arith::ExtSIOp, arith::TruncIOp>(op))
      return isCounter(op->getOperand(0));
    if (auto select = dyn_cast<arith::SelectOp>(op)) {
      auto compare = select.getCondition().getDefiningOp<arith::CmpIOp>();
      return compare && compare.getPredicate() == arith::CmpIPredicate::slt &&
             isZeroInteger(compare.getRhs()) && isCounter(compare.getLhs()) &&
             isCounter(select.getFalseValue());
    }
    auto bound = isa<arith::MaxSIOp, arith::MinSIOp>(op) ? getConstantIntValue(op->getOperand(1))
                                                         : std::nullopt;
    return bound && (isa<arith::MaxSIOp>(op) ? *bound <= 0 : *bound >= steps - 1) &&
           isCounter(op->getOperand(0));
  }

  /// A map that reads a tensor through all the views and the small counts that it is made of.
  struct Probe {
    Probe(Scan &scan, Value tensor, bool computes) {
      ImplicitLocOpBuilder b(tensor.getLoc(), scan.loop.getBody()->getTerminator());
      SmallVector<Value> sizes = sizesOf(b, tensor);
      map = createMap(b, getElementTypeOrSelf(tensor), sizes);
      YieldOp::create(b, createLoad(b, tensor, map->getBody()->getArguments(), sizes));
      inlineAll(*map, [&](LoadOp load, Dependence &) {
        auto source = load.getSource().getDefiningOp<MapOp>();
        if (!isInside(scan.loop, load.getSource()))
          return false;
        return source ? isElementwise(source) &&
                            (computes || load.getIndices().empty() ||
                             yielded(source.getRegion())[0].getDefiningOp<LoadOp>())
                      : bool(plainReshapeOf(load.getSource()));
      });
      counter = algebra.of(scan.loop.getInductionVar());
      map->walk([&](Operation *op) {
        if (op->getNumResults() == 1 && scan.isCounter(op->getResult(0)))
          algebra.substitute(op->getResult(0), counter);
      });
    }

    Value element() { return yielded(map->getRegion())[0]; }
    /// The tensor that it reads in order, from this position on.
    Value sourceFrom(const Index &start) {
      auto load = element().getDefiningOp<LoadOp>();
      return load && !load.getGuard() &&
                     algebra.positionOf(load) == start + algebra.positionOf(*map)
                 ? load.getSource()
                 : Value();
    }

    OwningOpRef<MapOp> map;
    Algebra algebra;
    Index counter;
  };

  bool areOfSlice(Value positions) {
    Probe probe(*this, positions, /*computes=*/true);
    auto cast = probe.element().getDefiningOp<arith::IndexCastOp>();
    return cast && probe.algebra.of(cast.getIn()) ==
                       probe.counter * slice + probe.algebra.positionOf(*probe.map);
  }

  bool isSliceOf(Value tensor, Value whole) {
    if (countOf(tensor) != slice)
      return false;
    Probe probe(*this, tensor, /*computes=*/false);
    return probe.sourceFrom(probe.counter * slice) == whole;
  }

  /// The nearest tensor from outside that the values are made from, if the loop reads only its
  /// slices and nothing needs it afterwards.
  Value findInput(Value values, Type type) {
    for (tile::Worklist reached(withoutReshapes(values)); Value tensor = reached.next();) {
      if (Operation *op = tensor.getDefiningOp(); op && isInside(loop, tensor)) {
        reached.insert_range(inputsOf(op));
        continue;
      }
      if (isInside(loop, tensor) || tensor.getType() != type)
        continue;
      auto readsSlice = [&](Operation *user) {
        auto map = dyn_cast<MapOp>(user->getParentOp());
        return !loop->isAncestor(user) ||
               (map && map->getParentOp() == loop && isSliceOf(map.getResult(0), tensor));
      };
      bool suits = tensor.getParentBlock() == loop->getBlock() &&
                   lastUse(tensor, loop->getBlock()) == loop &&
                   llvm::all_of(llvm::to_vector(tensor.getUsers()), readsSlice);
      return suits ? tensor : Value();
    }
    return {};
  }

  /// The scatters that make the values of the input's slice, if nothing else reads that.
  SmallVector<MapOp> findUpdates(Value values, Value input) {
    SmallVector<MapOp> updates;
    Value tensor = Probe(*this, values, /*computes=*/false).sourceFrom(0);
    while (auto update = tensor ? tensor.getDefiningOp<MapOp>() : nullptr) {
      if (!update.getInto() || update->getParentOp() != loop)
        break;
      updates.insert(updates.begin(), update);
      if (tensor = update.getInto(); !tensor.hasOneUse())
        return {};
    }
    if (updates.empty() || !isSliceOf(tensor, input))
      return {};
    for (Value view = tensor; view != input;) {
      auto others = llvm::filter_to_vector(inputsOf(view.getDefiningOp()), [&](Value other) {
        return other == input || countOf(other) == slice;
      });
      if (!view.hasOneUse() || others.size() != 1 || !isInside(loop, view))
        return {};
      view = isa<MapOp>(view.getDefiningOp()) ? others[0] : view.getDefiningOp()->getOperand(0);
    }
    auto isInLoop = [&](Operation *user) { return loop->isAncestor(user); };
    return llvm::count_if(input.getUsers(), isInLoop) == 1 ? updates : SmallVector<MapOp>();
  }

  /// Makes the scatters go into the whole tensor, and their result a view of that.
  Value updateWhole(Value whole, ArrayRef<MapOp> updates) {
    ImplicitLocOpBuilder b(loop.getLoc(), loop.getContext());
    for (MapOp update : updates) {
      b.setLoc(update.getLoc());
      b.setInsertionPoint(update);
      MapOp wider = startMap(b, whole.getType(), update.getExtents(), whole);
      SmallVector<Value> parts = cloneBody(b, update.getRegion(), wider.getBody()->getArguments());
      Value start = arith::MulIOp::create(b, loop.getInductionVar(), createIndex(b, slice));
      Value moved =
          arith::AddIOp::create(b, parts[1], arith::IndexCastOp::create(b, b.getI64Type(), start));
      Value isNone = arith::CmpIOp::create(b, arith::CmpIPredicate::slt, parts[1],
                                           arith::ConstantIntOp::create(b, 0, /*width=*/64));
      YieldOp::create(b, ValueRange{parts[0], arith::SelectOp::create(b, isNone, parts[1], moved)});
      whole = wider.getResult(0);
    }
    MapOp last = updates.back();
    b.setInsertionPoint(last);
    SmallVector<Value> sizes = sizesOf(b, last.getResult(0)), wholeSizes = sizesOf(b, whole);
    MapOp view = createMap(b, getElementTypeOrSelf(whole), sizes);
    Algebra algebra;
    Index position =
        algebra.variable(loop.getInductionVar(), steps) * slice + algebra.positionOf(view);
    auto indices = llvm::map_to_vector(algebra.unflatten(position, algebra.ofSizes(wholeSizes)),
                                       [&](const Index &index) { return algebra.emit(b, index); });
    YieldOp::create(b, createLoad(b, whole, indices, wholeSizes));
    last.replaceAllUsesWith(view);
    return whole;
  }

  scf::ForOp loop;
  int64_t steps, slice = 0;
};

struct UpdateInPlace : impl::UpdateInPlaceBase<UpdateInPlace> {
  void runOnOperation() override {
    for (Block *block : hostBlocksOf(getOperation())) {
      auto loop = dyn_cast<scf::ForOp>(block->getParentOp());
      int64_t steps = loop ? getConstantIntValue(loop.getUpperBound()).value_or(0) : 0;
      if (steps < 1 || steps > INT32_MAX || !isZeroInteger(loop.getLowerBound()) ||
          !isOneInteger(loop.getStep()))
        continue;
      for (BlockArgument output : loop.getRegionIterArgs())
        if (isa<TensorType>(output.getType()))
          Scan(loop, steps).update(output);
    }
  }
};

} // namespace
} // namespace heddle::fused
