// RUN: heddle-opt %s --tile-peel-loops --tile-unroll-loops --tile-simplify-ranges --canonicalize | FileCheck %s
// RUN: heddle-opt %s --tile-assign-layouts --tile-sink-ops | FileCheck %s --check-prefix=SUNK

!pointer = !llvm.ptr<1>
!row = tensor<256xf16>
!block = !tile.block<!row>

// CHECK-LABEL: @peeled
// CHECK: scf.for
// CHECK: tile.block {{.*}} bounds[] []
// CHECK: scf.if
// CHECK: tile.block {{.*}} bounds[%{{.*}}] [%arg1]
func.func @peeled(%p: !pointer, %n: i32, %value: f16) {
  %c0 = arith.constant 0 : i32
  %c1 = arith.constant 1 : i32
  %c256 = arith.constant 256 : i32
  %row = tile.splat %value : !row
  scf.for %k = %c0 to %n step %c256 : i32 {
    %block = tile.block %p offsets[%k] strides[%c1] moduli[%c0] starts[%c0] bounds[%k] [%n]
        {dims = array<i32: 0>, terms = array<i32: 0>, bound_dims = array<i32: 0>, predicates = array<i32: 2>}
        : (!pointer, i32, i32, i32, i32, i32, i32) -> !block
    tile.store %block, %row : (!block, !row) -> ()
  }
  return
}

// CHECK-LABEL: @unrolled
// CHECK-NOT: scf.for
// CHECK-COUNT-3: tile.print
func.func @unrolled() {
  %c1 = arith.constant 1 : i32
  %c4 = arith.constant 4 : i32
  scf.for %k = %c1 to %c4 step %c1 : i32 {
    tile.print %k {label = "k"} : (i32) -> ()
  }
  return
}

// CHECK-LABEL: @ranges
// CHECK-NOT: tile.assert
// CHECK: arith.divui {{.*}} : i32
// CHECK: arith.divsi {{.*}} : i64
func.func @ranges(%unknown: i64) -> (i64, i64) {
  %limit = arith.constant dense<64> : tensor<64xi32>
  %iota = tile.iota : tensor<64xi32>
  %below = arith.cmpi slt, %iota, %limit : tensor<64xi32>
  tile.assert %below : tensor<64xi1>
  %id = tile.program_id 0
  %wide = arith.extsi %id : i32 to i64
  %c3 = arith.constant 3 : i64
  %narrow = arith.divsi %wide, %c3 : i64
  %stays = arith.divsi %unknown, %c3 : i64
  return %narrow, %stays : i64, i64
}

// SUNK-LABEL: @sunk
// SUNK: tile.load
// SUNK-NEXT: tile.barrier
// SUNK-NEXT: arith.extf
func.func @sunk(%p: !pointer) {
  %ps = tile.splat %p : tensor<256x!llvm.ptr<1>>
  %halves = tile.load %ps : (tensor<256x!llvm.ptr<1>>) -> !row
  %floats = arith.extf %halves : !row to tensor<256xf32>
  tile.barrier
  tile.print %floats {label = ""} : (tensor<256xf32>) -> ()
  return
}
