/* Runs the libraries that export.py writes, on the first GPU or on the simulator. */
#include "gpt2.h"
#include "kernels.h"
#include "reference.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

static HeddleContext context = HEDDLE_CONTEXT_INIT;
static HeddleDevice *device;
static DLDevice place;

static void printError(void *user, HeddleStatus status, const char *message) {
  (void)user;
  fprintf(stderr, "status %d: %s", (int)status, message);
}

static void check(HeddleStatus status) {
  if (status != HeddleOk)
    exit((int)status);
}

static float *randomFloats(int count, float limit) {
  float *data = malloc(sizeof(float) * count);
  for (int i = 0; i < count; ++i)
    data[i] = limit * (2.0F * (float)rand() / (float)RAND_MAX - 1);
  return data;
}

static void *upload(const void *data, size_t bytes) {
  uint64_t address = 0;
  check(heddleAllocate(&context, device, bytes, &address));
  check(heddleCopyIn(&context, device, address, data, bytes));
  check(heddleSynchronize(&context, device));
  return (void *)(uintptr_t)address;
}

static void release(void *data) { check(heddleRelease(&context, device, (uintptr_t)data)); }

static DLTensor tensorOf(const float *data, size_t count, int rank, int64_t *shape) {
  DLTensor tensor = {
      upload(data, sizeof(float) * count), place, rank, {kDLFloat, 32, 1}, shape, NULL, 0};
  return tensor;
}

static void compare(const char *name, const void *onDevice, const float *expected, int count) {
  float *actual = malloc(sizeof(float) * count);
  check(heddleCopyOut(&context, device, actual, (uintptr_t)onDevice, sizeof(float) * count));
  check(heddleSynchronize(&context, device));
  for (int i = 0; i < count; ++i) {
    if (!(fabsf(actual[i] - expected[i]) <= 1e-4F)) {
      fprintf(stderr, "%s: element %d is %g, not %g\n", name, i, actual[i], expected[i]);
      exit(EXIT_FAILURE);
    }
  }
  printf("%s: %d values are right\n", name, count);
  free(actual);
}

static void runBlock(const HeddleProgram *program, int batch, int length) {
  /* A vector has no second extent. */
  int64_t shapes[NumWeights][2] = {
      {Width}, {Width}, {Width, 3 * Width}, {3 * Width}, {Width, Width},     {Width},
      {Width}, {Width}, {Width, 4 * Width}, {4 * Width}, {4 * Width, Width}, {Width}};
  float *weights[NumWeights];
  DLTensor w[NumWeights];
  for (int i = 0; i < NumWeights; ++i) {
    int rank = shapes[i][1] ? 2 : 1, count = (int)(shapes[i][0] * (rank == 2 ? shapes[i][1] : 1));
    weights[i] = randomFloats(count, rank == 2 ? 0.2F : 1);
    w[i] = tensorOf(weights[i], count, rank, shapes[i]);
  }
  int count = batch * length * Width;
  int64_t shape[3] = {batch, length, Width}, resultShape[3];
  float *tokens = randomFloats(count, 1);
  DLTensor x = tensorOf(tokens, count, 3, shape);

  /* With no data, the result is the library's to allocate. */
  DLTensor y = {.ndim = 3, .shape = resultShape};
  check(gpt2_main(&context, program, &x, w, w + 1, w + 2, w + 3, w + 4, w + 5, w + 6, w + 7, w + 8,
                  w + 9, w + 10, w + 11, &y));

  for (int i = 0; i < batch; ++i)
    referenceBlock(tokens + i * length * Width, length, weights);
  compare("GPT-2 block", y.data, tokens, count);
  check(heddleReleaseResult(&context, device, &y));
  release(x.data);
  free(tokens);
  for (int i = 0; i < NumWeights; ++i) {
    release(w[i].data);
    free(weights[i]);
  }
}

/* Fills `values` with numbers that are exact as halves, which is how the device gets them. */
static void *uploadHalves(float *values, int count) {
  uint16_t *bits = malloc(sizeof(uint16_t) * count);
  for (int i = 0; i < count; ++i) {
    int negative = rand() % 2, eighths = rand() % 8;
    values[i] = (negative ? -1.0F : 1.0F) * (1 + (float)eighths / 8);
    bits[i] = (uint16_t)(negative << 15 | 15 << 10 | eighths << 7);
  }
  void *data = upload(bits, sizeof(uint16_t) * count);
  free(bits);
  return data;
}

static void runMatmul(const HeddleProgram *program, int m, int n, int k) {
  float *left = malloc(sizeof(float) * m * k), *right = malloc(sizeof(float) * k * n);
  float *product = randomFloats(m * n, 1);
  void *a = uploadHalves(left, m * k), *b = uploadHalves(right, k * n);
  float *c = upload(product, sizeof(float) * m * n);

  check(kernels_matmul(&context, program, a, b, c, m, n, k));

  referenceLinear(left, right, NULL, product, m, k, n);
  compare("matmul", c, product, m * n);
  release(a), release(b), release(c);
  free(left), free(right), free(product);
}

int main(void) {
  HeddleProgram *gpt2 = NULL, *kernels = NULL;
  context.onError = printError;
#ifdef USE_SIMULATOR
  place.device_type = kDLCPU;
  check(heddleOpenSimulator(&context, 1, &device));
#elif defined(USE_HIP)
  place.device_type = kDLROCM;
  check(heddleOpenHipDevice(&context, 0, &device));
#else
  place.device_type = kDLCUDA;
  check(heddleOpenCudaDevice(&context, 0, &device));
#endif
  check(gpt2_load(&context, device, &gpt2));
  check(kernels_load(&context, device, &kernels));

  runBlock(gpt2, 2, 16);
  runBlock(gpt2, 1, 37);
  runMatmul(kernels, 128, 80, 192);
  runMatmul(kernels, 70, 33, 101);

  heddleUnloadProgram(gpt2);
  heddleUnloadProgram(kernels);
  heddleCloseDevice(device);
  return 0;
}
