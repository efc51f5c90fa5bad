#include "compiler/tile/transforms/TmaAccess.h"

#include "compiler/layout/SharedAccess.h"
#include "compiler/tile/ir/Kernel.h"
#include "compiler/tile/transforms/Rings.h"

namespace heddle::tile {

namespace {

constexpr int64_t maxBoxes = 32;

bool tryBuffer(TmaAccess &tma, const Layout &shared) {
  RankedTensorType tile = tma.window.access.getTile();
  const Tma &limits = *chipOf(tma.window.access).tma;
  std::optional<Boxes> boxes = cutIntoBoxes(shared, tile.getShape(), tma.window.dims[0].ofTile,
                                            elementBytes(tile), limits.maxBox);
  if (!boxes || boxes->elements() * elementBytes(tile) < limits.sharedAlignment ||
      boxes->elements() * maxBoxes < tile.getNumElements())
    return false;
  tma.shared = shared;
  tma.boxes = *boxes;
  return true;
}

/// The widest panels, of those that suit the threads' layout best.
bool tryPanels(TmaAccess &tma, const Layout &threads) {
  RankedTensorType tile = tma.window.access.getTile();
  int inner = tma.window.dims[0].ofTile, bytes = elementBytes(tile);
  SmallVector<Layout> layouts;
  for (int panelBytes : {128, 64, 32})
    if (tile.getRank() > 1 && inner + 2 >= tile.getRank() &&
        tile.getDimSize(inner) * bytes >= panelBytes)
      layouts.push_back(panelLayout(tile.getShape(), inner, panelBytes, bytes));
  Shape shape = tile.getShape();
  layouts.push_back(Layout::shared(bitsInOrder({shape.field(inner), shape.all()})));
  auto cost = [&](const Layout &shared) {
    return sharedAccessCost(threads, shared, bytes, {}, MatrixMoves::Rows);
  };
  std::ranges::stable_sort(layouts, {}, cost);
  return llvm::any_of(layouts, [&](const Layout &shared) { return tryBuffer(tma, shared); });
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

void TmaAccess::explain() const {
  Operation *op = window.access;
  InFlightDiagnostic remark = op->emitRemark("this ")
                              << op->getName().stripDialect() << " takes TMA, in boxes of ";
  llvm::interleave(boxes.sides, [&](auto side) { remark << side.second; }, [&] { remark << "x"; });
}

} // namespace heddle::tile
