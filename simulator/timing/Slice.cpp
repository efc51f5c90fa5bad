#include "simulator/timing/Slice.h"

#include "simulator/Warp.h"
#include "simulator/timing/Recorder.h"

#include <algorithm>
#include <cmath>

namespace heddle::sim::timing {

static bool mayBeIn(const Operation &op, Space space) {
  return !op.places.empty() &&
         (op.places[0].space == Space::Generic || windowOf(op.places[0].space) == windowOf(space));
}

/// Warps synchronise as they always do, so that they see one another's shared memory.
static bool alwaysRuns(const Operation &op) {
  return op.kind >= Kind::Barrier && op.kind != Kind::Fence && !op.prints;
}

static bool hasMadeUpResults(const Operation &op) {
  return op.isMma() || op.kind == Kind::TensorLoad;
}

Slice::Slice(const Code &code)
    : code(code), runs(code.operations.size()), needed(code.writers.size()) {
  for (uint32_t id = 0; id < code.operations.size(); ++id) {
    if (alwaysRuns(*code.operations[id]))
      worklist.push_back(id);
    else if (code.slotOf[id] != Code::none)
      needOperandsOfEvent(id);
  }
  close();
}

void Slice::add(uint32_t operation) {
  worklist.push_back(operation);
  close();
}

void Slice::need(uint32_t reg) {
  if (!needed[reg])
    worklist.insert(worklist.end(), code.writers[reg].begin(), code.writers[reg].end());
  needed[reg] = true;
}

void Slice::needOperandsOfEvent(uint32_t operation) {
  const Operation &op = *code.operations[operation];
  uint32_t function = code.blocks[code.blockOf[operation]].function;
  if (op.isAny({Kind::Copy, Kind::TmaLoad, Kind::TmaStore}))
    for (uint32_t reg : code.reads[operation])
      need(reg);
  for (Register reg : {op.guard, op.descriptor})
    if (reg)
      need(code.registerOf(function, reg));
  for (const Place &place : op.places)
    need(code.registerOf(function, place.address.base));
}

void Slice::addAll(bool (*matches)(const Operation &)) {
  if (std::ranges::count(addedFamilies, matches) != 0)
    return;
  addedFamilies.push_back(matches);
  for (uint32_t id = 0; id < code.operations.size(); ++id)
    if (matches(*code.operations[id]))
      worklist.push_back(id);
}

/// Adds what an operation depends on other than through the registers that it names.
void Slice::addCompanions(uint32_t operation) {
  const Operation &op = *code.operations[operation];
  bool loads = op.kind == Kind::Load || op.kind == Kind::Atomic;
  if (op.is("addc subc madc"))
    addAll([](const Operation &other) { return other.has("cc"); });
  if (op.passesRegisters)
    addAll([](const Operation &other) { return !other.writes.empty(); });
  if (op.isParameter() ? op.places[0].space == Space::Local : op.asserts)
    addAll([](const Operation &other) { return other.is("st") && other.isParameter(); });
  if (loads && mayBeIn(op, Space::Local))
    addAll([](const Operation &other) {
      return (other.kind == Kind::Store && mayBeIn(other, Space::Local)) ||
             other.is("alloca stacksave stackrestore");
    });
  if ((loads && mayBeIn(op, Space::Shared)) || op.kind == Kind::TensorMap) {
    readsShared = true;
    addAll([](const Operation &other) { return other.is("bar") && other.has("warp"); });
  }
  if (loads && op.isStrong() && mayBeIn(op, Space::Global)) {
    listens = true;
    drawsWork |= op.kind == Kind::Atomic && op.has("add inc") &&
                 code.blocks[code.blockOf[operation]].isInLoop;
    addAll([](const Operation &other) {
      // An atomic sum of floats is a result, which no block waits for.
      return other.kind == Kind::Atomic ? !other.sourceType.isFloat()
                                        : other.kind == Kind::Store && other.isStrong();
    });
  }
  if (op.kind == Kind::Copy)
    addAll([](const Operation &other) {
      return other.isAny({Kind::Commit, Kind::Wait}) && other.group == Group::Copies;
    });
}

void Slice::close() {
  while (!worklist.empty()) {
    uint32_t id = worklist.back();
    worklist.pop_back();
    if (runs[id])
      continue;
    runs[id] = true;
    if (hasMadeUpResults(*code.operations[id])) {
      needOperandsOfEvent(id);
      continue;
    }
    for (uint32_t reg : code.reads[id])
      need(reg);
    addCompanions(id);
  }
}

/// An uncounted instruction in the place of `original`, with its guard.
static Instruction withAction(const Instruction &original, Action action) {
  return {.action = std::move(action),
          .guard = original.guard,
          .guardNegated = original.guardNegated,
          .counted = false,
          .origin = original.origin};
}

static Instruction borrow(const Instruction &original) {
  Instruction copy = withAction(original, original.action.borrow());
  copy.fallsThrough = original.fallsThrough;
  copy.join = original.join;
  copy.targets = original.targets;
  return copy;
}

/// An MMA would draw all of a kernel's arithmetic into the slice, mostly for the branches of a
/// function such as `erf`. So its results are made up: numbers from -2 to 2, unlike in each lane.
static Action inventResults(const Operation &op) {
  std::array<uint64_t, laneChunk> values;
  for (unsigned lane = 0; lane < laneChunk; ++lane) {
    double value = (lane * 13 % laneChunk - 15.5) / 8;
    uint64_t bits = op.type.isFloat() ? op.type.format.encode(value) : std::llround(value);
    values[lane] = op.type.bits == 16 ? bits << 16 | bits : bits;
  }
  std::array<uint32_t, laneChunk> words;
  std::ranges::copy(values, words.begin());
  return [&op, values, words](Warp &warp, LaneMask) {
    for (Register result : op.writes)
      op.type.isWide() ? writeAs(warp.values(result), values) : writeAs(warp.values(result), words);
  };
}

uint32_t Slice::effortOf(const BasicBlock &block) const {
  uint32_t effort = 2;
  for (uint32_t id = block.begin; id < block.end; ++id) {
    const Operation &op = *code.operations[id];
    effort += code.slotOf[id] != Code::none ? 2 : 0;
    effort += runs[id] ? 1 + op.writes.size() / 8 : 0;
  }
  return effort;
}

Function Slice::buildFunction(uint32_t index, Recorder &recorder) const {
  const Function &whole = code.program.functions[index];
  Function part{whole.name,          {}, {}, whole.signature, whole.registerBytes, whole.localBytes,
                whole.localAlignment};
  // Instructions also use constants that their statements do not name, so all of those stay.
  for (const Function::Preset &preset : whole.presets)
    if (uint32_t reg = code.registerOf(index, preset.reg);
        !preset.compute || needed[reg] || code.readers[reg].empty())
      part.presets.push_back(preset);

  std::vector<uint32_t> newPc(whole.code.size());
  for (uint32_t number = 0; number < code.blocks.size(); ++number) {
    const BasicBlock &block = code.blocks[number];
    for (uint32_t id = block.begin; id < block.end && block.function == index; ++id) {
      const Operation &op = *code.operations[id];
      const Instruction &main = whole.code[op.main];
      auto copy = [&](uint32_t begin, uint32_t end) {
        for (uint32_t pc = begin; pc < end; ++pc)
          part.code.push_back(borrow(whole.code[pc]));
      };
      std::fill(&newPc[op.first], &newPc[op.end], part.code.size());
      if (id == block.begin)
        part.code.push_back({.action = recorder.visit(number, effortOf(block)),
                             .counted = false,
                             .origin = main.origin});
      bool isShown = code.slotOf[id] != Code::none || op.kind == Kind::TensorMap;
      // A wait is shown once it is over, and anything else before it overwrites its operands.
      bool isShownAfter = op.kind == Kind::MbarrierWait;
      if (runs[id] || isShown)
        copy(op.first, op.main);
      if (isShown && !isShownAfter)
        part.code.push_back(withAction(main, recorder.observe(id, runs[id])));
      if (runs[id] && hasMadeUpResults(op))
        part.code.push_back(withAction(main, inventResults(op)));
      else if (runs[id])
        copy(op.main, op.end);
      if (isShownAfter)
        part.code.push_back(withAction(main, recorder.observe(id, runs[id])));
    }
  }
  if (whole.code.empty())
    return part;
  newPc.back() = part.code.size();
  part.code.push_back(borrow(whole.code.back()));
  for (Instruction &instruction : part.code) {
    for (uint32_t &target : instruction.targets)
      target = newPc[target];
    if (instruction.join != noInstruction)
      instruction.join = newPc[instruction.join];
  }
  return part;
}

Program Slice::build(Recorder &recorder) const {
  const Program &whole = code.program;
  Program part{whole.name,         whole.target,      whole.laneCount, whole.limits,         {},
               whole.kernels,      whole.sourceFiles, whole.lines,     whole.constantMemory, {},
               whole.globalRegions};
  for (uint32_t index = 0; index < whole.functions.size(); ++index)
    part.functions.push_back(buildFunction(index, recorder));
  return part;
}

} // namespace heddle::sim::timing
