"""Long work ends when its user says so: by Ctrl-C, by a time limit, or by ending the process."""

import os

import numpy as np
import pytest

import heddle

DOUBLING = """func.func @main(%x: tensor<f32>) -> tensor<f32> {
  %limit = stablehlo.constant dense<5.0> : tensor<f32>
  %y = stablehlo.while(%v = %x) : tensor<f32> cond {
    %go = stablehlo.compare LT, %v, %limit : (tensor<f32>, tensor<f32>) -> tensor<i1>
    stablehlo.return %go : tensor<i1>
  } do {
    %next = stablehlo.add %v, %v : tensor<f32>
    stablehlo.return %next : tensor<f32>
  }
  return %y : tensor<f32>
}"""

INTERRUPTIBLE = f"""
import os, signal, threading, time, numpy, heddle
signal.signal(signal.SIGINT, signal.default_int_handler)
DOUBLING = {DOUBLING!r}

def stop(work, has_started):
    def interrupt():
        while not has_started():
            time.sleep(0.01)
        os.kill(os.getpid(), signal.SIGINT)

    threading.Thread(target=interrupt, daemon=True).start()
    try:
        work()
    except KeyboardInterrupt:
        print("stopped")
"""


def test_a_timeout_stops_a_programs_loop(monkeypatch):
    program = heddle.compile(DOUBLING, "sm_90a", "sim")
    monkeypatch.setenv("HEDDLE_TIMEOUT", "0.2")
    with pytest.raises(heddle.KernelFault, match=r":\d+:\d+: error: timeout"):
        program(np.float32(0))
    monkeypatch.delenv("HEDDLE_TIMEOUT")
    assert program(np.float32(1)) == 8


def test_the_commands_timeout_does_too(run_heddle):
    assert "timeout" in run_heddle("run - --input 0 --timeout 0.2", 3, stdin=DOUBLING).stderr


def test_ctrl_c_stops_a_programs_loop(run_python):
    script = f"""{INTERRUPTIBLE}
program = heddle.compile(DOUBLING, "sm_90a", "sim")
stop(lambda: program(numpy.float32(0)), lambda: heddle.simulator.counters()["launches"] > 9)
print(program(numpy.float32(1)))
"""
    assert run_python(script).stdout == "stopped\n8.0\n"


@pytest.fixture
def endless_ptxas(tmp_path):
    ptxas = tmp_path / "ptxas"
    ptxas.write_text('#!/bin/sh\necho $$ > "$0.new"\nmv "$0.new" "$0.pid"\nexec sleep 1000\n')
    ptxas.chmod(0o755)
    return str(ptxas)


@pytest.mark.parametrize("kind", ["binary", "fatbin"])
def test_ctrl_c_ends_ptxas(run_python, endless_ptxas, kind):
    script = f"""{INTERRUPTIBLE}
note = os.environ["HEDDLE_PTXAS"] + ".pid"
stop(lambda: heddle.emit(DOUBLING, {kind!r}, "sm_80"), lambda: os.path.exists(note))
while os.path.exists("/proc/" + open(note).read().strip()):
    time.sleep(0.01)
"""
    assert run_python(script, HEDDLE_PTXAS=endless_ptxas).stdout == "stopped\n"


# The compiler never gets past reading a device library that is a pipe with a silent writer.
STUCK = """func.func @main(%x: tensor<8xf32>) -> tensor<8xf32> {
  %y = stablehlo.tan %x : tensor<8xf32>
  return %y : tensor<8xf32>
}"""


@pytest.fixture
def endless_libdevice(tmp_path):
    os.mkfifo(tmp_path / "libdevice")
    return str(tmp_path / "libdevice")


def test_ctrl_c_stops_a_compilation(run_python, endless_libdevice):
    script = f"""{INTERRUPTIBLE}
pipe = os.environ["HEDDLE_LIBDEVICE"]
stop(lambda: heddle.emit({STUCK!r}, "asm"), lambda: os.open(pipe, os.O_WRONLY))
print(b".entry" in heddle.emit(DOUBLING, "asm"))
"""
    assert run_python(script, HEDDLE_LIBDEVICE=endless_libdevice).stdout == "stopped\nTrue\n"


def test_a_timeout_stops_a_compilation(run_heddle, endless_libdevice):
    variables = {"HEDDLE_LIBDEVICE": endless_libdevice, "HEDDLE_TIMEOUT": "1"}
    done = run_heddle("compile - --emit asm", 3, stdin=STUCK, **variables)
    assert "<stdin>:1:1: error: timeout: the compilation" in done.stderr


@pytest.mark.parametrize(
    "work",
    [
        "busy[(1,)](x, 1 << 30, 0)",
        "busy[(1,)](x, 2, 0)",
        "heddle.emit(DOUBLING, 'asm')",
    ],
)
def test_a_process_may_end_while_a_daemon_thread_works(run_python, work):
    script = f"""
import threading, time, numpy, triton, triton.language as tl, heddle
DOUBLING = {DOUBLING!r}

@triton.jit
def busy(x, n, VALUE: tl.constexpr):
    v = tl.load(x + tl.arange(0, 1024))
    for _ in range(n):
        v = v * v + VALUE
    tl.store(x + tl.arange(0, 1024), v)

def serve():
    while True:
        {work}

heddle.triton.activate("sm_90a", "sim")
x = heddle.triton.from_numpy(numpy.zeros(1024, numpy.int32))
busy[(1,)](x, 16, 0), busy[(1,)](x, 2, 0)
threading.Thread(target=serve, daemon=True).start()
time.sleep(0.1)
print("done")
"""
    done = run_python(script)
    assert (done.stdout, done.stderr) == ("done\n", "")
