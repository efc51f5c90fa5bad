// Calls of tensor programs. heddle/_program.py brings each kind of array to DLPack and back.
#include "python/binding/Kernel.h"
#include "runtime/Elements.h"

#include <nanobind/ndarray.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

namespace nb = nanobind;
using heddle::runtime::Parameter;

namespace heddle::python {
namespace {

using Array = nb::ndarray<nb::ro>;

/// DLPack's code for the kind of GPU that runs the kernel.
int gpuKind(const Kernel &kernel) {
  return kernel.program->target().starts_with("gfx") ? nb::device::rocm::value
                                                     : nb::device::cuda::value;
}

/// `type` names the elements, if DLPack's code for them is not to be believed.
runtime::Argument bindArray(const Kernel &kernel, size_t index, const Array &array,
                            const std::string &type) {
  const Parameter &parameter = kernel.function->parameters[index];
  std::string name = "argument " + std::to_string(index);
  bool onHost = array.device_type() == nb::device::cpu::value;
  if (!onHost &&
      (array.device_type() != gpuKind(kernel) || array.device_id() != kernel.device->ordinal()))
    host::refuse(parameter.location,
                 name + " is on another device than the program (" + kernel.device->name() + ")");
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

/// A Python object whose end runs `release`.
template <typename Release>
nb::capsule ownerThat(Release release) {
  return nb::capsule(new Release(std::move(release)), [](void *held) noexcept {
    (*std::unique_ptr<Release>(static_cast<Release *>(held)))();
  });
}

/// On the host, an array of bytes with its shape. On a GPU, an object with `__dlpack__`.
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
  return nb::cast(nb::ndarray<nb::array_api>(
      reinterpret_cast<void *>(result.address), shape.size(), shape.data(), owner, nullptr,
      {element.code, element.bits, 1}, gpuKind(kernel), kernel.device->ordinal()));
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
  for (const runtime::ElementType *type = nullptr; const Parameter &declared : function.results)
    host::check(requireElementType(declared, type));

  std::vector<runtime::Result> results(function.results.size(), {.needsCopy = onHost});
  runtime::Call call{
      .arguments = arguments, .stream = reinterpret_cast<void *>(stream), .results = results};
  host::Checks checks = kernel.prepare();
  kernel.run(checks, call);
  nb::list wrapped;
  for (size_t i = 0; i < results.size(); ++i)
    wrapped.append(wrap(kernel, function.results[i], results[i], call.stream, held));
  if (wait && !onHost)
    host::check(kernel.device->synchronize(call.stream));
  return wrapped;
} catch (const host::Failure &failure) {
  throw LaunchFailure(failure);
}

/// For each, the name of its type, and whether it is an array.
std::vector<std::pair<std::string, bool>> describe(std::span<const Parameter> parameters) {
  std::vector<std::pair<std::string, bool>> described;
  for (const Parameter &parameter : parameters)
    described.emplace_back(parameter.type, parameter.kind != Parameter::Scalar);
  return described;
}

} // namespace

void bindTensorCalls(nb::class_<Kernel> &kernel) {
  kernel.def("call", callOnTensors)
      .def_prop_ro("parameters",
                   [](const Kernel &self) { return describe(self.function->parameters); })
      .def_prop_ro("results", [](const Kernel &self) { return describe(self.function->results); });
}

} // namespace heddle::python
