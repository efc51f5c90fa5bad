#include "host/targets/nvidia/Ptxas.h"

#include "host/process/Workshop.h"

#include "llvm/ADT/StringExtras.h"

namespace heddle::host {

std::string runPtxas(std::span<const std::string> assemblers, const char *option,
                     std::string_view ptx, const std::string &target, std::string &warnings,
                     const Deadline &deadline) {
  if (assemblers.empty())
    refuse({}, "a cubin needs ptxas, and there is none; install the CUDA toolkit or Triton, or set "
               "HEDDLE_PTXAS");
  Status failure{Status::Refused};
  bool allTooOld = true;
  for (const std::string &ptxas : assemblers) {
    Workshop shop;
    std::string input = shop.add("kernel.ptx", ptx), output = shop.folder + "/kernel.cubin";
    Workshop::Outcome outcome =
        shop.run({{ptxas, option, "--gpu-name", target, input, "-o", output}}, output, deadline);
    if (outcome.succeeded) {
      warnings += outcome.log;
      return std::move(outcome.output);
    }
    llvm::StringRef log = llvm::StringRef(outcome.log).rtrim();
    bool tooOld = log.contains("Unsupported .version") || log.contains("is not defined for option");
    allTooOld &= tooOld;
    if (outcome.started && !tooOld)
      failure.code = Status::Internal;
    std::string reason = !outcome.started ? "cannot run " + ptxas + ": "
                                          : ptxas + (tooOld ? " is too old for" : " rejects") +
                                                " Heddle's PTX for " + target + "\n";
    failure.message += runtime::errorAt({}, reason + log.str());
  }
  if (allTooOld)
    throw PtxasTooOld(failure);
  throw Failure(failure);
}

sim::timing::Assembly readAssembly(std::string_view description, std::string_view kernel) {
  llvm::StringRef log = description;
  std::string quoted = "'" + std::string(kernel) + "'";
  llvm::StringRef own = log.split("entry function " + quoted).second;
  auto numberBefore = [&](llvm::StringRef words) {
    uint32_t number = 0;
    own.split(words).first.rsplit(' ').second.getAsInteger(10, number);
    return number;
  };
  auto serializes = [&](llvm::StringRef line) {
    return line.contains("instructions are serialized") && line.contains(quoted);
  };
  return {numberBefore(" registers"),
          numberBefore(" bytes spill stores") + numberBefore(" bytes spill loads"),
          llvm::any_of(llvm::split(log, '\n'), serializes)};
}

} // namespace heddle::host
