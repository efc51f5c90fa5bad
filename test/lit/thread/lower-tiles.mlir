// RUN: heddle-opt %s --tile-pipeline --nvidia-lower-tiles | FileCheck %s

// A thread has two vectors, one base and a constant between them.
// CHECK: gpu.func @copy
// CHECK-SAME: known_block_size = array<i32: 128, 1, 1>
// CHECK: "ld.global.v4.b32 {$0, $1, $2, $3}, [$4];", {{.*}} %[[BASE:[0-9]*]] :
// CHECK: "ld.global.v4.b32 {$0, $1, $2, $3}, [$4+2048];", {{.*}} %[[BASE]] :
// CHECK-NOT: gpu.barrier
// CHECK-COUNT-2: st.global.v4.b32
func.func @copy(%p: !llvm.ptr<1> {tile.divisibility = 16}) attributes {tile.kernel} {
  %i = tile.iota : tensor<1024xi32>
  %ps = tile.splat %p : tensor<1024x!llvm.ptr<1>>
  %at = tile.addptr %ps, %i {scale = 4 : i32} : (tensor<1024x!llvm.ptr<1>>, tensor<1024xi32>) -> tensor<1024x!llvm.ptr<1>>
  %x = tile.load %at : (tensor<1024x!llvm.ptr<1>>) -> tensor<1024xf32>
  %y = arith.negf %x : tensor<1024xf32>
  tile.store %at, %y : (tensor<1024x!llvm.ptr<1>>, tensor<1024xf32>) -> ()
  return
}
