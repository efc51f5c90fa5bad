// <source>:2:24: warning: the donation of argument 0 is not used: it has no result of its size, or is still read elsewhere while that result is written; do not donate it, or finish with it before making the result
// <source>:11:10: error: 'tile.broadcast' op result #0 must be tile of signless integer or floating-point or pointer, with extents that are powers of two, but got 'tensor<64x32xi32, #tile.layout<lane = [1, 2, 4, 8, 16]>>'
// note: this is a bug in Heddle; please report it with the reproducer in /tmp/heddle-bug-81079a
// case: {"version": 1, "target": "sm_100", "disable": [], "sms": 132, "strategy": {"rows": 64, "columns": 32, "depth": 32, "warps": 1}, "donated": ["%v0"], "tf32": false, "assembles": false, "launches": [{"arguments": {"%v0": [24], "%v13": [4, 5], "%v17": [5, 1]}}]}
func.func public @main(%v0: tensor<24xi32> {jax.buffer_donor = true}, %v13: tensor<4x5xi32>, %v17: tensor<5x1xi32>) -> (tensor<23xi32>) attributes {fused.strategy = {rows = 64, columns = 32, depth = 32, warps = 1}} {
  %v6 = "stablehlo.constant"() {value = dense<1> : tensor<i32>} : () -> (tensor<i32>)
  %v7 = "stablehlo.pad"(%v0, %v6) {edge_padding_high = array<i64: -1>, edge_padding_low = array<i64: 0>, interior_padding = array<i64: 0>} : (tensor<24xi32>, tensor<i32>) -> (tensor<23xi32>)
  %v8 = "stablehlo.constant"() {value = dense<0> : tensor<i32>} : () -> (tensor<i32>)
  %v12 = "stablehlo.reduce_window"(%v7, %v8) ({
  ^bb0(%v9: tensor<i32>, %v10: tensor<i32>):
    %v11 = "stablehlo.add"(%v9, %v10) : (tensor<i32>, tensor<i32>) -> (tensor<i32>)
    "stablehlo.return"(%v11) : (tensor<i32>) -> ()
  }) {padding = dense<[[22, 0]]> : tensor<1x2xi64>, window_dilations = array<i64: 1>, window_dimensions = array<i64: 23>, window_strides = array<i64: 1>} : (tensor<23xi32>, tensor<i32>) -> (tensor<23xi32>)
  %v21 = "stablehlo.scatter"(%v12, %v17, %v13) ({
  ^bb0(%v14: tensor<i32>, %v15: tensor<i32>):
    %v16 = "stablehlo.add"(%v14, %v15) : (tensor<i32>, tensor<i32>) -> (tensor<i32>)
    "stablehlo.return"(%v16) : (tensor<i32>) -> ()
  }) {scatter_dimension_numbers = #stablehlo.scatter<update_window_dims = [0], inserted_window_dims = [], scatter_dims_to_operand_dims = [0], index_vector_dim = 1>} : (tensor<23xi32>, tensor<5x1xi32>, tensor<4x5xi32>) -> (tensor<23xi32>)
  "func.return"(%v21) : (tensor<23xi32>) -> ()
}
