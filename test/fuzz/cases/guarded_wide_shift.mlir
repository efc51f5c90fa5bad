// LLVM makes `y < 64 ? x << y : 0` one PTX shift, which reads only the low half of y.
// case: {"version": 1, "target": "sm_89", "disable": [], "sms": 132, "warps": 4, "stages": 3, "aligned": ["%v43", "%v89", "%v120", "%v214"], "launches": [{"grid": [1, 1], "arguments": {"%v43": ["in5", 0], "%v89": ["in10", 0], "%v120": ["in12", 0], "%v214": ["out16", 0]}}]}
tt.func public @main(%v43: !tt.ptr<i64> {tt.divisibility = 16 : i32}, %v89: !tt.ptr<bf16> {tt.divisibility = 16 : i32}, %v120: !tt.ptr<bf16> {tt.divisibility = 16 : i32}, %v214: !tt.ptr<i64> {tt.divisibility = 16 : i32}) {
  %v23 = "arith.constant"() {value = 0 : i32} : () -> (i32)
  %v24 = "arith.constant"() {value = 6 : i32} : () -> (i32)
  %v41 = "arith.constant"() {value = dense<1.0> : tensor<128xbf16>} : () -> (tensor<128xbf16>)
  %v53 = "tt.make_range"() {end = 128 : i32, start = 0 : i32} : () -> (tensor<128xi32>)
  %v61 = "tt.splat"(%v43) : (!tt.ptr<i64>) -> (tensor<128x!tt.ptr<i64>>)
  %v62 = "tt.addptr"(%v61, %v53) : (tensor<128x!tt.ptr<i64>>, tensor<128xi32>) -> (tensor<128x!tt.ptr<i64>>)
  %v63 = "tt.load"(%v62) {operandSegmentSizes = array<i32: 1, 0, 0>} : (tensor<128x!tt.ptr<i64>>) -> (tensor<128xi64>)
  %v104 = "tt.splat"(%v89) : (!tt.ptr<bf16>) -> (tensor<128x1x!tt.ptr<bf16>>)
  %v106 = "tt.broadcast"(%v104) : (tensor<128x1x!tt.ptr<bf16>>) -> (tensor<128x2x!tt.ptr<bf16>>)
  %v137 = "tt.splat"(%v120) : (!tt.ptr<bf16>) -> (tensor<128x1x!tt.ptr<bf16>>)
  %v139 = "tt.broadcast"(%v137) : (tensor<128x1x!tt.ptr<bf16>>) -> (tensor<128x2x!tt.ptr<bf16>>)
  %v213 = "arith.constant"() {value = 1 : i32} : () -> (i32)
  %v209, %v210, %v211, %v212 = "scf.for"(%v23, %v24, %v213, %v41, %v63, %v106, %v139) ({
  ^bb0(%v25: i32, %v42: tensor<128xbf16>, %v64: tensor<128xi64>, %v109: tensor<128x2x!tt.ptr<bf16>>, %v142: tensor<128x2x!tt.ptr<bf16>>):
    %v192 = "arith.constant"() {value = dense<64> : tensor<128xi64>} : () -> (tensor<128xi64>)
    %v193 = "arith.cmpi"(%v64, %v192) {predicate = 6 : i64} : (tensor<128xi64>, tensor<128xi64>) -> (tensor<128xi1>)
    %v194 = "arith.shli"(%v64, %v64) : (tensor<128xi64>, tensor<128xi64>) -> (tensor<128xi64>)
    %v195 = "arith.constant"() {value = dense<0> : tensor<128xi64>} : () -> (tensor<128xi64>)
    %v196 = "arith.select"(%v193, %v194, %v195) : (tensor<128xi1>, tensor<128xi64>, tensor<128xi64>) -> (tensor<128xi64>)
    "scf.yield"(%v42, %v196, %v109, %v142) : (tensor<128xbf16>, tensor<128xi64>, tensor<128x2x!tt.ptr<bf16>>, tensor<128x2x!tt.ptr<bf16>>) -> ()
  }) : (i32, i32, i32, tensor<128xbf16>, tensor<128xi64>, tensor<128x2x!tt.ptr<bf16>>, tensor<128x2x!tt.ptr<bf16>>) -> (tensor<128xbf16>, tensor<128xi64>, tensor<128x2x!tt.ptr<bf16>>, tensor<128x2x!tt.ptr<bf16>>)
  %v221 = "tt.make_range"() {end = 128 : i32, start = 0 : i32} : () -> (tensor<128xi32>)
  %v224 = "tt.splat"(%v214) : (!tt.ptr<i64>) -> (tensor<128x!tt.ptr<i64>>)
  %v225 = "tt.addptr"(%v224, %v221) : (tensor<128x!tt.ptr<i64>>, tensor<128xi32>) -> (tensor<128x!tt.ptr<i64>>)
  "tt.store"(%v225, %v210) : (tensor<128x!tt.ptr<i64>>, tensor<128xi64>) -> ()
  "tt.return"() : () -> ()
}
