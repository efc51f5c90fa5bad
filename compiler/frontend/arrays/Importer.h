// Walks a user's function once, through its calls, and builds the normal form beside it.
//
// Every value of the source becomes an array, a scalar one of rank 0. Each op has a rule, found by
// its name. An op that treats each element alone has a rule on scalars instead, which serves both
// for whole arrays and within another op's region.
#pragma once

#include "compiler/frontend/arrays/Algorithms.h"
#include "compiler/frontend/arrays/Storage.h"

#include <deque>

namespace heddle::frontend {

class Importer;

/// Looks also within dictionaries, where the generic form keeps dimension numbers.
Attribute findAttribute(Operation *op, StringRef name);

/// An op of the source. What it lacks, or has in the wrong form, is refused, and reads as a
/// stand-in: nothing has verified a StableHLO op before its rule reads it.
class Source {
public:
  Array operator[](size_t operand) const;
  Arrays operands(size_t first = 0) const;
  Region &region(size_t number = 0) const;
  Type resultElement(size_t number = 0) const;
  /// Null unless there is such a result, and it is a ranked tensor.
  RankedTensorType resultType(size_t number = 0) const;
  Scalars staticResultShape(size_t number = 0) const;
  /// The shape that an operand lists.
  Scalars shapeAt(size_t operand) const { return b.requireSizes(b.allOnHost((*this)[operand])); }

  Attribute find(StringRef name) const { return findAttribute(op, name); }
  /// Null if it is refused.
  template <typename Attr>
  Attr get(StringRef name) const {
    auto found = dyn_cast_or_null<Attr>(find(name));
    return found ? found : b.refuse("lacks a valid '{0}'", name).giving(found);
  }
  StringRef text(StringRef name) const;
  int64_t integer(StringRef name, std::optional<int64_t> otherwise = {}) const;
  /// Flattened, and empty if absent.
  Integers integers(StringRef name) const;
  Scalars sizes(StringRef name, size_t count, std::optional<int64_t> otherwise = {}) const;
  /// Distinct dimensions of something of this rank.
  Integers dims(StringRef name, int64_t rank) const;
  /// It is in range only if nothing has been refused.
  int64_t dim(StringRef name, int64_t rank) const;

  Operation *op;
  Importer &importer;
  ProgramBuilder &b;
};

using Op = const Source &;

/// Once anything has been refused, what a rule returns is ignored.
using Rule = std::function<Arrays(const Source &)>;
using ScalarRule = std::function<Scalars(const Source &, ArrayRef<Scalar> operands)>;

/// By the name of an op, or else of its dialect.
struct Rules {
  llvm::StringMap<Rule> onArrays;
  llvm::StringMap<ScalarRule> onScalars;
  /// For ops in a formula that take tensors or regions. They look up their own operands.
  llvm::StringMap<std::function<Scalars(const Source &)>> inFormulas;

  /// Adds a rule that gives one array or several.
  template <typename Function>
  void add(StringRef name, Function rule) {
    onArrays[name] = [rule](const Source &op) { return Arrays{rule(op)}; };
  }
};

class Importer {
public:
  Importer(ProgramBuilder &b, const Rules &rules, ModuleOp module)
      : b(b), rules(rules), symbols(module) {}

  /// Null once anything has been refused.
  Block *onlyBlock(Region &region, size_t arguments);
  /// Imports a region of one block, and gives what its terminator takes, or nothing if it is
  /// refused.
  Arrays run(Region &region, ArrayRef<Array> arguments);
  Arrays call(Attribute callee, ArrayRef<Array> arguments);
  Array array(Value value);
  Arrays arrays(ValueRange values);

  /// The same within a formula, where each value is one element.
  Scalars evaluate(Region &region, ArrayRef<Scalar> arguments);
  Scalars evaluateCall(Attribute callee, ArrayRef<Scalar> arguments);
  Scalar scalar(Value value);
  Scalars scalars(ValueRange values);
  /// Evaluates only the ops that `value` needs, once `bind` has given the arguments among them.
  Scalar demand(Value value, Block &block);
  void bind(Value value, Scalar element) { frames.back().scalars[value] = element; }
  void forget(Block &block);

  /// A region that takes every total and then every element.
  Combiner combiner(Region &region);
  /// A number, or a tensor's elements.
  Array constant(Attribute value);
  Scalar scalarConstant(Attribute value);
  /// Requires of an array what the source declares of it.
  Array conform(Array actual, Type declared);

  ProgramBuilder &b;
  /// The loops of the user's generic that is being evaluated.
  Scalars userLoops;
  /// Stands in for a region that is missing.
  Region noRegion;

private:
  struct Frame {
    Operation *function;
    LocationAttr caller;
    DenseMap<Value, Array> arrays;
    DenseMap<Value, Scalar> scalars;
  };
  class Visit;
  void import(Operation *op);
  void evaluate(Operation *op);
  Arrays elementwise(const Source &op, const ScalarRule &rule);
  /// Pushes a frame, even if it refuses the callee.
  Region &enter(Attribute callee);

  const Rules &rules;
  SymbolTable symbols;
  std::deque<Frame> frames{1};
};

} // namespace heddle::frontend
