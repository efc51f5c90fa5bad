// RUN: heddle-opt %s --import-triton --tile-measure-accesses --tile-carry-scalars --tile-raise-blocks --canonicalize --cse | FileCheck %s

// CHECK-LABEL: @rows
// CHECK-SAME: (%[[P:[a-z0-9]*]]: {{[^%]*}}, %[[STRIDE:[a-z0-9]*]]: {{[^%]*}}, %[[N:[a-z0-9]*]]:
// CHECK: %[[FIRST:.*]] = arith.muli
// CHECK: scf.for {{.*}} -> (i64)
// CHECK: %[[BASE:.*]] = tile.addptr %[[P]]
// CHECK: %[[BLOCK:.*]] = tile.block %[[BASE]] offsets[%[[FIRST]], %c0_i32] strides[%[[STRIDE]], %c1_i32] moduli[%[[N]], %c0_i32]
// CHECK-SAME: bounds[%c0_i32] [%[[N]]] {bound_dims = array<i32: 1>, dims = array<i32: 0, 1>
// CHECK: tile.store %[[BLOCK]], %{{[a-z0-9_]*}} {run = #tile.run<dim = 1, length = 32, vector = 4>}
tt.func public @rows(%p: !tt.ptr<f16> {tt.divisibility = 16 : i32}, %stride: i32 {tt.divisibility = 16 : i32}, %n: i32 {tt.divisibility = 4 : i32}) {
  %c32 = arith.constant 32 : i32
  %step = arith.constant dense<32> : tensor<32x32xi32>
  %zeros = arith.constant dense<0.0> : tensor<32x32xf16>
  %id = tt.get_program_id x : i32
  %first = arith.muli %id, %c32 : i32
  %i = tt.make_range {start = 0 : i32, end = 32 : i32} : tensor<32xi32>
  %firsts = tt.splat %first : i32 -> tensor<32xi32>
  %ns = tt.splat %n : i32 -> tensor<32xi32>
  %strides = tt.splat %stride : i32 -> tensor<32xi32>
  %r = arith.addi %firsts, %i : tensor<32xi32>
  %wrapped = arith.remsi %r, %ns : tensor<32xi32>
  %starts = arith.muli %wrapped, %strides : tensor<32xi32>
  %column = tt.expand_dims %starts {axis = 1 : i32} : tensor<32xi32> -> tensor<32x1xi32>
  %row = tt.expand_dims %i {axis = 0 : i32} : tensor<32xi32> -> tensor<1x32xi32>
  %down = tt.broadcast %column : tensor<32x1xi32> -> tensor<32x32xi32>
  %across = tt.broadcast %row : tensor<1x32xi32> -> tensor<32x32xi32>
  %offsets = arith.addi %down, %across : tensor<32x32xi32>
  %limit = tt.splat %n : i32 -> tensor<32x32xi32>
  %mask = arith.cmpi slt, %across, %limit : tensor<32x32xi32>
  %ps = tt.splat %p : !tt.ptr<f16> -> tensor<32x32x!tt.ptr<f16>>
  %start = tt.addptr %ps, %offsets : tensor<32x32x!tt.ptr<f16>>, tensor<32x32xi32>
  %end = scf.for %k = %c32 to %n step %c32 iter_args(%at = %start) -> tensor<32x32x!tt.ptr<f16>> : i32 {
    tt.store %at, %zeros, %mask : tensor<32x32x!tt.ptr<f16>>
    %next = tt.addptr %at, %step : tensor<32x32x!tt.ptr<f16>>, tensor<32x32xi32>
    scf.yield %next : tensor<32x32x!tt.ptr<f16>>
  }
  tt.return
}

// CHECK-LABEL: @not_affine
// CHECK-NOT: tile.block
// CHECK: tile.store {{.*}}vector = 1
tt.func public @not_affine(%p: !tt.ptr<i32> {tt.divisibility = 16 : i32}) {
  %i = tt.make_range {start = 0 : i32, end = 32 : i32} : tensor<32xi32>
  %squares = arith.muli %i, %i : tensor<32xi32>
  %ps = tt.splat %p : !tt.ptr<i32> -> tensor<32x!tt.ptr<i32>>
  %at = tt.addptr %ps, %squares : tensor<32x!tt.ptr<i32>>, tensor<32xi32>
  tt.store %at, %i : tensor<32x!tt.ptr<i32>>
  tt.return
}
