// RUN: heddle-opt %s --fuse-parallel-loops | FileCheck %s
// RUN: heddle-opt %s --fuse-parallel-loops --launch-loops | FileCheck %s --check-prefix=GRID

// The second inner loop reads what the same iteration of the first wrote. The third overwrites
// what another iteration did, so it stays apart, behind a barrier.
// CHECK: scf.parallel (%[[I:.*]]) =
// CHECK-NEXT: scf.parallel (%[[J:.*]]) =
// CHECK-NEXT: memref.store %{{.*}}, %arg0[%[[I]], %[[J]]]
// CHECK-NEXT: memref.load %arg0[%[[I]], %[[J]]]
// CHECK: scf.parallel
// CHECK-NEXT: arith.xori

// GRID: plan.launch @rows_0
// GRID: gpu.func @rows_0
// GRID: %[[THREAD:.*]] = gpu.thread_id x
// GRID: %[[BLOCK:.*]] = gpu.block_id x
// GRID: scf.for %{{.*}} = %[[BLOCK]]
// GRID: scf.for %{{.*}} = %[[THREAD]]
// GRID: gpu.barrier
// GRID: scf.for %{{.*}} = %[[THREAD]]
// GRID-NOT: gpu.barrier
func.func @rows(%x: memref<8x8xf32>, %y: memref<8x8xf32>, %value: f32) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c8 = arith.constant 8 : index
  scf.parallel (%i) = (%c0) to (%c8) step (%c1) {
    scf.parallel (%j) = (%c0) to (%c8) step (%c1) {
      memref.store %value, %x[%i, %j] : memref<8x8xf32>
    }
    scf.parallel (%j) = (%c0) to (%c8) step (%c1) {
      %v = memref.load %x[%i, %j] : memref<8x8xf32>
      memref.store %v, %y[%i, %j] : memref<8x8xf32>
    }
    scf.parallel (%j) = (%c0) to (%c8) step (%c1) {
      %k = arith.xori %j, %c1 : index
      memref.store %value, %y[%i, %k] : memref<8x8xf32>
    }
  }
  return
}
