"""Buffers, direct loads and barriers on AMD's chips, with the hazards and the costs of each."""

import numpy as np
import pytest
from amd_rig import BUFFER_FLAGS, LANES, launch

import heddle

pytestmark = pytest.mark.filterwarnings("error::heddle.KernelWarning")


@pytest.fixture(autouse=True)
def _checked(monkeypatch):
    monkeypatch.setenv("HEDDLE_CHECK", "1")


def resource(name, size, flags=BUFFER_FLAGS[64]):
    return f"""%{name}.buffer = call ptr addrspace(8) @llvm.amdgcn.make.buffer.rsrc(
        ptr addrspace(1) %{name}, i16 0, i64 {size}, i32 {flags})\n"""


def copy_between_buffers(source_bytes, result_bytes, flags, scalar_offset=0):
    return f"""{resource("x", source_bytes, flags)}{resource("y", result_bytes, flags)}
      %offset = mul i32 %t, 16
      %v = call <8 x half> @llvm.amdgcn.raw.ptr.buffer.load(
          ptr addrspace(8) %x.buffer, i32 %offset, i32 {scalar_offset}, i32 0)
      call void @llvm.amdgcn.raw.ptr.buffer.store(
          <8 x half> %v, ptr addrspace(8) %y.buffer, i32 %offset, i32 0, i32 0)"""


@pytest.mark.parametrize("target", ["gfx942", "gfx1100"])
def test_a_buffer_is_bounded_word_by_word(target):
    x, y = np.arange(1, 22, dtype=np.float16), np.full(64, -1, np.float16)
    launch(copy_between_buffers(42, 60, BUFFER_FLAGS[LANES[target]]), target, x=x, y=y)
    assert y.tolist() == [*range(1, 21), *[0] * 10, *[-1] * 34]


@pytest.mark.parametrize(
    ("target", "body", "report"),
    [
        ("gfx942", copy_between_buffers(144, 128, 0x27000), "out-of-bounds global load"),
        ("gfx942", copy_between_buffers(128, 128, 0x27000, 16), "scalar offset takes this access"),
        ("gfx942", copy_between_buffers(128, 128, 0), "do not describe a raw buffer"),
        ("gfx1100", copy_between_buffers(128, 128, 0x27000), "do not describe a raw buffer"),
        (
            "gfx942",
            "store i32 0, ptr addrspace(3) inttoptr (i32 16384 to ptr addrspace(3))",
            "bounds",
        ),
        (
            "gfx942",
            "store i64 0, ptr addrspace(3) inttoptr (i32 4 to ptr addrspace(3))",
            "misaligned",
        ),
        ("gfx942", "call void @llvm.trap()", r"<llvm>:3:1: error: trap"),
    ],
    ids=["too long", "scalar offset", "no format", "no bounds", "past LDS", "misaligned", "trap"],
)
def test_faults(target, body, report):
    with pytest.raises(heddle.KernelFault, match=report):
        launch(body, target, x=np.zeros(32, np.int32), y=np.zeros(32, np.int32))


def test_a_fat_pointer_is_bounded_too():
    body = f"""{resource("x", 40)}
      %fat = addrspacecast ptr addrspace(8) %x.buffer to ptr addrspace(7)
      %mine = getelementptr i32, ptr addrspace(7) %fat, i32 %t
      atomicrmw add ptr addrspace(7) %mine, i32 %t monotonic"""
    x = np.ones(16, np.int32)
    launch(body, x=x)
    assert x.tolist() == [*range(1, 11), *[1] * 6]


def wait(count):
    return f"call void @llvm.amdgcn.s.waitcnt(i32 {0xF70 | count % 16 | count // 16 << 14})\n"


BARRIER = "call void @llvm.amdgcn.s.barrier()\n"


def two_direct_loads(between, read_from):
    """Two waves fill two stages of 512 bytes, and each then reads the other's part of one."""
    loads = "".join(
        f"""call void @llvm.amdgcn.raw.ptr.buffer.load.lds(ptr addrspace(8) %x.buffer,
            ptr addrspace(3) %to, i32 4, i32 %offset, i32 0, i32 {512 * stage}, i32 0)\n"""
        for stage in range(2)
    )
    body = f"""{resource("x", 1000)}
      %offset = mul i32 %t, 4
      %to = getelementptr i32, ptr addrspace(3) @lds, i32 %t
      {loads}{between}
      %other = xor i32 %t, {64 + 128 * read_from}
      %from = getelementptr i32, ptr addrspace(3) @lds, i32 %other
      %v = load i32, ptr addrspace(3) %from
      %mine = getelementptr i32, ptr addrspace(1) %y, i32 %t
      store i32 %v, ptr addrspace(1) %mine"""
    y = np.zeros(128, np.int32)
    launch(body, threads=128, x=np.arange(250, dtype=np.int32), y=y)
    return y[np.arange(128) ^ 64].tolist()


def test_direct_loads_land_in_order():
    assert two_direct_loads(wait(1) + BARRIER, read_from=0) == [*range(128)]
    assert two_direct_loads(wait(0) + BARRIER, read_from=1) == [*range(128, 250), *[0] * 6]
    assembly = 'call void asm sideeffect "s_waitcnt vmcnt(1) lgkmcnt(0)\\0As_barrier", ""()'
    assert two_direct_loads(assembly, read_from=0) == [*range(128)]


@pytest.mark.parametrize(
    ("between", "read_from", "report"),
    [
        (BARRIER, 0, "missing wait"),
        (wait(2) + BARRIER, 0, "missing wait"),
        (wait(16) + BARRIER, 0, "missing wait"),
        (wait(1) + BARRIER, 1, "missing wait"),
        (BARRIER + wait(0), 0, "missing wait|a barrier must follow the wait"),
    ],
    ids=["none", "too many", "high bits", "other stage", "after the barrier"],
)
def test_a_read_before_the_wait(between, read_from, report, monkeypatch):
    with pytest.raises(heddle.KernelFault, match=report):
        two_direct_loads(between, read_from)
    monkeypatch.setenv("HEDDLE_CHECK", "0")
    assert 0x7FFF7FFF in two_direct_loads(between, read_from)


def test_a_wide_direct_load_through_a_pointer():
    body = f"""
      %turned = xor i32 %t, 63
      %from = getelementptr <4 x i32>, ptr addrspace(1) %x, i32 %turned
      call void @llvm.amdgcn.load.to.lds(
          ptr addrspace(1) %from, ptr addrspace(3) @lds, i32 16, i32 0, i32 0)
      {wait(0)}
      %place = getelementptr <4 x i32>, ptr addrspace(3) @lds, i32 %turned
      %v = load <4 x i32>, ptr addrspace(3) %place
      %mine = getelementptr <4 x i32>, ptr addrspace(1) %y, i32 %t
      store <4 x i32> %v, ptr addrspace(1) %mine, align 4"""
    x, y = np.arange(256, dtype=np.int32), np.zeros(256, np.int32)
    launch(body, "gfx950", x=x, y=y)
    assert (x == y).all()
    with pytest.raises(heddle.CompileError, match="direct load of 16 bytes on gfx942"):
        launch(body, "gfx942", x=x, y=y)


def exchange(target, before, after, distance):
    body = f"""
      %mine = getelementptr i32, ptr addrspace(3) @lds, i32 %t
      store i32 0, ptr addrspace(3) %mine
      {BARRIER}{before}
      store i32 %t, ptr addrspace(3) %mine
      {after}
      %other = xor i32 %t, {distance}
      %theirs = getelementptr i32, ptr addrspace(3) @lds, i32 %other
      %v = load i32, ptr addrspace(3) %theirs
      %result = getelementptr i32, ptr addrspace(1) %y, i32 %t
      store i32 %v, ptr addrspace(1) %result"""
    y = np.zeros(128, np.int32)
    launch(body, target, 128, y=y)
    assert (y == np.arange(128) ^ distance).all()


SIGNAL = "call void @llvm.amdgcn.s.barrier.signal(i32 -1)\n"
WAIT = "call void @llvm.amdgcn.s.barrier.wait(i16 -1)\n"
WAVE_BARRIER = "call void @llvm.amdgcn.wave.barrier()"


def test_barriers_order_lds():
    exchange("gfx942", "", WAVE_BARRIER, 32)
    exchange("gfx1100", "", BARRIER, 32)
    exchange("gfx1201", SIGNAL + WAIT, SIGNAL + WAIT, 32)


@pytest.mark.parametrize(
    ("target", "before", "after", "distance"),
    [
        ("gfx942", "", "", 1),
        ("gfx942", "", WAVE_BARRIER, 64),
        ("gfx1100", "", WAVE_BARRIER, 32),
        ("gfx1201", "", SIGNAL, 32),
        ("gfx1201", SIGNAL, WAIT, 32),
    ],
    ids=["lanes", "waves of 64", "waves of 32", "no wait", "early signal"],
)
def test_races_in_lds(target, before, after, distance):
    with pytest.raises(heddle.KernelFault, match="shared-memory race"):
        exchange(target, before, after, distance)


def test_lds_that_was_never_written():
    body = "%v = load float, ptr addrspace(3) @lds\nstore float %v, ptr addrspace(1) %y"
    with pytest.raises(heddle.KernelFault, match="uninitialised shared memory"):
        launch(body, y=np.zeros(1, np.float32))


@pytest.mark.parametrize("scope", ["agent", "workgroup"])
def test_a_lock_between_blocks_needs_the_scope_of_the_device(scope):
    body = f"""
      br label %spin
    spin:
      %try = cmpxchg ptr addrspace(1) %lock, i32 0, i32 1 syncscope("{scope}") acquire monotonic
      %taken = extractvalue {{ i32, i1 }} %try, 1
      br i1 %taken, label %inside, label %spin
    inside:
      %old = load i32, ptr addrspace(1) %count
      %new = add i32 %old, 1
      store i32 %new, ptr addrspace(1) %count
      fence syncscope("{scope}") release
      store atomic i32 0, ptr addrspace(1) %lock syncscope("{scope}") monotonic, align 4"""
    lock, count = np.zeros(1, np.int32), np.zeros(1, np.int32)
    if scope == "agent":
        launch(body, threads=1, blocks=5, lock=lock, count=count)
        assert count[0] == 5
    else:
        with pytest.raises(heddle.KernelFault, match="global-memory race"):
            launch(body, threads=1, blocks=5, lock=lock, count=count)


@pytest.mark.parametrize(
    ("target", "words", "place", "conflicts"),
    [
        ("gfx942", 1, lambda lane: 32 * lane, 2 * 31),
        ("gfx950", 1, lambda lane: 32 * lane, 31),
        ("gfx942", 1, lambda lane: lane % 32 + lane // 32 * 64, 0),
        ("gfx950", 1, lambda lane: lane % 32 + lane // 32 * 64, 1),
        ("gfx942", 4, lambda lane: lane, 0),
        ("gfx950", 4, lambda lane: lane, 0),
        # Lanes 0 to 3 are served with 20 to 23, which this puts in their banks.
        ("gfx942", 4, lambda lane: lane ^ (lane & 16) // 4, 8),
        ("gfx1100", 4, lambda lane: lane ^ (lane & 16) // 4, 4),
        ("gfx1201", 4, lambda lane: lane ^ (lane & 16) // 4, 0),
    ],
)
def test_bank_conflicts_of_reads(target, words, place, conflicts):
    body = f"""
      %entry = getelementptr i32, ptr addrspace(1) %places, i32 %t
      %place = load i32, ptr addrspace(1) %entry
      %from = getelementptr <{words} x i32>, ptr addrspace(3) @lds, i32 %place
      load <{words} x i32>, ptr addrspace(3) %from"""
    heddle.simulator.reset_counters()
    launch(body, target, places=place(np.arange(64, dtype=np.int32)))
    assert heddle.simulator.counters()["shared_bank_conflicts"] == conflicts
