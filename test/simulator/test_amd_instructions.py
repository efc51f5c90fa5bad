"""LLVM's instructions and AMD's intrinsics, against NumPy and the definitions in the ISA."""

import ml_dtypes
import numpy as np
import pytest
from amd_rig import LANES, evaluate, launch, type_of

LANE = np.arange(64, dtype=np.int32)


@pytest.fixture
def random():
    return np.random.default_rng(0)


def same(actual, expected):
    np.testing.assert_array_equal(actual.astype(np.float64), expected.astype(np.float64))


@pytest.mark.parametrize("bits", [8, 16, 32, 64])
def test_integers(bits, random):
    def signed(x):
        return x - (x >> (bits - 1) << bits)

    def quotient(x, y):
        return abs(x) // abs(y) * (1 if (x < 0) == (y < 0) else -1)

    top = 2**bits - 1
    references = {
        "add T %a, %b": lambda x, y: x + y,
        "mul T %a, %b": lambda x, y: x * y,
        "udiv T %a, %b": lambda x, y: x // y,
        "sdiv T %a, %b": lambda x, y: quotient(signed(x), signed(y)),
        "srem T %a, %b": lambda x, y: signed(x) - quotient(signed(x), signed(y)) * signed(y),
        "ashr T %a, splat (S 5)": lambda x, y: signed(x) >> 5,
        "lshr T %a, splat (S 5)": lambda x, y: x >> 5,
        "call T @llvm.smin(T %a, T %b)": lambda x, y: min(signed(x), signed(y)),
        "call T @llvm.abs(T %a, i1 0)": lambda x, y: abs(signed(x)),
        "call T @llvm.uadd.sat(T %a, T %b)": lambda x, y: min(x + y, top),
        "call T @llvm.ssub.sat(T %a, T %b)": lambda x, y: max(
            min(signed(x) - signed(y), top >> 1), -(top >> 1) - 1
        ),
        "call T @llvm.ctlz(T %a, i1 0)": lambda x, y: bits - x.bit_length(),
        "call T @llvm.bitreverse(T %a)": lambda x, y: int(f"{x:0{bits}b}"[::-1], 2),
        "call T @llvm.fshl(T %a, T %b, T %b)": lambda x, y: (x << bits | y) << y % bits >> bits,
    }
    a, b = random.integers(1, top, (2, 64, 2), dtype=f"uint{bits}", endpoint=True)
    for text, reference in references.items():
        body = "%r = " + text.replace("T", type_of(a)).replace("S", f"i{bits}")
        expected = [reference(int(x), int(y)) & top for x, y in zip(a.flat, b.flat, strict=True)]
        assert evaluate(body, a, a=a, b=b).ravel().tolist() == expected, text


def test_integers_of_odd_and_large_widths(random):
    a, b = random.integers(-(2**63), 2**63, (2, 64))
    body = """
      %x = sext i64 %a to i128
      %y = sext i64 %b to i128
      %product = mul i128 %x, %y
      %high = ashr i128 %product, 70
      %narrow = trunc i128 %high to i37
      %r = sext i37 %narrow to i64"""
    expected = [(int(x) * int(y) >> 70) % 2**37 for x, y in zip(a, b, strict=True)]
    assert evaluate(body, a, a=a, b=b).tolist() == [x - (x >> 36 << 37) for x in expected]


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16, np.float32, np.float64])
def test_floats(dtype, random):
    a, b = (random.standard_normal((2, 64)) * 9).astype(dtype)
    a[:4], b[2:6] = [np.nan, np.inf, -np.inf, 0], [np.nan, 1, np.nan, a[5]]
    with np.errstate(all="ignore"):
        references = {
            "fadd T %a, %b": a + b,
            "fdiv T %a, %b": a / b,
            "fneg T %a": -a,
            "call T @llvm.sqrt(T %a)": np.sqrt(a),
            "call T @llvm.maxnum(T %a, T %b)": np.fmax(a, b),
            "call T @llvm.minimum(T %a, T %b)": np.minimum(a, b),
            "call T @llvm.copysign(T %a, T %b)": np.copysign(a, b),
            "call T @llvm.trunc(T %a)": np.trunc(a),
            "call T @llvm.ldexp(T %a, i32 -3)": a / dtype(8),
            "fcmp ult T %a, %b": ~(a >= b),
            "fcmp one T %a, %b": (a < b) | (a > b),
            "call i1 @llvm.is.fpclass(T %a, i32 519)": ~np.isfinite(a),
            "call i1 @llvm.is.fpclass(T %a, i32 8)": np.isfinite(a) & (a < 0),
        }
    for text, expected in references.items():
        body = f"%x = {text}\n%r = " + (
            "uitofp i1 %x to T" if expected.dtype == bool else "freeze T %x"
        )
        same(evaluate(body.replace("T", type_of(a)), a, a=a, b=b), expected)


def test_conversions(random):
    whole = random.integers(-(2**40), 2**40, 64)
    same(evaluate("%r = sitofp i64 %a to float", np.float32(whole), a=whole), np.float32(whole))
    real = random.standard_normal(64) * 40
    same(evaluate("%r = fptosi double %a to i16", np.int16(real), a=real), np.int16(real))
    same(evaluate("%r = fptrunc double %a to half", np.float16(real), a=real), np.float16(real))


def test_subnormals_follow_the_function_and_the_unit():
    tiny = np.full(64, 1e-40, np.float32)
    double = "%r = fadd float %a, %a"
    same(evaluate(double, tiny, a=tiny), 2 * tiny)
    assert not evaluate(
        double, tiny, attributes='"denormal-fp-math-f32"="preserve-sign"', a=tiny
    ).any()
    assert evaluate("%r = call float @llvm.exp2(float -130.0)", tiny).all()
    assert not evaluate("%r = call float @llvm.amdgcn.exp2(float -130.0)", tiny).any()


@pytest.mark.parametrize(
    ("target", "name", "dtype"),
    [
        ("gfx942", "fp8", ml_dtypes.float8_e4m3fnuz),
        ("gfx942", "bf8", ml_dtypes.float8_e5m2fnuz),
        ("gfx950", "fp8", ml_dtypes.float8_e4m3fn),
        ("gfx1201", "bf8", ml_dtypes.float8_e5m2),
    ],
)
def test_every_eight_bit_float(target, name, dtype, random):
    codes = np.arange(256, dtype=np.int32)
    values = codes.astype(np.uint8).view(dtype).astype(np.float32)
    widen = f"%r = call float @llvm.amdgcn.cvt.f32.{name}(i32 %a, i32 2)"
    same(evaluate(widen, values, target, a=codes << 16), values)
    # Ties, and numbers past the largest.
    x = np.concatenate([(values[1:] + values[:-1]) / 2, values * 1.07, values * 3])
    narrow = f"%r = call i32 @llvm.amdgcn.cvt.pk.{name}.f32(float 0.0, float %a, i32 5, i1 1)"
    packed = evaluate(narrow, x.view(np.int32), target, a=x)
    same(packed.view(dtype)[3::4], x.astype(dtype))
    assert (packed & 0xFFFFFF == 5).all()


def test_vectors_and_structures(random):
    a = random.integers(0, 2**16, (64, 4), dtype=np.uint16)
    body = """
      %turned = shufflevector <4 x i16> %a, <4 x i16> poison, <4 x i32> <i32 3, i32 2, i32 1, i32 0>
      %index = and i32 %t, 3
      %changed = insertelement <4 x i16> %turned, i16 9, i32 %index
      %pair = insertvalue { i8, [2 x <4 x i16>] } zeroinitializer, <4 x i16> %changed, 1, 1
      %room = alloca { i8, [2 x <4 x i16>] }, addrspace(5)
      store { i8, [2 x <4 x i16>] } %pair, ptr addrspace(5) %room
      %last = getelementptr { i8, [2 x <4 x i16>] }, ptr addrspace(5) %room, i32 0, i32 1, i32 1
      %flat = addrspacecast ptr addrspace(5) %last to ptr
      %bytes = load <8 x i8>, ptr %flat
      %r = bitcast <8 x i8> %bytes to i64"""
    expected = a[:, ::-1].copy()
    expected[LANE, LANE % 4] = 9
    expected = expected.view(np.uint64).ravel()
    assert (evaluate(body, expected, a=a) == expected).all()


def test_loops_switches_calls_and_tables():
    """Each lane leaves the loop at another time, and its phis trade values."""
    module = """
      @table = addrspace(4) constant [3 x i32] [i32 10, i32 20, i32 30]
      define i32 @swapped(i32 %n) {
      entry:
        br label %loop
      loop:
        %x = phi i32 [ 1, %entry ], [ %y, %loop ]
        %y = phi i32 [ 2, %entry ], [ %x, %loop ]
        %i = phi i32 [ 0, %entry ], [ %next, %loop ]
        %next = add i32 %i, 1
        %more = icmp ult i32 %i, %n
        br i1 %more, label %loop, label %done
      done:
        switch i32 %n, label %rest [ i32 5, label %five ]
      five:
        ret i32 0
      rest:
        ret i32 %x
      }"""
    body = """
      %index = call i32 @swapped(i32 %t)
      %entry = getelementptr i32, ptr addrspace(4) @table, i32 %index
      %r = load i32, ptr addrspace(4) %entry"""
    same(evaluate(body, LANE, module=module), np.where(LANE == 5, 10, 20 + LANE % 2 * 10))


def test_the_extents_of_a_launch():
    out = np.zeros(2, np.int32)
    body = """
      %hidden = call ptr addrspace(4) @llvm.amdgcn.implicitarg.ptr()
      %blocks = load i32, ptr addrspace(4) %hidden
      %packet = call ptr addrspace(4) @llvm.amdgcn.dispatch.ptr()
      %field = getelementptr i8, ptr addrspace(4) %packet, i32 12
      %threads = load i32, ptr addrspace(4) %field
      %first = insertelement <2 x i32> poison, i32 %blocks, i32 0
      %both = insertelement <2 x i32> %first, i32 %threads, i32 1
      store <2 x i32> %both, ptr addrspace(1) %out, align 4"""
    launch(body, threads=96, blocks=3, out=out)
    assert out.tolist() == [3, 288]


def dpp(control, rows=15, zeros=0):
    return f"update.dpp(i32 -1, i32 %a, i32 {control}, i32 {rows}, i32 15, i1 {zeros})"


@pytest.mark.parametrize(
    ("target", "call", "expected"),
    [
        ("gfx942", "readfirstlane(i32 %a)", LANE * 0 + 100),
        ("gfx942", "readlane(i32 %a, i32 63)", LANE * 0 + 163),
        ("gfx942", "writelane(i32 7, i32 3, i32 %a)", np.where(LANE == 3, 7, LANE + 100)),
        ("gfx942", "mbcnt.lo(i32 -1, i32 1)", np.minimum(LANE, 32) + 1),
        ("gfx942", "mbcnt.hi(i32 -1, i32 1)", np.maximum(LANE - 32, 0) + 1),
        ("gfx942", "ds.bpermute(i32 %next, i32 %a)", (LANE + 1) % 64 + 100),
        ("gfx1100", "ds.bpermute(i32 %next, i32 %a)", (LANE + 1) % 32 + 100),
        ("gfx942", "ds.permute(i32 %next, i32 %a)", (LANE - 1) % 64 + 100),
        ("gfx942", f"ds.swizzle(i32 %a, i32 {0x401F})", (LANE ^ 16) + 100),
        ("gfx942", f"ds.swizzle(i32 %a, i32 {0x801B})", (LANE ^ 3) + 100),
        ("gfx942", dpp(0xB1), (LANE ^ 1) + 100),
        ("gfx942", dpp(0x102), np.where(LANE % 16 < 14, LANE + 102, -1)),
        ("gfx942", dpp(0x112, zeros=1), np.where(LANE % 16 >= 2, LANE + 98, 0)),
        ("gfx942", dpp(0x123), LANE // 16 * 16 + (LANE - 3) % 16 + 100),
        ("gfx942", dpp(0x138), np.where(LANE > 0, LANE + 99, -1)),
        ("gfx942", dpp(0x140, rows=5), np.where(LANE & 16, -1, (LANE ^ 15) + 100)),
        ("gfx942", dpp(0x142, rows=10), np.where(LANE & 16, LANE // 16 * 16 + 99, -1)),
        ("gfx942", dpp(0x143, rows=12), np.where(LANE & 32, 131, -1)),
        ("gfx1201", dpp(0x165), (LANE ^ 5) + 100),
        (
            "gfx1100",
            f"permlanex16(i32 0, i32 %a, i32 {0x76543210}, i32 {0xFEDCBA98}, i1 0, i1 0)",
            (LANE ^ 16) + 100,
        ),
        ("gfx942", f"perm(i32 %a, i32 -1, i32 {0x0C00040D})", 0xFF00FF | (LANE + 100) << 8),
        ("gfx942", f"sdot4(i32 %a, i32 {0xFF}, i32 1, i1 0)", 1 - np.int8(LANE + 100).astype(int)),
    ],
)
def test_between_lanes(target, call, expected):
    lanes = LANE[: LANES[target]]
    body = f"%r = call i32 @llvm.amdgcn.{call}"
    same(evaluate(body, lanes, target, a=lanes + 100, next=4 * lanes + 4), expected[: len(lanes)])


@pytest.mark.parametrize("run", [16, 32])
def test_swaps_between_lanes(run):
    body = f"""
      %both = call {{ i32, i32 }} @llvm.amdgcn.permlane{run}.swap(i32 %t, i32 %a, i1 0, i1 0)
      %x = extractvalue {{ i32, i32 }} %both, 0
      %y = extractvalue {{ i32, i32 }} %both, 1
      %first = insertelement <2 x i32> poison, i32 %x, i32 0
      %r = insertelement <2 x i32> %first, i32 %y, i32 1"""
    x, y = LANE.reshape(-1, 2, run).copy(), LANE.reshape(-1, 2, run) + 100
    x[:, 1], y[:, 0] = y[:, 0].copy(), x[:, 1].copy()
    expected = np.stack([x.ravel(), y.ravel()], axis=1)
    same(evaluate(body, expected, "gfx950", a=LANE + 100), expected)


def test_a_ballot_counts_the_lanes_that_execute():
    body = """
      %odd = trunc i32 %t to i1
      br i1 %odd, label %vote, label %join
    vote:
      %high = icmp uge i32 %t, 60
      %votes = call i64 @llvm.amdgcn.ballot.i64(i1 %high)
      br label %join
    join:
      %r = phi i64 [ %votes, %vote ], [ 0, %0 ]"""
    assert evaluate(body, np.uint64(LANE)).tolist() == [0, 0xA << 60] * 32


def test_a_transposing_load():
    body = """
      %mine = getelementptr <8 x i8>, ptr addrspace(3) @lds, i32 %t
      store <8 x i8> %a, ptr addrspace(3) %mine
      call void @llvm.amdgcn.wave.barrier()
      %words = call <2 x i32> @llvm.amdgcn.ds.read.tr8.b64(ptr addrspace(3) %mine)
      %r = bitcast <2 x i32> %words to <8 x i8>"""
    a = np.random.default_rng(0).integers(0, 256, (64, 8), dtype=np.uint8)
    same(evaluate(body, a, "gfx950", a=a), a.reshape(4, 8, 16).transpose(0, 2, 1).reshape(64, 8))


@pytest.mark.parametrize("half", [0, 1])
def test_a_wmma_into_halves(half, random):
    a, b, c = random.integers(-4, 5, (3, 16, 16)).astype(np.float16)
    held = np.zeros((32, 16), np.float16)
    rows, columns = 2 * np.arange(8) + LANE[:32, None] // 16, LANE[:32, None] % 16
    held[:, half::2] = c[rows, columns]
    body = f"""%r = call <16 x half> @llvm.amdgcn.wmma.f16.16x16x16.f16(
        <16 x half> %a, <16 x half> %b, <16 x half> %c, i1 {half})"""
    result = evaluate(body, held, "gfx1100", a=np.tile(a, (2, 1)), b=np.tile(b.T, (2, 1)), c=held)
    same(result[:, half::2], (a @ b + c)[rows, columns])
