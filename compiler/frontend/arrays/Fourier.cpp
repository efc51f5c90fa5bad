// Stockham's algorithm, with radices so large that each pass is a matmul with a small matrix, and
// its twiddle factors are that matmul's epilogue. A length of 1,024 takes two launches.
#include "compiler/frontend/arrays/Algorithms.h"

#include <complex>
#include <numbers>

namespace heddle::frontend {

namespace {

/// Up to about `largestRadix`, a pass takes little longer than to move its elements.
constexpr int64_t largestRadix = 32, largestPrime = 256, longestTable = 4096;

/// The next pass's radix, or zero if the length has no factor that is small enough.
int64_t radixOf(int64_t length) {
  int passes = 1;
  for (int64_t rest = length; rest > largestRadix;
       rest = llvm::divideCeilSigned(rest, largestRadix))
    ++passes;
  int64_t radix = 0;
  for (int64_t factor = 2; factor <= (radix ? largestRadix : largestPrime); ++factor)
    if (length % factor == 0 && std::pow(radix = factor, passes) >= double(length))
      break;
  return radix;
}

class Fourier {
public:
  Fourier(ProgramBuilder &b, Type type, bool isInverse) : b(b), type(type), isInverse(isInverse) {}

  /// Along the middle one of three dimensions, and then divided by `divisor`.
  Array run(Array x, int64_t divisor = 1) {
    Scalars shape = x.shape();
    assert(shape.size() == 3 && shape[1].constant() && "rows of static length");
    int64_t length = *shape[1].constant(), radix = radixOf(length);
    if (length == 1 || b.hasRefused)
      return convert(x, type);
    if (!radix)
      return byConvolution(x, divisor);
    int64_t rest = length / radix;
    x = b.reshape(x, {shape[0], b.index(radix), b.index(rest), shape[2]});
    Array matrix = table({radix, radix}, radix, [&](int64_t k) { return k / radix * (k % radix); });
    auto operands = [&](Index i) {
      return std::pair{x({i[0], i[4], i[1], i[3]}), matrix({i[4], i[2]})};
    };
    Array y = sumOfProducts(b, type, {shape[0], b.index(rest), b.index(radix), shape[2]},
                            b.index(radix), operands, {.isFirstReal = !x.isComplex()});
    if (rest == 1)
      return b.reshape(b.map(y.shape(), [&](Index i) { return y(i) / divisor; }), shape);
    auto root = rootsOf(length);
    y = b.map(y.shape(), [&](Index i) { return y(i) * root(i[1] * i[2]); });
    return b.reshape(run(b.reshape(y, {shape[0], b.index(rest), shape[2] * radix}), divisor),
                     shape);
  }

  /// Of real rows of even length. Neighbours are the parts of one complex number, which halves the
  /// work, and the spectra of the even and of the odd ones are then told apart by their symmetry.
  Array fromReal(Array x) {
    Scalar rows = x.size(0), half = x.size(1) / 2, zero = b.index(0);
    Array z = run(b.map({rows, half, b.index(1)}, [&](Index i) {
      return complex(x({i[0], i[1] * 2}), x({i[0], i[1] * 2 + 1}));
    }));
    auto root = rootsOf(*x.size(1).constant());
    return b.map({rows, half + 1}, [&](Index i) {
      Scalar own = z({i[0], i[1] % half, zero});
      return untangle(own, z({i[0], (half - i[1]) % half, zero}), root(i[1]));
    });
  }

  /// The inverse of that.
  Array toReal(Array spectrum) {
    Scalar rows = spectrum.size(0), half = spectrum.size(1) - 1;
    auto root = rootsOf(2 * *half.constant());
    Array z = b.map({rows, half, b.index(1)}, [&](Index i) {
      auto at = [&](Scalar k) {
        Scalar x = spectrum({i[0], k});
        return i[1].eq(0).select(x.real().to(type), x);
      };
      Scalar own = at(i[1]);
      return untangle(own, at(half - i[1]), root(i[1]));
    });
    z = run(z, *half.constant());
    return b.map({rows, half * 2}, [&](Index i) {
      Scalar pair = z({i[0], i[1] / 2, b.index(0)});
      return (i[1] % 2).eq(0).select(pair.real(), pair.imag());
    });
  }

private:
  Scalar untangle(Scalar own, Scalar mirrored, Scalar root) {
    Scalar odd = (own - mirrored.conj()) * root, turned = complex(odd.imag(), -odd.real());
    return (own + mirrored.conj() + (isInverse ? -turned : turned)) / 2;
  }

  /// Roots of unity of an order, each to the power that its row-major place gives.
  Array table(ArrayRef<int64_t> shape, int64_t order, function_ref<int64_t(int64_t)> power) {
    // A length that was refused as too great would take all of the host's memory here.
    if (b.hasRefused)
      return b.standIn();
    auto part = RankedTensorType::get(shape, realType(type));
    std::array<SmallVector<Attribute>, 2> parts;
    for (int64_t place = 0; place < part.getNumElements(); ++place) {
      // Whole quarter turns are exact.
      int64_t quarters = power(place) % order * 4;
      auto root =
          std::polar(1.0L, std::numbers::pi_v<long double> / 2 * (quarters % order) / order);
      for (int64_t turn = 0; turn < quarters / order; ++turn)
        root = {-root.imag(), root.real()};
      parts[0].push_back(b.getFloatAttr(realType(type), double(root.real())));
      parts[1].push_back(
          b.getFloatAttr(realType(type), double(root.imag()) * (isInverse ? 1 : -1)));
    }
    return complex(b.dense(DenseElementsAttr::get(part, parts[0])),
                   b.dense(DenseElementsAttr::get(part, parts[1])));
  }

  /// For formulas: each power below the order. A long table is the product of two short ones.
  std::function<Scalar(Scalar)> rootsOf(int64_t order) {
    Array fine = table(std::min(order, longestTable), order, [](int64_t k) { return k; });
    if (order <= longestTable)
      return [fine](Scalar power) { return fine(power); };
    Array coarse = table(llvm::divideCeilSigned(order, longestTable), order,
                         [](int64_t k) { return k * longestTable; });
    return [=](Scalar power) { return coarse(power / longestTable) * fine(power % longestTable); };
  }

  /// Bluestein's algorithm: a convolution with a chirp, whose length may be a power of two.
  Array byConvolution(Array x, int64_t divisor) {
    Scalars shape = x.shape();
    int64_t length = *shape[1].constant(), padded = int64_t(llvm::PowerOf2Ceil(2 * length - 1));
    auto root = rootsOf(2 * length);
    Array chirp = b.map(shape[1], [&](Index k) { return root(k[0] * k[0] % (2 * length)); });
    Array filter = run(b.map(b.indices({1, padded, 1}), [&](Index i) {
      return chirp.readOr(i[1].min(-i[1] + padded)).conj() / (padded * divisor);
    }));
    Array y = run(b.map(with(shape, 1, b.index(padded)),
                        [&](Index i) { return chirp.readOr(i[1]) * x.readOr(i); }));
    y = Fourier(b, type, !isInverse).run(b.map(y.shape(), [&](Index i) {
      return y(i) * filter({b.index(0), i[1], b.index(0)});
    }));
    return b.map(shape, [&](Index i) { return y(i) * chirp(i[1]); });
  }

  ProgramBuilder &b;
  Type type;
  bool isInverse;
};

} // namespace

Array fourier(Array source, int64_t dim, bool isInverse) {
  ProgramBuilder &b = *source.builder;
  Scalars shape = source.shape();
  Type type = ComplexType::get(realType(source.element()));
  if (source.isEmpty())
    return convert(source, type);
  Array rows = b.reshape(source, {b.product(Index(shape).take_front(dim)), shape[dim],
                                  b.product(Index(shape).drop_front(dim + 1))});
  return b.reshape(Fourier(b, type, isInverse).run(rows, isInverse ? *shape[dim].constant() : 1),
                   shape);
}

Array realFourier(Array source, int64_t length, bool isInverse) {
  ProgramBuilder &b = *source.builder;
  int64_t last = source.rank() - 1;
  Scalar half = b.index(length ? length / 2 + 1 : 0);
  Scalars shape = with(source.shape(), last, isInverse ? b.index(length) : half);
  if (length % 2 == 0 && length > largestRadix && !source.isEmpty()) {
    Fourier transform(b, ComplexType::get(realType(source.element())), isInverse);
    Array rows = b.reshape(source, {b.product(Index(shape).drop_back()), source.size(last)});
    return b.reshape(isInverse ? transform.toReal(rows) : transform.fromReal(rows), shape);
  }
  if (!isInverse) {
    Array whole = fourier(source, last, false);
    return b.map(shape, [&](Index i) { return whole(i); });
  }
  // The other half of the spectrum mirrors the first.
  Array whole = b.map(shape, [&](Index i) {
    Scalar z = source(with(i, last, i[last].min(-i[last] + length)));
    return (i[last] < half).select(z, z.conj());
  });
  return fourier(whole, last, true).real();
}

} // namespace heddle::frontend
