"""Long chains of products, whose operands do not all fit in shared memory at once."""

import pytest
import torch
import triton
import triton.language as tl

import heddle


@triton.jit
def there_and_back(x, out, COUNT: tl.constexpr, SIDE: tl.constexpr):
    at = tl.arange(0, SIDE)[:, None] * SIDE + tl.arange(0, SIDE)[None, :]
    tiles = ()
    for i in tl.static_range(COUNT):
        tiles += (tl.load(x + i * SIDE * SIDE + at),)
    total = tl.zeros([SIDE, SIDE], tl.float32)
    for i in tl.static_range(COUNT):
        total = tl.dot(tiles[i], tiles[COUNT - 1 - i].T, total)
    tl.store(out + at, total)


@pytest.mark.parametrize(
    ("target", "count", "side"), [("sm_86", 14, 64), ("sm_90a", 8, 128), ("gfx942", 10, 64)]
)
def test_operands_wait_in_registers_when_shared_memory_is_full(target, count, side):
    x = torch.randint(-3, 4, (count, side, side), generator=torch.manual_seed(0)).half()
    out = torch.full((side, side), torch.nan)
    with heddle.triton.activate(target, "sim"):
        there_and_back[(1,)](x, out, count, side, num_warps=8)
    assert torch.equal(out, (x.float() @ x.flip(0).float().mT).sum(0))
