/* A libcuda.so.1 with one H100 that does nothing, so that only the host's work takes time. */
#include <stdint.h>

#define IDLE(name)                                                                                 \
  int name(void) { return 0; }
/* clang-format off */
IDLE(cuInit) IDLE(cuDriverGetVersion)
IDLE(cuDeviceGetName) IDLE(cuDevicePrimaryCtxRetain) IDLE(cuDevicePrimaryCtxRelease_v2)
IDLE(cuCtxGetDevice) IDLE(cuCtxPushCurrent_v2) IDLE(cuCtxPopCurrent_v2)
IDLE(cuModuleUnload) IDLE(cuModuleGetFunction) IDLE(cuFuncSetAttribute)
IDLE(cuLaunchKernel) IDLE(cuMemFree_v2) IDLE(cuMemAllocFromPoolAsync)
IDLE(cuMemPoolCreate) IDLE(cuMemPoolSetAttribute) IDLE(cuMemPoolDestroy)
IDLE(cuMemFreeAsync) IDLE(cuMemcpyHtoDAsync_v2) IDLE(cuMemcpyDtoHAsync_v2)
IDLE(cuMemcpyDtoDAsync_v2) IDLE(cuMemsetD8Async) IDLE(cuStreamSynchronize)
IDLE(cuTensorMapEncodeTiled) IDLE(cuLaunchCooperativeKernel)
/* Only stock Triton uses these. */
IDLE(cuCtxSetCurrent) IDLE(cuCtxGetLimit) IDLE(cuCtxSetLimit) IDLE(cuFuncSetCacheConfig)
IDLE(cuLaunchKernelEx) IDLE(cuPointerGetAttributes) IDLE(cuStreamIsCapturing)

int cuDeviceGetAttribute(int *value, int attribute) {
  /* clang-format on */
  enum { Multiprocessors = 16, CapabilityMajor = 75, MostSharedBytes = 97 };
  *value = attribute == CapabilityMajor   ? 9
           : attribute == Multiprocessors ? 132
           : attribute == MostSharedBytes ? 232448
                                          : 0;
  return 0;
}

int cuGetErrorName(int error, const char **text) {
  *text = "no such device";
  return 0;
}

int cuGetErrorString(int error, const char **text) { return cuGetErrorName(error, text); }

int cuDeviceGet(int *device, int ordinal) {
  enum { InvalidDevice = 101 };
  *device = 0;
  return ordinal == 0 ? 0 : InvalidDevice;
}

/* Nothing reads or writes an address, but arrays must not overlap. */
int cuMemAlloc_v2(uint64_t *address, uint64_t bytes) {
  static uint64_t next = 256;
  *address = next;
  next += (bytes + 255) / 256 * 256;
  return 0;
}

/* Asked for a kernel's threads, it must allow a block. */
int cuFuncGetAttribute(int *value, int attribute) {
  *value = attribute == 0 ? 1024 : 0;
  return 0;
}

/* The one context is always current, as PyTorch's is. */
int cuCtxGetCurrent(const void **context) {
  static const char only = 0;
  *context = &only;
  return 0;
}

int cuModuleLoadData(void **module) {
  *module = module;
  return 0;
}

int cuModuleLoadDataEx(void **module) { return cuModuleLoadData(module); }

int cuPointerGetAttribute(uint64_t *value, int attribute, uint64_t address) {
  *value = address;
  return 0;
}
