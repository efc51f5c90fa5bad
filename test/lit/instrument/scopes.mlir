// RUN: heddle-opt %s -instrument-fold-scopes | FileCheck %s --check-prefix=OFF
// RUN: heddle-opt %s -instrument-fold-scopes -instrument-place-marks | FileCheck %s
// RUN: heddle-opt %s -instrument-fold-scopes -instrument-place-marks=loops | FileCheck %s --check-prefix=LOOPS

// OFF-NOT: {{proton|inline_asm}}

// Labels are in hexadecimal: "a" is 61. Scalars are left outside, and a loop's body is inside the
// scopes around it.
// CHECK:      heddle.begin 61
// CHECK-NEXT: scf.for
// CHECK-NEXT:   arith.addi
// CHECK-NEXT:   heddle.begin 62
// CHECK-NEXT:   tile.barrier
// CHECK-NEXT:   tile.async_commit
// CHECK-NEXT:   heddle.end
// CHECK-NEXT:   tile.async_fence
// CHECK-NEXT: }
// CHECK-NEXT: heddle.end
// CHECK-NEXT: tile.async_fence

// "loop at line", "iteration", "b" and "barrier".
// LOOPS:      heddle.begin 6C6F6F70206174206C696E65
// LOOPS-NEXT: scf.for
// LOOPS-NEXT:   heddle.begin 697465726174696F6E
// LOOPS:        heddle.begin 62
// LOOPS-NEXT:   heddle.begin 62617272696572
// LOOPS-NEXT:   tile.barrier
// LOOPS-NEXT:   heddle.end
func.func @scopes(%n: i32) {
  proton.record start "a"
  scf.for %i = %n to %n step %n : i32 {
    proton.record start "b"
    %next = arith.addi %i, %n : i32
    tile.barrier
    tile.async_commit
    proton.record end "b"
    tile.async_fence
  }
  proton.record end "a"
  tile.async_fence
  return
}
