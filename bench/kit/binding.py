"""Builds Heddle's Python binding in an unpacked kit, for whichever Python runs this."""

import os
import subprocess
import sys
import sysconfig
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path


def build_if_missing(package: Path, sources: Path) -> None:
    module = package / f"_native{sysconfig.get_config_var('EXT_SUFFIX')}"
    if module.exists():
        return
    print(f"Building the binding for Python {sys.version.split()[0]}.", file=sys.stderr)
    compiler = os.environ.get("CXX", "c++")
    includes = [
        sources,
        sources / "nanobind/include",
        sources / "nanobind/ext/robin_map/include",
        sysconfig.get_path("include"),
    ]
    flags = ["-std=c++20", "-O1", "-DNDEBUG", "-fPIC", "-fvisibility=hidden"]
    flags += ["-fno-strict-aliasing", *(f"-I{folder}" for folder in includes)]
    files = [sources / "nanobind/src/nb_combined.cpp", *sources.glob("python/binding/*.cpp")]

    with tempfile.TemporaryDirectory(dir=package) as folder, ThreadPoolExecutor() as pool:

        def compile_file(file: Path) -> Path:
            compiled = Path(folder, f"{file.stem}.o")
            subprocess.run([compiler, *flags, "-c", file, "-o", compiled], check=True)
            return compiled

        linked = Path(folder, module.name)
        objects = pool.map(compile_file, files)
        library = [f"-L{package}", "-lheddle", "-Wl,-rpath,$ORIGIN"]
        subprocess.run([compiler, "-shared", *objects, *library, "-o", linked], check=True)
        # An interrupted build must not look like a finished one.
        linked.rename(module)
