"""A kernel with a race. Run it with HEDDLE_CHECK=1; docs/checking.md explains the report."""

import torch
import triton
import triton.language as tl

import heddle


@triton.jit
def column_sums(x, sums, COLS: tl.constexpr):
    cols = tl.arange(0, COLS)
    row = tl.load(x + tl.program_id(0) * COLS + cols)
    so_far = tl.load(sums + cols)
    tl.store(sums + cols, so_far + row)


heddle.triton.activate("sm_90a", "sim")
x, sums = torch.ones(8, 128), torch.zeros(128)
column_sums[(8,)](x, sums, COLS=128)
print(sums[0].item())
