#include "compiler/layout/TensorMemory.h"
#include "compiler/tile/analysis/DotSpace.h"
#include "compiler/tile/transforms/DotLayout.h"
#include "compiler/tile/transforms/Passes.h"
#include "compiler/tile/transforms/Rearrange.h"

namespace heddle::tile {
#define GEN_PASS_DEF_FITDOTS
#include "compiler/tile/transforms/Passes.h.inc"

namespace {

unsigned widthOf(Value value) { return tileOf(value).getElementTypeBitWidth(); }

Value castTo(ImplicitLocOpBuilder &b, Value value, Type element) {
  Type type = tileOf(value).clone(element);
  if (type == value.getType())
    return value;
  bool widens = widthOf(value) < element.getIntOrFloatBitWidth();
  if (element.isInteger())
    return widens ? Value(arith::ExtSIOp::create(b, type, value))
                  : arith::TruncIOp::create(b, type, value);
  return widens ? Value(arith::ExtFOp::create(b, type, value))
                : arith::TruncFOp::create(b, type, value);
}

/// Repeats a tile along `dim` up to `extent`, and zeroes all but the first copy.
Value padWithZeros(ImplicitLocOpBuilder &b, Value value, unsigned dim, int64_t extent) {
  RankedTensorType tile = tileOf(value);
  SmallVector<int64_t> padded(tile.getShape()), single = padded;
  padded[dim] = extent;
  single.insert(single.begin() + dim, 1);
  SmallVector<int64_t> repeated = single, copies(single.size(), 1);
  repeated[dim] = copies[dim] = extent / tile.getDimSize(dim);

  Value copy = IotaOp::create(b, RankedTensorType::get(copies, b.getI32Type()));
  copy = BroadcastOp::create(b, tileOf(copy).clone(repeated), copy);
  auto zeros = [&](Value like) { return makeConstant(b, like.getType(), 0); };
  Value isFirst = arith::CmpIOp::create(b, arith::CmpIPredicate::eq, copy, zeros(copy));
  value = BroadcastOp::create(b, tile.clone(repeated), reshape(b, value, single));
  return reshape(b, arith::SelectOp::create(b, isFirst, value, zeros(value)), padded);
}

/// Repeats each run of so many elements along `dim`.
Value repeatRuns(ImplicitLocOpBuilder &b, Value value, unsigned dim, int64_t run, int64_t times) {
  if (times <= 1)
    return value;
  SmallVector<int64_t> whole(tileOf(value).getShape()), runs = whole;
  runs[dim] = run;
  runs.insert(runs.begin() + dim, {whole[dim] / run, 1});
  value = reshape(b, value, runs);
  runs[dim + 1] = times;
  whole[dim] *= times;
  return reshape(b, BroadcastOp::create(b, tileOf(value).clone(runs), value), whole);
}

/// Gives a block-scaled dot the shapes that its instruction reads. Copies fill what it skips.
void fitScaled(ImplicitLocOpBuilder &b, DotOp op, const MatrixInstruction &instruction) {
  DotSpace space(op);
  int64_t depth = std::max<int64_t>(space.extent(DimK), instruction.k);
  for (unsigned index : {0, 1}) {
    OpOperand &operand = op->getOpOperand(index), &scales = op.getScalesMutable()[index];
    bool isPacked =
        instruction.input == MatrixInput::Mx8 && getElementTypeOrSelf(operand.get()).isInteger();
    if (space.extent(DimK) < depth)
      operand.set(padWithZeros(b, operand.get(), 1 - index, depth >> isPacked));
    if (isPacked)
      operand.set(repeatRuns(b, operand.get(), 1 - index, instruction.packedRun, 2));
    std::array<int64_t, 2> least = {1, depth / space.scaledDepth()};
    if (instruction.usesTensorMemory)
      least = {instruction.m, std::max<int64_t>(least[1], tensorColumnBytes)};
    for (auto [dim, extent] : llvm::enumerate(least)) {
      int64_t given = tileOf(scales.get()).getDimSize(dim);
      scales.set(repeatRuns(b, scales.get(), dim, given, extent / given));
    }
  }
}

/// Whether a dot is the last of a chain in which each result is the next one's A, or feeds another.
enum class Chain : uint8_t { None, Last, Feeds };

/// Of the instructions like `best`, the first that needs no padding and leaves each warp a part.
/// The warps of a chained dot must not split its rows, or the next would need shared memory.
const MatrixInstruction *chooseShape(DotOp op, const MatrixInstruction *best, Chain chain) {
  SmallVector<const MatrixInstruction *> alike;
  for (const MatrixInstruction &instruction : chipOf(op).matrixInstructions)
    if (instruction.input == best->input && instruction.isGroup() == best->isGroup())
      alike.push_back(&instruction);
  auto choose = [&](const MatrixInstruction *chosen) {
    if (!op->hasAttr(instructionAttr))
      op->setAttr(instructionAttr, Builder(op).getI32IntegerAttr(
                                       int32_t(chosen - chipOf(op).matrixInstructions.data())));
    return DotSpace(op).instruction();
  };
  if (alike.size() == 1)
    return best;
  if (best->isGroup())
    return choose(best);
  DotSpace space(op);
  auto fills = [&](const MatrixInstruction *each, bool rowsAlone) {
    int64_t columns = space.extent(DimN) / each->n;
    return space.extent(DimBatch) * (space.extent(DimM) / each->m) *
               (rowsAlone ? std::min<int64_t>(columns, 1) : columns) >=
           numWarpsOf(op);
  };
  auto hasSide = [](int side) {
    return [side](const MatrixInstruction *each) { return each->m == side; };
  };
  int side = matrixSideOf(op);
  if (llvm::none_of(alike, hasSide(side)))
    side = fills(best, chain != Chain::None) ? best->m : alike.back()->m;
  llvm::erase_if(alike, std::not_fn(hasSide(side)));
  // Lanes that skip a bit of N leave half of the banks idle when they read columns.
  bool mayBeWide = chain == Chain::Feeds || chipOf(op).matrixMoves != MatrixMoves::Columns;
  int64_t depth = std::max<int64_t>(space.extent(DimK), alike.back()->k);
  return choose(*llvm::find_if(alike, [&](const MatrixInstruction *each) {
    return each->k <= depth && (each->n == side || (mayBeWide && fills(each, /*rowsAlone=*/false)));
  }));
}

void fit(DotOp op, Chain chain) {
  ImplicitLocOpBuilder b(op.getLoc(), op);
  auto castOperands = [&](Type element) {
    op.getAMutable().assign(castTo(b, op.getA(), element));
    op.getBMutable().assign(castTo(b, op.getB(), element));
  };

  Type result = op.getType().getElementType();
  unsigned width = std::max({32U, widthOf(op.getA()), widthOf(op.getB()), widthOf(op.getC())});
  Type wide = result.isInteger() ? b.getIntegerType(width)
                                 : (width == 32 ? Type(b.getF32Type()) : b.getF64Type());
  if (wide != result && !chooseInstruction(op)) {
    OpBuilder::InsertionGuard guard(b);
    op.getCMutable().assign(castTo(b, op.getC(), wide));
    op.getResult().setType(op.getC().getType());
    b.setInsertionPointAfter(op);
    Value narrowed = castTo(b, op, result);
    op.getResult().replaceAllUsesExcept(narrowed, narrowed.getDefiningOp());
  }

  // Each of these casts is exact.
  auto fitsIn = [&](Type type) {
    return llvm::all_of(ValueRange{op.getA(), op.getB()}, [&](Value value) {
      return getElementTypeOrSelf(value) == type || widthOf(value) == 8;
    });
  };
  for (Type half : {b.getF16Type(), b.getBF16Type()})
    if (wide.isF32() && !chooseInstruction(op) && fitsIn(half))
      castOperands(half);
  if (!chooseInstruction(op)) {
    if (wide.isF32() && std::max(widthOf(op.getA()), widthOf(op.getB())) < 32)
      op.setTf32(true);
    castOperands(wide);
  }

  const MatrixInstruction *instruction = chooseInstruction(op);
  if (!instruction) {
    op.setEngine(Engine::Scalar);
    op.emitRemark("dot on scalar multiply-adds: no matrix instruction keeps the precision of ")
        << wide;
    return;
  }
  op.setEngine(instruction->isGroup() ? Engine::Group : Engine::Warp);
  instruction = chooseShape(op, instruction, chain);
  op.emitRemark("dot on ") << stringifyEngine(*op.getEngine()) << " matrix instructions for "
                           << getElementTypeOrSelf(op.getA())
                           << (op.getScales().empty() ? "" : ", with block scales")
                           << (instruction->usesTensorMemory ? ", in tensor memory" : "");
  if (!op.getScales().empty())
    return fitScaled(b, op, *instruction);
  if (DotSpace(op).extent(DimK) < instruction->k) {
    unsigned last = op.getType().getRank() - 1;
    op.getAMutable().assign(padWithZeros(b, op.getA(), last, instruction->k));
    op.getBMutable().assign(padWithZeros(b, op.getB(), last - 1, instruction->k));
  }
}

struct FitDots : impl::FitDotsBase<FitDots> {
  using Base::Base;
  void runOnOperation() override {
    DenseSet<Operation *> feeding;
    getOperation().walk([&](DotOp op) { feeding.insert_range(dotsBehind(op)); });
    getOperation().walk([&](DotOp op) {
      if (!op.getScales().empty() && !chooseInstruction(op)) {
        op.emitOpError("has scales, for which ") << chipOf(op).name << " has no such instruction";
        return signalPassFailure();
      }
      if (allowTf32 && !op.getFullPrecision())
        op.setTf32(true);
      fit(op, feeding.contains(op) ? Chain::Feeds
                                   : (dotsBehind(op).empty() ? Chain::None : Chain::Last));
    });
  }
};

} // namespace
} // namespace heddle::tile
