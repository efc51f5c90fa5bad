// `tcgen05.mma`. Each quarter of a block's tensor memory gets its own part of the accumulator:
//
//   rows in a block    a quarter has
//   128                32 rows
//   64                 16 rows, in its lower or its upper lanes
//   64, in a pair      32 rows and half of the columns; the upper two quarters have the second half
//
// In a pair, each block supplies its own rows of A and half of the columns of B. An A in tensor
// memory is in the lanes of the rows that it gives. The scales of row or column i of a quarter are
// in that quarter's lane i % 32 and column i / 32. A's rows count from the block's first.
#include "simulator/Cluster.h"
#include "simulator/Floats.h"
#include "simulator/checks/Checker.h"
#include "simulator/ptx/MmaDescriptor.h"
#include "simulator/ptx/Tcgen05.h"

#include <algorithm>

namespace heddle::sim::ptx {
namespace {

constexpr unsigned quarterLanes = TensorMemory::quarterLanes;
constexpr unsigned depthWords = depthBytes / sizeof(uint32_t);

/// `keeps` multiplies what the accumulator held, which is not read if that is 0.
HEDDLE_VECTOR_CLONES void accumulate(const MmaDescriptor &mma, float keeps,
                                     const float *__restrict product, uint32_t *__restrict words,
                                     unsigned count) {
  if (keeps == 0)
    std::fill_n(words, count, 0);
  if (mma.accumulator == MmaDescriptor::F32)
    for (unsigned i = 0; i < count; ++i)
      words[i] = toStorage(fromStorage<float>(words[i]) * keeps + product[i]);
  else if (mma.accumulator == MmaDescriptor::F16)
    for (unsigned i = 0; i < count; ++i)
      words[i] = floatToHalf(halfToFloat(words[i]) * keeps + product[i]);
  else
    for (unsigned i = 0; i < count; ++i)
      words[i] = accumulateInteger(words[i], product[i], mma.saturates);
}

/// One execution, from its issue until a wait for it.
struct Work {
  MmaForm form;
  MmaDescriptor mma;
  unsigned firstRank = 0;
  Cell d;
  /// By block of the pair. `a` is empty if A is in tensor memory.
  std::vector<PendingOperand> a, b;
  uint32_t aColumn = 0, aScales = 0, bScales = 0;
  float keeps = 0;
  /// For each quarter of each block, the lanes that are not written.
  std::array<uint32_t, size_t{2} * TensorMemory::quarters> disabled = {};

  unsigned blockCount() const { return form.pairs ? 2 : 1; }
  unsigned blockRows() const { return mma.m / blockCount(); }
  unsigned blockColumns() const { return mma.n / blockCount(); }
  bool splitsColumns() const { return form.pairs && blockRows() < TensorMemory::lanes; }
  unsigned quarterRows() const { return mma.m == 64 ? quarterLanes / 2 : quarterLanes; }
  unsigned quarterColumns() const { return splitsColumns() ? blockColumns() : mma.n; }
  unsigned firstRowOf(unsigned quarter) const { return quarter * quarterRows() % blockRows(); }

  void operator()(Warp &waiter) const {
    Right right;
    for (unsigned block = 0; block < blockCount(); ++block)
      b[block].widen(mma.b, blockColumns(), /*alongK=*/false, rightOf(right, block));
    for (unsigned i = 0; mma.negates && i < mma.n * mma.k; ++i)
      right[i] = -right[i];
    for (unsigned block = 0; block < blockCount(); ++block) {
      const TensorMemory &memory = waiter.cluster.block(firstRank + block).tensorMemory;
      std::array<float, size_t{TensorMemory::lanes} * maxDepth> left;
      if (!a.empty())
        a[block].widen(mma.a, blockRows(), /*alongK=*/true, left.data());
      for (unsigned quarter = 0; quarter < TensorMemory::quarters; ++quarter) {
        float *rows = &left[size_t{firstRowOf(quarter)} * mma.k];
        for (unsigned row = 0; a.empty() && row < quarterRows(); ++row)
          widenElements(mma.a.element, memory.at(laneOf(quarter) + row, aColumn),
                        rows + size_t{row} * mma.k, mma.k);
        multiply(memory, quarter, rows, right, disabled[block * TensorMemory::quarters + quarter]);
      }
    }
  }

private:
  /// The part from each block in turn, with a row for each k.
  using Right = std::array<float, size_t{maxColumns} * maxDepth>;

  unsigned laneOf(unsigned quarter) const { return quarter * quarterLanes + d.lane; }
  float *rightOf(Right &right, unsigned block) const {
    return &right[size_t{block} * blockColumns() * mma.k];
  }

  /// The ISA wants a copy of A's in every quarter, so one that differs from another is NaN.
  void readScales(const TensorMemory &memory, unsigned quarter, bool ofA, unsigned first,
                  unsigned count, float *values) const {
    std::array<uint8_t, size_t{maxBlocks} * maxColumns> packed;
    for (unsigned i = 0; i < count; ++i) {
      auto wordIn = [&](unsigned copy) {
        uint32_t word = *memory.at(copy * quarterLanes + (first + i) % quarterLanes,
                                   (ofA ? aScales : bScales) + (first + i) / quarterLanes);
        return word >> 8 * (ofA ? mma.a : mma.b).scaleByte & lowLanes(8 * form.blocks);
      };
      uint32_t word = wordIn(quarter);
      for (unsigned copy = 0; ofA && copy < TensorMemory::quarters; ++copy)
        word = wordIn(copy) == word ? word : UINT32_MAX;
      for (unsigned block = 0; block < form.blocks; ++block)
        packed[block * count + i] = word >> 8 * block;
    }
    widenElements(mma.scale, packed.data(), values, size_t{form.blocks} * count);
  }

  void multiply(const TensorMemory &memory, unsigned quarter, const float *left, Right &right,
                uint32_t skipped) const {
    unsigned rows = quarterRows(), columns = blockColumns();
    for (unsigned first = 0; first < quarterColumns(); first += columns) {
      const float *part = rightOf(right, splitsColumns() ? quarter / 2 : first / columns);
      std::array<float, size_t{quarterLanes} * maxColumns> product;
      std::array<float, size_t{maxBlocks} * maxColumns> ofA, ofB;
      if (form.blocks != 0) {
        readScales(memory, quarter, /*ofA=*/true, firstRowOf(quarter), rows, ofA.data());
        readScales(memory, quarter, /*ofA=*/false, first, columns, ofB.data());
      }
      multiplyMatrices(left, part, product.data(), rows, columns, mma.k,
                       {form.blocks, ofA.data(), ofB.data()});
      for (unsigned row = 0; row < rows; ++row)
        if (!hasLane(skipped, d.lane + row))
          accumulate(mma, keeps, &product[size_t{row} * columns],
                     memory.at(laneOf(quarter) + row, d.column + first), columns);
    }
  }
};

struct Mma {
  MmaForm form;
  TensorAddress d, aAddress, aScales, bScales;
  Register aDescriptor, bDescriptor, descriptor, adds;
  std::vector<Register> disabled;
  float keeps = 1;

  Work prepare(const Warp &warp, unsigned lane) const {
    Work work{form};
    uint32_t bits = warp.values(descriptor)[lane];
    if (std::string objection = work.mma.decode(form, bits); !objection.empty())
      warp.fault(lane, concat("the instruction descriptor ", hex(bits), " ", objection));
    work.firstRank = firstLane(ranksOfGroup(warp, lane, form.pairs));
    work.d = d.of(warp, lane);
    if (work.d.lane != 0 && work.d.lane != quarterLanes - work.quarterRows())
      warp.fault(lane, concat("an accumulator of ", work.mma.m, " rows cannot start at lane ",
                              work.d.lane, " of tensor memory"));
    if (aAddress) {
      Cell cell = aAddress.of(warp, lane);
      if (cell.lane != work.d.lane || work.mma.a.transposed)
        warp.fault(
            lane,
            "an A in tensor memory must start at the accumulator's lane, and cannot be transposed");
      work.aColumn = cell.column;
    }
    if (form.blocks != 0) {
      work.aScales = aScales.columnOf(warp, lane);
      work.bScales = bScales.columnOf(warp, lane);
    }
    work.keeps = fromStorage<bool>(warp.values(adds)[lane]) ? keeps : 0;
    for (size_t i = 0; i < disabled.size(); ++i)
      work.disabled[i] = warp.values(disabled[i])[lane];
    return work;
  }

  void operator()(Warp &warp, unsigned lane) const {
    Work work = prepare(warp, lane);
    const MmaDescriptor &mma = work.mma;
    auto findChunks = [&](Register descriptor, const OperandFormat &format, unsigned rows) {
      return SharedMatrix::ofTcgen05(warp, lane, descriptor, format).chunks(0, rows, format);
    };
    std::vector<uint32_t> aChunks, bChunks = findChunks(bDescriptor, mma.b, work.blockColumns());
    if (!aAddress)
      aChunks = findChunks(aDescriptor, mma.a, work.blockRows());
    auto bands = static_cast<uint8_t>(mma.m == 64 ? TensorArea::lowerBands
                                                        << work.d.lane / TensorMemory::bandLanes
                                                  : TensorArea::allBands);

    checks::TensorAccess access{.op = checks::TensorAccess::Mma,
                                .updates = work.keeps != 0,
                                .accumulator = {work.d.column, mma.m, mma.n}};
    for (unsigned rank = work.firstRank; rank < work.firstRank + work.blockCount(); ++rank) {
      auto area = [&](uint32_t column, uint32_t columns) {
        return requireAllocated(warp, lane, {rank, bands, column, columns});
      };
      access.writes.push_back(area(work.d.column, work.quarterColumns()));
      work.b.emplace_back(access.operands.emplace_back(locateChunks(warp, lane, rank, bChunks)));
      if (aAddress)
        access.reads.push_back(area(work.aColumn, depthWords));
      else
        work.a.emplace_back(access.operands.emplace_back(locateChunks(warp, lane, rank, aChunks)));
      if (form.blocks != 0) {
        access.reads.push_back(area(work.aScales, work.blockRows() / quarterLanes));
        // The last column of B's may be only half full.
        unsigned halves =
            alignUp(work.quarterColumns(), TensorMemory::bandLanes) / TensorMemory::bandLanes;
        if (halves > 1)
          access.reads.push_back(area(work.bScales, halves / 2));
        if (halves % 2 != 0)
          access.reads.push_back(requireAllocated(
              warp, lane, {rank, TensorArea::lowerBands, work.bScales + halves / 2, 1}));
      }
    }
    if (checks::Checker *checker = warp.checker())
      checker->accessTensor(warp, lane, access);
    warp.counters().matrixFlops += uint64_t{2} * mma.m * mma.n * mma.k;
    warp.cluster.tensorWork.emplace_back(std::move(work));
  }
};

MmaForm takeForm(Decoder &decoder) {
  auto kind = decoder.expectFrom<MmaKind>({{"kind::f16", MmaKind::F16},
                                           {"kind::tf32", MmaKind::Tf32},
                                           {"kind::f8f6f4", MmaKind::F8F6F4},
                                           {"kind::i8", MmaKind::I8},
                                           {"kind::mxf8f6f4", MmaKind::MxF8F6F4},
                                           {"kind::mxf4", MmaKind::MxF4},
                                           {"kind::mxf4nvf4", MmaKind::MxF4NvF4}});
  MmaForm form{kind, takePairing(decoder)};
  if (form.kind == MmaKind::I8)
    decoder.requireChip("100 110", "a");
  if (form.kind < MmaKind::MxF8F6F4)
    return form;
  decoder.expect("block_scale");
  if (decoder.has("scale_vec::1X scale_vec::2X scale_vec::4X"))
    decoder.requireChip(tcgen05Chips, "a");
  if (form.kind == MmaKind::MxF4NvF4) {
    form.blocks =
        decoder.expectFrom<unsigned>({{"block16 scale_vec::4X", 4}, {"block32 scale_vec::2X", 2}});
  } else {
    form.blocks = form.kind == MmaKind::MxF4 ? 2 : 1;
    decoder.take(concat("block32 scale_vec::", form.blocks, "X"));
  }
  return form;
}

} // namespace

void decodeTensorMma(Decoder &decoder) {
  if (decoder.has("sp ws ashift"))
    decoder.refuse("the simulator does not support .sp, .ws or .ashift");
  Mma mma{takeForm(decoder)};
  // The tensor core may always read A again, so its collector makes no difference.
  decoder.take("collector::a::fill collector::a::use collector::a::lastuse collector::a::discard");
  mma.d = TensorAddress(decoder);
  if (decoder.peek().kind == Operand::Memory)
    mma.aAddress = TensorAddress(decoder);
  else
    mma.aDescriptor = decoder.source(b64);
  mma.bDescriptor = decoder.source(b64);
  mma.descriptor = decoder.source(b32);
  if (mma.form.blocks != 0) {
    mma.aScales = TensorAddress(decoder);
    mma.bScales = TensorAddress(decoder);
  } else if (decoder.peek().kind == Operand::Vector) {
    mma.disabled = decoder.sources(b32, size_t{TensorMemory::quarters} * (mma.form.pairs ? 2 : 1));
  }
  mma.adds = decoder.source(predicateType);
  if (mma.form.kind <= MmaKind::Tf32 && decoder.operandsLeft() != 0) {
    decoder.requireChip("100 103");
    uint64_t shift = decoder.immediate();
    if (shift > 15)
      decoder.refuse("the accumulator's scale is 0 to 15");
    mma.keeps /= static_cast<float>(1U << shift);
  }
  decoder.emitEachLane(std::move(mma)).multipliesMatrices = true;
}

} // namespace heddle::sim::ptx
