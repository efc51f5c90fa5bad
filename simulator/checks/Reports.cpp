#include "simulator/checks/Reports.h"

#include "simulator/Block.h"

namespace heddle::sim::checks {

Party partyOf(const Event &event, unsigned lane, bool shared) {
  constexpr std::array kinds = {"load", "store", "atomic"};
  constexpr std::array engines = {"", " by an asynchronous copy", " by a wgmma", " by a bulk copy"};
  return {concat(shared ? "shared " : "global ", kinds[event.kind],
                 engines[static_cast<size_t>(event.engine)]),
          event.instruction, event.block, event.warp, lane};
}

Party partyOf(const Warp &warp, unsigned lane, std::string what) {
  return {std::move(what), &warp.instruction(), warp.block().index(), warp.index(), lane};
}

std::string describePlace(const Block &block, const std::byte *pointer, bool shared) {
  const Buffer &memory = block.sharedMemory();
  return shared ? describeOffset(pointer - memory.data(), "shared memory", memory.size())
                : block.grid().regions.describeOffset(reinterpret_cast<uintptr_t>(pointer));
}

static std::string word(const Block &block, const Finding &finding, std::string_view severity,
                        std::string_view tag) {
  const Grid &grid = block.grid();
  const Program &program = grid.program;
  auto who = [&](const Party &party) {
    Extent place = coordinatesOf(party.block, grid.extent);
    return concat("block [", place[0], ", ", place[1], ", ", place[2], "], warp ", party.warp,
                  ", lane ", party.lane);
  };
  const auto &[kind, later, relation, earlier, advice] = finding;
  return program.reportInFull(later.instruction->origin, severity,
                              concat(kind, ": this ", later.what, " ", relation, " (kernel '",
                                     program.functions[grid.kernel.function].name, "', ",
                                     who(later), ")", tag)) +
         program.reportInFull(earlier.instruction->origin, "note",
                              concat("the ", earlier.what, " is here (", who(earlier), ")")) +
         program.report(later.instruction->origin, "note", advice);
}

void fail(const Block &block, const Finding &finding) {
  throw Error(runtime::Status::Fault, word(block, finding, "error", ""));
}

bool Warnings::isNew(std::string_view name, const Instruction &instruction) {
  const Origin &origin = instruction.origin;
  uint32_t line = origin.source.position.line;
  return seen.insert({name, origin.source.file, line != 0 ? line : origin.position.line}).second;
}

void Warnings::add(std::string_view name, const Block &block, const Finding &finding) {
  list.push_back({std::string(name), word(block, finding, "warning", concat(" [", name, "]"))});
}

} // namespace heddle::sim::checks
