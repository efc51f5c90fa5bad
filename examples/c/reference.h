/* The same two computations in plain C, to check the libraries against. */
#ifndef REFERENCE_H
#define REFERENCE_H

enum { Width = 64, Heads = 4, NumWeights = 12 };

/* In place, on one sequence. The weights are in export.py's order. */
void referenceBlock(float *x, int length, float *const weights[NumWeights]);

/* y = x w + bias, where the bias may be null. */
void referenceLinear(const float *x, const float *w, const float *bias, float *y, int rows,
                     int inputs, int outputs);

#endif
