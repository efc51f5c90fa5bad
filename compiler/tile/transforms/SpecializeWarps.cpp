#include "compiler/tile/analysis/Aliasing.h"
#include "compiler/tile/analysis/Allocation.h"
#include "compiler/tile/analysis/Pressure.h"
#include "compiler/tile/analysis/Product.h"
#include "compiler/tile/analysis/Ties.h"
#include "compiler/tile/ir/Channel.h"
#include "compiler/tile/transforms/Passes.h"

namespace heddle::tile {
#define GEN_PASS_DEF_SPECIALIZEWARPS
#include "compiler/tile/transforms/Passes.h.inc"

namespace {

/// With room for this many blocks, they hide each other's waits better than a producer would.
constexpr int crowdedBlocks = 4;

/// The barrier that follows the opening of the channels.
BarrierOp openingOf(func::FuncOp kernel) { return *kernel.getOps<BarrierOp>().begin(); }

bool canRunEarly(LoadOp load, func::FuncOp kernel) {
  auto holdsBack = [&](Operation *other) {
    return WalkResult(
        failure(ordersLoads(other) && other != openingOf(kernel) && mayPrecede(other, load)));
  };
  return !load.getIsVolatile() && !kernel.walk(holdsBack).wasInterrupted();
}

/// What filling the rings needs of a kernel: some ops, and some of the values that control flow
/// passes on.
struct Slice {
  explicit Slice(func::FuncOp kernel) {
    kernel.walk([&](BulkLoadOp load) { addOp(load); });
    for (size_t i = 0; i < values.size(); ++i) {
      Value value = values[i];
      addOp(value.getDefiningOp() ? value.getDefiningOp() : value.getParentBlock()->getParentOp());
      if (std::optional<Tie> tie = tieOf(value)) {
        values.insert_range(tie->values);
        for (OpOperand *source : tie->sources)
          values.insert(source->get());
      }
    }
  }

  void addOp(Operation *op) {
    if (isa<func::FuncOp>(op) || !ops.insert(op))
      return;
    addOp(op->getParentOp());
    if (auto loop = dyn_cast<scf::WhileOp>(op))
      values.insert(loop.getConditionOp().getCondition());
    else
      values.insert_range(
          op->getOperands().drop_back(isa<scf::ForOp>(op) ? op->getNumResults() : 0));
  }

  /// Whether one thread can run it, however far ahead of the others.
  bool canRunAlone(func::FuncOp kernel) const {
    return llvm::all_of(values,
                        [](Value value) {
                          return !isa<RankedTensorType>(value.getType()) ||
                                 tileOf(value).getNumElements() == 1;
                        }) &&
           llvm::all_of(ops, [&](Operation *op) {
             if (auto load = dyn_cast<LoadOp>(op))
               return canRunEarly(load, kernel);
             return isa<scf::SCFDialect>(op->getDialect()) ||
                    isa<AllocOp, ReserveOp, BulkLoadOp>(op) ||
                    (isMemoryEffectFree(op) && !op->getNumRegions());
           });
  }

  SetVector<Operation *> ops;
  SetVector<Value> values;
};

/// Copies the slice's part of an op. What control flow carries beyond that becomes a dummy.
void copySlice(ImplicitLocOpBuilder &b, const Slice &slice, Operation *op, IRMapping &mapping,
               Value dummy) {
  bool isTerminator = op->hasTrait<OpTrait::IsTerminator>();
  if (!isTerminator && !slice.ops.contains(op))
    return;
  auto typeOf = [&](Value value) {
    return slice.values.contains(value) ? value.getType() : dummy.getType();
  };
  Operation *copy = b.cloneWithoutRegions(*op, mapping);
  for (const Tie &tie : tiesOf(isTerminator ? op->getParentOp() : op))
    for (OpOperand *source : tie.sources)
      if (source->getOwner() == op && !slice.values.contains(tie.values[0]))
        copy->setOperand(source->getOperandNumber(), dummy);
  for (auto [region, into] : llvm::zip(op->getRegions(), copy->getRegions())) {
    for (auto [result, made] : llvm::zip(op->getResults(), copy->getResults()))
      made.setType(typeOf(result));
    if (region.empty())
      continue;
    OpBuilder::InsertionGuard guard(b);
    Block *block = b.createBlock(&into);
    for (BlockArgument argument : region.getArguments())
      mapping.map(argument,
                  block->addArgument(tieOf(argument) ? typeOf(argument) : argument.getType(),
                                     argument.getLoc()));
    for (Operation &inner : region.front())
      copySlice(b, slice, &inner, mapping, dummy);
  }
}

/// An assembler wants each instruction to fit the registers that a thread is launched with.
int64_t widestInstruction(func::FuncOp kernel) {
  constexpr int others = 32;
  int64_t most = 0;
  kernel.walk([&](DotOp dot) {
    if (Product product(dot); product.isGroup())
      most = std::max(most, product.instruction()->m * product.groupWidth(layoutOf(dot)) /
                                groupWarps / chipOf(dot).warpSize);
  });
  return most + others;
}

struct SpecializeWarps : impl::SpecializeWarpsBase<SpecializeWarps> {
  using Base::Base;

  void runOnOperation() override {
    func::FuncOp kernel = getOperation();
    bool asked = false;
    kernel.walk([&](scf::ForOp loop) { asked |= bool(loop->removeAttr(specializeAttr)); });
    if (kernel.getOps<OpenChannelOp>().empty()) {
      if (asked)
        kernel.emitRemark("warps are not specialised: no load takes the copy engine");
      return;
    }
    Slice slice(kernel);
    if (StringRef obstacle = findObstacle(slice); !obstacle.empty()) {
      kernel.emitRemark("warps are not specialised: ") << obstacle;
      return;
    }

    ImplicitLocOpBuilder b(kernel.getLoc(), kernel.getContext());
    b.setInsertionPointAfter(openingOf(kernel));
    int64_t room = blocksThatFit(chipOf(kernel), allocateShared(kernel).totalBytes);
    int needed = registersNeeded(kernel);
    auto producer = ProducerOp::create(b, room > 1 && numWarpsOf(kernel) == groupWarps ? 2 : 1);
    auto multipliesInGroups = [](DotOp dot) {
      return WalkResult(failure(dot.getEngine() == Engine::Group));
    };
    StringRef loss;
    if (!kernel.walk(multipliesInGroups).wasInterrupted())
      loss = "its products are not asynchronous";
    else if (room >= crowdedBlocks && numWarpsOf(kernel) == groupWarps)
      loss = "more of its blocks share a multiprocessor without them";
    else if (needed > shareRegisters(producer).consumer)
      loss = "its tiles need the registers that a producer would take";
    if (!loss.empty() && !asked) {
      kernel.emitRemark("specialised warps would not pay: ") << loss;
      return producer.erase();
    }
    if (needed > shareRegisters(producer).consumer ||
        widestInstruction(kernel) > shareRegisters(producer).launched)
      producer.setBlocks(1);
    fill(producer, slice);
    kernel.emitRemark("one producer fills the rings for ")
        << numWarpsOf(kernel) << " consumer warps, with " << shareRegisters(producer).consumer
        << " registers each";
  }

  StringRef findObstacle(const Slice &slice) {
    func::FuncOp kernel = getOperation();
    auto calls = [](Operation *op) {
      auto assertion = dyn_cast<AssertOp>(op);
      return WalkResult(failure(isa<PrintOp>(op) || (assertion && assertion.getMessage())));
    };
    if (!isEnabled(kernel, Feature::SpecializedWarps))
      return "that is disabled";
    if (numWarpsOf(kernel) != groupWarps && numWarpsOf(kernel) != 2 * groupWarps)
      return "that takes 4 or 8 warps";
    if (capsRegisters)
      return "the number of registers is given";
    if (kernel.walk(calls).wasInterrupted())
      return "a print or an assertion is a call, which keeps registers from changing hands";
    if (!slice.canRunAlone(kernel))
      return "its loads' coordinates or loops depend on the consumers' work";
    return {};
  }

  static void fill(ProducerOp producer, const Slice &slice) {
    auto b =
        ImplicitLocOpBuilder::atBlockEnd(producer.getLoc(), &producer.getRegion().emplaceBlock());
    Value dummy = arith::ConstantIntOp::create(b, 0, 1);
    IRMapping mapping;
    for (Operation *op = producer->getNextNode(); op->getNextNode(); op = op->getNextNode())
      copySlice(b, slice, op, mapping, dummy);
    for (Operation *reserve : llvm::filter_to_vector(slice.ops, llvm::IsaPred<ReserveOp>))
      for (SmallVector<Operation *> fill = fillOf(cast<ReserveOp>(reserve)); !fill.empty();)
        fill.pop_back_val()->erase();
  }
};

} // namespace
} // namespace heddle::tile
