#pragma once

#include "compiler/thread/Emitter.h"

namespace heddle::amd {

using thread::Address;
using thread::MemoryHints;
using thread::Registers;
using thread::ThreadBuilder;

class AmdEmitter final : public thread::Emitter,
                         public thread::LdsEmitter,
                         public thread::PriorityEmitter {
public:
  explicit AmdEmitter(const Chip &chip) : chip(chip) {}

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
  void startLaneCopy(ThreadBuilder &b, Address to, Address from, int bytes, Value predicate,
                     MemoryHints hints) const override;
  void waitForLaneCopies(ThreadBuilder &b, int pending) const override;
  void barrier(ThreadBuilder &b) const override;
  void synchronizeWarp(ThreadBuilder &b) const override;
  Registers loadColumn(ThreadBuilder &b, Value row) const override;

  // EmitCompute.cpp
  Value shuffle(ThreadBuilder &b, thread::Shuffle kind, Value word, Value lane) const override;
  Value reduceInWarp(ThreadBuilder &b, Operation *combiner, Value value) const override;
  void setPriority(ThreadBuilder &b, std::optional<int> level) const override;
  void orderMmas(ThreadBuilder &b) const override;
  Registers multiply(ThreadBuilder &b, tile::DotOp op, ArrayRef<Value> aWords,
                     ArrayRef<Value> bWords, ArrayRef<Value> accumulator,
                     ArrayRef<thread::Scales> scales) const override;
  Registers widenToHalf(ThreadBuilder &b, ArrayRef<Value> pair, Type float8) const override;
  Registers narrowFromFloat(ThreadBuilder &b, ArrayRef<Value> pair, Type to,
                            bool towardZero) const override;

private:
  bool isCdna() const { return chip.warpSize == 64; }
  /// The last operands of a buffer instruction: a resource and two offsets.
  SmallVector<Value> bufferOperands(ThreadBuilder &b, Address at, Value predicate,
                                    int64_t maxImmediate) const;
  Value cacheBits(ThreadBuilder &b, MemoryHints hints) const;
  /// Null if only a permute through LDS's crossbar can do it.
  Value exchange(ThreadBuilder &b, Value word, int64_t distance) const;
  /// "fp8" or "bf8", or nothing unless the type is the chip's own.
  StringRef float8Name(Type type) const;
  const Chip &chip;
};

/// Calls `llvm.amdgcn.NAME`. A null type is none.
inline Value intrinsic(ThreadBuilder &b, const Twine &name, Type result, ValueRange operands) {
  StringAttr full = b.getStringAttr("llvm.amdgcn." + name);
  if (result)
    return LLVM::CallIntrinsicOp::create(b, result, full, operands).getResults();
  LLVM::CallIntrinsicOp::create(b, full, operands);
  return {};
}

} // namespace heddle::amd
