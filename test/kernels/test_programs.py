"""Random mixtures of products, reductions, memory and control flow, against NumPy."""

import random
import runpy
import types

import numpy as np
import pytest
import torch

# Every value is a small integer, so every result is exact in any order.
SOURCE = """
def kernel(x, scratch, out, steps):
    r, c = tl.arange(0, {size})[:, None], tl.arange(0, {size})[None, :]
    at, across, area = r * {size} + c, r + c * {size}, {size} * {size}
    a, b, d = tl.load(x + at), tl.load(x + area + across), ((r + c) % 3).to(tl.float16)
    total = tl.zeros(({size}, {size}), tl.float32)
    k = 0
{body}
    tl.store(out + at, total + a.to(tl.float32))
    tl.store(out + area + across, b + d)
"""
ASSIGNMENTS = [
    "{t} = (tl.dot({u}, {v}).to(tl.int32) % 3).to(tl.float16)",
    "total = tl.dot({u}, {v}, total)",
    "total = tl.dot({u}, {v}, total)",
    "{t} = tl.where({u} > {v}, {u}, -{v})",
    "{t} = (({u} + tl.sum({v}, {axis})[{spread}]).to(tl.int32) % 3).to(tl.float16)",
    "{t} = tl.minimum({u}, tl.max({v}, {axis})[{spread}].to(tl.float16) - 1) * 0 + {v}",
    "{t} = (tl.cumsum({u}, {axis}).to(tl.int32) % 4).to(tl.float16)",
    "tl.store(scratch + {place}, {u})",
]
OPERANDS = [
    "{name}",
    "{name}",
    "tl.trans({name})",
    "tl.load(x + (k + {page}) * area + {place})",
    "tl.load(x + (k + {page}) * area + {place}, r < 16 + k, 0.0)",
    "tl.load(scratch + {place})",
]


def statements(rng, depth):
    def choices():
        return {"place": rng.choice(["at", "across"]), "page": rng.randrange(3)}

    for _ in range(rng.choice([1, 2, 3])):
        if depth < 3 and rng.random() < 0.6 / depth:
            loop = rng.random() < 0.75
            yield f"for k{depth} in range(steps):" if loop else "if k % 2 == 0:"
            yield f"    k = k{depth}" if loop else "    k += 0"
            yield from ("    " + line for line in statements(rng, depth + 1))
            continue
        u, v = (rng.choice(OPERANDS).format(name=rng.choice("abd"), **choices()) for _ in "uv")
        spread = rng.choice([":, None", "None, :"])
        names = {"t": rng.choice("abd"), "u": u, "v": v, "axis": rng.randrange(2), "spread": spread}
        yield rng.choice(ASSIGNMENTS).format(**names, **choices())


class Tile(np.ndarray):
    def to(self, dtype):
        return self.astype(dtype)

    def __mod__(self, divisor):
        return np.fmod(self, divisor)


def in_numpy(source, memory, *arguments):
    """Runs the kernel's text with pointers as indices into `memory`."""
    tl = types.SimpleNamespace(
        float16=np.float64,
        float32=np.float64,
        int32=np.int32,
        arange=lambda *ends: np.arange(*ends).view(Tile),
        zeros=np.zeros,
        load=lambda p, mask=True, other=0: np.where(mask, memory[p], other).view(Tile),
        store=memory.__setitem__,
        dot=lambda x, y, total=0: x @ y + total,
        trans=np.transpose,
        where=lambda *choice: np.where(*choice).view(Tile),
        **{name: getattr(np, name) for name in ("sum", "max", "minimum", "cumsum")},
    )
    names = {"tl": tl}
    exec(source, names)
    names["kernel"](*arguments)


@pytest.mark.filterwarnings("ignore:.*stages do not fit")
@pytest.mark.parametrize("seed", range(20))
def test_random_programs(run_both, tmp_path, seed):
    rng = random.Random(seed)
    size, steps = rng.choice([16, 32, 64, 64]), rng.choice([0, 2, 4])
    body = "\n".join("    " + line for _ in range(2) for line in statements(rng, 1))
    source = SOURCE.format(size=size, body=body)
    path = tmp_path / "random_kernel.py"
    path.write_text("import triton\nimport triton.language as tl\n@triton.jit" + source)

    x = torch.randint(-2, 3, (9, size, size)).half()
    out = torch.full((2, size, size), torch.nan)
    memory = torch.cat([x, out]).double().flatten().numpy()
    in_numpy(source, memory, 0, 8 * size**2, 9 * size**2, steps)
    options = {"num_warps": rng.choice([2, 4, 4, 8]), "num_stages": rng.choice([1, 2, 3, 4])}
    run_both(runpy.run_path(str(path))["kernel"], (1,), x, x[8], out, steps, **options)
    np.testing.assert_array_equal(torch.cat([x, out]).flatten(), memory, source)
