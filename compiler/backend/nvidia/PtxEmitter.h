#pragma once

#include "compiler/backend/nvidia/InlinePtx.h"
#include "compiler/thread/Emitter.h"

namespace heddle::nvidia {

using namespace thread; // NOLINT(google-build-using-namespace)

/// The descriptor of a matrix in shared memory, with some further bits set.
Value describeMatrix(ThreadBuilder &b, const MmaOperand &operand, uint64_t bits = 0);

class PtxEmitter final : public Emitter,
                         public AsyncCopyEmitter,
                         public MbarrierEmitter,
                         public TmaEmitter,
                         public ClusterEmitter,
                         public RoleEmitter,
                         public MatrixMoveEmitter,
                         public WarpgroupMmaEmitter {
public:
  using Emitter::Emitter;

  // EmitMemory.cpp
  Value advanceWide(Value pointer, Value count, int scale) override;
  Value pin(Value value) override;
  Registers loadGlobal(Address from, Value predicate, ArrayRef<Value> fill,
                       MemoryHints hints) override;
  void storeGlobal(Address to, Value predicate, ArrayRef<Value> words, MemoryHints hints) override;
  Value atomic(tile::AtomicOp op, Address at, Value predicate, Value value,
               Value expected) override;
  Registers addVector(tile::AtomicOp op, Address at, Value predicate,
                      ArrayRef<Value> values) override;
  void startCopy(Address to, Address from, int bytes, Value reads, Value enabled,
                 MemoryHints hints) override;
  void commitCopies() override;
  void waitForCopies(int pending) override;
  void fenceAsync(bool global) override;

  // EmitChannels.cpp
  void initMbarrier(Address mbarrier, int arrivals) override;
  void waitForMbarrier(Address mbarrier, Value parity) override;
  void expectBytes(Address mbarrier, Value bytes) override;
  void arrive(Address mbarrier, Value predicate, Value rank) override;
  void prefetchMap(Value map) override;
  void startTmaLoad(const BoxCopy &box, Address mbarrier) override;
  void startTmaStores(ArrayRef<BoxCopy> boxes, tile::AtomicKind kind) override;
  void waitForTmaStores(bool written, int pending) override;
  void startCancel(Address answer, Address mbarrier, bool multicast) override;
  Registers readCancelled(Address answer) override;
  Value electLane() override;
  void setRegisters(int count, bool grows) override;
  void synchronizeWarp() override;
  void namedBarrier(Value barrier, int threads, bool waits) override;
  void clusterBarrier() override;
  void invalidateMbarrier(Address mbarrier) override;
  void arriveTimes(Address mbarrier, int count) override;
  void arriveAfterCopies(Address mbarrier, bool counts) override;
  void writeMap(tile::WriteMapOp op, Value slot, Value draft, ValueRange array) override;
  Value addressInBlock(Value pointer, Value rank) override;
  Value loadFromCluster(Value address, Type word) override;

  // EmitCompute.cpp
  Value shuffle(Shuffle kind, Value word, Value lane) override;
  Registers loadMatrices(Value row, int count, bool transposed) override;
  void storeMatrices(Value row, ArrayRef<Value> words, bool transposed) override;
  Value reduceInWarp(Operation *combiner, Value value) override;
  Registers multiply(tile::DotOp op, ArrayRef<Value> aWords, ArrayRef<Value> bWords,
                     ArrayRef<Value> accumulator, ArrayRef<Scales> scales) override;
  void startWarpgroupMmas(MutableArrayRef<WarpgroupMma> mmas) override;
  Registers waitForMmas(ArrayRef<Value> accumulators, ArrayRef<Value> operands,
                        int pending) override;
  Registers widenToHalf(ArrayRef<Value> pair, Type float8) override;
  Registers narrowFromFloat(ArrayRef<Value> pair, Type to, bool towardZero) override;

  // Tcgen05Emitter.cpp
  TensorMemoryEmitter *tensorMemory(bool forPairs) override;

private:
  std::array<std::unique_ptr<TensorMemoryEmitter>, 2> tcgen05;
};

} // namespace heddle::nvidia
