// RUN: heddle-opt %s --tile-print-analysis=analysis=barriers --verify-diagnostics -o /dev/null
// RUN: heddle-opt %s --tile-insert-barriers --tile-insert-barriers | FileCheck %s

// The second run finds nothing to add.
// CHECK-COUNT-5: tile.barrier
// CHECK-NOT: tile.barrier

#threads = #tile.layout<lane = [1, 2, 4, 8, 16], warp = [32, 64]>
!tile = tensor<128xf32, #threads>
!pointers = tensor<128x!llvm.ptr<1>, #threads>
!buffer = !tile.buffer<tensor<128xf32, #tile.layout<offset = [1, 2, 4, 8, 16, 32, 64]>>>

func.func @one_barrier_serves_two_buffers(%x: !tile) {
  %a = tile.alloc {offset = 0} : !buffer
  %b = tile.alloc {offset = 512} : !buffer
  tile.shared_store %x, %a : (!tile, !buffer) -> ()
  tile.shared_store %x, %b : (!tile, !buffer) -> ()
  // expected-remark @+1 {{needs a barrier: tile.shared_load after tile.shared_store}}
  %y = tile.shared_load %a : (!buffer) -> !tile
  %z = tile.shared_load %b : (!buffer) -> !tile
  return
}

func.func @around_a_loop(%x: !tile, %n: i32) {
  %a = tile.alloc {offset = 0} : !buffer
  %b = tile.alloc {offset = 512} : !buffer
  tile.shared_store %x, %a : (!tile, !buffer) -> ()
  // expected-remark @+1 {{needs a barrier: tile.shared_load after tile.shared_store}}
  scf.for %i = %n to %n step %n : i32 {
    %y = tile.shared_load %a : (!buffer) -> !tile
    // expected-remark @+1 {{needs a barrier: tile.shared_store after tile.shared_load}}
    tile.shared_store %y, %b : (!tile, !buffer) -> ()
    // expected-remark @+1 {{needs a barrier: tile.shared_load after tile.shared_store}}
    %z = tile.shared_load %b : (!buffer) -> !tile
  }
  return
}

func.func @global(%p: !pointers, %q: !pointers) {
  // Each thread updates its own element.
  %x = tile.load %p : (!pointers) -> !tile
  tile.store %p, %x : (!pointers, !tile) -> ()
  // expected-remark @+1 {{needs a barrier: tile.load after tile.store}}
  %y = tile.load %q : (!pointers) -> !tile
  return
}
