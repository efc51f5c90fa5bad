#pragma once

#include "compiler/thread/Emitter.h"

namespace heddle::nvidia {

using thread::Address;
using thread::BoxCopy;
using thread::MemoryHints;
using thread::Registers;
using thread::ThreadBuilder;

/// The descriptor of a matrix in shared memory, with some further bits set.
Value describeMatrix(ThreadBuilder &b, const thread::GroupOperand &operand, uint64_t bits = 0);

/// Whether it comes from `addressInBlock`, and the state space that follows from that.
inline bool isInCluster(Address address) { return address.pointer.getType().isInteger(); }
inline std::string spaceOf(Address address) {
  return isInCluster(address) ? ".shared::cluster" : ".shared::cta";
}

class PtxEmitter final : public thread::Emitter,
                         public thread::AsyncCopyEmitter,
                         public thread::MbarrierEmitter,
                         public thread::TmaEmitter,
                         public thread::ClusterEmitter,
                         public thread::RoleEmitter,
                         public thread::MatrixMoveEmitter,
                         public thread::WarpgroupMmaEmitter {
public:
  explicit PtxEmitter(const Chip &chip) : chip(chip) {}

  // EmitMemory.cpp
  Value advanceWide(ThreadBuilder &b, Value pointer, Value count, int scale) const override;
  Value pin(ThreadBuilder &b, Value value) const override;
  Registers loadGlobal(ThreadBuilder &b, Address from, Value predicate, ArrayRef<Value> fill,
                       MemoryHints hints) const override;
  void storeGlobal(ThreadBuilder &b, Address to, Value predicate, ArrayRef<Value> words,
                   MemoryHints hints) const override;
  Value atomic(ThreadBuilder &b, tile::AtomicOp op, Address at, Value predicate, Value value,
               Value expected) const override;
  Registers addVector(ThreadBuilder &b, tile::AtomicOp op, Address at, Value predicate,
                      ArrayRef<Value> values) const override;
  void startCopy(ThreadBuilder &b, Address to, Address from, int bytes, Value reads, Value enabled,
                 MemoryHints hints) const override;
  void commitCopies(ThreadBuilder &b) const override;
  void waitForCopies(ThreadBuilder &b, int pending) const override;
  void fenceAsync(ThreadBuilder &b, bool global) const override;

  // EmitChannels.cpp
  void initMbarrier(ThreadBuilder &b, Address mbarrier, int arrivals) const override;
  void waitForMbarrier(ThreadBuilder &b, Address mbarrier, Value parity) const override;
  void expectBytes(ThreadBuilder &b, Address mbarrier, Value bytes) const override;
  void arrive(ThreadBuilder &b, Address mbarrier, Value predicate, Value block) const override;
  void prefetchMap(ThreadBuilder &b, Value map) const override;
  void startTmaLoad(ThreadBuilder &b, const BoxCopy &box, Address mbarrier,
                    bool multicast) const override;
  void startTmaStores(ThreadBuilder &b, ArrayRef<BoxCopy> boxes,
                      tile::AtomicKind kind) const override;
  void waitForTmaStores(ThreadBuilder &b, bool written, int pending) const override;
  void startCancel(ThreadBuilder &b, Address answer, Address mbarrier,
                   bool multicast) const override;
  Registers readCancelled(ThreadBuilder &b, Address answer) const override;
  Value electLane(ThreadBuilder &b) const override;
  void setRegisters(ThreadBuilder &b, int count, bool grows) const override;
  void synchronizeWarp(ThreadBuilder &b) const override;
  void namedBarrier(ThreadBuilder &b, Value barrier, int threads, bool waits) const override;
  void clusterBarrier(ThreadBuilder &b) const override;

  // EmitExplicit.cpp
  void invalidateMbarrier(ThreadBuilder &b, Address mbarrier) const override;
  void arriveTimes(ThreadBuilder &b, Address mbarrier, int count) const override;
  void arriveAfterCopies(ThreadBuilder &b, Address mbarrier, bool counts) const override;
  void writeMap(ThreadBuilder &b, tile::WriteMapOp op, Value slot, Value draft,
                ValueRange array) const override;
  Value addressInBlock(ThreadBuilder &b, Value pointer, Value rank) const override;
  Value loadFromCluster(ThreadBuilder &b, Value address, Type word) const override;

  // EmitCompute.cpp
  Value shuffle(ThreadBuilder &b, thread::Shuffle kind, Value word, Value lane) const override;
  Registers loadMatrices(ThreadBuilder &b, Value row, int count, bool transposed) const override;
  void storeMatrices(ThreadBuilder &b, Value row, ArrayRef<Value> words,
                     bool transposed) const override;
  Value reduceInWarp(ThreadBuilder &b, Operation *combiner, Value value) const override;
  Registers multiply(ThreadBuilder &b, tile::DotOp op, ArrayRef<Value> aWords,
                     ArrayRef<Value> bWords, ArrayRef<Value> accumulator,
                     ArrayRef<thread::Scales> scales) const override;
  void startWarpgroupMmas(ThreadBuilder &b,
                          MutableArrayRef<thread::WarpgroupMma> products) const override;
  Registers waitForMmas(ThreadBuilder &b, ArrayRef<Value> sums, ArrayRef<Value> factors,
                        int pending) const override;
  Registers widenToHalf(ThreadBuilder &b, ArrayRef<Value> pair, Type float8) const override;
  Registers narrowFromFloat(ThreadBuilder &b, ArrayRef<Value> pair, Type to,
                            bool towardZero) const override;

  // Tcgen05Emitter.cpp
  const thread::TensorMemoryEmitter *tensorMemory() const override;

private:
  /// For the second-level cache. Null for the normal one.
  static Value cachePolicy(ThreadBuilder &b, tile::Eviction eviction);
  const Chip &chip;
};

} // namespace heddle::nvidia
