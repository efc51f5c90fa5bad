// `wgmma`. Each of the four warps computes its own 16 rows, at the wait that retires the MMA.
#include "simulator/Block.h"
#include "simulator/checks/Checker.h"
#include "simulator/ptx/Fragments.h"
#include "simulator/ptx/Instructions.h"
#include "simulator/ptx/SharedMatrix.h"

namespace heddle::sim::ptx {
namespace {

constexpr unsigned rowsPerWarp = 16;

/// A or B: in shared memory, or for A in `registers`.
struct MmaOperand : OperandFormat {
  Register descriptor;
  std::vector<Register> registers;
};

struct Mma {
  Shape shape;
  MmaOperand a;
  MmaOperand b;
  Register adds;
  bool negates = false;
  Accumulation accumulation;

  void operator()(Warp &warp) const {
    if (alignUp(warp.index + 1, warpsPerGroup) * warpSize > warp.grid.threadsPerBlock())
      warp.fault(0, "this instruction needs a whole warpgroup of four warps");
    unsigned firstRow = warp.index % warpsPerGroup * rowsPerWarp;
    std::vector<const std::byte *> aChunks = findChunks(warp, a, firstRow, rowsPerWarp);
    std::vector<const std::byte *> bChunks = findChunks(warp, b, 0, shape.n);
    if (checks::Checker *checker = warp.checker()) {
      checker->startWgmma(warp, accumulation.results, a.registers);
      if (a.descriptor)
        checker->readOperand(warp, aChunks);
      checker->readOperand(warp, bChunks);
    }
    warp.mmas.start([this, frame = warp.frame(), addingLanes = warp.test(adds),
                     left = PendingOperand(std::move(aChunks)),
                     right = PendingOperand(std::move(bChunks))] {
      complete(*frame, left, right, addingLanes);
    });
    warp.counters().matrixFlops += shape.flops() / warpsPerGroup;
  }

private:
  using Matrix = std::array<float, size_t{maxColumns} * depthBytes>;

  static std::vector<const std::byte *> findChunks(const Warp &warp, const MmaOperand &operand,
                                                   unsigned firstRow, unsigned rows) {
    if (!operand.descriptor) {
      std::vector<const std::byte *> chunks(size_t{rows} * depthBytes / tileRowBytes);
      findFragmentRows(*warp.frame(), operand.registers, rows, chunks);
      return chunks;
    }
    if (LaneMask same = warp.agreeing(warp.allLanes(), operand.descriptor, /*wide=*/true);
        same != warp.allLanes())
      warp.fault(firstLane(~same), "the lanes hold different matrix descriptors");
    auto matrix = SharedMatrix::ofWgmma(warp.values<uint64_t>(operand.descriptor)[0]);
    return locateChunks(warp, 0, warp.block.rank, matrix.chunks(firstRow, rows, operand));
  }

  void complete(const Frame &frame, const PendingOperand &aChunks, const PendingOperand &bChunks,
                LaneMask addingLanes) const {
    Matrix left;
    Matrix right;
    aChunks.widen(a, rowsPerWarp, /*alongK=*/true, left.data());
    bChunks.widen(b, shape.n, /*alongK=*/false, right.data());
    for (unsigned i = 0; negates && i < rowsPerWarp * shape.k; ++i)
      left[i] = -left[i];
    std::array<float, size_t{rowsPerWarp} * maxColumns> product;
    if (a.element == MatrixElement::E4M3 || a.element == MatrixElement::E5M2) {
      accumulation.read(frame, product.data(), rowsPerWarp, shape.n, addingLanes);
      addShortProducts(a.element, b.element, left.data(), right.data(), product.data(), rowsPerWarp,
                       shape.n, shape.k);
      return accumulation.apply(frame, product.data(), rowsPerWarp, shape.n, /*addingLanes=*/0);
    }
    multiplyMatrices(left.data(), right.data(), product.data(), rowsPerWarp, shape.n, shape.k);
    accumulation.apply(frame, product.data(), rowsPerWarp, shape.n, addingLanes);
  }
};

/// An immediate that must be `no` or `yes`.
bool takeSwitch(Decoder &decoder, int64_t no, int64_t yes) {
  auto value = static_cast<int64_t>(decoder.immediate());
  if (value != no && value != yes)
    decoder.refuse(concat("expected ", no, " or ", yes, ", found ", value));
  return value == yes;
}

void decodeMma(Decoder &decoder) {
  Shape shape = takeShape(decoder);
  Type result = decoder.takeType("f32 f16 s32");
  auto [a, b] = takeOperandTypes(decoder, result);
  unsigned columnStep = result.isFloat() || shape.n <= 32 ? 8 : 16;
  if (shape.m != warpsPerGroup * rowsPerWarp || shape.n % columnStep != 0 || shape.n > maxColumns ||
      shape.k != depthBytes / a.bytes())
    decoder.refuse(concat("there is no such shape for .", a.name));

  Mma mma{shape, {{elementOf(a)}}, {{elementOf(b)}}};
  Accumulation &accumulation = mma.accumulation;
  accumulation = {result, result, !result.isFloat() && decoder.take("satfinite")};
  accumulation.addends = accumulation.results =
      decoder.destinations(b32, accumulatorRegisters(result, rowsPerWarp, shape.n));
  if (decoder.peek().kind == Operand::Vector)
    mma.a.registers = decoder.sources(b32, 4);
  else
    mma.a.descriptor = decoder.source(b64);
  mma.b.descriptor = decoder.source(b64);
  mma.adds = decoder.source(predicateType);
  if (result.isFloat()) {
    mma.negates = takeSwitch(decoder, 1, -1);
    mma.negates ^= takeSwitch(decoder, 1, -1);
  }
  if (a.bits == 16) {
    mma.a.transposed = mma.a.descriptor && takeSwitch(decoder, 0, 1);
    mma.b.transposed = takeSwitch(decoder, 0, 1);
  }
  decoder.emitWarpWide(std::move(mma)).multipliesMatrices = true;
}

} // namespace

void decodeWarpgroup(Decoder &decoder) {
  std::string_view kind = decoder.expect("mma_async fence commit_group wait_group");
  if (std::string_view target = decoder.builder.symbols.syntax.target; target != "sm_90a")
    decoder.refuse(concat("it needs sm_90a, and the target is ", target));
  decoder.expectAll({"sync", "aligned"});
  if (kind == "mma_async") {
    decodeMma(decoder);
  } else if (kind == "wait_group") {
    decoder.emitWarpWide([pending = decoder.immediate()](Warp &warp) {
      warp.mmas.wait(pending);
      if (checks::Checker *checker = warp.checker())
        checker->order.wait(warp, checks::Queue::Mmas, warp.allLanes(), pending);
    });
  } else if (kind == "commit_group") {
    decoder.emitWarpWide([](Warp &warp) {
      warp.mmas.commit();
      if (checks::Checker *checker = warp.checker())
        checker->order.commit(warp, checks::Queue::Mmas, warp.allLanes());
    });
  } else {
    decoder.emitWarpWide([](Warp &warp) {
      if (warp.checker())
        warp.checker()->fenceWgmma(warp);
    });
  }
}

} // namespace heddle::sim::ptx
