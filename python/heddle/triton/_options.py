"""Triton's launch options. Each is honoured, refused, or a hint that cannot change a result."""

import dataclasses
import hashlib
from dataclasses import dataclass
from typing import Any

from triton import knobs
from triton.runtime.errors import PTXASError

import heddle
from heddle._compiler import chip, names_in
from heddle.errors import CompileError


class TritonCompileError(CompileError, PTXASError):  # type: ignore[misc]
    """A refusal that Triton's autotuner takes as a reason to try its next configuration."""

    def __init__(self, message: str) -> None:
        RuntimeError.__init__(self, message)
        self.error_message = message

    def __str__(self) -> str:
        return self.error_message


class BadCount(TritonCompileError, AssertionError):
    """Triton's own back ends assert that a count is a power of two, and callers catch that."""


def _hint(default: object) -> Any:
    return dataclasses.field(default=default, compare=False)


def _unsupported(default: object) -> Any:
    return dataclasses.field(default=default, metadata={"unsupported": True})


@dataclass(frozen=True)
class Options:
    """Triton raises on a keyword that is no field here, so NVIDIA's and AMD's are all listed."""

    arch: str
    # Whether to make a cubin or an hsaco, which the simulator does not need.
    heddle_cubin: bool
    enable_fp_fusion: bool
    warp_size: int
    num_stages: int
    default_dot_input_precision: str
    max_num_imprecise_acc_default: int
    num_warps: int = 4
    # Only a Gluon kernel's layouts depend on it.
    num_ctas: int = 1
    maxnreg: int | None = None
    launch_cooperative_grid: bool = False
    enable_reflect_ftz: bool = True
    # For AMD's chips alone.
    waves_per_eu: int = 0
    matrix_instr_nonkdim: int = 0
    extern_libs: tuple[tuple[str, str], ...] = ()
    # The optimisations to switch off.
    heddle_disable: tuple[str, ...] = ()
    # The launcher's own: which parameters of the IR are descriptors with round_f32_to_tf32.
    heddle_rounded_descriptors: tuple[int, ...] = ()

    # Triton's own front end reads these. What a chip lacks in hardware, Heddle does in software.
    debug: bool = False
    enable_iisan: bool = False
    sanitize_overflow: bool = True
    allowed_dot_input_precisions: tuple[str, ...] = ("tf32", "tf32x3", "ieee", "bf16x3", "bf16x6")
    supported_fp8_dtypes: tuple[str, ...] = ("fp8e4nv", "fp8e5", "fp8e4b8", "fp8e5b16", "fp8e4b15")
    deprecated_fp8_dot_operand_dtypes: tuple[str, ...] = ()
    backend_name: str = "heddle"

    # Hints for another compiler's scheduler, and permissions that Heddle does not use.
    allow_flush_denorm: bool = _hint(False)
    kpack: int = _hint(1)
    launch_pdl: bool = _hint(False)
    sched4reg: bool = _hint(False)
    schedule_hint: str = _hint("")
    wgp_cu_mode: str = _hint("wgp")

    clc: bool = _unsupported(False)
    fpsan_homomorphic_casts: bool = _unsupported(False)
    instrumentation_mode: str = _unsupported("")
    ir_override: str | None = _unsupported(None)
    llvm_fn_attrs: str = _unsupported("")
    min_shared_mem: int | None = _unsupported(None)
    ptx_options: str | None = _unsupported(None)
    ptx_version: int | None = _unsupported(None)

    def hash(self) -> str:
        fields = [getattr(self, field.name) for field in dataclasses.fields(self) if field.compare]
        fields += [heddle._native.stamp_of(path) for _, path in self.extern_libs]
        return hashlib.sha256(repr(fields).encode()).hexdigest()


def parse(keywords: dict[str, Any], target: str, on_gpu: bool) -> Options:
    """The keywords of a launch also hold the kernel's own arguments, which are passed over."""
    fields = {field.name: field for field in dataclasses.fields(Options)}
    given = {name: keywords[name] for name in fields if keywords.get(name) is not None}
    if given.get("instrumentation_mode") == "iisan":
        # Gluon's own front end adds these assertions, on the operands of TMA.
        given |= {"instrumentation_mode": "", "enable_iisan": True, "debug": True}
    for name, value in given.items():
        if fields[name].metadata.get("unsupported") and value != fields[name].default:
            raise TritonCompileError(f"error: Heddle does not support the option {name}={value!r}")

    given["extern_libs"] = tuple(dict(given.get("extern_libs", ())).items())
    given["heddle_disable"] = tuple(names_in(given.get("heddle_disable", ())))
    # Triton writes sm_90a as "sm90".
    asked = given.pop("arch", knobs.runtime.override_arch or target)
    if asked not in (target, target.replace("_", "").removesuffix("a")):
        given["arch"] = asked
    defaults = {
        "arch": target,
        "heddle_cubin": on_gpu,
        "enable_fp_fusion": knobs.language.default_fp_fusion,
        "warp_size": chip(target).warp_size,
        "num_stages": chip(target).triton_stages,
        "default_dot_input_precision": chip(target).triton_dot_precision,
        "max_num_imprecise_acc_default": chip(target).triton_imprecise_acc,
    }
    if getattr(knobs.language, "force_disable_fp_fusion", False):
        given["enable_fp_fusion"] = False
    options = Options(**defaults | given)

    for name in ("num_stages", "maxnreg", "waves_per_eu", "matrix_instr_nonkdim"):
        if given.get(name, 0) < 0:
            raise TritonCompileError(f"error: {name} cannot be negative, but is {given[name]}")
    for name in ("num_warps", "num_ctas"):
        if (count := getattr(options, name)) < 1 or count & (count - 1):
            raise BadCount(f"error: {name} must be a power of 2, but is {count}")
    for name in ("arch", "warp_size"):
        if given.get(name, defaults[name]) != defaults[name]:
            raise TritonCompileError(
                f"error: {name}={given[name]!r} contradicts the target {target}; "
                "choose one with heddle.triton.activate"
            )
    for name, _ in options.extern_libs:
        if name != "libdevice":
            raise TritonCompileError(f"error: Heddle links no library but libdevice, not {name!r}")
    return options
