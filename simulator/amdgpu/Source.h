// A file of LLVM IR, read and verified by LLVM.
#pragma once

#include "simulator/amdgpu/Chip.h"

#include <llvm/AsmParser/AsmParserContext.h>
#include <llvm/IR/Module.h>

namespace heddle::sim::amdgpu {

/// Rewrites what later versions of LLVM spell differently, and keeps every line where it is.
std::string respell(std::string_view text);

class Source {
public:
  /// Throws an Error if it refuses the image.
  explicit Source(const runtime::CodeImage &image);

  llvm::Module &module() { return parsed; }
  const llvm::DataLayout &layout() const { return parsed.getDataLayout(); }
  const Chip &chip() const { return *target; }
  std::vector<const llvm::Function *> kernels() const;
  std::vector<Kernel::Parameter> parametersOf(const llvm::Function &kernel) const;

  Position positionOf(const llvm::Function &function) const;
  /// Nothing for an instruction that LLVM has put in place of an outdated one.
  std::optional<Position> positionOf(const llvm::Instruction &instruction) const;

private:
  void parse(std::string_view text);
  void chooseChip(std::string_view requested);

  std::string_view name;
  llvm::LLVMContext context;
  llvm::Module parsed;
  llvm::AsmParserContext places;
  const Chip *target = nullptr;
};

} // namespace heddle::sim::amdgpu
