// Functions of complex numbers. A branch cut follows the sign of zero, as in C.
// Upstream's complex-to-standard lacks sinh, cosh and the inverse functions.
#include "compiler/frontend/stablehlo/Rules.h"

#include <numbers>

namespace heddle::frontend {

namespace {

Scalar call(StringRef function, Scalar x, ArrayRef<Scalar> others = {}) {
  return x.apply(("math." + function).str(), others);
}
Scalar withSignOf(Scalar size, Scalar x) { return call("copysign", size, x); }
Scalar isInfinite(Scalar z) { return z.real().abs().eq(HUGE_VAL) | z.imag().abs().eq(HUGE_VAL); }
Scalar isFinite(Scalar z) { return (z.real().abs() < HUGE_VAL) & (z.imag().abs() < HUGE_VAL); }
Scalar timesI(Scalar z) { return complex(-z.imag(), z.real()); }
Scalar overI(Scalar z) { return complex(z.imag(), -z.real()); }
/// The direction of an infinity, with parts of 0 or 1.
Scalar directionOf(Scalar z) {
  auto part = [](Scalar x) { return withSignOf(x.abs().eq(HUGE_VAL).to(x.type()), x); };
  return complex(part(z.real()), part(z.imag()));
}
/// A product that keeps a zero, even if the other factor has overflowed.
Scalar scaleZero(Scalar x, Scalar factor) { return x.eq(0).select(x, x * factor); }

Scalar divide(Scalar x, Scalar y) {
  Scalar quotient = x / y;
  Scalar byZero = x * withSignOf(x.real().like(HUGE_VAL), y.real());
  Scalar limit =
      (isInfinite(x) & isFinite(y))
          .select(directionOf(x) * y.conj() * HUGE_VAL,
                  (isFinite(x) & isInfinite(y)).select(x * directionOf(y).conj() * 0, quotient));
  Scalar isLost = quotient.real().isNan() & quotient.imag().isNan();
  return isLost.select(y.eq(0).select(byZero, limit), quotient);
}

Scalar exp(Scalar z) {
  // The magnitude may overflow where a part does not.
  Scalar isLarge = z.real() > 80;
  Scalar first = call("exp", isLarge.select(z.real() / 2, z.real()));
  Scalar second = isLarge.select(first, 1);
  Scalar y = (first.eq(0) & ~isFinite(z)).select(0, z.imag());
  return complex(call("cos", y) * first * second,
                 scaleZero(scaleZero(call("sin", y), first), second));
}

Scalar expm1(Scalar z) {
  Scalar half = call("sin", z.imag() / 2), whole = exp(z);
  Scalar near = call("expm1", z.real()) * call("cos", z.imag()) - half * half * 2;
  return complex((z.real().abs() < 1).select(near, whole.real() - 1), whole.imag());
}

Scalar log(Scalar z) {
  Scalar large = z.real().abs().max(z.imag().abs()), small = z.real().abs().min(z.imag().abs());
  Scalar isNearOne = (large > 0.5) & (large < 2), ratio = small.eq(large).select(1, small / large);
  Scalar rest = isNearOne.select(call("fma", large - 1, {large + 1, small * small}), ratio * ratio);
  Scalar size = call("log", isNearOne.select(1, large)) + call("log1p", rest) / 2;
  return complex(isInfinite(z).select(HUGE_VAL, size), call("atan2", z.imag(), z.real()));
}

Scalar log1p(Scalar z) {
  Scalar x = z.real(), y = z.imag(), far = log(complex(x + 1, y));
  Scalar near = call("log1p", call("fma", x, {x + 2, y * y})) / 2;
  return complex((x.abs().max(y.abs()) < 0.5).select(near, far.real()), far.imag());
}

Scalar sqrt(Scalar z) {
  Scalar x = z.real(), y = z.imag(), isLarge = x.abs().max(y.abs()) > 1;
  // Powers of four keep the sum from overflowing, and subnormals from losing digits.
  Scalar scaled = z * isLarge.select(x.like(0.25), 0x1p54);
  Scalar large =
      call("sqrt", (scaled.real().abs() + scaled.abs()) / 2) * isLarge.select(x.like(2), 0x1p-27);
  Scalar small = y.abs().eq(HUGE_VAL).select(HUGE_VAL, z.eq(0).select(0, y.abs() / (large * 2)));
  large = y.abs().eq(HUGE_VAL).select(HUGE_VAL, large);
  return complex((x < 0).select(small, large), withSignOf((x < 0).select(large, small), y));
}

Scalar rsqrt(Scalar z) {
  Scalar root = sqrt(z), size = root.abs();
  return z.eq(0).select(complex(size.like(HUGE_VAL), size.like(double(NAN))),
                        isInfinite(z).select(0, root.conj() / size / size));
}

Scalar power(Scalar z, Scalar w) {
  Scalar logarithm = log(z);
  Scalar exponent = w.imag().eq(0).select(
      complex(logarithm.real() * w.real(), scaleZero(logarithm.imag(), w.real())), logarithm * w);
  return (w.eq(0) | z.eq(1)).select(1, (z.eq(0) & (w.real() > 0)).select(0, exp(exponent)));
}

Scalar sinh(Scalar z) {
  return complex(call("sinh", z.real()) * call("cos", z.imag()),
                 scaleZero(call("sin", z.imag()), call("cosh", z.real())));
}

Scalar cosh(Scalar z) {
  return complex(call("cosh", z.real()) * call("cos", z.imag()),
                 scaleZero(call("sin", z.imag()), call("sinh", z.real())));
}

Scalar tanh(Scalar z) {
  Scalar x = z.real(), s = call("sinh", x), t = call("tan", z.imag()), secant = t * t + 1;
  Scalar near = complex(secant * call("sqrt", s * s + 1) * s, t) / (secant * s * s + 1);
  Scalar far = complex(withSignOf(x.like(1), x), t / secant * 4 * call("exp", x.abs() * -2));
  return (x.abs() > 20).select(far, near);
}

/// Kahan's forms of the inverse functions, from the roots of 1 - z and 1 + z. An infinity counts
/// as a large number in its direction.
struct Roots {
  explicit Roots(Scalar given)
      : isFar(isInfinite(given) & given.eq(given)),
        z(isFar.select(directionOf(given) * 1e30, given)),
        below(sqrt(complex(-z.real() + 1, -z.imag()))),
        above(sqrt(complex(z.real() + 1, z.imag()))) {}

  /// The imaginary part of the arcsine.
  Scalar height() const {
    return withSignOf(isFar.select(HUGE_VAL, call("asinh", (below.conj() * above).imag())),
                      z.imag());
  }

  Scalar isFar, z, below, above;
};

Scalar asin(Scalar z) {
  Roots roots(z);
  return complex(call("atan2", roots.z.real(), (roots.below * roots.above).real()), roots.height());
}

Scalar acos(Scalar z) {
  Roots roots(z);
  return complex(call("atan2", roots.below.real(), roots.above.real()) * 2, -roots.height());
}

Scalar acosh(Scalar z) {
  Scalar angle = acos(z);
  return complex(angle.imag().abs(), withSignOf(angle.real(), z.imag()));
}

Scalar atanh(Scalar z) {
  Scalar x = z.real().abs(), y = z.imag(), rest = -x + 1, distance = complex(rest, y).abs();
  Scalar size = isInfinite(z).select(0, call("log1p", x / distance * 4 / distance) / 4);
  Scalar angle = isInfinite(z).select(withSignOf(y.like(std::numbers::pi), y),
                                      call("atan2", y * 2, rest * (x + 1) - y * y));
  return complex(withSignOf(size, z.real()), angle / 2);
}

/// Where terms cancel, or an error grows with the size of a logarithm, f32 would lose many digits.
Scalar precise(Scalar z) { return z.to(ComplexType::get(z.builder->getF64Type())); }

} // namespace

void addHloComplexRules(Rules &rules) {
  using Z = Scalar;
  auto extend = [&](StringRef name, size_t operands, std::function<Z(Index)> formula) {
    ScalarRule &rule = rules.onScalars[name];
    rule = [=, onReals = rule](Op op, Index x) {
      if (x.size() != operands || !x[0].isComplex())
        return onReals(op, x);
      Z result = formula({x[0], x[0].like(x.back())});
      return Scalars{result.isComplex() ? result.to(x[0].type()) : result};
    };
  };
  auto unary = [&](StringRef name, Z (*formula)(Z)) {
    extend(name, 1, [=](Index z) { return formula(z[0]); });
  };
  unary("stablehlo.abs", [](Z z) { return z.abs(); });
  unary("stablehlo.sign", [](Z z) { return z.eq(0).select(z, z / z.abs()); });
  unary("stablehlo.exponential", exp);
  unary("stablehlo.exponential_minus_one", [](Z z) { return expm1(precise(z)); });
  unary("stablehlo.log", [](Z z) { return log(precise(z)); });
  unary("stablehlo.log_plus_one", [](Z z) { return log1p(precise(z)); });
  unary("stablehlo.logistic", [](Z z) { return divide(precise(z).like(1), exp(-precise(z)) + 1); });
  unary("stablehlo.sqrt", sqrt);
  unary("stablehlo.rsqrt", [](Z z) { return rsqrt(precise(z)); });
  unary("stablehlo.cbrt", [](Z z) { return power(precise(z), precise(z).like(1. / 3)); });
  unary("stablehlo.sine", [](Z z) { return overI(sinh(timesI(z))); });
  unary("stablehlo.cosine", [](Z z) { return cosh(timesI(z)); });
  unary("stablehlo.tanh", [](Z z) { return tanh(precise(z)); });
  for (StringRef name : {"stablehlo.tan", "chlo.tan"})
    unary(name, [](Z z) { return overI(tanh(timesI(precise(z)))); });
  unary("chlo.sinh", sinh);
  unary("chlo.cosh", cosh);
  unary("chlo.asin", [](Z z) { return asin(precise(z)); });
  unary("chlo.acos", [](Z z) { return acos(precise(z)); });
  unary("chlo.atan", [](Z z) { return overI(atanh(timesI(precise(z)))); });
  unary("chlo.asinh", [](Z z) { return overI(asin(timesI(precise(z)))); });
  unary("chlo.acosh", [](Z z) { return acosh(precise(z)); });
  unary("chlo.atanh", [](Z z) { return atanh(precise(z)); });
  unary("chlo.square", [](Z z) {
    Z x = z.real(), y = z.imag();
    return complex((isFinite(z) & x.abs().eq(y.abs())).select(0, (x - y) * (x + y)), x * y * 2);
  });
  extend("stablehlo.divide", 2, [](Index z) { return divide(z[0], z[1]); });
  extend("stablehlo.power", 2, [](Index z) { return power(precise(z[0]), precise(z[1])); });
  extend("stablehlo.atan2", 2, [](Index z) {
    Z y = precise(z[0]), x = precise(z[1]);
    return overI(log(divide(x + timesI(y), sqrt(x * x + y * y))));
  });
}

} // namespace heddle::frontend
