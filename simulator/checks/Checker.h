// One cluster's checker. Instructions tell it what they are about to do, if the launch has one.
#pragma once

#include "simulator/checks/Uninitialised.h"

namespace heddle::sim::checks {

class Checker {
public:
  Checker(const Cluster &cluster, GridChecks &grid);

  /// Before every instruction.
  void step(const Warp &warp, LaneMask lanes);

  // Accesses by threads. With `spreads`, a lane gives the address of data that the warp shares.

  void load(const Warp &warp, const Located &located, uint32_t bytes, Semantics semantics,
            bool spreads = false);
  /// `values` has `bytes` for each lane.
  void store(const Warp &warp, const Located &located, uint32_t bytes, Semantics semantics,
             const std::byte *values, bool spreads = false);
  /// Only the lanes in `writers` release: a compare-and-swap that fails writes nothing.
  void update(const Warp &warp, const Located &located, uint32_t bytes, Semantics semantics,
              LaneMask writers);
  /// An access to an object that the hardware interprets, such as an mbarrier.
  void accessObject(const Warp &warp, const Touch &touch, Access::Kind kind,
                    Scope scope = Scope::None);

  // Accesses in the background.

  /// Each lane reads its `sizes`, and writes `bytes`.
  void startCopy(const Warp &warp, const Located &to, const Located &from, uint32_t bytes,
                 std::span<const uint32_t> sizes);
  void fenceWgmma(const Warp &warp) { ++wgmmaFences[warp.id]; }
  void startWgmma(const Warp &warp, std::span<const Register> accumulators,
                  std::span<const Register> operands) const;
  void readOperand(const Warp &warp, std::span<const std::byte *const> chunks);
  void startTmaLoad(const Warp &warp, const Touch &shared, std::span<const Touch> global,
                    const std::byte *mbarrier);
  /// It belongs to the lane's next group.
  void startTmaStore(const Warp &warp, const Touch &shared, std::span<const Touch> global,
                     bool reduces);

  // Tensor memory.

  void storeAllocation(const Warp &warp, const std::byte *word);
  void accessTensor(const Warp &warp, unsigned lane, const TensorAccess &access);
  Order::Commit commitTensorWork(const Warp &warp, unsigned lane,
                                 std::span<std::byte *const> mbarriers);

  Order order;
  Uninitialised uninitialised;
  TensorMaps tensorMaps;
  TensorHazards tensorHazards;

private:
  /// If `merges`, neighbouring lanes with one address make one touch. Valid until the next call.
  std::span<Touch> gather(const Located &located, uint32_t bytes, bool merges);
  void check(const Warp &warp, const EventRef &event, std::span<const Touch> touched);
  void noteRegisterUses(const Warp &warp, LaneMask lanes) const;

  GridChecks &grid;
  /// How many each warp has executed.
  std::vector<uint32_t> wgmmaFences;
  OperandReads operandReads;
  PerLane<Touch> storage;
};

} // namespace heddle::sim::checks
