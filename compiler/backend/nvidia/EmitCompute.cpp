// Shuffles, matrix instructions and conversions.
#include "compiler/backend/nvidia/PtxEmitter.h"
#include "compiler/tile/analysis/DotSpace.h"

#include "mlir/Dialect/LLVMIR/NVVMDialect.h"

namespace heddle::nvidia {

namespace {

/// An f32 operand of a matrix instruction is read as tf32.
std::string operandType(Value operand) {
  Type type = tile::tileOf(operand).getElementType();
  if (type.isFloat(8))
    return isa<Float8E5M2Type>(type) ? ".e5m2" : ".e4m3";
  return type.isInteger() ? ".s8" : (type.isF32() ? ".tf32" : (type.isF16() ? ".f16" : ".bf16"));
}

std::string accumulatorType(tile::DotOp op) {
  Type type = op.getType().getElementType();
  return type.isInteger() ? ".s32" : (type.isF16() ? ".f16" : ".f32");
}

/// A register of an accumulator holds two elements if they are f16.
Registers wordsOf(ThreadBuilder &b, ArrayRef<Value> accumulator) {
  return accumulator[0].getType().isF16() ? b.pack(accumulator) : Registers(accumulator);
}

Registers readAccumulator(ThreadBuilder &b, ArrayRef<Value> results, Value like) {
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
  Value high = b.mask(b.shiftRight(word, 2), 0x3C003C00);
  return arith::OrIOp::create(b, low, high);
}

std::string spellWarpgroupMma(ThreadBuilder &b, InlinePtx &ptx, WarpgroupMma &mma,
                              ArrayRef<std::string> accumulators) {
  auto &[op, chains, accumulates] = mma;
  std::string text, name = "wgmma.mma_async.sync.aligned.m64n" +
                           std::to_string(2 * chains[0].accumulator.size()) + depthOf(op) +
                           accumulatorType(op) + operandType(op.getA()) + operandType(op.getB());
  // Chains take turns, unless they are too large to be in registers together.
  constexpr size_t mostRegisters = 255;
  size_t steps = chains[0].steps.size();
  bool takeTurns = chains.size() * chains[0].accumulator.size() <= mostRegisters;
  for (size_t index = 0; index < steps * chains.size(); ++index) {
    size_t chain = takeTurns ? index % chains.size() : index / steps;
    size_t step = takeTurns ? index / chains.size() : index % steps;
    auto &[x, y] = chains[chain].steps[step];
    SmallVector<std::string> operands{accumulators[chain]};
    operands.push_back(x.words.empty() ? ptx.input(describeMatrix(b, x)) : ptx.input(x.words));
    operands.push_back(ptx.input(describeMatrix(b, y)));
    if (!step && accumulates)
      operands.push_back(ptx.input(accumulates));
    else
      operands.emplace_back(step || !tile::isAllZeroBits(op.getC()) ? "1" : "0");
    if (!op.getType().getElementType().isInteger())
      operands.append({"1", "1"});
    for (const MmaOperand *operand : {&x, &y})
      if (tile::elementBytes(op.getA()) == 2 && operand->words.empty())
        operands.emplace_back(operand->transposed ? "1" : "0");
    text += "\n\t" + name + " " + llvm::join(operands, ", ") + ";";
  }
  return text + "\n\twgmma.commit_group.sync.aligned;";
}

} // namespace

// Its addresses and distances count units of 16 bytes. Panels of that width have no swizzle.
Value describeMatrix(ThreadBuilder &b, const MmaOperand &operand, uint64_t bits) {
  uint64_t leading = operand.transposed ? operand.bytesBetweenPanels / 16 : 1;
  uint64_t betweenEightRows = 8 * operand.panelBytes / 16;
  uint64_t swizzle = (8 - llvm::Log2_64(operand.panelBytes)) % 4;
  bits |= leading << 16 | betweenEightRows << 32 | swizzle << 62;
  Value start = b.shiftRight(b.bitcast(operand.start.pointer, b.getI32Type()), 4);
  return b.add(b.resize(b.mask(start, 0x3FFF), b.getI64Type()),
               int64_t(bits + operand.start.offset / 16));
}

Value PtxEmitter::shuffle(Shuffle kind, Value word, Value lane) {
  using enum NVVM::ShflKind;
  NVVM::ShflKind mode = std::array{idx, bfly, up, down}[int(kind)];
  return NVVM::ShflOp::create(b, word.getType(), b.i32(-1), word, lane, b.i32(mode == up ? 0 : 31),
                              mode, UnitAttr());
}

Registers PtxEmitter::loadMatrices(Value row, int count, bool transposed) {
  Type type = b.structOf(SmallVector<Type>(count, b.getI32Type()));
  return b.fromStruct(NVVM::LdMatrixOp::create(
      b, type, row, count, transposed ? NVVM::MMALayout::col : NVVM::MMALayout::row,
      NVVM::LdStMatrixShapeAttr::get(b.getContext(), 8, 8), NVVM::LdStMatrixEltType::B16));
}

void PtxEmitter::storeMatrices(Value row, ArrayRef<Value> words, bool transposed) {
  NVVM::StMatrixOp::create(b, row, words, transposed ? NVVM::MMALayout::col : NVVM::MMALayout::row,
                           NVVM::LdStMatrixShapeAttr::get(b.getContext(), 8, 8),
                           NVVM::LdStMatrixEltType::B16);
}

Value PtxEmitter::reduceInWarp(Operation *combiner, Value value) {
  static const llvm::StringMap<StringRef> kinds = {
      {"addi", "add.s32"},  {"minsi", "min.s32"}, {"maxsi", "max.s32"}, {"minui", "min.u32"},
      {"maxui", "max.u32"}, {"andi", "and.b32"},  {"ori", "or.b32"},    {"xori", "xor.b32"}};
  StringRef words = kinds.lookup(combiner->getName().stripDialect());
  if (words.empty())
    return {};
  InlinePtx ptx(b);
  return ptx.run("redux.sync." + words, ptx.result(value.getType()), value, "0xffffffff")[0];
}

Registers PtxEmitter::multiply(tile::DotOp op, ArrayRef<Value> aWords, ArrayRef<Value> bWords,
                               ArrayRef<Value> accumulator, ArrayRef<Scales> scales) {
  std::optional<MatrixInput> input = scales.empty() ? std::nullopt : tile::matrixInputOf(op);
  InlinePtx ptx(b);
  std::string text =
      "mma.sync.aligned.m16n8" +
      (input ? spellScaled(op, *input)
             : depthOf(op) + ".row.col" + accumulatorType(op) + operandType(op.getA()) +
                   operandType(op.getB()) + accumulatorType(op)) +
      " " + braced(ptx.results(wordsOf(b, accumulator), /*keep=*/false));
  for (auto [operand, given] : {std::pair(op.getA(), aWords), std::pair(op.getB(), bWords)}) {
    Registers words(given);
    if (input == MatrixInput::Mx8 && tile::tileOf(operand).getElementType().isInteger())
      for (Value &word : words)
        word = spreadPairs(b, word);
    text += ", " + ptx.input(words);
  }
  text += ", " + ptx.input(wordsOf(b, accumulator));
  for (auto [word, byte] : scales)
    text += ", " + ptx.input(word) + ", {" + std::to_string(byte) + ", 0}";
  return readAccumulator(b, ptx.emit(text + ";"), accumulator[0]);
}

// The fence, the MMAs and the commits are one piece of text, so that LLVM can put no write of
// their registers between them.
void PtxEmitter::startWarpgroupMmas(MutableArrayRef<WarpgroupMma> mmas) {
  InlinePtx ptx(b);
  SmallVector<std::string> accumulators;
  for (WarpgroupMma &mma : mmas)
    for (MmaChain &chain : mma.chains)
      accumulators.push_back(braced(ptx.results(wordsOf(b, chain.accumulator),
                                                /*keep=*/!tile::isAllZeroBits(mma.op.getC()))));
  std::string text = "wgmma.fence.sync.aligned;";
  ArrayRef<std::string> names = accumulators;
  for (WarpgroupMma &mma : mmas) {
    // LLVM gives the whole text the line of the last.
    FileLineColLoc own = tile::sourceLine(mma.op.getLoc()), last = tile::sourceLine(b.getLoc());
    if (mmas.size() > 1 && own && last && own.getFilename() == last.getFilename())
      text += "\n\t" + lineMark.str() + std::to_string(own.getLine());
    text += spellWarpgroupMma(b, ptx, mma, names.take_front(mma.chains.size()));
    names = names.drop_front(mma.chains.size());
  }
  Registers results = ptx.emit(text);
  ArrayRef<Value> rest = results;
  for (WarpgroupMma &mma : mmas)
    for (MmaChain &chain : mma.chains) {
      size_t words = chain.accumulator.size() * tile::elementBytes(mma.op) / 4;
      chain.accumulator = readAccumulator(b, rest.take_front(words), chain.accumulator[0]);
      rest = rest.drop_front(words);
    }
}

Registers PtxEmitter::waitForMmas(ArrayRef<Value> accumulators, ArrayRef<Value> operands,
                                  int pending) {
  // Passing the accumulators through the wait keeps their readers behind it, and passing the
  // operands keeps other values out of their registers.
  InlinePtx ptx(b);
  if (!accumulators.empty())
    ptx.results(wordsOf(b, accumulators), /*keep=*/true);
  ptx.input(operands);
  Registers ready = ptx.run("wgmma.wait_group.sync.aligned", pending);
  return accumulators.empty() ? ready : readAccumulator(b, ready, accumulators[0]);
}

Registers PtxEmitter::widenToHalf(ArrayRef<Value> pair, Type float8) {
  if (chip.generation < 89 || !isa<Float8E4M3FNType>(float8))
    return {};
  Value word = InlinePtx(b).compute("cvt.rn.f16x2.e4m3x2", b.getI32Type(), b.pack(pair)[0]);
  return b.unpack(word, b.getF16Type());
}

Registers PtxEmitter::narrowFromFloat(ArrayRef<Value> pair, Type to, bool towardZero) {
  if (to.isFloat(8) &&
      (towardZero || chip.generation < 89 || !isa<Float8E4M3FNType, Float8E5M2Type>(to)))
    return {};
  std::string text = towardZero ? "cvt.rz." : "cvt.rn.";
  if (to.isFloat(8))
    text += isa<Float8E5M2Type>(to) ? "satfinite.e5m2" : "satfinite.e4m3";
  else
    text += to.isF16() ? "f16" : "bf16";
  Type element = registerType(to);
  // The first operand goes to the upper half.
  return b.unpack(InlinePtx(b).compute(text + "x2.f32", b.wordType(element, 2), pair[1], pair[0]),
                  element);
}

} // namespace heddle::nvidia
