// RUN: heddle-opt %s --tile-pass-captures --tile-plan-roles --tile-allocate-shared --tile-insert-barriers 2>/dev/null | FileCheck %s

#plain = #tile.layout<offset = [1, 2, 4, 8, 16, 32, 64, 128, 256, 512]>
!big = !tile.buffer<tensor<1024xf32, #plain>>
!mbarrier = !tile.buffer<tensor<1xi64, #tile.layout<>>>

// The larger role goes first, and an empty one fills the second group. Of 168 registers for each of
// 12 warps, the kernel's own get what the groups of 152 and 40 leave, up to 256.
// CHECK-LABEL: @dealt(
// CHECK-SAME: tile.extra_warps = 8 : i32, tile.registers = 168 : i32
// CHECK: tile.fork attributes {registers = 256 : i32}
// CHECK-NEXT: tile.role() {registers = 152 : i32, tile.num_warps = 4 : i32}
// CHECK: tile.role() {registers = 40 : i32, tile.num_warps = 2 : i32}
// CHECK: tile.role(%arg0) {registers = 40 : i32, tile.num_warps = 1 : i32}
// CHECK: arith.muli
// CHECK: tile.role() {registers = 40 : i32, tile.num_warps = 1 : i32}
// CHECK: tile.dismiss
func.func @dealt(%n: i32) {
  %square = arith.muli %n, %n : i32
  tile.fork {
    tile.role(%square) {registers = 40 : i32, tile.num_warps = 1 : i32} : (i32) -> () {
    ^bb0(%x: i32):
      %y = arith.addi %x, %x : i32
    }
    tile.role() {registers = 150 : i32, tile.num_warps = 4 : i32} : () -> () {
    ^bb0:
    }
  }
  tile.rejoin
  return
}

// Buffers of one role may share memory, but not with those of whatever runs beside it.
// CHECK-LABEL: @side_by_side
// CHECK: tile.alloc {offset = 0 : i64}
// CHECK: tile.alloc {offset = 0 : i64}
// CHECK: tile.alloc {offset = 4096 : i64}
// CHECK: tile.rejoin
// CHECK: tile.alloc {offset = 0 : i64}
func.func @side_by_side() {
  tile.fork {
    tile.role() {tile.num_warps = 4 : i32} : () -> () {
      %a = tile.alloc : !big
      %b = tile.alloc : !big
    }
  }
  %c = tile.alloc : !big
  tile.rejoin
  %d = tile.alloc : !big
  return
}

// One thread arrives for all, so the others must have finished reading.
// CHECK-LABEL: @vouches
// CHECK: tile.init_mbarrier
// CHECK-NEXT: tile.barrier
// CHECK-NEXT: tile.await
// CHECK-NEXT: tile.shared_load
// CHECK-NEXT: tile.barrier
// CHECK-NEXT: tile.arrive
// CHECK-NEXT: tile.arrive
func.func @vouches(%parity: i32) {
  %buffer = tile.alloc {tile.as_written} : !big
  %mbarrier = tile.alloc {tile.as_written} : !mbarrier
  tile.init_mbarrier %mbarrier {arrivals = 2 : i32} : (!mbarrier) -> ()
  tile.await %mbarrier, %parity : (!mbarrier, i32) -> ()
  %x = tile.shared_load %buffer : (!big) -> tensor<1024xf32>
  tile.arrive %mbarrier {count = 1 : i32, bytes = 0 : i32} : (!mbarrier) -> ()
  tile.arrive %mbarrier {count = 1 : i32, bytes = 0 : i32} : (!mbarrier) -> ()
  return
}

// A parameter and an allocation are captured as they are.
// CHECK-LABEL: @captured_directly
// CHECK: %[[BUFFER:.*]] = tile.alloc {{.*}}1024xf32
// CHECK: tile.role(%arg0, %[[BUFFER]])
func.func @captured_directly(%n: i32) {
  %buffer = tile.alloc : !big
  tile.fork {
    tile.role(%n, %buffer) {tile.num_warps = 4 : i32} : (i32, !big) -> () {
    ^bb0(%x: i32, %own: !big):
      %y = arith.addi %x, %x : i32
      %z = tile.shared_load %own : (!big) -> tensor<1024xf32>
    }
  }
  tile.rejoin
  return
}
