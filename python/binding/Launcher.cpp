#include "python/binding/Launcher.h"

#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>
#include <unistd.h>

namespace nb = nanobind;

namespace heddle::python {

uintptr_t fingerprintEnvironment() {
  // An entry with a new value has a new address.
  uintptr_t sum = 1;
  for (char **entry = environ; *entry; ++entry)
    sum += reinterpret_cast<uintptr_t>(*entry) * (2 * (entry - environ) + 1);
  return sum;
}

bool isHooked(nb::handle hook) {
  static const Name calls("calls");
  if (hook.is_none())
    return false;
  nb::object chain = nb::getattr(hook, calls, nb::none());
  return !PyList_CheckExact(chain.ptr()) || PyList_Size(chain.ptr()) != 0;
}

struct Launcher::Arguments {
  void add(nb::handle value) { all.push_back(kernel.convert(all.size(), value)); }
  void addInteger(nb::handle value) {
    add(PyLong_CheckExact(value.ptr()) ? value : own(PyNumber_Index(value.ptr())));
  }

  const Kernel &kernel;
  /// Checks need each array's bounds.
  bool needBounds;
  std::vector<runtime::Argument> all;
};

void Launcher::addPointer(nb::handle value, uint64_t address, Arguments &arguments) const {
  static const Name untypedStorage("untyped_storage"), numBytes("nbytes");
  if (value.is_none())
    return arguments.add(nb::int_(0));
  if (arguments.needBounds || direct.is_none() ||
      !PyObject_TypeCheck(value.ptr(), reinterpret_cast<PyTypeObject *>(direct.ptr())))
    return nb::isinstance<nb::int_>(value) ? arguments.add(value)
                                           : arguments.add(inPython([&] { return locate(value); }));
  address = address ? address : addressOf(value);
  const std::vector<bool> &isCompared = arguments.kernel.isCompared;
  // One byte is enough for the runtime to ask whether the GPU can reach it.
  if (arguments.all.size() >= isCompared.size() || !isCompared[arguments.all.size()])
    return arguments.all.push_back({address, {}, address, address != 0});
  nb::object storage = callMethod(value, untypedStorage);
  arguments.all.push_back(
      {address, {}, addressOf(storage), nb::cast<uint64_t>(callMethod(storage, numBytes))});
}

void Launcher::addDescriptor(nb::handle descriptor, Arguments &arguments) const {
  static const Name base("base"), padding("padding"), shape("shape"), strides("strides");
  addPointer(get(descriptor, base), 0, arguments);
  bool fillsWithNan = PyUnicode_CompareWithASCIIString(get(descriptor, padding).ptr(), "nan") == 0;
  arguments.add(nb::int_(int{fillsWithNan}));
  std::array geometry = {get(descriptor, shape), get(descriptor, strides)};
  // After the descriptor itself, Triton declares its `shape` and `strides` as parameters.
  for (int copy = 0; copy < 2; ++copy)
    for (nb::handle numbers : geometry)
      forEachItem(numbers, [&](nb::handle number) { arguments.addInteger(number); });
}

void Launcher::launch(const Kernel &kernel, const Request &request) const try {
  host::Checks checks = request.environment == quietEnvironment ? host::Checks() : kernel.prepare();
  if (!checks.observer && kernel.device->ordinal() >= 0)
    quietEnvironment = request.environment;
  runtime::Call call;
  for (size_t axis = 0; axis < 3; ++axis)
    call.grid[axis] = narrow(nb::cast<int64_t>(request.grid[axis]), "grid extent");
  if (!request.stream.is_none())
    call.stream = reinterpret_cast<void *>(toAddress(request.stream));

  Arguments arguments{kernel, checks.observer != nullptr};
  arguments.all.reserve(kernel.function->parameters.size());
  for (const auto &[path, kind] : leaves) {
    if (path[0] >= request.values.size())
      break;
    nb::object value = nb::borrow(request.values[path[0]]);
    for (size_t index : std::span(path).subspan(1))
      value = value[index];
    switch (kind) {
    case Kind::Pointer:
      addPointer(value, request.addresses.empty() ? 0 : request.addresses[path[0]], arguments);
      break;
    case Kind::Integer:
      arguments.addInteger(value);
      break;
    case Kind::Boolean:
      arguments.add(nb::int_(int{bool(nb::bool_(value))}));
      break;
    case Kind::Float:
      arguments.add(nb::float_(value));
      break;
    case Kind::Descriptor:
      addDescriptor(value, arguments);
    }
  }
  call.arguments = arguments.all;
  kernel.run(checks, call, cooperative);
} catch (const host::Failure &failure) {
  throw LaunchFailure(failure);
}

/// As Triton and Inductor call a launcher.
static PyObject *launchForTriton(PyObject *self, PyObject *const *given, Py_ssize_t count) {
  enum : uint8_t { X, Y, Z, Stream, Function, Packed, Metadata, EnterHook, ExitHook, NumFixed };
  return asPythonFunction([&] {
    if (count < NumFixed)
      throw nb::type_error("a launch needs a grid, a stream, a kernel, metadata and hooks");
    auto callHook = [&](nb::handle hook) {
      if (isHooked(hook))
        inPython([&] { hook(nb::handle(given[Metadata])); });
    };
    callHook(given[EnterHook]);
    nb::inst_ptr<Launcher>(self)->launch(nb::cast<const Kernel &>(nb::handle(given[Function])),
                                         {.grid = {given[X], given[Y], given[Z]},
                                          .stream = given[Stream],
                                          .values = {given + NumFixed, given + count},
                                          .environment = fingerprintEnvironment()});
    callHook(given[ExitHook]);
    return nb::object(nb::none());
  });
}

const Launcher *Launcher::behind(nb::handle launch) {
  return isBound(launch, asMethod(launchForTriton))
             ? nb::inst_ptr<Launcher>(PyCFunction_GetSelf(launch.ptr()))
             : nullptr;
}

void bindLauncher(nb::module_ &module) {
  using namespace nb::literals;
  static PyMethodDef launch = {"launch", asMethod(launchForTriton), METH_FASTCALL, nullptr};
  nb::enum_<Launcher::Kind>(module, "Kind")
      .value("POINTER", Launcher::Kind::Pointer)
      .value("INTEGER", Launcher::Kind::Integer)
      .value("BOOLEAN", Launcher::Kind::Boolean)
      .value("FLOAT", Launcher::Kind::Float)
      .value("DESCRIPTOR", Launcher::Kind::Descriptor);
  module.def("set_reachable",
             [](const std::vector<std::tuple<uint64_t, uint64_t, std::string>> &storages) {
               reachableMemory().clear();
               for (const auto &[address, bytes, name] : storages)
                 reachableMemory().push_back({address, bytes, name, true});
             });
  module.def("is_hooked", &isHooked, "hook"_a.none());
  nb::class_<Launcher>(module, "Launcher")
      .def(nb::init<std::vector<Launcher::Leaf>, nb::object, nb::object, bool>(), "leaves"_a,
           "locate"_a, "direct"_a.none(), "cooperative"_a)
      .def_prop_ro("launch", [](nb::handle_t<Launcher> self) {
        return own(PyCFunction_NewEx(&launch, self.ptr(), nullptr));
      });
}

} // namespace heddle::python
