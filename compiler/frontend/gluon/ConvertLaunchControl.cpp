// Cluster launch control. An answer travels as an i64, with fields as wide as a grid's extents.
#include "compiler/frontend/gluon/Converter.h"

namespace heddle::tt {

namespace {

/// Where x, y, z and the flag of success begin.
constexpr std::array<int64_t, 4> fields = {0, 31, 47, 63};

Value wide(Converter &c, int64_t value) { return arith::ConstantIntOp::create(c, value, 64); }

LogicalResult convertCancel(Converter &c, CancelOp op) {
  if (c.sharingOf(op.getMbarrier()).copies())
    return op.emitError("each block needs an mbarrier of its own for this answer");
  c.when(c.isFirst(c.blocks - 1), [&] {
    Value answer = op.getAnswer();
    if (c.blocks > 1)
      answer = tile::MulticastOp::create(c, answer, c.groupOf(c.blocks - 1));
    tile::CancelOp::create(c, answer, op.getMbarrier(), c.i32(0));
  });
  return c.replace(op);
}

LogicalResult convertAnswer(Converter &c, AnswerOp op) {
  Type i32 = c.getI32Type();
  auto read = tile::CancelledOp::create(c, c.getI1Type(), i32, i32, i32, op.getSrc());
  // Another partition may ask for the next answer, and it cannot fence this one's reads.
  tile::AsyncFenceOp::create(c);
  Value x = c.createOrFold<arith::DivUIOp>(read.getX(), c.i32(c.blocks)), all = wide(c, INT64_MIN);
  for (auto [id, first] : llvm::zip(std::array<Value, 3>{x, read.getY(), read.getZ()}, fields))
    all = arith::OrIOp::create(
        c, all,
        arith::ShLIOp::create(c, arith::ExtUIOp::create(c, c.getI64Type(), id), wide(c, first)));
  return c.replace(op, arith::SelectOp::create(c, read.getSucceeded(), all, wide(c, 0)));
}

LogicalResult convertField(Converter &c, Operation *op, unsigned field) {
  int64_t width = field + 1 < fields.size() ? fields[field + 1] - fields[field] : 1;
  Value bits = arith::ShRUIOp::create(c, op->getOperand(0), wide(c, fields[field]));
  bits = arith::AndIOp::create(c, bits, wide(c, (int64_t(1) << width) - 1));
  return c.replace(op, arith::TruncIOp::create(c, op->getResult(0).getType(), bits));
}

} // namespace

Outcome convertLaunchControl(Converter &c, Operation *op) {
  if (isa<CancelOp, AnswerOp>(op)) {
    constexpr int answerBytes = 16;
    if (const Chip &chip = tile::chipOf(op); !chip.stealsWork)
      return op->emitError("cluster launch control needs Blackwell, not ") << chip.name;
    if (cast<tile::BufferType>(op->getOperand(0).getType()).getStageBytes() < answerBytes)
      return op->emitError("each block needs a buffer of 16 bytes for this answer");
  }
  return TypeSwitch<Operation *, Outcome>(op)
      .Case([&](CancelOp cancel) { return convertCancel(c, cancel); })
      .Case([&](AnswerOp answer) { return convertAnswer(c, answer); })
      .Case([&](SucceededOp) { return convertField(c, op, fields.size() - 1); })
      .Case([&](CancelledIdOp id) { return convertField(c, op, unsigned(id.getDim())); })
      .Default(std::nullopt);
}

} // namespace heddle::tt
