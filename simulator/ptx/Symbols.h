// Where a module's global, constant and shared variables live.
#pragma once

#include "simulator/ptx/Syntax.h"
#include "simulator/ptx/Target.h"

namespace heddle::sim::ptx {

class Symbols {
public:
  /// Places and initialises the variables, in `program`.
  Symbols(const ModuleSyntax &syntax, Program &program, Target target);

  /// The address of a global or constant variable in its own space. For a shared one, whose address
  /// depends on the kernel, it is the index into `Kernel::sharedAddresses`.
  uint64_t valueOf(const Variable &variable, Position use) const;
  void requireSharedToFit(const Kernel &kernel) const;

  [[noreturn]] void refuse(Position position, std::string_view message) const {
    refuseAt(program.name, position, message);
  }

  const ModuleSyntax &syntax;
  const Target target;

private:
  void place(const Variable &variable);
  void initialize(const Variable &variable);
  uint64_t evaluate(const InitialValue &initial, const Type &type) const;

  Program &program;
  std::unordered_map<const Variable *, uint64_t> values;
};

} // namespace heddle::sim::ptx
