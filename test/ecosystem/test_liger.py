"""The `liger-kernel` package, as it is published."""

import pytest
import torch
import torch.nn.functional as F
from liger_kernel.transformers import functional as liger

pytestmark = pytest.mark.usefixtures("poisoned")
thorough = pytest.mark.thorough


@pytest.fixture(autouse=True)
def _pytorch_of_the_vendor(target, monkeypatch):
    """The package asks for 32 warps, twice what an AMD block holds, unless PyTorch is ROCm's."""
    if target.startswith("gfx"):
        monkeypatch.setattr(torch.version, "hip", "7.0")


@pytest.fixture(
    params=[
        pytest.param((torch.float32, 1000), id="f32-1000"),
        pytest.param((torch.bfloat16, 4096), id="bf16-4096"),
        pytest.param((torch.float16, 123), id="f16-123", marks=thorough),
        pytest.param((torch.float32, 14336), id="f32-14336", marks=thorough),
    ]
)
def rand(request):
    """Makes tensors whose last extent is the case's width."""
    dtype, width = request.param

    def make(*shape, last=width):
        return torch.randn(*shape, last).to(dtype).requires_grad_()

    make.width = width
    return make


def rms_norm(x, weight=None):
    return F.rms_norm(x, x.shape[-1:], weight, 1e-6)


@pytest.mark.parametrize(
    ("offset", "casting"), [(0.0, "llama"), pytest.param(1.0, "gemma", marks=thorough)]
)
def test_rms_norm(agree, rand, offset, casting):
    agree(
        lambda x, w: liger.liger_rms_norm(x, w, 1e-6, offset, casting),
        lambda x, w: rms_norm(x, w + offset),
        rand(2, 5),
        rand(),
    )


@thorough
def test_rms_norm_of_many_short_rows(agree):
    """It has kernels of its own."""
    x, w = torch.randn(32771, 16, requires_grad=True), torch.randn(16, requires_grad=True)
    agree(lambda x, w: liger.liger_rms_norm(x, w, 1e-6), rms_norm, x, w)


def test_layer_norm(agree, rand):
    agree(
        lambda x, w, b: liger.liger_layer_norm(x, w, b, 1e-6),
        lambda x, w, b: F.layer_norm(x, w.shape, w, b, 1e-6),
        rand(2, 5),
        rand(),
        rand(),
    )


def test_rope(agree, rand):
    size = {1000: 80, 4096: 128, 123: 42, 14336: 64}[rand.width]
    angles = torch.randn(1, 7, size // 2).repeat(1, 1, 2)
    q, k = rand(2, 6, 7, last=size), rand(2, 3, 7, last=size)

    def reference(q, k, cos, sin):
        turn = lambda x: torch.cat([-x[..., size // 2 :], x[..., : size // 2]], -1)  # noqa: E731
        return [x * cos + turn(x) * sin for x in (q, k)]

    agree(liger.liger_rope, reference, q, k, angles.cos().to(q.dtype), angles.sin().to(q.dtype))


def test_swiglu(agree, rand):
    agree(liger.liger_swiglu, lambda a, b: F.silu(a) * b, rand(2, 5), rand(2, 5))


def test_geglu(agree, rand):
    agree(liger.liger_geglu, lambda a, b: F.gelu(a, approximate="tanh") * b, rand(2, 5), rand(2, 5))


def labels(count, classes):
    result = torch.randint(classes, (count,))
    result[1] = -100
    return result


@pytest.mark.parametrize(
    "options",
    [
        {},
        pytest.param({"reduction": "none"}, marks=thorough),
        pytest.param({"reduction": "sum", "label_smoothing": 0.1}, marks=thorough),
    ],
    ids=str,
)
def test_cross_entropy(agree, rand, options):
    agree(
        lambda x, y: liger.liger_cross_entropy(x, y, **options),
        lambda x, y: F.cross_entropy(x, y, **options),
        rand(6),
        labels(6, rand.width),
    )


@thorough
def test_cross_entropy_over_a_real_vocabulary(agree):
    agree(
        lambda x, y, w: liger.liger_cross_entropy(x, y, w, softcap=30.0),
        lambda x, y, w: F.cross_entropy(30 * torch.tanh(x / 30), y, w),
        torch.randn(4, 128256, requires_grad=True),
        labels(4, 128256),
        torch.rand(128256),
    )


def sparsemax(x):
    ordered = x.sort(descending=True).values
    thresholds = (ordered.cumsum(-1) - 1) / torch.arange(1, x.shape[-1] + 1)
    return F.relu(x - thresholds.gather(-1, (ordered > thresholds).sum(-1, keepdim=True) - 1))


def poly_norm(x, w, b):
    return sum(w[i] * rms_norm(x ** (3 - i)) for i in range(3)) + b


def jsd(p, q):
    mean = ((p.exp() + q.exp()) / 2).log()
    return sum((x.exp() * (x - mean)).sum() for x in (p, q)) / (2 * len(p))


def distribution(x, grad=False):
    return x.detach().float().softmax(-1).requires_grad_(grad)


def log_distribution(x, grad=False):
    return distribution(x).log().requires_grad_(grad)


OTHERS = {
    "softmax": (liger.liger_softmax, lambda x: x.softmax(-1), lambda r: [r(5)]),
    "sparsemax": (liger.liger_sparsemax, sparsemax, lambda r: [r(5).float()]),
    "relu_squared": (liger.liger_relu_squared, lambda x: F.relu(x) ** 2, lambda r: [r(5)]),
    "poly_norm": (
        liger.liger_poly_norm,
        poly_norm,
        lambda r: [r(5).float(), r(last=3).float(), r(last=1)[0].float()],
    ),
    "fused_add_rms_norm": (
        lambda x, residual, w: liger.liger_fused_add_rms_norm(x, residual, w, 1e-6),
        lambda x, residual, w: (rms_norm(x + residual, w), x + residual),
        lambda r: [r(5), r(5), r()],
    ),
    "group_norm": (
        lambda x, w, b: liger.liger_group_norm(x, w, b, 6, 3, 1e-6),
        lambda x, w, b: F.group_norm(x, 3, w, b, 1e-6),
        lambda r: [r(2, 6), r(last=6), r(last=6)],
    ),
    "kl_div": (
        lambda p, q: liger.liger_kl_div(p, q, reduction="batchmean"),
        lambda p, q: F.kl_div(p, q, reduction="batchmean"),
        lambda r: [log_distribution(r(5), True), distribution(r(5))],
    ),
    "jsd": (liger.liger_jsd, jsd, lambda r: [log_distribution(r(5), True), log_distribution(r(5))]),
    "tvd": (
        lambda p, q: liger.liger_tvd(p, q, reduction="sum"),
        lambda p, q: (p - q).abs().sum() / 2,
        lambda r: [distribution(r(5), True), distribution(r(5))],
    ),
    "fused_linear_cross_entropy": (
        liger.liger_fused_linear_cross_entropy,
        lambda x, w, y: F.cross_entropy(x @ w.T, y),
        lambda r: [r(6, last=16) / 4, r(r.width, last=16), labels(6, r.width)],
    ),
}


@thorough
@pytest.mark.parametrize("name", OTHERS)
def test_other_ops(agree, rand, name):
    function, reference, make_inputs = OTHERS[name]
    agree(function, reference, *make_inputs(rand))


def test_weights_that_are_mapped_from_a_file_at_an_odd_offset():
    x, weight = torch.randn(3, 64), torch.randn(64)
    mapped = torch.frombuffer(bytearray(b"." + weight.numpy().tobytes()), dtype=x.dtype, offset=1)
    torch.testing.assert_close(liger.liger_rms_norm(x, mapped, 1e-6), rms_norm(x, weight))
