// RUN: heddle-opt %s --tile-resolve-pointers | FileCheck %s
// RUN: heddle-opt %s --tile-resolve-pointers --tile-forward-buffers 2>/dev/null | FileCheck %s --check-prefix=FORWARDED

!tile = tensor<64xf32>
!pointers = tensor<64x!llvm.ptr<1>>

// Two halves that are each accessed whole become two buffers, and then none.
// CHECK-LABEL: @halves
// CHECK-COUNT-2: tile.alloc {tile.as_written} : !tile.buffer<tensor<64xf32
// CHECK-COUNT-2: tile.shared_store
// CHECK: tile.shared_load
// FORWARDED-LABEL: @halves
// FORWARDED-SAME: %{{.*}}: tensor<64xf32>, %[[Y:.*]]: tensor<64xf32>
// FORWARDED-NEXT: return %[[Y]]
func.func @halves(%x: !tile, %y: !tile) -> !tile {
  %base = tile.local_alloc {bytes = 512 : i32} : () -> !llvm.ptr<1>
  %iota = tile.iota : tensor<64xi32>
  %half = arith.constant dense<64> : tensor<64xi32>
  %all = tile.splat %base : !pointers
  %low = tile.addptr %all, %iota {scale = 4 : i32} : (!pointers, tensor<64xi32>) -> !pointers
  %high = tile.addptr %low, %half {scale = 4 : i32} : (!pointers, tensor<64xi32>) -> !pointers
  tile.store %low, %x : (!pointers, !tile) -> ()
  tile.store %high, %y : (!pointers, !tile) -> ()
  %z = tile.load %high : (!pointers) -> !tile
  return %z : !tile
}

// A tile that waits through a loop keeps its buffer, which its author meant to spare registers.
// FORWARDED-LABEL: @parked
// FORWARDED: tile.shared_store
// FORWARDED: scf.for
// FORWARDED: tile.shared_load
func.func @parked(%x: !tile, %n: i32, %out: !pointers) -> !tile {
  %base = tile.local_alloc {bytes = 256 : i32} : () -> !llvm.ptr<1>
  %iota = tile.iota : tensor<64xi32>
  %all = tile.splat %base : !pointers
  %at = tile.addptr %all, %iota {scale = 4 : i32} : (!pointers, tensor<64xi32>) -> !pointers
  tile.store %at, %x : (!pointers, !tile) -> ()
  %one = arith.constant 1 : i32
  scf.for %i = %one to %n step %one : i32 {
    tile.store %out, %x : (!pointers, !tile) -> ()
  }
  %z = tile.load %at : (!pointers) -> !tile
  return %z : !tile
}

// Buffers that one pointer may reach share an allocation, each at a multiple of 16 bytes.
// CHECK-LABEL: @either
// CHECK: %[[BYTES:.*]] = tile.alloc {{.*}} stages = 536
// CHECK: arith.select {{.*}} : i32
// CHECK: tile.shared_index %[[BYTES]]
// CHECK-NOT: llvm.ptr
func.func @either(%x: !tile, %which: i1) {
  %a = tile.local_alloc {bytes = 264 : i32} : () -> !llvm.ptr<1>
  %b = tile.local_alloc {bytes = 264 : i32} : () -> !llvm.ptr<1>
  %base = arith.select %which, %a, %b : !llvm.ptr<1>
  %all = tile.splat %base : !pointers
  tile.store %all, %x : (!pointers, !tile) -> ()
  return
}
