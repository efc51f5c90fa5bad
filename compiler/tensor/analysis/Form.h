// What maps compute, apart from the tensors that they compute it from. The layers of a model repeat
// a few forms, and whatever has been worked out for one map holds for the others of its form.
#pragma once

#include "compiler/tensor/ir/Fused.h"

namespace heddle::fused {

struct Form {
  /// The maps must stand in one block.
  explicit Form(ArrayRef<MapOp> maps);

  /// Equal only for maps in one block that use the same scalars of the host.
  std::vector<const void *> code;
  /// What they read and write, through reshapes too, in an order that the code fixes.
  SetVector<Value> tensors;
};

template <typename T>
using ByForm = std::map<decltype(Form::code), T>;

} // namespace heddle::fused
