#include "host/profiler/Watcher.h"

#include "host/Compile.h"
#include "host/Placement.h"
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
  Watcher(runtime::Device &device, const Watch &watch) : device(device), watch(watch) {}

  Status launch(const runtime::CodeImage &image, runtime::Module &module, std::string_view kernel,
                const runtime::Launch &launch) override {
    if (sim::volume(launch.grid) == 0)
      return module.launch(kernel, launch);
    auto make = [&] { return makeLaunch(image, module, kernel, launch); };
    if (watch.estimator)
      return watch.estimator->launch(image, kernel, launch, watch.options, make);
    if (watch.probes == Probes::Layouts && targetOf(image.target).traits.hasTimingModel) {
      // A launch that faults still has its counts, and says itself what is wrong.
      Status status =
          Estimator({.gpu = watch.gpu}).launch(image, kernel, launch, watch.options, [] {
            return Status();
          });
      if (status.code == Status::Usage || status.message.find("interrupted") != std::string::npos)
        return status;
    }
    return make();
  }

private:
  Status makeLaunch(const runtime::CodeImage &image, runtime::Module &module,
                    std::string_view kernel, const runtime::Launch &launch) {
    if (const TargetTraits &traits = targetOf(image.target).traits;
        watch.guards && !traits.checksOnDevice)
      return {Status::Refused, "error: on an " + std::string(traits.vendor) +
                                   " GPU, --check and --timeout need the simulator\n"};
    sim::probes::Request request{device, image, kernel, launch};
    if (!watch.simulated && !image.binary.empty())
      request.assemble = [&](const std::string &text) { return assembleProbed(text, image); };
    Status status;
    if (watch.guards)
      status = launchGuarded(request, *watch.guards);
    else if (watch.probes >= Probes::Scopes)
      status = recorder().trace(request, watch.simulated);
    else
      status = module.launch(kernel, launch);
    if (watch.probes == Probes::Layouts)
      recorder().addProfile(image, kernel, simulator()->takeProfile());
    return watch.printsBuffers && !status.failed() ? printBuffers(device, kernel, launch) : status;
  }

  runtime::Device &device;
  Watch watch;
};

} // namespace

std::shared_ptr<runtime::Observer> watchLaunches(runtime::Device &device, const Watch &watch) {
  return std::make_shared<Watcher>(device, watch);
}

} // namespace heddle::host
