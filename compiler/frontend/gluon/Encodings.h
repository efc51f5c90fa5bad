// Each of Triton's layouts as a value of Heddle's one layout type.
#pragma once

#include "compiler/frontend/gluon/Gluon.h"
#include "compiler/tile/ir/Tile.h"

namespace heddle::tt {

/// The bases that Triton gives a tensor. Its registers are in Triton's order, with its copies.
FailureOr<Layout> spreadOf(Location location, RankedTensorType type, ThreadBits threads);

/// Leading dimensions that the layout lacks become the stages of a ring.
FailureOr<tile::BufferType> bufferFor(Location location, MemDescType type);

bool isInTensorMemory(MemDescType type);

/// The dimension, counted from the last, along which a layout pads 4-bit floats. Heddle's buffer is
/// twice as long there, and has the padding as elements: eight bytes of it after each eight of
/// pairs.
std::optional<unsigned> paddedDimOf(Attribute layout);

/// How TMA moves the block of a descriptor.
struct Boxing {
  SmallVector<int64_t> box;
  int swizzleBytes;
  Layout shared;
};
FailureOr<Boxing> boxingOf(Location location, RankedTensorType block);

/// The kind of a tensor's layout, such as "blocked", and one of its lists.
StringRef kindOf(Type tensor);
SmallVector<int64_t> listOf(Type tensor, StringRef name);
/// An entry that is no number reads as -1.
SmallVector<int64_t> numbersIn(Attribute list);

} // namespace heddle::tt
