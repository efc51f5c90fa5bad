// RUN: heddle-opt %s --tile-fit-dots --tile-assign-layouts --tile-stage-dots --tile-use-tensor-memory \
// RUN:   --canonicalize --tile-allocate-shared 2>/dev/null | FileCheck %s

!operand = tensor<128x128xf16>
!accumulator = tensor<128x128xf32>
!pointers = tensor<128x128x!llvm.ptr<1>>

module attributes {tile.target = "sm_100"} {
  // The loop neither fetches nor stores its accumulator, and the first MMA drops what was there.
  // CHECK-LABEL: @carried
  // CHECK: tile.open_tensor_memory {{.*}}columns = 128
  // CHECK-NOT: tile.tensor_store
  // CHECK: scf.for %[[STEP:.*]] = %[[FIRST:.*]] to
  // CHECK: %[[LATER:.*]] = arith.cmpi ne, %[[STEP]], %[[FIRST]]
  // CHECK: tile.tensor_dot {{.*}}, %[[LATER]] :
  // CHECK-NOT: tile.tensor_load
  // CHECK: }
  // CHECK: tile.commit {{.*}}party<issuer>
  // CHECK: tile.receive
  // CHECK: tile.tensor_load
  // CHECK: tile.close_tensor_memory
  func.func @carried(%in: !llvm.ptr<1>, %steps: i32) {
    %c0 = arith.constant 0 : i32
    %c1 = arith.constant 1 : i32
    %zero = arith.constant dense<0.0> : !accumulator
    %at = tile.splat %in : !pointers
    %x = tile.load %at : (!pointers) -> !operand
    %total = scf.for %i = %c0 to %steps step %c1 iter_args(%sum = %zero) -> !accumulator : i32 {
      %next = tile.dot %x, %x, %sum : (!operand, !operand, !accumulator) -> !accumulator
      scf.yield %next : !accumulator
    }
    tile.store %at, %total : (!pointers, !accumulator) -> ()
    return
  }

  // A computed A goes to tensor memory, and the rescaling takes one turn, after it.
  // CHECK-LABEL: @attention
  // CHECK: tile.open_tensor_memory {{.*}}columns = 256
  // CHECK: scf.for
  // CHECK: tile.tensor_store {{.*}}xf16
  // CHECK: tile.commit {{.*}}party<consumers>
  // CHECK: tile.receive
  // CHECK: tile.tensor_load
  // CHECK-NOT: tile.release
  // CHECK: tile.tensor_store {{.*}}xf32
  // CHECK: tile.release
  // CHECK: tile.drain {{.*}}party<issuer>
  // CHECK: tile.tensor_dot
  func.func @attention(%in: !llvm.ptr<1>, %steps: i32) {
    %c0 = arith.constant 0 : i32
    %c1 = arith.constant 1 : i32
    %zero = arith.constant dense<0.0> : !accumulator
    %at = tile.splat %in : !pointers
    %x = tile.load %at : (!pointers) -> !operand
    %total = scf.for %i = %c0 to %steps step %c1 iter_args(%sum = %zero) -> !accumulator : i32 {
      %s = tile.load %at : (!pointers) -> !accumulator
      %scaled = arith.mulf %sum, %s : !accumulator
      %p = arith.truncf %s : !accumulator to !operand
      %next = tile.dot %p, %x, %scaled : (!operand, !operand, !accumulator) -> !accumulator
      scf.yield %next : !accumulator
    }
    tile.store %at, %total : (!pointers, !accumulator) -> ()
    return
  }
}
