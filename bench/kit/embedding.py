"""Builds examples/c against the kit's runtime, and runs it. It needs JAX and a C compiler."""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from bootstrap import KIT, PACKAGE


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=["cuda", "sim"], default="cuda")
    simulated = parser.parse_args().device == "sim"
    example, search = KIT / "examples/c", os.pathsep.join(sys.path)
    with tempfile.TemporaryDirectory() as folder:
        export = [sys.executable, *["-S"] * sys.flags.no_site, f"{example}/export.py", folder]
        subprocess.run(
            export, env=os.environ | {"PYTHONPATH": search, "JAX_PLATFORMS": "cpu"}, check=True
        )
        command = ["cc", "-std=c99", *map(str, example.glob("*.c")), f"-I{KIT}/include", "-I."]
        command += [f"-L{PACKAGE}", "-L.", f"-Wl,-rpath,{PACKAGE}:{folder}", "-lgpt2", "-lkernels"]
        command += ["-DUSE_SIMULATOR", "-l:libheddle_simulator.so.1"] * simulated
        subprocess.run([*command, "-l:libheddle_runtime.so.1", "-lm"], cwd=folder, check=True)
        return subprocess.run([Path(folder, "a.out")]).returncode


if __name__ == "__main__":
    sys.exit(main())
