// A warp that holds copies loaded a donated element after another had overwritten it.
// case: {"version": 1, "target": "gfx1201", "disable": [], "sms": 132, "strategy": {"rows": 64, "columns": 32, "depth": 32, "warps": 2}, "donated": ["%v6"], "tf32": false, "assembles": false, "launches": [{"arguments": {"%v0": [6, 6], "%v6": [6, 6]}}]}
func.func public @main(%v0: tensor<6x6xf32>, %v6: tensor<6x6xf32> {jax.buffer_donor = true}) -> (tensor<6x6xf32>) attributes {fused.strategy = {rows = 64, columns = 32, depth = 32, warps = 2}} {
  %v7 = "stablehlo.maximum"(%v0, %v6) : (tensor<6x6xf32>, tensor<6x6xf32>) -> (tensor<6x6xf32>)
  "func.return"(%v7) : (tensor<6x6xf32>) -> ()
}
