// A CPU that stands in for a GPU: it runs the compiler's last text, and checks every access.
#pragma once

#include "runtime/Device.h"

#include <functional>
#include <map>
#include <optional>
#include <vector>

namespace heddle::sim {

/// Totals since the last reset.
struct Counters {
  uint64_t launches = 0;
  uint64_t warpInstructions = 0;
  uint64_t globalSectors = 0;
  uint64_t tmaBytes = 0;
  uint64_t sharedBankConflicts = 0;
  uint64_t matrixFlops = 0;
  uint64_t peakDeviceBytes = 0;
  /// The bank conflicts made inside an innermost loop that holds matrix instructions.
  uint64_t loopBankConflicts = 0;
  /// The fewest sectors that could hold the bytes of each access. Only a profile counts them.
  uint64_t usedSectors = 0;

  /// Adds those that sum over launches and blocks.
  Counters &operator+=(const Counters &part);
};

/// Line 0 stands for instructions that the compiler gave no line.
struct SourceLine {
  std::string file;
  uint32_t line = 0;

  auto operator<=>(const SourceLine &) const = default;
};

using Profile = std::map<SourceLine, Counters>;

struct Options {
  /// Looks for races and for misuse of asynchronous instructions.
  bool check = false;
  /// For each launch; 0 for no limit.
  double timeoutSeconds = 0;
  /// Asked now and then, on the thread that made the launch. True stops it with a fault.
  std::function<bool()> interrupted;
  /// How many the device claims to have, which sizes a grid of persistent blocks.
  uint32_t multiprocessors = 132;
  /// Keeps counters for each line of source.
  bool profile = false;
  /// Given a line of text now and then once a launch has taken long, and an empty one at its end.
  std::function<void(std::string_view)> showProgress;
};

/// Something that the checker found, and that working kernels do on purpose or by habit.
struct Warning {
  /// One of the names below.
  std::string name;
  /// Whole lines, as in a Status.
  std::string message;
};

constexpr std::string_view scatterWarning = "scatter";
constexpr std::string_view scalarUpdateWarning = "scalar-update";
constexpr std::string_view copyProxyWarning = "cp-async-proxy";
constexpr std::string_view tensorFenceWarning = "tcgen05-fence";
constexpr std::string_view tensorOrderWarning = "tcgen05-order";
constexpr std::array warningNames = {scatterWarning, scalarUpdateWarning, copyProxyWarning,
                                     tensorFenceWarning, tensorOrderWarning};

/// A kernel as its file declares it.
struct EntryPoint {
  struct Parameter {
    /// As PTX spells it: "u64", "f32", "b8"...
    std::string type;
    uint32_t bytes = 0;
    uint32_t line = 0;
  };
  std::string name;
  std::vector<Parameter> parameters;
  std::optional<std::array<uint32_t, 3>> requiredBlock;
};

/// Reads the `.target` and the kernels of a PTX file.
runtime::Status describePtx(const runtime::CodeImage &image, std::string &target,
                            std::vector<EntryPoint> &entries);
/// The same for AMDGPU LLVM IR. If it names no chip, the image must have a target.
runtime::Status describeLlvmIr(const runtime::CodeImage &image, std::string &target,
                               std::vector<EntryPoint> &entries);

/// Its addresses are the host's, so a launch works in place on any memory named in its regions.
class Simulator : public runtime::Device {
public:
  virtual Counters counters() const = 0;
  virtual void resetCounters() = 0;
  /// For the launches that follow.
  virtual void setOptions(Options options) = 0;
  /// Those since the last call.
  virtual std::vector<Warning> takeWarnings() = 0;
  virtual Profile takeProfile() = 0;
};

std::unique_ptr<Simulator> createSimulator();

} // namespace heddle::sim
