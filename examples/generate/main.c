/* generate MODEL.safetensors PIECES PROMPT COUNT
 *
 * Continues a prompt by COUNT tokens, with what gpt2.py wrote. It runs on the first GPU, or on
 * the simulator if it is compiled with USE_SIMULATOR. */
#include "gpt2.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MostPieces = 1 << 16, CacheRank = 5 };

static HeddleContext context = HEDDLE_CONTEXT_INIT;
static HeddleDevice *device;
static char pieces[MostPieces][256];

static void quit(void *user, HeddleStatus status, const char *message) {
  (void)user;
  fputs(message, stderr);
  exit((int)status);
}

static void readPieces(const char *path) {
  FILE *file = fopen(path, "rb");
  if (!file)
    quit(NULL, HeddleWrongUsage, "the pieces cannot be read\n");
  for (int i = 0, length = 0; i < MostPieces && (length = fgetc(file)) > 0; ++i)
    if (fread(pieces[i], length, 1, file) != 1)
      break;
  fclose(file);
}

/* The longest piece that the text starts with. GPT-2's own tokeniser may cut a rare word elsewhere.
 */
static int32_t takeToken(const char **text) {
  int32_t best = 0;
  size_t longest = 0;
  for (int32_t i = 0; i < MostPieces; ++i) {
    size_t length = strlen(pieces[i]);
    if (length > longest && strncmp(*text, pieces[i], length) == 0) {
      best = i;
      longest = length;
    }
  }
  *text += longest ? longest : 1;
  return best;
}

/* Memory for a tensor of 4-byte elements, which starts as zeros. */
static void allocate(DLTensor *tensor) {
  size_t bytes = 4;
  for (int i = 0; i < tensor->ndim; ++i)
    bytes *= tensor->shape[i];
  uint64_t address = 0;
  void *zeros = calloc(bytes, 1);
  heddleAllocate(&context, device, bytes, &address);
  heddleCopyIn(&context, device, address, zeros, bytes);
  heddleSynchronize(&context, device);
  free(zeros);
  tensor->data = (void *)(uintptr_t)address;
}

int main(int count, char **arguments) {
  if (count != 5)
    quit(NULL, HeddleWrongUsage, "usage: generate MODEL.safetensors PIECES PROMPT COUNT\n");
  readPieces(arguments[2]);
  context.onError = quit;
#ifdef USE_SIMULATOR
  DLDevice place = {kDLCPU, 0};
  heddleOpenSimulator(&context, 0, &device);
#else
  DLDevice place = {kDLCUDA, 0};
  heddleOpenCudaDevice(&context, 0, &device);
#endif

  HeddleProgram *program = NULL;
  HeddleWeights *weights = NULL;
  gpt2_load(&context, device, &program);
  heddleOpenWeights(&context, device, arguments[1], &weights);
  gpt2_main_bind(&context, program, weights);

  int64_t shape[CacheRank] = gpt2_main_cache_SHAPE;
  DLTensor cache = {NULL, place, CacheRank, {kDLFloat, 32, 1}, shape, NULL, 0};
  DLTensor token = {NULL, place, 0, {kDLInt, 32, 1}, NULL, NULL, 0}, position = token, next = token;
  allocate(&cache);
  allocate(&token);
  allocate(&position);
  allocate(&next);

  const char *prompt = arguments[3];
  long wanted = strtol(arguments[4], NULL, 10);
  fputs(prompt, stdout);
  for (int32_t at = 0, current = 0; wanted > 0 && at < shape[2]; ++at) {
    if (*prompt)
      current = takeToken(&prompt);
    heddleCopyIn(&context, device, (uintptr_t)token.data, &current, sizeof current);
    heddleCopyIn(&context, device, (uintptr_t)position.data, &at, sizeof at);
    gpt2_main(&context, program, &token, &position, &cache, &next, &cache);
    heddleCopyOut(&context, device, &current, (uintptr_t)next.data, sizeof current);
    heddleSynchronize(&context, device);
    if (!*prompt) {
      fputs(pieces[current], stdout);
      fflush(stdout);
      --wanted;
    }
  }
  puts("");

  heddleUnloadProgram(program);
  heddleCloseWeights(weights);
  heddleCloseDevice(device);
  return 0;
}
