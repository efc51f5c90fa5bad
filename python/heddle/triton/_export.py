"""A `@triton.jit` kernel as a C library.

Each variant is the kernel as Triton would specialise it. They go into one module, with a plan that
works out the grid, and launches the first variant whose assumptions hold.
"""

import os
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import triton
from triton._C.libtriton import ir
from triton.backends.compiler import GPUTarget

import heddle
from heddle import _compiler
from heddle.errors import CompileError
from heddle.triton import _hooks, _options, compiler
from heddle.triton._plan import PlanText, Value, quoted

Grid = Sequence[int] | Callable[[dict[str, Any]], Sequence[Any]]


@dataclass(frozen=True)
class _Variant:
    """What is assumed of the parameters, by name."""

    multiples_of_16: frozenset[str] = frozenset()
    ones: frozenset[str] = frozenset()


def export(
    kernel: Any,
    path: str | os.PathLike[str],
    examples: Sequence[Sequence[Any]],
    grid: Grid | None = None,
    target: str | Iterable[str] | None = None,
    **keywords: Any,
) -> None:
    """Writes `libNAME.so`, or for a path that ends in `.o` an object file, and `NAME.h`.

    An example is the positional arguments of a launch, and `keywords` are its constexprs and
    options. The library has a variant for each example, and one that assumes nothing.
    """
    if not isinstance(kernel, triton.JITFunction):
        raise CompileError(
            "error: export takes a @triton.jit function; of an autotuned one, "
            "pass `kernel.fn` and `**kernel.best_config.all_kwargs()`"
        )
    targets = _compiler.names_in(target or ()) or [heddle._native.target_to_compile("")]
    backend = compiler.HeddleBackend(
        GPUTarget("heddle", targets[0], _compiler.chip(targets[0]).warp_size)
    )
    declared = {name: keywords.pop(name) for name in kernel.arg_names if name in keywords}
    if unknown := keywords.keys() - _options.Options.__dataclass_fields__.keys():
        raise TypeError(f"{kernel.__name__} has no parameter or option {min(unknown)!r}")
    options = backend.parse_options({"debug": kernel.debug, "heddle_cubin": True} | keywords)
    if options.launch_cooperative_grid:
        raise CompileError("error: a library cannot launch a cooperative grid")

    bound = [kernel.signature.bind(*example, **declared) for example in examples]
    described = [_describe(kernel, arguments) for arguments in bound]
    if not described or any(each[:2] != described[0][:2] for each in described):
        raise CompileError("error: export needs examples, with the same types and constexprs")
    types, constants, _ = described[0]
    variants = list(dict.fromkeys([*(variant for *_, variant in described), _Variant()]))
    # The one that assumes most is tried first.
    variants.sort(key=lambda each: -len(each.multiples_of_16) - len(each.ones))
    assert variants[-1] == _Variant(), "the plan ends with a launch that needs no test"

    symbols = [f"{kernel.__name__}_{number}" for number in range(len(variants))]
    with _hooks.installed:
        modules = [_to_ir(kernel, types, constants, each, backend, options) for each in variants]
    text = "\n".join(map(_detach, modules, symbols))
    text += _write_plan(kernel, types, constants, grid, variants, symbols)
    job = compiler.make_job(text, f"{kernel.__name__}.ttir", options)
    _compiler.save_library(job, path, targets)


def _describe(kernel: Any, bound: Any) -> tuple[dict[str, str], dict[str, Any], _Variant]:
    """The type of each run-time parameter, the value of each other one, and what may be assumed."""
    bound.apply_defaults()
    types, constants, multiples, ones = {}, {}, set(), set()
    for parameter in kernel.params:
        name, value = parameter.name, bound.arguments[parameter.name]
        if parameter.is_constexpr or value is None:
            constants[name] = value
            continue
        kind = parameter.annotation_type or triton.runtime.jit.mangle_type(value)
        if not isinstance(kind, str) or not re.fullmatch(r"\*\w+|[iu]\d+|(fp|bf)\d+", kind):
            raise CompileError(f"error: a library takes arrays and numbers, and {name} is neither")
        types[name] = kind
        if parameter.do_not_specialize or kind in ("i1", "u1") or kind.startswith(("fp", "bf")):
            continue
        number = value.data_ptr() if kind.startswith("*") else value
        if number == 1:
            ones.add(name)
        elif number % 16 == 0 and not parameter.do_not_specialize_on_alignment:
            multiples.add(name)
    return types, constants, _Variant(frozenset(multiples), frozenset(ones))


def _to_ir(
    kernel: Any,
    types: dict[str, str],
    constants: dict[str, Any],
    variant: _Variant,
    backend: compiler.HeddleBackend,
    options: _options.Options,
) -> str:
    constants = constants | dict.fromkeys(variant.ones, 1)
    signature = {n: "constexpr" if n in constants else types[n] for n in kernel.arg_names}
    promises = {
        (kernel.arg_names.index(name),): backend.parse_attr("D") for name in variant.multiples_of_16
    }
    source = triton.compiler.ASTSource(kernel, signature, constants, promises)
    context = ir.context()
    ir.load_dialects(context)
    functions = backend.get_codegen_implementation(options)
    module = source.make_ir(backend.target, options, functions, backend.get_module_map(), context)
    return str(compiler.simplify(module, {}))


def _detach(module: str, symbol: str) -> str:
    """The module's functions and location aliases, renamed so that they can share another's."""
    string = r'"(?:[^"\\]|\\.)*"'
    name = rf"@(?:{string}|[\w$.]+)"
    entry = re.findall(rf"tt\.func public ({name})", module)[0]

    def rename(match: re.Match[str]) -> str:
        if match[0].startswith("#"):
            return f"#{re.sub(r'[^0-9A-Za-z]', '_', 'v' + symbol)}_{match[0][1:]}"
        if match[0] == entry:
            return "@" + quoted(symbol)
        return "@" + quoted(symbol + "." + match[0][1:]) if match[0].startswith("@") else match[0]

    text = re.sub(rf"{name}|{string}|#loc\d*", rename, module)
    return re.sub(r"^(module .*|\}.*)$", "", text, flags=re.MULTILINE)


def _write_plan(
    kernel: Any,
    types: dict[str, str],
    constants: dict[str, Any],
    grid: Grid | None,
    variants: list[_Variant],
    symbols: list[str],
) -> str:
    code = kernel.fn.__code__
    plan = PlanText(kernel.__name__, types, f"{quoted(code.co_filename)}:{code.co_firstlineno}:1")
    if grid is None:
        extents: Sequence[Any] = [plan.add(f"plan.grid {axis}") for axis in range(3)]
    else:
        integers = {name: plan.as_integer(name) for name in types if types[name][0] in "iu"}
        extents = grid(constants | integers) if callable(grid) else grid
    if not 1 <= len(extents) <= 3:
        raise CompileError(f"error: a grid has one to three extents, not {len(extents)}")
    blocks = [plan.value(extent) for extent in [*extents, 1, 1][:3]]

    for variant, symbol in zip(variants, symbols, strict=True):
        misfits: list[Value] = [plan.as_integer(n) % 16 for n in sorted(variant.multiples_of_16)]
        misfits += [plan.as_integer(name) - 1 for name in sorted(variant.ones)]
        plan.launch_unless(misfits, symbol, [n for n in types if n not in variant.ones], blocks)
    return plan.finish()
