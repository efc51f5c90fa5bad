// Decides who moves a kernel's tiles: TMA, a producer's threads, or the warps that use them.
#pragma once

#include "compiler/tile/transforms/Channels.h"

#include <list>

namespace heddle::tile {

/// Whether the chip has TMA, and the kernel a loop that loads for a dot.
bool mayTakeTma(func::FuncOp kernel);
/// The condition under which a descriptor's load is padded with NaN and not with zero, or null.
Value padsWithNan(Operation *access);

class Transfers {
public:
  /// Explains each choice in a remark. A reason `againstProducer` rules one out.
  Transfers(func::FuncOp kernel, StringRef againstProducer);

  struct Producer {
    int blocks, registers;
    bool isAsked = false, isSingleWarp = false;
  };

  HostCode host;
  /// Empty if the kernel is best left as it is.
  SmallVector<Fill> fills;
  SmallVector<TmaAccess *> stores;
  std::optional<Producer> producer;

  /// Those of the fills, and then the stores.
  SmallVector<TmaAccess *> tmaAccesses() const;

private:
  void consider(LoadOp load);
  TmaAccess *tryTma(AccessInterface access);
  bool requireZeroFill(LoadOp load, Scalars &scalars);
  StringRef findProducerObstacle() const;
  void chooseProducer();
  bool trySingleWarp(ArrayRef<Fill> taken, int64_t room, int needed);
  void keepWhatNeedsNoProducer();
  int64_t estimateSharedBytes() const;

  func::FuncOp kernel;
  StringRef againstProducer;
  AlignmentAnalysis alignment;
  WriteOrder order;
  std::list<TmaAccess> all;
};

} // namespace heddle::tile
