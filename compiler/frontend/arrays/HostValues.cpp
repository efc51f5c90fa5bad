// Programs compute sizes as small tensors. The host evaluates the formulas of those.
#include "compiler/frontend/arrays/Program.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"

namespace heddle::frontend {

namespace {

using Known = std::optional<Scalar>;

/// The host's op for one on integers. An `index` is a size, so it is not negative.
StringRef hostOpFor(Operation *op) {
  if (isa<arith::AddIOp, arith::SubIOp, arith::MulIOp, arith::DivSIOp, arith::RemSIOp,
          arith::CeilDivSIOp, arith::MaxSIOp, arith::MinSIOp>(op))
    return op->getResult(0).getType().isInteger(1) ? "" : op->getName().getStringRef();
  if (isa<arith::AndIOp, arith::OrIOp, arith::XOrIOp>(op))
    return op->getName().getStringRef();
  if (!op->getResult(0).getType().isIndex())
    return "";
  return TypeSwitch<Operation *, StringRef>(op)
      .Case([](arith::DivUIOp) { return "arith.divsi"; })
      .Case([](arith::RemUIOp) { return "arith.remsi"; })
      .Case([](arith::CeilDivUIOp) { return "arith.ceildivsi"; })
      .Case([](arith::MaxUIOp) { return "arith.maxsi"; })
      .Case([](arith::MinUIOp) { return "arith.minsi"; })
      .Default(StringRef());
}

class Evaluator {
public:
  Evaluator(ScalarBuilder &b, bool wraps) : b(b), wraps(wraps) {}

  Known element(Value tensor, const Integers &at) {
    auto type = cast<ShapedType>(tensor.getType());
    if (!type.hasStaticShape() || !type.getElementType().isInteger())
      return {};
    int64_t position = mlir::linearize(at, computeStrides(type.getShape()));
    if (DenseIntElementsAttr elements; matchPattern(tensor, m_Constant(&elements)))
      return outer(b.constant(elements.getValues<IntegerAttr>()[position]));
    if (auto reshape = tensor.getDefiningOp<array::ReshapeOp>()) {
      RankedTensorType from = reshape.getSource().getType();
      if (from.hasStaticShape())
        return element(reshape.getSource(), delinearize(position, computeStrides(from.getShape())));
    }
    auto producer = tensor.getDefiningOp<linalg::GenericOp>();
    if (!producer || producer.getNumReductionLoops())
      return {};
    unsigned number = cast<OpResult>(tensor).getResultNumber();
    return scalar(producer.getBody()->getTerminator()->getOperand(number), producer, at);
  }

private:
  /// A value from outside any formula.
  static Known outer(Scalar x) { return x.isBool() ? x : x.to(x.builder->getIndexType()); }

  Known scalar(Value value, linalg::GenericOp producer, const Integers &at) {
    Type type = value.getType();
    if (!type.isIndex() && !type.isInteger(1) && !type.isInteger(32) && !type.isInteger(64))
      return {};
    if (value.getParentBlock() != producer.getBody())
      return outer({&b, value});
    auto key = std::pair(value.getAsOpaquePointer(), at);
    if (auto found = memo.find(key); found != memo.end())
      return found->second;
    Known result = compute(value, producer, at);
    if (result && type.isInteger(32) && (wraps || result->constant()))
      result = ((*result + (1L << 31)) & int64_t(UINT32_MAX)) - (1L << 31);
    return memo[key] = result;
  }

  Known compute(Value value, linalg::GenericOp producer, const Integers &at) {
    if (auto argument = dyn_cast<BlockArgument>(value)) {
      OpOperand *input = producer.getMatchingOpOperand(argument);
      AffineMap map = producer.getMatchingIndexingMap(input);
      return element(input->get(), !map.getNumResults() ? Integers() : Integers(map.compose(at)));
    }
    Operation *op = value.getDefiningOp();
    auto of = [&](Value operand) { return scalar(operand, producer, at); };
    if (auto loop = dyn_cast<linalg::IndexOp>(op))
      return b.index(at[loop.getDim()]);
    if (auto read = dyn_cast<array::ReadOp>(op)) {
      Integers place;
      for (auto [i, size] : llvm::zip(read.getIndices(), read.getSource().getType().getShape())) {
        Known known = of(i);
        if (!known || !known->constant() || ShapedType::isDynamic(size))
          return {};
        if (place.emplace_back(*known->constant()) < 0 || place.back() >= size)
          return read.getFill() ? of(read.getFill()) : std::nullopt;
      }
      return element(read.getSource(), place);
    }

    if (!isa<arith::ArithDialect>(op->getDialect()))
      return {};
    Scalars in;
    for (Value operand : op->getOperands()) {
      Known known = of(operand);
      if (!known)
        return {};
      in.push_back(*known);
    }
    if (isa<arith::SelectOp>(op))
      return in[0].select(in[1], in[2]);
    if (auto compare = dyn_cast<arith::CmpIOp>(op)) {
      if (compare.getPredicate() > arith::CmpIPredicate::sge)
        return {};
      return b.make<arith::CmpIOp>(compare.getPredicate(), in[0].value, in[1].value);
    }
    if (isa<arith::ExtUIOp, arith::IndexCastUIOp>(op) && in[0].isBool())
      return in[0].select(b.index(1), 0);
    if (isa<arith::IndexCastOp, arith::ExtSIOp, arith::TruncIOp>(op))
      return in[0].isBool() || value.getType().isInteger(1) ? Known() : in[0];
    StringRef name = hostOpFor(op);
    return name.empty() ? Known() : in[0].apply(name, in[1]);
  }

  ScalarBuilder &b;
  bool wraps;
  std::map<std::pair<void *, Integers>, Known> memo;
};

} // namespace

Scalar ProgramBuilder::evaluate(Array source, ArrayRef<int64_t> at, bool wraps) {
  Type type = source.element();
  if (!type.isInteger())
    refuse("needs integers or booleans, not {0}", type);
  if (hasRefused)
    return index(0);
  Array one = map(
      {}, [&](Index) { return source(indices(at)).to(type.isInteger(1) ? type : getI64Type()); });
  if (Known known = Evaluator(*this, wraps).element(one.value, {}))
    return {this, leader(known->value)};
  if (source.value.getType() == one.value.getType())
    one = source;
  Scalar read(this, tensor::ExtractOp::create(*this, one.value, ValueRange()));
  return read.isBool() ? read : read.to(getIndexType());
}

Scalars ProgramBuilder::allOnHost(Array source) {
  auto type = cast<ShapedType>(source.value.getType());
  if (!type.hasStaticShape() || type.getNumElements() > 256 || source.element().isInteger(1))
    return refuse("needs a short list of integers of static length, not {0}", type);
  Scalars all;
  for (int64_t position = 0; position < type.getNumElements(); ++position)
    all.push_back(onHost(source, mlir::delinearize(position, computeStrides(type.getShape()))));
  return all;
}

} // namespace heddle::frontend
