// MFMA and WMMA: D = A * B + C on square tiles, by a whole wave.
//
// With tiles of side S, lane L holds a run of row L % S of A and of column L % S of B. The groups
// of S lanes hold different runs, but on RDNA 3, where each holds all of k. Of C and D, it holds
// part of column L % S: see `Mma::rowOf`.
#include "simulator/MatrixMultiply.h"
#include "simulator/amdgpu/Float8.h"
#include "simulator/amdgpu/Operations.h"

#include <algorithm>

namespace heddle::sim::amdgpu {
namespace {

constexpr size_t maxSide = 32;
constexpr size_t maxOperandElements = 2048;

/// Emits an operand's elements as floats, which hold each of them exactly.
using Widen = std::function<Value(Emitter &, const Value &)>;

Widen floats(Scalar type) {
  return [type](Emitter &emitter, const Value &packed) {
    Value elements = emitter.regroup(packed, type);
    // gfx90a takes a subnormal of 16 bits for zero.
    auto flush = [least = type == f16 ? 0x1p-14F : 0x1p-126F](float a) {
      return std::abs(a) < least ? std::copysign(0.0F, a) : a;
    };
    for (Part &element : elements) {
      element = convertFloat(emitter, element, type == f64 ? f64 : f32);
      if (emitter.chip.bit == gfx90a && type != f32 && type != f64)
        element = emitter.assist(f32, flush, element);
    }
    return elements;
  };
}

template <typename Op>
Value widenEach(Emitter &emitter, const Value &packed, Scalar type, Op op) {
  Value elements = emitter.regroup(packed, type);
  for (Part &element : elements)
    element = emitter.assist(f32, op, element);
  return elements;
}

Widen bytes(bool isSigned) {
  return [sign = isSigned ? 0x80 : 0](Emitter &emitter, const Value &packed) {
    return widenEach(emitter, packed, i8,
                     [sign](int32_t a) { return static_cast<float>((a ^ sign) - sign); });
  };
}

Widen float8s(bool isBf8) {
  return [isBf8](Emitter &emitter, const Value &packed) {
    return widenEach(emitter, packed, i8, [format = Float8(emitter.chip, isBf8)](uint8_t a) {
      return format.decode(a);
    });
  };
}

/// The formats of gfx950's MFMAs with scales, by their codes. Each lane has 32 elements.
Value widenNarrow(Emitter &emitter, const Value &packed, uint64_t code) {
  constexpr std::array formats = {floatE4M3, floatE5M2, floatE2M3, floatE3M2, floatE2M1};
  constexpr size_t count = 32;
  if (code >= formats.size())
    emitter.refuse(concat("there is no matrix format ", code));
  FloatFormat format = formats[code];
  Scalar type{static_cast<uint8_t>(1 + format.exponentBits + format.fractionBits)};
  if (bitsOf(shapeOf(packed)) < count * type.bits)
    emitter.refuse("an operand is too short for its format");
  return widenEach(emitter, emitter.regroup(packed, Shape(count, type)), type,
                   [format](uint8_t a) { return static_cast<float>(format.decode(a)); });
}

Value tensorFloats(Emitter &emitter, const Value &packed) {
  return widenEach(emitter, packed, f32, [](uint32_t bits) { return bits & ~0x1fffU; });
}

/// What an MFMA with scales has for A or for B.
struct Scaling {
  /// Group g of the lanes holds the scales of the g-th part of K.
  Part scale;
  /// Whether a lane has two runs, one in each half of k, as it does of 8-bit floats.
  bool hasTwoRuns = false;
};
using Scalings = std::optional<std::array<Scaling, 2>>;

struct Mma {
  Value a, b, c, d;
  size_t side;
  /// How many rows in a run of D belong to one lane.
  size_t run;
  bool repeatsOperands;
  bool saturates;
  Scalings scalings;

  size_t rowOf(size_t element, size_t group, size_t groups) const {
    return (element / run * groups + group) * run + element % run;
  }

  /// Lays an operand out with a row for each k.
  template <typename T>
  void gather(const Warp &warp, const Value &operand, bool hasTwoRuns, T *rows) const {
    size_t length = operand.size() / (hasTwoRuns ? 2 : 1);
    size_t groups = repeatsOperands ? 1 : warp.laneCount / side;
    for (size_t i = 0; i < operand.size(); ++i) {
      const T *values = warp.values<T>(operand[i].reg);
      if (repeatsOperands && std::memcmp(values, values + side, side * sizeof(T)) != 0)
        warp.fault(side, "the two halves of the wave must hold the same operands for a WMMA");
      for (size_t group = 0; group < groups; ++group)
        std::copy_n(values + group * side, side,
                    rows + ((i / length * groups + group) * length + i % length) * side);
    }
  }

  template <typename T>
  void multiply(const Warp &warp, size_t depth, T *product) const {
    std::array<T, maxOperandElements> left, right, turned;
    gather(warp, a, scalings && (*scalings)[0].hasTwoRuns, turned.data());
    gather(warp, b, scalings && (*scalings)[1].hasTwoRuns, right.data());
    for (size_t row = 0; row < side; ++row)
      for (size_t k = 0; k < depth; ++k)
        left[row * depth + k] = turned[k * side + row];
    if constexpr (std::is_same_v<T, float>) {
      BlockScales scales;
      if (scalings)
        scales = {warp.laneCount / side, warp.values<float>((*scalings)[0].scale.reg),
                  warp.values<float>((*scalings)[1].scale.reg)};
      multiplyMatrices(left.data(), right.data(), product, side, side, depth, scales);
    } else {
      std::fill_n(product, side * side, 0);
      for (size_t i = 0; i < side * side; ++i)
        for (size_t k = 0; k < depth; ++k)
          product[i] += left[i / side * depth + k] * right[k * side + i % side];
    }
  }

  template <typename T, typename Accumulator>
  void accumulate(Warp &warp) const {
    size_t groups = warp.laneCount / side;
    size_t depth = a.size() * (repeatsOperands ? 1 : groups);
    std::array<T, maxSide * maxSide> product;
    multiply(warp, depth, product.data());
    for (size_t i = 0; i < d.size(); ++i) {
      for (size_t group = 0; group < groups; ++group) {
        const T *row = &product[rowOf(i, group, groups) * side];
        const Accumulator *from = warp.values<Accumulator>(c[i].reg) + group * side;
        Accumulator *to = warp.values<Accumulator>(d[i].reg) + group * side;
        for (size_t column = 0; column < side; ++column)
          if constexpr (std::is_integral_v<Accumulator>)
            to[column] = accumulateInteger(from[column], row[column], saturates);
          else
            to[column] = from[column] + row[column];
      }
    }
    warp.counters().matrixFlops += 2 * side * side * depth;
  }

  void operator()(Warp &warp, LaneMask lanes) const {
    if (!warp.convergeAll(lanes))
      return;
    if (d[0].type == f64)
      accumulate<double, double>(warp);
    else
      d[0].type == f32 ? accumulate<float, float>(warp) : accumulate<float, int32_t>(warp);
  }
};

Value emitMma(Emitter &emitter, size_t side, size_t depth, Value a, Value b, const Value &c,
              bool saturates = false, const Scalings &scalings = {}) {
  const Chip &chip = emitter.chip;
  bool repeats = chip.bit == rdna3;
  if (a.size() != (repeats ? depth : side * depth / chip.laneCount) || b.size() != a.size() ||
      c.size() * chip.laneCount != side * side)
    emitter.refuse(concat("these are not the operands that ", chip.name, " takes"));
  size_t run = repeats || c[0].type == f64 ? 1 : chip.bit == rdna4 ? 8 : 4;
  Value d = emitter.fresh(shapeOf(c));
  Operands operands{registersOf(c), registersOf(d), {}, Flow::MixesLanes};
  for (const Value *operand : {&a, &b})
    for (const Part &part : *operand)
      operands.reads.push_back(part.reg);
  if (scalings)
    for (const Scaling &scaling : *scalings)
      operands.reads.push_back(scaling.scale.reg);
  Mma mma{std::move(a), std::move(b), c, d, side, run, repeats, saturates, scalings};
  emitter.emit(std::move(mma), std::move(operands)).multipliesMatrices = true;
  return d;
}

Handler mfma(size_t side, size_t depth, Widen widenA, Widen widenB) {
  return [=](Emitter &emitter, const Operation &op) {
    if (op.immediate(3) != 0 || op.immediate(4) != 0 || op.immediate(5) != 0)
      emitter.refuse("the simulator does not support an MFMA's broadcasts");
    return emitMma(emitter, side, depth, widenA(emitter, op.operands[0]),
                   widenB(emitter, op.operands[1]), op.operands[2]);
  };
}

/// LLVM takes scales that are both zero to mean the form without scales.
Handler mfmaWithScales(size_t side, size_t depth) {
  return [=](Emitter &emitter, const Operation &op) {
    bool isPlain = op[6].known == 0 && op[8].known == 0;
    auto scalingOf = [&](size_t operand) {
      auto widen = [isPlain, shift = op.immediate(5 + 2 * operand) % 4 * 8](uint32_t word) {
        return isPlain ? 1 : static_cast<float>(decodePowerOfTwo(word >> shift));
      };
      Part scale = emitter.assist(f32, widen, op[6 + 2 * operand]);
      emitter.last().operands.flow = Flow::Selects;
      return Scaling{scale, op.immediate(3 + operand) <= 1};
    };
    return emitMma(emitter, side, depth, widenNarrow(emitter, op.operands[0], op.immediate(3)),
                   widenNarrow(emitter, op.operands[1], op.immediate(4)), op.operands[2],
                   /*saturates=*/false, std::array{scalingOf(0), scalingOf(1)});
  };
}

/// On RDNA 3 a 16-bit accumulator fills the half of each register that the last operand names.
Handler wmma(Widen widenA, Widen widenB, Scalar accumulator) {
  return [=](Emitter &emitter, const Operation &op) {
    Value result = emitter.regroup(op.operands[2], accumulator);
    size_t step = emitter.chip.bit == rdna3 && accumulator.bits == 16 ? 2 : 1;
    size_t first = step == 2 ? op.immediate(3) : 0;
    Value c;
    for (size_t i = first; i < result.size(); i += step)
      c.push_back(convertFloat(emitter, result[i], f32));
    Value d = emitMma(emitter, 16, 16, widenA(emitter, op.operands[0]),
                      widenB(emitter, op.operands[1]), c);
    for (size_t i = 0; i < d.size(); ++i)
      result[first + i * step] = convertFloat(emitter, d[i], accumulator);
    return emitter.regroup(result, op.result);
  };
}

Value wmmaOfBytes(Emitter &emitter, const Operation &op) {
  return emitMma(emitter, 16, 16, bytes(op.immediate(0) != 0)(emitter, op.operands[1]),
                 bytes(op.immediate(2) != 0)(emitter, op.operands[3]), op.operands[4],
                 op.immediate(5) != 0);
}

} // namespace

void addMatrixOperations(OperationSet &set) {
  constexpr Scalar bf16{16, Scalar::Bfloat};
  // Each form has a tile of side 16, and one of side 32 that is half as deep.
  auto addMfma = [&](const char *accumulator, size_t depth, std::string_view suffix, const Widen &a,
                     const Widen &b, Chips chips) {
    for (size_t side : {16, 32})
      set[concat("amdgcn.mfma.", accumulator, ".", side, "x", side, "x", depth * 16 / side,
                 suffix)] = {mfma(side, depth * 16 / side, a, b), chips};
  };
  addMfma("f32", 4, "f32", floats(f32), floats(f32), cdna);
  addMfma("f32", 8, ".xf32", tensorFloats, tensorFloats, gfx942);
  addMfma("f32", 16, "f16", floats(f16), floats(f16), cdna);
  addMfma("f32", 32, ".f16", floats(f16), floats(f16), gfx950);
  addMfma("f32", 8, "bf16", floats(bf16), floats(bf16), gfx90a);
  addMfma("f32", 16, "bf16.1k", floats(bf16), floats(bf16), cdna);
  addMfma("f32", 32, ".bf16", floats(bf16), floats(bf16), gfx950);
  addMfma("i32", 16, "i8", bytes(true), bytes(true), gfx90a);
  addMfma("i32", 32, ".i8", bytes(true), bytes(true), gfx942 | gfx950);
  addMfma("i32", 64, ".i8", bytes(true), bytes(true), gfx950);
  set["amdgcn.mfma.f64.16x16x4f64"] = {mfma(16, 4, floats(f64), floats(f64)), cdna};
  set["amdgcn.mfma.scale.f32.16x16x128.f8f6f4"] = {mfmaWithScales(16, 128), gfx950};
  set["amdgcn.mfma.scale.f32.32x32x64.f8f6f4"] = {mfmaWithScales(32, 64), gfx950};

  for (auto [name, type] : {std::pair{"f16", f16}, {"bf16", bf16}}) {
    set[concat("amdgcn.wmma.f32.16x16x16.", name)] = {wmma(floats(type), floats(type), f32), rdna};
    std::string narrow = concat("amdgcn.wmma.", name, ".16x16x16.", name);
    set[narrow] = {wmma(floats(type), floats(type), type), rdna};
    set[narrow + ".tied"] = {set[narrow].handler, rdna3};
  }
  set["amdgcn.wmma.i32.16x16x16.iu8"] = {wmmaOfBytes, rdna};

  for (bool a : {false, true}) {
    for (bool b : {false, true}) {
      std::string suffix = concat(a ? ".bf8" : ".fp8", b ? ".bf8" : ".fp8");
      addMfma("f32", 32, suffix, float8s(a), float8s(b), gfx942 | gfx950);
      set["amdgcn.wmma.f32.16x16x16" + suffix] = {wmma(float8s(a), float8s(b), f32), rdna4};
    }
  }
}

} // namespace heddle::sim::amdgpu
