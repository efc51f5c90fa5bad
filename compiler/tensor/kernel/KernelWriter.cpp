#include "compiler/tensor/kernel/KernelWriter.h"

namespace heddle::fused {

/// What the plan promises of every buffer.
constexpr int64_t bufferAlignment = 16;
/// Blocks of a matmul go down this many tiles before they go across, so that those that run
/// together share both operands in the cache.
constexpr int64_t bandHeight = 8;

static bool scansBackwards(Nest &nest) {
  return nest.kind == Kind::Scan && nest.columns &&
         nest.algebra.of(nest.reductions[0]->getOperand(1)) !=
             nest.algebra.of(nest.lastIndexOf(nest.columns));
}

/// Whether a matmul's blocks each have the rows of one group, and look up which group that is.
/// Neighbouring batches then mostly have the same second operand.
static bool isGrouped(Nest &nest) {
  auto load = nest.kind == Kind::Matmul ? nest.dots[0][1].getDefiningOp<LoadOp>() : nullptr;
  return load &&
         llvm::any_of(nest.algebra.atomsIn(nest.algebra.positionOf(load)), [&](unsigned id) {
           const Algebra::Atom &atom = nest.algebra.atom(id);
           return atom.kind == Algebra::Atom::Opaque && nest.dependence.of(atom.value) & nest.batch;
         });
}

KernelWriter::KernelWriter(MapOp map, Assumptions assumptions)
    : map(map), nest(map), strategy(strategyOf(map)), assumptions(assumptions),
      b(map.getLoc(), map.getContext()),
      indexType(b.getIntegerType(assumptions.isNarrow ? 32 : 64)) {
  SmallVector<Index> extents = algebra.ofSizes(map.getExtents());
  auto runAsOne = [&](Variables side, bool isReversed = false) {
    auto members = llvm::filter_to_vector(map.getBody()->getArguments(), [&](BlockArgument index) {
      return side >> index.getArgNumber() & 1;
    });
    auto sizes =
        llvm::map_to_vector(members, [&](auto index) { return extents[index.getArgNumber()]; });
    Value variable = sides.addArgument(b.getIndexType(), b.getLoc());
    Index position = algebra.variable(variable, productOf(sizes));
    if (isReversed)
      position = productOf(sizes) - 1 - position;
    for (auto [member, index] : llvm::zip(members, algebra.unflatten(position, sizes)))
      algebra.substitute(member, index);
    return std::pair(variable, productOf(sizes));
  };
  std::tie(batchVariable, batches) = runAsOne(nest.batch);
  std::tie(rowVariable, rows) = runAsOne(nest.rows);
  std::tie(columnVariable, columns) = runAsOne(nest.columns, scansBackwards(nest));
  if (nest.kind == Kind::Scan)
    algebra.substitute(stepOf(nest.reductions[0]), algebra.variable(columnVariable, columns));
  if (nest.kind == Kind::Sort)
    strategy.columns = int64_t(llvm::PowerOf2Ceil(*columns.constant()));
  b.ranges[Row].size = strategy.rows;
  b.ranges[Column].size = strategy.columns;
  b.ranges[Depth].size = strategy.depth;
  if (assumptions.isAligned)
    findAlignments();
}

OwningOpRef<func::FuncOp> KernelWriter::write() {
  OwningOpRef<func::FuncOp> owner = kernel =
      func::FuncOp::create(b.getLoc(), nameOf(nest.kind), b.getFunctionType({}, {}));
  kernel->setAttr(tile::kernelAttr, b.getUnitAttr());
  tile::setFlag(kernel, tile::generatedAttr);
  kernel->setAttr(tile::numWarpsAttr, b.getI32IntegerAttr(int(strategy.warps)));
  kernel->setAttr(tile::numStagesAttr, b.getI32IntegerAttr(int(strategy.stages)));
  b.setInsertionPointToStart(kernel.addEntryBlock());
  assumeSmall(batches * rows * columns);

  placeBlock();
  // One total for all elements has the whole block to itself.
  for (Operation *total : reductionsIn(map))
    if (!llvm::is_contained(nest.reductions, total)) {
      int64_t most = strategy.rows * strategy.depth;
      llvm::SaveAndRestore depth(
          b.ranges[Depth].size,
          std::min<int64_t>(most, llvm::PowerOf2Ceil(
                                      algebra.of(total->getOperand(0)).constant().value_or(most))));
      evaluate(total->getResult(0));
    }
  for (Operation *reduction : nest.reductions)
    if (isa<ReduceOp, AttendOp>(reduction))
      evaluate(reduction->getResult(0));
  if (nest.kind == Kind::Scan) {
    scan(cast<ScanOp>(nest.reductions[0]));
  } else if (nest.kind == Kind::Sort) {
    sort(cast<SortOp>(nest.reductions[0]));
  } else if (!nest.isReduction()) {
    storeResults();
  } else {
    for (LoadOp load : map.getOps<LoadOp>())
      if (!(nest.dependence.of(load) & nest.columns))
        evaluate(load.getResult());
    sweep(Column, columnVariable, columns, {}, [&](auto) {
      storeResults();
      return Tiles();
    });
  }
  func::ReturnOp::create(b);
  return hasFailed ? nullptr : std::move(owner);
}

void KernelWriter::findAlignments() {
  auto align = [&](ArrayRef<Index> sizes, Type element) {
    int64_t vector = tile::chipOf(map).vectorBytes / bytesOf(element);
    if (sizes.empty() || sizes.back().constant() || sizes.back().isMultipleOf(vector))
      return;
    const Algebra::Atom &atom = algebra.atom(sizes.back().terms.rbegin()->first.back());
    if (atom.kind == Algebra::Atom::Host)
      alignments[atom.value] = std::max(alignments[atom.value], vector);
  };
  for (LoadOp load : opsIn<LoadOp>(map))
    align(algebra.sizesOf(load), load.getType());
  for (Type type : map.getResultTypes())
    align(algebra.ofSizes(map.getExtents()), type);
}

void KernelWriter::placeBlock() {
  using arith::DivUIOp, arith::RemUIOp, arith::MulIOp, arith::AddIOp, arith::SubIOp;
  auto number = [&](int64_t n) { return b.constant(indexType, n); };
  auto tilesOf = [&](const Index &extent, int64_t size) {
    return b.apply<DivUIOp>(scalar(extent + (size - 1)), number(size));
  };
  Tile id = b.cast(tile::ProgramIdOp::create(b, 0).getResult(), indexType);
  Tile down = tilesOf(rows, strategy.rows);
  Tile across = nest.hasWholeRows() ? number(1) : tilesOf(columns, strategy.columns);
  bool bandsBatches = isOneInteger(down.value) && isGrouped(nest);
  if (bandsBatches) {
    down = scalar(batches);
  } else if (batches != 1) {
    Tile each = b.apply<MulIOp>(down, across);
    known[batchVariable] = b.apply<DivUIOp>(id, each);
    id = b.apply<RemUIOp>(id, each);
  }

  Tile row = number(0), column = id;
  int64_t height = getConstantIntValue(down.value).value_or(bandHeight + 1);
  if (nest.kind == Kind::Matmul && height > 1 && !isOneInteger(across.value)) {
    int64_t band = std::min(height, bandHeight);
    Tile tall = number(band), perBand = b.apply<MulIOp>(across, tall);
    Tile top = b.apply<MulIOp>(b.apply<DivUIOp>(id, perBand), tall);
    Tile place = b.apply<RemUIOp>(id, perBand);
    if (height % band)
      tall = b.apply<arith::MinSIOp>(b.apply<SubIOp>(down, top), tall);
    row = b.apply<AddIOp>(top, b.apply<RemUIOp>(place, tall));
    column = b.apply<DivUIOp>(place, tall);
  } else if (height > 1) {
    row = b.apply<DivUIOp>(id, across);
    column = b.apply<RemUIOp>(id, across);
  }
  if (isOneInteger(across.value))
    column = number(0);
  if (bandsBatches)
    known[batchVariable] = std::exchange(row, number(0));
  // The last queries see the most keys, so they start first.
  auto attend = nest.multiplies() ? dyn_cast<AttendOp>(nest.reductions[0]) : nullptr;
  if ((attend && !attend.getLimits().empty()) ||
      llvm::any_of(opsIn<BoundOp>(map), [](BoundOp op) { return op.getUpper(); }))
    row = b.apply<SubIOp>(b.apply<SubIOp>(down, number(1)), row);

  bind(Row, rowVariable, b.apply<MulIOp>(row, number(strategy.rows)).value, limitOf(Row, rows));
  bind(Column, columnVariable, b.apply<MulIOp>(column, number(strategy.columns)).value,
       limitOf(Column, columns));
}

void KernelWriter::storeResults() {
  Tiles values = evaluate(yielded(map.getRegion()));
  b.setLoc(map.getLoc());
  Tile mask = b.inside(b.bit(Row) | b.bit(Column));
  if (!map.getInto()) {
    for (auto [tensor, value] : llvm::zip(map->getResults(), values)) {
      Index position = algebra.positionOf(map, tensor.getResultNumber());
      // What has no columns is stored by the block with the first of them.
      Tile own = mask;
      if (map.getLayouts() && nest.columns && !algebra.mentions(position, columnVariable))
        own = b.both(b.inside(b.bit(Row)), algebra.isAtMost(columns, strategy.columns)
                                               ? Tile()
                                               : b.isBelow(b.ranges[Column].origin, scalar(1)));
      b.store(address(tensor, position), value, own);
    }
    return;
  }
  Value base = parameter(map.getResult(0), tile::globalPointerType(b.getContext()));
  mask = b.both(mask, b.isBelow(b.constant(b.getI64Type(), -1), values[1]));
  b.store(b.advance(base, values[1], values[0].element()), values[0], mask);
}

Value KernelWriter::parameter(Value host, Type type) {
  Value &made = parameters[{host, type}];
  if (made)
    return made;
  NamedAttrList promises;
  bool isTensor = isa<TensorType>(host.getType());
  if (int64_t divisor = isTensor ? bufferAlignment : alignments.lookup(host))
    promises.set(tile::divisibilityAttr, b.getI32IntegerAttr(int(divisor)));
  (void)kernel.insertArgument(arguments.size(), type, promises.getDictionary(b.getContext()),
                              map.getLoc());
  arguments.push_back(host);
  return made = kernel.getArguments().back();
}

Tiles KernelWriter::refuse(Operation *op, const Twine &what) {
  if (!std::exchange(hasFailed, true))
    op->emitError(what + " is not supported inside a tensor op");
  return llvm::map_to_vector(op->getResultTypes(),
                             [&](Type type) { return b.constant(b.getZeroAttr(lowered(type))); });
}

/// Leaves room for a tile to pass a limit.
constexpr int64_t maxNarrow = INT32_MAX - (1 << 17);

bool KernelWriter::fits(const Index &index) {
  std::optional<Algebra::Bounds> bounds = algebra.boundsOf(index);
  if (!assumptions.isNarrow || !bounds || bounds->most.constant().value_or(0) > maxNarrow ||
      bounds->least.constant().value_or(0) < -maxNarrow)
    return false;
  assumeSmall(bounds->most);
  assumeSmall(bounds->least * -1);
  return true;
}

/// With the greatest that each term can be, where that is the counter of a loop of static length.
static Index withoutCounters(const Algebra &algebra, const Index &index) {
  Index most;
  for (const auto &[product, coefficient] : index.terms) {
    Value value = product.size() == 1 ? algebra.atom(product[0]).value : Value();
    scf::ForOp loop = value ? scf::getForInductionVarOwner(value) : nullptr;
    std::optional<int64_t> end;
    if (loop && value == loop.getInductionVar())
      end = getConstantIntValue(coefficient > 0 ? loop.getUpperBound() : loop.getLowerBound());
    most = most + (end && llvm::isInt<32>(*end) && llvm::isInt<32>(coefficient)
                       ? Index(coefficient * (coefficient > 0 ? *end - 1 : *end))
                       : Index(product, coefficient));
  }
  return most;
}

void KernelWriter::assumeSmall(const Index &given) {
  Index index = withoutCounters(algebra, given);
  auto covers = [&](const Index &other) { return algebra.isAtMost(index, other); };
  if (!assumptions.isNarrow || covers(maxNarrow) || llvm::any_of(assumedSmall, covers))
    return;
  llvm::erase_if(assumedSmall, [&](const Index &other) { return algebra.isAtMost(other, index); });
  assumedSmall.push_back(index);
}

Value KernelWriter::emitCondition(ImplicitLocOpBuilder &host) {
  Value all = arith::ConstantIntOp::create(host, 1, /*width=*/1);
  auto require = [&](arith::CmpIPredicate predicate, Value x, int64_t y) {
    Value holds = host.createOrFold<arith::CmpIOp>(predicate, x, createIndex(host, y));
    all = host.createOrFold<arith::AndIOp>(holds, all);
  };
  for (const Index &index : assumedSmall)
    require(arith::CmpIPredicate::sle, algebra.emit(host, index), maxNarrow);
  for (auto [size, divisor] : alignments)
    require(arith::CmpIPredicate::eq,
            arith::RemSIOp::create(host, size, createIndex(host, divisor)), 0);
  return all;
}

Value KernelWriter::emitBlocks(ImplicitLocOpBuilder &host) {
  Value blocks = algebra.emit(host, batches);
  auto multiply = [&](const Index &extent, int64_t size) {
    Value count = algebra.emit(host, extent);
    blocks = host.createOrFold<arith::MulIOp>(
        blocks, host.createOrFold<arith::CeilDivSIOp>(count, createIndex(host, size)));
  };
  multiply(rows, strategy.rows);
  if (!nest.hasWholeRows())
    multiply(columns, strategy.columns);
  return blocks;
}

} // namespace heddle::fused
