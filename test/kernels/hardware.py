"""With HEDDLE_TEST_GPU, each launch runs again on the GPU, whose results the test then sees."""

import copy

import torch
import triton

import heddle

TARGETS = ["sm_80", "sm_86", "sm_89", "sm_90a"]


def _bytes_of(tensor):
    return torch.empty(0, dtype=torch.uint8).set_(tensor.untyped_storage())


class Mirror:
    """A launch's arguments, as they are now, in the GPU's memory."""

    def __init__(self, args, options):
        self.pairs = {}
        self.args = self._move(args)
        self.options = {name: self._move(value) for name, value in options.items()}

    def _move(self, value):
        if isinstance(value, tuple):
            moved = map(self._move, value)
            return type(value)(*moved) if hasattr(value, "_fields") else tuple(moved)
        if isinstance(getattr(value, "base", None), torch.Tensor):
            value = copy.copy(value)
            value.base = self._move(value.base)
        if not isinstance(value, torch.Tensor):
            return value
        host = _bytes_of(value)
        _, there = self.pairs.setdefault(host.data_ptr(), (host, host.cuda()))
        place = (there.untyped_storage(), value.storage_offset(), value.shape, value.stride())
        return torch.empty(0, dtype=value.dtype, device="cuda").set_(*place)

    def launch(self, target, kernel, grid):
        """Overwrites the simulator's results, and returns whether that changed no bit."""
        triton.set_allocator(lambda size, *_: torch.empty(size, dtype=torch.int8, device="cuda"))
        with heddle.triton.activate(target, "cuda"):
            kernel[grid](*self.args, **self.options)
        triton.set_allocator(lambda size, *_: torch.empty(size, dtype=torch.int8))
        same = all(torch.equal(host, there.cpu()) for host, there in self.pairs.values())
        for host, there in self.pairs.values():
            host.copy_(there)
        return same
