"""What an analysis claims of a value must hold each time that the reference computes it."""

import random
import re
import subprocess
from collections import Counter, defaultdict

import numpy as np
import pytest
from differential import kernels
from differential.ir import PRECISION, width
from differential.kernel_reference import KernelInterpreter
from differential.reference import Undefined, unsigned


class Recorder(KernelInterpreter):
    def __init__(self, case, launch):
        self.history = defaultdict(list)
        super().__init__(case, launch)

    def define(self, value, x):
        super().define(value, x)
        self.history[value.name].append(x)


def index_arithmetic(rng):
    """A kernel, and every value that each name had in a few launches."""
    b = kernels.KernelBuilder(rng, multiplies=False)
    b.oddness, shape = 0.4, b.shape()

    def fill():
        step = b.any(16, 1, b.shift)
        carried = b.carry(lambda: b.index(shape, 2), lambda at: b.add(at, step))
        b.compare(b.any("slt", "sge", "ugt", "sle"), b.add(carried, b.index(shape, 3)), b.shift())
        b.addresses(b.any("i8", "f16", "i64"), shape, [b.any(0, 1, 2) for _ in shape])
        b.index(shape, 4)

    b.loop(16, fill)
    case, history = b.finish("sm_80"), defaultdict(list)
    for _ in range(3):
        try:
            with np.errstate(all="ignore"):
                for name, values in Recorder(
                    case, b.launch(0.4) | {"grid": [2, 2]}
                ).history.items():
                    history[name] += values
        except Undefined:
            pass
    return case, history


@pytest.fixture(scope="module")
def claims(root):
    """For an analysis, gives the numbers of each remark, with its value and all that it was."""
    rng, lines, values = random.Random(0), [], {}
    for number in range(70):
        case, history = index_arithmetic(rng)
        results = {op.results[0].name: op for op in case.body.walk() if len(op.results) == 1}
        for line in str(case).replace("@main", f"@kernel{number}").splitlines():
            lines.append(line)
            op = results.get(line.split()[0])
            if op and not op.regions and op.results[0].element not in PRECISION:
                values[len(lines)] = op.results[0], history[op.results[0].name], line

    def of(analysis):
        passes = ["--import-triton", f"--tile-print-analysis=analysis={analysis}"]
        command = [root / "build/bin/heddle-opt", *passes, "--mlir-print-op-on-diagnostic=false"]
        done = subprocess.run(command, input="\n".join(lines), capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        # Of the ops that a line became, the last has its value.
        for line, remark in dict(re.findall(r":(\d+):\d+: remark: (.*)", done.stderr)).items():
            if int(line) in values:
                yield [int(n) for n in re.findall(r"-?\d+", remark)], *values[int(line)]

    return of


def test_contiguity_constancy_and_divisibility(claims):
    strong = Counter()
    for numbers, value, history, line in claims("alignment"):
        is_pointer = value.element.startswith("!")
        step = width(value.element) // 8 if is_pointer else 1
        for dim, facts in enumerate(np.reshape(numbers, (3, -1)).T):
            contiguity, constancy, divisibility = facts.tolist()
            strong.update(np.flatnonzero((facts > 1) & (history != [])).tolist())
            for x in history:
                x = np.moveaxis(np.atleast_1d(x), dim, -1)
                runs, same = x.reshape(-1, contiguity), x.reshape(-1, constancy)
                # A run may wrap, and for an address that is in its 32-bit offset.
                assert contiguity == 1 or (np.diff(runs).astype(np.int32) == 1).all(), line
                assert (same == same[:, :1]).all(), line
                assert not (runs[:, 0].astype(np.int64) * step % divisibility).any(), line
    assert min(strong[kind] for kind in range(3)) > 500


def test_ranges(claims):
    narrow = 0
    for (low, high, unsigned_low, unsigned_high), value, history, line in claims("ranges"):
        narrow += bool(history) and 0 < high - low < 2 ** (width(value.element) - 1)
        for x in history:
            signed = -x.astype(np.int8) if value.element == "i1" else x
            assert low <= int(signed.min()) and int(signed.max()) <= high, line
            assert unsigned_low <= int(unsigned(x).min()), line
            assert int(unsigned(x).max()) <= unsigned_high, line
    assert narrow > 500
