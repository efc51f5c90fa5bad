// RUN: heddle-opt %s --import-tensors --tensor-pipeline | FileCheck %s

// Equal routines are one kernel. The first works on a copy of the argument, and the second in place.
// CHECK: func.func @[[SOLVE:triangular_solve.*]](%{{.*}}: !llvm.ptr<1>, %{{.*}}: !llvm.ptr<1>)
// CHECK-NOT: func.func
// CHECK: plan.func "main"
// CHECK: %[[RESULT:.*]] = plan.result 0
// CHECK: plan.copy
// CHECK-NOT: plan.copy
// CHECK-COUNT-2: plan.launch @[[SOLVE]]({{.*}}, %[[RESULT]])
// CHECK-NOT: plan.copy
!a = tensor<3x8x8xf32>
func.func @main(%a: !a, %b: !a) -> !a {
  %0 = "stablehlo.triangular_solve"(%a, %b) {left_side = true, lower = true, unit_diagonal = false,
    transpose_a = #stablehlo<transpose NO_TRANSPOSE>} : (!a, !a) -> !a
  %1 = "stablehlo.triangular_solve"(%a, %0) {left_side = true, lower = true, unit_diagonal = false,
    transpose_a = #stablehlo<transpose NO_TRANSPOSE>} : (!a, !a) -> !a
  return %1 : !a
}
