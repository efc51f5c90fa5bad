// Moving a distributed tile to and from shared memory: which instructions, at what cost, and which
// shared layout keeps that cost low.
#pragma once

#include "compiler/layout/Banks.h"
#include "compiler/layout/Layout.h"

namespace heddle {

/// One instruction, repeated until it has covered every register.
struct SharedAccess {
  enum Kind : uint8_t {
    /// Each lane moves adjacent elements of its own.
    Vector,
    /// Each lane names a 16-byte row of an 8-row matrix, which four lanes then share.
    Matrix,
    /// As `Matrix`, but eight lanes share the row.
    TransposedMatrix,
    /// `MatrixMoves::Columns`.
    Column
  };
  Kind kind = Vector;
  /// The register bits that one instruction covers, in the order of its operands.
  BitList registers;
  /// What each bit of the lane adds to the element whose address the lane gives.
  BitList addressLanes;
  /// How many bytes follow each address.
  int rowBytes = 0;
};

/// The widest access. A move of matrices covers the bits of `preferred` first.
SharedAccess planSharedAccess(const Layout &distributed, const Layout &shared, int elementBytes,
                              MatrixMoves moves = MatrixMoves::None, ArrayRef<Bits> preferred = {});

/// How many times longer than at best the banks take to serve one instruction.
int bankConflictFactor(const SharedAccess &access, const Layout &shared, int elementBytes,
                       const Banks &banks = {});

/// One warp's instructions plus the passes that the banks make for them.
int64_t sharedAccessCost(const Layout &distributed, const Layout &shared, int elementBytes,
                         const Banks &banks = {}, MatrixMoves moves = MatrixMoves::None,
                         ArrayRef<Bits> preferred = {});

/// Keeps the elements of `vector` adjacent, and spreads both sides' lanes over the banks.
Layout swizzleAround(ArrayRef<Bits> vector, const Layout &writer, const Layout &reader,
                     int elementBytes, const Banks &readBanks = {});

/// The shared layout through which `writer` becomes `reader`.
Layout exchangeLayout(const Layout &writer, const Layout &reader, int elementBytes,
                      const Banks &readBanks = {});

/// Puts the vectors of a warp's lanes one after another. The writer has no copies.
Layout laneOrderLayout(ArrayRef<Bits> vector, const Layout &writer);
/// Trades such a layout's vectors among the lanes of each warp, until `read` has no conflicts.
Layout twistAgainst(const SharedAccess &read, Layout shared, unsigned vectorBits, int elementBytes,
                    const Banks &banks);
/// Whether each warp's vectors lie one after another, in some order of its lanes.
bool fillsInLaneOrder(ArrayRef<Bits> vector, const Layout &writer, const Layout &shared);

/// Permutes the 16-byte pieces of each row of `panelBytes` by the row's number. Twice undoes it.
BitList swizzlePanels(ArrayRef<Bits> offsets, int panelBytes, int elementBytes);
/// Cuts the last two dimensions into panels `panelBytes` wide along `major`, and swizzles them.
/// These are the 32-, 64- and 128-byte swizzles of TMA and of warpgroup MMAs.
Layout panelLayout(const Shape &shape, unsigned major, int panelBytes, int elementBytes);

} // namespace heddle
