// RUN: heddle-opt %s --import-triton --canonicalize | FileCheck %s
// RUN: heddle-opt %s --mlir-print-op-generic | heddle-opt --import-triton --canonicalize | FileCheck %s

// CHECK-LABEL: func.func @pointers
// CHECK-SAME: !llvm.ptr<1> {tile.divisibility = 16 : i32, tile.pointee = f16}
// CHECK-SAME: tile.kernel
// CHECK: tile.assume {{.*}}divisibility = array<i64: 8>
// CHECK: tile.addptr {{.*}}scale = 2
// CHECK: tile.load {{.*}}caching = #tile.caching<outer>
// CHECK: tile.load {{.*}}eviction = #tile.eviction<last>
// CHECK: arith.addf {{.*}}fastmath<contract>
// CHECK-COUNT-2: tile.barrier
tt.func public @pointers(%p: !tt.ptr<f16> {tt.divisibility = 16 : i32}) {
  %i = tt.make_range {start = 0 : i32, end = 64 : i32} : tensor<64xi32>
  %j = arith.muli %i, %i {tt.divisibility = dense<8> : tensor<1xi32>} : tensor<64xi32>
  %ps = tt.splat %p : !tt.ptr<f16> -> tensor<64x!tt.ptr<f16>>
  %at = tt.addptr %ps, %j : tensor<64x!tt.ptr<f16>>, tensor<64xi32>
  // Triton 3.6 and 3.9 spell hints and barriers differently.
  %a = tt.load %at cacheModifier = cg : tensor<64x!tt.ptr<f16>>
  %b = tt.load %at {cachePolicy = #tt.cache_policy<cache_modifier = none, eviction_policy = evict_last>} : tensor<64x!tt.ptr<f16>>
  %c = arith.addf %a, %b : tensor<64xf16>
  gpu.barrier
  ttg.barrier local|global_write
  tt.store %at, %c : tensor<64x!tt.ptr<f16>>
  tt.return
}

// CHECK-LABEL: func.func @descriptors
// CHECK-SAME: tile.pointee = f32}, %arg1: i1, %[[ROWS:arg2]]: i32, %[[COLS:arg3]]: i32, %arg4: i64, %arg5: i64,
// CHECK: tile.block {{.*}}[%[[ROWS]], %[[COLS]]]
// CHECK: tile.load
// CHECK: tile.store
tt.func public @descriptors(%old: !tt.tensordesc<tensor<8x16xf32>>, %new: !tt.tensordesc<8x16xf32>, %i: i32) {
  %t = tt.descriptor_load %old[%i, %i] : !tt.tensordesc<tensor<8x16xf32>> -> tensor<8x16xf32>
  tt.descriptor_store %new[%i, %i], %t : !tt.tensordesc<8x16xf32>, tensor<8x16xf32>
  tt.return
}

// CHECK-LABEL: func.func @early_return
// CHECK: scf.if
// CHECK: tile.store {{.*}}tensor<1xi32>
// CHECK-NOT: cf.
tt.func public @early_return(%p: !tt.ptr<i32>, %leave: i1, %x: i32) {
  cf.cond_br %leave, ^out, ^work
^out:
  tt.return
^work:
  tt.store %p, %x : !tt.ptr<i32>
  tt.return
}
