// Translates one LLVM function. Its parts are in three files: Translator.cpp has blocks, branches
// and calls; Values.cpp has types, constants and vectors; Accesses.cpp has addresses and memory.
#pragma once

#include "simulator/amdgpu/Pointer.h"
#include "simulator/amdgpu/Symbols.h"

#include <llvm/ADT/StringExtras.h>
#include <llvm/IR/Instructions.h>
#include <llvm/IR/Operator.h>

namespace heddle::sim::amdgpu {

/// Arithmetic and comparisons on integers of more than 64 bits, which is slow.
Value emitWideInteger(Emitter &emitter, const llvm::Operator &source, const Operation &operation);

class Translator {
public:
  Translator(Symbols &symbols, const llvm::Function &source, Function &function);
  void run();

private:
  void takeArguments();
  /// An instruction or a constant expression.
  Value translate(const llvm::Operator &op);
  Value byName(const llvm::Operator &op, std::string_view name);
  Operation operationOf(const llvm::User &user);
  Value call(const llvm::CallInst &call);
  Value inlineAssembly(const llvm::CallInst &call);
  void leaveBlock(const llvm::Instruction &terminator);
  void takeEdge(const llvm::BasicBlock &from, const llvm::BasicBlock &to);
  /// To a label: the number of a block, or one of `newLabel`.
  Instruction &jump(uint32_t label);
  uint32_t newLabel();

  Shape shapeOf(llvm::Type *type);
  Value valueOf(const llvm::Value *value);
  Value constant(const llvm::Constant &value);
  Value element(const llvm::Operator &op);
  Value shuffle(const llvm::ShuffleVectorInst &op);
  /// The first part of a member of an aggregate.
  size_t offsetOf(llvm::Type *type, llvm::ArrayRef<unsigned> indices);

  Value offsetPointer(const llvm::GEPOperator &op);
  Pointer pointerOf(const llvm::Value *value);
  checks::Semantics semanticsOf(llvm::AtomicOrdering ordering, llvm::SyncScope::ID scope,
                                bool isVolatile = false);
  Value load(const Pointer &pointer, llvm::Type *type, const Manner &manner);
  /// Calls `visit` for each scalar or vector in an aggregate.
  void forEachMember(llvm::Type *type, const Pointer &pointer, Manner manner,
                     llvm::function_ref<void(llvm::Type *, const Pointer &, const Manner &)> visit);
  /// Nothing if it is no access to memory.
  std::optional<Value> access(const llvm::Instruction &instruction);
  void fillOrCopy(const llvm::CallInst &call);

  Symbols &symbols;
  const llvm::Function &source;
  const llvm::DataLayout &layout;
  Emitter emitter;
  llvm::DenseMap<const llvm::Value *, Value> values;
  llvm::DenseMap<const llvm::BasicBlock *, uint32_t> blockLabels;
  /// Where each label is in the code.
  std::vector<uint32_t> labels;
  uint32_t endLabel = 0;
  Value results;
};

} // namespace heddle::sim::amdgpu
