// RUN: heddle-opt %s --tile-fit-dots --split-input-file 2>/dev/null | FileCheck %s

module attributes {tile.target = "sm_80"} {
  // CHECK-LABEL: @cast_and_pad
  // CHECK-DAG: arith.extf {{.*}} tensor<16x8xf8E5M2> to tensor<16x8xf16>
  // CHECK-DAG: arith.extf {{.*}} tensor<16x4xbf16> to tensor<16x4xf32>
  // CHECK: tile.dot {{.*}}engine<warp>{{.*}}(tensor<16x16xf16>, tensor<16x4xf16>, tensor<16x4xf32>)
  // CHECK: arith.truncf
  func.func @cast_and_pad(%a: tensor<16x8xf8E5M2>, %b: tensor<8x4xf16>, %c: tensor<16x4xbf16>) -> tensor<16x4xbf16> {
    %d = tile.dot %a, %b, %c : (tensor<16x8xf8E5M2>, tensor<8x4xf16>, tensor<16x4xbf16>) -> tensor<16x4xbf16>
    return %d : tensor<16x4xbf16>
  }
}

// -----

!square = tensor<64x64xf32>
// CHECK-LABEL: @engines
// CHECK: engine<scalar>
// CHECK: engine<group>
// CHECK: engine<warp>
func.func @engines(%a: !square) -> !square {
  %ieee = tile.dot %a, %a, %a : (!square, !square, !square) -> !square
  %fast = tile.dot %a, %a, %ieee {tf32} : (!square, !square, !square) -> !square
  %asked = tile.dot %a, %a, %fast {tf32, engine = #tile.engine<warp>} : (!square, !square, !square) -> !square
  return %asked : !square
}
