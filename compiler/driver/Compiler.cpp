#include "compiler/driver/Compiler.h"

namespace heddle {

CompileResult compile(std::string_view, std::string_view fileName, const CompileOptions &) {
  return {CompileResult::Status::Refused,
          std::string(fileName) + ":1:1: error: no front end is built in\n"};
}

std::vector<std::string> knownTargets() {
  return {"sm_80", "sm_86", "sm_89", "sm_90a", "sm_100", "sm_120"};
}

std::optional<std::string> canonicalTarget(std::string_view name) {
  for (const std::string &target : knownTargets())
    if (target == name || target == std::string(name) + "a")
      return target;
  return std::nullopt;
}

int64_t sharedMemoryLimit(std::string_view) { return 227 * 1024; }

} // namespace heddle
