import ml_dtypes
import numpy as np
import pytest
import torch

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
