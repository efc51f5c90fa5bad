"""Where the CPU's ops differ from a GPU's: half floats, custom ops, and autocast."""

import functools
import warnings
from collections.abc import Callable
from typing import Any

import torch
from triton._C.libtriton import nvidia

import heddle
from heddle._cuda import memory
from heddle._patching import Patches

_HALVES = (torch.float16, torch.bfloat16)

# These run in f32 under CUDA's autocast. The CPU's has only some of the losses.
_IN_FLOAT32 = """
    __pow__ __rpow__ __rtruediv__ acos asin cdist cosh cosine_similarity cross_entropy cumprod
    cumsum dist erfinv exp expm1 group_norm layer_norm log log10 log1p log2 log_softmax logsumexp
    norm normalize pdist pow prod reciprocal renorm rsqrt sinh softmax softmin softplus sum tan
"""
_in_float32 = frozenset(_IN_FLOAT32.split())


def _widen(value: Any) -> Any:
    return value.float() if isinstance(value, torch.Tensor) and value.dtype in _HALVES else value


def autocast(func: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Any, ...]:
    is_typed = kwargs.get("dtype") is not None or kwargs.get("out") is not None
    applies = getattr(func, "__name__", "") in _in_float32 and not is_typed
    return tuple(map(_widen, args)) if applies else args


def _enter_autocast(enter: Callable[[Any], Any], context: Any) -> Any:
    """Only the CPU's autocast acts on CPU tensors."""
    entered = enter(context)
    if context.device == "cuda":
        twin = torch.autocast("cpu", context.fast_dtype, context._enabled, context._cache_enabled)
        vars(context).setdefault("heddle_twins", []).append(twin)
        twin.__enter__()
    return entered


def _exit_autocast(leave: Callable[..., Any], context: Any, *exception: Any) -> Any:
    if twins := vars(context).get("heddle_twins"):
        twins.pop().__exit__(*exception)
    return leave(context, *exception)


def _register_matmul(library: Any, name: str) -> None:
    """Half floats are multiplied in f32. Most CPUs take a hundred times as long otherwise."""
    stock = torch.library.get_kernel(f"aten::{name}", "CPU")
    stock_out = torch.library.get_kernel(f"aten::{name}.out", "CPU")

    def in_float32(keys: Any, operands: Any, dtype: Any, out: Any = None, **scales: Any) -> Any:
        result = stock.call_boxed(keys, *map(_widen, operands), **scales)
        return result.to(dtype) if out is None else out.resize_(result.shape).copy_(result)

    def plain(keys: Any, *operands: Any, **keywords: Any) -> Any:
        dtypes = {each.dtype for each in (*operands, keywords.get("out", operands[0]))}
        if len(dtypes) == 1 and operands[0].dtype in _HALVES:
            return in_float32(keys, operands, operands[0].dtype, **keywords)
        return (stock_out if "out" in keywords else stock).call_boxed(keys, *operands, **keywords)

    def typed(keys: Any, *arguments: Any, **keywords: Any) -> Any:
        return in_float32(keys, arguments[:-1], arguments[-1], **keywords)

    for overload in ("", ".out", ".dtype", ".dtype_out"):
        kernel = typed if "dtype" in overload else plain
        library.impl(name + overload, kernel, "CPU", with_keyset=True)


def _register_norm(library: Any, name: str) -> None:
    """As on a GPU, the statistics of half floats and the accumulators of gradients are in f32."""
    stock = torch.library.get_kernel(f"aten::{name}", "CPU")

    def in_float32(keys: Any, first: Any, *rest: Any) -> Any:
        result, *others = stock.call_boxed(keys, *map(_widen, (first, *rest)))
        # Autograd narrows the gradients of the weight and the bias itself.
        return None if result is None else result.to(first.dtype), *others

    library.impl(name, in_float32, "CPU", with_keyset=True)


def _implement(
    impl: Callable[..., None],
    library: Any,
    op_name: Any,
    fn: Any,
    dispatch_key: str = "",
    **options: Any,
) -> None:
    """Wraps `Library.impl`. A custom op's Python sees the device, and its CUDA kernel is called."""
    from heddle._cuda import tensors

    key = dispatch_key or library.dispatch_key
    is_for_data = key in ("", "CPU", "CUDA") or key.startswith("Composite")
    is_pytorchs = library.ns in ("aten", "prims") or fn is torch.library.fallthrough_kernel
    if is_pytorchs or not is_for_data:
        return impl(library, op_name, fn, dispatch_key, **options)
    # The CPU's key serves both devices.
    is_shared = key in ("CPU", "CUDA")
    kernels = (
        vars(library).setdefault("heddle_kernels", {}).setdefault(op_name, {}) if is_shared else {}
    )
    is_first = not kernels
    kernels[key] = fn

    @functools.wraps(fn)
    def call(*args: Any, **kwargs: Any) -> Any:
        if not heddle.simulator._is_cuda:
            return kernels.get("CPU", fn)(*args, **kwargs)
        on_host = tensors.place_for([*args, *kwargs.values()]) is memory.Place.HOST
        with tensors.entered():
            return kernels.get("CPU" if on_host else "CUDA", fn)(*args, **kwargs)

    if is_first:
        impl(library, op_name, call, "CPU" if is_shared else dispatch_key, **options)


class _CublasLt:
    """Triton's binding of cuBLAS, which its tutorials and tests compare with."""

    def __init__(self, workspace: Any) -> None:
        pass

    def matmul(self, a: Any, b: Any, c: Any) -> None:
        if a.element_size() == 1:
            c.copy_(a.float() @ b.float().T)
        else:
            torch.mm(a, b.T, out=c)

    def gemm(self, a: Any, b: Any, c: Any, d: Any, alpha: float, beta: float) -> None:
        d.copy_(torch.addmm(c.float(), a.float(), b.float().T, alpha=alpha, beta=beta))


def install(patches: Patches) -> None:
    library = torch.library.Library("aten", "IMPL")
    patches.callback(library._destroy)
    # PyTorch warns that its own kernels are overridden.
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        for name in ("mm", "bmm", "addmm", "baddbmm"):
            _register_matmul(library, name)
        for name in ("native_layer_norm", "native_group_norm"):
            _register_norm(library, name)
            _register_norm(library, f"{name}_backward")
    patches.wrap(torch.library.Library, "impl", _implement, "self op_name fn dispatch_key")
    patches.wrap(torch.autocast, "__enter__", _enter_autocast, "self")
    patches.wrap(torch.autocast, "__exit__", _exit_autocast, "self")
    patches.replace(nvidia.cublas, "CublasLt", _CublasLt)
