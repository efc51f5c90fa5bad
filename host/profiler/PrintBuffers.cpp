#include "host/profiler/Watcher.h"
#include "runtime/Elements.h"
#include "simulator/Buffer.h"

#include "llvm/Support/Format.h"
#include "llvm/Support/MathExtras.h"
#include "llvm/Support/raw_ostream.h"

#include <algorithm>
#include <iostream>

namespace heddle::host {

static bool isPassed(const runtime::Region &region, const runtime::Launch &launch) {
  return std::ranges::any_of(launch.arguments, [&](std::span<const std::byte> argument) {
    // A tensor map is opaque, and may stand for any of them.
    return argument.size() == sizeof(runtime::TensorMap) ||
           (argument.size() == sizeof(uint64_t) &&
            sim::readAs<uint64_t>(argument.data()) - region.address < region.bytes);
  });
}

/// Without a type, as words in hexadecimal.
static void print(llvm::raw_ostream &os, std::span<const std::byte> data,
                  const runtime::ElementType *type) {
  constexpr size_t perRow = 8, maxShownWhole = 1024, shownAtEnds = 32;
  size_t width = type ? type->bytes() : sizeof(uint32_t);
  size_t count = llvm::divideCeil(data.size(), width);
  os << count << " x " << (type ? type->name : "b32");
  for (size_t i = 0; i < count; ++i) {
    if (i == shownAtEnds && count > maxShownWhole) {
      os << "\n     ...";
      i = llvm::alignTo(count - shownAtEnds, perRow);
    }
    if (i % perRow == 0)
      os << llvm::format("\n%7zu:", i);
    uint64_t bits = 0;
    std::memcpy(&bits, &data[i * width], std::min({width, data.size() - i * width, sizeof bits}));
    if (!type)
      os << " " << llvm::format_hex(bits, 10);
    else if (type->kind == runtime::ElementType::Float)
      os << llvm::format(" %11.6g", type->toFloat(bits));
    else if (type->kind == runtime::ElementType::Unsigned)
      os << llvm::format(" %11llu", bits);
    else
      os << " "
         << llvm::format_decimal(llvm::SignExtend64(bits, 8 * std::min(width, sizeof bits)), 11);
  }
  os << "\n";
}

Status printBuffers(runtime::Device &device, std::string_view kernel,
                    const runtime::Launch &launch) {
  std::string text;
  llvm::raw_string_ostream os(text);
  for (const runtime::Region &region : launch.regions) {
    if (!isPassed(region, launch))
      continue;
    std::vector<std::byte> data(region.bytes);
    HEDDLE_PROPAGATE(device.copyOut(data, region.address, launch.stream));
    HEDDLE_PROPAGATE(device.synchronize(launch.stream));
    os << "after '" << kernel << "', " << region.name << " is ";
    print(os, data, runtime::findElementType(region.type));
  }
  std::cout << text << std::flush;
  return {};
}

} // namespace heddle::host
