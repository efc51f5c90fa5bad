#include "compiler/frontend/Passes.h"
#include "compiler/frontend/gluon/Converter.h"

#include "mlir/Dialect/ControlFlow/IR/ControlFlow.h"

namespace heddle::frontend {
#define GEN_PASS_DEF_IMPORTGLUON
#include "compiler/frontend/Passes.h.inc"
} // namespace heddle::frontend

namespace heddle::tt {

constexpr StringLiteral warpsAttr = "ttg.num-warps", blocksAttr = "ttg.num-ctas";
constexpr uint64_t maxClusterBlocks = 16;

/// Moves Triton's count of warps to Heddle's attribute.
static int takeWarps(Operation *op, int otherwise) {
  auto warps = dyn_cast_or_null<IntegerAttr>(op->removeAttr(warpsAttr));
  if (warps)
    op->setAttr(tile::numWarpsAttr, warps);
  return warps ? int(warps.getValue().getLimitedValue(1024)) : otherwise;
}

LogicalResult Converter::findPart(Type type, Location location) {
  auto memory = dyn_cast<MemDescType>(type);
  auto descriptor = dyn_cast<DescriptorType>(type);
  RankedTensorType whole =
      memory ? memory.getTile()
             : (descriptor ? descriptor.getBlock() : dyn_cast<RankedTensorType>(type));
  if (!whole || parts.contains(type))
    return success();
  ArrayRef<int64_t> allocation = memory ? memory.getAllocation() : whole.getShape();
  FailureOr<Sharing> sharing = readSharing(location, whole.getEncoding(), allocation, blocks);
  if (failed(sharing))
    return failure();
  for (auto [dim, extents] :
       llvm::enumerate(llvm::zip(llvm::reverse(allocation), llvm::reverse(whole.getShape()))))
    if (sharing->along(dim) && std::get<0>(extents) != std::get<1>(extents))
      return mlir::emitError(location,
                             "a slice must take all of each dimension that the blocks of the "
                             "cluster divide; slice another, or allocate the slices apart");
  auto partOf = [&](ArrayRef<int64_t> extents) {
    SmallVector<int64_t> part = sharing->partOf(extents);
    if (std::optional<unsigned> dim = tt::paddedDimOf(whole.getEncoding());
        dim && *dim < part.size())
      part[part.size() - 1 - *dim] *= 2;
    return part;
  };
  RankedTensorType part = whole.clone(partOf(whole.getShape()));
  Type own = part;
  if (memory)
    own = MemDescType::get(getContext(), part, memory.getSpace(), partOf(allocation));
  else if (descriptor)
    own = DescriptorType::get(getContext(), part);
  parts[type] = {own, *sharing};
  return success();
}

Sharing Converter::sharingOf(Value value) const {
  auto found = parts.find(writtenType(value));
  return found != parts.end() ? found->second.sharing
                              : Sharing{SmallVector<Sharing::Step, 3>(llvm::Log2_32(blocks))};
}

std::optional<unsigned> Converter::paddedDimOf(Value buffer) const {
  return tt::paddedDimOf(cast<MemDescType>(writtenType(buffer)).getTile().getEncoding());
}

LogicalResult Converter::describe(Value descriptor, Location location) {
  Type type = descriptor.getType();
  RankedTensorType block = cast<DescriptorType>(ownType(descriptor)).getBlock();
  setLoc(location);
  setInsertionPointAfterValue(descriptor);
  // A gather has a block of one row, and swizzles it as a row of a larger one.
  bool isRow = block.getRank() == 2 && block.getDimSize(0) == 1;
  FailureOr<Boxing> boxing =
      boxingOf(location, isRow ? block.clone({8, block.getDimSize(1)}) : block);
  if (failed(boxing))
    return failure();
  if (isRow)
    boxing->box[0] = 1;
  const Chip &chip = tile::chipOf(descriptor.getParentBlock()->getParentOp());
  if (!chip.tma)
    return emitError("descriptors in a Gluon kernel need TMA, which came with sm_90a");
  Type element = block.getElementType();
  if (tt::paddedDimOf(block.getEncoding())) {
    if (!chip.findMatrixInstruction(MatrixInput::Mx8, chip.tensorColumns) ||
        boxing->swizzleBytes != 128)
      return emitError("TMA pads 4-bit floats only on Blackwell, and with a swizzle of 128 bytes");
    element = getType<Float4E2M1FNType>();
  }
  auto map = tile::DescribeOp::create(*this, LLVM::LLVMPointerType::get(getContext()), descriptor,
                                      boxing->box, element, boxing->swizzleBytes);
  descriptor.replaceAllUsesExcept(map, map);
  written[map] = type;
  return success();
}

LogicalResult Converter::retype(Value value, Location location, int warps) {
  Type type = value.getType();
  if (!written.try_emplace(value, type).second)
    return success();
  if (failed(findPart(type, location)))
    return failure();
  const Chip &chip = tile::chipOf(value.getParentBlock()->getParentOp());
  if (isa<DescriptorType>(type)) {
    auto function = dyn_cast<FuncOp>(value.getParentBlock()->getParentOp());
    if (value.getDefiningOp<MakeDescriptorOp>() ||
        (isa<BlockArgument>(value) && function && function.isPublic()))
      return describe(value, location);
    value.setType(LLVM::LLVMPointerType::get(getContext()));
    return success();
  }
  Type &made = converted[{type, warps}];
  if (isa<RankedTensorType>(type) && !made) {
    auto tensor = cast<RankedTensorType>(ownType(value));
    FailureOr<Layout> spread =
        spreadOf(location, tensor, {llvm::Log2_32(chip.warpSize), llvm::Log2_32(warps)});
    if (failed(spread))
      return failure();
    spreads[type] = *spread;
    made = tensor.dropEncoding();
  } else if (auto memory = dyn_cast<MemDescType>(type); memory && !made) {
    if (isInTensorMemory(memory) && !chip.tensorColumns)
      return mlir::emitError(location, "tensor memory needs sm_100 or sm_103, not ") << chip.name;
    FailureOr<tile::BufferType> buffer = bufferFor(location, cast<MemDescType>(ownType(value)));
    if (failed(buffer))
      return failure();
    made = *buffer;
  } else if (type.isInteger(128)) {
    // An answer of cluster launch control: see ConvertLaunchControl.cpp.
    made = getI64Type();
  } else if (isa<OpaqueType>(type)) {
    return mlir::emitError(location, "the type ") << type << " is not supported";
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
        constant && isa<DenseElementsAttr>(constant.getValue())) {
      auto values = cast<DenseElementsAttr>(constant.getValue());
      auto type = cast<ShapedType>(constant.getType());
      if (!values.isSplat() && values.size() != type.getNumElements())
        return op.emitError("the blocks of a cluster can divide only a constant of one value");
      constant.setValueAttr(values.isSplat() ? values.resizeSplat(type) : values.reshape(type));
    }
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
  assert(spreads.contains(writtenType(tensor)) && "a new tile needs `held` or `alias` first");
  const Layout &spread = spreads.at(writtenType(tensor));
  return Layout::distributed(spread.all(), spread.bases(Layout::Lane), spread.bases(Layout::Warp));
}

Value Converter::held(Value tile, Value like) {
  if (!tile || !isa<RankedTensorType>(tile.getType()))
    return tile;
  Value result = tile::hold(*this, tile, layoutOf(like));
  written[result] = writtenType(like);
  return result;
}

LogicalResult Converter::replace(Operation *op, const Replacement &made) {
  for (auto [old, value] : llvm::zip(op->getResults(), made.values)) {
    Value result = held(value, old);
    written[result] = writtenType(old);
    old.replaceAllUsesWith(result);
  }
  // What remains is a token.
  for (Value token : op->getResults().drop_front(made.values.size()))
    token.replaceAllUsesWith(arith::ConstantIntOp::create(*this, 1, 1));
  op->erase();
  return success();
}

void Converter::holdAround(Operation *op) {
  // An address and its mask are left free, to be raised to a block.
  bool isAccess = isa<LoadOp, StoreOp, AtomicRmwOp, AtomicCasOp, AtomicLoadOp, AtomicStoreOp>(op);
  for (OpOperand &operand : op->getOpOperands())
    if (!isAccess || (operand.getOperandNumber() == 1 && !isa<LoadOp, AtomicLoadOp>(op)))
      operand.set(held(operand.get()));
  setInsertionPointAfter(op);
  for (Value result : op->getResults())
    if (Value kept = held(result); kept != result)
      result.replaceAllUsesExcept(kept, kept.getDefiningOp());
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
  if (op->getParentOfType<SpecializeOp>() || !tile::chipOf(op).hasWarpRoles)
    return op.emitError("partitions need an NVIDIA chip, and cannot be nested");
  if (!llvm::all_of(warps, [](int32_t count) { return count <= 32 && llvm::isPowerOf2_32(count); }))
    return op.emitError("a partition's number of warps must be a power of two up to 32");
  return success();
}

LogicalResult convertPartitions(Converter &c, SpecializeOp op) {
  auto others = cast<PartitionsOp>(op.getOthers().front().back());
  auto captures = llvm::to_vector(llvm::concat<Value>(op.getCaptures(), others.getCaptures()));
  auto fork = tile::ForkOp::create(c, IntegerAttr());
  c.createBlock(&fork.getRegion());
  for (auto [index, partition] : llvm::enumerate(others.getPartitions())) {
    auto role = tile::RoleOp::create(c, captures, IntegerAttr());
    role->setAttr(tile::numWarpsAttr, c.getI32IntegerAttr(op.getPartitionNumWarps()[index]));
    if (auto registers = op.getRequestedRegisters())
      role.setRegisters(std::max((*registers)[index], 0));
    role.getRegion().takeBody(partition);
    role.getBody()->back().erase();
  }
  Block &own = op.getDefaultPartition().front();
  SmallVector<Value> results(own.back().getOperands());
  own.back().erase();
  op->getBlock()->getOperations().splice(op->getIterator(), own.getOperations());
  c.setInsertionPoint(op);
  tile::RejoinOp::create(c);
  return c.replace(op, results);
}

LogicalResult convert(Converter &c, Operation *op) {
  c.setLoc(op->getLoc());
  c.setInsertionPoint(op);
  if (failed(checkSharing(c, op)))
    return failure();
  for (auto family : {convertTensorMemoryOp, convertBufferOp, convertAccess, convertLaunchControl,
                      convertDot, convertRegisterOp, convertMbarrierOp})
    if (Outcome outcome = family(c, op))
      return *outcome;
  if (auto specialize = dyn_cast<SpecializeOp>(op))
    return convertPartitions(c, specialize);
  if (isa<LoadOp, StoreOp, AtomicRmwOp, AtomicCasOp, AtomicLoadOp, AtomicStoreOp, ReduceOp, ScanOp,
          HistogramOp, GatherOp, InlineAsmOp, MapOp, DotScaledOp, CallOp>(op))
    c.holdAround(op);
  return shareWork(c, op);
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
    auto count = module->getAttrOfType<IntegerAttr>(blocksAttr);
    uint64_t blocks = count ? count.getValue().getLimitedValue() : 1;
    for (FuncOp function : module.getOps<FuncOp>()) {
      if (blocks != 1 && !tile::chipOf(module).tma)
        return function.emitError("num_ctas above 1 needs clusters, which came with sm_90a");
      if (blocks > maxClusterBlocks || !llvm::isPowerOf2_64(blocks))
        return function.emitError("num_ctas must be a power of two up to 16");
    }
    if (blocks > 1)
      module->setAttr(tile::clusterAttr, Builder(module).getI32IntegerAttr(int(blocks)));
    bool hasPairs = tile::anyOp(module, [](TensorDotOp mma) { return mma.getTwoCtas(); }) ||
                    tile::anyOp(module, [](ScaledTensorDotOp mma) { return mma.getTwoCtas(); });
    int warps = takeWarps(module, 0);
    for (NamedAttribute attribute : llvm::to_vector(module->getAttrs()))
      if (attribute.getName().getValue().starts_with("ttg."))
        module->removeAttr(attribute.getName());
    tile::setFlag(module, tile::asWrittenAttr);

    Converter converter(module, int(blocks), hasPairs);
    if (failed(liftBranches(module)) ||
        tile::anyOp(module, [](SpecializeOp op) { return failed(checkPartitions(op)); }) ||
        failed(converter.retype(module.getBodyRegion(), warps)))
      return failure();
    retypeSignatures(module);
    for (Operation *op : tile::collectOps<Operation *>(module))
      if (op != module && failed(convert(converter, op)))
        return failure();
    for (FuncOp function : module.getOps<FuncOp>())
      if (function.isPublic() && !function.isExternal()) {
        awaitCopies(converter, function);
        endTogether(converter, function);
        provideTensorMemory(converter, function);
      }
    return success();
  }
};

} // namespace
} // namespace heddle::tt
