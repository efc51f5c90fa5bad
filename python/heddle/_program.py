"""Tensor programs: compiled once, and called on arrays of any framework."""

from __future__ import annotations

import functools
import importlib
import sys
from typing import TYPE_CHECKING, Any, Unpack

import heddle
from heddle import _arguments, _compiler, _sources, _warming
from heddle._arguments import ArgumentError
from heddle.errors import CompileError

if TYPE_CHECKING:
    import numpy as np

# For each of DLPack's kinds of GPU, CUDA and ROCm, the number that it gives the default stream.
_DLPACK_GPUS = {2: 1, 10: 0}


def compile(
    source: Any,
    target: str | None = None,
    device: str = "auto",
    *,
    sim_sms: int | None = None,
    **settings: Unpack[_compiler.Settings],
) -> Program:
    """Compiles StableHLO or linalg, or what JAX or PyTorch exports, in memory or in a file."""
    native = heddle._native
    requested = native.requested_target(target or "")
    placement = native.Placement(device, requested, _compiler.current_ordinal(), sim_sms or 0)
    source = _sources.read(source, "<source>")
    job = _compiler.make_job(source, placement.target, **settings)
    job.options.defer_fallbacks = True
    job.makes_binary = not placement.simulated
    compilation = native.compile_cached(job)
    _compiler.report(compilation.warnings, compilation.explanation)
    if compilation.takes_grid:
        raise CompileError(
            f"{job.file_name}:1:1: error: heddle.compile takes tensor programs, and this is a "
            "kernel; use heddle.triton.activate or heddle.emit"
        )
    kernel = placement.load(compilation.bundle(), job.options.entry)
    # A call may copy its arrays, and would then lose what is written to them.
    if not kernel.results:
        raise CompileError(
            f"{job.file_name}:1:1: error: heddle.compile takes functions that return arrays; "
            "use heddle run, or a library, for one that writes its arguments"
        )
    return Program(placement, kernel, source.signature())


class Program:
    """A compiled function. `target`, `device` (its name) and `simulated` say where it runs."""

    def __init__(
        self,
        placement: heddle._native.Placement,
        kernel: heddle._native.Kernel,
        signature: _arguments.Signature,
    ) -> None:
        self.target = placement.target
        self.device = placement.name
        self.simulated = placement.simulated
        self._kernel = kernel
        self._call_from_torch: heddle._native.TorchCall | None = None
        self._signature = signature
        _warming.note(self)

    def warm(self) -> None:
        """Compiles the variants that only some shapes need, so that no call waits for one."""
        self._kernel.warm()

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        """One result comes back alone and several as a tuple, or as JAX's function nests them."""
        values = self._signature.bind(args, kwargs)
        if self._call_from_torch and (results := self._call_from_torch(self._kernel, values)):
            return self._signature.nest(results)
        parameters = self._kernel.parameters
        if len(values) != len(parameters):
            raise ArgumentError(
                f"error: the program takes {len(parameters)} arguments, but got {len(values)}"
            )
        arrays = [value for value in values if hasattr(value, "__dlpack__")]
        on_gpu = [array for array in arrays if _is_on_gpu(array)]
        framework = _framework_of((on_gpu or arrays or [None])[0])
        in_torch = bool(on_gpu) and framework.__name__ == "torch"
        stream = framework.cuda.current_stream(on_gpu[0].device).cuda_stream if in_torch else 0
        # A complex tensor may be marked as conjugated, which the binding would not see.
        are_plain = all(
            is_array and not name.startswith("complex") for name, is_array in parameters
        )
        if in_torch and not self._call_from_torch and are_plain:
            self._call_from_torch = heddle._native.TorchCall(
                [framework.Tensor, framework.nn.Parameter],
                [getattr(framework, _dtypes().get(name, ""), False) for name, _ in parameters],
                framework._C._cuda_getCurrentRawStream,
                framework.from_dlpack,
            )

        arguments = [
            _to_array(value, index, name, stream) if is_array else _to_scalar(value)
            for index, (value, (name, is_array)) in enumerate(zip(values, parameters, strict=True))
        ]
        # Only PyTorch is known to go on with the stream that the results are made on.
        made = self._kernel.call(arguments, stream, not in_torch)
        results = [
            framework.from_dlpack(result) if on_gpu else _from_host(result, name, framework)
            for result, (name, _) in zip(made, self._kernel.results, strict=True)
        ]
        if framework.__name__ == "torch" and not on_gpu:
            # The host's memory may be that of a simulated `cuda`.
            results = [result.to(arrays[0].device) for result in results]
        return self._signature.nest(results)


def _is_on_gpu(value: Any) -> bool:
    return hasattr(value, "__dlpack_device__") and value.__dlpack_device__()[0] in _DLPACK_GPUS


def _is_torch(value: Any) -> bool:
    return "torch" in sys.modules and isinstance(value, sys.modules["torch"].Tensor)


def _framework_of(array: Any) -> Any:
    """The module whose `from_dlpack` makes arrays of this kind."""
    if _is_torch(array):
        return sys.modules["torch"]
    if hasattr(array, "__array_namespace__"):
        return array.__array_namespace__()
    package = sys.modules[type(array).__module__.partition(".")[0]]
    return package if hasattr(package, "from_dlpack") else importlib.import_module("numpy")


@functools.cache
def _dtypes() -> dict[str, str]:
    """The names that NumPy, ml_dtypes and PyTorch agree on, by MLIR's."""
    return {name: dtype for name, dtype, *_ in heddle._native.element_types()}


@functools.cache
def _type_of(dtype: np.dtype[Any]) -> str:
    for name, known in _dtypes().items():
        if known == dtype.name:
            return name
    raise ArgumentError(f"error: a program cannot take an array of {dtype}")


def _numpy_dtype(name: str) -> Any:
    import numpy as np

    if name.startswith(("bf", "f8")):
        return np.dtype(getattr(importlib.import_module("ml_dtypes"), _dtypes()[name]))
    return np.dtype(_dtypes()[name])


def _to_scalar(value: Any) -> Any:
    return value.item() if hasattr(value, "item") else value


def _to_array(value: Any, index: int, declared: str, stream: int) -> tuple[Any, str]:
    """Something that the binding can read, and the name of its type if that is in disguise."""
    import numpy as np

    if _is_torch(value):
        value = value.detach().resolve_conj().resolve_neg().contiguous()
        if not _is_on_gpu(value):
            return value, ""
        if value.data_ptr() % 16:
            value = value.clone()
    if _is_on_gpu(value):
        return value.__dlpack__(stream=stream or _DLPACK_GPUS[value.__dlpack_device__()[0]]), ""
    if _arguments.is_python_number(value):
        value = _arguments.number_as_array(value, _numpy_dtype(declared), f"argument {index}")
    elif not hasattr(value, "__array__"):
        if not hasattr(value, "__dlpack__"):
            raise ArgumentError(f"error: a program takes arrays, but got {type(value).__name__}")
        value = np.from_dlpack(value)
    array = np.asarray(value)
    array = np.asarray(array, array.dtype.newbyteorder("="), order="C")
    name = _type_of(array.dtype)
    if array.dtype.kind == "c":
        return array, ""
    # NumPy exports no bfloat16 or fp8.
    return array.view(f"u{array.itemsize}"), name


def _from_host(result: tuple[np.ndarray, list[int]], name: str, framework: Any) -> Any:
    data, shape = result
    if framework.__name__ == "torch":
        dtype = getattr(framework, _dtypes()[name])
        if not data.size:
            return framework.empty(shape, dtype=dtype)
        return framework.from_numpy(data).view(dtype).reshape(shape)
    array = data.view(_numpy_dtype(name)).reshape(shape)
    return (
        framework.asarray(array) if hasattr(framework, "asarray") else framework.from_dlpack(array)
    )
