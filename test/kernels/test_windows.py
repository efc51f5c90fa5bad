"""Random addresses and masks, with arguments on both sides of the copy engine's conditions."""

import importlib.util
import random

import numpy as np
import pytest
import torch

SOURCE = """
import triton
import triton.language as tl

@triton.jit(do_not_specialize={plain})
def kernel(x, eye, out, p, q, stride, rows, cols):
    a, b = tl.program_id(0), tl.program_id(1)
    i, j = tl.arange(0, 64)[:, None], tl.arange(0, 32)[None, :]
    acc, carried = tl.zeros((64, 32), tl.float32), 0
    identity = tl.load(eye + tl.arange(0, 32)[:, None] * 32 + j)
    for t in range({start}, {start} + 3):
        m, k = {row} + i, {column} + j
        acc = tl.dot(tl.load({address}, {mask}), identity, acc * 2)
        carried += {step}
    tl.store(out + ((b * 3 + a) * 64 + i) * 32 + j, acc)
"""
ROWS = [
    "a * 64",
    "(a * 2 + b) * 64",
    "(2 - a) * 64",
    "a * 64 + p",
    "((a + 3 * b) % 4) * 64",
    "(a + b) // 2 * 64",
    "a * 64 + carried",
    "a * q",
    "t * 64",
]
COLUMNS = ["0", "t * 32", "b * 32", "carried", "t * 32 + q", "t * 32 - 8", "b * 3"]
BASES = ["x", "x + q", "x + b * (p * 8)", "x + b * 4096", "x + t * stride", "x + (b % 2) * q * 16"]
OFFSETS = [
    "m * stride + k",
    "(m * stride + k)",
    "m * 128 + k",
    "(m % rows) * stride + k",
    "m + k * stride",
]
ROW_MASKS = [
    "(m < rows)",
    "(m <= rows)",
    "(m >= 0) & (m < rows)",
    "(m > p)",
    "(i < rows - a * 64)",
    "(i < 64)",
    "(i < 64)",
]
COLUMN_MASKS = [
    "(k < cols)",
    "(j < cols - t * 32)",
    "(k >= 0) & (k < cols)",
    "(j < 32)",
    "(j < 32)",
]
MARGIN = 1 << 17


def expected(parts, memory, arguments):
    out = np.zeros((2, 3, 64, 32), np.float32)
    names = dict(zip(("p", "q", "stride", "rows", "cols"), arguments, strict=True))
    names |= {"x": MARGIN, "i": np.arange(64)[:, None], "j": np.arange(32)[None, :], "np": np}
    for b, a in np.ndindex(2, 3):
        names |= {"a": a, "b": b, "carried": 0}
        first = eval(parts["start"], names)
        for names["t"] in range(first, first + 3):
            names["m"] = eval(parts["row"] + " + i", names)
            names["k"] = eval(parts["column"] + " + j", names)
            at = eval(parts["address"].replace("m % rows", "np.fmod(m, rows)"), names)
            out[b, a] = out[b, a] * 2 + np.where(eval(parts["mask"], names), memory[at], 0)
            names["carried"] += eval(parts["step"], names)
    return out


@pytest.mark.parametrize("seed", range(4))
def test_a_window_reads_what_the_pointers_did(run, tmp_path, seed):
    rng, by_engine = random.Random(seed), []
    memory, eye = torch.randint(-8, 9, (2 * MARGIN,)).half(), torch.eye(32).half()
    for number in range(8):
        parts = {
            "start": rng.choice(["0", "0", "1", "a"]),
            "row": rng.choice(ROWS),
            "column": rng.choice(COLUMNS),
            "address": f"{rng.choice(BASES)} + {rng.choice(OFFSETS)}",
            "mask": f"{rng.choice(ROW_MASKS)} & {rng.choice(COLUMN_MASKS)}",
            "step": rng.choice(["32", "q", "-8"]),
        }
        path = tmp_path / f"kernel{number}.py"
        path.write_text(SOURCE.format(plain=["p", "q", "stride", "rows", "cols"], **parts))
        module = importlib.util.module_from_spec(
            importlib.util.spec_from_file_location("made", path)
        )
        module.__spec__.loader.exec_module(module)
        for odds in (0, 0, 0.3, 0.3):
            choices = [
                ([0, 16], [-16, 5]),
                ([8, 64], [-8, 3]),
                ([128, 200], [-128, 0, 131]),
                ([128, 256], [100, 1]),
                ([96, 77], [0, -5]),
            ]
            arguments = [
                rng.choice(rare if rng.random() < odds else usual) for usual, rare in choices
            ]
            out = torch.full((2, 3, 64, 32), float("nan"))
            run(module.kernel, (3, 2), memory[MARGIN:], eye, out, *arguments)
            assert np.array_equal(out, expected(parts, memory.numpy(), arguments)), (
                parts,
                arguments,
            )
            by_engine.append(run.counters["copy_engine_bytes"] > 0)
    assert any(by_engine) and not all(by_engine)
