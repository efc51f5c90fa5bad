// RUN: heddle-opt %S/../../inputs/call.mlir --pass-pipeline='builtin.module(gpu.module(thread-cast-address-spaces,thread-scalarize-math,thread-expand-dynamic-shapes,nvidia-lower-math))' | FileCheck %s

// CHECK: func.func private @transform(%[[ROWS:.*]]: memref<32x4xf32>,
// CHECK-NEXT: memref.memory_space_cast %[[ROWS]]
// CHECK-COUNT-4: llvm.call_intrinsic "llvm.fabs"
// CHECK-COUNT-4: math.tanh %{{.*}} : f32

// CHECK: gpu.func @reverse(%{{.*}}: memref<1xf32>, %{{.*}}: index, %{{.*}}: index)
// CHECK: memref.reinterpret_cast
// CHECK: %[[GENERIC:.*]] = memref.memory_space_cast {{.*}} to memref<32x4xf32>
// CHECK-NEXT: call @transform(%[[GENERIC]],
