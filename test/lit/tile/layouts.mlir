// RUN: heddle-opt %s --tile-assign-layouts | FileCheck %s
// RUN: heddle-opt %s --tile-assign-layouts --tile-split-reductions --tile-add-scratch --tile-plan-conversions=round-bytes=8192 2>/dev/null | FileCheck %s --check-prefix=SHARED

!tile = tensor<64x64xf32>
!pointers = tensor<64x64x!llvm.ptr<1>>
#across = #tile.run<dim = 1, length = 64, vector = 4>
#down = #tile.run<dim = 0, length = 64, vector = 4>

// The pointers are recomputed for each access, and the row maxima stay where they were reduced.
// CHECK-LABEL: @no_conversion
// CHECK-NOT: tile.convert_layout
func.func @no_conversion(%p: !llvm.ptr<1>) {
  %ps = tile.splat %p : !pointers
  %x = tile.load %ps {run = #across} : (!pointers) -> !tile
  %top = tile.reduce %x {axis = 1 : i32, commutative} : (!tile) -> tensor<64x1xf32> {
  ^bb0(%a: f32, %b: f32):
    %c = arith.maxnumf %a, %b : f32
    tile.yield %c : f32
  }
  %tops = tile.broadcast %top : (tensor<64x1xf32>) -> !tile
  %y = arith.subf %x, %tops : !tile
  %t = tile.transpose %y {order = array<i32: 1, 0>} : (!tile) -> !tile
  tile.store %ps, %t {run = #down} : (!pointers, !tile) -> ()
  return
}

// CHECK-LABEL: @one_conversion
// CHECK: arith.truncf
// CHECK-NEXT: tile.convert_layout
// CHECK-NOT: tile.convert_layout
// SHARED-LABEL: @one_conversion
// SHARED: tile.shared_store
// SHARED-NEXT: tile.shared_load
func.func @one_conversion(%p: !llvm.ptr<1>) {
  %ps = tile.splat %p : !pointers
  %x = tile.load %ps {run = #across} : (!pointers) -> !tile
  %y = arith.truncf %x : !tile to tensor<64x64xf16>
  tile.store %ps, %y {run = #down} : (!pointers, tensor<64x64xf16>) -> ()
  return
}

// CHECK-LABEL: @across_warps
// SHARED-LABEL: @across_warps
// SHARED: tile.reduce
// SHARED: tile.shared_store
// SHARED: tile.reduce
// SHARED: tile.scan %{{.*}} through
func.func @across_warps(%p: !llvm.ptr<1>) {
  %ps = tile.splat %p : !pointers
  %x = tile.load %ps {run = #across} : (!pointers) -> !tile
  %sum = tile.reduce %x {axis = 0 : i32, commutative} : (!tile) -> tensor<1x64xf32> {
  ^bb0(%a: f32, %b: f32):
    %c = arith.addf %a, %b : f32
    tile.yield %c : f32
  }
  %running = tile.scan %x {axis = 0 : i32} : (!tile) -> !tile {
  ^bb0(%a: f32, %b: f32):
    %c = arith.addf %a, %b : f32
    tile.yield %c : f32
  }
  return
}
