// The steps of a plan's upstream ops: arithmetic, addresses and control flow.
//
// A step's value has 64 bits. A narrower integer is kept with its sign extended, but an i1 is 0
// or 1.
#pragma once

#include "compiler/Upstream.h"
#include "compiler/plan/steps/StepWriter.h"

namespace heddle::plan {

class ScalarWriter : protected StepWriter {
public:
  using StepWriter::StepWriter;
  virtual ~ScalarWriter() = default;

protected:
  /// For each op that this class does not know.
  virtual LogicalResult writeOther(Operation *op) = 0;

  /// Comes first, so that each constant is one step that runs once.
  void writeConstants(Block &body);
  LogicalResult writeBlock(Block &block);

  Value of(mlir::Value value) const { return values.at(value); }
  std::vector<Value> of(ValueRange range) const;
  Value asSigned(mlir::Value value);
  /// Restores the form of a value whose upper bits may be anything.
  Value fitted(Value raw, Type type);

  DenseMap<mlir::Value, Value> values;

private:
  Value number(int64_t value);
  Value asUnsigned(mlir::Value value);
  Value compare(arith::CmpIPredicate predicate, mlir::Value lhs, mlir::Value rhs);
  std::optional<Value> writeScalar(Operation *op);

  /// New variables, which both lists then name.
  std::vector<Value> declare(ValueRange first, ValueRange second = {});
  void assign(ArrayRef<Value> variables, std::vector<Value> sources);
  /// A jump whose target `land` gives later.
  Value jumpUnless(Value condition) { return add(runtime::step::Jump{0, condition}); }
  void land(Value jump) { std::get<runtime::step::Jump>(function.plan[jump]).target = next(); }
  LogicalResult writeYielding(Block &block, ArrayRef<Value> variables);
  LogicalResult write(scf::IfOp op);
  LogicalResult write(scf::ForOp op);
  LogicalResult write(scf::WhileOp op);

  std::map<int64_t, Value> constants;
};

} // namespace heddle::plan
