// The address and the predicate of each of a thread's accesses to a tile in global memory.
#pragma once

#include "compiler/thread/Lowering.h"

namespace heddle::thread {

/// Elements are named as thread 0 holds them. Whatever two of them share is computed once.
class GlobalTile {
public:
  GlobalTile(Lowering &lowering, tile::AccessInterface access);

  Address addressOf(Bits element);
  /// Null if the element is never masked.
  Value predicateOf(Bits element);

private:
  using Term = tile::BlockDescription::Term;

  bool neverWraps(const Term &term);
  Value position(unsigned dim, Type type);
  /// A term's value in this thread, plus what the element adds.
  Value termAt(unsigned index, Bits element);
  Bits fieldsOf(const Term &term) const;

  Lowering &l;
  ThreadBuilder &b;
  tile::AccessInterface access;
  Shape shape;
  std::optional<tile::BlockDescription> block;
  /// The terms that are not a constant apart from one element to the next.
  SmallVector<unsigned> varyingTerms;
  /// For the others, the bytes per step along each dimension.
  SmallVector<int64_t> constantStrides;
  Value threadBase;
  DenseMap<unsigned, Value> positions;
  DenseMap<std::pair<unsigned, Bits>, Value> terms, pointers, bounds;
};

} // namespace heddle::thread
