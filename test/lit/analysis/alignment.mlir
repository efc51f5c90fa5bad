// RUN: heddle-opt %s --tile-print-analysis=analysis=alignment --verify-diagnostics -o /dev/null

func.func @runs(%p: !llvm.ptr<1> {tile.divisibility = 16}, %n: i32 {tile.divisibility = 8}, %one: i32) {
  // expected-remark @+1 {{contiguity [64], constancy [1], divisibility [1073741824]}}
  %i = tile.iota : tensor<64xi32>
  // expected-remark @+1 {{contiguity [1], constancy [64], divisibility [8]}}
  %ns = tile.splat %n : tensor<64xi32>
  // expected-remark @+1 {{contiguity [64], constancy [1], divisibility [8]}}
  %sum = arith.addi %ns, %i : tensor<64xi32>
  // expected-remark @+1 {{contiguity [1], constancy [1], divisibility [1]}}
  %backwards = arith.subi %ns, %i : tensor<64xi32>
  // expected-remark @+1 {{contiguity [1], constancy [8], divisibility [1]}}
  %below = arith.cmpi slt, %i, %ns : tensor<64xi32>
  // expected-remark @+1 {{contiguity [1], constancy [1], divisibility [1]}}
  %upto = arith.cmpi sle, %i, %ns : tensor<64xi32>
  // expected-remark @+1 {{contiguity [8], constancy [1], divisibility [8]}}
  %wrapped = arith.remui %sum, %ns : tensor<64xi32>
  // expected-remark @+1 {{contiguity [1], constancy [1], divisibility [1]}}
  %signed = arith.remsi %sum, %ns : tensor<64xi32>
  // expected-remark @+1 {{contiguity [1, 16], constancy [1, 1], divisibility [1, 16]}}
  %rows = tile.reshape %i : (tensor<64xi32>) -> tensor<4x16xi32>
  // expected-remark @+1 {{contiguity [1], constancy [64], divisibility [16]}}
  %ps = tile.splat %p : tensor<64x!llvm.ptr<1>>
  // expected-remark @+1 {{contiguity [1], constancy [64], divisibility [1]}}
  %ones = tile.splat %one : tensor<64xi32>
  // Only the first iteration is aligned.
  // expected-remark @+1 {{contiguity [64], constancy [1], divisibility [1]}}
  %last = scf.for %k = %n to %n step %n iter_args(%at = %sum) -> tensor<64xi32> : i32 {
    // expected-remark @+1 {{contiguity [64], constancy [1], divisibility [2]}}
    %q = tile.addptr %ps, %at {scale = 2 : i32} : (tensor<64x!llvm.ptr<1>>, tensor<64xi32>) -> tensor<64x!llvm.ptr<1>>
    // expected-remark @+1 {{contiguity [64], constancy [1], divisibility [1]}}
    %next = arith.addi %at, %ones : tensor<64xi32>
    scf.yield %next : tensor<64xi32>
  }
  return
}
