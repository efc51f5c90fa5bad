// RUN: heddle-opt %s --import-tensors --tensor-pipeline 2>/dev/null | FileCheck %s

// The sizes are known to be equal, so a kernel takes one. Only the first variant is compiled early.
// CHECK: func.func @[[ALIGNED:.*]](%arg0: i32 {tile.divisibility = 4 : i32}, %arg1: !llvm.ptr<1> {tile.divisibility = 16 : i32}, %arg2: !llvm.ptr<1> {{[{][^}]*[}]}}, %arg3: !llvm.ptr<1> {{[{][^}]*[}]}}) attributes {tile.generated, tile.kernel
// CHECK: func.func @[[NARROW:.*]](%arg0: i32, {{.*}}plan.fallback
// CHECK: func.func @[[WIDE:.*]](%arg0: i64, {{.*}}plan.fallback
// CHECK: plan.func "main"
// CHECK: plan.require
// CHECK: plan.result 0
// CHECK: scf.if
// CHECK: plan.launch @[[ALIGNED]]
// CHECK: else
// CHECK: scf.if
// CHECK: plan.launch @[[NARROW]]
// CHECK: else
// CHECK: plan.launch @[[WIDE]]
// CHECK-NOT: plan.copy
func.func @main(%x: tensor<?xf32>, %y: tensor<?xf32>) -> tensor<?xf32> {
  %0 = arith.addf %x, %y : tensor<?xf32>
  return %0 : tensor<?xf32>
}
