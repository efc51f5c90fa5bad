// What the plan interpreter needs of a GPU driver or of the simulator.
#pragma once

#include <array>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace heddle::runtime {

/// The codes are the exit statuses of the `heddle` command.
struct [[nodiscard]] Status {
  enum Code : uint8_t { Ok = 0, Refused = 1, Usage = 2, Fault = 3, Internal = 4 };
  Code code = Ok;
  /// Whole lines, `file:line:col: error: ...` wherever a place is known.
  std::string message;

  bool failed() const { return code != Ok; }
};

inline void appendText(std::string &text, std::string_view part) { text += part; }

/// A plain overload for `char` would also take floats and enumerations, and garble them.
template <std::integral Integer>
void appendText(std::string &text, Integer part) {
  if constexpr (std::same_as<Integer, char>)
    text += part;
  else
    text += std::to_string(part);
}

/// Joins strings, characters and integers.
std::string concat(const auto &...parts) {
  std::string text;
  (appendText(text, parts), ...);
  return text;
}

/// `file:line:col: error: text` and a line break. The location may be empty.
std::string errorAt(std::string_view location, const auto &...text) {
  return concat(location, location.empty() ? "error: " : ": error: ", text..., "\n");
}

Status refusal(std::string_view location, const auto &...text) {
  return {Status::Refused, errorAt(location, text...)};
}

Status misuse(std::string_view location, const auto &...text) {
  return {Status::Usage, errorAt(location, text...)};
}

/// Returns a failed status to the caller.
#define HEDDLE_PROPAGATE(expression)                                                               \
  do {                                                                                             \
    if (::heddle::runtime::Status propagated = (expression); propagated.failed())                  \
      return propagated;                                                                           \
  } while (false)

/// One target's code.
struct CodeImage {
  std::string_view target;
  /// Stands for the file in messages about `text`.
  std::string_view name;
  /// PTX, or LLVM IR for AMD.
  std::string_view text;
  /// A cubin or a code object, or empty.
  std::string_view binary;
};

/// Device memory that a launch may touch. The simulator refuses every other address.
struct Region {
  uint64_t address = 0;
  uint64_t bytes = 0;
  /// For reports, such as "argument 2".
  std::string name;
  /// The device is known to reach it, so a GPU need not ask its driver.
  bool reachable = false;
  /// Its elements' type as MLIR spells it, if that is known.
  std::string_view type;
};

struct Launch {
  std::array<uint32_t, 3> grid = {1, 1, 1};
  std::array<uint32_t, 3> block = {1, 1, 1};
  uint32_t dynamicSharedBytes = 0;
  /// The bytes of each parameter, which must match its size in the code.
  std::span<const std::span<const std::byte>> arguments;
  std::span<const Region> regions;
  void *stream = nullptr;
  /// All blocks run at once, so each may wait for any other. A GPU refuses more than it can hold.
  bool cooperative = false;
};

/// What each thread of a kernel holds. Only a GPU's driver knows; elsewhere these are zero.
struct KernelUsage {
  uint32_t registers = 0;
  uint32_t localBytes = 0;
};

/// An array in device memory, as TMA addresses it. Dimension 0 is the contiguous one.
struct TensorView {
  static constexpr unsigned maxRank = 5;
  uint64_t address = 0;
  /// 1, 2, 4 or 8.
  uint32_t elementBytes = 1;
  uint32_t rank = 1;
  std::array<uint64_t, maxRank> extents = {};
  /// In bytes. The first is unused.
  std::array<uint64_t, maxRank> strides = {};
  /// The extents of one copy.
  std::array<uint32_t, maxRank> box = {};
  /// 0, 32, 64 or 128.
  uint32_t swizzleBytes = 0;
  /// Its elements have 4 bits, and shared memory gets 8 bytes of padding after each 16 of them.
  /// The first extents count such elements, and `elementBytes` is 1.
  bool padsFp4 = false;

  bool operator==(const TensorView &) const = default;
};

/// A device's own encoding of a `TensorView`, which a kernel takes by value.
struct alignas(64) TensorMap {
  std::array<std::byte, 128> bytes = {};
};

/// A loaded image. It must not outlive its device.
class Module {
public:
  virtual ~Module() = default;
  virtual Status launch(std::string_view kernel, const Launch &launch) = 0;
  virtual Status usage(std::string_view kernel, KernelUsage &usage) { return {}; }
};

/// A CUDA or a HIP graph: a chain of launches that one call makes. It must not outlive their
/// modules.
class Graph {
public:
  virtual ~Graph() = default;
  /// Adds a launch. Once the graph has run, gives an old one another grid or other arguments.
  virtual Status set(size_t node, Module &module, std::string_view kernel,
                     const Launch &launch) = 0;
  /// After a failure, none of the launches has been queued.
  virtual Status launch(void *stream) = 0;
};

/// Makes a plan's launches in its place, to instrument or watch them.
class Observer {
public:
  virtual ~Observer() = default;
  virtual Status launch(const CodeImage &image, Module &module, std::string_view kernel,
                        const Launch &launch) = 0;
};

class Device {
public:
  virtual ~Device() = default;
  /// For people: "simulator", "NVIDIA H100 80GB HBM3".
  virtual std::string name() const = 0;
  /// A GPU's, as its vendor spells it: "sm_89", "gfx1030".
  virtual std::string architecture() const { return {}; }
  /// The most shared memory that a block may have, if that can be less than its target allows.
  virtual uint64_t sharedBytes() const { return UINT64_MAX; }
  virtual bool canRun(std::string_view target) const = 0;
  virtual Status load(const CodeImage &image, std::unique_ptr<Module> &module) = 0;
  virtual Status allocate(uint64_t bytes, uint64_t &address) = 0;
  virtual Status release(uint64_t address) = 0;
  virtual Status copyIn(uint64_t address, std::span<const std::byte> from, void *stream) = 0;
  virtual Status copyOut(std::span<std::byte> to, uint64_t address, void *stream) = 0;
  virtual Status synchronize(void *stream) = 0;
  /// As `allocate` and `release`, but in a stream's order, with no wait.
  virtual Status allocateOn(void *stream, uint64_t bytes, uint64_t &address) {
    return allocate(bytes, address);
  }
  virtual Status releaseOn(void *stream, uint64_t address) { return release(address); }
  /// The defaults suit a device whose copies are done when they return.
  virtual Status copyWithin(uint64_t to, uint64_t from, uint64_t bytes, void *stream) {
    std::vector<std::byte> staged(bytes);
    HEDDLE_PROPAGATE(copyOut(staged, from, stream));
    return copyIn(to, staged, stream);
  }
  virtual Status clear(uint64_t address, uint64_t bytes, void *stream) {
    return copyIn(address, std::vector<std::byte>(bytes), stream);
  }
  /// What a kernel may touch through a pointer that came without a size.
  virtual Region storageAround(uint64_t address) const { return {address, uint64_t{1} << 46}; }
  /// A GPU's number, or -1 if the device works in the host's memory.
  virtual int ordinal() const { return -1; }
  /// DLPack's code for its memory. That of the host is 1.
  virtual int32_t dlpackType() const { return 1; }
  /// How many blocks can run at once, if each fills a multiprocessor.
  virtual uint32_t multiprocessors() const { return 1; }
  /// Elements outside the view read as zero, and are not written.
  virtual Status encodeTensorMap(const TensorView &view, TensorMap &map) {
    return refusal({}, name(), " has no TMA");
  }
  /// False too while the stream's owner captures it in a graph of their own.
  virtual bool takesGraphs(void *stream) { return false; }
  virtual Status makeGraph(std::unique_ptr<Graph> &graph) { return refusal({}, "no graphs"); }
  /// The check that a launch makes of each of its regions, and a graph does not.
  virtual Status checkReachable(const Region &region) { return {}; }
};

} // namespace heddle::runtime
