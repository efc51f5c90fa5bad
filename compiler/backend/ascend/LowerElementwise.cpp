// An op goes to the vector unit if that has it or can compose it. Other arithmetic runs on the
// scalar unit, and other math stays in upstream's dialect, which Huawei's compiler expands.
#include "compiler/backend/ascend/Lowering.h"

#include "llvm/ADT/StringSwitch.h"

#include <numbers>

namespace heddle::ascend {

using namespace tile;

namespace {

/// The coefficients start at the highest power.
Value polynomial(HivmBuilder &b, Value x, ArrayRef<double> coefficients) {
  Value sum = b.number(x, coefficients[0]);
  for (double coefficient : coefficients.drop_front())
    sum = b.binary("vadd", b.binary("vmul", x, sum), b.number(x, coefficient));
  return sum;
}

/// x P(x²) / Q(x²), for an odd function that is ±1 from `limit` on. The coefficients are
/// minimax fits, and in f32 the relative error is below 4e-7.
Value saturating(HivmBuilder &b, Value x, double limit, ArrayRef<double> p, ArrayRef<double> q) {
  auto clamp = [&](Value y, double most) {
    return b.binary("vmax", b.binary("vmin", y, b.number(y, most)), b.number(y, -most));
  };
  x = clamp(x, limit);
  Value square = b.binary("vmul", x, x);
  Value above = b.binary("vmul", x, polynomial(b, square, p));
  return clamp(b.binary("vdiv", above, polynomial(b, square, q)), 1);
}

/// The unit's own maximum and minimum pass a NaN on.
Value ignoringNans(HivmBuilder &b, StringRef name, Value x, Value y) {
  if (isScalar(x))
    std::swap(x, y);
  x = b.select(b.compare("eq", x, x), x, y);
  if (FloatAttr known; matchPattern(y, m_Constant(&known)) && !known.getValue().isNaN())
    return b.binary(name, x, y);
  y = b.broadcast(y, extentsOf(x));
  return b.binary(name, x, b.select(b.compare("eq", y, y), y, x));
}

Value compareFloats(HivmBuilder &b, StringRef predicate, Value x, Value y) {
  if (predicate == "une")
    return b.compare("ne", x, y);
  if (predicate == "one" || predicate == "ord")
    return b.binary("vor", b.compare(predicate == "one" ? "lt" : "le", x, y),
                    b.compare("gt", x, y));
  if (predicate.consume_front("o"))
    return b.compare(predicate, x, y);
  static const llvm::StringMap<StringRef> opposites = {{"ueq", "one"}, {"ugt", "ole"},
                                                       {"uge", "olt"}, {"ult", "oge"},
                                                       {"ule", "ogt"}, {"uno", "ord"}};
  StringRef opposite = opposites.lookup(predicate);
  return opposite.empty() ? nullptr : b.unary("vnot", compareFloats(b, opposite, x, y));
}

/// The operands are f16 or f32, and for math f32.
Value onFloats(HivmBuilder &b, StringRef name, ArrayRef<Value> in) {
  using std::numbers::ln2, std::numbers::log10e, std::numbers::log2e;
  Value x = in[0];
  auto times = [&](Value y, double factor) { return b.binary("vmul", y, b.number(y, factor)); };
  auto rounded = [&](StringRef mode) {
    return b.apply("vcast", x, b.empty(extentsOf(x), b.getF32Type()),
                   " round_mode = <" + mode + ">");
  };
  return llvm::StringSwitch<std::function<Value()>>(name)
      .Cases({"addf", "subf", "mulf", "divf"},
             [&] { return b.binary("v" + name.drop_back().str(), x, in[1]); })
      .Cases({"maximumf", "minimumf"},
             [&] { return b.binary("v" + name.take_front(3).str(), x, in[1]); })
      .Cases({"maxnumf", "minnumf"},
             [&] { return ignoringNans(b, "v" + name.take_front(3).str(), x, in[1]); })
      .Case("negf", [&] { return times(x, -1); })
      .Case("fma",
            [&] {
              Extents extents = extentsOf(*llvm::find_if_not(in, isScalar));
              return b.binary("vadd", b.binary("vmul", b.broadcast(x, extents), in[1]), in[2]);
            })
      .Case("absf", [&] { return b.unary("vabs", x); })
      .Case("sqrt", [&] { return b.unary("vsqrt", x); })
      // `vrsqrt` is only an estimate.
      .Case("rsqrt", [&] { return b.binary("vdiv", b.number(x, 1), b.unary("vsqrt", x)); })
      .Case("exp", [&] { return b.unary("vexp", x); })
      .Case("exp2", [&] { return b.unary("vexp", times(x, ln2)); })
      .Case("log", [&] { return b.unary("vln", x); })
      .Case("log2", [&] { return times(b.unary("vln", x), log2e); })
      .Case("log10", [&] { return times(b.unary("vln", x), log10e); })
      .Cases({"floor", "ceil", "trunc", "round"}, [&] { return rounded(name); })
      .Case("roundeven", [&] { return rounded("rint"); })
      .Case("tanh",
            [&] {
              return saturating(b, x, 9,
                                {1.33542963e-8, 2.06088203e-5, 3.49557223e-3, 0.133810123, 1},
                                {7.77640936e-7, 3.28560881e-4, 2.58769217e-2, 0.467143278, 1});
            })
      .Case("erf",
            [&] {
              return saturating(
                  b, x, 4,
                  {1.98673459e-6, 2.84566952e-4, 3.88346925e-3, 5.31021241e-2, 0.193548219,
                   1.12837914},
                  {3.74197357e-5, 1.18559827e-3, 1.52075025e-2, 0.11535127, 0.504860199, 1});
            })
      .Default([] { return Value(); })();
}

/// The operands are i1, i32 or i64.
Value onIntegers(HivmBuilder &b, StringRef name, ArrayRef<Value> in) {
  if (name == "xori" && getElementTypeOrSelf(in[0]).isInteger(1) && matchPattern(in[1], m_One()))
    return b.unary("vnot", in[0]);
  if (llvm::is_contained({"andi", "ori", "xori"}, name))
    return b.binary("v" + name.drop_back().str(), in[0], in[1]);
  if (getElementTypeOrSelf(in[0]).isInteger(1))
    return nullptr;
  if (llvm::is_contained({"addi", "subi", "muli", "maxsi", "minsi"}, name))
    return b.binary("v" + name.take_front(3).str(), in[0], in[1]);
  if ((name == "shli" || name == "shrsi") && isScalar(in[1]))
    return b.binary("v" + name.take_front(3).str(), in[0], in[1]);
  return name == "absi" ? b.unary("vabs", in[0]) : nullptr;
}

/// Null if the unit cannot do it. At least one operand is a tensor.
Value onVectorUnit(HivmBuilder &b, Operation *op, StringRef name, SmallVector<Value> in, Type to) {
  Extents extents = extentsOf(*llvm::find_if_not(in, isScalar));
  Type from = getElementTypeOrSelf(in.back());
  auto narrow = dyn_cast<NarrowOp>(op);
  if (narrow || isa<arith::ExtFOp, arith::TruncFOp>(op))
    return b.convert(in[0], to, true, narrow && narrow.getTowardZero() ? "trunc" : "rint");
  if (isa<arith::ExtSIOp, arith::SIToFPOp>(op) ||
      (isa<arith::TruncIOp, arith::FPToSIOp>(op) && !to.isInteger(1)))
    return b.convert(in[0], to);
  if (isa<arith::ExtUIOp, arith::UIToFPOp>(op) && !from.isInteger(64))
    return b.convert(in[0], to, /*isSigned=*/false);
  if (isa<arith::BitcastOp>(op))
    return b.foreign("hivm.hir.bitcast", "%0 : !0 -> !r", in, RankedTensorType::get(extents, to));
  if (isa<arith::SelectOp>(op))
    return b.select(b.broadcast(in[0], extents), in[1], in[2]);
  if (auto compare = dyn_cast<arith::CmpFOp>(op))
    return compareFloats(b, stringifyEnum(compare.getPredicate()), in[0], in[1]);
  if (auto compare = dyn_cast<arith::CmpIOp>(op)) {
    StringRef mode = stringifyEnum(compare.getPredicate());
    // Adding the least integer turns the unsigned order into the signed one.
    for (Value &x : mode.starts_with("u") ? MutableArrayRef(in) : MutableArrayRef<Value>()) {
      x = b.convert(x, from.isInteger(64) ? from : b.getI32Type(), /*isSigned=*/false);
      Value least = b.number(x, from.isInteger(64) ? -0x1p63 : -0x1p31);
      x = isScalar(x) ? b.createOrFold<arith::AddIOp>(x, least) : b.binary("vadd", x, least);
    }
    return b.compare(mode.take_back(2), in[0], in[1]);
  }
  if (from != to)
    return nullptr;

  Type wide = from;
  if (from.isBF16() || (from.isF16() && !isa<arith::ArithDialect>(op->getDialect())))
    wide = b.getF32Type();
  if (from.isInteger(8) || from.isInteger(16))
    wide = b.getI32Type();
  for (Value &x : in)
    x = getElementTypeOrSelf(x) == from ? b.convert(x, wide) : x;
  Value result = from.isInteger() ? onIntegers(b, name, in) : onFloats(b, name, in);
  if (!result && !from.isInteger()) {
    auto expanded = RegisteredOperationName::lookup(
        (name == "remf" ? "arith." : "math.") + name.str(), b.getContext());
    if (!expanded)
      return nullptr;
    auto tensors = llvm::map_to_vector(in, [&](Value x) { return b.broadcast(x, extents); });
    OperationState state(b.getLoc(), *expanded, tensors, tensors[0].getType());
    result = b.OpBuilder::create(state)->getResult(0);
  }
  return result ? b.convert(result, to) : nullptr;
}

/// What `arith` or `math` calls it.
StringRef nameOf(Operation *op) {
  auto call = dyn_cast<LibraryCallOp>(op);
  if (!call)
    return op->getName().stripDialect();
  StringRef name = call.getSymbol();
  name.consume_front("__nv_");
  name.consume_front("fast_");
  name.consume_back("f");
  static const llvm::StringMap<StringRef> others = {
      {"fabs", "absf"}, {"fmax", "maxnumf"}, {"fmin", "minnumf"},   {"fmod", "remf"},
      {"pow", "powf"},  {"fdivide", "divf"}, {"rint", "roundeven"}, {"nearbyint", "roundeven"}};
  return others.contains(name) ? others.at(name) : name;
}

/// Without its flags, which Huawei's compiler may not know.
SmallVector<Value> onScalarUnit(Lowering &l, Operation *op, ValueRange in) {
  OperationState state(l.b.getLoc(), op->getName(), in, l.elementsOf(op->getResults()));
  if (Attribute predicate = op->getAttr("predicate"))
    state.addAttribute("predicate", predicate);
  return l.b.OpBuilder::create(state)->getResults();
}

/// An offset, as a count of the array's elements.
Value countOf(Lowering &l, AddPtrOp op) {
  int64_t bytes = elementBytes(getElementTypeOrSelf(l.arrayOf(op)));
  int64_t scale = op.getScale(), count = scale / bytes;
  Value offset = l.b.convert(l[op.getOffset()], l.b.getI64Type());
  if (scale % bytes && isScalar(offset))
    return l.b.createOrFold<arith::DivSIOp>(
        l.b.createOrFold<arith::MulIOp>(offset, l.b.number(offset, double(scale))),
        l.b.number(offset, double(bytes)));
  if (scale % bytes)
    return nullptr;
  Value factor = l.b.number(offset, double(count));
  if (isScalar(offset))
    return l.b.createOrFold<arith::MulIOp>(offset, factor);
  return count == 1 ? offset : l.b.binary("vmul", offset, factor);
}

} // namespace

void lowerElementwise(Lowering &l, Operation *op) {
  HivmBuilder &b = l.b;
  if (auto add = dyn_cast<AddPtrOp>(op)) {
    Value x = l[add.getPointer()], y = countOf(l, add);
    if (!y)
      return l.refuseUnknown(op);
    return l.define(add, isScalar(x) && isScalar(y) ? b.createOrFold<arith::AddIOp>(x, y)
                                                    : b.binary("vadd", x, y));
  }
  auto map = dyn_cast<MapOp>(op);
  bool isArith = isa<arith::ArithDialect>(op->getDialect());
  bool isMath = isa<NarrowOp, LibraryCallOp>(op) || isa<math::MathDialect>(op->getDialect());
  if (op->getNumOperands() == 0 || !(map ? map.getPack() == 1 : isArith || isMath))
    return l.refuseUnknown(op);

  auto in = llvm::map_to_vector(op->getOperands(), [&](Value x) { return l[x]; });
  Value result = op->getResult(0);
  auto scalarBody = [&](ValueRange scalars) {
    return map ? l.lowerBlock(map.getBody().front(), scalars) : onScalarUnit(l, op, scalars);
  };
  bool areScalars = llvm::all_of(in, isScalar);
  // The scalar unit has no math.
  bool suitsScalarUnit = map || (isArith && !isa<arith::RemFOp>(op));
  if (areScalars && suitsScalarUnit)
    return l.defineAll(op->getResults(), scalarBody(in));

  if (!map && op->getNumResults() == 1) {
    if (areScalars)
      in[0] = b.broadcast(in[0], 1);
    if (Value made = onVectorUnit(b, op, nameOf(op), in, l.elementOf(result)))
      return l.define(result, areScalars
                                  ? b.element(b.addressable(made), b.index(0), l.elementOf(result))
                                  : made);
  }
  if (auto call = dyn_cast<LibraryCallOp>(op))
    return l.refuse(op, l.chip.name, " has no function '", call.getSymbol(),
                    "'; write it with Triton's own math");
  if (!suitsScalarUnit)
    return l.refuseUnknown(op);
  for (Value &x : in)
    x = b.addressable(x);
  SmallVector<Type> types = l.elementsOf(op->getResults()),
                    inputTypes = l.elementsOf(op->getOperands());
  auto body = [&](ValueRange indices, ValueRange) {
    return scalarBody(b.elements(in, indices, inputTypes));
  };
  l.defineAll(op->getResults(), b.byElements(l.shapeOf(result), types, body));
}

} // namespace heddle::ascend
