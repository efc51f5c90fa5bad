// Scalar arithmetic, written as C++ expressions that emit IR:
//
//   Scalar row = (i * stride - low).clamp(0, height - 1);
//
// An operator picks its op by the operands' type, which keeps the signedness that MLIR's integers
// lack. Each op is folded, and reuses an equal one in scope. So equal sizes are one value, and the
// same code serves for static and dynamic shapes.
//
// A complex number is two real values, and no op ever has a complex type.
//
// What the source gets wrong is *refused*: the builder reports the first such error, and the import
// fails. From then on, each call still gives a stand-in of some type, so an expression needs no
// checks.
#pragma once

#include "compiler/tensor/ir/Array.h"

#include <variant>

namespace heddle::frontend {

/// Lets a function refuse and return in one statement.
struct Refused {
  /// An empty result, for a caller that checks `hasRefused`.
  template <typename T>
  operator T() const {
    return {};
  }
  /// A result for a caller that does not.
  template <typename T>
  T giving(T standIn) const {
    return standIn;
  }
};

Type signless(Type type);
bool isNarrowFloat(Type type);
/// The type of a complex number's parts. Any other type stays as it is.
Type realType(Type type);
/// With each complex type as its two parts.
SmallVector<Type> partTypes(TypeRange types);

class ScalarBuilder;
class Scalar;
using Scalars = SmallVector<Scalar, 4>;
/// An element's index, a shape, or any other list of scalars.
using Index = ArrayRef<Scalar>;

class Scalar {
public:
  /// A number takes the type of the other operand.
  using Operand = std::variant<Scalar, int64_t, double>;
  enum Relation : uint8_t { EQ, NE, LT, LE, GT, GE };

  Scalar() = default;
  Scalar(ScalarBuilder *builder, Value value, bool isUnsigned = false)
      : builder(builder), value(value), isUnsigned(isUnsigned) {}

  /// An unsigned integer type where that is meant.
  Type type() const;
  bool isComplex() const { return bool(imaginary); }
  bool isFloat() const { return !isComplex() && isa<FloatType>(value.getType()); }
  bool isBool() const { return value.getType().isInteger(1); }
  unsigned width() const;
  std::optional<int64_t> constant() const;
  bool is(int64_t number) const { return constant() == number; }
  Scalar like(const Operand &operand) const;

  /// Keeps the number where the type can hold it. A float saturates to an integer, and NaN is zero.
  Scalar to(Type type) const;
  Scalar bitsAs(Type type) const;
  /// A narrow float as f32, and anything else as it is.
  Scalar widened() const;

  // These take real numbers too.
  Scalar real() const { return {builder, value, isUnsigned}; }
  Scalar imag() const { return isComplex() ? Scalar(builder, imaginary) : like(0); }
  Scalar conj() const;
  Scalar isNan() const { return ne(*this); }
  /// The magnitude of a float or a complex number, with no overflow on the way.
  Scalar abs() const;

  // On booleans, a sum is `or` and a product is `and`. Integer division truncates. Like a shift,
  // it is undefined where LLVM's is. A complex number may be multiplied or divided by a real one.
  Scalar operator+(const Operand &other) const;
  Scalar operator-(const Operand &y) const { return binary(y, "arith.subf", "arith.subi"); }
  Scalar operator*(const Operand &other) const;
  Scalar operator/(const Operand &other) const;
  Scalar operator%(const Operand &other) const;
  Scalar operator&(const Operand &y) const { return binary(y, "", "arith.andi"); }
  Scalar operator|(const Operand &y) const { return binary(y, "", "arith.ori"); }
  Scalar operator^(const Operand &y) const { return binary(y, "", "arith.xori"); }
  Scalar operator<<(const Operand &y) const { return binary(y, "", "arith.shli"); }
  Scalar operator>>(const Operand &y) const { return binary(y, "", "arith.shrsi", "arith.shrui"); }
  Scalar operator-() const;
  Scalar operator~() const { return *this ^ -1; }
  Scalar ceilDiv(const Operand &other) const;
  /// A NaN wins.
  Scalar max(const Operand &other) const;
  Scalar min(const Operand &other) const;
  Scalar clamp(const Operand &low, const Operand &high) const { return max(low).min(high); }

  /// Complex numbers are ordered by their real parts, and then by their imaginary ones.
  Scalar compare(Relation relation, const Operand &other) const;
  Scalar eq(const Operand &other) const { return compare(EQ, other); }
  Scalar ne(const Operand &other) const { return compare(NE, other); }
  Scalar operator<(const Operand &other) const { return compare(LT, other); }
  Scalar operator<=(const Operand &other) const { return compare(LE, other); }
  Scalar operator>(const Operand &other) const { return compare(GT, other); }
  Scalar operator>=(const Operand &other) const { return compare(GE, other); }
  /// `yes` where this is true, else `no`. At least one of them is a scalar.
  Scalar select(const Operand &yes, const Operand &no) const;
  Scalars selectEach(ArrayRef<Scalar> yes, ArrayRef<Scalar> no) const;

  /// An op whose result has the type of its operands: this, then `others`.
  Scalar apply(StringRef op, ArrayRef<Scalar> others = {}) const;
  /// The same, with a narrow float computed as f32.
  Scalar applyWide(StringRef op, ArrayRef<Scalar> others = {}) const;

  ScalarBuilder *builder = nullptr;
  Value value;
  bool isUnsigned = false;
  /// Of a complex number, whose real part is `value`.
  Value imaginary;

private:
  /// Without `onUnsigned`, one op serves all integers.
  Scalar binary(const Operand &other, StringRef onFloats, StringRef onIntegers,
                StringRef onUnsigned = "") const;
};

Scalar complex(Scalar real, Scalar imag);
/// Two for each complex number.
SmallVector<Value> valuesOf(ArrayRef<Scalar> scalars);
SmallVector<Type> typesOf(ArrayRef<Scalar> scalars);
Scalars joined(Index first, Index second, Index third = {});

/// `formula` of the first entry of each list, of the second of each, and so on.
template <typename Formula, typename... Lists>
Scalars zipWith(Formula formula, const Lists &...lists) {
  return llvm::map_to_vector<4>(llvm::zip(lists...),
                                [&](auto entries) { return std::apply(formula, entries); });
}

/// Takes every total so far and then every element, and gives the new totals.
using Combiner = std::function<Scalars(ArrayRef<Scalar> totals, ArrayRef<Scalar> elements)>;
/// Such as `&Scalar::operator+` or `&Scalar::max`.
using Operator = Scalar (Scalar::*)(const Scalar::Operand &) const;
/// Combines each total with its own element.
Combiner pairwise(Operator op);

/// Appends ops to a block, and to regions under construction within it.
class ScalarBuilder : public ImplicitLocOpBuilder {
public:
  ScalarBuilder(Location location, Block *entry, StringRef subject)
      : ImplicitLocOpBuilder(location, location.getContext()), subject(subject), entry(entry) {
    setInsertionPointToEnd(entry);
  }

  /// Says why `subject` cannot be imported. Later errors follow from the first, and are not shown.
  template <typename... Args>
  Refused refuse(const char *format, Args &&...args) {
    if (!std::exchange(hasRefused, true))
      emitError("'" + subject + "' ") << llvm::formatv(format, std::forward<Args>(args)...).str();
    return {};
  }

  Scalar constant(TypedAttr value);
  Scalar constant(Type type, int64_t number);
  Scalar index(int64_t number) { return constant(getIndexType(), number); }
  Scalars indices(ArrayRef<int64_t> numbers);
  Scalar boolean(bool truth) { return constant(getI1Type(), truth); }
  Scalars convert(ArrayRef<Scalar> scalars, TypeRange types);

  /// What stands for the result of a pure op that was just created, and may now be gone.
  Value simplify(Operation *op);
  template <typename Op, typename... Args>
  Scalar make(Args &&...args) {
    return {this, simplify(Op::create(*this, std::forward<Args>(args)...))};
  }

  /// A region of one block, which `fill` ends with a terminator.
  std::unique_ptr<Region> region(TypeRange arguments, function_ref<void(Block &)> fill);
  /// A region that takes two lists of these types, and yields what `combine` makes of them.
  std::unique_ptr<Region> pairRegion(TypeRange types, const Combiner &combine);
  /// `values` as scalars of the source's `types`.
  Scalars wrap(ValueRange values, TypeRange types);

  using Step = function_ref<Scalars(Scalar i, ArrayRef<Scalar> carried)>;
  /// Carries scalars through `count` steps.
  Scalars loop(Scalar count, ArrayRef<Scalar> first, Step step);
  /// Always a loop, which is then the block's last op.
  Scalars loop(Scalar from, Scalar to, ArrayRef<Scalar> first, Step step);
  using NestStep = function_ref<Scalars(ArrayRef<Scalar> i, ArrayRef<Scalar> carried)>;
  /// The same over several dimensions, in row-major order.
  Scalars loops(ArrayRef<Scalar> counts, ArrayRef<Scalar> first, NestStep step);

  Scalar product(ArrayRef<Scalar> sizes);
  Scalar linearize(ArrayRef<Scalar> at, ArrayRef<Scalar> sizes);
  Scalars delinearize(Scalar position, ArrayRef<Scalar> sizes);

  /// The name of the op that is being imported, for messages.
  StringRef subject;
  bool hasRefused = false;

protected:
  struct SameOp : DenseMapInfo<Operation *> {
    static unsigned getHashValue(const Operation *op);
    static bool isEqual(const Operation *a, const Operation *b);
  };
  /// What is known in one region under construction, and in those within it.
  struct Scope {
    DenseSet<Operation *, SameOp> ops;
    /// For a size that was asserted equal to another, that other.
    llvm::MapVector<Value, Value> leaders;
    DenseSet<Value> asserted;
  };
  static void sweep(Block &block);

  SmallVector<Scope> scopes{1};
  Block *entry;

private:
  DenseMap<Attribute, Value> constants;
};

} // namespace heddle::frontend
