// The channels by which consumers and issuers pass tiles to one another.
//
// An issuer owns an accumulator, and commits it to the consumers wherever they read or rewrite it.
// The consumers own an operand that they write, and commit it to the issuer. Whoever wants a
// buffer back waits only when it comes to use it, so no wait has to be moved afterwards.
#pragma once

#include "compiler/tile/tensor_memory/Residents.h"

namespace heddle::tile {

/// One issuer's ops need nothing that consumers do in the same iteration. The other has the rest.
constexpr unsigned issuerCount = 2;
using IssuerOps = std::array<SetVector<Operation *>, issuerCount>;

/// The code is right as it stands, with the leader as the issuer, unless it is made `forRoles`.
/// Then the returned ops must move to their issuers. Rings may take `spareColumns`.
IssuerOps addHandovers(func::FuncOp kernel, Residents &residents, bool forRoles, int spareColumns);

} // namespace heddle::tile
