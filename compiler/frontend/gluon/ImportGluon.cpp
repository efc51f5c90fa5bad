#include "compiler/frontend/Passes.h"
#include "compiler/frontend/gluon/Converter.h"
#include "compiler/frontend/triton/Patterns.h"

#include "mlir/Dialect/ControlFlow/IR/ControlFlow.h"
#include "mlir/Dialect/UB/IR/UBOps.h"

namespace heddle::frontend {
#define GEN_PASS_DEF_IMPORTGLUON
#include "compiler/frontend/Passes.h.inc"
} // namespace heddle::frontend

namespace heddle::tt {

constexpr StringLiteral warpsAttr = "ttg.num-warps", blocksAttr = "ttg.num-ctas";

/// Moves Triton's count of warps to Heddle's attribute.
static int takeWarps(Operation *op, int otherwise) {
  auto warps = dyn_cast_or_null<IntegerAttr>(op->removeAttr(warpsAttr));
  if (warps)
    op->setAttr(tile::numWarpsAttr, warps);
  return warps ? int(warps.getValue().getLimitedValue(1024)) : otherwise;
}

LogicalResult Converter::describe(Value descriptor, Location location) {
  auto type = cast<DescriptorType>(descriptor.getType());
  b.setLoc(location);
  b.setInsertionPointAfterValue(descriptor);
  FailureOr<Boxing> boxing = boxingOf(location, type);
  if (failed(boxing))
    return failure();
  if (!tile::chipOf(descriptor.getParentBlock()->getParentOp()).copyEngine)
    return b.emitError("descriptors in a Gluon kernel need the copy engine of sm_90a");
  auto map =
      tile::DescribeOp::create(b, LLVM::LLVMPointerType::get(b.getContext()), descriptor,
                               boxing->box, type.getBlock().getElementType(), boxing->swizzleBytes);
  descriptor.replaceAllUsesExcept(map, map);
  written[map] = type;
  return success();
}

LogicalResult Converter::retype(Value value, Location location, int warps) {
  Type type = value.getType();
  if (!written.try_emplace(value, type).second)
    return success();
  if (isa<DescriptorType>(type)) {
    auto function = dyn_cast<FuncOp>(value.getParentBlock()->getParentOp());
    if (value.getDefiningOp<MakeDescriptorOp>() ||
        (isa<BlockArgument>(value) && function && function.isPublic()))
      return describe(value, location);
    value.setType(LLVM::LLVMPointerType::get(b.getContext()));
    return success();
  }
  Type &made = converted[{type, warps}];
  if (auto tensor = dyn_cast<RankedTensorType>(type); tensor && !made) {
    int lanes = tile::chipOf(value.getParentBlock()->getParentOp()).warpSize;
    FailureOr<Layout> spread =
        spreadOf(location, tensor, {llvm::Log2_32(lanes), llvm::Log2_32(warps)});
    if (failed(spread))
      return failure();
    spreads[type] = *spread;
    made = tensor.dropEncoding();
  } else if (auto memory = dyn_cast<MemDescType>(type); memory && !made) {
    FailureOr<tile::BufferType> buffer = bufferFor(location, memory);
    if (failed(buffer))
      return failure();
    made = *buffer;
  } else if (isa<OpaqueType>(type)) {
    return emitError(location, "the type ") << type << " is not supported";
  }
  value.setType(made ? made : type);
  return success();
}

LogicalResult Converter::retype(Region &region, int warps) {
  for (BlockArgument argument : region.getArguments())
    if (failed(retype(argument, region.getParentOp()->getLoc(), warps)))
      return failure();
  for (Operation &op : region.getOps()) {
    if (!op.isRegistered())
      return op.emitOpError("is not supported");
    for (Value result : op.getResults())
      if (failed(retype(result, op.getLoc(), warps)))
        return failure();
    if (auto constant = dyn_cast<arith::ConstantOp>(op);
        constant && isa<DenseElementsAttr>(constant.getValue()))
      constant.setValueAttr(cast<DenseElementsAttr>(constant.getValue())
                                .reshape(cast<ShapedType>(constant.getType())));
    int inner = takeWarps(&op, warps);
    for (Region &nested : op.getRegions()) {
      if (isa<PartitionsOp>(op))
        inner =
            cast<SpecializeOp>(op.getParentOp()).getPartitionNumWarps()[nested.getRegionNumber()];
      if (failed(retype(nested, inner)))
        return failure();
    }
  }
  return success();
}

Layout Converter::layoutOf(Value tensor) const {
  const Layout &spread = spreads.at(writtenType(tensor));
  return Layout::distributed(spread.all(), spread.bases(Layout::Lane), spread.bases(Layout::Warp));
}

Value Converter::held(Value tile, Value like) {
  if (!tile || !isa<RankedTensorType>(tile.getType()))
    return tile;
  Value result = tile::hold(b, tile, layoutOf(like));
  written[result] = writtenType(like);
  return result;
}

LogicalResult Converter::replace(Operation *op, ValueRange results) {
  for (auto [old, made] : llvm::zip(op->getResults(), results)) {
    Value result = held(made, old);
    written[result] = writtenType(old);
    old.replaceAllUsesWith(result);
  }
  // What remains is a token.
  for (Value token : op->getResults().drop_front(results.size()))
    token.replaceAllUsesWith(arith::ConstantIntOp::create(b, 1, 1));
  op->erase();
  return success();
}

void Converter::holdAround(Operation *op) {
  // An address and its mask are left free, to be raised to a block.
  bool isAccess = isa<LoadOp, StoreOp, AtomicRmwOp, AtomicCasOp, AtomicLoadOp, AtomicStoreOp>(op);
  for (OpOperand &operand : op->getOpOperands())
    if (!isAccess || (operand.getOperandNumber() == 1 && !isa<LoadOp, AtomicLoadOp>(op)))
      operand.set(held(operand.get()));
  b.setInsertionPointAfter(op);
  for (Value result : op->getResults())
    if (Value kept = held(result); kept != result)
      result.replaceAllUsesExcept(kept, kept.getDefiningOp());
}

void Converter::when(Value predicate, function_ref<void()> body) {
  OpBuilder::InsertionGuard guard(b);
  if (predicate && !matchPattern(predicate, m_One()))
    b.setInsertionPoint(scf::IfOp::create(b, predicate, /*withElseRegion=*/false).thenYield());
  body();
}

namespace {

LogicalResult checkPartitions(SpecializeOp op) {
  auto others = dyn_cast<PartitionsOp>(op.getOthers().front().back());
  ArrayRef<int32_t> warps = op.getPartitionNumWarps();
  auto yield = dyn_cast<WarpYieldOp>(op.getDefaultPartition().front().back());
  if (!others || !yield || !llvm::equal(yield.getOperandTypes(), op.getResultTypes()) ||
      others.getNumRegions() != warps.size() ||
      op.getRequestedRegisters().value_or(warps).size() != warps.size())
    return op.emitOpError("does not agree with its partitions");
  if (op->getParentOfType<SpecializeOp>() || tile::chipOf(op).vendor != Vendor::Nvidia)
    return op.emitError("partitions need an NVIDIA chip, and cannot be nested");
  if (!llvm::all_of(warps, [](int32_t count) { return count <= 32 && llvm::isPowerOf2_32(count); }))
    return op.emitError("a partition's number of warps must be a power of two up to 32");
  return success();
}

LogicalResult convertPartitions(Converter &c, SpecializeOp op) {
  ImplicitLocOpBuilder &b = c.b;
  auto others = cast<PartitionsOp>(op.getOthers().front().back());
  auto captures = llvm::to_vector(llvm::concat<Value>(op.getCaptures(), others.getCaptures()));
  auto fork = tile::ForkOp::create(b, IntegerAttr());
  b.createBlock(&fork.getRegion());
  for (auto [index, partition] : llvm::enumerate(others.getPartitions())) {
    auto role = tile::RoleOp::create(b, captures, IntegerAttr());
    role->setAttr(tile::numWarpsAttr, b.getI32IntegerAttr(op.getPartitionNumWarps()[index]));
    if (auto registers = op.getRequestedRegisters())
      role.setRegisters(std::max((*registers)[index], 0));
    role.getRegion().takeBody(partition);
    role.getBody()->back().erase();
  }
  Block &own = op.getDefaultPartition().front();
  SmallVector<Value> results(own.back().getOperands());
  own.back().erase();
  op->getBlock()->getOperations().splice(op->getIterator(), own.getOperations());
  b.setInsertionPoint(op);
  tile::RejoinOp::create(b);
  return c.replace(op, results);
}

LogicalResult convert(Converter &c, Operation *op) {
  c.b.setLoc(op->getLoc());
  c.b.setInsertionPoint(op);
  for (auto family :
       {convertBufferOp, convertAccess, convertSignalOp, convertProduct, convertRegisterOp})
    if (Outcome outcome = family(c, op))
      return *outcome;
  if (auto specialize = dyn_cast<SpecializeOp>(op))
    return convertPartitions(c, specialize);
  if (isa<LoadOp, StoreOp, AtomicRmwOp, AtomicCasOp, AtomicLoadOp, AtomicStoreOp, ReduceOp, ScanOp,
          HistogramOp, GatherOp, InlineAsmOp, MapOp, DotScaledOp, CallOp>(op))
    c.holdAround(op);
  return success();
}

/// A function without a body has the types of its calls.
void retypeSignatures(ModuleOp module) {
  module.walk([&](CallOp call) {
    if (auto callee = module.lookupSymbol<FuncOp>(call.getCalleeAttr()))
      callee.setType(
          FunctionType::get(module.getContext(), call.getOperandTypes(), call.getResultTypes()));
  });
  for (auto function : llvm::make_early_inc_range(module.getOps<FuncOp>()))
    if (!function.isPublic() && function.symbolKnownUseEmpty(module))
      function.erase();
}

struct ImportGluon : frontend::impl::ImportGluonBase<ImportGluon> {
  void runOnOperation() override {
    if (getOperation()->hasAttr(warpsAttr) && failed(import(getOperation())))
      signalPassFailure();
  }

  static LogicalResult import(ModuleOp module) {
    auto blocks = module->getAttrOfType<IntegerAttr>(blocksAttr);
    for (FuncOp function : module.getOps<FuncOp>())
      if (blocks && !blocks.getValue().isOne())
        return function.emitError("a Gluon kernel with num_ctas above 1 is not supported");
    int warps = takeWarps(module, 0);
    for (NamedAttribute attribute : llvm::to_vector(module->getAttrs()))
      if (attribute.getName().getValue().starts_with("ttg."))
        module->removeAttr(attribute.getName());
    module->setAttr(tile::asWrittenAttr, UnitAttr::get(module.getContext()));

    Converter converter(module);
    if (failed(liftBranches(module)) ||
        module.walk([](SpecializeOp op) { return WalkResult(checkPartitions(op)); })
            .wasInterrupted() ||
        failed(converter.retype(module.getBodyRegion(), warps)))
      return failure();
    retypeSignatures(module);
    SmallVector<Operation *> ops;
    module.walk([&](Operation *op) { ops.push_back(op); });
    return success(llvm::all_of(llvm::drop_end(ops),
                                [&](Operation *op) { return succeeded(convert(converter, op)); }));
  }
};

} // namespace
} // namespace heddle::tt
