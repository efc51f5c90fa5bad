// Which values of a hand-written kernel are the same in all lanes of a warp. A thread block's x
// extent is taken to be whole warps.
#pragma once

#include "compiler/Upstream.h"

#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

namespace heddle::backend {

class LaneUniformity {
public:
  LaneUniformity(gpu::GPUFuncOp kernel, int warpSize) : warpSize(warpSize) {
    varying.insert_range(kernel.getPrivateAttributions());
    for (Block &block : llvm::drop_begin(kernel.getBody()))
      varying.insert_range(block.getArguments());
    for (size_t before = -1; std::exchange(before, varying.size()) != varying.size();)
      kernel.getBody().walk([&](Operation *op) {
        if (!varies(op))
          return;
        varying.insert_range(op->getResults());
        for (Region &region : op->getRegions())
          for (Block &block : region)
            varying.insert_range(block.getArguments());
        // The values that a loop carries have no effect on its induction variable.
        if (auto loop = dyn_cast<scf::ForOp>(op);
            loop && isUniform(loop.getLowerBound()) && isUniform(loop.getStep()))
          varying.erase(loop.getInductionVar());
      });
  }

  bool isUniform(Value value) const { return !varying.contains(value); }

  /// Whether all lanes of a warp reach the op together.
  bool isConverged(Operation *op) const {
    Operation *parent = op->getParentOp();
    if (isa<gpu::GPUFuncOp>(parent))
      return op->getBlock()->isEntryBlock();
    size_t steering = isa<scf::ForOp>(parent) ? 3 : 1;
    return isa<scf::ForOp, scf::IfOp>(parent) && isConverged(parent) &&
           llvm::all_of(parent->getOperands().take_front(steering),
                        [&](Value value) { return isUniform(value); });
  }

private:
  static bool isThreadX(Value value) {
    while (isa_and_nonnull<arith::IndexCastOp, arith::IndexCastUIOp>(value.getDefiningOp()) &&
           (value.getType().isIndex() || value.getType().getIntOrFloatBitWidth() >= 32))
      value = value.getDefiningOp()->getOperand(0);
    auto id = value.getDefiningOp<gpu::ThreadIdOp>();
    return id && id.getDimension() == gpu::Dimension::x;
  }

  /// Whether the op divides the thread's number by some whole warps.
  bool dropsLane(Operation *op) const {
    if (auto apply = dyn_cast<affine::AffineApplyOp>(op)) {
      AffineMap map = apply.getAffineMap();
      auto operandOf = [&](AffineExpr e) -> Value {
        if (auto dim = dyn_cast<AffineDimExpr>(e))
          return op->getOperand(dim.getPosition());
        auto symbol = dyn_cast<AffineSymbolExpr>(e);
        return symbol ? op->getOperand(map.getNumDims() + symbol.getPosition()) : Value();
      };
      // Each use of a varying operand must be such a dividend.
      int uses = 0;
      map.getResult(0).walk([&](AffineExpr e) {
        uses += operandOf(e) && !isUniform(operandOf(e));
        if (e.getKind() == AffineExprKind::FloorDiv) {
          auto division = cast<AffineBinaryOpExpr>(e);
          Value dividend = operandOf(division.getLHS());
          uses -= dividend && isThreadX(dividend) && division.getRHS().isMultipleOf(warpSize);
        }
      });
      return uses <= 0;
    }
    APInt number;
    if (op->getNumOperands() != 2 || !isThreadX(op->getOperand(0)) ||
        !matchPattern(op->getOperand(1), m_ConstantInt(&number)))
      return false;
    if (isa<arith::ShRUIOp, arith::ShRSIOp>(op))
      return number.uge(llvm::Log2_32(warpSize));
    return isa<arith::DivUIOp, arith::DivSIOp, arith::FloorDivSIOp>(op) &&
           number.isStrictlyPositive() && number.urem(warpSize) == 0;
  }

  bool varies(Operation *op) const {
    if (auto id = dyn_cast<gpu::ThreadIdOp>(op))
      return id.getDimension() == gpu::Dimension::x;
    if (isa<gpu::BlockIdOp, gpu::BlockDimOp, gpu::GridDimOp, gpu::SubgroupIdOp, gpu::SubgroupSizeOp,
            gpu::NumSubgroupsOp, gpu::DynamicSharedMemoryOp>(op) ||
        dropsLane(op))
      return false;
    auto differs = [&](Value value) { return !isUniform(value); };
    if (isa<scf::ForOp, scf::IfOp>(op))
      return llvm::any_of(op->getOperands(), differs) ||
             llvm::any_of(op->getRegions(), [&](Region &region) {
               return !region.empty() && llvm::any_of(region.front().back().getOperands(), differs);
             });
    bool follows =
        isa<memref::LoadOp, vector::LoadOp, vector::TransferReadOp>(op) ||
        (isMemoryEffectFree(op) && !op->getNumRegions() &&
         llvm::is_contained({"affine", "arith", "index", "math", "memref", "ub", "vector"},
                            op->getName().getDialectNamespace()));
    return !follows || llvm::any_of(op->getOperands(), differs);
  }

  int warpSize;
  DenseSet<Value> varying;
};

} // namespace heddle::backend
