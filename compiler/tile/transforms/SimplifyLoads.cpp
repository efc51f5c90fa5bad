#include "compiler/tile/analysis/Alignment.h"
#include "compiler/tile/transforms/Passes.h"
#include "compiler/tile/transforms/Rearrange.h"

namespace heddle::tile {
#define GEN_PASS_DEF_SIMPLIFYLOADS
#include "compiler/tile/transforms/Passes.h.inc"

namespace {

using namespace arith;

bool isSameCode(Value x, Value y, int depth = 4) {
  Operation *first = x.getDefiningOp(), *second = y.getDefiningOp();
  return x == y ||
         (depth && first && second && first->getNumResults() == 1 && isPure(first) &&
          first->getName() == second->getName() && x.getType() == y.getType() &&
          !first->getNumRegions() && first->getAttrDictionary() == second->getAttrDictionary() &&
          llvm::all_of_zip(first->getOperands(), second->getOperands(),
                           [&](Value a, Value b) { return isSameCode(a, b, depth - 1); }));
}

/// The load that an arm yields, if all else in the arm can run whatever the condition.
LoadOp onlyLoadOf(Region &arm) {
  auto load = arm.front().getTerminator()->getOperand(0).getDefiningOp<LoadOp>();
  bool isAlone =
      load && load->getParentRegion() == &arm && !load.getIsVolatile() &&
      llvm::all_of(arm.getOps(), [&](Operation &op) { return &op == load || isPure(&op); });
  return isAlone ? load : nullptr;
}

/// `if ragged: load(p, mask) else: load(p)` is one load, which can then run ahead.
void mergeArms(scf::IfOp branch, const AlignmentAnalysis &alignment) {
  if (branch.getNumResults() != 1)
    return;
  LoadOp masked = onlyLoadOf(branch.getThenRegion()), plain = onlyLoadOf(branch.getElseRegion());
  if (!masked || !plain || !isSameCode(masked.getAddress(), plain.getAddress()))
    return;
  bool isThenMasked = bool(masked.getMask());
  if (!isThenMasked)
    std::swap(masked, plain);
  RunAttr run = alignment.runOf(masked, branch.getResult(0));
  if (plain.getMask() ||
      std::max(run.getVector(), run.getRagged()) != alignment.runOf(plain).getVector())
    return;
  for (Operation &op : llvm::make_early_inc_range(masked->getBlock()->without_terminator()))
    op.moveBefore(branch);
  if (ImplicitLocOpBuilder b(masked.getLoc(), masked); masked.getMask()) {
    Value whole = branch.getCondition();
    if (isThenMasked)
      whole = XOrIOp::create(b, whole, ConstantIntOp::create(b, 1, 1));
    masked.getMaskMutable().assign(
        OrIOp::create(b, masked.getMask(), SplatOp::create(b, masked.getMask().getType(), whole)));
  }
  replaceOp(branch, {masked});
}

/// Computes only those elements of a tile whose index has none of some bits.
class Thinner {
public:
  explicit Thinner(const AlignmentAnalysis &alignment) : alignment(alignment) {}

  /// Null if the tile is not made from indices in ways that this follows.
  Value thin(Value tile, Bits bits) {
    if (!bits || !isa<RankedTensorType>(tile.getType()))
      return tile;
    if (auto found = made.find({tile, bits}); found != made.end())
      return found->second;
    return made[{tile, bits}] = tile.getDefiningOp() ? make(tile.getDefiningOp(), bits) : Value();
  }

  static RankedTensorType typeOf(Value tile, Bits bits) {
    SmallVector<int64_t> extents(tileOf(tile).getShape());
    for (auto [dim, extent] : llvm::enumerate(extents))
      extent >>= std::popcount(bits & shapeOf(tile).field(dim));
    return tileOf(tile).clone(extents);
  }

private:
  Value make(Operation *op, Bits bits) {
    if (op->getNumResults() != 1)
      return {};
    Value tile = op->getResult(0);
    RankedTensorType type = typeOf(tile, bits);
    ImplicitLocOpBuilder b(op->getLoc(), op);
    if (SplatElementsAttr constant; matchPattern(tile, m_Constant(&constant)))
      return ConstantOp::create(b, constant.resizeSplat(type));
    if (isa<IotaOp>(op))
      return llvm::isMask_64(bits)
                 ? MulIOp::create(b, IotaOp::create(b, type), makeConstant(b, type, bits + 1))
                 : Value();
    if (isa<AssumeOp>(op))
      return thin(op->getOperand(0), bits);
    APInt divisor;
    if (isa<DivSIOp, DivUIOp>(op) && op->hasAttr(naturalDividendAttr) &&
        matchPattern(op->getOperand(1), m_ConstantInt(&divisor)) && divisor.isPowerOf2() &&
        divisor.ule(int64_t(1) << std::popcount(bits)))
      if (Value exact = divide(op->getOperand(0), bits, divisor.logBase2()))
        return exact;
    return rebuild(op, bits, [&](Value operand, Bits own) { return thin(operand, own); });
  }

  Value rebuild(Operation *op, Bits bits, function_ref<Value(Value, Bits)> convert) {
    if (!isMemoryEffectFree(op) ||
        !(isElementwise(op) || isa<SplatOp, ReshapeOp, BroadcastOp, TransposeOp>(op)))
      return {};
    auto operands = llvm::map_to_vector(
        op->getOperands(), [&](Value operand) { return convert(operand, sourceIndex(op, bits)); });
    if (llvm::is_contained(operands, Value()))
      return {};
    Operation *copy = OpBuilder(op).clone(*op);
    copy->setOperands(operands);
    copy->getResult(0).setType(typeOf(op->getResult(0), bits));
    return copy->getResult(0);
  }

  /// The thinned tile over 2^shift, term by term. So `(k + arange(64)) // 8` becomes
  /// `k // 8 + arange(8)`, which is contiguous. No partial sum of a natural dividend has wrapped.
  Value divide(Value tile, Bits bits, unsigned shift) {
    Operation *op = tile.getDefiningOp();
    if (!op)
      return {};
    ImplicitLocOpBuilder b(op->getLoc(), op);
    RankedTensorType type = typeOf(tile, bits);
    if (isa<IotaOp>(op) && llvm::isMask_64(bits) && (bits + 1) >> shift)
      return b.createOrFold<MulIOp>(IotaOp::create(b, type),
                                    makeConstant(b, type, (bits + 1) >> shift));
    if (auto same = dyn_cast<SplatOp>(op);
        same && alignment.divisibilityOf(same.getScalar()) >> shift) {
      Value count = makeConstant(b, type.getElementType(), shift);
      return SplatOp::create(b, type, ShRSIOp::create(b, same.getScalar(), count));
    }
    if (isa<AssumeOp>(op))
      return divide(op->getOperand(0), bits, shift);
    if (!isa<AddIOp, ExtSIOp, ReshapeOp, BroadcastOp>(op) || ++steps > mostSteps)
      return {};
    return rebuild(op, bits, [&](Value operand, Bits own) { return divide(operand, own, shift); });
  }

  static constexpr int mostSteps = 64;
  const AlignmentAnalysis &alignment;
  DenseMap<std::pair<Value, Bits>, Value> made;
  int steps = 0;
};

/// Undoes a thinning: each element again stands for all that differ from it only in `bits`.
Value spread(ImplicitLocOpBuilder &b, Value thin, Bits bits, RankedTensorType whole) {
  if (tileOf(thin).getNumElements() == 1)
    return SplatOp::create(b, whole, ExtractOp::create(b, whole.getElementType(), thin));
  SmallVector<int64_t> single, repeated;
  Shape shape = whole.getShape();
  for (auto [dim, extent] : llvm::enumerate(tileOf(thin).getShape())) {
    single.append({extent, 1});
    repeated.append({extent, int64_t(1) << std::popcount(bits & shape.field(dim))});
  }
  if (llvm::all_of_zip(tileOf(thin).getShape(), whole.getShape(),
                       [](int64_t own, int64_t full) { return own == 1 || own == full; }))
    return BroadcastOp::create(b, whole, thin);
  Value copies = BroadcastOp::create(b, whole.clone(repeated), reshape(b, thin, single));
  return reshape(b, copies, whole.getShape());
}

/// Such a tile goes from memory straight to its ring. A smaller one would be spread in registers.
bool isMatrixOperand(Value tile) {
  return llvm::any_of(tile.getUsers(), [](Operation *user) {
    return isa<DotOp>(user) || (isa<TransposeOp>(user) && isMatrixOperand(user->getResult(0)));
  });
}

void loadOnce(LoadOp load, AlignmentAnalysis &alignment) {
  if (load.getIsVolatile() || isa<BlockType>(load.getAddress().getType()))
    return;
  Shape shape = shapeOf(load);
  Bits bits = shape.all();
  for (Value operand : load->getOperands()) {
    Bits repeats = 0;
    for (auto [dim, facts] : llvm::enumerate(alignment.of(operand).dims))
      repeats |= shape.leading(dim, facts.constancy);
    bits &= repeats;
  }
  bool hasVectors = alignment.runOf(load).getVector() > 1;
  if (!bits || (hasVectors && isMatrixOperand(load)))
    return;
  Thinner thinner(alignment);
  auto operands = llvm::map_to_vector(load->getOperands(),
                                      [&](Value tile) { return thinner.thin(tile, bits); });
  if (llvm::is_contained(operands, Value()))
    return;
  load.emitRemark("this load reads each address ")
      << (1 << std::popcount(bits)) << " times, so a smaller one takes its place";
  RankedTensorType whole = load.getType();
  load->setOperands(operands);
  load.getResult().setType(Thinner::typeOf(load, bits));
  SmallVector<OpOperand *> uses(llvm::make_pointer_range(load->getUses()));
  ImplicitLocOpBuilder b(load.getLoc(), load->getNextNode());
  Value result = spread(b, load, bits, whole);
  for (OpOperand *use : uses)
    use->set(result);
}

struct SimplifyLoads : impl::SimplifyLoadsBase<SimplifyLoads> {
  void runOnOperation() override {
    func::FuncOp function = getOperation();
    if (!isEnabled(function, Feature::RepeatedLoads))
      return;
    AlignmentAnalysis alignment(function);
    function.walk([&](scf::IfOp branch) { mergeArms(branch, alignment); });
    for (LoadOp load : collectOps<LoadOp>(function)) {
      for (Value operand : load->getOperands())
        alignment.catchUp(operand);
      loadOnce(load, alignment);
    }
  }
};

} // namespace
} // namespace heddle::tile
