#include "compiler/frontend/arrays/Importer.h"
#include "compiler/frontend/arrays/NarrowTypes.h"

namespace heddle::frontend {

Source::Source(Operation *op, Importer &importer) : op(op), importer(importer), b(importer.b) {}

void requireCount(size_t actual, size_t expected, StringRef what) {
  if (actual != expected)
    refuse("has {0} {1}, but needs {2}", actual, what, expected);
}

void requireDims(ArrayRef<int64_t> dims, int64_t rank, StringRef what) {
  for (int64_t dim : dims)
    if (dim < 0 || dim >= rank || llvm::count(dims, dim) > 1)
      refuse("needs distinct {0} below {1}, not [{2}]", what, rank, llvm::iterator_range(dims));
}

Array Source::operator[](size_t operand) const {
  if (operand >= op->getNumOperands())
    refuse("has too few operands");
  return importer.array(op->getOperand(operand));
}

Arrays Source::operands(size_t first) const {
  if (first > op->getNumOperands())
    refuse("has too few operands");
  return importer.arrays(op->getOperands().drop_front(first));
}

Region &Source::region(size_t number) const {
  if (number >= op->getNumRegions())
    refuse("lacks a region");
  return op->getRegion(number);
}

Type Source::resultElement(size_t number) const {
  if (number >= op->getNumResults())
    refuse("has too few results");
  Type element = getElementTypeOrSelf(op->getResult(number));
  if (!realType(element).isIntOrIndexOrFloat())
    refuse("is not supported on {0}", element);
  return carrierOf(element);
}

Scalars Source::staticResultShape(size_t number) const {
  resultElement(number);
  auto type = dyn_cast<RankedTensorType>(op->getResult(number).getType());
  if (!type || !type.hasStaticShape())
    refuse("needs a result of static shape");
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

Integers Source::integers(StringRef name) const {
  Integers numbers;
  if (Attribute found = find(name); found && !flatten(found, numbers))
    refuse("needs integers for '{0}'", name);
  return numbers;
}

int64_t Source::integer(StringRef name, std::optional<int64_t> otherwise) const {
  return *sizes(name, 1, otherwise)[0].constant();
}

Scalars Source::sizes(StringRef name, size_t count, std::optional<int64_t> otherwise) const {
  Integers numbers = integers(name);
  if (numbers.empty() && otherwise)
    numbers.assign(count, *otherwise);
  requireCount(numbers.size(), count, ("values for '" + name + "'").str());
  return b.indices(numbers);
}

Integers Source::dims(StringRef name, int64_t rank) const {
  Integers numbers = integers(name);
  requireDims(numbers, rank, name);
  return numbers;
}

int64_t Source::dim(StringRef name, int64_t rank) const {
  int64_t number = integer(name);
  requireDims(number, rank, name);
  return number;
}

} // namespace heddle::frontend
