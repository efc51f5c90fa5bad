// RUN: heddle-opt %s --split-input-file --import-gluon --import-triton --verify-diagnostics | FileCheck %s

#rows = #ttg.blocked<{sizePerThread = [1, 4], threadsPerWarp = [4, 8], warpsPerCTA = [4, 1], order = [1, 0]}>
#boxes = #ttg.nvmma_shared<{swizzlingByteWidth = 32, transposed = false, elementBitWidth = 32}>
#plain = #ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [0]}>
#smem = #ttg.shared_memory
!ring = !ttg.memdesc<3x16x32xf32, #boxes, #smem, mutable>
!stage = !ttg.memdesc<16x32xf32, #boxes, #smem, mutable>
!signal = !ttg.memdesc<1xi64, #plain, #smem, mutable>

// CHECK-DAG: #[[ROWS:.*]] = #tile.layout<register = [1, 2], lane = [4, 8, 16, 32, 64], warp = [128, 256]>
// CHECK-DAG: #[[BOXES:.*]] = #tile.layout<offset = [1, 2, 4, 32, 64, 132, 256, 8, 16]>
// CHECK: module attributes {tile.as_written, tile.num_warps = 4 : i32}
// CHECK: %[[MAP:.*]] = tile.describe {{.*}} {box = array<i64: 16, 8>, element = f32, swizzle_bytes = 32 : i32}
// CHECK: tile.alloc {tile.as_written} : !tile.buffer<tensor<16x32xf32, #[[BOXES]]>, stages = 3>
// CHECK: tile.fork
// CHECK: tile.role(%[[MAP]], {{.*}} {registers = 40 : i32, tile.num_warps = 1 : i32}
// CHECK: tile.arrive {{.*}} {bytes = 2048 : i32
// CHECK: tile.tma_load
// CHECK: tile.await
// CHECK: %[[X:.*]] = tile.shared_load
// CHECK: tile.hold %[[X]] {layout = #[[ROWS]]}
// CHECK: tile.rejoin
module attributes {"ttg.num-warps" = 4 : i32} {
  tt.func public @partitions(%desc: !tt.tensordesc<16x32xf32, #boxes>, %i: i32) {
    %zero = arith.constant 0 : i32
    %ring = ttg.local_alloc : () -> !ring
    %stage = ttg.memdesc_index %ring[%i] : !ring -> !stage
    %full = ttg.local_alloc : () -> !signal
    ttng.init_barrier %full, 1 : !signal
    %y = ttg.warp_specialize(%desc, %stage, %full, %i) attributes {requestedRegisters = array<i32: 40>}
    default {
      ttng.wait_barrier %full, %zero : !signal
      %x = ttg.local_load %stage : !stage -> tensor<16x32xf32, #rows>
      ttg.warp_yield %x : tensor<16x32xf32, #rows>
    }
    partition0(%d: !tt.tensordesc<16x32xf32, #boxes>, %to: !stage, %signal: !signal, %at: i32) num_warps(1) {
      %true = arith.constant true
      ttng.barrier_expect %signal, 2048, %true : !signal
      ttng.async_tma_copy_global_to_local %d[%at, %at] %to, %signal, %true : !tt.tensordesc<16x32xf32, #boxes>, !signal -> !stage
      ttg.warp_return
    } : (!tt.tensordesc<16x32xf32, #boxes>, !stage, !signal, i32) -> tensor<16x32xf32, #rows>
    tt.return
  }
}

// -----

#eight = #ttg.blocked<{sizePerThread = [1], threadsPerWarp = [32], warpsPerCTA = [8], order = [0]}>
module attributes {"ttg.num-warps" = 4 : i32} {
  tt.func public @other_warps() {
    // expected-error @+1 {{this layout is not for 4 warps of 32 threads}}
    %0 = tt.make_range {start = 0 : i32, end = 256 : i32} : tensor<256xi32, #eight>
    tt.return
  }
}

// -----

#mixed = #ttg.linear<{register = [], lane = [[1], [2], [4], [8], [16]], warp = [[33]], block = []}>
module attributes {"ttg.num-warps" = 2 : i32} {
  tt.func public @mixed_bits() {
    // expected-error @+1 {{this linear layout is not supported: each basis must be zero or a bit of its own}}
    %0 = tt.make_range {start = 0 : i32, end = 64 : i32} : tensor<64xi32, #mixed>
    tt.return
  }
}

// -----

module attributes {"ttg.num-warps" = 4 : i32, "ttg.num-ctas" = 32 : i32} {
  // expected-error @+1 {{num_ctas must be a power of two up to 16}}
  tt.func public @cluster() {
    tt.return
  }
}

// -----

#plain = #ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [1, 0]}>
#boxes = #ttg.nvmma_shared<{swizzlingByteWidth = 128, transposed = false, elementBitWidth = 32}>
!buffer = !ttg.memdesc<16x32xf32, #plain, #ttg.shared_memory, mutable>
module attributes {"ttg.num-warps" = 4 : i32} {
  tt.func public @other_swizzle(%desc: !tt.tensordesc<16x32xf32, #boxes>, %i: i32) {
    %buffer = ttg.local_alloc : () -> !buffer
    // expected-error @+1 {{a buffer with the size and the layout of its descriptor's block}}
    ttng.async_tma_copy_local_to_global %desc[%i, %i] %buffer : !tt.tensordesc<16x32xf32, #boxes>, !buffer
    tt.return
  }
}

// -----

#rows = #ttg.blocked<{sizePerThread = [1, 4], threadsPerWarp = [4, 8], warpsPerCTA = [4, 1], order = [1, 0]}>
#slice = #ttg.slice<{dim = 99999999999999999999 : i128, parent = #rows}>
module attributes {"ttg.num-warps" = 4 : i32} {
  tt.func public @huge_field() {
    // expected-error @+1 {{this slice layout is not supported}}
    %i = tt.make_range {start = 0 : i32, end = 32 : i32} : tensor<32xi32, #slice>
    tt.return
  }
}
