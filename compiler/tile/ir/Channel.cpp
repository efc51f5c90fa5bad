#include "compiler/tile/ir/Channel.h"

#include "compiler/tile/ir/TensorMemory.h"

#define GET_OP_CLASSES
#include "compiler/tile/ir/ChannelOps.cpp.inc"

namespace heddle::tile {

LogicalResult WindowOp::verify() {
  Shape shape = shapeOf(getResult());
  auto fits = [&](int32_t dim, int64_t box) {
    return dim >= -1 && dim < int(shape.rank()) && llvm::isPowerOf2_64(box) &&
           box <= (dim < 0 ? 1 : shape.extent(dim));
  };
  if (getCoordinates().size() != getDims().size() || !llvm::all_of_zip(getDims(), getBox(), fits))
    return emitOpError("needs a coordinate and a box that fits the tile for each dimension");
  return success();
}

LogicalResult ProducerOp::verify() {
  auto kernel = dyn_cast<func::FuncOp>((*this)->getParentOp());
  if (!kernel || !llvm::hasSingleElement(kernel.getOps<ProducerOp>()))
    return emitOpError("must stand directly in a kernel, and once");
  int warps = numWarpsOf(kernel);
  if (!getSingleWarp() && (warps % groupWarps || warps * getBlocks() > 2 * groupWarps))
    return emitOpError("needs one or two groups of consumers on a multiprocessor");
  return success();
}

LogicalResult IssuerOp::verify() {
  auto kernel = dyn_cast<func::FuncOp>((*this)->getParentOp());
  ProducerOp producer = kernel ? producerOf(kernel) : nullptr;
  if (!producer || producer.getSingleWarp() || !isa<IssuerOp, ProducerOp>((*this)->getNextNode()) ||
      llvm::range_size(kernel.getOps<IssuerOp>()) >= groupWarps)
    return emitOpError("must be one of at most three, just before a producer's warpgroup");
  return success();
}

LogicalResult DrainOp::verify() {
  if (getPending() >= unsigned(getChannel().getType().getStages()))
    return emitOpError("must leave fewer stages pending than there are");
  return success();
}

OpenChannelOp openChannel(ImplicitLocOpBuilder b, int stages, int commits, int releases) {
  // A stage has two mbarriers of eight bytes: one says that it is full, and one that it is free.
  auto pair = RankedTensorType::get({2}, b.getI64Type());
  Value ring = AllocOp::create(b, BufferType::get(pair, Layout::shared({1}), stages));
  return OpenChannelOp::create(b, ring, /*paired=*/false, /*takes_copies=*/false, commits,
                               releases);
}

Value stageOf(ImplicitLocOpBuilder &b, Value ring, Value index) {
  return StageOp::create(b, cast<BufferType>(ring.getType()).withStages(1), ring, index);
}

void setStages(Value ring, int stages) {
  ring.setType(cast<BufferType>(ring.getType()).withStages(stages));
}

ProducerOp producerOf(func::FuncOp kernel) {
  auto producers = kernel.getOps<ProducerOp>();
  return producers.empty() ? nullptr : *producers.begin();
}

bool copiesTiles(ProducerOp producer) { return containsOp<AsyncCopyOp>(producer); }

bool hasCall(func::FuncOp kernel) {
  return containsOp<PrintOp>(kernel) || anyOp(kernel, [](AssertOp op) { return op.getMessage(); });
}

bool isGroupDot(Operation *op) {
  return isa<DotOp>(op) && cast<DotOp>(op).getEngine() == Engine::Group;
}

bool usesTensorMemory(DotOp op) { return op && isGroupDot(op) && chipOf(op).tensorColumns; }

bool hasTensorDots(Operation *root) {
  return chipOf(root).tensorColumns && anyOp(root, isGroupDot);
}

bool hasIssuerGroup(ProducerOp producer) {
  auto kernel = producer->getParentOfType<func::FuncOp>();
  return (!kernel.getOps<IssuerOp>().empty() || hasTensorDots(kernel)) && copiesTiles(producer);
}

/// Registers are given to a thread in multiples of `granule`.
constexpr int granule = 8, most = 248;

int registersBesideWarp(func::FuncOp kernel, int blocks) {
  // Each of a multiprocessor's schedulers has a register file of its own.
  constexpr int schedulers = 4;
  const Chip &chip = chipOf(kernel);
  int warps = int(llvm::divideCeil(blocks * (numWarpsOf(kernel) + 1), schedulers));
  return std::min(most, chip.registers / schedulers / chip.warpSize / warps / granule * granule);
}

RegisterShares shareRegisters(func::FuncOp kernel, int blocks, int producerRegisters,
                              bool hasIssuerGroup) {
  const Chip &chip = chipOf(kernel);
  int groups = numWarpsOf(kernel) / groupWarps, all = groups + 1 + hasIssuerGroup;
  int perThread = chip.registers / chip.warpSize / groupWarps / blocks;
  int launched = std::min(most, perThread / all / granule * granule);
  if (launched == most)
    return {most, most, most};
  // The issuers of several dots follow more channels.
  auto isTensorDot = [](Operation *op) {
    return isa<TensorDotOp>(op) || usesTensorMemory(dyn_cast<DotOp>(op));
  };
  int dots = hasIssuerGroup ? llvm::count_if(collectOps<Operation *>(kernel), isTensorDot) : 0;
  int left = launched * all - (dots ? issuerRegisters + (dots > 1 ? 2 * granule : 0) : 0);
  int consumer =
      std::min(most, (left - std::min(producerRegisters, launched)) / groups / granule * granule);
  return {launched, std::min(launched, left - consumer * groups), consumer};
}

RegisterShares shareRegisters(ProducerOp producer) {
  auto kernel = producer->getParentOfType<func::FuncOp>();
  int blocks = int(producer.getBlocks());
  if (!producer.getSingleWarp())
    return shareRegisters(kernel, blocks, int(producer.getRegisters()), hasIssuerGroup(producer));
  int each = registersBesideWarp(kernel, blocks);
  return {each, each, each};
}

SmallVector<Operation *> fillOf(ReserveOp reserve) {
  SetVector<Operation *> ops;
  ops.insert(reserve);
  for (Operation *user : reserve->getUsers()) {
    ops.insert(user);
    ops.insert_range(user->getUsers());
  }
  SmallVector<Operation *> ordered(ops.takeVector());
  llvm::sort(ordered, std::mem_fn(&Operation::isBeforeInBlock));
  return ordered;
}

Value addParameter(func::FuncOp kernel, Type type, ArrayRef<NamedAttribute> attributes) {
  (void)kernel.insertArgument(kernel.getNumArguments(), type,
                              DictionaryAttr::get(kernel.getContext(), attributes),
                              kernel.getLoc());
  return kernel.getArguments().back();
}

Value addMapParameter(func::FuncOp kernel) {
  Builder b(kernel);
  return addParameter(kernel, LLVM::LLVMPointerType::get(b.getContext()),
                      {{"llvm.byval", TypeAttr::get(LLVM::LLVMArrayType::get(b.getI8Type(), 128))},
                       {"llvm.align", b.getI64IntegerAttr(64)}});
}

} // namespace heddle::tile
