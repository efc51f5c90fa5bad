// Functions of floats: those of the math library, and the few that it lacks on some vendor's GPUs.
#include "compiler/frontend/stablehlo/Rules.h"

#include <numbers>

namespace heddle::frontend {

namespace {

using std::numbers::pi;

Scalar log(Scalar x) { return x.apply("math.log"); }
Scalar precise(Scalar x) { return x.to(x.builder->getF64Type()); }
Scalar reciprocal(Scalar x) { return x.like(1) / x; }

/// The highest power's coefficient comes first.
Scalar polynomial(Scalar x, ArrayRef<double> coefficients) {
  Scalar sum = x.like(coefficients[0]);
  for (double coefficient : coefficients.drop_front())
    sum = sum * x + coefficient;
  return sum;
}

/// Winitzki's estimate, which is within 0.2%, and then Halley's method.
Scalar inverseErf(Scalar x) {
  constexpr double a = 0.147;
  Scalar size = x.abs(), rest = -size + 1;
  Scalar w = (-size).apply("math.log1p") + size.apply("math.log1p"), t = w / 2 + 2 / (pi * a);
  Scalar y = ((t * t - w / a).apply("math.sqrt") - t).max(0).apply("math.sqrt");
  // Near zero the estimate is lost to cancellation, but the function is nearly linear.
  y = (size < 0.1).select(size * (std::sqrt(pi) / 2), y);
  for (int step = 0; step < (x.width() == 64 ? 3 : 2); ++step) {
    Scalar error = (size < 0.5).select(y.apply("math.erf") - size, rest - y.apply("math.erfc"));
    y = y - error / ((-y * y).apply("math.exp") * (2 / std::sqrt(pi)) + y * error);
  }
  return size.eq(1).select(HUGE_VAL, y).apply("math.copysign", x);
}

// Both gamma functions reflect what is below 1/2, and recur upwards to where Stirling's series
// converges. They cancel near their zeros, so they are computed in f64.
constexpr int recurrences = 12;

Scalar isPole(Scalar x) { return (x <= 0) & x.eq(x.apply("math.floor")); }
Scalar angle(Scalar x) { return (x - x.apply("math.roundeven")) * pi; }

Scalar logGamma(Scalar x) {
  Scalar reflects = x < 0.5, z = reflects.select(-x + 1, x), factors = z.like(1);
  Scalar small = z < recurrences;
  for (int k = 0; k < recurrences; ++k)
    factors = factors * (z + k);
  z = small.select(z + recurrences, z);
  Scalar r = reciprocal(z);
  Scalar series =
      polynomial(r * r, {-691. / 360360, 1. / 1188, -1. / 1680, 1. / 1260, -1. / 360, 1. / 12});
  Scalar y = (z - 0.5) * (log(z) - 1) + (std::log(2 * pi) - 1) / 2 + series * r -
             log(small.select(factors, 1));
  y = reflects.select(-log(angle(x).apply("math.sin").abs() / pi) - y, y);
  return (isPole(x) | x.abs().eq(HUGE_VAL)).select(HUGE_VAL, (x.eq(1) | x.eq(2)).select(0, y));
}

Scalar digamma(Scalar x) {
  Scalar reflects = x < 0.5, z = reflects.select(-x + 1, x), y = z.like(0);
  for (int k = 0; k < recurrences; ++k)
    y = y - reciprocal(z + k);
  Scalar r = reciprocal(z + recurrences);
  y = y - log(r) - r / 2 -
      polynomial(r * r, {-691. / 32760, 1. / 132, -1. / 240, 1. / 252, -1. / 120, 1. / 12, 0});
  y = reflects.select(y - reciprocal(angle(x).apply("math.tan")) * pi, y);
  return isPole(x).select(double(NAN), y);
}

/// Hurwitz's: the first terms, and the Euler-Maclaurin formula for the rest.
Scalar zeta(Scalar s, Scalar q) {
  ScalarBuilder &b = *s.builder;
  auto power = [&](Scalar base) { return base.apply("math.powf", -s); };
  Scalar sum = b.loop(b.index(recurrences), s.like(0), [&](Scalar k, Index total) {
    return Scalars{total[0] + power(q + k.to(q.type()))};
  })[0];
  Scalar a = q + recurrences, rest = a / (s - 1) + 0.5, factor = s / a;
  int order = 1;
  for (double divisor : {12., -720., 30240., -1209600., 47900160., -1307674368000. / 691,
                         74724249600., -10670622842880000. / 3617}) {
    rest = rest + factor / divisor;
    factor = factor * (s + order) * (s + (order + 1)) / (a * a);
    order += 2;
  }
  Scalar undefined = (s < 1) | (isPole(q) & (s % 2).ne(0));
  return s.eq(1).select(HUGE_VAL, undefined.select(double(NAN), sum + rest * power(a)));
}

Scalar polygamma(Scalar n, Scalar x) {
  Scalar y = logGamma(n + 1).apply("math.exp") * zeta(n + 1, x);
  y = n.eq(0).select(digamma(x), (n % 2).eq(0).select(-y, y));
  return isPole(-n).select(y, double(NAN));
}

/// The modified Bessel function of order one, over e^|x|: its power series, or far from zero its
/// asymptotic one.
Scalar scaledBessel(Scalar x) {
  ScalarBuilder &b = *x.builder;
  Scalar size = x.abs(), near = size < 20;
  Scalars series = b.loop(b.index(40), {x.like(1), x.like(1)}, [&](Scalar i, Index s) {
    Scalar k = i.to(x.type()) + 1, odd = k * 2 - 1;
    Scalar term = s[1] * near.select(size * size / (k + 1), (odd * odd - 4) / (size * 2)) / (k * 4);
    return Scalars{s[0] + term, term};
  });
  Scalar scale =
      near.select(size / 2 * (-size).apply("math.exp"), (size * (2 * pi)).apply("math.rsqrt"));
  return (series[0] * scale).apply("math.copysign", x);
}

Scalar nextAfter(Scalar x, Scalar y) {
  Type integer = x.builder->getIntegerType(x.width());
  Scalar bits = x.bitsAs(integer), least = (y.bitsAs(integer) & llvm::minIntN(x.width())) | 1;
  bits = x.eq(0).select(least, bits + (x < y).eq(x > 0).select(bits.like(1), -1));
  return (x.isNan() | y.isNan()).select(x + y, x.eq(y).select(y, bits.bitsAs(x.type())));
}

} // namespace

void addHloSpecialFunctionRules(Rules &rules) {
  auto add = [&](const Twine &name, std::function<Scalar(Scalar)> formula) {
    addElementwise(rules, name, 1, Floats, [=](Op, Index x) {
      Scalar y = formula(x[0].widened());
      return y.isFloat() ? y.to(x[0].type()) : y;
    });
  };
  auto library = [&](const Twine &name, StringRef function) {
    add(name, [op = ("math." + function).str()](Scalar x) { return x.apply(op); });
  };
  for (StringRef name : {"cbrt", "ceil", "floor", "log", "rsqrt", "sqrt", "tan", "tanh"})
    library("stablehlo." + name, name);
  for (StringRef name :
       {"acos", "acosh", "asin", "asinh", "atan", "atanh", "cosh", "erf", "erfc", "sinh", "tan"})
    library("chlo." + name, name);
  library("stablehlo.sine", "sin");
  library("stablehlo.cosine", "cos");
  library("stablehlo.exponential", "exp");
  library("stablehlo.exponential_minus_one", "expm1");
  library("stablehlo.log_plus_one", "log1p");
  library("stablehlo.round_nearest_afz", "round");
  library("stablehlo.round_nearest_even", "roundeven");

  add("stablehlo.logistic", [](Scalar x) { return reciprocal((-x).apply("math.exp") + 1); });
  add("chlo.is_inf", [](Scalar x) { return x.abs().eq(HUGE_VAL); });
  add("chlo.is_pos_inf", [](Scalar x) { return x.eq(HUGE_VAL); });
  add("chlo.is_neg_inf", [](Scalar x) { return x.eq(-HUGE_VAL); });
  add("chlo.erf_inv", inverseErf);
  add("chlo.lgamma", [](Scalar x) { return logGamma(precise(x)); });
  add("chlo.digamma", [](Scalar x) { return digamma(precise(x)); });
  add("chlo.bessel_i1e", [](Scalar x) { return scaledBessel(precise(x)); });
  for (auto [name, formula] : {std::pair("chlo.zeta", &zeta), {"chlo.polygamma", polygamma}})
    addElementwise(rules, name, 2, Floats, [formula](Op, Index x) {
      return formula(precise(x[0]), precise(x[0].like(x[1]))).to(x[0].type());
    });
  addElementwise(rules, "chlo.next_after", 2, Floats,
                 [](Op, Index x) { return nextAfter(x[0], x[0].like(x[1])); });
}

} // namespace heddle::frontend
