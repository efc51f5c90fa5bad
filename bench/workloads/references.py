"""What the families of kernels compute, in float64. Sequences are [token, head, feature]."""

import math
from collections.abc import Callable, Sequence

import torch
from batches import chunks, spans
from launch import ROUNDING
from torch import Tensor

# For float32 results of float32 sums and approximate exponentials.
SINGLE_TOLERANCE = 1e-4


def attention_tolerance(dtype: torch.dtype) -> float:
    """For a product with an operand that the kernel rounds, as attention does its probabilities.

    Those errors add up to a deviation of 0.55 roundings of a row's mean magnitude. The worst of 10^8
    elements is six deviations out, and the result is rounded once more.
    """
    return 4.5 * ROUNDING[dtype]


def _per_head(x: Tensor, heads: int) -> Tensor:
    """[head, token, feature], in which each head of a group has its own copy."""
    return x.double().repeat_interleave(heads // x.shape[1], 1).transpose(0, 1)


def _scores(q: Tensor, k: Tensor, scale: float, visible: Tensor | None = None) -> Tensor:
    """Causal, with the queries at the end of the keys."""
    (queries, heads, features), (keys, groups, _) = q.shape, k.shape
    grouped = q.double().view(queries, groups, -1, features)
    scores = torch.einsum("qghd,kgd->ghqk", grouped * scale, k.double())
    hidden = torch.ones(queries, keys, dtype=torch.bool, device=q.device).triu(keys - queries + 1)
    if visible is not None:
        hidden = hidden | ~visible[:, None]
    return scores.masked_fill_(hidden, -math.inf).reshape(heads, queries, keys)


def attend(q: Tensor, k: Tensor, v: Tensor, scale: float, visible: Tensor | None = None) -> tuple[Tensor, Tensor]:
    """The result and the log-sum-exp of one causal sequence. `visible` is [key head, query, key]."""
    scores = _scores(q, k, scale, visible)
    grouped = scores.softmax(-1).unflatten(0, (v.shape[1], -1))
    return torch.einsum("ghqk,kgd->qghd", grouped, v.double()).flatten(1, 2), scores.logsumexp(-1).T


def attend_packed(q: Tensor, k: Tensor, v: Tensor, scale: float, lengths: Sequence[int],
                  keys: Sequence[Tensor] | None = None) -> tuple[Tensor, Tensor]:
    """`keys` has each sequence's rows of k and v, unless those are packed as q is."""
    rows = spans(lengths)
    results, sums = zip(*(attend(q[own], k[seen], v[seen], scale) for own, seen in zip(rows, keys or rows)))
    return torch.cat(results), torch.cat(sums)


def attention_gradients(q: Tensor, k: Tensor, v: Tensor, do: Tensor, delta: Tensor, scale: float,
                        lengths: Sequence[int]) -> tuple[Tensor, ...]:
    """dq, dk and dv, all by query head. `delta` is the sum of o * do over features."""
    heads, parts = q.shape[1], []
    for rows in spans(lengths):
        queries, keys, values, incoming = (_per_head(x[rows], heads) for x in (q, k, v, do))
        p = _scores(q[rows], k[rows], scale).softmax(-1)
        ds = (incoming @ values.mT).sub_(delta[rows].T[..., None]).mul_(p).mul_(scale)
        parts.append((ds @ keys, ds.mT @ queries, p.mT @ incoming))
    return tuple(torch.cat(gradient, 1).transpose(0, 1) for gradient in zip(*parts))


def dequantise(values: Tensor, scales: Tensor) -> Tensor:
    """Each scale covers a block of the matrix. A side of a block is a power of two, or all of it."""
    for axis in (0, 1):
        side = 1 << (math.ceil(values.shape[axis] / scales.shape[axis]) - 1).bit_length()
        scales = scales.repeat_interleave(side, axis).narrow(axis, 0, values.shape[axis])
    return values.double() * scales.double()


def nibbles(packed: Tensor, axis: int, order: Sequence[int] | None = None) -> Tensor:
    """Unpacks 4-bit integers along an axis, from the lowest bits unless an order is given."""
    places = order or range(2 * packed.element_size())
    return torch.stack([(packed >> 4 * place) & 15 for place in places], axis + 1).flatten(axis, axis + 1)


def routed_matmul(x: Tensor, choices: Tensor, weight_of: Callable[[int], Tensor]) -> Tensor:
    """[token, choice, n] from [token, k], and the chosen expert's [n, k]."""
    result = None
    for expert in choices.unique().tolist():
        tokens, places = (choices == expert).nonzero(as_tuple=True)
        product = x[tokens].double() @ weight_of(expert).double().T
        if result is None:
            result = product.new_empty(*choices.shape, product.shape[1])
        result[tokens, places] = product
    return result


def chunk_states(k: Tensor, v: Tensor, gates: Tensor, lengths: Sequence[int], size: int,
                 w: Tensor | None = None) -> tuple[Tensor, Tensor, Tensor]:
    """The gated recurrence h = decay * h + k.T @ (v - w @ h), a chunk at a time.

    Gives the state before each chunk, the state after each sequence, and v - w @ h. `gates` is
    [token, head, 1 or feature].
    """
    heads = v.shape[1]
    before, last, corrected = [], {}, []
    zero = v.new_zeros(heads, k.shape[2], v.shape[2], dtype=torch.float64)
    for sequence, rows in chunks(lengths, size):
        keys, values, g = (_per_head(x[rows], heads) for x in (k, v, gates))
        state = last.get(sequence, zero)
        if w is not None:
            values = values - _per_head(w[rows], heads) @ state
        last[sequence] = g[:, -1:].exp2().mT * state + (keys * (g[:, -1:] - g).exp2()).mT @ values
        before.append(state)
        corrected.append(values.transpose(0, 1))
    return torch.stack(before), torch.stack(list(last.values())), torch.cat(corrected)


def chunk_outputs(q: Tensor, k: Tensor, v: Tensor, gates: Tensor, states: Tensor,
                  lengths: Sequence[int], size: int) -> Tensor:
    """Gated linear attention, from the state before each chunk. `gates` is [token, head, 1]."""
    parts = []
    for (_, rows), state in zip(chunks(lengths, size), states, strict=True):
        queries, keys, values, g = (_per_head(x[rows], v.shape[1]) for x in (q, k, v, gates))
        within = (queries @ keys.mT * (g - g.mT).exp2()).tril()
        parts.append(g.exp2() * (queries @ state.double()) + within @ values)
    return torch.cat(parts, 1).transpose(0, 1)
