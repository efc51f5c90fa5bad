"""A matmul for CDNA 3 and 4 in Gluon: MFMAs on tiles that are loaded ahead, into LDS.

gfx950 loads them straight into padded LDS. gfx942 holds them in registers for a step, and swizzles.
"""

# A kernel cannot unpack into a list.
# ruff: noqa: RUF005

import sys

import torch
import triton
from triton.experimental import gluon
from triton.experimental.gluon import language as gl
from triton.experimental.gluon.language.amd import AMDMFMALayout, cdna3, cdna4

import heddle.triton

# Each lane loads 16 bytes of a row of 64 elements.
LOADED = gl.constexpr(gl.BlockedLayout([1, 8], [8, 8], [4, 1], order=[1, 0]))
DEPTH = gl.constexpr(64)


@gluon.jit
def rows_of(first, count, K, SIDE: gl.constexpr):
    """The offsets of a tile's first step. Rows beyond the matrix repeat earlier ones."""
    rows = (first + gl.arange(0, SIDE, gl.SliceLayout(1, LOADED))) % count
    return rows[:, None] * K + gl.arange(0, DEPTH, gl.SliceLayout(0, LOADED))[None, :]


@gluon.jit
def within(left):
    return (gl.arange(0, DEPTH, gl.SliceLayout(0, LOADED)) < left)[None, :]


@gluon.jit
def multiply(a_tile, b_tile, acc):
    x = a_tile.load(gl.DotOperandLayout(0, acc.type.layout, k_width=8))
    y = b_tile.permute([1, 0]).load(gl.DotOperandLayout(1, acc.type.layout, k_width=8))
    return cdna3.mfma(x, y, acc)


@gluon.jit
def through_registers(a, b, a_rows, b_rows, K, acc):
    SWIZZLED: gl.constexpr = gl.SwizzledSharedLayout(8, per_phase=1, max_phase=8, order=[1, 0])
    a_tile = gl.allocate_shared_memory(gl.float16, a_rows.shape, SWIZZLED)
    b_tile = gl.allocate_shared_memory(gl.float16, b_rows.shape, SWIZZLED)
    x = cdna3.buffer_load(a, a_rows, within(K), other=0.0)
    y = cdna3.buffer_load(b, b_rows, within(K), other=0.0)
    for k in range(DEPTH, K + DEPTH, DEPTH):
        a_tile.store(x)
        b_tile.store(y)
        x = cdna3.buffer_load(a + k, a_rows, within(K - k), other=0.0)
        y = cdna3.buffer_load(b + k, b_rows, within(K - k), other=0.0)
        acc = multiply(a_tile, b_tile, acc)
    return acc


@gluon.jit
def direct_to_lds(a, b, a_rows, b_rows, K, acc):
    # One instruction fills 512 adjacent elements, so that is where a gap can go.
    PADDED: gl.constexpr = gl.PaddedSharedLayout.with_identity_for(
        [[512, 16]], a_rows.shape, [1, 0]
    )
    a_ring = gl.allocate_shared_memory(gl.float16, [3] + a_rows.shape, PADDED)
    b_ring = gl.allocate_shared_memory(gl.float16, [3] + b_rows.shape, PADDED)
    for step in gl.static_range(2):
        start(a_ring, b_ring, a, b, a_rows, b_rows, K, step)
    for step in range(gl.cdiv(K, DEPTH)):
        cdna4.async_copy.wait_group(1)
        start(a_ring, b_ring, a, b, a_rows, b_rows, K, step + 2)
        acc = multiply(a_ring.index(step % 3), b_ring.index(step % 3), acc)
    cdna4.async_copy.wait_group(0)
    return acc


@gluon.jit
def start(a_ring, b_ring, a, b, a_rows, b_rows, K, step):
    k = step * DEPTH
    cdna4.async_copy.buffer_load_to_shared(a_ring.index(step % 3), a + k, a_rows, within(K - k))
    cdna4.async_copy.buffer_load_to_shared(b_ring.index(step % 3), b + k, b_rows, within(K - k))
    cdna4.async_copy.commit_group()


@gluon.jit
def matmul_kernel(a, b, c, M, N, K, SIDE: gl.constexpr, ACC: gl.constexpr):
    row, column = gl.program_id(0) * SIDE, gl.program_id(1) * SIDE
    a_rows, b_rows = rows_of(row, M, K, SIDE), rows_of(column, N, K, SIDE)
    acc = gl.zeros([SIDE, SIDE], gl.float32, ACC)
    if ACC.version == 4:
        acc = direct_to_lds(a, b, a_rows, b_rows, K, acc)
    else:
        acc = through_registers(a, b, a_rows, b_rows, K, acc)
    rows = row + gl.arange(0, SIDE, gl.SliceLayout(1, ACC))[:, None]
    columns = column + gl.arange(0, SIDE, gl.SliceLayout(0, ACC))[None, :]
    cdna3.buffer_store(acc.to(gl.float16), c, rows * N + columns, (rows < M) & (columns < N))


def linear(
    a: torch.Tensor, b: torch.Tensor, side: int = 128, instruction: int = 32
) -> torch.Tensor:
    """`a @ b.T`, of contiguous f16 matrices whose rows are multiples of 16 elements."""
    version = 4 if triton.runtime.driver.active.get_current_target().arch == "gfx950" else 3
    depth = (512 if version == 4 else 256) // instruction
    layout = AMDMFMALayout(
        version, [instruction, instruction, depth], transposed=True, warps_per_cta=[2, 2]
    )
    c = a.new_full((a.shape[0], b.shape[0]), torch.nan)
    grid = [triton.cdiv(extent, side) for extent in c.shape]
    matmul_kernel[grid](a, b, c, *c.shape, a.shape[1], side, layout)
    return c


if __name__ == "__main__":
    heddle.triton.activate(sys.argv[1] if sys.argv[1:] else "gfx942")
    device = triton.runtime.driver.active.get_active_torch_device()
    a, b = (torch.randn(rows, 336, device=device).half() for rows in (200, 272))
    torch.testing.assert_close(linear(a, b), (a.float() @ b.float().T).half(), atol=1e-3, rtol=1e-3)
    print("matches PyTorch")
