#pragma once

#include "mlir/Pass/Pass.h"

namespace heddle::tile {

/// `(pid * 64 + arange(64)) % n` has runs of consecutive elements only while its dividend is not
/// negative. Where an access gains by that, this marks the division and has each launch test it.
/// A launch that fails takes a copy of the kernel without the marks.
std::unique_ptr<mlir::Pass> createGuardSigns();

} // namespace heddle::tile
