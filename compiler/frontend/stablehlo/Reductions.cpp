// StableHLO's reductions: over dimensions, and over windows, as a convolution is.
#include "compiler/frontend/stablehlo/Precision.h"

namespace heddle::frontend {

namespace {

/// Splits operands into as many sources as first totals, and gives the totals the results' types.
std::pair<Arrays, Arrays> sourcesAndFirsts(Op op, size_t further = 0) {
  Arrays operands = op.operands(), firsts;
  size_t count = std::max(1U, op.op->getNumResults());
  if (!op.b.requireCount(operands.size(), 2 * count + further, "operands"))
    return {};
  for (size_t i = 0; i < count; ++i)
    firsts.push_back(
        op.b.map({}, [&](Index) { return operands[count + i]().to(op.resultElement(i)); }));
  operands.resize(count);
  return {operands, firsts};
}

Arrays reduce(Op op) {
  ProgramBuilder &b = op.b;
  auto [sources, firsts] = sourcesAndFirsts(op);
  Scalars shape = b.commonShape(sources);
  Integers reduced = op.dims("dimensions", shape.size()), kept = otherDims(shape.size(), reduced);
  llvm::sort(reduced);
  for (Array &first : firsts)
    first = b.map(pick(shape, kept), [&](Index) { return first(); });
  Integers loops = llvm::to_vector(llvm::concat<int64_t>(kept, reduced));
  auto elements = [&](Index i) { return readAll(sources, with(i, loops, i)); };
  return b.reduce(firsts, pick(shape, reduced), elements,
                  b.accumulation(op.importer.combiner(op.region()), elementsOf(firsts)));
}

/// A window that slides over an array, which is first dilated and then padded.
struct Window {
  Scalars sizes, strides, baseDilations, dilations;
  /// Before and after each dimension in turn.
  Scalars padding;

  /// How many places it takes in each dimension of an array of this shape.
  Scalars places(ProgramBuilder &b, Index shape) const {
    Scalars counts;
    for (auto [d, size] : llvm::enumerate(shape)) {
      b.require((sizes[d] >= 0) & (strides[d] > 0) & (baseDilations[d] > 0) & (dilations[d] > 0),
                "needs positive strides and dilations");
      Scalar padded = size + (size - 1).max(0) * (baseDilations[d] - 1);
      Scalar slack =
          padding[2 * d] + padding[2 * d + 1] - ((sizes[d] - 1) * dilations[d] + 1).max(0);
      counts.push_back(strides[d].is(1) && slack.is(-1)
                           ? padded
                           : (padded + (slack + strides[d])).max(0) / strides[d]);
    }
    return counts;
  }

  /// The index in the array of the window's element `k`, when it stands at `place`.
  Scalar index(size_t d, Scalar place, Scalar k) const {
    Scalar at = place * strides[d];
    return undilate((sizes[d].is(1) ? at : at + k * dilations[d]) - padding[2 * d],
                    baseDilations[d]);
  }
  Scalars index(Index place, Index k) const {
    return llvm::map_to_vector<4>(llvm::seq(place.size()),
                                  [&](size_t d) { return index(d, place[d], k[d]); });
  }
};

Window windowOf(Op op, size_t rank) {
  return {op.sizes("window_dimensions", rank, 1), op.sizes("window_strides", rank, 1),
          op.sizes("base_dilations", rank, 1), op.sizes("window_dilations", rank, 1),
          op.sizes("padding", 2 * rank, 0)};
}

/// JAX writes a cumulative sum as a window that is as long as its dimension.
std::optional<Arrays> asScan(ArrayRef<Array> sources, ArrayRef<Array> firsts, const Window &w,
                             const Accumulation &accumulation) {
  ProgramBuilder &b = *sources[0].builder;
  Scalars shape = sources[0].shape();
  std::optional<size_t> along;
  for (size_t d = 0; d < shape.size(); ++d) {
    if (!w.strides[d].is(1) || !w.baseDilations[d].is(1) || !w.dilations[d].is(1))
      return {};
    if (!w.sizes[d].is(1) || !w.padding[2 * d].is(0) || !w.padding[2 * d + 1].is(0))
      if (std::exchange(along, d))
        return {};
  }
  if (!along || !b.same(w.sizes[*along], shape[*along]) || (shape[*along] <= 16).is(1) ||
      elementsOf(sources) != elementsOf(firsts))
    return {};
  Scalar length = shape[*along];
  for (bool reverse : {false, true}) {
    Scalar full = w.padding[2 * *along + reverse];
    if (w.padding[2 * *along + !reverse].is(0) &&
        (b.same(full, length - 1) || b.same(full, length + -1)))
      return scan(sources, firsts, *along, reverse, accumulation);
  }
  return {};
}

Arrays reduceWindow(Op op, const Window &window, const Combiner &combine, size_t further = 0) {
  ProgramBuilder &b = op.b;
  auto [sources, firsts] = sourcesAndFirsts(op, further);
  Scalars shape = b.commonShape(sources);
  Accumulation accumulation = b.accumulation(combine, elementsOf(firsts));
  if (b.hasRefused)
    return {};
  if (std::optional<Arrays> scanned = asScan(sources, firsts, window, accumulation))
    return *scanned;
  return b.generate(window.places(b, shape), [&](Index place) {
    Scalars first = b.convert(readAll(firsts), accumulation.types);
    // As in XLA, padding counts for nothing. Mostly it can stand as the first total all the same.
    bool isAbsorbed = accumulation.absorbs(first);
    Scalars totals = b.loops(window.sizes, first, [&](Index k, Index before) {
      Scalars at = window.index(place, k), elements;
      for (auto [x, fill] : llvm::zip(sources, firsts))
        elements.push_back(x.readOr(at, fill().to(x.element())));
      Scalars next =
          b.convert(accumulation.combine(before, b.convert(elements, accumulation.types)),
                    accumulation.types);
      return isAbsorbed ? next : isInside(b, at, shape).selectEach(next, before);
    });
    return b.convert(totals, elementsOf(firsts));
  });
}

Arrays dynamicReduceWindow(Op op) {
  Window window;
  size_t operand = 2 * op.op->getNumResults(), rank = op[0].rank();
  for (Scalars *list : {&window.sizes, &window.strides, &window.baseDilations, &window.dilations,
                        &window.padding}) {
    *list = op.b.allOnHost(op[operand++]);
    op.b.requireCount(list->size(), list == &window.padding ? 2 * rank : rank,
                      "entries for a window");
  }
  auto callees = op.get<ArrayAttr>("called_computations");
  if (!callees || !op.b.requireCount(callees.size(), 1, "computations"))
    return {};
  auto combine = [&](Index x, Index y) {
    return op.importer.evaluateCall(callees[0], joined(x, y));
  };
  return reduceWindow(op, window, combine, 5);
}

/// Each window notes which element it selects, and each element then asks the windows over it.
Array selectAndScatter(Op op) {
  ProgramBuilder &b = op.b;
  Array operand = op[0], source = op[1];
  Scalars shape = operand.shape();
  Window window = windowOf(op, shape.size());
  b.requireShape(source.shape(), window.places(b, shape));
  Combiner keeps = op.importer.combiner(op.region(0)), add = op.importer.combiner(op.region(1));
  Array selected = b.map(source.shape(), [&](Index place) {
    Scalars none{b.index(-1), b.constant(operand.element(), 0)};
    return b.loops(window.sizes, none, [&](Index k, Index best) {
      Scalars at = window.index(place, k), next{b.linearize(k, window.sizes), operand.readOr(at)};
      Scalar stays = (best[0] >= 0) & b.convert(keeps(best[1], next[1]), b.getI1Type())[0];
      return (stays | ~isInside(b, at, shape)).selectEach(best, next);
    })[0];
  });
  return b.map(shape, [&](Index i) {
    Scalars reach = zipWith(std::mem_fn(&Scalar::ceilDiv), window.sizes, window.strides);
    return b.loops(reach, op[2]().to(op.resultElement()), [&](Index step, Index total) {
      Scalars place, k;
      Scalar inside = b.boolean(true);
      for (size_t d = 0; d < shape.size(); ++d) {
        Scalar padded = i[d] + window.padding[2 * d];
        place.push_back(padded / window.strides[d] - (reach[d] - 1) + step[d]);
        k.push_back(padded - place[d] * window.strides[d]);
        inside = inside & (k[d] >= 0) & (k[d] < window.sizes[d]);
      }
      Scalar chosen = selected.readOr(place, -1).to(b.getIndexType());
      return (inside & chosen.eq(b.linearize(k, window.sizes)))
          .selectEach(b.convert(add(total, source.readOr(place)), typesOf(total)), total);
    })[0];
  });
}

/// The dimensions of one operand of a convolution: two named ones, and then the spatial ones.
Integers layoutOf(Op op, StringRef part, StringRef first, StringRef second) {
  Integers dims{op.integer((part + first + "_dimension").str(), 0),
                op.integer((part + second + "_dimension").str(), 0)};
  dims.append(op.integers((part + "spatial_dimensions").str()));
  op.b.requireCount(dims.size(), op[0].rank(), "dimension numbers");
  op.b.requireDims(dims, op[1].rank(), "dimension numbers");
  return dims;
}

Array convolution(Op op, bool dynamic) {
  ProgramBuilder &b = op.b;
  Array image = op[0], kernel = op[1];
  op.b.requireCount(kernel.rank(), image.rank(), "dimensions in its kernel");
  Integers in = layoutOf(op, "input_", "batch", "feature");
  Integers weights = layoutOf(op, "kernel_", "output_feature", "input_feature");
  Integers out = layoutOf(op, "output_", "batch", "feature");
  if (b.hasRefused)
    return {};
  size_t spatial = in.size() - 2;
  Window window{pick(kernel.shape(), ArrayRef(weights).drop_front(2)),
                op.sizes("window_strides", spatial, 1), op.sizes("lhs_dilation", spatial, 1),
                op.sizes("rhs_dilation", spatial, 1),
                dynamic ? b.allOnHost(op[2]) : op.sizes("padding", 2 * spatial, 0)};
  op.b.requireCount(window.padding.size(), 2 * spatial, "entries in its padding");
  Scalars reversed = op.sizes("window_reversal", spatial, 0);

  int64_t featureGroups = op.integer("feature_group_count", 1);
  int64_t batchGroups = op.integer("batch_group_count", 1);
  if (b.hasRefused || std::min(featureGroups, batchGroups) != 1)
    return op.b.refuse("needs positive group counts, one of which is 1");
  int64_t groups = std::max(featureGroups, batchGroups);
  Scalar batch = image.size(in[0]) / batchGroups, depth = kernel.size(weights[1]);
  Scalar features = kernel.size(weights[0]);
  Scalar agree = (image.size(in[0]) % batchGroups).eq(0) & (features % groups).eq(0) &
                 image.size(in[1]).eq(depth * featureGroups);
  b.require(agree, "cannot convolve shapes ({}) and ({})", {image.shape(), kernel.shape()});
  Scalars shape =
      joined({batch, features}, window.places(b, pick(image.shape(), ArrayRef(in).drop_front(2))));
  shape = with(shape, out, shape);

  // A group is a loop of its own, so that the image does not depend on the features within it.
  auto split = [&](Index at, int64_t dim, Scalar group, Scalar feature) {
    return groups > 1 ? inserted(with(at, dim, feature), dim, group) : with(at, dim, feature);
  };
  kernel = b.reshape(kernel, split(kernel.shape(), weights[0], b.index(groups), features / groups));
  // The sum runs through the image in the order of its memory.
  Integers summed = llvm::to_vector(llvm::seq<int64_t>(1, in.size()));
  llvm::sort(summed, [&](int64_t x, int64_t y) { return in[x] < in[y]; });
  Scalars extents = pick(pick(op[1].shape(), weights), summed);
  auto operands = [&](Index i) {
    Scalars place(i.drop_back(summed.size())), at(in.size());
    Scalars k = with(at, summed, i.take_back(summed.size()));
    Scalar group = groups > 1 ? place[out[1]] : b.index(0);
    if (groups > 1)
      place.erase(place.begin() + out[1]);
    at[in[0]] = place[out[0]] + (batchGroups > 1 ? group * batch : b.index(0));
    at[in[1]] = k[1] + (featureGroups > 1 ? group * depth : b.index(0));
    for (size_t d = 0; d < spatial; ++d)
      at[in[d + 2]] = window.index(d, place[out[d + 2]],
                                   reversed[d].is(0) ? k[d + 2] : window.sizes[d] - 1 - k[d + 2]);
    return std::pair{image.readOr(at),
                     kernel(split(with(k, weights, k), weights[0], group, place[out[1]]))};
  };
  Scalars grouped = split(shape, out[1], b.index(groups), features / groups);
  return b.reshape(DotAlgorithm(op).sum(grouped, extents, operands), shape);
}

} // namespace

void addHloReductionRules(Rules &rules) {
  rules.add("stablehlo.reduce", reduce);
  rules.add("stablehlo.convolution", [](Op op) { return convolution(op, false); });
  rules.add("stablehlo.dynamic_conv", [](Op op) { return convolution(op, true); });
  rules.add("stablehlo.reduce_window", [](Op op) {
    return reduceWindow(op, windowOf(op, op[0].rank()), op.importer.combiner(op.region()));
  });
  rules.add("@stablehlo.dynamic_reduce_window", dynamicReduceWindow);
  rules.add("stablehlo.select_and_scatter", selectAndScatter);
}

} // namespace heddle::frontend
