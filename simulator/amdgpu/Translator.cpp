#include "simulator/amdgpu/Translator.h"

#include <llvm/ADT/DenseSet.h>
#include <llvm/ADT/PostOrderIterator.h>
#include <llvm/IR/CFG.h>
#include <llvm/IR/InlineAsm.h>
#include <llvm/IR/IntrinsicInst.h>

namespace heddle::sim::amdgpu {

using Opcode = llvm::Instruction;

static std::vector<Slot> slotsOf(const Value &value) {
  std::vector<Slot> slots;
  for (const Part &part : value)
    slots.push_back({part.reg, 0, part.type.isWide() ? 8U : 4U});
  return slots;
}

Translator::Translator(Symbols &symbols, const llvm::Function &source, Function &function)
    : symbols(symbols), source(source), layout(symbols.source.layout()),
      emitter(symbols.program, symbols.source.chip(), function) {
  function.name = source.getName();
  emitter.origin = {symbols.source.positionOf(source)};
  emitter.flushes = source.getDenormalMode(llvm::APFloat::IEEEsingle()).outputsAreZero();
  emitter.usesMarks = source.getParent()->getFunction("llvm.amdgcn.asyncmark") != nullptr;
}

void Translator::run() {
  Function &function = emitter.function;
  takeArguments();
  results = emitter.fresh(shapeOf(source.getReturnType()));
  function.signature.results = slotsOf(results);
  endLabel = newLabel();

  // In this order a value is translated before its uses, other than those by a phi.
  llvm::ReversePostOrderTraversal<const llvm::Function *> blocks(&source);
  for (const llvm::BasicBlock *block : blocks) {
    blockLabels[block] = newLabel();
    for (const llvm::PHINode &phi : block->phis())
      values[&phi] = emitter.fresh(shapeOf(phi.getType()));
  }
  for (const llvm::BasicBlock *block : blocks) {
    labels[blockLabels[block]] = function.code.size();
    for (const llvm::Instruction &instruction :
         llvm::make_range(block->getFirstNonPHIIt(), block->end())) {
      const llvm::DILocation *location = instruction.getDebugLoc().get();
      emitter.origin = {symbols.source.positionOf(instruction).value_or(emitter.origin.position),
                        symbols.placeOf(location),
                        symbols.placeOf(location ? location->getInlinedAt() : nullptr)};
      if (instruction.isTerminator()) {
        leaveBlock(instruction);
        continue;
      }
      std::optional<Value> result = access(instruction);
      if (!result)
        result = translate(llvm::cast<llvm::Operator>(instruction));
      values[&instruction] = std::move(*result);
    }
  }
  labels[endLabel] = function.code.size();
  finishFunction(function, labels, emitter.origin);
}

void Translator::takeArguments() {
  if (source.getCallingConv() != llvm::CallingConv::AMDGPU_KERNEL) {
    for (const llvm::Argument &argument : source.args()) {
      if (argument.hasByValAttr())
        emitter.refuse("the simulator does not support 'byval' parameters");
      values[&argument] = emitter.fresh(shapeOf(argument.getType()));
      llvm::append_range(emitter.function.signature.arguments, slotsOf(values[&argument]));
    }
    return;
  }
  if (const llvm::Function *setter = source.getParent()->getFunction("llvm.amdgcn.s.setreg");
      setter && llvm::any_of(setter->users(), [&](const llvm::User *user) {
        auto *call = llvm::dyn_cast<llvm::CallInst>(user);
        return call && call->getFunction() == &source;
      }))
    emitter.saturates = emitter.preset(i1, [](const Warp &, unsigned) { return 0; });
  for (auto [argument, place] : llvm::zip(source.args(), symbols.source.parametersOf(source))) {
    Value address = {emitter.constant(i64, windowOf(Space::Parameter) + place.offset)};
    values[&argument] = argument.hasByRefAttr()
                            ? address
                            : load(Pointer::from(emitter, address, Flat), argument.getType(), {});
  }
  // Parameters arrive in scalar registers, and an address in one is not data from memory.
  for (Instruction &instruction : emitter.function.code) {
    instruction.counted = false;
    instruction.operands.flow = Flow::Computes;
  }
}

Value Translator::translate(const llvm::Operator &op) {
  switch (op.getOpcode()) {
  case Opcode::Call:
    return call(llvm::cast<llvm::CallInst>(op));
  case Opcode::GetElementPtr:
    return offsetPointer(llvm::cast<llvm::GEPOperator>(op));
  case Opcode::BitCast:
    return emitter.regroup(valueOf(op.getOperand(0)), shapeOf(op.getType()));
  case Opcode::AddrSpaceCast:
    return castAddressSpace(emitter, valueOf(op.getOperand(0)),
                            op.getOperand(0)->getType()->getPointerAddressSpace(),
                            op.getType()->getPointerAddressSpace());
  case Opcode::ExtractElement:
  case Opcode::InsertElement:
  case Opcode::ExtractValue:
  case Opcode::InsertValue:
    return element(op);
  default:
    break;
  }
  if (auto *shuffled = llvm::dyn_cast<llvm::ShuffleVectorInst>(&op))
    return shuffle(*shuffled);
  std::string name = Opcode::getOpcodeName(op.getOpcode());
  if (auto *comparison = llvm::dyn_cast<llvm::CmpInst>(&op))
    name += " " + llvm::CmpInst::getPredicateName(comparison->getPredicate()).str();
  return byName(op, name);
}

Operation Translator::operationOf(const llvm::User &user) {
  Operation operation{{}, shapeOf(user.getType())};
  auto *call = llvm::dyn_cast<llvm::CallInst>(&user);
  for (const llvm::Use &operand : call ? call->args() : user.operands())
    operation.operands.push_back(operand->getType()->isMetadataTy() ? Value{} : valueOf(operand));
  return operation;
}

Value Translator::byName(const llvm::Operator &op, std::string_view name) {
  auto found = allOperations().find(name);
  auto *call = llvm::dyn_cast<llvm::CallInst>(&op);
  std::string_view spelling = call ? std::string_view(call->getCalledFunction()->getName()) : name;
  if (found == allOperations().end())
    emitter.refuse(concat("the simulator does not support '", spelling, "'"));
  if (!emitter.chip.isAmong(found->second.chips))
    emitter.refuse(concat(emitter.chip.name, " does not have '", spelling, "'"));
  Operation operation = operationOf(op);
  auto isWide = [&](const llvm::Value *value) {
    llvm::Type *type = value->getType()->getScalarType();
    return type->isIntOrPtrTy() && layout.getTypeSizeInBits(type) > 64;
  };
  bool movesBits = name == "select" || name == "freeze" || name.starts_with("amdgcn.");
  if (!movesBits && (isWide(&op) || llvm::any_of(op.operand_values(), isWide)))
    return emitWideInteger(emitter, op, operation);
  return found->second.handler(emitter, operation);
}

Value Translator::call(const llvm::CallInst &call) {
  if (call.isInlineAsm())
    return inlineAssembly(call);
  const llvm::Function *callee = call.getCalledFunction();
  if (!callee)
    emitter.refuse("the simulator does not support indirect calls");
  if (llvm::isa<llvm::MemIntrinsic>(call)) {
    fillOrCopy(call);
    return {};
  }
  llvm::Intrinsic::ID id = callee->getIntrinsicID();
  bool isIntrinsic = id != llvm::Intrinsic::not_intrinsic;
  llvm::StringRef name = isIntrinsic ? llvm::Intrinsic::getBaseName(id) : callee->getName();
  // LLVM 22 does not know the intrinsics for marks. `trunc` is also the name of an instruction.
  if (isIntrinsic || name == "llvm.amdgcn.asyncmark" || name == "llvm.amdgcn.wait.asyncmark")
    return byName(llvm::cast<llvm::Operator>(call),
                  id == llvm::Intrinsic::trunc ? name : name.drop_front(std::strlen("llvm.")));
  if (callee->isDeclaration() && name.starts_with("__") &&
      allOperations().contains(std::string_view(name)))
    return byName(llvm::cast<llvm::Operator>(call), name);
  if (callee->isDeclaration() || callee->isVarArg())
    emitter.refuse(concat("'", callee->getName(), "' is not defined in this file"));
  if (emitter.saturates)
    emitter.refuse("the simulator does not support calls in a kernel that uses s.setreg");

  Operation operation = operationOf(call);
  Value arguments = operation.flat();
  Value returned = emitter.fresh(operation.result);
  emitter.function.callees.insert(symbols.indexOf(*callee));
  emitter.emit(
      [index = symbols.indexOf(*callee),
       site = Signature{slotsOf(arguments), slotsOf(returned)}](Warp &warp, LaneMask lanes) {
        warp.call(lanes, warp.grid.program.functions[index], site);
      },
      {registersOf(arguments), registersOf(returned), {}, Flow::Selects});
  return returned;
}

Value Translator::inlineAssembly(const llvm::CallInst &call) {
  const auto &assembly = llvm::cast<llvm::InlineAsm>(*call.getCalledOperand());
  Value written = emitAssembly(emitter, assembly.getAsmString());
  if (call.getType()->isVoidTy())
    return {};
  if (!written.empty() && amdgpu::shapeOf(written) == shapeOf(call.getType()))
    return written;
  // Nothing else that is known writes a register, so the result must be an operand tied to it.
  if (!written.empty() || call.arg_size() != 1 ||
      call.getArgOperand(0)->getType() != call.getType() ||
      !assembly.ParseConstraints()[0].hasMatchingInput())
    emitter.refuse("the simulator does not support inline assembly with these results");
  return valueOf(call.getArgOperand(0));
}

uint32_t Translator::newLabel() {
  labels.push_back(noInstruction);
  return labels.size() - 1;
}

Instruction &Translator::jump(uint32_t label) {
  Instruction &jump = emitter.emit(
      [](Warp &warp, LaneMask lanes) { warp.branch(lanes, warp.instruction().targets[0]); });
  jump.targets = {label};
  jump.fallsThrough = false;
  return jump;
}

void Translator::takeEdge(const llvm::BasicBlock &from, const llvm::BasicBlock &to) {
  Value sources, destinations;
  for (const llvm::PHINode &phi : to.phis()) {
    llvm::append_range(sources, valueOf(phi.getIncomingValueForBlock(&from)));
    llvm::append_range(destinations, values[&phi]);
  }
  // Phis take their values all at once, so one that another reads is saved first.
  llvm::DenseSet<uint32_t> written;
  for (auto [origin, destination] : llvm::zip(sources, destinations)) {
    if (written.contains(origin.reg.offset)) {
      Part saved = emitter.fresh(origin.type);
      emitter.move(saved, origin);
      origin = saved;
    }
    written.insert(destination.reg.offset);
  }
  for (auto [origin, destination] : llvm::zip(sources, destinations))
    emitter.move(destination, origin);
  jump(blockLabels[&to]).counted = false;
}

void Translator::leaveBlock(const llvm::Instruction &terminator) {
  if (auto *exit = llvm::dyn_cast<llvm::ReturnInst>(&terminator)) {
    if (exit->getReturnValue())
      for (auto [to, from] : llvm::zip(results, valueOf(exit->getReturnValue())))
        emitter.move(to, from);
    jump(endLabel);
    return;
  }
  if (!llvm::isa<llvm::BranchInst, llvm::SwitchInst>(terminator)) {
    byName(llvm::cast<llvm::Operator>(terminator), terminator.getOpcodeName());
    return;
  }
  // Each edge has its own copies, and so its own label.
  std::vector<std::pair<uint32_t, const llvm::BasicBlock *>> edges;
  auto branchIf = [&](const Part &condition, const llvm::BasicBlock *to) {
    edges.emplace_back(newLabel(), to);
    jump(edges.back().first).guard = condition.reg;
  };
  const llvm::BasicBlock *otherwise = terminator.getSuccessor(0);
  if (auto *choice = llvm::dyn_cast<llvm::SwitchInst>(&terminator)) {
    Value chosen = valueOf(choice->getCondition());
    if (chosen.size() != 1)
      emitter.refuse("the simulator does not support a switch on more than 64 bits");
    for (const auto &each : choice->cases())
      branchIf(apply(emitter, "icmp eq", i1, {chosen[0], valueOf(each.getCaseValue())[0]}),
               each.getCaseSuccessor());
  } else if (terminator.getNumSuccessors() == 2) {
    branchIf(valueOf(llvm::cast<llvm::BranchInst>(terminator).getCondition())[0], otherwise);
    otherwise = terminator.getSuccessor(1);
  }
  takeEdge(*terminator.getParent(), *otherwise);
  for (auto [label, to] : edges) {
    labels[label] = emitter.function.code.size();
    takeEdge(*terminator.getParent(), *to);
  }
}

} // namespace heddle::sim::amdgpu
