// The conversion of Gluon's ops, once every type has lost its layout.
//
// In a cluster, each tile and each buffer becomes the part of it that one block holds. In this
// folder, a block is a thread block, unless it is the block of a descriptor.
#pragma once

#include "compiler/frontend/gluon/Encodings.h"
#include "compiler/frontend/gluon/Sharing.h"
#include "compiler/frontend/triton/Patterns.h"

namespace heddle::tt {

/// Builds at the op that is being converted.
class Converter : public ImplicitLocOpBuilder {
public:
  Converter(ModuleOp module, int blocks, bool pairs)
      : ImplicitLocOpBuilder(module.getLoc(), module.getContext()), blocks(blocks), pairs(pairs) {}

  /// Gives every value in the region a type of the tile level, and remembers what it had.
  LogicalResult retype(Region &region, int warps);
  Type writtenType(Value value) const { return written.lookup(value); }
  /// That type for one block's part, with any padding of 4-bit floats.
  Type ownType(Value value) const { return parts.at(writtenType(value)).type; }
  /// Every block has a copy of a scalar.
  Sharing sharingOf(Value value) const;
  std::optional<unsigned> paddedDimOf(Value buffer) const;
  /// A tensor's layout, and its registers in the order that Triton has them.
  Layout layoutOf(Value tensor) const;
  ArrayRef<Bits> registersOf(Value tensor) const {
    return spreads.at(writtenType(tensor)).bases(Layout::Register);
  }

  /// `tile`, held in the layout that was written for `like`. Anything else is left as it is.
  Value held(Value tile, Value like);
  Value held(Value tile) { return held(tile, tile); }
  /// Replaces the op, and holds each of its results.
  LogicalResult replace(Operation *op, const Replacement &made = {});
  /// Says that a new value stands for one that was written, and leaves its layout free.
  void alias(Value made, Value old) { written[made] = writtenType(old); }
  /// Keeps an op of plain Triton, and holds the tiles that it works on.
  void holdAround(Operation *op);
  /// Builds `body` under a predicate, which may be null.
  auto when(Value predicate, auto body) {
    InsertionGuard guard(*this);
    if (predicate && !matchPattern(predicate, m_One()))
      setInsertionPoint(scf::IfOp::create(*this, predicate, /*withElseRegion=*/false).thenYield());
    return body();
  }
  Value i32(int64_t value) { return arith::ConstantIntOp::create(*this, value, 32); }
  /// Either may be null, which is true.
  Value both(Value x, Value y) { return x && y ? createOrFold<arith::AndIOp>(x, y) : (x ? x : y); }

  /// The block's rank, with only these bits of it.
  Value rank(Bits bits = ~Bits(0));
  /// Whether those bits of the rank are clear. Null if there are none.
  Value isFirst(Bits bits);
  /// The XOR of the bases that the bits of the rank select.
  Value applyToRank(ArrayRef<Bits> bases);
  /// A bit for each block whose rank differs from this one's only in `bits`.
  Value groupOf(Bits bits);

  /// Of a cluster, and whether its MMAs take two of them.
  const int blocks;
  const bool pairs;

private:
  LogicalResult retype(Value value, Location location, int warps);
  LogicalResult describe(Value descriptor, Location location);
  LogicalResult findPart(Type type, Location location);

  struct Part {
    Type type;
    Sharing sharing;
  };
  DenseMap<Type, Part> parts;
  DenseMap<Value, Type> written;
  DenseMap<Type, Layout> spreads;
  DenseMap<std::pair<Type, int>, Type> converted;
};

/// Each returns nothing if the op is not of its kind.
using Outcome = std::optional<LogicalResult>;
Outcome convertBufferOp(Converter &converter, Operation *op);
Outcome convertAccess(Converter &converter, Operation *op);
Outcome convertMbarrierOp(Converter &converter, Operation *op);
Outcome convertDot(Converter &converter, Operation *op);
Outcome convertRegisterOp(Converter &converter, Operation *op);
Outcome convertTensorMemoryOp(Converter &converter, Operation *op);
Outcome convertLaunchControl(Converter &converter, Operation *op);

/// Marks an op as one that the kernel's author has asked for, which no pass may choose otherwise.
template <typename Op>
Op asWritten(Op op) {
  tile::setFlag(op, tile::asWrittenAttr);
  return op;
}
/// A buffer of the same type.
Value allocate(Converter &converter, Value like);

/// Refuses an op that would have to reach across blocks, and cannot.
LogicalResult checkSharing(Converter &converter, Operation *op);
/// Has an op of plain Triton, with its tiles held, do this block's part of the work.
LogicalResult shareWork(Converter &converter, Operation *op);
/// The same tile, shared in another way. With `fromFirst`, only its first copies are read. Null,
/// with an error, if its elements cannot travel.
Value redistribute(Converter &converter, Value tile, const Sharing &from, const Sharing &to,
                   bool fromFirst = false);
/// Has a kernel wait at its end for copies to tensor memory, whose results it may never have used.
void awaitCopies(Converter &converter, FuncOp kernel);
/// Keeps each block running while its shared memory may still be in use.
void endTogether(Converter &converter, FuncOp kernel);
/// Has a kernel take the tensor memory that it needs, if any.
void provideTensorMemory(Converter &converter, FuncOp kernel);

} // namespace heddle::tt
