#include "host/ScalarType.h"

#include "llvm/ADT/APFloat.h"

using llvm::APFloat;

namespace heddle::host {
namespace {

struct Row {
  ScalarType type;
  APFloat::Semantics format = APFloat::S_IEEEdouble;
};

constexpr std::array rows = {
    Row{{"i1", ScalarType::Boolean, 1}},
    Row{{"i8", ScalarType::Integer, 1}},
    Row{{"i16", ScalarType::Integer, 2}},
    Row{{"i32", ScalarType::Integer, 4}},
    Row{{"i64", ScalarType::Integer, 8}},
    Row{{"f8E4M3FN", ScalarType::Float, 1}, APFloat::S_Float8E4M3FN},
    Row{{"f8E5M2", ScalarType::Float, 1}, APFloat::S_Float8E5M2},
    Row{{"f8E4M3FNUZ", ScalarType::Float, 1}, APFloat::S_Float8E4M3FNUZ},
    Row{{"f8E5M2FNUZ", ScalarType::Float, 1}, APFloat::S_Float8E5M2FNUZ},
    Row{{"bf16", ScalarType::Float, 2}, APFloat::S_BFloat},
    Row{{"f16", ScalarType::Float, 2}, APFloat::S_IEEEhalf},
    Row{{"f32", ScalarType::Float, 4}, APFloat::S_IEEEsingle},
    Row{{"f64", ScalarType::Float, 8}, APFloat::S_IEEEdouble},
    Row{{"complex<f32>", ScalarType::Complex, 8}},
    Row{{"complex<f64>", ScalarType::Complex, 16}},
    Row{{"b8", ScalarType::Integer, 1}},
    Row{{"b16", ScalarType::Bits, 2}, APFloat::S_IEEEhalf},
    Row{{"b32", ScalarType::Bits, 4}, APFloat::S_IEEEsingle},
    Row{{"b64", ScalarType::Bits, 8}, APFloat::S_IEEEdouble},
};

const Row *findRow(std::string_view name) {
  const auto *row = llvm::find_if(rows, [&](const Row &row) { return row.type.name == name; });
  return row == rows.end() ? nullptr : row;
}

const llvm::fltSemantics &formatOf(const ScalarType &type) {
  return APFloat::EnumToSemantics(findRow(type.name)->format);
}

} // namespace

std::optional<uint64_t> ScalarType::fromInteger(WideInteger value) const {
  if (kind == Float)
    return fromFloat(static_cast<double>(value));
  WideInteger count = WideInteger{1} << (kind == Boolean ? 1 : 8 * bytes);
  if (value < (kind == Boolean ? 0 : -count / 2) || value >= count)
    return std::nullopt;
  return static_cast<uint64_t>(value);
}

std::optional<uint64_t> ScalarType::fromFloat(double value) const {
  if (kind != Float && kind != Bits)
    return std::nullopt;
  APFloat number(value);
  bool losesInfo = false;
  number.convert(formatOf(*this), APFloat::rmNearestTiesToEven, &losesInfo);
  return number.bitcastToAPInt().getZExtValue();
}

const ScalarType &ScalarType::part() const {
  return kind == Complex ? *findScalarType(bytes == 8 ? "f32" : "f64") : *this;
}

double ScalarType::toFloat(uint64_t bits) const {
  return APFloat(formatOf(*this), llvm::APInt(8 * bytes, bits)).convertToDouble();
}

const ScalarType *findScalarType(std::string_view name) {
  const Row *row = findRow(name);
  return row ? &row->type : nullptr;
}

const ScalarType &scalarTypeOf(const runtime::Parameter &parameter) {
  const ScalarType *type = findScalarType(parameter.type.substr(parameter.type.starts_with("ui")));
  if (!type)
    refuse(parameter.location, "a value of type '" + parameter.type + "' cannot be passed");
  return *type;
}

} // namespace heddle::host
