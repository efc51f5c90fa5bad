// Gaussian elimination: the Cholesky and LU factorisations, and triangular and tridiagonal systems.
#include "compiler/frontend/matrices/Panels.h"

namespace heddle::frontend {

namespace {

constexpr int64_t panelWidth = 32, stripWidth = 32;

/// Subtracts a panel's matmul from the rows after it, in the columns from `firstColumn` on. The
/// matmul covers the whole matrix, so that every panel has the same kernel, of static shape.
Array updateRest(Array c, Span panel, Scalar firstColumn, Array left, Entry right) {
  Array product = matmulLike(
      c, heightOf(c), widthOf(c), c.builder->index(panel.most),
      [&](Index batch, Scalar i, Scalar k) { return entryOf(left, batch, i, panel.first + k); },
      [&](Index batch, Scalar k, Scalar j) { return right(batch, panel.first + k, j); });
  return c.builder->map(c.shape(), [&](Index i) {
    return ((i.end()[-2] >= panel.end) & (i.back() >= firstColumn)).select(c(i) - product(i), c(i));
  });
}

/// Forward substitution within some rows and columns. A row is divided only at the end, so that
/// each step is one pass.
void substitute(Routine &r, View lower, View x, Span rows, Span columns, bool hasUnitDiagonal) {
  auto solved = [&](Scalar k, Scalar j) {
    return hasUnitDiagonal ? x({k, j}) : x({k, j}) / lower({k, k});
  };
  r.steps(rows, [&](Scalar k) {
    r.each(rows.from(k + 1), columns,
           [&](Scalar i, Scalar j) { x.set({i, j}, x({i, j}) - lower({i, k}) * solved(k, j)); });
  });
  if (!hasUnitDiagonal)
    r.each(rows, columns, [&](Scalar k, Scalar j) { x.set({k, j}, solved(k, j)); });
}

/// What LAPACK compares pivots by.
Scalar pivotSize(Scalar x) { return x.isComplex() ? x.real().abs() + x.imag().abs() : x.abs(); }

} // namespace

Array cholesky(Array a) {
  Scalar n = widthOf(a);
  bool isSmall = (n <= smallSide).is(1);
  Array factor = byPanels(n, isSmall, panelWidth, a, [&](Span panel, ArrayRef<Array> sofar) {
    Routine r("cholesky", sofar[0]);
    View x = r.update(sofar[0]);
    Span columns = r.take(panel);
    r.steps(columns, [&](Scalar k) {
      Scalar pivot = x({k, k}).real();
      r.each(x.rows().from(k + 1), columns.from(k + 1), [&](Scalar i, Scalar j) {
        x.set({i, j}, x({i, j}) - x({i, k}) * (x({j, k}).conj() / pivot));
      });
    });
    auto root = [&](Scalar j) { return x({j, j}).real().apply("math.sqrt"); };
    r.each(x.rows().from(columns.first), columns, [&](Scalar i, Scalar j) {
      Scalar scaled = x({i, j}) / root(j);
      r.when(i > j, [&] { x.set({i, j}, scaled); });
    });
    r.each(columns, [&](Scalar j) { x.set({j, j}, root(j)); });
    Array l = r.launch()[0];
    auto adjointOfL = [&](Index batch, Scalar k, Scalar j) {
      return entryOf(l, batch, j, k).conj();
    };
    return Arrays{isSmall ? l : updateRest(l, panel, panel.end, l, adjointOfL)};
  })[0];
  return a.builder->map(a.shape(),
                        [&](Index i) { return (i.end()[-2] >= i.back()).select(factor(i), a(i)); });
}

Array solveTriangular(Array a, Array rights, Triangle triangle) {
  // Every case is a lower triangle on the left, once it is transposed or reversed.
  bool transposes = triangle.isTransposed == triangle.isOnLeft;
  bool reverses = triangle.isLower == transposes;
  Scalar n = widthOf(a);
  auto inOrder = [&](Scalar i) { return reverses ? n - 1 - i : i; };
  auto reorder = [&](Array x) {
    return !reverses ? x : matrixLike(x, n, widthOf(x), [&](Index batch, Scalar i, Scalar j) {
      return x(joined(batch, {inOrder(i), j}));
    });
  };
  Array given = transposes ? adjoint(a, false) : a, lower = given;
  if (reverses || (triangle.isConjugated && a.isComplex()))
    lower = matrixLike(a, n, n, [&](Index batch, Scalar i, Scalar j) {
      Scalar x = given(joined(batch, {inOrder(i), inOrder(j)}));
      return triangle.isConjugated ? x.conj() : x;
    });

  bool isSmall = (n <= smallSide).is(1);
  Array x = reorder(triangle.isOnLeft ? rights : adjoint(rights, false));
  x = reorder(byPanels(n, isSmall, 2 * panelWidth, x, [&](Span panel, ArrayRef<Array> sofar) {
    Routine r("triangular_solve", sofar[0]);
    View l = r.read(lower), own = r.update(sofar[0]);
    substitute(r, l, own, r.take(panel), r.strip(sofar[0], stripWidth), triangle.hasUnitDiagonal);
    Array solved = r.launch()[0];
    if (!isSmall)
      solved = updateRest(solved, panel, a.builder->index(0), lower, entriesOf(solved));
    return Arrays{solved};
  })[0]);
  return triangle.isOnLeft ? x : adjoint(x, false);
}

Arrays factorLu(Array a) {
  ProgramBuilder &b = *a.builder;
  Scalar count = heightOf(a).min(widthOf(a));
  bool isSmall = (widthOf(a) <= smallSide).is(1);
  Arrays first{a, b.empty(shapeLike(a, count), b.getI32Type())};
  return byPanels(count, isSmall, panelWidth, first, [&](Span panel, ArrayRef<Array> sofar) {
    Routine r("lu", sofar[0]);
    View x = r.update(sofar[0]), pivots = r.update(sofar[1]);
    Span columns = isSmall ? x.columns() : r.take(panel);
    r.steps(r.take(panel), [&](Scalar k) {
      Scalar row = r.placeOfGreatest(x.rows().from(k), realType(a.element()),
                                     [&](Scalar i) { return pivotSize(x({i, k})); });
      pivots.set(k, row);
      Scalar pivot = x({row, k});
      r.exchange(x.transposed(), k, row);
      r.each(x.rows().from(k + 1), [&](Scalar i) {
        Scalar factor = x({i, k}) / pivot.eq(0).select(1, pivot);
        x.set({i, k}, factor);
        r.each(columns.from(k + 1),
               [&](Scalar j) { x.set({i, j}, x({i, j}) - factor * x({k, j})); });
      });
    });
    Arrays next = r.launch();
    if (isSmall)
      return next;

    Routine upper("lu_rows", next[0]);
    View y = upper.update(next[0]);
    Span rows = upper.take(panel);
    substitute(upper, y, y, rows, upper.strip(next[0], stripWidth).from(rows.end), true);
    Array lu = upper.launch()[0];
    next[0] = updateRest(lu, panel, panel.end, lu, entriesOf(lu));
    return next;
  });
}

Array permutationOf(Array pivots, Scalar size) {
  ProgramBuilder &b = *pivots.builder;
  Scalars shape = pivots.shape();
  // Each place follows the exchanges backwards, to where its row came from.
  return b.map(joined(Index(shape).drop_back(), size), [&](Index i) {
    return b.loop(shape.back(), i.back().to(pivots.element()), [&](Scalar step, Index row) {
      Scalar k = shape.back() - 1 - step, own = k.to(pivots.element());
      Scalar other = pivots(joined(i.drop_back(), k));
      return Scalars{row[0].eq(own).select(other, row[0].eq(other).select(own, row[0]))};
    })[0];
  });
}

Array solveTridiagonal(Array lower, Array diagonal, Array upper, Array rights, bool perturbs) {
  if (rights.isEmpty())
    return rights;
  Routine r("tridiagonal_solve", rights);
  View x = r.update(rights), l = r.update(lower), d = r.update(diagonal), u = r.update(upper);
  Scalar last = x.rows().end - 1;
  // With partial pivoting. The second diagonal above, which that fills, takes the lower one's
  // place.
  r.steps(x.rows().below(last), [&](Scalar k) {
    Scalars own{d(k), u(k), d(k).like(0)};
    Scalars next{l(k + 1), d(k + 1), (k + 1 < last).select(u(k + 1), 0)};
    Scalar swaps = pivotSize(next[0]) > pivotSize(own[0]);
    Scalars top = swaps.selectEach(next, own), bottom = swaps.selectEach(own, next);
    Scalar factor = top[0].eq(0).select(0, bottom[0] / top[0]);
    d.set(k, top[0]), u.set(k, top[1]), l.set(k, top[2]);
    d.set(k + 1, bottom[1] - factor * top[1]);
    u.set(k + 1, bottom[2] - factor * top[2]);
    r.each(x.columns(), [&](Scalar j) {
      Scalar first = x({swaps.select(k + 1, k), j}), second = x({swaps.select(k, k + 1), j});
      x.set({k, j}, first);
      x.set({k + 1, j}, second - factor * first);
    });
  });
  Type real = realType(rights.element());
  Scalar largest = r.greatest(x.rows(), real, [&](Scalar k) {
    return roughSize(d(k)).max((k < last).select(roughSize(u(k)).max(roughSize(l(k))), 0));
  });
  auto pivotFor = [&](Scalar k, Scalar dividend) {
    Scalar least = roughSize(dividend).max(1) * (real.isF32() ? 0x1p-126 : 0x1p-1022), pivot = d(k);
    Scalar moved =
        (largest * (2 * roundingOf(real))).max(least).apply("math.copysign", pivot.real());
    return perturbs ? (roughSize(pivot) < least).select(moved.to(pivot.type()), pivot) : pivot;
  };
  r.steps(x.rows(), [&](Scalar step) {
    Scalar k = last - step;
    r.each(x.columns(), [&](Scalar j) {
      auto term = [&](Scalar factor, Scalar i) {
        return (i <= last).select(factor * x({i.min(last), j}), 0);
      };
      Scalar rest = x({k, j}) - term(u(k), k + 1) - term(l(k), k + 2);
      x.set({k, j}, rest / pivotFor(k, rest));
    });
  });
  return r.launch()[0];
}

} // namespace heddle::frontend
