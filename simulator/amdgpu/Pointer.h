// Where an access goes, and the accesses that go through pointers and buffer resources alike.
#pragma once

#include "simulator/amdgpu/Operations.h"
#include "simulator/checks/Event.h"

namespace heddle::sim::amdgpu {

/// LLVM's numbers.
enum AddressSpace : uint8_t {
  Flat = 0,
  Global = 1,
  Lds = 3,
  Constant = 4,
  Private = 5,
  /// An offset, and then a resource.
  FatPointer = 7,
  Resource = 8,
};

struct Pointer {
  /// From an LLVM pointer in that address space.
  static Pointer from(Emitter &emitter, std::span<const Part> value, unsigned addressSpace);
  /// The hardware checks `offset` against the resource's size, and then adds `scalarOffset`.
  static Pointer intoBuffer(Emitter &emitter, std::span<const Part> resource, const Part &offset,
                            const Part &scalarOffset);
  Pointer plus(uint64_t bytes) const;

  /// Checks and counts an access, and calls `visit` with each set of lanes that reach equally many
  /// of its bytes. Only a buffer cuts an access short, by whole words, or drops it.
  void reach(Warp &warp, LaneMask lanes, Access access,
             const std::function<void(LaneMask, const Located &, uint32_t bytes)> &visit) const;

  Space space = Space::Generic;
  Address address;

  struct Bounds {
    /// The two halves of the resource.
    Register base, range;
    Register offset, scalarOffset;
    Chips chip;
  };
  std::optional<Bounds> bounds;
};

Value castAddressSpace(Emitter &emitter, const Value &pointer, unsigned from, unsigned to);

/// What LLVM says of an access, apart from its address.
struct Manner {
  uint32_t alignment = 1;
  checks::Semantics semantics;
};

/// The parts lie one after another.
Value emitLoad(Emitter &emitter, const Pointer &pointer, const Shape &shape, const Manner &manner);
void emitStore(Emitter &emitter, const Pointer &pointer, const Value &value, const Manner &manner);
/// `name` is that of an `atomicrmw`, or "cmpxchg", which alone uses `expected`. Gives the old bits.
Value emitAtomic(Emitter &emitter, const Pointer &pointer, std::string_view name,
                 const Value &value, const Value &expected, checks::Semantics semantics);
void emitFence(Emitter &emitter, checks::Semantics semantics);

} // namespace heddle::sim::amdgpu
