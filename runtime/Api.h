// What the files that implement the C API share.
#pragma once

#include "runtime/Program.h"
#include "runtime/heddle.h"

namespace heddle::runtime {

inline Device *unwrap(HeddleDevice *device) { return reinterpret_cast<Device *>(device); }

inline const Program *unwrap(const HeddleProgram *program) {
  return reinterpret_cast<const Program *>(program);
}

/// The edge between C and C++: no exception passes it, and each message goes to the callback.
template <typename Body>
HeddleStatus guarded(const HeddleContext *given, Body body) {
  // The other fields of a context of another version may mean anything.
  if (!given || given->abiVersion != HEDDLE_ABI_VERSION)
    return HeddleWrongUsage;
  const HeddleContext &context = *given;
  auto report = [&](HeddleStatus status, const char *message) {
    if (status != HeddleOk && context.onError)
      context.onError(context.user, status, message);
    return status;
  };
  if (!context.allocate != !context.release)
    return report(HeddleWrongUsage,
                  "error: a context needs both allocate and release, or neither\n");
  try {
    Status status = body(context);
    return report(static_cast<HeddleStatus>(status.code), status.message.c_str());
  } catch (const std::exception &error) {
    return report(HeddleInternalError, error.what());
  }
}

/// The context's allocator if it has one, and else the device's.
class ContextAllocator final : public Allocator {
public:
  ContextAllocator(const HeddleContext &context, Device &device)
      : context(context), device(device) {}
  Status allocate(uint64_t bytes, uint64_t &address) override;
  Status release(uint64_t address) override;

private:
  HeddleContext context;
  Device &device;
};

/// Makes the call with the context's stream, allocator and workspace.
Status callIn(const HeddleContext &context, const Program &program, const Function &function,
              Call call);

} // namespace heddle::runtime
