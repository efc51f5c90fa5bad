// Decides who moves a kernel's tiles: TMA, a producer's threads, or the warps that use them.
#pragma once

#include "compiler/tile/analysis/Slice.h"
#include "compiler/tile/transforms/Channels.h"

#include <list>

namespace heddle::tile {

class Transfers {
public:
  /// Explains each choice in a remark. A reason `againstProducer` rules one out.
  Transfers(func::FuncOp kernel, StringRef againstProducer);

  struct Producer {
    int blocks, registers;
    bool isAsked = false;
  };

  HostCode host;
  /// Empty if the kernel is best left as it is.
  SmallVector<Fill> fills;
  SmallVector<BulkAccess *> stores;
  std::optional<Producer> producer;

  /// Those of the fills, and then the stores.
  SmallVector<BulkAccess *> bulkAccesses() const;

private:
  void consider(LoadOp load);
  BulkAccess *tryTma(AccessInterface access);
  bool requireZeroFill(LoadOp load, Scalars &scalars);
  StringRef findProducerObstacle() const;
  void chooseProducer();
  void keepWhatNeedsNoProducer();
  int64_t estimateSharedBytes() const;

  func::FuncOp kernel;
  StringRef againstProducer;
  AlignmentAnalysis alignment;
  WriteOrder order;
  std::list<BulkAccess> all;
};

} // namespace heddle::tile
