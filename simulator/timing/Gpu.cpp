#include "simulator/timing/Gpu.h"

#include "simulator/Error.h"

#include <map>
#include <nlohmann/json.hpp>

namespace heddle::sim::timing {
namespace {

struct Field {
  std::string_view key;
  double Gpu::*member;
  bool mayBeZero = false;
  bool isOptional = false;
};

const std::vector<Field> fields = {
    {"multiprocessors", &Gpu::multiprocessors},
    {"max_warps", &Gpu::maxWarps},
    {"max_blocks", &Gpu::maxBlocks},
    {"l1_kib", &Gpu::l1Kib},
    {"shared_kib", &Gpu::sharedKib},
    {"l2_mib", &Gpu::l2Mib},
    {"dirty_mib", &Gpu::dirtyMib, true},
    {"clock_mhz", &Gpu::clockMhz},
    {"throttle", &Gpu::throttle, true},
    {"throttle_onset", &Gpu::throttleOnset, true},
    {"throttle_us", &Gpu::throttleUs, true},
    {"issue_power", &Gpu::issuePower, true},
    {"l2_power", &Gpu::l2Power, true},
    {"dram_power", &Gpu::dramPower, true},
    {"launch_us", &Gpu::launchUs, true},
    {"next_launch_us", &Gpu::nextLaunchUs, true},
    {"block_latency", &Gpu::blockLatency, true},
    {"block_interval", &Gpu::blockInterval, true},
    {"bunching", &Gpu::bunching, true},
    {"fetch_cycles", &Gpu::fetchCycles, true},
    {"float_interval", &Gpu::floatInterval},
    {"integer_interval", &Gpu::integerInterval},
    {"special_interval", &Gpu::specialInterval},
    {"double_interval", &Gpu::doubleInterval},
    {"memory_interval", &Gpu::memoryInterval},
    {"arithmetic_latency", &Gpu::arithmeticLatency, true},
    {"special_latency", &Gpu::specialLatency, true},
    {"branch_latency", &Gpu::branchLatency, true},
    {"barrier_latency", &Gpu::barrierLatency, true},
    {"mbarrier_latency", &Gpu::mbarrierLatency, true},
    {"fence_latency", &Gpu::fenceLatency, true},
    {"spill_latency", &Gpu::spillLatency, true},
    {"mma_flops", &Gpu::mmaFlops},
    {"wgmma_flops", &Gpu::wgmmaFlops},
    {"double_mma_flops", &Gpu::doubleMmaFlops},
    {"mma_latency", &Gpu::mmaLatency, true},
    {"wgmma_latency", &Gpu::wgmmaLatency, true},
    {"wgmma_interval", &Gpu::wgmmaInterval},
    {"wgmma_queue", &Gpu::wgmmaQueue},
    {"wgmma_issue", &Gpu::wgmmaIssue, true},
    {"tcgen05_flops", &Gpu::tcgen05Flops, true, true},
    {"tcgen05_latency", &Gpu::tcgen05Latency, true, true},
    {"tcgen05_interval", &Gpu::tcgen05Interval, true, true},
    {"tcgen05_queue", &Gpu::tcgen05Queue, true, true},
    {"tensor_load_bytes", &Gpu::tensorLoadBytes, true, true},
    {"tensor_store_bytes", &Gpu::tensorStoreBytes, true, true},
    {"tensor_copy_bytes", &Gpu::tensorCopyBytes, true, true},
    {"tensor_latency", &Gpu::tensorLatency, true, true},
    {"shared_latency", &Gpu::sharedLatency, true},
    {"line_cycles", &Gpu::lineCycles},
    {"access_cycles", &Gpu::accessCycles},
    {"fill_cycles", &Gpu::fillCycles},
    {"l2_latency", &Gpu::l2Latency, true},
    {"dram_latency", &Gpu::dramLatency, true},
    {"dram_spread", &Gpu::dramSpread, true},
    {"l2_load_latency", &Gpu::l2LoadLatency, true},
    {"dram_load_latency", &Gpu::dramLoadLatency, true},
    {"copy_latency", &Gpu::copyLatency, true},
    {"tma_latency", &Gpu::tmaLatency, true},
    {"tma_interval", &Gpu::tmaInterval},
    {"tma_overlap", &Gpu::tmaOverlap, true, true},
    {"load_bytes", &Gpu::loadBytes},
    {"store_bytes", &Gpu::storeBytes},
    {"request_bytes", &Gpu::requestBytes},
    {"atomic_cycles", &Gpu::atomicCycles},
    {"l2_gbs", &Gpu::l2Gbs},
    {"l2_write_gbs", &Gpu::l2WriteGbs},
    {"dram_gbs", &Gpu::dramGbs},
    {"dram_request_bytes", &Gpu::dramRequestBytes},
    {"drift_cycles", &Gpu::driftCycles, true},
};

const std::map<std::string, std::string_view> files = {
#include "simulator/timing/Gpus.inc"
};

Gpu fromJson(const std::string &name, const nlohmann::json &file) {
  auto refuse = [&](const std::string &message) { refuseAt(name, {1, 1}, message); };
  std::string base = file.value("base", "");
  if (!base.empty() && !files.contains(base))
    refuse(concat("the base '", base, "' is not a GPU that Heddle knows, such as h100-sxm"));
  Gpu gpu = base.empty() ? Gpu() : findGpu(base);
  gpu.name = name;
  gpu.target = file.value("target", gpu.target);
  const nlohmann::json &rates = file.at("rates");
  for (const auto &entry : rates.items())
    if (std::ranges::count(fields, entry.key(), &Field::key) == 0)
      refuse(concat("there is no rate named '", entry.key(), "'; heddle.timing.rates lists them"));
  for (auto [key, member, mayBeZero, isOptional] : fields) {
    if (base.empty() && !isOptional && !rates.contains(key))
      refuse(concat("the rate '", key, "' is missing; give it, or name a \"base\""));
    double value = gpu.*member = rates.value(key, gpu.*member);
    if (value < (mayBeZero ? 0 : 1e-3) || value > 1e6)
      refuse(
          concat("the rate '", key, "' must be from ", mayBeZero ? "0" : "0.001", " to a million"));
  }
  if (gpu.multiprocessors < 1 || gpu.multiprocessors > UINT16_MAX || gpu.throttle >= 1)
    refuse("a GPU has 1 to 65535 multiprocessors, and a throttle below 1");
  if (gpu.tmaOverlap > 1)
    refuse("the rate 'tma_overlap' must be from 0 to 1");
  if (!gpu.target.starts_with("sm_"))
    refuse("the \"target\" must be one of NVIDIA's, such as sm_90a");
  return gpu;
}

} // namespace

std::vector<std::string> knownGpus() {
  std::vector<std::string> names;
  names.reserve(files.size());
  for (const auto &[name, text] : files)
    names.push_back(name);
  return names;
}

std::vector<std::pair<std::string, double>> ratesOf(const Gpu &gpu) {
  std::vector<std::pair<std::string, double>> rates;
  rates.reserve(fields.size());
  for (const Field &field : fields)
    rates.emplace_back(field.key, gpu.*field.member);
  return rates;
}

Gpu parseGpu(const std::string &name, std::string_view text) {
  try {
    return fromJson(name, nlohmann::json::parse(text));
  } catch (const nlohmann::json::exception &error) {
    refuseAt(name, {1, 1}, concat("this is not a file of a GPU's rates: ", error.what()));
  }
}

Gpu findGpu(const std::string &name) { return parseGpu(name, files.at(name)); }

} // namespace heddle::sim::timing
