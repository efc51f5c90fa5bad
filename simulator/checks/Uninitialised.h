// Follows what a block reads from shared or tensor memory that it never wrote, and faults if that
// is stored to global memory. Reading it is no mistake: padding is often loaded, computed on and
// masked away.
//
// Arithmetic passes the mark on for certain. An instruction that may drop its operand, or that
// mixes lanes, leaves a suspicion, which counts only if the stored value still looks like poison.
#pragma once

#include "simulator/checks/Races.h"
#include "simulator/checks/TensorHazards.h"

namespace heddle::sim::checks {

class Uninitialised {
public:
  explicit Uninitialised(const Cluster &cluster);

  /// Before every instruction.
  void step(const Warp &warp, LaneMask lanes) const {
    if (!origins.empty())
      propagate(warp, lanes);
  }
  /// Marks the registers that the instruction writes: the lane's own, or with `spreads` any lane's.
  void load(const Warp &warp, std::span<const Touch> touches, bool spreads);
  void loadOperand(const Warp &warp, std::span<const std::byte *const> chunks);
  /// Passes on the marks of the registers that the instruction reads.
  void store(const Warp &warp, const Touch &touch, bool spreads);
  /// Shared memory gets data from global memory.
  void fill(const std::byte *pointer, size_t bytes);
  /// Shared memory goes straight to `to`, in global memory.
  void copyOut(const Warp &warp, const Touch &touch, const std::byte *to);
  void allocate(const TensorArea &area);
  void accessTensor(const Warp &warp, unsigned lane, const TensorAccess &access);

private:
  /// Of a byte, or of one column of a band of tensor memory: 0 if it is sound, and else its origin,
  /// counting from 1, doubled, plus 1 if certain.
  using Mark = uint16_t;
  static constexpr Mark neverWritten = UINT16_MAX;

  struct Origin {
    Party load;
    /// An index into `marks`.
    size_t place;
  };

  void taint(const Warp &warp, const Touch &touch, bool spreads);
  void propagate(const Warp &warp, LaneMask lanes) const;
  std::span<Mark> marksAt(const std::byte *pointer, size_t bytes);
  std::span<Mark> marksAt(const TensorArea &area, unsigned band);
  /// The mark of what a `tcgen05` instruction computes from its operands.
  Mark markOfResult(const Warp &warp, unsigned lane, const TensorAccess &access);
  uint16_t originOf(const Warp &warp, unsigned lane, const Mark &mark);
  [[noreturn]] void report(const Warp &warp, unsigned lane, const std::byte *to,
                           uint16_t origin) const;

  const Cluster &cluster;
  /// Those of shared memory, and then those of tensor memory if any is allocated.
  std::vector<Mark> marks;
  /// One for each instruction that has read such memory.
  std::vector<Origin> origins;
};

} // namespace heddle::sim::checks
