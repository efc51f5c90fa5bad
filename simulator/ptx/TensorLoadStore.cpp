// `tcgen05.ld`, `.st` and their waits. The ISA lets a thread use what it loads before the wait, so
// only a store is held back.
#include "simulator/Block.h"
#include "simulator/checks/Checker.h"
#include "simulator/ptx/Instructions.h"
#include "simulator/ptx/Tcgen05.h"

namespace heddle::sim::ptx {
namespace {

/// A word's cell is the sum of one for its thread and one for its register.
struct Pattern {
  unsigned lanes;
  /// What one repetition takes.
  unsigned registers;
  unsigned columns;
  Cell (*ofThread)(unsigned);
  Cell (*ofRegister)(unsigned);
};

const Pattern &patternOf(std::string_view shape) {
  static const NameMap<Pattern> patterns = {
      {"32x32b",
       {32, 1, 1, [](unsigned t) { return Cell{t, 0}; }, [](unsigned r) { return Cell{0, r}; }}},
      {"16x32bx2",
       {16, 1, 1, [](unsigned t) { return Cell{t % 16, 0}; },
        [](unsigned r) { return Cell{0, r}; }}},
      {"16x64b",
       {16, 1, 2, [](unsigned t) { return Cell{t % 2 * 8 + t / 4, t / 2 % 2}; },
        [](unsigned r) { return Cell{0, 2 * r}; }}},
      {"16x128b",
       {16, 2, 4, [](unsigned t) { return Cell{t / 4, t % 4}; },
        [](unsigned r) { return Cell{r % 2 * 8, r / 2 * 4}; }}},
      {"16x256b",
       {16, 4, 8, [](unsigned t) { return Cell{t / 4, t % 4 * 2}; },
        [](unsigned r) { return Cell{r / 2 % 2 * 8, r / 4 * 8 + r % 2}; }}}};
  return patterns.at(shape);
}

struct Movement {
  TensorAddress address;
  unsigned lanes = 0;
  unsigned columns = 0;
  /// Whether each half of a register has a column of its own.
  bool packs = false;
  /// Of `.16x32bx2`: how much further on the columns of the upper 16 threads are.
  std::optional<uint32_t> split;
  std::vector<Register> registers;
  /// In words from the address.
  Words threadOffsets = {};
  std::vector<uint32_t> registerOffsets;

  void layOut(const Pattern &pattern, unsigned repetitions) {
    unsigned spacing = packs ? 2 : 1;
    auto offsetOf = [=](Cell cell) {
      return cell.lane * TensorMemory::columns + cell.column * spacing;
    };
    lanes = pattern.lanes;
    columns = pattern.columns * repetitions * spacing;
    for (unsigned thread = 0; thread < warpSize; ++thread)
      threadOffsets[thread] = offsetOf(pattern.ofThread(thread)) + thread / 16 * split.value_or(0);
    for (unsigned index = 0; index < registers.size(); ++index)
      registerOffsets.push_back(offsetOf(pattern.ofRegister(index)));
  }

  /// Checks the access, and returns the word at its address.
  uint32_t *locate(Warp &warp, checks::TensorAccess::Op op) const {
    constexpr unsigned quarter = TensorMemory::quarterLanes, band = TensorMemory::bandLanes;
    Cell cell = address.ofWarp(warp);
    unsigned own = warp.index % TensorMemory::quarters * quarter;
    if (cell.lane != own && cell.lane != own + quarter - lanes)
      warp.fault(0, concat("this access to ", lanes, " lanes of tensor memory starts at lane ",
                           cell.lane, ", but the warp reaches only lanes ", own, " to ",
                           own + quarter - 1, ", by 16 at a time"));
    TensorArea area{warp.block.rank,
                    static_cast<uint8_t>(lowLanes(lanes / band) << cell.lane / band), cell.column,
                    columns};
    checks::TensorAccess access{op};
    std::vector<TensorArea> &areas =
        op == checks::TensorAccess::Load ? access.reads : access.writes;
    areas.push_back(requireAllocated(warp, 0, area));
    if (split) {
      area.column += *split;
      areas.push_back(requireAllocated(warp, 0, area));
    }
    if (checks::Checker *checker = warp.checker())
      checker->accessTensor(warp, 0, access);
    return warp.block.tensorMemory.at(cell.lane, cell.column);
  }

  void load(Warp &warp) const {
    const uint32_t *first = locate(warp, checks::TensorAccess::Load);
    for (size_t i = 0; i < registers.size(); ++i) {
      uint32_t *values = warp.values(registers[i]);
      for (unsigned thread = 0; thread < warpSize; ++thread) {
        const uint32_t *word = first + registerOffsets[i] + threadOffsets[thread];
        values[thread] = packs ? (word[0] & UINT16_MAX) | word[1] << 16 : word[0];
      }
    }
  }

  void write(uint32_t *first, size_t index, const Words &values) const {
    for (unsigned thread = 0; thread < warpSize; ++thread) {
      uint32_t *word = first + registerOffsets[index] + threadOffsets[thread];
      word[0] = packs ? values[thread] & UINT16_MAX : values[thread];
      if (packs)
        word[1] = values[thread] >> 16;
    }
  }

  void store(Warp &warp) const {
    uint32_t *first = locate(warp, checks::TensorAccess::Store);
    Words poisoned;
    poisoned.fill(poisonWord);
    std::vector<Words> values(registers.size());
    for (size_t i = 0; i < registers.size(); ++i) {
      values[i] = readAs<Words>(warp.values(registers[i]));
      write(first, i, poisoned);
    }
    warp.tensorStores.start([this, first, values = std::move(values)] {
      for (size_t i = 0; i < values.size(); ++i)
        write(first, i, values[i]);
    });
  }
};

} // namespace

void decodeTensorLoadOrStore(Decoder &decoder, bool stores) {
  decoder.expectAll({"sync", "aligned"});
  bool reduces = !stores && decoder.take("red");
  std::string_view shape =
      decoder.expect(reduces ? "32x32b 16x32bx2" : "32x32b 16x32bx2 16x64b 16x128b 16x256b");
  const Pattern &pattern = patternOf(shape);
  unsigned repetitions = 0;
  std::string_view number =
      decoder.expect(reduces ? "x2 x4 x8 x16 x32 x64 x128" : "x1 x2 x4 x8 x16 x32 x64 x128");
  std::from_chars(number.begin() + 1, number.end(), repetitions);
  constexpr unsigned maxRegisters = 128;
  unsigned count = pattern.registers * repetitions;
  if (count > maxRegisters)
    decoder.refuse("it would move more than 128 registers");
  Type type = decoder.takeType(reduces ? "f32 u32 s32" : "b32");

  Movement movement{.packs = !reduces && decoder.take(stores ? "unpack::16b" : "pack::16b")};
  // `.red` also gives each thread the least or the greatest of its words.
  Register extreme;
  Combiner combine;
  uint32_t kept = UINT32_MAX;
  if (!stores)
    movement.registers = decoder.destinations(type, count);
  if (reduces) {
    decoder.requireChip("103 110");
    if (!decoder.has("min max"))
      decoder.expect("min max");
    extreme = decoder.destinations(type, 1)[0];
    combine = takeCombiner(decoder, type);
    kept = type.isFloat() && decoder.take("abs") ? INT32_MAX : UINT32_MAX;
  }
  movement.address = TensorAddress(decoder);
  if (shape == "16x32bx2")
    movement.split = std::min<uint64_t>(decoder.immediate(), TensorMemory::columns);
  if (stores)
    movement.registers = decoder.sources(type, count);
  movement.layOut(pattern, repetitions);
  decoder.emitWarpWide([=](Warp &warp) {
    stores ? movement.store(warp) : movement.load(warp);
    if (!reduces)
      return;
    for (unsigned thread = 0; thread < warpSize; ++thread) {
      uint32_t value = warp.values(movement.registers[0])[thread] & kept;
      for (Register reg : std::span(movement.registers).subspan(1))
        value = combine(value, warp.values(reg)[thread] & kept);
      warp.values(extreme)[thread] = value;
    }
  });
}

void decodeTensorWait(Decoder &decoder, bool stores) {
  decoder.expectAll({"sync", "aligned"});
  decoder.emitWarpWide([stores](Warp &warp) {
    if (stores)
      warp.tensorStores.finish();
    if (checks::Checker *checker = warp.checker())
      checker->tensorHazards.wait(warp, stores ? checks::TensorAccess::Store
                                               : checks::TensorAccess::Load);
  });
}

} // namespace heddle::sim::ptx
