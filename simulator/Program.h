// A loaded image, in the form that the machine runs. A loader builds it; nothing here is PTX.
#pragma once

#include "simulator/Action.h"
#include "simulator/Buffer.h"
#include "simulator/Error.h"
#include "simulator/Simulator.h"

#include <functional>
#include <map>
#include <optional>
#include <vector>

namespace heddle::sim {

using Extent = std::array<uint32_t, 3>;

/// One value per lane, side by side: 64 bits each, or 32 for anything narrower, whose readers
/// ignore the spare bits. A predicate is bit 0. Constants are registers too, so an instruction
/// has one kind of operand.
struct Register {
  static constexpr uint32_t none = UINT32_MAX;
  /// In bytes from the start of the function's registers.
  uint32_t offset = none;

  explicit operator bool() const { return offset != none; }
};

/// A place in the file that the image was compiled from. Line 0 stands for no place.
struct SourcePlace {
  uint32_t file = 0;
  Position position;
};

/// Where an instruction came from.
struct Origin {
  /// In the image's own text.
  Position position;
  SourcePlace source;
  SourcePlace inlinedAt;
};

constexpr uint32_t noInstruction = UINT32_MAX;

/// How an instruction's results follow from its operands.
enum class Flow : uint8_t {
  /// Each lane's, from all of that lane's operands.
  Computes,
  /// A copy of its one operand.
  Moves,
  /// Each lane's, from a part of that lane's operands.
  Selects,
  /// From memory that other threads can write.
  Loads,
  /// From the operands of any lane.
  MixesLanes,
  /// The same, in the background and in place.
  Asynchronous,
};

/// The registers that an instruction names, in order, for the checker.
struct Operands {
  std::vector<Register> reads;
  std::vector<Register> writes;
  /// The base of its first address, which is not among `reads`.
  Register address;
  Flow flow = Flow::Computes;
};

struct Instruction {
  Action action;
  /// Only lanes in which this predicate differs from `guardNegated` execute the action.
  Register guard;
  bool guardNegated = false;
  /// Whether it adds to `Counters::warpInstructions`.
  bool counted = true;
  bool fallsThrough = true;
  bool multipliesMatrices = false;
  /// Set by `analyzeControlFlow`.
  bool inMatrixLoop = false;
  /// Where lanes that part here meet again. Set by `analyzeControlFlow`.
  uint32_t join = noInstruction;
  /// An index into `Program::lines`.
  uint32_t line = 0;
  std::vector<uint32_t> targets;
  Origin origin;
  Operands operands;
};

/// Where an argument or a result lives: in a register, or else in the function's local memory.
struct Slot {
  Register reg;
  uint32_t localOffset = 0;
  uint32_t bytes = 0;
};

/// The slots of a function, or those that a caller pairs with them.
struct Signature {
  std::vector<Slot> arguments;
  std::vector<Slot> results;
};

/// Of one thread, over all the functions that it is in.
constexpr uint32_t maxLocalBytes = 512 << 10;

struct Function {
  /// A register that is set on entry: to `value`, or to what `compute` gives for each lane.
  struct Preset {
    Register reg;
    bool wide = false;
    uint64_t value = 0;
    std::function<uint64_t(const Warp &, unsigned lane)> compute;
  };

  std::string name;
  /// Every way out but a trap leads to the last instruction.
  std::vector<Instruction> code;
  std::vector<Preset> presets;
  Signature signature;
  uint32_t registerBytes = 0;
  uint32_t localBytes = 0;
  uint32_t localAlignment = 1;
};

struct Kernel {
  struct Parameter {
    uint32_t offset = 0;
    uint32_t bytes = 0;
  };

  uint32_t function = 0;
  Position position;
  std::vector<Parameter> parameters;
  std::optional<Extent> requiredBlock;
  uint64_t maxThreads = UINT64_MAX;
  /// In blocks.
  Extent cluster = {1, 1, 1};
  /// The most that its directives allow; 0 if they leave that open.
  uint32_t registersPerThread = 0;
  /// The address of each of the program's shared variables that this kernel can reach.
  std::vector<uint32_t> sharedAddresses;
  /// The dynamic part of shared memory follows at this offset, padding included.
  uint32_t staticSharedBytes = 0;
};

/// What a chip allows a launch.
struct Limits {
  uint32_t threadsPerBlock = 0;
  uint32_t sharedBytes = 0;
  Extent block = {};
  Extent grid = {};
};

struct Program {
  /// Stands for the image in messages.
  std::string name;
  std::string target;
  unsigned laneCount = laneChunk;
  Limits limits;
  std::vector<Function> functions;
  std::map<std::string, Kernel, std::less<>> kernels;
  std::map<uint32_t, std::string> sourceFiles;
  /// The lines that instructions come from, as `numberLines` leaves them.
  std::vector<SourceLine> lines;
  std::vector<std::byte> constantMemory;
  /// Global variables, which keep their values from launch to launch.
  std::vector<Buffer> globalStorage;
  std::vector<runtime::Region> globalRegions;

  /// They are the image's own only if it names no source.
  void numberLines();
  /// A line of a report, at the user's source if it is known and else in the image.
  std::string report(const Origin &origin, std::string_view severity,
                     std::string_view message) const;
  /// The same, with notes that lead to the caller and to the image.
  std::string reportInFull(const Origin &origin, std::string_view severity,
                           std::string_view message) const;
};

} // namespace heddle::sim
