// DEFINE: %{passes} = --tile-fit-dots --tile-assign-layouts --tile-stage-dots --canonicalize --tile-use-tma --canonicalize --cse
// DEFINE: %{tma} = heddle-opt %s %{passes}
// RUN: %{tma} | FileCheck %s --check-prefix=TMA
// RUN: %{tma} --tile-specialize-warps --tile-overlap-dots --canonicalize | FileCheck %s --check-prefix=ROLES
// RUN: %{tma} --tile-specialize-warps --tile-persist-blocks --canonicalize | FileCheck %s --check-prefix=PERSIST
// RUN: sed 's/vector = 8/vector = 1/; s/{tile.kernel}/{tile.kernel, tile.num_warps = 16 : i32}/' %s | heddle-opt %{passes} --tile-expand-schedules | FileCheck %s --check-prefix=ALONE

!pointer = !llvm.ptr<1>
!operand = tensor<128x128xf16>
!accumulator = tensor<128x128xf32>
#run = #tile.run<dim = 1, length = 128, vector = 8>

// A stage is filled and read in one place, until a schedule parts the two.
// TMA-LABEL: func.func @square_bulk
// TMA: tile.open_channel %[[CHANNEL:[0-9]+]]
// TMA: tile.barrier
// TMA-NEXT: tile.producer
// TMA: scf.for
// TMA: tile.window {{.*}}box = array<i64: 64, 128, 1, 1>, dims = array<i32: 1, 0, -1, -1>
// TMA-NEXT: tile.reserve %[[CHANNEL]]
// TMA: tile.tma_load
// TMA-NEXT: tile.commit %[[CHANNEL]]
// TMA-NEXT: tile.receive %[[CHANNEL]]
// TMA: tile.dot_wait
// TMA-NEXT: tile.release %[[CHANNEL]]
// TMA: func.func @square({{.*}}plan.fallback
// TMA: tile.load

// The map holds only the stride, and an unaligned one takes the general kernel.
// TMA-LABEL: plan.func
// TMA-SAME: (%[[ARRAY:[a-z0-9]*]]: {{.*}}, %[[N:.*]]: i32)
// TMA: arith.andi %{{.*}}, %c15_i64
// TMA: scf.if
// TMA: %[[MAP:.*]] = plan.tensor_map %[[ARRAY]] extents(%c1073741824_i64, {{.*}} box [64, 128, 1, 1] element 2 swizzle 128
// TMA-NEXT: plan.launch @square_bulk({{.*}}%[[MAP]])
// TMA-NEXT: else
// TMA: plan.note {{.*}}multiples of 16 bytes
// TMA: plan.launch @square(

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
  %zero = arith.constant dense<0.0> : !accumulator
  %id = tile.program_id 0
  %row = arith.muli %id, %c128 : i32
  %total = scf.for %k = %c0 to %n step %c128 iter_args(%sum = %zero) -> !accumulator : i32 {
    %block = tile.block %p offsets[%row, %k] strides[%n, %c1] moduli[%c0, %c0] starts[%c0] bounds[%k] [%n]
        {dims = array<i32: 0, 1>, terms = array<i32: 0, 0>, bound_dims = array<i32: 1>, predicates = array<i32: 2>}
        : (!pointer, i32, i32, i32, i32, i32, i32, i32, i32, i32) -> !tile.block<!operand>
    %a = tile.load %block {run = #run} : (!tile.block<!operand>) -> !operand
    %next = tile.dot %a, %a, %sum : (!operand, !operand, !accumulator) -> !accumulator
    scf.yield %next : !accumulator
  }
  %ps = tile.splat %p : tensor<128x128x!llvm.ptr<1>>
  tile.store %ps, %total : (tensor<128x128x!llvm.ptr<1>>, !accumulator) -> ()
  return
}

plan.func "square"(%p: !pointer, %n: i32) {
  %one = arith.constant 1 : i64
  %rows = arith.extsi %n : i32 to i64
  plan.launch @square(%p, %n) grid(%rows, %one, %one) : !pointer, i32
}
