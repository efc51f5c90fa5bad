// StableHLO's Fourier transforms and batch norms.
#include "compiler/frontend/stablehlo/Rules.h"

namespace heddle::frontend {

namespace {

Array fft(Op op) {
  ProgramBuilder &b = op.b;
  Array x = op[0];
  StringRef kind = op.text("fft_type");
  Integers lengths = op.integers("fft_length");
  Type part = realType(x.element());
  if (!llvm::is_contained({"FFT", "IFFT", "RFFT", "IRFFT"}, kind) ||
      x.isComplex() == (kind == "RFFT") || !(part.isF32() || part.isF64()))
    return op.b.refuse("has no transform {0} of {1}", kind, x.element());
  if (lengths.empty() || std::ssize(lengths) > x.rank() || *llvm::min_element(lengths) < 0)
    return op.b.refuse("needs a length for each of its operand's last few dimensions");
  int64_t last = x.rank() - 1, first = x.rank() - std::ssize(lengths), length = lengths.back();
  Scalar half = b.index(length ? length / 2 + 1 : 0);
  Scalars whole = joined(Index(x.shape()).take_front(first), b.indices(lengths));
  if (!b.requireShape(x.shape(), kind == "IRFFT" ? with(whole, last, half) : whole))
    return {};

  bool isInverse = kind.starts_with("I");
  if (kind == "RFFT")
    x = realFourier(x, length, false);
  for (int64_t dim = first; dim < (kind.contains('R') ? last : last + 1); ++dim)
    x = fourier(x, dim, isInverse);
  return kind == "IRFFT" ? realFourier(x, length, true) : x;
}

/// Narrow floats are normalised in f32.
struct BatchNorm {
  /// The rule for an op of so many operands.
  static Rule rule(size_t operands, Arrays (BatchNorm::*run)()) {
    return [=](Op op) -> Arrays {
      int64_t dim = op.dim("feature_index", op[0].rank());
      auto epsilon = op.get<FloatAttr>("epsilon");
      Type type = op[0].element();
      if (!op.b.requireCount(op.operands().size(), operands, "operands"))
        return {};
      if (!isa<FloatType>(type))
        return op.b.refuse("is not defined on {0}", type);
      BatchNorm norm{op,
                     op.b,
                     op[0].shape(),
                     dim,
                     epsilon.getValueAsDouble(),
                     isNarrowFloat(type) ? op.b.getF32Type() : type};
      return (norm.*run)();
    };
  }

  Arrays infer() { return {normalize(perFeature(3), perFeature(4))}; }

  Arrays train() {
    Array mean = meanOf([&](Index i) { return element(0, i); });
    Array variance = meanOf([&](Index i) {
      Scalar distance = element(0, i) - mean(i[dim]);
      return distance * distance;
    });
    return {normalize(mean, variance), convert(mean, op.resultElement(1)),
            convert(variance, op.resultElement(2))};
  }

  Arrays differentiate() {
    b.requireShape(op[4].shape(), shape);
    Array scale = perFeature(1), mean = perFeature(2), variance = perFeature(3);
    auto standard = [&](Index i) {
      return (element(0, i) - mean(i[dim])) * gain(variance(i[dim]));
    };
    Array ofOffset = sumOf([&](Index i) { return element(4, i); });
    Array ofScale = sumOf([&](Index i) { return element(4, i) * standard(i); });
    Array ofOperand = b.map(shape, [&](Index i) {
      Scalar shared = (ofOffset(i[dim]) + standard(i) * ofScale(i[dim])) / count();
      return ((element(4, i) - shared) * scale(i[dim]) * gain(variance(i[dim])))
          .to(op.resultElement());
    });
    return {ofOperand, convert(ofScale, op.resultElement(1)),
            convert(ofOffset, op.resultElement(2))};
  }

  Scalar element(size_t operand, Index i) { return op[operand](i).to(type); }
  Scalar gain(Scalar variance) { return (variance + epsilon).apply("math.rsqrt"); }
  Scalar count() { return b.product(pick(shape, otherDims(std::ssize(shape), dim))).to(type); }

  Array perFeature(size_t operand) {
    b.requireShape(op[operand].shape(), shape[dim]);
    return convert(op[operand], type);
  }

  Array sumOf(function_ref<Scalar(Index)> term) {
    return b.reduce(b.zeros(type, shape[dim]), pick(shape, otherDims(std::ssize(shape), dim)),
                    &Scalar::operator+,
                    [&](Index i) { return term(inserted(i.drop_front(), dim, i[0])); });
  }

  Array meanOf(function_ref<Scalar(Index)> term) {
    Array sum = sumOf(term);
    return b.map(shape[dim], [&](Index i) { return sum(i) / count(); });
  }

  Array normalize(Array mean, Array variance) {
    Array scale = perFeature(1), offset = perFeature(2);
    return b.map(shape, [&](Index i) {
      Scalar standard = (element(0, i) - mean(i[dim])) * gain(variance(i[dim]));
      return (standard * scale(i[dim]) + offset(i[dim])).to(op.resultElement());
    });
  }

  Op op;
  ProgramBuilder &b;
  Scalars shape;
  int64_t dim;
  double epsilon;
  Type type;
};

} // namespace

void addHloTransformRules(Rules &rules) {
  rules.add("stablehlo.fft", fft);
  rules.add("stablehlo.batch_norm_inference", BatchNorm::rule(5, &BatchNorm::infer));
  rules.add("stablehlo.batch_norm_training", BatchNorm::rule(3, &BatchNorm::train));
  rules.add("stablehlo.batch_norm_grad", BatchNorm::rule(5, &BatchNorm::differentiate));
}

} // namespace heddle::frontend
