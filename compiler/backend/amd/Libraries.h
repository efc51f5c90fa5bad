// What AMD's steps in LLVM share: the machine, and the functions that a kernel may call without
// defining them.
#pragma once

#include "compiler/backend/Llvm.h"

namespace heddle::amd {

/// LLVM's description of a chip takes as long to build as a small kernel takes to compile. So a
/// thread borrows one, and when that pointer is destroyed, the next compilation gets it.
using Machine = std::unique_ptr<llvm::TargetMachine, void (*)(llvm::TargetMachine *)>;
Machine borrowMachine(StringRef chip);

/// Prints a string of so many bytes to standard error, and traps.
constexpr StringLiteral failureSymbol = "__heddle_fail";

llvm::BasicBlock *startBody(llvm::Function &declaration);

/// Defines libdevice's functions in terms of OCML's and of LLVM's own, where that can be done.
void defineLibdevice(llvm::Module &module);

/// Defines all but what needs the host, which the simulator provides for itself.
LogicalResult linkMath(llvm::Module &module, const DeviceLibraries &libraries, StringRef chip,
                       gpu::GPUModuleOp source);

/// Whether it is one of those that are left.
bool needsHost(const llvm::Function &function);
/// Defines them, and returns why it could not, or nothing.
std::string linkHostCalls(llvm::Module &module, const DeviceLibraries &libraries, StringRef chip);

} // namespace heddle::amd
