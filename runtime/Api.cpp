// Implements heddle.h.
#include "runtime/Api.h"

#include "runtime/gpu/Open.h"

#include <algorithm>

using namespace heddle::runtime;
using Context = const HeddleContext &;

Status ContextAllocator::allocate(uint64_t bytes, uint64_t &address) {
  if (!context.allocate)
    return device.allocateOn(context.stream, bytes, address);
  address = reinterpret_cast<uint64_t>(
      context.allocate(context.user, bytes, arrayAlignment, context.stream));
  if (address == 0)
    return refusal({}, "the allocator could not give ", bytes, " bytes");
  if (address % arrayAlignment == 0)
    return {};
  HEDDLE_PROPAGATE(release(address));
  return misuse({}, "the allocator gave memory that is not aligned as asked");
}

Status ContextAllocator::release(uint64_t address) {
  if (!context.release)
    return device.releaseOn(context.stream, address);
  context.release(context.user, reinterpret_cast<void *>(address), context.stream);
  return {};
}

Status heddle::runtime::callIn(Context context, const Program &program, const Function &function,
                               Call call) {
  auto start = reinterpret_cast<uint64_t>(context.workspace);
  if (start % arrayAlignment != 0)
    return misuse({}, "the workspace must be aligned to 16 bytes");
  ContextAllocator allocator(context, program.device);
  Arena workspace(start, context.workspaceBytes);
  call.stream = context.stream;
  call.allocator = &allocator;
  call.workspace = start ? &workspace : nullptr;
  return program.call(function, call);
}

static HeddleStatus openGpu(const HeddleContext *context, decltype(openCudaDevice) open,
                            int ordinal, HeddleDevice **device) {
  return guarded(context, [&](Context) {
    std::unique_ptr<Device> opened;
    Status status = open(ordinal, opened);
    *device = reinterpret_cast<HeddleDevice *>(opened.release());
    return status;
  });
}

HeddleStatus heddleOpenCudaDevice(const HeddleContext *context, int ordinal,
                                  HeddleDevice **device) {
  return openGpu(context, openCudaDevice, ordinal, device);
}

HeddleStatus heddleOpenHipDevice(const HeddleContext *context, int ordinal, HeddleDevice **device) {
  return openGpu(context, openHipDevice, ordinal, device);
}

void heddleCloseDevice(HeddleDevice *device) { delete unwrap(device); }

HeddleStatus heddleAllocate(const HeddleContext *context, HeddleDevice *device, uint64_t bytes,
                            uint64_t *address) {
  return guarded(context, [&](Context own) {
    return own.allocate ? ContextAllocator(own, *unwrap(device)).allocate(bytes, *address)
                        : unwrap(device)->allocate(bytes, *address);
  });
}

HeddleStatus heddleRelease(const HeddleContext *context, HeddleDevice *device, uint64_t address) {
  return guarded(context, [&](Context own) {
    return own.release ? ContextAllocator(own, *unwrap(device)).release(address)
                       : unwrap(device)->release(address);
  });
}

HeddleStatus heddleCopyIn(const HeddleContext *context, HeddleDevice *device, uint64_t to,
                          const void *from, size_t bytes) {
  return guarded(context, [&](Context own) {
    return unwrap(device)->copyIn(to, {static_cast<const std::byte *>(from), bytes}, own.stream);
  });
}

HeddleStatus heddleCopyOut(const HeddleContext *context, HeddleDevice *device, void *to,
                           uint64_t from, size_t bytes) {
  return guarded(context, [&](Context own) {
    return unwrap(device)->copyOut({static_cast<std::byte *>(to), bytes}, from, own.stream);
  });
}

HeddleStatus heddleSynchronize(const HeddleContext *context, HeddleDevice *device) {
  return guarded(context, [&](Context own) { return unwrap(device)->synchronize(own.stream); });
}

HeddleStatus heddleLoadProgram(const HeddleContext *context, HeddleDevice *device,
                               const void *bundle, size_t bytes, HeddleProgram **program) {
  return guarded(context, [&](Context own) {
    *program = nullptr;
    Bundle decoded;
    HEDDLE_PROPAGATE(decode({static_cast<const char *>(bundle), bytes}, decoded));
    LoadOptions options{.stream = own.stream};
    if (own.allocate)
      options.allocator = std::make_shared<ContextAllocator>(own, *unwrap(device));
    std::unique_ptr<Program> loaded;
    Status status = Program::load(*unwrap(device), std::move(decoded), loaded, options);
    *program = reinterpret_cast<HeddleProgram *>(loaded.release());
    return status;
  });
}

void heddleUnloadProgram(HeddleProgram *program) { delete unwrap(program); }

HeddleStatus heddleFindFunction(const HeddleContext *context, const HeddleProgram *program,
                                const char *name, const HeddleFunction **function) {
  return guarded(context, [&](Context) {
    const Function *found = nullptr;
    Status status = unwrap(program)->findFunction(name ? name : "", found);
    *function = reinterpret_cast<const HeddleFunction *>(found);
    return status;
  });
}

HeddleStatus heddleCall(const HeddleContext *context, const HeddleProgram *program,
                        const HeddleFunction *function, const HeddleGeometry *geometry,
                        const HeddleArgument *arguments, size_t numArguments) {
  return guarded(context, [&](Context own) {
    const auto *called = reinterpret_cast<const Function *>(function);
    if (std::ranges::none_of(unwrap(program)->functions(),
                             [&](const Function &each) { return &each == called; }))
      return misuse({}, "the function is not one of this program's");
    std::vector<Argument> converted;
    converted.reserve(numArguments);
    for (const HeddleArgument &argument : std::span(arguments, numArguments))
      converted.push_back(
          {argument.value, {argument.shape, argument.rank}, argument.value, argument.bytes});
    return callIn(own, *unwrap(program), *called,
                  {converted, std::to_array(geometry->grid), std::to_array(geometry->block),
                   geometry->sharedBytes});
  });
}
