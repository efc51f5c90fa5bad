import os
import subprocess

import pytest


@pytest.fixture(scope="session")
def call():
    """Runs a command that must succeed, and gives its output."""

    def run(*command, **variables):
        done = subprocess.run(command, env=os.environ | variables, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    return run


@pytest.fixture(scope="session")
def prefix(root, call, tmp_path_factory):
    """The installed package, without the compiler."""
    folder = tmp_path_factory.mktemp("prefix")
    call("cmake", "--install", root / "build", "--prefix", folder, "--component", "runtime")
    return folder
