/* A libcuda.so.1 with one H100 that does nothing, so that only the host's work takes time. */
#include <stdint.h>

#define IDLE(name)                                                                                 \
  int name(void) { return 0; }
/* clang-format off */
IDLE(cuInit) IDLE(cuGetErrorName) IDLE(cuGetErrorString) IDLE(cuDriverGetVersion) IDLE(cuDeviceGet)
IDLE(cuDeviceGetName) IDLE(cuDevicePrimaryCtxRetain) IDLE(cuDevicePrimaryCtxRelease_v2)
IDLE(cuCtxGetDevice) IDLE(cuCtxPushCurrent_v2) IDLE(cuCtxPopCurrent_v2)
IDLE(cuModuleUnload) IDLE(cuModuleGetFunction) IDLE(cuFuncSetAttribute)
IDLE(cuLaunchKernel) IDLE(cuMemAlloc_v2) IDLE(cuMemFree_v2) IDLE(cuMemAllocFromPoolAsync)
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
