// Edits to the PTX of one launch.
#pragma once

#include "probes/ProbedLaunch.h"
#include "simulator/ptx/Syntax.h"

namespace heddle::sim::probes {

using Values = std::initializer_list<std::pair<std::string_view, std::string>>;

/// Puts each value where its name stands in double braces.
std::string fill(std::string_view code, Values values);

/// Every failure is an Error.
class Rewriter {
public:
  Rewriter(const Request &request, size_t bufferBytes);

  /// Puts `code` for the `length` bytes at `at`, and on one line, so that lines keep their numbers.
  /// It is filled with the `values`, and with the address `buffer`.
  void replace(const char *at, size_t length, std::string_view code, Values values = {});
  void insert(const char *at, std::string_view code, Values values = {}) {
    replace(at, 0, code, values);
  }
  /// With its guard and its semicolon.
  std::string_view textOf(const ptx::Statement &statement) const;

  /// The buffer starts as `contents`, which then gets what the kernel left.
  void run(std::span<std::byte> contents, uint32_t dynamicSharedBytes) const;

  const ptx::ModuleSyntax syntax;

private:
  struct Edit {
    size_t length;
    std::string code;
  };

  ProbedLaunch probed;
  std::multimap<const char *, Edit> edits;
};

/// "@p " or "@!p " for the lanes that execute the statement; empty if all do.
std::string guardOf(const ptx::Statement &statement);

} // namespace heddle::sim::probes
