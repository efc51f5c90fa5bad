#include "python/binding/Kernel.h"

#include "host/compile/Compile.h"
#include "host/launch/Placement.h"
#include "python/binding/Calls.h"

#include <algorithm>
#include <cstring>
#include <utility>

namespace nb = nanobind;
using heddle::host::refuse;
using heddle::runtime::Argument;
using heddle::runtime::Parameter;

namespace heddle::python {

static std::optional<uint64_t> encodeScalar(const runtime::ElementType &type, nb::handle value) {
  if (PyLong_CheckExact(value.ptr())) {
    int overflows = 0;
    if (int64_t number = PyLong_AsLongLongAndOverflow(value.ptr(), &overflows); !overflows)
      return type.fromInteger(number);
  }
  if (nb::isinstance<nb::float_>(value))
    return type.fromFloat(nb::cast<double>(value));
  if (nb::isinstance<nb::bytes>(value)) {
    auto bytes = nb::borrow<nb::bytes>(value);
    if (bytes.size() != type.bytes())
      return std::nullopt;
    uint64_t bits = 0;
    std::memcpy(&bits, bytes.data(), bytes.size());
    return bits;
  }
  if (int64_t number = 0; nb::try_cast(value, number))
    return type.fromInteger(number);
  if (uint64_t number = 0; nb::try_cast(value, number))
    return type.fromInteger(number);
  return std::nullopt;
}

Argument Kernel::convert(size_t index, nb::handle value) const {
  // If the count is wrong, the runtime says so.
  if (index >= scalarTypes.size())
    return {};
  const Parameter &parameter = function->parameters[index];
  auto mismatch = [&](const std::string &given) {
    bool isNumber =
        parameter.kind == Parameter::Scalar || parameter.kind == Parameter::ScalarOrPointer;
    refuse(parameter.location, "argument ", index, " must be ",
           isNumber ? parameter.type : "an array", ", but is ", given);
  };
  if (!PyLong_CheckExact(value.ptr()) && nb::isinstance<nb::tuple>(value)) {
    if (parameter.kind == Parameter::Scalar)
      mismatch("an array");
    auto memory = nb::borrow<nb::tuple>(value);
    return {.value = nb::cast<uint64_t>(memory[0]),
            .storageAddress = nb::cast<uint64_t>(memory[1]),
            .storageBytes = nb::cast<uint64_t>(memory[2]),
            .needsCopy = nb::cast<bool>(memory[3])};
  }
  const runtime::ElementType *type = scalarTypes[index];
  std::optional<uint64_t> bits = type ? encodeScalar(*type, value) : std::nullopt;
  if (!bits)
    mismatch(nb::repr(value).c_str());
  return {bits.value_or(0)};
}

uint32_t narrow(int64_t value, const char *what) {
  if (!std::in_range<uint32_t>(value))
    refuse({}, value, " is no valid ", what);
  return static_cast<uint32_t>(value);
}

/// The function that this thread is calling on a GPU, unless for the first time, which is known to
/// compile. On the simulator every launch is slow.
static thread_local const runtime::Function *calledAgain = nullptr;

static host::Status announceCompilation(const std::string &variant) {
  if (!calledAgain)
    return {};
  nb::gil_scoped_acquire locked;
  try {
    fromErrors("_warn_of_stall")(calledAgain->location.c_str(), variant.c_str());
  } catch (nb::python_error &error) {
    // A filter made the warning an error, which `run` raises.
    error.restore();
    return {host::Status::Refused};
  }
  return {};
}

Kernel::Kernel(std::shared_ptr<runtime::Device> device, runtime::Bundle bundle,
               const std::string &entry, uint32_t multiprocessors)
    : device(std::move(device)),
      program(host::load(*this->device, std::move(bundle), announceCompilation)),
      multiprocessors(multiprocessors) {
  host::check(program->findFunction(entry, function));
  if (this->device->ordinal() >= 0 && Repeat::suits(*function))
    repeats.resize(Repeat::numPlaces);
  // Triton lets an integer stand for a pointer.
  for (const Parameter &parameter : function->parameters)
    scalarTypes.push_back(parameter.hasShape()                   ? nullptr
                          : parameter.kind == Parameter::Pointer ? runtime::findElementType("i64")
                                                                 : &host::elementOf(parameter));
  isCompared.resize(function->parameters.size());
  for (const auto *apart : function->stepsOf<runtime::step::AreApart>())
    isCompared[apart->first] = isCompared[apart->second] = true;
}

void Kernel::launch(std::array<int64_t, 3> grid, std::array<int64_t, 3> block, int64_t sharedBytes,
                    uintptr_t stream, const nb::list &values) const try {
  std::vector<Argument> arguments(values.size());
  if (arguments.size() == function->parameters.size())
    for (size_t i = 0; i < arguments.size(); ++i)
      arguments[i] = convert(i, values[i]);

  runtime::Call call{.arguments = arguments,
                     .sharedBytes = narrow(sharedBytes, "shared memory size"),
                     .stream = reinterpret_cast<void *>(stream)};
  for (size_t axis = 0; axis < 3; ++axis) {
    call.grid[axis] = narrow(grid[axis], "grid extent");
    call.block[axis] = narrow(block[axis], "block extent");
  }
  host::Checks checks = prepare();
  run(checks, call);
} catch (const host::Failure &failure) {
  throw LaunchFailure(failure);
}

host::Checks Kernel::prepare() const {
  host::Checks checks;
  if (device->ordinal() < 0)
    checks.options.multiprocessors = host::simulatedMultiprocessors(multiprocessors);
  if ((checks.estimator = currentEstimator()))
    checks.options.multiprocessors =
        checks.estimator->multiprocessorsFor(program->code.target, checks.options.multiprocessors);
  checks.applyTo(*device);
  return checks;
}

host::Status Kernel::runOrRepeat(runtime::Call &call) const {
  auto runPlan = [&] {
    calledAgain = latest && device->ordinal() >= 0 ? function : nullptr;
    WithoutGil unlocked;
    return program->callWithCopies(*function, call);
  };
  if (repeats.empty() || call.observer || std::ranges::any_of(call.arguments, &Argument::needsCopy))
    return runPlan();
  std::shared_ptr<Repeat> &place = repeats[Repeat::placeOf(call)];
  if (std::shared_ptr<Repeat> known = place; known && known->matches(call)) {
    *call.launched = known->step;
    WithoutGil unlocked;
    return known->again(call.stream);
  }
  std::shared_ptr<Repeat> repeat =
      place.use_count() == 1 ? std::move(place) : std::make_shared<Repeat>();
  repeat->watch(call);
  host::Status status = runPlan();
  repeat->step = *call.launched;
  if (!status.failed())
    place = std::move(repeat);
  return status;
}

std::vector<runtime::Region> &reachableMemory() {
  static std::vector<runtime::Region> regions;
  return regions;
}

namespace {

/// Adds to each launch of a plan what only the caller knows.
struct Amendments : runtime::Observer {
  host::Status launch(const runtime::CodeImage &image, runtime::Module &module,
                      std::string_view kernel, const runtime::Launch &planned) override {
    std::vector regions(planned.regions.begin(), planned.regions.end());
    // Reports call an argument by its own name.
    for (const runtime::Region &region : reachable)
      if (std::ranges::none_of(planned.regions, [&](const runtime::Region &own) {
            return own.address == region.address && own.bytes == region.bytes;
          }))
        regions.push_back(region);
    runtime::Launch amended = planned;
    amended.regions = regions;
    amended.cooperative = cooperative;
    return next ? next->launch(image, module, kernel, amended) : module.launch(kernel, amended);
  }

  runtime::Observer *next = nullptr;
  std::vector<runtime::Region> reachable;
  bool cooperative = false;
};

} // namespace

void Kernel::run(host::Checks &checks, runtime::Call &call, bool cooperative) const {
  Amendments amendments;
  checks.watch(*function, call);
  amendments.next = call.observer;
  amendments.cooperative = cooperative;
  if (call.observer || device->ordinal() < 0)
    amendments.reachable = reachableMemory();
  if (cooperative || !amendments.reachable.empty())
    call.observer = &amendments;
  std::vector<const std::string *> notes;
  call.notes = &notes;
  const runtime::step::LaunchKernel *launched = nullptr;
  call.launched = &launched;
  host::Status status = runOrRepeat(call);
  latest = launched ? launched : latest;
  std::vector<std::string> warnings = checks.takeWarnings();
  if (PyErr_Occurred())
    throw nb::python_error();
  host::check(status);
  // One reason is enough. The next is reported once the user has fixed this one.
  if (!notes.empty() && said.insert(notes[0]).second)
    fromErrors("_warn_of_variant")(toBytes(*notes[0]));
  for (const std::string &warning : warnings)
    fromErrors("_warn_of_kernel")(toBytes(warning));
}

void Kernel::warm() const {
  calledAgain = nullptr;
  runtime::KernelUsage unused;
  for (const auto *launch : function->stepsOf<runtime::step::LaunchKernel>())
    host::check(program->usage(*launch, unused));
}

std::string Kernel::variant() const {
  const runtime::Image *image = latest ? &program->code.images[latest->image] : nullptr;
  return image && image->deferred ? image->name : "";
}

std::pair<uint32_t, uint32_t> Kernel::usage() const {
  std::vector launches = {latest};
  if (variant().empty()) {
    launches = function->stepsOf<runtime::step::LaunchKernel>();
    std::erase_if(launches, [&](auto *each) { return program->code.images[each->image].deferred; });
  }
  uint32_t registers = 0, localBytes = 0;
  for (const auto *launch : launches) {
    runtime::KernelUsage usage;
    host::check(program->usage(*launch, usage));
    registers = std::max(registers, usage.registers);
    localBytes = std::max(localBytes, usage.localBytes);
  }
  return {registers, localBytes};
}

} // namespace heddle::python
