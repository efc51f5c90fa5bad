// From a user's file to a bundle.
#pragma once

#include "host/targets/Target.h"
#include "runtime/Program.h"

namespace heddle::host {

/// The level at which to stop for `--emit kind`. A binary is assembled from the last.
Level levelToEmit(std::string_view kind);

/// Adds every target's assemblers and device libraries. Some come with Triton, whose folder Python
/// knows. Without it, the likely virtual environments are searched.
void addTools(Job &job, const std::string &tritonPackage = {});

/// Adds those, and what HEDDLE_DISABLE, HEDDLE_TUNING and HEDDLE_TIMEOUT say.
void addEnvironment(Job &job, const std::string &tritonPackage = {});

/// Changes when one of the job's tools or libraries does.
std::string stampOfTools(const Job &job);

/// Whether the user wants to see the compiler at work, so that no cache may stand in for it.
bool isInspected();

/// Throws the compiler's errors. Follows HEDDLE_DUMP, HEDDLE_PRINT_IR_AFTER and HEDDLE_TIME_PASSES.
CompileResult compileSource(Job job);

/// Makes the result's `code` whole, with this text for its kernels.
void addImage(CompileResult &result, const Job &job, std::string text);

/// Both of the steps above.
CompileResult compileCode(const Job &job);

/// As `compileCode`, through the cache, which keeps no levels.
CompileResult compileCached(const Job &job);

/// The job that compiles one of the code's deferred kernels.
Job jobOfVariant(const runtime::TargetCode &code, const std::string &kernel);

/// A program that compiles each deferred kernel when a call first needs it. With HEDDLE_EXPLAIN, it
/// then prints that kernel's explanation. `announce` gets the name first, and may fail the call.
using Announce = std::function<Status(const std::string &kernel)>;
std::unique_ptr<runtime::Program> load(runtime::Device &device, runtime::Bundle bundle,
                                       Announce announce = {});

runtime::Bundle decodeBundle(std::string_view bytes);

/// A bundle that needs no compiler.
runtime::Bundle withEveryVariant(runtime::Bundle bundle);

/// Wraps PTX from any compiler. Its target is the one that the text names.
runtime::Bundle bundlePtx(const std::string &ptx, const std::string &fileName);
/// The same for AMDGPU LLVM IR, which needs `target` only if it names no chip.
runtime::Bundle bundleLlvmIr(const std::string &text, const std::string &fileName,
                             std::string_view target);

} // namespace heddle::host
