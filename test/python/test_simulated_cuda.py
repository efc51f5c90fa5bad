"""PyTorch's `cuda` device, when the simulator stands in for it."""

import copy
import io
import json
import threading

import numpy as np
import pytest
import torch
import torch.nn.functional as F
import triton
import triton.language as tl
from test_program import ADD
from torch import nn
from torch.utils.checkpoint import checkpoint

import heddle

CUDA = torch.device("cuda", 0)


@pytest.fixture(autouse=True)
def _cuda():
    with heddle.simulator.as_cuda("sm_90a"):
        torch.manual_seed(0)
        yield


@triton.jit
def scale_kernel(x, y, factor, n):
    at = tl.program_id(0) * 128 + tl.arange(0, 128)
    tl.store(y + at, tl.load(x + at, at < n) * factor, at < n)


def scale(x, factor=2.0):
    assert x.is_cuda
    y = torch.empty(x.shape, dtype=x.dtype, device=x.device)
    scale_kernel[(triton.cdiv(x.numel(), 128),)](x.contiguous(), y, factor, x.numel())
    return y


class Scale(torch.autograd.Function):
    forward = staticmethod(lambda context, x: scale(x))
    backward = staticmethod(lambda context, gradient: scale(gradient))


def test_results_are_where_a_gpu_would_put_them():
    host = torch.arange(6.0)
    x = host.cuda()
    on_device = [
        *(x, x + torch.tensor(1.0), x[1:], x.new_zeros(2), *x.sort(), torch.cat([x, x])),
        *(host.to("cuda"), host.to(0), host.to(x), host.type_as(x), host.to(device=CUDA)),
        *(torch.zeros_like(host, device="cuda:0"), torch.tensor([1], device="cuda")),
        *(copy.deepcopy(x), nn.Parameter(x), F.softmax(x, 0), x.to(torch.half), x.cuda()),
    ]
    assert all((y.device, y.is_cuda, y.get_device()) == (CUDA, True, 0) for y in on_device)
    on_host = [host, host * 2, x.cpu(), x.to("cpu"), x.new_zeros(2, device="cpu"), host.copy_(x)]
    assert all(y.is_cpu and y.device.type == "cpu" for y in on_host)
    assert torch.zeros(1, device="meta").device.type == "meta"
    assert x.cuda() is x
    assert repr(x[:1]) == "tensor([0.], device='cuda:0')"


def test_a_move_is_a_copy():
    host, array = torch.zeros(2), np.zeros(2)
    x = host.cuda().add_(1)
    x.cpu().add_(1)
    torch.as_tensor(array, device="cuda").add_(1)
    assert (host.tolist(), x.tolist(), array.tolist()) == ([0, 0], [1, 1], [0, 0])


def test_what_a_gpu_refuses_is_refused():
    x = torch.ones(4, device="cuda")
    with pytest.raises(TypeError, match=r"Use Tensor\.cpu"):
        x.numpy()
    with pytest.raises(RuntimeError, match="invalid device ordinal"):
        x.to("cuda:1")
    with pytest.raises(ValueError, match="was given a CPU tensor"):
        scale_kernel[(1,)](torch.ones(4), x, 2.0, 4)
    pinned = torch.ones(4).pin_memory()
    scale_kernel[(1,)](pinned, x, 2.0, 4)
    assert pinned.is_pinned() and torch.empty(1, pin_memory=True).is_pinned()
    assert x.cpu().numpy().tolist() == [2] * 4


def test_the_default_device_and_other_threads():
    with torch.device("cuda"):
        made = [torch.ones(2), nn.Linear(2, 2).weight]
    thread = threading.Thread(target=lambda: made.append(scale(torch.ones(2, device="cuda"))))
    thread.start()
    thread.join()
    assert [x.is_cuda for x in made] == [True] * 3
    assert not torch.ones(2).is_cuda


def test_a_module_trains_and_is_saved():
    model = nn.Linear(8, 8).to(device="cuda")
    before, x = copy.deepcopy(model), torch.randn(4, 8, device="cuda")
    checkpoint(lambda x: Scale.apply(model(x)).tanh(), x, use_reentrant=False).sum().backward()
    (2 * before(x)).tanh().sum().backward()
    assert model.weight.grad.is_cuda
    torch.testing.assert_close(model.weight.grad, before.weight.grad)
    torch.optim.AdamW(model.parameters()).step()
    assert not torch.equal(model.weight, before.weight)

    torch.save(model.state_dict(), file := io.BytesIO())
    for location, is_cuda in [(None, True), ("cpu", False)]:
        assert torch.load(io.BytesIO(file.getvalue()), location)["bias"].is_cuda == is_cuda
    assert not model.cpu().weight.is_cuda


def test_the_device_is_the_chip_that_stock_triton_would_report():
    driver = triton.runtime.driver.active
    assert driver.get_current_target() == triton.backends.compiler.GPUTarget("cuda", 90, 32)
    assert driver.get_active_torch_device() == CUDA
    assert torch.cuda.is_available() and torch.accelerator.device_count() == 1
    assert "H100" in torch.cuda.get_device_name()
    assert torch.cuda.get_device_properties("cuda").shared_memory_per_block_optin == 232448
    with heddle.triton.activate("sm_86", "sim", sim_sms=7), torch.cuda.device(0):
        assert torch.cuda.get_device_capability() == (8, 6)
        assert torch.cuda.get_device_properties(0).multi_processor_count == 7


def test_memory_is_counted():
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    torch.empty(1 << 20, device="cuda")
    torch.empty(1 << 22)
    assert torch.cuda.memory_allocated() <= before
    assert 0 <= before + (4 << 20) - torch.cuda.max_memory_allocated() < 1 << 20


def test_generators():
    generator = torch.Generator("cuda")
    first, second = (
        torch.rand(4, device="cuda", generator=generator.manual_seed(1)) for _ in range(2)
    )
    assert generator.device == CUDA and isinstance(torch.default_generator, torch.Generator)
    assert torch.equal(first, second)
    state, drawn = torch.cuda.get_rng_state(), torch.rand(4, device="cuda")
    torch.cuda.set_rng_state(state)
    assert torch.equal(drawn, torch.rand(4, device="cuda"))


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_autocast_and_narrow_matmuls(dtype):
    a, b = torch.randn(2, 32, 32, device="cuda")
    with torch.autocast("cuda", dtype):
        y = a @ b
        assert (y.dtype, y.softmax(0).dtype, y.sum().dtype) == (dtype, *[torch.float32] * 2)
    assert (a @ b).dtype == torch.float32
    a, b = a.to(dtype), b.to(dtype)
    wide = a.float() @ b.float()
    assert torch.equal(y, wide.to(dtype))
    assert torch.equal(torch.mm(a, b, out_dtype=torch.float32), wide)
    total = torch.ones_like(wide)
    torch.addmm(total, a, b, out_dtype=torch.float32, out=total)
    torch.testing.assert_close(total, wide + 1)


@pytest.mark.parametrize("make", [lambda: nn.LayerNorm(64), lambda: nn.GroupNorm(2, 64)])
def test_a_norm_sums_half_floats_in_f32(make):
    x, dy = torch.randn(2, 2000, 64, device="cuda").half()
    narrow, wide = make().cuda().half(), make().cuda()
    narrow(x).backward(dy)
    wide(x.float()).backward(dy.float())
    for ours, exact in zip(narrow.parameters(), wide.parameters(), strict=True):
        assert torch.equal(ours.grad, exact.grad.half())


def test_a_custom_op_takes_the_kernel_for_its_device():
    @torch.library.custom_op("heddle_test::twice", mutates_args=(), device_types="cuda")
    def twice(x: torch.Tensor) -> torch.Tensor:
        return scale(x)

    twice.register_kernel("cpu")(lambda x: -x)
    y = twice(torch.ones(3, device="cuda"))
    assert (y.is_cuda, y.tolist(), twice(torch.ones(1)).item()) == (True, [2] * 3, -1)


@triton.jit
def follow(table, out):
    tl.store(out, tl.load(tl.load(table).to(tl.pointer_type(tl.float32))))


def test_a_pointer_is_valid_for_as_long_as_its_tensor_lives():
    x, out = torch.arange(4.0, device="cuda"), torch.zeros(1, device="cuda")
    table = torch.tensor([x[3:].data_ptr()], device="cuda")
    follow[(1,)](table, out)
    assert out.item() == 3
    with pytest.raises(heddle.KernelFault, match="offset 16 of argument 0, which has 16 bytes"):
        scale_kernel[(1,)](x, torch.empty(8, device="cuda"), 2.0, 5)
    del x
    with pytest.raises(heddle.KernelFault, match=r"test_simulated_cuda\.py:\d+:\d+: error"):
        follow[(1,)](table, out)


def test_events_read_the_estimate_of_what_is_between_them():
    x, stream = torch.ones(1 << 16, device="cuda"), torch.cuda.Stream()
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    with torch.cuda.stream(stream):
        assert torch.cuda.current_stream() == stream != torch.cuda.default_stream()
        start.record()
        y = scale(x)
        end.record()
    torch.cuda.current_stream().wait_stream(stream)
    torch.cuda.synchronize()
    with heddle.timing.estimate() as estimate:
        scale(x)
    assert start.elapsed_time(end) == pytest.approx(estimate.estimated_us / 1e3, rel=0.05)
    assert y.sum() == 2 << 16


def test_a_graph_runs_only_when_it_is_replayed():
    x, total = torch.ones(4, device="cuda"), torch.zeros(4, device="cuda")
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        assert torch.cuda.is_current_stream_capturing()
        y = scale(x + 1).view(2, 2).T * torch.ones(2, device="cuda")
        total += x
        with pytest.raises(RuntimeError, match="not permitted when stream is capturing"):
            x.sum().item()
    assert total.sum() == 0
    for value in (3, 5):
        x.fill_(value)
        graph.replay()
    assert (y.is_cuda, y.tolist(), total.tolist()) == (True, [[12, 12]] * 2, [8] * 4)


def test_a_benchmark_estimates_pytorchs_ops_and_skips_large_ones():
    times = {}

    @triton.testing.perf_report([None])
    def sweep():
        a = torch.randn(16384, 16384, device="cuda", dtype=torch.half)
        times["matmul"] = triton.testing.do_bench(lambda: a @ a)
        times["ours"] = triton.testing.do_bench_cudagraph(lambda: scale(a))
        times["theirs"] = triton.testing.do_bench(lambda: a * 2)
        times["small"] = (torch.ones(4, device="cuda") * 2).sum().item()

    # The real one needs pandas and matplotlib.
    sweep._run = lambda *_, **__: sweep.fn()
    sweep.run()
    assert 500 < 2 * 16384**3 / times["matmul"] / 1e9 < 1000
    assert 0.3 < times["theirs"] < 0.5 and 0.3 < times["ours"] < 5
    assert times["small"] == 8


def test_a_proton_session_holds_estimates(tmp_path):
    import triton.profiler as proton

    x = torch.ones(1024, device="cuda")
    proton.start(str(tmp_path / "profile"), hook="triton")
    proton.deactivate()
    y = scale(x)
    proton.activate(0)
    for _ in range(3):
        with proton.scope("step", {"bytes": 8}):
            y = scale(y) + 1
    proton.finalize()
    [step] = json.loads((tmp_path / "profile.hatchet").read_text())[0]["children"]
    counts = {each["frame"]["name"]: each["metrics"]["count"] for each in step["children"]}
    assert counts == {"scale_kernel, estimated": 3, "PyTorch's ops, estimated": 3}
    assert 3000 < step["children"][0]["metrics"]["time (ns)"] / 3 < 9000
    assert (step["metrics"], y[0].item()) == ({"bytes": 24}, 23)


def test_a_tensor_program_takes_and_gives_cuda_tensors():
    x = torch.ones(2, 3, device="cuda")
    y = heddle.compile(ADD.replace("TYPE", "f32"))(x, x)
    assert y.is_cuda and y.sum() == 12


def test_torch_compile_goes_through_heddle(monkeypatch, tmp_path):
    monkeypatch.setenv("TORCHINDUCTOR_CACHE_DIR", str(tmp_path))

    def function(x):
        y = (x @ x).sin() + torch.ones(8, device="cuda")
        return torch.compiler.disable(Scale.apply)(y).cos()

    x = torch.randn(8, 8, device="cuda", requires_grad=True)
    with heddle.torch.report() as report:
        y = torch.compile(function)(x)
        (gradient,) = torch.autograd.grad(y.sum(), x)
    assert y.is_cuda and gradient.is_cuda
    assert any("sin" in name for name in report.kernels) and "aten.mm" in report.pytorch_ops
    torch.testing.assert_close(y, function(x))
    torch.testing.assert_close(gradient, torch.autograd.grad(function(x).sum(), x)[0])
