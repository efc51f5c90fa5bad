#include "compiler/tensor/ir/Array.h"

// clang-format off
#include "compiler/tensor/ir/ArrayDialect.cpp.inc"
#define GET_OP_CLASSES
#include "compiler/tensor/ir/ArrayOps.cpp.inc"
// clang-format on

namespace heddle::array {

void ArrayDialect::initialize() {
  addOperations<
#define GET_OP_LIST
#include "compiler/tensor/ir/ArrayOps.cpp.inc"
      >();
}

constexpr StringLiteral precisionAttr = "array.precision";
constexpr std::array<StringLiteral, 4> precisionNames = {"", "highest", "tf32", "short_sums"};

Precision precisionOf(Operation *op) {
  auto name = op->getAttrOfType<StringAttr>(precisionAttr);
  size_t place = name ? llvm::find(precisionNames, name.getValue()) - precisionNames.begin() : 0;
  return place < precisionNames.size() ? Precision(place) : Precision::Default;
}

void setPrecision(Operation *op, Precision precision) {
  if (precision == Precision::Default)
    op->removeAttr(precisionAttr);
  else
    op->setAttr(precisionAttr, StringAttr::get(op->getContext(), precisionNames[int(precision)]));
}

LogicalResult ReadOp::verify() {
  RankedTensorType source = getSource().getType();
  if (std::ssize(getIndices()) != source.getRank())
    return emitOpError("needs one index for each dimension");
  if (getType() != source.getElementType() || (getFill() && getFill().getType() != getType()))
    return emitOpError("yields, and is filled with, the tensor's element type");
  return success();
}

LogicalResult CombineOp::verifyRegions() {
  Block &body = getCombiner().front();
  auto yield = dyn_cast<YieldOp>(body.back());
  if (!yield || !llvm::equal(body.getArgumentTypes(), getOperandTypes()) ||
      !llvm::equal(yield.getOperandTypes(), getResultTypes()) ||
      !llvm::equal(getTotals().getTypes(), getResultTypes()) ||
      !llvm::equal(getElements().getTypes(), getResultTypes()))
    return emitOpError("needs totals, elements, results and a combiner of the same types");
  return success();
}

LogicalResult ReshapeOp::verify() {
  RankedTensorType from = getSource().getType(), to = getType();
  if (getSizes().size() != to.getNumDynamicDims())
    return emitOpError("needs one size for each dynamic dimension");
  if (from.getElementType() != to.getElementType() ||
      (from.hasStaticShape() && to.hasStaticShape() &&
       from.getNumElements() != to.getNumElements()))
    return emitOpError("must keep the number and the type of the elements");
  return success();
}

LogicalResult AssertOp::canonicalize(AssertOp op, PatternRewriter &rewriter) {
  if (!matchPattern(op.getCondition(), m_One()))
    return failure();
  rewriter.eraseOp(op);
  return success();
}

} // namespace heddle::array
