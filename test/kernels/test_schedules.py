"""Specialised warps, persistent blocks, clusters and overlap, each with and without the others."""

import kernels
import pytest
import torch
import torch.nn.functional as F
import triton
import triton.language as tl
from launch import poisoned
from triton import cdiv
from triton.tools.tensor_descriptor import TensorDescriptor
from workloads import WORKLOADS

# Each feature, and what shows it in the PTX of which workload.
FEATURES = [
    ("copy-engine", "matmul_128x256", "cp.async.bulk.tensor"),
    ("bulk-stores", "matmul_128x256", "bulk_group"),
    ("specialized-warps", "matmul_128x256", "setmaxnreg"),
    ("specialized-warps", "attention_128", "setmaxnreg"),
    ("persistent-blocks", "linear_gelu", "%nctaid.x"),
    ("persistent-blocks", "attention_64", "%nctaid.x"),
    ("overlap", "matmul_128x128", "wgmma.wait_group.sync.aligned 1"),
    ("overlap", "attention_128", "wgmma.wait_group.sync.aligned 1"),
    ("matrix-stores", "attention_64", "stmatrix"),
]


@pytest.mark.parametrize(("feature", "workload", "sign"), FEATURES)
def test_a_feature_can_be_switched_off(run, monkeypatch, feature, workload, sign):
    monkeypatch.setenv("HEDDLE_SIM_SMS", "2")
    for disable in ("", feature):
        launch = WORKLOADS[workload](False, "cpu")
        options = launch.constants | launch.options
        run(launch.kernel, launch.grid, *launch.args, **options, heddle_disable=disable)
        launch.check()
        assert (sign in run.ptx) == (not disable)


@pytest.mark.parametrize("disable", ["", "ping-pong"])
def test_two_groups_take_turns_over_large_tiles(run, disable):
    launch = WORKLOADS["attention_128"](False, "cpu")
    options = launch.constants | launch.options | {"BN": 128}
    run(launch.kernel, launch.grid, *launch.args, **options, heddle_disable=disable)
    launch.check()
    assert ("bar.arrive" in run.ptx) == (not disable)


SIZES = [
    # Odd and even grids, several programs for each block, and fewer iterations than stages.
    (1, (272, 528, 80)),
    (2, (128, 16, 16)),
    (3, (656, 80, 208)),
    (4, (1168, 272, 64)),
    (132, (144, 528, 336)),
]


@pytest.mark.parametrize(("sms", "sizes"), SIZES)
@pytest.mark.parametrize(
    "workload", ["matmul_128x128", "matmul_128x256", "matmul_descriptor", "linear_gelu"]
)
def test_products_at_any_size_on_any_device(run, monkeypatch, workload, sms, sizes):
    monkeypatch.setenv("HEDDLE_SIM_SMS", str(sms))
    launch, (m, n, k) = WORKLOADS[workload](False, "cpu"), sizes
    a, b = (torch.randint(-2, 3, shape).to(launch.args[0].dtype) for shape in ((m, k), (k, n)))
    c, expected = poisoned(m, n, like=a), a.double() @ b.double()
    args = (a, b, c, m, n, k)
    if workload == "linear_gelu":
        bias = torch.randn(n).bfloat16()
        args, expected = (a, b.T.contiguous(), bias, c, m, n, k, k, k, n), F.gelu(expected + bias)
    grid = (cdiv(m, 128) * cdiv(n, launch.constants["BN"]),)
    run(launch.kernel, grid, *args, **launch.constants, **launch.options)
    torch.testing.assert_close(c, expected.to(c.dtype))
    assert run.counters["copy_engine_bytes"] >= a.nbytes + b.nbytes + c.nbytes


@pytest.mark.parametrize(("sms", "heads", "length"), [(1, 3, 384), (2, 1, 128), (4, 1, 896)])
@pytest.mark.parametrize("workload", ["attention_64", "attention_128"])
def test_attention_on_any_device(run, monkeypatch, workload, sms, heads, length):
    monkeypatch.setenv("HEDDLE_SIM_SMS", str(sms))
    launch = WORKLOADS[workload](False, "cpu")
    dim = launch.constants["D"]
    q, k, v = torch.randn(3, heads, length, dim).half()
    out = poisoned(heads, length, dim, like=q)
    args = (q, k, v, out, length, dim**-0.5)
    run(kernels.attention, (length // 128, heads), *args, **launch.constants, **launch.options)
    expected = F.scaled_dot_product_attention(q.double(), k.double(), v.double(), is_causal=True)
    torch.testing.assert_close(out.double(), expected, rtol=0, atol=4e-3)
    assert run.counters["copy_engine_bytes"] >= 4 * q.nbytes


def multiply_in_clusters(run, m, n, k, disable=""):
    a, b = (torch.randint(-2, 3, shape).half() for shape in ((m, k), (k, n)))
    c, grid = poisoned(m, n, like=a), (cdiv(m, 128) * cdiv(n, 128),)
    run(kernels.matmul, grid, a, b, c, m, n, k, 128, 128, 64, heddle_disable=disable)
    assert torch.equal(c.float(), a.float() @ b.float())
    assert ("multicast" in run.ptx) == (not disable)
    return run.counters["global_sectors"]


@pytest.mark.parametrize(("sms", "sizes"), SIZES)
def test_clusters_at_any_size_on_any_device(run, monkeypatch, sms, sizes):
    monkeypatch.setenv("HEDDLE_SIM_SMS", str(sms))
    multiply_in_clusters(run, *sizes)


@triton.jit
def rotated_matmul(a, b, c, steps, skew, stride, K: tl.constexpr, WRAPS: tl.constexpr):
    program = tl.program_id(0)
    row, total = program * skew, tl.zeros((128, 128), tl.float32)
    for step in range(steps):
        total = tl.dot(a.load([program * 128, step * 64]), b.load([row, 0]), total)
        row = (row + 64) % K if WRAPS else row + 64 + program * stride
    c.store([program * 128, 0], total.to(tl.float16))


@pytest.mark.parametrize(
    ("skew", "stride", "wraps"), [(64, 0, True), (64, 0, False), (0, 8, False)]
)
def test_a_cluster_shares_no_load_whose_carried_offset_differs(run, skew, stride, wraps):
    a, b = (torch.randint(-2, 3, shape).half() for shape in ((512, 256), (512, 128)))
    c = poisoned(512, 128, like=a)
    boxes = [(a, [128, 64]), (b, [64, 128]), (c, [128, 128])]
    descriptors = [TensorDescriptor.from_tensor(*each) for each in boxes]
    run(rotated_matmul, (4,), *descriptors, 4, skew, stride, 256, wraps)
    for program, (rows, result) in enumerate(zip(a.split(128), c.split(128), strict=True)):
        starts = [program * skew + step * (64 + program * stride) for step in range(4)]
        picked = torch.cat([b[start % 256 if wraps else start :][:64] for start in starts])
        assert torch.equal(result.float(), rows.float() @ picked.float())


def test_a_cluster_fetches_a_common_operand_once(run):
    alone, paired = (multiply_in_clusters(run, 256, 128, 512, name) for name in ("clusters", ""))
    assert alone - paired == 512 * 128 * 2 // 32


@triton.jit
def identify(a, out, counter, K, ATOMIC: tl.constexpr):
    i, acc = tl.arange(0, 128), tl.zeros((128, 128), tl.float32)
    for k in range(K):
        tile = tl.load(a + (k * 128 + i[:, None]) * 128 + i[None, :])
        acc = tl.dot(tile, tile, acc)
    x, y, z = tl.program_id(0), tl.program_id(1), tl.program_id(2)
    place = (z * tl.num_programs(1) + y) * tl.num_programs(0) + x
    if ATOMIC:
        tl.atomic_add(counter, 1, sem="acquire")
    tl.store(out + place, tl.max(acc) + x + 10 * y + 100 * z + 1000 * tl.num_programs(2))


@pytest.mark.parametrize("may_wait", [False, True])
def test_programs_keep_their_ids(run, monkeypatch, may_wait):
    monkeypatch.setenv("HEDDLE_SIM_SMS", "4")
    out, counter = torch.zeros(3, 3, 3), torch.zeros(1, dtype=torch.int32)
    run(identify, (3, 3, 3), torch.ones(256, 128).half(), out, counter, 2, may_wait)
    z, y, x = torch.meshgrid(*[torch.arange(3.0)] * 3, indexing="ij")
    assert torch.equal(out, 256 + x + 10 * y + 100 * z + 3000)
    assert "tile.producer" in run.tile
    assert ("tile.cluster_barrier" in run.tile) == (not may_wait)


@triton.jit
def own_scheduler(a, b, c, M, K):
    """A kernel that is persistent by its own hand."""
    n = tl.arange(0, 128)[None, :]
    for tile in range(tl.program_id(0), tl.cdiv(M, 128), tl.num_programs(0)):
        m, acc = tile * 128 + tl.arange(0, 128)[:, None], tl.zeros((128, 128), tl.float32)
        for k0 in tl.range(0, K, 64, warp_specialize=True):
            k = k0 + tl.arange(0, 64)
            x = tl.load(a + m * K + k[None, :], m < M)
            acc = tl.dot(x, tl.load(b + k[:, None] * 128 + n), acc)
        tl.store(c + m * 128 + n, acc.to(tl.float16), m < M)


@pytest.mark.parametrize("disable", ["", "specialized-warps", "overlap"])
@pytest.mark.parametrize("stages", [1, 2, 4])
def test_rings_go_on_across_an_outer_loop(run, stages, disable):
    a, b = (torch.randint(-2, 3, shape).half() for shape in ((592, 192), (192, 128)))
    c = poisoned(592, 128, like=a)
    run(
        own_scheduler,
        (2,),
        a,
        b,
        c,
        592,
        192,
        num_stages=stages,
        num_warps=8,
        heddle_disable=disable,
    )
    assert torch.equal(c.float(), a.float() @ b.float())
    assert (run.counters["copy_engine_bytes"] >= a.nbytes + c.nbytes) == (
        disable != "specialized-warps"
    )
