// The functions, variables and source files of a module, each given a place when it is first named.
#pragma once

#include "simulator/amdgpu/Emitter.h"
#include "simulator/amdgpu/Source.h"

#include <llvm/ADT/SetVector.h>
#include <llvm/ADT/UniqueVector.h>

namespace heddle::sim::amdgpu {

class Symbols {
public:
  Symbols(const Source &source, Program &program) : source(source), program(program) {}

  /// In `Program::functions`.
  uint32_t indexOf(const llvm::Function &function);
  const std::vector<const llvm::Function *> &functions() const { return reached; }
  void noteUse(const llvm::Function &user, const llvm::GlobalObject &used);

  Part addressOf(Emitter &emitter, const llvm::GlobalVariable &variable);
  /// Gives addresses to the LDS variables that the kernel reaches. Those of no size come last, all
  /// at the start of the dynamic part.
  void layOutLds(Kernel &kernel) const;

  SourcePlace placeOf(const llvm::DILocation *location);

  const Source &source;
  Program &program;

private:
  uint64_t allocate(Emitter &emitter, const llvm::GlobalVariable &variable);
  void initialize(Emitter &emitter, const llvm::Constant &value, std::byte *to);

  std::vector<const llvm::Function *> reached;
  std::map<const llvm::GlobalObject *, llvm::SetVector<const llvm::GlobalObject *>> uses;
  llvm::UniqueVector<const llvm::GlobalVariable *> inLds;
  std::map<const llvm::GlobalVariable *, uint64_t> addresses;
  llvm::UniqueVector<const llvm::DIFile *> files;
};

} // namespace heddle::sim::amdgpu
