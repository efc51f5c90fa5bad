"""Seals Heddle's entries in Triton's disk cache, so that a damaged one is compiled again."""

import hashlib
from pathlib import Path
from typing import Any

from triton.runtime.cache import FileCacheManager

# The path of each of an entry's files, by name.
Group = dict[str, str]


class SealingCache(FileCacheManager):  # type: ignore[misc]
    def put_group(self, filename: str, group: Group) -> Any:
        if _is_ours(group):
            self.put(_digest(group), f"{filename}.seal")
        return super().put_group(filename, group)

    def get_group(self, filename: str) -> Group | None:
        try:
            group: Group | None = super().get_group(filename)
            if not group or not _is_ours(group):
                return group
            seal = self.get_file(f"{filename}.seal")
            return group if seal and Path(seal).read_bytes() == _digest(group) else None
        except (OSError, ValueError):
            return None


def _is_ours(group: Group) -> bool:
    return any(name.endswith(".jit") for name in group)


def _digest(group: Group) -> bytes:
    digest = hashlib.sha256()
    for name, path in sorted(group.items()):
        digest.update(name.encode() + hashlib.sha256(Path(path).read_bytes()).digest())
    return digest.digest()
