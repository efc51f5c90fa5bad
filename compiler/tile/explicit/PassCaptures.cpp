#include "compiler/tile/analysis/Alignment.h"
#include "compiler/tile/explicit/Passes.h"
#include "compiler/tile/transforms/Rearrange.h"

namespace heddle::tile {
#define GEN_PASS_DEF_PASSCAPTURES
#include "compiler/tile/explicit/Passes.h.inc"

namespace {

class Passer {
public:
  Passer(RoleOp role, const AlignmentAnalysis &alignment)
      : role(role), alignment(alignment),
        inside(ImplicitLocOpBuilder::atBlockBegin(role.getLoc(), role.getBody())) {}

  LogicalResult run() {
    Block &body = *role.getBody();
    SmallVector<Value> captures(role.getCaptures());
    SmallVector<BlockArgument> arguments(body.getArguments());
    for (auto [outer, argument] : llvm::zip(captures, arguments))
      if (Value inner = argument.use_empty() ? argument : pass(outer); inner != argument)
        argument.replaceAllUsesWith(inner);
    llvm::BitVector unused(body.getNumArguments());
    for (BlockArgument argument : body.getArguments())
      unused[argument.getArgNumber()] = argument.use_empty();
    role->eraseOperands(unused);
    body.eraseArguments(unused);
    return failure(refused);
  }

private:
  Value pass(Value outer) {
    if (Value made = passed.lookupOrNull(outer))
      return made;
    Operation *op = outer.getDefiningOp();
    if (op && isPure(op) && !op->getNumRegions() &&
        llvm::none_of(llvm::concat<Value>(op->getOperands(), op->getResults()),
                      [](Value value) { return isa<RankedTensorType>(value.getType()); })) {
      for (Value operand : op->getOperands())
        passed.map(operand, pass(operand));
      inside.clone(*op, passed);
      return passed.lookup(outer);
    }
    if (op ? isa<AllocOp>(op) : isa<func::FuncOp>(outer.getParentBlock()->getParentOp()))
      return role.capture(outer);
    if (isa<BufferType>(outer.getType())) {
      role.emitError("a partition cannot take a buffer that a loop or a branch has chosen; pass "
                     "the whole allocation and an index");
      refused = true;
      return role.capture(outer);
    }
    passed.map(outer, send(outer));
    return passed.lookup(outer);
  }

  Value send(Value outer) {
    ImplicitLocOpBuilder b(outer.getLoc(), role->getParentOp());
    Value tile = outer;
    if (!tileOf(outer))
      tile = SplatOp::create(b, RankedTensorType::get({1}, outer.getType()), outer);
    Value buffer = storeToBuffer(b, tile, rowMajorLayout(tileOf(tile)));
    Value received = SharedLoadOp::create(inside, tile.getType(), role.capture(buffer));
    if (tileOf(outer))
      return received;
    received = ExtractOp::create(inside, outer.getType(), received);
    return AssumeOp::create(inside, outer.getType(), received, nullptr,
                            b.getDenseI64ArrayAttr(alignment.divisibilityOf(outer)), nullptr);
  }

  RoleOp role;
  const AlignmentAnalysis &alignment;
  ImplicitLocOpBuilder inside;
  IRMapping passed;
  bool refused = false;
};

struct PassCaptures : impl::PassCapturesBase<PassCaptures> {
  void runOnOperation() override {
    AlignmentAnalysis alignment(getOperation());
    for (RoleOp role : collectOps<RoleOp>(getOperation()))
      if (failed(Passer(role, alignment).run()))
        signalPassFailure();
  }
};

} // namespace
} // namespace heddle::tile
