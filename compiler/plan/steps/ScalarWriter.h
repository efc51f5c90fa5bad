// The steps of a plan's upstream ops: arithmetic, addresses and control flow.
//
// A step's value has 64 bits. A narrower integer is kept with its sign extended, but an i1 is 0
// or 1.
#pragma once

#include "compiler/Upstream.h"
#include "compiler/plan/steps/StepWriter.h"

namespace heddle::plan {

namespace step = runtime::step;

class ScalarWriter : protected StepWriter {
public:
  using StepWriter::StepWriter;
  virtual ~ScalarWriter() = default;

protected:
  /// For each op that this class does not know. Returns the step that has its result, if it has
  /// one.
  virtual Value writeOther(Operation *op) = 0;

  /// Comes first, so that each constant is one step that runs once.
  void writeConstants(Block &body) {
    constants[0] = constant(0);
    body.walk([&](Operation *op) {
      if (std::optional<int64_t> value = constantOf(op))
        values[op->getResult(0)] = constants[*value] = number(*value);
    });
  }

  void writeBlock(Block &block) {
    for (Operation &op : block) {
      if (refused || isa<scf::YieldOp, scf::ConditionOp>(op) || constantOf(&op))
        continue;
      TypeSwitch<Operation *>(&op)
          .Case<scf::IfOp, scf::ForOp, scf::WhileOp>([&](auto each) { write(each); })
          .Default([&](Operation *) {
            std::optional<Value> scalar = writeScalar(&op);
            Value result = scalar ? *scalar : writeOther(&op);
            if (op.getNumResults())
              values[op.getResult(0)] = result;
          });
    }
  }

  /// Reports the first error. No further op is written, and the steps are of no use.
  Value refuse(InFlightDiagnostic &&error) {
    if (std::exchange(refused, true))
      error.abandon();
    return 0;
  }

  Value of(mlir::Value value) const { return refused ? 0 : values.at(value); }
  std::vector<Value> of(ValueRange range) const {
    std::vector<Value> steps;
    for (mlir::Value value : range)
      steps.push_back(of(value));
    return steps;
  }

  /// Restores the form of a value whose upper bits may be anything.
  Value fitted(Value raw, Type type) {
    return widthOf(type) == 64 ? raw : compute(Arithmetic::Or, raw, raw, widthOf(type));
  }

  DenseMap<mlir::Value, Value> values;
  bool refused = false;

private:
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

  Value number(int64_t value) {
    auto found = constants.find(value);
    return found == constants.end() ? constant(value) : found->second;
  }

  Value asSigned(mlir::Value value) {
    return widthOf(value.getType()) == 1 ? compute(Arithmetic::Subtract, number(0), of(value))
                                         : of(value);
  }

  Value asUnsigned(mlir::Value value) {
    unsigned width = widthOf(value.getType());
    if (width == 1 || width == 64)
      return of(value);
    return compute(Arithmetic::And, of(value), number(llvm::maskTrailingOnes<uint64_t>(width)));
  }

  Value compare(arith::CmpIPredicate predicate, mlir::Value lhs, mlir::Value rhs) {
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

  std::optional<Value> writeScalar(Operation *op) {
    using namespace arith; // NOLINT(google-build-using-namespace)
    if (op->getNumResults() != 1 || isa<ShapedType>(op->getResult(0).getType()))
      return std::nullopt;
    Type type = op->getResult(0).getType();
    if (widthOf(type) > 64)
      return std::nullopt;
    // Most operators do not care what is in their operands' upper bits.
    auto binary = [&](Arithmetic::Operator kind, Value (ScalarWriter::*read)(mlir::Value) = {}) {
      return [=, this](auto each) {
        Value lhs = read ? (this->*read)(each.getLhs()) : of(each.getLhs());
        Value rhs = read ? (this->*read)(each.getRhs()) : of(each.getRhs());
        return compute(kind, lhs, rhs, widthOf(type));
      };
    };
    constexpr auto withSign = &ScalarWriter::asSigned, withoutSign = &ScalarWriter::asUnsigned;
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
        .Case<AddIOp>(binary(Arithmetic::Add))
        .Case<SubIOp>(binary(Arithmetic::Subtract))
        .Case<MulIOp>(binary(Arithmetic::Multiply))
        .Case<AndIOp>(binary(Arithmetic::And))
        .Case<OrIOp>(binary(Arithmetic::Or))
        .Case<XOrIOp>(binary(Arithmetic::Xor))
        .Case<ShLIOp>(binary(Arithmetic::ShiftLeft))
        .Case<ShRSIOp>(binary(Arithmetic::ShiftRight, withSign))
        .Case<DivSIOp>(binary(Arithmetic::Divide, withSign))
        .Case<CeilDivSIOp>(binary(Arithmetic::DivideUp, withSign))
        .Case<FloorDivSIOp>(binary(Arithmetic::DivideDown, withSign))
        .Case<RemSIOp>(binary(Arithmetic::Remainder, withSign))
        .Case<ShRUIOp>(binary(Arithmetic::ShiftRightUnsigned, withoutSign))
        .Case<DivUIOp>(binary(Arithmetic::DivideUnsigned, withoutSign))
        .Case<RemUIOp>(binary(Arithmetic::RemainderUnsigned, withoutSign))
        .Case([&](CeilDivUIOp each) {
          Value quotient = binary(Arithmetic::DivideUnsigned, withoutSign)(each);
          Value rest = binary(Arithmetic::RemainderUnsigned, withoutSign)(each);
          return compute(Arithmetic::Add, quotient,
                         compute(Arithmetic::LessUnsigned, number(0), rest), widthOf(type));
        })
        .Case<MinSIOp>(choose(CmpIPredicate::slt))
        .Case<MaxSIOp>(choose(CmpIPredicate::sgt))
        .Case<MinUIOp>(choose(CmpIPredicate::ult))
        .Case<MaxUIOp>(choose(CmpIPredicate::ugt))
        .Case(
            [&](CmpIOp each) { return compare(each.getPredicate(), each.getLhs(), each.getRhs()); })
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

  /// New variables, which both lists then name.
  std::vector<Value> declare(ValueRange first, ValueRange second = {}) {
    std::vector<Value> variables;
    for (mlir::Value value : first)
      variables.push_back(values[value] = constant(0));
    for (auto [value, variable] : llvm::zip(second, variables))
      values[value] = variable;
    return variables;
  }

  void assign(ArrayRef<Value> variables, std::vector<Value> sources) {
    // A loop may swap its variables.
    for (Value &source : sources)
      if (llvm::is_contained(variables, source))
        source = compute(Arithmetic::Or, source, source);
    for (auto [variable, source] : llvm::zip_equal(variables, sources))
      add(step::Assign{variable, source});
  }

  /// A jump whose target `land` gives later.
  Value jumpUnless(Value condition) { return add(step::Jump{0, condition}); }
  void land(Value jump) { std::get<step::Jump>(function.plan[jump]).target = next(); }

  void writeYielding(Block &block, ArrayRef<Value> variables) {
    writeBlock(block);
    assign(variables, of(block.getTerminator()->getOperands()));
  }

  void write(scf::IfOp op) {
    std::vector<Value> results = declare(op.getResults());
    Value skip = jumpUnless(of(op.getCondition()));
    writeYielding(*op.thenBlock(), results);
    if (op.elseBlock()) {
      land(std::exchange(skip, jumpUnless(number(0))));
      writeYielding(*op.elseBlock(), results);
    }
    land(skip);
  }

  void write(scf::ForOp op) {
    Value counter = declare(op.getInductionVar())[0];
    std::vector<Value> carried = declare(op.getRegionIterArgs(), op.getResults());
    assign(counter, {of(op.getLowerBound())});
    assign(carried, of(op.getInitArgs()));
    Value top = next();
    Value leave = jumpUnless(
        compare(op.getUnsignedCmp() ? arith::CmpIPredicate::ult : arith::CmpIPredicate::slt,
                op.getInductionVar(), op.getUpperBound()));
    writeYielding(*op.getBody(), carried);
    assign(counter, {compute(Arithmetic::Add, counter, of(op.getStep()))});
    add(step::Jump{top, number(0)});
    land(leave);
  }

  void write(scf::WhileOp op) {
    std::vector<Value> before = declare(op.getBeforeArguments());
    std::vector<Value> after = declare(op.getAfterArguments(), op.getResults());
    assign(before, of(op.getInits()));
    Value top = next();
    writeBlock(*op.getBeforeBody());
    assign(after, of(op.getConditionOp().getArgs()));
    Value leave = jumpUnless(of(op.getConditionOp().getCondition()));
    writeYielding(*op.getAfterBody(), before);
    add(step::Jump{top, number(0)});
    land(leave);
  }

  std::map<int64_t, Value> constants;
};

} // namespace heddle::plan
