#include "compiler/tile/analysis/Alignment.h"

#include "compiler/tile/analysis/DotSpace.h"
#include "compiler/tile/analysis/Ties.h"
#include "compiler/tile/ir/Explicit.h"

namespace heddle::tile {

namespace {

using Dim = Alignment::Dim;
using std::min;

/// Stands for the divisibility of zero.
constexpr int64_t unbounded = 1 << 30;

int64_t powerOfTwoIn(int64_t value) {
  return int64_t(1) << std::countr_zero(uint64_t(value) | unbounded);
}

int64_t times(int64_t a, int64_t b) { return min(a * b, unbounded); }

std::optional<int64_t> constantOf(Value value) {
  APInt constant;
  return matchPattern(value, m_ConstantInt(&constant)) ? constant.trySExtValue() : std::nullopt;
}

SmallVector<int64_t> extentsOf(Value value) {
  RankedTensorType tile = tileOf(value);
  return tile ? SmallVector<int64_t>(tile.getShape()) : SmallVector<int64_t>{1};
}

Alignment build(Value value, function_ref<Dim(unsigned dim, int64_t extent)> dimension) {
  Alignment result;
  for (auto [dim, extent] : llvm::enumerate(extentsOf(value))) {
    Dim d = dimension(dim, extent);
    result.dims.push_back({min(d.contiguity, extent), min(d.constancy, extent), d.divisibility});
  }
  return result;
}

Alignment uniform(Value value, int64_t divisibility) {
  return build(value, [&](unsigned, int64_t extent) { return Dim{1, extent, divisibility}; });
}

Alignment unknown(Value value) {
  return build(value, [](auto...) { return Dim(); });
}

Alignment withoutRuns(Alignment alignment) {
  for (auto [dim, d] : llvm::enumerate(alignment.dims))
    d = {1, d.constancy, alignment.divisibilityOfRuns(dim, 1)};
  return alignment;
}

/// What holds of a value that may be either.
Alignment either(Alignment a, const Alignment &b) {
  for (auto [dim, d] : llvm::enumerate(a.dims)) {
    int64_t run = a.step == b.step ? min(d.contiguity, b.dims[dim].contiguity) : 1;
    d = {run, min(d.constancy, b.dims[dim].constancy),
         min(a.divisibilityOfRuns(dim, run), b.divisibilityOfRuns(dim, run))};
  }
  return a;
}

Alignment sum(Alignment a, const Alignment &b, bool subtracts = false) {
  if (a.step != b.step)
    a = withoutRuns(a);
  a.step = b.step;
  for (auto [dim, d] : llvm::enumerate(a.dims)) {
    const Dim &e = b.dims[dim];
    int64_t run =
        std::max(min(d.contiguity, e.constancy), subtracts ? 1 : min(d.constancy, e.contiguity));
    d = {run, min(d.constancy, e.constancy),
         min(a.divisibilityOfRuns(dim, run), b.divisibilityOfRuns(dim, run))};
  }
  return a;
}

Alignment inBytes(Alignment offsets, int64_t scale) {
  for (Dim &d : offsets.dims)
    d.divisibility = times(d.divisibility, powerOfTwoIn(scale));
  offsets.step = scale;
  return offsets;
}

/// The length of the runs along `dim` in which `values` cross no multiple of a uniform `limit`.
int64_t runsWithin(const Alignment &values, const Alignment &limit, unsigned dim) {
  return min({values.dims[dim].contiguity, values.dims[dim].divisibility, limit.dims[dim].constancy,
              limit.divisibilityOfRuns(dim, 1)});
}

bool isBelow(arith::CmpIPredicate predicate) {
  return predicate == arith::CmpIPredicate::slt || predicate == arith::CmpIPredicate::ult;
}

bool isBelowOrNot(arith::CmpIPredicate predicate) {
  using enum arith::CmpIPredicate;
  return llvm::is_contained({slt, ult, sge, uge}, predicate);
}

Alignment reshape(const Alignment &source, Value from, Value to) {
  Shape before = shapeOf(from), after = shapeOf(to);
  Alignment result = build(to, [&](unsigned dim, int64_t extent) {
    for (auto [old, d] : llvm::enumerate(source.dims))
      if (extent > 1 && before.extent(old) > 1 && before.shift(old) == after.shift(dim))
        return Dim{d.contiguity, d.constancy,
                   source.divisibilityOfRuns(old, min(extent, d.contiguity))};
    return Dim{1, 1, source.divisibility()};
  });
  result.step = source.step;
  return result;
}

Alignment promise(Alignment alignment, AssumeOp op) {
  for (auto [dim, d] : llvm::enumerate(alignment.dims)) {
    auto promised = [&](std::optional<ArrayRef<int64_t>> values, int64_t otherwise) {
      return values && dim < values->size() ? powerOfTwoIn((*values)[dim]) : otherwise;
    };
    int64_t extent = extentsOf(op)[dim],
            run = min(extent, promised(op.getContiguity(), d.contiguity));
    d = {run, min(extent, std::max(d.constancy, promised(op.getConstancy(), 1))),
         std::max(alignment.divisibilityOfRuns(dim, run), promised(op.getDivisibility(), 1))};
  }
  return alignment;
}

/// What divides the result of an elementwise op, if `x` and `y` divide its first two operands.
int64_t divisibilityAfter(Operation *op, int64_t x, int64_t y) {
  using namespace arith;
  if (isa<ShLIOp, ShRSIOp, ShRUIOp>(op)) {
    int64_t shift = min<int64_t>(constantOf(op->getOperand(1)).value_or(-1), 30);
    if (isa<ShLIOp>(op))
      return shift < 0 ? x : times(x, 1 << shift);
    return shift < 0 ? 1 : std::max<int64_t>(x >> shift, 1);
  }
  if (isa<MulIOp>(op))
    return times(x, y);
  if (isa<AndIOp>(op))
    return std::max(x, y);
  return isa<OrIOp, XOrIOp, MinSIOp, MaxSIOp, MinUIOp, MaxUIOp, PointerCastOp>(op) ? min(x, y) : 1;
}

} // namespace

int64_t Alignment::divisibilityOfRuns(unsigned dim, int64_t length) const {
  const Dim &d = dims[dim];
  return length >= d.contiguity ? d.divisibility : min(d.divisibility, powerOfTwoIn(length * step));
}

int64_t Alignment::divisibility() const {
  int64_t best = 1;
  for (unsigned dim = 0; dim < dims.size(); ++dim)
    best = std::max(best, divisibilityOfRuns(dim, 1));
  return best;
}

AlignmentAnalysis::AlignmentAnalysis(FunctionOpInterface function) {
  for (auto [index, argument] : llvm::enumerate(function.getArguments()))
    if (auto given = function.getArgAttrOfType<IntegerAttr>(index, divisibilityAttr))
      known[argument] = uniform(argument, powerOfTwoIn(given.getValue().getSExtValue()));
  for (Block &block : function)
    visit(block);
}

Alignment AlignmentAnalysis::of(Value value) const {
  auto found = known.find(value);
  return found != known.end() ? found->second : unknown(value);
}

bool AlignmentAnalysis::neverWraps(Value first, int64_t count) const {
  std::optional<int64_t> constant = constantOf(first);
  return count <= unbounded &&
         (divisibilityOf(first) >= count || (constant && *constant < unbounded));
}

RunAttr AlignmentAnalysis::runOf(AccessInterface access, Value tile) const {
  Alignment address = of(access.getAddress());
  int64_t bytes = elementBytes(access.getTile());
  auto lengthAlong = [&](unsigned dim) {
    return address.step == bytes ? address.dims[dim].contiguity : 1;
  };
  unsigned dim = address.dims.size() - 1;
  for (unsigned other : llvm::reverse(llvm::seq(dim)))
    if (lengthAlong(other) > lengthAlong(dim))
      dim = other;

  int64_t vector = min<int64_t>(lengthAlong(dim), chipOf(access).vectorBytes / bytes);
  vector = min(vector, address.dims[dim].divisibility / bytes);
  int64_t unmasked = vector;
  if (isa<BlockType>(access.getAddress().getType()))
    vector = min(vector, address.dims[dim].constancy);
  if (Value mask = access.getMask())
    vector = min(vector, of(mask).dims[dim].constancy);
  if (auto atomic = dyn_cast<AtomicOp>(*access)) {
    bool addsFloats = atomic.getKind() == AtomicKind::Add && bytes <= 4 &&
                      isa<FloatType>(getElementTypeOrSelf(atomic)) &&
                      isEnabled(atomic, Feature::VectorAtomics);
    vector = min(vector, addsFloats ? chipOf(access).vectorAtomicBytes / bytes : 1);
  }
  auto load = dyn_cast<LoadOp>(*access);
  bool isRagged = load && vector < unmasked && shapeOf(load).field(dim) != shapeOf(load).all() &&
                  chipOf(load).asyncCopies == AsyncCopies::Anywhere &&
                  unmasked * bytes >= chipOf(load).minAsyncCopyBytes && !load.getIsVolatile() &&
                  loopAround(load) && feedsDot(tile ? tile : load.getResult()) &&
                  hidesOnlyEnds(load.getMask(), dim, unmasked);
  if (auto block = access.getAddress().getDefiningOp<BlockOp>())
    for (const auto &bound : block.describe().bounds)
      isRagged &=
          bound.dim != dim || (isBelow(bound.predicate) && divisibilityOf(bound.first) >= unmasked);
  return RunAttr::get(access.getContext(), dim, lengthAlong(dim), std::max<int64_t>(vector, 1),
                      isRagged ? unmasked : 0);
}

bool AlignmentAnalysis::hidesOnlyEnds(Value mask, unsigned dim, int64_t length, int depth) const {
  if (!mask || of(mask).dims[dim].constancy >= length)
    return true;
  Operation *op = mask.getDefiningOp();
  if (!op || depth == 0)
    return false;
  if (auto compare = dyn_cast<arith::CmpIOp>(op)) {
    Dim index = of(compare.getLhs()).dims[dim];
    return isBelow(compare.getPredicate()) && elementBytes(compare.getLhs()) >= 4 &&
           min({index.contiguity, index.divisibility, of(compare.getRhs()).dims[dim].constancy}) >=
               length;
  }
  if (isa<ReshapeOp>(op)) {
    Shape from = shapeOf(op->getOperand(0));
    return llvm::any_of(llvm::seq(from.rank()), [&](unsigned old) {
      return from.field(old) == shapeOf(mask).field(dim) &&
             hidesOnlyEnds(op->getOperand(0), old, length, depth - 1);
    });
  }
  return isa<arith::AndIOp, arith::OrIOp, BroadcastOp>(op) &&
         llvm::all_of(op->getOperands(),
                      [&](Value part) { return hidesOnlyEnds(part, dim, length, depth - 1); });
}

void AlignmentAnalysis::catchUp(Value value) {
  Operation *op = value.getDefiningOp();
  if (!op || op->getNumResults() != 1 || op->getNumRegions() != 0 || known.contains(value))
    return;
  for (Value operand : op->getOperands())
    catchUp(operand);
  known.insert_or_assign(value, transfer(op));
}

void AlignmentAnalysis::visit(Block &block) {
  if (auto role = dyn_cast<RoleOp>(block.getParentOp()))
    for (auto [argument, capture] : llvm::zip(block.getArguments(), role.getCaptures()))
      known.insert_or_assign(argument, of(capture));
  for (Operation &op : block)
    if (isa<scf::SCFDialect>(op.getDialect()))
      visitControlFlow(&op);
    else if (isa<ForkOp, RoleOp, ProducerOp>(op))
      visit(op.getRegion(0).front());
    else if (op.getNumResults() == 1)
      known.insert_or_assign(op.getResult(0), transfer(&op));
}

void AlignmentAnalysis::visitControlFlow(Operation *op) {
  if (auto loop = dyn_cast<scf::ForOp>(op))
    known[loop.getInductionVar()] =
        uniform(loop.getInductionVar(),
                min(divisibilityOf(loop.getLowerBound()), divisibilityOf(loop.getStep())));
  // Start from what enters the op, and weaken it until the regions confirm it. What an earlier
  // visit has given up stays so, or a nest of loops would take exponential time.
  SmallVector<Tie> ties = tiesOf(op);
  auto update = [&](function_ref<bool(Operation *)> counts) {
    bool changed = false;
    for (const Tie &tie : ties)
      for (OpOperand *source : tie.sources) {
        if (!counts(source->getOwner()))
          continue;
        auto fact = known.find(tie.values[0]);
        Alignment next =
            fact != known.end() ? either(fact->second, of(source->get())) : of(source->get());
        changed |= fact == known.end() || fact->second != next;
        for (Value value : tie.values)
          known[value] = next;
      }
    return changed;
  };
  update([&](Operation *owner) { return owner == op; });
  for (bool again = true; again;) {
    again = false;
    for (Region &region : op->getRegions()) {
      for (Block &block : region)
        visit(block);
      again |= update([&](Operation *owner) { return owner->getParentRegion() == &region; });
    }
    again &= isa<LoopLikeOpInterface>(op);
  }
}

Alignment AlignmentAnalysis::divide(Operation *op) const {
  Alignment x = of(op->getOperand(0)), y = of(op->getOperand(1));
  int64_t divisor = constantOf(op->getOperand(1)).value_or(0);
  bool keepsRuns = isa<arith::DivUIOp, arith::RemUIOp>(op) || op->hasAttr(naturalDividendAttr);
  return build(op->getResult(0), [&](unsigned dim, int64_t) {
    int64_t run = keepsRuns ? runsWithin(x, y, dim) : 1;
    int64_t constancy = min(x.dims[dim].constancy, y.dims[dim].constancy);
    if (isa<arith::RemSIOp, arith::RemUIOp>(op))
      return Dim{run, constancy, min(x.divisibilityOfRuns(dim, run), y.divisibilityOfRuns(dim, 1))};
    bool exact = divisor > 0 && x.divisibility() % divisor == 0;
    return Dim{1, std::max(run, constancy), exact ? x.divisibility() / divisor : 1};
  });
}

Alignment AlignmentAnalysis::describe(BlockOp op) const {
  BlockDescription block = op.describe();
  int64_t bytes = elementBytes(op);
  Alignment result = build(op, [&](unsigned dim, int64_t extent) {
    Dim d{1, extent, unbounded};
    bool once = llvm::count(op.getDims(), dim) == 1;
    for (const auto &term : block.terms) {
      d.divisibility = min(d.divisibility, divisibilityOf(term.start));
      for (const auto &axis : term.axes) {
        bool runs = once && axis.dim == dim && !axis.modulus && constantOf(axis.stride) == 1;
        d.contiguity = runs ? extent : d.contiguity;
        d.divisibility = min(d.divisibility, divisibilityOf(runs ? axis.offset : axis.stride));
      }
    }
    d.divisibility = min(times(d.divisibility, bytes), divisibilityOf(block.base));
    for (const auto &bound : block.bounds)
      if (bound.dim == dim)
        d.constancy =
            isBelowOrNot(bound.predicate)
                ? min({d.constancy, divisibilityOf(bound.first), divisibilityOf(bound.limit)})
                : 1;
    return d;
  });
  result.step = bytes;
  return result;
}

Alignment AlignmentAnalysis::transfer(Operation *op) {
  Value result = op->getResult(0);
  if (isa<BufferType>(result.getType()))
    return of(result);
  SmallVector<Alignment, 3> in;
  for (Value operand : op->getOperands())
    // A scalar beside tiles, such as the condition of a select, stands for its splat.
    in.push_back(tileOf(operand) || !tileOf(result) ? of(operand)
                                                    : uniform(result, divisibilityOf(operand)));

  // Equal operands give equal results, whatever the op.
  auto elementwise = [&] {
    return build(result, [&](unsigned dim, int64_t extent) {
      for (const Alignment &operand : in)
        extent = min(extent, operand.dims[dim].constancy);
      auto each = [&](size_t i) {
        return i < in.size() ? in[i].divisibilityOfRuns(dim, 1) : unbounded;
      };
      return Dim{1, extent, divisibilityAfter(op, each(0), each(1))};
    });
  };

  return TypeSwitch<Operation *, Alignment>(op)
      .Case([&](arith::ConstantOp constant) {
        if (std::optional<int64_t> value = constantOf(result))
          return uniform(result, powerOfTwoIn(*value));
        return isa<SplatElementsAttr>(constant.getValue()) ? uniform(result, 1) : unknown(result);
      })
      .Case([&](IotaOp) {
        return build(result, [&](unsigned dim, int64_t extent) {
          bool last = dim + 1 == shapeOf(result).rank();
          return last ? Dim{extent, 1, dim ? extent : unbounded} : Dim();
        });
      })
      .Case<SplatOp, ConvertLayoutOp, HoldOp>([&](auto) { return in[0]; })
      .Case([&](ExtractOp) { return uniform(result, in[0].divisibility()); })
      .Case([&](ReshapeOp reshaped) { return reshape(in[0], reshaped.getSource(), result); })
      .Case([&](BroadcastOp broadcast) {
        for (auto [dim, extent] : llvm::enumerate(extentsOf(result)))
          if (shapeOf(broadcast.getSource()).extent(dim) == 1)
            in[0].dims[dim].constancy = extent;
        return in[0];
      })
      .Case([&](TransposeOp transpose) {
        Alignment out = in[0];
        for (auto [dim, from] : llvm::enumerate(transpose.getOrder()))
          out.dims[dim] = in[0].dims[from];
        return out;
      })
      .Case([&](BlockOp block) { return describe(block); })
      .Case([&](AssumeOp assume) { return promise(in[0], assume); })
      .Case([&](AddPtrOp add) {
        Alignment offsets = inBytes(in[1], add.getScale());
        // One offset for all elements keeps their runs, whatever its unit.
        if (add.getOffset().getDefiningOp<SplatOp>() && add.getScale() == 1 && in[0].step > 1)
          offsets.step = in[0].step;
        return sum(in[0], offsets);
      })
      .Case<arith::AddIOp, arith::SubIOp>(
          [&](auto) { return sum(in[0], in[1], /*subtracts=*/isa<arith::SubIOp>(op)); })
      .Case<arith::DivSIOp, arith::DivUIOp, arith::RemSIOp, arith::RemUIOp>(
          [&](auto) { return divide(op); })
      .Case<arith::ExtSIOp, arith::ExtUIOp, arith::TruncIOp>([&](auto) {
        // A run of a narrow type can be long enough to wrap although it is aligned.
        bool narrow = elementBytes(op->getOperand(0)) < 4 || elementBytes(result) < 4;
        return narrow ? withoutRuns(in[0]) : in[0];
      })
      .Case([&](arith::SelectOp) {
        Alignment out = either(in[1], in[2]);
        for (auto [dim, d] : llvm::enumerate(out.dims)) {
          int64_t same = in[0].dims[dim].constancy, run = min(d.contiguity, same);
          d = {run, min(d.constancy, same), out.divisibilityOfRuns(dim, run)};
        }
        return out;
      })
      .Case([&](arith::CmpIOp compare) {
        using enum arith::CmpIPredicate;
        Alignment out = elementwise();
        unsigned left = isBelowOrNot(compare.getPredicate()) ? 0 : 1;
        if (!llvm::is_contained({eq, ne}, compare.getPredicate()) &&
            elementBytes(compare.getLhs()) >= 4)
          for (auto [dim, d] : llvm::enumerate(out.dims))
            d.constancy = std::max(d.constancy, runsWithin(in[left], in[1 - left], dim));
        return out;
      })
      .Default([&](Operation *) {
        auto load = dyn_cast<LoadOp>(op);
        bool repeats =
            load && !load.getIsVolatile() && !isa<BlockType>(load.getAddress().getType());
        return repeats || isElementwise(op) ? elementwise() : unknown(result);
      });
}

} // namespace heddle::tile
