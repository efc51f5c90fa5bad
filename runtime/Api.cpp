#include "runtime/Program.h"
#include "runtime/cuda/CudaDevice.h"
#include "runtime/heddle.h"

#include <algorithm>

using namespace heddle::runtime;

static Device *unwrap(HeddleDevice *device) { return reinterpret_cast<Device *>(device); }

static const Program *unwrap(const HeddleProgram *program) {
  return reinterpret_cast<const Program *>(program);
}

/// The edge between C and C++: no exception passes it, and each message goes to the callback.
template <typename Body>
static HeddleStatus guarded(const HeddleContext *context, Body body) {
  // The other fields of a context from another version may mean anything.
  if (!context || context->abiVersion != HEDDLE_ABI_VERSION)
    return HeddleWrongUsage;
  auto report = [&](HeddleStatus status, const char *message) {
    if (status != HeddleOk && context->onError)
      context->onError(context->user, status, message);
    return status;
  };
  try {
    Status status = body();
    return report(static_cast<HeddleStatus>(status.code), status.message.c_str());
  } catch (const std::exception &error) {
    return report(HeddleInternalError, error.what());
  }
}

HeddleStatus heddleOpenCudaDevice(const HeddleContext *context, int ordinal,
                                  HeddleDevice **device) {
  return guarded(context, [&] {
    std::unique_ptr<Device> opened;
    Status status = openCudaDevice(ordinal, opened);
    *device = reinterpret_cast<HeddleDevice *>(opened.release());
    return status;
  });
}

void heddleCloseDevice(HeddleDevice *device) { delete unwrap(device); }

HeddleStatus heddleAllocate(const HeddleContext *context, HeddleDevice *device, uint64_t bytes,
                            uint64_t *address) {
  return guarded(context, [&] { return unwrap(device)->allocate(bytes, *address); });
}

HeddleStatus heddleRelease(const HeddleContext *context, HeddleDevice *device, uint64_t address) {
  return guarded(context, [&] { return unwrap(device)->release(address); });
}

HeddleStatus heddleCopyIn(const HeddleContext *context, HeddleDevice *device, uint64_t to,
                          const void *from, size_t bytes) {
  return guarded(context, [&] {
    return unwrap(device)->copyIn(to, {static_cast<const std::byte *>(from), bytes},
                                  context->stream);
  });
}

HeddleStatus heddleCopyOut(const HeddleContext *context, HeddleDevice *device, void *to,
                           uint64_t from, size_t bytes) {
  return guarded(context, [&] {
    return unwrap(device)->copyOut({static_cast<std::byte *>(to), bytes}, from, context->stream);
  });
}

HeddleStatus heddleSynchronize(const HeddleContext *context, HeddleDevice *device) {
  return guarded(context, [&] { return unwrap(device)->synchronize(context->stream); });
}

HeddleStatus heddleLoadProgram(const HeddleContext *context, HeddleDevice *device,
                               const void *bundle, size_t bytes, HeddleProgram **program) {
  return guarded(context, [&] {
    *program = nullptr;
    Bundle decoded;
    HEDDLE_PROPAGATE(decode({static_cast<const char *>(bundle), bytes}, decoded));
    std::unique_ptr<Program> loaded;
    Status status = Program::load(*unwrap(device), std::move(decoded), loaded);
    *program = reinterpret_cast<HeddleProgram *>(loaded.release());
    return status;
  });
}

void heddleUnloadProgram(HeddleProgram *program) { delete unwrap(program); }

HeddleStatus heddleFindFunction(const HeddleContext *context, const HeddleProgram *program,
                                const char *name, const HeddleFunction **function) {
  return guarded(context, [&] {
    const Function *found = nullptr;
    Status status = unwrap(program)->findFunction(name ? name : "", found);
    *function = reinterpret_cast<const HeddleFunction *>(found);
    return status;
  });
}

HeddleStatus heddleCall(const HeddleContext *context, const HeddleProgram *program,
                        const HeddleFunction *function, const HeddleGeometry *geometry,
                        const HeddleArgument *arguments, size_t numArguments) {
  return guarded(context, [&] {
    std::vector<Argument> converted;
    converted.reserve(numArguments);
    for (const HeddleArgument &argument : std::span(arguments, numArguments))
      converted.push_back(
          {argument.value, {argument.shape, argument.rank}, argument.value, argument.bytes});
    Call call{converted, std::to_array(geometry->grid), std::to_array(geometry->block),
              geometry->sharedBytes, context->stream};
    return unwrap(program)->call(*reinterpret_cast<const Function *>(function), call);
  });
}
