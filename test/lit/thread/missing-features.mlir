// RUN: heddle-opt %s --split-input-file --verify-diagnostics --amd-lower-tiles

// Each op that needs a family of instructions is refused before the emitter is asked for it.
#word = #tile.layout<offset = [1]>
module attributes {tile.target = "gfx942"} {
  func.func @channel() attributes {tile.kernel} {
    %c = tile.alloc {offset = 0 : i64} : !tile.buffer<tensor<2xi64, #word>>
    // expected-error @below {{needs mbarriers, which gfx942 does not have}}
    %i = "tile.reserve"(%c) : (!tile.buffer<tensor<2xi64, #word>>) -> i32
    return
  }
}

// -----

module attributes {tile.target = "gfx942"} {
  func.func @kernel() attributes {tile.kernel} {
    // expected-error @below {{needs TMA, which gfx942 does not have}}
    "tile.tma_wait"() : () -> ()
    return
  }
}

// -----

module attributes {tile.target = "gfx942"} {
  func.func @kernel() attributes {tile.kernel} {
    // expected-error @below {{needs clusters, which gfx942 does not have}}
    tile.cluster_barrier
    return
  }
}

// -----

module attributes {tile.target = "gfx942"} {
  func.func @kernel() attributes {tile.kernel} {
    // expected-error @below {{needs specialised warps, which gfx942 does not have}}
    tile.take_turn
    return
  }
}

// -----

module attributes {tile.target = "gfx942"} {
  func.func @kernel() attributes {tile.kernel} {
    // expected-error @below {{needs warpgroup MMAs, which gfx942 does not have}}
    "tile.await_dots"() {pending = 0 : i32} : () -> ()
    return
  }
}

// -----

module attributes {tile.target = "sm_80"} {
  // expected-error @below {{is for sm_80, and this pass is another vendor's}}
  func.func @kernel() attributes {tile.kernel} {
    return
  }
}
