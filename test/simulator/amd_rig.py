"""Runs AMDGPU LLVM IR on the simulator: a few lines of it, or what stock Triton compiles."""

import numpy as np

import heddle

LANES = {"gfx90a": 64, "gfx942": 64, "gfx950": 64, "gfx1100": 32, "gfx1201": 32}
BUFFER_FLAGS = {64: 0x27000, 32: 0x31027000}
TYPES = {"float16": "half", "bfloat16": "bfloat", "float32": "float", "float64": "double"}


def wrap(body, parameters="", module="", attributes=""):
    """The body starts on line 3. It has `%t`, the thread's number, and `@lds`."""
    return f"""define amdgpu_kernel void @k({parameters}) {attributes} {{
  %t = call i32 @llvm.amdgcn.workitem.id.x()
{body}
  ret void
}}
@lds = external addrspace(3) global [0 x i8], align 16
{module}
"""


def launch(body, target="gfx942", threads=None, blocks=1, module="", attributes="", **arrays):
    """Each array is a pointer of that name."""
    parameters = ", ".join(f"ptr addrspace(1) %{name}" for name in arrays)
    kernel = heddle.amdgpu.Kernel(wrap(body, parameters, module, attributes), target)
    kernel.launch(blocks, threads or LANES[target], list(arrays.values()), 16384)


def type_of(array):
    """Of one row."""
    scalar = TYPES.get(array.dtype.name, f"i{8 * array.itemsize}")
    return f"<{array.shape[1]} x {scalar}>" if array.ndim == 2 else scalar


def evaluate(body, like, target="gfx942", module="", attributes="", **values):
    """Each thread has its row of each array by name, and leaves its row of the result in `%r`."""
    result = np.full_like(like, 77)
    loads = "".join(
        f"%{name}.at = getelementptr {type_of(array)}, ptr addrspace(1) %{name}.in, i32 %t\n"
        f"%{name} = load {type_of(array)}, ptr addrspace(1) %{name}.at, align 1\n"
        for name, array in values.items()
    )
    store = f"""
      %r.at = getelementptr {type_of(like)}, ptr addrspace(1) %out, i32 %t
      store {type_of(like)} %r, ptr addrspace(1) %r.at, align 1"""
    arrays = {f"{name}.in": np.ascontiguousarray(array) for name, array in values.items()}
    arrays = {name: array.view(np.uint8) for name, array in (arrays | {"out": result}).items()}
    launch(loads + body + store, target, len(like), 1, module, attributes, **arrays)
    return result
