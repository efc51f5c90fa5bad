// RUN: heddle-opt %s --split-input-file --import-tensors --tensor-form-maps --cse --tensor-fuse --canonicalize --cse | FileCheck %s

// Two reshapes undo each other, so no division is left.
// CHECK-LABEL: @reshapes
// CHECK: fused.map
// CHECK-NEXT: ^bb0(%[[I:.*]]: index, %[[J:.*]]: index)
// CHECK-NEXT: fused.load %arg0[%[[I]], %[[J]]]
// CHECK-NEXT: math.exp
// CHECK-NEXT: arith.negf
// CHECK-NEXT: fused.yield
// CHECK-NOT: fused.map
func.func @reshapes(%x: tensor<5x64xf32>) -> tensor<5x64xf32> {
  %0 = stablehlo.reshape %x : (tensor<5x64xf32>) -> tensor<5x4x16xf32>
  %1 = stablehlo.exponential %0 : tensor<5x4x16xf32>
  %2 = stablehlo.reshape %1 : (tensor<5x4x16xf32>) -> tensor<5x64xf32>
  %3 = stablehlo.negate %2 : tensor<5x64xf32>
  return %3 : tensor<5x64xf32>
}

// -----

// A pad's guard reaches the loads of what is inlined under it, and only where it can fail.
// CHECK-LABEL: @guards
// CHECK: %[[INSIDE:.*]] = arith.cmpi ult
// CHECK-NOT: arith.cmpi
// CHECK: fused.load %arg0[{{.*}}] if %[[INSIDE]]
// CHECK: %[[POWER:.*]] = math.exp
// CHECK: arith.select %[[INSIDE]], %[[POWER]]
// CHECK-NOT: fused.map
func.func @guards(%x: tensor<5x7xf32>) -> tensor<5x9xf32> {
  %zero = stablehlo.constant dense<0.0> : tensor<f32>
  %0 = stablehlo.exponential %x : tensor<5x7xf32>
  %1 = stablehlo.pad %0, %zero, low = [0, 1], high = [0, 1], interior = [0, 0] : (tensor<5x7xf32>, tensor<f32>) -> tensor<5x9xf32>
  return %1 : tensor<5x9xf32>
}

// -----

// One block would have to reduce all of it, so the sum is a kernel of its own.
// CHECK-LABEL: @few_and_long
// CHECK: %[[SUM:.*]] = fused.map[]
// CHECK: fused.reduce
// CHECK: fused.map
// CHECK: fused.load %[[SUM]][]
func.func @few_and_long(%x: tensor<1000000xf32>) -> tensor<1000000xf32> {
  %zero = stablehlo.constant dense<0.0> : tensor<f32>
  %0 = stablehlo.reduce(%x init: %zero) applies stablehlo.add across dimensions = [0] : (tensor<1000000xf32>, tensor<f32>) -> tensor<f32>
  %1 = stablehlo.broadcast_in_dim %0, dims = [] : (tensor<f32>) -> tensor<1000000xf32>
  %2 = stablehlo.divide %x, %1 : tensor<1000000xf32>
  return %2 : tensor<1000000xf32>
}
