// What heddle.jax needs of the PJRT plug-in.
#include "compiler/driver/Compiler.h"
#include "host/pjrt/Plugin.h"
#include "python/binding/Calls.h"
#include "python/binding/Kernel.h"

#include <nanobind/ndarray.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

namespace nb = nanobind;
using heddle::host::Status;

namespace heddle::python {
namespace {

/// What Python raises becomes the failure of the execution, which jaxlib raises in turn.
template <typename Code>
Status withGil(Code code) {
  return inPython([&]() -> Status {
    nb::gil_scoped_acquire locked;
    try {
      code();
      return {};
    } catch (nb::python_error &error) {
      Status status{Status::Fault, error.what()};
      if (error.matches(PyExc_KeyboardInterrupt) && isMainThread())
        error.restore();
      return status;
    }
  });
}

bool raisesInterrupt() {
  if (!isMainThread())
    return false;
  nb::gil_scoped_acquire locked;
  bool isInterrupt = PyErr_Occurred() && PyErr_ExceptionMatches(PyExc_KeyboardInterrupt);
  PyErr_Clear();
  if (isInterrupt)
    PyErr_SetInterrupt();
  return isInterrupt;
}

std::shared_ptr<host::Estimator> findEstimator() {
  std::shared_ptr<host::Estimator> found;
  host::check(withGil([&] { found = currentEstimator(); }));
  return found;
}

Status warn(std::span<const std::string> warnings) {
  return withGil([&] {
    for (const std::string &warning : warnings)
      fromErrors("_warn_of_kernel")(toBytes(warning));
  });
}

/// `function` takes a call's number and its inputs as bytes, and gives its outputs so.
host::pjrt::Callbacks wrapCallbacks(const nb::object &function) {
  if (function.is_none())
    return {};
  // An executable may end on any thread.
  std::shared_ptr<nb::object> held(new nb::object(function), [](nb::object *own) {
    if (nb::is_alive())
      (void)withGil([&] { delete own; });
  });
  return [held](uint32_t number, std::span<const std::string> inputs,
                std::vector<std::string> &outputs) {
    return withGil([&] {
      nb::list given;
      for (const std::string &input : inputs)
        given.append(toBytes(input));
      for (nb::handle output : (*held)(number, given))
        outputs.push_back(toString(nb::borrow<nb::bytes>(output)));
    });
  };
}

} // namespace

void bindPjrt(nb::module_ &module) {
  host::pjrt::setHooks({warn, raisesInterrupt, findEstimator});
  module.def("pjrt_api", [] { return nb::capsule(host::pjrt::api(), "pjrt_c_api"); });
  module.def(
      "pjrt_stage",
      [](std::string_view description, const CompileResult &compiled, const nb::object &callbacks) {
        return host::pjrt::stage(description, compiled.code, wrapCallbacks(callbacks));
      },
      nb::arg(), nb::arg(), nb::arg().none());
  module.def("pjrt_export", [](uint64_t address, const std::vector<size_t> &shape, uint8_t typeCode,
                               uint8_t bits, int deviceKind, int deviceId) {
    nb::capsule owner = ownerThat([share = host::pjrt::share(address)] {});
    return nb::ndarray<nb::array_api>(reinterpret_cast<void *>(address), shape.size(), shape.data(),
                                      owner, nullptr, {typeCode, bits, 1}, deviceKind, deviceId);
  });
}

} // namespace heddle::python
