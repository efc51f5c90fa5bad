"""Sets up a script of the kit, which imports this before any other module of `bench` or Triton.

In an unpacked kit, the first import builds Heddle's binding for whichever Python runs it.
"""

import os
import subprocess
import sys
import sysconfig
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

# An unpacked kit has the layout of a checkout.
KIT = Path(__file__).resolve().parents[2]
PACKAGE = KIT / "python/heddle"


def build_binding(module: Path) -> None:
    print(f"Building the binding for Python {sys.version.split()[0]}.", file=sys.stderr)
    compiler = os.environ.get("CXX", "c++")
    includes = [KIT, KIT / "nanobind/include", KIT / "nanobind/ext/robin_map/include"]
    includes.append(Path(sysconfig.get_path("include")))
    flags = ["-std=c++20", "-O1", "-DNDEBUG", "-fPIC", "-fvisibility=hidden"]
    flags += ["-fno-strict-aliasing", *(f"-I{folder}" for folder in includes)]
    files = [KIT / "nanobind/src/nb_combined.cpp", *KIT.glob("python/binding/*.cpp")]

    with tempfile.TemporaryDirectory(dir=PACKAGE) as folder, ThreadPoolExecutor() as pool:

        def compile_file(file: Path) -> Path:
            compiled = Path(folder, f"{file.stem}.o")
            subprocess.run([compiler, *flags, "-c", file, "-o", compiled], check=True)
            return compiled

        linked = Path(folder, module.name)
        objects = pool.map(compile_file, files)
        library = [f"-L{PACKAGE}", "-lheddle", "-Wl,-rpath,$ORIGIN"]
        subprocess.run([compiler, "-shared", *objects, *library, "-o", linked], check=True)
        # An interrupted build must not look like a finished one.
        linked.rename(module)


for folder in ("python", "bench/production", "bench/workloads", "bench"):
    sys.path.insert(1, str(KIT / folder))
# It would send stock Triton's launches through Heddle too.
os.environ.pop("HEDDLE_DEVICE", None)
if not (native := PACKAGE / f"_native{sysconfig.get_config_var('EXT_SUFFIX')}").exists():
    build_binding(native)
