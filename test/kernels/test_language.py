"""Arithmetic, control flow and calls."""

import pytest
import torch
import triton
import triton.language as tl
from triton.language.extra import libdevice

import heddle


@triton.jit
def apply(x, y, F: tl.constexpr, T: tl.constexpr):
    i = tl.arange(0, T)
    tl.store(y + i, F(tl.load(x + i)))


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize(
    "name",
    ["exp", "exp2", "log", "log2", "sin", "cos", "sqrt", "rsqrt", "erf", "floor", "ceil", "abs"],
)
def test_math(run_either, name, dtype):
    x, y = torch.rand(256, dtype=dtype) * 5 + 0.01, torch.full((256,), torch.nan, dtype=dtype)
    run_either(apply, (1,), x, y, getattr(tl, name), 256)
    tolerance = 16 * torch.finfo(dtype).eps
    expected = getattr(torch, name)(x.double()).to(dtype)
    torch.testing.assert_close(y, expected, rtol=tolerance, atol=tolerance)


@triton.jit
def from_library(x):
    return libdevice.pow(libdevice.tanh(x), x) + libdevice.isinf(x / 0.0)


@pytest.mark.triton_versions
def test_libdevice(run_either):
    x, y = torch.rand(128) + 0.1, torch.full((128,), torch.nan)
    run_either(apply, (1,), x, y, from_library, 128)
    torch.testing.assert_close(y, x.tanh() ** x + 1)


@triton.jit
def mixed(x):
    return (x // 7) ^ (x % 5) + (x >> 2) * tl.minimum(x, 3) - tl.where(x > 0, x << 1, tl.abs(x))


@pytest.mark.parametrize("dtype", [torch.int8, torch.int16, torch.int32, torch.int64])
def test_integers(run_either, dtype):
    x, y = torch.arange(-128, 128).to(dtype), torch.zeros(256, dtype=dtype)
    run_either(apply, (1,), x, y, mixed, 256)
    rest = x.fmod(5) + (x >> 2) * x.clamp(max=3) - torch.where(x > 0, x << 1, x.abs())
    assert torch.equal(y, x.div(7, rounding_mode="trunc") ^ rest)


@triton.jit(noinline=True)
def collatz(n):
    if n % 2 == 0:
        return n // 2
    return 3 * n + 1


@triton.jit
def trajectories(out, limit, T: tl.constexpr):
    n = tl.program_id(0)
    if n == 0:
        return
    p, seen, steps = out + n * T + tl.arange(0, T), tl.full((T,), -1, tl.int32), 0
    while n != 1:
        seen = tl.where(tl.arange(0, T) == steps, n, seen)
        n = collatz(n)
        steps += 1
    if steps > limit:
        return
    for _ in range(steps, 0, -3):
        if steps % 2 == 0:
            seen += 1
        else:
            seen += tl.max(seen) * 0
    tl.store(p, seen)


@pytest.mark.triton_versions
def test_branches_loops_and_calls(run_either):
    out, expected = torch.zeros((2, 12, 32), dtype=torch.int32)
    run_either(trajectories, (12,), out, 16, 32)
    for start in range(1, 12):
        n, path = start, []
        while n != 1:
            path.append(n)
            n = n // 2 if n % 2 == 0 else 3 * n + 1
        if len(path) <= 16:
            added = len(range(len(path), 0, -3)) if len(path) % 2 == 0 else 0
            expected[start] = torch.tensor(path + [-1] * (32 - len(path))) + added
    assert torch.equal(out, expected)


@triton.jit
def positive(x):
    tl.device_assert(x > 0, 'needs "x" > 0 %s')
    return x


def test_device_assert(run_either):
    x, y = torch.ones(64), torch.zeros(64)
    run_either(apply, (1,), x, y, positive, 64, debug=True)
    x[41] = 0
    with pytest.raises(heddle.KernelFault, match=r'test_language.py.*needs "x" > 0 %s'):
        run_either(apply, (1,), x, y, positive, 64, debug=True)


@triton.jit
def talkative(x):
    tl.device_print("100%s", x.reshape(2, 16))
    tl.device_print("least", tl.min(x).to(tl.int8), tl.max(x), hex=True)
    tl.device_print("done")
    return x


def test_device_print(run_either, capfd):
    x = torch.arange(32) - 2.0
    run_either(apply, (1,), x, x, talkative, 32)
    start = "pid (0, 0, 0)"
    expected = [f"{start} idx ({i // 16}, {i % 16:2}) 100%s: {i - 2:f}" for i in range(32)]
    expected += [f"{start} idx () least: (operand 0) 0xfe", f"{start} done"]
    expected += [f"{start} idx () least: (operand 1) 0x41e80000"]
    assert sorted(capfd.readouterr().out.splitlines()) == sorted(expected)


# A loop that is entered in the middle if `n` is odd, and left from either half.
TANGLED = """
tt.func public @tangled(%out: !tt.ptr<i32>) {
  %zero = arith.constant 0 : i32
  %one = arith.constant 1 : i32
  %n = tt.get_program_id x : i32
  %range = tt.make_range {start = 0 : i32, end = 64 : i32} : tensor<64xi32>
  %odd = arith.trunci %n : i32 to i1
  cf.cond_br %odd, ^double(%n, %range : i32, tensor<64xi32>), ^add(%n, %range : i32, tensor<64xi32>)
^add(%i: i32, %x: tensor<64xi32>):
  %sum = arith.addi %x, %range : tensor<64xi32>
  %done = arith.cmpi sle, %i, %zero : i32
  cf.cond_br %done, ^end(%sum : tensor<64xi32>), ^double(%i, %sum : i32, tensor<64xi32>)
^double(%j: i32, %y: tensor<64xi32>):
  %twice = arith.addi %y, %y : tensor<64xi32>
  %less = arith.subi %j, %one : i32
  %early = arith.cmpi eq, %j, %one : i32
  cf.cond_br %early, ^end(%twice : tensor<64xi32>), ^add(%less, %twice : i32, tensor<64xi32>)
^end(%z: tensor<64xi32>):
  %total = "tt.reduce"(%z) <{axis = 0 : i32}> ({
  ^bb0(%a: i32, %b: i32):
    %c = arith.addi %a, %b : i32
    tt.reduce.return %c : i32
  }) : (tensor<64xi32>) -> i32
  %place = tt.addptr %out, %n : !tt.ptr<i32>, i32
  tt.store %place, %total : !tt.ptr<i32>
  tt.return
}
"""


def test_a_loop_with_two_entries_and_two_exits(run_either, tmp_path):
    (tmp_path / "tangled.ttir").write_text(TANGLED)
    out = torch.full((6,), -1, dtype=torch.int32)
    triton.compile(str(tmp_path / "tangled.ttir"))[6, 1, 1](out)
    assert out.tolist() == [2016 * factor for factor in (2, 2, 10, 14, 46, 62)]
