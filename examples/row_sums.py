"""Two ways to sum the rows of a matrix. The profiler shows why the first is slow."""

import torch
import triton
import triton.language as tl


@triton.jit
def by_columns(x, sums, COLS: tl.constexpr, BLOCK: tl.constexpr):
    rows = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    total = tl.zeros([BLOCK], tl.float32)
    for col in range(COLS):
        total += tl.load(x + rows * COLS + col)
    tl.store(sums + rows, total)


@triton.jit
def by_tiles(x, sums, COLS: tl.constexpr, BLOCK: tl.constexpr):
    rows = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tile = tl.load(x + rows[:, None] * COLS + tl.arange(0, COLS)[None, :])
    tl.store(sums + rows, tl.sum(tile, axis=1))


device = triton.runtime.driver.active.get_active_torch_device()
x = torch.randn(512, 64, device=device)
for kernel in (by_columns, by_tiles):
    sums = torch.empty(512, device=device)
    kernel[(4,)](x, sums, COLS=64, BLOCK=128)
    torch.testing.assert_close(sums, x.sum(dim=1))
