#include "compiler/tile/transforms/TmaAccess.h"

#include "compiler/layout/SharedAccess.h"
#include "compiler/tile/ir/Channel.h"
#include "compiler/tile/transforms/Placement.h"
#include "compiler/tile/transforms/Rearrange.h"
#include "compiler/tile/transforms/Rings.h"

namespace heddle::tile {

namespace {

using namespace arith;

constexpr int64_t maxBoxes = 32;

bool tryBuffer(TmaAccess &bulk, const Layout &shared) {
  RankedTensorType tile = bulk.window.access.getTile();
  const Tma &engine = *chipOf(bulk.window.access).tma;
  std::optional<Boxes> boxes = cutIntoBoxes(shared, tile.getShape(), bulk.window.dims[0].ofTile,
                                            elementBytes(tile), engine.maxBox);
  if (!boxes || boxes->elements() * elementBytes(tile) < engine.sharedAlignment ||
      boxes->elements() * maxBoxes < tile.getNumElements())
    return false;
  bulk.shared = shared;
  bulk.boxes = *boxes;
  return true;
}

/// The widest panels, of those that suit the threads' layout best.
bool tryPanels(TmaAccess &bulk, const Layout &threads) {
  RankedTensorType tile = bulk.window.access.getTile();
  int inner = bulk.window.dims[0].ofTile, bytes = elementBytes(tile);
  SmallVector<Layout> layouts;
  for (int panelBytes : {128, 64, 32})
    if (tile.getRank() > 1 && inner + 2 >= tile.getRank() &&
        tile.getDimSize(inner) * bytes >= panelBytes)
      layouts.push_back(panelLayout(tile.getShape(), inner, panelBytes, bytes));
  BitList plain = splitBits(Shape(tile.getShape()).field(inner));
  llvm::append_range(plain, splitBits(Shape(tile.getShape()).all() & ~unite(plain)));
  layouts.push_back(Layout::shared(plain));
  auto cost = [&](const Layout &shared) {
    return sharedAccessCost(threads, shared, bytes, {}, MatrixMoves::Rows);
  };
  std::ranges::stable_sort(layouts, {}, cost);
  return llvm::any_of(layouts, [&](const Layout &shared) { return tryBuffer(bulk, shared); });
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

Value storedTile(StoreOp store) {
  auto conversion = store.getValue().getDefiningOp<ConvertLayoutOp>();
  return conversion ? conversion.getSource() : store.getValue();
}

bool TmaAccess::chooseBuffer() {
  if (auto store = dyn_cast<StoreOp>(*window.access))
    return tryPanels(*this, layoutOf(storedTile(store)));
  auto load = cast<LoadOp>(window.access);
  if (SharedStoreOp staging = stagingOf(load))
    return tryBuffer(*this, layoutOf(staging.getBuffer()));
  return tryPanels(*this, readersLayoutOf(load));
}

SmallVector<std::pair<const Window::Dim *, int64_t>> TmaAccess::mapDimensions() const {
  SmallVector<std::pair<const Window::Dim *, int64_t>> ordered;
  for (auto [ofTile, side] : boxes.sides)
    if (const auto *dim = llvm::find_if(window.dims, [&](auto &d) { return d.ofTile == ofTile; });
        dim != window.dims.end())
      ordered.emplace_back(dim, side);
  for (const Window::Dim &dim : window.dims)
    if (!llvm::is_contained(llvm::make_first_range(ordered), &dim))
      ordered.emplace_back(&dim, 1);
  return ordered;
}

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
  for (Value coordinate : placement.address) {
    coordinates.push_back(coordinate);
    dims.push_back(-1);
    box.push_back(1);
  }
  part = part.cloneWithEncoding({});
  Value fits = placement.fits, block;
  if (AccessInterface access = window.access; fits)
    block = partOf(b, access.getAddress().getDefiningOp<BlockOp>(), part, dims[0], shift);
  return WindowOp::create(b, BlockType::get(b.getContext(), part), map, coordinates, fits, block,
                          dims, box);
}

void TmaAccess::explain() const {
  Operation *op = window.access;
  InFlightDiagnostic remark = op->emitRemark("this ")
                              << op->getName().stripDialect() << " takes TMA, in boxes of ";
  llvm::interleave(boxes.sides, [&](auto side) { remark << side.second; }, [&] { remark << "x"; });
}

} // namespace heddle::tile
