"""Per-thread MLIR inside Triton kernels, through TLE: a sum, a softmax, a matmul, a print, top-k.

The functions are text in the `gpu` dialect, so they need no Python bindings of MLIR, and serve both
vendors. A tile reaches its function as a memref in shared memory.
"""

import torch
import triton
import triton.experimental.tle.language.raw as tle_raw
import triton.language as tl
from torch import Tensor

import heddle.triton

THREADS = """
  %zero = arith.constant 0 : index
  %one = arith.constant 1 : index
  %thread = gpu.thread_id x
  %threads = gpu.block_dim x
"""


def function(parameters: str, body: str) -> heddle.triton.ThreadFunction:
    return heddle.triton.ThreadFunction(f"func.func @f({parameters}) {{{THREADS}{body}  return\n}}")


add_arrays = function(
    "%out: !llvm.ptr<1>, %x: !llvm.ptr<1>, %y: !llvm.ptr<1>, %count: i32",
    """
    %first = arith.index_cast %thread : index to i32
    %step = arith.index_cast %threads : index to i32
    scf.for %i = %first to %count step %step : i32 {
      %px = llvm.getelementptr %x[%i] : (!llvm.ptr<1>, i32) -> !llvm.ptr<1>, f32
      %py = llvm.getelementptr %y[%i] : (!llvm.ptr<1>, i32) -> !llvm.ptr<1>, f32
      %to = llvm.getelementptr %out[%i] : (!llvm.ptr<1>, i32) -> !llvm.ptr<1>, f32
      %a = llvm.load %px : !llvm.ptr<1> -> f32
      %b = llvm.load %py : !llvm.ptr<1> -> f32
      %sum = arith.addf %a, %b : f32
      llvm.store %sum, %to : f32, !llvm.ptr<1>
    }
    """,
)


@triton.jit
def add_kernel(x, y, out, n, BLOCK: tl.constexpr):
    first = tl.program_id(0) * BLOCK
    tle_raw.call(add_arrays, [], [out + first, x + first, y + first, min(n - first, BLOCK)])


def add(x: Tensor, y: Tensor) -> Tensor:
    out = torch.full_like(x, torch.nan)
    add_kernel[(triton.cdiv(len(x), 1024),)](x, y, out, len(x), BLOCK=1024)
    return out


def for_each(body: str) -> str:
    """Runs `body` on each element `%v` of the row `%x`, and puts its `%w` in `%y`."""
    return f"""
    scf.for %i = %thread to %length step %threads {{
      %v = memref.load %x[%i] : memref<?xf32, 3>
      {body}
      memref.store %w, %y[%i] : memref<?xf32, 3>
    }}
    gpu.barrier
    """


def fold(name: str, op: str) -> str:
    """Folds the halves of `%y` onto each other, until one number is left."""
    return f"""
    %{name}_end = scf.while (%size = %length) : (index) -> index {{
      %half = arith.shrui %size, %one : index
      %more = arith.cmpi ne, %half, %zero : index
      scf.condition(%more) %half : index
    }} do {{
    ^bb0(%half: index):
      scf.for %i = %thread to %half step %threads {{
        %j = arith.addi %i, %half : index
        %a = memref.load %y[%i] : memref<?xf32, 3>
        %b = memref.load %y[%j] : memref<?xf32, 3>
        %c = {op} %a, %b : f32
        memref.store %c, %y[%i] : memref<?xf32, 3>
      }}
      gpu.barrier
      scf.yield %half : index
    }}
    %{name} = memref.load %y[%zero] : memref<?xf32, 3>
    gpu.barrier
    """


EXPONENT = "%d = arith.subf %v, %top : f32  %e = math.exp %d : f32  "
normalize = function(
    "%y: memref<?xf32, 3>, %x: memref<?xf32, 3>",
    "%length = memref.dim %x, %zero : memref<?xf32, 3>"
    + for_each("%w = arith.bitcast %v : f32 to f32")
    + fold("top", "arith.maxnumf")
    + for_each(EXPONENT + "%w = arith.bitcast %e : f32 to f32")
    + fold("total", "arith.addf")
    + for_each(EXPONENT + "%w = arith.divf %e, %total : f32"),
)


@triton.jit
def softmax_kernel(x, out, rows, columns, BLOCK: tl.constexpr):
    at = tl.arange(0, BLOCK)
    for row in range(tl.program_id(0), rows, tl.num_programs(0)):
        values = tl.load(x + row * columns + at, at < columns, float("-inf"))
        shares = tle_raw.call(normalize, [tl.zeros_like(values)], [values])
        tl.store(out + row * columns + at, shares, at < columns)


def softmax(x: Tensor) -> Tensor:
    out = torch.full_like(x, torch.nan)
    softmax_kernel[(2,)](x, out, *x.shape, BLOCK=triton.next_power_of_2(x.shape[1]))
    return out


HALVES = "memref<?x?xf16, strided<[?, ?], offset: ?>, 3>"
multiply_add = function(
    f"%c: memref<?x?xf32, 3>, %a: {HALVES}, %b: {HALVES}",
    f"""
    %m = memref.dim %c, %zero : memref<?x?xf32, 3>
    %n = memref.dim %c, %one : memref<?x?xf32, 3>
    %depth = memref.dim %a, %one : {HALVES}
    %all = arith.muli %m, %n : index
    scf.for %place = %thread to %all step %threads {{
      %i = arith.divui %place, %n : index
      %j = arith.remui %place, %n : index
      %before = memref.load %c[%i, %j] : memref<?x?xf32, 3>
      %after = scf.for %k = %zero to %depth step %one iter_args(%sum = %before) -> f32 {{
        %x = memref.load %a[%i, %k] : {HALVES}
        %y = memref.load %b[%k, %j] : {HALVES}
        %wideX = arith.extf %x : f16 to f32
        %wideY = arith.extf %y : f16 to f32
        %next = math.fma %wideX, %wideY, %sum : f32
        scf.yield %next : f32
      }}
      memref.store %after, %c[%i, %j] : memref<?x?xf32, 3>
    }}
    """,
)


@triton.jit
def matmul_kernel(a, b, c, M, N, K, BLOCK: tl.constexpr):
    rows = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)[:, None]
    columns = tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)[None, :]
    total = tl.zeros((BLOCK, BLOCK), tl.float32)
    for first in tl.range(0, K, BLOCK, num_stages=2):
        k = first + tl.arange(0, BLOCK)
        x = tl.load(a + rows * K + k[None, :], (rows < M) & (k[None, :] < K), 0)
        y = tl.load(b + k[:, None] * N + columns, (k[:, None] < K) & (columns < N), 0)
        total = tle_raw.call(multiply_add, [total], [x, y])
    tl.store(c + rows * N + columns, total, (rows < M) & (columns < N))


def matmul(a: Tensor, b: Tensor) -> Tensor:
    (m, k), n = a.shape, b.shape[1]
    c = torch.full((m, n), torch.nan, device=a.device)
    matmul_kernel[triton.cdiv(m, 32), triton.cdiv(n, 32)](a, b, c, m, n, k, BLOCK=32)
    return c


greet = function(
    "%program: i32",
    """
    %number = arith.index_cast %thread : index to i32
    gpu.printf "program %d, thread %d\\n", %program, %number : i32, i32
    """,
)


@triton.jit
def hello_kernel():
    tle_raw.call(greet, [], [tl.program_id(0)])


def for_each_key(body: str) -> str:
    """Runs `body` on each element `%i` of `%row`, whose `%key` has the order of the floats."""
    return f"""
    %first = arith.index_cast %thread : index to i32
    %step = arith.index_cast %threads : index to i32
    %unit = arith.constant 1 : i32
    %last = arith.constant 31 : i32
    %high = arith.shli %unit, %last : i32
    scf.for %i = %first to %length step %step : i32 {{
      %from = llvm.getelementptr %row[%i] : (!llvm.ptr<1>, i32) -> !llvm.ptr<1>, i32
      %bits = llvm.load %from : !llvm.ptr<1> -> i32
      %sign = arith.shrsi %bits, %last : i32
      %flips = arith.ori %sign, %high : i32
      %key = arith.xori %bits, %flips : i32
      {body}
    }}
    """


count_digits = function(
    "%bins: memref<256xi32, 3>, %row: !llvm.ptr<1>, %length: i32, %prefix: i32, %shift: i32",
    for_each_key("""
      %rest = arith.xori %key, %prefix : i32
      %digit = arith.shrui %rest, %shift : i32
      %radix = arith.constant 256 : i32
      %matches = arith.cmpi ult, %digit, %radix : i32
      scf.if %matches {
        %bin = arith.index_cast %digit : i32 to index
        %old = memref.atomic_rmw addi %unit, %bins[%bin] : (i32, memref<256xi32, 3>) -> i32
      }
    """),
)

# The next free places are those for larger keys, and those for keys equal to the threshold.
collect = function(
    "%free: memref<2xi32, 3>, %row: !llvm.ptr<1>, %length: i32, %threshold: i32, "
    "%out: !llvm.ptr<1>, %k: i32",
    for_each_key("""
      %counts = arith.cmpi uge, %key, %threshold : i32
      scf.if %counts {
        %ties = arith.cmpi eq, %key, %threshold : i32
        %kind = arith.select %ties, %one, %zero : index
        %place = memref.atomic_rmw addi %unit, %free[%kind] : (i32, memref<2xi32, 3>) -> i32
        %fits = arith.cmpi slt, %place, %k : i32
        scf.if %fits {
          %to = llvm.getelementptr %out[%place] : (!llvm.ptr<1>, i32) -> !llvm.ptr<1>, i32
          llvm.store %i, %to : i32, !llvm.ptr<1>
        }
      }
    """),
)


@triton.jit
def topk_kernel(x, out, length, k):
    """Finds the k-th largest key a byte at a time, and then collects the indices."""
    row, digits = x + tl.program_id(0) * length, tl.arange(0, 256)
    prefix, larger = 0, 0
    for shift in range(24, -8, -8):
        bins = tle_raw.call(count_digits, [tl.zeros_like(digits)], [row, length, prefix, shift])
        digit = tl.max(tl.where(larger + tl.cumsum(bins, reverse=True) >= k, digits, 0))
        larger += tl.sum(tl.where(digits > digit, bins, 0))
        prefix |= digit << shift
    free = tl.arange(0, 2) * larger
    tle_raw.call(collect, [free], [row, length, prefix, out + tl.program_id(0) * k, k])


def topk(x: Tensor, k: int) -> Tensor:
    out = torch.full((len(x), k), -1, dtype=torch.int32, device=x.device)
    topk_kernel[(len(x),)](x, out, x.shape[1], k)
    return out


if __name__ == "__main__":
    heddle.triton.activate()
    device = triton.runtime.driver.active.get_active_torch_device()
    x, y = torch.randn(2, 5, 3000, device=device)
    torch.testing.assert_close(add(x[0], y[0]), x[0] + y[0])
    torch.testing.assert_close(softmax(x), x.softmax(1))
    a, b = torch.randn(2, 80, 80, device=device).half()
    torch.testing.assert_close(matmul(a, b), a.float() @ b.float(), atol=1e-4, rtol=1e-4)
    chosen = x.gather(1, topk(x, 100).long())
    assert torch.equal(chosen.sort(descending=True).values, x.topk(100).values)
    hello_kernel[(1,)](num_warps=1)
    print("matches PyTorch")
