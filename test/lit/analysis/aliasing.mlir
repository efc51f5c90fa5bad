// RUN: heddle-opt %s --tile-print-analysis=analysis=aliasing --verify-diagnostics -o /dev/null

!pointers = tensor<1x!llvm.ptr<1>>
!tile = tensor<2xf32, #tile.layout<offset = [1]>>

func.func @origins(%a: !llvm.ptr<1>, %b: !llvm.ptr<1>, %n: i32) {
  %as = tile.splat %a : !pointers
  %bs = tile.splat %b : !pointers
  // expected-remark @+1 {{touches %arg0}}
  %loaded = tile.load %as : (!pointers) -> !pointers
  // expected-remark @+1 {{touches anything}}
  %x = tile.load %loaded : (!pointers) -> tensor<1xf32>
  %last = scf.for %i = %n to %n step %n iter_args(%p = %as) -> !pointers : i32 {
    // expected-remark @+1 {{touches %arg0 %arg1}}
    tile.store %p, %x : (!pointers, tensor<1xf32>) -> ()
    scf.yield %bs : !pointers
  }
  return
}

func.func @buffers(%n: i32) {
  %ring = tile.alloc : !tile.buffer<!tile, stages = 2>
  // expected-remark @+1 {{touches %0}}
  %stage = tile.stage %ring, %n : (!tile.buffer<!tile, stages = 2>, i32) -> !tile.buffer<!tile>
  // expected-remark @+1 {{touches %0}}
  %x = tile.shared_load %stage : (!tile.buffer<!tile>) -> tensor<2xf32>
  return
}
