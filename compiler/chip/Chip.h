// What each chip has. Shared passes ask this description, and never test for a vendor.
#pragma once

#include "compiler/layout/Banks.h"

#include "llvm/ADT/ArrayRef.h"
#include "llvm/ADT/SmallVector.h"
#include "llvm/ADT/StringRef.h"

#include <array>
#include <cstdint>
#include <optional>
#include <vector>

namespace heddle {

/// A point of a dot's index space, or a set of its bits: a field for each dimension.
using DotBits = uint64_t;
enum DotDim : uint8_t { DimM, DimN, DimK, DimBatch };
constexpr unsigned dotFieldBits = 16;
constexpr DotBits dotBit(DotDim dim, unsigned bit) {
  return DotBits(1) << (dim * dotFieldBits + bit);
}

/// How one operand of a matrix instruction is spread, as the bases of a layout. The registers are
/// in the order of the instruction's operands.
struct Fragment {
  llvm::SmallVector<DotBits> registers, lanes;
};

/// The last three are block-scaled. `Mx8` and `Mx4` have a power of two for every 32 elements along
/// K, and `Nv4` has an 8-bit float for every 16. For the two of four bits, K counts bytes.
enum class MatrixInput : uint8_t {
  F16,
  BF16,
  TF32,
  Int8,
  Float8,
  Float8Fnuz,
  F32,
  F64,
  Mx8,
  Mx4,
  Nv4
};

struct MatrixInstruction {
  MatrixInput input;
  /// The smallest shape. A warpgroup instruction's n may grow up to `maxN`. Fragments that skip a
  /// bit of N or K take several instructions to cover it.
  int m, n, k, maxN;
  Fragment a, b, c;
  /// The bases of the warps that work together. If there are any, the instruction is asynchronous
  /// and reads B, and A unless that is in registers, from shared memory.
  llvm::SmallVector<DotBits> groupWarps;
  /// Whether an operand in shared memory may be adjacent along M or N, and not only along K.
  bool readsTransposed = false;
  /// The accumulator, and A unless that is in shared memory, lie in tensor memory. The fragments
  /// and the warps are then those in which threads fetch and store them.
  bool usesTensorMemory = false;
  /// The lanes that hold the scales of A and of B, unless those are in tensor memory too.
  std::array<llvm::SmallVector<DotBits>, 2> scaleLanes;
  /// `Mx8` gives an element of four bits a whole byte: after each run of so many bytes of pairs, as
  /// many are passed over.
  int packedRun = 0;

  bool isGroup() const { return !groupWarps.empty(); }
};

/// A unit that moves boxes between an array in global memory and a `panelLayout`.
struct Tma {
  int maxRank, maxBox;
  /// Of the array's address, its strides and each box's first element; and of a box in its buffer.
  int globalAlignment, sharedAlignment;
};

/// Where a thread's asynchronous copy may land in shared memory.
enum class AsyncCopies : uint8_t { None, Anywhere, AfterPreviousLane };

/// The buffers of a core that has no threads, in bytes. Its vector unit works in `sharedBytes`.
struct MatrixBuffers {
  /// Where operands wait, where each of the two is read from, and where the accumulator lies.
  int64_t staging, operand, accumulator;
};

struct Chip {
  llvm::StringRef name;
  /// The back end's own numbers for the generation and for the least instruction set that has it.
  int generation, isaVersion;
  int64_t sharedBytes;
  /// Of those for one input, the better come first.
  std::vector<MatrixInstruction> matrixInstructions;
  /// In the family's usual card. A launch asks the device itself.
  int multiprocessors;
  int warpSize = 32;
  int maxThreads = 1024;
  /// Whether it has mbarriers, and numbered barriers for some of a block's warps.
  bool hasMbarriers = true, hasWarpRoles = true;
  /// Whether a kernel gets more warps than it asks for, if its accumulators would spill.
  bool addsWarps = true;
  /// The widest access of one thread, and the narrowest and the widest asynchronous copy.
  int vectorBytes = 16, minAsyncCopyBytes = 4, maxAsyncCopyBytes = 16;
  AsyncCopies asyncCopies = AsyncCopies::Anywhere;
  /// Whether an access can be a warp's base plus 32-bit offsets, with bounds in hardware.
  bool hasBufferAccesses = false;
  MatrixMoves matrixMoves = MatrixMoves::Rows;
  bool hasMatrixStores = false;
  /// Whether a word becomes an f32 on the arithmetic units, and not on the slow special ones.
  bool convertsWordsFast = false;
  /// Writes have the default banks.
  Banks readBanks;
  /// Whether matrix instructions can sum in f16, and one instruction can work on two f32.
  bool hasHalfAccumulators = true, hasPackedSingles = false;
  /// How many warps of a block run side by side before two must share a matrix unit by priority,
  /// or 0 if warps have no priorities.
  int matrixUnits = 0;
  /// One tick of the steady clock.
  int clockNanoseconds = 1;
  /// The widest atomic addition of floats.
  int vectorAtomicBytes = 4;
  std::optional<Tma> tma;
  /// The most blocks that can share a TMA load.
  int clusterBlocks = 1;
  /// Of one multiprocessor, and what each block there takes beyond the shared memory it asks for.
  int registers = 65536, reservedSharedBytes = 1024;

  /// Whether a block can cancel one that has not started, and so take its work.
  bool stealsWork = false;
  /// Of 32 bits in each of 128 lanes, on one multiprocessor.
  int tensorColumns = 0;
  std::optional<MatrixBuffers> matrixBuffers;
  /// What the vendor's tools call a chip whose own features Heddle uses, if not `name`.
  llvm::StringRef specificName;

  llvm::StringRef architecture() const { return specificName.empty() ? name : specificName; }
  /// The best one.
  const MatrixInstruction *findMatrixInstruction(MatrixInput input, bool group) const;
};

llvm::ArrayRef<Chip> allChips();
/// Takes a name with or without its feature suffix.
const Chip *findChip(llvm::StringRef name);

} // namespace heddle
