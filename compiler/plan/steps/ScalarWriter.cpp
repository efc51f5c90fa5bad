#include "compiler/plan/steps/ScalarWriter.h"

namespace step = heddle::runtime::step;

namespace heddle::plan {

static unsigned widthOf(Type type) {
  return type.isIntOrFloat() ? type.getIntOrFloatBitWidth() : 64;
}

static std::optional<int64_t> constantOf(Operation *op) {
  APInt integer;
  APFloat real(0.0);
  if (isa<LLVM::ZeroOp>(op))
    return 0;
  if (!isa<arith::ConstantOp>(op) || isa<ShapedType>(op->getResult(0).getType()))
    return std::nullopt;
  if (matchPattern(op, m_ConstantFloat(&real)))
    integer = real.bitcastToAPInt();
  else if (!matchPattern(op, m_ConstantInt(&integer)))
    return std::nullopt;
  return integer.getBitWidth() == 1 ? integer.getBoolValue() : integer.trySExtValue();
}

void ScalarWriter::writeConstants(Block &body) {
  constants[0] = constant(0);
  body.walk([&](Operation *op) {
    if (std::optional<int64_t> value = constantOf(op))
      values[op->getResult(0)] = constants[*value] = number(*value);
  });
}

ScalarWriter::Value ScalarWriter::number(int64_t value) {
  auto found = constants.find(value);
  return found == constants.end() ? constant(value) : found->second;
}

std::vector<ScalarWriter::Value> ScalarWriter::of(ValueRange range) const {
  std::vector<Value> steps;
  for (mlir::Value value : range)
    steps.push_back(of(value));
  return steps;
}

ScalarWriter::Value ScalarWriter::asSigned(mlir::Value value) {
  return widthOf(value.getType()) == 1 ? compute(Arithmetic::Subtract, number(0), of(value))
                                       : of(value);
}

ScalarWriter::Value ScalarWriter::asUnsigned(mlir::Value value) {
  unsigned width = widthOf(value.getType());
  if (width == 1 || width == 64)
    return of(value);
  return compute(Arithmetic::And, of(value), number(llvm::maskTrailingOnes<uint64_t>(width)));
}

ScalarWriter::Value ScalarWriter::fitted(Value raw, Type type) {
  return widthOf(type) == 64 ? raw : compute(Arithmetic::Or, raw, raw, widthOf(type));
}

ScalarWriter::Value ScalarWriter::compare(arith::CmpIPredicate predicate, mlir::Value lhs,
                                          mlir::Value rhs) {
  using enum arith::CmpIPredicate;
  switch (predicate) {
  case eq:
    return compute(Arithmetic::Equal, of(lhs), of(rhs));
  case sgt:
  case ugt:
    return compare(predicate == sgt ? slt : ult, rhs, lhs);
  case slt: {
    Value left = asSigned(lhs);
    return compute(Arithmetic::Less, left, asSigned(rhs));
  }
  case ult:
    // Extending the sign keeps the unsigned order.
    return compute(Arithmetic::LessUnsigned, of(lhs), of(rhs));
  default:
    return compute(Arithmetic::Equal, compare(arith::invertPredicate(predicate), lhs, rhs),
                   number(0));
  }
}

std::optional<ScalarWriter::Value> ScalarWriter::writeScalar(Operation *op) {
  using namespace arith; // NOLINT(google-build-using-namespace)
  if (op->getNumResults() != 1 || isa<ShapedType>(op->getResult(0).getType()))
    return std::nullopt;
  Type type = op->getResult(0).getType();
  if (widthOf(type) > 64)
    return std::nullopt;
  auto binary = [&](Arithmetic::Operator kind, Value (ScalarWriter::*read)(mlir::Value)) {
    return [=, this](auto) {
      Value lhs = (this->*read)(op->getOperand(0));
      return compute(kind, lhs, (this->*read)(op->getOperand(1)), widthOf(type));
    };
  };
  auto signedOp = [&](Arithmetic::Operator kind) { return binary(kind, &ScalarWriter::asSigned); };
  auto unsignedOp = [&](Arithmetic::Operator kind) {
    return binary(kind, &ScalarWriter::asUnsigned);
  };
  auto bitwise = [&](Arithmetic::Operator kind) {
    return [=, this](auto each) {
      return compute(kind, of(each.getLhs()), of(each.getRhs()), widthOf(type));
    };
  };
  auto choose = [&](CmpIPredicate predicate) {
    return [=, this](auto each) {
      Value first = compare(predicate, each.getLhs(), each.getRhs());
      return add(step::Select{first, of(each.getLhs()), of(each.getRhs())});
    };
  };
  auto cast = [&](Value extended, mlir::Value source) {
    return widthOf(type) >= widthOf(source.getType()) ? extended : fitted(extended, type);
  };
  return TypeSwitch<Operation *, std::optional<Value>>(op)
      .Case<AddIOp>(bitwise(Arithmetic::Add))
      .Case<SubIOp>(bitwise(Arithmetic::Subtract))
      .Case<MulIOp>(bitwise(Arithmetic::Multiply))
      .Case<AndIOp>(bitwise(Arithmetic::And))
      .Case<OrIOp>(bitwise(Arithmetic::Or))
      .Case<XOrIOp>(bitwise(Arithmetic::Xor))
      .Case<ShLIOp>(bitwise(Arithmetic::ShiftLeft))
      .Case<ShRSIOp>(signedOp(Arithmetic::ShiftRight))
      .Case<DivSIOp>(signedOp(Arithmetic::Divide))
      .Case<CeilDivSIOp>(signedOp(Arithmetic::DivideUp))
      .Case<FloorDivSIOp>(signedOp(Arithmetic::DivideDown))
      .Case<RemSIOp>(signedOp(Arithmetic::Remainder))
      .Case<ShRUIOp>(unsignedOp(Arithmetic::ShiftRightUnsigned))
      .Case<DivUIOp>(unsignedOp(Arithmetic::DivideUnsigned))
      .Case<RemUIOp>(unsignedOp(Arithmetic::RemainderUnsigned))
      .Case([&](CeilDivUIOp each) {
        Value quotient = unsignedOp(Arithmetic::DivideUnsigned)(each);
        Value rest = unsignedOp(Arithmetic::RemainderUnsigned)(each);
        return compute(Arithmetic::Add, quotient,
                       compute(Arithmetic::LessUnsigned, number(0), rest), widthOf(type));
      })
      .Case<MinSIOp>(choose(CmpIPredicate::slt))
      .Case<MaxSIOp>(choose(CmpIPredicate::sgt))
      .Case<MinUIOp>(choose(CmpIPredicate::ult))
      .Case<MaxUIOp>(choose(CmpIPredicate::ugt))
      .Case([&](CmpIOp each) { return compare(each.getPredicate(), each.getLhs(), each.getRhs()); })
      .Case([&](SelectOp each) {
        return add(step::Select{of(each.getCondition()), of(each.getTrueValue()),
                                of(each.getFalseValue())});
      })
      .Case<ExtSIOp, IndexCastOp>(
          [&](auto each) { return cast(asSigned(each.getIn()), each.getIn()); })
      .Case<ExtUIOp, IndexCastUIOp, LLVM::IntToPtrOp>(
          [&](auto) { return cast(asUnsigned(op->getOperand(0)), op->getOperand(0)); })
      .Case<TruncIOp, BitcastOp, LLVM::PtrToIntOp, LLVM::AddrSpaceCastOp>(
          [&](auto) { return fitted(of(op->getOperand(0)), type); })
      .Case([&](LLVM::GEPOp each) -> std::optional<Value> {
        if (each.getIndices().size() != 1)
          return std::nullopt;
        Value bytes = each.getDynamicIndices().empty() ? number(each.getRawConstantIndices()[0])
                                                       : asSigned(each.getDynamicIndices()[0]);
        if (int64_t size = DataLayout().getTypeSize(each.getElemType()); size != 1)
          bytes = compute(Arithmetic::Multiply, bytes, number(size));
        return compute(Arithmetic::Add, of(each.getBase()), bytes);
      })
      .Default(std::nullopt);
}

std::vector<ScalarWriter::Value> ScalarWriter::declare(ValueRange first, ValueRange second) {
  std::vector<Value> variables;
  for (mlir::Value value : first)
    variables.push_back(values[value] = constant(0));
  for (auto [value, variable] : llvm::zip(second, variables))
    values[value] = variable;
  return variables;
}

void ScalarWriter::assign(ArrayRef<Value> variables, std::vector<Value> sources) {
  // A loop may swap its variables.
  for (Value &source : sources)
    if (llvm::is_contained(variables, source))
      source = compute(Arithmetic::Or, source, source);
  for (auto [variable, source] : llvm::zip_equal(variables, sources))
    add(step::Assign{variable, source});
}

LogicalResult ScalarWriter::writeYielding(Block &block, ArrayRef<Value> variables) {
  if (failed(writeBlock(block)))
    return failure();
  assign(variables, of(block.getTerminator()->getOperands()));
  return success();
}

LogicalResult ScalarWriter::write(scf::IfOp op) {
  std::vector<Value> results = declare(op.getResults());
  Value skip = jumpUnless(of(op.getCondition()));
  if (failed(writeYielding(*op.thenBlock(), results)))
    return failure();
  if (op.elseBlock()) {
    land(std::exchange(skip, jumpUnless(number(0))));
    if (failed(writeYielding(*op.elseBlock(), results)))
      return failure();
  }
  land(skip);
  return success();
}

LogicalResult ScalarWriter::write(scf::ForOp op) {
  Value counter = declare(op.getInductionVar())[0];
  std::vector<Value> carried = declare(op.getRegionIterArgs(), op.getResults());
  assign(counter, {of(op.getLowerBound())});
  assign(carried, of(op.getInitArgs()));
  Value top = next();
  Value leave = jumpUnless(
      compare(op.getUnsignedCmp() ? arith::CmpIPredicate::ult : arith::CmpIPredicate::slt,
              op.getInductionVar(), op.getUpperBound()));
  if (failed(writeYielding(*op.getBody(), carried)))
    return failure();
  assign(counter, {compute(Arithmetic::Add, counter, of(op.getStep()))});
  add(step::Jump{top, number(0)});
  land(leave);
  return success();
}

LogicalResult ScalarWriter::write(scf::WhileOp op) {
  std::vector<Value> before = declare(op.getBeforeArguments());
  std::vector<Value> after = declare(op.getAfterArguments(), op.getResults());
  assign(before, of(op.getInits()));
  Value top = next();
  if (failed(writeBlock(*op.getBeforeBody())))
    return failure();
  assign(after, of(op.getConditionOp().getArgs()));
  Value leave = jumpUnless(of(op.getConditionOp().getCondition()));
  if (failed(writeYielding(*op.getAfterBody(), before)))
    return failure();
  add(step::Jump{top, number(0)});
  land(leave);
  return success();
}

LogicalResult ScalarWriter::writeBlock(Block &block) {
  for (Operation &op : block) {
    if (isa<scf::YieldOp, scf::ConditionOp>(op) || constantOf(&op))
      continue;
    if (std::optional<Value> value = writeScalar(&op)) {
      values[op.getResult(0)] = *value;
      continue;
    }
    if (failed(
            TypeSwitch<Operation *, LogicalResult>(&op)
                .Case<scf::IfOp, scf::ForOp, scf::WhileOp>([&](auto each) { return write(each); })
                .Default([&](Operation *other) { return writeOther(other); })))
      return failure();
  }
  return success();
}

} // namespace heddle::plan
