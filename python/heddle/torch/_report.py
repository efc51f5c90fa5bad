"""Says which kernels Heddle ran, and which ops stayed in PyTorch, by watching a model run."""

import contextlib
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import triton

import heddle
from heddle._cuda.outlines import OpMode, moves_no_data


@dataclass
class Report:
    """Calls by name: of Heddle's `kernels`, and of the `pytorch_ops` that compute or copy."""

    kernels: Counter[str] = field(default_factory=Counter)
    pytorch_ops: Counter[str] = field(default_factory=Counter)

    def __str__(self) -> str:
        lines = [f"Heddle: {self.kernels.total()} launches of {len(self.kernels)} kernels"]
        lines.append(f"PyTorch: {self.pytorch_ops.total()} calls of {len(self.pytorch_ops)} ops")
        lines += [f"{count:8}  {name}" for name, count in self.pytorch_ops.most_common()]
        return "\n".join(lines)


@contextlib.contextmanager
def report() -> Iterator[Report]:
    """Covers all that runs in the block: compiled graphs, backward passes, and what is between."""
    result = Report()

    def launched(metadata: Any) -> None:
        launch = metadata.get()
        if isinstance(launch["function"], heddle._native.Kernel):
            result.kernels[launch["name"]] += 1

    hooks = triton.knobs.runtime.launch_enter_hook
    hooks.add(launched)
    try:
        with _Watcher(result.pytorch_ops):
            yield result
    finally:
        hooks.remove(launched)


class _Watcher(OpMode):
    """It counts a custom op as one call, and so does not look inside as its base would."""

    def __init__(self, calls: Counter[str]) -> None:
        super().__init__()
        self._calls = calls

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        packet = getattr(op, "overloadpacket", None)
        if packet is None or not moves_no_data(op):
            self._calls[str(packet or op)] += 1
        return op(*args, **kwargs or {})
