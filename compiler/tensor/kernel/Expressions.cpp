// Arithmetic, indices and loads, at whatever the indices are bound to.
#include "compiler/tensor/kernel/KernelWriter.h"

namespace heddle::fused {

using Atom = Algebra::Atom;

Tiles KernelWriter::evaluate(ValueRange values) {
  return llvm::map_to_vector(values, [&](Value value) { return evaluate(value); });
}

Tile KernelWriter::evaluate(Value value) {
  if (!value.getType().isIndex())
    return evaluateAsGiven(value);
  return evaluate(algebra.of(value), b.getI64Type());
}

Tile KernelWriter::evaluateAsGiven(Value value) {
  if (Tile tile = known.lookup(value))
    return tile;
  if (TypedAttr constant; matchPattern(value, m_Constant(&constant)))
    return b.constant(constant);
  Operation *op = value.getDefiningOp();
  if (!op || !map->isAncestor(op))
    return parameter(value, value.getType());
  assign(known, op->getResults(), compute(op));
  return known[value];
}

Tiles KernelWriter::compute(Operation *op) {
  Location outer = b.getLoc();
  b.setLoc(op->getLoc());
  Tiles results = TypeSwitch<Operation *, Tiles>(op)
                      .Case([&](LoadOp each) { return Tiles{load(each)}; })
                      .Case([&](ReduceOp each) { return reduce(each); })
                      .Case([&](AttendOp each) { return attend(each); })
                      .Case([&](BoundOp each) { return Tiles{isWithin(each)}; })
                      .Case([&](scf::ForOp each) { return repeat(each); })
                      .Default([&](Operation *) { return computeElementwise(op); });
  b.setLoc(outer);
  return results;
}

/// Whether the op's error of two units in the last place is lost in a rounding to 16 bits.
static bool mayApproximate(Operation *op, MapOp map) {
  if (isa<math::ExpOp>(op))
    return hasNarrowResults(map);
  // A quotient of two narrow floats is how their own division is done, and that stays exact.
  return isa<arith::DivFOp>(op) && !op->getOperand(0).getDefiningOp<arith::ExtFOp>() &&
         llvm::all_of(op->getUsers(), llvm::IsaPred<arith::TruncFOp>);
}

Tiles KernelWriter::computeElementwise(Operation *op) {
  if (!op->hasTrait<OpTrait::Elementwise>())
    return refuse(op, "'" + op->getName().getStringRef() + "'");
  Type type = lowered(op->getResult(0).getType());
  if (isa<arith::IndexCastOp>(op) && op->getOperand(0).getType().isIndex())
    return {evaluate(algebra.of(op->getOperand(0)), type)};
  if (auto compare = dyn_cast<arith::CmpIOp>(op); compare && compare.getLhs().getType().isIndex()) {
    Index x = algebra.of(compare.getLhs()), y = algebra.of(compare.getRhs());
    Type common = fits(x) && fits(y) ? indexType : b.getI64Type();
    Tile lhs = evaluate(x, common);
    return {b.compare<arith::CmpIOp>(compare.getPredicate(), lhs, evaluate(y, common))};
  }

  Tiles operands = evaluate(op->getOperands());
  Axes axes = fused::axesOf(operands);
  if (isa<arith::IndexCastOp, arith::IndexCastUIOp>(op))
    return {{castInteger(b, operands[0].value, type, isa<arith::IndexCastOp>(op)), axes}};
  bool isOfScores =
      nest.kind == Kind::Attention && type.isF32() && op->getParentOp() == nest.reductions[0];
  if (isOfScores && isa<arith::DivFOp>(op) && operands[1].axes != axes)
    return {
        b.apply<arith::MulFOp>(operands[0], b.apply<arith::DivFOp>(b.real(type, 1), operands[1]))};
  SmallVector<Value> values = valuesOf(b.spreadEach(operands, axes));
  if (isa<arith::TruncFOp>(op) && type.isFloat(8))
    return {{tile::NarrowOp::create(b, b.typeOf(type, axes), values[0], false), axes}};
  Operation *copy = b.clone(*op);
  copy->setOperands(values);
  array::setPrecision(copy, array::Precision::Default);
  if (type.isF32() && (mayApproximate(op, map) || (isOfScores && isa<math::ExpOp>(op))))
    copy->setAttr("fastmath", b.getAttr<arith::FastMathFlagsAttr>(arith::FastMathFlags::afn));
  bool keepsZero = isa<arith::ExtFOp, arith::TruncFOp, arith::ExtSIOp, arith::SIToFPOp>(op);
  Tiles results;
  for (Value result : copy->getResults()) {
    result.setType(b.typeOf(lowered(result.getType()), axes));
    results.emplace_back(result, axes, keepsZero ? operands[0].zeroed : 0);
  }
  return results;
}

Tile KernelWriter::address(Value tensor, const Index &position, AtomTiles atoms) {
  Value base = parameter(withoutReshapes(tensor), tile::globalPointerType(b.getContext()));
  return b.advance(base, termsOf(position, indexType, atoms), getElementTypeOrSelf(tensor));
}

/// Where neighbours along an axis have one element, as packed numbers and their scales do, loads a
/// shorter tile and repeats it. That one has vectors, and can go through a ring.
Tile KernelWriter::loadOnce(LoadOp op, const Index &position) {
  if (op.getGuard() || running || op.getPadded())
    return {};
  for (Axis axis : {Row, Head, Depth, Column}) {
    Index rest = position;
    std::optional<unsigned> shared =
        variables[axis] ? takeSharedIndex(algebra, rest, variables[axis]) : std::nullopt;
    int64_t times = shared ? *algebra.atom(*shared).divisor.constant() : INT64_MAX;
    if (times >= b.ranges[axis].size || evaluate(rest, indexType).axes & b.bit(axis))
      continue;
    auto shorten = [&](Value x, int64_t more) {
      return b.apply<arith::DivUIOp>(b.apply<arith::AddIOp>(x, scalar(more)), scalar(times)).value;
    };
    TileBuilder::Range whole = b.ranges[axis];
    b.ranges[axis] = {whole.size / times, shorten(whole.origin, 0),
                      whole.limit ? shorten(whole.limit, times - 1) : Value()};
    AtomTiles atoms;
    atoms[{*shared, indexType}] = b.count(axis, b.ranges[axis].origin);
    Tile pointers = address(op.getSource(), position, atoms);
    Tile tile = b.load(pointers, op.getType(), b.inside(pointers.axes), {});
    b.ranges[axis] = whole;
    return b.repeat(tile, axis, times);
  }
  return {};
}

/// The gradients of attention multiply by the same tile along both of its sides.
Tile KernelWriter::findLoadedKeys(LoadOp op, const Index &position) {
  for (auto [keys, tile] : loadedKeys) {
    Operation *dot = keys->getParentOp();
    Index other = algebra.positionOf(keys);
    std::optional<Index> stride = algebra.strideOf(other, stepOf(dot));
    if (stride && withoutReshapes(keys.getSource()) == withoutReshapes(op.getSource()) &&
        !keys.getGuard() && !op.getGuard() && algebra.of(dot->getOperand(0)) == columns &&
        headTileOf(columns) == strategy.columns && algebra.isAtMost(columns, strategy.columns) &&
        other + *stride * (algebra.of(columnVariable) - algebra.of(stepOf(dot))) == position) {
      Axes axes = b.bit(Depth) | b.bit(Column);
      return {tile::TransposeOp::create(b, tile.value, ArrayRef{1, 0}), axes, axes};
    }
  }
  return {};
}

Tile KernelWriter::load(LoadOp op) {
  assumeSmall(productOf(algebra.sizesOf(op)));
  Index position = algebra.positionOf(op);
  if (Tile keys = columns != 1 ? findLoadedKeys(op, position) : Tile())
    return keys;
  if (Tile repeated = loadOnce(op, position))
    return repeated;
  Tile pointers = address(op.getSource(), position);
  // As the first row of a matrix, a matmul's vector goes through a ring as the other operand does.
  if (nest.kind == Kind::Matmul && !nest.rows && op->getParentOp() == nest.reductions[0] &&
      pointers.axes == b.bit(Depth)) {
    Tile below = b.apply<arith::MulIOp>(b.count(Row, scalar(0)), scalar(strategy.depth));
    pointers = b.advance(pointers, below, op.getType());
  }
  Tile guard = b.both(op.getGuard() ? evaluate(op.getGuard()) : Tile(), running);
  Tile fill = op.getFill() && !tile::isAllZeroBits(op.getFill()) ? evaluate(op.getFill()) : Tile();

  llvm::SaveAndRestore ranges(b.ranges);
  if (op.getPadded()) {
    Index length = algebra.sizesOf(op).back();
    Axis axis = Axis(std::countr_zero(evaluate(op.getIndices().back()).axes));
    b.ranges[axis].limit = limitOf(axis, length);
  }
  Axes masked = pointers.axes | guard.axes;
  Tile result = b.load(pointers, op.getType(), b.both(b.inside(masked), guard), fill);
  result.zeroed = fill ? 0 : masked;
  if (result.axes == (b.bit(Head) | b.bit(Depth)) && std::popcount(result.axes) == 2 &&
      isa<ReduceOp>(op->getParentOp()))
    loadedKeys.emplace_back(op, result);
  return result;
}

Tile KernelWriter::evaluate(const Index &index, Type type) {
  AtomTiles atoms;
  return evaluate(index, type, atoms);
}

Tile KernelWriter::evaluate(const Index &index, Type type, AtomTiles &atoms) {
  Type own = fits(index) ? indexType : b.getI64Type();
  Tile sum = b.constant(own, 0);
  for (Tile term : termsOf(index, own, atoms))
    sum = b.apply<arith::AddIOp>(term, sum);
  return b.cast(sum, type);
}

Tiles KernelWriter::termsOf(const Index &index, Type type, AtomTiles &atoms) {
  std::map<Axes, Tile> sums;
  for (const auto &[product, coefficient] : index.terms) {
    Tiles factors = llvm::map_to_vector(product, [&](unsigned id) {
      Tile tile = atoms.lookup({id, type});
      if (!tile)
        tile = evaluate(algebra.atom(id), type, atoms);
      return atoms[{id, type}] = tile;
    });
    std::ranges::stable_sort(factors, {}, &Tile::axes);
    Tile term = b.cast(b.constant(b.getI64Type(), coefficient), type);
    for (Tile factor : factors)
      term = b.apply<arith::MulIOp>(factor, term);
    Tile &sum = sums[term.axes];
    sum = sum ? b.apply<arith::AddIOp>(sum, term) : term;
  }
  return Tiles(llvm::make_second_range(sums));
}

Tile KernelWriter::evaluate(const Atom &atom, Type type, AtomTiles &atoms) {
  if (atom.kind == Atom::Host)
    return parameter(atom.value, type);
  if (atom.value)
    return b.cast(evaluateAsGiven(atom.value), type);
  Type own = fits(atom.dividend) && fits(atom.divisor) ? indexType : b.getI64Type();
  Tile dividend = evaluate(atom.dividend, own, atoms), divisor = evaluate(atom.divisor, own, atoms);
  auto divide = [&](Tile x) {
    return atom.kind == Atom::Quotient ? b.apply<arith::DivUIOp>(x, divisor)
                                       : b.apply<arith::RemUIOp>(x, divisor);
  };
  // A tile that never straddles a multiple of the divisor has one quotient. This is what makes a
  // convolution's window position a scalar, and its channels a plain range.
  for (auto [axis, range] : llvm::enumerate(b.ranges))
    if (dividend.axes == 1U << axis && dividend.value == coordinates[axis] && !divisor.axes &&
        atom.divisor.isMultipleOf(range.size)) {
      Tile first = divide(range.origin);
      return b.cast(atom.kind == Atom::Quotient ? first : b.count(Axis(axis), first.value), type);
    }
  return b.cast(divide(dividend), type);
}

} // namespace heddle::fused
