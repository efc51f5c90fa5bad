"""Makes the case of a seed, and compares what Heddle computes for a case with the reference."""

import random
import re
import warnings
from collections import Counter

import numpy as np

import heddle
import heddle.simulator
from heddle import _compiler, _native

from . import kernels, tensors
from .ir import PRECISION
from .kernel_reference import ORIGIN, KernelInterpreter
from .reference import Undefined
from .tensor_reference import TensorInterpreter, inputs_of

# After an exponential, relative to one.
TOLERANCE = {"bf16": 6e-2, "f16": 8e-3, "f32": 1e-4}
# What a program may be refused for.
TOO_LARGE = re.compile(r"bytes of shared memory|does not fit")
# What `--explain` says of the paths that are hardest to reach. Most count only if the engine ran.
SIGNS = {
    "peeled loops": "the last iteration runs apart",
    "staggered warps": "two halves of the block",
    "tensor memory": "columns of tensor memory",
}
ENGINE_SIGNS = {
    "bulk stores": "this store takes TMA",
    "specialised warps": "one producer fills",
    "persistent blocks": "blocks are persistent",
    "clusters": "in clusters of two",
    "overlapped products": "each dot runs until",
    "overlapped attention": "runs beside the previous",
    "issuers": "own start",
    "stolen programs": "take over programs",
}


class Refused(Exception):
    """The program is too large for its chip."""


class Failure(Exception):
    """A bug. Two failures of one `kind` are taken to be the same one."""

    def __init__(self, message):
        super().__init__(message)
        self.kind = re.sub(
            r"[-\d]+|\S*[<%]\S*", "", message.partition("\n")[0].split("error: ")[-1]
        )[:30]


def expect(case, launch):
    with np.errstate(all="ignore"):
        return (KernelInterpreter if case.is_kernel else TensorInterpreter)(case, launch)


def target_of(seed, targets):
    """The one with the copy engine has the most code of its own, and gets three turns."""
    turns = targets + ["sm_90a"] * 2 * ("sm_90a" in targets)
    return turns[seed % len(turns)]


def generate(seed, target, kernel_share=0.65):
    """The case, and what each of its launches must give."""
    rng = random.Random(seed)
    while True:
        case, draw = (kernels if rng.random() < kernel_share else tensors).generate(rng, target)
        launches, expected = [], []
        for oddness in (0.3, 0.1, 0, 0):
            if len(launches) < 2 and (launch := draw(oddness)) not in launches:
                try:
                    expected.append(expect(case, launch))
                    launches.append(launch)
                except Undefined:
                    pass
        if launches:
            case.settings |= {"assembles": rng.random() < 0.04, "launches": launches}
            return case, expected


def as_test(case, failure):
    """A file for test/fuzz/cases."""
    return "".join(f"// {line}\n" for line in str(failure).splitlines()) + str(case)


def compare(name, result, expected, tolerance=0):
    if result.shape != expected.shape:
        raise Failure(f"wrong shape: {name} is {result.shape}, not {expected.shape}")
    wrong = ~np.isclose(result, expected, tolerance, tolerance) if tolerance else result != expected
    wrong &= (result == result) | (expected == expected)
    if wrong.any():
        at = tuple(np.argwhere(wrong)[0].tolist())
        raise Failure(
            f"wrong answer\n{wrong.sum()} of {wrong.size} elements of {name} differ, first {at}: "
            f"{result[at]}, not {expected[at]}"
        )


def kernel_launcher(case, seen):
    settings = case.settings
    placement = _native.Placement("sim", settings["target"], 0, settings["sms"])
    options = {"num_warps": settings["warps"], "num_stages": settings["stages"]}
    job = _compiler.make_job(str(case), placement.target, disable=settings["disable"], **options)
    job.options.defer_fallbacks, job.makes_binary = True, False
    compilation = _native.compile_cached(job)
    kernel = placement.load(compilation.bundle(), "")

    def launch(given, expected):
        # An array is only as large as what the reference touched, so any other access is a fault.
        copies, arguments = {}, []
        for name, array in expected.arrays.items():
            low, high = (array.low, array.high) if array.high else (ORIGIN, ORIGIN + 1)
            first = low - low % 16
            copies[name] = (first, low, high, array.with_gaps(array.before, slice(first, high)))
        for parameter in case.body.arguments:
            argument = given["arguments"][parameter.name]
            if isinstance(argument, list):
                first, low, high, copy = copies[argument[0]]
                at = [
                    copy.ctypes.data + (n - first) * copy.itemsize
                    for n in (ORIGIN + argument[1], low, high)
                ]
                argument = (at[0], at[1], at[2] - at[1], False)
            arguments.append(argument)
        heddle.simulator.reset_counters()
        kernel.launch([*given["grid"], 1], [0, 0, 0], 0, 0, arguments)
        for name, (first, _, high, copy) in copies.items():
            array = expected.arrays[name]
            compare(name, copy, array.with_gaps(array.after, slice(first, high)))
        signs = SIGNS | (ENGINE_SIGNS if heddle.simulator.counters()["copy_engine_bytes"] else {})
        seen.update(expected.features)
        seen.update(path for path, sign in signs.items() if sign in compilation.explanation)

    return launch


def tensor_launcher(case, seen):
    settings = case.settings
    program = heddle.compile(
        str(case),
        settings["target"],
        "sim",
        sim_sms=settings["sms"],
        allow_tf32=settings["tf32"],
        disable=settings["disable"],
    )

    def launch(given, expected):
        heddle.simulator.reset_counters()
        results = program(*inputs_of(case, given))
        results = results if isinstance(results, tuple) else [results]
        for value, result, wanted in zip(
            case.body.ops[-1].operands, results, expected.results, strict=True
        ):
            tolerance = 0 if expected.is_exact else TOLERANCE.get(value.element, 0)
            result = result.astype(np.float64) if value.element in PRECISION else result
            compare(value.name, result, np.asarray(wanted), tolerance)
        seen.update(expected.features)

    return launch


def assemble(case):
    """The simulator runs the last text, so only this shows that a vendor's tools accept it."""
    settings = case.settings
    options = {"num_warps": settings.get("warps", 4), "num_stages": settings.get("stages", 3)}
    heddle.emit(
        str(case),
        "binary",
        settings["target"],
        disable=settings["disable"],
        fallbacks=False,
        **options,
    )


def check(case, expected=None):
    """Raises `Failure`, `Refused` or `Undefined`, or else counts the paths that the case took."""
    launches = case.settings["launches"]
    expected = expected or [expect(case, launch) for launch in launches]
    seen = {"kernels" if case.is_kernel else "tensor programs", case.settings["target"]}
    with warnings.catch_warnings():
        warnings.simplefilter("error", heddle.KernelWarning)
        warnings.simplefilter("ignore", heddle.CompileWarning)
        try:
            launch = (kernel_launcher if case.is_kernel else tensor_launcher)(case, seen)
            for given, wanted in zip(launches, expected, strict=True):
                launch(given, wanted)
                counters = heddle.simulator.counters()
                seen.update(["TMA"] * bool(counters["copy_engine_bytes"]))
                seen.update(["matrix instructions"] * bool(counters["matrix_flops"]))
            if case.settings.get("assembles"):
                assemble(case)
                seen.add("assembled")
        except (heddle.CompileError, heddle.KernelFault, heddle.KernelWarning) as error:
            is_too_large = type(error) is not heddle.InternalError and TOO_LARGE.search(str(error))
            raise (Refused if is_too_large else Failure)(str(error)) from None
    return Counter(seen)
