// The compiler as one function, from source text to assembly and plans. This header names no LLVM
// type.
#pragma once

#include "compiler/backend/Backends.h"
#include "compiler/plan/steps/StepWriter.h"
#include "compiler/tensor/Tuning.h"

#include <functional>
#include <set>

namespace heddle {

/// The levels that a program passes, in order.
enum class Level : uint8_t { Tile, Thread, LLVM, Assembly };

/// What the profiler wants noted in the assembly. `Loops` includes `Scopes`.
enum class Probes : uint8_t { None, Layouts, Scopes, Loops };

/// host/compile/Job.cpp lists these too.
struct CompileOptions {
  std::string target = "sm_90a";
  /// The function of a tensor program to compile. Empty means the only public one, else `main`.
  std::string entry;
  int numWarps = 4;
  int numStages = 3;
  /// Lets an IEEE f32 dot of a tile or tensor program round its operands to tf32. A Triton kernel
  /// says this for itself, in each dot.
  bool allowTf32 = false;
  bool flushSubnormals = false;
  /// Lets a Triton kernel's multiply and add become one fused operation.
  bool fuseMultiplyAdd = true;
  /// A cap on each thread's registers, or 0 for none.
  int maxRegisters = 0;
  /// Whether a Triton kernel's calls to libdevice flush subnormals.
  bool flushInLibrary = true;
  /// On AMD: how many warps must fit on one matrix unit, and the side of a matrix instruction. With
  /// 0 the compiler chooses.
  int wavesPerEu = 0, matrixSide = 0;
  /// Only kernels that call one of their functions need them.
  DeviceLibraries libraries;
  /// The names of optimisations to switch off.
  std::vector<std::string> disabled;
  /// What `heddle tune` has found for the kernels of tensor programs.
  TunedStrategies tuned;
  /// Leaves out the kernels that are marked `plan.fallback`.
  bool deferFallbacks = false;
  /// With `deferFallbacks`, compiles this kernel and no other.
  std::string onlyKernel;
  Probes probes = Probes::None;
  Level stopAfter = Level::Assembly;
  /// Keeps the text of every level, not only the last.
  bool keepLevels = false;
  /// These write to standard error. The first holds names of passes, or "all".
  std::vector<std::string> printIrAfter;
  bool timePasses = false;
};

/// A timing report, which is printed when it is destroyed.
struct PassTimes;

struct CompileResult {
  runtime::Status::Code status = runtime::Status::Ok;
  /// Lines of the form `file:line:col: error: ...`. A success may carry warnings.
  std::string diagnostics;
  /// The choices that were made, with their reasons, a line each.
  std::string explanation;
  /// For each distinct kernel of a tensor program, the strategies that a tuner could try.
  std::vector<KernelChoice> choices;
  /// The program's text, indexed by `Level`. The last is what an image holds: for AMD, LLVM IR
  /// again.
  std::array<std::string, 4> levels;
  /// These are filled from `Level::LLVM` on. The first image is the kernels', if there are any, and
  /// lacks its text.
  std::vector<plan::KernelInfo> kernels;
  runtime::TargetCode code;
  /// Null without `timePasses`.
  std::shared_ptr<PassTimes> times;
};

/// Compiles MLIR of any level, recognised by its content. Safe to call from several threads.
/// `givesUp` is asked between pipelines, and true ends the compilation with a refusal.
CompileResult compile(std::string_view source, std::string_view fileName,
                      const CompileOptions &options, const Backend &backend,
                      bool (*givesUp)() = nullptr);

/// Runs the caller's last step, from an image's text to machine code. With `timePasses`, it then
/// prints the compilation's timing report, which includes that step.
void finishCompilation(CompileResult &result, const std::function<void()> &assemble);

/// Every pass that a compilation for this target may run.
std::set<std::string> passNames(std::string_view target, const Backend &backend);

} // namespace heddle
