"""What a Gluon kernel needs of the back end. Its IR has layouts already, so few passes apply."""

from __future__ import annotations

from typing import Any

from triton._C.libtriton import amd, ir, nvidia, passes

from heddle._compiler import chip


def target_name(target: str) -> str:
    """As the vendors' back ends spell it. Triton checks some layouts and ops against it."""
    return f"{chip(target).platform}:{chip(target).triton_arch}"


def load_dialects(context: Any) -> None:
    nvidia.load_dialects(context)
    amd.load_dialects(context)


def simplify(module: Any, metadata: dict[str, Any]) -> Any:
    """Inlines, and settles the layouts that the kernel leaves to inference."""
    manager = ir.pass_manager(module.context)
    passes.gluon.add_inliner(manager)
    passes.gluon.add_infer_coalesced_encodings(manager)
    passes.gluon.add_resolve_auto_encodings(manager)
    passes.gluon.add_canonicalizer(manager)
    passes.common.add_symbol_dce(manager)
    manager.run(module, "simplify")
    return module


def generic_form(module: Any) -> str:
    """In this form even an op that Heddle does not know parses, so its error names a Python line.

    Triton prints it only for an invalid module, such as one with an attribute of no dialect.
    """
    module.set_attr("generic", ir.builder(module.context).get_unit_attr())
    return "{".join(str(module).rsplit("{generic, ", 1))
