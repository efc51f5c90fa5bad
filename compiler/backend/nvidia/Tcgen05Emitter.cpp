#include "compiler/backend/nvidia/Tcgen05Emitter.h"

#include "compiler/backend/nvidia/InlinePtx.h"
#include "compiler/backend/nvidia/PtxEmitter.h"

namespace heddle::nvidia {

using thread::TensorMmaCall;

namespace {

/// The bit that tells a `tcgen05` matrix descriptor from `wgmma`'s.
constexpr uint64_t descriptorVersion = uint64_t(1) << 46;

std::string spellAccess(StringRef verb, const TensorAccess &access) {
  constexpr std::array shapes = {"32x32b", "16x256b", "16x128b", "16x64b", "16x32bx2"};
  StringRef packing = !access.packs ? "" : (verb == "ld" ? ".pack::16b" : ".unpack::16b");
  return llvm::formatv("tcgen05.{0}.sync.aligned.{1}.x{2}{3}.b32 ", verb, shapes[access.shape],
                       access.repeats, packing);
}

std::string spellPlace(InlinePtx &ptx, Address address, const TensorAccess &access) {
  return ptx.address(address) +
         (access.shape == TensorAccess::Halves ? ", " + std::to_string(access.gap) : "");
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
uint32_t describeProduct(const TensorMmaCall &product, int blocks) {
  tile::TensorDotOp op = product.op;
  bool isScaled = !product.scales.empty();
  auto codeOf = [&](Value operand) -> uint32_t {
    Type type = elementOf(operand);
    if (type.isInteger())
      return isScaled && !multipliesFloat4(op) ? 5 : 1;
    return type.isF32() ? 2 : isa<BFloat16Type, Float8E5M2Type>(type);
  };
  uint32_t bits = codeOf(op.getA()) << 7 | codeOf(op.getB()) << 10 | product.a.transposed << 15 |
                  product.b.transposed << 16 | product.columns / 8 << 17 |
                  product.rows * blocks / 16 << 24;
  if (isScaled)
    return bits | product.scaleByte << 4 | elementOf(op.getScales()[0]).isInteger() << 23 |
           product.scaleByte << 29;
  Type sum = elementOf(op.getAccumulator());
  return bits | (sum.isInteger() ? 2 : sum.isF32()) << 4;
}

} // namespace

const thread::TensorMemoryEmitter &Tcgen05Emitter::forPairs() const {
  static const Tcgen05Emitter emitter(2);
  return emitter;
}

std::string Tcgen05Emitter::spell(StringRef verb) const {
  return llvm::formatv("tcgen05.{0}.cta_group::{1}.", verb, blocks);
}

void Tcgen05Emitter::allocate(ThreadBuilder &b, Value word, int columns) const {
  InlinePtx ptx(b);
  ptx.emit(spell("alloc") + "sync.aligned.shared::cta.b32 " + ptx.address({word}) + ", " +
           std::to_string(columns) + ";\n\t" + spell("relinquish_alloc_permit") + "sync.aligned;");
}

void Tcgen05Emitter::deallocate(ThreadBuilder &b, Value address, int columns) const {
  InlinePtx ptx(b);
  ptx.emit(spell("dealloc") + "sync.aligned.b32 " + ptx.input(address) + ", " +
           std::to_string(columns) + ";");
}

Registers Tcgen05Emitter::load(ThreadBuilder &b, Address from, const TensorAccess &access) const {
  InlinePtx ptx(b);
  std::string words =
      braced(ptx.results(Registers(size_t(1) << access.words.size(), b.i32(0)), /*keep=*/false));
  return ptx.emit(spellAccess("ld", access) + words + ", " + spellPlace(ptx, from, access) + ";");
}

void Tcgen05Emitter::store(ThreadBuilder &b, Address to, const TensorAccess &access,
                           ArrayRef<Value> words) const {
  InlinePtx ptx(b);
  std::string text = spellAccess("st", access) + spellPlace(ptx, to, access);
  ptx.emit(text + ", " + ptx.inputs(words) + ";");
}

void Tcgen05Emitter::waitForLoads(ThreadBuilder &b) const {
  InlinePtx(b).emit("tcgen05.wait::ld.sync.aligned;");
}

void Tcgen05Emitter::waitForStores(ThreadBuilder &b) const {
  InlinePtx(b).emit("tcgen05.wait::st.sync.aligned;");
}

void Tcgen05Emitter::fenceBeforeSync(ThreadBuilder &b) const {
  InlinePtx(b).emit("tcgen05.fence::before_thread_sync;");
}

void Tcgen05Emitter::fenceAfterSync(ThreadBuilder &b) const {
  InlinePtx(b).emit("tcgen05.fence::after_thread_sync;");
}

void Tcgen05Emitter::startMma(ThreadBuilder &b, const TensorMmaCall &product) const {
  tile::TensorDotOp op = product.op;
  InlinePtx ptx(b);
  std::string text = "{";
  // Each descriptor is made here. Hoisted from the loop, they would take all the thread's
  // registers.
  auto describe = [&](const std::string &name, thread::GroupOperand operand) {
    int64_t offset = std::exchange(operand.start.offset, 0) / 16;
    Value first = describeMatrix(b, operand, descriptorVersion);
    text += "\n\t.reg .b64 " + name + ";\n\tadd.s64 " + name + ", " + ptx.input(first) + ", " +
            std::to_string(offset) + ";";
    return name;
  };
  SmallVector<std::string> operands{ptx.address(product.accumulator)};
  operands.push_back(tile::isInTensorMemory(op.getA()) ? ptx.address(product.a.start)
                                                       : describe("a", product.a));
  operands.push_back(describe("b", product.b));
  operands.push_back(ptx.input(b.i32(int32_t(describeProduct(product, blocks)))));
  for (Address scales : product.scales)
    operands.push_back(ptx.address(scales));
  operands.push_back(ptx.input(product.accumulates));
  ptx.emit(text + "\n\t" + spell("mma") + "kind::" + kindOf(op).str() + " " +
           llvm::join(operands, ", ") + ";\n\t}");
}

void Tcgen05Emitter::startCopy(ThreadBuilder &b, Address to, Address from,
                               const TensorTransfer &transfer) const {
  constexpr std::array shapes = {"128x256b ", "128x128b ", "64x128b.warpx2::02_13 ",
                                 "64x128b.warpx2::01_23 ", "32x128b.warpx4 "};
  InlinePtx ptx(b);
  std::string text = spell("cp") + shapes[transfer.shape] + ptx.address(to);
  Value source =
      describeMatrix(b, {.start = from, .panelBytes = transfer.panelBytes}, descriptorVersion);
  // That descriptor has each eight rows follow the last at once.
  int64_t gap = int64_t(transfer.bytesBetweenEightRows) - 8 * int64_t(transfer.panelBytes);
  ptx.emit(text + ", " + ptx.input(b.add(source, gap / 16 << 32)) + ";");
}

void Tcgen05Emitter::arriveAfterMmas(ThreadBuilder &b, Address mbarrier, Value block) const {
  arriveInBlocksAfterMmas(b, mbarrier, block ? arith::ShLIOp::create(b, b.i32(1), block) : Value());
}

void Tcgen05Emitter::arriveInBlocksAfterMmas(ThreadBuilder &b, Address mbarrier,
                                             Value ranks) const {
  InlinePtx ptx(b);
  std::string text = spell("commit") + "mbarrier::arrive::one.shared::cluster";
  text += (ranks ? ".multicast::cluster.b64 " : ".b64 ") + ptx.address(mbarrier);
  if (ranks)
    text += ", " + ptx.input(b.resize(ranks, b.getI16Type()));
  ptx.emit(text + ";");
}

const thread::TensorMemoryEmitter *PtxEmitter::tensorMemory() const {
  static const Tcgen05Emitter emitter(1);
  return chip.tensorColumns ? &emitter : nullptr;
}

} // namespace heddle::nvidia
