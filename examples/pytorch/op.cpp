// A compiled library as a PyTorch operator, which works on PyTorch's stream and in its memory.
// CUDA tensors go to their GPU, and CPU tensors to the simulator. call_op.py builds and calls it.
#include <ATen/DLConvertor.h>
#include <c10/core/impl/VirtualGuardImpl.h>
#include <torch/library.h>

// After PyTorch, whose DLPack header is the newer one.
#include "mlp.h"

#include <map>
#include <mutex>

namespace {

/// What one call's callbacks share.
struct Caller {
  c10::Allocator *allocator;
  std::string error;
};

HeddleContext contextFor(Caller &caller, c10::Device device) {
  HeddleContext context = HEDDLE_CONTEXT_INIT;
  if (device.is_cuda())
    context.stream = c10::impl::VirtualGuardImpl(device.type()).getStream(device).native_handle();
  context.user = &caller;
  context.onError = [](void *user, HeddleStatus, const char *message) {
    static_cast<Caller *>(user)->error = message;
  };
  context.allocate = [](void *user, size_t bytes, size_t, void *) -> void * {
    try {
      return static_cast<Caller *>(user)->allocator->raw_allocate(bytes);
    } catch (const c10::Error &) {
      return nullptr;
    }
  };
  // PyTorch gives the memory only to later work on the same stream.
  context.release = [](void *user, void *address, void *) {
    static_cast<Caller *>(user)->allocator->raw_deallocate(address);
  };
  return context;
}

/// Programs stay loaded until the process ends.
const HeddleProgram *programOn(c10::Device where, const HeddleContext &context) {
  static std::mutex mutex;
  static std::map<int, HeddleProgram *> programs;
  std::scoped_lock lock(mutex);
  HeddleProgram *&program = programs[where.index()];
  HeddleDevice *device = nullptr;
  if (!program && ((where.is_cuda() ? heddleOpenCudaDevice(&context, where.index(), &device)
                                    : heddleOpenSimulator(&context, 0, &device)) ||
                   mlp_load(&context, device, &program)))
    heddleCloseDevice(device);
  return program;
}

DLTensor view(const at::Tensor &tensor) {
  DLTensor described;
  at::toDLPackNonOwning(tensor, &described);
  return described;
}

at::Tensor mlp(const at::Tensor &x, const at::Tensor &up, const at::Tensor &down) {
  c10::DeviceGuard guard(x.device());
  Caller caller{c10::GetAllocator(x.device().type())};
  HeddleContext context = contextFor(caller, x.device());
  const HeddleProgram *program = programOn(x.device(), context);
  TORCH_CHECK(program, caller.error);

  DLTensor inputs[] = {view(x), view(up), view(down)};
  int64_t shape[2];
  DLTensor result = {.ndim = 2, .shape = shape};
  TORCH_CHECK(!mlp_main_query(&context, program, inputs, inputs + 1, inputs + 2, &result, nullptr),
              caller.error);
  at::Tensor y = x.new_empty(shape);
  result = view(y);
  TORCH_CHECK(!mlp_main(&context, program, inputs, inputs + 1, inputs + 2, &result), caller.error);
  return y;
}

} // namespace

TORCH_LIBRARY(heddle_example, library) {
  library.def("mlp(Tensor x, Tensor up, Tensor down) -> Tensor");
  library.impl("mlp", c10::DispatchKey::CPU, mlp);
  library.impl("mlp", c10::DispatchKey::CUDA, mlp);
}
