// What Triton calls for each launch. heddle/triton/_launcher.py says where the arguments are.
#include "python/binding/Gil.h"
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
  /// array of the class `direct`, its own methods are enough.
  Launcher(std::vector<Leaf> leaves, nb::object locate, nb::object expand, nb::object direct,
           bool cooperative)
      : leaves(std::move(leaves)), locate(std::move(locate)), expand(std::move(expand)),
        direct(std::move(direct)), cooperative(cooperative) {}

  /// Triton's own arguments, which come before the kernel's.
  enum : uint8_t { X, Y, Z, Stream, Function, Packed, Metadata, EnterHook, ExitHook, NumFixed };

  void call(std::span<PyObject *const> given) const try {
    if (given.size() < NumFixed)
      throw nb::type_error("a launch needs a grid, a stream, a kernel, metadata and hooks");
    std::span values = given.subspan(NumFixed);
    nb::handle stream = given[Stream];
    const auto &kernel = nb::cast<const Kernel &>(nb::handle(given[Function]));
    auto extent = [&](size_t axis) {
      return narrow(nb::cast<int64_t>(nb::handle(given[axis])), "grid extent");
    };
    uintptr_t environment = fingerprintEnvironment();
    host::Checks checks = environment == quietEnvironment ? host::Checks() : kernel.prepare();
    if (!checks.observer && kernel.device->ordinal() >= 0)
      quietEnvironment = environment;
    runtime::Call call{.grid = {extent(X), extent(Y), extent(Z)},
                       .stream = stream.is_none()
                                     ? nullptr
                                     : reinterpret_cast<void *>(nb::cast<uint64_t>(stream))};
    // Checks need each array's bounds.
    bool needsBounds = checks.observer != nullptr;
    std::vector<runtime::Argument> arguments;
    arguments.reserve(kernel.function->parameters.size());
    for (const auto &[path, kind] : leaves) {
      if (path[0] >= values.size())
        break;
      nb::object value = nb::borrow(values[path[0]]);
      for (size_t index : std::span(path).subspan(1))
        value = value[index];
      append(kernel, kind, value, needsBounds, arguments);
    }
    call.arguments = arguments;
    callHook(given[EnterHook], given[Metadata]);
    kernel.run(checks, call, cooperative);
    callHook(given[ExitHook], given[Metadata]);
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
      inPython([&] { hook(metadata); });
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
        bool isPlain = value.type().is(direct);
        auto address =
            nb::cast<uint64_t>(isPlain ? plainPointer(value) : value.attr(dataPointer)());
        // One byte is enough for the runtime to ask whether the GPU can reach it.
        if (arguments.size() >= kernel.isCompared.size() || !kernel.isCompared[arguments.size()])
          return arguments.push_back({address, {}, address, address != 0});
        nb::object storage = value.attr(untypedStorage)();
        return arguments.push_back({address,
                                    {},
                                    nb::cast<uint64_t>(storage.attr(dataPointer)()),
                                    nb::cast<uint64_t>(storage.attr(numBytes)())});
      }
      if (value.is_none())
        return add(nb::int_(0));
      return nb::isinstance<nb::int_>(value) ? add(value)
                                             : add(inPython([&] { return locate(value); }));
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
      for (nb::handle each : inPython([&] { return expand(value); }))
        add(each);
    }
  }

  std::vector<Leaf> leaves;
  /// One in which a launch on a GPU was found to need no checks. Looking again takes too long.
  mutable uintptr_t quietEnvironment = 0;
  nb::object locate, expand, direct;
  bool cooperative;
  nb::object dataPointer = nb::steal(PyUnicode_InternFromString("data_ptr"));
  nb::object untypedStorage = nb::steal(PyUnicode_InternFromString("untyped_storage"));
  nb::object numBytes = nb::steal(PyUnicode_InternFromString("nbytes"));
  /// Looked up once. A subclass may have its own.
  nb::object plainPointer = nb::getattr(direct, dataPointer, nb::none());
  nb::object calls = nb::steal(PyUnicode_InternFromString("calls"));
};

/// In Python's own convention, since nanobind would first copy the arguments to a tuple.
PyObject *launch(PyObject *self, PyObject *const *arguments, Py_ssize_t count) try {
  nb::inst_ptr<Launcher>(self)->call({arguments, size_t(count)});
  Py_RETURN_NONE;
} catch (...) {
  // A function of nanobind's turns the exception into Python's.
  return PyObject_CallNoArgs(nb::cpp_function([] { throw; }).ptr());
}

PyMethodDef launchMethod = {"launch", _PyCFunction_CAST(launch), METH_FASTCALL, nullptr};

} // namespace

void bindLauncher(nb::module_ &module) {
  using namespace nb::literals;
  nb::enum_<Launcher::Kind>(module, "Kind")
      .value("POINTER", Launcher::Kind::Pointer)
      .value("INTEGER", Launcher::Kind::Integer)
      .value("BOOLEAN", Launcher::Kind::Boolean)
      .value("FLOAT", Launcher::Kind::Float)
      .value("DESCRIPTOR", Launcher::Kind::Descriptor);
  module.def("set_reachable", [](const std::vector<std::tuple<uint64_t, uint64_t>> &storages) {
    reachableMemory().clear();
    for (auto [address, bytes] : storages)
      reachableMemory().push_back({address, bytes, "an array marked as reachable", true});
  });
  nb::class_<Launcher>(module, "Launcher")
      .def(nb::init<std::vector<Launcher::Leaf>, nb::object, nb::object, nb::object, bool>(),
           "leaves"_a, "locate"_a, "expand"_a, "direct"_a.none(), "cooperative"_a)
      .def_prop_ro("launch", [](nb::handle_t<Launcher> self) {
        return nb::steal(PyCFunction_New(&launchMethod, self.ptr()));
      });
}

} // namespace heddle::python
