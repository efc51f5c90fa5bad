// The emitter for AMDGPU. It uses intrinsics and no assembly, so that LLVM sees every hazard.
#include "compiler/backend/Passes.h"
#include "compiler/thread/Emitter.h"

#include "mlir/Dialect/ControlFlow/IR/ControlFlow.h"

namespace heddle::backend {
#define GEN_PASS_DEF_AMDLOWERTILES
#include "compiler/backend/Passes.h.inc"

using namespace thread;
using namespace tile;

namespace {

/// No buffer is larger than this, and a masked lane is given the offset after it.
constexpr int64_t bufferBytes = INT32_MAX, outside = INT32_MIN;
/// What the instruction itself can add to the offset.
constexpr int64_t immediateMask = 0xFFF;
constexpr std::array<StringRef, 3> scopes = {"workgroup", "agent", ""};

bool isStreaming(MemoryHints hints) {
  return hints.caching == Caching::Streaming || hints.eviction == Eviction::First;
}

/// LLVM's volatile accesses pass every cache that is not coherent.
bool isVolatile(MemoryHints hints) { return hints.isVolatile || hints.caching == Caching::Bypass; }

unsigned bytesOf(ArrayRef<Value> words) { return words.size() * elementBytes(words[0]); }

class AmdEmitter final : public Emitter, public LdsEmitter, public PriorityEmitter {
public:
  using Emitter::Emitter;

  Value advanceWide(Value pointer, Value count, int scale) override {
    return b.advance(pointer, count, scale);
  }

  // Assembly would take a scalar out of the scalar registers.
  Value pin(Value value) override { return value; }

  Registers loadGlobal(Address from, Value predicate, ArrayRef<Value> fill,
                       MemoryHints hints) override {
    Value otherwise = b.toVector(fill), wanted = b.both(predicate, from.warpPredicate);
    if (!from.threadOffset || isVolatile(hints))
      return b.fromVector(b.choose(wanted, otherwise, [&] {
        return LLVM::LoadOp::create(b, otherwise.getType(), flatPointer(from), bytesOf(fill),
                                    isVolatile(hints), isStreaming(hints));
      }));
    SmallVector<Value> operands = bufferOperands(from, predicate, immediateMask);
    operands.push_back(cacheBits(hints));
    Registers words = b.fromVector(intrinsic("raw.ptr.buffer.load", otherwise.getType(), operands));
    for (auto [word, instead] : llvm::zip(words, fill))
      if (!isAllZeroBits(instead))
        word = b.select(wanted, word, instead);
    return words;
  }

  void storeGlobal(Address to, Value predicate, ArrayRef<Value> words, MemoryHints hints) override {
    Value data = b.toVector(words);
    if (!to.threadOffset || isVolatile(hints))
      return b.when(b.both(predicate, to.warpPredicate), [&] {
        LLVM::StoreOp::create(b, data, flatPointer(to), bytesOf(words), isVolatile(hints),
                              isStreaming(hints));
      });
    SmallVector<Value> operands = {data};
    operands.append(bufferOperands(to, predicate, immediateMask));
    operands.push_back(cacheBits(hints));
    intrinsic("raw.ptr.buffer.store", {}, operands);
  }

  Value atomic(AtomicOp op, Address at, Value predicate, Value value, Value expected) override {
    if (!isAtomicDefined(op))
      return {};
    return atomicInLlvm(b, op, flatPointer(at), b.both(predicate, at.warpPredicate), value,
                        expected, scopes);
  }

  Registers addVector(AtomicOp op, Address at, Value predicate, ArrayRef<Value> values) override {
    if (!isa<Float16Type, BFloat16Type>(values[0].getType()))
      return {};
    return b.fromVector(atomic(op, at, predicate, b.toVector(values), {}));
  }

  // The instruction's own offset would move both ends, so it is not used.
  void startLaneCopy(Address to, Address from, int bytes, Value predicate,
                     MemoryHints hints) override {
    Value lds = b.pointerTo(to), size = b.i32(bytes), caching = cacheBits(hints);
    if (!from.threadOffset) {
      Value source =
          predicate ? b.select(predicate, b.pointerTo(from), addressOfZeros()) : b.pointerTo(from);
      intrinsic("global.load.lds", {}, {source, lds, size, b.i32(0), caching});
      return;
    }
    SmallVector<Value> buffer = bufferOperands(from, predicate, /*maxImmediate=*/0);
    intrinsic("raw.ptr.buffer.load.lds", {},
              {buffer[0], lds, size, buffer[1], buffer[2], b.i32(0), caching});
  }

  void waitForLaneCopies(int pending) override {
    waitFor(std::min(pending, maxLoads), maxLdsAccesses);
  }

  // This is what LLVM makes of a workgroup's fences on CDNA, less its wait for every direct load.
  void barrier() override {
    if (!isCdna())
      return Emitter::barrier();
    betweenFences([&] {
      waitFor(maxLoads, 0);
      intrinsic("s.barrier", {}, {});
    });
  }

  void synchronizeWarp() override {
    betweenFences([&] { intrinsic("wave.barrier", {}, {}); });
  }

  Registers loadColumn(Value row) override {
    Value column = intrinsic("ds.read.tr16.b64", VectorType::get(4, b.getI16Type()), row);
    return b.fromVector(b.bitcast(column, VectorType::get(2, b.getI32Type())));
  }

  Value shuffle(Shuffle kind, Value word, Value lane) override {
    using enum Shuffle;
    std::optional<int64_t> constant = getConstantIntValue(lane);
    if (constant && kind == Index)
      return *constant ? intrinsic("readlane", word.getType(), {word, lane})
                       : intrinsic("readfirstlane", word.getType(), word);
    if (Value moved = constant && kind == Xor ? exchange(word, *constant) : nullptr)
      return moved;
    if (kind == Xor)
      lane = b.flip(b.threadId(), lane);
    else if (kind != Index)
      lane = kind == Up ? arith::SubIOp::create(b, b.threadId(), lane) : b.add(b.threadId(), lane);
    return intrinsic("ds.bpermute", word.getType(),
                     {b.multiply(b.mask(lane, chip.warpSize - 1), b.i32(4)), word});
  }

  void setPriority(std::optional<int> level) override {
    intrinsic("sched.barrier", {}, b.i32(0));
    if (level) {
      intrinsic("s.setprio", {}, b.integer(b.getI16Type(), *level & 3));
      intrinsic("sched.barrier", {}, b.i32(0));
    }
  }

  void orderMmas() override {
    constexpr int vectorOps = 0x2, scalarOps = 0x4, transcendentals = 0x400;
    intrinsic("sched.barrier", {}, b.i32(vectorOps | scalarOps | transcendentals));
  }

  // The hardware's first operand is B: see the chip's description.
  Registers multiply(DotOp op, ArrayRef<Value> aWords, ArrayRef<Value> bWords,
                     ArrayRef<Value> accumulator, ArrayRef<Scales> scales) override {
    Type first = tileOf(op.getB()).getElementType(), second = tileOf(op.getA()).getElementType();
    int laneBytes = int(aWords.size()) * elementBytes(aWords[0]);
    if (!scales.empty() || (laneBytes == 32 && first.isFloat(8)))
      return multiplyScaled({first, second}, {bWords, aWords}, accumulator, scales);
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
    Value x = join(bWords, element), y = join(aWords, element), c = b.toVector(accumulator);
    std::string result = first.isInteger() ? "i32" : (first.isF64() ? "f64" : "f32");
    auto call = [&](const Twine &name, ValueRange operands) {
      return b.fromVector(intrinsic(name, c.getType(), operands));
    };
    if (!isCdna() && first.isInteger())
      return call("wmma.i32.16x16x16.iu8",
                  {b.boolean(true), x, b.boolean(true), y, c, b.boolean(false)});
    if (!isCdna())
      return call("wmma.f32.16x16x16." + kind, {x, y, c});

    int side = accumulator.size() == 4 ? 16 : 32;
    std::string shape = llvm::formatv("{0}.{1}x{1}x{2}", result, side,
                                      laneBytes / elementBytes(first) * chip.warpSize / side);
    Value zero = b.i32(0);
    // What came after gfx90a has a period before the type in its name.
    bool isNewer =
        laneBytes == 16 || (laneBytes == 8 && (elementBytes(first) == 1 || first.isF32()));
    if (first.isF32() && isNewer)
      kind = "xf32";
    if (first.isBF16() && !isNewer)
      kind += ".1k";
    return call("mfma." + shape + (isNewer ? "." : "") + kind, {x, y, c, zero, zero, zero});
  }

  Registers widenToHalf(ArrayRef<Value> pair, Type float8) override {
    // An e5m2 is the upper half of an f16 already.
    if (float8Name(float8).empty() || isa<Float8E5M2Type>(float8))
      return {};
    Value singles =
        intrinsic("cvt.pk.f32." + float8Name(float8), VectorType::get(2, b.getF32Type()),
                  {b.toI32(b.pack(pair)[0]), b.boolean(false)});
    return b.fromVector(
        intrinsic("cvt.pkrtz", VectorType::get(2, b.getF16Type()), b.fromVector(singles)));
  }

  Registers narrowFromFloat(ArrayRef<Value> pair, Type to, bool towardZero) override {
    if (to.isF16() && towardZero)
      return b.fromVector(intrinsic("cvt.pkrtz", VectorType::get(2, to), pair));
    if (!to.isFloat(8) || towardZero || float8Name(to).empty())
      return {};
    // The instruction does not saturate, and a median would lose a NaN.
    float largest = APFloat::getLargest(cast<FloatType>(to).getFloatSemantics()).convertToFloat();
    SmallVector<Value> operands;
    for (Value value : pair) {
      Value clamped = intrinsic(
          "fmed3", value.getType(),
          {value, b.constant(b.getF32FloatAttr(-largest)), b.constant(b.getF32FloatAttr(largest))});
      operands.push_back(b.select(arith::CmpFOp::create(b, arith::CmpFPredicate::UNO, value, value),
                                  value, clamped));
    }
    operands.append({b.i32(0), b.boolean(false)});
    Value word = intrinsic("cvt.pk." + float8Name(to) + ".f32", b.getI32Type(), operands);
    return b.unpack(b.resize(word, b.getI16Type()), b.getI8Type());
  }

private:
  bool isCdna() const { return chip.warpSize == 64; }

  /// Calls `llvm.amdgcn.NAME`. A null type is none.
  Value intrinsic(const Twine &name, Type result, ValueRange operands) {
    StringAttr full = b.getStringAttr("llvm.amdgcn." + name);
    if (result)
      return LLVM::CallIntrinsicOp::create(b, result, full, operands).getResults();
    LLVM::CallIntrinsicOp::create(b, full, operands);
    return {};
  }

  /// The last operands of a buffer instruction: a resource and two offsets.
  SmallVector<Value> bufferOperands(Address at, Value predicate, int64_t maxImmediate) {
    // Raw, with 32-bit elements; and on RDNA, with offsets checked against the size.
    int64_t flags = isCdna() ? 0x27000 : 0x31027000;
    Value size = b.select(at.warpPredicate, b.i32(bufferBytes), b.i32(0));
    if (at.size)
      size = at.warpPredicate ? arith::MinUIOp::create(b, at.size, size) : at.size;
    size = b.resize(size, b.getI64Type());
    // The scalar offset is not checked against the size.
    Value &rest = at.size ? at.threadOffset : at.warpOffset;
    rest = b.add(rest, at.offset & ~maxImmediate);
    Value resource = intrinsic("make.buffer.rsrc", LLVM::LLVMPointerType::get(b.getContext(), 8),
                               {at.pointer, b.integer(b.getI16Type(), 0), size, b.i32(flags)});
    return {resource,
            b.add(b.select(predicate, at.threadOffset, b.i32(outside)), at.offset & maxImmediate),
            at.warpOffset};
  }

  Value cacheBits(MemoryHints hints) {
    int nonTemporal = chip.generation >= 1200 ? 1 : 2;
    return b.i32(isStreaming(hints) ? nonTemporal : 0);
  }

  /// Null if only a permute through LDS's crossbar can do it.
  Value exchange(Value word, int64_t distance) {
    auto inQuads = [](int64_t by) { return 0xE4 ^ by * 0x55; };
    constexpr int rotate = 0x120, mirrorEights = 0x141, rowXor = 0x160;
    Type type = word.getType();
    if (distance < 4)
      return dpp(word, inQuads(distance));
    if (!isCdna() && distance < 16)
      return dpp(word, rowXor + distance);
    if (distance == 4)
      return dpp(dpp(word, mirrorEights), inQuads(3));
    if (distance == 8)
      return dpp(word, rotate + distance);
    if (!isCdna() && distance == 16)
      return intrinsic(
          "permlanex16", type,
          {word, word, b.i32(0x76543210), b.i32(0xFEDCBA98), b.boolean(false), b.boolean(false)});
    if (chip.generation == 950 && (distance == 16 || distance == 32)) {
      Registers both =
          b.fromStruct(intrinsic("permlane" + Twine(distance) + ".swap", b.structOf({type, type}),
                                 {word, word, b.boolean(false), b.boolean(false)}));
      return b.select(b.compare(arith::CmpIPredicate::ne, b.mask(b.threadId(), distance), 0),
                      both[0], both[1]);
    }
    return distance < 32 ? intrinsic("ds.swizzle", type, {word, b.i32(distance << 10 | 0x1F)})
                         : nullptr;
  }

  /// "fp8" or "bf8", or nothing unless the type is the chip's own.
  StringRef float8Name(Type type) {
    MatrixInput kind = isa<Float8E4M3FNUZType, Float8E5M2FNUZType>(type) ? MatrixInput::Float8Fnuz
                                                                         : MatrixInput::Float8;
    if (!chip.findMatrixInstruction(kind, /*group=*/false))
      return {};
    return isa<Float8E4M3FNType, Float8E4M3FNUZType>(type) ? "fp8"
           : isa<Float8E5M2Type, Float8E5M2FNUZType>(type) ? "bf8"
                                                           : "";
  }

  Value flatPointer(Address at) {
    if (at.threadOffset)
      at.pointer = b.advance(at.pointer, b.add(at.threadOffset, at.warpOffset));
    return b.pointerTo(at);
  }

  /// `s_waitcnt` on CDNA. The largest counts wait for nothing.
  void waitFor(int loads, int ldsAccesses) {
    constexpr int exports = 7 << 4;
    intrinsic("s.waitcnt", {}, b.i32((loads & 15) | exports | ldsAccesses << 8 | loads >> 4 << 14));
  }
  static constexpr int maxLoads = 63, maxLdsAccesses = 15;

  /// Keeps the compiler from moving accesses across, and costs no instruction.
  void betweenFences(function_ref<void()> body) {
    LLVM::FenceOp::create(b, LLVM::AtomicOrdering::release, "wavefront");
    body();
    LLVM::FenceOp::create(b, LLVM::AtomicOrdering::acquire, "wavefront");
  }

  /// Where a direct load without a buffer finds its zeros.
  Value addressOfZeros() {
    constexpr StringLiteral name = "heddle_zeros";
    if (!b.module().lookupSymbol(name)) {
      auto top = b.atModule();
      auto type = VectorType::get(4, b.getI32Type());
      LLVM::GlobalOp::create(top, type, /*isConstant=*/true, LLVM::Linkage::Internal, name,
                             b.getZeroAttr(type), /*alignment=*/16, /*addrSpace=*/1);
    }
    return LLVM::AddressOfOp::create(b, globalPointerType(b.getContext()), name);
  }

  /// A move between the lanes of each row of 16, which LLVM can fold into the op that reads it.
  Value dpp(Value word, int64_t control) {
    return intrinsic("update.dpp", word.getType(),
                     {b.i32(0), word, b.i32(control), b.i32(0xF), b.i32(0xF), b.boolean(true)});
  }

  /// A fragment's words as one value, with elements of this type.
  Value join(ArrayRef<Value> words, Type element) {
    int64_t count = std::ssize(words) * elementBytes(words[0]) / elementBytes(element);
    return b.bitcast(b.toVector(words), count > 1 ? VectorType::get(count, element) : element);
  }

  /// The operands are in the hardware's order, and the scales in the dot's. Scales of zero ask
  /// for the form that has none.
  Registers multiplyScaled(std::array<Type, 2> types, std::array<ArrayRef<Value>, 2> words,
                           ArrayRef<Value> accumulator, ArrayRef<Scales> scales) {
    constexpr int float4Format = 4, float4Words = 4;
    Registers operands;
    for (auto [type, own] : llvm::zip(types, words))
      operands.push_back(b.toVector(type.isInteger() ? own.take_front(float4Words) : own));
    Value c = operands.emplace_back(b.toVector(accumulator));
    for (Type type : types)
      operands.push_back(b.i32(type.isInteger() ? float4Format : isa<Float8E5M2Type>(type)));
    for (auto [word, byte] : llvm::reverse(scales))
      operands.append({b.i32(byte), word});
    operands.append(scales.empty() ? 4 : 0, b.i32(0));
    StringRef shape = accumulator.size() == 4 ? "16x16x128" : "32x32x64";
    return b.fromVector(intrinsic("mfma.scale.f32." + shape + ".f8f6f4", c.getType(), operands));
  }
};

struct AmdLowerTiles : impl::AmdLowerTilesBase<AmdLowerTiles> {
  void runOnOperation() override {
    if (failed(lowerTiles(getOperation(), "gfx",
                          std::make_unique<AmdEmitter, ThreadBuilder &, const Chip &>)))
      signalPassFailure();
  }
};

} // namespace
} // namespace heddle::backend
