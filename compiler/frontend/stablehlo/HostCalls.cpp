// What the JAX plug-in leaves of a collective or a callback: a numbered call to the host.
#include "compiler/frontend/arrays/Importer.h"
#include "compiler/frontend/arrays/NarrowTypes.h"
#include "compiler/frontend/stablehlo/Stablehlo.h"
#include "compiler/tensor/ir/Array.h"

namespace heddle::frontend {

static Arrays callHost(const Source &op) {
  auto stored = [&](Type type) -> Type {
    auto tensor = dyn_cast<RankedTensorType>(type);
    if (!tensor || !tensor.hasStaticShape() || isNarrow(tensor.getElementType()))
      refuse("needs static shapes and elements of whole bytes, but has {0}", type);
    return tensor.clone(signless(tensor.getElementType()));
  };
  SmallVector<Value> sources;
  for (auto [x, type] : llvm::zip(op.operands(), op.op->getOperandTypes())) {
    if (x.value.getType() != stored(type))
      refuse("needs static shapes, but has {0}", x.value.getType());
    sources.push_back(x.value);
  }
  auto call = array::CallHostOp::create(op.b, llvm::map_to_vector(op.op->getResultTypes(), stored),
                                        op.integer("number"), sources);
  Arrays results;
  for (auto [value, type] : llvm::zip(call.getTensors(), op.op->getResultTypes()))
    results.push_back(op.b.adopt(value, getElementTypeOrSelf(type).isUnsignedInteger()));
  return results;
}

void addHloHostCallRule(Rules &rules) { rules.add("@heddle.call_host", callHost); }

} // namespace heddle::frontend
