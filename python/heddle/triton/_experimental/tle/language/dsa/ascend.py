"""The memories of an Ascend core. On a GPU each is shared memory."""

from ..._buffers import scope

UB, L1, L0A, L0B, L0C = map(scope, ["UB", "L1", "L0A", "L0B", "L0C"])
