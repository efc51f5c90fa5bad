// RUN: heddle-opt %s --nvidia-lower-tiles | FileCheck %s

#one = #tile.layout<lane = [1, 2, 4, 8, 16], warp = [32, 64]>
#two = #tile.layout<register = [128], lane = [1, 2, 4, 8, 16], warp = [32, 64]>

// A thread's lone f16 cannot be an accumulator, and shares no register with one.
// CHECK: "wgmma.wait_group.sync.aligned 0;", "=r,0,h,~{memory}"
func.func @lone_half(%x: f16) attributes {tile.kernel} {
  %a = tile.splat %x : tensor<128xf16, #one>
  %b = tile.splat %x : tensor<256xf16, #two>
  %r:2 = "tile.await_dots"(%a, %b) {pending = 0 : i32} : (tensor<128xf16, #one>, tensor<256xf16, #two>) -> (tensor<128xf16, #one>, tensor<256xf16, #two>)
  return
}
