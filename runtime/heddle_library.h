/* What the libraries that `heddle compile` writes are built on: calls on DLPack tensors and on raw
 * pointers. A library's own header has a typed function for each of its entries. */
#ifndef HEDDLE_LIBRARY_H
#define HEDDLE_LIBRARY_H

#include "heddle.h"

#include <dlpack/dlpack.h>

#ifdef __cplusplus
extern "C" {
#endif

/* As heddleLoadProgram, for a library that was made for this HEDDLE_ABI_VERSION. */
HeddleStatus heddleLoadLibrary(const HeddleContext *context, HeddleDevice *device,
                               uint32_t abiVersion, const void *bundle, size_t bytes,
                               HeddleProgram **program);

/* Queues the launches of the function of this name. `grid` has three extents, or is null.
 *
 * `values` has an entry for each parameter and then for each result. It points to a scalar or to a
 * pointer, or is a DLTensor: dense, row-major, and in a tensor program aligned to 16 bytes.
 *
 * A result whose `data` is set is the caller's memory, and must have the right shape. Otherwise
 * the call fills in the whole tensor, whose `shape` must have room for `ndim` extents. Its memory
 * is then from the context's allocator, unless the result is written over a donated argument. */
HeddleStatus heddleInvoke(const HeddleContext *context, const HeddleProgram *program,
                          const char *name, const uint32_t *grid, const void *const *values,
                          size_t numValues);

/* Fills in all of each result but its `data`, and says how large a workspace such a call needs,
 * unless `workspaceBytes` is null. No tensor needs any data yet, and the device does nothing. */
HeddleStatus heddleQuery(const HeddleContext *context, const HeddleProgram *program,
                         const char *name, const void *const *values, size_t numValues,
                         uint64_t *workspaceBytes);

typedef struct HeddleWeights HeddleWeights;

/* Opens a .safetensors file, or the .json index of several. A tensor goes to the device when it is
 * first bound, and programs that bind it share it. Close it after the last call that needs it. */
HeddleStatus heddleOpenWeights(const HeddleContext *context, HeddleDevice *device, const char *path,
                               HeddleWeights **weights);
void heddleCloseWeights(HeddleWeights *weights);

/* `keys` has a tensor's name, or else null, for each parameter of the function. From then on, a
 * null among a call's `values` stands for that tensor. Neither the program nor the weights may be
 * in use by another thread meanwhile. A failure leaves the earlier binding as it was. */
HeddleStatus heddleBindWeights(const HeddleContext *context, HeddleProgram *program,
                               const char *name, HeddleWeights *weights, const char *const *keys,
                               size_t numKeys);

/* Frees a result that a call allocated, in the order of the context's stream. */
HeddleStatus heddleReleaseResult(const HeddleContext *context, HeddleDevice *device,
                                 DLTensor *result);

#ifdef __cplusplus
}
#endif

#endif
