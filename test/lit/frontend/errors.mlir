// RUN: heddle-opt %s --import-triton --split-input-file --verify-diagnostics

tt.func public @odd_extent() {
  // expected-error @+1 {{a tile's extents must be powers of two}}
  %i = tt.make_range {start = 0 : i32, end = 48 : i32} : tensor<48xi32>
  tt.return
}

// -----

tt.func public @wrong_range() {
  // expected-error @+1 {{does not agree with its types}}
  %i = tt.make_range {start = 0 : i32, end = 32 : i32} : tensor<64xi32>
  tt.return
}

// -----

tt.func public @too_few_registers(%x: i32) {
  // expected-error @+1 {{has constraints for 1 output registers, but its types and its pack make 2}}
  %y = tt.elementwise_inline_asm "" {constraints = "=r,r", packed_element = 2 : i32, pure = true} %x : i32 -> i32
  tt.return
}

// -----

tt.func public @input_before_output(%x: i32) {
  // expected-error @+1 {{needs constraints for its outputs, then its inputs}}
  %y = tt.elementwise_inline_asm "" {constraints = "r,=r", packed_element = 1 : i32, pure = true} %x : i32 -> i32
  tt.return
}

// -----

tt.func public @six_bit_floats(%x: i8, %y: f32) {
  %a = tt.splat %x : i8 -> tensor<32x32xi8>
  %c = tt.splat %y : f32 -> tensor<32x32xf32>
  // expected-error @+1 {{cannot take e2m3 from a tile of 'i8'}}
  %d = tt.dot_scaled %a, %a, %c lhs = e2m3 rhs = e2m3 {fastMath = false} : tensor<32x32xi8> * tensor<32x32xi8> -> tensor<32x32xf32>
  tt.return
}

// -----

// expected-error @+1 {{is recursive}}
tt.func public @recursive() {
  tt.call @recursive() : () -> ()
  tt.return
}

// -----

tt.func public @wrong_product(%x: f16, %y: f32) {
  %a = tt.splat %x : f16 -> tensor<16x32xf16>
  %c = tt.splat %y : f32 -> tensor<16x16xf32>
  // expected-error @+1 {{needs the shapes MxK, KxN and MxN}}
  %d = tt.dot %a, %a, %c : tensor<16x32xf16> * tensor<16x32xf16> -> tensor<16x16xf32>
  tt.return
}

// -----

// expected-error @+1 {{block pointers must be rewritten first}}
tt.func public @block_pointer(%p: !tt.ptr<tensor<8xf32>>) {
  tt.return
}
