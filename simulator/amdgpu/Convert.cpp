// Conversions between integers, floats and 8-bit floats.
#include "simulator/amdgpu/Float8.h"
#include "simulator/amdgpu/Operations.h"

namespace heddle::sim::amdgpu {

FloatFormat formatOf(Scalar type) {
  return type == f64 ? float64 : type == f32 ? float32 : type == f16 ? float16 : bfloat16;
}

Part convertFloat(Emitter &emitter, const Part &from, Scalar to) {
  if (from.type == to)
    return from;
  if (from.type.bits == 16) {
    auto fromHalf = [](uint16_t a) { return halfToFloat(a); };
    auto fromBfloat = [](uint16_t a) { return bfloatToFloat(a); };
    Part single = from.type == f16 ? emitter.assist(f32, fromHalf, from)
                                   : emitter.assist(f32, fromBfloat, from);
    return convertFloat(emitter, single, to);
  }
  if (to == f64)
    return emitter.assist(to, [](float a) { return double{a}; }, from);
  if (to == f32)
    return emitter.assist(to, [](double a) { return static_cast<float>(a); }, from);
  auto saturating = [](double a, bool saturates) -> uint32_t {
    return float16.encode(a, Rounding::NearestEven, saturates && std::isfinite(a));
  };
  if (to == f16 && emitter.saturates)
    return emitter.assist(to, saturating, convertFloat(emitter, from, f64), *emitter.saturates);
  if (from.type == f64)
    return emitter.assist(
        to, [format = formatOf(to)](double a) -> uint32_t { return format.encode(a); }, from);
  if (to == f16)
    return emitter.assist(to, [](float a) { return floatToHalf(a); }, from);
  return emitter.assist(to, [](float a) { return floatToBfloat(a); }, from);
}

namespace {

Part extendSign(Emitter &emitter, Scalar to, const Value &x) {
  return withStorage(to.isWide(), [&]<typename T>(T) {
    auto body = [sign = T{1} << (x[0].type.bits - 1), mask = static_cast<T>(to.mask())](T a) -> T {
      return ((a ^ sign) - sign) & mask;
    };
    return emitter.compute(to, body, emitter.resize(x[0], to));
  });
}

/// It saturates, and makes zero of a NaN.
Handler floatToInteger(bool isSigned) {
  return elementwise([isSigned](Emitter &emitter, Scalar to, const Value &x) {
    uint64_t largest = to.mask() >> (isSigned ? 1 : 0);
    double limit = std::ldexp(1, std::bit_width(largest));
    auto body = [=, mask = to.mask()](double a) -> uint64_t {
      if (a >= limit)
        return largest;
      if (a > 0)
        return static_cast<uint64_t>(a);
      return isSigned && a < 0 ? static_cast<int64_t>(std::max(a, -limit)) & mask : 0;
    };
    return emitter.resize(emitter.compute(i64, body, convertFloat(emitter, x[0], f64)), to);
  });
}

Handler integerToFloat(bool isSigned) {
  return elementwise([isSigned](Emitter &emitter, Scalar to, const Value &x) {
    uint64_t sign = isSigned ? uint64_t{1} << (x[0].type.bits - 1) : 0;
    auto body = [sign, format = formatOf(to)](uint64_t a) {
      bool negative = (a & sign) != 0;
      return format.encodeInteger(negative, negative ? 2 * sign - a : a, Rounding::NearestEven);
    };
    return emitter.resize(emitter.compute(i64, body, emitter.resize(x[0], i64)), to);
  });
}

Value packTowardZero(Emitter &emitter, const Operation &operation) {
  auto body = [](float a) -> uint32_t { return float16.encode(a, Rounding::Zero); };
  return {emitter.compute(f16, body, operation[0]), emitter.assist(f16, body, operation[1])};
}

/// Only the exponent of a scale counts.
double powerOf(uint32_t scale) { return std::ldexp(1, static_cast<int>(scale >> 23 & 0xff) - 127); }

Part unitScale(Emitter &emitter) { return emitter.constant(f32, std::bit_cast<uint32_t>(1.0F)); }

/// The operands are a word, perhaps a scale, and which of the word's runs of elements to take.
template <typename Format>
Value widenPacked(Emitter &emitter, const Operation &operation, Format format, unsigned bits) {
  bool isScaled = operation.operands.size() == 3;
  uint64_t first = operation.immediate(isScaled ? 2 : 1) * operation.result.size();
  Value result;
  for (Scalar type : operation.result) {
    auto body = [format, shift = (first + result.size()) * bits % 32](uint32_t word,
                                                                      uint32_t scale) {
      return format.decode(word >> shift) * powerOf(scale);
    };
    Part exact =
        emitter.compute(f64, body, operation[0], isScaled ? operation[1] : unitScale(emitter));
    emitter.last().counted = result.empty();
    emitter.last().operands.flow = Flow::Selects;
    result.push_back(convertFloat(emitter, exact, type));
  }
  return result;
}

/// Replaces the half of `old` that the last operand names.
Value narrowPair(Emitter &emitter, const Operation &operation, bool isBf8, const Value &old,
                 const Value &pair, const Part &scale) {
  auto body = [format = Float8(emitter.chip, isBf8)](float a, float b, uint32_t by,
                                                     bool saturates) -> uint32_t {
    return format.encode(a / powerOf(by), saturates) | format.encode(b / powerOf(by), saturates)
                                                           << 8;
  };
  Value halves = emitter.regroup(old, i16);
  halves[operation.immediate(operation.operands.size() - 1)] = emitter.compute(
      i16, body, convertFloat(emitter, pair[0], f32), convertFloat(emitter, pair[1], f32), scale,
      emitter.saturates.value_or(emitter.constant(i1, 0)));
  emitter.last().operands.flow = Flow::Selects;
  return emitter.regroup(halves, operation.result);
}

Value setMode(Emitter &emitter, const Operation &operation) {
  constexpr uint64_t overflowBitOfMode = 1 | 23 << 6;
  if (operation.immediate(0) != overflowBitOfMode || !emitter.saturates)
    emitter.refuse("the simulator lets only a kernel use s.setreg, and only to set FP16_OVFL");
  emitter.move(*emitter.saturates, operation[1]);
  return {};
}

void addFloat8(OperationSet &set, std::string_view name, bool isBf8) {
  constexpr Chips chips = gfx942 | gfx950 | rdna4;
  Handler widen = [isBf8](Emitter &emitter, const Operation &op) {
    return widenPacked(emitter, op, Float8(emitter.chip, isBf8), 8);
  };
  set[concat("amdgcn.cvt.f32.", name)] = set[concat("amdgcn.cvt.pk.f32.", name)] = {widen, chips};
  Handler narrow = [isBf8](Emitter &emitter, const Operation &op) {
    return narrowPair(emitter, op, isBf8, op.operands[2], {op[0], op[1]}, unitScale(emitter));
  };
  set[concat("amdgcn.cvt.pk.", name, ".f32")] = {narrow, chips};

  Handler narrowScaled = [isBf8](Emitter &emitter, const Operation &op) {
    size_t count = op.operands.size();
    return narrowPair(emitter, op, isBf8, op.operands[0], {op[1], op.operands[count - 3].back()},
                      op[count - 2]);
  };
  set[concat("amdgcn.cvt.scalef32.f32.", name)] = {widen, gfx950};
  for (const char *other : {"f32", "f16", "bf16"}) {
    set[concat("amdgcn.cvt.scalef32.pk.", other, ".", name)] = {widen, gfx950};
    set[concat("amdgcn.cvt.scalef32.pk.", name, ".", other)] = {narrowScaled, gfx950};
  }
}

} // namespace

void addConversions(OperationSet &set) {
  set["trunc"] = set["zext"] = set["ptrtoint"] = set["ptrtoaddr"] = set["inttoptr"] = {elementwise(
      [](Emitter &emitter, Scalar to, const Value &x) { return emitter.resize(x[0], to); })};
  set["sext"] = {elementwise(extendSign)};
  set["fptrunc"] = set["fpext"] = {elementwise([](Emitter &emitter, Scalar to, const Value &x) {
    Part converted = convertFloat(emitter, x[0], to);
    emitter.last().counted = true;
    return converted;
  })};
  set["fptosi"] = set["fptosi.sat"] = {floatToInteger(/*isSigned=*/true)};
  set["fptoui"] = set["fptoui.sat"] = {floatToInteger(/*isSigned=*/false)};
  set["sitofp"] = {integerToFloat(/*isSigned=*/true)};
  set["uitofp"] = {integerToFloat(/*isSigned=*/false)};
  Handler widenNibbles = [](Emitter &emitter, const Operation &op) {
    return widenPacked(emitter, op, floatE2M1, 4);
  };
  for (const char *wide : {"f32", "f16", "bf16"})
    set[concat("amdgcn.cvt.scalef32.pk.", wide, ".fp4")] = {widenNibbles, gfx950};
  set["amdgcn.s.setreg"] = {setMode};
  set["amdgcn.cvt.pkrtz"] = {packTowardZero};
  addFloat8(set, "fp8", /*isBf8=*/false);
  addFloat8(set, "bf8", /*isBf8=*/true);
}

} // namespace heddle::sim::amdgpu
