// Verifiers, folders and builders.
#include "compiler/tile/ir/Tile.h"

namespace heddle::tile {

namespace {

using Effects = SmallVectorImpl<MemoryEffects::EffectInstance>;

LogicalResult require(Operation *op, bool condition, const Twine &what) {
  return condition ? success() : op->emitOpError("needs ") << what;
}

/// A shape op leaves a tile that has one value throughout as it is.
OpFoldResult foldShapeOp(Operation *op, Attribute constant) {
  auto type = cast<RankedTensorType>(op->getResult(0).getType());
  if (op->getOperand(0).getType() == type)
    return op->getOperand(0);
  if (auto splat = dyn_cast_or_null<SplatElementsAttr>(constant))
    return splat.resizeSplat(type);
  return {};
}

LogicalResult verifyJoined(Operation *op, RankedTensorType even, Type odd,
                           RankedTensorType joined) {
  SmallVector<int64_t> shape(even.getShape());
  shape.push_back(2);
  return require(op, even == odd && joined.getShape() == ArrayRef(shape),
                 "two like halves of a tile whose last extent is 2");
}

LogicalResult verifyCombiner(Operation *op, ValueRange sources, unsigned axis, bool reduces) {
  if (sources.empty() || sources.size() != op->getNumResults() ||
      axis >= tileOf(sources[0]).getRank())
    return op->emitOpError("needs a result for each source, and an axis of theirs");
  SmallVector<int64_t> shape(tileOf(sources[0]).getShape());
  if (reduces)
    shape[axis] = 1;
  SmallVector<Type> elements;
  for (auto [source, result] : llvm::zip(sources, op->getResults())) {
    elements.push_back(getElementTypeOrSelf(source));
    if (tileOf(source).getShape() != tileOf(sources[0]).getShape() ||
        !haveSameElements(tileOf(result), RankedTensorType::get(shape, elements.back())))
      return op->emitOpError("has a result that does not match its source");
  }
  Block &body = op->getRegion(0).front();
  auto yield = dyn_cast<YieldOp>(body.back());
  return require(op,
                 yield && llvm::equal(yield.getOperandTypes(), elements) &&
                     llvm::equal(body.getArgumentTypes(), llvm::concat<Type>(elements, elements)),
                 "a combiner from two elements of each source to one");
}

} // namespace

OpFoldResult SplatOp::fold(FoldAdaptor adaptor) {
  if (isa_and_nonnull<IntegerAttr, FloatAttr>(adaptor.getScalar()))
    return SplatElementsAttr::get(getType(), adaptor.getScalar());
  return {};
}

LogicalResult ExtractOp::verify() {
  return require(*this, getSource().getType().getNumElements() == 1, "a tile of one element");
}

LogicalResult ReshapeOp::verify() {
  return require(*this, getSource().getType().getNumElements() == getType().getNumElements(),
                 "as many elements as it yields");
}

OpFoldResult ReshapeOp::fold(FoldAdaptor adaptor) {
  if (auto inner = getSource().getDefiningOp<ReshapeOp>()) {
    getSourceMutable().assign(inner.getSource());
    return getResult();
  }
  return foldShapeOp(*this, adaptor.getSource());
}

LogicalResult BroadcastOp::verify() {
  auto fits = [](int64_t from, int64_t to) { return from == 1 || from == to; };
  return require(*this,
                 llvm::all_of_zip(tileOf(getSource()).getShape(), getType().getShape(), fits),
                 "each extent to be 1 or the result's");
}

OpFoldResult BroadcastOp::fold(FoldAdaptor adaptor) {
  return foldShapeOp(*this, adaptor.getSource());
}

void TransposeOp::build(OpBuilder &builder, OperationState &state, Value source,
                        ArrayRef<int32_t> order) {
  RankedTensorType tile = tileOf(source);
  auto type = RankedTensorType::get(
      llvm::map_to_vector(order, [&](int32_t dim) { return tile.getDimSize(dim); }),
      tile.getElementType());
  Shape shape = tile.getShape();
  if (tile.getEncoding())
    type =
        withLayout(type, layoutOf(tile).rename([&](Bits b) { return shape.transpose(b, order); }));
  build(builder, state, type, source, order);
}

LogicalResult TransposeOp::verify() {
  ArrayRef<int64_t> from = getSource().getType().getShape();
  auto dims = llvm::to_vector(llvm::seq<int32_t>(int32_t(from.size())));
  return require(*this,
                 std::ranges::is_permutation(getOrder(), dims) &&
                     llvm::all_of_zip(getOrder(), getType().getShape(),
                                      [&](int32_t dim, int64_t to) { return from[dim] == to; }),
                 "an order that permutes the source's shape into the result's");
}

LogicalResult JoinOp::verify() {
  return verifyJoined(*this, getEven().getType(), getOdd().getType(), getType());
}

LogicalResult SplitOp::verify() {
  return verifyJoined(*this, getEven().getType(), getOdd().getType(), getSource().getType());
}

LogicalResult ConvertLayoutOp::verify() {
  RankedTensorType from = getSource().getType();
  return require(*this,
                 haveSameElements(from, getType()) && from.getEncoding() && getType().getEncoding(),
                 "one tile in two layouts");
}

OpFoldResult ConvertLayoutOp::fold(FoldAdaptor adaptor) {
  return foldShapeOp(*this, adaptor.getSource());
}

LogicalResult GatherOp::verify() {
  RankedTensorType source = tileOf(getSource());
  SmallVector<int64_t> shape(source.getShape());
  if (getAxis() < shape.size() && source.getRank() == getType().getRank())
    shape[getAxis()] = getType().getDimSize(getAxis());
  return require(*this,
                 getAxis() < shape.size() && haveSameElements(source.clone(shape), getType()),
                 "a source that differs from the result only along the axis");
}

OpFoldResult AddPtrOp::fold(FoldAdaptor adaptor) {
  return matchPattern(adaptor.getOffset(), m_Zero()) ? getPointer() : OpFoldResult();
}

LogicalResult MapOp::verifyRegions() {
  auto arePacksOf = [&](TypeRange elements, TypeRange tiles) {
    return elements.size() == tiles.size() * getPack() &&
           llvm::all_of(llvm::enumerate(elements), [&](auto element) {
             return element.value() == getElementTypeOrSelf(tiles[element.index() / getPack()]);
           });
  };
  auto yield = dyn_cast<YieldOp>(getBody().front().back());
  return require(*this,
                 yield && arePacksOf(getBody().getArgumentTypes(), getOperandTypes()) &&
                     arePacksOf(yield.getOperandTypes(), getResultTypes()),
                 "a body from a pack of each source to a pack of each result");
}

LogicalResult AssertOp::canonicalize(AssertOp op, PatternRewriter &rewriter) {
  if (!matchPattern(op.getCondition(), m_One()))
    return failure();
  rewriter.eraseOp(op);
  return success();
}

LogicalResult ReduceOp::verifyRegions() {
  return verifyCombiner(*this, getSources(), getAxis(), /*reduces=*/true);
}

LogicalResult ScanOp::verifyRegions() {
  return verifyCombiner(*this, getSources(), getAxis(), /*reduces=*/false);
}

void ScanOp::getEffects(Effects &effects) {
  for (OpOperand &buffer : getScratchMutable())
    effects.emplace_back(MemoryEffects::Write::get(), &buffer);
}

Bits ScanOp::getLocalBits() {
  Bits axis = shapeOf(getSources()[0]).field(getAxis());
  Bits warps = axis & layoutOf(getSources()[0]).mask(Layout::Warp);
  return axis & ((warps & -warps) - 1);
}

LogicalResult HistogramOp::verify() {
  return require(*this,
                 getType().getRank() == 1 &&
                     (!getMask() || tileOf(getMask()).getShape() == tileOf(getSource()).getShape()),
                 "one dimension of bins, and a mask of the source's shape");
}

LogicalResult DotOp::verify() {
  ArrayRef<int64_t> a = tileOf(getA()).getShape(), b = tileOf(getB()).getShape(),
                    c = getType().getShape();
  size_t rank = c.size();
  // Until `tile-fit-dots`, an operand of packed 4-bit pairs stores half of the other's K.
  auto depthOf = [&](Value operand, int64_t stored) {
    bool isPacked =
        !getScales().empty() && !getEngine() && tileOf(operand).getElementType().isInteger();
    return isPacked ? 2 * stored : stored;
  };
  if (rank < 2 || a.size() != rank || b.size() != rank || a.drop_back() != c.drop_back() ||
      b.drop_back(2) != c.drop_back(2) || b.back() != c.back() ||
      depthOf(getA(), a.back()) != depthOf(getB(), b[rank - 2]))
    return emitOpError("needs the shapes MxK, KxN and MxN, after equal batch dimensions");
  int64_t batch = getType().getNumElements() / c[rank - 2] / c.back();
  if (std::max({batch, c[rank - 2], c.back(), a.back()}) > (1 << dotFieldBits))
    return emitOpError("needs extents of at most ") << (1 << dotFieldBits);
  if (!getScales().empty())
    return require(*this,
                   getScales().size() == 2 && rank == 2 &&
                       llvm::all_of(getScales(), [](Value v) { return tileOf(v).getRank() == 2; }),
                   "matrices, and a matrix of scales for each operand");
  auto isFloat = [](Value value) { return isa<FloatType>(tileOf(value).getElementType()); };
  auto isInteger = [](Value value) { return tileOf(value).getElementType().isInteger(); };
  return require(*this,
                 llvm::all_of(getOperands(), isFloat) || llvm::all_of(getOperands(), isInteger),
                 "all floats or all integers");
}

void DotOp::getEffects(Effects &effects) {
  for (OpOperand &operand : (*this)->getOpOperands())
    if (isa<BufferType>(operand.get().getType()))
      effects.emplace_back(MemoryEffects::Read::get(), &operand);
}

void BlockOp::build(OpBuilder &builder, OperationState &state, RankedTensorType tile,
                    const BlockDescription &description) {
  SmallVector<Value> offsets, strides, moduli, starts, firsts, limits;
  SmallVector<int32_t> dims, terms, boundDims, predicates;
  for (const auto &term : description.terms) {
    for (const auto &axis : term.axes) {
      dims.push_back(int32_t(axis.dim));
      terms.push_back(int32_t(starts.size()));
      offsets.push_back(axis.offset);
      strides.push_back(axis.stride);
      moduli.push_back(axis.modulus ? axis.modulus
                                    : arith::ConstantIntOp::create(builder, state.location,
                                                                   axis.offset.getType(), 0));
    }
    starts.push_back(term.start);
  }
  for (const auto &bound : description.bounds) {
    boundDims.push_back(int32_t(bound.dim));
    predicates.push_back(int32_t(bound.predicate));
    firsts.push_back(bound.first);
    limits.push_back(bound.limit);
  }
  build(builder, state, BlockType::get(tile.getContext(), tile.cloneWithEncoding({})),
        description.base, offsets, strides, moduli, starts, firsts, limits, dims, terms, boundDims,
        predicates);
}

BlockDescription BlockOp::describe() {
  BlockDescription description{getBase()};
  for (Value start : getStarts())
    description.terms.push_back({start});
  for (auto [dim, term, offset, stride, modulus] :
       llvm::zip(getDims(), getTerms(), getOffsets(), getStrides(), getModuli()))
    description.terms[term].axes.push_back(
        {unsigned(dim), offset, stride, isAllZeroBits(modulus) ? Value() : modulus});
  for (auto [dim, predicate, first, limit] :
       llvm::zip(getBoundDims(), getPredicates(), getFirsts(), getLimits()))
    description.bounds.push_back({unsigned(dim), arith::CmpIPredicate(predicate), first, limit});
  return description;
}

LogicalResult BlockOp::verify() {
  auto allBelow = [](ArrayRef<int32_t> values, size_t limit) {
    return llvm::all_of(values, [&](int32_t value) { return size_t(value) < limit; });
  };
  size_t rank = getType().getTile().getRank();
  return require(*this,
                 llvm::all_equal({getDims().size(), getTerms().size(), getOffsets().size(),
                                  getStrides().size(), getModuli().size()}) &&
                     llvm::all_equal({getBoundDims().size(), getPredicates().size(),
                                      getFirsts().size(), getLimits().size()}) &&
                     allBelow(getDims(), rank) && allBelow(getBoundDims(), rank) &&
                     allBelow(getTerms(), getStarts().size()) &&
                     allBelow(getPredicates(), arith::getMaxEnumValForCmpIPredicate() + 1),
                 "every axis and every bound given in full");
}

Run runOf(Operation *access, RankedTensorType tile) {
  if (auto run = access->getAttrOfType<RunAttr>("run"))
    return {run.getDim(), run.getLength(), std::max(run.getVector(), run.getRagged())};
  return {unsigned(tile.getRank() - 1)};
}

LogicalResult verifyAccess(Operation *op) {
  auto access = cast<AccessInterface>(op);
  RankedTensorType tile = access.getTile();
  for (Value operand : op->getOperands())
    if (tileOf(operand) && tileOf(operand).getShape() != tile.getShape())
      return op->emitOpError("needs operands of one shape");
  if (auto load = dyn_cast<LoadOp>(op); load && load.getFill() && load.getFill().getType() != tile)
    return op->emitOpError("needs a fill of the result's type");
  Run run = runOf(op, tile);
  return require(op, run.dim < tile.getRank() && llvm::isPowerOf2_64(run.vector),
                 "a run along one of its dimensions");
}

void LoadOp::getEffects(Effects &effects) {
  effects.emplace_back(MemoryEffects::Read::get(), &getAddressMutable());
  if (getIsVolatile())
    effects.emplace_back(MemoryEffects::Write::get());
}

LogicalResult AtomicOp::verify() {
  return require(*this,
                 getKind() == AtomicKind::Cas
                     ? getExpected() && getExpected().getType() == getType()
                     : !getExpected(),
                 "an expected tile like its value for cas, and none otherwise");
}

} // namespace heddle::tile
