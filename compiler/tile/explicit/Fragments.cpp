#include "compiler/tile/explicit/Fragments.h"

#include "compiler/layout/Boxes.h"

namespace heddle::tile {

bool suitsSums(DotOp op, const Layout &sums) {
  DotSpace product(op);
  const MatrixInstruction *instruction = product.instruction();
  if (!instruction)
    return true;
  auto elements = [&](ArrayRef<DotBits> points) { return product.elementsOf(DotSpace::C, points); };
  return llvm::equal(sums.bases(Layout::Lane), elements(instruction->c.lanes)) &&
         llvm::equal(sums.bases(Layout::Warp).take_front(instruction->groupWarps.size()),
                     elements(instruction->groupWarps)) &&
         !(unite(elements(instruction->c.registers)) & sums.mask(Layout::Warp));
}

bool readsInPlace(DotOp op, DotSpace::Operand operand) {
  Value buffer = op->getOperand(operand);
  std::optional<Panels> panels =
      findPanels(layoutOf(buffer), shapeOf(buffer), elementBytes(buffer));
  return panels && (DotSpace(op).instruction()->readsTransposed ||
                    panels->major == (operand == DotSpace::A ? 1 : 0));
}

} // namespace heddle::tile
