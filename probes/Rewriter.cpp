#include "probes/Rewriter.h"

#include <algorithm>

namespace heddle::sim::probes {

std::string fill(std::string_view code, Values values) {
  std::string text(code);
  for (const auto &[name, value] : values) {
    std::string blank = concat("{{", name, "}}");
    for (size_t found = 0; (found = text.find(blank, found)) != std::string::npos;)
      text.replace(found, blank.size(), value);
  }
  return text;
}

Rewriter::Rewriter(const Request &request, size_t bufferBytes)
    : syntax(ptx::parse(request.image)), probed(request, bufferBytes) {}

void Rewriter::replace(const char *at, size_t length, std::string_view code, Values values) {
  std::string text = fill(fill(code, values), {{"buffer", hex(probed.buffer())}});
  std::ranges::replace(text, '\n', ' ');
  edits.insert({at, {length, std::move(text)}});
}

std::string_view Rewriter::textOf(const ptx::Statement &statement) const {
  std::string_view all = probed.request.image.text;
  size_t opcode = statement.opcode.data() - all.data();
  size_t start = statement.guard ? all.rfind('@', opcode) : opcode;
  return all.substr(start, all.find(';', opcode) + 1 - start);
}

void Rewriter::run(std::span<std::byte> contents, uint32_t dynamicSharedBytes) const {
  const runtime::CodeImage &original = probed.request.image;
  std::string text;
  const char *done = original.text.data();
  for (const auto &[at, edit] : edits) {
    text.append(done, at).append(edit.code);
    done = at + edit.length;
  }
  text.append(done, original.text.end());
  probed.run(text, contents, dynamicSharedBytes);
}

std::string guardOf(const ptx::Statement &statement) {
  const std::optional<ptx::Operand> &guard = statement.guard;
  return guard ? concat(guard->negated ? "@!" : "@", guard->name, " ") : "";
}

} // namespace heddle::sim::probes
