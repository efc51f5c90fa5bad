// A warp's matrix instructions: `mma`, and the loads, stores and moves of its fragments.
#include "simulator/checks/Checker.h"
#include "simulator/ptx/Fragments.h"
#include "simulator/ptx/Instructions.h"

#include <cmath>

namespace heddle::sim::ptx {
namespace {

using Tile = std::array<std::array<uint16_t, tileRows>, tileRows>;

Tile transposed(const Tile &tile) {
  Tile result;
  for (unsigned row = 0; row < tileRows; ++row)
    for (unsigned column = 0; column < tileRows; ++column)
      result[column][row] = tile[row][column];
  return result;
}

void takeWarpWide(Decoder &decoder) {
  decoder.expect("sync");
  decoder.expect("aligned");
}

/// `ldmatrix` and `stmatrix`. Lanes 8t to 8t+7 give the addresses of the rows of tile t.
void decodeTileTransfer(Decoder &decoder) {
  bool stores = decoder.statement.opcode == "stmatrix";
  decoder.requireCapability(stores ? 90 : 75);
  takeWarpWide(decoder);
  decoder.expect("m8n8");
  decoder.takeType("b16");
  unsigned count = decoder.expect("x1 x2 x4")[1] - '0';
  bool transposes = decoder.take("trans");
  Space space = decoder.take("shared shared::cta") ? Space::Shared : Space::Generic;
  std::vector<Register> registers =
      stores ? std::vector<Register>() : decoder.destinations(b32, count);
  Address address = decoder.address(space);
  if (stores)
    registers = decoder.sources(b32, count);

  decoder.emit([=](Warp &warp, LaneMask lanes) {
    if (!warp.converge(lanes))
      return;
    LaneMask rows = lowLanes(count * tileRows);
    Located located =
        locate(warp, rows, address, {stores ? Access::Store : Access::Load, space, tileRowBytes});
    if (located.shared != rows)
      warp.fault(firstLane(rows & ~located.shared), "a row of the matrix is not in shared memory");
    checks::Checker *checker = warp.checker();
    std::array<Tile, 4> tiles;
    if (stores) {
      for (unsigned i = 0; i < count; ++i) {
        Tile tile = readAs<Tile>(warp.values(registers[i]));
        tiles[i] = transposes ? transposed(tile) : tile;
      }
      if (checker)
        checker->store(warp, located, tileRowBytes, {}, std::as_bytes(std::span(tiles)).data(),
                       /*spreads=*/true);
      for (unsigned row : EachLane(rows))
        writeAs(located.pointers[row], tiles[row / tileRows][row % tileRows]);
      return;
    }
    if (checker)
      checker->load(warp, located, tileRowBytes, {}, /*spreads=*/true);
    for (unsigned row : EachLane(rows))
      std::memcpy(tiles[row / tileRows][row % tileRows].data(), located.pointers[row],
                  tileRowBytes);
    for (unsigned i = 0; i < count; ++i)
      writeAs(warp.values(registers[i]), transposes ? transposed(tiles[i]) : tiles[i]);
  });
}

void decodeTileMove(Decoder &decoder) {
  takeWarpWide(decoder);
  decoder.expect("m8n8");
  decoder.expect("trans");
  decoder.takeType("b16");
  Register to = decoder.destination(b32);
  decoder.emit([to, from = decoder.source(b32)](Warp &warp, LaneMask lanes) {
    if (warp.converge(lanes))
      writeAs(warp.values(to), transposed(readAs<Tile>(warp.values(from))));
  });
}

constexpr unsigned maxRows = 16;
constexpr unsigned maxDepth = 32;

/// Writes A, row-major, to `matrix`.
void readFragment(const Frame &frame, std::span<const Register> registers, MatrixElement element,
                  unsigned rows, unsigned depth, float *matrix) {
  std::array<const std::byte *, warpSize> pieces;
  std::array<Chunk, warpSize> packed;
  findFragmentRows(frame, registers, rows, pieces);
  for (size_t i = 0; i < registers.size() * tileRows; ++i)
    packed[i] = readAs<Chunk>(pieces[i]);
  widenElements(element, packed.data(), matrix, size_t{rows} * depth);
}

struct Product {
  Shape shape;
  MatrixElement aElement{};
  MatrixElement bElement{};
  std::vector<Register> a;
  std::vector<Register> b;
  Accumulation accumulation;

  void operator()(Warp &warp, LaneMask lanes) const {
    if (!warp.converge(lanes))
      return;
    std::array<float, size_t{maxRows} * maxDepth> left;
    std::array<float, size_t{maxDepth} * tileRows> columns;
    std::array<float, size_t{maxDepth} * tileRows> right;
    std::array<float, size_t{maxRows} * tileRows> product;
    const Frame &frame = *warp.frame();
    readFragment(frame, a, aElement, shape.m, shape.k, left.data());
    // B is held as its transpose would be as an A.
    readFragment(frame, b, bElement, tileRows, shape.k, columns.data());
    transpose(columns.data(), tileRows, shape.k, right.data());
    multiplyMatrices(left.data(), right.data(), product.data(), shape.m, tileRows, shape.k);
    accumulation.apply(frame, product.data(), shape.m, tileRows, lanes);
    warp.counters().matrixFlops += shape.flops();
  }
};

/// The layouts are those of tf32, with a double in place of each word.
void emitDoubleProduct(Decoder &decoder, Shape shape, const Type &type) {
  unsigned tilesDown = shape.m / tileRows;
  if (shape.k != 4 && (shape.m != 16 || (shape.k != 8 && shape.k != 16)))
    decoder.refuse("there is no such shape for .f64");
  decoder.requireCapability(shape.m == 16 ? 90 : 80);
  decoder.take("rn");
  std::vector<Register> d = decoder.destinations(type, size_t{2} * tilesDown);
  std::vector<Register> a = decoder.sources(type, tilesDown * shape.k / 4);
  std::vector<Register> b = decoder.sources(type, shape.k / 4);
  std::vector<Register> c = decoder.sources(type, d.size());
  auto multiply = [=](Warp &warp, LaneMask lanes) {
    if (!warp.converge(lanes))
      return;
    auto value = [&](Register reg, unsigned lane) {
      return fromStorage<double>(warp.read(reg, true, lane));
    };
    std::array<std::array<double, warpSize>, 4> sums;
    for (unsigned i = 0; i < d.size(); ++i) {
      for (unsigned lane = 0; lane < warpSize; ++lane) {
        unsigned row = lane / 4;
        unsigned column = lane % 4 * 2 + i % 2;
        double sum = value(c[i], lane);
        for (unsigned k = 0; k < shape.k; ++k)
          sum = std::fma(value(a[k / 4 * tilesDown + i / 2], 4 * row + k % 4),
                         value(b[k / 4], 4 * column + k % 4), sum);
        sums[i][lane] = sum;
      }
    }
    for (unsigned i = 0; i < d.size(); ++i)
      writeAs(warp.values(d[i]), sums[i]);
    warp.counters().matrixFlops += shape.flops();
  };
  decoder.emit(multiply).multipliesMatrices = true;
}

void decodeProduct(Decoder &decoder) {
  takeWarpWide(decoder);
  Shape shape = takeShape(decoder);
  if (decoder.expect("row col") != "row" || decoder.expect("row col") != "col")
    decoder.refuse("only the layout .row.col is supported");
  if ((shape.m != 8 && shape.m != maxRows) || shape.n != tileRows)
    decoder.refuse("there is no such shape");
  Type result = decoder.takeType("f32 f16 s32 f64");
  if (result.is("f64")) {
    for (int i = 0; i < 3; ++i)
      decoder.takeType("f64");
    emitDoubleProduct(decoder, shape, result);
    return;
  }
  auto [a, b] = takeOperandTypes(decoder, result);
  Type addend =
      decoder.takeType(result.isFloat() ? (a.is("f16") || a.bits == 8 ? "f32 f16" : "f32") : "s32");
  unsigned tilesAcross = shape.k / (tileRowBytes / a.bytes());
  if (shape.k != tilesAcross * tileRowBytes / a.bytes() || tilesAcross > 2 ||
      (shape.m == 8 && (result.isFloat() || tilesAcross != 1)))
    decoder.refuse(concat("there is no such shape for .", a.name));
  if (a.isFloat() && a.bits == 8) {
    decoder.requireCapability(89);
    decoder.take("kind::f8f6f4");
  }

  Product product{shape, elementOf(a), elementOf(b)};
  Accumulation &sums = product.accumulation;
  sums = {result, addend, !result.isFloat() && decoder.take("satfinite")};
  sums.results = decoder.destinations(b32, accumulatorRegisters(result, shape.m, shape.n));
  product.a = decoder.sources(b32, size_t{tilesAcross} * shape.m / tileRows);
  product.b = decoder.sources(b32, tilesAcross);
  sums.addends = decoder.sources(b32, accumulatorRegisters(addend, shape.m, shape.n));
  decoder.emit(std::move(product)).multipliesMatrices = true;
}

} // namespace

void addMatrixInstructions(InstructionSet &set) {
  set["ldmatrix"] = set["stmatrix"] = decodeTileTransfer;
  set["movmatrix"] = decodeTileMove;
  set["mma"] = decodeProduct;
}

} // namespace heddle::sim::ptx
