// What an op on a whole cluster's tile leaves to each block, and how blocks exchange their parts.
#include "compiler/frontend/gluon/Converter.h"

namespace heddle::tt {

Value Converter::rank(Bits bits) {
  return createOrFold<arith::AndIOp>(tile::ProgramIdOp::create(*this, 0), i32(bits & (blocks - 1)));
}

Value Converter::isFirst(Bits bits) {
  return bits & (blocks - 1)
             ? arith::CmpIOp::create(*this, arith::CmpIPredicate::eq, rank(bits), i32(0))
             : Value();
}

/// It adds where no bits overlap: later passes see the alignment of a sum, but less of an XOR's.
Value Converter::applyToRank(ArrayRef<Bits> bases) {
  Value result = i32(0);
  for (auto [bit, basis] : llvm::enumerate(bases)) {
    if (!basis)
      continue;
    Value isSet = createOrFold<arith::ShRUIOp>(rank(1 << bit), i32(int64_t(bit)));
    Value term = createOrFold<arith::MulIOp>(isSet, i32(basis));
    result = basis & unite(bases.take_front(bit)) ? createOrFold<arith::XOrIOp>(result, term)
                                                  : createOrFold<arith::AddIOp>(result, term);
  }
  return result;
}

Value Converter::groupOf(Bits bits) {
  Bits members = 0;
  for (Bits offset : span(splitBits(bits)))
    members |= Bits(1) << offset;
  return createOrFold<arith::ShLIOp>(i32(members), rank(~bits));
}

namespace {

/// The distance from one block to the next, among the places that `tile.cluster_load` takes.
constexpr Bits oneBlock = tile::maxTileElements;

/// Passes a tile through shared memory. The bases are the places of the result's elements, and what
/// the reader's own rank adds.
Value exchange(Converter &c, Value tile, ArrayRef<int64_t> extents, ArrayRef<Bits> ofElements,
               ArrayRef<Bits> ofRank) {
  RankedTensorType type = tile::tileOf(tile);
  if (!type.getElementType().isIntOrFloat()) {
    c.emitError("pointers cannot move between the blocks of a cluster; move their offsets");
    return {};
  }
  bool crosses = unite(ofElements) >= oneBlock;
  for (auto [bit, place] : llvm::enumerate(ofRank))
    crosses |= place / oneBlock != 1U << bit;
  Value buffer = tile::storeToBuffer(c, tile, tile::rowMajorLayout(type));
  if (crosses)
    tile::ClusterBarrierOp::create(c);
  Value result = tile::ClusterLoadOp::create(c, type.clone(extents), buffer, c.applyToRank(ofRank),
                                             llvm::to_vector_of<int32_t>(ofElements));
  if (crosses)
    tile::ClusterBarrierOp::create(c);
  return result;
}

/// The bits of the rank that move along an op's axis.
template <typename Op>
Bits ranksAlongAxis(Converter &c, Op op, Value tile) {
  return c.sharingOf(tile).along(tile::tileOf(tile).getRank() - 1 - op.getAxis());
}

/// Replaces the results by what `make` builds from them after the op, which is nothing if it fails.
LogicalResult refine(Converter &c, Operation *op, ValueRange results,
                     function_ref<SmallVector<Value>()> make) {
  SmallVector<SmallVector<OpOperand *>> uses;
  for (Value result : results)
    uses.push_back(llvm::to_vector(llvm::make_pointer_range(result.getUses())));
  c.setInsertionPointAfter(op);
  SmallVector<Value> made = make();
  if (made.empty())
    return failure();
  for (auto [value, operands] : llvm::zip(made, uses))
    for (OpOperand *use : operands)
      use->set(value);
  return success();
}

/// Each block reduces its own part, and then, in the same order, the results of all.
LogicalResult shareReduction(Converter &c, ReduceOp op) {
  Bits ranks = ranksAlongAxis(c, op, op->getOperand(0));
  if (!ranks)
    return success();
  return refine(c, op, op->getResults(), [&]() -> SmallVector<Value> {
    SmallVector<Value> all;
    for (Value result : op->getResults()) {
      Value own = asTile(c, result);
      SmallVector<int64_t> extents(tile::tileOf(result) ? tile::tileOf(result).getShape()
                                                        : ArrayRef<int64_t>());
      extents.push_back(1 << std::popcount(ranks));
      BitList ofElements = splitBits(ranks * oneBlock), ofRank;
      ofElements.append(splitBits(tile::shapeOf(own).all()));
      for (Bits bit : splitBits(c.blocks - 1))
        ofRank.push_back((bit & ~ranks) * oneBlock);
      if (!all.emplace_back(exchange(c, own, extents, ofElements, ofRank)))
        return {};
    }
    auto again = cast<ReduceOp>(c.clone(*op));
    again->setOperands(all);
    again.setAxis(tile::tileOf(all[0]).getRank() - 1);
    for (auto [old, made] : llvm::zip(op->getResults(), again->getResults()))
      c.alias(made, old);
    return again->getResults();
  });
}

/// Of blocks that hold the same elements, the first writes them, and tells the others what it read.
LogicalResult shareWrite(Converter &c, Operation *op) {
  Sharing sharing = c.sharingOf(op->getOperand(0));
  if (!sharing.copies())
    return success();
  c.setInsertionPoint(op);
  auto branch = scf::IfOp::create(c, op->getResultTypes(), c.isFirst(sharing.copies()),
                                  /*withElseRegion=*/op->getNumResults() > 0);
  op->moveBefore(branch.thenBlock(), branch.thenBlock()->begin());
  if (!op->getNumResults())
    return success();
  Value old = op->getResult(0), result = branch.getResult(0);
  c.alias(result, old);
  old.replaceAllUsesWith(result);
  c.setInsertionPointToEnd(branch.thenBlock());
  scf::YieldOp::create(c, old);
  c.setInsertionPointToEnd(branch.elseBlock());
  scf::YieldOp::create(c, Value(ub::PoisonOp::create(c, result.getType())));
  auto isUsed = [](Operation *user) { return !isa<tile::HoldOp>(user) || !user->use_empty(); };
  if (llvm::none_of(result.getUsers(), isUsed))
    return success();
  return refine(c, branch, result, [&]() -> SmallVector<Value> {
    Value told = redistribute(c, asTile(c, result), sharing, sharing, /*fromFirst=*/true);
    if (!told)
      return {};
    told = tile::tileOf(result) ? told : UnsplatOp::create(c, result.getType(), told);
    c.alias(told, result);
    return {told};
  });
}

LogicalResult shareRange(Converter &c, MakeRangeOp op) {
  op.setEnd(op.getStart() + op.getType().getNumElements());
  return refine(c, op, op.getResult(), [&]() -> SmallVector<Value> {
    Value first = c.applyToRank(c.sharingOf(op).distancesAlong(0));
    Value moved = arith::AddIOp::create(c, SplatOp::create(c, op.getType(), first), op);
    c.alias(moved, op);
    return {moved};
  });
}

/// Whether each block has the rows of A and the columns of B that its part of the result needs.
bool holdsOperands(Converter &c, Value a, Value b, Value result) {
  Sharing left = c.sharingOf(a), right = c.sharingOf(b), own = c.sharingOf(result);
  return !left.along(0) && !right.along(1) && left.only(1, 0) == own.only(1, 0) &&
         right.only(0, 0) == own.only(0, 0) && left.only(2, 0) == own.only(2, 0) &&
         right.only(2, 0) == own.only(2, 0);
}

bool staysInBlocks(Converter &c, Operation *op) {
  auto alike = [&](ValueRange values) {
    return llvm::all_equal(
        llvm::map_range(values, [&](Value value) { return c.sharingOf(value); }));
  };
  auto isWhole = [&](Value tile) { return c.sharingOf(tile).copies() == Bits(c.blocks - 1); };
  auto elementsOf = [&](Value tile) {
    return c.sharingOf(tile).elementsIn(cast<RankedTensorType>(c.writtenType(tile)).getShape());
  };
  return TypeSwitch<Operation *, bool>(op)
      .Case([&](ReshapeOp same) { return elementsOf(same.getSrc()) == elementsOf(same); })
      .Case([&](ScanOp scan) { return !ranksAlongAxis(c, scan, op->getOperand(0)); })
      .Case<GatherOp, LocalGatherOp, LocalScatterOp, LocalUpdateOp>([&](auto picker) {
        Value source = op->getOperand(0);
        return alike({source, picker.getIndices()}) && !ranksAlongAxis(c, picker, source);
      })
      .Case<HistogramOp, CatOp>(
          [&](auto) { return isWhole(op->getOperand(0)) && isWhole(op->getResult(0)); })
      .Case<CopyOp, TensorCopyOp, TensorStoreOp>(
          [&](auto copy) { return alike({copy.getSrc(), copy.getDst()}); })
      .Case([&](TensorLoadOp load) {
        return alike({load.getSrc(), load.getResult()}) &&
               !(load.getReduced() && c.sharingOf(load.getSrc()).along(0));
      })
      .Case([&](TensorAllocOp alloc) { return !alloc.getSrc() || alike({alloc.getSrc(), alloc}); })
      .Case<DotOp, WarpgroupDotOp, DotScaledOp>(
          [&](auto dot) { return holdsOperands(c, dot.getA(), dot.getB(), op->getResult(0)); })
      .Case<TensorDotOp, ScaledTensorDotOp>(
          [&](auto mma) { return c.pairs || holdsOperands(c, mma.getA(), mma.getB(), mma.getD()); })
      .Default(true);
}

} // namespace

LogicalResult checkSharing(Converter &c, Operation *op) {
  if (c.blocks == 1 || staysInBlocks(c, op))
    return success();
  return op->emitOpError("needs elements that another block of the cluster holds; give each block "
                         "all that its part of the result depends on, by the cga_layout or a "
                         "convert_layout");
}

LogicalResult shareWork(Converter &c, Operation *op) {
  if (c.blocks == 1)
    return success();
  return TypeSwitch<Operation *, LogicalResult>(op)
      .Case<GetProgramIdOp, GetNumProgramsOp>([&](auto grid) {
        if (grid.getAxis() != GridAxis::X)
          return success();
        return refine(c, op, grid.getResult(), [&]() -> SmallVector<Value> {
          return {arith::DivUIOp::create(c, grid, c.i32(c.blocks))};
        });
      })
      .Case([&](MakeRangeOp range) { return shareRange(c, range); })
      .Case([&](ReduceOp reduce) { return shareReduction(c, reduce); })
      .Case<StoreOp, AtomicRmwOp, AtomicCasOp, AtomicStoreOp>(
          [&](auto) { return shareWrite(c, op); })
      .Default(success());
}

Value redistribute(Converter &c, Value tile, const Sharing &from, const Sharing &to,
                   bool fromFirst) {
  if (from == to && !fromFirst)
    return tile;
  SmallVector<int64_t> extents = from.wholeOf(tile::tileOf(tile).getShape());
  Shape whole(extents);
  BitList held = from.elementsIn(whole), wanted = to.elementsIn(whole);
  auto placeOf = [&](Bits element) {
    Bits place = compress(element, ~unite(held));
    for (auto [bit, basis] : llvm::enumerate(held))
      place |= basis & element ? oneBlock << bit : 0;
    return place;
  };
  // Among copies, a block reads the nearest.
  BitList ofRank;
  for (auto [bit, basis] : llvm::enumerate(wanted))
    ofRank.push_back(placeOf(basis) ^ (held[bit] || fromFirst ? 0 : oneBlock << bit));
  return exchange(c, tile, to.partOf(extents),
                  llvm::map_to_vector(splitBits(whole.all() & ~unite(wanted)), placeOf), ofRank);
}

void endTogether(Converter &c, FuncOp kernel) {
  if (c.blocks == 1)
    return;
  Operation *module = kernel->getParentOp();
  auto stores = tile::collectOps<tile::TmaStoreOp>(module);
  SetVector<Block *> roles;
  for (tile::TmaStoreOp store : stores)
    if (auto role = store->getParentOfType<tile::RoleOp>())
      roles.insert(role.getBody());
  c.setLoc(kernel.getLoc());
  for (Block *role : roles) {
    c.setInsertionPointToEnd(role);
    tile::TmaWaitOp::create(c, ValueRange(), /*written=*/false);
  }
  c.setInsertionPoint(kernel.front().getTerminator());
  if (!stores.empty())
    tile::TmaWaitOp::create(c, ValueRange(), /*written=*/false);
  if (c.pairs || tile::containsOp<tile::InBlockOp, tile::MulticastOp>(module))
    tile::ClusterBarrierOp::create(c);
}

} // namespace heddle::tt
