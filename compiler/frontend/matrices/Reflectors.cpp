// Householder reflectors. Each is stored in the place of the elements that it has cleared.
#include "compiler/frontend/matrices/Panels.h"

namespace heddle::frontend {

namespace {

constexpr int64_t panelWidth = 32, stripWidth = 16;

/// Makes the reflector whose adjoint clears `x` after place k, leaves it there, and gives its
/// scale.
Scalar makeReflector(Routine &r, View x, Scalar k) {
  Span rest = x.rows().from(k + 1);
  Scalar head = x(k);
  Type real = realType(head.type());
  Scalar tail = r.greatest(rest, real, [&](Scalar i) { return roughSize(x(i)); });
  Scalar isNeeded = tail.ne(0) | head.imag().ne(0);
  // In this unit, no square overflows or vanishes.
  Scalar unit = tail.max(roughSize(head));
  Reflector made(head / unit,
                 r.sum(rest, real, [&](Scalar i) { return squaredSize(x(i) / unit); }));
  r.when(isNeeded, [&] {
    r.each(rest, [&](Scalar i) { x.set(i, x(i) / unit / made.gap); });
    x.set(k, made.length * unit);
  });
  return isNeeded.select(made.scale, 0);
}

/// Multiplies some columns of `c` by the reflector that `v` holds after place k, or by its
/// transpose.
void reflect(Routine &r, View v, Scalar k, Scalar scale, View c, Span columns,
             bool isTransposed = false) {
  auto entry = [&](Scalar i) { return i.eq(k).select(1, isTransposed ? v(i).conj() : v(i)); };
  Span rows = c.rows().from(k);
  r.each(columns, [&](Scalar j) {
    Scalar weight =
        scale * r.sum(rows, scale.type(), [&](Scalar i) { return entry(i).conj() * c({i, j}); });
    r.each(rows, [&](Scalar i) { c.set({i, j}, c({i, j}) - entry(i) * weight); });
  });
}

void clearColumn(Routine &r, View x, View scales, Scalar k, Span columns) {
  Scalar scale = makeReflector(r, x.column(k), k);
  scales.set(k, scale);
  reflect(r, x.column(k), k, scale.conj(), x, columns.from(k + 1));
}

Arrays factorWithPivots(Array a, Array scales, Array marks) {
  ProgramBuilder &b = *a.builder;
  Type real = realType(a.element());
  Array places = b.map(marks.shape(), [&](Index i) { return i.back().to(marks.element()); });
  if (a.isEmpty())
    return {a, scales, places};
  Routine r("pivoted_qr", a);
  View x = r.update(a), ownScales = r.update(scales), order = r.update(places);
  View isFirst = r.read(marks), lengths = r.update(b.empty(marks.shape(), real));
  r.steps(ownScales.rows(), [&](Scalar k) {
    Span rows = x.rows().from(k), columns = x.columns().from(k);
    r.each(columns, [&](Scalar j) {
      Scalar unit = r.greatest(rows, real, [&](Scalar i) { return roughSize(x({i, j})); });
      Scalar squares = r.sum(rows, real, [&](Scalar i) { return squaredSize(x({i, j}) / unit); });
      Scalar length = unit.eq(0).select(0, squares.apply("math.sqrt") * unit);
      lengths.set(j, isFirst(order(j).to(r.getIndexType())).ne(0).select(HUGE_VAL, length));
    });
    Scalar longest = r.placeOfGreatest(columns, real, [&](Scalar j) { return lengths(j); });
    r.exchange(x, k, longest);
    Scalar ours = order(k), theirs = order(longest);
    order.set(k, theirs), order.set(longest, ours);
    clearColumn(r, x, ownScales, k, x.columns());
  });
  Arrays results = r.launch();
  results.pop_back();
  return results;
}

} // namespace

Arrays factorQr(Array a, std::optional<Array> marks) {
  Scalar count = heightOf(a).min(widthOf(a));
  Array empty = a.builder->empty(shapeLike(a, count), a.element());
  if (marks)
    return factorWithPivots(a, empty, *marks);
  bool isSmall = (widthOf(a) <= smallSide / 2).is(1);
  return byPanels(count, isSmall, panelWidth, {a, empty}, [&](Span panel, ArrayRef<Array> sofar) {
    Routine r("qr", sofar[0]);
    View x = r.update(sofar[0]), scales = r.update(sofar[1]);
    r.steps(r.take(panel),
            [&](Scalar k) { clearColumn(r, x, scales, k, isSmall ? x.columns() : r.take(panel)); });
    Arrays next = r.launch();
    if (isSmall)
      return next;

    Routine rest("qr_columns", next[0]);
    View y = rest.update(next[0]), known = rest.read(next[1]);
    Span steps = rest.take(panel), columns = rest.strip(next[0], stripWidth).from(steps.end);
    rest.when(columns.first < columns.end, [&] {
      rest.steps(steps,
                 [&](Scalar k) { reflect(rest, y.column(k), k, known(k).conj(), y, columns); });
    });
    next[0] = rest.launch()[0];
    return next;
  });
}

Array multiplyByQ(Array reflectors, Array scales, Array c, bool isAdjoint) {
  if (scales.shape().back().is(0))
    return c;
  Routine r("reflect", c);
  View v = r.read(reflectors), known = r.read(scales), x = r.update(c);
  Span columns = r.strip(c, stripWidth);
  r.steps(known.rows(), [&](Scalar step) {
    Scalar k = isAdjoint ? step : known.rows().end - 1 - step;
    reflect(r, v.column(k), k, isAdjoint ? known(k).conj() : known(k), x, columns);
  });
  return r.launch()[0];
}

Array formQ(Array reflectors, Array scales, Scalar columns) {
  return multiplyByQ(reflectors, scales, identityLike(reflectors, heightOf(reflectors), columns),
                     false);
}

Arrays reduceToHessenberg(Array a) {
  Routine r("hessenberg", a);
  View x = r.update(a);
  View scales = r.update(a.builder->empty(shapeLike(a, (widthOf(a) - 1).max(0)), a.element()));
  r.steps(scales.rows(), [&](Scalar k) {
    Scalar scale = makeReflector(r, x.column(k), k + 1);
    scales.set(k, scale);
    reflect(r, x.column(k), k + 1, scale, x.transposed(), x.rows(), /*isTransposed=*/true);
    reflect(r, x.column(k), k + 1, scale.conj(), x, x.columns().from(k + 1));
  });
  return r.launch();
}

} // namespace heddle::frontend
