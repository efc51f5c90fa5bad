// Shuffles, matrix instructions and conversions.
#include "compiler/backend/nvidia/InlinePtx.h"
#include "compiler/backend/nvidia/Ptx.h"
#include "compiler/backend/nvidia/PtxEmitter.h"
#include "compiler/tile/analysis/DotSpace.h"
#include "compiler/tile/ir/Kernel.h"

#include "mlir/Dialect/LLVMIR/NVVMDialect.h"

namespace heddle::nvidia {

using thread::GroupChain;
using thread::GroupOperand;
using thread::WarpgroupMma;

namespace {

/// An f32 operand of a matrix instruction is read as tf32.
std::string operandType(Value operand) {
  Type type = tile::tileOf(operand).getElementType();
  if (type.isFloat(8))
    return isa<Float8E5M2Type>(type) ? ".e5m2" : ".e4m3";
  return type.isInteger() ? ".s8" : (type.isF32() ? ".tf32" : (type.isF16() ? ".f16" : ".bf16"));
}

std::string sumType(tile::DotOp op) {
  Type type = op.getType().getElementType();
  return type.isInteger() ? ".s32" : (type.isF16() ? ".f16" : ".f32");
}

/// Declares an accumulator as results. A register holds two sums if they are f16.
std::string declareSums(ThreadBuilder &b, InlinePtx &ptx, ArrayRef<Value> sums, bool keep) {
  return braced(ptx.results(sums[0].getType().isF16() ? b.pack(sums) : Registers(sums), keep));
}

Registers readSums(ThreadBuilder &b, ArrayRef<Value> results, Value like) {
  return like.getType().isF16() ? b.unpack(results, like.getType()) : Registers(results);
}

/// Every instruction covers 32 bytes of K.
std::string depthOf(tile::DotOp op) {
  return "k" + std::to_string(32 / tile::elementBytes(op.getA()));
}

/// What follows the shape of a block-scaled `mma.sync`.
std::string spellScaled(tile::DotOp op, MatrixInput input) {
  auto typeOf = [](Value operand) {
    return tile::tileOf(operand).getElementType().isInteger() ? ".e2m1" : operandType(operand);
  };
  std::string types = ".f32" + typeOf(op.getA()) + typeOf(op.getB()) + ".f32";
  if (input == MatrixInput::Mx8)
    return "k32.row.col.kind::mxf8f6f4.block_scale.scale_vec::1X" + types + ".ue8m0";
  return "k64.row.col.kind::mxf4nvf4.block_scale.scale_vec::" +
         (input == MatrixInput::Mx4 ? "2X" + types + ".ue8m0" : "4X" + types + ".ue4m3");
}

/// From a word that holds two bytes of pairs, each twice, to one with four bits amid each byte.
Value spreadPairs(ThreadBuilder &b, Value word) {
  Value low = arith::ShLIOp::create(b, b.mask(word, 0x000F000F), b.i32(2));
  Value high = b.mask(arith::ShRUIOp::create(b, word, b.i32(2)), 0x3C003C00);
  return arith::OrIOp::create(b, low, high);
}

std::string spellGroup(ThreadBuilder &b, InlinePtx &ptx, WarpgroupMma &product,
                       ArrayRef<std::string> sums) {
  auto &[op, chains, accumulates] = product;
  std::string text, name = "wgmma.mma_async.sync.aligned.m64n" +
                           std::to_string(2 * chains[0].accumulator.size()) + depthOf(op) +
                           sumType(op) + operandType(op.getA()) + operandType(op.getB());
  // Chains take turns, unless they are too large to be in registers together.
  constexpr size_t mostSums = 255;
  size_t steps = chains[0].steps.size();
  bool takeTurns = chains.size() * chains[0].accumulator.size() <= mostSums;
  for (size_t index = 0; index < steps * chains.size(); ++index) {
    size_t chain = takeTurns ? index % chains.size() : index / steps;
    size_t step = takeTurns ? index / chains.size() : index % steps;
    auto &[x, y] = chains[chain].steps[step];
    SmallVector<std::string> operands{sums[chain]};
    operands.push_back(x.words.empty() ? ptx.input(describeMatrix(b, x)) : ptx.inputs(x.words));
    operands.push_back(ptx.input(describeMatrix(b, y)));
    if (!step && accumulates)
      operands.push_back(ptx.input(accumulates));
    else
      operands.emplace_back(step || !tile::isAllZeroBits(op.getC()) ? "1" : "0");
    if (!op.getType().getElementType().isInteger())
      operands.append({"1", "1"});
    for (const GroupOperand *operand : {&x, &y})
      if (tile::elementBytes(op.getA()) == 2 && operand->words.empty())
        operands.emplace_back(operand->transposed ? "1" : "0");
    text += "\n\t" + name + " " + llvm::join(operands, ", ") + ";";
  }
  return text + "\n\twgmma.commit_group.sync.aligned;";
}

} // namespace

// Its addresses and distances count units of 16 bytes. Panels of that width have no swizzle.
Value describeMatrix(ThreadBuilder &b, const GroupOperand &operand, uint64_t bits) {
  uint64_t leading = operand.transposed ? operand.bytesBetweenPanels / 16 : 1;
  uint64_t betweenEightRows = 8 * operand.panelBytes / 16;
  uint64_t swizzle = (8 - llvm::Log2_64(operand.panelBytes)) % 4;
  bits |= leading << 16 | betweenEightRows << 32 | swizzle << 62;
  Value start =
      arith::ShRUIOp::create(b, b.bitcast(operand.start.pointer, b.getI32Type()), b.i32(4));
  return b.add(b.resize(b.mask(start, 0x3FFF), b.getI64Type()),
               int64_t(bits + operand.start.offset / 16));
}

Value PtxEmitter::shuffle(ThreadBuilder &b, thread::Shuffle kind, Value word, Value lane) const {
  using enum NVVM::ShflKind;
  NVVM::ShflKind mode = std::array{idx, bfly, up, down}[int(kind)];
  return NVVM::ShflOp::create(b, word.getType(), b.i32(-1), word, lane, b.i32(mode == up ? 0 : 31),
                              mode, UnitAttr());
}

Registers PtxEmitter::loadMatrices(ThreadBuilder &b, Value row, int count, bool transposed) const {
  Type type = b.getI32Type();
  if (count > 1)
    type = LLVM::LLVMStructType::getLiteral(b.getContext(), SmallVector<Type>(count, type));
  Value loaded = NVVM::LdMatrixOp::create(
      b, type, row, count, transposed ? NVVM::MMALayout::col : NVVM::MMALayout::row,
      NVVM::LdStMatrixShapeAttr::get(b.getContext(), 8, 8), NVVM::LdStMatrixEltType::B16);
  return llvm::map_to_vector<4>(llvm::seq(count), [&](int index) {
    return count > 1 ? LLVM::ExtractValueOp::create(b, loaded, index) : loaded;
  });
}

void PtxEmitter::storeMatrices(ThreadBuilder &b, Value row, ArrayRef<Value> words,
                               bool transposed) const {
  NVVM::StMatrixOp::create(b, row, words, transposed ? NVVM::MMALayout::col : NVVM::MMALayout::row,
                           NVVM::LdStMatrixShapeAttr::get(b.getContext(), 8, 8),
                           NVVM::LdStMatrixEltType::B16);
}

Value PtxEmitter::reduceInWarp(ThreadBuilder &b, Operation *combiner, Value value) const {
  std::string words = llvm::StringSwitch<std::string>(combiner->getName().stripDialect())
                          .Case("addi", "add.s32")
                          .Case("minsi", "min.s32")
                          .Case("maxsi", "max.s32")
                          .Case("minui", "min.u32")
                          .Case("maxui", "max.u32")
                          .Case("andi", "and.b32")
                          .Case("ori", "or.b32")
                          .Case("xori", "xor.b32")
                          .Default("");
  if (words.empty())
    return {};
  InlinePtx ptx(b);
  ptx.results(value, /*keep=*/false);
  return ptx.emit("redux.sync." + words + " $0, " + ptx.input(value) + ", 0xffffffff;")[0];
}

Registers PtxEmitter::multiply(ThreadBuilder &b, tile::DotOp op, ArrayRef<Value> aWords,
                               ArrayRef<Value> bWords, ArrayRef<Value> accumulator,
                               ArrayRef<thread::Scales> scales) const {
  std::optional<MatrixInput> input = scales.empty() ? std::nullopt : tile::matrixInputOf(op);
  InlinePtx ptx(b);
  std::string text = "mma.sync.aligned.m16n8" +
                     (input ? spellScaled(op, *input)
                            : depthOf(op) + ".row.col" + sumType(op) + operandType(op.getA()) +
                                  operandType(op.getB()) + sumType(op)) +
                     " " + declareSums(b, ptx, accumulator, /*keep=*/false);
  for (auto [operand, given] : {std::pair(op.getA(), aWords), std::pair(op.getB(), bWords)}) {
    Registers words(given);
    if (input == MatrixInput::Mx8 && tile::tileOf(operand).getElementType().isInteger())
      for (Value &word : words)
        word = spreadPairs(b, word);
    text += ", " + ptx.inputs(words);
  }
  text += ", " + ptx.inputs(accumulator[0].getType().isF16() ? b.pack(accumulator)
                                                             : Registers(accumulator));
  for (auto [word, byte] : scales)
    text += ", " + ptx.input(word) + ", {" + std::to_string(byte) + ", 0}";
  return readSums(b, ptx.emit(text + ";"), accumulator[0]);
}

// The fence, the products and the commits are one piece of text, so that LLVM can put no write of
// their registers between them.
void PtxEmitter::startWarpgroupMmas(ThreadBuilder &b,
                                    MutableArrayRef<WarpgroupMma> products) const {
  InlinePtx ptx(b);
  SmallVector<std::string> sums;
  for (WarpgroupMma &product : products)
    for (GroupChain &chain : product.chains)
      sums.push_back(
          declareSums(b, ptx, chain.accumulator, /*keep=*/!tile::isAllZeroBits(product.op.getC())));
  std::string text = "wgmma.fence.sync.aligned;";
  ArrayRef<std::string> names = sums;
  for (WarpgroupMma &product : products) {
    // LLVM gives the whole text the line of the last.
    FileLineColLoc own = tile::sourceLine(product.op.getLoc()), last = tile::sourceLine(b.getLoc());
    if (products.size() > 1 && own && last && own.getFilename() == last.getFilename())
      text += "\n\t" + lineMark.str() + std::to_string(own.getLine());
    text += spellGroup(b, ptx, product, names.take_front(product.chains.size()));
    names = names.drop_front(product.chains.size());
  }
  Registers results = ptx.emit(text);
  ArrayRef<Value> rest = results;
  for (WarpgroupMma &product : products)
    for (GroupChain &chain : product.chains) {
      size_t words = chain.accumulator.size() * tile::elementBytes(product.op) / 4;
      chain.accumulator = readSums(b, rest.take_front(words), chain.accumulator[0]);
      rest = rest.drop_front(words);
    }
}

Registers PtxEmitter::waitForMmas(ThreadBuilder &b, ArrayRef<Value> sums, ArrayRef<Value> factors,
                                  int pending) const {
  // Passing the sums through the wait keeps their readers behind it, and passing the factors keeps
  // other values out of their registers.
  InlinePtx ptx(b);
  if (!sums.empty())
    declareSums(b, ptx, sums, /*keep=*/true);
  ptx.inputs(factors);
  Registers ready = ptx.emit("wgmma.wait_group.sync.aligned " + std::to_string(pending) + ";");
  return sums.empty() ? ready : readSums(b, ready, sums[0]);
}

Registers PtxEmitter::widenToHalf(ThreadBuilder &b, ArrayRef<Value> pair, Type float8) const {
  if (chip.generation < 89 || !isa<Float8E4M3FNType>(float8))
    return {};
  InlinePtx ptx(b);
  ptx.results(b.i32(0), /*keep=*/false);
  return b.unpack(ptx.emitPure("cvt.rn.f16x2.e4m3x2 $0, " + ptx.input(b.pack(pair)[0]) + ";"),
                  b.getF16Type());
}

Registers PtxEmitter::narrowFromFloat(ThreadBuilder &b, ArrayRef<Value> pair, Type to,
                                      bool towardZero) const {
  if (to.isFloat(8) &&
      (towardZero || chip.generation < 89 || !isa<Float8E4M3FNType, Float8E5M2Type>(to)))
    return {};
  std::string text = towardZero ? "cvt.rz." : "cvt.rn.";
  if (to.isFloat(8))
    text += isa<Float8E5M2Type>(to) ? "satfinite.e5m2" : "satfinite.e4m3";
  else
    text += to.isF16() ? "f16" : "bf16";
  Type element = thread::registerType(to);
  InlinePtx ptx(b);
  ptx.results(b.integer(b.wordType(element, 2), 0), /*keep=*/false);
  // The first operand goes to the upper half.
  text += "x2.f32 $0, " + ptx.input(pair[1]);
  return b.unpack(ptx.emitPure(text + ", " + ptx.input(pair[0]) + ";"), element);
}

} // namespace heddle::nvidia
