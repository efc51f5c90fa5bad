from concurrent.futures import ThreadPoolExecutor

import pytest

import heddle


@pytest.fixture
def axpy(root):
    return root / "test/inputs/axpy.ttir"


def test_it_takes_text_or_a_path(axpy):
    for source in (axpy, axpy.read_text()):
        ptx = heddle.emit(source, "asm", target="sm_86", num_warps=2)
        assert b".target sm_86" in ptx and b"ntid 64" in ptx
    assert heddle.emit(axpy, "binary", target="sm_80").startswith(b"\x7fELF")


def test_threads_get_the_same_bytes(axpy):
    with ThreadPoolExecutor(4) as pool:
        outputs = set(pool.map(lambda _: heddle.emit(axpy, "asm", "sm_90"), range(8)))
    assert outputs == {heddle.emit(axpy, "asm", "sm_90a")}


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"kind": "prose"}, "unknown output kind"),
        ({"kind": "library"}, "heddle.export"),
        ({"target": "sm_10"}, "unknown target"),
        ({"num_warps": 3}, "warps"),
        ({"source": "module {\n  nonsense\n}"}, "^<source>:2:3: error: "),
    ],
)
def test_refusals(axpy, keywords, message):
    with pytest.raises(heddle.CompileError, match=message):
        heddle.emit(**{"source": axpy, "kind": "asm"} | keywords)


def test_compile_refuses_a_kernel(axpy):
    with pytest.raises(heddle.CompileError, match="this is a kernel"):
        heddle.compile(axpy)
