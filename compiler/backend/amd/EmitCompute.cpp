// Exchanges between lanes, matrix instructions and conversions.
#include "compiler/backend/amd/AmdEmitter.h"

namespace heddle::amd {

using namespace tile;

namespace {

Value flag(ThreadBuilder &b, bool value) { return b.integer(b.getI1Type(), value); }

/// A move between the lanes of each row of 16, which LLVM can fold into the op that reads it.
Value dpp(ThreadBuilder &b, Value word, int64_t control) {
  return intrinsic(b, "update.dpp", word.getType(),
                   {b.i32(0), word, b.i32(control), b.i32(0xF), b.i32(0xF), flag(b, true)});
}

/// A fragment's words as one value, with elements of this type.
Value join(ThreadBuilder &b, ArrayRef<Value> words, Type element) {
  int64_t count = std::ssize(words) * elementBytes(words[0]) / elementBytes(element);
  return b.bitcast(b.toVector(words), count > 1 ? VectorType::get(count, element) : element);
}

/// The operands are in the hardware's order, and the scales in the product's. Scales of zero ask
/// for the form that has none.
Registers multiplyScaled(ThreadBuilder &b, std::array<Type, 2> types,
                         std::array<ArrayRef<Value>, 2> words, ArrayRef<Value> accumulator,
                         ArrayRef<thread::Scales> scales) {
  constexpr int float4Format = 4, float4Words = 4;
  Registers operands;
  for (auto [type, own] : llvm::zip(types, words))
    operands.push_back(b.toVector(type.isInteger() ? own.take_front(float4Words) : own));
  Value sums = operands.emplace_back(b.toVector(accumulator));
  for (Type type : types)
    operands.push_back(b.i32(type.isInteger() ? float4Format : isa<Float8E5M2Type>(type)));
  for (auto [word, byte] : llvm::reverse(scales))
    operands.append({b.i32(byte), word});
  operands.append(scales.empty() ? 4 : 0, b.i32(0));
  StringRef shape = accumulator.size() == 4 ? "16x16x128" : "32x32x64";
  return b.fromVector(
      intrinsic(b, "mfma.scale.f32." + shape + ".f8f6f4", sums.getType(), operands));
}

} // namespace

Value AmdEmitter::exchange(ThreadBuilder &b, Value word, int64_t distance) const {
  auto inQuads = [](int64_t by) { return 0xE4 ^ by * 0x55; };
  constexpr int rotate = 0x120, mirrorEights = 0x141, rowXor = 0x160;
  Type type = word.getType();
  if (distance < 4)
    return dpp(b, word, inQuads(distance));
  if (!isCdna() && distance < 16)
    return dpp(b, word, rowXor + distance);
  if (distance == 4)
    return dpp(b, dpp(b, word, mirrorEights), inQuads(3));
  if (distance == 8)
    return dpp(b, word, rotate + distance);
  if (!isCdna() && distance == 16)
    return intrinsic(
        b, "permlanex16", type,
        {word, word, b.i32(0x76543210), b.i32(0xFEDCBA98), flag(b, false), flag(b, false)});
  if (chip.generation == 950 && (distance == 16 || distance == 32)) {
    Value both = intrinsic(b, "permlane" + Twine(distance) + ".swap",
                           LLVM::LLVMStructType::getLiteral(b.getContext(), {type, type}),
                           {word, word, flag(b, false), flag(b, false)});
    return b.select(b.compare(arith::CmpIPredicate::ne, b.mask(b.threadId(), distance), 0),
                    LLVM::ExtractValueOp::create(b, both, 0),
                    LLVM::ExtractValueOp::create(b, both, 1));
  }
  return distance < 32 ? intrinsic(b, "ds.swizzle", type, {word, b.i32(distance << 10 | 0x1F)})
                       : nullptr;
}

Value AmdEmitter::shuffle(ThreadBuilder &b, thread::Shuffle kind, Value word, Value lane) const {
  using enum thread::Shuffle;
  std::optional<int64_t> constant = getConstantIntValue(lane);
  if (constant && kind == Index)
    return *constant ? intrinsic(b, "readlane", word.getType(), {word, lane})
                     : intrinsic(b, "readfirstlane", word.getType(), word);
  if (Value moved = constant && kind == Xor ? exchange(b, word, *constant) : nullptr)
    return moved;
  if (kind == Xor)
    lane = arith::XOrIOp::create(b, b.threadId(), lane);
  else if (kind != Index)
    lane = kind == Up ? arith::SubIOp::create(b, b.threadId(), lane) : b.add(b.threadId(), lane);
  return intrinsic(b, "ds.bpermute", word.getType(),
                   {b.multiply(b.mask(lane, chip.warpSize - 1), b.i32(4)), word});
}

Value AmdEmitter::reduceInWarp(ThreadBuilder &, Operation *, Value) const { return {}; }

void AmdEmitter::setPriority(ThreadBuilder &b, std::optional<int> level) const {
  intrinsic(b, "sched.barrier", {}, b.i32(0));
  if (level) {
    intrinsic(b, "s.setprio", {}, b.integer(b.getI16Type(), *level & 3));
    intrinsic(b, "sched.barrier", {}, b.i32(0));
  }
}

void AmdEmitter::orderMmas(ThreadBuilder &b) const {
  constexpr int vectorOps = 0x2, scalarOps = 0x4, transcendentals = 0x400;
  intrinsic(b, "sched.barrier", {}, b.i32(vectorOps | scalarOps | transcendentals));
}

StringRef AmdEmitter::float8Name(Type type) const {
  MatrixInput kind = isa<Float8E4M3FNUZType, Float8E5M2FNUZType>(type) ? MatrixInput::Float8Fnuz
                                                                       : MatrixInput::Float8;
  if (!chip.findMatrixInstruction(kind, /*group=*/false))
    return {};
  return isa<Float8E4M3FNType, Float8E4M3FNUZType>(type) ? "fp8"
         : isa<Float8E5M2Type, Float8E5M2FNUZType>(type) ? "bf8"
                                                         : "";
}

// The hardware's first factor is B: see the chip's description.
Registers AmdEmitter::multiply(ThreadBuilder &b, DotOp op, ArrayRef<Value> aWords,
                               ArrayRef<Value> bWords, ArrayRef<Value> accumulator,
                               ArrayRef<thread::Scales> scales) const {
  Type first = tileOf(op.getB()).getElementType(), second = tileOf(op.getA()).getElementType();
  int laneBytes = int(aWords.size()) * elementBytes(aWords[0]);
  if (!scales.empty() || (laneBytes == 32 && first.isFloat(8)))
    return multiplyScaled(b, {first, second}, {bWords, aWords}, accumulator, scales);
  std::string kind =
      first.isInteger()
          ? "i8"
          : (first.isBF16() ? "bf16" : "f" + std::to_string(first.getIntOrFloatBitWidth()));
  if (first.isFloat(8))
    kind = (float8Name(first) + "." + float8Name(second)).str();
  Type element = first;
  if (elementBytes(first) == 1)
    element = b.getIntegerType(isCdna() && laneBytes == 8 ? 64 : 32);
  else if (first.isBF16() && !(isCdna() && laneBytes == 16))
    element = b.getI16Type();
  Value x = join(b, bWords, element), y = join(b, aWords, element), sums = b.toVector(accumulator);
  std::string sum = first.isInteger() ? "i32" : (first.isF64() ? "f64" : "f32");
  auto call = [&](const Twine &name, ValueRange operands) {
    return b.fromVector(intrinsic(b, name, sums.getType(), operands));
  };
  if (!isCdna() && first.isInteger())
    return call("wmma.i32.16x16x16.iu8",
                {flag(b, true), x, flag(b, true), y, sums, flag(b, false)});
  if (!isCdna())
    return call("wmma.f32.16x16x16." + kind, {x, y, sums});

  int side = accumulator.size() == 4 ? 16 : 32;
  std::string shape = llvm::formatv("{0}.{1}x{1}x{2}", sum, side,
                                    laneBytes / elementBytes(first) * chip.warpSize / side);
  Value zero = b.i32(0);
  // What came after gfx90a has a dot in its name.
  bool isNewer = laneBytes == 16 || (laneBytes == 8 && (elementBytes(first) == 1 || first.isF32()));
  if (first.isF32() && isNewer)
    kind = "xf32";
  if (first.isBF16() && !isNewer)
    kind += ".1k";
  return call("mfma." + shape + (isNewer ? "." : "") + kind, {x, y, sums, zero, zero, zero});
}

Registers AmdEmitter::widenToHalf(ThreadBuilder &b, ArrayRef<Value> pair, Type float8) const {
  // An e5m2 is the upper half of an f16 already.
  if (float8Name(float8).empty() || isa<Float8E5M2Type>(float8))
    return {};
  Value singles =
      intrinsic(b, "cvt.pk.f32." + float8Name(float8), VectorType::get(2, b.getF32Type()),
                {b.resize(b.pack(pair)[0], b.getI32Type()), flag(b, false)});
  return b.fromVector(
      intrinsic(b, "cvt.pkrtz", VectorType::get(2, b.getF16Type()), b.fromVector(singles)));
}

Registers AmdEmitter::narrowFromFloat(ThreadBuilder &b, ArrayRef<Value> pair, Type to,
                                      bool towardZero) const {
  if (to.isF16() && towardZero)
    return b.fromVector(intrinsic(b, "cvt.pkrtz", VectorType::get(2, to), pair));
  if (!to.isFloat(8) || towardZero || float8Name(to).empty())
    return {};
  // The instruction does not saturate, and a median would lose a NaN.
  float largest = APFloat::getLargest(cast<FloatType>(to).getFloatSemantics()).convertToFloat();
  SmallVector<Value> operands;
  for (Value value : pair) {
    Value clamped = intrinsic(
        b, "fmed3", value.getType(),
        {value, b.constant(b.getF32FloatAttr(-largest)), b.constant(b.getF32FloatAttr(largest))});
    operands.push_back(b.select(arith::CmpFOp::create(b, arith::CmpFPredicate::UNO, value, value),
                                value, clamped));
  }
  operands.append({b.i32(0), flag(b, false)});
  Value word = intrinsic(b, "cvt.pk." + float8Name(to) + ".f32", b.getI32Type(), operands);
  return b.unpack(b.resize(word, b.getI16Type()), b.getI8Type());
}

} // namespace heddle::amd
