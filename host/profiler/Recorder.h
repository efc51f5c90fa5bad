// What the profiler collects from the launches of a process, while it is asked to.
#pragma once

#include "compiler/driver/Compiler.h"
#include "host/Failure.h"
#include "probes/Probes.h"
#include "simulator/Simulator.h"
#include "simulator/timing/Estimate.h"

#include <atomic>
#include <mutex>

namespace heddle::host {

/// The launches of one compiled kernel.
struct KernelProfile {
  std::string name;
  std::string target;
  /// The whole image, which may describe the kernel's tiles.
  std::string assembly;
  uint64_t launches = 0;
  sim::Profile lines;

  /// The estimates: their sum, its parts by line, and the longest. AMD's kernels have none.
  std::string gpu;
  uint64_t estimates = 0;
  double microseconds = 0;
  std::map<sim::SourceLine, sim::timing::Activities> times;
  sim::timing::Estimate longest;

  sim::Counters total() const;
};

/// Gives the text of a file of source, or nothing if it is gone.
using SourceReader = std::function<std::string(const std::string &path)>;

struct ProfileReport {
  std::string table;
  /// HTML that needs no other file.
  std::string page;
  /// What the page is drawn from.
  std::string json;
};

ProfileReport reportProfile(std::span<const KernelProfile> kernels, const SourceReader &read);

struct TraceReport {
  /// In Chrome's format.
  std::string json;
  /// Whole lines, on what is missing from it.
  std::string notes;
};

class Recorder {
public:
  /// Compilations and launches from now on follow this.
  std::atomic<Probes> probes = Probes::None;

  void addProfile(const runtime::CodeImage &image, std::string_view kernel,
                  const sim::Profile &lines);
  void addEstimate(const runtime::CodeImage &image, const std::string &gpu,
                   const sim::timing::Estimate &estimate);
  /// Launches the kernel, and keeps its timeline in place of that of its last launch.
  runtime::Status trace(const sim::probes::Request &request, bool simulated);

  /// Each forgets what it returns.
  std::vector<KernelProfile> takeProfiles();
  TraceReport takeTrace();

private:
  struct KernelTrace {
    std::string name;
    /// The timeline's labels are views of it.
    std::unique_ptr<std::string> assembly;
    std::array<uint32_t, 3> grid;
    bool simulated;
    sim::probes::Timeline timeline;
  };

  KernelProfile &profileOf(const runtime::CodeImage &image, std::string_view kernel);

  std::mutex mutex;
  std::vector<KernelProfile> profiles;
  std::vector<KernelTrace> traces;
};

/// The process has one, as it has one simulator.
Recorder &recorder();

} // namespace heddle::host
