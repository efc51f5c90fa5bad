// Branches, calls, the stack and the ends of threads.
#include "simulator/Cluster.h"
#include "simulator/ptx/Instructions.h"

namespace heddle::sim::ptx {
namespace {

void emitJump(Decoder &decoder, uint32_t label) {
  decoder.take("uni");
  Instruction &jump = decoder.emit(
      [](Warp &warp, LaneMask lanes) { warp.branch(lanes, warp.instruction().targets[0]); });
  jump.targets = {label};
  jump.fallsThrough = false;
}

void decodeBranch(Decoder &decoder) { emitJump(decoder, decoder.label(decoder.next())); }

void decodeExit(Decoder &decoder) {
  Instruction &exit = decoder.emit([](Warp &warp, LaneMask lanes) { warp.exit(lanes); });
  exit.fallsThrough = false;
  // Nobody waits for lanes that have exited, so a guarded exit must not move a branch's join.
  if (!exit.guard)
    exit.targets = {decoder.builder.endLabel()};
}

void decodeReturn(Decoder &decoder) {
  decoder.take("uni");
  if (decoder.builder.syntax.isKernel)
    decodeExit(decoder);
  else // By way of the function's end, where lanes that return early join the others.
    emitJump(decoder, decoder.builder.endLabel());
}

void decodeIndexedBranch(Decoder &decoder) {
  decoder.expect("idx");
  decoder.take("uni");
  Register index = decoder.source(b32);
  std::vector<uint32_t> labels;
  for (const Operand &label :
       decoder.lookUp(&Scope::branchTargets, decoder.next(), "list of targets"))
    labels.push_back(decoder.label(label));
  Instruction &jump = decoder.emit([index](Warp &warp, LaneMask lanes) {
    const std::vector<uint32_t> &targets = warp.instruction().targets;
    uint32_t chosen = warp.values(index)[firstLane(lanes)];
    if (chosen >= targets.size())
      warp.fault(firstLane(lanes), concat("branch to target ", chosen, " of ", targets.size()));
    lanes = warp.agreeing(lanes, index, /*wide=*/false);
    warp.isolate(lanes);
    warp.branch(lanes, targets[chosen]);
  });
  jump.targets = std::move(labels);
  jump.fallsThrough = false;
}

/// Takes the next operand if it is a list.
std::vector<Slot> takeSlots(Decoder &decoder, bool areArguments) {
  std::vector<Slot> slots;
  if (decoder.operandsLeft() == 0 || decoder.peek().kind != Operand::List)
    return slots;
  for (const Operand &item : decoder.next().items) {
    if (areArguments && item.isLiteral())
      slots.push_back({decoder.builder.constant(item.value, /*wide=*/true), 0, b64.bytes()});
    else
      slots.push_back(decoder.builder.resolveSlot(item, decoder.statement.scope));
  }
  return slots;
}

void emitIndirectCall(Decoder &decoder, Register pointer, Signature site) {
  decoder.builder.function.callsIndirectly = true;
  // The prototype; the call itself checks the callee.
  decoder.next();
  decoder.emit([pointer, site = std::move(site)](Warp &warp, LaneMask lanes) {
    const Program &program = warp.grid.program;
    uint64_t address = warp.values<uint64_t>(pointer)[firstLane(lanes)];
    uint64_t index = address - functionWindow;
    if (index >= program.functions.size() || program.functions[index].code.empty() ||
        program.kernels.contains(program.functions[index].name))
      warp.fault(firstLane(lanes), concat("call to ", hex(address), ", which is no function"));
    warp.call(warp.agreeing(lanes, pointer, /*wide=*/true), program.functions[index], site);
  });
}

void decodeCall(Decoder &decoder) {
  decoder.take("uni");
  Signature site;
  site.results = takeSlots(decoder, /*areArguments=*/false);
  const Operand &callee = decoder.next();
  site.arguments = takeSlots(decoder, /*areArguments=*/true);

  const ModuleSyntax &module = decoder.builder.symbols.syntax;
  auto found = module.functionIndices.find(callee.name);
  if (found == module.functionIndices.end()) {
    emitIndirectCall(decoder, decoder.source(callee, b64), std::move(site));
    return;
  }
  uint32_t index = found->second;
  const FunctionSyntax &function = module.functions[index];
  if (function.isKernel || site.arguments.size() != function.parameters.size() ||
      site.results.size() != function.results.size())
    decoder.refuse(concat("the call does not match the declaration of '", callee.name, "'"));
  if (!function.hasBody) {
    std::optional<Action> provided = systemCall(function.name, site);
    if (!provided)
      decoder.refuse(concat("'", callee.name, "' is not defined in this file"));
    decoder.emit(std::move(*provided)).fallsThrough = function.name != "__assertfail";
    return;
  }
  decoder.builder.function.callees.insert(index);
  decoder.emit([index, site = std::move(site)](Warp &warp, LaneMask lanes) {
    warp.call(lanes, warp.grid.program.functions[index], site);
  });
}

void decodeAlloca(Decoder &decoder) {
  Type type = decoder.takeType("u32 u64");
  Register to = decoder.destination(type);
  Register size = decoder.source(type);
  uint64_t alignment = decoder.operandsLeft() != 0 ? decoder.immediate() : 0;
  if (alignment > maxLocalBytes)
    decoder.refuse("this alignment is larger than local memory");
  alignment = std::max<uint64_t>(alignment, b64.bytes());
  Register top = decoder.builder.stackPointer();
  decoder.emitEachLane([=](Warp &warp, unsigned lane) {
    uint64_t start = alignUp(warp.values(top)[lane], alignment);
    uint64_t bytes = std::min<uint64_t>(warp.read(size, type.isWide(), lane), UINT32_MAX);
    warp.extendFrame(start + bytes);
    poison(warp.localMemory(lane) + start, bytes);
    warp.values(top)[lane] = start + bytes;
    warp.write(to, type.isWide(), lane, start);
  });
}

void decodeSaveOrRestoreStack(Decoder &decoder) {
  bool saves = decoder.statement.opcode == "stacksave";
  Type type = decoder.takeType("u32 u64");
  Register top = decoder.builder.stackPointer();
  decoder.emit(saves ? convertAction(type, decoder.destination(type), b32, top)
                     : convertAction(b32, top, type, decoder.source(type)));
}

void decodeTrap(Decoder &decoder) {
  auto trap = [](Warp &warp, unsigned lane) { warp.fault(lane, "the kernel trapped"); };
  decoder.emitEachLane(trap).fallsThrough = false;
}

void decodeSleep(Decoder &decoder) {
  decoder.source(decoder.takeType("u32"));
  decoder.emit([](Warp &warp, LaneMask) { warp.notePoll(); });
}

/// A launch ends before the next begins, so there is never a dependency to wait for.
void decodeGridDependency(Decoder &decoder) {
  decoder.requireCapability(90);
  decoder.expect("wait launch_dependents");
  decoder.emitNothing();
}

void decodeSetMaxRegisters(Decoder &decoder) {
  decoder.requireCapability(90);
  bool grows = decoder.expect("inc dec") == "inc";
  decoder.ignore("sync aligned");
  decoder.takeType("u32");
  uint64_t count = decoder.immediate();
  if (count < 24 || count > 256 || count % 8 != 0)
    decoder.refuse("the count must be a multiple of 8 from 24 to 256");
  decoder.emitWarpWide([=](Warp &warp) {
    if (warp.block.registerPool.resize(warp, count, grows))
      warp.cluster.wakeSleepers();
    else
      warp.sleep(warp.allLanes(), "registers that no other warp has given back");
  });
}

} // namespace

void addControlInstructions(InstructionSet &set) {
  set["bra"] = decodeBranch;
  set["brx"] = decodeIndexedBranch;
  set["call"] = decodeCall;
  set["ret"] = decodeReturn;
  set["alloca"] = decodeAlloca;
  set["stacksave"] = set["stackrestore"] = decodeSaveOrRestoreStack;
  set["exit"] = decodeExit;
  set["trap"] = set["brkpt"] = decodeTrap;
  set["nanosleep"] = decodeSleep;
  set["griddepcontrol"] = decodeGridDependency;
  set["setmaxnreg"] = decodeSetMaxRegisters;
}

} // namespace heddle::sim::ptx
