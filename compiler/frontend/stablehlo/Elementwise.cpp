// StableHLO's ops on single elements. Each is defined for every input, where LLVM's may not be.
#include "compiler/frontend/stablehlo/Rules.h"

namespace heddle::frontend {

namespace {

Scalar withSign(Scalar x, bool isUnsigned) {
  x.isUnsigned = isUnsigned;
  return x;
}

/// The quotient, or the remainder. That of a division by zero is all ones, or the dividend.
Scalar divide(Scalar x, Scalar y, bool remainder) {
  if (x.isFloat() || x.isComplex())
    return remainder ? x % y : x / y;
  Scalar trivial = y.eq(0);
  if (!x.isUnsigned)
    trivial = trivial | (x.eq(llvm::minIntN(x.width())) & y.eq(-1));
  Scalar safe = trivial.select(1, y);
  return remainder ? y.eq(0).select(x, x % safe) : y.eq(0).select(-1, x / safe);
}

Scalar power(Scalar x, Scalar y) {
  if (x.isFloat())
    return x.applyWide("math.powf", y);
  ScalarBuilder &b = *x.builder;
  Scalars done = b.loop(b.index(x.width()), {x.like(1), x, y}, [](Scalar, Index s) {
    return Scalars{(s[2] & 1).eq(0).select(s[0], s[0] * s[1]), s[1] * s[1], s[2] >> 1};
  });
  // A negative power is a whole number only of 1 and -1.
  return ((y < 0) & x.ne(1) & x.ne(-1)).select(0, done[0]);
}

Scalar inRange(Scalar amount) { return withSign(amount, true) < int64_t(amount.width()); }

/// Without this mask, LLVM takes a guarded shift for the chip's own, which reads only 32 bits of
/// the amount.
Scalar masked(Scalar amount) { return amount & int64_t(amount.width() - 1); }

Scalar shiftLeft(Scalar x, Scalar y) { return inRange(y).select(x << masked(y), 0); }

template <bool logical>
Scalar shiftRight(Scalar x, Scalar y) {
  Scalar amount = masked(logical ? y : inRange(y).select(y, -1));
  Scalar shifted = withSign(withSign(x, logical) >> withSign(amount, logical), x.isUnsigned);
  return logical ? inRange(y).select(shifted, 0) : shifted;
}

/// The upper half of a product, by long multiplication.
Scalar multiplyHigh(Scalar x, Scalar y) {
  int64_t half = x.width() / 2, low = (1L << half) - 1;
  Scalar u = withSign(x, true), v = withSign(y, true);
  Scalar first = (u >> half) * (v & low) + ((u & low) * (v & low) >> half);
  Scalar second = (u & low) * (v >> half) + (first & low);
  Scalar high = (u >> half) * (v >> half) + (first >> half) + (second >> half);
  return withSign(high, x.isUnsigned) - (x < 0).select(y, 0) - (y < 0).select(x, 0);
}

Scalar sign(Scalar x) {
  if (!x.isFloat())
    return x.isUnsigned ? x.min(1) : x.clamp(-1, 1);
  return (x > 0).select(1, (x < 0).select(-1, x));
}

Scalar compare(Op op, Scalar x, Scalar y) {
  auto kind = dyn_cast_or_null<StringAttr>(op.find("compare_type"));
  if (x.isFloat() && kind && kind == "TOTALORDER")
    y = totalOrder(x.like(y)), x = totalOrder(x);
  // In the order of `Scalar::Relation`.
  constexpr std::array<StringRef, 6> directions = {"EQ", "NE", "LT", "LE", "GT", "GE"};
  const auto *found = llvm::find(directions, op.text("comparison_direction"));
  if (found == directions.end())
    return op.b.refuse("has an unknown comparison direction").giving(x);
  return x.compare(Scalar::Relation(found - directions.begin()), y);
}

/// Rounds to even at fewer bits of mantissa, and flushes what leaves the range of the exponent.
Scalar reducePrecision(Op op, Scalar x) {
  int64_t keptExponent = op.integer("exponent_bits"), kept = op.integer("mantissa_bits");
  if (keptExponent < 1 || kept < 0)
    return op.b.refuse("needs at least one bit of exponent").giving(x);
  Scalar wide = x.width() == 8 ? x.widened() : x;
  int64_t width = wide.width(), mantissa = cast<FloatType>(wide.type()).getFPMantissaWidth() - 1;
  int64_t exponent = width - 1 - mantissa;
  Scalar bits = wide.bitsAs(op.b.getIntegerType(width, false));
  if (int64_t dropped = mantissa - kept; dropped > 0)
    bits = (bits + ((bits >> dropped) & 1) + ((1L << (dropped - 1)) - 1)) & -(1L << dropped);
  if (keptExponent < exponent) {
    int64_t bias = (1L << (exponent - 1)) - 1, reach = (1L << (keptExponent - 1)) - 1;
    int64_t ones = (1L << exponent) - 1;
    Scalar field = (bits >> mantissa) & ones, zero = bits & llvm::minIntN(width);
    bits = (field > bias + reach)
               .select(zero | ones << mantissa, (field <= bias - reach).select(zero, bits));
  }
  return wide.isNan().select(x, bits.bitsAs(wide.type()).to(x.type()));
}

/// `chlo.broadcast_add` and its kin line their operands up as NumPy does.
Arrays broadcasting(Op op, const ScalarRule &rule) {
  ProgramBuilder &b = op.b;
  Arrays operands = op.operands();
  int64_t rank = 0;
  for (const Array &x : operands)
    rank = std::max(rank, x.rank());
  Integers named = op.dims("broadcast_dimensions", rank);
  SmallVector<Integers> places;
  SmallVector<Scalars> shapes;
  for (const Array &x : operands) {
    places.push_back(x.rank() < rank && std::ssize(named) == x.rank()
                         ? named
                         : llvm::to_vector(llvm::seq(rank - x.rank(), rank)));
    shapes.push_back(with(Scalars(rank, b.index(1)), places.back(), x.shape()));
  }
  Scalars shape = broadcastShape(b, shapes);
  for (auto [x, dims] : llvm::zip(operands, places))
    x = broadcast(x, shape, dims);
  return b.generate(shape, [&](Index i) { return rule(op, readAll(operands, i)); });
}

} // namespace

void addElementwise(Rules &rules, const Twine &name, size_t operands, Domain domain,
                    std::function<Scalar(Op, ArrayRef<Scalar>)> formula) {
  rules.onScalars[name.str()] = [=](Op op, ArrayRef<Scalar> x) -> Scalars {
    if (!op.b.requireCount(x.size(), operands, "operands"))
      return {};
    Scalar last = x.back();
    Domain own = last.isComplex() ? Complexes
                 : last.isFloat() ? Floats
                 : last.isBool()  ? Booleans
                                  : Ints;
    if (last.type().isIndex() || !(domain & own))
      return op.b.refuse("is not defined on {0}", last.type());
    return {formula(op, x)};
  };
}

void addHloElementwiseRules(Rules &rules) {
  using X = Scalar;
  auto unary = [&](StringRef name, Domain domain, X (*formula)(X)) {
    addElementwise(rules, name, 1, domain, [=](Op, Index x) { return formula(x[0]); });
  };
  unary("stablehlo.abs", Numbers,
        [](X x) { return x.isFloat() ? x.abs() : (x < 0).select(-x, x); });
  unary("stablehlo.negate", Numbers, [](X x) { return -x; });
  unary("stablehlo.sign", Numbers, sign);
  unary("stablehlo.not", Bitwise, [](X x) { return ~x; });
  unary("stablehlo.popcnt", Ints, [](X x) { return x.apply("math.ctpop"); });
  unary("stablehlo.count_leading_zeros", Ints, [](X x) { return x.apply("math.ctlz"); });
  unary("stablehlo.real", Inexact, [](X x) { return x.real(); });
  unary("stablehlo.imag", Inexact, [](X x) { return x.imag(); });
  unary("stablehlo.is_finite", Floats, [](X x) { return x.widened().abs() < HUGE_VAL; });
  unary("chlo.square", Numbers, [](X x) { return x * x; });
  unary("chlo.conj", Inexact, [](X x) { return x.conj(); });

  auto binary = [&](StringRef name, Domain domain, X (*formula)(X, X)) {
    addElementwise(rules, name, 2, domain, [=](Op op, Index x) {
      // If the types differ, the first operand may be outside the formula's domain.
      Scalar y = x[0].like(x[1]);
      return op.b.hasRefused ? y : formula(x[0], y);
    });
  };
  binary("stablehlo.complex", Floats, complex);
  binary("stablehlo.add", Anything, [](X x, X y) { return x + y; });
  binary("stablehlo.subtract", Numbers, [](X x, X y) { return x - y; });
  binary("stablehlo.multiply", Anything, [](X x, X y) { return x * y; });
  binary("stablehlo.divide", Numbers, [](X x, X y) { return divide(x, y, false); });
  binary("stablehlo.remainder", Numbers, [](X x, X y) { return divide(x, y, true); });
  binary("stablehlo.power", Numbers, power);
  binary("stablehlo.atan2", Floats, [](X x, X y) { return x.applyWide("math.atan2", y); });
  binary("stablehlo.maximum", Anything, [](X x, X y) { return x.max(y); });
  binary("stablehlo.minimum", Anything, [](X x, X y) { return x.min(y); });
  binary("stablehlo.and", Bitwise, [](X x, X y) { return x & y; });
  binary("stablehlo.or", Bitwise, [](X x, X y) { return x | y; });
  binary("stablehlo.xor", Bitwise, [](X x, X y) { return x ^ y; });
  binary("stablehlo.shift_left", Ints, shiftLeft);
  binary("stablehlo.shift_right_logical", Ints, shiftRight</*logical=*/true>);
  binary("stablehlo.shift_right_arithmetic", Ints, shiftRight</*logical=*/false>);
  binary("chlo.mulhi", Ints, multiplyHigh);

  addElementwise(rules, "stablehlo.compare", 2, Anything,
                 [](Op op, Index x) { return compare(op, x[0], x[1]); });
  addElementwise(rules, "stablehlo.select", 3, Anything,
                 [](Op, Index x) { return x[0].select(x[1], x[2]); });
  addElementwise(rules, "stablehlo.clamp", 3, Anything,
                 [](Op, Index x) { return x[1].clamp(x[0], x[2]); });
  addElementwise(rules, "stablehlo.convert", 1, Anything,
                 [](Op op, Index x) { return x[0].to(op.resultElement()); });
  addElementwise(rules, "stablehlo.reduce_precision", 1, Floats,
                 [](Op op, Index x) { return reducePrecision(op, x[0]); });
  addElementwise(rules, "stablehlo.bitcast_convert", 1, Anything, [](Op op, Index x) {
    Type type = op.resultElement();
    bool fits =
        op.b.requireCount(op.b.constant(type, 0).width(), x[0].width(), "bits in its result");
    return fits ? x[0].bitsAs(type) : x[0];
  });
  addElementwise(rules, "chlo.constant_like", 1, Anything, [](Op op, Index) {
    return op.importer.scalarConstant(op.get<TypedAttr>("value"));
  });

  for (StringRef name : {"add", "and", "atan2", "compare", "complex", "divide", "maximum",
                         "minimum", "multiply", "or", "power", "remainder", "select", "shift_left",
                         "shift_right_arithmetic", "shift_right_logical", "subtract", "xor"})
    rules.add(("chlo.broadcast_" + name).str(), [&rules, name](Op op) {
      return broadcasting(op, rules.onScalars.at(("stablehlo." + name).str()));
    });
}

} // namespace heddle::frontend
