"""Seals Heddle's entries in Triton's disk cache, so that a damaged one is compiled again."""

import functools
import hashlib
from pathlib import Path
from typing import Any

from triton.runtime.cache import FileCacheManager

# The path of each of an entry's files, by name.
Group = dict[str, str]


@functools.cache
def seal_entries(extension: str) -> None:
    """From now on, for each entry that has a file with this extension."""
    get, put = FileCacheManager.get_group, FileCacheManager.put_group

    def is_ours(group: Group) -> bool:
        return any(name.endswith(f".{extension}") for name in group)

    def put_sealed(self: Any, filename: str, group: Group) -> Any:
        if is_ours(group):
            self.put(_digest(group), f"{filename}.seal")
        return put(self, filename, group)

    def get_if_whole(self: Any, filename: str) -> Group | None:
        try:
            group: Group | None = get(self, filename)
            if not group or not is_ours(group):
                return group
            seal = self.get_file(f"{filename}.seal")
            return group if seal and Path(seal).read_bytes() == _digest(group) else None
        except (OSError, ValueError):
            return None

    FileCacheManager.get_group, FileCacheManager.put_group = get_if_whole, put_sealed


def _digest(group: Group) -> bytes:
    digest = hashlib.sha256()
    for name, path in sorted(group.items()):
        digest.update(name.encode() + hashlib.sha256(Path(path).read_bytes()).digest())
    return digest.digest()
