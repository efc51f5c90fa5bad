#include "host/Placement.h"

#include "host/Compile.h"
#include "host/Environment.h"
#include "runtime/cuda/CudaDevice.h"
#include "runtime/hip/HipDevice.h"

#include <algorithm>

namespace heddle::host {

static constexpr const char *defaultTarget = "sm_90a";

/// With "auto" as the device, NVIDIA's GPU comes before AMD's.
static Status placeOnGpu(const std::string &device, const std::string &target, int ordinal,
                         Placement &placement) {
  if (device == "auto") {
    if (!target.starts_with("gfx") && !placeOnGpu("cuda", target, ordinal, placement).failed())
      return {};
    return target.starts_with("sm_") ? Status{Status::Refused}
                                     : placeOnGpu("hip", target, ordinal, placement);
  }
  std::unique_ptr<runtime::Device> gpu;
  HEDDLE_PROPAGATE(device == "hip" ? runtime::openHipDevice(ordinal, gpu)
                                   : runtime::openCudaDevice(ordinal, gpu));
  // Known targets come oldest first, so the last that the GPU can run suits it best.
  std::vector<std::string> candidates = target.empty() ? knownTargets() : std::vector{target};
  auto best = std::find_if(candidates.rbegin(), candidates.rend(),
                           [&](const std::string &each) { return gpu->canRun(each); });
  if (best == candidates.rend())
    return {Status::Refused,
            runtime::errorAt({}, gpu->name() + " cannot run code for " + candidates.front())};
  uint32_t multiprocessors = gpu->multiprocessors();
  placement = {std::move(gpu), *best, false, multiprocessors};
  return {};
}

std::string requestedTarget(std::string_view target) {
  std::string name = target.empty() ? environmentVariable("HEDDLE_TARGET") : std::string(target);
  return name.empty() ? name : resolveTarget(name);
}

std::string targetToCompile(std::string_view target) {
  if (std::string requested = requestedTarget(target); !requested.empty())
    return requested;
  Placement placement;
  return placeOnGpu("auto", {}, 0, placement).failed() ? defaultTarget : placement.target;
}

Placement place(std::string device, const std::string &target, int ordinal,
                uint32_t multiprocessors) {
  if (multiprocessors != 0 && device == "auto")
    device = "sim";
  if (multiprocessors != 0 && device != "sim")
    refuse({}, "--sim-sms needs the simulator", Status::Usage);
  if (std::string chosen = environmentVariable("HEDDLE_DEVICE");
      device == "auto" && !chosen.empty())
    device = chosen;
  if (device != "auto" && device != "cuda" && device != "hip" && device != "sim")
    refuse({}, "unknown device '" + device + "'; the devices are auto, cuda, hip and sim",
           Status::Usage);

  if (device != "sim") {
    Placement placement;
    Status status = placeOnGpu(device, target, ordinal, placement);
    if (!status.failed())
      return placement;
    if (device != "auto")
      throw Failure(status);
  }
  return {simulator(), target.empty() ? defaultTarget : target, true,
          simulatedMultiprocessors(multiprocessors)};
}

uint32_t simulatedMultiprocessors(uint32_t asked) {
  uint64_t count =
      asked ? asked : environmentCount("HEDDLE_SIM_SMS", sim::Options().multiprocessors);
  if (count < 1 || count > 65535)
    refuse({}, "the simulator cannot have " + std::to_string(count) + " multiprocessors",
           Status::Usage);
  return static_cast<uint32_t>(count);
}

const std::shared_ptr<sim::Simulator> &simulator() {
  static const std::shared_ptr<sim::Simulator> instance = sim::createSimulator();
  return instance;
}

std::vector<std::pair<std::string, uint64_t>> simulatorCounters() {
  sim::Counters counters = simulator()->counters();
  return {{"launches", counters.launches},
          {"warp_instructions", counters.warpInstructions},
          {"global_sectors", counters.globalSectors},
          {"copy_engine_bytes", counters.copyEngineBytes},
          {"shared_bank_conflicts", counters.sharedBankConflicts},
          {"matrix_flops", counters.matrixFlops},
          {"peak_device_bytes", counters.peakDeviceBytes}};
}

} // namespace heddle::host
