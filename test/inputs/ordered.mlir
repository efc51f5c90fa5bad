// A tile kernel whose combiner composes the maps x -> a * x + b, so it must not be swapped.
!tile = tensor<1024xi32>
!pointers = tensor<1024x!llvm.ptr<1>>

func.func @compose(%p: !llvm.ptr<1> {tile.divisibility = 16, tile.pointee = i32}) attributes {tile.kernel} {
  %i = tile.iota : !tile
  %ps = tile.splat %p : !pointers
  %at = tile.addptr %ps, %i {scale = 4 : i32} : (!pointers, !tile) -> !pointers
  %a = tile.load %at : (!pointers) -> !tile
  %all:2 = tile.reduce %a, %i {axis = 0 : i32} : (!tile, !tile) -> (tensor<1xi32>, tensor<1xi32>) {
  ^bb0(%a1: i32, %b1: i32, %a2: i32, %b2: i32):
    %a3 = arith.muli %a1, %a2 : i32
    %scaled = arith.muli %b1, %a2 : i32
    %b3 = arith.addi %scaled, %b2 : i32
    tile.yield %a3, %b3 : i32, i32
  }
  %first = tile.splat %p : tensor<1x!llvm.ptr<1>>
  tile.store %first, %all#1 : (tensor<1x!llvm.ptr<1>>, tensor<1xi32>) -> ()
  return
}
