// Ops that only a tile with a layout can have.
#include "compiler/frontend/gluon/Converter.h"
#include "compiler/frontend/triton/Patterns.h"
#include "compiler/tile/transforms/Rearrange.h"

#include "mlir/Target/LLVMIR/TypeToLLVM.h"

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
  for (Bits bit : llvm::reverse(splitBits(whole.all() & ~own))) {
    Type half = tile::tileOf(tile).clone({tile::tileOf(tile).getNumElements() / 2});
    tile = tile::SplitOp::create(c.b, half, half, tile::moveBitsLast(c.b, tile, bit))
               .getResult((first & bit) != 0);
  }
  return c.replace(op, tile::reshape(c.b, tile, op.getType().getShape()));
}

/// The back end pairs neighbours by itself.
LogicalResult convertPacked(Converter &c, PackedOp op) {
  constexpr std::array<StringRef, packedOperations.size()> names = {
      "arith.addf", "arith.subf", "arith.mulf", "math.fma", "arith.minnumf", "arith.maxnumf"};
  StringRef name = op.getOpKind() < names.size() ? names[op.getOpKind()] : StringRef();
  if (name.empty() || op.getSources().size() != (name == "math.fma" ? 3 : 2) ||
      !isa<FloatType>(getElementTypeOrSelf(op)) ||
      llvm::any_of(op.getOperandTypes(), [&](Type type) { return type != op.getType(); }))
    return op.emitError(
        "packed arithmetic needs operands of its result's type; convert them first");
  return c.replace(
      op, c.b.create(op.getLoc(), c.b.getStringAttr(name), op.getSources(), Type(op.getType()))
              ->getResults());
}

/// Writes a function in LLVM IR that holds the assembly, and calls it with every register.
class AssemblyWriter {
public:
  AssemblyWriter(Converter &c, ThreadAsmOp op) : c(c), op(op) {}

  LogicalResult run() {
    SmallVector<std::string> parameters, operands, outputs, results;
    SmallVector<Type> inputTypes, resultTypes;
    for (auto [index, argument] : llvm::enumerate(op.getArgs())) {
      inputTypes.push_back(typeOf(argument));
      parameters.push_back(llvm::formatv("{0} %a{1}", spell(inputTypes.back()), index));
      if (isa<tile::BufferType>(argument.getType()))
        operands.push_back("i32 " + add("ptrtoint " + parameters.back() + " to i32"));
      else if (!isa<VectorType>(inputTypes.back()))
        operands.append(registersOf(argument).size(), parameters.back());
      else
        for (unsigned reg : registersOf(argument))
          operands.push_back(
              elementOf(argument) + " " +
              add(llvm::formatv("extractelement {0}, i32 {1}", parameters.back(), reg)));
    }
    for (Value result : op.getResults()) {
      outputs.append(registersOf(result).size(), elementOf(result));
      results.push_back(spell(resultTypes.emplace_back(typeOf(result))));
    }
    std::string call = llvm::formatv("call {0} asm sideeffect \"{1}\", \"{2}\"({3})",
                                     joined(outputs), escaped(op.getAsmString()),
                                     escaped(op.getConstraints()), llvm::join(operands, ", "));
    if (outputs.empty())
      body += call + "\nret void\n";
    else
      writeReturn(add(call), outputs, results);
    std::string source = llvm::formatv("define {0} @assembly({1}) {{\n{2}}\n", joined(results),
                                       llvm::join(parameters, ", "), body);
    auto arguments = llvm::map_to_vector(op.getArgs(), [&](Value value) { return c.held(value); });
    return c.replace(op, tile::ThreadCallOp::create(c.b, op.getResultTypes(), arguments, "assembly",
                                                    source, "",
                                                    c.b.getFunctionType(inputTypes, resultTypes))
                             .getResults());
  }

private:
  void writeReturn(const std::string &made, ArrayRef<std::string> outputs,
                   ArrayRef<std::string> results) {
    std::string all = "poison";
    unsigned next = 0;
    for (auto [index, result, type] : llvm::enumerate(op.getResults(), results)) {
      std::string value = "poison";
      for (unsigned reg : registersOf(result)) {
        std::string output =
            outputs.size() == 1
                ? made
                : add(llvm::formatv("extractvalue {0} {1}, {2}", joined(outputs), made, next++));
        value = !isa<VectorType>(typeOf(result))
                    ? output
                    : add(llvm::formatv("insertelement {0} {1}, {2} {3}, i32 {4}", type, value,
                                        elementOf(result), output, reg));
      }
      all = results.size() == 1 ? value
                                : add(llvm::formatv("insertvalue {0} {1}, {2} {3}, {4}",
                                                    joined(results), all, type, value, index));
    }
    body += "ret " + joined(results) + " " + all + "\n";
  }

  std::string add(const std::string &instruction) {
    std::string name = "%v" + std::to_string(count++);
    body += name + " = " + instruction + "\n";
    return name;
  }

  /// Heddle's number for each of the registers that Triton would have.
  SmallVector<unsigned> registersOf(Value value) {
    if (!isa<RankedTensorType>(value.getType()))
      return {0};
    Layout layout = c.layoutOf(value);
    return llvm::map_to_vector(span(c.registersOf(value)),
                               [&](Bits e) { return layout.registerOf(e); });
  }

  Type typeOf(Value value) {
    Type type = getElementTypeOrSelf(value);
    if (!type.isIntOrFloat())
      type = LLVM::LLVMPointerType::get(c.b.getContext(), isa<tile::BufferType>(type) ? 3 : 1);
    type = type.isFloat(8) ? c.b.getI8Type() : type;
    unsigned length = isa<RankedTensorType>(value.getType()) ? c.layoutOf(value).numRegisters() : 1;
    return length > 1 ? VectorType::get(length, type) : type;
  }

  std::string elementOf(Value value) { return spell(getElementTypeOrSelf(typeOf(value))); }

  std::string spell(Type type) { return llvm::formatv("{0}", *translator.translateType(type)); }

  static std::string joined(ArrayRef<std::string> types) {
    return types.size() > 1 ? "{" + llvm::join(types, ", ") + "}"
                            : (types.empty() ? "void" : types[0]);
  }

  static std::string escaped(StringRef text) {
    std::string result;
    llvm::raw_string_ostream os(result);
    llvm::printEscapedString(text, os);
    return result;
  }

  Converter &c;
  ThreadAsmOp op;
  llvm::LLVMContext context;
  LLVM::TypeToLLVMIRTranslator translator{context};
  std::string body;
  unsigned count = 0;
};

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
        Value halves = unpackFloat4(c.b, c.held(widen.getSrc()), widen.getAxis());
        return c.replace(op, convertFloat(c.b, halves, widen.getType()));
      })
      .Case([&](SliceOp slice) { return convertSlice(c, slice); })
      .Case([&](ThreadAsmOp assembly) { return AssemblyWriter(c, assembly).run(); })
      .Default([](Operation *) { return std::nullopt; });
}

} // namespace heddle::tt
