// The tile dialect.
#pragma once

#include "compiler/chip/Chip.h"
#include "compiler/layout/Coalescing.h"
#include "compiler/tile/ir/Queries.h"

namespace heddle::tile {

/// The largest tile. It keeps an element's index within `Bits`, and is Triton's limit too.
constexpr int64_t maxTileElements = 1 << 20;

/// Whether a type is a tensor that a thread block can hold, with a layout that fits it or with
/// none.
bool isTile(Type type);
/// The tile that a tensor, a block or a buffer holds, or null for a scalar.
RankedTensorType tileOf(Type type);
inline RankedTensorType tileOf(Value value) { return tileOf(value.getType()); }
inline Shape shapeOf(Value value) { return tileOf(value).getShape(); }
const Layout &layoutOf(Type type);
inline const Layout &layoutOf(Value value) { return layoutOf(value.getType()); }
RankedTensorType withLayout(RankedTensorType tile, const Layout &layout);
/// The bytes that a scalar, or one element of a tile, takes in memory.
int elementBytes(Type type);
inline int elementBytes(Value value) { return elementBytes(value.getType()); }
inline int64_t tileBytes(Value tile) { return tileOf(tile).getNumElements() * elementBytes(tile); }
bool haveSameElements(RankedTensorType a, RankedTensorType b);
Type globalPointerType(MLIRContext *context);
/// Whether a scalar or a tile is a constant with no bit set.
bool isAllZeroBits(Value value);

/// The operands of `tile.block`, grouped.
struct BlockDescription {
  struct Axis {
    unsigned dim;
    /// The modulus is null if the axis does not wrap.
    Value offset, stride, modulus;
  };
  struct Term {
    Value start;
    SmallVector<Axis, 2> axes;
  };
  struct Bound {
    unsigned dim;
    arith::CmpIPredicate predicate;
    Value first, limit;
  };
  Value base;
  SmallVector<Term, 2> terms;
  SmallVector<Bound, 2> bounds;
};

Run runOf(Operation *access, RankedTensorType tile);
LogicalResult verifyAccess(Operation *op);

} // namespace heddle::tile

// clang-format off
#include "compiler/tile/ir/TileDialect.h.inc"
#include "compiler/tile/ir/TileEnums.h.inc"
#define GET_ATTRDEF_CLASSES
#include "compiler/tile/ir/TileAttrs.h.inc"
#define GET_TYPEDEF_CLASSES
#include "compiler/tile/ir/TileTypes.h.inc"
#include "compiler/tile/ir/TileInterfaces.h.inc"
#define GET_OP_CLASSES
#include "compiler/tile/ir/TileOps.h.inc"
// clang-format on
