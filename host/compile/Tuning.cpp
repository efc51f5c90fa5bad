#include "host/compile/Tuning.h"

#include "host/Failure.h"

#include <fstream>
#include <nlohmann/json.hpp>

using nlohmann::json;

namespace heddle::host {

constexpr int version = 1;

Tuning readTuning(const std::filesystem::path &file) {
  std::string place = file.string() + ":1:1";
  std::ifstream stream(file);
  if (!stream || std::filesystem::is_directory(file))
    refuse(place, "cannot read the tuning file");
  Tuning tuning;
  try {
    json whole = json::parse(stream);
    if (whole.at("version") != version)
      refuse(place, "this tuning file has version ", whole["version"].dump(),
             ", but Heddle reads version ", version);
    for (const auto &[key, entry] : whole.at("kernels").items())
      tuning[key] = {entry.at("target"), entry.at("kind"), entry.at("location"),
                     entry.at("strategy"), entry.at("measured_by")};
  } catch (const json::exception &error) {
    refuse(place, "this is not a tuning file: ", error.what());
  }
  return tuning;
}

std::string toJson(const Tuning &tuning) {
  nlohmann::ordered_json whole = {{"version", version}, {"kernels", json::object()}};
  for (const auto &[key, kernel] : tuning)
    whole["kernels"][key] = {{"target", kernel.target},
                             {"kind", kernel.kind},
                             {"location", kernel.location},
                             {"strategy", kernel.strategy},
                             {"measured_by", kernel.measuredBy}};
  return whole.dump(2, ' ', false, json::error_handler_t::replace) + "\n";
}

} // namespace heddle::host
