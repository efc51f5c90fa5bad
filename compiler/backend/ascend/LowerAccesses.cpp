// Copies between global memory and a core's buffers. The bounds of an access cut a box out of its
// tile. One copy moves all of the box's trailing dimensions that have strides, and loops cover the
// others: none for a block access, the rows for a gather of rows, and each element at worst.
#include "compiler/backend/ascend/Lowering.h"
#include "compiler/tile/analysis/Window.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"

namespace heddle::ascend {

using namespace tile;
using arith::CmpIPredicate;

namespace {

/// Each row of a copy starts at a multiple of so many bytes in its buffer.
constexpr int64_t rowAlignment = 32;

/// One element of a tile of addresses. Its arithmetic is done again on scalars, so that nothing
/// needs the whole tile.
Value elementAt(Lowering &l, Value tile, ValueRange indices, int depth = 12) {
  Operation *op = tile.getDefiningOp();
  Value whole = l[tile];
  if (isScalar(whole) || !op || depth == 0)
    return l.b.element(whole, indices, l.elementOf(tile));
  if (isa<BroadcastOp, ReshapeOp>(op)) {
    Shape from = shapeOf(op->getOperand(0)), to = shapeOf(tile);
    SmallVector<Value> own;
    for (unsigned dim = 0; dim < from.rank(); ++dim)
      for (unsigned other = 0; other < to.rank() && own.size() == dim; ++other)
        if (from.extent(dim) == 1)
          own.push_back(l.b.index(0));
        else if (isa<BroadcastOp>(op) ? other == dim : to.field(other) == from.field(dim))
          own.push_back(indices[other]);
    if (own.size() == from.rank())
      return elementAt(l, op->getOperand(0), own, depth - 1);
  }
  if (!isa<AddPtrOp, arith::AddIOp, arith::SubIOp, arith::MulIOp, arith::DivSIOp, arith::RemSIOp,
           arith::DivUIOp, arith::RemUIOp, arith::ExtSIOp>(op) ||
      l.elementOf(op->getOperand(0)).isInteger(1))
    return l.b.element(whole, indices, l.elementOf(tile));
  DenseMap<Value, Value> others;
  for (Value operand : op->getOperands())
    others[operand] = elementAt(l, operand, indices, depth - 1);
  others[tile] = whole;
  auto exchange = [&] {
    for (auto &[value, other] : others)
      l.define(value, std::exchange(other, l[value]));
  };
  exchange();
  lowerElementwise(l, op);
  exchange();
  return others[tile];
}

class Access {
public:
  Access(Lowering &l, AccessInterface op)
      : l(l), b(l.b), op(op), array(l.arrayOf(op.getAddress())), type(getElementTypeOrSelf(array)),
        shape(op.getTile().getShape()), rank(std::max<size_t>(shape.size(), 1)), strides(rank) {
    shape.resize(rank, 1);
    for (int64_t extent : shape) {
      starts.push_back(b.index(0));
      ends.push_back(b.index(extent));
    }
    if (auto source = op.getAddress().getDefiningOp<BlockOp>())
      describeBlock(source.describe());
    else if (Run run = op.getRunOrDefault(); run.dim + 1 == rank && run.length == shape.back())
      strides.back() = b.index(1);
    if (op.getMask())
      describeMask(op.getMask());
    if (Value runs = l.wouldRun.lookup(op->getParentOp()))
      require(runs);
    if (l.firstRow)
      narrow(0, l.firstRow, add(l.firstRow, b.index(l.stripRows)));
    for (size_t dim = 0; dim < rank; ++dim) {
      starts[dim] = b.createOrFold<arith::MinSIOp>(starts[dim], b.index(shape[dim]));
      ends[dim] = b.createOrFold<arith::MaxSIOp>(ends[dim], starts[dim]);
      if (!strides[dim] && shape[dim] > 1)
        looped = std::max(looped, dim + 1);
    }
    if (looped &&
        computeProduct(Extents(shape).drop_front(looped)) * elementBytes(type) < rowAlignment)
      looped = rank;
    if (looped == rank && op.getTile().getNumElements() > 1)
      op.emitRemark("this access moves one element at a time, since its addresses or its mask are "
                    "irregular along the last dimension");
    // A copy is fast along the dimension that is contiguous in memory, so that one goes last.
    order = llvm::to_vector(llvm::seq<int64_t>(int64_t(rank)));
    for (size_t dim = 0; dim < rank && !looped; ++dim)
      if (shape[dim] > 1 && shape.back() > 1 && matchPattern(strides[dim], m_One()) &&
          !matchPattern(strides[order.back()], m_One()))
        std::swap(order[dim], order.back());
  }

  Value load(Value fill) {
    Type wanted = op.getTile().getElementType();
    Value pad = fill && isScalar(fill) ? reinterpret(fill, type) : b.number(array, 0);
    Value buffer = b.buffer(applyPermutation(shape, order), type);
    if (looped || (isLocal() && !isWhole()))
      b.apply("vbrc", pad, buffer);
    forEachCopy([&](ValueRange first, Value view) {
      if (looped == rank)
        return (void)memref::StoreOp::create(b, memref::LoadOp::create(b, view, b.index(0)), buffer,
                                             first);
      if (isLocal())
        return (void)b.apply("copy", view, slice<memref::SubViewOp>(buffer, first));
      // A copy rounds its rows up to the alignment with the padding, and may fill the rest first.
      std::string syntax = "ins(%0 : !0) outs(%1 : !1)";
      if (!isWhole())
        syntax += " pad_mode = <PadValue> pad_value = %2 : !2 left_padding_num = %3 : index";
      if (!isWhole() && !looped)
        syntax += " init_out_buffer = true init_condition = %4 : i1";
      b.foreign("hivm.hir.load", syntax,
                {view, isWhole() ? buffer : slice<memref::SubViewOp>(buffer, first), pad,
                 first[order.back()], isPartial()});
    });
    Value tensor = b.toTensor(buffer);
    // The cube's own copies take the last stride to be one.
    if (Value step = strides[order.back()];
        !looped && !isLocal() && (!step || matchPattern(step, m_One())))
      l.fetchedByCube.insert(tensor);
    Value result =
        b.broadcast(b.transpose(reinterpret(tensor, wanted), order), l.shapeOf(op->getResult(0)));
    return fill && !isScalar(fill) ? b.select(wholeMask(), result, fill) : result;
  }

  void store(Value value, const std::string &clauses) {
    Value tensor = b.transpose(reinterpret(value, type), order);
    forEachCopy([&](ValueRange first, Value view) {
      SmallVector<Value> place(first);
      if (l.firstRow)
        place[0] = b.createOrFold<arith::SubIOp>(place[0], l.firstRow);
      if (isLocal() && looped == rank)
        return (void)memref::StoreOp::create(b, tensor::ExtractOp::create(b, tensor, place), view,
                                             b.index(0));
      // An element is copied too, since the scalar unit's cache would write back its neighbours.
      Value from = looped < rank
                       ? slice<tensor::ExtractSliceOp>(tensor, place)
                       : tensor::InsertOp::create(b, tensor::ExtractOp::create(b, tensor, place),
                                                  b.empty(1, type), b.index(0));
      b.apply(isLocal() ? "copy" : "store", from, view, clauses);
    });
  }

private:
  Value add(Value x, Value y) { return b.createOrFold<arith::AddIOp>(x, y); }
  Value sizeOf(size_t dim) { return b.createOrFold<arith::SubIOp>(ends[dim], starts[dim]); }

  bool isLocal() const { return !isa<BlockArgument>(array); }
  bool isWhole() { return !looped && matchPattern(isPartial(), m_Zero()); }

  Value isPartial() {
    Value any = arith::ConstantIntOp::create(b, 0, 1);
    for (size_t dim = 0; dim < rank; ++dim)
      any = b.createOrFold<arith::OrIOp>(
          any, b.createOrFold<arith::CmpIOp>(CmpIPredicate::slt, sizeOf(dim), b.index(shape[dim])));
    return any;
  }

  Value reinterpret(Value value, Type to) {
    if (getElementTypeOrSelf(value) == to)
      return value;
    return isScalar(value) ? b.createOrFold<arith::BitcastOp>(to, value)
                           : b.foreign("hivm.hir.bitcast", "%0 : !0 -> !r", value,
                                       RankedTensorType::get(extentsOf(value), to));
  }

  /// Either may be null.
  void narrow(size_t dim, Value start, Value end) {
    if (start)
      starts[dim] = b.createOrFold<arith::MaxSIOp>(starts[dim], start);
    if (end)
      ends[dim] = b.createOrFold<arith::MinSIOp>(ends[dim], end);
  }

  void require(Value condition) {
    ends[0] = b.createOrFold<arith::SelectOp>(condition, ends[0], b.index(0));
  }

  /// Keeps the positions i at which `first + i` stands to `limit` in that relation.
  void addBound(size_t dim, CmpIPredicate predicate, Value first, Value limit) {
    StringRef name = stringifyEnum(predicate);
    if (name == "ne")
      return holes.push_back({unsigned(dim), predicate, first, limit});
    Value from = b.toIndex(first), to = b.toIndex(limit);
    if (name.starts_with("u")) {
      // A negative number is large, and so passes a small limit from above.
      if (name == "ugt" || name == "uge")
        return holes.push_back({unsigned(dim), predicate, first, limit});
      auto unsignedIndex = [&](Value x) {
        return b.createOrFold<arith::IndexCastUIOp>(b.getIndexType(), x);
      };
      from = b.createOrFold<arith::SelectOp>(
          b.createOrFold<arith::CmpIOp>(CmpIPredicate::slt, limit, b.number(limit, 0)),
          unsignedIndex(first), from);
      to = unsignedIndex(limit);
      narrow(dim, b.createOrFold<arith::SubIOp>(b.index(0), from), nullptr);
    }
    Value at = b.createOrFold<arith::SubIOp>(to, from), after = add(at, b.index(1));
    StringRef relation = name.take_back(2);
    if (relation != "lt" && relation != "le")
      narrow(dim, relation == "gt" ? after : at, nullptr);
    if (relation != "gt" && relation != "ge")
      narrow(dim, nullptr, relation == "lt" ? at : after);
  }

  void describeBlock(BlockDescription described) {
    block = std::move(described);
    for (const BlockDescription::Bound &bound : block.bounds)
      addBound(bound.dim, bound.predicate, l[bound.first], l[bound.limit]);
    auto unused = op->getAttrOfType<DenseI32ArrayAttr>(unusedWrapsAttr);
    SmallVector<bool> wraps(rank);
    for (BlockDescription::Term &term : block.terms)
      for (BlockDescription::Axis &axis : term.axes) {
        if (axis.modulus && unused && llvm::is_contained(unused.asArrayRef(), axis.dim))
          addBound(axis.dim, CmpIPredicate::slt, l[axis.offset],
                   l[std::exchange(axis.modulus, nullptr)]);
        wraps[axis.dim] |= bool(axis.modulus);
        Value stride = b.toIndex(l[axis.stride]);
        strides[axis.dim] = strides[axis.dim] ? add(strides[axis.dim], stride) : stride;
      }
    for (size_t dim = 0; dim < rank; ++dim) {
      // What a load repeats is read once.
      if (!strides[dim] && isa<LoadOp>(op) && !op.getMask() &&
          llvm::none_of(block.bounds, [&](auto &bound) { return bound.dim == dim; }))
        ends[dim] = b.index(shape[dim] = 1);
      if (strides[dim] && (wraps[dim] || getConstantIntValue(strides[dim]).value_or(1) <= 0))
        strides[dim] = nullptr;
    }
    for (const BlockDescription::Bound &hole : holes)
      strides[hole.dim] = nullptr;
  }

  /// Takes a bound on the last dimension out of the mask. What is left is tested for each copy.
  void describeMask(Value part) {
    if (isScalar(l[part]))
      return require(l[part]);
    if (auto both = part.getDefiningOp<arith::AndIOp>()) {
      describeMask(both.getLhs());
      return describeMask(both.getRhs());
    }
    Value line = part;
    while (isa_and_nonnull<BroadcastOp, ReshapeOp>(line.getDefiningOp()) &&
           extentsOf(l[line.getDefiningOp()->getOperand(0)]).back() == shape.back())
      line = line.getDefiningOp()->getOperand(0);
    if (auto compare = line.getDefiningOp<arith::CmpIOp>();
        compare && compare.getPredicate() == CmpIPredicate::slt && isScalar(l[compare.getRhs()]) &&
        tileOf(line).getNumElements() == shape.back() &&
        l.alignment.of(compare.getLhs()).dims.back().contiguity == shape.back()) {
      SmallVector<Value> first(extentsOf(l[line]).size(), b.index(0));
      return addBound(rank - 1, CmpIPredicate::slt,
                      tensor::ExtractOp::create(b, l[compare.getLhs()], first),
                      l[compare.getRhs()]);
    }
    mask = mask ? b.binary("vand", mask, l[part]) : l[part];
    looped = std::max<size_t>(looped, 1);
    for (auto [dim, known] : llvm::enumerate(l.alignment.of(part).dims))
      if (known.constancy < shape[dim])
        looped = std::max(looped, dim + 1);
  }

  /// Which elements the access touches.
  Value wholeMask() {
    Value all = mask;
    auto keep = [&](Value more) { all = all ? b.binary("vand", all, more) : more; };
    SmallVector<int64_t> whole = l.shapeOf(op->getResult(0));
    for (size_t dim = 0; dim < rank; ++dim) {
      Value place = b.iota(whole, dim);
      for (auto [mode, limit] : {std::pair("ge", starts[dim]), {"lt", ends[dim]}})
        keep(b.compare(mode, place,
                       shape[dim] == whole[dim] || limit == starts[dim]
                           ? b.createOrFold<arith::IndexCastOp>(b.getI32Type(), limit)
                           : b.number(place, double(whole[dim]))));
    }
    if (!holes.empty())
      keep(b.byElements(whole, b.getI1Type(), [&](ValueRange indices, ValueRange) {
        return SmallVector{missesHoles(indices)};
      })[0]);
    return all;
  }

  Value positionIn(Value offset, Value index) {
    return add(offset, b.createOrFold<arith::IndexCastOp>(offset.getType(), index));
  }

  Value missesHoles(ValueRange indices) {
    Value all = arith::ConstantIntOp::create(b, 1, 1);
    for (auto [dim, predicate, first, limit] : holes)
      all = b.createOrFold<arith::AndIOp>(
          all, arith::CmpIOp::create(b, predicate, positionIn(first, indices[dim]), limit));
    return all;
  }

  /// Each term wraps in its own type, as the pointers did.
  Value offsetAt(ValueRange indices) {
    if (!block.base)
      return b.toIndex(elementAt(l, op.getAddress(), indices));
    Value total = b.toIndex(l[block.base]);
    for (const BlockDescription::Term &term : block.terms) {
      Value sum = l[term.start];
      for (const BlockDescription::Axis &axis : term.axes) {
        Value place = positionIn(l[axis.offset], indices[axis.dim]);
        if (axis.modulus)
          place = b.createOrFold<arith::RemSIOp>(place, l[axis.modulus]);
        sum = add(sum, b.createOrFold<arith::MulIOp>(place, l[axis.stride]));
      }
      total = add(total, b.toIndex(sum));
    }
    return total;
  }

  /// Those of one copy, in the buffer's order.
  SmallVector<OpFoldResult> sizes() {
    return llvm::map_to_vector(order, [&](size_t dim) {
      return dim < looped ? b.getIndexAttr(1) : getAsOpFoldResult(sizeOf(dim));
    });
  }

  template <typename SliceOp>
  Value slice(Value whole, ValueRange first) {
    return b.createOrFold<SliceOp>(whole, applyPermutation(getAsOpFoldResult(first), order),
                                   sizes(), SmallVector<OpFoldResult>(rank, b.getIndexAttr(1)));
  }

  /// The body gets the indices of a copy's first element, and its view of global memory.
  void forEachCopy(function_ref<void(ValueRange first, Value view)> body) {
    Value tested = mask ? b.addressable(mask) : nullptr;
    OpBuilder::InsertionGuard guard(b);
    SmallVector<Value> first = starts;
    auto enterLoop = [&](Value start, Value end) {
      auto loop = scf::ForOp::create(b, start, end, b.index(1));
      // Huawei's compiler keeps a loop with this mark on the vector cores.
      loop->setAttr("ExtractedLoadOrStore", b.getUnitAttr());
      b.setInsertionPointToStart(loop.getBody());
      return loop.getInductionVar();
    };
    for (size_t dim = 0; dim < looped; ++dim)
      first[dim] = enterLoop(starts[dim], ends[dim]);
    // It would give a bare copy between buffers to the cube too, and fold a loop that plainly runs
    // once.
    if (isLocal() && !looped && containsOp<DotOp>(op->getParentOfType<func::FuncOp>()))
      enterLoop(b.index(0), arith::MinSIOp::create(b, b.toIndex(l.grid[0]), b.index(1)));
    // The start of an empty box may lie just past the tile.
    SmallVector<Value> inside = first;
    for (size_t dim = looped; dim < rank; ++dim)
      inside[dim] = b.createOrFold<arith::MinSIOp>(first[dim], b.index(shape[dim] - 1));
    Value wanted = missesHoles(first);
    if (tested)
      wanted = b.createOrFold<arith::AndIOp>(wanted, b.element(tested, inside, b.getI1Type()));
    if (!matchPattern(wanted, m_One()))
      b.setInsertionPointToStart(scf::IfOp::create(b, wanted, false).thenBlock());

    SmallVector<OpFoldResult> extents = sizes(), steps;
    for (size_t dim : order)
      steps.push_back(dim < looped || shape[dim] == 1
                          ? b.getIndexAttr(computeProduct(Extents(shape).drop_front(dim + 1)))
                          : getAsOpFoldResult(strides[dim]));
    if (looped == rank)
      extents = steps = {b.getIndexAttr(1)};
    body(inside, memref::ReinterpretCastOp::create(b, array, offsetAt(inside), extents, steps));
  }

  Lowering &l;
  HivmBuilder &b;
  AccessInterface op;
  Value array;
  Type type;
  SmallVector<int64_t> shape;
  size_t rank;
  /// It has no base if the address is a tile of pointers.
  BlockDescription block;
  /// For each dimension. A stride is null if the elements are not evenly spaced.
  SmallVector<Value> starts, ends, strides;
  /// What is tested for each copy: the bounds that leave no interval, and the rest of the mask.
  SmallVector<BlockDescription::Bound> holes;
  Value mask;
  /// How many leading dimensions have loops.
  size_t looped = 0;
  /// The tile's dimension at each of the buffer's.
  SmallVector<int64_t> order;
};

void lowerAtomic(Lowering &l, AtomicOp op) {
  using enum AtomicKind;
  if (!op->use_empty() || !llvm::is_contained({Add, Max, Min}, op.getKind()) ||
      elementBytes(op.getTile()) == 8 || !isa<BlockArgument>(l.arrayOf(op.getAddress())))
    return l.refuse(op, "the atomics of ", l.chip.name,
                    " are addition, and signed maximum and minimum, of up to 32 bits in global "
                    "memory, and they have no result");
  if (getElementTypeOrSelf(l.arrayOf(op.getAddress())) != op.getTile().getElementType())
    return l.refuse(op, "on ", l.chip.name,
                    " an atomic needs the type that the array has elsewhere in the kernel; pass it "
                    "once for each type");
  Access(l, op).store(l.tensorOf(op.getValue()),
                      " atomic = <" + stringifyEnum(op.getKind()).str() + ">");
}

} // namespace

bool lowerAccess(Lowering &l, Operation *op) {
  if (auto load = dyn_cast<LoadOp>(op))
    l.define(load, Access(l, load).load(l[load.getFill()]));
  else if (auto store = dyn_cast<StoreOp>(op))
    Access(l, store).store(l.tensorOf(store.getValue()), "");
  else if (auto atomic = dyn_cast<AtomicOp>(op))
    lowerAtomic(l, atomic);
  // Each access reads its `tile.block` for itself.
  return isa<BlockOp, LoadOp, StoreOp, AtomicOp>(op);
}

} // namespace heddle::ascend
