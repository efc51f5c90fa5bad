#include "compiler/frontend/loops/MapToGrid.h"

namespace heddle::frontend {

namespace {

Value number(ImplicitLocOpBuilder &b, int64_t value) {
  return arith::ConstantIndexOp::create(b, value);
}

/// The iterations of each dimension, and then their product.
SmallVector<Value> countIterations(ImplicitLocOpBuilder &b, scf::ParallelOp loop,
                                   function_ref<Value(Value)> valueOf) {
  SmallVector<Value> iterations;
  Value total = number(b, 1);
  for (auto [low, high, step] :
       llvm::zip(loop.getLowerBound(), loop.getUpperBound(), loop.getStep())) {
    Value first = valueOf(low), span = b.createOrFold<arith::SubIOp>(valueOf(high), first);
    span = b.createOrFold<arith::MaxSIOp>(span, number(b, 0));
    iterations.push_back(b.createOrFold<arith::CeilDivSIOp>(span, valueOf(step)));
    total = b.createOrFold<arith::MulIOp>(total, iterations.back());
  }
  iterations.push_back(total);
  return iterations;
}

bool isShareable(Operation &op) { return isa<scf::ParallelOp>(op) && !op.getNumResults(); }

bool takesBlocks(scf::ParallelOp nest) {
  auto body = nest.getBody()->without_terminator();
  return llvm::any_of(body, isShareable) && llvm::all_of(body, [](Operation &op) {
           return isShareable(op) || isMemoryEffectFree(&op) || isa<memref::LoadOp>(op);
         });
}

/// Neighbouring workers take neighbouring iterations of the last dimension.
void share(scf::ParallelOp loop, Value worker, Value workers) {
  ImplicitLocOpBuilder b(loop.getLoc(), loop);
  SmallVector<Value> iterations = countIterations(b, loop, [](Value value) { return value; });
  auto strided = scf::ForOp::create(b, worker, iterations.pop_back_val(), workers);
  b.setInsertionPointToStart(strided.getBody());
  SmallVector<Value> indices(iterations.size());
  Value rest = strided.getInductionVar();
  for (size_t dim = iterations.size(); dim-- > 0;) {
    Value iteration = dim ? arith::RemUIOp::create(b, rest, iterations[dim]) : rest;
    rest = arith::DivUIOp::create(b, rest, iterations[dim]);
    indices[dim] = arith::AddIOp::create(
        b, arith::MulIOp::create(b, iteration, loop.getStep()[dim]), loop.getLowerBound()[dim]);
  }
  IRRewriter rewriter(b);
  rewriter.eraseOp(loop.getBody()->getTerminator());
  rewriter.inlineBlockBefore(loop.getBody(), strided.getBody()->getTerminator(), indices);
  rewriter.eraseOp(loop);
}

} // namespace

Value countBlocks(ImplicitLocOpBuilder &b, scf::ParallelOp nest,
                  function_ref<Value(Value)> valueOf) {
  Value iterations = countIterations(b, nest, valueOf).back();
  if (!takesBlocks(nest))
    iterations = b.createOrFold<arith::CeilDivSIOp>(iterations, number(b, threadsPerNest));
  return b.createOrFold<arith::MinSIOp>(iterations, number(b, INT32_MAX));
}

void mapToGrid(scf::ParallelOp nest) {
  ImplicitLocOpBuilder b(nest.getLoc(), nest);
  Value thread = gpu::ThreadIdOp::create(b, gpu::Dimension::x), threads = number(b, threadsPerNest);
  Value block = gpu::BlockIdOp::create(b, gpu::Dimension::x);
  Value blocks = gpu::GridDimOp::create(b, gpu::Dimension::x);
  if (!takesBlocks(nest)) {
    Value first = arith::AddIOp::create(b, arith::MulIOp::create(b, block, threads), thread);
    return share(nest, first, arith::MulIOp::create(b, blocks, threads));
  }
  // Every thread repeats the loads between the inner loops, which those loops may overwrite.
  bool busy = false, writing = false;
  for (Operation &op : llvm::make_early_inc_range(nest.getBody()->without_terminator())) {
    if (isMemoryEffectFree(&op))
      continue;
    b.setInsertionPoint(&op);
    if (isShareable(op) ? busy : writing)
      gpu::BarrierOp::create(b);
    busy = true;
    if ((writing = isShareable(op)))
      share(cast<scf::ParallelOp>(op), thread, threads);
  }
  share(nest, block, blocks);
}

} // namespace heddle::frontend
