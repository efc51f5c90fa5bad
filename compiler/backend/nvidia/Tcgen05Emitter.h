#pragma once

#include "compiler/thread/TensorMemoryEmitter.h"

namespace heddle::nvidia {

class Tcgen05Emitter final : public thread::TensorMemoryEmitter {
public:
  using Address = thread::Address;
  using ThreadBuilder = thread::ThreadBuilder;

  explicit Tcgen05Emitter(int blocks) : blocks(blocks) {}

  const TensorMemoryEmitter &forPairs() const override;
  void allocate(ThreadBuilder &b, Value word, int columns) const override;
  void deallocate(ThreadBuilder &b, Value address, int columns) const override;
  thread::Registers load(ThreadBuilder &b, Address from, const TensorAccess &access) const override;
  void store(ThreadBuilder &b, Address to, const TensorAccess &access,
             ArrayRef<Value> words) const override;
  void waitForLoads(ThreadBuilder &b) const override;
  void waitForStores(ThreadBuilder &b) const override;
  void fenceBeforeSync(ThreadBuilder &b) const override;
  void fenceAfterSync(ThreadBuilder &b) const override;
  void startMma(ThreadBuilder &b, const thread::TensorMmaCall &product) const override;
  void startCopy(ThreadBuilder &b, Address to, Address from,
                 const TensorTransfer &transfer) const override;
  void arriveAfterMmas(ThreadBuilder &b, Address mbarrier, Value block) const override;
  void arriveInBlocksAfterMmas(ThreadBuilder &b, Address mbarrier, Value ranks) const override;

private:
  /// `tcgen05.VERB.cta_group::N.`
  std::string spell(StringRef verb) const;

  int blocks;
};

} // namespace heddle::nvidia
