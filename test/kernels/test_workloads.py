"""The benchmark's launches as they are, and at other sizes, alignments, tiles and warp counts."""

import re

import kernels
import pytest
import torch
import torch.nn.functional as F
from launch import Launch, poisoned
from references import attention_tolerance
from triton import cdiv, next_power_of_2
from workloads import TOLERANCE, WORKLOADS

FLOPS_PER_SCORE = 4  # two products, with a multiply and an add each


def check(run, launch):
    run(launch.kernel, launch.grid, *launch.args, **launch.constants, **launch.options)
    launch.check()


def shifted(tensor, elements):
    """The same values at an address that many elements past an aligned one."""
    storage = torch.empty(tensor.numel() + elements, dtype=tensor.dtype)
    return storage[elements:].view(tensor.shape).copy_(tensor)


def useful_flops(launch):
    if launch.kernel is kernels.attention:
        heads, length, dim = launch.args[0].shape
        return heads * length * (length + 1) // 2 * dim * FLOPS_PER_SCORE
    m, n, k = [arg for arg in launch.args if isinstance(arg, int)][:3]
    return 2 * m * n * k


@pytest.mark.triton_versions
@pytest.mark.parametrize("name", WORKLOADS)
def test_workload(run_both, name):
    launch = WORKLOADS[name](False, "cpu")
    check(run_both, launch)
    specialised = "BM" in launch.constants and run_both.target == "sm_90a"
    assert ("tile.window" if specialised else "tile.block") in run_both.tile
    assert (run_both.counters["copy_engine_bytes"] > 0) == specialised
    assert ("tile.producer" in run_both.tile) == specialised
    if "BM" in launch.constants:
        assert run_both.counters["matrix_flops"] >= useful_flops(launch)
        assert run_both.counters["shared_bank_conflicts"] == 0
        assert ("mbarrier.try_wait" if specialised else "cp.async.wait_group") in run_both.ptx
        assert (
            max(map(int, re.findall(r"stages = (\d+)>", run_both.tile)))
            >= launch.options["num_stages"]
        )
        assert ("wgmma" in run_both.ptx) == (run_both.target == "sm_90a")


@pytest.mark.filterwarnings("ignore:.*stages do not fit")
@pytest.mark.parametrize("name", ["matmul_128x256", "attention_128"])
def test_every_target(run_all, name):
    check(run_all, WORKLOADS[name](False, "cpu"))
    assert run_all.counters["loop_bank_conflicts"] == 0


@pytest.mark.parametrize(
    ("n", "shift", "block", "warps"),
    [(1, 0, 16, 4), (1001, 0, 256, 1), (4096, 1, 1024, 8), (5003, 3, 4096, 32)],
)
def test_vadd(run, n, shift, block, warps):
    a, b = (shifted(x, shift) for x in torch.randn(2, n))
    args = (a, b, shifted(poisoned(n, like=a), shift), n)
    grid, options = (cdiv(n, block),), {"num_warps": warps}
    check(run, Launch(kernels.vadd, grid, args, {"BLOCK": block}, 2, lambda: a + b, 0, options))


ROWS = [(7, 0, 4), (100, 1, 1), (781, 0, 2), (2048, 3, 16), (3001, 0, 32)]


@pytest.mark.parametrize(("cols", "shift", "warps"), ROWS)
def test_softmax(run, cols, shift, warps):
    x = shifted(torch.randn(3, cols).half() - 20, shift)
    args = (x, shifted(poisoned(3, cols, like=x), shift), cols, cols)
    constants, expected = {"BLOCK": next_power_of_2(cols)}, x.double().softmax(1)
    options, tolerance = {"num_warps": warps}, TOLERANCE[x.dtype]
    check(
        run, Launch(kernels.softmax, (3,), args, constants, 1, lambda: expected, tolerance, options)
    )


@pytest.mark.parametrize("rms", [False, True])
@pytest.mark.parametrize(("cols", "shift", "warps"), ROWS)
def test_norm(run, rms, cols, shift, warps):
    x = shifted(torch.randn(3, cols).bfloat16(), shift)
    w, b = torch.randn(cols).bfloat16(), shifted(torch.randn(cols).bfloat16(), shift)
    if rms:
        expected = F.rms_norm(x.double(), (cols,), w.double(), 1e-5)
    else:
        expected = F.layer_norm(x.double(), (cols,), w.double(), b.double(), 1e-5)
    args = (x, w, b, poisoned(3, cols, like=x), cols, cols, 1e-5)
    constants = {"RMS": rms, "BLOCK": next_power_of_2(cols)}
    options, tolerance = {"num_warps": warps}, TOLERANCE[x.dtype]
    check(run, Launch(kernels.norm, (3,), args, constants, 3, lambda: expected, tolerance, options))


@pytest.mark.parametrize("dtype", [torch.int8, torch.float16, torch.float32, torch.float64])
@pytest.mark.parametrize(
    ("rows", "cols", "shift", "tile", "warps"),
    [(33, 17, 0, 8, 4), (48, 80, 1, 32, 1), (144, 160, 0, 128, 8), (1, 70, 0, 16, 2)],
)
def test_transpose(run, dtype, rows, cols, shift, tile, warps):
    x = shifted(torch.randint(100, (rows, cols)).to(dtype), shift)
    args = (x, torch.full((cols, rows), -1, dtype=dtype), rows, cols)
    grid, options = (cdiv(rows, tile), cdiv(cols, tile)), {"num_warps": warps}
    check(run, Launch(kernels.transpose, grid, args, {"T": tile}, 1, lambda: x.T, 0, options))


@pytest.mark.parametrize(
    ("cols", "shift", "block", "warps"),
    [(5, 0, 8, 4), (1001, 0, 128, 1), (3008, 1, 2048, 8), (4112, 0, 4096, 2)],
)
def test_cumsum(run, cols, shift, block, warps):
    x = shifted(torch.randn(2, cols), shift)
    args, expected = (x, poisoned(2, cols, like=x), cols), x.double().cumsum(1)
    constants, options = {"BLOCK": block}, {"num_warps": warps}
    check(run, Launch(kernels.cumsum, (2,), args, constants, 1, lambda: expected, 1e-4, options))


@pytest.mark.parametrize("local", [False, True])
@pytest.mark.parametrize(
    ("n", "shift", "bins", "block", "warps"),
    [(77, 0, 2, 32, 4), (1001, 1, 64, 256, 1), (3000, 0, 1024, 2048, 8)],
)
def test_histogram(run, local, n, shift, bins, block, warps):
    x = shifted(torch.randint(bins, (n,), dtype=torch.int32), shift)
    args, expected = (x, torch.zeros(bins, dtype=torch.int32), n), x.bincount(minlength=bins)
    constants, options = {"BINS": bins, "BLOCK": block, "LOCAL": local}, {"num_warps": warps}
    grid = (cdiv(n, block),)
    check(run, Launch(kernels.histogram, grid, args, constants, 1, lambda: expected, 0, options))


PRODUCTS = [
    # sizes, shift, tile, warps, stages
    ((67, 45, 83), 0, (32, 32, 32), 4, 3),
    ((130, 72, 136), 1, (64, 64, 32), 4, 3),
    ((100, 96, 48), 0, (64, 32, 64), 8, 5),
    ((1, 32, 176), 0, (16, 16, 16), 1, 2),
    ((144, 144, 208), 0, (128, 64, 32), 8, 1),
    ((80, 272, 160), 0, (64, 256, 16), 8, 2),
    ((272, 48, 272), 0, (256, 16, 128), 4, 2),
    ((48, 64, 96), 0, (16, 64, 32), 16, 4),
]


def tiled(kernel, args, output, expected, sizes, tile, warps, stages):
    grid = (cdiv(sizes[0], tile[0]) * cdiv(sizes[1], tile[1]),)
    constants = dict(zip(("BM", "BN", "BK"), tile, strict=True))
    options, tolerance = {"num_warps": warps, "num_stages": stages}, TOLERANCE[args[0].dtype]
    return Launch(kernel, grid, args, constants, output, lambda: expected, tolerance, options)


@pytest.mark.parametrize(
    "kernel", [kernels.matmul, kernels.matmul_tma], ids=["pointer", "descriptor"]
)
@pytest.mark.parametrize(("sizes", "shift", "tile", "warps", "stages"), PRODUCTS)
def test_matmul(run_both, kernel, sizes, shift, tile, warps, stages):
    m, n, k = sizes
    if kernel is kernels.matmul_tma:
        # A descriptor needs its base and its rows aligned to 16 bytes.
        n, k, shift = cdiv(n, 8) * 8, cdiv(k, 8) * 8, 0
    a, b = shifted(torch.randn(m, k).half(), shift), shifted(torch.randn(k, n).half(), shift)
    args, expected = (
        (a, b, shifted(poisoned(m, n, like=a), shift), m, n, k),
        a.double() @ b.double(),
    )
    check(run_both, tiled(kernel, args, 2, expected, (m, n), tile, warps, stages))
    assert run_both.counters["matrix_flops"] >= 2 * m * n * k


@pytest.mark.parametrize(("sizes", "shift", "tile", "warps", "stages"), PRODUCTS)
def test_linear_gelu(run_both, sizes, shift, tile, warps, stages):
    m, n, k = sizes
    x = shifted(torch.randn(m, k).bfloat16(), shift)
    w, bias = (torch.randn(n, k) * k**-0.5).bfloat16(), shifted(torch.randn(n).bfloat16(), shift)
    args = (x, w, bias, poisoned(m, n, like=x), m, n, k, k, k, n)
    expected = F.gelu(F.linear(x.double(), w.double(), bias.double()))
    check(run_both, tiled(kernels.linear_gelu, args, 3, expected, sizes, tile, warps, stages))


@pytest.mark.parametrize(
    ("length", "dim", "shift", "bm", "bn", "warps", "stages"),
    [
        (48, 16, 0, 16, 16, 1, 2),
        (96, 32, 1, 32, 16, 4, 3),
        (192, 64, 0, 64, 64, 4, 1),
        (192, 64, 0, 64, 32, 8, 4),
        (128, 256, 0, 64, 16, 4, 2),
        (256, 32, 3, 128, 128, 8, 2),
    ],
)
def test_attention(run_both, length, dim, shift, bm, bn, warps, stages):
    q, k, v = (shifted(x, shift) for x in torch.randn(3, 2, length, dim).half())
    expected = F.scaled_dot_product_attention(q.double(), k.double(), v.double(), is_causal=True)
    args = (q, k, v, shifted(poisoned(2, length, dim, like=q), shift), length, dim**-0.5)
    constants, options = {"D": dim, "BM": bm, "BN": bn}, {"num_warps": warps, "num_stages": stages}
    grid = (length // bm, 2)
    limits = (attention_tolerance(q.dtype), options, True)
    check(run_both, Launch(kernels.attention, grid, args, constants, 3, lambda: expected, *limits))
