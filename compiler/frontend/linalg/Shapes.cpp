// The `shape` dialect. A shape is a list that the host knows, and a constraint is asserted where it
// stands, so a witness means nothing.
#include "compiler/frontend/linalg/Linalg.h"

namespace heddle::frontend {

namespace {

Array listOf(Op op, Index sizes) {
  Type element = getElementTypeOrSelf(op.op->getResult(0));
  SmallVector<Type> types(sizes.size(), element.isInteger() ? element : op.b.getIndexType());
  return fromElements(op.b, op.b.index(sizes.size()), [&] { return op.b.convert(sizes, types); });
}

SmallVector<Scalars> shapesOf(Op op) {
  return llvm::map_to_vector(op.operands(), [&](const Array &x) { return op.b.allOnHost(x); });
}

Array witness(Op op) { return op.b.splat(op.b.boolean(true)); }

Array require(Op op) {
  op.b.assertThat(op.b.controlOnHost(op[0]), op.text("msg"));
  return witness(op);
}

/// Whether every two shapes are equal, or else can be broadcast together.
Array allPairs(Op op, bool broadcasts) {
  SmallVector<Scalars> shapes = shapesOf(op);
  Scalar holds = op.b.boolean(true);
  for (const Scalars &a : shapes)
    for (const Scalars &b : shapes) {
      holds = holds & op.b.boolean(broadcasts || a.size() == b.size());
      for (auto [x, y] : llvm::zip(llvm::reverse(a), llvm::reverse(b)))
        holds = holds & (broadcasts ? x.eq(y) | x.eq(1) | y.eq(1) : x.eq(y));
    }
  return op.b.splat(holds);
}

} // namespace

void addShapeRules(Rules &rules) {
  rules.add("shape.shape_of", [](Op op) { return listOf(op, op[0].shape()); });
  rules.add("shape.const_shape",
            [](Op op) { return listOf(op, op.b.indices(op.integers("shape"))); });
  rules.add("shape.const_size", [](Op op) { return op.b.splat(op.b.index(op.integer("value"))); });
  rules.add("shape.from_extents", [](Op op) {
    return listOf(op,
                  llvm::map_to_vector<4>(op.operands(), [&](Array x) { return op.b.onHost(x); }));
  });
  for (StringRef name :
       {"any", "from_extent_tensor", "index_to_size", "size_to_index", "to_extent_tensor"})
    rules.add(("shape." + name).str(), [](Op op) { return op[0]; });
  rules.add("shape.rank", [](Op op) { return op.b.splat(op[0].size(0)); });
  rules.add("shape.num_elements",
            [](Op op) { return op.b.splat(op.b.product(op.b.allOnHost(op[0]))); });
  rules.inFormulas["shape.get_extent"] = [](Op op) {
    return Scalars{op[0].readOr(op[1]().to(op.b.getIndexType()))};
  };
  rules.inFormulas["shape.dim"] = rules.inFormulas.at("tensor.dim");
  auto arithmetic = [&](StringRef name, StringRef op) {
    rules.inFormulas[name] = [op](Op source) {
      return Scalars{source[0]().apply(op, source[1]())};
    };
  };
  arithmetic("shape.add", "arith.addi");
  arithmetic("shape.mul", "arith.muli");
  arithmetic("shape.div", "arith.divsi");
  arithmetic("shape.max", "arith.maxsi");
  arithmetic("shape.min", "arith.minsi");
  rules.add("shape.broadcast",
            [](Op op) { return listOf(op, broadcastShape(op.b, shapesOf(op))); });
  rules.add("shape.concat", [](Op op) { return concatenate(op.b, op.operands(), 0); });
  rules.add("shape.split_at", [](Op op) -> Arrays {
    Scalars shape = op.b.allOnHost(op[0]);
    std::optional<int64_t> at = op.b.onHost(op[1]).constant();
    if (!at || std::abs(*at) > std::ssize(shape))
      return op.b.refuse("needs a constant place within the shape");
    size_t middle = *at < 0 ? shape.size() + *at : *at;
    return {listOf(op, Index(shape).take_front(middle)),
            listOf(op, Index(shape).drop_front(middle))};
  });
  rules.add("shape.shape_eq", [](Op op) { return allPairs(op, false); });
  rules.add("shape.is_broadcastable", [](Op op) { return allPairs(op, true); });

  rules.add("shape.cstr_broadcastable",
            [](Op op) { return broadcastShape(op.b, shapesOf(op)), witness(op); });
  rules.add("shape.cstr_eq", [](Op op) {
    SmallVector<Scalars> shapes = shapesOf(op);
    for (const Scalars &shape : shapes)
      op.b.requireShape(shapes[0], shape);
    return witness(op);
  });
  rules.add("shape.cstr_require", require);
  rules.add("cf.assert", [](Op op) { return require(op), Arrays(); });
  // Those that guard a lookup are not needed for safety, since one that is out of range gives zero.
  rules.inFormulas["cf.assert"] = [](Op) { return Scalars(); };
  rules.add("shape.const_witness", [](Op op) {
    op.b.assertThat(op.b.boolean(op.integer("passing")), "a shape constraint does not hold");
    return witness(op);
  });
  rules.add("shape.assuming_all", witness);
  rules.add("shape.assuming", [](Op op) { return op.importer.run(op.region(), {}); });
}

} // namespace heddle::frontend
