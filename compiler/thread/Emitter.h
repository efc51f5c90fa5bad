// The instructions that differ between vendors. All that decides which to emit, and on which
// registers, is shared.
#pragma once

#include "compiler/thread/ThreadBuilder.h"
#include "compiler/tile/ir/TensorMemory.h"

namespace heddle::thread {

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

/// A or B of one warpgroup MMA, or of one MMA in tensor memory.
struct MmaOperand {
  /// The fragment, if it is in registers.
  Registers words;
  /// Else its first element, in a buffer with a `panelLayout`.
  Address start;
  int64_t panelBytes = 0, bytesBetweenPanels = 0;
  /// Whether the panels run along M or N.
  bool transposed = false;
};

/// Warpgroup MMAs along K that add to one accumulator.
struct MmaChain {
  SmallVector<std::pair<MmaOperand, MmaOperand>> steps;
  Registers accumulator;
};

struct WarpgroupMma {
  tile::DotOp op;
  SmallVector<MmaChain, 2> chains;
  /// If it is there and false, the accumulators start from zero.
  Value accumulates;
};

/// One TMA instruction: a box, between its place in a buffer and its coordinates in a tensor map.
struct BoxCopy {
  Address shared;
  Value map;
  Registers coordinates;
  tile::Eviction eviction = tile::Eviction::Normal;
  /// For a multicast: a bit for each thread block that gets it.
  Value ranks;
  /// Whether each of its rows has a coordinate of its own, after that of the first column.
  bool picksRows = false;
};

/// One MMA, over 32 bytes of K.
struct TensorMmaCall {
  tile::TensorDotOp op;
  /// Of one thread block's accumulator.
  int64_t rows, columns;
  Address accumulator;
  /// A has only its `start` if it is in tensor memory.
  MmaOperand a, b;
  /// The first column of each operand's scales, and the first byte in that.
  SmallVector<Address, 2> scales;
  int scaleByte = 0;
  Value accumulates;
};

class TensorMemoryEmitter;

/// What every chip has. A null predicate is true. Data moves as the words of `ThreadBuilder::pack`.
///
/// An emitter also derives from each of the interfaces below whose instructions its vendor has.
class Emitter {
public:
  Emitter(ThreadBuilder &b, const Chip &chip) : b(b), chip(chip) {}
  virtual ~Emitter() = default;

  /// `pointer` plus a signed 32-bit count of `scale` bytes.
  virtual Value advanceWide(Value pointer, Value count, int scale) = 0;
  /// The same integer, in a way that keeps all that is computed from it at this place.
  virtual Value pin(Value value) = 0;
  /// Yields `fill` if the predicate is false.
  virtual Registers loadGlobal(Address from, Value predicate, ArrayRef<Value> fill,
                               MemoryHints hints) = 0;
  virtual void storeGlobal(Address to, Value predicate, ArrayRef<Value> words,
                           MemoryHints hints) = 0;
  /// Null if the chip cannot do it.
  virtual Value atomic(tile::AtomicOp op, Address at, Value predicate, Value value,
                       Value expected) = 0;
  /// Adds a vector of floats, each atomically. Yields nothing if the chip cannot do it.
  virtual Registers addVector(tile::AtomicOp op, Address at, Value predicate,
                              ArrayRef<Value> values) = 0;

  /// For all threads of the thread block.
  virtual void barrier() { gpu::BarrierOp::create(b); }
  virtual void synchronizeWarp() = 0;

  virtual Value shuffle(Shuffle kind, Value word, Value lane) = 0;
  /// Combines an i32 over the whole warp, or yields null if the chip has no instruction for that.
  virtual Value reduceInWarp(Operation *combiner, Value value) { return {}; }

  virtual Registers multiply(tile::DotOp op, ArrayRef<Value> aWords, ArrayRef<Value> bWords,
                             ArrayRef<Value> accumulator, ArrayRef<Scales> scales) = 0;

  /// Each converts two values, or yields nothing if the chip has no instruction for it.
  virtual Registers widenToHalf(ArrayRef<Value> pair, Type float8) = 0;
  virtual Registers narrowFromFloat(ArrayRef<Value> pair, Type to, bool towardZero) = 0;

  /// Null unless the vendor has any. `tile.open_tensor_memory` describes pairs of thread blocks.
  virtual TensorMemoryEmitter *tensorMemory(bool forPairs = false) { return nullptr; }

  ThreadBuilder &b;
  const Chip &chip;
};

/// The base of the interface to one family of instructions.
struct Family {
  virtual ~Family() = default;
};

/// `AsyncCopies::Anywhere`.
class AsyncCopyEmitter : public Family {
public:
  /// Does nothing unless `enabled`. `reads` is a predicate or a number of bytes, and zeros take the
  /// place of what is not read.
  virtual void startCopy(Address to, Address from, int bytes, Value reads, Value enabled,
                         MemoryHints hints) = 0;
  virtual void commitCopies() = 0;
  virtual void waitForCopies(int pending) = 0;
};

/// `AsyncCopies::AfterPreviousLane` and `MatrixMoves::Columns`.
class LdsEmitter : public Family {
public:
  /// `to` is the first lane's. Writes zeros unless `predicate`.
  virtual void startLaneCopy(Address to, Address from, int bytes, Value predicate,
                             MemoryHints hints) = 0;
  /// Waits for all but the latest `pending` of those instructions.
  virtual void waitForLaneCopies(int pending) = 0;
  virtual Registers loadColumn(Value row) = 0;
};

class MbarrierEmitter : public Family {
public:
  virtual void initMbarrier(Address mbarrier, int arrivals) = 0;
  virtual void invalidateMbarrier(Address mbarrier) = 0;
  /// Waits for the end of the phase with that parity.
  virtual void waitForMbarrier(Address mbarrier, Value parity) = 0;
  /// Arrives, and keeps the phase open until TMA has brought so many bytes.
  virtual void expectBytes(Address mbarrier, Value bytes) = 0;
  /// Arrives. With `rank`, at the same address in that thread block of the cluster.
  virtual void arrive(Address mbarrier, Value predicate = {}, Value rank = {}) = 0;
  virtual void arriveTimes(Address mbarrier, int count) = 0;
  /// As `tile.arrive_after_copies`.
  virtual void arriveAfterCopies(Address mbarrier, bool counts) = 0;
};

class TmaEmitter : public Family {
public:
  virtual void fenceAsync(bool global = false) = 0;
  virtual void prefetchMap(Value map) = 0;
  /// By a whole warp, the first of its role. `array` is the op's, at this level.
  virtual void writeMap(tile::WriteMapOp op, Value slot, Value draft, ValueRange array) = 0;
  virtual void startTmaLoad(const BoxCopy &box, Address mbarrier) = 0;
  virtual void startTmaStores(ArrayRef<BoxCopy> boxes, tile::AtomicKind kind) = 0;
  virtual void waitForTmaStores(bool written, int pending) = 0;
};

class ClusterEmitter : public Family {
public:
  virtual void clusterBarrier() = 0;
  /// The same place in the shared memory of the cluster's thread block of that rank, as an i32. It
  /// serves as the mbarrier of an arrival or of a TMA load.
  virtual Value addressInBlock(Value pointer, Value rank) = 0;
  virtual Value loadFromCluster(Value address, Type word) = 0;
  /// As `tile.cancel` and `tile.cancelled`.
  virtual void startCancel(Address answer, Address mbarrier, bool multicast) = 0;
  virtual Registers readCancelled(Address answer) = 0;
};

class RoleEmitter : public Family {
public:
  /// True in one lane of the warp.
  virtual Value electLane() = 0;
  virtual void setRegisters(int count, bool grows) = 0;
  /// A numbered barrier for some of the thread block's threads.
  virtual void namedBarrier(Value barrier, int threads, bool waits) = 0;
};

class PriorityEmitter : public Family {
public:
  /// Keeps the scheduler from moving instructions past this point, and may set the warp's priority.
  virtual void setPriority(std::optional<int> level) = 0;
  /// Keeps matrix instructions and accesses to shared memory on their sides of this point.
  virtual void orderMmas() = 0;
};

/// `MatrixMoves::Rows`.
class MatrixMoveEmitter : public Family {
public:
  virtual Registers loadMatrices(Value row, int count, bool transposed) = 0;
  virtual void storeMatrices(Value row, ArrayRef<Value> words, bool transposed) = 0;
};

class WarpgroupMmaEmitter : public Family {
public:
  /// Starts each dot's chains as one commit group, and updates their accumulators.
  virtual void startWarpgroupMmas(MutableArrayRef<WarpgroupMma> mmas) = 0;
  /// Returns the accumulators that the wait retires. `operands` are registers that their MMAs read.
  virtual Registers waitForMmas(ArrayRef<Value> accumulators, ArrayRef<Value> operands,
                                int pending) = 0;
};

/// An address in tensor memory is an i32.
class TensorMemoryEmitter : public Family {
public:
  /// One whole warp does both.
  virtual void allocate(Value word, int columns) = 0;
  virtual void deallocate(Value address, int columns) = 0;

  /// The words may be used at once. Their cells are in use until a wait.
  virtual Registers load(Address from, const TensorAccess &access) = 0;
  virtual void store(Address to, const TensorAccess &access, ArrayRef<Value> words) = 0;
  virtual void waitForLoads() = 0;
  virtual void waitForStores() = 0;
  /// Barriers and mbarriers order these instructions only between such fences.
  virtual void fenceBeforeSync() = 0;
  virtual void fenceAfterSync() = 0;

  // By one thread.

  virtual void startMma(const TensorMmaCall &mma) = 0;
  virtual void startCopy(Address to, Address from, const TensorTransfer &transfer) = 0;
  /// Arrives once all that the thread has started is done: in each thread block that has a bit in
  /// `ranks`, or in its own if that is null.
  virtual void arriveAfterMmas(Address mbarrier, Value ranks = {}) = 0;
};

/// Whether it does no arithmetic, and so takes any type.
bool onlyMoves(tile::AtomicOp op);
/// Whether its kind means anything for its type.
bool isAtomicDefined(tile::AtomicOp op);
/// `scopes` are the back end's names for those of `tile::Scope`.
Value atomicInLlvm(ThreadBuilder &b, tile::AtomicOp op, Value pointer, Value predicate, Value value,
                   Value expected, std::array<StringRef, 3> scopes);
/// Any kind but a load or a store. Returns what it finds.
Value updateInLlvm(ThreadBuilder &b, tile::AtomicKind kind, Value pointer, Value operand,
                   Value expected, LLVM::AtomicOrdering order, StringRef scope);

/// Replaces the module's tile kernels with a `gpu.module`. The names of the chips that the emitter
/// serves start with `prefix`.
using MakeEmitter = function_ref<std::unique_ptr<Emitter>(ThreadBuilder &, const Chip &)>;
LogicalResult lowerTiles(ModuleOp module, StringRef prefix, MakeEmitter makeEmitter);

} // namespace heddle::thread
