#include "simulator/Program.h"

namespace heddle::sim {

static const std::string *fileOf(const Program &program, const SourcePlace &place) {
  auto file = program.sourceFiles.find(place.file);
  return place.position.line == 0 || file == program.sourceFiles.end() ? nullptr : &file->second;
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
