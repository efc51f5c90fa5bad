#include "compiler/backend/amd/CodeObject.h"
#include "host/compile/Recovery.h"
#include "host/process/Environment.h"
#include "host/targets/Target.h"
#include "runtime/gpu/Open.h"

#include <algorithm>

namespace fs = std::filesystem;

namespace heddle::host {
namespace {

/// The folder of ocml.bc and ockl.bc: `$HEDDLE_AMD_LIBRARIES`, else Triton's, else ROCm's. Empty if
/// there is none.
std::string findLibraries(std::span<const std::string> tritonPackages) {
  // A user's choice stands even if it is wrong, so that the error names it. Empty means none.
  if (const char *chosen = std::getenv("HEDDLE_AMD_LIBRARIES"))
    return chosen;
  std::vector<fs::path> folders;
  for (const std::string &package : tritonPackages)
    folders.push_back(fs::path(package) / "backends/amd/lib");
  for (const std::string &root : {environmentVariable("ROCM_PATH"), std::string("/opt/rocm")})
    if (!root.empty())
      folders.push_back(fs::path(root) / "amdgcn/bitcode");
  std::error_code absent;
  auto found = std::ranges::find_if(
      folders, [&](const fs::path &folder) { return fs::exists(folder / "ocml.bc", absent); });
  return found == folders.end() ? "" : found->string();
}

std::string generate(const Job &job, std::string_view text, amd::Output kind) {
  auto output = std::make_shared<std::string>();
  CompileResult result = recovering(job, [output, kind, text = std::string(text)](const Job &own) {
    Status status =
        amd::generate(text, own.fileName, own.options.target, own.options.libraries, kind, *output);
    return CompileResult{status.code, status.message};
  });
  check({result.status, result.diagnostics});
  return std::move(*output);
}

class Amd final : public Target {
public:
  Amd()
      : Target({.vendor = "AMD",
                .prefix = "gfx",
                .extension = ".ll",
                .platform = "hip",
                .textKind = "llir",
                .assemblyKind = "amdgcn",
                .binaryKind = "hsaco"},
               amdBackend()) {}

  /// The last two digits are the minor version and the stepping.
  void describe(std::string_view chip, ChipTraits &described) const override {
    chip.remove_prefix(traits.prefix.size());
    described.major = std::stoi(std::string(chip.substr(0, chip.size() - 2)));
    described.minor = chip[chip.size() - 2] - '0';
  }

  void findTools(Job &job, std::span<const std::string> tritonPackages) const override {
    std::string folder = findLibraries(tritonPackages);
    for (std::string name : {"ocml", "ockl"})
      job.options.libraries[name] = folder.empty() ? "" : fs::path(folder) / (name + ".bc");
  }

  std::string assemblyOf(const Job &job, std::string_view text) const override {
    return generate(job, text, amd::Output::Assembly);
  }

  std::string assemble(const Job &job, std::string_view text, std::string &) const override {
    return generate(job, text, amd::Output::CodeObject);
  }

  Status openDevice(int ordinal, std::unique_ptr<runtime::Device> &device) const override {
    return runtime::openHipDevice(ordinal, device);
  }

  CollectiveLibrary findCollectives() const override {
    std::string rocm = environmentVariable("ROCM_PATH");
    return {"RCCL",
            "ROCm's rccl",
            {"librccl.so.1", (rocm.empty() ? "/opt/rocm" : rocm) + "/lib/librccl.so.1"}};
  }
};

} // namespace

const Target &amdTarget() {
  static const Amd target;
  return target;
}

} // namespace heddle::host
