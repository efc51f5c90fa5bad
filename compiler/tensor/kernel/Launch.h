// The kernels for a program's maps, and how the host picks among each map's.
#pragma once

#include "compiler/tensor/ir/Fused.h"

namespace heddle::fused {

struct Launch {
  struct Variant {
    func::FuncOp kernel;
    /// Tensors and scalars, one for each of the kernel's parameters.
    SmallVector<Value> arguments;
    /// Of the host. The last variant's always holds.
    Value condition;
  };
  /// Fastest first. A map of no elements has none.
  SmallVector<Variant, 1> variants;
  Value blocks;
  /// It has no kernel of its own, since the next map's does its work too.
  bool isWithNext = false;
};
using Launches = DenseMap<Operation *, Launch>;

/// Adds the kernels to the function's module, each only once.
FailureOr<Launches> writeKernels(func::FuncOp function);

} // namespace heddle::fused
