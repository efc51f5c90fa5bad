#include "compiler/chip/Chip.h"

namespace heddle {

namespace {

constexpr ProductBits m(unsigned bit) { return productBit(DimM, bit); }
constexpr ProductBits n(unsigned bit) { return productBit(DimN, bit); }
constexpr ProductBits k(unsigned bit) { return productBit(DimK, bit); }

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

Chip sinceHopper(Chip chip) {
  chip.hasMatrixStores = true;
  chip.vectorAtomicBytes = 16;
  return chip;
}

Chip withCopyEngine(Chip chip) {
  chip.copyEngine = {.maxRank = 5, .maxBox = 256, .globalAlignment = 16, .sharedAlignment = 128};
  chip.clusterBlocks = 2;
  return chip;
}

std::vector<Chip> describeChips() {
  using enum MatrixInput;
  std::vector ampere = {mmaSync(F16, 1), mmaSync(BF16, 1), mmaSync(TF32, 0), mmaSync(Int8, 2)};
  std::vector ada = ampere;
  ada.push_back(mmaSync(Float8, 2));
  std::vector hopper = ampere;
  for (const MatrixInstruction &instruction : ada)
    hopper.push_back(wgmma(instruction));

  constexpr int64_t kib = 1024;
  return {
      {"sm_80", 80, 80, 163 * kib, ampere, /*multiprocessors=*/108},
      {"sm_86", 86, 80, 99 * kib, ampere, /*multiprocessors=*/84},
      {"sm_89", 89, 84, 99 * kib, ada, /*multiprocessors=*/128},
      withCopyEngine(sinceHopper({"sm_90a", 90, 84, 227 * kib, hopper, /*multiprocessors=*/132})),
      sinceHopper({"sm_100", 100, 86, 227 * kib, ada, /*multiprocessors=*/148}),
      sinceHopper({"sm_120", 120, 87, 99 * kib, ada, /*multiprocessors=*/170}),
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
    if (chip.name == name || chip.name == name.str() + "a")
      return &chip;
  return nullptr;
}

} // namespace heddle
