// Ops that only a tile with a layout can have.
#include "compiler/frontend/gluon/Converter.h"

#include "mlir/Target/LLVMIR/TypeToLLVM.h"
#include "llvm/IR/IRBuilder.h"
#include "llvm/IR/InlineAsm.h"
#include "llvm/IR/Module.h"
#include "llvm/Support/Error.h"

namespace heddle::tt {

namespace {

/// Each bit that the slice lacks halves the tile once.
LogicalResult convertSlice(Converter &c, SliceOp op) {
  Shape whole = tile::shapeOf(op.getSrc()), part = tile::shapeOf(op);
  Bits own = 0, first = 0;
  for (auto [dim, offset] : llvm::enumerate(op.getStaticOffsets().take_front(whole.rank()))) {
    if (offset < 0 || offset % part.extent(dim) || offset + part.extent(dim) > whole.extent(dim))
      return op.emitError("a slice must lie in its tile, and begin at a multiple of its extent");
    own |= whole.leading(dim, part.extent(dim));
    first |= offset << whole.shift(dim);
  }
  Value tile = c.held(op.getSrc());
  BitList lacking = splitBits(whole.all() & ~own);
  for (Bits bit : llvm::reverse(lacking)) {
    Type half = tile::tileOf(tile).clone({tile::tileOf(tile).getNumElements() / 2});
    tile = tile::SplitOp::create(c, half, half, tile::moveBitsLast(c, tile, bit))
               .getResult((first & bit) != 0);
  }
  return c.replace(op, tile::reshape(c, tile, op.getType().getShape()));
}

/// The back end pairs neighbours by itself.
LogicalResult convertPacked(Converter &c, PackedOp op) {
  // In the order of `Arithmetic`.
  constexpr std::array names = {"arith.addf", "arith.subf",    "arith.mulf",
                                "math.fma",   "arith.minnumf", "arith.maxnumf"};
  StringRef name = names[int(op.getOpKind())];
  if (op.getSources().size() != (name == "math.fma" ? 3 : 2) ||
      !isa<FloatType>(getElementTypeOrSelf(op)) ||
      llvm::any_of(op.getOperandTypes(), [&](Type type) { return type != op.getType(); }))
    return op.emitError(
        "packed arithmetic needs operands of its result's type; convert them first");
  Operation *made =
      c.create(op.getLoc(), c.getStringAttr(name), op.getSources(), Type(op.getType()));
  return c.replace(op, made->getResults());
}

/// Heddle's number for each of the registers that Triton would have.
SmallVector<unsigned> registersOf(Converter &c, Value value) {
  if (!isa<RankedTensorType>(value.getType()))
    return {0};
  Layout layout = c.layoutOf(value);
  return llvm::map_to_vector(span(c.registersOf(value)),
                             [&](Bits e) { return layout.registerOf(e); });
}

/// The type of what one thread has of a value.
Type threadTypeOf(Converter &c, Value value) {
  Type type = getElementTypeOrSelf(value);
  if (!type.isIntOrFloat())
    type = LLVM::LLVMPointerType::get(c.getContext(), isa<tile::BufferType>(type) ? 3 : 1);
  type = type.isFloat(8) ? c.getI8Type() : type;
  unsigned length = isa<RankedTensorType>(value.getType()) ? c.layoutOf(value).numRegisters() : 1;
  return length > 1 ? VectorType::get(length, type) : type;
}

/// LLVM gives several results as a structure.
llvm::Type *resultTypeFor(llvm::LLVMContext &context, ArrayRef<llvm::Type *> types) {
  if (types.size() > 1)
    return llvm::StructType::get(context, types);
  return types.empty() ? llvm::Type::getVoidTy(context) : types[0];
}

/// Writes a function in LLVM IR that holds the assembly, and calls it with every register.
LogicalResult convertAssembly(Converter &c, ThreadAsmOp op) {
  llvm::LLVMContext context;
  llvm::Module module("", context);
  auto typeOf = [&](Value value) { return threadTypeOf(c, value); };
  FunctionType type = c.getFunctionType(llvm::map_to_vector(op.getArgs(), typeOf),
                                        llvm::map_to_vector(op.getResults(), typeOf));
  LLVM::TypeToLLVMIRTranslator translator(context);
  auto translate = [&](Type own) { return translator.translateType(own); };
  auto results = llvm::map_to_vector(type.getResults(), translate);
  auto *signature = llvm::FunctionType::get(
      resultTypeFor(context, results), llvm::map_to_vector(type.getInputs(), translate), false);
  auto *function =
      llvm::Function::Create(signature, llvm::Function::ExternalLinkage, "assembly", module);
  llvm::IRBuilder<> ir(llvm::BasicBlock::Create(context, "", function));

  SmallVector<llvm::Value *> inputs;
  for (auto [argument, parameter] : llvm::zip(op.getArgs(), function->args()))
    for (unsigned reg : registersOf(c, argument))
      if (isa<tile::BufferType>(argument.getType()))
        inputs.push_back(ir.CreatePtrToInt(&parameter, ir.getInt32Ty()));
      else if (parameter.getType()->isVectorTy())
        inputs.push_back(ir.CreateExtractElement(&parameter, ir.getInt32(reg)));
      else
        inputs.push_back(&parameter);
  SmallVector<llvm::Type *> outputs;
  for (auto [result, whole] : llvm::zip(op.getResults(), results))
    outputs.append(registersOf(c, result).size(), whole->getScalarType());
  auto inputTypes = llvm::map_to_vector(inputs, std::mem_fn(&llvm::Value::getType));
  auto *shape = llvm::FunctionType::get(resultTypeFor(context, outputs), inputTypes, false);
  if (llvm::Error error = llvm::InlineAsm::verify(shape, op.getConstraints()))
    return op.emitError(llvm::toString(std::move(error)));
  llvm::Value *made = ir.CreateCall(
      llvm::InlineAsm::get(shape, op.getAsmString(), op.getConstraints(), /*hasSideEffects=*/true),
      inputs);

  llvm::Value *all = results.empty() ? nullptr : llvm::PoisonValue::get(signature->getReturnType());
  unsigned next = 0;
  for (auto [index, result, whole] : llvm::enumerate(op.getResults(), results)) {
    llvm::Value *value = llvm::PoisonValue::get(whole);
    for (unsigned reg : registersOf(c, result)) {
      llvm::Value *output = outputs.size() > 1 ? ir.CreateExtractValue(made, next++) : made;
      value =
          whole->isVectorTy() ? ir.CreateInsertElement(value, output, ir.getInt32(reg)) : output;
    }
    all = results.size() > 1 ? ir.CreateInsertValue(all, value, index) : value;
  }
  ir.CreateRet(all);
  auto arguments = llvm::map_to_vector(op.getArgs(), [&](Value value) { return c.held(value); });
  return c.replace(op, tile::ThreadCallOp::create(c, op.getResultTypes(), arguments, "assembly",
                                                  llvm::formatv("{0}", *function).str(), "", type));
}

} // namespace

Outcome convertRegisterOp(Converter &c, Operation *op) {
  return TypeSwitch<Operation *, Outcome>(op)
      .Case([&](RelayoutOp convert) {
        Value tile = redistribute(c, c.held(convert.getSrc()), c.sharingOf(convert.getSrc()),
                                  c.sharingOf(convert));
        return tile ? c.replace(op, tile) : failure();
      })
      .Case([&](PackedOp packed) { return convertPacked(c, packed); })
      .Case([&](Fp4Op widen) -> LogicalResult {
        if (widen.getAxis() >= widen.getSrc().getType().getRank())
          return op->emitOpError("needs an axis of its tile");
        Value halves = unpackFloat4(c, c.held(widen.getSrc()), widen.getAxis());
        return c.replace(op, convertFloat(c, halves, widen.getType()));
      })
      .Case([&](SliceOp slice) { return convertSlice(c, slice); })
      .Case([&](ThreadAsmOp assembly) { return convertAssembly(c, assembly); })
      .Default(std::nullopt);
}

} // namespace heddle::tt
