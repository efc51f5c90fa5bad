// DEFINE: %{staged} = heddle-opt %s --tile-fit-dots --tile-assign-layouts --tile-stage-dots --tile-schedule-loops --tile-expand-schedules --cse --tile-allocate-shared --tile-insert-barriers --mlir-print-op-on-diagnostic=false
// RUN: %{staged} | FileCheck %s --check-prefix=AHEAD
// RUN: %{staged} --tile-stagger-warps | FileCheck %s --check-prefix=TURNS

!operand = tensor<128x128xf16>
!accumulator = tensor<128x128xf32>
!pointers = tensor<128x128x!llvm.ptr<1>>
#run = #tile.run<dim = 1, length = 128, vector = 8>

// The next iteration's tile waits in registers while this one's is multiplied.
// AHEAD-LABEL: @dot
// AHEAD: tile.load
// AHEAD: tile.shared_store
// AHEAD: scf.for
// AHEAD: %[[NEXT:[0-9]+]] = tile.load
// AHEAD: tile.barrier
// AHEAD: tile.dot
// AHEAD: tile.barrier
// AHEAD: tile.shared_store %[[NEXT]]
// AHEAD: scf.yield

// Each half of the dot lies between two barriers, and reads only registers.
// TURNS-LABEL: @dot
// TURNS: tile.stagger
// TURNS-NEXT: scf.for
// TURNS-COUNT-2: tile.shared_load
// TURNS: tile.barrier
// TURNS-NEXT: tile.priority
// TURNS-NEXT: tile.dot
// TURNS-NEXT: tile.priority
// TURNS-NEXT: tile.barrier
// TURNS: tile.shared_store
// TURNS: tile.barrier
// TURNS-NEXT: tile.priority
// TURNS-NEXT: tile.dot
// TURNS-NEXT: tile.priority
// TURNS-NEXT: tile.barrier
// TURNS: scf.yield
// TURNS: tile.stagger
module attributes {tile.target = "gfx942", tile.num_warps = 8 : i32, tile.num_stages = 2 : i32} {
  func.func @dot(%p: !llvm.ptr<1>, %n: i32) {
    %zero = arith.constant dense<0.0> : !accumulator
    %total = scf.for %k = %n to %n step %n iter_args(%sum = %zero) -> !accumulator : i32 {
      %at = tile.addptr %p, %k {scale = 2 : i32} : (!llvm.ptr<1>, i32) -> !llvm.ptr<1>
      %ps = tile.splat %at : !pointers
      %a = tile.load %ps {run = #run} : (!pointers) -> !operand
      %qs = tile.splat %p : !pointers
      %b = tile.load %qs {run = #run} : (!pointers) -> !operand
      %next = tile.dot %a, %b, %sum : (!operand, !operand, !accumulator) -> !accumulator
      scf.yield %next : !accumulator
    }
    return
  }
}
