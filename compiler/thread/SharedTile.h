// A thread's accesses to a tile in shared memory.
#pragma once

#include "compiler/layout/SharedAccess.h"
#include "compiler/thread/Lowering.h"

namespace heddle::thread {

/// Adds the gaps before an offset, in which an element counts as `unit`.
Value addPadding(ThreadBuilder &b, const Layout &shared, Value offset, int unit);

/// The address at an offset, which is in bytes and knows neither of padding nor of slices.
Value pointerInto(Lowering &lowering, Value buffer, Value offset);

/// The address of an element whose index is known only at run time.
Value pointerToElement(Lowering &lowering, Value buffer, Value element);

/// Elements are named as thread 0 of the distributed layout holds them.
class SharedTile {
public:
  /// With `matrices`, it may move whole matrices, and serves for loads or for stores but no copies.
  SharedTile(Lowering &lowering, Value buffer, const Layout &distributed, bool matrices = false,
             ArrayRef<Bits> preferred = {});

  /// A swizzle leaves a thread a few different bases, and the rest of each address is a constant.
  Address addressOf(Bits element);
  /// Emits the instruction that covers the element, unless an earlier load has.
  Value load(Bits element);
  size_t countLoaded() const { return loaded.size(); }
  /// Only the first copy of each element is written.
  void store(function_ref<Value(Bits)> element);

private:
  Lowering &l;
  Value buffer;
  Layout distributed;
  SharedAccess access;
  Value threadOffset;
  /// The bits of an offset in bytes that depend on the thread, or on where a slice begins.
  Bits threadBits;
  DenseMap<Bits, Value> bases, loaded;
};

} // namespace heddle::thread
