"""Runs clang-tidy on each file of a finished build whose inputs have not passed before.

A pass is remembered by content, outside the checkout, so a fresh clone checks only what is new.
"""

import functools
import hashlib
import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

TIDY = "clang-tidy-22"
ROOT = Path(__file__).resolve().parent.parent
PASSES = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache"), "heddle/tidy")


@functools.cache
def digest(path: Path) -> bytes:
    # CMake's own header names the checkout, whose place must not matter.
    return hashlib.sha256(path.read_bytes().replace(bytes(ROOT), b"")).digest()


def read_dependencies(build: Path) -> dict[str, list[Path]]:
    """Every file that went into each object, as the compiler told Ninja."""
    listing = subprocess.check_output(["ninja", "-C", build, "-t", "deps"], text=True)
    blocks = (block.splitlines() for block in listing.strip().split("\n\n"))
    return {
        heading.partition(": #deps")[0]: [build / line.strip() for line in lines]
        for heading, *lines in blocks
    }


def main(build: Path) -> int:
    dependencies = read_dependencies(build)
    tracked = subprocess.check_output(["git", "ls-files", "-z", "*.cpp"], cwd=ROOT, text=True)
    sources = {str(ROOT / name) for name in tracked.split("\0")}
    settings = subprocess.check_output([TIDY, "--version"]) + digest(ROOT / ".clang-tidy")

    def verdict_file(command: str) -> Path:
        inputs = dependencies[command.partition(" -o ")[2].split()[0]]
        contents = sorted(digest(path) for path in inputs if path.suffix != ".pch")
        flags = command.replace(str(ROOT), "").encode()
        return PASSES / hashlib.sha256(b"".join([settings, flags, *contents])).hexdigest()

    def check(source: str) -> bool:
        command = [TIDY, "--quiet", f"--load={build}/OwnCodeOnly.so", "-p", str(build), source]
        done = subprocess.run(command, capture_output=True, text=True)
        if done.returncode == 0:
            verdicts[source].touch()
        else:
            print(done.stdout, done.stderr, sep="", end="", flush=True)
        return done.returncode == 0

    database = json.loads((build / "compile_commands.json").read_text())
    verdicts = {e["file"]: verdict_file(e["command"]) for e in database if e["file"] in sources}
    unchecked = [source for source, verdict in verdicts.items() if not verdict.exists()]
    print(f"clang-tidy: {len(unchecked)} of {len(verdicts)} files to check", flush=True)
    PASSES.mkdir(parents=True, exist_ok=True)
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        return list(pool.map(check, unchecked)).count(False) != 0


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]).resolve()))
