#pragma once

#include "compiler/plan/KernelPlan.h"

#include <fstream>
#include <sstream>

namespace heddle::test {

/// The signature of test/inputs/scale.ptx.
inline plan::KernelSignature scaleSignature() {
  using runtime::Parameter;
  return {"scale",
          "scale",
          "scale.py:1:1",
          {{{Parameter::Pointer, "f32", {}, "scale.py:1:2"}, 8},
           {{Parameter::Scalar, "i32", {}, "scale.py:1:3"}, 4},
           {{Parameter::Scalar, "f32", {}, "scale.py:1:4"}, 4}},
          {{32, 1, 1}}};
}

inline runtime::Bundle scaleBundle(const plan::KernelSignature &signature = scaleSignature()) {
  std::ostringstream ptx;
  ptx << std::ifstream(HEDDLE_TEST_INPUTS "/scale.ptx").rdbuf();
  return plan::bundleKernels("sm_80", {"scale.ptx", ptx.str()}, {&signature, 1});
}

} // namespace heddle::test
