// StableHLO's Fourier transforms and batch norms.
#include "compiler/frontend/arrays/Algorithms.h"
#include "compiler/frontend/arrays/Importer.h"
#include "compiler/frontend/stablehlo/Stablehlo.h"

namespace heddle::frontend {

namespace {

Array fft(const Source &op) {
  ProgramBuilder &b = op.b;
  Array x = op[0];
  StringRef kind = op.get<StringAttr>("fft_type");
  Integers lengths = op.integers("fft_length");
  Type part = realType(x.element());
  if (!llvm::is_contained({"FFT", "IFFT", "RFFT", "IRFFT"}, kind) ||
      x.isComplex() == (kind == "RFFT") || !(part.isF32() || part.isF64()))
    refuse("has no transform {0} of {1}", kind, x.element());
  if (lengths.empty() || std::ssize(lengths) > x.rank() || *llvm::min_element(lengths) < 0)
    refuse("needs a length for each of its operand's last few dimensions");
  int64_t last = x.rank() - 1, first = x.rank() - std::ssize(lengths), length = lengths.back();
  Scalar half = b.index(length ? length / 2 + 1 : 0);
  Scalars whole = joined(Index(x.shape()).take_front(first), b.indices(lengths));
  b.requireShape(x.shape(), kind == "IRFFT" ? with(whole, last, half) : whole);

  bool isInverse = kind.starts_with("I");
  if (kind == "RFFT")
    x = realFourier(x, length, false);
  for (int64_t dim = first; dim < (kind.contains('R') ? last : last + 1); ++dim)
    x = fourier(x, dim, isInverse);
  return kind == "IRFFT" ? realFourier(x, length, true) : x;
}

/// Narrow floats are normalised in f32.
class BatchNorm {
public:
  BatchNorm(const Source &op, size_t operands)
      : op(op), b(op.b), shape(op[0].shape()), dim(op.dim("feature_index", op[0].rank())),
        epsilon(op.get<FloatAttr>("epsilon").getValueAsDouble()) {
    requireCount(op.operands().size(), operands, "operands");
    if (!isa<FloatType>(op[0].element()))
      refuse("is not defined on {0}", op[0].element());
    type = isNarrowFloat(op[0].element()) ? b.getF32Type() : op[0].element();
  }

  Array infer() { return normalize(perFeature(3), perFeature(4)); }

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

private:
  Scalar element(size_t operand, Index i) { return op[operand](i).to(type); }
  Scalar gain(Scalar variance) { return (variance + epsilon).apply("math.rsqrt"); }
  Scalar count() { return b.product(pick(shape, otherDims(std::ssize(shape), dim))).to(type); }

  Array perFeature(size_t operand) {
    b.requireShape(op[operand].shape(), shape[dim]);
    return convert(op[operand], type);
  }

  Array sumOf(function_ref<Scalar(Index)> term) {
    Combiner add = [](Index x, Index y) { return Scalars{x[0] + y[0]}; };
    auto inPlace = [&](Index i) {
      Scalars at(i.drop_front());
      at.insert(at.begin() + dim, i[0]);
      return Scalars{term(at)};
    };
    return b.reduce(b.splat(b.constant(type, 0), shape[dim]),
                    pick(shape, otherDims(std::ssize(shape), dim)), inPlace,
                    b.accumulation(add, type))[0];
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

  const Source &op;
  ProgramBuilder &b;
  Scalars shape;
  int64_t dim;
  double epsilon;
  Type type;
};

} // namespace

void addHloTransformRules(Rules &rules) {
  using Op = const Source &;
  rules.add("stablehlo.fft", fft);
  rules.add("stablehlo.batch_norm_inference", [](Op op) { return BatchNorm(op, 5).infer(); });
  rules.add("stablehlo.batch_norm_training", [](Op op) { return BatchNorm(op, 3).train(); });
  rules.add("stablehlo.batch_norm_grad", [](Op op) { return BatchNorm(op, 5).differentiate(); });
}

} // namespace heddle::frontend
