#include "compiler/tensor/analysis/Nest.h"

#include "mlir/Transforms/RegionUtils.h"

namespace heddle::fused {

static Variables only(unsigned index) { return Variables(1) << index; }
static unsigned lastOf(Variables variables) { return llvm::Log2_64(variables); }

Variables Dependence::of(Value value) {
  if (Operation *op = value.getDefiningOp())
    return op->getParentOfType<MapOp>() ? of(op) : 0;
  auto argument = cast<BlockArgument>(value);
  Operation *owner = argument.getOwner()->getParentOp();
  if (isa<MapOp>(owner))
    return only(argument.getArgNumber());
  if (!owner->getParentOfType<MapOp>())
    return 0;
  if (auto loop = dyn_cast<scf::ForOp>(owner))
    return value == loop.getInductionVar() ? 0 : of(owner);
  unsigned depth = 0;
  while (!isa<MapOp>(owner = owner->getParentOp()))
    ++depth;
  return only(std::min(maxRank + depth, 63U));
}

Variables Dependence::of(Operation *op) {
  if (auto found = known.find(op); found != known.end())
    return found->second;
  SetVector<Value> used(op->operand_begin(), op->operand_end());
  getUsedValuesDefinedAbove(op->getRegions(), used);
  Variables variables = 0;
  for (Value value : used)
    variables |= of(value);
  return known[op] = variables;
}

Operation *combiningOp(ReduceOp reduce) {
  Block &body = reduce.getCombiner().front();
  Operation *op = yielded(reduce.getCombiner())[0].getDefiningOp();
  return op && reduce.getNumResults() == 1 &&
                 std::ranges::is_permutation(SmallVector<Value>(op->getOperands()),
                                             SmallVector<Value>(body.getArguments()))
             ? op
             : nullptr;
}

std::optional<std::array<Value, 2>> factorsOf(ReduceOp reduce) {
  Operation *product = yielded(reduce.getElements())[0].getDefiningOp();
  if (!isa_and_nonnull<arith::AddFOp, arith::AddIOp>(combiningOp(reduce)) ||
      !isa_and_nonnull<arith::MulFOp, arith::MulIOp>(product) ||
      bytesOf(product->getResult(0).getType()) < (isa<arith::MulFOp>(product) ? 4 : 1) ||
      product->getResult(0).getType().isInteger(1))
    return std::nullopt;
  std::array factors = {product->getOperand(0), product->getOperand(1)};
  auto narrower = [](Value value) {
    Operation *op = value.getDefiningOp();
    return isa_and_nonnull<arith::ExtFOp, arith::ExtSIOp>(op) &&
                   !op->getOperand(0).getType().isInteger(1)
               ? op->getOperand(0)
               : Value();
  };
  while (narrower(factors[0]) && narrower(factors[1]))
    factors = {narrower(factors[0]), narrower(factors[1])};
  return factors;
}

array::Precision precisionOfProduct(Operation *reduction) {
  using enum array::Precision;
  array::Precision precision = array::precisionOf(
      isa<AttendOp>(reduction) ? reduction : yielded(reduction->getRegion(0))[0].getDefiningOp());
  if (reduction->getParentOfType<func::FuncOp>()->hasAttr(allowTf32Attr))
    return precision == Default ? Tf32 : precision;
  return precision == Highest ? Default : precision;
}

SmallVector<Operation *> reductionsIn(Block *block) {
  return llvm::filter_to_vector(llvm::make_pointer_range(*block),
                                llvm::IsaPred<ReduceOp, AttendOp>);
}

int64_t bytesOf(Type type) {
  return llvm::PowerOf2Ceil(
      llvm::divideCeil(getElementTypeOrSelf(type).getIntOrFloatBitWidth(), 8));
}

StringRef nameOf(Kind kind) {
  constexpr std::array names = {"elementwise",      "transpose", "row_reduction",
                                "column_reduction", "matmul",    "attention"};
  return names[int(kind)];
}

Nest::Nest(MapOp map) : map(map), reductions(reductionsIn(map.getBody())) {
  for (auto [index, extent] : llvm::enumerate(algebra.ofSizes(map.getExtents())))
    all |= extent == 1 ? 0 : only(index);
  std::ranges::stable_partition(reductions, llvm::IsaPred<AttendOp>);
  if (reductions.empty()) {
    if (!findTranspose()) {
      columns = contiguousPart(all, /*divides=*/false);
      rows = ~columns;
    }
  } else if (auto attend = dyn_cast<AttendOp>(reductions[0])) {
    findAttention(attend);
  } else if (!findProduct()) {
    findReduction();
  }
  rows &= all;
  columns &= all;
  batch = all & ~rows & ~columns;
}

SmallVector<Index> Nest::extentsOf(Variables variables) {
  SmallVector<Index> extents;
  for (auto [index, extent] : llvm::enumerate(map.getExtents()))
    if (variables & only(index))
      extents.push_back(algebra.of(extent));
  return extents;
}

/// Where a factor has too few rows to use again, a product is a reduction like any other.
bool Nest::findProduct() {
  auto reduce = cast<ReduceOp>(reductions[0]);
  auto factors = factorsOf(reduce);
  if (!factors || reductions.size() > 1)
    return false;
  Variables a = dependence.parallel((*factors)[0]), b = dependence.parallel((*factors)[1]);
  Variables shared = (a & b) | dependence.parallel(reduce.getExtent());
  // The columns are the side that the result is contiguous along.
  std::tie(rows, columns) = std::minmax({a & all & ~shared, b & all & ~shared});
  auto isBelow = [](const Index &count, int64_t least) {
    return count.constant().value_or(least) < least;
  };
  kind = Kind::Matmul;
  return rows && columns && !isBelow(countOf(rows | columns), 64) &&
         !isBelow(algebra.of(reduce.getExtent()), 4);
}

std::optional<std::array<Value, 2>> Nest::queryAndKeyOf(ReduceOp reduce) {
  auto factors = factorsOf(reduce);
  auto variesWithKey = [&](int side) {
    return (dependence.of((*factors)[side]) & only(maxRank)) != 0;
  };
  if (!isa<AttendOp>(reduce->getParentOp()) || !factors || variesWithKey(0) == variesWithKey(1))
    return std::nullopt;
  if (variesWithKey(0))
    std::ranges::reverse(*factors);
  return factors;
}

void Nest::findAttention(AttendOp attend) {
  kind = Kind::Attention;
  Variables score = dependence.parallel(yielded(attend.getElements())[0]);
  Variables value = dependence.parallel(yielded(attend.getElements())[1]);
  columns = value & ~score;
  rows = score & ~value;
  for (ReduceOp product : opsIn<ReduceOp>(attend))
    if (auto factors = queryAndKeyOf(product))
      rows &= dependence.of((*factors)[0]) & ~dependence.of((*factors)[1]);
  if (attend.getLimit())
    rows &= dependence.of(attend.getLimit());
}

void Nest::findReduction() {
  Variables fixed = 0;
  rows = 0;
  for (Operation *reduce : reductions) {
    rows |= dependence.parallel(reduce);
    fixed |= dependence.parallel(reduce->getOperand(0));
  }
  columns = all & ~rows;
  rows &= ~fixed;
  // The load that varies the most moves the most.
  LoadOp largest;
  for (LoadOp load : opsIn<LoadOp>(reductions[0]))
    if (!largest || std::popcount(dependence.of(load)) > std::popcount(dependence.of(largest)))
      largest = load;
  Value step = reductions[0]->getRegion(0).getArgument(0);
  Index position = largest ? algebra.positionOf(largest) : algebra.of(step);
  bool isWindow = !algebra.strideOf(position, step) &&
                  algebra.of(reductions[0]->getOperand(0)).constant().value_or(INT_MAX) <= 64;
  kind = (rows & all) && (isWindow || !algebra.runsAlong(position, step)) ? Kind::ColumnReduction
                                                                          : Kind::RowReduction;
  if (kind == Kind::ColumnReduction)
    rows = contiguousPart(rows & all, /*divides=*/true);
}

bool Nest::findTranspose() {
  if (!all || map.getInto())
    return false;
  unsigned last = lastOf(all);
  for (LoadOp load : opsIn<LoadOp>(map)) {
    Index position = algebra.positionOf(load);
    if (!(dependence.of(load) & only(last)) || algebra.runsAlong(position, variable(last)))
      continue;
    for (unsigned index = 0; index < last; ++index)
      if (algebra.runsAlong(position, variable(index))) {
        kind = Kind::Transpose;
        columns = ~(only(index + 1) - 1);
        rows = contiguousPart(all & ~columns, /*divides=*/true);
        return true;
      }
  }
  return false;
}

/// The last of some indices, as far as a tile of them has runs that the back end can see: where
/// running them as one takes no division, or where the runs are whole warps.
Variables Nest::contiguousPart(Variables variables, bool divides) {
  constexpr int64_t warp = 32;
  auto positions = llvm::map_to_vector(opsIn<LoadOp>(map),
                                       [&](LoadOp load) { return algebra.positionOf(load); });
  Variables part = 0;
  while (Variables rest = variables & ~part) {
    Index count = countOf(part);
    auto continues = [&](const Index &position) {
      std::optional<Index> inner = algebra.strideOf(position, variable(lastOf(variables)));
      return inner && algebra.strideOf(position, variable(lastOf(rest))) == *inner * count;
    };
    if (count.constant().value_or(warp) >= warp && !(divides && count.isMultipleOf(warp)) &&
        !llvm::all_of(positions, continues))
      break;
    part |= only(lastOf(rest));
  }
  return part;
}

} // namespace heddle::fused
