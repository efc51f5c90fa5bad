"""The `heddle` command of an installed package, which replaces itself with the native one."""

import os
import sys
from pathlib import Path

import heddle


def main() -> None:
    # In a checkout as in a wheel, `bin` is beside the library's folder.
    program = Path(heddle._native.library_path()).parent.parent / "bin/heddle"
    os.execv(program, [str(program), *sys.argv[1:]])
