// The address and the predicate of each of a thread's accesses to a tile in global memory.
#pragma once

#include "compiler/thread/Lowering.h"

namespace heddle::thread {

/// Calls `visit` with the elements of each of the thread's vectors.
void forEachVector(tile::AccessInterface access, function_ref<void(ArrayRef<Bits>)> visit);

/// Elements are named as thread 0 holds them. Whatever two of them share is computed once.
class GlobalTile {
public:
  /// For a block access, threads may trade elements: `place` then stands for what the thread's
  /// number adds to an element.
  GlobalTile(Lowering &lowering, tile::AccessInterface access, Value place = {});

  Address addressOf(Bits element);
  /// Null if the element is never masked.
  Value predicateOf(Bits element);
  /// How many bytes of a ragged run's vector lie inside the bounds.
  Value bytesInside(Bits first, int64_t count);
  /// Loads all of the thread's elements. Masked ones come from the tile `fill`, or are zero.
  DenseMap<Bits, Value> load(Value fill, MemoryHints hints);

private:
  using Term = tile::BlockDescription::Term;

  void findBufferBase();
  void turnIntoSize(size_t bound);
  Value strideInBytes(const tile::BlockDescription::Axis &axis);
  Address bufferAddressOf(Bits element);
  Value local(Value value);
  Value position(unsigned dim, Type type);
  Value valueInThread(const Term &term, Bits element);

  Lowering &l;
  ThreadBuilder &b;
  tile::AccessInterface access;
  Shape shape;
  Value place, mask;
  /// The part of a buffer access's addresses that all elements share.
  Address bufferBase;
  /// Keeps only the terms that may wrap between two elements.
  std::optional<tile::BlockDescription> block;
  /// The base plus the other terms at the thread's first element, and those terms' axes.
  Value threadBase;
  SmallVector<tile::BlockDescription::Axis> linearAxes;
  /// Whether the addresses are too many to be kept in registers across a loop.
  bool isCrowded;
  DenseMap<Value, Value> pinned;
  DenseMap<unsigned, Value> positions;
  DenseMap<std::pair<unsigned, Bits>, Value> pointers, bounds;
};

} // namespace heddle::thread
