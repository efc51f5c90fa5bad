"""Inductor's templates, as render_inductor.py had Inductor write them for these sizes."""

from functools import partial
from typing import Any

import torch
from attention_launches import LOG2_E, SCALE, TOLERANCE, pack, unpack
from batches import listed, normal
from capture import Captured, capture
from launch import ROUNDING, Launch, Launches
from packages import module, table
from references import SINGLE_TOLERANCE, attend_packed, attention_gradients

BLOCK = 128


def matmul_sizes(large: bool) -> tuple[int, int, int]:
    return (4096, 14336, 4096) if large else (208, 272, 1024)


def attention_sizes(large: bool) -> tuple[int, int, int, int]:
    """The batch, query heads, key heads and length."""
    return (2, 32, 8, 2048) if large else (1, 2, 1, 384)


def file_stem(name: str, large: bool) -> str:
    return f"{name}_{'large' if large else 'small'}"


def _capture(name: str, large: bool, *args: Any) -> Captured:
    stem = file_stem(name, large)
    launch = table(f"inductor/{stem}.json")
    kernel = getattr(module(f"inductor.{stem}"), launch["kernel"])
    return capture(lambda: kernel[launch["grid"]](*args), **launch["options"])


def matmul(large: bool, device: str) -> Launch:
    m, n, k = matmul_sizes(large)
    a, b = normal(m, k, device=device), normal(n, k, device=device)
    captured = _capture("matmul", large, a, b, a.new_empty(m, n))
    return captured.expect("out_ptr0", lambda: a.double() @ b.double().T, ROUNDING[a.dtype])


def flex_attention(backward: bool, large: bool, device: str) -> Launch:
    """Causal, through lists of the blocks that are partly and wholly visible."""
    batch, heads, groups, length = attention_sizes(large)
    q, do = normal(2, batch, heads, length, 128, device=device)
    k, v = normal(2, batch, groups, length, 128, device=device)
    partly = torch.eye(length // BLOCK, dtype=torch.bool, device=device)
    wholly = torch.ones_like(partly).tril(-1)
    packed, lengths = [pack(x) for x in (q, k, v, do)], [length] * batch
    by_head = partial(unpack, batch)
    o, lse = attend_packed(*packed[:3], SCALE, lengths)
    expected = by_head(o), by_head(lse * LOG2_E)
    if not backward:
        statistics = torch.empty(2, batch, heads, length, device=device)
        args = (q, k, v, *statistics, *listed(partly), *listed(wholly), torch.empty_like(q))
        return _capture("attention", large, *args).expect(
            "out_ptr0 arg_LSE", lambda: expected, (TOLERANCE, SINGLE_TOLERANCE)
        )

    delta = (o * packed[3]).sum(-1).float()
    lists = [x for mask in (partly, partly.T, wholly, wholly.T) for x in listed(mask)]
    dq, dk, dv = map(torch.empty_like, (q, k, v))

    def reference() -> Any:
        first, *shared = map(by_head, attention_gradients(*packed, delta, SCALE, lengths))
        return first, *(x.unflatten(1, (groups, -1)).sum(2) for x in shared)

    args = (q, k, v, expected[1].float(), by_head(delta), do, dq, dv, *lists, dk)
    captured = _capture("attention_backward", large, *args)
    return captured.expect("arg_DQ out_ptr0 arg_DV", reference, TOLERANCE)


LAUNCHES: Launches = {
    "inductor_matmul": matmul,
    "inductor_flex_attention": partial(flex_attention, False),
    "inductor_flex_backward": partial(flex_attention, True),
}
