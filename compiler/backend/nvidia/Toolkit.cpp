#include "compiler/backend/nvidia/Toolkit.h"

#include "llvm/ADT/ScopeExit.h"
#include "llvm/ADT/SmallString.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/Path.h"
#include "llvm/Support/Process.h"
#include "llvm/Support/Program.h"
#include "llvm/Support/raw_ostream.h"

using heddle::runtime::Status;
using namespace llvm;

namespace heddle::nvidia {

static std::vector<std::string> toolkitRoots() {
  std::vector<std::string> roots;
  for (const char *variable : {"CUDA_HOME", "CUDA_PATH"})
    if (std::optional<std::string> root = sys::Process::GetEnv(variable))
      roots.push_back(*root);
  if (ErrorOr<std::string> onPath = sys::findProgramByName("ptxas"))
    roots.push_back(sys::path::parent_path(sys::path::parent_path(*onPath)).str());
  roots.emplace_back("/usr/local/cuda");
  return roots;
}

static std::string find(StringRef variable, StringRef inToolkit, StringRef inTriton,
                        const std::vector<std::string> &tritonPackages) {
  // A user's choice stands even if it is wrong, so that the error names it. Empty means none.
  if (std::optional<std::string> chosen = sys::Process::GetEnv(variable))
    return *chosen;
  for (const std::string &root : toolkitRoots())
    if (std::string path = root + inToolkit.str(); sys::fs::exists(path))
      return path;
  for (const std::string &package : tritonPackages)
    if (std::string path = package + inTriton.str(); sys::fs::exists(path))
      return path;
  return {};
}

Toolkit::Toolkit(const std::vector<std::string> &tritonPackages)
    : ptxas(find("HEDDLE_PTXAS", "/bin/ptxas", "/backends/nvidia/bin/ptxas", tritonPackages)),
      libdevice(find("HEDDLE_LIBDEVICE", "/nvvm/libdevice/libdevice.10.bc",
                     "/backends/nvidia/lib/libdevice.10.bc", tritonPackages)) {}

static Status cannotUse(const std::string &path, std::error_code error) {
  return {Status::Refused, "error: cannot use " + path + ": " + error.message() + "\n"};
}

static Status readFile(const std::string &path, std::string &contents) {
  ErrorOr<std::unique_ptr<MemoryBuffer>> buffer = MemoryBuffer::getFile(path);
  if (!buffer)
    return cannotUse(path, buffer.getError());
  contents = (*buffer)->getBuffer();
  return {};
}

Status Toolkit::assemble(std::string_view ptx, std::string_view target, std::string &cubin,
                         std::string &warnings) const {
  if (ptxas.empty())
    return {Status::Refused, "error: a cubin needs ptxas, and there is none; install the CUDA "
                             "toolkit or Triton, or set HEDDLE_PTXAS\n"};

  SmallString<128> folder;
  if (std::error_code error = sys::fs::createUniqueDirectory("heddle", folder))
    return cannotUse("the temporary folder", error);
  scope_exit removeFolder([&] { (void)sys::fs::remove_directories(folder); });
  std::string input = (folder + "/kernel.ptx").str(), output = (folder + "/kernel.cubin").str(),
              logFile = (folder + "/log").str();
  if (Error error = writeToOutput(input, [&](raw_ostream &out) {
        out << ptx;
        return Error::success();
      }))
    return cannotUse(input, errorToErrorCode(std::move(error)));

  std::string problem;
  int exitCode = sys::ExecuteAndWait(
      ptxas, {ptxas, "--generate-line-info", "--gpu-name", target, input, "-o", output},
      std::nullopt, {StringRef(), StringRef(logFile), StringRef(logFile)}, 0, 0, &problem);
  if (exitCode == -1)
    return {Status::Refused, "error: cannot run " + ptxas + ": " + problem + "\n"};

  std::string log;
  HEDDLE_PROPAGATE(readFile(logFile, log));
  if (exitCode != 0) {
    bool tooOld = StringRef(log).contains("Unsupported .version") ||
                  StringRef(log).contains("is not defined for option");
    return {tooOld ? Status::Refused : Status::Internal,
            "error: " + ptxas + (tooOld ? " is too old for" : " rejects") + " Heddle's PTX for " +
                std::string(target) + "\n" + log + problem};
  }
  warnings += log;
  return readFile(output, cubin);
}

} // namespace heddle::nvidia
