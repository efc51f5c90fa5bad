"""Takes HIVM through Huawei's open compiler, and runs it on the CPU."""

import ctypes
import functools
import importlib.util
import itertools
import math
import mmap
import operator
import re
import subprocess
from pathlib import Path

import numpy as np

PACKAGE = importlib.util.find_spec("ascendnpuir")
TOOLS = Path(PACKAGE.origin).parent / "bin" if PACKAGE else None


def run(*command, text=None):
    done = subprocess.run(command, input=text, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, re.findall(".*error.*", done.stderr)[:5] or done.stderr
    return done.stdout


def through_every_stage(text):
    """What `hivmc` would get. Each buffer must have its address, and each op its library call."""
    triton = "enable-triton-kernel-compile=true"
    planned = run(
        TOOLS / "bishengir-opt",
        "--split-input-file",
        "--hacc-append-device-spec=target=Ascend910B1",
        f"--lower-hfusion-pipeline={triton}",
        f"--convert-to-hivm-pipeline={triton}",
        f"--optimize-hivm-pipeline={triton}",
        text=text,
    )
    assert not re.findall(r".*(?:hivm.hir.v|hfusion|linalg|tensor<|memref.alloc).*", planned)
    assert not set(re.findall(r"call @(\w+)", planned)) - library_functions()
    return planned


@functools.cache
def library_functions():
    files = (TOOLS.parent / "lib").glob("meta_op.*.c220.bc")
    return set(re.findall(r"_mlir_ciface_(\w+)", run("llvm-nm-22", "--defined-only", *files)))


def _load(match):
    """The padding must reach all of the buffer that the copy does not."""
    line = f"memref.copy {match['a']}, {match['b']} : {match['ta']} to {match['tb']}\n"
    fill = re.search(r"pad_value = (\S+) : (\w+).*init_condition = (\S+)", match["rest"])
    if not fill:
        return line
    view = re.compile(rf"{match['b']} = memref.subview (%\w+).* : (memref<\w+>) to")
    whole, kind = view.findall(match.string, 0, match.start())[-1]
    value, element, condition = fill.groups()
    filling = f"linalg.fill ins({value} : {element}) outs({whole} : {kind})"
    return f"scf.if {condition} {{ {filling} }}\n{line}"


def _store(match):
    target = f"{match['b']} : {match['tb']}"
    kind = re.search(r"atomic = <(\w+)>", match["rest"])
    name = f"%stored{match.start()}"
    shape = match["ta"].removeprefix("tensor<").removesuffix(">")
    loose = ", ".join("?" * shape.count("x"))
    local = f"memref<{shape}, strided<[{loose}], offset: ?>>"
    line = f"{name} = bufferization.to_memref {match['a']} read_only : {local}\n"
    if not kind:
        return line + f"memref.copy {name}, {match['b']} : {local} to {match['tb']}"
    return line + (
        f"linalg.{kind[1]} ins({name}, {match['b']} : {local}, {match['tb']}) outs({target})"
    )


def _mmad(match):
    result, batch, flags, a, b, clears, ta, tb, c, tc = match.groups()
    name = f"%mmad{match.start()}"
    element = tc[tc.rindex("x") + 1 : -1]
    lead = "z, " if batch else ""
    left = "k, m" if "a_transpose" in flags else "m, k"
    right = "n, k" if "b_transpose" in flags else "k, n"
    maps = [f"affine_map<({lead}m, k, n) -> ({lead}{each})>" for each in (left, right, "m, n")]
    kinds = '"parallel", ' * bool(batch) + '"parallel", "reduction", "parallel"'
    narrow = ta[ta.rindex("x") + 1 : -1]
    extend, letter = ("arith.extsi", "i") if element == "i32" else ("arith.extf", "f")
    widen = f"{extend} %{{}} : {narrow} to {element}"
    if narrow == element:
        widen = f"arith.bitcast %{{}} : {narrow} to {element}"
    return f"""
        {name}_zero = arith.constant dense<{0 if letter == "i" else 0.0}> : {tc}
        {name} = arith.select {clears}, {name}_zero, {c} : {tc}
        {result} = linalg.generic {{indexing_maps = [{", ".join(maps)}],
            iterator_types = [{kinds}]}} ins({a}, {b} : {ta}, {tb}) outs({name} : {tc}) {{
        ^bb0(%x: {narrow}, %y: {narrow}, %sum: {element}):
          %wide_x = {widen.format("x")}
          %wide_y = {widen.format("y")}
          %product = arith.mul{letter} %wide_x, %wide_y : {element}
          %next = arith.add{letter} %sum, %product : {element}
          linalg.yield %next : {element}
        }} -> {tc}"""


def _scan(match):
    result, kind, source, tensor, axis = match.groups()
    name, element = f"%scan{match.start()}", tensor[tensor.rindex("x") + 1 : -1]
    dims = [f"d{dim}" for dim in range(tensor.count("x"))]
    earlier = ["k" if dim == f"d{axis}" else dim for dim in dims]
    maps = [
        f"affine_map<({', '.join(dims)}, k) -> ({', '.join(each)})>" for each in (earlier, dims)
    ]
    letter, point = ("i", "") if element[0] == "i" else ("f", ".0")
    return f"""
        {name} = arith.constant dense<{int(kind == "prod")}{point}> : {tensor}
        {result} = linalg.generic {{indexing_maps = [{", ".join(maps)}],
            iterator_types = [{'"parallel", ' * len(dims)}"reduction"]}}
            ins({source} : {tensor}) outs({name} : {tensor}) {{
        ^bb0(%x: {element}, %sum: {element}):
          %own = linalg.index {axis} : index
          %other = linalg.index {len(dims)} : index
          %counts = arith.cmpi ule, %other, %own : index
          %more = arith.{"add" if kind == "sum" else "mul"}{letter} %sum, %x : {element}
          %next = arith.select %counts, %more, %sum : {element}
          linalg.yield %next : {element}
        }} -> {tensor}"""


_SCAN = r"(\S+) = hivm.hir.vcum(\w+) ins\((\S+) : (\S+)\) .* cum_dims = \[(\d)\].*"
_COPY = r" ins\((?P<a>\S+) : (?P<ta>.*?)\) outs\((?P<b>\S+) : (?P<tb>.*?)\)(?P<rest>.*)"
_MMAD = (
    r"(\S+) = hivm.hir.(batch)?[mM]madL1 (.*?)ins\((\S+), (\S+), (\S+), .*? : (\S+), (\S+), .*?\) "
    r"outs\((\S+) : (\S+)\).*"
)
# Every allocation starts as NaN, and lasts for one program.
_ALLOCATOR = """
#include <string.h>
static char arena[1 << 30];
static size_t used;
void *take(size_t bytes) {
  char *start = arena + used;
  used += (bytes + 63) & -64;
  return memset(start, -1, bytes);
}
void drop(void) { used = 0; }
void memrefCopy(long size, long *from, long *to) {
  long rank = from[0], *a = (long *)from[1], *b = (long *)to[1], count = 1;
  for (long d = 0; d < rank; ++d) count *= a[3 + d];
  for (long i = 0; i < count; ++i) {
    long x = a[2], y = b[2];
    for (long d = rank, rest = i; d--; rest /= a[3 + d])
      x += rest % a[3 + d] * a[3 + rank + d], y += rest % a[3 + d] * b[3 + rank + d];
    memcpy((char *)b[1] + y * size, (char *)a[1] + x * size, size);
  }
}
"""


def to_upstream(function):
    """The package converts the vector ops. It has no rule for the copies and for the cube."""
    function = re.sub(r"hivm.hir.(?:load|copy(?= ins\(\S+ : memref))" + _COPY, _load, function)
    function = re.sub(r"hivm.hir.(?:store|copy)" + _COPY, _store, function)
    function = re.sub(_MMAD, _mmad, function)
    function = re.sub(r"hivm.hir.pipe_barrier.*", "", function)
    # Its rule for scans ignores the axis, and that for rounding to a whole float the direction.
    function = re.sub(_SCAN, _scan, function)
    function = re.sub(
        r"hivm.hir.vcast ins\((\S+) : (\S+)\) outs\(\S+ : \2\) round_mode = <(\w+)>.*",
        lambda match: f"math.{match[3].replace('rint', 'roundeven')} {match[1]} : {match[2]}",
        function,
    )
    # The build that has most of the rules spells this op a little differently.
    function = function.replace(" reduce_dims", " unsigned_src = false reduce_dims")
    upstream = run(
        TOOLS / "bishengir-opt-a5",
        "--execution-engine-convert-hivm-to-upstream",
        "--linalg-generalize-named-ops",
        text=function,
    )
    upstream = re.sub(r" \{enable_saturate.*?\}", "", upstream)
    assert not re.findall(r".*\b(?:hivm|hfusion)\..*", upstream)
    return upstream


class Kernels:
    """The functions of a module, as the CPU's code."""

    def __init__(self, text, folder):
        self.text = re.sub(r" loc\(.*?\)(?=[,)\n])|^#loc.*", "", text, flags=re.MULTILINE)
        self.parameters, files = {}, []
        for function in re.finditer(
            r"^  func.func @(\w+)\((.*)\) attr(?s:.*?)^  }", self.text, re.M
        ):
            self.parameters[function[1]] = re.findall(r"%arg\d+: ([\w<?>]+)", function[2])
            lowered = run(
                TOOLS / "bishengir-opt-a5",
                "--convert-elementwise-to-linalg",
                "--empty-tensor-to-alloc-tensor",
                "--one-shot-bufferize=allow-return-allocs-from-loops",
                "--convert-linalg-to-loops",
                text=to_upstream(function[0]),
            )
            lowered = run(
                "mlir-opt-22",
                "--allow-unregistered-dialect",
                "--expand-strided-metadata",
                "--lower-affine",
                "--convert-scf-to-cf",
                "--convert-to-llvm",
                "--reconcile-unrealized-casts",
                text=re.sub(r" (attributes )?\{hacc.*?\}", "", lowered),
            )
            files.append(folder / f"{function[1]}.ll")
            files[-1].write_text(
                run("mlir-translate-22", "--mlir-to-llvmir", text=lowered).replace(
                    "@malloc", "@take"
                )
            )
        (folder / "allocator.c").write_text(_ALLOCATOR)
        library = folder / f"{abs(hash(text))}.so"
        run("clang-22", "-O1", "-w", "-shared", "-fPIC", "--rtlib=compiler-rt", "-Wl,-Bsymbolic",
            *files, folder / "allocator.c", "-lm", "-o", library)  # fmt: skip
        self.library = ctypes.CDLL(library)

    def launch(self, name, grid, arguments):
        """An array is an address."""
        grid, words = [*grid, 1, 1][:3], []
        for kind, value in zip(self.parameters[name][:-6], [0, 0, 0, *arguments], strict=True):
            if kind.startswith("memref"):
                words += map(ctypes.c_int64, [value, value, 0, 1 << 40, 1])
            else:
                words.append(ctypes.c_float(value) if kind == "f32" else ctypes.c_int64(value))
        for program in itertools.product(*map(range, grid)):
            self.library[name](*words, *grid, *program)
            self.library.drop()

    def call(self, *arrays):
        """Follows the plan in the closing comment, and gives each result's extents and memory."""
        head, *steps, _ = re.findall(
            r"^// +(.*)", self.text[self.text.index("// plan.func") :], re.M
        )
        known = {f"%arg{number}": fenced(array) for number, array in enumerate(arrays)}
        results, kept, taken = [], [], []
        for step in steps:
            if step.startswith("scf.if"):
                taken.append(all(taken) and known[step.split()[1]])
            elif step.startswith("}"):
                taken[-1:] = [not taken[-1]] if "else" in step else []
            if step.startswith(("scf.if", "}")) or not all(taken):
                continue
            name, op, rest = re.fullmatch(r"(?:(%\S+) = )?(\S+) ?(.*)", step).groups()
            given = [known[each] for each in re.findall(r"%[\w-]+", rest)]
            if op == "arith.constant":
                known[name] = int(rest.split()[0].replace("true", "1").replace("false", "0"))
            elif op == "arith.cmpi":
                known[name] = getattr(operator, rest.split(",")[0][-2:])(*given)
            elif op.startswith("arith."):
                known[name] = _ARITHMETIC[op.removeprefix("arith.")](*given)
            elif op == "plan.extent":
                known[name] = given[0].shape[given[1]]
            elif op == "plan.address":
                known[name] = given[0].ctypes.data
            elif op == "plan.require":
                assert given[0], rest
            elif op == "plan.allocate":
                kept.append(fenced(np.full(given[0], 255, np.uint8)))
                known[name] = kept[-1].ctypes.data
            elif op == "plan.result":
                element = re.findall(r"(b?f\d+)>", head.split("->")[1])[int(rest.split()[0])]
                results.append(fenced(np.full(given, np.nan, _TYPES[element])))
                known[name] = results[-1].ctypes.data
            elif op == "plan.launch":
                self.launch(rest[1:].split("(")[0], given[-3:], given[:-3])
            else:
                assert op == "plan.release", step
        return results


_TYPES = {"f32": "float32", "f16": "float16", "bf16": "bfloat16"}
_ARITHMETIC = {
    "addi": operator.add,
    "subi": operator.sub,
    "muli": operator.mul,
    "andi": operator.and_,
    "ori": operator.or_,
    "divsi": operator.floordiv,
    "remsi": operator.mod,
    "divui": operator.floordiv,
    "ceildivsi": lambda x, y: -(-x // y),
    "maxsi": max,
    "minsi": min,
    "select": lambda condition, x, y: x if condition else y,
    "trunci": int,
    "extsi": int,
    "index_cast": int,
}


def fenced(array):
    """A copy that ends where a forbidden page begins, and that has NaN before it."""
    size = math.ceil(array.nbytes / mmap.PAGESIZE + 1) * mmap.PAGESIZE
    pages = np.frombuffer(mmap.mmap(-1, size + mmap.PAGESIZE), np.uint8)
    pages[:size] = 255
    fence = ctypes.c_void_p(pages.ctypes.data + size)
    assert ctypes.CDLL(None).mprotect(fence, ctypes.c_size_t(mmap.PAGESIZE), 0) == 0
    copy = pages[size - array.nbytes : size].view(array.dtype).reshape(array.shape)
    copy[...] = array
    return copy
