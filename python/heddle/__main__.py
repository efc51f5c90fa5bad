"""usage: python -m heddle SCRIPT [ARGUMENT ...]
       python -m heddle -m MODULE [ARGUMENT ...]
       python -m heddle -c CODE [ARGUMENT ...]

Runs Python that was written for a GPU, with Heddle as Triton's back end. Without a GPU, or with
HEDDLE_DEVICE=sim, PyTorch's `cuda` device is the simulated chip."""

import os
import runpy
import sys
import types

from heddle import CompileError, _dropin

_PLUGIN = "heddle.pytest_plugin"


def _run(words: list[str]) -> None:
    if words[0] == "-m":
        sys.argv = words[1:]
        runpy.run_module(words[1], run_name="__main__", alter_sys=True)
    elif words[0] == "-c":
        sys.argv = ["-c", *words[2:]]
        module = sys.modules["__main__"] = types.ModuleType("__main__")
        exec(compile(words[1], "<string>", "exec"), vars(module))
    else:
        sys.argv = words
        if not sys.flags.safe_path:
            sys.path[0] = os.path.dirname(os.path.realpath(words[0]))
        runpy.run_path(words[0], run_name="__main__")


def main(words: list[str]) -> int:
    if words[:1] in (["-h"], ["--help"]):
        print(__doc__)
        return 0
    takes_value = words[:1] in (["-m"], ["-c"])
    if len(words) < 1 + takes_value or (words[0].startswith("-") and not takes_value):
        print(__doc__, file=sys.stderr)
        return 2
    if not takes_value and not os.path.exists(words[0]):
        print(f"error: there is no file {words[0]}", file=sys.stderr)
        return 2
    # The workers of pytest-xdist are new processes, which the plug-in sets up in turn.
    if _PLUGIN not in (plugins := os.environ.get("PYTEST_PLUGINS", "")):
        os.environ["PYTEST_PLUGINS"] = f"{plugins},{_PLUGIN}".lstrip(",")
    try:
        _dropin.enter()
    except CompileError as error:
        print(error, file=sys.stderr)
        return 1
    _run(words)
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
