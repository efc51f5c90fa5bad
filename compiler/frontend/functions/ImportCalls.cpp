#include "compiler/frontend/functions/ThreadFunctions.h"
#include "compiler/frontend/triton/Triton.h"
#include "compiler/tile/ir/Explicit.h"
#include "compiler/tile/transforms/Rearrange.h"

namespace heddle::frontend {

using namespace tile;

namespace {

constexpr StringLiteral textAttr = "heddle.source", fileAttr = "heddle.file",
                        entryAttr = "heddle.entry";
constexpr unsigned sharedSpace = 3;

FunctionOpInterface findFunction(ModuleOp source, StringRef name, Location user) {
  auto matches = llvm::filter_to_vector(
      source.getOps<FunctionOpInterface>(), [&](FunctionOpInterface function) {
        auto llvmFunction = dyn_cast<LLVM::LLVMFuncOp>(*function);
        bool isLocal =
            llvmFunction && llvm::is_contained({LLVM::Linkage::Internal, LLVM::Linkage::Private},
                                               llvmFunction.getLinkage());
        return !function.isExternal() &&
               (name.empty() ? function.isPublic() && !isLocal : function.getName() == name);
      });
  if (matches.size() == 1)
    return matches[0];
  if (name.empty())
    emitError(user, "the source has ")
        << matches.size() << " public functions, so give the name of one";
  else
    emitError(user, "the source defines no function '") << name << "'";
  return {};
}

/// LLVM's functions return several results as a structure.
SmallVector<Type> resultsOf(FunctionOpInterface function) {
  ArrayRef<Type> results = function.getResultTypes();
  if (results.size() == 1 && isa<LLVM::LLVMStructType>(results[0]))
    results = cast<LLVM::LLVMStructType>(results[0]).getBody();
  return llvm::filter_to_vector(results, [](Type type) { return !isa<LLVM::LLVMVoidType>(type); });
}

bool isShared(Type parameter) {
  if (auto pointer = dyn_cast<LLVM::LLVMPointerType>(parameter))
    return pointer.getAddressSpace() == sharedSpace;
  auto array = dyn_cast<MemRefType>(parameter);
  return array && (gpu::GPUDialect::hasWorkgroupMemoryAddressSpace(array) ||
                   (isa_and_nonnull<IntegerAttr>(array.getMemorySpace()) &&
                    array.getMemorySpaceAsInt() == sharedSpace));
}

/// A memref promises a row-major array, and an address promises nothing.
bool suitsBuffer(Type parameter, RankedTensorType held) {
  auto array = dyn_cast<MemRefType>(parameter);
  return !array || (array.hasStaticShape() && array.getLayout().isIdentity() &&
                    array.getElementType() == held.getElementType() &&
                    array.getNumElements() == held.getNumElements() &&
                    (!held.getEncoding() || layoutOf(held) == rowMajorLayout(held)));
}

/// Gives each memref of open extents or strides the shape of the tile that it will get. Returns
/// whether there was one.
bool specialize(FunctionOpInterface function, TypeRange given) {
  SmallVector<Type> parameters(function.getArgumentTypes());
  bool changed = false;
  for (auto [argument, parameter, type] : llvm::zip(function.getArguments(), parameters, given)) {
    auto open = dyn_cast<MemRefType>(parameter);
    RankedTensorType tile = tileOf(type);
    if (!open || !tile || (open.hasStaticShape() && open.getLayout().isIdentity()))
      continue;
    Type fixed =
        MemRefType::get(tile.getShape(), open.getElementType(), AffineMap(), open.getMemorySpace());
    if (!memref::CastOp::areCastCompatible(fixed, Type(open)))
      continue;
    argument.setType(parameter = fixed);
    auto b = ImplicitLocOpBuilder::atBlockBegin(argument.getLoc(), argument.getOwner());
    auto view = memref::CastOp::create(b, open, argument);
    argument.replaceAllUsesExcept(view, view);
    changed = true;
  }
  if (changed)
    function.setType(function.cloneTypeWith(parameters, function.getResultTypes()));
  return changed;
}

bool suitsRegisters(Type parameter, Type given) {
  auto vector = dyn_cast<VectorType>(parameter);
  auto tile = dyn_cast<RankedTensorType>(given);
  if (vector && (!tile || vector.getRank() != 1 || vector.isScalable() || lengthOf(vector) == 1 ||
                 tile.getNumElements() % lengthOf(vector)))
    return false;
  Type element = vector ? vector.getElementType() : parameter;
  given = getElementTypeOrSelf(given);
  if (auto pointer = dyn_cast<LLVM::LLVMPointerType>(element))
    return isa<tt::PointerType>(given) && !vector && pointer.getAddressSpace() <= 1;
  return given.isFloat(8) ? element.isInteger(8) : given.isIntOrFloat() && element == given;
}

class CallImporter {
public:
  CallImporter(tt::CallOp call, FunctionOpInterface function)
      : call(call), function(function), b(call.getLoc(), call),
        hasLayouts(call->getParentOfType<ModuleOp>()->hasAttr(asWrittenAttr)) {}

  LogicalResult run(StringRef text, StringRef file) {
    SmallVector<Type> results = resultsOf(function);
    if (call.getNumOperands() != function.getNumArguments())
      return refuse() << "takes " << function.getNumArguments() << " arguments, not "
                      << call.getNumOperands();
    for (auto [index, argument, parameter] :
         llvm::enumerate(call.getOperands(), function.getArgumentTypes()))
      if (!pass(argument, parameter))
        return refuse() << "has " << parameter << " for argument " << index
                        << ", which cannot take " << spelled(argument);
    ValueRange returned = call.getResults().take_front(results.size());
    if (call.getNumResults() != results.size() + copied.size() ||
        !llvm::all_of_zip(call.getResults().drop_front(results.size()), copied,
                          [](Value result, Value buffer) {
                            return result.getType() == tileOf(buffer).dropEncoding();
                          }))
      return refuse() << "has " << results.size() << " results and takes " << copied.size()
                      << " tiles in shared memory, which is not what `returns` and `shared` say";
    SmallVector<std::optional<Layout>> layouts;
    for (auto [result, type] : llvm::zip(returned, results)) {
      if (!suitsRegisters(type, result.getType()) || isa<LLVM::LLVMPointerType>(type))
        return refuse() << "returns " << type << ", which cannot give " << spelled(result);
      layouts.push_back(layoutFor(result, type));
    }
    if (!llvm::all_equal(calls) || llvm::is_contained(calls, 0))
      return refuse() << "cannot cover all of its tiles in the same number of calls";

    // What it does to global memory is unknown, so that is ordered with all other accesses.
    bool mayAccess = llvm::any_of(
        call.getOperands(), [](Value v) { return isa<tt::PointerType>(getElementTypeOrSelf(v)); });
    if (mayAccess)
      BarrierOp::create(b);
    SmallVector<Value> made =
        ThreadCallOp::create(b, returned.getTypes(), arguments, function.getName(), text, file,
                             b.getFunctionType(parameters, results))
            .getResults();
    if (mayAccess)
      BarrierOp::create(b);
    for (auto [result, layout] : llvm::zip(made, layouts))
      result = layout ? hold(b, result, *layout) : result;
    for (Value buffer : copied)
      made.push_back(SharedLoadOp::create(b, tileOf(buffer).dropEncoding(), buffer));
    call.replaceAllUsesWith(made);
    call.erase();
    return success();
  }

private:
  InFlightDiagnostic refuse() {
    return b.emitError("the function '") << function.getName() << "' ";
  }

  static std::string spelled(Value value) {
    if (isa<BufferType>(value.getType()))
      return llvm::formatv("a buffer of {0} in its layout", tileOf(value).dropEncoding());
    return llvm::formatv("{0}", value.getType());
  }

  bool pass(Value argument, Type parameter) {
    if (isa<tt::PointerType>(argument.getType()) && isa<LLVM::LLVMPointerType>(parameter) &&
        isShared(parameter) && !hasLayouts) {
      // It should point into a local buffer, which `tile-resolve-pointers` checks.
    } else if (isShared(parameter)) {
      RankedTensorType tile = tileOf(argument);
      if (!tile || !tile.getElementType().isIntOrFloat() || !suitsBuffer(parameter, tile))
        return false;
      if (!isa<BufferType>(argument.getType())) {
        argument = copied.emplace_back(storeToBuffer(b, argument, rowMajorLayout(tile)));
        setFlag(argument.getDefiningOp(), asWrittenAttr);
      }
      // A function's memrefs become addresses in no particular space.
      if (isa<MemRefType>(parameter))
        parameter = LLVM::LLVMPointerType::get(b.getContext());
    } else if (!suitsRegisters(parameter, argument.getType())) {
      return false;
    } else if (std::optional<Layout> layout = layoutFor(argument, parameter)) {
      argument = hold(b, argument, *layout);
    }
    arguments.push_back(argument);
    parameters.push_back(parameter);
    return true;
  }

  /// Neighbouring threads get neighbouring vectors of the tile, unless its author has laid it out.
  std::optional<Layout> layoutFor(Value value, Type parameter) {
    if (!tileOf(value))
      return std::nullopt;
    Bits all = shapeOf(value).all();
    Layout layout =
        distributeInOrder(all, splitBits(all & -lengthOf(parameter)), threadBitsOf(call));
    if (hasLayouts)
      layout =
          cast<HoldOp>(value.getDefiningOp() == call ? *value.user_begin() : value.getDefiningOp())
              .getLayout()
              .getValue();
    calls.push_back(layout.numRegisters() / lengthOf(parameter));
    return layout;
  }

  tt::CallOp call;
  FunctionOpInterface function;
  ImplicitLocOpBuilder b;
  bool hasLayouts;
  SmallVector<Value> arguments;
  SmallVector<Type> parameters;
  /// The buffers that hold copies of tiles, and how many calls each other tile takes.
  SmallVector<Value> copied;
  SmallVector<int64_t> calls;
};

} // namespace

LogicalResult importThreadCalls(ModuleOp module) {
  for (auto declaration : llvm::make_early_inc_range(module.getOps<tt::FuncOp>())) {
    if (!declaration.isExternal() || !declaration->hasAttrOfType<StringAttr>(textAttr))
      continue;
    auto field = [&](StringRef name) {
      auto text = declaration->getAttrOfType<StringAttr>(name);
      return text ? text.getValue() : "";
    };
    module.getContext()->loadDialect<memref::MemRefDialect>();
    OwningOpRef<ModuleOp> source;
    for (tt::CallOp call : collectOps<tt::CallOp>(module)) {
      if (call.getCallee() != declaration.getName())
        continue;
      if (!source && !(source = parseThreadSource(field(textAttr), field(fileAttr), call.getLoc())))
        return failure();
      OwningOpRef<ModuleOp> copy = source->clone();
      FunctionOpInterface function = findFunction(*copy, field(entryAttr), call.getLoc());
      if (!function)
        return failure();
      std::string text;
      llvm::raw_string_ostream os(text);
      if (specialize(function, call.getOperandTypes()))
        copy->print(os, OpPrintingFlags().enableDebugInfo().printGenericOpForm());
      else
        os << field(textAttr);
      if (failed(CallImporter(call, function).run(text, field(fileAttr))))
        return failure();
    }
    declaration.erase();
  }
  return success();
}

} // namespace heddle::frontend
