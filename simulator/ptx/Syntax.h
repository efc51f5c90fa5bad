// A PTX file as it is written. Names are views of its text, and are not yet resolved.
#pragma once

#include "simulator/Memory.h"
#include "simulator/ptx/Types.h"

#include <deque>
#include <unordered_map>

namespace heddle::sim::ptx {

/// A list of choices is a string of words, such as "lo hi wide".
bool isAmong(std::string_view word, std::string_view choices);
/// The first of `words` that is among the choices; empty if there is none.
std::string_view findAmong(std::span<const std::string_view> words, std::string_view choices);

struct Operand {
  enum Kind : uint8_t {
    /// `%r1`, `!p`, `%tid.x`, `table+8`, `generic(table)`
    Name,
    Integer,
    /// `0f3F800000`, with its bits in `value`.
    Single,
    /// `0d3FF0000000000000` or `1.0`, with its bits in `value`.
    Double,
    /// `{a, b}`
    Vector,
    /// `[base + value]`; `[map, {x, y}]` has two items.
    Memory,
    /// `a|b`
    Pair,
    /// `(a, b)` in a call.
    List,
  };
  Kind kind = Name;
  bool negated = false;
  bool generic = false;
  std::string_view name;
  std::string_view component;
  uint64_t value = 0;
  std::vector<Operand> items;
  Position position;

  bool isLiteral() const { return kind == Integer || kind == Single || kind == Double; }
  bool isSink() const { return kind == Name && name == "_"; }
};

struct Statement {
  std::string_view opcode;
  std::vector<std::string_view> modifiers;
  std::vector<Operand> operands;
  std::optional<Operand> guard;
  uint32_t scope = 0;
  Origin origin;

  bool is(std::string_view opcodes) const { return isAmong(opcode, opcodes); }
  bool has(std::string_view choices) const { return !findAmong(modifiers, choices).empty(); }
};

/// One value of an initialiser.
struct InitialValue {
  /// In elements.
  uint64_t index = 0;
  Operand value;
  /// In `0xff00(table)`, which gives one byte of an address.
  uint64_t byteMask = 0;
};

/// A register, a run of registers such as `%r<8>`, or a variable in memory.
struct Variable {
  std::string_view name;
  Position position;
  /// None for a register.
  std::optional<Space> space;
  Type type;
  uint64_t elements = 1;
  uint32_t alignment = 1;
  bool isExtern = false;
  std::optional<uint64_t> runLength;
  std::vector<InitialValue> initializer;

  uint64_t bytes() const { return elements * type.bytes(); }
};

template <typename T>
using NameMap = std::unordered_map<std::string_view, T>;

/// The names that one pair of braces declares.
struct Scope {
  std::optional<uint32_t> parent;
  NameMap<const Variable *> variables;
  /// By the name without its number.
  NameMap<const Variable *> runs;
  /// The index of the statement that follows.
  NameMap<uint32_t> labels;
  NameMap<std::vector<Operand>> branchTargets;
};

struct FunctionSyntax {
  std::string_view name;
  Position position;
  bool isKernel = false;
  bool hasBody = false;
  /// With its braces.
  std::string_view body;
  std::vector<const Variable *> parameters;
  std::vector<const Variable *> results;
  std::optional<Extent> requiredBlock;
  std::optional<Extent> maxBlock;
  Extent cluster = {1, 1, 1};
  std::optional<uint32_t> maxRegisters;
  uint32_t minResidentBlocks = 1;
  /// The first holds the parameters.
  std::vector<Scope> scopes;
  std::vector<Statement> statements;

  /// Looks for a name in that scope and in those around it. Null if none has it.
  template <typename T>
  const T *lookUp(NameMap<T> Scope::*names, std::string_view name, uint32_t scope) const {
    for (std::optional<uint32_t> at = scope; at; at = scopes[*at].parent)
      if (const NameMap<T> &map = scopes[*at].*names; map.contains(name))
        return &map.at(name);
    return nullptr;
  }
};

struct ModuleSyntax {
  std::string_view target;
  Position targetPosition;
  /// Where the first declaration may stand.
  const char *headerEnd = nullptr;
  /// Of every scope.
  std::deque<Variable> variables;
  Scope globals;
  /// A definition replaces its declarations.
  std::vector<FunctionSyntax> functions;
  NameMap<uint32_t> functionIndices;
  std::map<uint32_t, std::string> sourceFiles;
};

/// Throws a located Error if the text is malformed.
ModuleSyntax parse(const runtime::CodeImage &image);

/// Moves each `mov.b32 {low, high}, word` below a `wgmma.wait_group` that follows it in
/// straight-line code, unless a statement on the way names one of its registers.
void sinkUnpacking(FunctionSyntax &function);

} // namespace heddle::sim::ptx
