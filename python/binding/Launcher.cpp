// What Triton calls for each launch. heddle/triton/_launcher.py says where the arguments are.
#include "python/binding/Kernel.h"

#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>
#include <unistd.h>

namespace nb = nanobind;

namespace heddle::python {
namespace {

/// Changes when a variable is set or removed, since each entry then has a new address.
uintptr_t fingerprintEnvironment() {
  uintptr_t sum = 1;
  for (char **entry = environ; *entry; ++entry)
    sum = sum * 31 + reinterpret_cast<uintptr_t>(*entry);
  return sum;
}

class Launcher {
public:
  enum class Kind : uint8_t { Pointer, Integer, Boolean, Float, Descriptor };
  /// Where a value is among the arguments (an index, then one more for each tuple around it).
  using Leaf = std::tuple<std::vector<size_t>, Kind>;

  /// `locate` turns an array into a `Memory`, and `expand` a descriptor into its arguments. For an
  /// array of the class `direct`, its `data_ptr()` is enough.
  Launcher(std::vector<Leaf> leaves, nb::object locate, nb::object expand, nb::object direct)
      : leaves(std::move(leaves)), locate(std::move(locate)), expand(std::move(expand)),
        direct(std::move(direct)) {}

  void call(int64_t x, int64_t y, int64_t z, nb::handle stream, const Kernel &kernel, nb::handle,
            nb::handle metadata, nb::handle enterHook, nb::handle exitHook,
            const nb::args &values) const try {
    uintptr_t environment = fingerprintEnvironment();
    host::Checks checks = environment == quietEnvironment ? host::Checks() : kernel.prepare();
    if (!checks.observer && kernel.device->ordinal() >= 0)
      quietEnvironment = environment;
    runtime::Call call{
        .grid = {narrow(x, "grid extent"), narrow(y, "grid extent"), narrow(z, "grid extent")},
        .stream =
            stream.is_none() ? nullptr : reinterpret_cast<void *>(nb::cast<uint64_t>(stream))};
    // Checks need each array's bounds.
    bool needsBounds = checks.observer != nullptr;
    std::vector<runtime::Argument> arguments;
    arguments.reserve(kernel.function->parameters.size());
    for (const auto &[path, kind] : leaves) {
      if (path[0] >= values.size())
        break;
      nb::object value = values[path[0]];
      for (size_t index : std::span(path).subspan(1))
        value = value[index];
      append(kernel, kind, value, needsBounds, arguments);
    }
    call.arguments = arguments;
    callHook(enterHook, metadata);
    kernel.run(checks, call);
    callHook(exitHook, metadata);
  } catch (const host::Failure &failure) {
    throw LaunchFailure(failure);
  }

private:
  /// Triton's chain of hooks is slow to call even when it is empty.
  void callHook(nb::handle hook, nb::handle metadata) const {
    if (hook.is_none())
      return;
    nb::object chain = nb::getattr(hook, calls, nb::none());
    if (!PyList_CheckExact(chain.ptr()) || PyList_GET_SIZE(chain.ptr()) != 0)
      hook(metadata);
  }

  void append(const Kernel &kernel, Kind kind, nb::handle value, bool needsBounds,
              std::vector<runtime::Argument> &arguments) const {
    auto add = [&](nb::handle each) {
      arguments.push_back(kernel.convert(arguments.size(), each));
    };
    switch (kind) {
    case Kind::Pointer:
      if (!needsBounds && !direct.is_none() &&
          PyObject_TypeCheck(value.ptr(), reinterpret_cast<PyTypeObject *>(direct.ptr()))) {
        // One byte is enough for the runtime to ask whether the GPU can reach it.
        auto address = nb::cast<uint64_t>(value.attr(dataPointer)());
        return arguments.push_back({address, {}, address, address != 0});
      }
      if (value.is_none())
        return add(nb::int_(0));
      return nb::isinstance<nb::int_>(value) ? add(value) : add(locate(value));
    case Kind::Integer: {
      if (PyLong_CheckExact(value.ptr()))
        return add(value);
      nb::object integer = nb::steal(PyNumber_Index(value.ptr()));
      if (!integer.is_valid())
        throw nb::python_error();
      return add(integer);
    }
    case Kind::Boolean:
      return add(nb::int_(int{bool(nb::bool_(value))}));
    case Kind::Float:
      return add(nb::float_(value));
    case Kind::Descriptor:
      for (nb::handle each : expand(value))
        add(each);
    }
  }

  std::vector<Leaf> leaves;
  /// One in which a launch on a GPU was found to need no checks. Looking again takes too long.
  mutable uintptr_t quietEnvironment = 0;
  nb::object locate, expand, direct;
  nb::object dataPointer = nb::steal(PyUnicode_InternFromString("data_ptr"));
  nb::object calls = nb::steal(PyUnicode_InternFromString("calls"));
};

} // namespace

void bindLauncher(nb::module_ &module) {
  using namespace nb::literals;
  nb::enum_<Launcher::Kind>(module, "Kind")
      .value("POINTER", Launcher::Kind::Pointer)
      .value("INTEGER", Launcher::Kind::Integer)
      .value("BOOLEAN", Launcher::Kind::Boolean)
      .value("FLOAT", Launcher::Kind::Float)
      .value("DESCRIPTOR", Launcher::Kind::Descriptor);
  nb::class_<Launcher>(module, "Launcher")
      .def(nb::init<std::vector<Launcher::Leaf>, nb::object, nb::object, nb::object>(), "leaves"_a,
           "locate"_a, "expand"_a, "direct"_a.none())
      .def("launch", &Launcher::call, "x"_a, "y"_a, "z"_a, "stream"_a.none(), "kernel"_a,
           "packed"_a.none(), "metadata"_a.none(), "enter_hook"_a.none(), "exit_hook"_a.none(),
           "values"_a);
}

} // namespace heddle::python
