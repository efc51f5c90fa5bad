// A block's tensor memory: 128 lanes of 512 words, which it allocates by whole columns.
#pragma once

#include "simulator/Program.h"

namespace heddle::sim {

class TensorMemory {
public:
  static constexpr unsigned lanes = 128;
  static constexpr unsigned columns = 512;
  /// Each warp of a warpgroup reaches one quarter, and no access is finer than half of that.
  static constexpr unsigned quarterLanes = 32;
  static constexpr unsigned bandLanes = 16;
  static constexpr unsigned quarters = lanes / quarterLanes;
  static constexpr unsigned bands = lanes / bandLanes;

  /// To allocate that many columns, or to free those from `column` on.
  struct Request {
    uint32_t count = 0;
    std::optional<uint32_t> column;

    bool operator==(const Request &) const = default;
  };

  explicit TensorMemory(unsigned rank) : rank(rank) {}

  void reset();
  /// Returns the first column, or nothing if the warp must wait for room.
  std::optional<uint32_t> serve(const Warp &warp, const Request &request);
  /// The same for both blocks of a pair, once both have asked.
  std::optional<uint32_t> serveWith(TensorMemory &peer, const Warp &warp, const Request &request);
  void relinquish() { mayAllocate = false; }
  /// The warp is the block's last to exit.
  void finish(const Warp &warp) const;

  bool holds(uint32_t column, uint32_t count) const;
  /// The words of a lane are side by side.
  uint32_t *at(unsigned lane, uint32_t column) const {
    return reinterpret_cast<uint32_t *>(cells.data()) + size_t{lane} * columns + column;
  }

private:
  struct Allocation {
    uint32_t column;
    uint32_t count;
    const Instruction *instruction;
  };

  std::optional<uint32_t> allocate(const Warp &warp, uint32_t count);

  unsigned rank;
  Buffer cells;
  std::vector<Allocation> allocations;
  /// A bit for each 32 columns.
  uint32_t held = 0;
  uint32_t lastCount = columns;
  bool mayAllocate = true;
  /// The request of a warp that waits for the other block of its pair, and the column that it gets.
  std::optional<Request> asked;
  std::optional<uint32_t> answer;
};

/// A rectangle of the tensor memory of one block of a cluster.
struct TensorArea {
  static constexpr uint8_t allBands = UINT8_MAX;
  /// The first of each quarter.
  static constexpr uint8_t lowerBands = 0x55;

  unsigned rank = 0;
  /// A bit for each 16 lanes.
  uint8_t bands = allBands;
  uint32_t column = 0;
  uint32_t columns = 0;
};

} // namespace heddle::sim
