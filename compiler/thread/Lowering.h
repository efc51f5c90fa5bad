// From a tile kernel to the code of one of its threads. Each tile becomes that thread's registers.
#pragma once

#include "compiler/thread/Emitter.h"
#include "compiler/tile/analysis/Alignment.h"

#include <unordered_map>

namespace heddle::thread {

class Lowering {
public:
  Lowering(func::FuncOp source, Emitter &emitter);

  const Registers &operator[](Value value) const { return registers.at(value.getImpl()); }
  Value scalar(Value value) const { return value ? (*this)[value].front() : Value(); }
  /// The register that holds an element. Null for an absent operand.
  Value element(Value tile, Bits element) const;
  /// Those that hold `first | step`, for each step.
  Registers elements(Value tile, ArrayRef<Bits> steps, Bits first = 0) const;
  void define(Value value, Registers values) { registers[value.getImpl()] = std::move(values); }
  /// Defines each register of a tile from the element that it holds in thread 0.
  void define(Value tile, function_ref<Value(Bits)> element);
  void defineEach(ValueRange values, ArrayRef<Registers> each);
  /// Shares out one list among the values. It has 16-bit elements in pairs, as control flow does.
  void defineAll(ValueRange values, ValueRange flat);

  /// Lowers an MLIR block's ops, all but the terminator, and returns the terminator's operands.
  Registers lowerBlock(Block &block, ValueRange arguments);
  void lowerOps(Block &block);
  /// Moves a value of any type between lanes.
  Value shuffle(Shuffle kind, Value value, Value lane);
  /// The thread's number, in a way that shows it to be the same throughout a warp.
  Value warpUniformThreadId();
  /// A barrier for all threads of the current role.
  void barrier();
  /// Builds code for `warps` other warps, whose threads have these numbers and this barrier.
  void asTeam(Value threadId, int warps, int barrier, function_ref<void()> body);
  /// Builds code for the thread that acts for the others, which all must come here.
  void asLeader(function_ref<void()> body);
  /// Builds code for the role's first warp.
  void asFirstWarp(function_ref<void()> body);

  /// Ops that need a family which the emitter lacks are refused before any is lowered.
  template <std::derived_from<Family> Interface>
  Interface &as() const {
    auto *family = dynamic_cast<Interface *>(&emitter);
    assert(family && "neither the chip nor `missingFeature` ruled this family out");
    return *family;
  }

  /// Calls the handler that takes this class of op, and returns whether there is one. Each is a
  /// function of the lowering and the op, or a lambda of the op.
  template <typename... Handlers>
  bool dispatch(Operation *op, Handlers... handlers) {
    return (handle(op, handlers) || ...);
  }

  /// Reports the first error. Lowering stops after the current op, which need not define its
  /// results.
  template <typename... Parts>
  void refuse(Operation *op, Parts... message) {
    if (!std::exchange(refused, true))
      op->emitOpError().append(message...);
  }
  bool hasFailed() const { return refused; }

  ThreadBuilder &b;
  Emitter &emitter;
  const Chip &chip;
  const tile::AlignmentAnalysis alignment;
  const func::FuncOp source;
  /// Who runs the code that is being built.
  enum : uint8_t { Everyone, Alone, Team } role = Everyone;

private:
  template <typename Op>
  bool handle(Operation *op, void (*handler)(Lowering &, Op)) {
    return handle(op, [&](Op typed) { handler(*this, typed); });
  }
  template <typename Lambda>
  bool handle(Operation *op, Lambda handler) {
    auto typed = dyn_cast<typename llvm::function_traits<Lambda>::template arg_t<0>>(op);
    if (typed)
      handler(typed);
    return bool(typed);
  }
  void lower(Operation *op);
  void lowerControlFlow(Operation *op);
  Registers flatten(ValueRange values);

  /// Unlike in a `DenseMap`, its entries keep their addresses as it grows.
  std::unordered_map<void *, Registers> registers;
  Value uniformThread;
  /// Who takes part in a barrier, unless that is everyone.
  struct Members {
    int warps, barrier;
  } team;
  bool refused = false;
};

/// Each lowers one family of ops, and returns false for any other.
bool lowerValueOp(Lowering &lowering, Operation *op);
bool lowerGlobalAccess(Lowering &lowering, Operation *op);
bool lowerCopyOp(Lowering &lowering, Operation *op);
bool lowerSharedAccess(Lowering &lowering, Operation *op);
bool lowerChannelOp(Lowering &lowering, Operation *op);
bool lowerTensorMemoryOp(Lowering &lowering, Operation *op);
bool lowerExplicitOp(Lowering &lowering, Operation *op);
bool lowerRoleOp(Lowering &lowering, Operation *op);
/// Returns false for an elementwise op that is no cast, or that `arith` can do as it is.
bool lowerCast(Lowering &lowering, Operation *op);
/// Refuses an op that is not elementwise.
void lowerElementwise(Lowering &lowering, Operation *op);
/// Returns false for a select that is not worth a branch.
bool lowerMasking(Lowering &lowering, arith::SelectOp op);
void lowerConversion(Lowering &lowering, tile::ConvertLayoutOp op);
void lowerReduce(Lowering &lowering, tile::ReduceOp op);
void lowerScan(Lowering &lowering, tile::ScanOp op);
void lowerPrint(Lowering &lowering, tile::PrintOp op);
void lowerDot(Lowering &lowering, tile::DotOp op);
void lowerDotWait(Lowering &lowering, tile::DotWaitOp op);
void lowerSharedIndex(Lowering &lowering, tile::SharedIndexOp op);
void lowerThreadCall(Lowering &lowering, tile::ThreadCallOp op);

/// The TMA instructions that move a buffer. Each box's first element is a multiple of the box. Of
/// rows that a tile picks, these are only the current warp's.
SmallVector<BoxCopy> boxesOf(Lowering &lowering, Value buffer, Value block,
                             tile::Eviction eviction);
/// The thread blocks that a `tile.multicast` names. Null for any other buffer.
Value ranksOf(Lowering &lowering, Value buffer);

/// Whether `lowerTensorMemoryOp` takes the op.
bool reachesTensorMemory(Operation *op);

/// The dynamic shared memory of a `gpu.module`.
constexpr StringLiteral sharedSymbol = "heddle_shared";

} // namespace heddle::thread
