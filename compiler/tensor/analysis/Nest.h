// What kind of kernel a map is, and which of its indices run along a tile's rows and columns.
#pragma once

#include "compiler/tensor/analysis/Index.h"

namespace heddle::fused {

/// A set of indices. Bit i is the map's index i, and the highest bits are those of the reductions
/// around a value, outermost first.
using Variables = uint64_t;
constexpr unsigned maxRank = 56;
constexpr Variables parallelVariables = (Variables(1) << maxRank) - 1;

/// The indices that each value in a map's body varies with.
class Dependence {
public:
  Variables of(Value value);
  Variables of(Operation *op);
  Variables of(LoadOp load) { return of(load.getOperation()); }
  /// Of the map's own indices only.
  template <typename T>
  Variables parallel(T valueOrOp) {
    return of(valueOrOp) & parallelVariables;
  }

private:
  DenseMap<Operation *, Variables> known;
};

/// The one op that combines a result, on its own total and element. Otherwise null. Without a
/// result's number, there must be just one.
Operation *combiningOp(ReduceOp reduce, std::optional<unsigned> result = {});
/// The two operands of a dot, which is a sum of products, without the exact extensions that both
/// have.
std::optional<std::array<Value, 2>> dotOperandsOf(ReduceOp reduce,
                                                  std::optional<unsigned> result = {});
/// Whether a value in a loop is made from a reduction inside that loop.
bool holdsReduction(Operation *loop, Value value);
/// Of a sum of products, or of the one that an attention stands for, with the compiler's options
/// applied. It is `Highest` only where those would otherwise allow tf32.
array::Precision precisionOfDot(Operation *reduction, unsigned result = 0);
/// The sweeps directly in its body.
SmallVector<Operation *> reductionsIn(MapOp map);
/// Null unless there is just one, and it is a `fused.reduce`.
inline ReduceOp onlyReduce(ArrayRef<Operation *> sweeps) {
  return sweeps.size() == 1 ? dyn_cast<ReduceOp>(sweeps[0]) : nullptr;
}
/// Whether a map has no loop of any kind, and is no scatter.
bool isElementwise(MapOp map);
/// Whether each result that has all of the map's indices is of floats of 16 bits or fewer.
bool hasNarrowResults(MapOp map);
/// The values of an attention as matrix instructions can take them: without an extension from bf16,
/// if the weights are cut into parts of that type.
Value asMatrixOperand(Value values);
/// The number of a tensor's elements, if that is static.
std::optional<int64_t> countOf(Value tensor);
/// The size of an element in memory.
int64_t bytesOf(Type type);

enum class Kind : uint8_t {
  Elementwise,
  Transpose,
  RowReduction,
  ColumnReduction,
  Matmul,
  Attention,
  Scan,
  Sort
};
StringRef nameOf(Kind kind);

/// The indices in `rows` run as one, in row-major order, and so do those in `columns` and those in
/// `batch`. A block has one batch index, a tile of rows and a tile of columns. In a reduction's
/// kernel the rows are what the reductions vary with, and a block has every column of its rows.
struct Nest {
  /// With fewer queries than this, the heads that share their keys are rows too.
  static constexpr int64_t manyQueries = 64;

  explicit Nest(MapOp map);

  bool isReduction() const { return kind == Kind::RowReduction || kind == Kind::ColumnReduction; }
  /// Whether a block has every column of its rows.
  bool hasWholeRows() const { return isReduction() || kind == Kind::Scan || kind == Kind::Sort; }
  bool multiplies() const { return kind == Kind::Matmul || kind == Kind::Attention; }
  Index countOf(Variables variables);
  /// Null if there are none.
  Value lastIndexOf(Variables variables);

  /// Whether it is one or two matmuls of a vector and a large matrix of 16-bit floats. A strategy
  /// with columns makes such a map a matmul of one row, whose loads run far ahead.
  bool isLargeMatrixVector();

  /// The operands of a matmul in an attention's scores, if just one varies with the key.
  std::optional<std::array<Value, 2>> queryAndKeyOf(ReduceOp reduce);

  MapOp map;
  Algebra algebra;
  Dependence dependence;
  Kind kind = Kind::Elementwise;
  /// `all` is the three together: every index whose extent is not one.
  Variables all = 0, batch = 0, rows = 0, columns = 0;
  /// An attention comes first. One total for all elements, such as the norm of a matmul's vector,
  /// is left out if there are others.
  SmallVector<Operation *> reductions;
  /// For each result of the first reduction, if they are sums that matrix instructions can make:
  /// the operand with the rows, and that with the columns.
  SmallVector<std::array<Value, 2>, 1> dots;

private:
  bool findMatmul();
  void findAttention(Operation *outer);
  void findWeightedSums(ReduceOp reduce);
  void findReduction();
  bool findTranspose();
  Variables contiguousPart(Variables variables, bool divides);
};

} // namespace heddle::fused
