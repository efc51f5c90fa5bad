#include "compiler/thread/Passes.h"

#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

namespace heddle::thread {
#define GEN_PASS_DEF_EXPANDDYNAMICSHAPES
#include "compiler/thread/Passes.h.inc"

namespace {

void expand(gpu::GPUFuncOp kernel, unsigned index, MemRefType type) {
  BlockArgument array = kernel.getArgument(index);
  auto b = ImplicitLocOpBuilder::atBlockBegin(array.getLoc(), &kernel.front());
  SmallVector<OpFoldResult> sizes, strides(type.getRank(), b.getIndexAttr(1));
  for (int64_t extent : type.getShape()) {
    if (!ShapedType::isDynamic(extent)) {
      sizes.push_back(b.getIndexAttr(extent));
      continue;
    }
    (void)kernel.insertArgument(++index, b.getIndexType(), {}, array.getLoc());
    sizes.push_back(kernel.getArgument(index));
  }
  for (int64_t dim = type.getRank() - 1; dim > 0; --dim)
    strides[dim - 1] = getAsOpFoldResult(
        b.createOrFold<arith::MulIOp>(getValueOrCreateConstantIndexOp(b, b.getLoc(), strides[dim]),
                                      getValueOrCreateConstantIndexOp(b, b.getLoc(), sizes[dim])));

  array.setType(type.clone(ArrayRef<int64_t>{1}));
  auto view = memref::ReinterpretCastOp::create(b, type, array, b.getIndexAttr(0), sizes, strides);
  array.replaceAllUsesExcept(view, view);
  SmallVector<Type> inputs(kernel.getArgumentTypes());
  inputs[array.getArgNumber()] = array.getType();
  kernel.setFunctionType(b.getFunctionType(inputs, {}));
}

struct ExpandDynamicShapes : impl::ExpandDynamicShapesBase<ExpandDynamicShapes> {
  void runOnOperation() override {
    for (auto kernel : getOperation().getOps<gpu::GPUFuncOp>())
      for (unsigned index = 0; kernel.isKernel() && index < kernel.getNumArguments(); ++index) {
        auto type = dyn_cast<MemRefType>(kernel.getArgumentTypes()[index]);
        if (type && !type.getLayout().isIdentity()) {
          emitError(kernel.getArgument(index).getLoc(), "a kernel's memref must have no layout");
          return signalPassFailure();
        }
        if (type && !type.hasStaticShape())
          expand(kernel, index, type);
      }
  }
};

} // namespace
} // namespace heddle::thread
