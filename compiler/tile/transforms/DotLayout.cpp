#include "compiler/tile/transforms/DotLayout.h"

#include "compiler/tile/analysis/Product.h"
#include "compiler/tile/ir/Kernel.h"

namespace heddle::tile {

DenseSet<Operation *> findChainedDots(Operation *function) {
  DenseSet<Operation *> chained;
  function->walk([&](DotOp second) {
    SetVector<Value> values;
    values.insert(second.getA());
    for (size_t i = 0; i < values.size(); ++i) {
      Operation *op = values[i].getDefiningOp();
      if (isa_and_nonnull<DotOp>(op))
        chained.insert_range(std::array{op, second.getOperation()});
      else if (op && op->hasTrait<OpTrait::Elementwise>())
        values.insert_range(op->getOperands());
    }
  });
  return chained;
}

/// Each thread gets a patch of up to 4x4 neighbours, which it reads as vectors.
static Layout chooseScalarLayout(const Product &product, ThreadBits threads) {
  SmallVector<ProductBits> m = product.bitsOf(DimM), n = product.bitsOf(DimN);
  SmallVector<ProductBits> order = product.bitsOf(DimBatch), mixed;
  for (size_t i = 0; i < std::max(m.size(), n.size()); ++i)
    for (const auto *bits : {&n, &m})
      if (i < bits->size())
        mixed.push_back((*bits)[i]);
  int spare = int(mixed.size() + order.size()) - int(threads.lanes + threads.warps);
  ArrayRef<ProductBits> rest =
      ArrayRef(mixed).drop_front(std::clamp(spare, 0, std::min(4, int(mixed.size()))));
  order.insert(order.begin(), rest.begin(), rest.end());
  BitList bases = product.elementsOf(Product::C, order);
  std::sort(bases.begin(), bases.begin() + std::min<size_t>(threads.lanes, bases.size()));
  return distributeInOrder(product.elementOf(Product::C, ~ProductBits(0)), bases, threads);
}

Layout chooseDotLayout(DotOp op, bool chained) {
  Product product(op);
  ThreadBits threads = threadBitsOf(op);
  const MatrixInstruction *instruction = product.instruction();
  if (!instruction)
    return chooseScalarLayout(product, threads);

  // Warps take the highest bits, and keep their own part as square as they can, which loads the
  // fewest operands. A group shares B whatever its width, so it takes rows first.
  SmallVector<ProductBits> warps = instruction->groupWarps, batch = product.bitsOf(DimBatch);
  SmallVector<ProductBits> m = product.bitsOf(DimM, llvm::Log2_32(instruction->m));
  SmallVector<ProductBits> n = product.bitsOf(DimN, llvm::Log2_32(instruction->n));
  while (warps.size() < threads.warps) {
    bool isTall = (instruction->m << m.size()) >= (instruction->n << n.size());
    bool takesRows = !m.empty() && (chained || product.isGroup() || isTall);
    auto &from = !batch.empty() ? batch : (takesRows ? m : n);
    warps.push_back(from.empty() ? 0 : from.pop_back_val());
  }
  return product.layout(Product::C, instruction->c.lanes, warps);
}

} // namespace heddle::tile
