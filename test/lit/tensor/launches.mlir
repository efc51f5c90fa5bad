// DEFINE: %{opt} = heddle-opt %s --split-input-file --import-tensors --tensor-form-maps --tensor-fuse
// RUN: %{opt} --tensor-merge-siblings --tensor-order-launches --tensor-share-launches | FileCheck %s

// Two results from the same elements are one map, which loads them once.
// CHECK-LABEL: @siblings
// CHECK: %{{.*}}:2 = fused.map
// CHECK-COUNT-1: fused.load
// CHECK-NOT: fused.{{load|map}}
func.func @siblings(%x: tensor<1000000xf32>) -> (tensor<1000000xf32>, tensor<1000000xf32>) {
  %0 = stablehlo.exponential %x : tensor<1000000xf32>
  %1 = stablehlo.tanh %x : tensor<1000000xf32>
  return %0, %1 : tensor<1000000xf32>, tensor<1000000xf32>
}

// -----

// Two small maps share a launch, and a large one keeps its own.
// CHECK-LABEL: @small
// CHECK: fused.map[{{.*}}] : tensor<5xf32>
// CHECK: fused.map[{{.*}}] {joins} : tensor<7xf32>
// CHECK: fused.map[{{.*}}] : tensor<1000000xf32>
func.func @small(%x: tensor<5xf32>, %y: tensor<7xf32>, %z: tensor<1000000xf32>)
    -> (tensor<5xf32>, tensor<7xf32>, tensor<1000000xf32>) {
  %0 = stablehlo.exponential %x : tensor<5xf32>
  %1 = stablehlo.exponential %y : tensor<7xf32>
  %2 = stablehlo.exponential %z : tensor<1000000xf32>
  return %0, %1, %2 : tensor<5xf32>, tensor<7xf32>, tensor<1000000xf32>
}

// -----

// Each large matmul is used up before the next is made.
// CHECK-LABEL: @peak
// CHECK: fused.map[{{.*}}] : tensor<1024x1024xf32>
// CHECK: fused.map[{{.*}}] : tensor<1024x512xf32>
// CHECK: fused.map[{{.*}}] : tensor<1024x1024xf32>
// CHECK: fused.map[{{.*}}] : tensor<1024x512xf32>
!wide = tensor<1024x1024xf32>
!thin = tensor<1024x512xf32>
func.func @peak(%x: !thin, %y: !thin) -> (!thin, !thin) {
  %0 = stablehlo.dot_general %x, %x, contracting_dims = [1] x [1] : (!thin, !thin) -> !wide
  %1 = stablehlo.dot_general %y, %y, contracting_dims = [1] x [1] : (!thin, !thin) -> !wide
  %2 = stablehlo.dot_general %0, %x, contracting_dims = [1] x [0] : (!wide, !thin) -> !thin
  %3 = stablehlo.dot_general %1, %y, contracting_dims = [1] x [0] : (!wide, !thin) -> !thin
  return %2, %3 : !thin, !thin
}

// -----

// A matmul that frees a large temporary runs ahead of an unrelated sort, which scatters into new memory.
// CHECK-LABEL: @past_empty
// CHECK: fused.map[{{.*}}] : tensor<1024x1024xf32>
// CHECK: fused.map[{{.*}}] : tensor<1024x512xf32>
// CHECK: tensor.empty
!wide = tensor<1024x1024xf32>
!thin = tensor<1024x512xf32>
func.func @past_empty(%x: !thin, %ids: tensor<8192x1xi32>, %rows: tensor<8192x64xf32>,
                      %table: tensor<500x64xf32>) -> (!thin, tensor<500x64xf32>) {
  %0 = stablehlo.dot_general %x, %x, contracting_dims = [1] x [1] : (!thin, !thin) -> !wide
  %1 = "stablehlo.scatter"(%table, %ids, %rows) <{scatter_dimension_numbers = #stablehlo.scatter<
      update_window_dims = [1], inserted_window_dims = [0], scatter_dims_to_operand_dims = [0],
      index_vector_dim = 1>}> ({
  ^bb0(%a: tensor<f32>, %b: tensor<f32>):
    %sum = stablehlo.add %a, %b : tensor<f32>
    stablehlo.return %sum : tensor<f32>
  }) : (tensor<500x64xf32>, tensor<8192x1xi32>, tensor<8192x64xf32>) -> tensor<500x64xf32>
  %2 = stablehlo.dot_general %0, %x, contracting_dims = [1] x [0] : (!wide, !thin) -> !thin
  return %2, %1 : !thin, tensor<500x64xf32>
}
