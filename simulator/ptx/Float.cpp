// Floating-point arithmetic. An approximate instruction gets the host's nearly exact result, which
// is within the error that the ISA allows, but need not be the bits that a GPU gives.
#include "simulator/ptx/Instructions.h"

#include <cfenv>

namespace heddle::sim::ptx {
namespace {

constexpr std::string_view arithmeticTypes = "f32 f64 f16 f16x2 bf16 bf16x2 f32x2";

/// The modifiers around an operation, and the registers that it works on.
struct Form {
  Type type;
  bool flushes = false;
  bool saturates = false;
  bool relu = false;
  Rounding rounding = Rounding::NearestEven;
  Register to;
  std::array<Register, 3> from;

  bool isNarrow() const { return type.elementBits() == 16; }
};

Form takeForm(Decoder &decoder, std::string_view types) {
  return {.type = decoder.takeType(types), .flushes = decoder.take("ftz")};
}

/// Every operation is given three sources; the ones that it lacks repeat its last.
void takeOperands(Decoder &decoder, Form &form, unsigned count) {
  form.to = decoder.destination(form.type);
  for (unsigned i = 0; i < form.from.size(); ++i)
    form.from[i] = i < count ? decoder.source(form.type) : form.from[i - 1];
}

/// Evaluates one element of a type that the host lacks, or of a packed one.
using ElementOp = std::function<double(double, double, double)>;

Action elementwise(const Form &form, ElementOp op) {
  return [form, op = std::move(op)](Warp &warp, LaneMask lanes) {
    const FloatFormat &format = form.type.format;
    auto flush = [&](uint64_t bits) { return form.flushes ? format.flush(bits) : bits; };
    for (unsigned lane : EachLane(lanes)) {
      uint64_t packed = 0;
      for (unsigned shift = 0; shift < form.type.bits; shift += form.type.elementBits()) {
        auto input = [&](size_t i) {
          return format.decode(flush(warp.read(form.from[i], form.type.isWide(), lane) >> shift));
        };
        double result = op(input(0), input(1), input(2));
        result = form.saturates ? clampToUnit(result) : result;
        packed |= flush(format.encode(form.relu ? clampNegative(result) : result)) << shift;
      }
      warp.write(form.to, form.type.isWide(), lane, packed);
    }
  };
}

template <typename T, typename Op>
Action native(const Form &form, Op op) {
  auto [x, y, z] = form.from;
  if (!form.flushes && !form.saturates)
    return lanewise([op](T a, T b, T c) { return canonical(op(a, b, c)); }, form.to, x, y, z);
  return lanewise(
      [op, flushes = form.flushes, saturates = form.saturates](T a, T b, T c) {
        auto flush = [=](T value) { return flushes ? flushSubnormal(value) : value; };
        T result = flush(op(flush(a), flush(b), flush(c)));
        return saturates ? clampToUnit(result) : canonical(result);
      },
      form.to, x, y, z);
}

/// `f32x2`, which cannot saturate.
template <typename Op>
Action nativePairs(const Form &form, Op op) {
  auto [x, y, z] = form.from;
  return lanewise(
      [op, flushes = form.flushes](uint64_t a, uint64_t b, uint64_t c) {
        auto flush = [=](float value) { return flushes ? flushSubnormal(value) : value; };
        auto half = [&](unsigned shift) {
          auto input = [&](uint64_t pair) { return flush(fromStorage<float>(pair >> shift)); };
          return uint64_t{toStorage(canonical(flush(op(input(a), input(b), input(c)))))} << shift;
        };
        return half(0) | half(32);
      },
      form.to, x, y, z);
}

/// Runs `action` in that rounding mode of the host. It is opaque, so no arithmetic can be hoisted.
Action rounded(Rounding rounding, Action action) {
  if (rounding == Rounding::NearestEven)
    return action;
  constexpr std::array modes = {FE_TONEAREST, FE_TOWARDZERO, FE_DOWNWARD, FE_UPWARD};
  return [mode = modes.at(static_cast<size_t>(rounding)),
          inner = std::move(action)](Warp &warp, LaneMask lanes) {
    std::fesetround(mode);
    inner(warp, lanes);
    std::fesetround(FE_TONEAREST);
  };
}

/// `op` takes three floats or three doubles. The 16-bit types go through doubles.
template <typename Op>
void emitOperation(Decoder &decoder, const Form &form, Op op) {
  Action action = form.type.is("f32")   ? native<float>(form, op)
                  : form.type.is("f64") ? native<double>(form, op)
                                        : elementwise(form, op);
  decoder.emit(rounded(form.rounding, std::move(action)));
}

/// As in `add.f32.f16`, where all sources but the last are narrow.
void takeMixedOperands(Decoder &decoder, Form &form, unsigned count) {
  decoder.requireCapability(100);
  Type narrow = decoder.takeType("f16 bf16");
  form.to = decoder.destination(f32);
  for (unsigned i = 0; i + 1 < count; ++i) {
    form.from[i] = decoder.builder.temporary(f32.bits);
    decoder.emitHelper(convertAction(f32, form.from[i], narrow, decoder.source(narrow)));
  }
  form.from[count - 1] = form.from[2] = decoder.source(f32);
}

/// `add`, `sub`, `mul`, `fma` and `mad`.
void decodeRounded(Decoder &decoder) {
  std::string_view opcode = decoder.statement.opcode;
  bool fused = opcode == "fma" || opcode == "mad";
  Form form = takeForm(decoder, arithmeticTypes);
  form.saturates = !form.type.isWide() && decoder.take("sat");
  if (form.isNarrow()) {
    decoder.take("rn");
    form.relu = fused && decoder.take("relu");
  } else {
    form.rounding = decoder.takeRounding().value_or(Rounding::NearestEven);
  }
  if (form.type.is("f32") && decoder.peekType())
    takeMixedOperands(decoder, form, fused ? 3 : 2);
  else
    takeOperands(decoder, form, fused ? 3 : 2);

  auto emit = [&](auto op) {
    if (!form.type.is("f32x2"))
      return emitOperation(decoder, form, op);
    decoder.requireCapability(100);
    decoder.emit(rounded(form.rounding, nativePairs(form, op)));
  };
  if (opcode == "add")
    emit([](auto a, auto b, auto) { return a + b; });
  else if (opcode == "sub")
    emit([](auto a, auto b, auto) { return a - b; });
  else if (opcode == "mul")
    emit([](auto a, auto b, auto) { return a * b; });
  else if (form.isNarrow())
    decoder.emit(elementwise(form, multiplyAddForNarrowing));
  else
    emit([](auto a, auto b, auto c) { return std::fma(a, b, c); });
}

/// Takes a rounding mode or else one of `approximations`, which it returns.
std::string_view takePrecision(Decoder &decoder, Form &form, std::string_view approximations) {
  std::optional<Rounding> rounding = decoder.takeRounding();
  form.rounding = rounding.value_or(Rounding::NearestEven);
  return rounding ? "" : decoder.expect(approximations);
}

void decodeDivide(Decoder &decoder) {
  Form form = takeForm(decoder, "f32 f64");
  bool approximate =
      takePrecision(decoder, form,
                    form.type.isWide() ? "rn rz rm rp" : "approx full rn rz rm rp") == "approx";
  takeOperands(decoder, form, 2);
  // The reciprocal of a huge divisor is lost, and the ISA says so.
  if (approximate)
    decoder.emit(
        native<float>(form, [](float a, float b, float) { return a * flushSubnormal(1 / b); }));
  else
    emitOperation(decoder, form, [](auto a, auto b, auto) { return a / b; });
}

/// `rcp`, `sqrt` and `rsqrt`.
void decodeRoot(Decoder &decoder) {
  std::string_view opcode = decoder.statement.opcode;
  Form form = takeForm(decoder, "f32 f64");
  bool approximate = opcode == "rsqrt"
                         ? !decoder.expect("approx").empty()
                         : !takePrecision(decoder, form, "approx rn rz rm rp").empty();
  takeOperands(decoder, form, 1);
  auto op = [root = opcode != "rcp", inverse = opcode != "sqrt"]<typename T>(T a, T, T) {
    T value = root ? std::sqrt(a) : a;
    return inverse ? 1 / value : value;
  };
  if (!approximate || !form.flushes || !form.type.isWide()) {
    emitOperation(decoder, form, op);
    return;
  }
  // These only seed an iteration: they read and write the upper word alone.
  decoder.emit(lanewise(
      [op](uint64_t bits) {
        constexpr uint64_t upperWord = ~uint64_t{UINT32_MAX};
        double result = op(flushSubnormal(std::bit_cast<double>(bits & upperWord)), 0.0, 0.0);
        return upperWord & (std::isnan(result) ? float64.nan()
                                               : std::bit_cast<uint64_t>(flushSubnormal(result)));
      },
      form.to, form.from[0]));
}

void decodeTranscendental(Decoder &decoder) {
  static const NameMap<float (*)(float)> functions = {
      {"sin", sinf}, {"cos", cosf}, {"lg2", log2f}, {"ex2", exp2f}, {"tanh", tanhf}};
  std::string_view opcode = decoder.statement.opcode;
  Form form =
      takeForm(decoder, opcode == "ex2" || opcode == "tanh" ? "f32 f16 f16x2 bf16 bf16x2" : "f32");
  decoder.expect("approx");
  takeOperands(decoder, form, 1);
  auto op = [function = functions.at(opcode)](auto a, auto, auto) {
    return function(static_cast<float>(a));
  };
  decoder.emit(form.isNarrow() ? elementwise(form, op) : native<float>(form, op));
}

void decodeMinOrMax(Decoder &decoder) {
  Form form = takeForm(decoder, "f32 f64 f16 f16x2 bf16 bf16x2");
  bool isMax = decoder.statement.opcode == "max";
  bool propagatesNan = decoder.take("NaN");
  bool xorSign = decoder.take("xorsign");
  bool absolute = decoder.take("abs");
  unsigned count = form.type.is("f32") && !xorSign && decoder.operandsLeft() == 4 ? 3 : 2;
  takeOperands(decoder, form, count);
  if (count == 2 && !xorSign && !absolute) {
    emitOperation(decoder, form,
                  [=](auto a, auto b, auto) { return chooseExtreme(a, b, isMax, propagatesNan); });
    return;
  }
  auto choose = [=]<typename T>(T a, T b, T c) {
    auto size = [=](T value) { return absolute ? std::abs(value) : value; };
    T chosen = chooseExtreme(chooseExtreme(size(a), size(b), isMax, propagatesNan), size(c), isMax,
                             propagatesNan);
    return xorSign ? std::copysign(chosen, std::signbit(a) != std::signbit(b) ? T{-1} : T{1})
                   : chosen;
  };
  if (count == 3)
    decoder.requireCapability(100);
  decoder.emit(count == 3 ? native<float>(form, choose) : elementwise(form, choose));
}

/// These change the sign bit alone, even of a NaN.
void decodeAbsOrNegate(Decoder &decoder) {
  Form form = takeForm(decoder, "f32 f64 f16 f16x2 bf16 bf16x2");
  uint64_t signBit = form.type.format.signBit(),
           exponentBits = form.flushes ? form.type.format.infinity() : 0;
  bool isPair = form.type.count == 2, negates = decoder.statement.opcode == "neg";
  auto op = [=]<typename T>(T bits) -> T {
    T sign = signBit, exponent = exponentBits, upperSign = isPair ? sign << 16 : 0;
    if (exponent != 0 && (bits & exponent) == 0)
      bits &= ~(sign - 1);
    if (exponent != 0 && isPair && (bits & exponent << 16) == 0)
      bits &= ~((sign - 1) << 16);
    return negates ? bits ^ (sign | upperSign) : bits & ~(sign | upperSign);
  };
  decoder.emitOnStorage(op, form.type, form.type);
}

void decodeCopySign(Decoder &decoder) {
  Type type = decoder.takeType("f32 f64");
  auto copySign = [sign = type.format.signBit()]<typename T>(T from, T to) -> T {
    return (from & T(sign)) | (to & ~T(sign));
  };
  decoder.emitOnStorage(copySign, type, type, type);
}

void decodeTest(Decoder &decoder) {
  Type type = decoder.takeType("f32 f64");
  bool zeroCounts = decoder.has("normal");
  // Each class is a range of magnitudes, except that zero counts as normal.
  uint64_t infinity = type.format.infinity();
  uint64_t leastNormal = uint64_t{1} << type.format.fractionBits;
  auto [least, most] =
      decoder.expectFrom<std::pair<uint64_t, uint64_t>>({{"finite", {0, infinity - 1}},
                                                         {"infinite", {infinity, infinity}},
                                                         {"number", {0, infinity}},
                                                         {"notanumber", {infinity + 1, UINT64_MAX}},
                                                         {"normal", {leastNormal, infinity - 1}},
                                                         {"subnormal", {1, leastNormal - 1}}});
  auto test = [=]<typename T>(T bits) {
    T magnitude = bits << 1 >> 1;
    return (magnitude >= least && magnitude <= most) || (zeroCounts && magnitude == 0);
  };
  decoder.emitOnStorage(test, predicateType, type);
}

} // namespace

void decodeFloatArithmetic(Decoder &decoder) {
  std::string_view opcode = decoder.statement.opcode;
  if (opcode == "div")
    decodeDivide(decoder);
  else if (opcode == "abs" || opcode == "neg")
    decodeAbsOrNegate(decoder);
  else if (opcode == "min" || opcode == "max")
    decodeMinOrMax(decoder);
  else
    decodeRounded(decoder);
}

void addFloatInstructions(InstructionSet &set) {
  set["fma"] = decodeRounded;
  set["rcp"] = set["sqrt"] = set["rsqrt"] = decodeRoot;
  set["sin"] = set["cos"] = set["lg2"] = set["ex2"] = set["tanh"] = decodeTranscendental;
  set["copysign"] = decodeCopySign;
  set["testp"] = decodeTest;
}

} // namespace heddle::sim::ptx
