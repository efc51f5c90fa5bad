"""What gluon_tutorials.py adds to triton_plugin.py: small sizes, ptxas, and more of a GPU."""

import functools
import types
from collections.abc import Iterator
from typing import Any

import pytest
import resources
import torch
import triton
from triton.experimental.gluon import language as gl
from triton.experimental.gluon.language.nvidia import blackwell, hopper

pytest_plugins = ["triton_plugin"]

# A larger size becomes this, plus what it had beyond whole tiles. K must fill the deepest ring.
SIZES = {"M": 256, "N": 256, "K": 512, "xnumel": 256, "ynumel": 256}
TILE = 256

compiled: list[Any] = []


def shrink(name: str, size: Any) -> Any:
    """A small one may be a tile's own extent, and a huge one chooses the blocks of a cluster."""
    if name not in SIZES or size <= 2 * SIZES[name] or size > 8192:
        return size
    return SIZES[name] + size % TILE


def multiply_as_tensor_cores(a: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
    """Two tutorials want the last bit of cuBLAS, which also adds 16 products at a time to a sum."""
    total = torch.zeros(a.shape[0], b.shape[1])
    for columns, rows in zip(a.float().T.split(16), b.float().split(16), strict=True):
        total += sum(map(torch.outer, columns, rows))
    return total.to(a.dtype)


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--device")


def pytest_configure() -> None:
    properties = triton.runtime.driver.active.get_device_properties(0)
    torch.cuda.get_device_properties = lambda *_: types.SimpleNamespace(
        multi_processor_count=properties["multiprocessor_count"]
    )
    # A descriptor with `fp4_padded` asks for the vendor's name of the chip.
    ours = triton.runtime.driver.active.get_current_target()
    vendors = type(ours)("cuda", int(ours.arch[3:].rstrip("a")), ours.warp_size)
    triton.language.target_info.current_target = lambda: vendors
    # The tutorials of Triton 3.8 use two names that 3.9 has dropped.
    for tma in (hopper.tma, blackwell.tma):
        tma.async_copy_shared_to_global = tma.async_store
    buffer = gl.shared_memory_descriptor
    if not hasattr(buffer, "_reinterpret"):
        buffer._reinterpret = buffer.reinterpret
    torch.mm = multiply_as_tensor_cores
    matmul = torch.Tensor.__matmul__
    torch.Tensor.__matmul__ = lambda a, b: (torch.mm if a.dtype == torch.bfloat16 else matmul)(a, b)
    run = triton.JITFunction.run

    def run_and_keep(*arguments: Any, **keywords: Any) -> Any:
        compiled.append(run(*arguments, **keywords))
        return compiled[-1]

    triton.JITFunction.run = run_and_keep


def pytest_collection_modifyitems(items: list[Any]) -> None:
    """Drops the marks that ask for a GPU, and the cases that only a larger size told apart."""
    kept = {}
    for item in items:
        item.own_markers = [mark for mark in item.own_markers if mark.name != "skipif"]
        given = item.callspec.params if hasattr(item, "callspec") else {}
        given.update({name: shrink(name, value) for name, value in given.items()})
        kept.setdefault((item.path, item.originalname, repr(given)), item)
    items[:] = kept.values()


@functools.cache
def complaints_about(ptx: str) -> list[str]:
    target = triton.runtime.driver.active.get_current_target().arch
    return resources.assemble(ptx, target).complaints


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_call() -> Iterator[None]:
    compiled.clear()
    yield
    for kernel in compiled:
        assert not complaints_about(kernel.asm["ptx"]), complaints_about(kernel.asm["ptx"])
