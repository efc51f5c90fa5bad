// From a tile kernel to the code of one of its threads. Each tile becomes that thread's registers.
#pragma once

#include "compiler/thread/Emitter.h"
#include "compiler/tile/analysis/Alignment.h"
#include "compiler/tile/ir/Kernel.h"

namespace heddle::thread {

/// What an op needs and the chip does not have. It becomes an error at that op.
struct Missing {
  StringRef what;
};

class Lowering {
public:
  Lowering(func::FuncOp source, gpu::GPUFuncOp target, const Emitter &emitter);

  const Registers &operator[](Value value) const { return registers.at(value); }
  Value scalar(Value value) const { return value ? (*this)[value].front() : Value(); }
  /// The register that holds an element. Null for an absent operand.
  Value element(Value tile, Bits element) const;
  void define(Value value, Registers values) { registers[value] = std::move(values); }
  /// Defines each register of a tile from the element that it holds in thread 0.
  void define(Value tile, function_ref<Value(Bits)> element);

  /// Lowers a block's ops, all but the terminator, and returns the terminator's operands.
  Registers lowerBlock(Block &block, ValueRange arguments);
  void lowerOps(Block &block);
  /// Moves a value of any type between lanes.
  Value shuffle(Shuffle kind, Value value, Value lane);
  /// The thread's number, in a way that shows it to be the same throughout a warp.
  Value warpUniformThreadId();
  /// All threads of the current role meet.
  void barrier();
  /// Builds code for `warps` other warps, whose threads have these numbers and this barrier.
  void asTeam(Value threadId, int warps, int barrier, function_ref<void()> body);
  /// Builds code for the thread that acts for the others, which all must come here.
  void asLeader(function_ref<void()> body);

  /// These throw `Missing` if the chip has no such instructions.
  template <typename Interface>
  const Interface &as() const {
    if (const auto *found = dynamic_cast<const Interface *>(&emitter))
      return *found;
    throw Missing{Interface::feature};
  }
  const TensorMemoryEmitter &tensorMemory() const;

  /// Reports an error. Lowering stops after the current op, which need not define its results.
  InFlightDiagnostic refuse(Operation *op);
  bool hasFailed() const { return refused; }

  ThreadBuilder b;
  const Emitter &emitter;
  const Chip &chip;
  const tile::AlignmentAnalysis alignment;
  const func::FuncOp source;
  /// Who runs the code that is being built.
  enum : uint8_t { Everyone, Alone, Team } role = Everyone;

private:
  void lower(Operation *op);
  void lowerControlFlow(Operation *op);
  Registers flatten(ValueRange values);
  void defineAll(ValueRange values, ValueRange flat);

  /// Its values keep their addresses as it grows.
  struct ByAddress {
    bool operator()(Value x, Value y) const { return x.getImpl() < y.getImpl(); }
  };
  std::map<Value, Registers, ByAddress> registers;
  Value uniformThread;
  /// Who meets at a barrier, unless that is everyone.
  struct Members {
    int warps, barrier;
  } team;
  bool refused = false;
};

/// Each lowers one family of ops, and returns false for any other.
bool lowerValueOp(Lowering &lowering, Operation *op);
bool lowerElementwise(Lowering &lowering, Operation *op);
bool lowerGlobalAccess(Lowering &lowering, Operation *op);
bool lowerCopyOp(Lowering &lowering, Operation *op);
bool lowerSharedAccess(Lowering &lowering, Operation *op);
bool lowerChannelOp(Lowering &lowering, Operation *op);
bool lowerTensorMemoryOp(Lowering &lowering, Operation *op);
bool lowerExplicitOp(Lowering &lowering, Operation *op);
/// Returns false for a select that is not worth a branch.
bool lowerMasking(Lowering &lowering, arith::SelectOp op);
void lowerConversion(Lowering &lowering, tile::ConvertLayoutOp op);
void lowerReduce(Lowering &lowering, tile::ReduceOp op);
void lowerScan(Lowering &lowering, tile::ScanOp op);
void lowerPrint(Lowering &lowering, tile::PrintOp op);
void lowerDot(Lowering &lowering, tile::DotOp op);
void lowerDotWait(Lowering &lowering, tile::DotWaitOp op);

/// The dynamic shared memory of a `gpu.module`.
constexpr StringLiteral sharedSymbol = "heddle_shared";

} // namespace heddle::thread
