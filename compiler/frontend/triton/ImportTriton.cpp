#include "compiler/frontend/Passes.h"
#include "compiler/frontend/triton/Patterns.h"

#include "mlir/Conversion/ControlFlowToSCF/ControlFlowToSCF.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlow.h"
#include "mlir/Dialect/SCF/Transforms/Patterns.h"
#include "mlir/IR/Dominance.h"
#include "mlir/Transforms/RegionUtils.h"

namespace heddle::frontend {
#define GEN_PASS_DEF_IMPORTTRITON
#include "compiler/frontend/Passes.h.inc"
} // namespace heddle::frontend

namespace heddle::tt {

ValueRange Site::all(Value original) const {
  assert(llvm::is_contained(op->getOperands(), original) && "only an operand has been converted");
  return operands[llvm::find(op->getOperands(), original) - op->operand_begin()];
}

SmallVector<Value> Site::flatOperands() const {
  SmallVector<Value> values;
  for (ValueRange range : operands)
    llvm::append_range(values, range);
  return values;
}

SmallVector<Type> Site::resultTypes() const {
  SmallVector<Type> types;
  (void)converter.convertTypes(op->getResultTypes(), types);
  return types;
}

LogicalResult liftBranches(ModuleOp module) {
  ControlFlowToSCFTransformation lifting;
  IRRewriter rewriter(module.getContext());
  return failure(tile::anyOp(module, [&](Operation *op) {
    return llvm::any_of(op->getRegions(), [&](Region &region) {
      if (region.empty() || region.hasOneBlock())
        return false;
      (void)eraseUnreachableBlocks(rewriter, region);
      DominanceInfo dominance(op);
      return failed(transformCFGToSCF(region, lifting, dominance));
    });
  }));
}

namespace {

class TileTypes : public TypeConverter {
public:
  explicit TileTypes(MLIRContext *context) {
    Type pointer = tile::globalPointerType(context);
    addConversion([pointer](Type type) {
      return isa<PointerType>(getElementTypeOrSelf(type)) ? withElement(type, pointer) : type;
    });
    addConversion([pointer](DescriptorType type, SmallVectorImpl<Type> &types) {
      Builder b(type.getContext());
      types.append({pointer, b.getI1Type()});
      types.append(type.getBlock().getRank(), b.getI32Type());
      types.append(type.getBlock().getRank(), b.getI64Type());
      return success();
    });
  }
};

/// Whether a function has a body, and so has all that it calls, with no cycle.
bool canInline(FuncOp function, SetVector<Operation *> &callers) {
  if (!function || function.isExternal() || !callers.insert(function))
    return false;
  bool isStuck = tile::anyOp(function, [&](CallOp call) {
    return !canInline(SymbolTable::lookupNearestSymbolFrom<FuncOp>(call, call.getCalleeAttr()),
                      callers);
  });
  callers.pop_back();
  return !isStuck;
}

LogicalResult checkFunction(FuncOp function) {
  if (SetVector<Operation *> callers; !canInline(function, callers))
    return function.emitOpError("is recursive, or needs a function that has no body");
  if (function.isPublic() && (function.getNumResults() ||
                              llvm::any_of(function.getArgumentTypes(), llvm::IsaPred<ShapedType>)))
    return function.emitOpError("is a kernel, so it can take no tensors and have no results");
  return success();
}

bool isKnownElement(Type type) {
  if (auto pointer = dyn_cast<PointerType>(type))
    return isKnownElement(pointer.getPointee());
  unsigned width = type.isIntOrFloat() ? type.getIntOrFloatBitWidth() : 0;
  return isa<DescriptorType, tile::BufferType, tile::BlockType, LLVM::LLVMPointerType>(type) ||
         llvm::is_contained({1, 8, 16, 32, 64}, width);
}

/// TLE's allocation is a call of this symbol, which takes the size and yields a pointer. Zero for
/// any other call.
int localBytesOf(ExternOp call) {
  APInt bytes;
  return call.getSymbol() == "heddle.local_alloc" && isa<PointerType>(call.getType()) &&
                 call->getNumOperands() == 1 &&
                 matchPattern(call->getOperand(0), m_ConstantInt(&bytes)) && bytes.ule(INT_MAX)
             ? int(bytes.getZExtValue())
             : 0;
}

/// Refuses, by name, what the conversion would stumble over.
LogicalResult checkConvertible(Operation *op) {
  if (!llvm::is_contained({"tt", "ttg", "tile", "arith", "math", "cf", "ub"},
                          op->getName().getDialectNamespace()) &&
      !isa<ModuleOp, scf::ForOp, scf::WhileOp, scf::IfOp, scf::ConditionOp, scf::YieldOp,
           gpu::BarrierOp, LLVM::AssumeOp>(op))
    return op->emitOpError("is not supported in a Triton kernel");
  if (auto function = dyn_cast<FuncOp>(op); function && failed(checkFunction(function)))
    return failure();
  if (auto call = dyn_cast<ExternOp>(op); call && !call.getPure() && !localBytesOf(call))
    return op->emitOpError("is supported only for pure functions");
  SmallVector<Type> types(op->getResultTypes());
  llvm::append_range(types, op->getOperandTypes());
  for (Region &region : op->getRegions())
    llvm::append_range(types, region.getArgumentTypes());
  for (Type type : types)
    if (!isKnownElement(getElementTypeOrSelf(type)))
      return op->emitOpError("has the unsupported type ") << type;
  for (Type type : types)
    if (isa<ShapedType>(type) && !tile::isTile(type))
      return op->emitOpError("has the type ")
             << type << ", but a tile's extents must be powers of two, with at most "
             << tile::maxTileElements << " elements in all and no layout";
  auto rankOf = [](Value descriptor) {
    return size_t(cast<DescriptorType>(descriptor.getType()).getBlock().getRank());
  };
  auto namesRows = [&](auto access, RankedTensorType rows) {
    return rankOf(access.getDesc()) == 2 && rows.getRank() == 2 &&
           rows.getDimSize(0) == access.getXOffsets().getType().getNumElements();
  };
  bool consistent =
      TypeSwitch<Operation *, bool>(op)
          .Case([&](MakeDescriptorOp make) { return make.getShape().size() == rankOf(make); })
          .Case<DescriptorLoadOp, DescriptorStoreOp, DescriptorReduceOp>(
              [&](auto access) { return access.getIndices().size() == rankOf(access.getDesc()); })
          .Case([&](DescriptorGatherOp gather) { return namesRows(gather, gather.getType()); })
          .Case([&](DescriptorScatterOp put) { return namesRows(put, put.getSrc().getType()); })
          .Case([](MakeRangeOp range) {
            return range.getEnd() - range.getStart() == range.getType().getNumElements();
          })
          .Case<ReduceOp, ScanOp>([&](auto) { return op->getNumOperands() == op->getNumResults(); })
          .Case([](PrintOp print) { return print.getIsSigned().size() == print.getArgs().size(); })
          .Case([](AtomicLoadOp load) { return getElementTypeOrSelf(load).isIntOrFloat(); })
          .Default(true);
  if (!consistent)
    return op->emitOpError("does not agree with its types");
  return TypeSwitch<Operation *, LogicalResult>(op)
      .Case<DotScaledOp, InlineAsmOp, MapOp>([](auto special) { return check(special); })
      .Default(success());
}

/// `tl.multiple_of` and its kin leave attributes, which the first fold would lose.
void keepPromises(Operation *op) {
  OpBuilder b(op->getContext());
  auto take = [&](StringRef name) -> DenseI64ArrayAttr {
    auto values = dyn_cast_or_null<DenseIntElementsAttr>(op->removeAttr(name));
    if (!values)
      return {};
    return b.getDenseI64ArrayAttr(
        llvm::map_to_vector(values, [](const APInt &value) { return value.getSExtValue(); }));
  };
  auto contiguity = take("tt.contiguity"), divisibility = take("tt.divisibility"),
       constancy = take("tt.constancy");
  if (op->getNumResults() != 1 || !(contiguity || divisibility || constancy))
    return;
  b.setInsertionPointAfter(op);
  Value value = op->getResult(0);
  auto assume = tile::AssumeOp::create(b, op->getLoc(), value.getType(), value, contiguity,
                                       divisibility, constancy);
  value.replaceAllUsesExcept(assume, assume);
}

void markFastMath(Operation *op, bool fuseMultiplyAdd, bool mayFlush) {
  auto flagged = dyn_cast<arith::ArithFastMathInterface>(op);
  auto set = [&](arith::FastMathFlags flags) {
    op->setAttr(flagged.getFastMathAttrName(),
                arith::FastMathFlagsAttr::get(op->getContext(), flags));
  };
  if (fuseMultiplyAdd && isa<arith::AddFOp, arith::SubFOp, arith::MulFOp>(op))
    set(arith::FastMathFlags::contract);
  if (isa<arith::DivFOp, math::ExpOp>(op) ||
      (mayFlush && isa<math::Exp2Op, math::SqrtOp, math::RsqrtOp>(op)))
    set(arith::FastMathFlags::afn);
}

/// No chip computes on 8-bit floats.
void computeFloat8InF32(Operation *op) {
  if (!isa<arith::ArithDialect, math::MathDialect>(op->getDialect()) ||
      isa<arith::ConstantOp, arith::SelectOp, arith::BitcastOp, arith::ExtFOp, arith::TruncFOp,
          arith::NegFOp, math::AbsFOp>(op))
    return;
  ImplicitLocOpBuilder b(op->getLoc(), op);
  auto widened = [&](Value value) { return withElement(value.getType(), b.getF32Type()); };
  for (OpOperand &operand : op->getOpOperands())
    if (getElementTypeOrSelf(operand.get()).isFloat(8))
      operand.set(convertFloat(b, operand.get(), widened(operand.get())));
  b.setInsertionPointAfter(op);
  for (Value result : op->getResults())
    if (Type type = result.getType(); getElementTypeOrSelf(type).isFloat(8)) {
      result.setType(widened(result));
      Value narrow = convertFloat(b, result, type);
      result.replaceAllUsesExcept(narrow, narrow.getDefiningOp());
    }
}

/// Assembly, or a thread's own function, may read a thread block's or a thread's number, or wait at
/// a barrier. Its kernel must then have the grid and the warps that its author launched.
void keepLaunchForAssembly(ModuleOp module) {
  auto looksAround = [](InlineAsmOp op) {
    return !op.getPure() || op.getAsmString().contains('%');
  };
  if (!tile::anyOp(module, looksAround) && !tile::containsOp<tile::ThreadCallOp>(module))
    return;
  Builder b(module.getContext());
  SmallVector<Attribute> names{b.getStringAttr("specialized-warps")};
  if (auto others = module->getAttrOfType<ArrayAttr>(tile::disabledAttr))
    llvm::append_range(names, others);
  module->setAttr(tile::disabledAttr, b.getArrayAttr(names));
}

Replacement convertFunction(const Site &site, FuncOp op) {
  ImplicitLocOpBuilder &b = site.b;
  TypeConverter::SignatureConversion signature(op.getNumArguments());
  (void)site.converter.convertSignatureArgs(op.getArgumentTypes(), signature);
  (void)site.rewriter.convertRegionTypes(&op.getBody(), site.converter, &signature);
  SmallVector<Type> results;
  (void)site.converter.convertTypes(op.getResultTypes(), results);
  auto function = func::FuncOp::create(b, op.getName(),
                                       b.getFunctionType(signature.getConvertedTypes(), results));
  function.setVisibility(op.getVisibility());
  if (op.isPublic())
    tile::setFlag(function, tile::kernelAttr);
  for (auto [index, type] : llvm::enumerate(op.getArgumentTypes())) {
    unsigned first = signature.getInputMapping(index)->inputNo;
    if (Attribute divisibility = op.getArgAttrOfType<IntegerAttr>(index, "tt.divisibility"))
      function.setArgAttr(first, tile::divisibilityAttr, divisibility);
    Type pointee = isa<PointerType>(type) ? site.converter.convertType(pointeesOf(type)) : Type();
    if (auto descriptor = dyn_cast<DescriptorType>(type))
      pointee = descriptor.getBlock().getElementType();
    if (pointee && pointee.isInteger())
      pointee = b.getIntegerType(pointee.getIntOrFloatBitWidth());
    if (pointee)
      function.setArgAttr(first, tile::pointeeAttr, TypeAttr::get(pointee));
  }
  site.moveRegion(op.getBody(), function.getBody());
  return function;
}

/// What lifting branches leaves on paths that never use it.
Results convertPoison(ImplicitLocOpBuilder &b, ArrayRef<Type> types) {
  return llvm::map_to_vector(types, [&](Type type) -> Value {
    if (TypedAttr zero = b.getZeroAttr(getElementTypeOrSelf(type)) ? b.getZeroAttr(type) : nullptr)
      return arith::ConstantOp::create(b, zero);
    Value null = arith::ConstantOp::create(b, b.getZeroAttr(withElement(type, b.getI64Type())));
    return tile::PointerCastOp::create(b, type, null);
  });
}

struct ConvertOp : ConversionPattern {
  ConvertOp(const TypeConverter &converter, MLIRContext *context)
      : ConversionPattern(converter, MatchAnyOpTypeTag(), /*benefit=*/0, context) {}

  LogicalResult matchAndRewrite(Operation *op, ArrayRef<ValueRange> operands,
                                ConversionPatternRewriter &rewriter) const override {
    ImplicitLocOpBuilder b(op->getLoc(), rewriter);
    Site site{b, rewriter, *getTypeConverter(), operands, op};
    std::optional<Replacement> made = convert(site);
    if (!made)
      return failure();
    SmallVector<SmallVector<Value>> groups;
    ArrayRef<Value> rest = made->values;
    for (Type type : op->getResultTypes()) {
      SmallVector<Type> parts;
      (void)site.converter.convertType(type, parts);
      groups.emplace_back(rest.take_front(parts.size()));
      rest = rest.drop_front(parts.size());
    }
    rewriter.replaceOpWithMultiple(op, std::move(groups));
    return success();
  }

private:
  static std::optional<Replacement> convert(const Site &site) {
    Operation *op = site.op;
    SmallVector<Type> types = site.resultTypes();
    if (auto function = dyn_cast<FuncOp>(op))
      return convertFunction(site, function);
    for (Region &region : op->getRegions())
      if (isa<TTDialect, tile::TileDialect>(op->getDialect()))
        (void)site.rewriter.convertRegionTypes(&region, site.converter);
    if (auto call = dyn_cast<CallOp>(op))
      return func::CallOp::create(site.b, call.getCallee(), types, site.flatOperands());
    if (auto call = dyn_cast<ExternOp>(op); call && localBytesOf(call))
      return promise(site.b, tile::LocalAllocOp::create(site.b, types[0], localBytesOf(call)), 16);
    if (isa<ub::PoisonOp>(op))
      return convertPoison(site.b, types);
    if (isa<LLVM::AssumeOp>(op))
      return Results();
    if (isa<arith::SelectOp>(op)) {
      Results chosen;
      for (auto [yes, no] : llvm::zip(site.operands[1], site.operands[2]))
        chosen.push_back(arith::SelectOp::create(site.b, site.operands[0][0], yes, no));
      return chosen;
    }
    // Promises, Gluon's own ops and calls of thread functions are at the tile level already.
    if (isa<tile::TileDialect>(op->getDialect())) {
      OperationState state(op->getLoc(), op->getName(), site.flatOperands(), types,
                           op->getAttrDictionary().getValue());
      while (state.regions.size() < op->getNumRegions())
        state.addRegion();
      Operation *copy = site.b.create(state);
      for (auto [region, into] : llvm::zip(op->getRegions(), copy->getRegions()))
        site.moveRegion(region, into);
      return copy->getResults();
    }
    if (std::optional<Replacement> made = convertComputation(site))
      return made;
    return convertMemoryOp(site);
  }
};

struct ImportTriton : frontend::impl::ImportTritonBase<ImportTriton> {
  using Base::Base;

  void runOnOperation() override {
    ModuleOp module = getOperation();
    if (tile::anyOp(module, [](Operation *op) { return failed(checkConvertible(op)); }) ||
        failed(liftBranches(module)) || failed(roundDescriptorLoads(module)))
      return signalPassFailure();
    keepLaunchForAssembly(module);
    module.walk([&](Operation *op) {
      markFastMath(op, fuseMultiplyAdd, flushInLibrary);
      computeFloat8InF32(op);
      keepPromises(op);
      if (Attribute stages = op->removeAttr("tt.num_stages"))
        op->setAttr(tile::numStagesAttr, stages);
      if (Attribute asked = op->removeAttr("tt.warp_specialize"))
        op->setAttr(tile::specializeAttr, asked);
      if (Attribute factor = op->removeAttr("tt.loop_unroll_factor"))
        op->setAttr(tile::unrollAttr, factor);
    });

    TileTypes types(&getContext());
    ConversionTarget target(getContext());
    RewritePatternSet patterns(&getContext());
    target.addIllegalDialect<TTDialect, TTGDialect, ub::UBDialect>();
    target.addIllegalOp<gpu::BarrierOp, LLVM::AssumeOp>();
    target.markUnknownOpDynamicallyLegal([&](Operation *op) { return types.isLegal(op); });
    scf::populateSCFStructuralTypeConversionsAndLegality(types, patterns, target);
    patterns.add<ConvertOp>(types, &getContext());
    if (failed(applyPartialConversion(module, target, std::move(patterns))))
      signalPassFailure();
  }
};

} // namespace
} // namespace heddle::tt
