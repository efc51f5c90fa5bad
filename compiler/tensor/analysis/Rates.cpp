#include "compiler/tensor/analysis/Rates.h"

#include "llvm/ADT/StringMap.h"
#include "llvm/Support/JSON.h"

namespace heddle::fused {

static const llvm::StringMap<llvm::json::Value> &gpus() {
  static const llvm::StringMap<llvm::json::Value> all = [] {
    llvm::StringMap<llvm::json::Value> parsed;
    for (auto [name, text] : std::initializer_list<std::pair<const char *, const char *>>{
#include "simulator/timing/Gpus.inc"
         })
      parsed.try_emplace(name, llvm::cantFail(llvm::json::parse(text)));
    return parsed;
  }();
  return all;
}

static double rateOf(llvm::StringRef gpu, llvm::StringRef name) {
  const llvm::json::Object &file = *gpus().at(gpu).getAsObject();
  std::optional<double> rate = file.getObject("rates")->getNumber(name);
  return rate ? *rate : rateOf(*file.getString("base"), name);
}

Rates ratesOf(const Chip &chip) {
  llvm::StringRef gpu = "a100";
  for (const auto &entry : gpus())
    if (entry.second.getAsObject()->getString("target") == chip.name)
      gpu = entry.first();
  auto rate = [&](llvm::StringRef name) { return rateOf(gpu, name); };
  double perCycle = 1000 / rate("clock_mhz") * chip.multiprocessors / rate("multiprocessors");
  return {rate("mma_flops"),
          rate("wgmma_flops"),
          rate("load_bytes"),
          rate("store_bytes"),
          rate("l2_gbs") * perCycle,
          rate("dram_gbs") * perCycle,
          rate("dram_latency") + rate("dram_spread") + rate("dram_load_latency"),
          rate("block_latency"),
          rate("next_launch_us") * rate("clock_mhz")};
}

} // namespace heddle::fused
