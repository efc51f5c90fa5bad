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

/// The one op of a combiner that has just one, on its two arguments. Otherwise null.
Operation *combiningOp(ReduceOp reduce);
/// The two factors of a sum of products, without the exact extensions that both have.
std::optional<std::array<Value, 2>> factorsOf(ReduceOp reduce);
/// Of a sum of products, or of the one that an attention stands for, with the compiler's options
/// applied. It is `Highest` only where those would otherwise allow tf32.
array::Precision precisionOfProduct(Operation *reduction);
/// The reductions and attentions directly in a block.
SmallVector<Operation *> reductionsIn(Block *block);
/// The size of an element in memory.
int64_t bytesOf(Type type);

enum class Kind : uint8_t {
  Elementwise,
  Transpose,
  RowReduction,
  ColumnReduction,
  Matmul,
  Attention
};
StringRef nameOf(Kind kind);

/// The indices in `rows` run as one, in row-major order, and so do those in `columns` and those in
/// `batch`. A block has one batch index, a tile of rows and a tile of columns. In a reduction's
/// kernel the rows are what the reductions vary with, and a block has every column of its rows.
struct Nest {
  explicit Nest(MapOp map);

  bool isReduction() const { return kind == Kind::RowReduction || kind == Kind::ColumnReduction; }
  bool multiplies() const { return kind == Kind::Matmul || kind == Kind::Attention; }
  SmallVector<Index> extentsOf(Variables variables);
  Index countOf(Variables variables) { return productOf(extentsOf(variables)); }

  /// The factors of a product in an attention's scores, if just one varies with the key.
  std::optional<std::array<Value, 2>> queryAndKeyOf(ReduceOp reduce);

  MapOp map;
  Algebra algebra;
  Dependence dependence;
  Kind kind = Kind::Elementwise;
  /// `all` is the three together: every index whose extent is not one.
  Variables all = 0, batch = 0, rows = 0, columns = 0;
  /// An attention comes first.
  SmallVector<Operation *> reductions;

private:
  bool findProduct();
  void findAttention(AttendOp attend);
  void findReduction();
  bool findTranspose();
  Variables contiguousPart(Variables variables, bool divides);
  Value variable(unsigned index) { return map.getBody()->getArgument(index); }
};

} // namespace heddle::fused
