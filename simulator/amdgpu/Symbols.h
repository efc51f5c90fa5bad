// The functions, variables and source files of a module, each given a place when it is first named.
#pragma once

#include "simulator/amdgpu/Emitter.h"
#include "simulator/amdgpu/Source.h"

#include <llvm/ADT/UniqueVector.h>

namespace heddle::sim::amdgpu {

class Symbols {
public:
  Symbols(const Source &source, Program &program) : source(source), program(program) {}

  /// In `Program::functions`.
  uint32_t indexOf(const llvm::Function &function) { return functions.insert(&function) - 1; }
  Part addressOf(Emitter &emitter, const llvm::GlobalVariable &variable);
  SourcePlace placeOf(const llvm::DILocation *location);

  const Source &source;
  Program &program;
  /// Those named so far. A `UniqueVector` counts from 1.
  llvm::UniqueVector<const llvm::Function *> functions;

private:
  uint64_t allocate(Emitter &emitter, const llvm::GlobalVariable &variable);
  void initialize(Emitter &emitter, const llvm::Constant &value, std::byte *to);

  llvm::UniqueVector<const llvm::GlobalVariable *> inLds;
  std::map<const llvm::GlobalVariable *, uint64_t> addresses;
  llvm::UniqueVector<const llvm::DIFile *> files;
};

} // namespace heddle::sim::amdgpu
