#include "host/Ptxas.h"

#include "host/Workshop.h"

#include "llvm/ADT/StringRef.h"

namespace heddle::host {

std::string runPtxas(std::span<const std::string> assemblers, std::string_view ptx,
                     const std::string &target, std::string &warnings, const Deadline &deadline) {
  if (assemblers.empty())
    refuse({}, "a cubin needs ptxas, and there is none; install the CUDA toolkit or Triton, or set "
               "HEDDLE_PTXAS");
  Status failure{Status::Refused};
  bool allTooOld = true;
  for (const std::string &ptxas : assemblers) {
    Workshop shop;
    std::string input = shop.add("kernel.ptx", ptx), output = shop.folder + "/kernel.cubin";
    Workshop::Outcome outcome =
        shop.run({{ptxas, "--generate-line-info", "--gpu-name", target, input, "-o", output}},
                 output, deadline);
    if (outcome.succeeded) {
      warnings += outcome.log;
      return std::move(outcome.product);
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

} // namespace heddle::host
