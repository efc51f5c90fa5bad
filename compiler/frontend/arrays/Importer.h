// Walks a user's function once, through its calls, and builds the normal form beside it.
//
// Every value of the source becomes an array, a scalar one of rank 0. Each op has a rule, found by
// its name. An op that treats each element alone has a rule on scalars instead, which serves both
// for whole arrays and within another op's region.
#pragma once

#include "compiler/frontend/arrays/Program.h"

#include <deque>

namespace heddle::frontend {

class Importer;
using Integers = SmallVector<int64_t>;

/// Looks also within dictionaries, where the generic form keeps dimension numbers.
Attribute findAttribute(Operation *op, StringRef name);

/// An op of the source. What it lacks, or has in the wrong form, is refused: nothing has verified
/// a StableHLO op before its rule reads it.
class Source {
public:
  Source(Operation *op, Importer &importer);

  Array operator[](size_t operand) const;
  Arrays operands(size_t first = 0) const;
  Region &region(size_t number = 0) const;
  Type resultElement(size_t number = 0) const;
  Scalars staticResultShape(size_t number = 0) const;

  Attribute find(StringRef name) const { return findAttribute(op, name); }
  template <typename Attr>
  Attr get(StringRef name) const {
    auto found = dyn_cast_or_null<Attr>(find(name));
    if (!found)
      refuse("lacks a valid '{0}'", name);
    return found;
  }
  int64_t integer(StringRef name, std::optional<int64_t> otherwise = {}) const;
  /// Flattened, and empty if absent.
  Integers integers(StringRef name) const;
  Scalars sizes(StringRef name, size_t count, std::optional<int64_t> otherwise = {}) const;
  /// Distinct dimensions of something of this rank.
  Integers dims(StringRef name, int64_t rank) const;
  int64_t dim(StringRef name, int64_t rank) const;

  Operation *op;
  Importer &importer;
  ProgramBuilder &b;
};

void requireDims(ArrayRef<int64_t> dims, int64_t rank, StringRef what);
Block &onlyBlock(Region &region, size_t arguments);
void requireCount(size_t actual, size_t expected, StringRef what);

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

  /// Imports a region of one block, and gives what its terminator takes.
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
  Region &enter(Attribute callee);

  const Rules &rules;
  SymbolTable symbols;
  std::deque<Frame> frames{1};
};

} // namespace heddle::frontend
