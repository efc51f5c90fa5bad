"""AMDGPU LLVM IR from any compiler, run on the simulator."""

from heddle import _native, ptx


class Kernel(ptx.Kernel):
    """One `amdgpu_kernel` of a module. The target is needed only if the text names no chip."""

    def __init__(self, llvm_ir: str, target: str | None = None, entry: str | None = None) -> None:
        self._kernel = _native.load_llvm_ir(llvm_ir, "<llvm>", target or "", entry or "")
