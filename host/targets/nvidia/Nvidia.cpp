#include "host/compile/Compile.h"
#include "host/compile/Recovery.h"
#include "host/process/Environment.h"
#include "host/targets/nvidia/Ptxas.h"
#include "runtime/gpu/Open.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/Support/Program.h"

namespace fs = std::filesystem;

namespace heddle::host {
namespace {

/// Its PTX runs on every later chip: none has less shared memory, and it has fp8.
constexpr std::string_view portableChip = "sm_89";

/// Each copy of one of NVIDIA's files, the preferred one first: the variable's alone, or else
/// those of the toolkits and then Triton's.
std::vector<std::string> findAll(const char *variable, const char *inToolkit, const char *inTriton,
                                 std::span<const std::string> tritonPackages) {
  // A user's choice stands even if it is wrong, so that the error names it. Empty means none.
  if (const char *chosen = std::getenv(variable))
    return std::vector<std::string>(*chosen ? 1 : 0, chosen);
  llvm::ErrorOr<std::string> onPath = llvm::sys::findProgramByName("ptxas");
  std::vector<std::string> found;
  auto consider = [&](const fs::path &root, const char *file) {
    std::error_code absent;
    auto isSame = [&](const std::string &other) {
      return fs::equivalent(root / file, other, absent);
    };
    if (!root.empty() && fs::exists(root / file, absent) && llvm::none_of(found, isSame))
      found.push_back(root / file);
  };
  consider(environmentVariable("CUDA_HOME"), inToolkit);
  consider(environmentVariable("CUDA_PATH"), inToolkit);
  consider(onPath ? fs::path(*onPath).parent_path().parent_path() : "", inToolkit);
  consider("/usr/local/cuda", inToolkit);
  for (const std::string &package : tritonPackages)
    consider(package, inTriton);
  return found;
}

class Nvidia final : public Target {
public:
  Nvidia()
      : Target({.vendor = "NVIDIA",
                .prefix = "sm_",
                .extension = ".ptx",
                .platform = "cuda",
                .textKind = "ptx",
                .assemblyKind = "ptx",
                .binaryKind = "cubin",
                .hasTimingModel = true,
                .checksOnDevice = true,
                .tritonStages = 3,
                .tritonDotPrecision = "tf32"},
               nvidiaBackend()) {}

  void describe(std::string_view chip, ChipTraits &described) const override {
    int capability = std::stoi(std::string(chip.substr(traits.prefix.size())));
    described.tritonArch = std::to_string(capability);
    described.major = capability / 10;
    described.minor = capability % 10;
    described.tritonImpreciseAcc = capability == 90 ? 1 << 30 : 0;
    described.defaultSharedBytes = 48 << 10;
  }

  void findTools(Job &job, std::span<const std::string> tritonPackages) const override {
    std::vector libdevices = findAll("HEDDLE_LIBDEVICE", "nvvm/libdevice/libdevice.10.bc",
                                     "backends/nvidia/lib/libdevice.10.bc", tritonPackages);
    job.options.libraries["libdevice"] = libdevices.empty() ? "" : libdevices.front();
    // Triton has a second one, and only that may take the version of PTX that Triton writes.
    std::vector<std::string> &assemblers = job.assemblers["ptxas"];
    for (const char *inTriton :
         {"backends/nvidia/bin/ptxas", "backends/nvidia/bin/ptxas-blackwell"})
      for (const std::string &ptxas :
           findAll("HEDDLE_PTXAS", "bin/ptxas", inTriton, tritonPackages))
        if (!llvm::is_contained(assemblers, ptxas))
          assemblers.push_back(ptxas);
  }

  std::string assemble(const Job &job, std::string_view text,
                       std::string &warnings) const override {
    return runPtxas(job.assemblers.at("ptxas"), "--generate-line-info", text,
                    architectureOf(job.options.target), warnings, deadlineOf(job));
  }

  std::string assembleForDriver(const Job &job, std::string_view text,
                                std::string &warnings) const override {
    const std::vector<std::string> &assemblers = job.assemblers.at("ptxas");
    try {
      return assemblers.empty() ? "" : assemble(job, text, warnings);
    } catch (const PtxasTooOld &) {
      if (std::getenv("HEDDLE_PTXAS"))
        throw;
      warnings += "warning: " + assemblers.front() + " is too old for " + job.options.target +
                  ", so the driver will compile PTX at each load\n";
      return {};
    }
  }

  void makePortable(runtime::Bundle &bundle, const Job &job, std::string &warnings) const override {
    if (job.assemblers.at("ptxas").empty())
      warnings += "warning: there is no ptxas, so the driver will compile PTX at each load\n";
    uint64_t room = describeChip(portableChip).sharedBytes;
    if (llvm::any_of(bundle.targets, [&](const runtime::TargetCode &code) {
          return &targetOf(code.target) == this && !code.target.ends_with('a') &&
                 sharedBytesNeeded(code) <= room;
        }))
      return;
    Job portable = job;
    portable.options.target = portableChip;
    portable.makesBinary = false;
    try {
      bundle.targets.insert(bundle.targets.begin(), compileCode(portable).code);
    } catch (const Failure &failure) {
      if (failure.code == Status::Fault)
        throw;
      warnings += "warning: the program does not compile for " + portable.options.target +
                  ", so the output has no PTX for newer chips\n";
    }
  }

  Status openDevice(int ordinal, std::unique_ptr<runtime::Device> &device) const override {
    return runtime::openCudaDevice(ordinal, device);
  }

  CollectiveLibrary findCollectives() const override {
    CollectiveLibrary nccl{"NCCL", "the package nvidia-nccl-cu13", {"libnccl.so.2"}};
    for (const fs::path &folder : packageFolders())
      nccl.files.push_back(folder / "nvidia/nccl/lib/libnccl.so.2");
    return nccl;
  }
};

} // namespace

const Target &nvidiaTarget() {
  static const Nvidia target;
  return target;
}

} // namespace heddle::host
