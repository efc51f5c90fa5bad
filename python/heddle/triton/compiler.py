"""The compiling half of the back end: from Triton's IR to a bundle."""

from __future__ import annotations

import functools
import hashlib
import os
import uuid
from pathlib import Path
from types import ModuleType
from typing import Any

import triton
from triton._C.libtriton import amd, ir, nvidia, passes
from triton.backends.compiler import BaseBackend, GPUTarget, Language

import heddle
from heddle import _compiler
from heddle.errors import CompileError, InternalError
from heddle.triton import _alias, _float8, _options, _probes

Metadata = dict[str, Any]


class HeddleBackend(BaseBackend):  # type: ignore[misc]
    # A bundle whose fallbacks are still to be compiled.
    binary_ext = "jit"

    def __init__(self, target: GPUTarget) -> None:
        super().__init__(_alias.meaning_of(target))
        self._alias = target.backend
        # Triton makes a back end for each function and device, and drops it with their kernels. So
        # it holds what Heddle knows of those: for the binding, and for heddle.triton._serving.
        self.known_launches = heddle._native.KnownLaunches()
        self.general: dict[tuple[str, str], Any] = {}
        self.pending: set[str] = set()
        self.failed: set[str] = set()

    @staticmethod
    def supports_target(target: GPUTarget) -> bool:
        return bool(_alias.meaning_of(target).backend == "heddle")

    def hash(self) -> str:
        parts = [
            _build_digest(),
            self.target.arch,
            # A cached kernel names its target as it was given.
            self._alias,
            os.environ.get("HEDDLE_DISABLE", ""),
            heddle._native.probes_key(),
            _compiler.make_job("").stamp_of_tools(),
        ]
        if heddle._native.is_inspected():
            # A kernel found in Triton's cache would leave nothing to show.
            parts.append(uuid.uuid4().hex)
        return "-".join(parts)

    def parse_options(self, options: dict[str, Any]) -> _options.Options:
        on_gpu = getattr(triton.runtime.driver._active, "runs_on_gpu", False)
        target = heddle._native.requested_target(self.target.arch)
        return _options.parse(options, target, on_gpu)

    def add_stages(
        self, stages: dict[str, Any], options: _options.Options, language: Language
    ) -> None:
        job = _Job(options, language)
        if language == Language.GLUON:
            # Triton 3.9 starts from a stage of this name.
            stages["glir"] = lambda module, _: module
            stages["ttgir"] = _simplify_gluon
        else:
            stages["ttir"] = simplify
        stages["tile"] = job.compile
        stages["thread"] = lambda *_: job.compilation.text("thread")
        stages["llir"] = lambda *_: job.compilation.text("llvm")
        stages[_compiler.chip(options.arch).text_kind] = lambda *_: job.compilation.text("asm")
        stages[self.binary_ext] = job.bundle

    def pack_metadata(self, metadata: Any) -> tuple[()]:
        # Triton calls this once for each kernel, whether compiled now or found in its cache.
        _compiler.report(metadata.warnings, metadata.explanation)
        return ()

    def load_dialects(self, context: Any) -> None:
        # Gluon kernels use these.
        nvidia.load_dialects(context)
        amd.load_dialects(context)
        _probes.admit_scopes(context)

    def get_target_name(self, options: _options.Options) -> str:
        """As the vendors' back ends spell it. Gluon checks some layouts and ops against it."""
        chip = _compiler.chip(options.arch)
        return f"{chip.platform}:{chip.triton_arch}"

    def get_codegen_implementation(self, options: _options.Options) -> dict[str, Any]:
        # Heddle pads a dot of any size to fit a matrix instruction.
        return {"min_dot_size": lambda *_: (1, 1, 1), "convert_custom_types": _float8.convert}

    def get_module_map(self) -> dict[str, ModuleType]:
        from triton.language.extra.cuda import libdevice

        return {"triton.language.extra.libdevice": libdevice}


def simplify(module: Any, metadata: Metadata) -> Any:
    """Descriptors are left as they are: they say more than the pointers that would replace them."""
    manager = ir.pass_manager(module.context)
    passes.common.add_inliner(manager)
    if hasattr(passes.ttir, "add_rewrite_tensor_pointer"):
        passes.ttir.add_rewrite_tensor_pointer(manager)
    passes.common.add_canonicalizer(manager)
    passes.ttir.add_combine(manager)
    passes.common.add_cse(manager)
    passes.common.add_symbol_dce(manager)
    # A loop with a dot is pipelined, which overlaps its iterations at less cost than unrolling.
    if "tt.dot" not in module.str_nodebug():
        passes.ttir.add_loop_unroll(manager)
    manager.run(module, "simplify")
    return module


def _simplify_gluon(module: Any, metadata: Metadata) -> Any:
    """Inlines, and settles the layouts that the kernel leaves to inference."""
    manager = ir.pass_manager(module.context)
    passes.gluon.add_inliner(manager)
    passes.gluon.add_infer_coalesced_encodings(manager)
    passes.gluon.add_resolve_auto_encodings(manager)
    passes.gluon.add_canonicalizer(manager)
    passes.common.add_symbol_dce(manager)
    manager.run(module, "simplify")
    return module


def _generic_form(module: Any) -> str:
    """In this form even an op that Heddle does not know parses, so its error names a Python line.

    Triton prints it only for an invalid module, such as one with an attribute of no dialect.
    """
    module.set_attr("generic", ir.builder(module.context).get_unit_attr())
    return "{".join(str(module).rsplit("{generic, ", 1))


def make_job(text: str, name: str, options: _options.Options) -> heddle._native.Job:
    job = _compiler.make_job(
        text, options.arch, name, disable=options.heddle_disable, num_warps=options.num_warps
    )
    # To Triton, both 0 and 1 mean no pipelining.
    job.options.num_stages = options.num_stages or 1
    job.options.fuse_multiply_add = bool(options.enable_fp_fusion)
    job.options.max_registers = options.maxnreg or 0
    job.options.libraries |= dict(options.extern_libs)
    job.options.flush_in_library = bool(options.enable_reflect_ftz)
    job.options.waves_per_eu = options.waves_per_eu
    job.options.matrix_side = options.matrix_instr_nonkdim
    job.makes_binary = options.heddle_cubin
    return job


class _Job:
    """Heddle compiles in one call, and Triton's later stages collect the text of each level."""

    job: heddle._native.Job
    compilation: heddle._native.Compilation

    def __init__(self, options: _options.Options, language: Language) -> None:
        self.options = options
        self.is_gluon = language == Language.GLUON

    def compile(self, module: Any, metadata: Metadata) -> str:
        name = module.get_entry_func_name()
        for index in self.options.heddle_rounded_descriptors:
            if self.is_gluon:
                raise _options.TritonCompileError(
                    "error: a Gluon kernel cannot take a descriptor with round_f32_to_tf32; "
                    "round the tensor before the launch"
                )
            module.get_function(name).set_arg_attr(index, "tt.round_f32_to_tf32", 1)
        text, kind = (_generic_form(module), "ttgir") if self.is_gluon else (str(module), "ttir")
        self.job = make_job(text, f"{name}.{kind}", self.options)
        self.job.options.defer_fallbacks = True
        self.job.options.keep_levels = True
        try:
            self.compilation = heddle._native.compile(self.job)
        except InternalError:
            raise
        except CompileError as error:
            raise _options.TritonCompileError(str(error)) from None
        metadata.update(
            name=name,
            heddle_options=self.options.hash(),
            shared=self.compilation.shared_bytes,
            warnings=self.compilation.warnings,
            explanation=self.compilation.explanation,
        )
        return self.compilation.text("tile")

    def bundle(self, text: str, metadata: Metadata) -> bytes:
        self.compilation.add_image(self.job, text)
        metadata["warnings"] = self.compilation.warnings
        return self.compilation.bundle()


@functools.cache
def _build_digest() -> str:
    """Covers all of Heddle that shapes a compiled kernel."""
    digest = hashlib.sha256(heddle._native.build_id().encode())
    for source in sorted(Path(__file__).parent.rglob("*.py")):
        digest.update(source.read_bytes())
    return digest.hexdigest()
