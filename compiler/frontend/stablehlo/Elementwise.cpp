// StableHLO's ops on single elements. Each is defined for every input, where LLVM's may not be.
#include "compiler/frontend/stablehlo/Elementwise.h"
#include "compiler/frontend/arrays/Algorithms.h"
#include "compiler/frontend/stablehlo/Stablehlo.h"

namespace heddle::frontend {

namespace {

Scalar withSign(Scalar x, bool isUnsigned) {
  x.isUnsigned = isUnsigned;
  return x;
}

/// The quotient, or the remainder. That of a division by zero is all ones, or the dividend.
Scalar divide(Scalar x, Scalar y, bool remainder) {
  if (x.isFloat())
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

Scalar shiftRight(Scalar x, Scalar y, bool logical) {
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

Scalar compare(const Source &op, Scalar x, Scalar y) {
  auto kind = dyn_cast_or_null<StringAttr>(op.find("compare_type"));
  if (x.isFloat() && kind && kind == "TOTALORDER")
    y = totalOrder(x.like(y)), x = totalOrder(x);
  using Relation = Scalar (Scalar::*)(const Scalar::Operand &) const;
  Relation relation = StringSwitch<Relation>(op.get<StringAttr>("comparison_direction"))
                          .Case("EQ", &Scalar::eq)
                          .Case("NE", &Scalar::ne)
                          .Case("LT", &Scalar::operator<)
                          .Case("LE", &Scalar::operator<=)
                          .Case("GT", &Scalar::operator>)
                          .Case("GE", &Scalar::operator>=)
                          .Default(nullptr);
  if (!relation)
    refuse("has an unknown comparison direction");
  return (x.*relation)(y);
}

/// Rounds to even at fewer bits of mantissa, and flushes what leaves the range of the exponent.
Scalar reducePrecision(const Source &op, Scalar x) {
  int64_t keptExponent = op.integer("exponent_bits"), kept = op.integer("mantissa_bits");
  if (keptExponent < 1 || kept < 0)
    refuse("needs at least one bit of exponent");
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
  return wide.ne(wide).select(x, bits.bitsAs(wide.type()).to(x.type()));
}

/// `chlo.broadcast_add` and its kin line their operands up as NumPy does.
Arrays broadcasting(const Source &op, const ScalarRule &rule) {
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
    Scalars &shape = shapes.emplace_back(rank, b.index(1));
    for (auto [dim, size] : llvm::zip(places.back(), x.shape()))
      shape[dim] = size;
  }
  Scalars shape = broadcastShape(b, shapes);
  for (auto [x, dims] : llvm::zip(operands, places))
    x = broadcast(x, shape, dims);
  return b.generate(shape, [&](Index i) { return rule(op, readAll(operands, i)); });
}

} // namespace

void addElementwise(Rules &rules, StringRef name, size_t operands, Domain domain,
                    std::function<Scalar(const Source &, ArrayRef<Scalar>)> formula) {
  rules.onScalars[name] = [=](const Source &op, ArrayRef<Scalar> x) {
    requireCount(x.size(), operands, "operands");
    if (x.back().type().isIndex() || !(domain & (x.back().isComplex() ? Complexes
                                                 : x.back().isFloat() ? Floats
                                                 : x.back().isBool()  ? Booleans
                                                                      : Wholes)))
      refuse("is not defined on {0}", x.back().type());
    return Scalars{formula(op, x)};
  };
}

void addHloElementwiseRules(Rules &rules) {
  using X = Scalar;
  auto unary = [&](StringRef name, Domain domain, X (*formula)(X)) {
    addElementwise(rules, ("stablehlo." + name).str(), 1, domain,
                   [=](const Source &, Index x) { return formula(x[0]); });
  };
  unary("abs", Numbers,
        [](X x) { return x.isFloat() ? x.apply("math.absf") : (x < 0).select(-x, x); });
  unary("negate", Numbers, [](X x) { return -x; });
  unary("sign", Numbers, sign);
  unary("not", Bitwise, [](X x) { return ~x; });
  unary("popcnt", Wholes, [](X x) { return x.apply("math.ctpop"); });
  unary("count_leading_zeros", Wholes, [](X x) { return x.apply("math.ctlz"); });
  unary("real", Inexact, [](X x) { return x.real(); });
  unary("imag", Inexact, [](X x) { return x.imag(); });
  unary("is_finite", Floats, [](X x) { return x.widened().apply("math.absf") < HUGE_VAL; });

  auto binary = [&](StringRef name, Domain domain, X (*formula)(X, X)) {
    addElementwise(rules, ("stablehlo." + name).str(), 2, domain,
                   [=](const Source &, Index x) { return formula(x[0], x[0].like(x[1])); });
  };
  binary("complex", Floats, complex);
  binary("add", Anything, [](X x, X y) { return x + y; });
  binary("subtract", Numbers, [](X x, X y) { return x - y; });
  binary("multiply", Anything, [](X x, X y) { return x * y; });
  binary("divide", Numbers, [](X x, X y) { return divide(x, y, false); });
  binary("remainder", Numbers, [](X x, X y) { return divide(x, y, true); });
  binary("power", Numbers, power);
  binary("atan2", Floats, [](X x, X y) { return x.applyWide("math.atan2", y); });
  binary("maximum", Anything, [](X x, X y) { return x.max(y); });
  binary("minimum", Anything, [](X x, X y) { return x.min(y); });
  binary("and", Bitwise, [](X x, X y) { return x & y; });
  binary("or", Bitwise, [](X x, X y) { return x | y; });
  binary("xor", Bitwise, [](X x, X y) { return x ^ y; });
  binary("shift_left", Wholes, [](X x, X y) { return inRange(y).select(x << masked(y), 0); });
  binary("shift_right_logical", Wholes, [](X x, X y) { return shiftRight(x, y, true); });
  binary("shift_right_arithmetic", Wholes, [](X x, X y) { return shiftRight(x, y, false); });

  addElementwise(rules, "stablehlo.compare", 2, Anything,
                 [](const Source &op, Index x) { return compare(op, x[0], x[1]); });
  addElementwise(rules, "stablehlo.select", 3, Anything,
                 [](const Source &, Index x) { return x[0].select(x[1], x[2]); });
  addElementwise(rules, "stablehlo.clamp", 3, Anything,
                 [](const Source &, Index x) { return x[1].clamp(x[0], x[2]); });
  addElementwise(rules, "stablehlo.convert", 1, Anything,
                 [](const Source &op, Index x) { return x[0].to(op.resultElement()); });
  addElementwise(rules, "stablehlo.reduce_precision", 1, Floats,
                 [](const Source &op, Index x) { return reducePrecision(op, x[0]); });
  addElementwise(rules, "stablehlo.bitcast_convert", 1, Anything, [](const Source &op, Index x) {
    Type type = op.resultElement();
    requireCount(op.b.constant(type, 0).width(), x[0].width(), "bits in its result");
    return x[0].bitsAs(type);
  });
  addElementwise(rules, "chlo.mulhi", 2, Wholes,
                 [](const Source &, Index x) { return multiplyHigh(x[0], x[0].like(x[1])); });
  addElementwise(rules, "chlo.square", 1, Numbers,
                 [](const Source &, Index x) { return x[0] * x[0]; });
  addElementwise(rules, "chlo.constant_like", 1, Anything, [](const Source &op, Index) {
    return op.importer.scalarConstant(op.get<TypedAttr>("value"));
  });
  addElementwise(rules, "chlo.conj", 1, Inexact,
                 [](const Source &, Index x) { return x[0].conj(); });

  for (StringRef name : {"add", "and", "atan2", "compare", "complex", "divide", "maximum",
                         "minimum", "multiply", "or", "power", "remainder", "select", "shift_left",
                         "shift_right_arithmetic", "shift_right_logical", "subtract", "xor"})
    rules.add(("chlo.broadcast_" + name).str(), [&rules, name](const Source &op) {
      return broadcasting(op, rules.onScalars.at(("stablehlo." + name).str()));
    });
}

} // namespace heddle::frontend
