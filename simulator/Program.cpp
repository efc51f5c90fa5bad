#include "simulator/Program.h"

namespace heddle::sim {

static const std::string *fileOf(const Program &program, const SourcePlace &place) {
  auto file = program.sourceFiles.find(place.file);
  return place.position.line == 0 || file == program.sourceFiles.end() ? nullptr : &file->second;
}

uint64_t Program::addGlobal(std::string description, uint64_t bytes, uint64_t alignment) {
  const Buffer &storage = globalStorage.emplace_back(bytes + alignment);
  std::memset(storage.data(), 0, storage.size());
  globalRegions.push_back({alignUp(storage.address(), alignment), bytes, std::move(description)});
  return globalRegions.back().address;
}

/// Those of a function and of all that it may call.
static std::set<uint32_t> findSharedVariables(const Program &program, uint32_t root) {
  std::set<uint32_t> variables, seen = {root};
  for (std::vector<uint32_t> work = {root}; !work.empty();) {
    const Function &function = program.functions[work.back()];
    work.pop_back();
    variables.insert(function.sharedVariables.begin(), function.sharedVariables.end());
    for (uint32_t callee = 0; callee < program.functions.size(); ++callee) {
      bool mayCall =
          function.callees.contains(callee) ||
          (function.callsIndirectly && !program.kernels.contains(program.functions[callee].name));
      if (mayCall && seen.insert(callee).second)
        work.push_back(callee);
    }
  }
  return variables;
}

void Program::layOutShared(uint32_t base) {
  for (auto &[kernelName, kernel] : kernels) {
    std::set<uint32_t> used = findSharedVariables(*this, kernel.function);
    kernel.sharedAddresses.resize(sharedVariables.size());
    uint64_t end = base, dynamicAlignment = 1;
    for (uint32_t index : used) {
      if (auto [bytes, alignment, isDynamic] = sharedVariables[index]; isDynamic) {
        dynamicAlignment = std::max(dynamicAlignment, alignment);
      } else {
        kernel.sharedAddresses[index] = alignUp(end, alignment);
        end = alignUp(end, alignment) + bytes;
      }
    }
    kernel.staticSharedBytes =
        std::min<uint64_t>(alignUp(end, dynamicAlignment) - base, UINT32_MAX);
    for (uint32_t index : used)
      if (sharedVariables[index].isDynamic)
        kernel.sharedAddresses[index] = base + kernel.staticSharedBytes;
  }
}

void Program::numberLines() {
  std::map<std::pair<const std::string *, uint32_t>, uint32_t> numbers;
  for (Function &function : functions) {
    for (Instruction &instruction : function.code) {
      const Origin &origin = instruction.origin;
      const std::string *file = fileOf(*this, origin.source);
      uint32_t line = file ? origin.source.position.line : 0;
      if (sourceFiles.empty())
        line = origin.position.line;
      auto [entry, isNew] = numbers.try_emplace({file, line}, lines.size());
      if (isNew)
        lines.push_back({file ? *file : name, line});
      instruction.line = entry->second;
    }
  }
}

std::string Program::report(const Origin &origin, std::string_view severity,
                            std::string_view message) const {
  if (const std::string *file = fileOf(*this, origin.source))
    return diagnostic(*file, origin.source.position, severity, message);
  return diagnostic(name, origin.position, severity, message);
}

std::string Program::reportInFull(const Origin &origin, std::string_view severity,
                                  std::string_view message) const {
  std::string text = report(origin, severity, message);
  if (const std::string *file = fileOf(*this, origin.inlinedAt))
    text += diagnostic(*file, origin.inlinedAt.position, "note", "called from here");
  if (fileOf(*this, origin.source))
    text += diagnostic(name, origin.position, "note", "at this instruction");
  return text;
}

} // namespace heddle::sim
