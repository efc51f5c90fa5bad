#include "python/binding/Repeats.h"

#include <algorithm>
#include <utility>

namespace heddle::python {

using namespace runtime;

template <typename... Kinds>
static bool isAny(const Step &step) {
  return (std::holds_alternative<Kinds>(step) || ...);
}

bool Repeat::suits(const Function &function) {
  using namespace runtime::step;
  return function.takesGrid &&
         std::ranges::all_of(
             function.plan,
             isAny<Constant, ReadArgument, ReadGeometry, ReadKernel, Arithmetic, Select, Jump,
                   Assign, Require, EncodeTensorMap, AreApart, Note, LaunchKernel>);
}

void Repeat::watch(Call &call) {
  given.assign(call.arguments.begin(), call.arguments.end());
  grid = call.grid;
  block = call.block;
  sharedBytes = call.sharedBytes;
  launches = 0;
  call.observer = this;
}

bool Repeat::matches(const Call &call) const {
  auto same = [](const Argument &x, const Argument &y) {
    return x.value == y.value && x.storageAddress == y.storageAddress &&
           x.storageBytes == y.storageBytes;
  };
  return launches == 1 && grid == call.grid && block == call.block &&
         sharedBytes == call.sharedBytes && std::ranges::equal(given, call.arguments, same);
}

Status Repeat::launch(const CodeImage &, Module &target, std::string_view name,
                      const Launch &launch) {
  ++launches;
  module = &target;
  kernel = name;
  made = launch;
  regions.assign(launch.regions.begin(), launch.regions.end());
  auto wordsIn = [](std::span<const std::byte> operand) { return (operand.size() + 7) / 8; };
  size_t used = 0;
  for (std::span<const std::byte> operand : launch.arguments)
    used += wordsIn(operand);
  words.resize(std::exchange(used, 0));
  operands.clear();
  for (std::span<const std::byte> operand : launch.arguments) {
    std::span place = std::as_writable_bytes(std::span(words).subspan(used)).first(operand.size());
    std::ranges::copy(operand, place.begin());
    operands.push_back(place);
    used += wordsIn(operand);
  }
  made.regions = regions;
  made.arguments = operands;
  return target.launch(name, launch);
}

Status Repeat::again(void *stream) const {
  Launch launch = made;
  launch.stream = stream;
  return module->launch(kernel, launch);
}

uint8_t Repeat::placeOf(const Call &call) {
  constexpr uint64_t odd = 0x9E3779B97F4A7C15;
  uint64_t hash = call.grid[0];
  for (const Argument &argument : call.arguments)
    hash = (hash ^ argument.value) * odd;
  return hash >> 56;
}

} // namespace heddle::python
