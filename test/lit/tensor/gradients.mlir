// RUN: heddle-opt %s --import-tensors --tensor-form-maps --tensor-recompute-scores --tensor-fuse \
// RUN:   | FileCheck %s --implicit-check-not=tensor\<512x512

// An attention, and the gradient of its values. The attention also gives each row's maximum and sum.
// CHECK: %[[FORWARD:.*]]:3 = fused.map
// CHECK: fused.attend

// The reciprocal of each sum is found once, and not by each block of keys.
// CHECK: %[[RECIPROCALS:.*]] = fused.map[%{{.*}}] : tensor<512xf32>
// CHECK: fused.load %[[FORWARD]]#2
// CHECK: arith.divf

// CHECK: fused.map
// CHECK-NOT: arith.divf
// CHECK: fused.load %[[RECIPROCALS]]
// CHECK-NOT: arith.divf
// CHECK: return
!rows = tensor<512x16xf32>
!scores = tensor<512x512xf32>
func.func @values(%q: !rows, %k: !rows, %v: !rows, %cotangent: !rows) -> (!rows, !rows) {
  %zero = stablehlo.constant dense<0.0> : tensor<f32>
  %least = stablehlo.constant dense<0xFF800000> : tensor<f32>
  %s = stablehlo.dot_general %q, %k, contracting_dims = [1] x [1] : (!rows, !rows) -> !scores
  %top = stablehlo.reduce(%s init: %least) applies stablehlo.maximum across dimensions = [1] : (!scores, tensor<f32>) -> tensor<512xf32>
  %tops = stablehlo.broadcast_in_dim %top, dims = [0] : (tensor<512xf32>) -> !scores
  %shifted = stablehlo.subtract %s, %tops : !scores
  %e = stablehlo.exponential %shifted : !scores
  %sum = stablehlo.reduce(%e init: %zero) applies stablehlo.add across dimensions = [1] : (!scores, tensor<f32>) -> tensor<512xf32>
  %sums = stablehlo.broadcast_in_dim %sum, dims = [0] : (tensor<512xf32>) -> !scores
  %p = stablehlo.divide %e, %sums : !scores
  %out = stablehlo.dot_general %p, %v, contracting_dims = [1] x [0] : (!scores, !rows) -> !rows
  %dv = stablehlo.dot_general %p, %cotangent, contracting_dims = [0] x [0] : (!scores, !rows) -> !rows
  return %out, %dv : !rows, !rows
}
