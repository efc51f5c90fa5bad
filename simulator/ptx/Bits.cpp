// Logic, shifts and bit fields.
#include "simulator/ptx/Instructions.h"

#include <algorithm>

namespace heddle::sim::ptx {
namespace {

template <typename Op>
void decodeLogic(Decoder &decoder) {
  Type type = decoder.takeType("pred b16 b32 b64");
  decoder.emitOnStorage([]<typename T>(T a, T b) -> T { return Op()(a, b); }, type, type, type);
}

void decodeNot(Decoder &decoder) {
  Type type = decoder.takeType("pred b16 b32 b64");
  decoder.emitOnStorage([]<typename T>(T a) -> T { return ~a; }, type, type);
}

void decodeLogicalNot(Decoder &decoder) {
  Type type = decoder.takeType("b16 b32 b64");
  auto op = [mask = lowBitsMask(type.bits)]<typename T>(T a) -> T { return (a & T(mask)) == 0; };
  decoder.emitOnStorage(op, type, type);
}

void decodeLookUp(Decoder &decoder) {
  decoder.takeType("b32");
  std::string_view combine = decoder.takeAny("and or");
  auto [to, predicate] = decoder.destinationAndPredicate(b32);
  if (combine.empty() == static_cast<bool>(predicate))
    decoder.refuse("a predicate result and '.and' or '.or' go together");
  std::array from = {decoder.source(b32), decoder.source(b32), decoder.source(b32)};
  decoder.emit(lanewise(
      [table = decoder.immediate()](uint32_t a, uint32_t b, uint32_t c) {
        uint32_t result = 0;
        for (unsigned row = 0; row < 8; ++row)
          if ((table >> row & 1) != 0)
            result |=
                ((row & 4) != 0 ? a : ~a) & ((row & 2) != 0 ? b : ~b) & ((row & 1) != 0 ? c : ~c);
        return result;
      },
      to, from[0], from[1], from[2]));
  if (predicate)
    decoder.emit(lanewise([isAnd = combine == "and"](
                              uint32_t d, bool q) { return isAnd ? d != 0 && q : d != 0 || q; },
                          predicate, to, decoder.source(predicateType)));
}

// A shift by the width or more moves every bit out.

void decodeShiftLeft(Decoder &decoder) {
  Type type = decoder.takeType("b16 b32 b64");
  auto op = []<typename T>(T a, uint32_t n) -> T { return n < 8 * sizeof(T) ? a << n : 0; };
  decoder.emitOnStorage(op, type, type, b32);
}

void decodeShiftRight(Decoder &decoder) {
  Type type = decoder.takeType("b16 b32 b64 u16 u32 u64 s16 s32 s64");
  auto op = []<typename T>(T a, uint32_t n) -> T {
    constexpr uint32_t last = 8 * sizeof(T) - 1;
    return std::is_signed_v<T> || n <= last ? a >> std::min(n, last) : 0;
  };
  decoder.emitOnIntegers(op, type, type, b32);
}

/// Takes `.clamp` or `.wrap`, and gives what they do to a count of bits.
auto takeCountMode(Decoder &decoder) {
  return [clamps = decoder.expect("clamp wrap") == "clamp"](uint32_t count) {
    return clamps ? std::min(count, 32U) : count % 32;
  };
}

void decodeFunnelShift(Decoder &decoder) {
  decoder.takeType("b32");
  decoder.emitLanewise(
      [left = decoder.expect("l r") == "l",
       limit = takeCountMode(decoder)](uint32_t low, uint32_t high, uint32_t n) -> uint32_t {
        return (uint64_t{high} << 32 | low) >> (left ? 32 - limit(n) : limit(n));
      },
      b32, b32, b32, b32);
}

void decodeExtend(Decoder &decoder) {
  decoder.emitLanewise(
      [isSigned = decoder.takeType("u32 s32").isSigned(),
       limit = takeCountMode(decoder)](uint32_t a, uint32_t n) -> uint32_t {
        return isSigned && limit(n) != 0 ? signExtend(a, limit(n)) : a & lowBitsMask(limit(n));
      },
      b32, b32, b32);
}

void decodeMask(Decoder &decoder) {
  decoder.takeType("b32");
  decoder.emitLanewise(
      [limit = takeCountMode(decoder)](uint32_t start, uint32_t length) -> uint32_t {
        return lowBitsMask(limit(length)) << limit(start);
      },
      b32, b32, b32);
}

void decodeCount(Decoder &decoder) {
  Type type = decoder.takeType("b32 b64");
  auto op = [ones = decoder.statement.opcode == "popc"]<typename T>(T a) -> int32_t {
    return ones ? std::popcount(a) : std::countl_zero(a);
  };
  decoder.emitOnStorage(op, b32, type);
}

void decodeFindHighest(Decoder &decoder) {
  Type type = decoder.takeType("u32 u64 s32 s64");
  auto op = [isSigned = type.isSigned(),
             asShift = decoder.take("shiftamt")]<typename T>(T a) -> int32_t {
    constexpr int last = 8 * sizeof(T) - 1;
    int zeros = isSigned && a >> last != 0 ? std::countl_one(a) : std::countl_zero(a);
    return asShift && zeros <= last ? zeros : last - zeros;
  };
  decoder.emitOnStorage(op, b32, type);
}

void decodeFindNth(Decoder &decoder) {
  decoder.takeType("b32");
  decoder.emitLanewise(
      [](uint32_t mask, uint32_t base, int32_t offset) -> uint32_t {
        if (offset == 0)
          return base < 32 && (mask >> base & 1) != 0 ? base : UINT32_MAX;
        int32_t step = offset > 0 ? 1 : -1;
        for (uint32_t bit = base; bit < 32; bit += step) {
          offset -= (mask >> bit & 1) != 0 ? step : 0;
          if (offset == 0)
            return bit;
        }
        return UINT32_MAX;
      },
      b32, b32, b32, b32);
}

void decodeReverse(Decoder &decoder) {
  Type type = decoder.takeType("b32 b64");
  auto op = []<typename T>(T a) -> T { return __builtin_bitreverse64(a) >> (64 - 8 * sizeof(T)); };
  decoder.emitOnStorage(op, type, type);
}

void decodeExtract(Decoder &decoder) {
  Type type = decoder.takeType("u32 u64 s32 s64");
  auto op = [isSigned = type.isSigned()]<typename T>(T a, uint8_t start, uint8_t length) -> T {
    constexpr int bits = 8 * sizeof(T);
    T kept = lowBitsMask(std::clamp<int>(bits - start, 0, length));
    bool negative = isSigned && length != 0 && (a >> (std::min(start + length, bits) - 1) & 1) != 0;
    return (a >> (start % bits) & kept) | (negative ? ~kept : 0);
  };
  decoder.emitOnStorage(op, type, type, b32, b32);
}

void decodeInsert(Decoder &decoder) {
  Type type = decoder.takeType("b32 b64");
  auto op = []<typename T>(T field, T into, uint8_t start, uint8_t length) -> T {
    if (start >= 8 * sizeof(T))
      return into;
    T mask = lowBitsMask(length) << start;
    return (into & ~mask) | (field << start & mask);
  };
  decoder.emitOnStorage(op, type, type, type, b32, b32);
}

void decodePermute(Decoder &decoder) {
  // Each mode is four ordinary selectors, of which the operand's low bits choose one.
  static const NameMap<std::array<uint16_t, 4>> modes = {
      {"f4e", {0x3210, 0x4321, 0x5432, 0x6543}}, {"b4e", {0x5670, 0x6701, 0x7012, 0x0123}},
      {"rc8", {0x0000, 0x1111, 0x2222, 0x3333}}, {"ecl", {0x3210, 0x3211, 0x3222, 0x3333}},
      {"ecr", {0x0000, 0x1110, 0x2210, 0x3210}}, {"rc16", {0x1010, 0x3232, 0x1010, 0x3232}}};
  decoder.takeType("b32");
  std::string_view mode = decoder.takeAny("f4e b4e rc8 ecl ecr rc16");
  decoder.emitLanewise(
      [table = mode.empty() ? nullptr : modes.at(mode).data()](uint32_t a, uint32_t b, uint32_t c) {
        uint32_t selectors = table ? table[c % 4] : c;
        uint32_t result = 0;
        for (unsigned i = 0; i < 4; ++i, selectors >>= 4) {
          uint32_t byte = ((selectors & 4) != 0 ? b : a) >> 8 * (selectors & 3) & 0xff;
          result |= ((selectors & 8) != 0 ? (byte >> 7) * 0xff : byte) << 8 * i;
        }
        return result;
      },
      b32, b32, b32, b32);
}

} // namespace

void addBitInstructions(InstructionSet &set) {
  set["and"] = decodeLogic<std::bit_and<>>;
  set["or"] = decodeLogic<std::bit_or<>>;
  set["xor"] = decodeLogic<std::bit_xor<>>;
  set["not"] = decodeNot;
  set["cnot"] = decodeLogicalNot;
  set["lop3"] = decodeLookUp;
  set["shl"] = decodeShiftLeft;
  set["shr"] = decodeShiftRight;
  set["shf"] = decodeFunnelShift;
  set["szext"] = decodeExtend;
  set["bmsk"] = decodeMask;
  set["popc"] = set["clz"] = decodeCount;
  set["bfind"] = decodeFindHighest;
  set["fns"] = decodeFindNth;
  set["brev"] = decodeReverse;
  set["bfe"] = decodeExtract;
  set["bfi"] = decodeInsert;
  set["prmt"] = decodePermute;
}

} // namespace heddle::sim::ptx
