#include "host/profiler/Watcher.h"

#include "host/Environment.h"
#include "host/Placement.h"
#include "simulator/Grid.h"

namespace heddle::host {
namespace {

/// A driver may be too old for the PTX itself. Each launch asks again, mostly for the same text.
std::string assembleProbed(const std::string &ptx, std::string_view target) {
  constexpr size_t maxKept = 256;
  static const nvidia::Toolkit toolkit = findToolkit();
  static std::mutex mutex;
  static std::map<std::string, std::string> binaries;
  std::scoped_lock lock(mutex);
  if (binaries.size() > maxKept)
    binaries.clear();
  std::string &binary = binaries[ptx];
  // The calls of the checks draw warnings about speed.
  if (std::string warnings; binary.empty() && !toolkit.ptxas.empty())
    if (Status status = toolkit.assemble(ptx, target, binary, warnings); status.failed())
      throw sim::Error(status.code, status.message);
  return binary;
}

class Watcher final : public runtime::Observer {
public:
  Watcher(runtime::Device &device, const Watch &watch) : device(device), watch(watch) {}

  Status launch(const runtime::CodeImage &image, runtime::Module &module, std::string_view kernel,
                const runtime::Launch &launch) override {
    if (sim::volume(launch.grid) == 0)
      return module.launch(kernel, launch);
    if ((watch.guards || watch.probes >= Probes::Scopes) && !image.target.starts_with("sm_"))
      return {Status::Refused, "error: traces, and checks on a GPU, work only on PTX\n"};
    sim::probes::Request request{device, image, kernel, launch};
    if (!watch.simulated && !image.binary.empty())
      request.assemble = [&](const std::string &ptx) { return assembleProbed(ptx, image.target); };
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

private:
  runtime::Device &device;
  Watch watch;
};

} // namespace

std::shared_ptr<runtime::Observer> watchLaunches(runtime::Device &device, const Watch &watch) {
  return std::make_shared<Watcher>(device, watch);
}

} // namespace heddle::host
