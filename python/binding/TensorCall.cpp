// Calls of tensor programs. heddle/_program.py brings each kind of array to DLPack and back.
#include "python/binding/Calls.h"
#include "python/binding/Kernel.h"

#include <algorithm>
#include <nanobind/ndarray.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

namespace nb = nanobind;
using heddle::runtime::Parameter;

namespace heddle::python {
namespace {

using Array = nb::ndarray<nb::ro>;

/// `type` names the elements, if DLPack's code for them is not to be believed.
runtime::Argument bindArray(const Kernel &kernel, size_t index, const Array &array,
                            const std::string &type) {
  const Parameter &parameter = kernel.function->parameters[index];
  std::string name = "argument " + std::to_string(index);
  bool onHost = array.device_type() == nb::device::cpu::value;
  if (!onHost && (array.device_type() != kernel.device->dlpackType() ||
                  array.device_id() != kernel.device->ordinal()))
    host::check(onAnotherDevice(parameter, name, *kernel.device));
  runtime::ArrayView view{reinterpret_cast<uint64_t>(array.data()),
                          type.empty()
                              ? runtime::findElementType(array.dtype().code, array.dtype().bits)
                              : runtime::findElementType(type),
                          {array.shape_ptr(), array.ndim()},
                          array.stride_ptr()};
  uint64_t bytes = 0;
  host::check(measure(view, parameter, name, bytes));
  return {view.address, view.shape, view.address, bytes, onHost};
}

/// An estimate is made at real sizes, and reads few of the elements. The simulator works in the
/// host's memory, so an array needs no copy if no launch writes it and it is aligned as on a GPU.
void leaveInPlace(const runtime::Function &function, std::span<runtime::Argument> arguments) {
  std::vector places = function.stepsOf<runtime::step::PlaceResult>();
  for (int32_t i = 0; i < std::ssize(arguments); ++i)
    if (std::ranges::count(places, i, &runtime::step::PlaceResult::over) == 0 &&
        arguments[i].value % runtime::Arena::spacing == 0)
      arguments[i].needsCopy = false;
}

/// On the host, an array of bytes with its shape. On a GPU, an `OnGpu`.
template <typename OnGpu>
nb::object wrap(const Kernel &kernel, const Parameter &declared, runtime::Result &result,
                void *stream, const nb::list &arguments) {
  if (result.needsCopy) {
    void *data = result.onHost.data();
    nb::capsule owner = ownerThat([bytes = std::move(result.onHost)] {});
    return nb::make_tuple(nb::ndarray<nb::numpy, uint8_t>(data, {result.bytes}, owner),
                          result.shape);
  }
  // A result that the call did not allocate lies in a donated argument.
  nb::object owner = arguments;
  if (result.allocated)
    owner = ownerThat([device = kernel.device, stream, address = result.address] {
      (void)device->releaseOn(stream, address);
    });
  const runtime::ElementType &element = *runtime::findElementType(declared.type);
  std::vector<size_t> shape(result.shape.begin(), result.shape.end());
  return nb::cast(OnGpu(reinterpret_cast<void *>(result.address), shape.size(), shape.data(), owner,
                        nullptr, {uint8_t(element.inDlpack), element.bits, 1},
                        kernel.device->dlpackType(), kernel.device->ordinal()));
}

/// `held` keeps the arguments alive.
template <typename OnGpu>
nb::list resultsOf(const Kernel &kernel, std::span<runtime::Argument> arguments,
                   const nb::list &held, uintptr_t stream, bool onHost) {
  const runtime::Function &function = *kernel.function;
  for (const Parameter &declared : function.results)
    host::check(checkElementType(declared));

  std::vector<runtime::Result> results(function.results.size(), {.needsCopy = onHost});
  runtime::Call call{
      .arguments = arguments, .stream = reinterpret_cast<void *>(stream), .results = results};
  host::Checks checks = kernel.prepare();
  if (checks.estimator && kernel.device->ordinal() < 0)
    leaveInPlace(function, arguments);
  kernel.run(checks, call);
  nb::list wrapped;
  for (size_t i = 0; i < results.size(); ++i)
    wrapped.append(wrap<OnGpu>(kernel, function.results[i], results[i], call.stream, held));
  return wrapped;
}

/// Each value is a number, or a pair of an array and the name of its type. Results stay on the GPU
/// if any argument is there.
nb::list callOnTensors(const Kernel &kernel, const nb::list &values, uintptr_t stream,
                       bool wait) try {
  const runtime::Function &function = *kernel.function;
  std::vector<Array> arrays;
  std::vector<runtime::Argument> arguments;
  nb::list held;
  bool onHost = true;
  for (nb::handle value : values) {
    size_t index = arguments.size();
    if (index >= function.parameters.size() || !nb::isinstance<nb::tuple>(value)) {
      arguments.push_back(kernel.convert(index, value));
      continue;
    }
    // The array owns the shape that the argument points to.
    arrays.push_back(nb::cast<Array>(value[0]));
    held.append(ownerThat([array = arrays.back()] {}));
    arguments.push_back(bindArray(kernel, index, arrays.back(), nb::cast<std::string>(value[1])));
    onHost &= arguments.back().needsCopy;
  }
  nb::list wrapped = resultsOf<nb::ndarray<nb::array_api>>(kernel, arguments, held, stream, onHost);
  if (wait && !onHost)
    host::check(kernel.device->synchronize(reinterpret_cast<void *>(stream)));
  return wrapped;
} catch (const host::Failure &failure) {
  throw LaunchFailure(failure);
}

/// The usual call from PyTorch, with no Python on the way: every argument is a dense, aligned
/// tensor on the program's GPU.
struct TorchCall {
  /// The results, or None for any other call.
  nb::object operator()(const Kernel &kernel, const nb::list &tensors) const try {
    static const Name dtype("dtype"), getDevice("get_device"), isContiguous("is_contiguous"),
        isNegated("is_neg"), shape("shape"), numBytes("nbytes");
    if (tensors.size() != dtypes.size())
      return nb::none();
    nb::int_ ordinal(kernel.device->ordinal());
    std::vector<std::vector<int64_t>> shapes(dtypes.size());
    std::vector<runtime::Argument> arguments;
    for (size_t i = 0; i < dtypes.size(); ++i) {
      nb::object tensor = tensors[i];
      if (std::ranges::none_of(classes, [&](nb::handle each) { return tensor.type().is(each); }) ||
          !get(tensor, dtype).is(dtypes[i]) || !callMethod(tensor, getDevice).equal(ordinal) ||
          !callMethod(tensor, isContiguous).is(Py_True) ||
          callMethod(tensor, isNegated).is(Py_True))
        return nb::none();
      uint64_t address = addressOf(tensor);
      if (address % runtime::arrayAlignment != 0)
        return nb::none();
      shapes[i] = nb::cast<std::vector<int64_t>>(get(tensor, shape));
      arguments.push_back({address, shapes[i], address, nb::cast<uint64_t>(get(tensor, numBytes))});
    }
    uintptr_t stream = toAddress(inPython([&] { return findStream(ordinal); }));
    nb::list results;
    for (nb::handle capsule : resultsOf<nb::ndarray<>>(kernel, arguments, tensors, stream, false))
      results.append(inPython([&] { return fromCapsule(capsule); }));
    return std::move(results);
  } catch (const host::Failure &failure) {
    throw LaunchFailure(failure);
  }

  std::vector<nb::object> classes;
  /// PyTorch's, for each parameter.
  std::vector<nb::object> dtypes;
  nb::object findStream, fromCapsule;
};

/// For each, the name of its type, and whether it is an array.
std::vector<std::pair<std::string, bool>> describe(std::span<const Parameter> parameters) {
  std::vector<std::pair<std::string, bool>> described;
  for (const Parameter &parameter : parameters)
    described.emplace_back(parameter.type, parameter.kind != Parameter::Scalar);
  return described;
}

} // namespace

void bindTensorCalls(nb::module_ &module, nb::class_<Kernel> &kernel) {
  nb::class_<TorchCall>(module, "TorchCall")
      .def(nb::init<std::vector<nb::object>, std::vector<nb::object>, nb::object, nb::object>())
      .def("__call__", &TorchCall::operator());
  kernel.def("call", callOnTensors)
      .def_prop_ro("parameters",
                   [](const Kernel &self) { return describe(self.function->parameters); })
      .def_prop_ro("results", [](const Kernel &self) { return describe(self.function->results); });
}

} // namespace heddle::python
