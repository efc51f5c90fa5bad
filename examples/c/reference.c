#include "reference.h"

#include <math.h>
#include <stdlib.h>

void referenceLinear(const float *x, const float *w, const float *bias, float *y, int rows,
                     int inputs, int outputs) {
  for (int i = 0; i < rows * outputs; ++i) {
    double sum = bias ? bias[i % outputs] : 0;
    for (int k = 0; k < inputs; ++k)
      sum += (double)x[i / outputs * inputs + k] * w[k * outputs + i % outputs];
    y[i] = (float)sum;
  }
}

static void layerNorm(const float *x, const float *gain, const float *bias, float *y, int rows) {
  for (; rows > 0; --rows, x += Width, y += Width) {
    double mean = 0, variance = 0;
    for (int i = 0; i < Width; ++i)
      mean += (double)x[i] / Width;
    for (int i = 0; i < Width; ++i)
      variance += (x[i] - mean) * (x[i] - mean) / Width;
    for (int i = 0; i < Width; ++i)
      y[i] = (float)((x[i] - mean) / sqrt(variance + 1e-5) * gain[i] + bias[i]);
  }
}

/* A row of `qkv` is a token's queries, keys and values. */
static void attend(const float *qkv, float *y, int length) {
  enum { Depth = Width / Heads };
  for (int i = 0; i < length * Width; ++i) {
    int token = i / Width, head = i % Width / Depth * Depth;
    double total = 0, sum = 0;
    for (int other = 0; other <= token; ++other) {
      const float *query = qkv + token * 3 * Width, *key = qkv + other * 3 * Width + Width;
      double score = 0;
      for (int d = head; d < head + Depth; ++d)
        score += (double)query[d] * key[d] / sqrt(Depth);
      total += exp(score);
      sum += exp(score) * key[Width + i % Width];
    }
    y[i] = (float)(sum / total);
  }
}

void referenceBlock(float *x, int length, float *const weights[NumWeights]) {
  float *narrow = malloc(sizeof(float) * length * Width);
  float *wide = malloc(sizeof(float) * length * 4 * Width);
  layerNorm(x, weights[0], weights[1], narrow, length);
  referenceLinear(narrow, weights[2], weights[3], wide, length, Width, 3 * Width);
  attend(wide, narrow, length);
  referenceLinear(narrow, weights[4], weights[5], wide, length, Width, Width);
  for (int i = 0; i < length * Width; ++i)
    x[i] += wide[i];

  layerNorm(x, weights[6], weights[7], narrow, length);
  referenceLinear(narrow, weights[8], weights[9], wide, length, Width, 4 * Width);
  for (int i = 0; i < length * 4 * Width; ++i) {
    double u = wide[i];
    wide[i] = (float)(u / 2 * (1 + tanh(sqrt(2 / acos(-1)) * (u + 0.044715 * u * u * u))));
  }
  referenceLinear(wide, weights[10], weights[11], narrow, length, 4 * Width, Width);
  for (int i = 0; i < length * Width; ++i)
    x[i] += narrow[i];
  free(narrow);
  free(wide);
}
