"""Runs the tests of a Triton checkout on the simulator, and reports on each test function.

The installed Triton must be the checkout's release. A case counts if it launches a kernel, unless
it also passes with a launcher that does nothing. One that skips itself, as some do for any back
end but the vendor's, is run again with `is_cuda()` or `is_hip()` true.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import triton_results


def parse_arguments(description, folder, files, target):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("checkout", type=Path, help=f"a Triton checkout, or its {folder}")
    parser.add_argument("files", nargs="*", default=files)
    parser.add_argument("--target", default=target)
    parser.add_argument("-k", default="", help="only the cases that match, as for pytest")
    parser.add_argument("--sample", type=int, default=0, help="at most so many cases of a function")
    parser.add_argument("--limit", type=int, default=30, help="processor seconds for one case")
    parser.add_argument("--log", type=Path, help="keeps results, so that a later run can go on")
    parser.add_argument("--retry", action="store_true", help="runs the log's failures again")
    parser.add_argument("--at-least", type=float, default=0, help="the percentage that must pass")
    options = parser.parse_intermixed_args()
    tests = options.checkout / folder
    options.checkout = (tests if tests.is_dir() else options.checkout).resolve()
    for name in options.files:
        if not (options.checkout / name).exists():
            parser.error(f"{options.checkout} has no {name}")
    return options


def run_pytest(options, plugin, log, scratch, as_vendor):
    """Starts pytest again after each case that kills it."""
    settings = {name: getattr(options, name) for name in ("target", "sample", "limit")}
    paths = [Path(__file__).parent, *filter(None, os.getenv("PYTHONPATH", "").split(os.pathsep))]
    environment = os.environ | {
        "HEDDLE_SUITE": json.dumps(settings | {"log": str(log), "as_vendor": as_vendor}),
        "PYTHONPATH": os.pathsep.join(str(Path(path).resolve()) for path in paths),
        "PYTHONDONTWRITEBYTECODE": "1",
        "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
        # Some tests forget the variable below, and Triton then turns to this folder.
        "HOME": str(scratch),
        "TRITON_CACHE_DIR": str(scratch / "cache"),
    }
    command = [sys.executable, "-m", "pytest", *options.files, "-k", options.k]
    command += ["-p", plugin, "-p", "no:cacheprovider", "-c", os.devnull]
    command += ["--rootdir=.", "--confcutdir=.", f"--device={'cuda' if as_vendor else 'cpu'}"]
    command += ["--assert=plain", "--tb=line", "-qq", "-rN", "-W", "ignore", "--show-capture=no"]
    command += ["-o", f"faulthandler_timeout={10 * options.limit}"]
    command += ["-o", "faulthandler_exit_on_timeout=true"]
    while True:
        before = triton_results.read(log)
        done = subprocess.run(
            command, cwd=options.checkout, env=environment, capture_output=True, text=True
        )
        if done.returncode == 0:
            return
        if triton_results.read(log) == before:
            sys.exit(f"error: pytest could not run the tests\n{done.stdout}{done.stderr}")


def run_suite(options, plugin):
    with tempfile.TemporaryDirectory() as folder:
        log = (options.log or Path(folder, "log")).resolve()
        log.parent.mkdir(parents=True, exist_ok=True)
        if options.retry:
            triton_results.reopen_failures(log)
        run_pytest(options, plugin, log, Path(folder), as_vendor=False)
        if any(result.awaits_vendor for result in triton_results.read(log).values()):
            run_pytest(options, plugin, log, Path(folder), as_vendor=True)
        share = triton_results.report(triton_results.read(log))
    sys.exit(share < options.at_least)


if __name__ == "__main__":
    core = ["unit/language/test_core.py"]
    run_suite(parse_arguments(__doc__, "python/test", core, "sm_90a"), "triton_plugin")
