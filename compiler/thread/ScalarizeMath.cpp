#include "compiler/thread/Passes.h"

#include "mlir/Dialect/Vector/IR/VectorOps.h"

namespace heddle::thread {
#define GEN_PASS_DEF_SCALARIZEMATH
#include "compiler/thread/Passes.h.inc"

namespace {

void scalarize(Operation *op, VectorType type) {
  ImplicitLocOpBuilder b(op->getLoc(), op);
  SmallVector<ValueRange> operands;
  for (Value operand : op->getOperands())
    operands.push_back(vector::ToElementsOp::create(b, operand).getElements());
  SmallVector<Value> results;
  for (int64_t index = 0; index < type.getNumElements(); ++index) {
    Operation *copy = b.clone(*op);
    copy->setOperands(llvm::map_to_vector(operands, [&](ValueRange all) { return all[index]; }));
    results.emplace_back(copy->getResult(0)).setType(type.getElementType());
  }
  op->replaceAllUsesWith(vector::FromElementsOp::create(b, type, results));
  op->erase();
}

struct ScalarizeMath : impl::ScalarizeMathBase<ScalarizeMath> {
  void runOnOperation() override {
    getOperation().walk([](Operation *op) {
      bool isMath = isa<math::MathDialect>(op->getDialect()) ||
                    isa<arith::DivFOp, arith::RemFOp, arith::MaxNumFOp, arith::MinNumFOp>(op);
      if (isMath && op->getNumResults() == 1)
        if (auto type = dyn_cast<VectorType>(op->getResult(0).getType()))
          scalarize(op, type);
    });
  }
};

} // namespace
} // namespace heddle::thread
