#include "host/launch/Placement.h"

#include "host/compile/Compile.h"
#include "host/process/Environment.h"

#include <algorithm>

namespace heddle::host {

static constexpr const char *defaultTarget = "sm_90a";

/// Empty if there is none. Known targets come oldest first, so the last that it can run suits best.
static std::string bestTargetFor(const runtime::Device &gpu) {
  std::string best;
  for (const std::string &target : knownTargets())
    best = gpu.canRun(architectureOf(target)) ? target : best;
  return best;
}

/// Says why the GPU is of no use, if so.
static std::string placeOn(std::unique_ptr<runtime::Device> gpu, const std::string &target,
                           Placement &placement) {
  std::string best = bestTargetFor(*gpu);
  if (target.empty() ? !best.empty() : gpu->canRun(architectureOf(target))) {
    uint32_t multiprocessors = gpu->multiprocessors();
    placement = {std::move(gpu), target.empty() ? best : target, false, multiprocessors};
    return {};
  }
  return gpu->name() + " cannot run code for " + (target.empty() ? "any target" : target) +
         (best.empty() ? " (its chip, " + gpu->architecture() + ", is unsupported)"
                       : " (the target that fits it is " + best + ")");
}

/// The target's own vendor comes first. Without a device, there may be a warning.
static Placement placeOnAnyGpu(const std::string &target, int ordinal) {
  Placement placement;
  std::vector vendors = {&targetOf(target)};
  std::ranges::remove_copy(allTargets(), std::back_inserter(vendors), &targetOf(target));
  for (const Target *vendor : vendors) {
    std::unique_ptr<runtime::Device> gpu;
    if (vendor->openDevice(ordinal, gpu).failed())
      continue;
    std::string obstacle = placeOn(std::move(gpu), target, placement);
    if (obstacle.empty())
      break;
    if (placement.warning.empty())
      placement.warning = "warning: " + obstacle + ", so the simulator takes its place\n";
  }
  return placement;
}

std::string requestedTarget(std::string_view target) {
  std::string name = target.empty() ? environmentVariable("HEDDLE_TARGET") : std::string(target);
  return name.empty() ? name : resolveTarget(name);
}

std::string targetToCompile(std::string_view target) {
  if (std::string requested = requestedTarget(target); !requested.empty())
    return requested;
  Placement placement = placeOnAnyGpu({}, 0);
  return placement.device ? placement.target : defaultTarget;
}

Placement place(std::string device, const std::string &target, int ordinal,
                uint32_t multiprocessors) {
  if (multiprocessors != 0 && device == "auto")
    device = "sim";
  if (multiprocessors != 0 && device != "sim")
    refuseUsage("--sim-sms needs the simulator");
  if (std::string chosen = environmentVariable("HEDDLE_DEVICE");
      device == "auto" && !chosen.empty())
    device = chosen;
  auto vendor = std::ranges::find(allTargets(), device,
                                  [](const Target *each) { return each->traits.platform; });
  if (device != "auto" && device != "sim" && vendor == allTargets().end())
    refuseUsage("unknown device '", device, "'; the devices are auto, cuda, hip and sim");

  Placement placement;
  if (device == "auto") {
    placement = placeOnAnyGpu(target, ordinal);
  } else if (device != "sim") {
    std::unique_ptr<runtime::Device> gpu;
    check((*vendor)->openDevice(ordinal, gpu));
    if (std::string obstacle = placeOn(std::move(gpu), target, placement); !obstacle.empty())
      refuse({}, obstacle);
  }
  if (placement.device)
    return placement;
  return {simulator(), target.empty() ? defaultTarget : target, true,
          simulatedMultiprocessors(multiprocessors), placement.warning};
}

uint32_t simulatedMultiprocessors(uint32_t asked) {
  uint64_t count =
      asked ? asked : environmentCount("HEDDLE_SIM_SMS", sim::Options().multiprocessors);
  if (count < 1 || count > 65535)
    refuseUsage("the simulator cannot have ", count, " multiprocessors");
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
          {"copy_engine_bytes", counters.tmaBytes},
          {"shared_bank_conflicts", counters.sharedBankConflicts},
          {"matrix_flops", counters.matrixFlops},
          {"peak_device_bytes", counters.peakDeviceBytes}};
}

} // namespace heddle::host
