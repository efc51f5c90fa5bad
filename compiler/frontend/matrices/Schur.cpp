// The eigenvalues of any square matrix, by Francis's QR iteration with two shifts. Each step of it
// depends on the last, so one thread block takes a matrix of any size.
#include "compiler/frontend/matrices/Panels.h"

namespace heddle::frontend {

namespace {

constexpr int64_t mostIterations = 300;

Scalar root(Scalar x) { return x.apply("math.sqrt"); }

/// Either root. That of a negative number lies above the real axis.
Scalar complexRoot(Scalar z) {
  Scalar large = root((z.real().abs() + z.abs()) / 2);
  Scalar small = large.eq(0).select(0, z.imag() / (large * 2));
  return (z.real() < 0).select(complex(small, large), complex(large, small));
}

class Iteration {
public:
  Iteration(Array hessenberg, Array basis)
      : r("schur", hessenberg), h(r.update(hessenberg)), z(r.update(basis)),
        status(r.update(hessenberg.builder->empty(shapeLike(hessenberg, {}), r.getI32Type()))),
        epsilon(2 * roundingOf(hessenberg.element())) {}

  /// The Schur form, its basis, and a status.
  Arrays run() {
    auto goesOn = [&](Index state) { return (state[0] > 0) & (state[1] < mostIterations); };
    Scalars end = r.repeat({h.rows().end - 1, r.index(0)}, goesOn, [&](Index state) {
      Scalar last = state[0], count = state[1], first = findBlock(last, count);
      r.when(first > 0, [&] { h.set({first, first - 1}, 0); });
      r.when(last.eq(first + 1), [&] { finishPair(first); });
      r.when(last > first + 1, [&] { chaseBulge(first, last, count); });
      return (last > first + 1).selectEach({last, count + 1}, {first - 1, r.index(0)});
    });
    status.set({}, end[0].max(0));
    return r.launch(/*elementsPerThread=*/2);
  }

private:
  /// The last row that has nothing to its left but a negligible element.
  Scalar findBlock(Scalar last, Scalar count) {
    return r.greatest(h.rows().from(1).below(last + 1), last.type(), [&](Scalar i) {
      Scalar near = roughSize(h({i, i})) + roughSize(h({i - 1, i - 1}));
      Scalar least = (count > 30).select(near.like(1), epsilon);
      return (roughSize(h({i, i - 1})) > near.max(least) * epsilon).select(0, i);
    });
  }

  /// The similarity by a unitary matrix of two or three rows from `k` on. `turn` multiplies a
  /// column by its adjoint. Rows after `last` are left out.
  void transform(Scalar k, Scalar last, int64_t size, function_ref<Scalars(Index)> turn) {
    auto apply = [&](View matrix, Span span, bool conjugates) {
      auto plain = [&](Scalar x) { return conjugates ? x.conj() : x; };
      r.each(span, [&](Scalar j) {
        Scalars column;
        for (int64_t i = 0; i < size; ++i)
          column.push_back(plain(matrix({(k + i).min(last), j})));
        for (auto [i, x] : llvm::enumerate(turn(column)))
          r.when(k + int64_t(i) <= last, [&] { matrix.set({k + int64_t(i), j}, plain(x)); });
      });
    };
    apply(h, h.columns().from(k), false);
    apply(h.transposed(), h.rows().below((k + 3).min(last) + 1), true);
    apply(z.transposed(), z.rows(), true);
  }

  /// Makes a block of two rows triangular, or if it is real with complex eigenvalues, gives it
  /// equal diagonal elements.
  void finishPair(Scalar k) {
    Scalar b = h({k, k + 1}), c = h({k + 1, k}), half = (h({k, k}) - h({k + 1, k + 1})) / 2;
    Scalar square = half * half + b * c, gap = c.isComplex() ? complexRoot(square) : root(square);
    Scalar x = half + ((half.conj() * gap).real() < 0).select(-gap, gap), y = c;
    Scalar staysPaired = c.isComplex() ? r.boolean(false) : square < 0;
    if (!c.isComplex()) {
      Scalar sum = b + c;
      x = staysPaired.select(sum + complex(sum, half * 2).abs().apply("math.copysign", sum), x);
      y = staysPaired.select(half * -2, y);
    }
    Scalar length = complex(x.abs(), y.abs()).abs();
    x = length.eq(0).select(1, x / length), y = length.eq(0).select(0, y / length);
    transform(k, k + 1, 2, [&](Index v) {
      return Scalars{x.conj() * v[0] + y.conj() * v[1], x * v[1] - y * v[0]};
    });
    r.when(~staysPaired, [&] { h.set({k + 1, k}, 0); });
    r.when(staysPaired, [&] { h.set({k + 1, k + 1}, h({k, k})); });
  }

  /// The first column of the product of the two shifted matrices. The shifts are the eigenvalues of
  /// the last two rows, but for one in ten, which breaks a cycle.
  Scalars firstColumn(Scalar first, Scalar last, Scalar count) {
    Scalar isOdd = (count % 10).eq(9), d = h({last, last});
    Scalar size =
        (roughSize(h({last, last - 1})) + roughSize(h({last - 1, last - 2}))).to(d.type());
    Scalar a = isOdd.select(d + size * 0.75, h({last - 1, last - 1}));
    Scalar product = isOdd.select(size * size * -0.4375, h({last - 1, last}) * h({last, last - 1}));
    d = isOdd.select(a, d);
    Scalar top = h({first, first}), below = h({first + 1, first});
    return {(top - a) * (top - d) - product + h({first, first + 1}) * below,
            below * ((top - a) + (h({first + 1, first + 1}) - d)),
            below * h({first + 2, first + 1})};
  }

  void chaseBulge(Scalar first, Scalar last, Scalar count) {
    Scalars start = firstColumn(first, last, count);
    r.steps(h.rows().from(first).below(last), [&](Scalar k) {
      Scalars v;
      for (int64_t i = 0; i < 3; ++i) {
        Scalar bulge = (k + i <= last).select(h({(k + i).min(last), (k - 1).max(0)}), 0);
        v.push_back(k.eq(first).select(start[i], bulge));
      }
      Scalar unit = roughSize(v[0]).max(roughSize(v[1])).max(roughSize(v[2]));
      r.when(unit > 0, [&] {
        Reflector reflector(v[0] / unit, squaredSize(v[1] / unit) + squaredSize(v[2] / unit));
        Scalar second = v[1] / unit / reflector.gap, third = v[2] / unit / reflector.gap;
        r.when(k > first, [&] {
          h.set({k, k - 1}, reflector.length * unit);
          h.set({k + 1, k - 1}, 0);
          h.set({(k + 2).min(last), k - 1}, 0);
        });
        transform(k, last, 3, [&](Index x) {
          Scalar weight =
              reflector.scale.conj() * (x[0] + second.conj() * x[1] + third.conj() * x[2]);
          return Scalars{x[0] - weight, x[1] - second * weight, x[2] - third * weight};
        });
      });
    });
  }

  Routine r;
  View h, z, status;
  double epsilon;
};

/// The similar matrix whose rows are about as long as its columns, and the powers of two that have
/// multiplied those columns.
Arrays balance(Array a) {
  Type real = realType(a.element());
  Routine r("balance", a);
  View x = r.update(a);
  View scales = r.update(a.builder->splat(a.builder->constant(real, 1), shapeLike(a, widthOf(a))));
  r.steps({r.index(0), r.index(8), 8}, [&](Scalar) {
    r.steps(x.rows(), [&](Scalar k) {
      Scalar column = r.sum(x.rows(), real, [&](Scalar i) { return roughSize(x({i, k})); });
      Scalar row = r.sum(x.rows(), real, [&](Scalar j) { return roughSize(x({k, j})); });
      Scalar factor = powerOfTwoBelow(root(row / column * 2).clamp(0x1p-8, 0x1p8));
      r.when((column.min(row) > 0) & (column * factor + row / factor < (column + row) * 0.95), [&] {
        r.each(x.rows(), [&](Scalar i) { x.set({i, k}, x({i, k}) * factor); });
        r.each(x.rows(), [&](Scalar j) { x.set({k, j}, x({k, j}) / factor); });
        scales.set(k, scales(k) * factor);
      });
    });
  });
  return r.launch();
}

/// The eigenvectors of an upper triangle whose largest element is about one.
Array vectorsOfTriangle(Array triangle) {
  Scalar n = widthOf(triangle);
  Routine r("eigenvectors", triangle);
  View t = r.read(triangle), x = r.update(identityLike(triangle, n, n));
  Span columns = r.strip(triangle, 16);
  r.steps(x.rows().below(columns.end), [&](Scalar step) {
    Scalar k = columns.end - 1 - step;
    Span later = x.rows().from(k + 1).below(columns.end);
    r.each(columns.from(k + 1), [&](Scalar j) {
      Scalar sum =
          r.sum(later, triangle.element(), [&](Scalar i) { return t({k, i}) * x({i, j}); });
      // Equal eigenvalues are taken to differ by a rounding, and the vector is kept from
      // overflowing.
      Scalar gap = t({j, j}) - t({k, k});
      Scalar least = (roughSize(t({j, j})) * roundingOf(sum.type())).max(1e-30);
      Scalar element = sum / (roughSize(gap) < least).select(least.to(gap.type()), gap);
      Scalar size = roughSize(element).max(1);
      x.set({k, j}, element / size);
      r.each(later, [&](Scalar i) { x.set({i, j}, x({i, j}) / size); });
    });
  });
  return r.launch()[0];
}

/// As LAPACK leaves them: each column of length one, with its largest element real.
Array normalize(Array vectors) {
  Routine r("normalize", vectors);
  View all = r.update(vectors);
  Type real = realType(vectors.element());
  r.steps(r.strip(vectors, 1), [&](Scalar j) {
    View x = all.column(j);
    Scalar place = r.placeOfGreatest(x.rows(), real, [&](Scalar i) { return x(i).abs(); });
    Scalar largest = x(place);
    Scalar length =
        root(r.sum(x.rows(), real, [&](Scalar i) { return squaredSize(x(i) / largest); }));
    r.each(x.rows(), [&](Scalar i) { x.set(i, i.eq(place).select(1, x(i) / largest) / length); });
  });
  return r.launch()[0];
}

/// Each matrix, multiplied or divided by its own number.
Array scaled(Array a, Operator op, Array unit) {
  return a.builder->map(a.shape(), [&](Index i) { return (a(i).*op)(unit(i.drop_back(2))); });
}

/// As `decomposeSchur`, for a matrix whose largest element is about one.
Arrays decomposeScaled(Array a) {
  Scalar n = widthOf(a);
  Arrays reduced = reduceToHessenberg(a);
  Array reflectors =
      matrixLike(a, (n - 1).max(0), (n - 1).max(0), [&](Index batch, Scalar i, Scalar j) {
        return entryOf(reduced[0], batch, i + 1, j);
      });
  Array q = formQ(reflectors, reduced[1], widthOf(reflectors));
  Array hessenberg = matrixLike(a, n, n, [&](Index batch, Scalar i, Scalar j) {
    return (i <= j + 1).select(entryOf(reduced[0], batch, i, j), 0);
  });
  Array basis = matrixLike(a, n, n, [&](Index batch, Scalar i, Scalar j) {
    return q.readOr(joined(batch, {i - 1, j - 1}), i.eq(j).to(a.element()));
  });
  Arrays made = Iteration(hessenberg, basis).run();
  Array largest = largestOf(made[0]), status = made[2];
  made[2] = a.builder->map(status.shape(),
                           [&](Index i) { return (largest(i) < HUGE_VAL).select(status(i), 1); });
  return made;
}

} // namespace

Arrays decomposeSchur(Array a) {
  Array unit = unitOf(a);
  Arrays made = decomposeScaled(scaled(a, &Scalar::operator/, unit));
  made[0] = scaled(made[0], &Scalar::operator*, unit);
  return made;
}

Array eigenvaluesOfSchurForm(Array t) {
  return t.builder->map(shapeLike(t, widthOf(t)), [&](Index i) {
    Index batch = i.drop_back();
    Scalar k = i.back(), own = entryOf(t, batch, k, k);
    auto coupling = [&](Scalar first) {
      return root(entryOf(t, batch, first + 1, first).abs()) *
             root(entryOf(t, batch, first, first + 1).abs());
    };
    return own.isComplex() ? own : complex(own, coupling(k) - coupling(k - 1));
  });
}

Arrays decomposeGeneral(Array a) {
  ProgramBuilder &b = *a.builder;
  Scalar n = widthOf(a);
  Arrays balanced = balance(a);
  Array unit = unitOf(balanced[0]);
  Arrays schur = decomposeScaled(scaled(balanced[0], &Scalar::operator/, unit));
  Array values = eigenvaluesOfSchurForm(schur[0]);
  // In complex numbers, the iteration splits the blocks that a real form has left.
  Arrays split = schur;
  if (Type type = values.element(); !a.isComplex())
    split = Iteration(convert(schur[0], type), convert(schur[1], type)).run();
  Arrays results{b.map(values.shape(), [&](Index i) { return values(i) * unit(i.drop_back()); })};
  for (bool isLeft : {true, false}) {
    // The left vectors are the right ones of the adjoint, which is an upper triangle in reverse.
    auto inOrder = [&](Scalar i) { return isLeft ? n - 1 - i : i; };
    Array x = vectorsOfTriangle(
        !isLeft ? split[0] : matrixLike(a, n, n, [&](Index batch, Scalar i, Scalar j) {
          return entryOf(split[0], batch, inOrder(j), inOrder(i)).conj();
        }));
    Array turned =
        matmulLike(x, n, n, n, entriesOf(split[1]), [&](Index batch, Scalar k, Scalar j) {
          return entryOf(x, batch, inOrder(k), inOrder(j));
        });
    Array vectors = normalize(matrixLike(a, n, n, [&](Index batch, Scalar i, Scalar j) {
      Scalar element = entryOf(turned, batch, i, j), scale = balanced[1](joined(batch, i));
      return isLeft ? element / scale : element * scale;
    }));
    // Of a real matrix, each vector is real or one of a conjugate pair.
    results.push_back(
        a.isComplex() ? vectors : matrixLike(a, n, n, [&](Index batch, Scalar i, Scalar j) {
          Scalar side = values(joined(batch, j)).imag(), own = entryOf(vectors, batch, i, j);
          return (side < 0).select(entryOf(vectors, batch, i, j - 1).conj(),
                                   side.eq(0).select(own.real().to(own.type()), own));
        }));
  }
  results.push_back(schur[2]);
  return results;
}

} // namespace heddle::frontend
