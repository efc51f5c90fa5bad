#include "host/compile/Recovery.h"
#include "host/process/Environment.h"
#include "host/process/Workshop.h"
#include "host/targets/Target.h"

#include "llvm/Object/ArchiveWriter.h"
#include "llvm/Support/Program.h"

#include <deque>

namespace fs = std::filesystem;

namespace heddle::host {
namespace {

/// The copy in `$BISHENG_INSTALL_PATH`, and then the one on `$PATH`.
std::vector<std::string> findAll(const char *name) {
  std::vector<std::string> found;
  fs::path toolkit = environmentVariable("BISHENG_INSTALL_PATH");
  if (std::error_code absent; !toolkit.empty() && fs::exists(toolkit / name, absent))
    found.push_back(toolkit / name);
  if (llvm::ErrorOr<std::string> onPath = llvm::sys::findProgramByName(name))
    found.push_back(*onPath);
  return found;
}

std::string compileModule(const Job &job, std::string_view text, std::string &warnings) {
  Workshop shop;
  std::string compiler = job.assemblers.at("bishengir-compile").front();
  std::string output = shop.folder + "/kernel.o";
  Workshop::Outcome outcome = shop.run(
      {{compiler, shop.add("kernel.mlir", text), "--target=Ascend910B1", "--enable-hfusion-compile",
        "--enable-hivm-compile", "--enable-triton-kernel-compile", "-o", output}},
      output, deadlineOf(job));
  if (!outcome.succeeded)
    refuse(job.fileName + ":1:1", compiler + " fails on this program's HIVM\n" + outcome.log);
  warnings += outcome.log;
  return std::move(outcome.output);
}

class Ascend final : public Target {
public:
  Ascend()
      : Target({.vendor = "Huawei",
                .prefix = "ascend",
                .extension = ".hivm.mlir",
                .platform = "npu",
                .textKind = "hivm",
                .assemblyKind = "hivm",
                .binaryKind = "npubin",
                .runs = false},
               ascendBackend()) {}

  /// The first tool runs the second, and looks for it in the same places.
  void findTools(Job &job, std::span<const std::string> tritonPackages) const override {
    for (const char *tool : {"hivmc", "bishengir-compile"})
      job.assemblers[tool] = findAll(tool);
    std::error_code absent;
    for (const fs::path package : tritonPackages)
      if (fs::path own = package.parent_path() / "ascendnpuir/bin/bishengir-compile";
          fs::exists(own, absent))
        job.assemblers["bishengir-compile"].push_back(own);
  }

  std::string assemble(const Job &job, std::string_view text,
                       std::string &warnings) const override {
    for (const char *tool : {"hivmc", "bishengir-compile"})
      if (job.assemblers.at(tool).empty())
        refuse({}, "an object file for ", job.options.target, " needs ", tool,
               ", from Huawei's CANN toolkit, and there is none; put it on PATH or in "
               "BISHENG_INSTALL_PATH, or take the HIVM from --emit asm");
    // Each kernel is a module of its own, and several objects become an archive.
    llvm::SmallVector<llvm::StringRef> modules;
    llvm::StringRef(text).split(modules, "\n// -----\n");
    std::deque<std::string> names, objects;
    std::vector<llvm::NewArchiveMember> members;
    for (llvm::StringRef module : modules) {
      names.push_back("kernel" + std::to_string(names.size()) + ".o");
      objects.push_back(compileModule(job, module, warnings));
      members.emplace_back(llvm::MemoryBufferRef(objects.back(), names.back()));
    }
    if (objects.size() == 1)
      return objects.front();
    return llvm::cantFail(llvm::writeArchiveToBuffer(members, llvm::SymtabWritingMode::NoSymtab,
                                                     llvm::object::Archive::K_GNU,
                                                     /*Deterministic=*/true, /*Thin=*/false))
        ->getBuffer()
        .str();
  }
};

} // namespace

const Target &ascendTarget() {
  static const Ascend target;
  return target;
}

} // namespace heddle::host
