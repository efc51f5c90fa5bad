#include "compiler/frontend/triton/Triton.h"
#include "compiler/instrument/Passes.h"
#include "compiler/tile/ir/Queries.h"

namespace heddle::instrument {
#define GEN_PASS_DEF_FOLDSCOPES
#include "compiler/instrument/Passes.h.inc"

namespace {

LogicalResult foldScopes(Operation *function) {
  auto records = tile::collectOps<tt::RecordOp>(function);
  if (records.empty())
    return success();

  Builder b(function);
  SmallVector<Attribute> open;
  WalkResult result = function->walk<WalkOrder::PreOrder>([&](Operation *op) -> WalkResult {
    auto record = dyn_cast<tt::RecordOp>(op);
    if (!record) {
      // An op outside every scope says so, unlike one that a pass makes up.
      if (op != function)
        op->setLoc(
            b.getFusedLoc(op->getLoc(), b.getDictionaryAttr({{scopesKey, b.getArrayAttr(open)}})));
    } else if (record.getEdge() == tt::Edge::START) {
      open.push_back(record.getNameAttr());
    } else if (auto *scope = llvm::find(open, record.getNameAttr()); scope != open.end()) {
      open.erase(scope);
    } else {
      return emitError(op->getLoc(), "the scope ") << record.getNameAttr() << " was not entered";
    }
    return success();
  });
  for (tt::RecordOp record : records)
    record.erase();
  return failure(result.wasInterrupted());
}

struct FoldScopes : impl::FoldScopesBase<FoldScopes> {
  void runOnOperation() override {
    for (Operation &function : getOperation().getOps())
      if (failed(foldScopes(&function)))
        return signalPassFailure();
  }
};

} // namespace
} // namespace heddle::instrument
