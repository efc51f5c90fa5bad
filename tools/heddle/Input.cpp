#include "tools/heddle/Input.h"

#include "host/Failure.h"
#include "host/process/Files.h"
#include "simulator/Limits.h"

#include <charconv>
#include <cmath>
#include <complex>
#include <random>
#include <sstream>

using heddle::host::refuse;
using heddle::runtime::ElementType;
using heddle::runtime::findElementType;
using heddle::runtime::Parameter;

namespace heddle::cli {
namespace {

using Number = std::variant<runtime::WideInteger, double>;

/// Every array is held twice: here, and in its file or on the simulator.
uint64_t arrayLimit() { return sim::memoryLimit() / 2; }

template <typename T>
std::optional<T> parseWhole(std::string_view text) {
  T value = {};
  auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  return error == std::errc() && end == text.end() ? std::optional(value) : std::nullopt;
}

std::optional<Number> parseNumber(std::string_view text) {
  if (text == "true" || text == "false")
    return runtime::WideInteger{text == "true"};
  if (text.starts_with('+'))
    text.remove_prefix(1);
  if (std::optional integer = parseWhole<int64_t>(text))
    return runtime::WideInteger{*integer};
  if (std::optional integer = parseWhole<uint64_t>(text))
    return runtime::WideInteger{*integer};
  return parseWhole<double>(text);
}

std::optional<uint64_t> encode(const ElementType &type, const Number &number) {
  const auto *integer = std::get_if<runtime::WideInteger>(&number);
  return integer ? type.fromInteger(*integer) : type.fromFloat(std::get<double>(number));
}

/// As in `Array::kind`.
char kindOf(const ElementType &type) {
  switch (type.kind) {
  case ElementType::Boolean:
    return 'b';
  case ElementType::Unsigned:
    return 'u';
  case ElementType::Complex:
    return 'c';
  case ElementType::Float:
    return type.bytes() == 1 || type.name == "bf16" ? 'V' : 'f';
  default:
    return 'i';
  }
}

/// The type that a file's dtype means by itself.
const ElementType *naturalType(const Array &array) {
  for (const ElementType &type : runtime::elementTypes())
    if (array.kind != 'V' && kindOf(type) == array.kind && type.bytes() == array.elementBytes)
      return &type;
  // Of the types that ml_dtypes adds to NumPy, this one alone calls itself a float.
  return array.kind == 'f' ? findElementType("f8E5M2") : nullptr;
}

std::string typeName(const Array &array) {
  return array.element ? std::string(array.element->name) : array.dtype();
}

struct InputReader {
  const std::string &text;
  const Parameter &parameter;
  /// It counts parameters, and seeds random data.
  size_t index;

  Input read() const {
    bool takesArray = parameter.kind != Parameter::Scalar;
    bool takesNumber = !takesArray || parameter.kind == Parameter::ScalarOrPointer;
    if (std::optional<Number> number = parseNumber(text)) {
      if (parameter.kind == Parameter::ShapedArray && parameter.shape.empty())
        return generate(parameter.type + "=" + text);
      if (!takesNumber)
        mismatch("an array");
      std::optional<uint64_t> bits = encode(host::elementOf(parameter), *number);
      if (!bits)
        mismatch("a number that fits " + parameter.type);
      return *bits;
    }
    if (!takesArray)
      mismatch("a number of type " + parameter.type);

    const ElementType *wanted =
        takesNumber || parameter.type.empty() ? nullptr : &host::elementOf(parameter);
    bool isRecipe = text.find('=') != std::string::npos && !text.ends_with(".npy");
    Array array = isRecipe ? generate(text) : load(wanted);
    if (wanted && (!array.element || array.element->signless() != wanted->signless()))
      mismatch("an array of " + parameter.type,
               ", an array of " + typeName(array) + (isRecipe ? "" : "; convert it with astype"));
    return array;
  }

  [[noreturn]] void mismatch(const std::string &expected, const std::string &detail = {}) const {
    refuse(parameter.location, "argument ", index, " must be ", expected, ", but --input is '",
           text, "'", detail);
  }

  Array load(const ElementType *wanted) const {
    Array array =
        fromNpy(host::readFile(text, parameter.location, arrayLimit()), text, parameter.location);
    bool standsIn = wanted && kindOf(*wanted) == 'V' && wanted->bytes() == array.elementBytes &&
                    (array.kind == 'V' || array.kind == 'u');
    array.element = standsIn ? wanted : naturalType(array);
    return array;
  }

  /// Reads `128x64xf16=random`, or with a number for every element.
  Array generate(std::string_view recipe) const {
    std::string_view type = recipe.substr(0, recipe.find('='));
    std::string_view fill = recipe.substr(type.size() + 1);
    std::vector<int64_t> shape;
    while (std::optional extent = parseWhole<int64_t>(type.substr(0, type.find('x')))) {
      if (*extent < 0 || type.find('x') == std::string::npos)
        break;
      shape.push_back(*extent);
      type.remove_prefix(type.find('x') + 1);
    }
    const ElementType *element = findElementType(type);
    if (!element || element->kind == ElementType::Bits)
      mismatch("a .npy file, or of the form 128x64xf16=random");

    Array array = typedArray(*element, shape);
    std::optional<size_t> bytes = dataBytes(array.shape, array.elementBytes);
    if (!bytes || *bytes > arrayLimit())
      mismatch(
          runtime::concat("an array that fits in memory, of at most ", arrayLimit(), " bytes"));
    array.data.resize(*bytes);

    if (fill == "random") {
      fillAtRandom(array, element->part());
    } else {
      std::optional<Number> number = parseNumber(fill);
      std::optional<uint64_t> bits = number ? encode(element->part(), *number) : std::nullopt;
      if (!bits)
        mismatch("filled with 'random' or a number that fits " + std::string(element->name));
      for (size_t i = 0, size = *bits != 0 ? array.size() : 0; i < size; ++i)
        array.setBits(i * (array.elementBytes / array.numberBytes()), *bits);
    }
    return array;
  }

  /// The standard fixes what its engines yield but not its distributions, so none is used.
  void fillAtRandom(Array &array, const ElementType &element) const {
    std::mt19937_64 engine(index);
    for (size_t i = 0, size = array.numbers(); i < size; ++i) {
      uint64_t draw = engine();
      if (element.kind == ElementType::Float)
        array.setBits(i, element.fromFloat(double(draw >> 11) * 0x1p-52 - 1).value_or(0));
      else
        array.setBits(i, array.kind == 'i' ? draw % 3 - 1 : draw % 2);
    }
  }
};

double valueAt(const Array &array, size_t index) {
  uint64_t bits = array.bitsAt(index);
  if (array.element && array.element->part().kind == ElementType::Float)
    return array.element->part().toFloat(bits);
  if (array.kind != 'i')
    return static_cast<double>(bits);
  uint32_t unused = 64 - 8 * array.elementBytes;
  return static_cast<double>(static_cast<int64_t>(bits << unused) >> unused);
}

} // namespace

Array typedArray(const ElementType &element, std::vector<int64_t> shape) {
  return {kindOf(element), element.bytes(), std::move(shape), {}, &element};
}

std::string summarize(const Array &array) {
  std::ostringstream line;
  for (int64_t extent : array.shape)
    line << extent << 'x';
  line << typeName(array);
  if (array.size() == 0)
    return line.str();

  double least = NAN, most = NAN, sum = 0;
  size_t numNans = 0;
  bool isComplex = array.kind == 'c';
  for (size_t i = 0; i < array.size(); ++i) {
    double value = isComplex
                       ? std::abs(std::complex(valueAt(array, 2 * i), valueAt(array, 2 * i + 1)))
                       : valueAt(array, i);
    least = std::fmin(least, value);
    most = std::fmax(most, value);
    numNans += std::isnan(value);
    sum += std::isnan(value) ? 0 : value;
  }
  if (numNans < array.size())
    line << (isComplex ? "  magnitude min " : "  min ") << least << "  max " << most << "  mean "
         << sum / static_cast<double>(array.size() - numNans);
  if (numNans != 0)
    line << "  " << numNans << " NaN";
  constexpr size_t numShown = 6;
  for (size_t i = 0; i < std::min(array.size(), numShown); ++i) {
    line << (i == 0 ? "  [" : " ") << valueAt(array, isComplex ? 2 * i : i);
    if (isComplex)
      line << std::showpos << valueAt(array, 2 * i + 1) << std::noshowpos << 'j';
  }
  line << (array.size() > numShown ? " ...]" : "]");
  return line.str();
}

std::vector<Input> readInputs(const runtime::Function &function,
                              const std::vector<std::string> &texts) {
  if (texts.size() != function.parameters.size())
    refuse(function.location, "'", function.name, "' needs one --input for each of its ",
           function.parameters.size(), " parameters, but got ", texts.size());
  std::vector<Input> inputs;
  inputs.reserve(texts.size());
  for (size_t i = 0; i < texts.size(); ++i)
    inputs.push_back(InputReader{texts[i], function.parameters[i], i}.read());
  return inputs;
}

std::vector<runtime::Argument> argumentsOf(std::vector<Input> &inputs) {
  std::vector<runtime::Argument> arguments;
  for (Input &input : inputs) {
    if (auto *array = std::get_if<Array>(&input)) {
      auto address = reinterpret_cast<uint64_t>(array->data.data());
      arguments.push_back({address, array->shape, address, array->data.size(), /*needsCopy=*/true});
    } else {
      arguments.push_back({std::get<uint64_t>(input)});
    }
  }
  return arguments;
}

} // namespace heddle::cli
