"""The escape hatch: a Triton kernel finds each value's bucket with two per-thread functions.

The search follows its own path in every thread, over a table in shared memory. The other function
works across four neighbours in a thread's registers.
"""

import torch
import triton
import triton.language as tl

import heddle.triton

search = heddle.triton.ThreadFunction(
    """
    // How many of the sorted edges are at most x.
    func.func @search(%x: f32, %edges: memref<256xf32, #gpu.address_space<workgroup>>) -> i32 {
      %zero = arith.constant 0 : index
      %one = arith.constant 1 : index
      %all = arith.constant 256 : index
      %found:2 = scf.while (%low = %zero, %high = %all) : (index, index) -> (index, index) {
        %open = arith.cmpi ult, %low, %high : index
        scf.condition(%open) %low, %high : index, index
      } do {
      ^bb0(%low: index, %high: index):
        %sum = arith.addi %low, %high : index
        %middle = arith.shrui %sum, %one : index
        %next = arith.addi %middle, %one : index
        %edge = memref.load %edges[%middle] : memref<256xf32, #gpu.address_space<workgroup>>
        %below = arith.cmpf ole, %edge, %x : f32
        %newLow = arith.select %below, %next, %low : index
        %newHigh = arith.select %below, %high, %middle : index
        scf.yield %newLow, %newHigh : index, index
      }
      %count = arith.index_cast %found#0 : index to i32
      return %count : i32
    }
    """,
    returns=tl.int32,
    shared=[1],
)

differences = heddle.triton.ThreadFunction(
    """
    ; Each of four neighbours less the one before, saturated to a byte.
    define <4 x i8> @differences(<4 x i32> %v) {
      %before = shufflevector <4 x i32> %v, <4 x i32> zeroinitializer,
                              <4 x i32> <i32 4, i32 0, i32 1, i32 2>
      %step = sub <4 x i32> %v, %before
      %high = call <4 x i32> @llvm.smin(<4 x i32> %step, <4 x i32> splat (i32 127))
      %both = call <4 x i32> @llvm.smax(<4 x i32> %high, <4 x i32> splat (i32 -128))
      %bytes = trunc <4 x i32> %both to <4 x i8>
      ret <4 x i8> %bytes
    }
    """,
    returns=tl.int8,
)


@triton.jit
def bucket_kernel(x, edges, buckets, steps, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    bucket, _ = search(tl.load(x + at), tl.load(edges + tl.arange(0, 256)))
    tl.store(buckets + at, bucket)
    tl.store(steps + at, differences(bucket))


if __name__ == "__main__":
    heddle.triton.activate()
    device = triton.runtime.driver.active.get_active_torch_device()
    x, edges = torch.randn(4096, device=device), torch.randn(256, device=device).sort().values
    buckets = torch.full_like(x, -1, dtype=torch.int32)
    steps = torch.zeros_like(x, dtype=torch.int8)
    bucket_kernel[(4,)](x, edges, buckets, steps, BLOCK=1024)

    expected = torch.bucketize(x, edges, right=True).int()
    fours = expected.view(-1, 4)
    expected_steps = fours.diff(prepend=torch.zeros_like(fours[:, :1])).clamp(-128, 127)
    assert torch.equal(buckets, expected) and torch.equal(steps, expected_steps.flatten().char())
    print("matches PyTorch")
