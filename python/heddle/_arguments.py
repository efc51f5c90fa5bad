"""Binds a call's arguments to a tensor program's parameters, or refuses them."""

import sys
from collections.abc import Sequence
from typing import Any

from heddle.errors import KernelFault

# The narrow types that no kernel holds. A program takes their bytes, with these bits per element.
_BITS = {"int4": 4, "uint4": 4, "float4_e2m1fn": 4, "int2": 8, "uint2": 8}
_BITS |= {
    f"float8_{kind}": 8
    for kind in ("e8m0fnu", "e3m4", "e4m3", "e4m3fnuz", "e4m3b11fnuz", "e5m2fnuz")
}


class ArgumentError(KernelFault, TypeError):
    """Also a `TypeError`, which is what JAX's compiled functions raise."""


def is_python_number(value: Any) -> bool:
    # NumPy's float64 is a `float` too, but has a type of its own.
    return isinstance(value, int | float | complex) and not hasattr(value, "dtype")


def number_as_array(number: Any, dtype: Any, name: str) -> Any:
    """A float may be rounded, but no number loses its fraction or wraps."""
    import numpy as np

    takes = {"b": bool, "i": int, "u": int, "c": int | float | complex}.get(dtype.kind, int | float)
    try:
        if isinstance(number, takes):
            return np.array(number, dtype)
    except OverflowError:
        pass
    raise ArgumentError(f"error: {name} must be of {dtype}, which cannot hold {number!r}")


def _is_narrow(dtype: Any) -> bool:
    return getattr(dtype, "name", None) in _BITS


def _pack(value: Any) -> Any:
    """The bytes of a narrow array, to whose elements NumPy gives a byte each. Others stay."""
    if not _is_narrow(getattr(value, "dtype", None)):
        return value
    import numpy as np

    codes = np.asarray(value).view(np.uint8)
    if _BITS[value.dtype.name] == 8 or not codes.ndim:
        return codes
    packed = codes[..., ::2] & 15
    packed[..., : codes.shape[-1] // 2] |= codes[..., 1::2] << 4
    return packed


def _unpack(packed: Any, shape: tuple[Any, ...], dtype: Any) -> Any:
    import numpy as np

    codes = np.asarray(packed)
    if _BITS[dtype.name] == 4 and codes.ndim:
        pairs = np.stack([codes & 15, codes >> 4], -1)
        codes = pairs.reshape(*codes.shape[:-1], 2 * codes.shape[-1])[..., : shape[-1]].copy()
    array = codes.view(dtype)
    return array if isinstance(packed, np.ndarray) else packed.__array_namespace__().asarray(array)


class Signature:
    """How a program is called. One that was given as text takes and returns arrays in order."""

    def bind(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> list[Any]:
        if kwargs:
            raise ArgumentError("error: this program takes no keywords; pass arguments in order")
        return [_pack(value) for value in args]

    def nest(self, results: Sequence[Any]) -> Any:
        return results[0] if len(results) == 1 else tuple(results)


class JaxSignature(Signature):
    """Of what JAX lowered or exported. It binds as JAX's own compiled functions do."""

    def __init__(self, source: Any) -> None:
        self._jax = jax = sys.modules["jax"]
        self._in_tree, self._out_tree = source.in_tree, source.out_tree
        # JAX leaves out of the module the arguments that the function does not use.
        if hasattr(source, "module_kept_var_idx"):
            kept, results = source.module_kept_var_idx, source.out_avals
        else:
            kept, results = source._lowering.compile_args["kept_var_idx"], source.out_info
        avals = jax.tree.leaves(source.in_avals)
        self._kept = [(index, avals[index]) for index in sorted(kept)]
        self._results = jax.tree.leaves(results)

    def bind(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> list[Any]:
        leaves, tree = self._jax.tree.flatten((args, kwargs))
        if tree != self._in_tree:
            raise ArgumentError(
                f"error: the program takes {_describe(self._in_tree)}, but got {_describe(tree)}; "
                "call it with the positions, keywords and containers that it was traced with"
            )
        return [self._lower(leaves[index], aval, f"argument {index}") for index, aval in self._kept]

    def nest(self, results: Sequence[Any]) -> Any:
        return self._out_tree.unflatten(map(self._lift, results, self._results))

    def _is_key(self, dtype: Any) -> bool:
        return bool(self._jax.dtypes.issubdtype(dtype, self._jax.dtypes.prng_key))

    def _lower(self, value: Any, aval: Any, name: str) -> Any:
        """The array that the module takes. The runtime checks its shape and its elements."""
        import numpy as np

        jax = self._jax
        if is_python_number(value):
            # A weak type came from a Python number, perhaps while 64-bit types were on.
            dtype = np.dtype(type(value))
            if aval.weak_type and dtype.kind == aval.dtype.kind:
                dtype = aval.dtype
            else:
                dtype = jax.dtypes.canonicalize_dtype(dtype)
            value = number_as_array(value, dtype, name)
        if isinstance(value, np.ndarray | np.generic):
            if value.dtype == aval.dtype == jax.dtypes.float0:
                return np.zeros(value.shape, bool)
            is_wide = value.dtype in (np.int64, np.uint64, np.float64, np.complex128)
            if is_wide and value.dtype != aval.dtype:
                value = value.astype(jax.dtypes.canonicalize_dtype(value.dtype))
        if getattr(value, "dtype", None) == aval.dtype:
            value = _pack(value)

        is_key = isinstance(value, jax.Array) and self._is_key(value.dtype)
        if not is_key and not self._is_key(aval.dtype):
            return value
        if not is_key or value.dtype != aval.dtype:
            raise ArgumentError(
                f"error: {name} must be of {aval.dtype}, but is of "
                f"{getattr(value, 'dtype', type(value).__name__)}; "
                "jax.random.wrap_key_data and jax.random.key_data convert keys"
            )
        return jax.random.key_data(value)

    def _lift(self, result: Any, aval: Any) -> Any:
        import numpy as np

        jax, dtype = self._jax, aval.dtype
        if _is_narrow(dtype) and isinstance(result, np.ndarray | jax.Array):
            return _unpack(result, aval.shape, dtype)
        if dtype == jax.dtypes.float0:
            return np.zeros(result.shape, dtype)
        if not self._is_key(dtype):
            return result
        if not isinstance(result, np.ndarray | jax.Array):
            result = jax.numpy.from_dlpack(result)
        return jax.random.wrap_key_data(result, impl=dtype._impl)


def _describe(tree: Any) -> str:
    """With a star for each array."""
    args, kwargs = (str(part)[len("PyTreeDef(") : -1] for part in tree.children())
    keywords = f" and the keywords {kwargs}" if kwargs != "{}" else ""
    return f"{tree.num_leaves} arguments as {args}{keywords}"
