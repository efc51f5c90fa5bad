// The parts of a split were a product, with the strategy of the reduction that they came from.
// case: {"version": 1, "target": "gfx1100", "disable": [], "sms": 132, "strategy": {}, "donated": ["%v24"], "tf32": false, "assembles": false, "launches": [{"arguments": {"%v10": [33, 16], "%v24": [2, 64]}}]}
func.func public @main(%v10: tensor<33x16xf32>, %v24: tensor<2x64xbf16> {jax.buffer_donor = true}) -> (tensor<64x8xf32>) {
  %v9 = "stablehlo.constant"() {value = dense<1.0> : tensor<33xf32>} : () -> (tensor<33xf32>)
  %v11 = "stablehlo.dot_general"(%v9, %v10) {dot_dimension_numbers = #stablehlo.dot<lhs_batching_dimensions = [], rhs_batching_dimensions = [], lhs_contracting_dimensions = [0], rhs_contracting_dimensions = [0]>} : (tensor<33xf32>, tensor<33x16xf32>) -> (tensor<16xf32>)
  %v12 = "stablehlo.reshape"(%v11) : (tensor<16xf32>) -> (tensor<8x2xf32>)
  %v18 = "stablehlo.convert"(%v12) : (tensor<8x2xf32>) -> (tensor<8x2xi32>)
  %v22 = "stablehlo.convert"(%v18) : (tensor<8x2xi32>) -> (tensor<8x2xf32>)
  %v23 = "stablehlo.convert"(%v22) : (tensor<8x2xf32>) -> (tensor<8x2xbf16>)
  %v25 = "stablehlo.dot_general"(%v24, %v23) {dot_dimension_numbers = #stablehlo.dot<lhs_batching_dimensions = [], rhs_batching_dimensions = [], lhs_contracting_dimensions = [0], rhs_contracting_dimensions = [1]>, fused.strategy = {depth = 16, splits = 2}} : (tensor<2x64xbf16>, tensor<8x2xbf16>) -> (tensor<64x8xf32>)
  "func.return"(%v25) : (tensor<64x8xf32>) -> ()
}
