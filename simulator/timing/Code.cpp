#include "simulator/timing/Code.h"

#include "simulator/TensorMemory.h"
#include "simulator/ptx/Decoder.h"
#include "simulator/ptx/Loader.h"

#include <algorithm>

namespace heddle::sim::timing {

constexpr uint32_t registerBytes = laneChunk * sizeof(uint32_t);

Image::Image(const runtime::CodeImage &image) : text(image.text) {
  runtime::CodeImage own = image;
  own.text = text;
  program = ptx::load(own, [&](uint32_t index, const Function &function, uint32_t first,
                               const ptx::Statement &statement, ptx::Decoded decoded) {
    operations.resize(index + 1);
    if (first != function.code.size())
      operations[index].push_back(describe(function, first, statement, std::move(decoded)));
  });
  operations.resize(program.functions.size());
  for (size_t index = 0; index < operations.size(); ++index)
    for (Operation &op : operations[index])
      op.line = program.functions[index].code[op.main].line;
}

/// Whether a replay needs more than that the operation's basic block was reached.
static bool leavesEvent(const Operation &op) {
  using enum Kind;
  if (op.isAny({Wgmma, TensorLoad, TensorStore, Commit, Wait, Fence}))
    return static_cast<bool>(op.guard);
  return !op.isAny({Compute, Mma, Shuffle, Control, TensorMap});
}

Code::Code(const Image &image, const Kernel &kernel) : program(image.program) {
  uint32_t count = 0;
  for (const Function &function : program.functions) {
    firstRegister.push_back(count);
    count += function.registerBytes / registerBytes;
  }
  writers.resize(count);
  readers.resize(count);
  for (uint32_t index = 0; index < program.functions.size(); ++index)
    if (index == kernel.function || !program.kernels.contains(program.functions[index].name))
      addFunction(index, image.operations[index]);
  joinedWith.assign(operations.size(), none);
  for (const BasicBlock &block : blocks)
    joinLoads(block);
}

void Code::joinLoads(const BasicBlock &block) {
  struct Run {
    std::vector<uint32_t> loads;
    uint32_t bytes = 0;
  };
  std::map<std::pair<uint32_t, uint64_t>, Run> runs;
  for (uint32_t id = block.begin; id < block.end; ++id) {
    const Operation &op = *operations[id];
    if (op.kind == Kind::Store || op.kind >= Kind::TmaLoad)
      runs.clear();
    if (op.kind != Kind::Load || op.places[0].space != Space::Shared || op.guard ||
        op.bytes >= joinedBytes || op.isStrong())
      continue;
    const Address &address = op.places[0].address;
    Run &run = runs[{address.base.offset, address.offset / joinedBytes}];
    run.loads.push_back(id);
    if ((run.bytes += op.bytes) == joinedBytes)
      for (uint32_t load : run.loads)
        joinedWith[load] = run.loads.front();
  }
}

uint32_t Code::registerOf(uint32_t function, Register reg) const {
  return firstRegister[function] + reg.offset / registerBytes;
}

bool Code::has(Kind kind) const {
  return std::ranges::count(operations, kind, &Operation::kind) != 0;
}

std::optional<uint64_t> Code::constantIn(uint32_t function, Register reg) const {
  const std::vector<uint32_t> &setters = writers[registerOf(function, reg)];
  if (setters.size() == 1 && operations[setters[0]]->is("mov"))
    reg = operations[setters[0]]->sources.empty() ? Register() : operations[setters[0]]->sources[0];
  for (const Function::Preset &preset : program.functions[function].presets)
    if (preset.reg.offset == reg.offset && !preset.compute)
      return preset.value;
  return std::nullopt;
}

uint32_t Code::tensorColumns() const {
  uint64_t columns = 0;
  for (uint32_t id = 0; id < operations.size(); ++id)
    if (const Operation &op = *operations[id]; op.is("tcgen05") && op.has("alloc"))
      columns +=
          constantIn(blocks[blockOf[id]].function, op.sources[0]).value_or(TensorMemory::columns);
  return std::min<uint64_t>(columns, TensorMemory::columns);
}

void Code::addFunction(uint32_t index, const std::vector<Operation> &ops) {
  const std::vector<Instruction> &code = program.functions[index].code;
  std::vector<bool> isTarget(code.size());
  // For each instruction, the last that branches back to it.
  std::vector<uint32_t> loopEnd(code.size());
  for (uint32_t pc = 0; pc < code.size(); ++pc) {
    for (uint32_t target : code[pc].targets) {
      isTarget[target] = true;
      loopEnd[target] = target <= pc ? pc + 1 : loopEnd[target];
    }
  }

  bool startsBlock = true;
  uint32_t loopsEnd = 0;
  for (const Operation &op : ops) {
    auto id = static_cast<uint32_t>(operations.size());
    loopsEnd = std::max(loopsEnd, loopEnd[op.first]);
    if (startsBlock || isTarget[op.first])
      blocks.push_back({index, id, id, 0, loopEnd[op.first] != 0, op.first < loopsEnd});
    startsBlock = op.kind == Kind::Control;
    ++blocks.back().end;
    operations.push_back(&op);
    blockOf.push_back(blocks.size() - 1);
    slotOf.push_back(leavesEvent(op) ? blocks.back().slots++ : none);
    bool mayBeGlobal = std::ranges::any_of(
        op.places, [](const Place &place) { return place.space <= Space::Global; });
    walkOf.push_back(mayBeGlobal || op.rank != 0 ? walkCount++ : none);
    auto number = [&](const std::vector<Register> &registers, auto &users) {
      std::vector<uint32_t> numbers;
      for (Register reg : registers)
        users[numbers.emplace_back(registerOf(index, reg))].push_back(id);
      return numbers;
    };
    reads.push_back(number(op.reads, readers));
    writes.push_back(number(op.writes, writers));
  }
}

} // namespace heddle::sim::timing
