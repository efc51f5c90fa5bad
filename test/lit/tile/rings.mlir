// DEFINE: %{form} = heddle-opt %s --tile-fit-dots --tile-assign-layouts --tile-stage-dots --tile-schedule-loops --tile-fit-rings
// RUN: %{form} 2>%t.log | FileCheck %s --check-prefix=FORMED
// RUN: FileCheck %s --check-prefix=LOG <%t.log
// RUN: %{form} --tile-expand-schedules --cse --tile-allocate-shared --tile-insert-barriers 2>/dev/null | FileCheck %s

!operand = tensor<128x128xf16>
!accumulator = tensor<128x128xf32>
!pointers = tensor<128x128x!llvm.ptr<1>>
#run = #tile.run<dim = 1, length = 128, vector = 8>

// LOG: warning: 9 stages do not fit in the 232448 bytes of shared memory on sm_90a; using 7
// FORMED-LABEL: @in_flight
// FORMED: %[[RING:.*]] = tile.alloc {{.*}}stages = 7
// FORMED: scf.for
// FORMED: %[[STAGE:.*]] = tile.produce %[[RING]]
// FORMED: tile.dot %[[STAGE]], %[[STAGE]]

// CHECK-LABEL: @in_flight
// CHECK-COUNT-6: tile.async_commit
// CHECK: scf.for
// CHECK: tile.async_wait {{.*}}pending = 5
// CHECK-NEXT: tile.async_fence
// CHECK-NEXT: tile.barrier
// CHECK-NOT: tile.barrier
// CHECK: tile.dot
// CHECK-NEXT: tile.dot_wait {{.*}}pending = 1
// CHECK-NEXT: tile.barrier
// CHECK-NOT: tile.barrier
// CHECK: tile.async_copy {{.*}} when
// CHECK: scf.yield
// CHECK: tile.dot_wait {{.*}}pending = 0
func.func @in_flight(%p: !llvm.ptr<1>, %n: i32) {
  %zero = arith.constant dense<0.0> : !accumulator
  %total = scf.for %k = %n to %n step %n iter_args(%sum = %zero) -> !accumulator : i32 {
    %at = tile.addptr %p, %k {scale = 2 : i32} : (!llvm.ptr<1>, i32) -> !llvm.ptr<1>
    %ps = tile.splat %at : !pointers
    %a = tile.load %ps {run = #run} : (!pointers) -> !operand
    %next = tile.dot %a, %a, %sum : (!operand, !operand, !accumulator) -> !accumulator
    scf.yield %next : !accumulator
  } {tile.num_stages = 9}
  return
}

// LOG-NOT: warning
// FORMED-LABEL: @may_alias
// FORMED-NOT: tile.produce
func.func @may_alias(%p: !llvm.ptr<1>, %q: !llvm.ptr<1>, %n: i32) {
  %zero = arith.constant dense<0.0> : !accumulator
  %ps = tile.splat %p : !pointers
  %qs = tile.splat %q : !pointers
  scf.for %k = %n to %n step %n : i32 {
    %a = tile.load %ps {run = #run} : (!pointers) -> !operand
    %c = tile.dot %a, %a, %zero : (!operand, !operand, !accumulator) -> !accumulator
    tile.store %qs, %c : (!pointers, !accumulator) -> ()
  }
  return
}
