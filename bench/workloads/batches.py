"""Random inputs in the forms that servers hand to kernels: packed, paged, routed and quantised."""

import random
from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple

import torch
import torch.nn.functional as F
from triton import cdiv


def normal(*shape: int, device: str, scale: float = 1, dtype: torch.dtype = torch.bfloat16) -> torch.Tensor:
    return torch.randn(shape, device=device).mul_(scale).to(dtype)


def quantised(*shape: int, device: str, dtype: torch.dtype) -> torch.Tensor:
    """Values of an 8-bit type, spread over most of its range."""
    return torch.randn(shape, device=device).mul_(32).clamp_(-127, 127).to(dtype)


def scales(*shape: int, device: str, around: float = 1 / 32, dtype: torch.dtype = torch.float32) -> torch.Tensor:
    return ((0.5 + torch.rand(shape, device=device)) * around).to(dtype)


def integers(values: Sequence[int], device: str) -> torch.Tensor:
    return torch.tensor(values, dtype=torch.int32, device=device)


def ragged(count: int, shortest: int, longest: int) -> list[int]:
    """Lengths that are the same in every run, so that times can be compared."""
    generator = random.Random(0)
    return [generator.randint(shortest, longest) for _ in range(count)]


def starts(lengths: Sequence[int], device: str) -> torch.Tensor:
    """Where each packed sequence starts, and where the last one ends."""
    return integers([0, *accumulate(lengths)], device)


def spans(lengths: Sequence[int]) -> list[slice]:
    return [slice(*ends) for ends in pairwise([0, *accumulate(lengths)])]


def chunks(lengths: Sequence[int], size: int) -> list[tuple[int, slice]]:
    """Each chunk's sequence and rows. A sequence starts a new chunk."""
    return [(sequence, slice(start, min(start + size, span.stop)))
            for sequence, span in enumerate(spans(lengths)) for start in range(span.start, span.stop, size)]


class Pages(NamedTuple):
    table: torch.Tensor  # [sequence, position // page size], padded with page 0
    slots: list[torch.Tensor]  # for each sequence, its tokens' rows in the cache
    count: int


def paged(lengths: Sequence[int], size: int, device: str) -> Pages:
    """Scatters the sequences over a cache. Rows of the table are padded as servers pad them."""
    needed = [cdiv(length, size) for length in lengths]
    owned = torch.randperm(sum(needed), device=device).split(needed)
    table = torch.zeros(len(lengths), cdiv(max(needed), 16) * 16, dtype=torch.int32, device=device)
    slots = []
    for row, pages, length in zip(table, owned, lengths):
        row[: len(pages)] = pages
        slots.append((pages[:, None] * size + torch.arange(size, device=device)).flatten()[:length])
    return Pages(table, slots, sum(needed))


def route(tokens: int, experts: int, top: int, device: str) -> torch.Tensor:
    """[token, choice] gives an expert. Some experts are more popular than others."""
    popularity = torch.linspace(0, 1, experts, device=device)
    return (torch.randn(tokens, experts, device=device) + popularity).topk(top).indices


class Sorted(NamedTuple):
    rows: torch.Tensor  # indices of the flattened choices, by expert; padding is one past the last
    experts: torch.Tensor  # of each block of rows
    used: torch.Tensor  # how many of the rows belong to an expert's blocks


def sort_into_blocks(choices: torch.Tensor, experts: int, block: int) -> Sorted:
    """Pads each expert's rows to whole blocks, in arrays that are sized for the worst case."""
    flat = choices.flatten()
    counts = flat.bincount(minlength=experts)
    padded = (counts + block - 1) // block * block
    ordered, order = flat.sort(stable=True)
    gaps = (padded - counts).cumsum(0) - (padded - counts)
    blocks = cdiv(len(flat) + experts * (block - 1), block)
    rows = flat.new_full((blocks * block,), len(flat))
    rows[torch.arange(len(flat), device=flat.device) + gaps[ordered]] = order
    owners = torch.repeat_interleave(padded // block)
    return Sorted(rows.int(), F.pad(owners, (0, blocks - len(owners))).int(), padded.sum().int()[None])


def gates(lengths: Sequence[int], size: int, *shape: int, device: str) -> torch.Tensor:
    """Base-2 logarithms of decays, summed from the start of each chunk."""
    steps = F.logsigmoid(torch.randn(sum(lengths), *shape, device=device)) / size
    return torch.cat([steps[rows].cumsum(0) for _, rows in chunks(lengths, size)])


def listed(blocks: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """For each row of a mask, how many elements are set, and their places before all others."""
    places = blocks.int().argsort(dim=-1, descending=True, stable=True)
    return blocks.sum(-1).int(), places.int().contiguous()
