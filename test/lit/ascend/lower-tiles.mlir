// RUN: heddle-opt %s --tile-raise-blocks --canonicalize --ascend-lower-tiles --cse | FileCheck %s

!pointers = tensor<256x!llvm.ptr<1>>

module attributes {tile.target = "ascend910b"} {

// A mask becomes the size of a copy, and the fill its padding.
// CHECK-LABEL: func.func @negate
// CHECK-SAME: ffts_base_address{{.*}} %[[X:arg3]]: memref<?xf32>
// CHECK: %[[VIEW:.*]] = memref.reinterpret_cast %[[X]] {{.*}} sizes: [%[[SIZE:.*]]], strides: [1]
// CHECK: hivm.hir.load ins(%[[VIEW]] {{.*}} pad_mode = <PadValue>
// CHECK: %[[Y:.*]] = hivm.hir.vmul
// CHECK: tensor.extract_slice %[[Y]][0] [%[[SIZE]]]
// CHECK: hivm.hir.store
func.func @negate(%p: !llvm.ptr<1>, %n: i32) attributes {tile.kernel} {
  %i = tile.iota : tensor<256xi32>
  %ns = tile.splat %n : tensor<256xi32>
  %inside = arith.cmpi slt, %i, %ns : tensor<256xi32>
  %ps = tile.splat %p : !pointers
  %at = tile.addptr %ps, %i {scale = 4 : i32} : (!pointers, tensor<256xi32>) -> !pointers
  %x = tile.load %at if %inside : (!pointers, tensor<256xi1>) -> tensor<256xf32>
  %y = arith.negf %x : tensor<256xf32>
  tile.store %at, %y if %inside : (!pointers, tensor<256xf32>, tensor<256xi1>) -> ()
  return
}

}
