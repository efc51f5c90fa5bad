"""Launch plans: the host's arithmetic and control flow, and variants that are compiled late."""

import random
import re
import threading

import numpy as np
import pytest
import triton
import triton.language as tl

import heddle


def evaluate(parameters, body, count):
    """A function that gives `%r0`, `%r1`... of a plan, which come out in its error's message."""
    holes = " ".join(f"{{{i}}}" for i in range(count))
    values, types = ", ".join(f"%r{i}" for i in range(count)), ", ".join(["i64"] * count)
    program = heddle.compile(f"""plan.func "main"({parameters}) -> (memref<i32>) {{
      {body}
      %never = arith.constant false
      plan.require %never, fault "= {holes}" ({values} : {types})
    }}""")

    def call(*arguments):
        with pytest.raises(heddle.KernelFault, match="error: = ") as fault:
            program(*arguments)
        return [int(word) for word in str(fault.value).partition("= ")[2].split()]

    return call


@pytest.mark.parametrize("bits", [8, 32, 64])
def test_arithmetic_agrees_with_python(bits):
    def unsigned(x):
        return x % 2**bits

    def truncated(a, b):
        return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)

    signed_ops = {
        **{"addi": int.__add__, "subi": int.__sub__, "muli": int.__mul__, "xori": int.__xor__},
        **{"andi": int.__and__, "ori": int.__or__, "minsi": min, "maxsi": max},
        **{"divsi": truncated, "remsi": lambda a, b: a - b * truncated(a, b)},
        **{"floordivsi": int.__floordiv__, "ceildivsi": lambda a, b: -(-a // b)},
        **{"shli": lambda a, b: a << b % 8, "shrsi": lambda a, b: a >> b % 8},
        **{f"cmpi s{p},": getattr(int, f"__{p}__") for p in ("lt", "le", "gt", "ge")},
    }
    unsigned_ops = {
        **{"divui": int.__floordiv__, "remui": int.__mod__, "minui": min, "maxui": max},
        **{"ceildivui": lambda a, b: -(-a // b), "shrui": lambda a, b: a >> b % 8},
        **{f"cmpi u{p},": getattr(int, f"__{p}__") for p in ("lt", "le", "gt", "ge")},
        **{"cmpi eq,": int.__eq__, "cmpi ne,": int.__ne__},
    }
    kind = f"i{bits}"
    lines = [f"%seven = arith.constant 7 : {kind}", f"%shift = arith.andi %b, %seven : {kind}"]
    for i, op in enumerate([*signed_ops, *unsigned_ops]):
        result = "i1" if op.startswith("cmpi") else kind
        rhs = "%shift" if op.startswith("sh") else "%b"
        lines.append(f"%{'r' if result == 'i64' else 'v'}{i} = arith.{op} %a, {rhs} : {kind}")
        if result != "i64":
            lines.append(f"%r{i} = arith.extui %v{i} : {result} to i64")
    call = evaluate(f"%a: {kind}, %b: {kind}", "\n".join(lines), len(signed_ops | unsigned_ops))

    draw, most = random.Random(bits), 2 ** (bits - 1)
    numbers = [-most, -3, -1, 1, 2, most - 1, *(draw.randrange(1, most) * s for s in (1, -1) * 3)]
    for a in [0, *numbers]:
        for b in numbers:
            expected = [f(a, b) for f in signed_ops.values()]
            expected += [f(unsigned(a), unsigned(b)) for f in unsigned_ops.values()]
            assert list(map(unsigned, call(a, b))) == list(map(unsigned, expected)), (a, b)


def test_loops_and_branches():
    call = evaluate(
        "%n: i64",
        """%c0 = arith.constant 0 : i64
        %c1 = arith.constant 1 : i64
        %r0, %r1 = scf.for %i = %c0 to %n step %c1
            iter_args(%a = %c0, %b = %n) -> (i64, i64) : i64 {
          scf.yield %b, %a : i64, i64
        }
        %rest, %r2 = scf.while (%x = %n, %ones = %c0) : (i64, i64) -> (i64, i64) {
          %more = arith.cmpi ne, %x, %c0 : i64
          scf.condition(%more) %x, %ones : i64, i64
        } do {
        ^bb0(%x: i64, %ones: i64):
          %odd = arith.trunci %x : i64 to i1
          %next = scf.if %odd -> i64 {
            %sum = arith.addi %ones, %c1 : i64
            scf.yield %sum : i64
          } else {
            scf.yield %ones : i64
          }
          %half = arith.shrui %x, %c1 : i64
          scf.yield %half, %next : i64, i64
        }""",
        3,
    )
    for n in (0, 1, 6, 91):
        assert call(n) == [*((n, 0) if n % 2 else (0, n)), n.bit_count()]


def store(name, attributes, value):
    return f"""func.func @{name}(%p: !llvm.ptr<1>) attributes {{tile.kernel{attributes}}} {{
      %v = arith.constant dense<{value}> : tensor<1xi32>
      %at = tile.splat %p : tensor<1x!llvm.ptr<1>>
      tile.store %at, %v : (tensor<1x!llvm.ptr<1>>, tensor<1xi32>) -> ()
      return
    }}"""


def test_a_fallback_is_compiled_when_a_call_first_reaches_it(tmp_path, monkeypatch):
    text = f"""{store("fast", "", 1)} {store("general", ", plan.fallback, tile.num_warps = 2", 2)}
    plan.func "main"(%fits: i1) -> (memref<i32>) {{
      %p = plan.result 0 ()
      %c1 = arith.constant 1 : i64
      scf.if %fits {{
        plan.launch @fast(%p) grid(%c1, %c1, %c1) : !llvm.ptr<1>
      }} else {{
        plan.launch @general(%p) grid(%c1, %c1, %c1) : !llvm.ptr<1>
      }}
    }}"""

    def compiled():
        texts = [path.read_text() for path in tmp_path.glob("*.ptx")]
        return sorted(re.findall(r"\.entry (\w+)", text) for text in texts)

    assert b"general" in heddle.emit(text, "asm")
    assert b"general" not in heddle.emit(text, "asm", fallbacks=False)
    monkeypatch.setenv("HEDDLE_DUMP", str(tmp_path))
    program = heddle.compile(text)
    assert (program(True), compiled()) == (1, [["fast"]])
    assert (program(False), compiled()) == (2, [["fast"], ["general"]])


def test_an_autotuner_compiles_its_configurations_side_by_side(monkeypatch):
    monkeypatch.setattr("os.sched_getaffinity", lambda _: range(2))
    both, compile_alone, calls = threading.Barrier(2, timeout=60), heddle._native.compile, []

    def compile_when_both_are_ready(job):
        both.wait()
        calls.append(job.options.num_warps)
        return compile_alone(job)

    @triton.autotune([triton.Config({}, num_warps=count) for count in (1, 2)], key=[])
    @triton.jit
    def count_up(x):
        tl.store(x + tl.arange(0, 64), tl.arange(0, 64))

    monkeypatch.setattr(heddle._native, "compile", compile_when_both_are_ready)
    x = heddle.triton.from_numpy(np.zeros(64, "i"))
    with heddle.triton.activate(device="sim"):
        count_up[1,](x)
    assert sorted(calls) == [1, 2] and x.tolist() == list(range(64))
