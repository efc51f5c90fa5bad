#include "compiler/frontend/arrays/Importer.h"

namespace heddle::frontend {

Array Source::operator[](size_t operand) const {
  if (operand >= op->getNumOperands())
    return b.refuse("has too few operands").giving(b.standIn());
  return importer.array(op->getOperand(operand));
}

Arrays Source::operands(size_t first) const {
  if (first > op->getNumOperands())
    return b.refuse("has too few operands");
  return importer.arrays(op->getOperands().drop_front(first));
}

Region &Source::region(size_t number) const {
  if (number >= op->getNumRegions())
    b.refuse("lacks a region");
  return b.hasRefused ? importer.noRegion : op->getRegion(number);
}

Type Source::resultElement(size_t number) const {
  if (number >= op->getNumResults())
    return b.refuse("has too few results").giving(b.getF32Type());
  Type element = getElementTypeOrSelf(op->getResult(number));
  if (!realType(element).isIntOrIndexOrFloat())
    return b.refuse("is not supported on {0}", element).giving(b.getF32Type());
  return carrierOf(element);
}

RankedTensorType Source::resultType(size_t number) const {
  return number < op->getNumResults() ? dyn_cast<RankedTensorType>(op->getResultTypes()[number])
                                      : nullptr;
}

Scalars Source::staticResultShape(size_t number) const {
  resultElement(number);
  RankedTensorType type = resultType(number);
  if (!type || !type.hasStaticShape())
    return b.refuse("needs a result of static shape");
  return b.indices(type.getShape());
}

static Attribute findIn(Attribute holder, StringRef name) {
  auto dictionary = dyn_cast_or_null<DictionaryAttr>(holder);
  if (!dictionary)
    return {};
  if (Attribute found = dictionary.get(name))
    return found;
  for (NamedAttribute entry : dictionary)
    if (Attribute found = findIn(entry.getValue(), name))
      return found;
  return {};
}

Attribute findAttribute(Operation *op, StringRef name) {
  Attribute property = findIn(op->getPropertiesAsAttribute(), name);
  return property ? property : findIn(op->getRawDictionaryAttrs(), name);
}

static bool flatten(Attribute attribute, Integers &numbers) {
  auto add = [&](const APInt &bits) {
    numbers.push_back(bits.getBitWidth() == 1 ? !bits.isZero()
                                              : bits.sextOrTrunc(64).getSExtValue());
  };
  if (auto list = dyn_cast<ArrayAttr>(attribute))
    return llvm::all_of(list, [&](Attribute entry) { return flatten(entry, numbers); });
  if (auto one = dyn_cast<IntegerAttr>(attribute))
    add(one.getValue());
  else if (auto elements = dyn_cast<DenseIntElementsAttr>(attribute);
           elements && elements.size() < 256)
    llvm::for_each(elements, add);
  else if (auto array = dyn_cast<DenseI64ArrayAttr>(attribute))
    llvm::append_range(numbers, array.asArrayRef());
  else if (auto flags = dyn_cast<DenseBoolArrayAttr>(attribute))
    llvm::append_range(numbers, flags.asArrayRef());
  else
    return false;
  return true;
}

StringRef Source::text(StringRef name) const {
  auto found = get<StringAttr>(name);
  return found ? found.getValue() : "";
}

Integers Source::integers(StringRef name) const {
  Integers numbers;
  if (Attribute found = find(name); found && !flatten(found, numbers))
    b.refuse("needs integers for '{0}'", name);
  return numbers;
}

int64_t Source::integer(StringRef name, std::optional<int64_t> otherwise) const {
  return *sizes(name, 1, otherwise)[0].constant();
}

Scalars Source::sizes(StringRef name, size_t count, std::optional<int64_t> otherwise) const {
  Integers numbers = integers(name);
  if (numbers.empty() && otherwise)
    numbers.assign(count, *otherwise);
  if (!b.requireCount(numbers.size(), count, ("values for '" + name + "'").str()))
    numbers.assign(count, 1);
  return b.indices(numbers);
}

Integers Source::dims(StringRef name, int64_t rank) const {
  Integers numbers = integers(name);
  return b.requireDims(numbers, rank, name) ? numbers : Integers();
}

int64_t Source::dim(StringRef name, int64_t rank) const {
  int64_t number = integer(name);
  b.requireDims(number, rank, name);
  return number;
}

} // namespace heddle::frontend
