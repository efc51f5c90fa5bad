// Whether two values, in different loops or different maps, are the same function of their indices.
#pragma once

#include "compiler/tensor/analysis/Index.h"

namespace heddle::fused {

class Comparison {
public:
  /// Lets the first region's indices stand for the second's. It must come before any use of them.
  void pair(Region &r, Region &s);
  bool same(Value x, Value y);

  /// To say what else the indices around the first value stand for.
  Algebra algebra;

private:
  bool same(ValueRange xs, ValueRange ys);

  DenseSet<std::pair<Value, Value>> equal;
};

} // namespace heddle::fused
