// Estimates launches in place of making them. The model is in simulator/timing.
#pragma once

#include "host/Failure.h"
#include "runtime/Bundle.h"
#include "simulator/timing/Estimate.h"

#include <mutex>

namespace heddle::host {

/// The names of the GPUs whose rates Heddle has, with commas between them.
std::string knownGpus();

/// `gpu` is a name or a JSON file. If it is empty, HEDDLE_GPU stands in, and else the target
/// decides, which may be empty too.
sim::timing::Gpu chooseGpu(const std::string &gpu, const std::string &target);

std::vector<std::pair<std::string, double>> ratesOf(const std::string &gpu);

/// Its launches follow one another in a stream.
class Estimator {
public:
  /// Which launches are also made, so that they have their results.
  enum class Runs : uint8_t { None, Quick, All };

  struct Settings {
    /// As for `chooseGpu`, with the first launch's target.
    std::string gpu;
    Runs runs = Runs::None;
    /// Only the order of the totals matters. So what has no estimate is run and counted.
    bool ranks = false;
    /// The GPU takes the simulator's number of multiprocessors, and not the other way round.
    bool followsSimulator = false;
    /// Where Triton is, for its ptxas.
    std::string tritonPackage;
  };

  explicit Estimator(Settings settings);
  ~Estimator();

  /// How many the simulator is to have for code of that target, if it has `own` by itself.
  uint32_t multiprocessorsFor(const std::string &target, uint32_t own) const;
  /// Before a call. A plan that reads the device's memory needs the results of its launches.
  void expect(const runtime::Function &function);
  /// `make` makes the launch. With `Options::profile`, the estimate goes to the recorder too.
  Status launch(const runtime::CodeImage &image, std::string_view kernel,
                const runtime::Launch &launch, const sim::Options &options,
                const std::function<Status()> &make);
  /// Forgets the launches so far. While it `rehearses`, it estimates no launch twice.
  void restart(bool rehearses);

  double microseconds() const;
  /// For people, and as `--stats` writes it.
  std::string report() const;
  std::string json() const;

private:
  Status count(const runtime::Launch &launch, const sim::Options &options,
               const std::function<Status()> &make);
  void startStream(std::string_view kernel, const std::string &target, uint32_t multiprocessors);
  sim::timing::Assembly assemble(const runtime::CodeImage &image, std::string_view kernel);
  void note(const std::string &text);

  Settings settings;
  bool needsResults = false, isRehearsing = false;
  mutable std::mutex mutex;
  std::optional<sim::timing::Stream> stream;
  std::vector<sim::timing::Estimate> estimates;
  /// What ptxas said of each image.
  std::map<std::string, std::string, std::less<>> logs;
  /// By kernel and grid, whether the launch was made.
  std::map<std::pair<std::string, std::array<uint32_t, 3>>, bool> wasMade;
  std::vector<std::string> notes;
};

} // namespace heddle::host
