#include "compiler/chip/Chip.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/Support/MathExtras.h"

namespace heddle {

namespace {

constexpr DotBits m(unsigned bit) { return dotBit(DimM, bit); }
constexpr DotBits n(unsigned bit) { return dotBit(DimN, bit); }
constexpr DotBits k(unsigned bit) { return dotBit(DimK, bit); }

/// `mma.sync.m16n8`, over 32 bytes of K. A 32-bit register holds 2^word neighbours along K.
MatrixInstruction mmaSync(MatrixInput input, unsigned word) {
  Fragment a{.lanes = {k(word), k(word + 1), m(0), m(1), m(2)}};
  Fragment b{.lanes = {k(word), k(word + 1), n(0), n(1), n(2)}};
  Fragment c{{n(0), m(3)}, {n(1), n(2), m(0), m(1), m(2)}};
  for (unsigned bit = 0; bit < word; ++bit) {
    a.registers.push_back(k(bit));
    b.registers.push_back(k(bit));
  }
  a.registers.append({m(3), k(word + 2)});
  b.registers.push_back(k(word + 2));
  return {input, 16, 8, 8 << word, 8, a, b, c};
}

/// `wgmma.m64`: four warps, each with the fragments of `mma.sync`.
MatrixInstruction wgmma(MatrixInstruction instruction) {
  instruction.m = 64;
  instruction.maxN = instruction.input == MatrixInput::Int8 ? 128 : 256;
  instruction.groupWarps = {m(4), m(5)};
  instruction.readsTransposed = instruction.k == 16;
  return instruction;
}

/// `mma.sync` with `.block_scale`. Two lanes of a quad hold the scales of its two rows.
MatrixInstruction scaledMmaSync(MatrixInput input) {
  MatrixInstruction instruction = mmaSync(input, 2);
  instruction.scaleLanes = {{{m(3), 0, m(0), m(1), m(2)}, {0, 0, n(0), n(1), n(2)}}};
  instruction.packedRun = 1;
  return instruction;
}

/// `tcgen05.mma`. Each warp of four can reach a quarter of its rows.
MatrixInstruction tcgen05(MatrixInstruction instruction, int rows) {
  unsigned top = llvm::Log2_32(rows);
  instruction.m = rows;
  instruction.maxN = 256;
  instruction.groupWarps = {m(top - 2), m(top - 1)};
  instruction.readsTransposed = !llvm::is_contained(
      {MatrixInput::TF32, MatrixInput::Mx4, MatrixInput::Nv4}, instruction.input);
  instruction.usesTensorMemory = true;
  instruction.packedRun = 8;
  return instruction;
}

Chip sinceHopper(Chip chip) {
  chip.hasMatrixStores = chip.convertsWordsFast = true;
  chip.vectorAtomicBytes = 16;
  chip.tma = {.maxRank = 5, .maxBox = 256, .globalAlignment = 16, .sharedAlignment = 128};
  chip.clusterBlocks = 2;
  return chip;
}

constexpr int64_t kib = 1024;
constexpr std::array scaledInputs = {MatrixInput::Mx8, MatrixInput::Mx4, MatrixInput::Nv4};

/// B200 and B300. The second has no integer `tcgen05.mma`.
Chip withTensorMemory(llvm::StringRef architecture, int generation, int multiprocessors,
                      const std::vector<MatrixInstruction> &warpWide) {
  std::vector instructions = warpWide;
  for (const MatrixInstruction &instruction : warpWide)
    if (instruction.input != MatrixInput::Int8 || generation == 100)
      instructions.insert(instructions.end(),
                          {tcgen05(instruction, 64), tcgen05(instruction, 128)});
  for (MatrixInput input : scaledInputs)
    instructions.push_back(tcgen05(mmaSync(input, 2), 128));
  Chip chip = sinceHopper(
      {architecture.drop_back(), generation, 88, 227 * kib, instructions, multiprocessors});
  chip.specificName = architecture;
  chip.tensorColumns = 512;
  chip.hasPackedSingles = chip.stealsWork = true;
  return chip;
}

/// RTX 5090 and DGX Spark. Neither has multicast in hardware.
Chip withScaledMmaSync(llvm::StringRef architecture, int generation, int multiprocessors,
                       std::vector<MatrixInstruction> instructions) {
  for (MatrixInput input : scaledInputs)
    instructions.push_back(scaledMmaSync(input));
  Chip chip = sinceHopper({architecture.drop_back(), generation, generation == 120 ? 87 : 88,
                           99 * kib, instructions, multiprocessors});
  chip.specificName = architecture;
  chip.clusterBlocks = 1;
  chip.stealsWork = true;
  return chip;
}

/// MFMA and WMMA compute a square tile, of which a lane holds part of a column. They run with A and
/// B swapped, so that it is part of a row, as a later dot wants its A.
///
/// An instruction cannot tell which bit of N or K a lane's bit stands for. So each is listed with
/// several choices. The first leaves a lane 16 adjacent bytes of A and B and as many of the
/// accumulator, and its result is its own A. The last covers the smallest shape.
struct SquareInstructions {
  unsigned laneBits;
  /// The first bit of the hardware's row number that goes to lanes, and not to registers.
  unsigned rowLanesAt;
  /// Whether each group of lanes holds all of K.
  bool repeatsK = false;
  std::vector<MatrixInstruction> list;

  void add(MatrixInput input, int bytes, int side, int depth) {
    unsigned groupBits = laneBits - llvm::Log2_32(side), wide = llvm::Log2_32(16 / bytes);
    unsigned heldBits = llvm::Log2_32(depth) - (repeatsK ? 0 : groupBits);
    for (unsigned kAt = wide + 1; kAt-- > std::min(wide, heldBits);)
      for (unsigned nAt = wide + 1; nAt-- > std::min(wide, rowLanesAt);)
        list.push_back(describe(input, side, heldBits, nAt, kAt));
  }

  /// A scale belongs to neighbours along K, so these keep the hardware's order of K. Each group of
  /// lanes holds one scale, which covers `scaledBytes`.
  void addScaled(MatrixInput input, int side, int scaledBytes) {
    constexpr unsigned wide = 4;
    unsigned scaleAt = llvm::Log2_32(scaledBytes), groupBits = laneBits - llvm::Log2_32(side);
    for (unsigned nAt = wide + 1; nAt-- > rowLanesAt;) {
      MatrixInstruction &instruction = list.emplace_back(describe(input, side, scaleAt, nAt, wide));
      instruction.scaleLanes = {instruction.a.lanes, instruction.b.lanes};
      for (auto &lanes : instruction.scaleLanes)
        for (unsigned bit = 0; bit < groupBits; ++bit)
          lanes[laneBits - groupBits + bit] = k(scaleAt + bit);
      instruction.packedRun = instruction.k / 2;
    }
  }

  MatrixInstruction describe(MatrixInput input, int side, unsigned heldBits, unsigned nAt,
                             unsigned kAt) const {
    unsigned sideBits = llvm::Log2_32(side), groupBits = laneBits - sideBits;
    unsigned kLanes = repeatsK ? 0 : groupBits;
    Fragment a, b, c;
    for (unsigned bit = 0; bit < sideBits; ++bit)
      a.lanes.push_back(m(bit));
    c.lanes = a.lanes;
    for (unsigned bit = 0; bit < heldBits; ++bit)
      a.registers.push_back(k(bit < kAt ? bit : bit + kLanes));
    for (unsigned bit = 0; bit < sideBits - groupBits; ++bit)
      c.registers.push_back(n(bit < nAt ? bit : bit + groupBits));
    b = {a.registers, c.registers};
    for (unsigned bit = 0; bit < groupBits; ++bit) {
      c.lanes.push_back(n(nAt + bit));
      b.lanes.insert(b.lanes.begin() + rowLanesAt + bit, n(nAt + bit));
      a.lanes.push_back(repeatsK ? 0 : k(kAt + bit));
      b.lanes.push_back(a.lanes.back());
    }
    int width = std::max(side, 1 << (nAt + groupBits));
    return {input, side, width, 1 << (std::max(heldBits, kAt) + kLanes), width, a, b, c};
  }
};

Chip amd(Chip chip) {
  chip.hasMbarriers = chip.hasWarpRoles = chip.addsWarps = false;
  chip.asyncCopies = AsyncCopies::None;
  chip.hasBufferAccesses = true;
  chip.matrixMoves = MatrixMoves::None;
  chip.hasHalfAccumulators = false;
  chip.clockNanoseconds = 10;
  chip.reservedSharedBytes = 0;
  if (chip.generation < 1200)
    chip.readBanks.wideLanes = {1, 2, 20};
  return chip;
}

Chip cdna(llvm::StringRef name, int generation, int64_t sharedBytes, int multiprocessors) {
  using enum MatrixInput;
  SquareInstructions mfma{.laneBits = 6, .rowLanesAt = 2}, doubles{.laneBits = 6, .rowLanesAt = 0};
  for (int side : {32, 16}) {
    auto add = [&](bool exists, MatrixInput input, int bytes, int bytesPerLane) {
      if (exists)
        mfma.add(input, bytes, side, bytesPerLane / bytes * 64 / side);
    };
    for (MatrixInput half : {F16, BF16}) {
      add(generation == 950, half, 2, 16);
      add(true, half, 2, 8);
    }
    add(generation == 950, Int8, 1, 16);
    add(true, Int8, 1, generation == 910 ? 4 : 8);
    add(generation == 950, Float8, 1, 32);
    add(generation > 910, generation == 950 ? Float8 : Float8Fnuz, 1, 8);
    add(generation == 942, TF32, 4, 8);
    add(true, F32, 4, 4);
    if (generation == 950) {
      mfma.addScaled(Mx8, side, 32);
      mfma.addScaled(Mx4, side, 16);
    }
  }
  doubles.add(F64, 8, 16, 4);
  llvm::append_range(mfma.list, doubles.list);
  Chip chip = amd({name, generation, 0, sharedBytes, mfma.list, multiprocessors, /*warpSize=*/64});
  chip.asyncCopies = AsyncCopies::AfterPreviousLane;
  chip.maxAsyncCopyBytes = generation == 950 ? 16 : 4;
  chip.hasPackedSingles = true;
  chip.matrixUnits = 4;
  chip.registers = 4 * 512 * 64;
  if (generation == 950) {
    chip.matrixMoves = MatrixMoves::Columns;
    chip.readBanks = {256, {1, 2, 12, 20}};
  }
  return chip;
}

Chip rdna(llvm::StringRef name, int generation, int multiprocessors) {
  using enum MatrixInput;
  bool isFourth = generation >= 1200;
  SquareInstructions wmma{/*laneBits=*/5, isFourth ? 3U : 0U, /*repeatsK=*/!isFourth};
  wmma.add(F16, 2, 16, 16);
  wmma.add(BF16, 2, 16, 16);
  wmma.add(Int8, 1, 16, 16);
  if (isFourth)
    wmma.add(Float8, 1, 16, 16);
  return amd({name, generation, 0, 64 * kib, wmma.list, multiprocessors});
}

/// It has no threads. The tensor level sizes its tiles as if 32 of them shared a vector unit.
Chip ascend910b() {
  using enum MatrixInput;
  Chip chip{"ascend910b", 910, 0, 192 * kib, {}, /*multiprocessors=*/24};
  for (auto [input, depth] : {std::pair(F16, 16), {BF16, 16}, {F32, 8}, {Int8, 32}})
    chip.matrixInstructions.push_back({input, 16, 16, depth, 16});
  chip.matrixBuffers = {.staging = 512 * kib, .operand = 64 * kib, .accumulator = 128 * kib};
  chip.hasMbarriers = chip.hasWarpRoles = chip.addsWarps = false;
  chip.asyncCopies = AsyncCopies::None;
  chip.reservedSharedBytes = 0;
  return chip;
}

std::vector<Chip> describeChips() {
  using enum MatrixInput;
  std::vector ampere = {mmaSync(F16, 1), mmaSync(BF16, 1), mmaSync(TF32, 0), mmaSync(Int8, 2)};
  std::vector ada = ampere;
  ada.push_back(mmaSync(Float8, 2));
  // Its assembler spells an 8-bit `mma.sync` as conversions and two 16-bit ones.
  std::vector hopper = ada;
  for (const MatrixInstruction &instruction : ada)
    hopper.push_back(wgmma(instruction));

  return {
      {"sm_80", 80, 80, 163 * kib, ampere, /*multiprocessors=*/108},
      {"sm_86", 86, 80, 99 * kib, ampere, /*multiprocessors=*/84},
      {"sm_89", 89, 84, 99 * kib, ada, /*multiprocessors=*/128},
      sinceHopper({"sm_90a", 90, 84, 227 * kib, hopper, /*multiprocessors=*/132}),
      withTensorMemory("sm_100a", 100, /*multiprocessors=*/148, ada),
      withTensorMemory("sm_103a", 103, /*multiprocessors=*/148, ada),
      withScaledMmaSync("sm_120a", 120, /*multiprocessors=*/170, ada),
      withScaledMmaSync("sm_121a", 121, /*multiprocessors=*/48, ada),
      cdna("gfx90a", 910, 64 * kib, /*multiprocessors=*/110),
      cdna("gfx942", 942, 64 * kib, /*multiprocessors=*/304),
      cdna("gfx950", 950, 160 * kib, /*multiprocessors=*/256),
      rdna("gfx1100", 1100, /*multiprocessors=*/48),
      rdna("gfx1101", 1101, /*multiprocessors=*/30),
      rdna("gfx1151", 1151, /*multiprocessors=*/20),
      rdna("gfx1200", 1200, /*multiprocessors=*/16),
      rdna("gfx1201", 1201, /*multiprocessors=*/32),
      ascend910b(),
  };
}

} // namespace

const MatrixInstruction *Chip::findMatrixInstruction(MatrixInput input, bool group) const {
  for (const MatrixInstruction &instruction : matrixInstructions)
    if (instruction.input == input && instruction.isGroup() == group)
      return &instruction;
  return nullptr;
}

llvm::ArrayRef<Chip> allChips() {
  static const std::vector<Chip> chips = describeChips();
  return chips;
}

const Chip *findChip(llvm::StringRef name) {
  for (const Chip &chip : allChips())
    if (chip.name == name || chip.architecture() == name ||
        (name.starts_with("sm_") && chip.name == name.str() + "a"))
      return &chip;
  return nullptr;
}

} // namespace heddle
