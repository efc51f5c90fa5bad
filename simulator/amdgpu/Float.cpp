// Floating-point arithmetic. A 16-bit float is widened, computed on and narrowed, which rounds a
// sum, product, quotient or root as one step would.
#include "simulator/amdgpu/Operations.h"

#include <cmath>
#include <numbers>

namespace heddle::sim::amdgpu {
namespace {

/// The function's attributes decide, except in the transcendental unit, which has none in f32.
enum class Subnormals : uint8_t { ByMode, Flushed };

Part flush(Emitter &emitter, const Part &part) {
  if (part.type != f32)
    return part;
  return emitter.assist(
      f32, [](uint32_t bits) { return (bits & 0x7f800000) == 0 ? bits & 0x80000000 : bits; }, part);
}

/// Emits `body` between conversions to and from the host's type, of which it gets a zero.
template <typename Body>
Handler widened(size_t count, Subnormals subnormals, Body body) {
  return elementwise([=](Emitter &emitter, Scalar result, Value x) {
    bool flushes = subnormals == Subnormals::Flushed || emitter.flushes;
    // A product of halves and its addend need more bits than a float has.
    Scalar wide = x[0].type == f64 || (count == 3 && x[0].type != f32) ? f64 : f32;
    for (Part &operand : std::span(x).first(count))
      operand = convertFloat(emitter, flushes ? flush(emitter, operand) : operand, wide);
    Scalar made = result.kind == Scalar::Integer ? result : wide;
    Part value = wide == f64 ? body(emitter, made, x, double{}) : body(emitter, made, x, float{});
    value = convertFloat(emitter, value, result);
    return flushes ? flush(emitter, value) : value;
  });
}

template <size_t Count, typename Op>
Handler real(Op op, Subnormals subnormals = Subnormals::ByMode) {
  return widened(Count, subnormals,
                 [op]<typename T>(Emitter &emitter, Scalar type, const Value &x, T) {
                   return [&]<size_t... I>(std::index_sequence<I...>) {
                     return emitter.compute(
                         type, [op](Each<T, I>... values) { return op(values...); }, x[I]...);
                   }(std::make_index_sequence<Count>());
                 });
}

/// The result may be either operand, whatever the other holds.
template <typename Op>
Handler choice(Op op) {
  return widened(
      2, Subnormals::ByMode, [op]<typename T>(Emitter &emitter, Scalar type, const Value &x, T) {
        Part chosen = emitter.compute(type, [op](T a, T b) -> T { return op(a, b); }, x[0], x[1]);
        emitter.last().operands.flow = Flow::Selects;
        return chosen;
      });
}

auto lesser(auto a, auto b) {
  return chooseExtreme(a, b, /*isMax=*/false, /*propagatesNan=*/false);
}
auto greater(auto a, auto b) {
  return chooseExtreme(a, b, /*isMax=*/true, /*propagatesNan=*/false);
}

/// Keeps the magnitude of the first operand, and has `op` make a sign from the first and the last.
template <typename Op>
Handler withSign(Op op) {
  return elementwise([op](Emitter &emitter, Scalar type, const Value &x) {
    return withStorage(type.isWide(), [&]<typename T>(T) {
      auto body = [op, sign = T{1} << (type.bits - 1)](T a, T b) -> T {
        return (a & ~sign) | (op(a, b) & sign);
      };
      return emitter.compute(type, body, x[0], x.back());
    });
  });
}

/// Both tests number the classes alike, from a signalling NaN up to positive infinity.
Part testClass(Emitter &emitter, Scalar, const Value &x) {
  auto body = [format = formatOf(x[0].type)](uint64_t bits, uint32_t classes) {
    uint64_t magnitude = bits & (format.signBit() - 1);
    unsigned size = (magnitude != 0) + (magnitude >> format.fractionBits != 0) +
                    (magnitude == format.infinity());
    unsigned index = bits != magnitude ? 5 - size : 6 + size;
    if (magnitude > format.infinity())
      index = magnitude >> (format.fractionBits - 1) & 1;
    return (classes >> index & 1) != 0;
  };
  return emitter.compute(i1, body, emitter.resize(x[0], i64), x[1]);
}

/// A predicate's number has a bit for each of equal, greater, less and unordered.
Handler comparison(unsigned predicate) {
  return real<2>([predicate](auto a, auto b) {
    unsigned relation = a == b ? 1 : a > b ? 2 : a < b ? 4 : 8;
    return (relation & predicate) != 0;
  });
}

void addExponents(OperationSet &set) {
  set["ldexp"] = {widened(
      1, Subnormals::ByMode, []<typename T>(Emitter &emitter, Scalar type, const Value &x, T) {
        return emitter.compute(
            type, [](T a, int32_t n) { return std::ldexp(a, n); }, x[0],
            x[1].type.bits < 32 ? apply(emitter, "sext", i32, {x[1]}) : emitter.resize(x[1], i32));
      })};
  Handler mantissa = real<1>([](auto a) {
    int exponent = 0;
    return std::frexp(a, &exponent);
  });
  Handler exponent =
      widened(1, Subnormals::ByMode, []<typename T>(Emitter &emitter, Scalar type, Value x, T) {
        auto body = [](T a) { return std::isfinite(a) && a != 0 ? std::ilogb(a) + 1 : 0; };
        return emitter.resize(emitter.compute(i32, body, x[0]), type);
      });
  set["amdgcn.frexp.mant"] = {mantissa};
  set["amdgcn.frexp.exp"] = {exponent};
  set["frexp"] = {[=](Emitter &emitter, const Operation &operation) {
    auto middle = operation.result.begin() + std::ssize(operation.operands[0]);
    Value result = mantissa(emitter, {operation.operands, {operation.result.begin(), middle}});
    for (const Part &part :
         exponent(emitter, {operation.operands, {middle, operation.result.end()}}))
      result.push_back(part);
    return result;
  }};
}

/// A run of 53 bits of 2 / pi, from where they matter in reducing `angle`, at their own scale.
double segmentOfTwoOverPi(uint64_t angle, uint32_t segment) {
  static constexpr std::array<uint64_t, 19> words = {
      0xa2f9836e4e441529, 0xfc2757d1f534ddc0, 0xdb6295993c439041, 0xfe5163abdebbc561,
      0xb7246e3a424dd2e0, 0x06492eea09d1921c, 0xfe1deb1cb129a73e, 0xe88235f52ebb4484,
      0xe99c7026b45f7e41, 0x3991d639835339f4, 0x9c845f8bbdf9283b, 0x1ff897ffde05980f,
      0xef2f118b5a0a6d1f, 0x6d367ecf27cb09b7, 0x4f463f669e5fea2d, 0x7527bac7ebe5f17b,
      0x3d0739f78a5292ea, 0x6bfb5fb11f8d5d08, 0x56033046fc7b0000};
  int exponent = static_cast<int>(angle >> 52 & 0x7ff);
  int first = static_cast<int>(segment % 32 * 53) + std::max(exponent - 1077, 0);
  uint64_t bits = 0;
  for (size_t at = first; std::cmp_less(at, first + 53); ++at)
    bits = bits << 1 | (at / 64 < words.size() ? words[at / 64] >> (63 - at % 64) & 1 : 0);
  return std::ldexp(static_cast<double>(bits), (exponent >= 1968 ? 128 : 0) - 53 - first);
}

void addFunctions(OperationSet &set) {
  auto both = [&](const char *name, const char *native, auto op) {
    set[name] = {real<1>(op)};
    set[native] = {real<1>(op, Subnormals::Flushed)};
  };
  both("sqrt", "amdgcn.sqrt", [](auto a) { return std::sqrt(a); });
  both("exp2", "amdgcn.exp2", [](auto a) { return std::exp2(a); });
  both("log2", "amdgcn.log", [](auto a) { return std::log2(a); });
  set["amdgcn.rcp"] = {real<1>([](auto a) { return 1 / a; }, Subnormals::Flushed)};
  set["amdgcn.rsq"] = {real<1>([](auto a) { return 1 / std::sqrt(a); }, Subnormals::Flushed)};
  set["exp"] = {real<1>([](auto a) { return std::exp(a); })};
  set["exp10"] = {real<1>([](auto a) { return std::pow(decltype(a){10}, a); })};
  set["log"] = {real<1>([](auto a) { return std::log(a); })};
  set["log10"] = {real<1>([](auto a) { return std::log10(a); })};
  set["sin"] = {real<1>([](auto a) { return std::sin(a); })};
  set["cos"] = {real<1>([](auto a) { return std::cos(a); })};
  set["pow"] = {real<2>([](auto a, auto b) { return std::pow(a, b); })};
  set["amdgcn.trig.preop"] = {elementwise([](Emitter &emitter, Scalar type, const Value &x) {
    if (type != f64)
      emitter.refuse("this operation exists only for f64");
    return emitter.compute(
        type, [](uint64_t a, uint32_t b) { return segmentOfTwoOverPi(a, b); }, x[0], x[1]);
  })};
  // The hardware measures angles in turns.
  constexpr double turn = 2 * std::numbers::pi;
  set["amdgcn.sin"] = {real<1>([](auto a) -> decltype(a) { return std::sin(turn * a); })};
  set["amdgcn.cos"] = {real<1>([](auto a) -> decltype(a) { return std::cos(turn * a); })};
}

/// The sum of two products of 16-bit floats, and an addend.
Value dotProduct(Emitter &emitter, const Operation &operation) {
  if (operation.immediate(3) != 0)
    emitter.refuse("the simulator does not support a clamped dot product of floats");
  Part sum = operation[2];
  for (size_t i = 0; i < 2; ++i) {
    sum = apply(emitter, "fma", f32,
                {convertFloat(emitter, operation.operands[0][i], f32),
                 convertFloat(emitter, operation.operands[1][i], f32), sum});
    emitter.last().counted &= i == 0;
  }
  return {sum};
}

} // namespace

void addFloatOperations(OperationSet &set) {
  set["fadd"] = {real<2>([](auto a, auto b) { return a + b; })};
  set["fsub"] = {real<2>([](auto a, auto b) { return a - b; })};
  set["fmul"] = {real<2>([](auto a, auto b) { return a * b; })};
  set["fdiv"] = set["amdgcn.fdiv.fast"] = {real<2>([](auto a, auto b) { return a / b; })};
  set["frem"] = {real<2>([](auto a, auto b) { return std::fmod(a, b); })};
  set["fma"] = set["fmuladd"] = {real<3>([](auto a, auto b, auto c) { return std::fma(a, b, c); })};
  set["amdgcn.fdot2"] = {dotProduct};
  set["amdgcn.fdot2.f32.bf16"] = {dotProduct, gfx950 | rdna};
  set["fneg"] = {withSign([](auto a, auto) { return ~a; })};
  set["fabs"] = {withSign([](auto, auto) { return 0U; })};
  set["copysign"] = {withSign([](auto, auto b) { return b; })};
  set["canonicalize"] = {real<1>([](auto a) { return std::isnan(a) ? a + a : a; })};

  set["minnum"] = set["minimumnum"] = {choice([](auto a, auto b) { return lesser(a, b); })};
  set["maxnum"] = set["maximumnum"] = {choice([](auto a, auto b) { return greater(a, b); })};
  set["minimum"] = {
      real<2>([](auto a, auto b) { return std::isunordered(a, b) ? a + b : lesser(a, b); })};
  set["maximum"] = {
      real<2>([](auto a, auto b) { return std::isunordered(a, b) ? a + b : greater(a, b); })};
  set["amdgcn.fmed3"] = {real<3>([](auto a, auto b, auto c) {
    if (std::isunordered(a, b) || std::isnan(c))
      return lesser(lesser(a, b), c);
    return greater(lesser(a, b), lesser(greater(a, b), c));
  })};

  set["floor"] = {real<1>([](auto a) { return std::floor(a); })};
  set["ceil"] = {real<1>([](auto a) { return std::ceil(a); })};
  // The intrinsic has the name of an instruction.
  set["llvm.trunc"] = {real<1>([](auto a) { return std::trunc(a); })};
  set["round"] = {real<1>([](auto a) { return std::round(a); })};
  set["rint"] = set["nearbyint"] =
      set["roundeven"] = {real<1>([](auto a) { return std::nearbyint(a); })};
  set["amdgcn.fract"] = {real<1>([](auto a) {
    return std::min(a - std::floor(a), 1 - std::numeric_limits<decltype(a)>::epsilon() / 2);
  })};

  unsigned predicate = 0;
  for (const char *name : {"false", "oeq", "ogt", "oge", "olt", "ole", "one", "ord", "uno", "ueq",
                           "ugt", "uge", "ult", "ule", "une", "true"})
    set[concat("fcmp ", name)] = {comparison(predicate++)};
  set["is.fpclass"] = set["amdgcn.class"] = {elementwise(testClass)};
  addExponents(set);
  addFunctions(set);
}

} // namespace heddle::sim::amdgpu
