#include "runtime/Bundle.h"

#include <algorithm>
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
    throw std::invalid_argument(concat("a plan has a step of unknown kind ", kind));
  else if (kind == Kind)
    return fields.get<std::variant_alternative_t<Kind, Step>>();
  else
    return readStep<Kind + 1>(kind, fields);
}

json writeBytes(const std::string &bytes) {
  return json::binary(std::vector<uint8_t>(bytes.begin(), bytes.end()));
}

std::string readBytes(const json &in) { return {in.get_binary().begin(), in.get_binary().end()}; }

} // namespace

// A field that version 2 lacks keeps its default.
#define FIELDS NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT

// NOLINTBEGIN(readability-identifier-naming): the library's hooks.
namespace step {
FIELDS(Constant, value)
FIELDS(ReadArgument, parameter)
FIELDS(ReadExtent, parameter, dimension)
FIELDS(ReadGeometry, field)
FIELDS(Arithmetic, op, lhs, rhs, bits)
FIELDS(Require, condition, code, text, values, shapes)
FIELDS(LaunchKernel::Operand, value, bytes)
FIELDS(LaunchKernel, image, symbol, grid, block, sharedBytes, operands)
FIELDS(Select, condition, ifTrue, ifFalse)
FIELDS(Jump, target, unless)
FIELDS(Assign, variable, value)
FIELDS(ReadRank, parameter)
FIELDS(ReadExtentAt, parameter, dimension)
FIELDS(ReadKernel, image, field)
FIELDS(FindConstant, constant)
FIELDS(Allocate, bytes)
FIELDS(Release, address)
FIELDS(AddExtent, result, extent)
FIELDS(PlaceResult, result, elementBytes, over)
FIELDS(Copy, to, from, bytes)
FIELDS(Clear, address, bytes)
FIELDS(ReadMemory, address, bytes)
FIELDS(EncodeTensorMap, address, extents, strides, box, elementBytes, swizzleBytes)
FIELDS(AreApart, first, second)
FIELDS(Note, unless, text)
FIELDS(CallHost, number, addresses)

void to_json(json &out, const Step &step) {
  std::visit([&](const auto &fields) { out = json::array({step.index(), fields}); }, step);
}

void from_json(const json &in, Step &step) { step = readStep(in.at(0).get<size_t>(), in.at(1)); }
} // namespace step

void to_json(json &out, const Image &image) {
  out = {{"name", image.name},
         {"text", image.text},
         {"binary", writeBytes(image.binary)},
         {"deferred", image.deferred}};
}

void from_json(const json &in, Image &image) {
  image = {in.at("name"), in.at("text"), readBytes(in.at("binary")), in.value("deferred", false)};
}

FIELDS(Parameter, kind, type, shape, location, name)
FIELDS(Function, name, location, parameters, plan, results, takesGrid, block)

void to_json(json &out, const TargetCode &code) {
  out = {{"target", code.target},
         {"images", code.images},
         {"functions", code.functions},
         {"recipe", writeBytes(code.recipe)}};
  for (const std::string &constant : code.constants)
    out["constants"].push_back(writeBytes(constant));
}

void from_json(const json &in, TargetCode &code) {
  code = {in.at("target"), in.at("images"), in.at("functions")};
  if (in.contains("constants"))
    std::ranges::transform(in["constants"], std::back_inserter(code.constants), readBytes);
  if (in.contains("recipe"))
    code.recipe = readBytes(in["recipe"]);
}

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Bundle, targets)
// NOLINTEND(readability-identifier-naming)

std::string encode(const Bundle &bundle) {
  std::string bytes(magic);
  bytes.append(reinterpret_cast<const char *>(&bundleVersion), sizeof bundleVersion);
  json::to_cbor(json(bundle), bytes);
  return bytes;
}

Status decode(std::string_view bytes, Bundle &bundle) {
  uint32_t version = 0;
  if (!bytes.starts_with(magic) || bytes.size() < magic.size() + sizeof version)
    return refusal({}, "this is not a Heddle bundle");
  std::memcpy(&version, bytes.data() + magic.size(), sizeof version);
  if (version < 2 || version > bundleVersion)
    return refusal({}, "the bundle has version ", version,
                   ", and this runtime reads versions 2 to ", bundleVersion, "; compile it again");
  try {
    json::from_cbor(bytes.substr(magic.size() + sizeof version)).get_to(bundle);
  } catch (const std::exception &error) {
    return refusal({}, "the bundle is damaged: ", error.what());
  }
  return {};
}

} // namespace heddle::runtime
