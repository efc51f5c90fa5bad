// Integer arithmetic.
#include "simulator/ptx/Instructions.h"

#include <algorithm>

namespace heddle::sim::ptx {
namespace {

constexpr std::string_view integerTypes = "u16 u32 u64 s16 s32 s64";

using Wide = __int128;

/// The integer of twice the width, with the same signedness.
template <typename T>
using Doubled = std::conditional_t<
    std::is_signed_v<T>,
    std::conditional_t<sizeof(T) == 8, Wide, std::conditional_t<sizeof(T) == 4, int64_t, int32_t>>,
    std::conditional_t<sizeof(T) == 8, unsigned __int128,
                       std::conditional_t<sizeof(T) == 4, uint64_t, uint32_t>>>;

template <typename T>
T highProduct(T a, T b) {
  return static_cast<T>(Doubled<T>{a} * b >> (8 * sizeof(T)));
}

int32_t saturate(int64_t value) {
  return static_cast<int32_t>(std::clamp<int64_t>(value, INT32_MIN, INT32_MAX));
}

/// Applies `op` to both halves of packed 16-bit integers.
template <typename Op>
void emitPacked(Decoder &decoder, const Type &type, Op op) {
  decoder.emitLanewise(
      [op, isSigned = type.isSigned()](uint32_t a, uint32_t b) {
        auto half = [=](uint32_t bits) -> int32_t {
          return isSigned ? static_cast<int16_t>(bits) : static_cast<uint16_t>(bits);
        };
        return static_cast<uint32_t>(op(half(a >> 16), half(b >> 16))) << 16 |
               static_cast<uint16_t>(op(half(a), half(b)));
      },
      type, type, type);
}

/// The last step of every instruction that reads or sets the carry flag. The ISA speaks of a
/// borrow, but the hardware subtracts by adding the complement, so the flag is set when there was
/// none. nvcc's 128-bit division follows `subc.cc` with `addc`, and depends on that.
void emitWithCarry(Decoder &decoder, const Type &type, std::array<Register, 3> registers,
                   bool subtracts, bool carriesIn) {
  bool carriesOut = decoder.take("cc"), wide = type.isWide();
  decoder.emitEachLane([=, carry = decoder.builder.carry()](Warp &warp, unsigned lane) {
    auto [to, a, b] = registers;
    uint64_t addend = warp.read(b, wide, lane) ^ (subtracts ? lowBitsMask(type.bits) : 0);
    bool carryIn = carriesIn ? (warp.values(carry)[lane] & 1) != 0 : subtracts;
    Wide sum = Wide{warp.read(a, wide, lane)} + addend + (carryIn ? 1 : 0);
    warp.write(to, wide, lane, static_cast<uint64_t>(sum));
    if (carriesOut)
      warp.values(carry)[lane] = static_cast<uint32_t>(sum >> type.bits);
  });
}

void decodeAddOrSubtract(Decoder &decoder) {
  bool subtracts = decoder.statement.opcode.starts_with("sub");
  bool carriesIn = decoder.statement.opcode.ends_with('c');
  if (carriesIn || decoder.has("cc")) {
    Type type = decoder.takeType("u32 u64 s32 s64");
    emitWithCarry(decoder, type,
                  {decoder.destination(type), decoder.source(type), decoder.source(type)},
                  subtracts, carriesIn);
    return;
  }
  Type type = decoder.takeType("u16 u32 u64 s16 s32 s64 u16x2 s16x2");
  int32_t sign = subtracts ? -1 : 1;
  if (type.count == 2)
    emitPacked(decoder, type, [sign](int32_t a, int32_t b) { return a + sign * b; });
  else if (type.is("s32") && decoder.take("sat"))
    decoder.emitLanewise([sign](int32_t a, int32_t b) { return saturate(a + int64_t{sign} * b); },
                         type, type, type);
  else if (subtracts)
    decoder.emitOnStorage([]<typename T>(T a, T b) -> T { return a - b; }, type, type, type);
  else
    decoder.emitOnStorage([]<typename T>(T a, T b) -> T { return a + b; }, type, type, type);
}

/// `mul` is `mad` with nothing to add.
Register takeAddend(Decoder &decoder, const Type &type) {
  return decoder.statement.opcode.starts_with("mad") ? decoder.source(type)
                                                     : decoder.builder.constant(0, type.isWide());
}

Action multiplyAdd(const Type &type, std::string_view mode, Register to, Register a, Register b,
                   Register c) {
  if (mode == "lo")
    return withStorage(type.isWide(), [&]<typename T>(T) {
      return lanewise([](T x, T y, T z) -> T { return x * y + z; }, to, a, b, c);
    });
  return withIntegerType(type, [&]<typename T>(T) {
    if constexpr (sizeof(T) < 8) {
      using Sum = std::make_unsigned_t<Doubled<T>>;
      if (mode == "wide")
        return lanewise(
            [](T x, T y, Sum z) -> Sum { return static_cast<Sum>(Doubled<T>{x} * y) + z; }, to, a,
            b, c);
    }
    using Sum = std::make_unsigned_t<T>;
    return lanewise([](T x, T y, Sum z) -> Sum { return static_cast<Sum>(highProduct(x, y)) + z; },
                    to, a, b, c);
  });
}

void decodeMultiply(Decoder &decoder) {
  bool carriesIn = decoder.statement.opcode == "madc";
  bool carries = carriesIn || (decoder.statement.opcode == "mad" && decoder.has("cc"));
  Type type = decoder.takeType(carries ? "u32 u64 s32 s64" : integerTypes);
  std::string_view mode = decoder.expect(type.isWide() || carries ? "lo hi" : "lo hi wide");
  Type result = mode == "wide" ? bitsType(2 * type.bits) : type;
  Register to = decoder.destination(result);
  Register a = decoder.source(type);
  Register b = decoder.source(type);
  Register c = takeAddend(decoder, result);
  if (carries) {
    Register product = decoder.builder.temporary(type.bits);
    decoder.emit(
        multiplyAdd(type, mode, product, a, b, decoder.builder.constant(0, type.isWide())));
    emitWithCarry(decoder, type, {to, product, c}, /*subtracts=*/false, carriesIn);
  } else if (mode == "hi" && type.is("s32") && decoder.take("sat")) {
    decoder.emit(lanewise(
        [](int32_t x, int32_t y, int32_t z) { return saturate(int64_t{highProduct(x, y)} + z); },
        to, a, b, c));
  } else {
    decoder.emit(multiplyAdd(type, mode, to, a, b, c));
  }
}

void decodeMultiply24(Decoder &decoder) {
  Type type = decoder.takeType("u32 s32");
  unsigned shift = decoder.expect("lo hi") == "hi" ? 16 : 0;
  bool saturates = type.isSigned() && shift != 0 && decoder.take("sat");
  std::array registers = {decoder.destination(type), decoder.source(type), decoder.source(type),
                          takeAddend(decoder, type)};
  decoder.emit(lanewise(
      [=, isSigned = type.isSigned()](uint32_t a, uint32_t b, int32_t c) {
        auto low = [=](uint32_t bits) -> int64_t {
          return isSigned ? signExtend(bits, 24) : bits & 0xffffff;
        };
        int64_t sum = (low(a) * low(b) >> shift) + c;
        return saturates ? saturate(sum) : static_cast<int32_t>(sum);
      },
      registers[0], registers[1], registers[2], registers[3]));
}

/// The ISA leaves division by zero open; GPUs give all ones.
void decodeDivide(Decoder &decoder) {
  Type type = decoder.takeType(integerTypes);
  auto op = [remainder = decoder.statement.opcode == "rem"]<typename T>(T a, T b) -> T {
    if (b == 0)
      return static_cast<T>(-1);
    // The host would trap on the one quotient that overflows.
    if (std::is_signed_v<T> && b == static_cast<T>(-1))
      return static_cast<T>(remainder ? 0 : -static_cast<uint64_t>(a));
    return remainder ? a % b : a / b;
  };
  decoder.emitOnIntegers(op, type, type, type);
}

void decodeAbsOrNegate(Decoder &decoder) {
  Type type = decoder.takeType("s16 s32 s64");
  bool always = decoder.statement.opcode == "neg";
  auto op = [always, sign = uint64_t{1} << (type.bits - 1)]<typename T>(T a) -> T {
    return always || (a & T(sign)) != 0 ? -a : a;
  };
  decoder.emitOnStorage(op, type, type);
}

void decodeMinOrMax(Decoder &decoder) {
  Type type = decoder.takeType("u16 u32 u64 s16 s32 s64 u16x2 s16x2");
  bool relu = type.isSigned() && type.bits == 32 && decoder.take("relu");
  auto choose = [relu, isMax = decoder.statement.opcode == "max"]<typename T>(T a, T b) {
    T chosen = isMax ? std::max(a, b) : std::min(a, b);
    return relu ? std::max(chosen, T{0}) : chosen;
  };
  if (type.count == 2)
    emitPacked(decoder, type, choose);
  else
    decoder.emitOnIntegers(choose, type, type, type);
}

void decodeSumOfAbsoluteDifference(Decoder &decoder) {
  Type type = decoder.takeType(integerTypes);
  auto op = []<typename T>(T a, T b, Storage<T> c) -> Storage<T> {
    return c + toStorage(std::max(a, b)) - toStorage(std::min(a, b));
  };
  decoder.emitOnIntegers(op, type, type, type, type);
}

/// `dp4a` and `dp2a`.
void decodeDotProduct(Decoder &decoder) {
  unsigned count = decoder.statement.opcode == "dp4a" ? 4 : 2;
  unsigned firstByte = count == 2 && decoder.expect("lo hi") == "hi" ? 2 : 0;
  bool aSigned = decoder.takeType("u32 s32").isSigned();
  bool bSigned = decoder.takeType("u32 s32").isSigned();
  decoder.emitLanewise(
      [=](uint32_t a, uint32_t b, uint32_t sum) {
        auto field = [](uint32_t word, unsigned index, unsigned bits, bool isSigned) -> uint32_t {
          word >>= index * bits;
          return isSigned ? signExtend(word, bits) : word & lowBitsMask(bits);
        };
        for (unsigned i = 0; i < count; ++i)
          sum += field(a, i, 32 / count, aSigned) * field(b, firstByte + i, 8, bSigned);
        return sum;
      },
      b32, b32, b32, b32);
}

template <void (*DecodeInteger)(Decoder &)>
void decodeByType(Decoder &decoder) {
  std::optional<Type> type = decoder.peekType();
  if (type && type->isFloat())
    decodeFloatArithmetic(decoder);
  else
    DecodeInteger(decoder);
}

} // namespace

void addIntegerInstructions(InstructionSet &set) {
  set["add"] = set["sub"] = decodeByType<decodeAddOrSubtract>;
  set["addc"] = set["subc"] = decodeAddOrSubtract;
  set["mul"] = set["mad"] = decodeByType<decodeMultiply>;
  set["madc"] = decodeMultiply;
  set["mul24"] = set["mad24"] = decodeMultiply24;
  set["div"] = decodeByType<decodeDivide>;
  set["rem"] = decodeDivide;
  set["abs"] = set["neg"] = decodeByType<decodeAbsOrNegate>;
  set["min"] = set["max"] = decodeByType<decodeMinOrMax>;
  set["sad"] = decodeSumOfAbsoluteDifference;
  set["dp4a"] = set["dp2a"] = decodeDotProduct;
}

} // namespace heddle::sim::ptx
