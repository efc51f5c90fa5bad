#include "simulator/TensorMemory.h"

#include "simulator/Cluster.h"
#include "simulator/checks/Checker.h"

#include <algorithm>

namespace heddle::sim {

constexpr uint32_t unitColumns = 32;

static uint32_t unitsOf(uint32_t column, uint32_t count) {
  return lowLanes((column + count - 1) / unitColumns + 1) & ~lowLanes(column / unitColumns);
}

void TensorMemory::reset() {
  Buffer kept = std::move(cells);
  *this = TensorMemory(rank);
  cells = std::move(kept);
}

bool TensorMemory::holds(uint32_t column, uint32_t count) const {
  return column < columns && count <= columns - column && (unitsOf(column, count) & ~held) == 0;
}

std::optional<uint32_t> TensorMemory::allocate(const Warp &warp, uint32_t count) {
  if (!mayAllocate)
    warp.fault(0, "the block allocates tensor memory after it has relinquished its permit");
  if (count > lastCount)
    warp.fault(0, concat("an allocation of ", count, " columns of tensor memory follows one of ",
                         lastCount, ", and may not be larger"));
  // From the top, since another block may hold column 0 on a GPU.
  for (uint32_t end = columns; end != 0; end -= count) {
    uint32_t column = end - count;
    if ((unitsOf(column, count) & held) != 0)
      continue;
    if (!cells.data())
      cells = Buffer(sizeof(uint32_t) * lanes * columns);
    for (unsigned lane = 0; lane < lanes; ++lane)
      poison(reinterpret_cast<std::byte *>(at(lane, column)), count * sizeof(uint32_t));
    allocations.push_back({column, count, &warp.instruction()});
    if (checks::Checker *checker = warp.checker()) {
      TensorArea area{rank, TensorArea::allBands, column, count};
      checker->tensorHazards.allocate(warp, area, std::popcount(held) * unitColumns);
      checker->uninitialised.allocate(area);
    }
    held |= unitsOf(column, count);
    lastCount = count;
    return column;
  }
  return std::nullopt;
}

std::optional<uint32_t> TensorMemory::serve(const Warp &warp, const Request &request) {
  auto [count, column] = request;
  if (!std::has_single_bit(count) || count < unitColumns || count > columns)
    warp.fault(0,
               concat("tensor memory comes in a power of two from 32 to 512 columns, not ", count));
  if (!column)
    return allocate(warp, count);
  auto found = std::ranges::find(allocations, *column, &Allocation::column);
  if (found == allocations.end() || found->count != count)
    warp.fault(0, concat("there is no allocation of ", count, " columns at address ", hex(*column),
                         " of tensor memory"));
  allocations.erase(found);
  held &= ~unitsOf(*column, count);
  warp.cluster.wakeSleepers();
  return column;
}

std::optional<uint32_t> TensorMemory::serveWith(TensorMemory &peer, const Warp &warp,
                                                const Request &request) {
  if (answer)
    return std::exchange(answer, std::nullopt);
  if (!peer.asked) {
    asked = request;
    return std::nullopt;
  }
  if (peer.asked != request)
    warp.fault(0, "the two blocks of a pair must allocate and free the same tensor memory");
  std::optional<uint32_t> column = serve(warp, request);
  if (column) {
    peer.asked.reset();
    peer.answer = peer.serve(warp, request);
    warp.cluster.wakeSleepers();
  }
  return column;
}

void TensorMemory::finish(const Warp &warp) const {
  if (!allocations.empty())
    warp.grid.program.fail(allocations.front().instruction->origin,
                           concat("tensor-memory leak: the block ends without freeing these ",
                                  allocations.front().count, " columns (", warp.block.describe(),
                                  ")"));
}

} // namespace heddle::sim
