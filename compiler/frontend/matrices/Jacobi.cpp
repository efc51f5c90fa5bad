// Eigenvalues and singular values by two-sided Jacobi rotations. Each round pairs off all indices,
// as a tournament does its players, and makes the 2 x 2 matrix of each pair diagonal. A large
// matrix pairs off blocks of indices instead, and applies their rotations as matmuls.
//
// The matrix is first scaled so that its largest element is about one, and the rounds go on until
// all that is off its diagonal is below one rounding. Both bases are products of rotations, so they
// are orthonormal whatever the rank.
#include "compiler/frontend/matrices/Panels.h"

namespace heddle::frontend {

namespace {

constexpr int64_t mostSweeps = 60, blockSide = 32, pairSide = 2 * blockSide;

/// In row-major order.
using Small = std::array<Scalar, 4>;

Small operator*(const Small &x, const Small &y) {
  return {x[0] * y[0] + x[1] * y[2], x[0] * y[1] + x[1] * y[3], x[2] * y[0] + x[3] * y[2],
          x[2] * y[1] + x[3] * y[3]};
}
Small adjointOf(const Small &x) { return {x[0].conj(), x[2].conj(), x[1].conj(), x[3].conj()}; }
Scalar phaseOf(Scalar x) { return x.eq(0).select(1, x / x.abs()); }

/// The unitary factor of the polar decomposition.
Small polarFactor(Small m) {
  Scalar unit = roughSize(m[0]).max(roughSize(m[1])).max(roughSize(m[2])).max(roughSize(m[3]));
  for (Scalar &x : m)
    x = x / unit;
  Scalar phase = phaseOf(m[0] * m[3] - m[1] * m[2]);
  Scalar x = m[0] + phase * m[3].conj(), y = m[2] - phase * m[1].conj();
  Scalar length = (squaredSize(x) + squaredSize(y)).apply("math.sqrt");
  x = x / length, y = y / length;
  return {x, -(phase * y.conj()), y, phase * x.conj()};
}

/// The rotation by the smaller angle that makes a Hermitian matrix diagonal, and that diagonal.
std::pair<Small, Small> diagonalize(const Small &h) {
  Scalar off = (h[1] + h[2].conj()) / 2, size = off.abs(), half = (h[3].real() - h[0].real()) / 2;
  Scalar tangent = size / (half + complex(half, size).abs().apply("math.copysign", half));
  tangent = size.eq(0).select(0, tangent);
  // Formed as one minus its defect, the cosine of a small angle is not biased towards one.
  Scalar secant = (tangent * tangent + 1).apply("math.sqrt");
  Scalar cosine = -(tangent * tangent / (secant * (secant + 1))) + 1;
  Scalar sine = phaseOf(off) * (tangent * cosine), zero = off.like(0);
  auto element = [&](Scalar x) { return x.to(off.type()); };
  return {
      {element(cosine), sine, -sine.conj(), element(cosine)},
      {element(h[0].real() - tangent * size), zero, zero, element(h[3].real() + tangent * size)}};
}

/// A matrix, and then its right and left bases as far as they are wanted.
class Rotations {
public:
  Rotations(bool isHermitian, size_t bases) : isHermitian(isHermitian), bases(bases) {}

  Arrays run(Array a) {
    return (widthOf(a) <= smallSide).is(1) ? rotate(a, mostSweeps) : byBlocks(a);
  }

private:
  Arrays start(Array a, size_t count) {
    Arrays state(count + 1, identityLike(a, widthOf(a), widthOf(a)));
    state[0] = a;
    return state;
  }

  Arrays rotate(Array a, int64_t sweeps) {
    ProgramBuilder &b = *a.builder;
    int64_t n = *widthOf(a).constant();
    Routine r("jacobi", a);
    auto views = llvm::map_to_vector<3>(start(a, sweeps > 1 ? bases : 2 - isHermitian),
                                        [&](const Array &x) { return r.update(x); });
    View x = views[0], turns = r.update(b.empty(shapeLike(a, b.indices({8, n / 2})), a.element()));
    Type real = realType(a.element());
    auto goesOn = [&](Index done) {
      Scalar off = r.greatest(x.rows(), real, [&](Scalar i) {
        return r.greatest(x.columns(), real,
                          [&](Scalar j) { return i.eq(j).select(0, roughSize(x({i, j}))); });
      });
      return (off > roundingOf(real)) & (done[0] < sweeps);
    };
    r.repeat(r.index(0), goesOn, [&](Index done) {
      r.steps(x.rows().below(n - 1), [&](Scalar number) { round(r, views, turns, number); });
      return Scalars{done[0] + 1};
    });
    Arrays results = r.launch(/*elementsPerThread=*/2);
    results.pop_back();
    return results;
  }

  void round(Routine &r, ArrayRef<View> views, View turns, Scalar number) {
    View x = views[0];
    Span pairs = turns.columns();
    Scalar last = x.rows().end - 1;
    auto member = [&](Scalar pair, int which) {
      Scalar place = which ? number + last - pair : number + pair;
      place = (place >= last).select(place - last, place);
      return which ? place : pair.eq(0).select(last, place);
    };
    auto load = [&](Scalar p, Scalar q) {
      Small m;
      for (int k = 0; k < 4; ++k)
        m[k] = x({member(p, k / 2), member(q, k % 2)});
      return m;
    };
    auto store = [&](Scalar p, Scalar q, const Small &m) {
      for (int k = 0; k < 4; ++k)
        x.set({member(p, k / 2), member(q, k % 2)}, m[k]);
    };
    auto turnOf = [&](Scalar pair, bool isLeft) {
      Small m;
      for (int k = 0; k < 4; ++k)
        m[k] = turns({r.index(isLeft && !isHermitian ? k + 4 : k), pair});
      return m;
    };

    r.each(pairs, [&](Scalar p) {
      Small m = load(p, p), polar = isHermitian ? m : polarFactor(m);
      auto [right, diagonal] = diagonalize(isHermitian ? m : adjointOf(polar) * m);
      Small left = polar * right;
      Scalar isNeeded = roughSize(m[1]).max(roughSize(m[2])) > roundingOf(m[0].type()) / 16;
      for (int k = 0; k < (isHermitian ? 4 : 8); ++k)
        turns.set({r.index(k), p},
                  isNeeded.select((k < 4 ? right : left)[k % 4], int64_t(k % 4 % 3 == 0)));
      r.when(isNeeded, [&] { store(p, p, diagonal); });
    });
    r.each(pairs, pairs, [&](Scalar p, Scalar q) {
      Small turned = adjointOf(turnOf(p, true)) * load(p, q) * turnOf(q, false);
      r.when(p.ne(q), [&] { store(p, q, turned); });
    });
    for (size_t side = 1; side < views.size(); ++side)
      r.each(x.rows(), pairs, [&](Scalar i, Scalar q) {
        Small turn = turnOf(q, side == 2);
        Scalar one = views[side]({i, member(q, 0)}), other = views[side]({i, member(q, 1)});
        for (int k = 0; k < 2; ++k)
          views[side].set({i, member(q, k)}, one * turn[k] + other * turn[k + 2]);
      });
  }

  /// Neighbouring blocks are the pairs. They then move, and after a sweep are back where they were.
  Arrays blockRound(ArrayRef<Array> state) {
    Array a = state[0];
    ProgramBuilder &b = *a.builder;
    Scalar n = widthOf(a), side = b.index(pairSide), pairs = n / pairSide;
    Array blocks = b.map(shapeLike(a, {pairs, side, side}), [&](Index i) {
      Scalar first = i.end()[-3] * pairSide;
      return a(joined(i.drop_back(3), {first + i.end()[-2], first + i.back()}));
    });
    Arrays turned = rotate(blocks, 1);
    auto timesBlocks = [&](Array m, Array turns) {
      auto operands = [&](Index i) {
        Index batch = i.drop_back(4), at = i.take_back(4);
        return std::pair{m(joined(batch, {at[0], at[1] * pairSide + at[3]})),
                         turns(joined(batch, {at[1], at[3], at[2]}))};
      };
      return b.reshape(
          sumOfProducts(b, a.element(), shapeLike(a, {n, pairs, side}), side, operands), a.shape());
    };
    auto origin = [&](Scalar i) {
      Scalar block = i / blockSide, last = pairs * 2 - 1;
      Scalar from = (block % 2).eq(0).select((block - 2).max(block / 2),
                                             block.eq(last).select(last - 1, block + 2));
      return from * blockSide + i % blockSide;
    };
    Array rows = matmulLike(
        turned[0], side, n, side,
        [&](Index batch, Scalar i, Scalar k) { return entryOf(turned.back(), batch, k, i).conj(); },
        [&](Index batch, Scalar k, Scalar j) {
          return entryOf(a, batch.drop_back(), batch.back() * pairSide + k, j);
        });
    Array both = timesBlocks(b.reshape(rows, a.shape()), turned[1]);
    // The matmuls would leave rounding errors where the rotations have left zeros.
    Arrays next{matrixLike(a, n, n, [&](Index batch, Scalar row, Scalar column) {
      Scalar i = origin(row), j = origin(column);
      Scalar own = turned[0](joined(batch, {i / pairSide, i % pairSide, j % pairSide}));
      return (i / pairSide).eq(j / pairSide).select(own, entryOf(both, batch, i, j));
    })};
    for (size_t k = 1; k < state.size(); ++k) {
      Array basis = timesBlocks(state[k], turned[k]);
      next.push_back(matrixLike(a, n, n, [&](Index batch, Scalar i, Scalar j) {
        return entryOf(basis, batch, i, origin(j));
      }));
    }
    return next;
  }

  Arrays byBlocks(Array a) {
    ProgramBuilder &b = *a.builder;
    auto goesOn = [&](const State &state) {
      Array off = largestOf(state.arrays[0], /*isOffDiagonal=*/true);
      Array any = b.reduce(b.splat(b.boolean(false)), off.shape(), &Scalar::operator|,
                           [&](Index i) { return off(i) > roundingOf(a.element()); });
      return std::pair(b.onHost(any) & (state.indices[0] < mostSweeps), state);
    };
    auto sweep = [&](const State &state) {
      State next =
          b.forLoop(b.index(1), widthOf(a) / blockSide, b.index(1), {state.arrays},
                    [&](Scalar, const State &now) { return State{blockRound(now.arrays)}; });
      return State{next.arrays, {state.indices[0] + 1}};
    };
    return b.whileLoop({start(a, bases), {b.index(0)}}, goesOn, sweep).arrays;
  }

  bool isHermitian;
  size_t bases;
};

/// The values in order, the status, and the bases that are wanted: the right one, and the left.
Arrays decompose(Array a, bool isHermitian, size_t bases) {
  ProgramBuilder &b = *a.builder;
  Scalar n = widthOf(a);
  assert(n.constant() && "the pairs of a round are fixed at compile time");
  if (a.isEmpty()) {
    Arrays results{b.zeros(realType(a.element()), shapeLike(a, n)),
                   b.zeros(b.getI32Type(), shapeLike(a, {}))};
    results.append(bases, a);
    return results;
  }
  // Rows and columns of zeros are never rotated, so they can fill up the pairs.
  int64_t multiple = (n <= smallSide).is(1) ? 2 : pairSide;
  Scalar padded = n.ceilDiv(multiple) * multiple;
  Array unit = unitOf(a);
  Arrays rotated = Rotations(isHermitian, bases)
                       .run(matrixLike(a, padded, padded, [&](Index batch, Scalar i, Scalar j) {
                         return entryOf(a, batch, i, j) / unit(batch);
                       }));
  Array off = largestOf(rotated[0], /*isOffDiagonal=*/true);
  Array status = b.map(off.shape(), [&](Index i) {
    return (~((off(i) <= roundingOf(a.element())) & (unit(i) < HUGE_VAL))).to(b.getI32Type());
  });

  Arrays sorted = b.generate(shapeLike(a, n), [&](Index i) {
    Scalar x = rotated[0](joined(i, i.back()));
    return Scalars{(isHermitian ? x.real() : x.abs()) * unit(i.drop_back()),
                   i.back().to(b.getI32Type())};
  });
  sorted = sort(sorted, a.rank() - 2, [&](Index x, Index y) {
    return isHermitian ? totalOrder(x[0]) < totalOrder(y[0]) : totalOrder(x[0]) > totalOrder(y[0]);
  });
  Arrays results{sorted[0], status};
  // Roundings add up most in the lengths of the vectors.
  for (size_t side = 1; side <= bases; ++side) {
    Array squares =
        b.reduce(b.zeros(unit.element(), shapeLike(a, n)), n, &Scalar::operator+, [&](Index i) {
          return squaredSize(entryOf(rotated[side], i.drop_back(2), i.back(), i.end()[-2]));
        });
    results.push_back(matrixLike(a, n, n, [&](Index batch, Scalar i, Scalar j) {
      Scalar k = sorted[1](joined(batch, j)).to(b.getIndexType());
      Scalar x =
          entryOf(rotated[side], batch, i, k) / squares.readOr(joined(batch, k)).apply("math.sqrt");
      return side == 1 ? x : x * phaseOf(entryOf(rotated[0], batch, k, k));
    }));
  }
  return results;
}

} // namespace

Arrays decomposeHermitian(Array a) {
  Arrays results = decompose(a, /*isHermitian=*/true, 1);
  return {results[2], results[0], results[1]};
}

Arrays decomposeSingular(Array a, Vectors vectors) {
  Scalar m = heightOf(a), n = widthOf(a);
  bool isWide = (m < n).is(1), isSquare = m.eq(n).is(1);
  Arrays qr = isSquare ? Arrays{a} : factorQr(isWide ? adjoint(a) : a);
  Scalar side = m.min(n), length = m.max(n);
  Array square = isSquare ? a : matrixLike(a, side, side, [&](Index batch, Scalar i, Scalar j) {
    return (i <= j).select(entryOf(qr[0], batch, i, j), 0);
  });
  Arrays results = decompose(square, /*isHermitian=*/false, vectors == Vectors::None ? 0 : 2);
  if (vectors == Vectors::None)
    return results;
  if (!isSquare) {
    Array left = matrixLike(
        a, length, vectors == Vectors::Full ? length : side, [&](Index batch, Scalar i, Scalar j) {
          return results[3].readOr(joined(batch, {i, j}), i.eq(j).to(a.element()));
        });
    results[3] = multiplyByQ(qr[0], qr[1], left, false);
  }
  if (!isWide)
    std::swap(results[2], results[3]);
  return results;
}

} // namespace heddle::frontend
