"""A matmul for Hopper in Gluon: a producer warp keeps TMA loads ahead of a consumer warpgroup.

Each thread block does many tiles of C, so its next tile's loads overlap the store of this one.
"""

# A kernel cannot unpack into a list.
# ruff: noqa: RUF005

import torch
import triton
from triton.experimental import gluon
from triton.experimental.gluon import language as gl
from triton.experimental.gluon.language.nvidia import hopper
from triton.experimental.gluon.language.nvidia.hopper import mbarrier, tma
from triton.experimental.gluon.nvidia.hopper import TensorDescriptor

import heddle.triton


@gluon.jit
def corner_of(tile, c):
    across = gl.cdiv(c.shape[1], c.block_shape[1])
    return tile // across * c.block_shape[0], tile % across * c.block_shape[1]


@gluon.jit
def load_tiles(a, b, c, tiles, a_ring, b_ring, full, free):
    STAGES: gl.constexpr = a_ring.shape[0]
    step = 0
    for tile in range(gl.program_id(0), tiles, gl.num_programs(0)):
        row, column = corner_of(tile, c)
        for k in range(0, a.shape[1], a.block_shape[1]):
            stage = step % STAGES
            # A new mbarrier counts as having ended a phase of parity one, so the first lap is free.
            mbarrier.wait(free.index(stage), (step // STAGES & 1) ^ 1)
            mbarrier.expect(full.index(stage), a.block_type.nbytes + b.block_type.nbytes)
            tma.async_load(a, [row, k], full.index(stage), a_ring.index(stage))
            tma.async_load(b, [k, column], full.index(stage), b_ring.index(stage))
            step += 1


@gluon.jit
def multiply_tiles(a, c, tiles, a_ring, b_ring, full, free):
    STAGES: gl.constexpr = a_ring.shape[0]
    ACC: gl.constexpr = gl.NVMMADistributedLayout(
        version=[3, 0], warps_per_cta=[gl.num_warps(), 1], instr_shape=[16, c.block_shape[1], 16]
    )
    outgoing = gl.allocate_shared_memory(c.dtype, c.block_shape, c.layout)
    step = 0
    for tile in range(gl.program_id(0), tiles, gl.num_programs(0)):
        acc = hopper.warpgroup_mma_init(gl.zeros(c.block_shape, gl.float32, ACC))
        for k in range(0, a.shape[1], a.block_shape[1]):
            stage = step % STAGES
            mbarrier.wait(full.index(stage), step // STAGES & 1)
            acc = hopper.warpgroup_mma(a_ring.index(stage), b_ring.index(stage), acc, is_async=True)
            # This MMA runs on. The one before has ended, and its stage can be filled again.
            hopper.warpgroup_mma_wait(1, deps=[a_ring])
            mbarrier.arrive(free.index((step + STAGES - 1) % STAGES), pred=k > 0)
            step += 1
        result = hopper.warpgroup_mma_wait(0, deps=[acc])
        mbarrier.arrive(free.index((step - 1) % STAGES))

        tma.store_wait(0)
        outgoing.store(result.to(c.dtype))
        hopper.fence_async_shared()
        tma.async_store(c, corner_of(tile, c), outgoing)
    tma.store_wait(0)


@gluon.jit
def matmul_kernel(a, b, c, tiles, STAGES: gl.constexpr):
    a_ring = gl.allocate_shared_memory(a.dtype, [STAGES] + a.block_shape, a.layout)
    b_ring = gl.allocate_shared_memory(b.dtype, [STAGES] + b.block_shape, b.layout)
    full = gl.allocate_shared_memory(gl.int64, [STAGES, 1], mbarrier.MBarrierLayout())
    free = gl.allocate_shared_memory(gl.int64, [STAGES, 1], mbarrier.MBarrierLayout())
    for stage in gl.static_range(STAGES):
        mbarrier.init(full.index(stage), count=1)
        mbarrier.init(free.index(stage), count=1)
    gl.warp_specialize(
        [
            (multiply_tiles, (a, c, tiles, a_ring, b_ring, full, free)),
            (load_tiles, (a, b, c, tiles, a_ring, b_ring, full, free)),
        ],
        worker_num_warps=[1],
        worker_num_regs=[40],
    )


def matmul(
    a: torch.Tensor,
    b: torch.Tensor,
    block: tuple[int, int, int] = (128, 256, 64),
    stages: int = 3,
    warps: int = 8,
    blocks: int = 132,
) -> torch.Tensor:
    """Of f16 matrices whose rows are multiples of 16 bytes."""

    def describe(array: torch.Tensor, *shape: int) -> TensorDescriptor:
        layout = gl.NVMMASharedLayout.get_default_for(shape, gl.float16)
        return TensorDescriptor.from_tensor(array, list(shape), layout)

    m, n, k = block
    c = a.new_full((a.shape[0], b.shape[1]), torch.nan)
    tiles = triton.cdiv(c.shape[0], m) * triton.cdiv(c.shape[1], n)
    matmul_kernel[(min(tiles, blocks),)](
        describe(a, m, k), describe(b, k, n), describe(c, m, n), tiles, stages, num_warps=warps
    )
    return c


if __name__ == "__main__":
    heddle.triton.activate("sm_90a")
    device = triton.runtime.driver.active.get_active_torch_device()
    a, b = (torch.randn(shape, device=device).half() for shape in [(300, 328), (328, 520)])
    torch.testing.assert_close(
        matmul(a, b, blocks=4), (a.float() @ b.float()).half(), atol=1e-3, rtol=1e-3
    )
    print("matches PyTorch")
