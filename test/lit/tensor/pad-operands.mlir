// DEFINE: %{opt} = heddle-opt %s --split-input-file --import-tensors --tensor-form-maps --tensor-fuse
// RUN: %{opt} --tensor-pad-operands | FileCheck %s --check-prefixes=A,B
// RUN: %{opt} --tensor-pad-operands=parallel=false | FileCheck %s --check-prefix=A --implicit-check-not=1003x1008
// RUN: %{opt} --tensor-pad-operands=reduction=false | FileCheck %s --check-prefix=B --implicit-check-not=999x1008

// A-DAG: fused.map{{.*}} : tensor<999x1008xf16>
// A-DAG: fused.load {{.*}} {padded} : tensor<999x1008xf16>
// B-DAG: fused.map{{.*}} : tensor<1003x1008xf16>
// B-DAG: fused.load {{.*}} {padded} : tensor<1003x1008xf16>
func.func @main(%a: tensor<999x1003xf16>, %b: tensor<1003x1001xf16>) -> tensor<999x1001xf16> {
  %0 = stablehlo.dot_general %a, %b, contracting_dims = [1] x [0] : (tensor<999x1003xf16>, tensor<1003x1001xf16>) -> tensor<999x1001xf16>
  return %0 : tensor<999x1001xf16>
}

// -----

// The other operands fix the batch, but the load still has a size for it.
// A: fused.load {{.*}} {padded} : tensor<?x?x1008xf16>
func.func @mixed(%a: tensor<?x?x1003xf16>, %b: tensor<2x1003x512xf16>, %c: tensor<2x?x512xf32>) -> tensor<2x?x512xf32> {
  %0 = linalg.batch_matmul ins(%a, %b : tensor<?x?x1003xf16>, tensor<2x1003x512xf16>) outs(%c : tensor<2x?x512xf32>) -> tensor<2x?x512xf32>
  return %0 : tensor<2x?x512xf32>
}
