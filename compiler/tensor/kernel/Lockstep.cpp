#include "compiler/tensor/kernel/Lockstep.h"

#include "compiler/tensor/kernel/TileBuilder.h"

#include "llvm/Support/SaveAndRestore.h"

namespace heddle::fused {

namespace {

int64_t wholeTileOf(Operation *sweep) {
  int64_t most = sweep->getAttrOfType<IntegerAttr>(sweepAttr).getInt();
  return int64_t(llvm::PowerOf2Ceil(std::max<int64_t>(most, 2)));
}

class Lockstep {
public:
  Lockstep(Location location, Type indexType, int64_t tileSize)
      : b(location, location.getContext()), indexType(indexType), room(tileSize) {}

  void write(Block &from, Block &to) {
    OpBuilder::InsertionGuard guard(b);
    b.setInsertionPointToStart(&to);
    for (BlockArgument argument : from.getArguments())
      known[argument] = Value(to.addArgument(lowered(argument.getType()), b.getLoc()));
    for (Operation &op : from)
      write(&op);
  }

private:
  Type lowered(Type type) {
    if (isa<MemRefType>(type))
      return tile::globalPointerType(b.getContext());
    return type.isIndex() ? indexType : type;
  }

  Tiles tilesOf(ValueRange values) {
    return llvm::map_to_vector(values, [&](Value value) { return known.at(value); });
  }

  Tile address(Value memref, Value position) {
    return b.advance(known.at(memref), known.at(position), getElementTypeOrSelf(memref));
  }

  void write(Operation *op) { assign(known, op->getResults(), compute(op)); }

  Tiles compute(Operation *op) {
    if (auto load = dyn_cast<memref::LoadOp>(op)) {
      Tile pointers = address(load.getMemref(), load.getIndices()[0]);
      return {b.load(pointers, load.getType(), b.both(b.inside(pointers.axes), running), {})};
    }
    if (auto store = dyn_cast<memref::StoreOp>(op)) {
      Tile pointers = address(store.getMemref(), store.getIndices()[0]);
      b.store(pointers, known.at(store.getValue()), b.both(b.inside(open), running));
      return {};
    }
    if (op->hasAttr(sweepAttr))
      return sweep(cast<scf::ForOp>(op));
    if (auto branch = dyn_cast<scf::IfOp>(op); branch && open) {
      llvm::SaveAndRestore active(running, b.both(running, known.at(branch.getCondition())));
      for (Operation &inner : branch.thenBlock()->without_terminator())
        write(&inner);
      return {};
    }
    if (auto constant = dyn_cast<arith::ConstantIndexOp>(op))
      return {b.constant(indexType, constant.value())};
    if (isa<arith::IndexCastOp>(op))
      return {b.cast(known.at(op->getOperand(0)), lowered(op->getResult(0).getType()))};
    assert(!(open && op->getNumRegions()) && "a sweep holds only sweeps and conditions");
    return copy(op);
  }

  /// Arithmetic on tiles, or anything on scalars.
  Tiles copy(Operation *op) {
    Tiles operands = tilesOf(op->getOperands());
    Axes axes = axesOf(operands);
    SmallVector<Value> values = valuesOf(b.spreadEach(operands, axes));
    Operation *made = b.insert(op->cloneWithoutRegions());
    made->setOperands(values);
    for (auto [from, to] : llvm::zip(op->getRegions(), made->getRegions()))
      if (!from.empty())
        write(from.front(), to.emplaceBlock());
    Tiles results;
    for (Value result : made->getResults()) {
      result.setType(b.typeOf(lowered(result.getType()), axes));
      results.emplace_back(result, axes);
    }
    return results;
  }

  Tiles sweep(scf::ForOp op) {
    constexpr int64_t warp = 32;
    int64_t inner = 1;
    op.getBody()->walk([&](scf::ForOp each) { inner = std::max(inner, wholeTileOf(each)); });
    int64_t size = std::min({wholeTileOf(op), room, std::max(room / inner, warp)});
    Axis axis = open ? Column : Row;
    Value from = known.at(op.getLowerBound()).value, to = known.at(op.getUpperBound()).value;
    b.ranges[axis] = {size, from, to};
    llvm::SaveAndRestore axes(open, open | b.bit(axis));
    llvm::SaveAndRestore left(room, room / size);

    auto step = [&](Value origin, ArrayRef<Tile> totals) {
      b.ranges[axis].origin = origin;
      known[op.getInductionVar()] = b.count(axis, origin);
      assign(known, op.getRegionIterArgs(), totals);
      for (Operation &each : op.getBody()->without_terminator())
        write(&each);
      return b.selectEach(b.inside(b.bit(axis)), tilesOf(op.getYieldedValues()), totals);
    };
    Tiles totals = b.spreadEach(tilesOf(op.getInitArgs()), open);
    totals = size == wholeTileOf(op)
                 ? step(from, totals)
                 : b.loop(from, to, b.constant(indexType, size).value, totals, step);
    for (Tile &total : totals)
      total = b.reduce(axis, total, true, [&](ArrayRef<Tile> x, ArrayRef<Tile> y) {
        OperationState state(b.getLoc(), op->getAttrOfType<StringAttr>(combinerAttr).getValue(),
                             {x[0].value, y[0].value}, x[0].element());
        return Tiles{Value(b.OpBuilder::create(state)->getResult(0))};
      })[0];
    return totals;
  }

  TileBuilder b;
  Type indexType;
  /// The elements that a tile may still have along further axes.
  int64_t room;
  Axes open = 0;
  Tile running;
  DenseMap<Value, Tile> known;
};

} // namespace

OwningOpRef<func::FuncOp> writeInLockstep(func::FuncOp scalarCode, Type indexType, int warps,
                                          int64_t tileSize) {
  Builder b(scalarCode.getContext());
  OwningOpRef<func::FuncOp> kernel = scalarCode.cloneWithoutRegions();
  Block &body = kernel->getBody().emplaceBlock();
  Lockstep(scalarCode.getLoc(), indexType, tileSize).write(scalarCode.front(), body);
  kernel->setFunctionType(b.getFunctionType(body.getArgumentTypes(), {}));
  (*kernel)->setAttr(tile::kernelAttr, b.getUnitAttr());
  (*kernel)->setAttr(tile::numWarpsAttr, b.getI32IntegerAttr(warps));
  (*kernel)->setAttr(tile::numStagesAttr, b.getI32IntegerAttr(1));
  return kernel;
}

} // namespace heddle::fused
