"""NumPy arrays as arguments of Triton kernels, for use without PyTorch."""

import numpy as np


class Array(np.ndarray):
    """An array with the methods that Triton expects of a tensor."""

    def data_ptr(self) -> int:
        return self.ctypes.data

    def stride(self, axis: int | None = None) -> int | tuple[int, ...]:
        strides = tuple(step // self.itemsize for step in self.strides)
        return strides if axis is None else strides[axis]


def from_numpy(array: np.ndarray) -> Array:
    """A view that a kernel can take. On a GPU, each launch copies the array there and back."""
    return array.view(Array)
