// DEFINE: %{passes} = --tile-fit-dots --tile-assign-layouts --tile-stage-dots --canonicalize --tile-use-tma --canonicalize --cse
// DEFINE: %{bulk} = heddle-opt %s %{passes}
// RUN: %{bulk} | FileCheck %s --check-prefix=BULK
// RUN: %{bulk} --tile-specialize-warps --tile-overlap-dots --canonicalize | FileCheck %s --check-prefix=ROLES
// RUN: %{bulk} --tile-specialize-warps --tile-persist-blocks --canonicalize | FileCheck %s --check-prefix=PERSIST
// RUN: sed 's/vector = 8/vector = 1/; s/{tile.kernel}/{tile.kernel, tile.num_warps = 16 : i32}/' %s | heddle-opt %{passes} --tile-expand-schedules | FileCheck %s --check-prefix=ALONE

!pointer = !llvm.ptr<1>
!operand = tensor<128x128xf16>
!sum = tensor<128x128xf32>
#run = #tile.run<dim = 1, length = 128, vector = 8>

// A stage is filled and read in one place, until a schedule parts the two.
// BULK-LABEL: func.func @square_bulk
// BULK: tile.open_channel %[[CHANNEL:[0-9]+]]
// BULK: tile.barrier
// BULK-NEXT: tile.producer
// BULK: scf.for
// BULK: tile.window {{.*}}box = array<i64: 64, 128, 1, 1>, dims = array<i32: 1, 0, -1, -1>
// BULK-NEXT: tile.reserve %[[CHANNEL]]
// BULK: tile.tma_load
// BULK-NEXT: tile.commit %[[CHANNEL]]
// BULK-NEXT: tile.receive %[[CHANNEL]]
// BULK: tile.dot_wait
// BULK-NEXT: tile.release %[[CHANNEL]]
// BULK: func.func @square({{.*}}plan.fallback
// BULK: tile.load

// The map holds only the stride, and an unaligned one takes the general kernel.
// BULK-LABEL: plan.func
// BULK-SAME: (%[[ARRAY:[a-z0-9]*]]: {{.*}}, %[[N:.*]]: i32)
// BULK: arith.andi %{{.*}}, %c15_i64
// BULK: scf.if
// BULK: %[[MAP:.*]] = plan.tensor_map %[[ARRAY]] extents(%c1073741824_i64, {{.*}} box [64, 128, 1, 1] element 2 swizzle 128
// BULK-NEXT: plan.launch @square_bulk({{.*}}%[[MAP]])
// BULK-NEXT: else
// BULK: plan.note {{.*}}multiples of 16 bytes
// BULK: plan.launch @square(

// ROLES-LABEL: func.func @square_bulk
// ROLES: tile.producer
// ROLES: scf.for
// ROLES-NOT: tile.dot
// ROLES: tile.tma_load
// ROLES: scf.for {{.*}}, %[[PREVIOUS:[a-z0-9]*]] = %c-1_i32
// ROLES-NOT: tile.tma_load
// ROLES: tile.dot_wait {{.*}}pending = 1
// ROLES-NEXT: tile.release %{{.*}}, %[[PREVIOUS]]
// ROLES: tile.dot_wait {{.*}}pending = 0
// ROLES-NEXT: tile.release

// PERSIST-LABEL: func.func @square_bulk
// PERSIST: tile.open_channel {{.*}}paired
// PERSIST: tile.cluster_barrier
// PERSIST-NEXT: tile.producer
// PERSIST-COUNT-2: scf.for
// PERSIST: tile.tma_load {{.*}}, i1) -> ()
// PERSIST: tile.cluster_barrier
// PERSIST-NEXT: return
// PERSIST: plan.multiprocessors

// ALONE-LABEL: func.func @square_bulk
// ALONE-COUNT-2: tile.tma_load
// ALONE: scf.for
// ALONE: scf.if
// ALONE: tile.tma_load
// ALONE: tile.receive
func.func @square(%p: !pointer, %n: i32) attributes {tile.kernel} {
  %c0 = arith.constant 0 : i32
  %c1 = arith.constant 1 : i32
  %c128 = arith.constant 128 : i32
  %zero = arith.constant dense<0.0> : !sum
  %id = tile.program_id 0
  %row = arith.muli %id, %c128 : i32
  %total = scf.for %k = %c0 to %n step %c128 iter_args(%sum = %zero) -> !sum : i32 {
    %block = tile.block %p offsets[%row, %k] strides[%n, %c1] moduli[%c0, %c0] starts[%c0] bounds[%k] [%n]
        {dims = array<i32: 0, 1>, terms = array<i32: 0, 0>, bound_dims = array<i32: 1>, predicates = array<i32: 2>}
        : (!pointer, i32, i32, i32, i32, i32, i32, i32, i32, i32) -> !tile.block<!operand>
    %a = tile.load %block {run = #run} : (!tile.block<!operand>) -> !operand
    %next = tile.dot %a, %a, %sum : (!operand, !operand, !sum) -> !sum
    scf.yield %next : !sum
  }
  %ps = tile.splat %p : tensor<128x128x!llvm.ptr<1>>
  tile.store %ps, %total : (tensor<128x128x!llvm.ptr<1>>, !sum) -> ()
  return
}

plan.func "square"(%p: !pointer, %n: i32) {
  %one = arith.constant 1 : i64
  %rows = arith.extsi %n : i32 to i64
  plan.launch @square(%p, %n) grid(%rows, %one, %one) : !pointer, i32
}
