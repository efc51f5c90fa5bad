// What each GPU has. Shared passes ask this description, and never test for a vendor.
#pragma once

#include "llvm/ADT/ArrayRef.h"
#include "llvm/ADT/SmallVector.h"
#include "llvm/ADT/StringRef.h"

#include <cstdint>
#include <optional>
#include <vector>

namespace heddle {

/// A point of a matrix product's index space, or a set of its bits: a field for each dimension.
using ProductBits = uint64_t;
enum ProductDim : uint8_t { DimM, DimN, DimK, DimBatch };
constexpr unsigned productFieldBits = 16;
constexpr ProductBits productBit(ProductDim dim, unsigned bit) {
  return ProductBits(1) << (dim * productFieldBits + bit);
}

/// How one operand of a matrix instruction is spread, as the bases of a layout. The registers are
/// in the order of the instruction's operands.
struct Fragment {
  llvm::SmallVector<ProductBits> registers, lanes;
};

enum class MatrixInput : uint8_t { F16, BF16, TF32, Int8, Float8 };

struct MatrixInstruction {
  MatrixInput input;
  /// The smallest product. A group instruction's n may grow up to `maxN`.
  int m, n, k, maxN;
  Fragment a, b, c;
  /// The bases of the warps that work together. If there are any, the instruction is asynchronous
  /// and reads B, and A unless that is in registers, from shared memory.
  llvm::SmallVector<ProductBits> groupWarps;
  /// Whether an operand in shared memory may be adjacent along M or N, and not only along K.
  bool readsTransposed = false;

  bool isGroup() const { return !groupWarps.empty(); }
};

/// A unit that moves boxes between an array in global memory and a `panelLayout`.
struct CopyEngine {
  int maxRank, maxBox;
  /// Of the array's address, its strides and each box's first element; and of a box in its buffer.
  int globalAlignment, sharedAlignment;
};

struct Chip {
  llvm::StringRef name;
  /// The back end's own numbers for the generation and for the least instruction set that has it.
  int generation, isaVersion;
  int64_t sharedBytes;
  std::vector<MatrixInstruction> matrixInstructions;
  /// In the family's usual card. A launch asks the device itself.
  int multiprocessors;
  int warpSize = 32;
  int maxThreads = 1024;
  /// The widest access of one thread, and the narrowest asynchronous copy.
  int vectorBytes = 16, minAsyncCopyBytes = 4;
  bool hasMatrixLoads = true, hasMatrixStores = false;
  /// The widest atomic addition of floats.
  int vectorAtomicBytes = 4;
  std::optional<CopyEngine> copyEngine;
  /// The most blocks that can share a load of the copy engine.
  int clusterBlocks = 1;
  /// Of one multiprocessor, and what each block there takes beyond the shared memory it asks for.
  int registers = 65536, reservedSharedBytes = 1024;

  const MatrixInstruction *findMatrixInstruction(MatrixInput input, bool group) const;
};

llvm::ArrayRef<Chip> allChips();
/// Also accepts a name without its feature suffix.
const Chip *findChip(llvm::StringRef name);

} // namespace heddle
