// RUN: heddle-opt %s --tile-allocate-shared --split-input-file --verify-diagnostics

func.func @two_lanes_for_one_bit() {
  // expected-error @+1 {{must be tile of}}
  %i = tile.iota : tensor<2xi32, #tile.layout<lane = [1, 1]>>
  return
}

// -----

// expected-error @+1 {{a buffer's layout must map offsets to elements one to one}}
!buffer = !tile.buffer<tensor<4xf32, #tile.layout<offset = [1, 1]>>>

// -----

// expected-error @+1 {{the number of warps must be a power of two up to 32, not 3}}
module attributes {tile.num_warps = 3} {}

// -----

// expected-error @+1 {{the kernel needs 400000 bytes of shared memory, but sm_90a has 232448}}
func.func @too_large() {
  // expected-note @+1 {{the largest buffer}}
  %ring = tile.alloc : !tile.buffer<tensor<2xf64, #tile.layout<offset = [1]>>, stages = 25000>
  return
}
