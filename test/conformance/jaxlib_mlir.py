"""Lends jaxlib's Python bindings of MLIR under upstream's name, `mlir`, which PyPI does not have.

As a script, this runs another script with them.
"""

import functools
import importlib
import runpy
import sys
import types

DIALECTS = ["arith", "func", "gpu", "llvm", "math", "memref", "nvvm", "scf"]


def modules():
    """What to put in `sys.modules`."""
    from jaxlib.mlir import ir
    from jaxlib.mlir._mlir_libs import _jax_mlir_ext

    def make_context():
        context, registry = ir.Context(), ir.DialectRegistry()
        _jax_mlir_ext.register_dialects(registry)
        context.append_dialect_registry(registry)
        context.load_all_available_dialects()
        return context

    def copy(name, **changes):
        module = types.ModuleType(f"mlir.{name}")
        vars(module).update(vars(importlib.import_module(f"jaxlib.mlir.{name}")) | changes)
        return module

    dialects = {name: copy(f"dialects.{name}") for name in DIALECTS}
    # As the bindings spell them for which FlagTree's tutorials were written.
    nvvm = vars(dialects["nvvm"])
    assemble = functools.partial(dialects["llvm"].inline_asm, None, has_side_effects=True)
    nvvm["barrier0"] = lambda: assemble([], "bar.sync 0;", "~{memory}")
    nvvm["barrier"] = lambda barrier_id, number_of_threads: assemble(
        [barrier_id, number_of_threads], "bar.sync $0, $1;", "r,r,~{memory}"
    )
    for name in ("read_ptx_sreg_tid_x", "read_ptx_sreg_ntid_x", "read_ptx_sreg_ctaid_x"):
        nvvm[name] = lambda type=None, read=nvvm[name]: read()
    top = {"ir": copy("ir", Context=make_context), "dialects": types.SimpleNamespace(**dialects)}
    return {"mlir": types.SimpleNamespace(**top)} | {f"mlir.{k}": v for k, v in top.items()}


if __name__ == "__main__":
    sys.modules.update(modules())
    sys.argv.pop(0)
    runpy.run_path(sys.argv[0], run_name="__main__")
