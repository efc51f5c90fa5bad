/* Uses a library as a framework would, and exits with 0 if all is as it should be. The library
 * computes y = softmax(x) @ c and z = x + 1, where c is a constant whose rows are 0, 1, ..., 7. */
#include "model.h"

#include <math.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define EXPECT(condition)                                                                          \
  ((condition) ? (void)0 : (fprintf(stderr, "line %d: %s\n", __LINE__, #condition), exit(1)))

enum { Width = 8, MostRows = 20, NumThreads = 8 };

typedef struct {
  int numCalls, callToFail, numLive;
  char message[256];
} Host;

static HeddleDevice *device;

static void *allocate(void *user, size_t bytes, size_t alignment, void *stream) {
  Host *host = user;
  void *memory = NULL;
  if (++host->numCalls == host->callToFail || posix_memalign(&memory, alignment, bytes))
    return NULL;
  ++host->numLive;
  return memory;
}

static void release(void *user, void *address, void *stream) {
  --((Host *)user)->numLive;
  free(address);
}

static void keepMessage(void *user, HeddleStatus status, const char *message) {
  snprintf(((Host *)user)->message, sizeof((Host *)user)->message, "%s", message);
}

static HeddleContext contextOf(Host *host) {
  HeddleContext context = {HEDDLE_ABI_VERSION, NULL, keepMessage, host, allocate, release};
  return context;
}

typedef struct {
  float data[3][MostRows * Width] __attribute__((aligned(16)));
  int64_t shapes[3][2];
  DLTensor x, y, z;
} Tensors;

static void prepare(Tensors *t, int rows) {
  for (int i = 0; i < rows * Width; ++i)
    t->data[0][i] = (float)(i % 5), t->data[1][i] = t->data[2][i] = NAN;
  t->shapes[0][0] = rows, t->shapes[0][1] = Width;
  t->x = (DLTensor){t->data[0], {kDLCPU, 0}, 2, {kDLFloat, 32, 1}, t->shapes[0]};
  t->y = (DLTensor){.ndim = 2, .shape = t->shapes[1]};
  t->z = (DLTensor){.ndim = 2, .shape = t->shapes[2]};
}

static void expectRight(const Tensors *t, int rows) {
  EXPECT(t->y.shape[0] == rows && t->y.shape[1] == Width && t->z.dtype.bits == 32);
  for (int i = 0; i < rows * Width; ++i) {
    EXPECT(fabsf(((float *)t->y.data)[i] - (float)(i % Width)) < 1e-4F);
    EXPECT(((float *)t->z.data)[i] == t->data[0][i] + 1);
  }
}

static HeddleStatus callAndCheck(const HeddleContext *context, HeddleProgram *program, int rows) {
  Tensors t;
  prepare(&t, rows);
  HeddleStatus status = model_main(context, program, &t.x, &t.y, &t.z);
  if (status) {
    EXPECT(!t.y.data && !t.z.data);
    return status;
  }
  expectRight(&t, rows);
  EXPECT(!heddleReleaseResult(context, device, &t.y) &&
         !heddleReleaseResult(context, device, &t.z));
  return HeddleOk;
}

static void failEachAllocation(void) {
  for (int failing = 1;; ++failing) {
    Host host = {.callToFail = failing};
    HeddleContext context = contextOf(&host);
    HeddleProgram *program = NULL;
    HeddleStatus status = model_load(&context, device, &program);
    if (!status)
      status = callAndCheck(&context, program, 5);
    heddleUnloadProgram(program);
    EXPECT(host.numLive == 0);
    if (host.numCalls < failing) {
      /* The constant, a temporary and two results. */
      EXPECT(status == HeddleOk && host.numCalls >= 4);
      return;
    }
    EXPECT(status == HeddleRefused && strstr(host.message, "the allocator could not give"));
  }
}

static void ownAllTheMemory(HeddleProgram *program) {
  Host host = {0};
  HeddleContext context = contextOf(&host);
  Tensors t;
  prepare(&t, 7);
  t.x.data = NULL;
  EXPECT(!model_main_query(&context, program, &t.x, &t.y, &t.z, &context.workspaceBytes));
  EXPECT(context.workspaceBytes > 0);
  EXPECT(!posix_memalign(&context.workspace, 16, context.workspaceBytes));
  t.x.data = t.data[0], t.y.data = t.data[1], t.z.data = t.data[2];
  EXPECT(!model_main(&context, program, &t.x, &t.y, &t.z));
  expectRight(&t, 7);
  EXPECT(host.numCalls == 0);

  --context.workspaceBytes;
  EXPECT(model_main(&context, program, &t.x, &t.y, &t.z) && strstr(host.message, "the workspace"));
  free(context.workspace);
}

static void misuse(HeddleProgram *program) {
  Host host = {0};
  HeddleContext context = contextOf(&host);
  Tensors t;
#define REFUSED(change, status, text)                                                              \
  prepare(&t, 4), (change);                                                                        \
  EXPECT(model_main(&context, program, &t.x, &t.y, &t.z) == (status));                             \
  EXPECT(strstr(host.message, text) && host.numLive == 0)
  REFUSED(t.x.shape[1] = 7, HeddleFault, "the shape ?x8, but has 4x7");
  REFUSED(t.x.shape[0] = 0, HeddleFault, "Expected value >= 1");
  REFUSED(t.x.dtype.code = kDLInt, HeddleRefused, "elements of f32, but has i32");
  REFUSED(t.x.byte_offset = 4, HeddleRefused, "aligned to 16 bytes");
  REFUSED(t.x.strides = t.x.shape, HeddleRefused, "contiguous");
  REFUSED(t.x.device.device_type = kDLCUDA, HeddleRefused, "another device");
  REFUSED(t.z.ndim = 1, HeddleWrongUsage, "needs room");
  REFUSED(t.z = t.x, HeddleRefused, "result 1 overlaps argument 0");

  EXPECT(heddleLoadLibrary(&context, device, HEDDLE_ABI_VERSION + 1, "", 0, &program));
  EXPECT(strstr(host.message, "of Heddle's ABI"));
}

static void *callRepeatedly(void *program) {
  Host host = {0};
  HeddleContext context = contextOf(&host);
  for (int rows = 1; rows < MostRows; rows += 3)
    EXPECT(!callAndCheck(&context, program, rows));
  return NULL;
}

int main(void) {
  HeddleContext context = HEDDLE_CONTEXT_INIT;
  HeddleProgram *program = NULL;
  pthread_t threads[NumThreads];
  EXPECT(!heddleOpenSimulator(&context, 0, &device) && !model_load(&context, device, &program));
  for (int i = 0; i < NumThreads; ++i)
    EXPECT(!pthread_create(&threads[i], NULL, callRepeatedly, program));
  for (int i = 0; i < NumThreads; ++i)
    pthread_join(threads[i], NULL);
  failEachAllocation();
  ownAllTheMemory(program);
  misuse(program);
  heddleUnloadProgram(program);
  heddleCloseDevice(device);
  return 0;
}
