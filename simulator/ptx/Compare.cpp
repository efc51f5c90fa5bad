// Comparison and selection.
#include "simulator/ptx/Instructions.h"

namespace heddle::sim::ptx {
namespace {

constexpr std::string_view scalarTypes = "b16 b32 b64 u16 u32 u64 s16 s32 s64 f32 f64";
constexpr std::string_view comparedTypes =
    "b16 b32 b64 u16 u32 u64 s16 s32 s64 f32 f64 f16 bf16 f16x2 bf16x2";

/// A comparison is the set of outcomes for which it holds.
enum Outcome : uint8_t { Less = 1, Equal = 2, Greater = 4, Unordered = 8 };

uint32_t takeOutcomes(Decoder &decoder, const Type &type) {
  std::string_view choices = "eq ne lt le gt ge";
  if (type.isFloat())
    choices = "eq ne lt le gt ge equ neu ltu leu gtu geu num nan";
  else if (!type.isSigned())
    choices = type.kind == Type::Bits ? "eq ne" : "eq ne lt le gt ge lo ls hi hs";
  std::string_view word = decoder.expect(choices);
  static const NameMap<uint32_t> outcomes = {{"eq", Equal},
                                             {"ne", Less | Greater},
                                             {"lt", Less},
                                             {"le", Less | Equal},
                                             {"gt", Greater},
                                             {"ge", Greater | Equal},
                                             {"lo", Less},
                                             {"ls", Less | Equal},
                                             {"hi", Greater},
                                             {"hs", Greater | Equal},
                                             {"num", Less | Equal | Greater},
                                             {"nan", Unordered}};
  return word.ends_with('u') ? outcomes.at(word.substr(0, 2)) | Unordered : outcomes.at(word);
}

template <typename T>
bool holds(uint32_t outcomes, T a, T b) {
  uint32_t outcome = (a < b ? Less : 0) | (a == b ? Equal : 0) | (a > b ? Greater : 0);
  return ((outcome == 0 ? uint32_t{Unordered} : outcome) & outcomes) != 0;
}

struct Comparison {
  Type type;
  uint32_t outcomes = 0;
  bool flushes = false;
  Register a;
  Register b;
  /// "and", "or" or "xor" with `other`, or empty.
  std::string_view combination;
  Register other;

  /// Takes everything but the destination.
  Comparison(Decoder &decoder, const Type &type)
      : type(type), outcomes(takeOutcomes(decoder, type)),
        flushes(type.isFloat() && decoder.take("ftz")), a(decoder.source(type)),
        b(decoder.source(type)), combination(decoder.takeAny("and or xor")) {
    if (!combination.empty())
      other = decoder.source(predicateType);
  }

  Action compare(Register to, unsigned element) const {
    if (type.is("f64"))
      return lanewise([set = outcomes](double x, double y) { return holds(set, x, y); }, to, a, b);
    if (type.is("f32") && !flushes)
      return lanewise([set = outcomes](float x, float y) { return holds(set, x, y); }, to, a, b);
    if (type.isFloat())
      return lanewise(
          [set = outcomes, format = type.format, flush = flushes,
           shift = 16 * element](uint32_t x, uint32_t y) {
            auto value = [&](uint32_t bits) {
              return format.decode(flush ? format.flush(bits >> shift) : bits >> shift);
            };
            return holds(set, value(x), value(y));
          },
          to, a, b);
    return withIntegerType(type, [&]<typename T>(T) {
      return lanewise([set = outcomes](T x, T y) { return holds(set, x, y); }, to, a, b);
    });
  }

  /// Gives a new register with the complete result for one element.
  Register emit(Decoder &decoder, unsigned element, bool negated) const {
    Register result = decoder.builder.temporary(1);
    decoder.emit(compare(result, element));
    // A truth table, indexed by the comparison and by `other`.
    uint32_t table = combination == "or" ? 0b1110 : 0b1000;
    table = combination == "xor" ? 0b0110 : table;
    decoder.emit(
        lanewise([=](bool x, bool y) { return (table >> (2 * (x != negated) + y) & 1) != 0; },
                 result, result, other ? other : decoder.builder.constant(1, /*wide=*/false)));
    return result;
  }
};

void decodeSetPredicate(Decoder &decoder) {
  Type type = decoder.takeType(comparedTypes);
  auto [first, second] = decoder.destinationAndPredicate(predicateType);
  Comparison comparison(decoder, type);
  if (!second && !comparison.other) {
    decoder.emit(comparison.compare(first, 0));
    return;
  }
  // A result may also be the guard or an operand, so both are written in one last step.
  Register low = comparison.emit(decoder, 0, /*negated=*/false);
  Register high = second ? comparison.emit(decoder, type.count - 1, type.count == 1) : Register();
  decoder.emitEachLane([=](Warp &warp, unsigned lane) {
    warp.values(first)[lane] = warp.values(low)[lane];
    if (second)
      warp.values(second)[lane] = warp.values(high)[lane];
  });
}

void decodeSet(Decoder &decoder) {
  Type result = decoder.takeType("u16 s16 u32 s32 f32 f16 bf16 f16x2 bf16x2");
  Type type = decoder.takeType(comparedTypes);
  Register to = decoder.destination(result);
  Comparison comparison(decoder, type);
  uint32_t truth =
      result.isFloat() ? result.format.encode(1) : lowBitsMask(result.bits / type.count);
  Register low = comparison.emit(decoder, 0, /*negated=*/false);
  Register high = type.count == 2 ? comparison.emit(decoder, 1, /*negated=*/false)
                                  : decoder.builder.constant(0, /*wide=*/false);
  decoder.emit(lanewise([truth](bool x, bool y) { return (x ? truth : 0) | (y ? truth << 16 : 0); },
                        to, low, high));
}

void decodeSelect(Decoder &decoder) {
  Type type = decoder.takeType(scalarTypes);
  auto op = []<typename T>(T a, T b, bool first) { return first ? a : b; };
  decoder.emitOnStorage(op, type, type, type, predicateType);
}

void decodeSelectBySign(Decoder &decoder) {
  Type type = decoder.takeType(scalarTypes);
  Type selector = decoder.takeType("s32 f32");
  bool flushes = selector.isFloat() && decoder.take("ftz");
  auto op = [flushes, isFloat = selector.isFloat()]<typename T>(T a, T b, int32_t c) {
    auto real = std::bit_cast<float>(c);
    return (isFloat ? (flushes ? flushSubnormal(real) : real) >= 0 : c >= 0) ? a : b;
  };
  decoder.emitOnStorage(op, type, type, type, selector);
}

} // namespace

void addCompareInstructions(InstructionSet &set) {
  set["setp"] = decodeSetPredicate;
  set["set"] = decodeSet;
  set["selp"] = decodeSelect;
  set["slct"] = decodeSelectBySign;
}

} // namespace heddle::sim::ptx
