// A loaded image, in the form that the machine runs. A loader builds it; nothing here is PTX.
#pragma once

#include "simulator/Action.h"
#include "simulator/Buffer.h"
#include "simulator/Error.h"
#include "simulator/Simulator.h"

#include <functional>
#include <map>
#include <optional>
#include <set>
#include <vector>

namespace heddle::sim {

using Extent = std::array<uint32_t, 3>;

/// One value per lane, side by side: 64 bits each, or 32 for anything narrower, whose readers
/// ignore the spare bits. A predicate is bit 0. Constants are registers too, so an instruction has
/// one kind of operand.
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
  /// Where lanes that diverge here reconverge. Set by `analyzeControlFlow`.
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

using LaneValue = std::function<uint64_t(const Warp &, unsigned lane)>;

struct Function {
  /// A register that is set on entry: to `value`, or to what `compute` gives for each lane.
  struct Preset {
    Register reg;
    bool wide = false;
    uint64_t value = 0;
    LaneValue compute;
  };

  std::string name;
  /// Every way out but a trap leads to the last instruction.
  std::vector<Instruction> code;
  std::vector<Preset> presets;
  Signature signature;
  uint32_t registerBytes = 0;
  uint32_t localBytes = 0;
  uint32_t localAlignment = 1;
  /// What it names, by their indices in the program.
  std::set<uint32_t> sharedVariables, callees;
  bool callsIndirectly = false;
};

/// Sets `Instruction::join` to the immediate post-dominator, and `Instruction::inMatrixLoop`
/// throughout each loop that holds an MMA and no inner loop with one.
void analyzeControlFlow(Function &function);
/// Appends the return, turns each target from a label into the place in `labels`, and analyses.
void finishFunction(Function &function, std::span<const uint32_t> labels, const Origin &end);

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
  /// The address of each of the program's shared variables that it can reach, and 0 for the others.
  std::vector<uint32_t> sharedAddresses;
  /// The dynamic part of shared memory follows at this offset, padding included.
  uint32_t staticSharedBytes = 0;
};

struct SharedVariable {
  uint64_t bytes = 0, alignment = 1;
  /// All such start where the dynamic part of shared memory does.
  bool isDynamic = false;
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
  std::vector<SharedVariable> sharedVariables;

  /// Gives addresses, from `base` on, to the shared variables that each kernel can reach.
  void layOutShared(uint32_t base);
  /// Adds a global variable full of zeros, and returns its address.
  uint64_t addGlobal(std::string description, uint64_t bytes, uint64_t alignment);
  /// Fills `lines`: with those of the source, or with the image's own if it names no source.
  void numberLines();
  /// A line of a report, at the user's source if it is known and else in the image.
  std::string report(const Origin &origin, std::string_view severity,
                     std::string_view message) const;
  /// The same, with notes that lead to the caller and to the image.
  std::string reportInFull(const Origin &origin, std::string_view severity,
                           std::string_view message) const;
  /// Throws an Error with such a report.
  [[noreturn]] void fail(const Origin &origin, std::string_view message,
                         runtime::Status::Code code = runtime::Status::Fault) const {
    throw Error(code, reportInFull(origin, "error", message));
  }
};

} // namespace heddle::sim
