"""Where an array is, and how much around it a kernel may touch."""

from typing import Any

import numpy as np

from heddle.errors import KernelFault

# The array's address, its storage's address and size, and whether the device needs a copy.
Memory = tuple[int, int, int, bool]


def on_simulator(array: Any) -> Memory:
    """The simulator works in place, on the host's memory."""
    if isinstance(array, np.ndarray):
        return _of_numpy(array, needs_copy=False)
    if hasattr(array, "untyped_storage"):
        # Where the simulator stands in for `cuda`, only a storage says where it really is.
        if array.untyped_storage().device.type != "cpu":
            raise KernelFault(
                f"error: the simulator takes CPU tensors, but one is on '{array.device}'"
            )
        # Weights that are mapped from a file can lie at any address, as none on a GPU does.
        return _of_torch(array, needs_copy=array.data_ptr() % array.element_size() != 0)
    if is_reinterpreted(array):
        return on_simulator(array.base)
    raise KernelFault(
        "error: the simulator takes NumPy arrays and PyTorch tensors, whose bounds it knows, "
        f"but got {type(array).__name__}"
    )


def on_gpu(array: Any) -> Memory:
    """A NumPy array travels to the GPU and back; anything else must be there already."""
    if isinstance(array, np.ndarray):
        return _of_numpy(array, needs_copy=True)
    if is_reinterpreted(array):
        return on_gpu(array.base)
    if hasattr(array, "untyped_storage"):
        return _of_torch(array, needs_copy=False)
    # One byte is enough for the runtime to ask whether it can be reached.
    address = array.data_ptr()
    return address, address, int(address != 0), False


def is_reinterpreted(array: Any) -> bool:
    """Whether it came from `triton.reinterpret`, which may not be installed to ask."""
    return type(array).__name__ == "TensorWrapper"


def _of_torch(tensor: Any, needs_copy: bool) -> Memory:
    storage = tensor.untyped_storage()
    return tensor.data_ptr(), storage.data_ptr(), storage.nbytes(), needs_copy


def _of_numpy(array: np.ndarray, needs_copy: bool) -> Memory:
    if not array.flags.writeable:
        raise KernelFault("error: a kernel may write to any array, but one is read-only; copy it")
    if not array.dtype.isnative:
        raise KernelFault(f"error: an array has the foreign byte order {array.dtype.str}")
    owner = array
    while isinstance(owner.base, np.ndarray):
        owner = owner.base
    low, high = np.lib.array_utils.byte_bounds(owner)
    return array.ctypes.data, low, high - low, needs_copy
