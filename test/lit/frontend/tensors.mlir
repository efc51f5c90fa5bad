// RUN: heddle-opt %s --split-input-file --import-tensors | FileCheck %s

// A broadcast, a transpose and a splat leave no op, and signedness moves to the signature.
// CHECK-DAG: #[[TURNED:.*]] = affine_map<(d0, d1) -> (d1, d0)>
// CHECK-DAG: #[[ROW:.*]] = affine_map<(d0, d1) -> (d1)>
// CHECK-LABEL: func.func @views(%{{.*}}: tensor<8x4xi8> {array.unsigned}
// CHECK: linalg.generic {indexing_maps = [#[[TURNED]], #[[ROW]], #{{.*}}]
// CHECK: arith.maxui
// CHECK: linalg.generic
// CHECK: arith.addi %{{.*}}, %c3_i8
// CHECK-NOT: linalg.generic
func.func @views(%x: tensor<8x4xui8>, %y: tensor<8xui8>) -> tensor<4x8xui8> {
  %0 = stablehlo.transpose %x, dims = [1, 0] : (tensor<8x4xui8>) -> tensor<4x8xui8>
  %1 = stablehlo.broadcast_in_dim %y, dims = [1] : (tensor<8xui8>) -> tensor<4x8xui8>
  %2 = stablehlo.maximum %0, %1 : tensor<4x8xui8>
  %3 = stablehlo.constant dense<3> : tensor<4x8xui8>
  %4 = stablehlo.add %2, %3 : tensor<4x8xui8>
  return %4 : tensor<4x8xui8>
}

// -----

// Sizes are the host's, checks come first, and sizes that are asserted equal become one.
// CHECK-LABEL: func.func @sizes
// CHECK: %[[N:.*]] = tensor.dim %arg0
// CHECK: %[[TWICE:.*]] = arith.addi %[[N]], %[[N]]
// CHECK: array.assert %{{.*}}, "'stablehlo.add' has mismatched shapes ({0}) and ({1})"
// CHECK-NOT: tensor.extract
// CHECK: tensor.empty(%[[TWICE]])
// CHECK: tensor.empty(%[[N]])
// CHECK-NOT: tensor.empty
func.func @sizes(%x: tensor<?xf32>, %y: tensor<?xf32>) -> (tensor<?xf32>, tensor<?xf32>) {
  %n = stablehlo.get_dimension_size %x, dim = 0 : (tensor<?xf32>) -> tensor<i32>
  %twice = stablehlo.add %n, %n : tensor<i32>
  %shape = stablehlo.reshape %twice : (tensor<i32>) -> tensor<1xi32>
  %iota = stablehlo.dynamic_iota %shape, dim = 0 : (tensor<1xi32>) -> tensor<?xf32>
  %sum = stablehlo.add %x, %y : tensor<?xf32>
  return %iota, %sum : tensor<?xf32>, tensor<?xf32>
}

// -----

// Only a combiner that is known to commute says so. A narrow sum is widened.
// CHECK-LABEL: func.func @combiners
// CHECK: array.combine %{{.*}} with %{{[a-z0-9_]*}} {commutative} : (f32, f32)
// CHECK: array.combine %{{.*}} with %{{[a-z0-9_]*}} : (f16, f16)
func.func @combiners(%x: tensor<9xf16>, %first: tensor<f16>) -> (tensor<f16>, tensor<f16>) {
  %sum = stablehlo.reduce(%x init: %first) applies stablehlo.add across dimensions = [0]
      : (tensor<9xf16>, tensor<f16>) -> tensor<f16>
  %last = stablehlo.reduce(%x init: %first) across dimensions = [0]
      : (tensor<9xf16>, tensor<f16>) -> tensor<f16>
    reducer(%a: tensor<f16>, %b: tensor<f16>) { stablehlo.return %b : tensor<f16> }
  return %sum, %last : tensor<f16>, tensor<f16>
}

// -----

// A counted loop never reads the device, and carries only what changes.
// CHECK-LABEL: func.func @counted
// CHECK-NOT: tensor.extract
// CHECK: scf.for %{{.*}} = %c0 to %c7 step %c1 iter_args(%{{.*}} = %arg0) -> (tensor<4xf32>)
func.func @counted(%x: tensor<4xf32>, %y: tensor<4xf32>) -> tensor<4xf32> {
  %zero = stablehlo.constant dense<0> : tensor<i32>
  %r:3 = stablehlo.while(%i = %zero, %a = %x, %b = %y) : tensor<i32>, tensor<4xf32>, tensor<4xf32>
  cond {
    %limit = stablehlo.constant dense<7> : tensor<i32>
    %more = stablehlo.compare LT, %i, %limit, SIGNED : (tensor<i32>, tensor<i32>) -> tensor<i1>
    stablehlo.return %more : tensor<i1>
  } do {
    %one = stablehlo.constant dense<1> : tensor<i32>
    %next = stablehlo.add %i, %one : tensor<i32>
    %product:2 = stablehlo.optimization_barrier %a, %b : tensor<4xf32>, tensor<4xf32>
    %c = stablehlo.multiply %product#0, %product#1 : tensor<4xf32>
    stablehlo.return %next, %c, %b : tensor<i32>, tensor<4xf32>, tensor<4xf32>
  }
  return %r#1 : tensor<4xf32>
}

// -----

// CHECK-LABEL: func.func @resource
// CHECK: arith.constant dense<[1, 2]> : tensor<2xi16>
func.func @resource() -> tensor<2xi16> {
  %0 = arith.constant dense_resource<weights> : tensor<2xi16>
  return %0 : tensor<2xi16>
}
{-# dialect_resources: { builtin: { weights: "0x0200000001000200" } } #-}
