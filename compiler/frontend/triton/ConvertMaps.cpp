// Code that each thread runs on its own elements: scalar functions and inline assembly.
#include "compiler/frontend/triton/Patterns.h"

#include "llvm/IR/InlineAsm.h"
#include "llvm/Support/Regex.h"

namespace heddle::tt {

namespace {

/// Assembly takes elements of less than 32 bits several to a register.
class Packing {
public:
  Packing(Type type, unsigned pack) : element(getElementTypeOrSelf(type)) {
    width = element.isIntOrFloat() ? element.getIntOrFloatBitWidth() : 64;
    perWord = std::clamp(32 / width, 1U, pack);
    words = pack / perWord;
    isWhole =
        pack % perWord == 0 && (perWord == 1 || llvm::is_contained({16, 32}, width * perWord));
  }

  Type wordType() const { return perWord > 1 ? integer(width * perWord) : heldType(); }

  Value join(ImplicitLocOpBuilder &b, ValueRange elements) const {
    auto held = [&](Value value) { return b.createOrFold<arith::BitcastOp>(heldType(), value); };
    if (perWord == 1)
      return element.isFloat(8) ? held(elements[0]) : elements[0];
    Value vector = LLVM::PoisonOp::create(b, VectorType::get(perWord, heldType()));
    for (auto [index, value] : llvm::enumerate(elements))
      vector = LLVM::InsertElementOp::create(b, vector, held(value), position(b, index));
    return LLVM::BitcastOp::create(b, wordType(), vector);
  }

  void split(ImplicitLocOpBuilder &b, Value word, Results &elements) const {
    if (perWord > 1)
      word = LLVM::BitcastOp::create(b, VectorType::get(perWord, heldType()), word);
    for (unsigned index = 0; index < perWord; ++index) {
      Value value =
          perWord > 1 ? LLVM::ExtractElementOp::create(b, word, position(b, index)) : word;
      elements.push_back(element.isFloat(8) ? arith::BitcastOp::create(b, element, value) : value);
    }
  }

  unsigned perWord, words;
  bool isWhole;

private:
  static Value position(ImplicitLocOpBuilder &b, size_t index) {
    return arith::ConstantIntOp::create(b, int64_t(index), 32);
  }
  Type integer(unsigned bits) const { return IntegerType::get(element.getContext(), bits); }
  /// LLVM has no 8-bit floats.
  Type heldType() const { return element.isFloat(8) ? integer(8) : element; }

  Type element;
  unsigned width;
};

/// The first `$` and what follows it that LLVM could not fill in. On some it would abort.
StringRef findBadReference(StringRef text, size_t operands) {
  llvm::Regex reference(
      R"(^\$([$(|)]|([0-9]+)|\{([0-9]+)(:[a-zA-Z])?}|\{:(uid|comment|private)}))");
  auto isDollar = [](char c) { return c == '$'; };
  for (SmallVector<StringRef> parts; !(text = text.drop_until(isDollar)).empty();) {
    if (!reference.match(text, &parts))
      return text.take_front(2);
    StringRef digits = parts[2].empty() ? parts[3] : parts[2];
    if (size_t number = 0;
        !digits.empty() && (digits.getAsInteger(10, number) || number >= operands))
      return parts[0];
    text = text.drop_front(parts[0].size());
  }
  return {};
}

Results runAssembly(ImplicitLocOpBuilder &b, InlineAsmOp op, TypeRange results,
                    ValueRange elements) {
  unsigned pack = op.getPackedElement();
  SmallVector<Value> inputs;
  for (size_t first = 0; first < op.getNumOperands() * pack;) {
    Packing packing(elements[first].getType(), pack);
    inputs.push_back(packing.join(b, elements.slice(first, packing.perWord)));
    first += packing.perWord;
  }
  SmallVector<Packing> outputs;
  for (Type type : results) {
    Packing packing(type, pack);
    outputs.append(packing.words, packing);
  }
  auto types = llvm::map_to_vector(outputs, std::mem_fn(&Packing::wordType));
  Type all = types.size() > 1 ? LLVM::LLVMStructType::getLiteral(b.getContext(), types) : types[0];
  // Without the clobber, LLVM would still move loads past an effect.
  std::string constraints = op.getConstraints().str() + (op.getPure() ? "" : ",~{memory}");
  Value made =
      LLVM::InlineAsmOp::create(b, all, inputs, op.getAsmString(), constraints,
                                /*has_side_effects=*/!op.getPure(), /*is_align_stack=*/false,
                                LLVM::TailCallKind::None, nullptr, nullptr)
          .getRes();
  Results unpacked;
  for (auto [index, packing] : llvm::enumerate(outputs))
    packing.split(b,
                  types.size() > 1 ? LLVM::ExtractValueOp::create(b, made, int64_t(index)) : made,
                  unpacked);
  return unpacked;
}

} // namespace

tile::MapOp createMap(ImplicitLocOpBuilder &b, TypeRange results, ValueRange sources, int pack,
                      function_ref<Results(ValueRange)> body) {
  auto map = tile::MapOp::create(b, results, sources, pack);
  OpBuilder::InsertionGuard guard(b);
  SmallVector<Type> types;
  for (Value source : sources)
    types.append(pack, getElementTypeOrSelf(source));
  Block *block =
      b.createBlock(&map.getBody(), {}, types, SmallVector<Location>(types.size(), b.getLoc()));
  tile::YieldOp::create(b, body(block->getArguments()));
  return map;
}

LogicalResult check(MapOp op) {
  auto isTile = llvm::IsaPred<ShapedType>;
  SetVector<Operation *> bodies;
  bodies.insert(op);
  for (size_t i = 0; i < bodies.size(); ++i)
    for (Operation *inner : tile::collectOps<Operation *>(bodies[i])) {
      if (auto call = dyn_cast<CallOp>(inner))
        if (Operation *callee = SymbolTable::lookupNearestSymbolFrom(call, call.getCalleeAttr()))
          bodies.insert(callee);
      if (inner != op &&
          (llvm::any_of(inner->getResultTypes(), isTile) ||
           llvm::any_of(inner->getOperandTypes(), isTile) || inner->hasAttr("tt.num_stages") ||
           isa<StoreOp, AtomicRmwOp, AtomicCasOp, AtomicLoadOp, AtomicStoreOp, AtomicPollOp,
               PrintOp, BarrierOp, gpu::BarrierOp>(inner)))
        return inner->emitOpError("needs all of a program's threads, so it cannot be in a function "
                                  "that is mapped over elements");
    }
  return success();
}

Results convert(const Site &site, MapOp op) {
  // The body cannot hold the barriers that keep its loads in order with the program's stores.
  bool needsBarriers = tile::containsOp<LoadOp, CallOp>(op);
  if (needsBarriers)
    tile::BarrierOp::create(site.b);
  auto map = tile::MapOp::create(site.b, site.resultTypes(), site.flatOperands(), op.getPack());
  site.moveRegion(op.getCombiner(), map.getBody());
  if (needsBarriers)
    tile::BarrierOp::create(site.b);
  return map.getResults();
}

LogicalResult check(InlineAsmOp op) {
  constexpr unsigned largestPack = 1024;
  unsigned pack = op.getPackedElement();
  if (op.getNumResults() == 0 || pack == 0 || pack > largestPack)
    return op.emitOpError("needs a result, and a pack of 1 to ") << largestPack << " elements";
  auto constraints = llvm::InlineAsm::ParseConstraints(op.getConstraints());
  using Constraint = llvm::InlineAsm::ConstraintInfo;
  auto order = [](const Constraint &constraint) {
    return constraint.Type == llvm::InlineAsm::isOutput ? -1 : int(constraint.Type);
  };
  if (constraints.empty() || !std::ranges::is_sorted(constraints, {}, order) ||
      llvm::any_of(constraints, [](const Constraint &constraint) {
        return constraint.isIndirect || constraint.Type == llvm::InlineAsm::isLabel;
      }))
    return op.emitOpError("needs constraints for its outputs, then its inputs, then what it "
                          "clobbers, but has ")
           << op.getConstraintsAttr();

  if (StringRef bad = findBadReference(op.getAsmString(), constraints.size()); !bad.empty())
    return op.emitOpError("has no operand '") << bad << "'; a dollar sign itself is '$$'";

  auto checkCount = [&](TypeRange types, auto kind, StringRef what) -> LogicalResult {
    int64_t needed = 0, given = std::ranges::count(constraints, kind, &Constraint::Type);
    for (Type type : types) {
      Packing packing(type, pack);
      if (!packing.isWhole)
        return op.emitOpError("cannot fill registers with ")
               << pack << " elements of " << getElementTypeOrSelf(type);
      needed += packing.words;
    }
    if (given == needed)
      return success();
    return op.emitOpError("has constraints for ")
           << given << " " << what << " registers, but its types and its pack make " << needed;
  };
  return success(succeeded(checkCount(op.getResultTypes(), llvm::InlineAsm::isOutput, "output")) &&
                 succeeded(checkCount(op.getOperandTypes(), llvm::InlineAsm::isInput, "input")));
}

Results convert(const Site &site, InlineAsmOp op) {
  ImplicitLocOpBuilder &b = site.b;
  auto types = llvm::map_to_vector(site.resultTypes(), [](Type t) -> Type { return asTile(t); });
  auto sources = llvm::map_to_vector(site.flatOperands(), [&](Value v) { return asTile(b, v); });
  // A map takes its shape from a source.
  if (sources.empty())
    sources.push_back(constantLike(b, maskTypeFor(types[0]), b.getBoolAttr(false)));
  auto body = [&](ValueRange in) { return runAssembly(b, op, types, in); };
  return asResults(site, createMap(b, types, sources, int(op.getPackedElement()), body));
}

} // namespace heddle::tt
