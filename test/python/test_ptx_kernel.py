import ml_dtypes
import numpy as np
import pytest
import torch
import triton
from launch import Launch
from stock_triton import launch_stock
from triton.tools.tensor_descriptor import TensorDescriptor

import heddle


@pytest.fixture
def scale(root):
    return heddle.ptx.Kernel((root / "test/inputs/scale.ptx").read_text())


def test_it_works_in_place_and_is_counted(scale):
    heddle.simulator.reset_counters()
    for x in (np.ones(64, np.float32), torch.ones(64)):
        scale.launch(2, (32, 1), [x, 40, 3])
        assert x.tolist() == [3] * 40 + [1] * 24
    counters = heddle.simulator.counters()
    assert (counters["launches"], counters["global_sectors"] >= 20) == (2, True)
    heddle.simulator.reset_counters()
    assert heddle.simulator.counters()["launches"] == 0


@pytest.mark.parametrize("ones", [lambda n: np.ones(n, np.float32), torch.ones])
def test_a_view_is_bounded_by_its_storage(scale, ones):
    whole = ones(16)
    scale.launch(1, 32, [whole[4:8], 12, 2.0])
    assert whole.tolist() == [1] * 4 + [2] * 12
    with pytest.raises(heddle.KernelFault, match=r"^<ptx>:28:"):
        scale.launch(1, 32, [whole[4:8], 13, 2.0])


def test_scalars_keep_their_bits(root):
    echo = heddle.ptx.Kernel((root / "test/inputs/echo.ptx").read_text(), "echo")
    out = np.zeros(4, np.uint64)
    echo.launch(1, 1, [out, ml_dtypes.bfloat16(1), 1.5, 2**64 - 1, np.float64(2)])
    assert out.tolist() == [0x3F80, 0x3FC00000, 2**64 - 1, 1 << 62]
    echo.launch(1, 1, [out, True, np.int64(-2), None, 2])
    assert out.tolist() == [1, 0xFFFFFFFE, 0, 1 << 62]


def test_wrong_launches_are_refused(scale):
    x = np.ones(8, np.float32)
    for grid, arguments, message in [
        (1, [x, 8], "takes 3 arguments, but got 2"),
        (1, [x, 8.0, 1], "argument 1 must be i32, but is 8.0"),
        (1, [x, 2**32, 1], "must be i32"),
        (1, [x, x, 1], "but is an array"),
        (1, [x, 8, np.float16(1)], "must be f32"),
        (1, [[1.0], 1, 1], "but got list"),
        (1, [np.broadcast_to(x, (2, 8)), 8, 1], "read-only"),
        (1, [torch.ones(8, device="meta"), 8, 1], "takes CPU tensors"),
        (-1, [x, 8, 1], "-1 is no valid grid extent"),
    ]:
        with pytest.raises(heddle.KernelFault, match=message):
            scale.launch(grid, 32, arguments)


def test_wrong_code_is_refused(root):
    ptx = (root / "test/inputs/scale.ptx").read_text()
    with pytest.raises(heddle.CompileError, match="no function 'other'"):
        heddle.ptx.Kernel(ptx, "other")
    with pytest.raises(heddle.CompileError, match="frobnicate"):
        heddle.ptx.Kernel(ptx.replace("mul.f32", "frobnicate"))


@triton.jit
def add_tile(source, row, target):
    target.atomic_add([0, 0], source.load([row, 0]))


def stock_add_tile(source, row, target):
    args = (source, row, TensorDescriptor.from_tensor(target, source.block_shape))
    return Launch(add_tile, (1,), args, {}, 2, None, 0).compile_with_stock_triton("sm_90a"), args


@pytest.mark.parametrize("padding", ["zero", "nan"])
@pytest.mark.parametrize(
    ("dtype", "columns"), [(torch.float32, 4), (torch.float16, 32), (torch.bfloat16, 128)]
)
def test_stock_ptx_takes_tensor_maps(dtype, columns, padding):
    x = torch.arange(24 * 256).remainder(97).view(24, 256).to(dtype)[:, :columns]
    y = torch.ones(16, columns, dtype=dtype)
    source = TensorDescriptor.from_tensor(x, [16, columns], padding)
    compiled, args = stock_add_tile(source, 12, y)
    assert compiled.asm["ptx"].count("[128]") == 2
    launch_stock(compiled, (1,), args)

    expected = torch.full_like(y, 1 if padding == "zero" else torch.nan)
    expected[:12] = x[12:] + 1
    torch.testing.assert_close(y, expected, rtol=0, atol=0, equal_nan=True)


def test_a_tensor_map_is_bounded_by_its_array():
    source = TensorDescriptor(torch.ones(16, 32), [32, 32], [32, 1], [16, 32])
    compiled, args = stock_add_tile(source, 8, torch.ones(16, 32))
    with pytest.raises(heddle.KernelFault, match="out-of-bounds"):
        launch_stock(compiled, (1,), args)


def test_wrong_tensor_maps_are_refused():
    x = np.ones((8, 8), np.float32)
    for geometry, message in [
        (([8, 8], [1], [8, 8]), "one rank"),
        (([8, 8], [1, 8], [8, 8]), "last stride is 1"),
        (([8, 0], [8, 1], [8, 8]), "extents are 1 to"),
        (([8, 8], [8, 1], [8, 8], 16), "a swizzle is one of"),
    ]:
        with pytest.raises(ValueError, match=message):
            heddle.ptx.TensorMap(x, *geometry)
