#include "simulator/timing/Gpu.h"

#include "simulator/Error.h"

#include <nlohmann/json.hpp>
#include <ranges>

namespace heddle::sim::timing {
namespace {

const std::map<std::string, std::string_view> files = {
#include "simulator/timing/Gpus.inc"
};

Gpu fromJson(const std::string &name, const nlohmann::json &file) {
  auto refuse = [&](const std::string &message) { refuseAt(name, {1, 1}, message); };
  std::string base = file.value("base", "");
  if (!base.empty() && !files.contains(base))
    refuse(concat("the base '", base, "' is not a GPU that Heddle knows, such as h100-sxm"));
  Gpu known = base.empty() ? Gpu() : findGpu(base);
  for (const auto &[key, value] : file.at("rates").get<nlohmann::json::object_t>()) {
    if (std::ranges::count(std::views::keys(known.keys), key) == 0)
      refuse(concat("there is no rate named '", key, "'; heddle.timing.rates lists them"));
    known.given[key] = value;
  }
  Gpu gpu{name, file.value("target", known.target), known.given};
  for (const auto &[key, range] : gpu.keys) {
    if (range != Gpu::Optional && !gpu.given.contains(key))
      refuse(concat("the rate '", key, "' is missing; give it, or name a \"base\""));
    bool mayBeZero = range != Gpu::Positive;
    if (double value = gpu.given[key]; value < (mayBeZero ? 0 : 1e-3) || value > 1e6)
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
  auto names = std::views::keys(files);
  return {names.begin(), names.end()};
}

std::vector<std::pair<std::string, double>> ratesOf(const Gpu &gpu) {
  std::vector<std::pair<std::string, double>> rates;
  for (const auto &[key, range] : gpu.keys)
    rates.emplace_back(key, gpu.given.at(key));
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
