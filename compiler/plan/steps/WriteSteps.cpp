#include "compiler/plan/steps/WriteSteps.h"

#include "compiler/plan/ir/Plan.h"
#include "compiler/plan/steps/ScalarWriter.h"

#include "mlir/IR/DialectResourceBlobManager.h"

namespace heddle::plan {

using runtime::Parameter;

uint32_t operandBytes(Type type) {
  if (isa<TensorMapType>(type))
    return sizeof(runtime::TensorMap);
  if (auto pair = dyn_cast<ComplexType>(type))
    return 2 * operandBytes(pair.getElementType());
  return type.isIntOrFloat() ? llvm::PowerOf2Ceil(llvm::divideCeil(type.getIntOrFloatBitWidth(), 8))
                             : sizeof(uint64_t);
}

namespace {

std::string spell(Type type) {
  if (type.isIndex() || isa<LLVM::LLVMPointerType>(type))
    return "i64";
  std::string text;
  llvm::raw_string_ostream(text) << type;
  return text;
}

Parameter describe(Type type, std::string location) {
  Parameter parameter{
      Parameter::Scalar, spell(getElementTypeOrSelf(type)), {}, std::move(location)};
  if (isa<LLVM::LLVMPointerType>(type)) {
    parameter.kind = Parameter::Pointer;
    parameter.type.clear();
  } else if (auto array = dyn_cast<MemRefType>(type)) {
    parameter.kind = Parameter::ShapedArray;
    for (int64_t extent : array.getShape())
      parameter.shape.push_back(ShapedType::isDynamic(extent) ? -1 : extent);
  } else if (isa<UnrankedMemRefType>(type)) {
    parameter.kind = Parameter::UnrankedArray;
  }
  return parameter;
}

/// The elements in order, as the device reads them.
FailureOr<std::string> bytesOf(ElementsAttr value) {
  if (auto resource = dyn_cast<DenseResourceElementsAttr>(value)) {
    ArrayRef<char> data = resource.getData();
    if (data.size() != size_t(value.size()) * operandBytes(value.getElementType()))
      return failure();
    return std::string(data.begin(), data.end());
  }
  auto dense = dyn_cast<DenseIntOrFPElementsAttr>(value);
  if (!dense)
    return failure();
  std::string bytes;
  if (dense.getElementType().isInteger(1))
    llvm::append_range(bytes, dense.getValues<bool>());
  else
    for (int64_t copies = dense.isSplat() ? dense.size() : 1; copies > 0; --copies)
      llvm::append_range(bytes, dense.getRawData());
  return bytes;
}

class FunctionWriter : public ScalarWriter {
public:
  FunctionWriter(const Linkage &linkage, runtime::TargetCode &code)
      : ScalarWriter(code.functions.emplace_back()), linkage(linkage), code(code) {}

  LogicalResult write(FuncOp op) {
    source = op;
    function.name = op.getName();
    function.location = linkage.place(op.getLoc());
    function.takesGrid = op.getTakesGrid();
    if (auto block = op->getAttrOfType<DenseI32ArrayAttr>(blockAttr); block && block.size() == 3)
      llvm::copy(block.asArrayRef(), function.block.begin());
    for (Type type : op.getOutputs().getAsValueRange<TypeAttr>())
      function.results.push_back(describe(type, function.location));
    writeConstants(*op.getBody());
    for (BlockArgument argument : op.getBody()->getArguments())
      writeParameter(argument);
    writeBlock(*op.getBody());
    return failure(refused);
  }

private:
  void writeParameter(BlockArgument argument) {
    uint32_t index = argument.getArgNumber();
    Type type = argument.getType();
    Parameter parameter = describe(type, linkage.place(argument.getLoc()));
    if (ArrayAttr all = source.getArgAttrsAttr())
      if (auto pointee = cast<DictionaryAttr>(all[index]).getAs<TypeAttr>(pointeeAttr))
        parameter.type = spell(pointee.getValue());
    if (auto named = dyn_cast<NameLoc>(argument.getLoc()))
      parameter.name = named.getName().str();
    function.parameters.push_back(parameter);
    Value value = add(step::ReadArgument{index});
    values[argument] = type.isInteger() ? fitted(value, type) : value;
  }

  /// The number of the parameter that this is, or whose address it is.
  std::optional<uint32_t> findParameter(mlir::Value value) const {
    if (auto op = value.getDefiningOp<AddressOp>())
      value = op.getArray();
    auto argument = dyn_cast<BlockArgument>(value);
    if (!argument || argument.getOwner()->getParentOp() != source)
      return std::nullopt;
    return argument.getArgNumber();
  }

  uint32_t parameterOf(mlir::Value array) {
    std::optional<uint32_t> index = findParameter(array);
    if (!index)
      refuse(emitError(array.getLoc(), "only a parameter of the function has a shape"));
    return index.value_or(0);
  }

  Value writeOther(Operation *op) override {
    return TypeSwitch<Operation *, Value>(op)
        .Case([&](GridOp grid) { return geometry(Geometry::GridX, int(grid.getAxis())); })
        .Case([&](MultiprocessorsOp) { return geometry(Geometry::Multiprocessors); })
        .Case([&](AddressOp address) { return of(address.getArray()); })
        .Case([&](ApartOp apart) {
          auto first = findParameter(apart.getFirst()), second = findParameter(apart.getSecond());
          return first && second ? add(step::AreApart{*first, *second}) : constant(0);
        })
        .Case([&](NoteOp note) {
          std::string text = linkage.place(note.getLoc()) + ": warning: " + note.getMessage().str();
          return add(step::Note{of(note.getCondition()), text + "\n"});
        })
        .Case([&](RankOp rank) { return add(step::ReadRank{parameterOf(rank.getArray())}); })
        .Case([&](ExtentOp each) {
          return add(step::ReadExtentAt{parameterOf(each.getArray()), of(each.getDimension())});
        })
        .Case([&](AllocateOp each) { return add(step::Allocate{of(each.getBytes())}); })
        .Case([&](ReleaseOp each) { return add(step::Release{of(each.getAddress())}); })
        .Case([&](AddExtentOp each) {
          return add(step::AddExtent{each.getIndex(), of(each.getExtent())});
        })
        .Case([&](CopyOp each) {
          return add(step::Copy{of(each.getTo()), of(each.getFrom()), of(each.getBytes())});
        })
        .Case([&](ClearOp each) {
          return add(step::Clear{of(each.getAddress()), of(each.getBytes())});
        })
        .Case([&](CallHostOp call) {
          return add(step::CallHost{call.getNumber(), of(call.getAddresses())});
        })
        .Case([&](ReadOp read) {
          Value bits = add(step::ReadMemory{of(read.getAddress()), operandBytes(read.getType())});
          return fitted(bits, read.getType());
        })
        .Case([&](TensorMapOp map) {
          return add(step::EncodeTensorMap{of(map.getAddress()),
                                           of(map.getExtents()),
                                           of(map.getStrides()),
                                           {map.getBox().begin(), map.getBox().end()},
                                           map.getElementBytes(),
                                           map.getSwizzleBytes()});
        })
        .Case<ConstantOp, ResultOp, RequireOp, LaunchOp>([&](auto each) { return write(each); })
        .Default([&](Operation *) { return refuse(op->emitOpError("cannot run on the host")); });
  }

  Value write(ConstantOp op) {
    FailureOr<std::string> bytes = bytesOf(op.getValue());
    if (failed(bytes))
      return refuse(op.emitError("this constant's data is missing, or is not dense"));
    auto index = uint32_t(llvm::find(code.constants, *bytes) - code.constants.begin());
    if (index == code.constants.size())
      code.constants.push_back(std::move(*bytes));
    return add(step::FindConstant{index});
  }

  Value write(ResultOp op) {
    if (op.getIndex() >= function.results.size())
      return refuse(op.emitOpError("names a result that the function lacks"));
    for (Value extent : of(op.getExtents()))
      add(step::AddExtent{op.getIndex(), extent});
    Type type = cast<TypeAttr>(source.getOutputs()[op.getIndex()]).getValue();
    return add(step::PlaceResult{op.getIndex(), operandBytes(getElementTypeOrSelf(type)),
                                 int32_t(op.getOver().value_or(-1))});
  }

  Value write(RequireOp op) {
    step::Require require{of(op.getCondition()), runtime::Status::Code(op.getStatus())};
    require.text = {linkage.place(op.getLoc()) + ": error: "};
    for (StringRef rest = op.getMessage(); !rest.empty();) {
      StringRef after = rest;
      size_t index = 0;
      if (!after.consume_front("{") || after.consumeInteger(10, index) ||
          !after.consume_front("}") || index >= op.getValues().size()) {
        require.text.back() += rest.front();
        rest = rest.drop_front();
        continue;
      }
      rest = after;
      require.text.emplace_back();
      mlir::Value value = op.getValues()[index];
      bool isArray = isa<BaseMemRefType>(value.getType());
      if (isArray)
        require.shapes.push_back(require.values.size());
      require.values.push_back(isArray ? add(step::ReadRank{parameterOf(value)}) : of(value));
    }
    require.text.back() += '\n';
    return add(std::move(require));
  }

  Value write(LaunchOp op) {
    step::LaunchKernel launch{.grid = {of(op.getGridX()), of(op.getGridY()), of(op.getGridZ())}};
    for (mlir::Value argument : op.getArguments())
      launch.operands.push_back({of(argument), operandBytes(argument.getType())});
    if (op->hasAttr(deferredAttr))
      return writeDeferred(op.getKernel(), std::move(launch));

    if (kernels.empty())
      for (const KernelInfo &kernel : linkage.kernels)
        kernels[kernel.name] = &kernel;
    const KernelInfo *kernel = kernels.lookup(op.getKernel());
    if (!kernel)
      return refuse(op.emitOpError("names no kernel"));
    if (!std::ranges::equal(launch.operands, kernel->parameterBytes, {},
                            &step::LaunchKernel::Operand::bytes))
      return refuse(op.emitOpError("has arguments that do not match the parameters of ")
                    << op.getKernelAttr());
    describeKernel(*kernel, launch);
    return addLaunch(std::move(launch));
  }

  Value writeDeferred(StringRef kernel, step::LaunchKernel launch) {
    auto holds = [&](const runtime::Image &image) {
      return image.deferred && image.name == kernel;
    };
    launch.image = uint32_t(llvm::find_if(code.images, holds) - code.images.begin());
    if (launch.image == code.images.size())
      code.images.push_back({.name = kernel.str(), .deferred = true});
    launch.symbol = linkage.symbolOf(kernel);
    for (int axis = 0; axis < 3; ++axis)
      launch.block[axis] =
          add(step::ReadKernel{launch.image, Geometry::Field(Geometry::BlockX + axis)});
    launch.sharedBytes = add(step::ReadKernel{launch.image, Geometry::SharedBytes});
    return addLaunch(std::move(launch));
  }

  const Linkage &linkage;
  runtime::TargetCode &code;
  FuncOp source;
  llvm::StringMap<const KernelInfo *> kernels;
};

} // namespace

LogicalResult writeSteps(ModuleOp module, const Linkage &linkage, runtime::TargetCode &code) {
  return success(llvm::all_of(module.getOps<FuncOp>(), [&](FuncOp function) {
    return succeeded(FunctionWriter(linkage, code).write(function));
  }));
}

} // namespace heddle::plan
