// StableHLO's ops that only move elements. Most have a dynamic twin, which takes as operands what
// they take as attributes.
#include "compiler/frontend/stablehlo/Rules.h"

namespace heddle::frontend {

namespace {

/// A list with an entry for each dimension: the attribute of that name, or the twin's operand.
Scalars listOf(Op op, StringRef name, size_t operand) {
  if (!op.op->getName().getStringRef().contains("dynamic"))
    return op.sizes(name, op[0].rank());
  Scalars list = op.b.allOnHost(op[operand]);
  op.b.requireCount(list.size(), op[0].rank(), "entries in a list of sizes");
  return list;
}

Array iota(Op op, Index shape) {
  int64_t dim = op.dim("iota_dimension", shape.size());
  return op.b.map(shape, [&](Index i) { return i[dim].to(op.resultElement()); });
}

Array broadcastInDim(Op op, Index shape) {
  Integers dims = op.dims("broadcast_dimensions", shape.size());
  if (!op.b.requireCount(dims.size(), op[0].rank(), "broadcast dimensions"))
    return {};
  // JAX repeats only a dimension whose extent is the constant one.
  bool fromJax = op.op->getParentOfType<ModuleOp>()->hasAttr("jax.uses_shape_polymorphism");
  Integers steady = op.dims("known_nonexpanding_dimensions", dims.size());
  Scalars expected = op[0].shape();
  for (auto [dim, size] : llvm::enumerate(expected))
    if (!size.constant() && (fromJax || llvm::is_contained(steady, dim)))
      size = shape[dims[dim]];
  op.b.requireShape(op[0].shape(), expected);
  return broadcast(op[0], shape, dims);
}

Array sliceBetween(Op op) {
  Scalars starts = listOf(op, "start_indices", 1), limits = listOf(op, "limit_indices", 2);
  Scalars strides = listOf(op, "strides", 3), sizes;
  for (auto [start, limit, stride] : llvm::zip(starts, limits, strides)) {
    op.b.require(stride > 0, "needs positive strides");
    sizes.push_back((limit - start).ceilDiv(stride));
  }
  return slice(op[0], starts, sizes, strides);
}

Array pad(Op op) {
  Scalars low = listOf(op, "edge_padding_low", 2), high = listOf(op, "edge_padding_high", 3);
  Scalars interior = listOf(op, "interior_padding", 4), shape;
  for (auto [size, before, after, holes] : llvm::zip(op[0].shape(), low, high, interior)) {
    shape.push_back(size + (size - 1).max(0) * holes + (before + after));
    op.b.require((holes >= 0) & (shape.back() >= 0), "has padding that leaves a negative size");
  }
  auto from = [](Scalar i, Scalar before, Scalar holes) { return undilate(i - before, holes + 1); };
  return op.b.map(shape,
                  [&](Index i) { return op[0].readOr(zipWith(from, i, low, interior), op[1]()); });
}

Array reverse(Op op) {
  Array x = op[0];
  Integers dims = op.dims("dimensions", x.rank());
  return op.b.map(x.shape(), [&](Index i) {
    Scalars at(i);
    for (int64_t dim : dims)
      at[dim] = x.size(dim) - 1 - i[dim];
    return x(at);
  });
}

/// Between widths, the narrower elements have a last dimension more, lowest bits first.
Array bitcast(Op op) {
  ProgramBuilder &b = op.b;
  Array x = op[0];
  op.resultElement();
  if (b.hasRefused)
    return {};
  Type source = getElementTypeOrSelf(op.op->getOperand(0)),
       to = getElementTypeOrSelf(op.op->getResult(0));
  if (x.isComplex() || isa<ComplexType>(to))
    return b.map(x.shape(), [&](Index i) { return x(i).bitsAs(to); });
  auto widthOf = [&](Type type) -> int64_t {
    return type.isIndex() ? 64 : type.getIntOrFloatBitWidth();
  };
  int64_t from = widthOf(source), width = widthOf(to);
  Type byte = b.getIntegerType(8, false);
  Type wide = b.getIntegerType(std::max<int64_t>({from, width, 8}), false);
  auto bitsAt = [&](Index i) {
    return (isNarrow(source) ? encode(x(i), source) : x(i).bitsAs(b.getIntegerType(from, false)))
        .to(wide);
  };
  auto fromBits = [&](Scalar bits) {
    if (isNarrow(to))
      return decode(bits.to(byte), to);
    return (width == 1 ? (bits & 1).to(to) : bits.to(b.getIntegerType(width, false))).bitsAs(to);
  };
  Scalars shape = x.shape();
  if (from == width)
    return b.map(shape, [&](Index i) {
      return isNarrow(source) || isNarrow(to) ? fromBits(bitsAt(i)) : x(i).bitsAs(to);
    });
  if (from > width)
    return b.map(joined(shape, b.index(from / width)), [&](Index i) {
      return fromBits(bitsAt(i.drop_back()) >> (i.back() * width).to(wide));
    });
  if (!b.requireShape(x.size(x.rank() - 1), b.index(width / from)))
    return {};
  return b.map(Index(shape).drop_back(), [&](Index i) {
    Scalar bits = b.constant(wide, 0);
    for (int64_t part = 0; part < width / from; ++part)
      bits = bits | bitsAt(joined(i, b.index(part))) << part * from;
    return fromBits(bits);
  });
}

} // namespace

void addHloMovementRules(Rules &rules) {
  // Within a combiner, every tensor has one element.
  for (StringRef name : {"stablehlo.reshape", "stablehlo.broadcast_in_dim"})
    rules.inFormulas[name] = [](Op op) {
      if (!op.b.product(op.staticResultShape()).is(1))
        op.b.refuse("must have one element in a region that computes one");
      return op.importer.scalars(op.op->getOperands());
    };

  rules.add("stablehlo.iota", [](Op op) { return iota(op, op.staticResultShape()); });
  rules.add("stablehlo.dynamic_iota", [](Op op) { return iota(op, op.shapeAt(0)); });
  rules.add("stablehlo.reshape", [](Op op) { return op.b.reshape(op[0], op.staticResultShape()); });
  rules.add("stablehlo.dynamic_reshape", [](Op op) { return op.b.reshape(op[0], op.shapeAt(1)); });
  rules.add("stablehlo.broadcast_in_dim",
            [](Op op) { return broadcastInDim(op, op.staticResultShape()); });
  rules.add("stablehlo.dynamic_broadcast_in_dim",
            [](Op op) { return broadcastInDim(op, op.shapeAt(1)); });
  rules.add("stablehlo.broadcast", [](Op op) {
    Scalars shape = joined(op.b.indices(op.integers("broadcast_sizes")), op[0].shape());
    return op.b.map(shape, [&](Index i) { return op[0](i.take_back(op[0].rank())); });
  });
  rules.add("stablehlo.transpose", [](Op op) {
    Integers order = op.dims("permutation", op[0].rank());
    bool isWhole = op.b.requireCount(order.size(), op[0].rank(), "entries in its permutation");
    return isWhole ? transpose(op[0], order) : Array();
  });
  rules.add("stablehlo.slice", sliceBetween);
  rules.add("stablehlo.real_dynamic_slice", sliceBetween);
  rules.add("stablehlo.pad", pad);
  rules.add("stablehlo.dynamic_pad", pad);
  rules.add("stablehlo.concatenate", [](Op op) {
    return concatenate(op.b, op.operands(), op.dim("dimension", op[0].rank()));
  });
  rules.add("stablehlo.reverse", reverse);
  rules.add("stablehlo.bitcast_convert", bitcast);
  rules.add("stablehlo.get_dimension_size", [](Op op) {
    Scalar size = op[0].size(op.integer("dimension"));
    return op.b.map({}, [&](Index) { return size.to(op.resultElement()); });
  });
}

} // namespace heddle::frontend
