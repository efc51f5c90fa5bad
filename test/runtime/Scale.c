/* A C99 user of the runtime. */
#include "runtime/heddle.h"

#include <string.h>

HeddleStatus scaleThroughC(const HeddleContext *context, const void *bundle, size_t bundleBytes,
                           float *data, uint32_t count, float factor) {
  HeddleDevice *device = NULL;
  HeddleProgram *program = NULL;
  const HeddleFunction *function = NULL;
  HeddleArgument arguments[3] = {{0, count * sizeof *data}, {count}, {0}};
  HeddleGeometry geometry = {{(count + 31) / 32, 1, 1}};
  HeddleStatus status = heddleOpenCudaDevice(context, 0, &device);
  memcpy(&arguments[2].value, &factor, sizeof factor);

  if (!status)
    status = heddleLoadProgram(context, device, bundle, bundleBytes, &program);
  if (!status)
    status = heddleFindFunction(context, program, "scale", &function);
  if (!status)
    status = heddleAllocate(context, device, arguments[0].bytes, &arguments[0].value);
  if (!status)
    status = heddleCopyIn(context, device, arguments[0].value, data, arguments[0].bytes);
  if (!status)
    status = heddleCall(context, program, function, &geometry, arguments, 3);
  if (!status)
    status = heddleCopyOut(context, device, data, arguments[0].value, arguments[0].bytes);
  if (!status)
    status = heddleSynchronize(context, device);

  if (arguments[0].value) {
    HeddleStatus released = heddleRelease(context, device, arguments[0].value);
    status = status ? status : released;
  }
  heddleUnloadProgram(program);
  heddleCloseDevice(device);
  return status;
}
