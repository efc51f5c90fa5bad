// RUN: heddle-opt %s --tile-print-analysis=analysis=allocation --verify-diagnostics -o /dev/null

!large = !tile.buffer<tensor<512xf64, #tile.layout<offset = [1, 2, 4, 8, 16, 32, 64, 128, 256]>>>
!small = !tile.buffer<tensor<2xf64, #tile.layout<offset = [1]>>>

// expected-remark @+1 {{8208 bytes in all}}
func.func @live_ranges(%x: tensor<512xf64>, %y: tensor<2xf64>, %n: i32) {
  // Live through the whole loop, since the next iteration reads it again.
  // expected-remark @+1 {{4096 bytes at 0}}
  %outer = tile.alloc : !large
  scf.for %i = %n to %n step %n : i32 {
    %read = tile.shared_load %outer : (!large) -> tensor<512xf64>
    // expected-remark @+1 {{4096 bytes at 4096}}
    %inner = tile.alloc : !large
    tile.shared_store %read, %inner : (tensor<512xf64>, !large) -> ()
  }
  // expected-remark @+1 {{4096 bytes at 0}}
  %later = tile.alloc : !large
  tile.shared_store %x, %later : (tensor<512xf64>, !large) -> ()
  // Sharing would save 16 bytes and cost a barrier.
  // expected-remark @+1 {{16 bytes at 8192}}
  %apart = tile.alloc : !small
  tile.shared_store %y, %apart : (tensor<2xf64>, !small) -> ()
  return
}
