// wrong answer
// 1 of 256 elements of in5 differ, first (208,): 35.0, not 19.0
// case: {"version": 1, "target": "sm_100", "disable": [], "sms": 132, "warps": 4, "stages": 3, "aligned": ["%v2", "%v6", "%v39", "%v60"], "assembles": false, "launches": [{"grid": [1, 1], "arguments": {"%v2": ["in0", 0], "%v6": 208, "%v39": ["in5", 0], "%v60": ["in5", 0]}}]}
tt.func public @main(%v2: !tt.ptr<f32> {tt.divisibility = 16 : i32}, %v6: i32 {tt.divisibility = 16 : i32}, %v39: !tt.ptr<f32> {tt.divisibility = 16 : i32}, %v60: !tt.ptr<f32> {tt.divisibility = 16 : i32}) {
  %v32 = "tt.splat"(%v2) : (!tt.ptr<f32>) -> (tensor<16x16x!tt.ptr<f32>>)
  %v38 = "tt.load"(%v32) {operandSegmentSizes = array<i32: 1, 0, 0>} : (tensor<16x16x!tt.ptr<f32>>) -> (tensor<16x16xf32>)
  %v46 = "tt.make_range"() {end = 16 : i32, start = 0 : i32} : () -> (tensor<16xi32>)
  %v47 = "tt.expand_dims"(%v46) {axis = 1 : i32} : (tensor<16xi32>) -> (tensor<16x1xi32>)
  %v50 = "tt.splat"(%v39) : (!tt.ptr<f32>) -> (tensor<16x1x!tt.ptr<f32>>)
  %v51 = "tt.addptr"(%v50, %v47) : (tensor<16x1x!tt.ptr<f32>>, tensor<16x1xi32>) -> (tensor<16x1x!tt.ptr<f32>>)
  %v52 = "tt.make_range"() {end = 16 : i32, start = 0 : i32} : () -> (tensor<16xi32>)
  %v53 = "tt.expand_dims"(%v52) {axis = 0 : i32} : (tensor<16xi32>) -> (tensor<1x16xi32>)
  %v54 = "arith.constant"() {value = dense<16> : tensor<1x16xi32>} : () -> (tensor<1x16xi32>)
  %v55 = "arith.muli"(%v53, %v54) : (tensor<1x16xi32>, tensor<1x16xi32>) -> (tensor<1x16xi32>)
  %v56 = "tt.broadcast"(%v51) : (tensor<16x1x!tt.ptr<f32>>) -> (tensor<16x16x!tt.ptr<f32>>)
  %v57 = "tt.broadcast"(%v55) : (tensor<1x16xi32>) -> (tensor<16x16xi32>)
  %v58 = "tt.addptr"(%v56, %v57) : (tensor<16x16x!tt.ptr<f32>>, tensor<16x16xi32>) -> (tensor<16x16x!tt.ptr<f32>>)
  %v59 = "tt.atomic_rmw"(%v58, %v38) {atomic_rmw_op = 5 : i32, scope = 1 : i32, sem = 1 : i32} : (tensor<16x16x!tt.ptr<f32>>, tensor<16x16xf32>) -> (tensor<16x16xf32>)
  %v74 = "tt.splat"(%v6) : (i32) -> (tensor<1x16xi32>)
  %v76 = "tt.splat"(%v60) : (!tt.ptr<f32>) -> (tensor<16x1x!tt.ptr<f32>>)
  %v78 = "tt.broadcast"(%v76) : (tensor<16x1x!tt.ptr<f32>>) -> (tensor<16x16x!tt.ptr<f32>>)
  %v79 = "tt.broadcast"(%v74) : (tensor<1x16xi32>) -> (tensor<16x16xi32>)
  %v80 = "tt.addptr"(%v78, %v79) : (tensor<16x16x!tt.ptr<f32>>, tensor<16x16xi32>) -> (tensor<16x16x!tt.ptr<f32>>)
  %v81 = "arith.constant"() {value = dense<true> : tensor<16x16xi1>} : () -> (tensor<16x16xi1>)
  %v82 = "arith.fptosi"(%v59) : (tensor<16x16xf32>) -> (tensor<16x16xi32>)
  %v85 = "arith.sitofp"(%v82) : (tensor<16x16xi32>) -> (tensor<16x16xf32>)
  %v86 = "tt.atomic_rmw"(%v80, %v85, %v81) {atomic_rmw_op = 5 : i32, scope = 1 : i32, sem = 1 : i32} : (tensor<16x16x!tt.ptr<f32>>, tensor<16x16xf32>, tensor<16x16xi1>) -> (tensor<16x16xf32>)
  "tt.return"() : () -> ()
}
