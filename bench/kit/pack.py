"""Packs the GPU kit: the built compiler, the workloads, and the sources of the Python binding."""

import argparse
import subprocess
import sys
import tarfile
import tempfile
from collections.abc import Iterator
from pathlib import Path

import nanobind

ROOT = Path(__file__).resolve().parents[2]
LIMIT_MIB = 60


def binding_files() -> list[Path]:
    """The binding's sources, and those of the project's headers that they include."""
    sources = [path.relative_to(ROOT) for path in ROOT.glob("python/binding/*.cpp")]
    # -MG passes over nanobind's and Python's headers, which are not on this search path.
    command = ["clang++-22", "-std=c++20", "-I.", "-MM", "-MG", *map(str, sources)]
    rules = subprocess.check_output(command, cwd=ROOT, text=True)
    return [ROOT / word for word in set(rules.split()) if (ROOT / word).is_file()]


def contents(library: Path) -> Iterator[tuple[Path, Path]]:
    """Each file, and its place in the kit."""
    ours = [*ROOT.glob("python/heddle/**/*.py"), *ROOT.glob("bench/**/*.py"), ROOT / "LICENSE"]
    for path in sorted([*ours, *binding_files(), *ROOT.glob("examples/c/*.*")]):
        yield path, path.relative_to(ROOT)
    for path in ROOT.glob("runtime/heddle*.h"):
        yield path, Path("include", path.name)
    yield Path("/usr/include/dlpack/dlpack.h"), Path("include/dlpack/dlpack.h")
    for path in ROOT.glob("build/lib/libheddle_*.so.1"):
        yield path, Path("python/heddle", path.name)
    yield library, Path("python/heddle", library.name)
    yield ROOT / "docs/performance.md", Path("README.md")
    for folder in ("include", "src", "ext"):
        yield Path(nanobind.__file__).with_name(folder), Path("nanobind", folder)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("archive", type=Path, help="a .tar.gz to write")
    archive = parser.parse_args().archive
    archive.parent.mkdir(parents=True, exist_ok=True)

    with tempfile.TemporaryDirectory() as folder:
        library = Path(folder, "libheddle.so")
        subprocess.run(
            ["llvm-strip-22", ROOT / "build/lib" / library.name, "-o", library], check=True
        )
        with tarfile.open(archive, "w:gz", compresslevel=6) as kit:
            for path, place in contents(library):
                kit.add(path, "heddle-gpu-kit" / place)

    size = archive.stat().st_size / 2**20
    if size >= LIMIT_MIB:
        archive.unlink()
        sys.exit(f"The kit would take {size:.1f} MiB, and must stay under {LIMIT_MIB}.")
    print(f"Packed {archive}, {size:.1f} MiB. On the GPU's machine:")
    print(f"  tar xf {archive.name} && python3 heddle-gpu-kit/bench/kit/run.py")
    print("  python3 heddle-gpu-kit/bench/kit/embedding.py")


if __name__ == "__main__":
    main()
