#pragma once

#include "compiler/plan/steps/StepWriter.h"

#include <fstream>
#include <sstream>

namespace heddle::test {

inline std::string readInput(const std::string &name) {
  std::ostringstream bytes;
  bytes << std::ifstream(HEDDLE_TEST_INPUTS "/" + name, std::ios::binary).rdbuf();
  return bytes.str();
}

/// The kernel of test/inputs/scale.ptx.
inline plan::KernelInfo scaleKernel() { return {"scale", "scale", {8, 4, 4}, {{32, 1, 1}}}; }

inline runtime::Bundle scaleBundle(const plan::KernelInfo &kernel = scaleKernel()) {
  using runtime::Parameter;
  runtime::Function function{"scale",
                             "scale.py:1:1",
                             {{Parameter::Pointer, "f32", {}, "scale.py:1:2"},
                              {Parameter::Scalar, "i32", {}, "scale.py:1:3"},
                              {Parameter::Scalar, "f32", {}, "scale.py:1:4"}}};
  function.block = kernel.block.value_or(function.block);
  plan::StepWriter(function).passThrough(kernel);
  return {{{"sm_80", {{"scale.ptx", readInput("scale.ptx")}}, {function}}}};
}

} // namespace heddle::test
