// RUN: heddle-opt %s --tile-print-analysis=analysis=ranges --verify-diagnostics -o /dev/null

func.func @ranges(%n: i32) {
  // expected-remark @+1 {{signed [0, 63], unsigned [0, 63]}}
  %i = tile.iota : tensor<64xi32>
  // expected-remark @+1 {{signed [8, 8]}}
  %eight = arith.constant 8 : i32
  // expected-remark @+1 {{signed [8, 8]}}
  %eights = tile.splat %eight : tensor<64xi32>
  // expected-remark @+1 {{signed [-8, 55], unsigned [0, 4294967295]}}
  %less = arith.subi %i, %eights : tensor<64xi32>
  scf.for %k = %eight to %n step %eight : i32 {
    // expected-remark @+1 {{signed [1, 268435455]}}
    %iteration = arith.divsi %k, %eight : i32
  }
  return
}
