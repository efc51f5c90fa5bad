// The tail of the pipeline, which is each vendor's own.
#pragma once

#include "compiler/Upstream.h"
#include "compiler/backend/Backends.h"
#include "compiler/chip/Chip.h"

namespace heddle {

class Backend {
public:
  virtual ~Backend() = default;
};

struct CodeOptions {
  const DeviceLibraries &libraries;
  bool flushSubnormals = false;
  /// Triton flushes them inside libdevice, and only there.
  bool flushInLibdevice = false;
  /// Code from tiles is already unrolled and vectorised, and needs few of LLVM's passes.
  bool fromTiles = true;
  int maxRegisters = 0, wavesPerEu = 0;
};

/// For chips with threads. It takes tiles that have their layouts, or a hand-written `gpu.module`.
class ThreadBackend : public Backend {
public:
  /// Those of upstream's dialects that are this vendor's.
  virtual SmallVector<StringRef> dialects() const = 0;
  virtual std::unique_ptr<Pass> createLowerTiles() const = 0;
  virtual std::unique_ptr<Pass> createDistributeContractions(bool allowTf32) const = 0;
  /// Converts a `gpu.module` to the LLVM dialect and the vendor's.
  virtual void addConversions(OpPassManager &module, const Chip &chip, bool fromTiles) const = 0;
  /// The least debug information that lets a fault name its line.
  virtual LLVM::DIEmissionKind lineInformation() const = 0;
  /// Writes optimised LLVM IR, an image's text or both; either may be null.
  virtual LogicalResult emit(gpu::GPUModuleOp module, const Chip &chip, const CodeOptions &options,
                             std::string *llvmIr, std::string *text) const = 0;
  /// What starts a comment in that text.
  virtual StringRef commentMark() const = 0;
};

/// For chips without threads. It leaves the tile level before layouts are assigned.
class TileBackend : public Backend {
public:
  /// All that it wants of the tile level.
  virtual void addTilePasses(OpPassManager &module) const = 0;
  /// Converts the kernels to the vendor's dialects. The module has no plans meanwhile.
  virtual void addConversions(OpPassManager &module) const = 0;
  /// The module has the kernels and their plans.
  virtual LogicalResult emit(ModuleOp module, std::string &text) const = 0;
};

} // namespace heddle
