#include "compiler/frontend/arrays/Importer.h"

#include "mlir/Dialect/Complex/IR/Complex.h"
#include "llvm/Support/SaveAndRestore.h"

namespace heddle::frontend {

/// Makes an op the subject of what is built, and of any refusal.
class Importer::Visit {
public:
  Visit(Importer &importer, Operation *op)
      : b(importer.b), outer(b.getLoc()), subject(b.subject, op->getName().getStringRef()) {
    LocationAttr caller = importer.frames.back().caller;
    b.setLoc(caller ? Location(CallSiteLoc::get(op->getLoc(), caller)) : op->getLoc());
  }
  ~Visit() { b.setLoc(outer); }

private:
  ProgramBuilder &b;
  Location outer;
  llvm::SaveAndRestore<StringRef> subject;
};

Block *Importer::onlyBlock(Region &region, size_t arguments) {
  if (!region.hasOneBlock() || region.front().empty())
    return b.refuse("needs a region of one block; write branches with scf");
  return b.requireCount(region.getNumArguments(), arguments, "arguments in a region")
             ? &region.front()
             : nullptr;
}

Region &Importer::enter(Attribute callee) {
  auto name = dyn_cast_or_null<FlatSymbolRefAttr>(callee);
  auto function = name ? symbols.lookup<func::FuncOp>(name.getAttr()) : nullptr;
  if (!function || function.isExternal())
    b.refuse("names no function with a body");
  if (llvm::any_of(frames, [&](const Frame &frame) { return frame.function == function; }))
    b.refuse("is recursive");
  frames.emplace_back().function = function;
  frames.back().caller = b.getLoc();
  return function ? function.getBody() : noRegion;
}

Arrays Importer::call(Attribute callee, ArrayRef<Array> arguments) {
  Arrays results = run(enter(callee), arguments);
  frames.pop_back();
  return results;
}

Scalars Importer::evaluateCall(Attribute callee, ArrayRef<Scalar> arguments) {
  Scalars results = evaluate(enter(callee), arguments);
  frames.pop_back();
  return results;
}

Array Importer::array(Value value) {
  Array found = frames.back().arrays.lookup(value);
  return found.value ? found
                     : b.refuse("uses a value that is not an array there").giving(b.standIn());
}

Arrays Importer::arrays(ValueRange values) {
  return llvm::map_to_vector<2>(values, [&](Value value) { return array(value); });
}

Scalar Importer::scalar(Value value) {
  Scalar found = frames.back().scalars.lookup(value);
  if (!found.value)
    found = array(value)();
  // An array holds an `index` as i64.
  return getElementTypeOrSelf(value).isIndex() ? found.to(b.getIndexType()) : found;
}

Scalars Importer::scalars(ValueRange values) {
  return llvm::map_to_vector<4>(values, [&](Value value) { return scalar(value); });
}

Array Importer::conform(Array actual, Type declared) {
  Type element = carrierOf(getElementTypeOrSelf(declared));
  if (isa<IntegerType, FloatType, ComplexType>(element) ? element != actual.element()
                                                        : isa<VectorType>(element))
    b.refuse("has elements of {0} where {1} is declared", actual.element(), declared);
  if (auto ranked = dyn_cast<RankedTensorType>(declared)) {
    if (actual.rank() != ranked.getRank())
      b.refuse("has rank {0} where {1} is declared", actual.rank(), declared);
    auto expected = [&](Scalar size, int64_t extent) {
      return ShapedType::isStatic(extent) ? b.index(extent) : size;
    };
    b.requireShape(actual.shape(), zipWith(expected, actual.shape(), ranked.getShape()));
  }
  return actual;
}

Combiner Importer::combiner(Region &region) {
  return [this, &region](Index x, Index y) { return evaluate(region, joined(x, y)); };
}

Scalar Importer::scalarConstant(Attribute value) {
  value = widenConstant(value);
  if (auto elements = dyn_cast_or_null<DenseElementsAttr>(value); elements && elements.size() == 1)
    value = elements.getValues<Attribute>()[0];
  if (auto pair = dyn_cast_or_null<ArrayAttr>(value); pair && pair.size() == 2)
    return complex(scalarConstant(pair[0]), scalarConstant(pair[1]));
  if (auto number = dyn_cast_or_null<mlir::complex::NumberAttr>(value)) {
    Type part = realType(number.getType());
    return complex(b.constant(b.getFloatAttr(part, number.getReal())),
                   b.constant(b.getFloatAttr(part, number.getImag())));
  }
  if (!isa_and_nonnull<IntegerAttr, FloatAttr>(value))
    return b.refuse("needs one number here").giving(b.index(0));
  return b.constant(cast<TypedAttr>(value));
}

Array Importer::constant(Attribute value) {
  if (!isa_and_nonnull<ElementsAttr>(value))
    return b.splat(scalarConstant(value));
  auto type = cast<ElementsAttr>(value).getShapedType();
  if (!isa<RankedTensorType>(type) || !realType(type.getElementType()).isIntOrIndexOrFloat())
    return b.refuse("is not supported on {0}", type).giving(b.standIn());
  if (auto resource = dyn_cast<DenseResourceElementsAttr>(value)) {
    bool isSplat;
    if (resource.getData().empty() ||
        !DenseElementsAttr::isValidRawBuffer(type, resource.getData(), isSplat))
      return b.refuse("names a resource that the file does not hold").giving(b.standIn());
    value = DenseElementsAttr::getFromRawBuffer(type, resource.getData());
  }
  if (!isa<DenseElementsAttr>(value))
    return b.refuse("needs dense elements").giving(b.standIn());
  return b.dense(cast<DenseElementsAttr>(widenConstant(value)));
}

template <typename Rule>
static const Rule *ruleFor(const llvm::StringMap<Rule> &rules, Operation *op) {
  for (StringRef key : {op->getName().getStringRef(), op->getName().getDialectNamespace()})
    if (auto found = rules.find(key); found != rules.end())
      return &found->second;
  return nullptr;
}

/// Gives each result the value that it would have in its own type, if that is a narrow one.
static Scalars applyRule(const ScalarRule &rule, const Source &op, ArrayRef<Scalar> operands) {
  StringRef name = op.op->getName().stripDialect();
  auto hasNarrow = [](TypeRange types) {
    return llvm::any_of(types, [](Type type) { return isNarrow(getElementTypeOrSelf(type)); });
  };
  if ((name.starts_with("shift_right") || name == "popcnt" || name == "count_leading_zeros" ||
       name == "bitcast_convert" || name == "next_after" || name == "mulhi") &&
      (hasNarrow(op.op->getOperandTypes()) || hasNarrow(op.op->getResultTypes())))
    op.b.refuse("is not supported on so few bits; convert to a wider type first");
  if (op.b.hasRefused)
    return {};
  if (!hasNarrow(op.op->getResultTypes()))
    return rule(op, operands);
  Scalars results = name == "convert" ? Scalars(operands) : rule(op, operands);
  for (auto [result, type] : llvm::zip(results, op.op->getResultTypes()))
    result = decode(encode(result, getElementTypeOrSelf(type)), getElementTypeOrSelf(type));
  return results;
}

/// Whether an op on arrays makes numbers that its operands do not hold.
static bool computes(Operation *op) {
  StringRef name = op->getName().stripDialect();
  return name.contains("dot") || name.ends_with("conv") || name == "convolution" ||
         name.contains("iota") || name.starts_with("reduce") ||
         (name.starts_with("broadcast_") && name != "broadcast_in_dim");
}

Arrays Importer::elementwise(const Source &op, const ScalarRule &rule) {
  // A condition or a bound may be one scalar for all elements.
  Arrays operands = op.operands();
  Arrays shaped = llvm::filter_to_vector<2>(operands, [](const Array &x) { return x.rank() > 0; });
  return b.generate(shaped.empty() ? Scalars() : b.commonShape(shaped), [&](Index i) {
    Scalars elements;
    for (auto [x, type] : llvm::zip(operands, op.op->getOperandTypes())) {
      elements.push_back(x.rank() ? x(i) : x());
      if (getElementTypeOrSelf(type).isIndex())
        elements.back() = elements.back().to(b.getIndexType());
    }
    return applyRule(rule, op, elements);
  });
}

void Importer::import(Operation *op) {
  Visit visit(*this, op);
  Source source{op, *this, b};
  // In an unverified region, a value may be used before it is made.
  Arrays results = source.operands();
  if (b.hasRefused)
    return;
  Operation *last = b.getBlock()->empty() ? nullptr : &b.getBlock()->back();
  if (const Rule *rule = ruleFor(rules.onArrays, op))
    results = (*rule)(source);
  else if (const ScalarRule *scalarRule = ruleFor(rules.onScalars, op))
    results = elementwise(source, *scalarRule);
  else if (const auto *formula = ruleFor(rules.inFormulas, op))
    results = b.generate({}, [&](Index) { return (*formula)(source); });
  else
    b.refuse("is not supported in a tensor program");
  if (!b.requireCount(op->getNumResults(), results.size(), "results"))
    return;
  for (auto [value, result] : llvm::zip(op->getResults(), results)) {
    if (Type type = getElementTypeOrSelf(value); isNarrow(type) && computes(op))
      result =
          b.map(result.shape(), [&](Index i) { return decode(encode(result(i), type), type); });
    frames.back().arrays[value] = conform(result, value.getType());
  }

  if (Attribute strategy = op->getDiscardableAttr("fused.strategy"))
    for (Operation &made : llvm::reverse(*b.getBlock())) {
      if (&made == last)
        break;
      if (isa<linalg::GenericOp>(made))
        made.setDiscardableAttr("fused.strategy", strategy);
    }
}

Arrays Importer::run(Region &region, ArrayRef<Array> arguments) {
  Block *block = onlyBlock(region, arguments.size());
  if (!block)
    return {};
  for (auto [value, argument] : llvm::zip(block->getArguments(), arguments))
    frames.back().arrays[value] = conform(argument, value.getType());
  for (Operation &op : llvm::drop_end(*block))
    import(&op);
  Visit visit(*this, &block->back());
  if (block->back().getNumResults() || block->back().getNumRegions())
    b.refuse("cannot end a region");
  Arrays results = arrays(block->back().getOperands());
  // What a branch or a loop has made is gone after it.
  for (Operation &op : *block)
    for (Value result : op.getResults())
      frames.back().arrays.erase(result);
  return results;
}

void Importer::evaluate(Operation *op) {
  Visit visit(*this, op);
  Source source{op, *this, b};
  Scalars results;
  if (b.hasRefused)
    return;
  if (const auto *rule = ruleFor(rules.inFormulas, op))
    results = (*rule)(source);
  else if (const ScalarRule *scalarRule = ruleFor(rules.onScalars, op))
    results = applyRule(*scalarRule, source, scalars(op->getOperands()));
  else
    b.refuse("is not supported in a region that computes one element");
  b.requireCount(op->getNumResults(), results.size(), "results");
  for (auto [value, result] : llvm::zip(op->getResults(), results))
    bind(value, result);
}

void Importer::forget(Block &block) {
  for (Operation &op : block)
    for (Value result : op.getResults())
      frames.back().scalars.erase(result);
}

Scalar Importer::demand(Value value, Block &block) {
  SetVector<Operation *> needed;
  auto need = [&](Value operand) {
    Operation *op = operand.getDefiningOp();
    if (op && op->getBlock() == &block && !frames.back().scalars.contains(operand))
      needed.insert(op);
  };
  need(value);
  for (size_t i = 0; i < needed.size(); ++i)
    needed[i]->walk([&](Operation *op) { llvm::for_each(op->getOperands(), need); });
  for (Operation &op : block)
    if (needed.contains(&op))
      evaluate(&op);
  return scalar(value);
}

Scalars Importer::evaluate(Region &region, ArrayRef<Scalar> arguments) {
  Block *block = onlyBlock(region, arguments.size());
  if (!block)
    return {};
  // StableHLO lets a combiner take wider elements than its operands have.
  for (auto [value, argument] : llvm::zip(block->getArguments(), arguments))
    bind(value, argument.to(carrierOf(getElementTypeOrSelf(value))));
  for (Operation &op : llvm::drop_end(*block))
    evaluate(&op);
  Scalars results = scalars(block->back().getOperands());
  forget(*block);
  return results;
}

} // namespace heddle::frontend
