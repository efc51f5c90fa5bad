// The steps in LLVM that every back end takes.
#pragma once

#include "compiler/backend/Backend.h"

#include "llvm/IR/Module.h"
#include "llvm/Target/TargetMachine.h"

namespace heddle::backend {

/// Code from tiles is already unrolled and vectorised, and needs only these passes.
constexpr StringLiteral tilePipeline =
    "cgscc(inline,function(sroa,early-cse,instcombine<no-verify-fixpoint>,simplifycfg)),globaldce,"
    "function(loop-mssa(loop-rotate,licm),early-cse,instcombine<no-verify-fixpoint>,adce,"
    "simplifycfg)";

std::unique_ptr<llvm::TargetMachine> createMachine(StringRef triple, StringRef chip,
                                                   StringRef features);

/// Without a handler, LLVM ends the process at its first error.
void handleErrors(llvm::LLVMContext &context, std::function<void(const std::string &)> report);

/// Null after an error. The context's later errors are reported at the module.
std::unique_ptr<llvm::Module> translate(gpu::GPUModuleOp source, llvm::TargetMachine &machine,
                                        llvm::LLVMContext &context);

/// Whether it is called, and neither defined nor an intrinsic.
bool isUndefined(const llvm::Function &function);

/// A bitcode file. Its path is empty if it was not found.
struct Library {
  StringRef name, comesWith;
  std::string path;
};

/// Brings in each wanted function. One that is missing is reported where `source` declares it.
LogicalResult linkLibrary(llvm::Module &module, const Library &library,
                          function_ref<bool(const llvm::Function &)> isWanted,
                          gpu::GPUModuleOp source);

/// Brings in what the module needs of another.
LogicalResult linkNeeded(llvm::Module &module, std::unique_ptr<llvm::Module> library);

/// Applies what the options mean to every vendor, and makes all definitions internal but the
/// kernels. Returns those, under their names in the image.
SmallVector<llvm::Function *> prepareFunctions(llvm::Module &module, const CodeOptions &options);
void optimize(llvm::Module &module, llvm::TargetMachine &machine, StringRef pipeline);
std::string generateCode(llvm::Module &module, llvm::TargetMachine &machine,
                         llvm::CodeGenFileType kind);

} // namespace heddle::backend
