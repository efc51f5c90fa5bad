#include "host/profiler/Watcher.h"

#include "host/compile/Compile.h"
#include "host/launch/Placement.h"
#include "simulator/Grid.h"

namespace heddle::host {
namespace {

/// A driver may be too old for the PTX itself. Each launch asks again, mostly for the same text.
std::string assembleProbed(const std::string &text, const runtime::CodeImage &image) {
  constexpr size_t maxKept = 256;
  static const Job tools = [] {
    Job job;
    addTools(job);
    return job;
  }();
  static std::mutex mutex;
  static std::map<std::string, std::string> binaries;
  std::scoped_lock lock(mutex);
  if (binaries.size() > maxKept)
    binaries.clear();
  std::string &binary = binaries[text];
  if (binary.empty()) {
    Job job = tools;
    job.fileName = image.name;
    job.options.target = image.target;
    try {
      // The calls of the checks draw warnings about speed.
      std::string warnings;
      binary = targetOf(job).assembleForDriver(job, text, warnings);
    } catch (const Failure &failure) {
      throw sim::Error(failure.code, failure.what());
    }
  }
  return binary;
}

class Watcher final : public runtime::Observer {
public:
  Watcher(runtime::Device &device, Checks checks, Probes probes, bool guards)
      : device(device), checks(std::move(checks)), probes(probes), guards(guards) {}

  Status launch(const runtime::CodeImage &image, runtime::Module &module, std::string_view kernel,
                const runtime::Launch &launch) override {
    if (sim::volume(launch.grid) == 0)
      return module.launch(kernel, launch);
    auto make = [&] { return makeLaunch(image, module, kernel, launch); };
    if (checks.estimator)
      return checks.estimator->launch(image, kernel, launch, checks.options, make);
    if (probes == Probes::Layouts && targetOf(image.target).traits.hasTimingModel) {
      // A launch that faults still has its counts, and says itself what is wrong.
      Estimator estimator({.gpu = checks.gpu});
      Status status =
          estimator.launch(image, kernel, launch, checks.options, [] { return Status(); });
      if (status.code == Status::Usage || status.message.find("interrupted") != std::string::npos)
        return status;
    }
    return make();
  }

private:
  Status makeLaunch(const runtime::CodeImage &image, runtime::Module &module,
                    std::string_view kernel, const runtime::Launch &launch) {
    if (const TargetTraits &traits = targetOf(image.target).traits;
        guards && !traits.checksOnDevice)
      return runtime::refusal({}, "on an ", traits.vendor,
                              " GPU, --check and --timeout need the simulator");
    sim::probes::Request request{device, image, kernel, launch};
    if (!simulated && !image.binary.empty())
      request.assemble = [&](const std::string &text) { return assembleProbed(text, image); };
    Status status;
    if (guards)
      status = launchGuarded(request, {.checksBounds = checks.options.check,
                                       .launchSeconds = checks.options.timeoutSeconds});
    else if (probes >= Probes::Scopes)
      status = recorder().trace(request, simulated);
    else
      status = module.launch(kernel, launch);
    if (probes == Probes::Layouts)
      recorder().addProfile(image, kernel, simulator()->takeProfile());
    return checks.printsBuffers && !status.failed() ? printBuffers(device, kernel, launch) : status;
  }

  runtime::Device &device;
  Checks checks;
  Probes probes;
  bool guards;
  bool simulated = &device == simulator().get();
};

} // namespace

std::shared_ptr<runtime::Observer> watchLaunches(runtime::Device &device, const Checks &checks,
                                                 Probes probes, bool guards) {
  return std::make_shared<Watcher>(device, checks, probes, guards);
}

} // namespace heddle::host
