// The part of `Checker` with the rules for the registers of a `wgmma`: a fence between a thread's
// use and the MMA, and a wait between the MMA and a thread's use.
#include "simulator/Cluster.h"
#include "simulator/checks/Checker.h"

namespace heddle::sim::checks {

[[noreturn]] static void reportMissingWait(const Warp &warp, unsigned lane,
                                           const RegisterNote &note, std::string_view verb) {
  fail(warp.cluster, {"missing wait", partyOf(warp, lane, "instruction"),
                      concat(verb, note.accumulators != 0 ? " an accumulator" : " an operand",
                             " of a wgmma that is still in flight"),
                      partyOf(warp, lane, "wgmma", note.mma),
                      "commit its group, and wait for that with wgmma.wait_group"});
}

void Checker::noteRegisterUses(const Warp &warp, LaneMask lanes) const {
  uint32_t fences = wgmmaFences[warp.id];
  const Instruction &instruction = warp.instruction();
  const Operands &operands = instruction.operands;
  if (operands.flow == Flow::Asynchronous)
    return;
  RegisterNotes &notes = warp.frame()->notes;
  // Compilers put moves wherever they tie one register to another, and the assembler merges the
  // two. So a move is no use of a register: it passes on the last use of its source.
  bool renames = operands.flow == Flow::Moves;
  if (renames && operands.reads[0].offset == operands.writes[0].offset)
    return;
  for (Register reg : operands.reads) {
    RegisterNote &note = notes[reg];
    if (warp.mmas.isPending(note.group) && note.accumulators != 0)
      reportMissingWait(warp, firstLane(lanes), note, "reads");
    if (!renames && note.writtenAfter != fences) {
      note.readAfter = fences;
      note.user = &instruction;
    }
  }
  for (Register reg : operands.writes) {
    RegisterNote &note = notes[reg];
    if (warp.mmas.isPending(note.group))
      reportMissingWait(warp, firstLane(lanes), note, "overwrites");
    note.writtenAfter = renames ? notes[operands.reads[0]].writtenAfter : fences;
    note.user = renames ? notes[operands.reads[0]].user : &instruction;
  }
}

void Checker::startWgmma(const Warp &warp, std::span<const Register> accumulators,
                         std::span<const Register> operands) const {
  uint32_t fences = wgmmaFences[warp.id];
  if (fences == 0)
    warp.fault(0, "missing wgmma.fence: there is none before the warp's first wgmma");
  auto claim = [&](Register reg, uint32_t count) {
    RegisterNote &note = warp.frame()->notes[reg];
    // Only MMAs of one shape may follow each other on an accumulator.
    if (warp.mmas.isPending(note.group) && note.accumulators != count)
      reportMissingWait(warp, 0, note, "uses");
    if (note.writtenAfter == fences || (count != 0 && note.readAfter == fences))
      fail(warp.cluster,
           {"missing wgmma.fence", partyOf(warp, 0, "wgmma"),
            "takes a register that has been used since the last fence",
            partyOf(warp, 0, "use", note.user), "wgmma.fence must come between them"});
    note.mma = &warp.instruction();
    note.group = warp.mmas.openGroup();
    note.accumulators = count;
  };
  for (Register reg : operands)
    claim(reg, 0);
  for (Register reg : accumulators)
    claim(reg, accumulators.size());
}

} // namespace heddle::sim::checks
