// A warp's matrix instructions: `mma`, and the loads, stores and moves of its fragments.
#include "simulator/checks/Checker.h"
#include "simulator/ptx/Fragments.h"
#include "simulator/ptx/Instructions.h"
#include "simulator/ptx/SharedMatrix.h"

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

using Rows = std::array<Chunk, warpSize>;

/// `ldmatrix` and `stmatrix`. Lanes 8t to 8t+7 give the addresses of the rows of tile t, and each
/// register stands for one tile.
struct TileTransfer {
  bool stores = false;
  /// The width of an element if the matrix is transposed, and else 0.
  unsigned transposedBits = 0;
  /// The width of an element if it is padded in memory, and else 0.
  unsigned paddedBits = 0;
  Space space = Space::Generic;
  Address address;
  std::vector<Register> registers;

  void operator()(Warp &warp) const {
    LaneMask used = lowLanes(registers.size() * tileRows);
    Located located =
        locate(warp, used, address, {stores ? Access::Store : Access::Load, space, tileRowBytes});
    if (located.shared != used)
      warp.fault(firstLane(used & ~located.shared), "a row of the matrix is not in shared memory");
    stores ? store(warp, located) : load(warp, located);
  }

private:
  void store(Warp &warp, const Located &located) const {
    Rows rows;
    for (size_t i = 0; i < registers.size(); ++i) {
      const uint32_t *words = warp.values(registers[i]);
      Chunk *tile = &rows[i * tileRows];
      if (transposedBits != 8) {
        writeAs(tile, transposedBits != 0 ? transposed(readAs<Tile>(words)) : readAs<Tile>(words));
        continue;
      }
      for (unsigned lane = 0; lane < warpSize; ++lane)
        for (unsigned byte = 0; byte < 4; ++byte)
          tile[lane % 4 * 2 + byte % 2][lane / 4 + byte / 2 * 8] =
              static_cast<std::byte>(words[lane] >> 8 * byte);
    }
    if (checks::Checker *checker = warp.checker())
      checker->store(warp, located, tileRowBytes, {}, std::as_bytes(std::span(rows)).data(),
                     /*spreads=*/true);
    for (unsigned row : EachLane(located.shared))
      writeAs(located.pointers[row], rows[row]);
  }

  void load(Warp &warp, const Located &located) const {
    if (checks::Checker *checker = warp.checker())
      checker->load(warp, located, tileRowBytes, {}, /*spreads=*/true);
    Rows rows;
    for (unsigned row : EachLane(located.shared)) {
      rows[row] = readAs<Chunk>(located.pointers[row]);
      if (paddedBits != 0)
        rows[row] = spreadElements(rows[row], paddedBits);
    }
    for (size_t i = 0; i < registers.size(); ++i) {
      uint32_t *words = warp.values(registers[i]);
      if (transposedBits != 8) {
        auto tile = readAs<Tile>(&rows[i * tileRows]);
        writeAs(words, transposedBits != 0 ? transposed(tile) : tile);
        continue;
      }
      // Two registers share 16 rows, and each has 8 of their columns.
      auto *bytes = reinterpret_cast<std::byte *>(words);
      for (unsigned byte = 0; byte < 4 * warpSize; ++byte)
        bytes[byte] = rows[i / 2 * 16 + byte % 16][i % 2 * 8 + byte / 16];
    }
  }
};

void decodeTileTransfer(Decoder &decoder) {
  TileTransfer transfer{.stores = decoder.statement.opcode == "stmatrix"};
  decoder.requireCapability(transfer.stores ? 90 : 75);
  decoder.expectAll({"sync", "aligned"});
  std::string_view shape = decoder.expect(transfer.stores ? "m8n8 m16n8" : "m8n8 m8n16 m16n16");
  unsigned count = decoder.expect(shape == "m16n16" ? "x1 x2" : "x1 x2 x4")[1] - '0';
  if (shape == "m8n8") {
    decoder.takeType("b16");
    transfer.transposedBits = decoder.take("trans") ? 16 : 0;
  } else {
    decoder.requireChip(blackwellChips);
    transfer.paddedBits = transfer.stores ? 0 : takePaddedBits(decoder);
    if (transfer.paddedBits == 0)
      decoder.expect(shape == "m8n16" ? "b8x16" : "b8");
    if (shape != "m8n16") {
      decoder.expect("trans");
      transfer.transposedBits = 8;
    }
    count *= shape == "m16n16" ? 2 : 1;
  }
  transfer.space = decoder.take("shared shared::cta") ? Space::Shared : Space::Generic;
  std::tie(transfer.address, transfer.registers) =
      decoder.addressAndData(transfer.stores, transfer.space, b32, count);
  decoder.emitWarpWide(std::move(transfer));
}

void decodeTileMove(Decoder &decoder) {
  decoder.expectAll({"sync", "aligned", "m8n8", "trans"});
  decoder.takeType("b16");
  Register to = decoder.destination(b32);
  decoder.emitWarpWide([to, from = decoder.source(b32)](Warp &warp) {
    writeAs(warp.values(to), transposed(readAs<Tile>(warp.values(from))));
  });
}

constexpr unsigned maxRows = 16;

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

/// The block scales of A or B. A row's are in a lane of the quad that holds the row.
struct Scales {
  Register data;
  /// Which bytes, and which lanes of each quad.
  std::vector<Register> selectors;

  void read(const Warp &warp, MatrixElement element, unsigned blocks, unsigned rows,
            float *values) const {
    unsigned tiles = rows / tileRows;
    unsigned byte = static_cast<uint16_t>(warp.values(selectors[0])[0]);
    unsigned first = static_cast<uint16_t>(warp.values(selectors[1])[0]) * tiles;
    if (byte % blocks != 0 || byte >= 4 || first >= 4)
      warp.fault(0,
                 concat("there are no block scales at byte ", byte, " of thread ", first / tiles));
    std::array<uint8_t, size_t{maxBlocks} * maxRows> packed;
    for (unsigned block = 0; block < blocks; ++block)
      for (unsigned row = 0; row < rows; ++row)
        packed[block * rows + row] =
            warp.values(data)[row % tileRows * 4 + first + row / tileRows] >> 8 * (byte + block);
    widenElements(element, packed.data(), values, size_t{blocks} * rows);
  }
};

struct Mma {
  Shape shape;
  MatrixElement aElement{};
  MatrixElement bElement{};
  std::vector<Register> a;
  std::vector<Register> b;
  Accumulation accumulation;
  /// How many scales a row has along K; 0 for none.
  unsigned blocks = 0;
  MatrixElement scaleElement{};
  Scales aScales;
  Scales bScales;

  void operator()(Warp &warp) const {
    std::array<float, size_t{maxRows} * maxDepth> left;
    std::array<float, size_t{maxDepth} * tileRows> columns;
    std::array<float, size_t{maxDepth} * tileRows> right;
    std::array<float, size_t{maxRows} * tileRows> product;
    const Frame &frame = *warp.frame();
    readFragment(frame, a, aElement, shape.m, shape.k, left.data());
    // B is held as its transpose would be as an A.
    readFragment(frame, b, bElement, tileRows, shape.k, columns.data());
    transpose(columns.data(), tileRows, shape.k, right.data());
    std::array<float, size_t{maxBlocks} * maxRows> ofA, ofB;
    if (blocks != 0) {
      aScales.read(warp, scaleElement, blocks, shape.m, ofA.data());
      bScales.read(warp, scaleElement, blocks, tileRows, ofB.data());
    }
    multiplyMatrices(left.data(), right.data(), product.data(), shape.m, tileRows, shape.k,
                     {blocks, ofA.data(), ofB.data()});
    accumulation.apply(frame, product.data(), shape.m, tileRows, warp.allLanes());
    warp.counters().matrixFlops += shape.flops();
  }
};

/// The layouts are those of tf32, with a double in place of each word.
void emitDoubleMma(Decoder &decoder, Shape shape, const Type &type) {
  unsigned tilesDown = shape.m / tileRows;
  if (shape.k != 4 && (shape.m != 16 || (shape.k != 8 && shape.k != 16)))
    decoder.refuse("there is no such shape for .f64");
  decoder.requireCapability(shape.m == 16 ? 90 : 80);
  decoder.take("rn");
  std::vector<Register> d = decoder.destinations(type, size_t{2} * tilesDown);
  std::vector<Register> a = decoder.sources(type, tilesDown * shape.k / 4);
  std::vector<Register> b = decoder.sources(type, shape.k / 4);
  std::vector<Register> c = decoder.sources(type, d.size());
  auto multiply = [=](Warp &warp) {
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
  decoder.emitWarpWide(multiply).multipliesMatrices = true;
}

void takeFragments(Decoder &decoder, Mma &mma) {
  const Shape &shape = mma.shape;
  unsigned tilesAcross = shape.k * bitsOf(mma.aElement) / (8 * tileRowBytes);
  Accumulation &accumulation = mma.accumulation;
  accumulation.results =
      decoder.destinations(b32, accumulatorRegisters(accumulation.resultType, shape.m, shape.n));
  mma.a = decoder.sources(b32, size_t{tilesAcross} * shape.m / tileRows);
  mma.b = decoder.sources(b32, tilesAcross);
  accumulation.addends =
      decoder.sources(b32, accumulatorRegisters(accumulation.addendType, shape.m, shape.n));
}

void takeScales(Decoder &decoder, std::string_view kind, Mma &mma) {
  decoder.expect("block_scale");
  if (kind == "kind::mxf4nvf4") {
    mma.blocks = decoder.expect("scale_vec::2X scale_vec::4X") == "scale_vec::4X" ? 4 : 2;
  } else {
    mma.blocks = kind == "kind::mxf4" ? 2 : 1;
    decoder.take(concat("scale_vec::", mma.blocks, "X"));
  }
  bool isPower = decoder.expect(mma.blocks == 4 ? "ue8m0 ue4m3" : "ue8m0") == "ue8m0";
  mma.scaleElement = isPower ? MatrixElement::UE8M0 : MatrixElement::UE4M3;
  for (Scales *scales : {&mma.aScales, &mma.bScales}) {
    scales->data = decoder.source(b32);
    scales->selectors = decoder.sources(bitsType(16), 2);
  }
}

/// The forms of `sm_120` that name a kind.
void emitNarrowMma(Decoder &decoder, Shape shape, std::string_view kind) {
  decoder.requireChip("120 121");
  bool isScaled = kind != "kind::f8f6f4", isPacked = kind.starts_with("kind::mxf4");
  if (shape.m != maxRows || shape.k != (isPacked ? 64 : 32))
    decoder.refuse(concat("there is no such shape for .", kind));
  Type result = decoder.takeType(isScaled ? "f32" : "f32 f16");
  Mma mma{shape};
  for (MatrixElement *element : {&mma.aElement, &mma.bElement}) {
    Type type = decoder.takeType(isPacked ? "e2m1" : "e4m3 e5m2 e3m2 e2m3 e2m1");
    *element = isPacked ? MatrixElement::PackedE2M1 : elementOf(type);
  }
  mma.accumulation = {result, decoder.takeType(result.name)};
  takeFragments(decoder, mma);
  if (isScaled)
    takeScales(decoder, kind, mma);
  decoder.emitWarpWide(std::move(mma)).multipliesMatrices = true;
}

void decodeMma(Decoder &decoder) {
  decoder.expectAll({"sync", "aligned"});
  Shape shape = takeShape(decoder);
  if (decoder.expect("row col") != "row" || decoder.expect("row col") != "col")
    decoder.refuse("only the layout .row.col is supported");
  if ((shape.m != 8 && shape.m != maxRows) || shape.n != tileRows)
    decoder.refuse("there is no such shape");
  if (std::string_view kind =
          decoder.takeAny("kind::f8f6f4 kind::mxf8f6f4 kind::mxf4 kind::mxf4nvf4");
      !kind.empty())
    return emitNarrowMma(decoder, shape, kind);
  Type result = decoder.takeType("f32 f16 s32 f64");
  if (result.is("f64")) {
    for (int i = 0; i < 3; ++i)
      decoder.takeType("f64");
    emitDoubleMma(decoder, shape, result);
    return;
  }
  auto [a, b] = takeOperandTypes(decoder, result);
  Type addend =
      decoder.takeType(result.isFloat() ? (a.is("f16") || a.bits == 8 ? "f32 f16" : "f32") : "s32");
  unsigned tilesAcross = shape.k / (tileRowBytes / a.bytes());
  if (shape.k != tilesAcross * tileRowBytes / a.bytes() || tilesAcross > 2 ||
      (shape.m == 8 && (result.isFloat() || tilesAcross != 1)))
    decoder.refuse(concat("there is no such shape for .", a.name));
  if (a.isFloat() && a.bits == 8)
    decoder.requireCapability(89);

  Mma mma{shape, elementOf(a), elementOf(b)};
  mma.accumulation = {result, addend, !result.isFloat() && decoder.take("satfinite")};
  takeFragments(decoder, mma);
  decoder.emitWarpWide(std::move(mma)).multipliesMatrices = true;
}

} // namespace

void addMatrixInstructions(InstructionSet &set) {
  set["ldmatrix"] = set["stmatrix"] = decodeTileTransfer;
  set["movmatrix"] = decodeTileMove;
  set["mma"] = decodeMma;
}

} // namespace heddle::sim::ptx
