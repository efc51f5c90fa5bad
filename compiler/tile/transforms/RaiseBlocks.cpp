#include "compiler/tile/analysis/Alignment.h"
#include "compiler/tile/analysis/UnusedRows.h"
#include "compiler/tile/ir/Explicit.h"
#include "compiler/tile/transforms/Passes.h"

namespace heddle::tile {
#define GEN_PASS_DEF_RAISEBLOCKS
#include "compiler/tile/transforms/Passes.h.inc"

namespace {

using Axis = BlockDescription::Axis;
using Bound = BlockDescription::Bound;
using Term = BlockDescription::Term;

/// A tile as the address part of a block. A tile of integers has no base, and only a 64-bit one
/// can have several terms, or a term of another type.
struct Form {
  Value base;
  SmallVector<Term, 2> terms;
  /// The bytes per unit of a pointer's terms, or 0 while it has none.
  int scale = 0;

  auto axes() {
    SmallVector<Axis *> all;
    for (Term &term : terms)
      llvm::append_range(all, llvm::make_pointer_range(term.axes));
    return all;
  }
  /// The value of every element, if all are the same integer.
  Value scalar() const {
    return !base && terms.size() == 1 && terms[0].axes.empty() ? terms[0].start : Value();
  }
  /// The axis, if the tile is just an offset plus the position along it.
  Axis *range() {
    if (base || terms.size() != 1 || terms[0].axes.size() != 1 || !isAllZeroBits(terms[0].start))
      return nullptr;
    Axis &axis = terms[0].axes[0];
    return !axis.modulus && matchPattern(axis.stride, m_One()) ? &axis : nullptr;
  }
};

/// A mask as the bounds of a block, and what they leave of it, which may be null.
struct SplitMask {
  SmallVector<Bound> bounds;
  Value rest;
  /// It has too many bounds, and so stays whole, as does each mask that narrows it.
  bool isCrowded = false;
};

/// A value that is used twice at each step would double these lists. Past this length a tile of
/// pointers, or of truth values, is also the cheaper code.
constexpr size_t maxAxes = 16, maxBounds = 16;

/// Where a shape op puts each dimension of its source, or nothing if it mixes dimensions.
std::optional<SmallVector<unsigned>> mapDimensions(Operation *op) {
  Shape from = shapeOf(op->getOperand(0)), to = shapeOf(op->getResult(0));
  auto dims = llvm::to_vector(llvm::seq(from.rank()));
  if (auto transpose = dyn_cast<TransposeOp>(op))
    for (auto [dim, source] : llvm::enumerate(transpose.getOrder()))
      dims[source] = dim;
  if (!isa<ReshapeOp>(op))
    return dims;
  for (unsigned &dim : dims) {
    auto targets = llvm::seq(to.rank());
    auto same = llvm::find_if(targets, [&](unsigned d) { return to.field(d) == from.field(dim); });
    if (same == targets.end() && from.extent(dim) > 1)
      return std::nullopt;
    dim = same == targets.end() ? 0 : *same;
  }
  return dims;
}

class Raiser {
public:
  explicit Raiser(func::FuncOp function)
      : function(function), b(function.getLoc(), function.getContext()) {}

  void raise(AccessInterface access) {
    std::optional<Form> form = formOf(access.getAddress());
    if (!form || (form->scale && form->scale != elementBytes(access.getTile())))
      return;
    auto [bounds, rest, isCrowded] = access.getMask() ? split(access.getMask()) : SplitMask();
    BlockDescription block{form->base, form->terms};
    llvm::append_range(block.bounds, bounds);
    if (!maskClampedRows(access, block))
      return;
    b.setLoc(access.getLoc());
    b.setInsertionPoint(access);
    access->setOperand(0, BlockOp::create(b, access.getTile(), block));
    access.getMaskMutable().assign(rest ? ValueRange(rest) : ValueRange());
  }

private:
  /// A clamped index is recorded as one that wraps. Its modulus is a fresh constant, by which
  /// `maskClampedRows` finds the limit.
  std::optional<Form> clamp(Value index, Value limit) {
    std::optional<Form> form = formOf(index);
    Axis *axis = form ? form->range() : nullptr;
    if (!axis || !limit || axis->offset.getType() != limit.getType() ||
        limit.getType() != getElementTypeOrSelf(index))
      return std::nullopt;
    b.setInsertionPointAfterValue(limit);
    axis->modulus = constant(limit.getType(), 1);
    limitsOfClamps[axis->modulus] = limit;
    return form;
  }

  /// `where(m < M, m, 0)` or `minimum(m, M - 1)`.
  std::optional<Form> formOfClamp(Operation *op) {
    auto scalarOf = [&](Value tile) {
      std::optional<Form> form = formOf(tile);
      return form ? form->scalar() : Value();
    };
    if (auto select = dyn_cast<arith::SelectOp>(op)) {
      auto below = select.getCondition().getDefiningOp<arith::CmpIOp>();
      if (!below || below.getPredicate() != arith::CmpIPredicate::slt ||
          below.getLhs() != select.getTrueValue())
        return std::nullopt;
      return clamp(below.getLhs(), scalarOf(below.getRhs()));
    }
    Value last = scalarOf(op->getOperand(1));
    if (!last)
      return std::nullopt;
    if (auto before = last.getDefiningOp<arith::SubIOp>();
        before && matchPattern(before.getRhs(), m_One()))
      return clamp(op->getOperand(0), before.getLhs());
    b.setInsertionPoint(op);
    return getConstantIntValue(last)
               ? clamp(op->getOperand(0), add(last, constant(last.getType(), 1)))
               : std::nullopt;
  }

  /// Turns each clamp into a bound. Fails unless the rows that this hides are unused.
  bool maskClampedRows(AccessInterface access, BlockDescription &block) {
    for (Term &term : block.terms)
      for (Axis &axis : term.axes) {
        Value limit = limitsOfClamps.lookup(axis.modulus);
        if (!limit)
          continue;
        auto load = dyn_cast<LoadOp>(*access);
        axis.modulus = limit;
        if (!load || load.getIsVolatile() || !isUnusedPastModulus(load, axis))
          return false;
        // Kernels promise that a clamped index has whole runs, whatever its limit.
        if (Run run = load.getRunOrDefault(); run.dim == axis.dim) {
          int64_t vector = std::min({load.getRunAttr() ? load.getRunAttr().getVector() : 1,
                                     alignmentUpTo(limit).divisibilityOf(limit),
                                     alignmentUpTo(axis.offset).divisibilityOf(axis.offset)});
          load.setRunAttr(RunAttr::get(b.getContext(), run.dim, run.length, vector, 0));
        }
        block.bounds.push_back({axis.dim, arith::CmpIPredicate::slt, axis.offset, limit});
        axis.modulus = nullptr;
      }
    return true;
  }

  Value constant(Type type, int64_t value) { return arith::ConstantIntOp::create(b, type, value); }
  Value add(Value x, Value y) { return b.createOrFold<arith::AddIOp>(x, y); }
  Value multiply(Value x, Value y) { return b.createOrFold<arith::MulIOp>(x, y); }
  Value extend(Value x) {
    return x.getType().isInteger(64) ? x : b.createOrFold<arith::ExtSIOp>(b.getI64Type(), x);
  }

  SplitMask split(Value mask) {
    if (auto found = masks.find(mask); found != masks.end())
      return found->second;
    SplitMask parts = splitAnew(mask), whole{{}, mask, /*isCrowded=*/true};
    return masks[mask] = parts.bounds.size() <= maxBounds ? parts : whole;
  }

  SplitMask splitAnew(Value mask) {
    Operation *op = mask.getDefiningOp();
    if (matchPattern(mask, m_One()))
      return {};
    if (isa_and_nonnull<arith::AndIOp>(op)) {
      SplitMask x = split(op->getOperand(0)), y = split(op->getOperand(1));
      if (x.isCrowded || y.isCrowded)
        return {{}, mask, /*isCrowded=*/true};
      auto key = [](const Bound &a) { return std::tie(a.dim, a.predicate, a.first, a.limit); };
      for (const Bound &bound : y.bounds)
        if (llvm::none_of(x.bounds, [&](const Bound &other) { return key(other) == key(bound); }))
          x.bounds.push_back(bound);
      b.setInsertionPoint(op);
      if (x.rest && y.rest)
        x.rest = b.createOrFold<arith::AndIOp>(x.rest, y.rest);
      return {x.bounds, x.rest ? x.rest : y.rest};
    }
    if (isa_and_nonnull<ReshapeOp, BroadcastOp, TransposeOp>(op)) {
      auto dims = mapDimensions(op);
      if (!dims)
        return {{}, mask};
      SplitMask parts = split(op->getOperand(0));
      for (Bound &bound : parts.bounds)
        bound.dim = (*dims)[bound.dim];
      if (parts.rest) {
        b.setInsertionPoint(op);
        Operation *copy = b.clone(*op);
        copy->setOperand(0, parts.rest);
        parts.rest = copy->getResult(0);
      }
      return parts;
    }
    auto compare = dyn_cast_or_null<arith::CmpIOp>(op);
    std::optional<Form> x = compare ? formOf(compare.getLhs()) : std::nullopt;
    std::optional<Form> y = compare ? formOf(compare.getRhs()) : std::nullopt;
    if (!x || !y || !x->range() || !y->scalar() ||
        x->range()->offset.getType() != y->scalar().getType() ||
        y->scalar().getType() != getElementTypeOrSelf(compare.getLhs()))
      return {{}, mask};
    return {{{x->range()->dim, compare.getPredicate(), x->range()->offset, y->scalar()}}, {}};
  }

  std::optional<Form> formOf(Value value) {
    if (auto found = forms.find(value); found != forms.end())
      return found->second;
    Operation *op = value.getDefiningOp();
    Type element = getElementTypeOrSelf(value);
    if (!op || !isa<RankedTensorType>(value.getType()) ||
        !(element.isInteger(32) || element.isInteger(64) || isa<LLVM::LLVMPointerType>(element)) ||
        !isMemoryEffectFree(op))
      return std::nullopt;
    if (isa<arith::SelectOp, arith::MinSIOp>(op))
      return forms[value] = formOfClamp(op);
    SmallVector<Form, 2> in;
    for (Value operand : op->getOperands()) {
      std::optional<Form> form = isa<SplatOp>(op) ? Form() : formOf(operand);
      if (!form)
        return forms[value] = std::nullopt;
      in.push_back(*form);
    }
    // Scalars made here dominate all that the tile does, and leave a loop when it could.
    b.setLoc(op->getLoc());
    b.setInsertionPoint(op);
    std::optional<Form> form = transfer(op, in);
    bool isSmall = form && form->terms.size() <= maxAxes && form->axes().size() <= maxAxes;
    return forms[value] = isSmall ? form : std::nullopt;
  }

  std::optional<Form> transfer(Operation *op, MutableArrayRef<Form> in) {
    Value result = op->getResult(0);
    Type type = getElementTypeOrSelf(result);
    if (APInt number; matchPattern(result, m_ConstantInt(&number)))
      return Form{{}, {{constant(type, number.getSExtValue())}}};
    return TypeSwitch<Operation *, std::optional<Form>>(op)
        .Case([&](SplatOp splat) {
          return type.isInteger() ? Form{{}, {{splat.getScalar()}}} : Form{splat.getScalar()};
        })
        .Case([&](IotaOp) {
          Term term{constant(type, 0)};
          Shape shape = shapeOf(result);
          for (unsigned dim = 0; dim < shape.rank(); ++dim)
            if (shape.extent(dim) > 1)
              term.axes.push_back({dim, term.start, constant(type, 1 << shape.shift(dim))});
          return Form{{}, {term}};
        })
        .Case<ReshapeOp, BroadcastOp, TransposeOp>([&](auto) -> std::optional<Form> {
          auto dims = mapDimensions(op);
          if (!dims)
            return std::nullopt;
          for (Axis *axis : in[0].axes())
            axis->dim = (*dims)[axis->dim];
          return in[0];
        })
        .Case([&](HoldOp) { return in[0]; })
        .Case([&](arith::ExtSIOp) { return widen(in[0], shapeOf(result)); })
        .Case([&](arith::AddIOp) { return sum(in[0], in[1]); })
        .Case([&](arith::SubIOp) -> std::optional<Form> {
          std::optional<Form> negated = product(in[1], constant(type, -1));
          return negated ? sum(in[0], *negated) : negated;
        })
        .Case([&](arith::MulIOp) {
          return in[0].scalar() ? product(in[1], in[0].scalar()) : product(in[0], in[1].scalar());
        })
        .Case([&](arith::RemSIOp) -> std::optional<Form> {
          Axis *axis = in[0].range();
          if (!axis || !in[1].scalar() || axis->offset.getType() != type)
            return std::nullopt;
          axis->modulus = in[1].scalar();
          return in[0];
        })
        .Case([&](AddPtrOp add) { return advance(in[0], in[1], int(add.getScale())); })
        .Default([](Operation *) { return std::nullopt; });
  }

  const AlignmentAnalysis &alignmentUpTo(Value value) {
    if (!alignment)
      alignment.emplace(function);
    alignment->catchUp(value);
    return *alignment;
  }

  /// A term that may wrap keeps its 32 bits, and then cannot be multiplied any further.
  Form widen(Form form, const Shape &shape) {
    if (Value scalar = form.scalar())
      return {{}, {{extend(scalar)}}};
    if (Axis *axis = form.range();
        axis && alignmentUpTo(axis->offset).neverWraps(axis->offset, shape.extent(axis->dim))) {
      *axis = {axis->dim, extend(axis->offset), extend(axis->stride)};
      form.terms[0].start = extend(form.terms[0].start);
    }
    return form;
  }

  std::optional<Form> product(Form form, Value factor) {
    for (Term &term : form.terms) {
      if (!factor || term.start.getType() != factor.getType())
        return std::nullopt;
      term.start = multiply(term.start, factor);
      for (Axis &axis : term.axes)
        axis.stride = multiply(axis.stride, factor);
    }
    return form;
  }

  /// Terms in the sum's own type merge. A narrower one has already wrapped, and stays apart.
  Form sum(Form x, Form y) {
    if (x.scalar())
      std::swap(x, y);
    Type type = getElementTypeOrSelf(b.getInsertionPoint()->getResult(0));
    if (Axis *axis = x.range(); axis && y.scalar() && axis->offset.getType() == type) {
      axis->offset = add(axis->offset, y.scalar());
      return x;
    }
    for (const Term &term : y.terms) {
      auto *same = llvm::find_if(x.terms, [&](Term &t) { return t.start.getType() == type; });
      if (same == x.terms.end() || term.start.getType() != type) {
        x.terms.push_back(term);
        continue;
      }
      same->start = add(same->start, term.start);
      llvm::append_range(same->axes, term.axes);
    }
    return x;
  }

  std::optional<Form> advance(Form pointer, const Form &offsets, int scale) {
    for (const Term &term : offsets.terms) {
      if (term.axes.empty()) {
        pointer.base = AddPtrOp::create(b, pointer.base, term.start, scale);
        continue;
      }
      if (pointer.scale && pointer.scale != scale)
        return std::nullopt;
      pointer.scale = scale;
      pointer.terms.push_back(term);
    }
    return pointer;
  }

  func::FuncOp function;
  ImplicitLocOpBuilder b;
  DenseMap<Value, std::optional<Form>> forms;
  DenseMap<Value, SplitMask> masks;
  DenseMap<Value, Value> limitsOfClamps;
  std::optional<AlignmentAnalysis> alignment;
};

struct RaiseBlocks : impl::RaiseBlocksBase<RaiseBlocks> {
  void runOnOperation() override {
    Raiser raiser(getOperation());
    // A load may depend on the bounds of the stores that it reaches.
    getOperation().walk([&](AccessInterface access) {
      if (isa<StoreOp, AtomicOp>(access))
        raiser.raise(access);
    });
    getOperation().walk([&](LoadOp load) { raiser.raise(load); });
  }
};

} // namespace
} // namespace heddle::tile
