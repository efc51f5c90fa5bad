#include "compiler/tensor/analysis/Nest.h"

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
  Variables variables = 0;
  for (Value value : valuesUsedBy(op))
    variables |= of(value);
  return known[op] = variables;
}

Operation *combiningOp(ReduceOp reduce, std::optional<unsigned> result) {
  Block &body = reduce.getCombiner().front();
  unsigned number = result.value_or(0), count = reduce.getNumResults();
  Operation *op = yielded(reduce.getCombiner())[number].getDefiningOp();
  std::array<Value, 2> own{body.getArgument(number), body.getArgument(count + number)};
  return op && (result || count == 1) &&
                 std::ranges::is_permutation(SmallVector<Value>(op->getOperands()), own)
             ? op
             : nullptr;
}

bool holdsReduction(Operation *loop, Value value) {
  return llvm::any_of(sliceOf(value, loop), isSweep);
}

std::optional<std::array<Value, 2>> dotOperandsOf(ReduceOp reduce, std::optional<unsigned> result) {
  Operation *product = yielded(reduce.getElements())[result.value_or(0)].getDefiningOp();
  if (!isa_and_nonnull<arith::AddFOp, arith::AddIOp>(combiningOp(reduce, result)) ||
      !isa_and_nonnull<arith::MulFOp, arith::MulIOp>(product) ||
      bytesOf(product->getResult(0).getType()) < (isa<arith::MulFOp>(product) ? 4 : 1) ||
      product->getResult(0).getType().isInteger(1))
    return std::nullopt;
  std::array operands = {product->getOperand(0), product->getOperand(1)};
  auto narrower = [](Value value) {
    Operation *op = value.getDefiningOp();
    return isa_and_nonnull<arith::ExtFOp, arith::ExtSIOp>(op) &&
                   !op->getOperand(0).getType().isInteger(1)
               ? op->getOperand(0)
               : Value();
  };
  while (narrower(operands[0]) && narrower(operands[1]))
    operands = {narrower(operands[0]), narrower(operands[1])};
  return operands;
}

array::Precision precisionOfDot(Operation *reduction, unsigned result) {
  using enum array::Precision;
  array::Precision precision = array::precisionOf(
      isa<AttendOp>(reduction) ? reduction
                               : yielded(reduction->getRegion(0))[result].getDefiningOp());
  if (reduction->getParentOfType<func::FuncOp>()->hasAttr(allowTf32Attr))
    return precision == Default ? Tf32 : precision;
  return precision == Highest ? Default : precision;
}

SmallVector<Operation *> reductionsIn(MapOp map) {
  return llvm::filter_to_vector(llvm::make_pointer_range(*map.getBody()), isSweep);
}

bool isElementwise(MapOp map) {
  return !map.getInto() &&
         llvm::none_of(*map.getBody(), [](Operation &op) { return op.getNumRegions(); });
}

bool hasNarrowResults(MapOp map) {
  return llvm::all_of(map->getResults(), [&](OpResult result) {
    return map.dimsOf(result.getResultNumber()).size() < map.getExtents().size() ||
           (isa<FloatType>(getElementTypeOrSelf(result)) && bytesOf(result.getType()) < 4);
  });
}

Value asMatrixOperand(Value values) {
  auto wide = values.getDefiningOp<arith::ExtFOp>();
  return wide && values.getType().isF32() && wide.getIn().getType().isBF16() ? wide.getIn()
                                                                             : values;
}

std::optional<int64_t> countOf(Value tensor) {
  auto type = cast<ShapedType>(tensor.getType());
  return type.hasStaticShape() ? std::optional(type.getNumElements()) : std::nullopt;
}

int64_t bytesOf(Type type) {
  return llvm::PowerOf2Ceil(
      llvm::divideCeil(getElementTypeOrSelf(type).getIntOrFloatBitWidth(), 8));
}

StringRef nameOf(Kind kind) {
  constexpr std::array names = {"elementwise", "transpose", "row_reduction", "column_reduction",
                                "matmul",      "attention", "scan",          "sort"};
  return names[int(kind)];
}

Nest::Nest(MapOp map) : map(map), reductions(reductionsIn(map)) {
  for (auto [index, extent] : llvm::enumerate(algebra.ofSizes(map.getExtents())))
    all |= extent == 1 ? 0 : only(index);
  std::ranges::stable_partition(reductions, llvm::IsaPred<AttendOp>);
  auto isOneTotal = [&](Operation *op) { return isa<ReduceOp>(op) && !(dependence.of(op) & all); };
  if (!llvm::all_of(reductions, isOneTotal))
    llvm::erase_if(reductions, isOneTotal);
  if (reductions.empty()) {
    if (!findTranspose()) {
      columns = contiguousPart(all, /*divides=*/false);
      rows = ~columns;
    }
  } else if (isa<ScanOp, SortOp>(reductions[0])) {
    kind = isa<ScanOp>(reductions[0]) ? Kind::Scan : Kind::Sort;
    columns = dependence.parallel(reductions[0]->getOperand(1));
    rows = ~columns;
  } else if (isa<AttendOp>(reductions[0]) || !opsIn<ReduceOp>(reductions[0]).empty()) {
    findAttention(reductions[0]);
  } else if (!findMatmul()) {
    findReduction();
  }
  rows &= all;
  columns &= all;
  batch = all & ~rows & ~columns;
}

Index Nest::countOf(Variables variables) {
  Index count = 1;
  for (auto [index, extent] : llvm::enumerate(map.getExtents()))
    if (variables & only(index))
      count = count * algebra.of(extent);
  return count;
}

Value Nest::lastIndexOf(Variables variables) {
  return variables ? map.getBody()->getArgument(lastOf(variables)) : Value();
}

/// Where an operand has too few rows to use again, a matmul is a reduction like any other.
bool Nest::findMatmul() {
  auto reduce = cast<ReduceOp>(reductions[0]);
  if (reductions.size() > 1)
    return false;
  SmallVector<std::array<Value, 2>, 1> found;
  for (unsigned result = 0; result < reduce.getNumResults(); ++result) {
    auto operands = dotOperandsOf(reduce, result);
    if (!operands)
      return false;
    Variables a = dependence.parallel((*operands)[0]), b = dependence.parallel((*operands)[1]);
    Variables shared = (a & b) | dependence.parallel(reduce.getExtent());
    // The columns are the side that the result is contiguous along.
    std::pair<Variables, Variables> sides = std::minmax({a & all & ~shared, b & all & ~shared});
    if (result && sides != std::pair(rows, columns))
      return false;
    std::tie(rows, columns) = sides;
    if (a & columns)
      std::ranges::reverse(*operands);
    found.push_back(*operands);
  }
  auto isBelow = [](const Index &count, int64_t least) {
    return count.constant().value_or(least) < least;
  };
  auto given = map.getStrategy() ? map.getStrategy()->getAs<IntegerAttr>("columns") : nullptr;
  bool takesOneRow = given && given.getValue().sgt(1) && isLargeMatrixVector();
  if ((!rows && !takesOneRow) || !columns || isBelow(countOf(rows | columns), 64) ||
      isBelow(algebra.of(reduce.getExtent()), 4))
    return false;
  kind = Kind::Matmul;
  dots = found;
  return true;
}

bool Nest::isLargeMatrixVector() {
  constexpr int64_t manyElements = 1 << 20;
  SetVector<std::tuple<Variables, Variables, int64_t, Type>> shapes;
  for (Operation *op : reductions)
    for (unsigned result = 0; result < op->getNumResults(); ++result) {
      auto operands = isa<ReduceOp>(op) ? dotOperandsOf(cast<ReduceOp>(op), result) : std::nullopt;
      if (!operands || (*operands)[0].getType() != (*operands)[1].getType())
        return false;
      auto [vector, matrix] = std::minmax(
          {dependence.parallel((*operands)[0]) & all, dependence.parallel((*operands)[1]) & all});
      shapes.insert({vector, matrix, lengthOf(op).value_or(0), (*operands)[0].getType()});
    }
  if (shapes.size() != 1 || reductions.size() > 2)
    return false;
  auto [vector, matrix, depth, type] = shapes[0];
  int64_t width = countOf(all & ~vector).constant().value_or(0);
  return matrix == all && isa<FloatType>(type) && bytesOf(type) == 2 && width >= 256 &&
         depth >= 64 && depth >= manyElements / countOf(all).constant().value_or(width);
}

std::optional<std::array<Value, 2>> Nest::queryAndKeyOf(ReduceOp reduce) {
  auto operands = dotOperandsOf(reduce);
  auto variesWithKey = [&](int side) {
    return (dependence.of((*operands)[side]) & only(maxRank)) != 0;
  };
  if (!isSweep(reduce->getParentOp()) || !operands || variesWithKey(0) == variesWithKey(1))
    return std::nullopt;
  if (variesWithKey(0))
    std::ranges::reverse(*operands);
  return operands;
}

/// Sums of values whose weights are made from matmuls, as in the gradients of attention.
void Nest::findWeightedSums(ReduceOp reduce) {
  Variables weights = 0, values = 0;
  SmallVector<std::array<Value, 2>, 1> found;
  rows = dependence.parallel(reduce.getOperation());
  for (unsigned result = 0; result < reduce.getNumResults(); ++result) {
    auto operands = dotOperandsOf(reduce, result);
    if (!operands ||
        holdsReduction(reduce, (*operands)[0]) == holdsReduction(reduce, (*operands)[1]))
      return;
    if (holdsReduction(reduce, (*operands)[1]))
      std::ranges::reverse(*operands);
    weights |= dependence.parallel((*operands)[0]);
    values |= dependence.parallel((*operands)[1]);
    found.push_back(*operands);
  }
  if (!(values & ~weights & all))
    return;
  columns = values & ~weights;
  rows = weights & ~values;
  dots = found;
}

void Nest::findAttention(Operation *outer) {
  kind = Kind::Attention;
  Variables ofBounds = 0;
  if (auto attend = dyn_cast<AttendOp>(outer)) {
    OperandRange elements = yielded(attend.getElements());
    Variables weight = dependence.parallel(elements[0]), value = dependence.parallel(elements[1]);
    if (elements.size() > 2)
      weight |= dependence.parallel(elements[2]);
    for (Value bound : llvm::concat<Value>(attend.getFirsts(), attend.getLimits()))
      ofBounds |= dependence.parallel(bound);
    columns = value & ~weight & ~ofBounds;
    rows = weight & ~value;
  } else {
    findWeightedSums(cast<ReduceOp>(outer));
    for (BoundOp bound : opsIn<BoundOp>(outer))
      ofBounds |= dependence.parallel(bound.getBound());
  }
  for (ReduceOp dot : opsIn<ReduceOp>(outer))
    if (auto operands = queryAndKeyOf(dot))
      rows &= dependence.of((*operands)[0]) & ~dependence.of((*operands)[1]);
  if (countOf(rows & ofBounds).constant().value_or(manyQueries) >= manyQueries)
    rows &= ofBounds;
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
  Value step = stepOf(reductions[0]);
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
    if (!(dependence.of(load) & only(last)) || algebra.runsAlong(position, lastIndexOf(all)))
      continue;
    for (unsigned index = 0; index < last; ++index)
      if (algebra.runsAlong(position, map.getBody()->getArgument(index))) {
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
      std::optional<Index> inner = algebra.strideOf(position, lastIndexOf(variables));
      return inner && algebra.strideOf(position, lastIndexOf(rest)) == *inner * count;
    };
    if (count.constant().value_or(warp) >= warp && !(divides && count.isMultipleOf(warp)) &&
        !llvm::all_of(positions, continues))
      break;
    part |= only(lastOf(rest));
  }
  return part;
}

} // namespace heddle::fused
