// `tcgen05.cp` and `.shift`, with which the tensor core moves data.
#include "simulator/Cluster.h"
#include "simulator/checks/Checker.h"
#include "simulator/ptx/Fragments.h"
#include "simulator/ptx/SharedMatrix.h"
#include "simulator/ptx/Tcgen05.h"

namespace heddle::sim::ptx {
namespace {

constexpr unsigned quarterLanes = TensorMemory::quarterLanes;
constexpr uint32_t wordBytes = sizeof(uint32_t);

struct Copy {
  bool pairs = false;
  unsigned rows = 0;
  unsigned rowBytes = 0;
  /// With 64 rows: whether the first two quarters of tensor memory get the same rows.
  bool repeatsAtOnce = false;
  unsigned paddedBits = 0;
  TensorAddress to;
  Register descriptor;

  /// Four rows go to the first lane of each quarter.
  bool fillsLanes() const { return rows != TensorMemory::quarters; }

  unsigned rowOf(unsigned lane) const {
    if (!fillsLanes())
      return lane / quarterLanes;
    return repeatsAtOnce ? lane / rows * quarterLanes + lane % quarterLanes : lane % rows;
  }

  void operator()(Warp &warp, unsigned lane) const {
    uint32_t column = to.columnOf(warp, lane);
    std::vector<uint32_t> addresses =
        SharedMatrix::ofTcgen05(warp, lane, descriptor).chunks(0, rows, rowBytes);
    checks::TensorAccess access{.op = checks::TensorAccess::Copy, .updates = !fillsLanes()};
    for (unsigned rank : EachLane(ranksOfGroup(warp, lane, pairs))) {
      access.writes.push_back(
          requireAllocated(warp, lane,
                           {rank, fillsLanes() ? TensorArea::allBands : TensorArea::lowerBands,
                            column, rowBytes / wordBytes}));
      access.operands.push_back(locateChunks(warp, lane, rank, addresses));
      PendingOperand source(access.operands.back());
      warp.cluster.tensorWork.emplace_back(
          [this, rank, column, source = std::move(source)](Warp &waiter) {
            finish(source.finish(), waiter.cluster.block(rank).tensorMemory, column);
          });
    }
    if (checks::Checker *checker = warp.checker())
      checker->accessTensor(warp, lane, access);
  }

  void finish(std::vector<Chunk> chunks, const TensorMemory &memory, uint32_t column) const {
    if (paddedBits != 0)
      spreadForMma(chunks, paddedBits);
    for (unsigned lane = 0; lane < TensorMemory::lanes; lane += fillsLanes() ? 1 : quarterLanes)
      std::memcpy(memory.at(lane, column), &chunks[size_t{rowOf(lane)} * rowBytes / sizeof(Chunk)],
                  rowBytes);
  }
};

/// In each quarter, every lane but the last gets the words of the next.
void startShift(Warp &warp, unsigned lane, bool pairs, Cell cell) {
  if (cell.lane % quarterLanes != 0 || cell.lane >= TensorMemory::lanes)
    warp.fault(lane,
               concat("a shift must start at a multiple of 32 lanes, not at lane ", cell.lane));
  checks::TensorAccess access{.op = checks::TensorAccess::Shift, .updates = true};
  for (unsigned rank : EachLane(ranksOfGroup(warp, lane, pairs))) {
    access.writes.push_back(requireAllocated(
        warp, lane, {rank, TensorArea::allBands, cell.column, depthBytes / wordBytes}));
    warp.cluster.tensorWork.emplace_back([=](Warp &waiter) {
      const TensorMemory &memory = waiter.cluster.block(rank).tensorMemory;
      for (unsigned row = 1; row < TensorMemory::lanes; ++row)
        if (row % quarterLanes != 0)
          std::memcpy(memory.at(row - 1, cell.column), memory.at(row, cell.column), depthBytes);
    });
  }
  if (checks::Checker *checker = warp.checker())
    checker->accessTensor(warp, lane, access);
}

} // namespace

void decodeTensorCopy(Decoder &decoder) {
  Copy copy{takePairing(decoder)};
  std::string_view shape = decoder.expect("128x256b 4x256b 128x128b 64x128b 32x128b");
  std::from_chars(shape.begin(), shape.end(), copy.rows);
  copy.rowBytes = shape.ends_with("256b") ? 32 : 16;
  if (copy.rows == 64)
    copy.repeatsAtOnce = decoder.expect("warpx2::02_13 warpx2::01_23") == "warpx2::01_23";
  if (copy.rows == 32)
    decoder.expect("warpx4");
  copy.paddedBits = takePaddedBits(decoder);
  copy.to = TensorAddress(decoder);
  copy.descriptor = decoder.source(b64);
  decoder.emitEachLane(copy);
}

void decodeTensorShift(Decoder &decoder) {
  decoder.requireChip(tcgen05Chips, "a");
  decoder.expect("down");
  bool pairs = takePairing(decoder);
  decoder.emitEachLane([pairs, address = TensorAddress(decoder)](Warp &warp, unsigned lane) {
    startShift(warp, lane, pairs, address.of(warp, lane));
  });
}

} // namespace heddle::sim::ptx
