// `wgmma`. Each of the four warps computes its own 16 rows, at the wait that retires the product.
#include "simulator/Block.h"
#include "simulator/checks/Checker.h"
#include "simulator/ptx/Fragments.h"
#include "simulator/ptx/Instructions.h"
#include "simulator/ptx/SharedMatrix.h"

namespace heddle::sim::ptx {
namespace {

constexpr unsigned warpsPerGroup = 4;
constexpr unsigned rowsPerWarp = 16;
constexpr unsigned maxColumns = 256;
constexpr unsigned maxDepth = depthBytes;

/// A or B: in shared memory, or for A in `registers`.
struct Factor {
  MatrixElement element{};
  Register descriptor;
  std::vector<Register> registers;
  bool transposed = false;
};

struct Product {
  Shape shape;
  Factor a;
  Factor b;
  Register adds;
  bool negates = false;
  Accumulation accumulation;

  void operator()(Warp &warp, LaneMask lanes) const {
    if (!warp.converge(lanes))
      return;
    if (alignUp(warp.index() + 1, warpsPerGroup) * warpSize > warp.block().grid().threadsPerBlock())
      warp.fault(0, "this instruction needs a whole warpgroup of four warps");
    unsigned firstRow = warp.index() % warpsPerGroup * rowsPerWarp;
    std::vector<const std::byte *> aChunks = findChunks(warp, a, firstRow, rowsPerWarp);
    std::vector<const std::byte *> bChunks = findChunks(warp, b, 0, shape.n);
    if (checks::Checker *checker = warp.checker()) {
      checker->productsOf(warp).start(warp, accumulation.results, a.registers);
      if (a.descriptor)
        checker->readFactor(warp, aChunks);
      checker->readFactor(warp, bChunks);
    }
    warp.asyncMmas().start([this, frame = warp.frame(), addingLanes = warp.test(adds),
                            left = PendingOperand(std::move(aChunks)),
                            right = PendingOperand(std::move(bChunks))] {
      complete(*frame, left, right, addingLanes);
    });
    warp.counters().matrixFlops += shape.flops() / warpsPerGroup;
  }

private:
  using Matrix = std::array<float, size_t{maxColumns} * maxDepth>;

  static std::vector<const std::byte *> findChunks(const Warp &warp, const Factor &factor,
                                                   unsigned firstRow, unsigned rows) {
    if (!factor.descriptor) {
      std::vector<const std::byte *> chunks(size_t{rows} * depthBytes / tileRowBytes);
      findFragmentRows(*warp.frame(), factor.registers, rows, chunks);
      return chunks;
    }
    if (LaneMask same = warp.agreeing(warp.allLanes(), factor.descriptor, /*wide=*/true);
        same != warp.allLanes())
      warp.fault(firstLane(~same), "the lanes hold different matrix descriptors");
    auto matrix = SharedMatrix::ofWgmma(warp.values<uint64_t>(factor.descriptor)[0]);
    return locateChunks(warp, 0, warp.block().rank(),
                        factor.transposed
                            ? matrix.transposedChunks(firstRow, rows, bitsOf(factor.element))
                            : matrix.chunks(firstRow, rows));
  }

  /// Gives a factor with its rows contiguous along K if `alongK`, and else along M or N.
  void widen(const Factor &factor, const PendingOperand &pending, unsigned rows, bool alongK,
             Matrix &matrix) const {
    widenOperand(factor.element, pending.finish(), factor.transposed ? shape.k : rows,
                 factor.transposed ? rows : shape.k, factor.transposed == alongK, matrix.data());
  }

  void complete(const Frame &frame, const PendingOperand &aChunks, const PendingOperand &bChunks,
                LaneMask addingLanes) const {
    Matrix left;
    Matrix right;
    widen(a, aChunks, rowsPerWarp, /*alongK=*/true, left);
    widen(b, bChunks, shape.n, /*alongK=*/false, right);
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

void decodeProduct(Decoder &decoder) {
  Shape shape = takeShape(decoder);
  Type result = decoder.takeType("f32 f16 s32");
  auto [a, b] = takeOperandTypes(decoder, result);
  unsigned columnStep = result.isFloat() || shape.n <= 32 ? 8 : 16;
  if (shape.m != warpsPerGroup * rowsPerWarp || shape.n % columnStep != 0 || shape.n > maxColumns ||
      shape.k != depthBytes / a.bytes())
    decoder.refuse(concat("there is no such shape for .", a.name));

  Product product{shape, {elementOf(a)}, {elementOf(b)}};
  Accumulation &sums = product.accumulation;
  sums = {result, result, !result.isFloat() && decoder.take("satfinite")};
  sums.addends = sums.results =
      decoder.destinations(b32, accumulatorRegisters(result, rowsPerWarp, shape.n));
  if (decoder.peek().kind == Operand::Vector)
    product.a.registers = decoder.sources(b32, 4);
  else
    product.a.descriptor = decoder.source(b64);
  product.b.descriptor = decoder.source(b64);
  product.adds = decoder.source(predicateType);
  if (result.isFloat()) {
    product.negates = takeSwitch(decoder, 1, -1);
    product.negates ^= takeSwitch(decoder, 1, -1);
  }
  if (a.bits == 16) {
    product.a.transposed = product.a.descriptor && takeSwitch(decoder, 0, 1);
    product.b.transposed = takeSwitch(decoder, 0, 1);
  }
  decoder.emit(std::move(product)).multipliesMatrices = true;
}

void decodeWarpgroup(Decoder &decoder) {
  std::string_view kind = decoder.expect("mma_async fence commit_group wait_group");
  if (std::string_view target = decoder.builder.symbols.syntax.target; target != "sm_90a")
    decoder.refuse(concat("it needs sm_90a, and the target is ", target));
  decoder.expect("sync");
  decoder.expect("aligned");
  if (kind == "mma_async") {
    decodeProduct(decoder);
  } else if (kind == "wait_group") {
    decoder.emit([pending = decoder.immediate()](Warp &warp, LaneMask lanes) {
      if (!warp.converge(lanes))
        return;
      warp.asyncMmas().wait(pending);
      if (checks::Checker *checker = warp.checker()) {
        checker->productsOf(warp).wait(pending);
        checker->order.wait(warp, checks::Queue::Mmas, lanes, pending);
      }
    });
  } else if (kind == "commit_group") {
    decoder.emit([](Warp &warp, LaneMask lanes) {
      if (!warp.converge(lanes))
        return;
      warp.asyncMmas().commit();
      if (checks::Checker *checker = warp.checker()) {
        checker->productsOf(warp).commit();
        checker->order.commit(warp, checks::Queue::Mmas, lanes);
      }
    });
  } else {
    decoder.emit([](Warp &warp, LaneMask lanes) {
      if (warp.converge(lanes) && warp.checker())
        warp.checker()->productsOf(warp).fence();
    });
  }
}

} // namespace

void addWarpgroupInstructions(InstructionSet &set) { set["wgmma"] = decodeWarpgroup; }

} // namespace heddle::sim::ptx
