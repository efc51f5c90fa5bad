"""The matmul and attention workloads at other sizes and tiles, from a few blocks to many waves."""

from functools import partial

import kernels
import torch
import torch.nn.functional as F
from launch import Launch, Launches, poisoned
from references import attention_tolerance
from triton import cdiv

# M, N and K, the tile, warps and stages.
MATMULS = [
    (4096, 4096, 4096, 128, 256, 64, 8, 4),
    (4096, 4096, 4096, 128, 128, 64, 8, 4),
    (4096, 4096, 4096, 128, 128, 64, 4, 3),
    (2048, 2048, 2048, 128, 256, 64, 8, 3),
    (1024, 1024, 1024, 64, 128, 64, 4, 4),
    (512, 512, 512, 64, 64, 64, 4, 3),
    (16384, 4096, 512, 128, 128, 64, 4, 4),
    (5008, 3008, 2000, 128, 128, 32, 4, 4),
    (128, 14336, 4096, 64, 64, 128, 4, 4),
    (16, 14336, 4096, 16, 64, 128, 4, 4),
]
# Heads, length and head size, the tile, warps and stages.
ATTENTIONS = [
    (32, 8192, 128, 128, 128, 8, 3),
    (32, 8192, 128, 128, 128, 8, 2),
    (16, 16384, 128, 128, 128, 8, 3),
    (128, 1024, 128, 128, 64, 8, 3),
    (64, 2048, 128, 64, 64, 4, 3),
    (64, 4096, 64, 128, 128, 8, 3),
    (32, 4096, 256, 128, 64, 8, 2),
]


def matmul(sizes: tuple[int, ...], large: bool, device: str) -> Launch:
    """A small launch keeps only the tile, the warps and the stages of `sizes`."""
    m, n, k, bm, bn, bk, warps, stages = sizes
    m, n, k = (m, n, k) if large else (208, 272, 528)
    a, b = torch.randn(m, k, device=device).half(), torch.randn(k, n, device=device).half()
    return Launch(
        kernels.matmul,
        (cdiv(m, bm) * cdiv(n, bn),),
        (a, b, poisoned(m, n, like=a), m, n, k),
        {"BM": bm, "BN": bn, "BK": bk},
        2,
        lambda: a.double() @ b.double(),
        4e-3,
        {"num_warps": warps, "num_stages": stages},
    )


def attention(sizes: tuple[int, ...], large: bool, device: str) -> Launch:
    heads, length, dim, bm, bn, warps, stages = sizes
    heads, length = (heads, length) if large else (2, 512)
    q, k, v = torch.randn(3, 1, heads, length, dim, device=device).half()
    return Launch(
        kernels.attention,
        (length // bm, heads),
        (q[0], k[0], v[0], poisoned(heads, length, dim, like=q), length, dim**-0.5),
        {"D": dim, "BM": bm, "BN": bn},
        3,
        lambda: F.scaled_dot_product_attention(q.float(), k.float(), v.float(), is_causal=True)[0],
        attention_tolerance(q.dtype),
        {"num_warps": warps, "num_stages": stages},
        by_row=True,
    )


SHAPES: Launches = {
    **{"mm_{}x{}x{}_{}x{}x{}_w{}s{}".format(*each): partial(matmul, each) for each in MATMULS},
    **{"att_{}x{}x{}_{}x{}_w{}s{}".format(*each): partial(attention, each) for each in ATTENTIONS},
}
