// The instructions of tensor memory.
#include "compiler/backend/nvidia/PtxEmitter.h"

namespace heddle::nvidia {

namespace {

/// The bit that tells a `tcgen05` matrix descriptor from `wgmma`'s.
constexpr uint64_t descriptorVersion = uint64_t(1) << 46;

std::string spellAccess(StringRef verb, const TensorAccess &access) {
  constexpr std::array shapes = {"32x32b", "16x256b", "16x128b", "16x64b", "16x32bx2"};
  StringRef packing = !access.packs ? "" : (verb == "ld" ? ".pack::16b" : ".unpack::16b");
  return llvm::formatv("tcgen05.{0}.sync.aligned.{1}.x{2}{3}.b32", verb, shapes[access.shape],
                       access.repeats, packing);
}

std::string gapOf(const TensorAccess &access) {
  return access.shape == TensorAccess::Halves ? std::to_string(access.gap) : "";
}

Type elementOf(Value buffer) { return tile::tileOf(buffer).getElementType(); }

StringRef kindOf(tile::TensorDotOp op) {
  Type a = elementOf(op.getA());
  if (multipliesFloat4(op))
    return elementOf(op.getScales()[0]).isInteger() ? "mxf4.block_scale.block32"
                                                    : "mxf4nvf4.block_scale.block16";
  if (!op.getScales().empty())
    return "mxf8f6f4.block_scale.block32";
  return a.isInteger() ? "i8" : (a.isFloat(8) ? "f8f6f4" : (a.isF32() ? "tf32" : "f16"));
}

/// The instruction descriptor, as section 9.7.16.4.2 of the PTX ISA has it.
uint32_t describeMma(const TensorMmaCall &mma, int blocks) {
  tile::TensorDotOp op = mma.op;
  bool isScaled = !mma.scales.empty();
  auto codeOf = [&](Value operand) -> uint32_t {
    Type type = elementOf(operand);
    if (type.isInteger())
      return isScaled && !multipliesFloat4(op) ? 5 : 1;
    return type.isF32() ? 2 : isa<BFloat16Type, Float8E5M2Type>(type);
  };
  uint32_t bits = codeOf(op.getA()) << 7 | codeOf(op.getB()) << 10 | mma.a.transposed << 15 |
                  mma.b.transposed << 16 | mma.columns / 8 << 17 | mma.rows * blocks / 16 << 24;
  if (isScaled)
    return bits | mma.scaleByte << 4 | elementOf(op.getScales()[0]).isInteger() << 23 |
           mma.scaleByte << 29;
  Type accumulator = elementOf(op.getAccumulator());
  return bits | (accumulator.isInteger() ? 2 : accumulator.isF32()) << 4;
}

class Tcgen05Emitter final : public TensorMemoryEmitter {
public:
  Tcgen05Emitter(ThreadBuilder &b, int blocks) : b(b), blocks(blocks) {}

  void allocate(Value word, int columns) override {
    InlinePtx ptx(b);
    ptx.emit(ptx.spell(nameOf("alloc") + "sync.aligned.shared::cta.b32", Address{word}, columns) +
             "\n\t" + nameOf("relinquish_alloc_permit") + "sync.aligned;");
  }

  void deallocate(Value address, int columns) override {
    InlinePtx(b).run(nameOf("dealloc") + "sync.aligned.b32", address, columns);
  }

  Registers load(Address from, const TensorAccess &access) override {
    InlinePtx ptx(b);
    auto words = ptx.results(Registers(size_t(1) << access.words.size(), b.i32(0)), /*keep=*/false);
    return ptx.run(spellAccess("ld", access), braced(words), from, gapOf(access));
  }

  void store(Address to, const TensorAccess &access, ArrayRef<Value> words) override {
    InlinePtx(b).run(spellAccess("st", access), to, gapOf(access), words);
  }

  void waitForLoads() override { InlinePtx(b).run("tcgen05.wait::ld.sync.aligned"); }
  void waitForStores() override { InlinePtx(b).run("tcgen05.wait::st.sync.aligned"); }
  void fenceBeforeSync() override { InlinePtx(b).run("tcgen05.fence::before_thread_sync"); }
  void fenceAfterSync() override { InlinePtx(b).run("tcgen05.fence::after_thread_sync"); }

  void startMma(const TensorMmaCall &mma) override {
    tile::TensorDotOp op = mma.op;
    InlinePtx ptx(b);
    std::string text = "{";
    // Each descriptor is made here. Hoisted from the loop, they would take all the thread's
    // registers.
    auto describe = [&](const std::string &name, MmaOperand operand) {
      int64_t offset = std::exchange(operand.start.offset, 0) / 16;
      Value first = describeMatrix(b, operand, descriptorVersion);
      text += "\n\t.reg .b64 " + name + ";\n\tadd.s64 " + name + ", " + ptx.input(first) + ", " +
              std::to_string(offset) + ";";
      return name;
    };
    SmallVector<std::string> operands{ptx.input(mma.accumulator)};
    operands.push_back(tile::isInTensorMemory(op.getA()) ? ptx.input(mma.a.start)
                                                         : describe("a", mma.a));
    operands.push_back(describe("b", mma.b));
    operands.push_back(ptx.input(b.i32(int32_t(describeMma(mma, blocks)))));
    for (Address scales : mma.scales)
      operands.push_back(ptx.input(scales));
    operands.push_back(ptx.input(mma.accumulates));
    ptx.emit(text + "\n\t" + nameOf("mma") + "kind::" + kindOf(op).str() + " " +
             llvm::join(operands, ", ") + ";\n\t}");
  }

  void startCopy(Address to, Address from, const TensorTransfer &transfer) override {
    constexpr std::array shapes = {"128x256b", "128x128b", "64x128b.warpx2::02_13",
                                   "64x128b.warpx2::01_23", "32x128b.warpx4"};
    Value source =
        describeMatrix(b, {.start = from, .panelBytes = transfer.panelBytes}, descriptorVersion);
    // That descriptor has each eight rows follow the last at once.
    int64_t gap = int64_t(transfer.bytesBetweenEightRows) - 8 * int64_t(transfer.panelBytes);
    InlinePtx(b).run(nameOf("cp") + shapes[transfer.shape], to, b.add(source, gap / 16 << 32));
  }

  void arriveAfterMmas(Address mbarrier, Value ranks) override {
    std::string name = nameOf("commit") + "mbarrier::arrive::one.shared::cluster" +
                       (ranks ? ".multicast::cluster.b64" : ".b64");
    InlinePtx(b).run(name, mbarrier, ranks ? b.resize(ranks, b.getI16Type()) : Value());
  }

private:
  std::string nameOf(StringRef verb) const {
    return llvm::formatv("tcgen05.{0}.cta_group::{1}.", verb, blocks);
  }

  ThreadBuilder &b;
  int blocks;
};

} // namespace

TensorMemoryEmitter *PtxEmitter::tensorMemory(bool forPairs) {
  assert(chip.tensorColumns && "`missingFeature` refuses what needs tensor memory");
  if (!tcgen05[forPairs])
    tcgen05[forPairs] = std::make_unique<Tcgen05Emitter>(b, forPairs ? 2 : 1);
  return tcgen05[forPairs].get();
}

} // namespace heddle::nvidia
