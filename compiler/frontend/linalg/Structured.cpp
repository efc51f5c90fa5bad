// Linalg's ops, named or generic. All are read through their indexing maps and their bodies.
#include "compiler/frontend/linalg/Linalg.h"

namespace heddle::frontend {

namespace {

class Structured {
public:
  Structured(Op source, linalg::LinalgOp op)
      : importer(source.importer), b(source.b), op(op), operands(source.operands()),
        maps(op.getIndexingMapsArray()), body(*op.getBlock()), inputs(op.getNumDpsInputs()) {}

  Arrays import() {
    measure();
    orderLoops();
    if (b.hasRefused)
      return {};
    Scalars shape = pick(extents, kept);
    Arrays firsts;
    for (size_t output = inputs; output < operands.size(); ++output)
      firsts.push_back(b.map(shape, [&](Index i) { return read(output, loopsAt(i)); }));

    Arrays results;
    if (std::optional<Accumulation> accumulation = asAccumulation(elementsOf(firsts)))
      results = b.reduce(
          firsts, pick(extents, reduced),
          [&](Index i) { return elements(loopsAt(i), accumulation->types); }, *accumulation);
    else
      results = b.generate(shape, [&](Index i) { return inOrder(i, readAll(firsts, i)); });

    for (auto [result, output, map] : llvm::zip(results, ArrayRef(operands).drop_front(inputs),
                                                ArrayRef(maps).drop_front(inputs)))
      if (!llvm::equal(map.getResults(), kept,
                       [&](AffineExpr e, int64_t loop) { return e == b.getAffineDimExpr(loop); }))
        result = b.map(output.shape(), [&](Index i) {
          return result(llvm::map_to_vector(kept, [&](int64_t loop) {
            return i[*map.getResultPosition(b.getAffineDimExpr(loop))];
          }));
        });
    return results;
  }

private:
  void measure() {
    extents.resize(op.getNumLoops());
    Arrays measured(extents.size());
    for (auto [x, map] : llvm::zip(operands, maps))
      for (auto [size, expression] : llvm::zip(x.shape(), map.getResults())) {
        auto dim = dyn_cast<AffineDimExpr>(expression);
        if (!dim)
          continue;
        unsigned loop = dim.getPosition();
        if (!extents[loop].value)
          extents[loop] = size, measured[loop] = x;
        else if (!b.same(extents[loop], size))
          b.require(extents[loop].eq(size), "has mismatched shapes ({}) and ({})",
                    {measured[loop].shape(), x.shape()});
      }
    Scalars last;
    Scalar empty = b.boolean(false);
    for (Scalar extent : extents) {
      last.push_back(extent - 1);
      empty = empty | extent.eq(0);
    }
    for (auto [x, map] : llvm::zip(operands, maps))
      for (auto [size, expression] : llvm::zip(x.shape(), map.getResults()))
        if (!isa<AffineDimExpr>(expression))
          b.require(empty | (evaluateAffine(b, expression, last) < size),
                    "has loops of shape ({}) that leave shape ({})", {extents, x.shape()});
  }

  /// The loops of the first result come first, in its order.
  void orderLoops() {
    for (size_t output = inputs; output < operands.size(); ++output) {
      Integers loops;
      for (auto [size, expression] : llvm::zip(operands[output].shape(), maps[output].getResults()))
        if (auto dim = dyn_cast<AffineDimExpr>(expression))
          loops.push_back(dim.getPosition());
        else
          b.requireShape(size, b.index(1));
      if (output == inputs)
        kept = loops;
      if (!maps[output].isProjectedPermutation(/*allowZeroInResults=*/true) ||
          !std::ranges::is_permutation(loops, kept))
        b.refuse("needs results that are each indexed by the same loops, in some order");
    }
    reduced = otherDims(extents.size(), kept);
  }

  /// From our order of the loops to the user's.
  Scalars loopsAt(Index i) const {
    Scalars loops = with(Scalars(extents.size()), kept, i.take_front(kept.size()));
    return i.size() > kept.size() ? with(loops, reduced, i.drop_front(kept.size())) : loops;
  }

  Scalar read(size_t operand, Index loops) {
    auto at = llvm::map_to_vector(maps[operand].getResults(),
                                  [&](AffineExpr e) { return evaluateAffine(b, e, loops); });
    return maps[operand].isProjectedPermutation(true) ? operands[operand](at)
                                                      : operands[operand].readOr(at);
  }

  /// The op that takes a result's total, if it alone does, and only the yield takes what it gives.
  Operation *combinerOf(size_t result) {
    Value total = body.getArgument(inputs + result), next = body.back().getOperand(result);
    Operation *user = next.getDefiningOp();
    return total.hasOneUse() && next.hasOneUse() && user == *total.user_begin() &&
                   isa<arith::ArithDialect>(user->getDialect()) &&
                   user->hasTrait<OpTrait::IsCommutative>() && user->getNumResults() == 1
               ? user
               : nullptr;
  }

  std::optional<Accumulation> asAccumulation(TypeRange types) {
    if (reduced.empty() || !isMemoryEffectFree(op) ||
        !llvm::all_of(llvm::seq(types.size()), [&](size_t i) { return combinerOf(i); }))
      return {};
    auto combine = [this](Index totals, Index elements) {
      Scalars next;
      for (auto [i, total] : llvm::enumerate(totals))
        next.push_back(total.apply(combinerOf(i)->getName().getStringRef(), elements[i]));
      return next;
    };
    Accumulation accumulation = b.accumulation(combine, types);
    return accumulation.commutative ? std::optional(accumulation) : std::nullopt;
  }

  Scalars elements(Index loops, TypeRange types) {
    importer.userLoops.assign(loops.begin(), loops.end());
    for (size_t input = 0; input < inputs; ++input)
      importer.bind(body.getArgument(input), read(input, loops));
    Scalars results;
    for (auto [i, type] : llvm::enumerate(types)) {
      Operation *user = combinerOf(i);
      Value element = user->getOperand(user->getOperand(0) == body.getArgument(inputs + i));
      auto wide = [&](Value value) { return importer.demand(value, body).to(type); };
      // Matrix instructions do not round a product.
      auto product = element.getDefiningOp<arith::MulFOp>();
      results.push_back(product && product->getBlock() == &body
                            ? wide(product.getLhs()) * wide(product.getRhs())
                            : wide(element));
    }
    importer.forget(body);
    return results;
  }

  /// A body that is not known to be associative runs in the order of its loops.
  Scalars inOrder(Index outer, Index firsts) {
    return b.loops(pick(extents, reduced), firsts, [&](Index inner, Index totals) {
      Scalars loops = loopsAt(joined(outer, inner)), arguments;
      importer.userLoops = loops;
      for (size_t input = 0; input < inputs; ++input)
        arguments.push_back(read(input, loops));
      return importer.evaluate(*body.getParent(), joined(arguments, totals));
    });
  }

  Importer &importer;
  ProgramBuilder &b;
  linalg::LinalgOp op;
  Arrays operands;
  SmallVector<AffineMap> maps;
  Block &body;
  size_t inputs;
  Scalars extents;
  Integers kept, reduced;
};

Array softmax(Op op) {
  ProgramBuilder &b = op.b;
  Array x = op[0];
  Scalars shape = b.commonShape(op.operands());
  int64_t dim = op.integer("dimension");
  if (!isa<FloatType>(x.element()))
    return op.b.refuse("is not defined on {0}", x.element());
  Integers kept = otherDims(x.rank(), dim);
  auto along = [&](Array source, double first, Operator combine) {
    Array firsts = b.splat(b.constant(source.element(), 0).like(first), pick(shape, kept));
    auto element = [&](Index i) { return source(inserted(i.drop_back(), dim, i.back())); };
    return b.reduce(firsts, shape[dim], combine, element);
  };
  Array wide = b.map(shape, [&](Index i) { return x(i).widened(); });
  Array top = along(wide, -HUGE_VAL, &Scalar::max);
  Array powers =
      b.map(shape, [&](Index i) { return (wide(i) - top(pick(i, kept))).apply("math.exp"); });
  Array sum = along(powers, 0, &Scalar::operator+);
  return b.map(shape, [&](Index i) { return (powers(i) / sum(pick(i, kept))).to(x.element()); });
}

} // namespace

void addStructuredRules(Rules &rules) {
  rules.add("linalg", [](Op source) -> Arrays {
    auto op = dyn_cast<linalg::LinalgOp>(source.op);
    if (!op || !op.hasPureTensorSemantics() || !op.getNumDpsInits())
      return source.b.refuse("is not supported in a tensor program");
    return Structured(source, op).import();
  });
  rules.add("linalg.softmax", softmax);
  rules.inFormulas["linalg.index"] = [](Op op) {
    return Scalars{op.importer.userLoops[op.integer("dim")]};
  };
}

} // namespace heddle::frontend
