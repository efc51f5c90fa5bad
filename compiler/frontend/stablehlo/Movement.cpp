// StableHLO's constants, and the ops that only move elements. Most have a dynamic twin, which takes
// as operands what they take as attributes.
#include "compiler/frontend/arrays/Algorithms.h"
#include "compiler/frontend/arrays/Importer.h"
#include "compiler/frontend/arrays/NarrowTypes.h"
#include "compiler/frontend/stablehlo/Stablehlo.h"

namespace heddle::frontend {

namespace {

Scalars listAt(const Source &op, size_t operand, size_t count) {
  Scalars list = op.b.allOnHost(op[operand]);
  requireCount(list.size(), count, "entries in a list of sizes");
  return list;
}

Scalars shapeAt(const Source &op, size_t operand) {
  Scalars shape = op.b.allOnHost(op[operand]);
  op.b.requireSizes(shape);
  return shape;
}

Array iota(const Source &op, Index shape) {
  int64_t dim = op.dim("iota_dimension", shape.size());
  return op.b.map(shape, [&](Index i) { return i[dim].to(op.resultElement()); });
}

Array broadcastInDim(const Source &op, Index shape) {
  Integers dims = op.dims("broadcast_dimensions", shape.size());
  requireCount(dims.size(), op[0].rank(), "broadcast dimensions");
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

Array sliceBetween(const Source &op, Index starts, Index limits, Index strides) {
  Scalars sizes;
  for (auto [start, limit, stride] : llvm::zip(starts, limits, strides)) {
    op.b.require(stride > 0, [] { return Message("needs positive strides"); });
    sizes.push_back((limit - start).ceilDiv(stride));
  }
  return slice(op[0], starts, sizes, strides);
}

Array pad(const Source &op, Index low, Index high, Index interior) {
  Scalars shape;
  for (auto [size, before, after, holes] : llvm::zip(op[0].shape(), low, high, interior)) {
    shape.push_back(size + (size - 1).max(0) * holes + (before + after));
    op.b.require((holes >= 0) & (shape.back() >= 0),
                 [] { return Message("has padding that leaves a negative size"); });
  }
  return op.b.map(shape, [&](Index i) {
    Scalars at;
    for (auto [place, before, holes] : llvm::zip(i, low, interior))
      at.push_back(undilate(place - before, holes + 1));
    return op[0].readOr(at, op[1]());
  });
}

Array reverse(const Source &op) {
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
Array bitcast(const Source &op) {
  ProgramBuilder &b = op.b;
  Array x = op[0];
  op.resultElement();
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
  if (from > width) {
    shape.push_back(b.index(from / width));
    return b.map(shape, [&](Index i) {
      Scalar bits = bitsAt(i.drop_back());
      return fromBits(bits >> (i.back() * width).to(wide));
    });
  }
  b.requireShape(x.size(x.rank() - 1), b.index(width / from));
  return b.map(Index(shape).drop_back(), [&](Index i) {
    Scalar bits = b.constant(wide, 0);
    Scalars at(i);
    at.emplace_back();
    for (int64_t part = 0; part < width / from; ++part) {
      at.back() = b.index(part);
      bits = bits | bitsAt(at) << part * from;
    }
    return fromBits(bits);
  });
}

} // namespace

void addHloMovementRules(Rules &rules) {
  using Op = const Source &;
  for (StringRef name : {"stablehlo.constant", "chlo.constant"}) {
    rules.add(name, [](Op op) { return op.importer.constant(op.find("value")); });
    rules.inFormulas[name] = [](Op op) {
      return Scalars{op.importer.scalarConstant(op.find("value"))};
    };
  }
  // Within a combiner, every tensor has one element.
  for (StringRef name : {"stablehlo.reshape", "stablehlo.broadcast_in_dim"})
    rules.inFormulas[name] = [](Op op) {
      if (!op.b.product(op.staticResultShape()).is(1))
        refuse("must have one element in a region that computes one");
      return op.importer.scalars(op.op->getOperands());
    };

  rules.add("stablehlo.iota", [](Op op) { return iota(op, op.staticResultShape()); });
  rules.add("stablehlo.dynamic_iota", [](Op op) { return iota(op, shapeAt(op, 0)); });
  rules.add("stablehlo.reshape", [](Op op) { return op.b.reshape(op[0], op.staticResultShape()); });
  rules.add("stablehlo.dynamic_reshape", [](Op op) { return op.b.reshape(op[0], shapeAt(op, 1)); });
  rules.add("stablehlo.broadcast_in_dim",
            [](Op op) { return broadcastInDim(op, op.staticResultShape()); });
  rules.add("stablehlo.dynamic_broadcast_in_dim",
            [](Op op) { return broadcastInDim(op, shapeAt(op, 1)); });
  rules.add("stablehlo.broadcast", [](Op op) {
    Scalars shape = op.b.indices(op.integers("broadcast_sizes"));
    shape.append(op[0].shape());
    return op.b.map(shape, [&](Index i) { return op[0](i.take_back(op[0].rank())); });
  });
  rules.add("stablehlo.transpose", [](Op op) {
    Integers order = op.dims("permutation", op[0].rank());
    requireCount(order.size(), op[0].rank(), "entries in its permutation");
    return transpose(op[0], order);
  });
  rules.add("stablehlo.slice", [](Op op) {
    size_t rank = op[0].rank();
    return sliceBetween(op, op.sizes("start_indices", rank), op.sizes("limit_indices", rank),
                        op.sizes("strides", rank));
  });
  rules.add("stablehlo.real_dynamic_slice", [](Op op) {
    size_t rank = op[0].rank();
    return sliceBetween(op, listAt(op, 1, rank), listAt(op, 2, rank), listAt(op, 3, rank));
  });
  rules.add("stablehlo.pad", [](Op op) {
    size_t rank = op[0].rank();
    return pad(op, op.sizes("edge_padding_low", rank), op.sizes("edge_padding_high", rank),
               op.sizes("interior_padding", rank));
  });
  rules.add("stablehlo.dynamic_pad", [](Op op) {
    size_t rank = op[0].rank();
    return pad(op, listAt(op, 2, rank), listAt(op, 3, rank), listAt(op, 4, rank));
  });
  rules.add("stablehlo.concatenate",
            [](Op op) { return concatenate(op.operands(), op.dim("dimension", op[0].rank())); });
  rules.add("stablehlo.reverse", reverse);
  rules.add("stablehlo.bitcast_convert", bitcast);
  rules.add("stablehlo.get_dimension_size", [](Op op) {
    Scalar size = op[0].size(op.integer("dimension"));
    return op.b.map({}, [&](Index) { return size.to(op.resultElement()); });
  });
}

} // namespace heddle::frontend
