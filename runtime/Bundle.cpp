#include "runtime/Bundle.h"

#include <bit>
#include <cstring>
#include <nlohmann/json.hpp>

using nlohmann::json;

namespace heddle::runtime {
namespace {

constexpr std::string_view magic{"HEDDLE\0\0", 8};
static_assert(std::endian::native == std::endian::little);

template <size_t Kind = 0>
Step readStep(size_t kind, const json &fields) {
  if constexpr (Kind == std::variant_size_v<Step>)
    throw std::invalid_argument("a plan has a step of unknown kind " + std::to_string(kind));
  else if (kind == Kind)
    return fields.get<std::variant_alternative_t<Kind, Step>>();
  else
    return readStep<Kind + 1>(kind, fields);
}

} // namespace

// NOLINTBEGIN(readability-identifier-naming): the library's hooks.
namespace step {
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Constant, value)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(ReadArgument, parameter)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(ReadExtent, parameter, dimension)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(ReadGeometry, field)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Arithmetic, op, lhs, rhs)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Require, condition, code, text, values)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(LaunchKernel::Operand, value, bytes)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(LaunchKernel, image, symbol, grid, block, sharedBytes, operands)

void to_json(json &out, const Step &step) {
  std::visit([&](const auto &fields) { out = json::array({step.index(), fields}); }, step);
}

void from_json(const json &in, Step &step) { step = readStep(in.at(0).get<size_t>(), in.at(1)); }
} // namespace step

void to_json(json &out, const Image &image) {
  out["name"] = image.name;
  out["text"] = image.text;
  out["binary"] = json::binary(std::vector<uint8_t>(image.binary.begin(), image.binary.end()));
}

void from_json(const json &in, Image &image) {
  in.at("name").get_to(image.name);
  in.at("text").get_to(image.text);
  const json::binary_t &binary = in.at("binary").get_binary();
  image.binary.assign(binary.begin(), binary.end());
}

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Parameter, kind, type, shape, location)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Function, name, location, parameters, plan)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(TargetCode, target, images, functions)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Bundle, targets)
// NOLINTEND(readability-identifier-naming)

std::string encode(const Bundle &bundle) {
  std::string bytes(magic);
  auto version = std::bit_cast<std::array<char, sizeof bundleVersion>>(bundleVersion);
  bytes.append(version.begin(), version.end());
  json::to_cbor(json(bundle), bytes);
  return bytes;
}

Status decode(std::string_view bytes, Bundle &bundle) {
  uint32_t version = 0;
  if (!bytes.starts_with(magic) || bytes.size() < magic.size() + sizeof version)
    return {Status::Refused, "error: this is not a Heddle bundle\n"};
  std::memcpy(&version, bytes.data() + magic.size(), sizeof version);
  if (version != bundleVersion)
    return {Status::Refused, "error: the bundle has version " + std::to_string(version) +
                                 ", and this runtime reads version " +
                                 std::to_string(bundleVersion) + "; compile it again\n"};
  try {
    json::from_cbor(bytes.substr(magic.size() + sizeof version)).get_to(bundle);
  } catch (const std::exception &error) {
    return {Status::Refused, std::string("error: the bundle is damaged: ") + error.what() + "\n"};
  }
  return {};
}

} // namespace heddle::runtime
