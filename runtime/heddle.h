/* Heddle's runtime for C99 and later: it loads a bundle on a device, and calls its functions.
 *
 * Every function may be called from any thread, and none aborts or throws. A handle is freed by
 * its own function, after everything that was made from it, while no call is using it. */
#ifndef HEDDLE_H
#define HEDDLE_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* The runtime refuses a context or a library of any other version. */
#define HEDDLE_ABI_VERSION 2

/* The values are the exit statuses of the `heddle` command. */
typedef enum HeddleStatus {
  HeddleOk = 0,
  HeddleRefused = 1,
  HeddleWrongUsage = 2,
  HeddleFault = 3,
  HeddleInternalError = 4
} HeddleStatus;

/* What the host lends to one call. Start from HEDDLE_CONTEXT_INIT, which leaves the rest zero. */
typedef struct HeddleContext {
  uint32_t abiVersion;
  /* A CUstream. Null is the default stream. */
  void *stream;
  /* If set, gets the message of a failure before the call returns. It must not keep the text. */
  void (*onError)(void *user, HeddleStatus status, const char *message);
  /* Handed to each callback. */
  void *user;
  /* If these are set, all of the device's memory comes from them. `allocate` returns null for a
   * failure. Work on the stream may still be using the memory at its `release`, as with
   * cuMemFreeAsync. A program keeps the pair that it was loaded with, to free its constants. */
  void *(*allocate)(void *user, size_t bytes, size_t alignment, void *stream);
  void (*release)(void *user, void *address, void *stream);
  /* If set, a call's temporaries go here, and none is allocated. It is aligned to 16 bytes. */
  void *workspace;
  uint64_t workspaceBytes;
} HeddleContext;

#define HEDDLE_CONTEXT_INIT {HEDDLE_ABI_VERSION, NULL, NULL, NULL, NULL, NULL, NULL, 0}

typedef struct HeddleArgument {
  /* An array's address on the device, an integer extended to 64 bits, or the bits of a float. */
  uint64_t value;
  /* How many bytes the kernel may touch from that address on. Zero for a scalar. */
  uint64_t bytes;
  /* The extents of an array whose parameter has a shape. */
  const int64_t *shape;
  size_t rank;
} HeddleArgument;

typedef struct HeddleGeometry {
  uint32_t grid[3];
  /* Zeros leave the choice to the function. */
  uint32_t block[3];
  /* Dynamic shared memory beyond what the function asks for itself. */
  uint32_t sharedBytes;
} HeddleGeometry;

typedef struct HeddleDevice HeddleDevice;
typedef struct HeddleProgram HeddleProgram;
typedef struct HeddleFunction HeddleFunction;

/* Works in the thread's current CUDA context if that is on this GPU, else in the GPU's primary
 * context. No call changes which context is current. */
HeddleStatus heddleOpenCudaDevice(const HeddleContext *context, int ordinal, HeddleDevice **device);
/* An AMD GPU, through HIP 6 or later. No call changes which device is current. */
HeddleStatus heddleOpenHipDevice(const HeddleContext *context, int ordinal, HeddleDevice **device);
/* Runs code on the CPU, in the host's memory. With `check`, a race is a fault. This one function is
 * in the library heddle_simulator. */
HeddleStatus heddleOpenSimulator(const HeddleContext *context, int check, HeddleDevice **device);
void heddleCloseDevice(HeddleDevice *device);

HeddleStatus heddleAllocate(const HeddleContext *context, HeddleDevice *device, uint64_t bytes,
                            uint64_t *address);
HeddleStatus heddleRelease(const HeddleContext *context, HeddleDevice *device, uint64_t address);

/* Copies are queued on the stream: the host's memory is in use until heddleSynchronize. */
HeddleStatus heddleCopyIn(const HeddleContext *context, HeddleDevice *device, uint64_t to,
                          const void *from, size_t bytes);
HeddleStatus heddleCopyOut(const HeddleContext *context, HeddleDevice *device, void *to,
                           uint64_t from, size_t bytes);

/* Waits for the stream, and reports a kernel's fault. */
HeddleStatus heddleSynchronize(const HeddleContext *context, HeddleDevice *device);

/* The bundle's bytes are not needed afterwards. */
HeddleStatus heddleLoadProgram(const HeddleContext *context, HeddleDevice *device,
                               const void *bundle, size_t bytes, HeddleProgram **program);
void heddleUnloadProgram(HeddleProgram *program);

/* A null name stands for the only function, or else for `main`. The program owns the result. */
HeddleStatus heddleFindFunction(const HeddleContext *context, const HeddleProgram *program,
                                const char *name, const HeddleFunction **function);

/* Checks the arguments, and queues the launches of one of the program's functions on the stream. */
HeddleStatus heddleCall(const HeddleContext *context, const HeddleProgram *program,
                        const HeddleFunction *function, const HeddleGeometry *geometry,
                        const HeddleArgument *arguments, size_t numArguments);

#ifdef __cplusplus
}
#endif

#endif
