// The kernel's code for a window's coordinates, in the arithmetic that the source's pointers had.
//
// One thread runs it, at about ten cycles an instruction, so a loop must repeat little of it. Where
// every index moves by the same step in each iteration, the coordinates are placed once before the
// loop, for all its iterations, and the loop only adds the steps.
#include "compiler/tile/analysis/Reach.h"
#include "compiler/tile/ir/Channel.h"
#include "compiler/tile/transforms/TmaAccess.h"

namespace heddle::tile {

namespace {

using namespace arith;
using enum CmpIPredicate;

/// A value in the first iteration, and what each further one adds. Both wrap in their type, which
/// for a pointer is i64. A null step is zero.
struct Line {
  Value first, step;
};

struct Placement {
  /// For each of the window's dimensions, by its number in the tile.
  DenseMap<unsigned, Value> coordinates;
  std::array<Value, 2> address;
  /// False where an index wraps inside the tile. Null if none can.
  Value fits;
};

class Placer {
public:
  /// Places the window for each iteration of `loop`, or if that is null, for here and now.
  Placer(ImplicitLocOpBuilder &b, const Window &window, scf::ForOp loop)
      : b(b), window(window), access(window.access), loop(loop),
        block(access.getAddress().getDefiningOp<BlockOp>().describe()),
        bytes(elementBytes(access.getTile())) {}

  /// Whether the loop moves the window evenly, and toward its upper bounds.
  bool isSteady() {
    Scalars scalars(window.scalars.host, /*lowBitsOnly=*/true);
    auto slides = [&](const Window::Dim &dim) {
      if (dim.lower || dim.uppers.size() != 1)
        return (!dim.lower || isFixed(*dim.lower)) &&
               llvm::all_of(dim.uppers, [&](auto &bound) { return isFixed(bound); });
      const Window::Bound &bound = dim.uppers[0];
      Polynomial closing = scalars.modular(bound.first) - scalars.modular(bound.limit);
      closing -= closing.partWhere([&](unsigned n) { return isFixed(scalars.atom(n)); });
      return dim.isTrue || llvm::all_of(closing.terms, [](auto &term) {
               return term.first.size() == 1 && term.second > 0;
             });
    };
    auto wrapsEvenly = [&](const BlockDescription::Term &term) {
      return llvm::all_of(term.axes, [&](auto &axis) {
        return isFixed(axis.stride) &&
               (!axis.modulus || (isFixed(axis.offset) && isFixed(axis.modulus)));
      });
    };
    return !loop.getUnsignedCmp() && getConstantIntValue(loop.getStep()) &&
           llvm::all_of(access.getAddress().getDefiningOp()->getOperands(),
                        [&](Value value) { return isLine(value); }) &&
           llvm::all_of(block.terms, wrapsEvenly) && llvm::all_of(window.dims, slides);
  }

  Placement run() {
    OpBuilder::InsertPoint here = b.saveInsertionPoint();
    if (loop)
      b.setInsertionPoint(loop);
    fits = shows = number(b.getI1Type(), 1);
    if (loop)
      countIterations();
    for (const Window::Dim &dim : window.dims)
      starts[dim.ofTile] = startOf(dim);
    Line address = difference(lineOf(block.base), lineOf(window.anchor));
    for (const auto &term : block.terms)
      address = sum(address, scaled(offsetOf(term), i64(bytes)));

    b.restoreInsertionPoint(here);
    Placement placement;
    for (const Window::Dim &dim : window.dims)
      placement.coordinates[dim.ofTile] = now(starts[dim.ofTile]);
    for (const Window::Bound &bound : window.wholeBounds)
      shows = apply<AndIOp>(compare(bound.predicate, bound.first, bound.limit), shows);
    if (Value mask = access.getMask()) {
      Value holds = mask.getDefiningOp<SplatOp>().getScalar();
      shows = apply<AndIOp>(holds, shows);
      fits = apply<OrIOp>(apply<XOrIOp>(holds, number(b.getI1Type(), 1)), fits);
    }
    Value at = now(address);
    for (auto [coordinate, stride] : llvm::zip(placement.address, Window::addressStrides))
      coordinate = apply<AndIOp>(resize(apply<ShRUIOp>(at, i64(llvm::Log2_64(stride))), 32),
                                 i32(Window::openExtent - 1));
    // A hidden tile lies beyond the last dimension.
    placement.address[1] =
        b.createOrFold<SelectOp>(shows, placement.address[1], i32(Window::openExtent));
    placement.fits = matchPattern(fits, m_One()) ? Value() : fits;
    return placement;
  }

private:
  //===--- Scalars ---===//

  template <typename Op>
  Value apply(Value x, Value y) {
    return b.createOrFold<Op>(x, y);
  }
  Value compare(CmpIPredicate predicate, Value x, Value y) {
    return b.createOrFold<CmpIOp>(predicate, x, y);
  }
  Value number(Type type, int64_t value) { return ConstantIntOp::create(b, type, value); }
  Value i32(int64_t value) { return number(b.getI32Type(), value); }
  Value i64(int64_t value) { return number(b.getI64Type(), value); }
  Value resize(Value value, unsigned width) {
    Type type = b.getIntegerType(width);
    if (!value || value.getType() == type)
      return value;
    return width < value.getType().getIntOrFloatBitWidth() ? b.createOrFold<TruncIOp>(type, value)
                                                           : b.createOrFold<ExtSIOp>(type, value);
  }
  void require(Value holds) { fits = apply<AndIOp>(holds, fits); }
  void requireNatural(Value value) { require(compare(sge, value, number(value.getType(), 0))); }

  //===--- Lines ---===//

  bool isFixed(Value value) { return !loop || loop.isDefinedOutsideOfLoop(value); }
  bool isFixed(const Window::Bound &bound) { return isFixed(bound.first) && isFixed(bound.limit); }

  /// What each iteration adds to a carried value, if that is always the same.
  Value stepOf(BlockArgument carried) {
    Operation *add = loop.getTiedLoopYieldedValue(carried)->get().getDefiningOp();
    bool steps = isa_and_nonnull<AddIOp, AddPtrOp>(add) && add->getOperand(0) == carried &&
                 isFixed(add->getOperand(1));
    return steps ? add->getOperand(1) : Value();
  }

  bool isLine(Value value) {
    if (isFixed(value) || value == loop.getInductionVar() || !visited.insert(value).second)
      return true;
    if (auto carried = dyn_cast<BlockArgument>(value))
      return carried.getOwner() == loop.getBody() && stepOf(carried);
    Operation *op = value.getDefiningOp();
    if (isa<MulIOp>(op) ? llvm::none_of(op->getOperands(), [&](Value v) { return isFixed(v); })
                        : !isa<AddIOp, SubIOp, AddPtrOp, ExtSIOp, TruncIOp>(op))
      return false;
    return llvm::all_of(op->getOperands(), [&](Value operand) {
      return elementBytes(operand) >= 4 && isLine(operand);
    });
  }

  Line lineOf(Value value) {
    if (auto found = lines.find(value); found != lines.end())
      return found->second;
    Line line = makeLine(value);
    return lines[value] = line;
  }

  Line makeLine(Value value) {
    if (isFixed(value))
      return {value.getType().isInteger() ? value
                                          : PointerCastOp::create(b, b.getI64Type(), value)};
    if (value == loop.getInductionVar())
      return {loop.getLowerBound(), loop.getStep()};
    if (auto carried = dyn_cast<BlockArgument>(value)) {
      Value first = lineOf(loop.getTiedLoopInit(carried)->get()).first, step = stepOf(carried);
      auto add = loop.getTiedLoopYieldedValue(carried)->get().getDefiningOp<AddPtrOp>();
      return {first, add ? apply<MulIOp>(resize(step, 64), i64(add.getScale())) : step};
    }
    Operation *op = value.getDefiningOp();
    Line x = lineOf(op->getOperand(0));
    if (isa<ExtSIOp, TruncIOp>(op))
      return isa<ExtSIOp>(op) ? widened(x) : Line{resize(x.first, 32), resize(x.step, 32)};
    Line y = lineOf(op->getOperand(1));
    if (auto add = dyn_cast<AddPtrOp>(op))
      return sum(x, scaled(widened(y), i64(add.getScale())));
    if (isa<MulIOp>(op))
      return y.step ? scaled(y, x.first) : scaled(x, y.first);
    return isa<AddIOp>(op) ? sum(x, y) : difference(x, y);
  }

  Line sum(Line x, Line y) {
    return {apply<AddIOp>(x.first, y.first),
            x.step && y.step ? apply<AddIOp>(x.step, y.step) : (x.step ? x.step : y.step)};
  }
  Line scaled(Line x, Value factor) {
    return {apply<MulIOp>(x.first, factor), x.step ? apply<MulIOp>(x.step, factor) : Value()};
  }
  Line difference(Line x, Line y) { return sum(x, scaled(y, number(y.first.getType(), -1))); }

  /// Extends the sign. That is still a line only if no iteration wraps, even with `reach` added,
  /// which `fits` then requires.
  Line widened(Line x, Value reach = {}) {
    if (x.first.getType().isInteger(64))
      return x;
    Line wide{resize(x.first, 64), resize(x.step, 64)};
    Value most = i32(INT32_MAX);
    if (reach)
      require(compare(sle, x.first, most = apply<SubIOp>(most, reach)));
    if (x.step) {
      Value end = apply<AddIOp>(wide.first, apply<MulIOp>(wide.step, last));
      require(compare(sge, end, i64(INT32_MIN)));
      require(compare(sle, end, resize(most, 64)));
    }
    return wide;
  }

  void countIterations() {
    Value span = apply<SubIOp>(loop.getUpperBound(), loop.getLowerBound());
    Value count = apply<DivUIOp>(apply<SubIOp>(span, number(span.getType(), 1)), loop.getStep());
    require(compare(ule, count, number(count.getType(), INT32_MAX)));
    last = resize(count, 64);
  }

  Value now(Line line) {
    if (!line.step || isAllZeroBits(line.step))
      return line.first;
    Value done =
        apply<DivUIOp>(apply<SubIOp>(loop.getInductionVar(), loop.getLowerBound()), loop.getStep());
    done = resize(done, 32);
    if (line.first.getType().isInteger(64))
      done = ExtUIOp::create(b, b.getI64Type(), done);
    return apply<AddIOp>(line.first, apply<MulIOp>(done, line.step));
  }

  //===--- Coordinates ---===//

  /// How many of the first `most` positions lie before a bound's limit: those that an upper bound
  /// shows, or that a lower one hides. Its step is how many fewer each iteration has.
  Line countBefore(const Window::Bound &bound, int64_t side, int64_t most) {
    Line first = lineOf(bound.first), limit = lineOf(bound.limit);
    Type type = first.first.getType();
    if (bound.predicate == ult)
      requireNatural(apply<OrIOp>(first.first, limit.first));
    bool mayWrap = !window.alignment.neverWraps(bound.first, side);
    if (mayWrap && type.isInteger(64))
      require(compare(sle, first.first, i64(INT64_MAX - 2 * Window::openExtent)));
    Value closing =
        difference(widened(first, mayWrap ? i32(side - 1) : Value()), widened(limit)).step;
    if (closing) {
      require(compare(ule, closing, i64(Window::openExtent)));
      require(compare(ule, apply<MulIOp>(closing, last), i64(Window::openExtent - side)));
    }
    bool includes = bound.predicate == sle || bound.predicate == sgt;
    Value distance =
        apply<MinUIOp>(apply<SubIOp>(limit.first, first.first), number(type, most - includes));
    return {b.createOrFold<SelectOp>(compare(includes ? sle : slt, first.first, limit.first),
                                     apply<AddIOp>(resize(distance, 32), i32(includes)), i32(0)),
            resize(closing, 32)};
  }

  /// Where in the map the tile's first element lies.
  Line startOf(const Window::Dim &dim) {
    if (dim.isTrue && !dim.lower) {
      if (isa<StoreOp>(access))
        requireNatural(dim.uppers[0].first);
      return lineOf(dim.uppers[0].first);
    }
    if (dim.uppers.empty() && !dim.lower)
      return {i32(0)};
    Line room;
    for (const Window::Bound &bound : dim.uppers) {
      Line count = countBefore(bound, dim.side, Window::openExtent);
      room = room.first ? Line{apply<MinUIOp>(room.first, count.first)} : count;
    }
    if (dim.isTrue || dim.isRagged)
      shows = apply<AndIOp>(compare(ne, room.first, i32(0)), shows);
    if (dim.isRagged)
      room.first = apply<AndIOp>(room.first, i32(-chipOf(access).tma->globalAlignment / bytes));
    if (!dim.lower)
      return {apply<SubIOp>(i32(Window::openExtent), room.first), room.step};
    Value hidden = countBefore(*dim.lower, dim.side, dim.side).first;
    if (!dim.isTrue)
      return {apply<SubIOp>(i32(0), hidden)};
    shows = apply<AndIOp>(compare(ne, hidden, i32(dim.side)), shows);
    Value past = resize(apply<SubIOp>(dim.lower->first, dim.lower->limit), 32);
    return {apply<SubIOp>(past, i32(dim.lower->predicate == sgt))};
  }

  /// The term's value at the tile's first element, less what the coordinates will add.
  Line offsetOf(const BlockDescription::Term &term) {
    Type type = term.start.getType();
    Shape shape = access.getTile().getShape();
    Line first = lineOf(term.start), behind{i64(0)};
    Value reach = number(type, 0);
    for (const auto &axis : term.axes) {
      auto start = starts.find(axis.dim);
      // A descriptor's offset is its coordinate.
      if (auto extension = axis.offset.getDefiningOp<ExtSIOp>();
          extension && start != starts.end() && lines.contains(extension.getIn()) &&
          lines[extension.getIn()].first == start->second.first &&
          lines[extension.getIn()].step == start->second.step && !axis.modulus)
        continue;
      Line offset = lineOf(axis.offset);
      if (axis.modulus)
        requireNatural(offset.first);
      if (axis.modulus && !window.hasUnusedWrap(axis))
        offset.first = apply<RemSIOp>(offset.first, axis.modulus);
      first = sum(scaled(offset, axis.stride), first);
      reach = apply<AddIOp>(apply<MulIOp>(axis.stride, number(type, shape.extent(axis.dim) - 1)),
                            reach);
      if (start != starts.end())
        behind = sum(scaled(widened(start->second), resize(axis.stride, 64)), behind);
    }
    return difference(widened(first, neverWraps(term, shape, window.alignment) ? Value() : reach),
                      behind);
  }

  ImplicitLocOpBuilder &b;
  const Window &window;
  AccessInterface access;
  scf::ForOp loop;
  BlockDescription block;
  int bytes;
  /// `last` numbers the loop's last iteration.
  Value fits, shows, last;
  DenseSet<Value> visited;
  DenseMap<Value, Line> lines;
  DenseMap<unsigned, Line> starts;
};

Placement place(ImplicitLocOpBuilder &b, const Window &window) {
  auto loop = dyn_cast<scf::ForOp>(window.access->getParentOp());
  if (Placer steady(b, window, loop); loop && isa<LoadOp>(window.access) && steady.isSteady())
    return steady.run();
  return Placer(b, window, nullptr).run();
}

/// The part of a block that starts `shift` elements along a dimension.
Value partOf(ImplicitLocOpBuilder &b, BlockOp whole, RankedTensorType part, unsigned dim,
             int64_t shift) {
  BlockDescription block = whole.describe();
  auto move = [&](Value &index) {
    index = b.createOrFold<AddIOp>(index, ConstantIntOp::create(b, index.getType(), shift));
  };
  for (auto &term : block.terms)
    for (auto &axis : term.axes)
      if (axis.dim == dim)
        move(axis.offset);
  for (auto &bound : block.bounds)
    if (bound.dim == dim)
      move(bound.first);
  return BlockOp::create(b, part, block);
}

} // namespace

Value TmaAccess::createWindow(ImplicitLocOpBuilder &b, RankedTensorType part, int64_t shift) const {
  Placement placement = place(b, window);
  SmallVector<Value> coordinates;
  SmallVector<int32_t> dims;
  SmallVector<int64_t> box;
  for (auto [dim, side] : mapDimensions()) {
    coordinates.push_back(
        b.createOrFold<AddIOp>(placement.coordinates[dim->ofTile],
                               ConstantIntOp::create(b, dims.empty() ? shift : 0, 32)));
    dims.push_back(int32_t(dim->ofTile));
    box.push_back(side);
  }
  llvm::append_range(coordinates, placement.address);
  dims.resize(coordinates.size(), -1);
  box.resize(coordinates.size(), 1);
  part = part.cloneWithEncoding({});
  Value fits = placement.fits, block;
  if (AccessInterface access = window.access; fits)
    block = partOf(b, access.getAddress().getDefiningOp<BlockOp>(), part, dims[0], shift);
  return WindowOp::create(b, BlockType::get(b.getContext(), part), map, coordinates, fits, block,
                          dims, box);
}

} // namespace heddle::tile
