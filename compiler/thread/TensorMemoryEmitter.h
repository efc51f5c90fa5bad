// The instructions of a chip with tensor memory. An address there is an i32.
#pragma once

#include "compiler/thread/Emitter.h"
#include "compiler/tile/ir/TensorMemory.h"

namespace heddle::thread {

/// One MMA, over 32 bytes of K.
struct TensorMmaCall {
  tile::TensorDotOp op;
  /// Of one block's accumulator.
  int64_t rows, columns;
  Address accumulator;
  /// A has only its `start` if it is in tensor memory.
  GroupOperand a, b;
  /// The first column of each operand's scales, and the first byte in that.
  SmallVector<Address, 2> scales;
  int scaleByte = 0;
  Value accumulates;
};

class TensorMemoryEmitter {
public:
  virtual ~TensorMemoryEmitter() = default;

  /// The same instructions for a pair of blocks, as `tile.open_tensor_memory` describes it.
  virtual const TensorMemoryEmitter &forPairs() const = 0;

  /// By one whole warp, and the same for both.
  virtual void allocate(ThreadBuilder &b, Value word, int columns) const = 0;
  virtual void deallocate(ThreadBuilder &b, Value address, int columns) const = 0;

  /// The words may be used at once. Their cells are in use until a wait.
  virtual Registers load(ThreadBuilder &b, Address from, const TensorAccess &access) const = 0;
  virtual void store(ThreadBuilder &b, Address to, const TensorAccess &access,
                     ArrayRef<Value> words) const = 0;
  virtual void waitForLoads(ThreadBuilder &b) const = 0;
  virtual void waitForStores(ThreadBuilder &b) const = 0;
  /// Barriers and mbarriers order these instructions only between such fences.
  virtual void fenceBeforeSync(ThreadBuilder &b) const = 0;
  virtual void fenceAfterSync(ThreadBuilder &b) const = 0;

  // By one thread.

  virtual void startMma(ThreadBuilder &b, const TensorMmaCall &product) const = 0;
  virtual void startCopy(ThreadBuilder &b, Address to, Address from,
                         const TensorTransfer &transfer) const = 0;
  /// Arrives once all that the thread has started is done. `block` is as for
  /// `MbarrierEmitter::mbarrier`.
  virtual void arriveAfterMmas(ThreadBuilder &b, Address mbarrier, Value block) const = 0;
  /// The same, in each block that has a bit in `ranks`, or in its own if that is null.
  virtual void arriveInBlocksAfterMmas(ThreadBuilder &b, Address mbarrier, Value ranks) const = 0;
};

} // namespace heddle::thread
