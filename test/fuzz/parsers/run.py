"""Runs libFuzzer on a parser, from seeds that are made of the repository's own programs.

    run.py npy|ptx|ttir|stablehlo FOLDER [libFuzzer's flags]

FOLDER keeps the corpus and what fails, so a later run goes on from an earlier one.
"""

import io
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np

ROOT = Path(__file__).resolve().parents[3]
LONGEST = 6000


def texts(*patterns):
    for pattern in patterns:
        for path in sorted(ROOT.glob(pattern)):
            for part in path.read_text().split("// -----"):
                yield re.sub(r"^\s*//.*\n", "", part, flags=re.M)


def npy():
    for dtype in ["<f4", ">i2", "|b1", "|V2", "<u8"]:
        for shape in [(), (0,), (3,), (2, 3, 2)]:
            for version in [(1, 0), (2, 0)]:
                file = io.BytesIO()
                np.lib.format.write_array(file, np.zeros(shape, dtype).T, version)
                yield file.getvalue()


def ptx():
    """Whole files, and a small kernel around each few lines of the simulator's tests."""
    yield from texts("test/inputs/*.ptx")
    for name in ["axpy.ttir", "call.mlir", "collectives.mlir", "ldmatrix.mlir"]:
        command = [ROOT / "build/bin/heddle", "compile", "--emit=asm", ROOT / "test/inputs" / name]
        yield re.sub(r"//.*", "", subprocess.check_output(command, text=True))
    head = ".version 8.7\n.target sm_90a\n.address_size 64\n.entry k(.param .u64 out) {\n"
    head += ".reg .pred %p<9>; .reg .b16 %h<9>; .reg .b32 %r<99>, %f<99>; .reg .b64 %rd<9>;\n"
    for source in texts("test/simulator/*Test.cpp"):
        for code in re.findall(r'R"\((.*?)\)"|"([^"\n]*;)"', source, flags=re.S):
            yield head + "".join(code) + "\n}"


def ttir():
    return (text for text in texts("test/**/*.ttir", "test/lit/**/*.mlir") if "tt.func" in text)


def stablehlo():
    found = list(texts("bench/programs/*.mlir", "test/lit/**/*.mlir"))
    if shared := os.environ.get("HEDDLE_STABLEHLO"):
        # The shortest file of each kind.
        paths = sorted(Path(shared).glob("testdata/*.mlir"), key=lambda path: -path.stat().st_size)
        for path in {re.split(r"_[a-z]*\d|_bool", path.name)[0]: path for path in paths}.values():
            found.append(re.sub(r"^\s*//.*\n|.*@check\..*\n", "", path.read_text(), flags=re.M))
    return (text for text in found if "stablehlo." in text)


def main(name, folder, *flags):
    corpus = Path(folder, name)
    corpus.mkdir(parents=True, exist_ok=True)
    words = set()
    for number, seed in enumerate({f.__name__: f for f in (npy, ptx, ttir, stablehlo)}[name]()):
        data = seed.encode() if isinstance(seed, str) else seed
        words |= set(re.findall(rb"[a-zA-Z.#!][\w.]{1,40}", data))
        if len(data) <= LONGEST:
            (corpus / f"seed{number}").write_bytes(data)
    dictionary = corpus.with_suffix(".dict")
    dictionary.write_bytes(b"".join(b'"%s"\n' % word for word in sorted(words)))
    program = ROOT / "build/bin" / f"fuzz-{name if name in ('npy', 'ptx') else 'mlir'}"
    settings = [f"-dict={dictionary}", f"-artifact_prefix={corpus}-", f"-max_len={LONGEST}"]
    os.execv(program, [program, corpus, *settings, "-timeout=30", "-max_total_time=600", *flags])


if __name__ == "__main__":
    main(*sys.argv[1:])
