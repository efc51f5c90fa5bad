// Accesses to tensor memory, and the MMAs that work in it.
#include "compiler/frontend/gluon/Converter.h"
#include "compiler/tile/ir/TensorMemory.h"

namespace heddle::tt {

namespace {

/// The bit of a block's rank that tells the two of a pair apart.
Bits pairBit(Converter &c) { return c.pairs; }

Type elementOf(Value buffer) { return tile::tileOf(buffer).getElementType(); }

LogicalResult store(Converter &c, Value tile, Value buffer, Value predicate) {
  return c.when(predicate, [&] {
    return asWritten(tile::TensorStoreOp::create(c, c.held(tile), buffer)).verifyInvariants();
  });
}

/// The least or the greatest of each row.
Value reduceRows(Converter &c, TensorLoadOp op, Value tile) {
  if (op.getAbs())
    tile = math::AbsFOp::create(c, tile);
  bool isMax = op.getRedOpAttr().getFields().contains("max");
  StringRef name = op.getNaN() ? (isMax ? "arith.maximumf" : "arith.minimumf")
                               : (isMax ? "arith.maxnumf" : "arith.minnumf");
  return tile::ReshapeOp::create(c, op.getReduced().getType(), reduceBy(c, name, tile, 1));
}

LogicalResult convertLoad(Converter &c, TensorLoadOp op) {
  auto load = asWritten(tile::TensorLoadOp::create(c, op.getResult().getType(), op.getSrc(),
                                                   arith::ConstantIntOp::create(c, 1, 1)));
  if (failed(load.verifyInvariants()))
    return failure();
  if (!op.getReduced())
    return c.replace(op, load);
  if (!op.getRedOpAttr() || !elementOf(load).isF32())
    return op.emitError(
        "only a load of float32 can reduce its rows; load the tile and reduce that");
  Value tile = c.held(load, op.getResult());
  return c.replace(op, Results{tile, reduceRows(c, op, tile)});
}

/// Arrives in each block that shares one of the operands with this one, or its MMAs.
void commit(Converter &c, Value mbarrier, Value predicate, ValueRange operands) {
  c.when(c.both(predicate, c.isFirst(pairBit(c))), [&] {
    Value ranks = c.pairs ? c.groupOf(pairBit(c)) : Value();
    for (Value operand : operands)
      if (Bits copies = c.sharingOf(operand).copies(); copies && !tile::isInTensorMemory(operand)) {
        Value group = c.groupOf(copies | pairBit(c));
        ranks = ranks ? arith::OrIOp::create(c, ranks, group) : group;
      }
    tile::TensorCommitOp::create(c,
                                 ranks ? tile::MulticastOp::create(c, mbarrier, ranks) : mbarrier);
  });
}

/// The two of a pair have neighbouring rows of A and of the result, and halves of its columns of B.
bool holdsOperandsOfPair(Converter &c, Value a, Value b, Value result) {
  Sharing left = c.sharingOf(a), right = c.sharingOf(b), accumulator = c.sharingOf(result);
  if (!(accumulator.along(1) & 1) || left != accumulator.only(1, 1))
    return false;
  Sharing columns = accumulator.only(0, 0);
  columns.steps[0].distance = tile::tileOf(result).getDimSize(1) / 2;
  return right == columns;
}

template <typename Op>
LogicalResult convertMma(Converter &c, Op op, Value a, Value b, ValueRange scales) {
  if (op.getTwoCtas() != c.pairs)
    return op.emitError("either every MMA of a kernel has two_ctas, or none");
  if (c.pairs && !holdsOperandsOfPair(c, op.getA(), op.getB(), op.getD()))
    return op.emitError(
        "with two_ctas, the first basis of each cga_layout must halve the rows of A "
        "and of the accumulator, and the columns of B");
  LogicalResult fits = c.when(c.both(op.getPred(), c.isFirst(pairBit(c))), [&] {
    return asWritten(tile::TensorDotOp::create(c, a, b, op.getD(), op.getUseD(), scales))
        .verifyInvariants();
  });
  if (failed(fits))
    return failure();
  for (auto [mbarrier, predicate] : llvm::zip(op.getMbarriers(), op.getMbarrierPreds()))
    commit(c, mbarrier, c.both(op.getPred(), predicate),
           op.getMulticast() ? op->getOperands().take_front(2) : ValueRange());
  return c.replace(op);
}

LogicalResult convertPlainMma(Converter &c, TensorDotOp op) {
  Type a = elementOf(op.getA()), b = elementOf(op.getB()), sum = elementOf(op.getD());
  auto isFloat8 = llvm::IsaPred<Float8E4M3FNType, Float8E5M2Type>;
  bool allowsHalfSum = (isFloat8(a) && isFloat8(b)) || (a == b && a.isF16());
  bool isInteger = a == b && a.isInteger(8) && !op.getIsUnsigned() &&
                   tile::chipOf(op).findMatrixInstruction(MatrixInput::Int8, /*group=*/true);
  if (!(sum.isF32() && (allowsHalfSum || (a == b && (a.isBF16() || a.isF32())))) &&
      !(sum.isF16() && allowsHalfSum) && !(sum.isInteger(32) && isInteger))
    return op.emitError() << tile::chipOf(op).name << " has no tcgen05_mma that adds " << a
                          << " times " << b << " to " << sum << "; convert the operands";
  return convertMma(c, op, op.getA(), op.getB(), {});
}

/// The operand, with elements that say its format. Null if an MMA has no such.
Value withFormat(Converter &c, Value operand, ScaledType format) {
  Type element = format == ScaledType::E4M3   ? c.getType<Float8E4M3FNType>()
                 : format == ScaledType::E5M2 ? c.getType<Float8E5M2Type>()
                 : format == ScaledType::E2M1 ? c.getI8Type()
                                              : Type();
  if (!element || tile::elementBytes(operand) != 1)
    return {};
  return tile::ViewOp::create(
      c, tile::BufferType::get(tile::tileOf(operand).clone(element), tile::layoutOf(operand)),
      operand);
}

LogicalResult convertScaledMma(Converter &c, ScaledTensorDotOp op) {
  Value a = withFormat(c, op.getA(), op.getAType()), b = withFormat(c, op.getB(), op.getBType());
  if (!a || !b || !elementOf(op.getD()).isF32())
    return op.emitError("a scaled MMA takes bytes of e4m3, e5m2 or e2m1, and adds to float32");
  bool isNarrow = elementOf(a).isInteger() && elementOf(b).isInteger();
  for (auto [written, operand] : {std::pair(op.getA(), a), std::pair(op.getB(), b)})
    if (c.paddedDimOf(written).has_value() != (!isNarrow && elementOf(operand).isInteger()))
      return op.emitError("an operand must be in shared memory with fp4_padded if it has e2m1 and "
                          "the other has 8 bits, and only then");
  Type scale = elementOf(op.getAScale());
  bool isExponent = scale.isInteger(8);
  int64_t bytesPerScale = isNarrow ? (isExponent ? 16 : 8) : 32;
  RankedTensorType accumulator = tile::tileOf(op.getD());
  Sharing owners = c.sharingOf(op.getD());
  for (auto [scales, dim] : {std::pair(op.getAScale(), 0U), std::pair(op.getBScale(), 1U)}) {
    std::array extents = {accumulator.getDimSize(dim),
                          tile::tileOf(a).getShape().back() / bytesPerScale};
    if (!tile::isInTensorMemory(scales) || elementOf(scales) != scale ||
        !(isExponent || (isNarrow && isa<Float8E4M3FNType>(scale))) ||
        tile::tileOf(scales).getShape() != ArrayRef(extents) ||
        c.sharingOf(scales) != owners.only(1 - dim, 1))
      return op.emitError(
          "each block needs scales in tensor memory for its rows and its columns: a "
          "byte of exponent for 32 elements of K, or between operands of e2m1 a "
          "float8e4nv for 16");
  }
  return convertMma(c, op, a, b, {op.getAScale(), op.getBScale()});
}

LogicalResult convertCommit(Converter &c, TensorCommitOp op) {
  ValueRange rest = op.getRest();
  bool hasPredicate = !rest.empty() && rest[0].getType().isInteger();
  commit(c, op.getMbarrier(), hasPredicate ? rest[0] : Value(), rest.drop_front(hasPredicate));
  return c.replace(op);
}

LogicalResult convertCopy(Converter &c, TensorCopyOp op) {
  LogicalResult fits = c.when(c.isFirst(pairBit(c)), [&] {
    return asWritten(tile::TensorCopyOp::create(c, op.getSrc(), op.getDst())).verifyInvariants();
  });
  return failed(fits) ? failure() : c.replace(op);
}

/// Whether the op may have that operand in tensor memory.
bool takesTensorMemory(Operation *op, unsigned index) {
  if (isa<TensorDotOp, ScaledTensorDotOp>(op))
    return index == 0 || index == 2 || (isa<ScaledTensorDotOp>(op) && index < 6);
  if (auto call = dyn_cast<CallOp>(op)) {
    auto callee = SymbolTable::lookupNearestSymbolFrom<FuncOp>(op, call.getCalleeAttr());
    return callee && !callee.isExternal();
  }
  if (isa<TensorCopyOp, TensorCommitOp, AwaitOp>(op))
    return index > 0;
  return isa<TensorLoadOp, TensorStoreOp, TensorSliceOp, IndexOp, ReinterpretOp, DeallocOp,
             SpecializeOp, PartitionsOp, arith::SelectOp>(op) ||
         isa<scf::SCFDialect>(op->getDialect()) || op->hasTrait<OpTrait::IsTerminator>();
}

} // namespace

Outcome convertTensorMemoryOp(Converter &c, Operation *op) {
  for (OpOperand &operand : op->getOpOperands())
    if (tile::isInTensorMemory(operand.get()) && !takesTensorMemory(op, operand.getOperandNumber()))
      return op->emitOpError("cannot take tensor memory there; load the tile first");
  if (const Chip &chip = tile::chipOf(op); isa<TensorCommitOp>(op) && !chip.tensorColumns)
    return op->emitError("tcgen05_commit needs sm_100 or sm_103, not ") << chip.name;
  return TypeSwitch<Operation *, Outcome>(op)
      .Case([&](TensorAllocOp alloc) {
        Value buffer = allocate(c, alloc);
        if (alloc.getSrc() && failed(store(c, alloc.getSrc(), buffer, {})))
          return failure();
        return c.replace(op, buffer);
      })
      .Case([&](TensorStoreOp put) {
        return failed(store(c, put.getSrc(), put.getDst(), put.getPred())) ? failure()
                                                                           : c.replace(op);
      })
      .Case([&](TensorLoadOp load) { return convertLoad(c, load); })
      .Case([&](TensorCopyOp copy) { return convertCopy(c, copy); })
      .Case([&](TensorDotOp mma) { return convertPlainMma(c, mma); })
      .Case([&](ScaledTensorDotOp mma) { return convertScaledMma(c, mma); })
      .Case([&](TensorCommitOp done) { return convertCommit(c, done); })
      .Default(std::nullopt);
}

void awaitCopies(Converter &c, FuncOp kernel) {
  if (!tile::anyOp(kernel,
                   [](tile::TensorCopyOp op) { return !op->getParentOfType<tile::RoleOp>(); }))
    return;
  c.setLoc(kernel.getLoc());
  c.setInsertionPointToStart(&kernel.front());
  Value mbarrier = tile::AllocOp::create(
      c, tile::BufferType::get(RankedTensorType::get({1}, c.getI64Type()), Layout::shared({})));
  tile::InitMbarrierOp::create(c, mbarrier, 1);
  c.setInsertionPoint(kernel.front().getTerminator());
  commit(c, mbarrier, {}, {});
  tile::AwaitOp::create(c, mbarrier, c.i32(0));
}

void provideTensorMemory(Converter &c, FuncOp kernel) {
  auto needsIt = [](Operation *op) {
    return isa<tile::TensorCommitOp>(op) || llvm::any_of(op->getResults(), tile::isInTensorMemory);
  };
  if (!tile::anyOp(kernel->getParentOp(), needsIt))
    return;
  c.setLoc(kernel.getLoc());
  c.setInsertionPointToStart(&kernel.front());
  // Both of a pair must be running before either asks.
  if (c.pairs)
    tile::ClusterBarrierOp::create(c);
  tile::openTensorMemory(c, kernel).setPairs(c.pairs);
  tile::BarrierOp::create(c);
}

} // namespace heddle::tt
