#include "simulator/checks/Reports.h"

#include "simulator/Cluster.h"

namespace heddle::sim::checks {

Party partyOf(const Event &event, unsigned lane, bool shared) {
  constexpr std::array kinds = {"load", "store", "atomic"};
  constexpr std::array engines = {"", " by an asynchronous copy", " by a wgmma", " by a TMA copy",
                                  " by a tcgen05 instruction"};
  return {concat(shared ? "shared " : "global ", kinds[event.kind],
                 engines[static_cast<size_t>(event.engine)]),
          event.instruction, event.cluster, event.warp, lane};
}

Party partyOf(const Warp &warp, unsigned lane, std::string what, const Instruction *instruction) {
  return {std::move(what), instruction ? instruction : &warp.instruction(), warp.cluster.index(),
          warp.id, lane};
}

static std::string nameOfMemory(const Cluster &cluster, unsigned rank, const char *kind) {
  return cluster.size() == 1
             ? kind
             : concat("the ", kind, " of ", describeBlock(cluster.block(rank).coordinates()));
}

std::string describePlace(const Cluster &cluster, const std::byte *pointer, bool shared) {
  if (!shared)
    return cluster.grid.regions.describeOffset(reinterpret_cast<uintptr_t>(pointer));
  unsigned rank = cluster.rankAt(pointer);
  std::string name = nameOfMemory(cluster, rank, "shared memory");
  return describeOffset(pointer - cluster.sharedMemoryOf(rank), name, cluster.grid.sharedBytes());
}

std::string describeTensorPlace(const Cluster &cluster, unsigned rank, unsigned band,
                                uint32_t column) {
  std::string name = nameOfMemory(cluster, rank, "tensor memory");
  constexpr unsigned lanes = TensorMemory::bandLanes;
  return concat("column ", column, " of ", name, ", in lanes ", band * lanes, " to ",
                (band + 1) * lanes - 1);
}

static std::string word(const Cluster &cluster, const Finding &finding, std::string_view severity,
                        std::string_view tag) {
  const Grid &grid = cluster.grid;
  const Program &program = grid.program;
  auto who = [&](const Party &party) {
    Extent place = grid.placeOfBlock(party.cluster, party.warp / grid.warpsPerBlock());
    return concat(describeBlock(place), ", warp ", party.warp % grid.warpsPerBlock(), ", lane ",
                  party.lane);
  };
  const auto &[kind, later, relation, earlier, advice] = finding;
  return program.reportInFull(later.instruction->origin, severity,
                              concat(kind, ": this ", later.what, " ", relation, " (kernel '",
                                     grid.entry().name, "', ", who(later), ")", tag)) +
         program.reportInFull(earlier.instruction->origin, "note",
                              concat("the ", earlier.what, " is here (", who(earlier), ")")) +
         program.report(later.instruction->origin, "note", advice);
}

void fail(const Cluster &cluster, const Finding &finding) {
  throw Error(runtime::Status::Fault, word(cluster, finding, "error", ""));
}

bool Warnings::isNew(std::string_view name, const Instruction &instruction) {
  const Origin &origin = instruction.origin;
  uint32_t line = origin.source.position.line;
  return seen.insert({name, origin.source.file, line != 0 ? line : origin.position.line}).second;
}

void Warnings::record(std::string_view name, const Cluster &cluster, const Finding &finding) {
  list.push_back({std::string(name), word(cluster, finding, "warning", concat(" [", name, "]"))});
}

} // namespace heddle::sim::checks
