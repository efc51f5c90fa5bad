// From a user's file to a bundle.
#pragma once

#include "host/targets/Target.h"
#include "runtime/Program.h"

namespace heddle::host {

/// The level at which to stop for `--emit kind`. A binary is assembled from the last.
Level levelToEmit(std::string_view kind);

/// Adds every target's assemblers and device libraries. Python knows where Triton is.
void addTools(Job &job, const std::string &tritonPackage = {});

/// Adds those, and what HEDDLE_DISABLE, HEDDLE_TUNING and HEDDLE_TIMEOUT say.
void addEnvironment(Job &job, const std::string &tritonPackage = {});

/// Changes when one of the job's tools or libraries does.
std::string stampOfTools(const Job &job);

/// Throws the compiler's errors. If HEDDLE_DUMP is set, saves each level that was reached there.
CompileResult compileSource(Job job);

void throwIfFailed(const CompileResult &result);

/// Makes the result's `code` whole, with this text for its kernels.
void addImage(CompileResult &result, const Job &job, std::string text);

/// Both of the steps above.
CompileResult compileCode(const Job &job);

/// As `compileCode`, through the cache, which keeps no levels.
CompileResult compileCached(const Job &job);

/// The job that compiles one of the code's deferred kernels.
Job jobOfVariant(const runtime::TargetCode &code, const std::string &kernel);

/// A program that compiles each deferred kernel when a call first needs it. If it `explains`, or
/// HEDDLE_EXPLAIN is set, it then prints that kernel's explanation. `announce` gets the kernel's
/// name first, and may fail the call instead.
using Announce = std::function<Status(const std::string &kernel)>;
std::unique_ptr<runtime::Program> load(runtime::Device &device, runtime::Bundle bundle,
                                       bool explains = false, Announce announce = {});

/// A bundle that needs no compiler.
runtime::Bundle withEveryVariant(runtime::Bundle bundle);

/// Wraps PTX from any compiler. Its target is the one that the text names.
runtime::Bundle bundlePtx(const std::string &ptx, const std::string &fileName);
/// The same for AMDGPU LLVM IR, which needs `target` only if it names no chip.
runtime::Bundle bundleLlvmIr(const std::string &text, const std::string &fileName,
                             std::string_view target);

} // namespace heddle::host
