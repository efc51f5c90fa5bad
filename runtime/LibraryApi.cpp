// Implements heddle_library.h.
#include "runtime/Api.h"
#include "runtime/Weights.h"
#include "runtime/heddle_library.h"

#include <algorithm>
#include <cstring>
#include <utility>

using namespace heddle::runtime;
using Context = const HeddleContext &;

namespace {

DLDevice placeOf(const Program *program) {
  const Device &device = program->device;
  return {static_cast<DLDeviceType>(device.dlpackType()), std::max(device.ordinal(), 0)};
}

/// The `values` of one call, in the runtime's terms.
class Invocation {
public:
  /// A query's tensors need no data.
  Invocation(const HeddleProgram *handle, const void *const *values, size_t count, bool isQuery)
      : program(unwrap(handle)), values(values, values + count), isQuery(isQuery) {}

  Status bind(const char *name) {
    if (!program)
      return misuse({}, "the program is not loaded");
    HEDDLE_PROPAGATE(program->findFunction(name ? name : "", function));
    size_t expected = function->parameters.size() + function->results.size();
    if (auto bound = program->weights.find(function); bound != program->weights.end())
      for (size_t i = 0; i < std::min(values.size(), bound->second.size()); ++i)
        values[i] = values[i] ? values[i] : bound->second[i];
    if (values.size() != expected || std::ranges::count(values, nullptr) != 0)
      return misuse(function->location, "'", function->name, "' needs ", expected,
                    " arguments and results, none of them null; weights must be bound first");
    arguments.resize(function->parameters.size());
    results.resize(function->results.size());
    for (size_t i = 0; i < arguments.size(); ++i)
      HEDDLE_PROPAGATE(bindArgument(i));
    for (size_t i = 0; i < results.size(); ++i)
      HEDDLE_PROPAGATE(bindResult(i));
    call = {.arguments = arguments, .results = results};
    return {};
  }

  /// Describes each result that the caller left open.
  void finish() const {
    for (size_t i = 0; i < results.size(); ++i) {
      DLTensor &tensor = resultTensor(i);
      if (tensor.data && !isQuery)
        continue;
      const ElementType &element = *findElementType(function->results[i].type);
      std::ranges::copy(results[i].shape, tensor.shape);
      tensor = {isQuery ? tensor.data : reinterpret_cast<void *>(results[i].address),
                placeOf(program),
                static_cast<int>(results[i].shape.size()),
                {uint8_t(element.inDlpack), element.bits, 1},
                tensor.shape};
    }
  }

  const Program *program;
  const Function *function = nullptr;
  Call call;

private:
  DLTensor &resultTensor(size_t index) const {
    return *static_cast<DLTensor *>(const_cast<void *>(values[arguments.size() + index]));
  }

  Status bindTensor(const DLTensor &tensor, const Parameter &declared, const std::string &name,
                    Argument &argument) const {
    if (tensor.ndim < 0 || (tensor.ndim > 0 && !tensor.shape))
      return misuse(declared.location, name, " has no shape");
    uint64_t address = reinterpret_cast<uint64_t>(tensor.data) + tensor.byte_offset, bytes = 0;
    ArrayView view{address,
                   tensor.dtype.lanes == 1 ? findElementType(tensor.dtype.code, tensor.dtype.bits)
                                           : nullptr,
                   {tensor.shape, static_cast<size_t>(tensor.ndim)},
                   tensor.strides};
    HEDDLE_PROPAGATE(measure(view, declared, name, bytes));
    argument = {address, view.shape, address, isQuery ? 0 : bytes};
    if (argument.storageBytes == 0)
      return {};
    if (!tensor.data)
      return misuse(declared.location, name, " has no data");
    if (DLDevice own = placeOf(program);
        tensor.device.device_type != kDLCUDAManaged &&
        (tensor.device.device_type != own.device_type || tensor.device.device_id != own.device_id))
      return onAnotherDevice(declared, name, program->device);
    return {};
  }

  Status bindArgument(size_t index) {
    const Parameter &declared = function->parameters[index];
    Argument &argument = arguments[index];
    if (declared.hasShape())
      return bindTensor(*static_cast<const DLTensor *>(values[index]), declared,
                        "argument " + std::to_string(index), argument);
    if (declared.kind == Parameter::Scalar) {
      HEDDLE_PROPAGATE(checkElementType(declared));
      std::memcpy(&argument.value, values[index], findElementType(declared.type)->bytes());
      return {};
    }
    std::memcpy(&argument.value, values[index], sizeof(void *));
    if (argument.value != 0) {
      Region storage = program->device.storageAround(argument.value);
      argument.storageAddress = storage.address;
      argument.storageBytes = storage.bytes;
    }
    return {};
  }

  Status bindResult(size_t index) {
    const Parameter &declared = function->results[index];
    const DLTensor &tensor = resultTensor(index);
    HEDDLE_PROPAGATE(checkElementType(declared));
    if (tensor.data && !isQuery) {
      Argument given;
      HEDDLE_PROPAGATE(bindTensor(tensor, declared, concat("result ", index), given));
      results[index] = {given.value, {given.shape.begin(), given.shape.end()}};
    } else {
      results[index].mostDimensions = tensor.shape ? std::max(tensor.ndim, 0) : 0;
    }
    return {};
  }

  std::vector<const void *> values;
  bool isQuery;
  std::vector<Argument> arguments;
  std::vector<Result> results;
};

} // namespace

HeddleStatus heddleLoadLibrary(const HeddleContext *context, HeddleDevice *device,
                               uint32_t abiVersion, const void *bundle, size_t bytes,
                               HeddleProgram **program) {
  if (abiVersion == HEDDLE_ABI_VERSION)
    return heddleLoadProgram(context, device, bundle, bytes, program);
  return guarded(context, [&](Context) {
    *program = nullptr;
    return refusal({}, "the library needs version ", abiVersion,
                   " of Heddle's ABI, and this runtime has version ", HEDDLE_ABI_VERSION);
  });
}

HeddleStatus heddleInvoke(const HeddleContext *context, const HeddleProgram *program,
                          const char *name, const uint32_t *grid, const void *const *values,
                          size_t numValues) {
  return guarded(context, [&](Context own) {
    Invocation invocation(program, values, numValues, /*isQuery=*/false);
    HEDDLE_PROPAGATE(invocation.bind(name));
    if (grid)
      std::copy_n(grid, 3, invocation.call.grid.begin());
    HEDDLE_PROPAGATE(callIn(own, *invocation.program, *invocation.function, invocation.call));
    invocation.finish();
    return Status();
  });
}

HeddleStatus heddleQuery(const HeddleContext *context, const HeddleProgram *program,
                         const char *name, const void *const *values, size_t numValues,
                         uint64_t *workspaceBytes) {
  return guarded(context, [&](Context) {
    Invocation invocation(program, values, numValues, /*isQuery=*/true);
    HEDDLE_PROPAGATE(invocation.bind(name));
    Arena workspace;
    invocation.call.workspace = workspaceBytes ? &workspace : nullptr;
    HEDDLE_PROPAGATE(invocation.program->rehearse(*invocation.function, invocation.call));
    invocation.finish();
    if (workspaceBytes)
      *workspaceBytes = workspace.bytesNeeded();
    return Status();
  });
}

HeddleStatus heddleReleaseResult(const HeddleContext *context, HeddleDevice *device,
                                 DLTensor *result) {
  return guarded(context, [&](Context own) {
    auto address = reinterpret_cast<uint64_t>(std::exchange(result->data, nullptr));
    return address ? ContextAllocator(own, *unwrap(device)).release(address) : Status();
  });
}

HeddleStatus heddleOpenWeights(const HeddleContext *context, HeddleDevice *device, const char *path,
                               HeddleWeights **weights) {
  return guarded(context, [&](Context own) {
    *weights = nullptr;
    auto opened = std::make_unique<Weights>(
        *unwrap(device), std::make_unique<ContextAllocator>(own, *unwrap(device)));
    HEDDLE_PROPAGATE(opened->open(path ? path : ""));
    *weights = reinterpret_cast<HeddleWeights *>(opened.release());
    return Status();
  });
}

void heddleCloseWeights(HeddleWeights *weights) { delete reinterpret_cast<Weights *>(weights); }

HeddleStatus heddleBindWeights(const HeddleContext *context, HeddleProgram *handle,
                               const char *name, HeddleWeights *opened, const char *const *keys,
                               size_t numKeys) {
  return guarded(context, [&](Context own) {
    auto *program = reinterpret_cast<Program *>(handle);
    auto *weights = reinterpret_cast<Weights *>(opened);
    if (!program || !weights || &weights->device != &program->device)
      return misuse({}, "the program and the weights must be open on one device");
    const Function *function = nullptr;
    HEDDLE_PROPAGATE(program->findFunction(name ? name : "", function));
    if (numKeys != function->parameters.size())
      return misuse(function->location, "each parameter needs a key");
    std::vector<const void *> bound(numKeys);
    for (size_t i = 0; i < numKeys; ++i)
      if (DLTensor *tensor = nullptr; keys[i]) {
        HEDDLE_PROPAGATE(weights->load(keys[i], function->parameters[i], own.stream, tensor));
        tensor->device = placeOf(program);
        bound[i] = tensor;
      }
    program->weights[function] = bound;
    return Status();
  });
}
