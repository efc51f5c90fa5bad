#include "compiler/thread/Passes.h"

#include "mlir/Dialect/NVGPU/IR/NVGPUDialect.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/Transforms/LoopInvariantCodeMotionUtils.h"

namespace heddle::thread {
#define GEN_PASS_DEF_EXTRACTADDRESSES
#include "compiler/thread/Passes.h.inc"

namespace {

/// An index as the sum of what a loop leaves alone and what it changes. Null is zero.
struct Parts {
  Value invariant, varying;
};

// Upstream's patterns move whole indices into a view beside the access, and leave the splitting to
// affine maps, which do not see through `arith`.
Parts split(Value index, scf::ForOp loop, OpBuilder &before, OpBuilder &inside) {
  if (matchPattern(index, m_Constant()))
    return {{}, index};
  if (loop.isDefinedOutsideOfLoop(index))
    return {index, {}};
  auto add = index.getDefiningOp<arith::AddIOp>();
  if (!add)
    return {{}, index};
  Parts x = split(add.getLhs(), loop, before, inside),
        y = split(add.getRhs(), loop, before, inside);
  auto sum = [&](OpBuilder &b, Value p, Value q) {
    return p && q ? arith::AddIOp::create(b, index.getLoc(), p, q) : (p ? p : q);
  };
  return {sum(before, x.invariant, y.invariant), sum(inside, x.varying, y.varying)};
}

void extract(Operation *access, OpOperand &memref, MutableOperandRange indices) {
  auto loop = access->getParentOfType<scf::ForOp>();
  auto type = cast<MemRefType>(memref.get().getType());
  if (!loop || !loop.isDefinedOutsideOfLoop(memref.get()) || !type.isStrided())
    return;
  OpBuilder before(loop), inside(access);
  SmallVector<Parts> parts;
  for (OpOperand &index : indices)
    parts.push_back(split(index.get(), loop, before, inside));
  if (llvm::none_of(parts, [](const Parts &part) { return bool(part.invariant); }))
    return;

  Location location = access->getLoc();
  SmallVector<OpFoldResult> offsets, strides(parts.size(), before.getIndexAttr(1));
  SmallVector<OpFoldResult> sizes = memref::getMixedSizes(before, location, memref.get());
  for (auto [index, part] : llvm::zip(indices, parts)) {
    offsets.push_back(part.invariant ? OpFoldResult(part.invariant) : before.getIndexAttr(0));
    index.set(part.varying ? part.varying : arith::ConstantIndexOp::create(before, location, 0));
  }
  memref.set(memref::SubViewOp::create(before, location, memref.get(), offsets, sizes, strides));
}

struct ExtractAddresses : impl::ExtractAddressesBase<ExtractAddresses> {
  void runOnOperation() override {
    getOperation().walk([](scf::ForOp loop) { moveLoopInvariantCode(loop); });
    getOperation().walk([](Operation *op) {
      TypeSwitch<Operation *>(op)
          .Case<memref::LoadOp, memref::StoreOp>([](auto access) {
            extract(access, access.getMemrefMutable(), access.getIndicesMutable());
          })
          .Case<vector::LoadOp, vector::StoreOp>([](auto access) {
            extract(access, access.getBaseMutable(), access.getIndicesMutable());
          })
          .Case([](nvgpu::LdMatrixOp access) {
            extract(access, access.getSrcMemrefMutable(), access.getIndicesMutable());
          });
    });
  }
};

} // namespace
} // namespace heddle::thread
