// The instructions that differ between vendors. All that decides which to emit, and on which
// registers, is shared.
#pragma once

#include "compiler/thread/ThreadBuilder.h"

namespace heddle::tile {
class WriteMapOp;
} // namespace heddle::tile

namespace heddle::thread {

class TensorMemoryEmitter;

struct MemoryHints {
  tile::Caching caching = tile::Caching::Normal;
  tile::Eviction eviction = tile::Eviction::Normal;
  bool isVolatile = false;
  /// Whether a copy tells the second-level cache what to keep, and to fetch whole lines.
  bool advises = false;
};

enum class Shuffle : uint8_t { Index, Xor, Up, Down };

/// The word that holds an operand's scales for one instruction, and the first of them in it.
struct Scales {
  Value word;
  int byte;
};

/// A or B of one group instruction.
struct GroupOperand {
  /// The fragment, if it is in registers.
  Registers words;
  /// Else its first element, in a buffer with a `panelLayout`.
  Address start;
  int64_t panelBytes = 0, bytesBetweenPanels = 0;
  /// Whether the panels run along M or N.
  bool transposed = false;
};

/// A sum of group instructions that share an accumulator.
struct GroupChain {
  SmallVector<std::pair<GroupOperand, GroupOperand>> steps;
  Registers accumulator;
};

struct WarpgroupMma {
  tile::DotOp op;
  SmallVector<GroupChain, 2> chains;
  /// If it is there and false, the sums start from zero.
  Value accumulates;
};

/// One box, between its place in a buffer and its coordinates in a tensor map.
struct BoxCopy {
  Address shared;
  Value map;
  Registers coordinates;
  tile::Eviction eviction = tile::Eviction::Normal;
  /// For a multicast: a bit for each block that gets it.
  Value ranks;
  /// Whether each of its rows has a coordinate of its own, after that of the first column.
  bool picksRows = false;
};

/// What every chip has. A null predicate is true. Data moves as the words of `ThreadBuilder::pack`.
///
/// An emitter also derives from each of the interfaces below whose instructions its vendor has. The
/// passes ask the chip first, but a user's own ops may not have. Their error names the `feature`.
class Emitter {
public:
  virtual ~Emitter() = default;

  /// `pointer` plus a signed 32-bit count of `scale` bytes.
  virtual Value advanceWide(ThreadBuilder &b, Value pointer, Value count, int scale) const = 0;
  /// The same integer, in a way that keeps all that is computed from it at this place.
  virtual Value pin(ThreadBuilder &b, Value value) const = 0;
  /// Yields `fill` if the predicate is false.
  virtual Registers loadGlobal(ThreadBuilder &b, Address from, Value predicate,
                               ArrayRef<Value> fill, MemoryHints hints) const = 0;
  virtual void storeGlobal(ThreadBuilder &b, Address to, Value predicate, ArrayRef<Value> words,
                           MemoryHints hints) const = 0;
  /// Null if the chip cannot do it.
  virtual Value atomic(ThreadBuilder &b, tile::AtomicOp op, Address at, Value predicate,
                       Value value, Value expected) const = 0;
  /// Adds a vector of floats, each atomically. Yields nothing if the chip cannot do it.
  virtual Registers addVector(ThreadBuilder &b, tile::AtomicOp op, Address at, Value predicate,
                              ArrayRef<Value> values) const = 0;

  /// All of the block's threads meet.
  virtual void barrier(ThreadBuilder &b) const { gpu::BarrierOp::create(b); }
  virtual void synchronizeWarp(ThreadBuilder &b) const = 0;

  virtual Value shuffle(ThreadBuilder &b, Shuffle kind, Value word, Value lane) const = 0;
  /// Combines an i32 over the whole warp, or yields null if the chip has no instruction for that.
  virtual Value reduceInWarp(ThreadBuilder &b, Operation *combiner, Value value) const = 0;

  virtual Registers multiply(ThreadBuilder &b, tile::DotOp op, ArrayRef<Value> aWords,
                             ArrayRef<Value> bWords, ArrayRef<Value> accumulator,
                             ArrayRef<Scales> scales) const = 0;

  /// Each converts two values, or yields nothing if the chip has no instruction for it.
  virtual Registers widenToHalf(ThreadBuilder &b, ArrayRef<Value> pair, Type float8) const = 0;
  virtual Registers narrowFromFloat(ThreadBuilder &b, ArrayRef<Value> pair, Type to,
                                    bool towardZero) const = 0;

  virtual const TensorMemoryEmitter *tensorMemory() const { return nullptr; }
};

/// `AsyncCopies::Anywhere`.
class AsyncCopyEmitter {
public:
  static constexpr StringLiteral feature = "cp.async";
  virtual ~AsyncCopyEmitter() = default;

  /// Does nothing unless `enabled`. `reads` is a predicate or a number of bytes, and zeros take the
  /// place of what is not read.
  virtual void startCopy(ThreadBuilder &b, Address to, Address from, int bytes, Value reads,
                         Value enabled, MemoryHints hints) const = 0;
  virtual void commitCopies(ThreadBuilder &b) const = 0;
  virtual void waitForCopies(ThreadBuilder &b, int pending) const = 0;
};

/// `AsyncCopies::AfterPreviousLane` and `MatrixMoves::Columns`.
class LdsEmitter {
public:
  static constexpr StringLiteral feature = "direct or transposing loads of LDS";
  virtual ~LdsEmitter() = default;

  /// `to` is the first lane's. Writes zeros unless `predicate`.
  virtual void startLaneCopy(ThreadBuilder &b, Address to, Address from, int bytes, Value predicate,
                             MemoryHints hints) const = 0;
  /// Waits for all but the latest `pending` of those instructions.
  virtual void waitForLaneCopies(ThreadBuilder &b, int pending) const = 0;
  virtual Registers loadColumn(ThreadBuilder &b, Value row) const = 0;
};

class MbarrierEmitter {
public:
  static constexpr StringLiteral feature = "mbarriers";
  virtual ~MbarrierEmitter() = default;

  virtual void initMbarrier(ThreadBuilder &b, Address mbarrier, int arrivals) const = 0;
  virtual void invalidateMbarrier(ThreadBuilder &b, Address mbarrier) const = 0;
  /// Waits for the end of the phase with that parity.
  virtual void waitForMbarrier(ThreadBuilder &b, Address mbarrier, Value parity) const = 0;
  /// Arrives, and keeps the phase open until TMA has brought so many bytes.
  virtual void expectBytes(ThreadBuilder &b, Address mbarrier, Value bytes) const = 0;
  /// Arrives. With `block`, at the same address in the cluster's block of that rank.
  virtual void arrive(ThreadBuilder &b, Address mbarrier, Value predicate, Value block) const = 0;
  virtual void arriveTimes(ThreadBuilder &b, Address mbarrier, int count) const = 0;
  /// As `tile.arrive_after_copies`.
  virtual void arriveAfterCopies(ThreadBuilder &b, Address mbarrier, bool counts) const = 0;
};

class TmaEmitter {
public:
  static constexpr StringLiteral feature = "TMA";
  virtual ~TmaEmitter() = default;

  virtual void fenceAsync(ThreadBuilder &b, bool global = false) const = 0;
  virtual void prefetchMap(ThreadBuilder &b, Value map) const = 0;
  /// By a whole warp, the first of its role. `array` is the op's, at this level.
  virtual void writeMap(ThreadBuilder &b, tile::WriteMapOp op, Value slot, Value draft,
                        ValueRange array) const = 0;
  virtual void startTmaLoad(ThreadBuilder &b, const BoxCopy &box, Address mbarrier,
                            bool multicast) const = 0;
  virtual void startTmaStores(ThreadBuilder &b, ArrayRef<BoxCopy> boxes,
                              tile::AtomicKind kind) const = 0;
  virtual void waitForTmaStores(ThreadBuilder &b, bool written, int pending) const = 0;
};

class ClusterEmitter {
public:
  static constexpr StringLiteral feature = "clusters";
  virtual ~ClusterEmitter() = default;

  virtual void clusterBarrier(ThreadBuilder &b) const = 0;
  /// The same place in the shared memory of the cluster's block of that rank, as an i32. It serves
  /// as the mbarrier of an arrival or of a TMA load.
  virtual Value addressInBlock(ThreadBuilder &b, Value pointer, Value rank) const = 0;
  virtual Value loadFromCluster(ThreadBuilder &b, Value address, Type word) const = 0;
  /// As `tile.cancel` and `tile.cancelled`.
  virtual void startCancel(ThreadBuilder &b, Address answer, Address mbarrier,
                           bool multicast) const = 0;
  virtual Registers readCancelled(ThreadBuilder &b, Address answer) const = 0;
};

class RoleEmitter {
public:
  static constexpr StringLiteral feature = "specialised warps";
  virtual ~RoleEmitter() = default;

  /// True in one lane of the warp.
  virtual Value electLane(ThreadBuilder &b) const = 0;
  virtual void setRegisters(ThreadBuilder &b, int count, bool grows) const = 0;
  /// A numbered barrier for some of the block's threads.
  virtual void namedBarrier(ThreadBuilder &b, Value barrier, int threads, bool waits) const = 0;
};

class PriorityEmitter {
public:
  static constexpr StringLiteral feature = "priorities";
  virtual ~PriorityEmitter() = default;

  /// Keeps the scheduler from moving instructions past this point, and may set the warp's priority.
  virtual void setPriority(ThreadBuilder &b, std::optional<int> level) const = 0;
  /// Keeps matrix instructions and accesses to shared memory on their sides of this point.
  virtual void orderMmas(ThreadBuilder &b) const = 0;
};

/// `MatrixMoves::Rows`.
class MatrixMoveEmitter {
public:
  static constexpr StringLiteral feature = "ldmatrix and stmatrix";
  virtual ~MatrixMoveEmitter() = default;

  virtual Registers loadMatrices(ThreadBuilder &b, Value row, int count, bool transposed) const = 0;
  virtual void storeMatrices(ThreadBuilder &b, Value row, ArrayRef<Value> words,
                             bool transposed) const = 0;
};

class WarpgroupMmaEmitter {
public:
  static constexpr StringLiteral feature = "warpgroup MMAs";
  virtual ~WarpgroupMmaEmitter() = default;

  /// Starts each product's chains as one group, and updates their accumulators.
  virtual void startWarpgroupMmas(ThreadBuilder &b,
                                  MutableArrayRef<WarpgroupMma> products) const = 0;
  /// Returns the sums that the wait retires. `factors` are registers that their product read.
  virtual Registers waitForMmas(ThreadBuilder &b, ArrayRef<Value> sums, ArrayRef<Value> factors,
                                int pending) const = 0;
};

/// Replaces the module's tile kernels with a `gpu.module`.
LogicalResult lowerTiles(ModuleOp module, const Emitter &emitter);

} // namespace heddle::thread
