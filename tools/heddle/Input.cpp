#include "tools/heddle/Input.h"

#include "host/Files.h"
#include "simulator/Limits.h"

#include <bit>
#include <charconv>
#include <cmath>
#include <complex>
#include <random>
#include <sstream>
#include <variant>

using heddle::host::refuse;
using heddle::host::ScalarType;
using heddle::runtime::Parameter;

namespace heddle::cli {
namespace {

using Number = std::variant<host::WideInteger, double>;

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
    return host::WideInteger{text == "true"};
  if (text.starts_with('+'))
    text.remove_prefix(1);
  if (std::optional integer = parseWhole<int64_t>(text))
    return host::WideInteger{*integer};
  if (std::optional integer = parseWhole<uint64_t>(text))
    return host::WideInteger{*integer};
  return parseWhole<double>(text);
}

std::optional<uint64_t> encode(const ScalarType &type, const Number &number) {
  const auto *integer = std::get_if<host::WideInteger>(&number);
  return integer ? type.fromInteger(*integer) : type.fromFloat(std::get<double>(number));
}

bool numpyLacks(const ScalarType &type) {
  return type.kind == ScalarType::Float && (type.bytes == 1 || type.name == "bf16");
}

/// The type that a file's dtype means by itself.
const ScalarType *naturalType(const Array &array) {
  if (array.kind == 'V')
    return nullptr;
  if (array.kind == 'c')
    return host::findScalarType(array.elementBytes == 8 ? "complex<f32>" : "complex<f64>");
  // Of the types that ml_dtypes adds to NumPy, this one alone calls itself a float.
  if (array.kind == 'f' && array.elementBytes == 1)
    return host::findScalarType("f8E5M2");
  return host::findScalarType(array.kind == 'b' ? "i1"
                                                : (array.kind == 'f' ? "f" : "i") +
                                                      std::to_string(8 * array.elementBytes));
}

std::string typeName(const Array &array, const ScalarType *element) {
  if (!element)
    return array.dtype();
  bool isUnsigned = array.kind == 'u' && element->kind == ScalarType::Integer;
  return (isUnsigned ? "u" : "") + std::string(element->name);
}

class InputReader {
public:
  InputReader(const std::string &text, const Parameter &parameter, size_t index)
      : text(text), parameter(parameter), index(index) {}

  Input read() const {
    bool takesArray = parameter.kind != Parameter::Scalar;
    bool takesNumber = !takesArray || parameter.kind == Parameter::ScalarOrPointer;
    if (std::optional<Number> number = parseNumber(text)) {
      if (parameter.kind == Parameter::ShapedArray && parameter.shape.empty())
        return generate(parameter.type + "=" + text);
      if (!takesNumber)
        mismatch("an array");
      std::optional<uint64_t> bits = encode(host::scalarTypeOf(parameter), *number);
      if (!bits)
        mismatch("a number that fits " + parameter.type);
      return {*bits};
    }
    if (!takesArray)
      mismatch("a number of type " + parameter.type);

    const ScalarType *wanted =
        takesNumber || parameter.type.empty() ? nullptr : &host::scalarTypeOf(parameter);
    bool isRecipe = text.find('=') != std::string::npos && !text.ends_with(".npy");
    Input input = isRecipe ? generate(text) : load(wanted);
    if (wanted && input.element != wanted)
      mismatch("an array of " + parameter.type, ", an array of " +
                                                    typeName(input.array.value(), input.element) +
                                                    (isRecipe ? "" : "; convert it with astype"));
    return input;
  }

private:
  [[noreturn]] void mismatch(const std::string &expected, const std::string &detail = {}) const {
    refuse(parameter.location, "argument " + std::to_string(index) + " must be " + expected +
                                   ", but --input is '" + text + "'" + detail);
  }

  Input load(const ScalarType *wanted) const {
    Array array =
        fromNpy(host::readFile(text, parameter.location, arrayLimit()), text, parameter.location);
    bool standsIn = wanted && numpyLacks(*wanted) && wanted->bytes == array.elementBytes &&
                    (array.kind == 'V' || array.kind == 'u');
    const ScalarType *element = standsIn ? wanted : naturalType(array);
    return {0, std::move(array), element};
  }

  /// Reads `128x64xf16=random`, or with a number for every element.
  Input generate(std::string_view recipe) const {
    std::string_view type = recipe.substr(0, recipe.find('='));
    std::string_view fill = recipe.substr(type.size() + 1);
    std::vector<int64_t> shape;
    while (std::optional extent = parseWhole<int64_t>(type.substr(0, type.find('x')))) {
      if (*extent < 0 || type.find('x') == std::string::npos)
        break;
      shape.push_back(*extent);
      type.remove_prefix(type.find('x') + 1);
    }
    const ScalarType *element = host::findScalarType(type.substr(type.starts_with("ui")));
    if (!element || element->kind == ScalarType::Bits)
      mismatch("a .npy file, or of the form 128x64xf16=random");

    Array array = *typedArray(type, *element).array;
    array.shape = shape;
    std::optional<size_t> bytes = dataBytes(array.shape, array.elementBytes);
    if (!bytes || *bytes > arrayLimit())
      mismatch("an array that fits in memory, of at most " + std::to_string(arrayLimit()) +
               " bytes");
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
    return {0, std::move(array), element};
  }

  /// The standard fixes what its engines yield but not its distributions, so none is used.
  void fillAtRandom(Array &array, const ScalarType &element) const {
    std::mt19937_64 engine(index);
    auto round = [&](uint64_t draw) {
      double value = double(draw >> 11) * 0x1p-52 - 1;
      return element.name == "f32" ? std::bit_cast<uint32_t>(float(value))
                                   : element.fromFloat(value).value_or(0);
    };
    // Rounding to a narrow type is slow. Most ranges of draws round to one value, as both ends do.
    constexpr unsigned rangeBits = 46;
    std::vector<uint16_t> ends;
    for (uint64_t range = 0; element.kind == ScalarType::Float && element.bytes <= 2 &&
                             array.size() > 1 << 20 && range >> (64 - rangeBits) == 0;
         ++range)
      ends.push_back(round(range << rangeBits));
    for (size_t i = 0, size = array.numbers(); i < size; ++i) {
      uint64_t draw = engine(), range = draw >> rangeBits;
      if (element.kind != ScalarType::Float)
        array.setBits(i, array.kind == 'i' ? draw % 3 - 1 : draw % 2);
      else if (range + 1 < ends.size() && ends[range] == ends[range + 1])
        array.setBits(i, ends[range]);
      else
        array.setBits(i, round(draw));
    }
  }

  const std::string &text;
  const Parameter &parameter;
  size_t index;
};

double valueAt(const Array &array, const ScalarType *element, size_t index) {
  uint64_t bits = array.bitsAt(index);
  if (element && element->part().kind == ScalarType::Float)
    return element->part().toFloat(bits);
  if (array.kind != 'i')
    return static_cast<double>(bits);
  uint32_t unused = 64 - 8 * array.elementBytes;
  return static_cast<double>(static_cast<int64_t>(bits << unused) >> unused);
}

} // namespace

Input typedArray(std::string_view name, const ScalarType &element) {
  Array array{.elementBytes = element.bytes};
  if (element.kind == ScalarType::Complex)
    array.kind = 'c';
  else if (element.kind == ScalarType::Float)
    array.kind = numpyLacks(element) ? 'V' : 'f';
  else
    array.kind = element.kind == ScalarType::Boolean ? 'b' : name.starts_with('u') ? 'u' : 'i';
  return {0, std::move(array), &element};
}

Input readInput(const std::string &text, const Parameter &parameter, size_t index) {
  return InputReader(text, parameter, index).read();
}

std::string summarize(const Array &array, const ScalarType *element) {
  std::ostringstream line;
  for (int64_t extent : array.shape)
    line << extent << 'x';
  line << typeName(array, element);
  if (array.size() == 0)
    return line.str();

  double least = NAN, most = NAN, sum = 0;
  size_t numNans = 0;
  bool isComplex = array.kind == 'c';
  for (size_t i = 0; i < array.size(); ++i) {
    double value = isComplex ? std::abs(std::complex(valueAt(array, element, 2 * i),
                                                     valueAt(array, element, 2 * i + 1)))
                             : valueAt(array, element, i);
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
    line << (i == 0 ? "  [" : " ") << valueAt(array, element, isComplex ? 2 * i : i);
    if (isComplex)
      line << std::showpos << valueAt(array, element, 2 * i + 1) << std::noshowpos << 'j';
  }
  line << (array.size() > numShown ? " ...]" : "]");
  return line.str();
}

std::vector<Input> readInputs(const runtime::Function &function,
                              const std::vector<std::string> &texts) {
  if (texts.size() != function.parameters.size())
    host::refuse(function.location, "'" + function.name + "' needs one --input for each of its " +
                                        std::to_string(function.parameters.size()) +
                                        " parameters, but got " + std::to_string(texts.size()));
  std::vector<Input> inputs;
  inputs.reserve(texts.size());
  for (size_t i = 0; i < texts.size(); ++i)
    inputs.push_back(readInput(texts[i], function.parameters[i], i));
  return inputs;
}

std::vector<runtime::Argument> argumentsOf(std::vector<Input> &inputs) {
  std::vector<runtime::Argument> arguments;
  for (Input &input : inputs) {
    if (!input.array) {
      arguments.push_back({input.bits});
      continue;
    }
    auto address = reinterpret_cast<uint64_t>(input.array->data.data());
    arguments.push_back(
        {address, input.array->shape, address, input.array->data.size(), /*needsCopy=*/true});
  }
  return arguments;
}

} // namespace heddle::cli
