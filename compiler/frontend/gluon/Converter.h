// The conversion of Gluon's ops, once every type has lost its layout.
#pragma once

#include "compiler/frontend/gluon/Encodings.h"
#include "compiler/tile/ir/Explicit.h"

namespace heddle::tt {

class Converter {
public:
  explicit Converter(ModuleOp module) : b(module.getLoc(), module.getContext()) {}

  /// Gives every value in the region a type of the tile level, and remembers what it had.
  LogicalResult retype(Region &region, int warps);
  Type writtenType(Value value) const { return written.lookup(value); }
  /// A tensor's layout, and its registers in the order that Triton has them.
  Layout layoutOf(Value tensor) const;
  ArrayRef<Bits> registersOf(Value tensor) const {
    return spreads.at(writtenType(tensor)).bases(Layout::Register);
  }

  /// `tile`, held in the layout that was written for `like`. Anything else is left as it is.
  Value held(Value tile, Value like);
  Value held(Value tile) { return held(tile, tile); }
  /// Replaces the op, and holds each of its results.
  LogicalResult replace(Operation *op, ValueRange results = {});
  /// Keeps an op of plain Triton, and holds the tiles that it works on.
  void holdAround(Operation *op);
  /// Builds `body` under a predicate, which may be null.
  void when(Value predicate, function_ref<void()> body);
  Value i32(int64_t value) { return arith::ConstantIntOp::create(b, value, 32); }

  ImplicitLocOpBuilder b;

private:
  LogicalResult retype(Value value, Location location, int warps);
  LogicalResult describe(Value descriptor, Location location);

  DenseMap<Value, Type> written;
  DenseMap<Type, Layout> spreads;
  DenseMap<std::pair<Type, int>, Type> converted;
};

/// Each returns nothing if the op is not of its kind.
using Outcome = std::optional<LogicalResult>;
Outcome convertBufferOp(Converter &converter, Operation *op);
Outcome convertAccess(Converter &converter, Operation *op);
Outcome convertSignalOp(Converter &converter, Operation *op);
Outcome convertProduct(Converter &converter, Operation *op);
Outcome convertRegisterOp(Converter &converter, Operation *op);

} // namespace heddle::tt
