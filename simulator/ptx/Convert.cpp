// `cvt`: one general conversion, and shortcuts for the forms that kernels spend their time in.
#include "simulator/ptx/Instructions.h"

#include <algorithm>

namespace heddle::sim::ptx {
namespace {

constexpr std::string_view convertedTypes =
    "u8 u16 u32 u64 s8 s16 s32 s64 f16 bf16 f32 f64 tf32 f16x2 "
    "bf16x2 e4m3x2 e5m2x2 e3m2x2 e2m3x2 e2m1x2";
/// A tf32 keeps a float's layout, with this many zeros below.
constexpr unsigned tensorFloatShift = 13;

using Wide = __int128;

Wide lowest(unsigned bits, bool isSigned) { return isSigned ? -(Wide{1} << (bits - 1)) : 0; }
Wide highest(unsigned bits, bool isSigned) { return lowBitsMask(isSigned ? bits - 1 : bits); }

struct Conversion {
  Type to;
  Type from;
  Rounding rounding = Rounding::NearestEven;
  /// `.rni` and its kin.
  bool toInteger = false;
  bool flushes = false;
  bool saturates = false;
  bool finite = false;
  bool relu = false;

  bool isPlain() const {
    return rounding == Rounding::NearestEven && !toInteger && !flushes && !saturates && !finite &&
           !relu;
  }
  uint64_t convert(uint64_t bits) const {
    return from.isFloat() ? convertFloat(bits) : convertInteger(bits);
  }

private:
  uint64_t clamp(Wide value) const {
    return std::clamp(value, lowest(to.bits, to.isSigned()), highest(to.bits, to.isSigned()));
  }

  uint64_t convertInteger(uint64_t bits) const {
    Wide value =
        from.isSigned() ? Wide{signExtend(bits, from.bits)} : Wide{bits & lowBitsMask(from.bits)};
    if (to.isFloat()) {
      value = saturates ? std::clamp<Wide>(value, 0, 1) : value;
      return to.format.encodeInteger(value < 0, value < 0 ? -value : value, rounding);
    }
    if (saturates)
      return clamp(value);
    return to.isSigned() ? signExtend(value, to.bits) : value & lowBitsMask(to.bits);
  }

  uint64_t convertFloat(uint64_t bits) const {
    double value = from.format.decode(flushes && from.is("f32") ? float32.flush(bits) : bits);
    value = toInteger ? roundToInteger(value, rounding) : value;
    if (!to.isFloat()) {
      if (!std::isnan(value))
        return clamp(static_cast<Wide>(std::clamp(value, -0x1p65, 0x1p65)));
      uint64_t topBit = uint64_t{1} << (to.bits - 1);
      return from.isWide() || to.isWide() ? (to.isSigned() ? -topBit : topBit) : 0;
    }
    value = saturates ? clampToUnit(value) : value;
    uint64_t result = to.format.encode(relu ? clampNegative(value) : value, rounding, finite);
    if (to.is("tf32"))
      return result << tensorFloatShift;
    return flushes && to.is("f32") ? float32.flush(result) : result;
  }
};

/// The upper element of a packed result comes from `upper`, or else from a packed `source`.
Action general(const Conversion &conversion, Register destination, Register source,
               Register upper) {
  return [=](Warp &warp, LaneMask lanes) {
    const Type &to = conversion.to;
    const Type &from = conversion.from;
    for (unsigned lane : EachLane(lanes)) {
      uint64_t bits = warp.read(source, from.isWide(), lane);
      uint64_t result = conversion.convert(bits);
      if (to.count == 2)
        result |= conversion.convert(upper ? warp.values(upper)[lane] : bits >> from.elementBits())
                  << to.elementBits();
      warp.write(destination, to.isWide(), lane, result);
    }
  };
}

Action integerShortcut(const Type &to, Register destination, const Type &from, Register source) {
  // Dropping the bits above the narrower type, and extending by its sign, does both steps at once.
  // The exception is a signed source that widens to an unsigned type, which the mask is for.
  const Type &narrower = to.bits <= from.bits ? to : from;
  return withStorage(to.isWide(), [&]<typename To>(To) {
    return withStorage(from.isWide(), [&]<typename From>(From) {
      To sign = narrower.isSigned() ? To{1} << (narrower.bits - 1) : 0;
      To kept = lowBitsMask(narrower.bits);
      To mask = to.isSigned() ? ~To{0} : lowBitsMask(to.bits);
      return lanewise(
          [=](From a) -> To { return (((static_cast<To>(a) & kept) ^ sign) - sign) & mask; },
          destination, source);
    });
  });
}

template <uint32_t (*Narrow)(float)>
Action narrowing(Register destination, Register source, Register upper) {
  if (!upper)
    return lanewise([](float a) { return Narrow(a); }, destination, source);
  return lanewise([](float high, float low) { return Narrow(high) << 16 | Narrow(low); },
                  destination, upper, source);
}

Action choose(const Conversion &conversion, Register destination, Register source, Register upper) {
  const Type &to = conversion.to;
  const Type &from = conversion.from;
  if (!conversion.isPlain())
    return general(conversion, destination, source, upper);
  if (!to.isFloat() && !from.isFloat())
    return integerShortcut(to, destination, from, source);
  if (to.is("f32") && from.is("f16"))
    return lanewise([](uint16_t a) { return canonical(halfToFloat(a)); }, destination, source);
  if (to.is("f32") && from.is("bf16"))
    return lanewise([](uint16_t a) { return bfloatToFloat(a); }, destination, source);
  if (to.is("f32") && from.is("s32"))
    return lanewise([](int32_t a) { return static_cast<float>(a); }, destination, source);
  if (from.is("f32") && to.format == float16)
    return narrowing<floatToHalf>(destination, source, upper);
  if (from.is("f32") && to.format == bfloat16)
    return narrowing<floatToBfloat>(destination, source, upper);
  return general(conversion, destination, source, upper);
}

void takeRounding(Decoder &decoder, Conversion &conversion) {
  const Type &to = conversion.to;
  const Type &from = conversion.from;
  if (from.isFloat() && (!to.isFloat() || to.is(from.name))) {
    using enum Rounding;
    Decoder::Table<Rounding> modes = {
        {"rni", NearestEven}, {"rzi", Zero}, {"rmi", Down}, {"rpi", Up}};
    std::optional<Rounding> mode =
        to.isFloat() ? decoder.takeFrom(modes) : decoder.expectFrom(modes);
    conversion.toInteger = mode.has_value();
    conversion.rounding = mode.value_or(NearestEven);
  } else if (to.is("tf32") && decoder.take("rna")) {
    conversion.rounding = Rounding::NearestAway;
  } else if (to.isFloat()) {
    std::optional<Rounding> rounding = decoder.takeRounding();
    if (!rounding && (!from.isFloat() || to.elementBits() < from.elementBits() || to.is("tf32")))
      decoder.refuse("this conversion needs a rounding mode");
    conversion.rounding = rounding.value_or(Rounding::NearestEven);
  }
}

void decodePack(Decoder &decoder) {
  decoder.expect("sat");
  std::string_view element = decoder.expect("u16 s16 u8 s8 u4 s4 u2 s2");
  unsigned bits = element.ends_with("16") ? 16 : element[1] - '0';
  decoder.takeType("s32");
  std::array registers = {decoder.destination(b32), decoder.source(b32), decoder.source(b32)};
  Register rest = bits == 16 ? registers[1] : decoder.source(decoder.takeType("b32"));
  decoder.emit(lanewise(
      [bits, isSigned = element[0] == 's'](int32_t a, int32_t b, uint32_t c) -> uint32_t {
        auto field = [=](int32_t value) -> uint64_t {
          return std::clamp<Wide>(value, lowest(bits, isSigned), highest(bits, isSigned)) &
                 lowBitsMask(bits);
        };
        return (uint64_t{c} << bits | field(a)) << bits | field(b);
      },
      registers[0], registers[1], registers[2], rest));
}

/// To and from `.ue8m0x2`, a pair of block scales.
void decodeScales(Decoder &decoder) {
  decoder.requireChip(blackwellChips);
  bool narrows = findAmong(decoder.statement.modifiers, "ue8m0x2 bf16x2 f32") == "ue8m0x2";
  Type other = decoder.takeType(narrows ? "f32 bf16x2" : "bf16x2");
  Type scales = bitsType(16);
  if (!narrows) {
    decoder.expect("rn");
    auto widen = [](uint8_t bits) { return bfloat16.encode(decodePowerOfTwo(bits)); };
    decoder.emitLanewise(
        [=](uint16_t pair) -> uint32_t { return widen(pair >> 8) << 16 | widen(pair); }, other,
        scales);
    return;
  }
  auto narrow = [rounding = decoder.expect("rz rp") == "rp" ? Rounding::Up : Rounding::Zero,
                 finite = decoder.take("satfinite")](float high, float low) -> uint32_t {
    return encodePowerOfTwo(high, rounding, finite) << 8 | encodePowerOfTwo(low, rounding, finite);
  };
  if (other.is("f32"))
    decoder.emitLanewise(narrow, scales, other, other);
  else
    decoder.emitLanewise(
        [=](uint32_t pair) { return narrow(bfloatToFloat(pair >> 16), bfloatToFloat(pair)); },
        scales, other);
}

} // namespace

void decodeConvert(Decoder &decoder) {
  if (decoder.take("pack"))
    return decodePack(decoder);
  if (decoder.take("ue8m0x2"))
    return decodeScales(decoder);
  Conversion conversion{decoder.takeType(convertedTypes), decoder.takeType(convertedTypes)};
  const Type &to = conversion.to;
  const Type &from = conversion.from;
  bool packsTwo = to.count == 2 && from.is("f32");
  if ((to.count != from.count && !packsTwo) || from.is("tf32") ||
      (to.is("tf32") && !from.is("f32")))
    decoder.refuse("there is no such conversion");
  if ((to.isFloat() && to.elementBits() <= 8) || (from.isFloat() && from.elementBits() <= 8))
    decoder.requireCapability(89);
  if (to.format.specials == FloatFormat::None || from.format.specials == FloatFormat::None)
    decoder.requireChip(blackwellChips);
  takeRounding(decoder, conversion);
  conversion.flushes = (to.is("f32") || from.is("f32")) && decoder.take("ftz");
  conversion.saturates = decoder.take("sat");
  if (to.isFloat() && from.isFloat()) {
    conversion.finite =
        to.elementBits() <= 8 ? !decoder.expect("satfinite").empty() : decoder.take("satfinite");
    conversion.relu = decoder.take("relu");
  }
  Register destination = decoder.destination(to, Decoder::AtLeast);
  Register upper = packsTwo ? decoder.source(from) : Register();
  decoder.emit(choose(conversion, destination, decoder.source(from, Decoder::AtLeast), upper));
}

Action convertAction(const Type &to, Register destination, const Type &from, Register source) {
  return choose({to, from}, destination, source, {});
}

} // namespace heddle::sim::ptx
