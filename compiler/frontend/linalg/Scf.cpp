// The `scf` dialect: on the host around tensor ops, and in a kernel within their bodies.
#include "compiler/frontend/linalg/Linalg.h"

namespace heddle::frontend {

namespace {

/// The host carries each `index`, and the device all else.
State pack(Op op, ArrayRef<Array> arrays, TypeRange types) {
  State state;
  for (auto [x, type] : llvm::zip(arrays, types))
    if (type.isIndex())
      state.indices.push_back(op.b.controlOnHost(x));
    else
      state.arrays.push_back(x);
  return state;
}

Arrays unpack(Op op, const State &state, TypeRange types) {
  if (op.b.hasRefused)
    return {};
  ArrayRef<Array> arrays = state.arrays;
  Index indices = state.indices;
  return llvm::map_to_vector<2>(types, [&](Type type) {
    return type.isIndex() ? op.b.splat(indices.consume_front()) : arrays.consume_front();
  });
}

Arrays hostIf(Op op) {
  TypeRange types = op.op->getResultTypes();
  auto arm = [&](int number) {
    return [&, number] {
      Region &region = op.region(number);
      return region.empty() ? State() : pack(op, op.importer.run(region, {}), types);
    };
  };
  return unpack(op, op.b.branch(op.b.controlOnHost(op[0]), arm(0), arm(1)), types);
}

void requireSigned(Op op) {
  if (cast<scf::ForOp>(op.op).getUnsignedCmp())
    op.b.refuse("is not supported with unsigned bounds");
}

Arrays hostFor(Op op) {
  ProgramBuilder &b = op.b;
  requireSigned(op);
  TypeRange types = op.op->getResultTypes();
  auto bound = [&](int number) { return b.controlOnHost(op[number]); };
  auto body = [&](Scalar i, const State &state) {
    Arrays arguments{b.map({}, [&](Index) { return i.to(op[0].element()); })};
    arguments.append(unpack(op, state, types));
    return pack(op, op.importer.run(op.region(), arguments), types);
  };
  return unpack(op, b.forLoop(bound(0), bound(1), bound(2), pack(op, op.operands(3), types), body),
                types);
}

Arrays hostWhile(Op op) {
  TypeRange carried = op.op->getOperandTypes(), passed = op.op->getResultTypes();
  auto test = [&](const State &state) {
    Arrays results = op.importer.run(op.region(0), unpack(op, state, carried));
    if (op.b.hasRefused)
      return std::pair(op.b.boolean(false), state);
    return std::pair(op.b.controlOnHost(results[0]),
                     pack(op, ArrayRef(results).drop_front(), passed));
  };
  auto body = [&](const State &state) {
    return pack(op, op.importer.run(op.region(1), unpack(op, state, passed)), carried);
  };
  return unpack(op, op.b.whileLoop(pack(op, op.operands(), carried), test, body), passed);
}

Scalars kernelIf(Op op) {
  if (!op.op->getNumResults())
    return op.b.refuse("needs results in a region that computes one element");
  Scalars yes = op.importer.evaluate(op.region(0), {}), no = op.importer.evaluate(op.region(1), {});
  return op.importer.scalar(op.op->getOperand(0)).selectEach(yes, no);
}

Scalars kernelFor(Op op) {
  requireSigned(op);
  Scalars given = op.importer.scalars(op.op->getOperands());
  auto bound = [&](int number) { return given[number].to(op.b.getIndexType()); };
  Scalar step = bound(2).max(1), count = ((bound(1) - bound(0)).max(0) + step - 1) / step;
  return op.b.loop(count, Index(given).drop_front(3), [&](Scalar k, Index carried) {
    return op.importer.evaluate(op.region(), joined(bound(0) + k * step, carried));
  });
}

} // namespace

void addScfRules(Rules &rules) {
  rules.add("scf.if", hostIf);
  rules.add("scf.for", hostFor);
  rules.add("scf.while", hostWhile);
  rules.add("scf.execute_region", [](Op op) { return op.importer.run(op.region(), {}); });
  rules.inFormulas["scf.if"] = kernelIf;
  rules.inFormulas["scf.for"] = kernelFor;
}

} // namespace heddle::frontend
