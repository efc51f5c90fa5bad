#include "tools/heddle/Array.h"

#include "host/Failure.h"

#include <algorithm>
#include <cstring>
#include <regex>

namespace heddle::cli {

static constexpr std::string_view magic = "\x93NUMPY";

uint64_t Array::bitsAt(size_t index) const {
  uint64_t bits = 0;
  std::memcpy(&bits, &data[index * numberBytes()], numberBytes());
  return bits;
}

void Array::setBits(size_t index, uint64_t bits) {
  std::memcpy(&data[index * numberBytes()], &bits, numberBytes());
}

std::string Array::dtype() const {
  return std::string{elementBytes == 1 || kind == 'V' ? '|' : '<', kind} +
         std::to_string(elementBytes);
}

std::optional<size_t> dataBytes(const std::vector<int64_t> &shape, uint32_t elementBytes) {
  int64_t bytes = elementBytes;
  for (int64_t extent : shape)
    if (__builtin_mul_overflow(bytes, extent, &bytes))
      return std::nullopt;
  return bytes;
}

/// NumPy saves a transposed array as it lies, with the first dimension contiguous.
static Array fromFortranOrder(const Array &saved) {
  Array array = saved;
  for (size_t index = 0; index < array.size(); ++index) {
    size_t rest = index, source = 0;
    for (size_t dimension = array.shape.size(); dimension-- > 0;) {
      auto extent = static_cast<size_t>(array.shape[dimension]);
      source = source * extent + rest % extent;
      rest /= extent;
    }
    std::memcpy(&array.data[index * array.elementBytes], &saved.data[source * array.elementBytes],
                array.elementBytes);
  }
  return array;
}

Array fromNpy(std::string_view file, const std::string &path, std::string_view location) {
  auto expect = [&](bool holds, const std::string &otherwise) {
    if (!holds)
      host::refuse(location, "'", path, "' ", otherwise);
  };
  const std::string again = "; copy it again, or save it with numpy.save";

  expect(!file.starts_with("PK"), "is a .npz archive; save each array with numpy.save");
  expect(magic.starts_with(file.substr(0, magic.size())),
         "is not a .npy file; save the array with numpy.save");
  // After the magic and the version comes the header's length: 2 bytes in version 1, later 4.
  expect(file.size() >= 12, "is truncated before its header" + again);
  size_t lengthBytes = file[magic.size()] == 1 ? 2 : 4, headerBytes = 0;
  std::memcpy(&headerBytes, &file[8], lengthBytes);
  size_t dataStart = 8 + lengthBytes + headerBytes;
  // NumPy has the same limit, and a longer header would exhaust the stack of std::regex.
  expect(headerBytes <= 10000, "has a damaged header" + again);
  expect(dataStart <= file.size(), "is truncated in its header" + again);
  std::string header(file.substr(8 + lengthBytes, headerBytes));
  std::erase(header, ' ');

  static const std::regex orderField(R"('fortran_order':(True|False))"),
      shapeField(R"('shape':\(((\d{1,18},){0,64}(\d{1,18})?)\))"),
      dtypeField(R"('descr':'([<>|=])([biufV][1248]|c8|c16)')"), number(R"(\d+)");
  std::smatch dtype, order, shape;
  expect(std::regex_search(header, order, orderField) &&
             std::regex_search(header, shape, shapeField),
         "has a damaged header" + again);
  expect(std::regex_search(header, dtype, dtypeField),
         "holds something other than booleans, integers, floats or complex numbers; convert it "
         "with astype");

  Array array{dtype.str(2)[0], static_cast<uint32_t>(std::stoi(dtype.str(2).substr(1)))};
  for (std::sregex_iterator extent(shape[1].first, shape[1].second, number), end; extent != end;
       ++extent)
    array.shape.push_back(std::stoll(extent->str()));
  std::span data = std::as_bytes(std::span(file)).subspan(dataStart);
  std::optional<size_t> bytes = dataBytes(array.shape, array.elementBytes);
  expect(bytes && array.shape.size() <= 64, "has a damaged header" + again);
  expect(bytes == data.size(),
         (bytes > data.size() ? "is truncated: it has " : "is too long: it has ") +
             std::to_string(data.size()) + " bytes of data, and its shape (" + shape.str(1) +
             ") takes " + std::to_string(bytes.value_or(0)) + again);
  array.data.assign(data.begin(), data.end());

  if (dtype[1] == ">")
    for (size_t index = 0; index < array.numbers(); ++index)
      std::ranges::reverse(
          std::span(array.data).subspan(index * array.numberBytes(), array.numberBytes()));
  return order[1] == "True" ? fromFortranOrder(array) : array;
}

std::string toNpy(const Array &array) {
  std::string header = "{'descr': '" + array.dtype() + "', 'fortran_order': False, 'shape': (";
  for (int64_t extent : array.shape)
    header += std::to_string(extent) + ", ";
  header += "), }";
  // Ten bytes come before the header, and the data starts at a multiple of 64.
  header.append(63 - (10 + header.size()) % 64, ' ') += '\n';

  std::string file(magic);
  file += {1, 0, static_cast<char>(header.size()), static_cast<char>(header.size() >> 8)};
  file += header;
  return file.append(reinterpret_cast<const char *>(array.data.data()), array.data.size());
}

} // namespace heddle::cli
