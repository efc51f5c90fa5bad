// RUN: heddle-opt %S/../../inputs/ldmatrix.mlir --thread-pipeline | FileCheck %s
// RUN: heddle compile %S/../../inputs/ldmatrix.mlir --target sm_80 --emit asm | FileCheck %s --check-prefix=PTX

// All that depends on the lane is in the two views, and the loop adds only its own index.
// CHECK: gpu.barrier
// CHECK: %[[A:.*]] = memref.subview {{.*}}memref<16x136xf16
// CHECK: %[[B:.*]] = memref.subview {{.*}}memref<8x136xf16
// CHECK-NEXT: scf.for %[[K:[a-z0-9]*]] =
// CHECK-NEXT: nvgpu.ldmatrix %[[A]][%c0, %[[K]]]
// CHECK-NEXT: nvgpu.ldmatrix %[[B]][%c0, %[[K]]]
// CHECK-NEXT: nvgpu.mma.sync

// PTX: bar.sync
// PTX: [[LOOP:\$L__BB[0-9_]*]]:
// PTX-NOT: {{mul|mad|shl|tid}}
// PTX: ldmatrix
// PTX-NOT: {{mul|mad|shl|tid}}
// PTX: bra [[LOOP]]
