// RUN: heddle-opt %s --split-input-file --import-tensors --tensor-pipeline 2>&1 >/dev/null | FileCheck %s

!square = tensor<8192x8192xf16>
// CHECK: remark: matmul kernel with rows=128,columns=256,depth=64,warps=8,stages=4,splits=1: 2048 blocks for 132 multiprocessors
func.func @large(%a: !square, %b: !square) -> !square {
  %0 = stablehlo.dot_general %a, %b, contracting_dims = [1] x [0] : (!square, !square) -> !square
  return %0 : !square
}

// -----

!square = tensor<8192x8192xf16>
// CHECK: remark: matmul kernel with rows=64,columns=64,{{.*}}stages=2,{{.*}}: as given
func.func @given(%a: !square, %b: !square, %c: !square) -> !square {
  %0 = linalg.matmul {fused.strategy = {rows = 64, columns = 64, stages = 2}} ins(%a, %b : !square, !square) outs(%c : !square) -> !square
  return %0 : !square
}

// -----

// CHECK: remark: column_reduction kernel {{.*}}the reduction is split
// CHECK: remark: column_reduction kernel {{.*}}splits=1
func.func @columns(%x: tensor<100000x128xf32>) -> tensor<128xf32> {
  %zero = stablehlo.constant dense<0.0> : tensor<f32>
  %0 = stablehlo.reduce(%x init: %zero) applies stablehlo.add across dimensions = [0] : (tensor<100000x128xf32>, tensor<f32>) -> tensor<128xf32>
  return %0 : tensor<128xf32>
}

// -----

// CHECK: remark: transpose kernel with rows=64,columns=64
func.func @transpose(%x: tensor<4096x4096xf32>) -> tensor<4096x4096xf32> {
  %0 = stablehlo.transpose %x, dims = [1, 0] : (tensor<4096x4096xf32>) -> tensor<4096x4096xf32>
  return %0 : tensor<4096x4096xf32>
}
