#include "simulator/ptx/Loader.h"

#include "simulator/ControlFlow.h"
#include "simulator/Grid.h"
#include "simulator/ptx/Instructions.h"
#include "simulator/ptx/Unpacking.h"

namespace heddle::sim::ptx {

static const InstructionSet &instructionSet() {
  static const InstructionSet set = [] {
    InstructionSet all;
    addIntegerInstructions(all);
    addBitInstructions(all);
    addFloatInstructions(all);
    addCompareInstructions(all);
    addConvertInstructions(all);
    addMoveInstructions(all);
    addMemoryInstructions(all);
    addAtomicInstructions(all);
    addControlInstructions(all);
    addCollectiveInstructions(all);
    addClusterInstructions(all);
    addAsyncCopyInstructions(all);
    addMemoryBarrierInstructions(all);
    addTensorMapInstructions(all);
    addMatrixInstructions(all);
    addWarpgroupInstructions(all);
    addTcgen05Instructions(all);
    addLaunchControlInstructions(all);
    return all;
  }();
  return set;
}

static Decoded decodeStatement(FunctionBuilder &builder, const Statement &statement) {
  Decoder decoder(builder, statement);
  auto found = instructionSet().find(statement.opcode);
  if (found == instructionSet().end())
    decoder.refuseUnknown();
  found->second(decoder);
  return decoder.finish();
}

/// The shared variables of a function and of all that it may call.
static std::set<uint32_t> reachableShared(const ModuleSyntax &syntax, const std::vector<Uses> &uses,
                                          uint32_t root) {
  std::set<uint32_t> shared;
  std::set<uint32_t> seen;
  for (std::vector<uint32_t> work = {root}; !work.empty();) {
    uint32_t function = work.back();
    work.pop_back();
    if (!seen.insert(function).second)
      continue;
    const Uses &used = uses[function];
    shared.insert(used.sharedVariables.begin(), used.sharedVariables.end());
    for (uint32_t callee = 0; callee < uses.size(); ++callee)
      if (used.callees.contains(callee) ||
          (used.callsIndirectly && !syntax.functions[callee].isKernel))
        work.push_back(callee);
  }
  return shared;
}

static uint32_t registersPerThread(const FunctionSyntax &kernel) {
  constexpr uint64_t registerFile = 64 << 10;
  std::optional<Extent> block = kernel.requiredBlock ? kernel.requiredBlock : kernel.maxBlock;
  if (!block && !kernel.maxRegisters)
    return 0;
  uint64_t threads = alignUp(block ? std::max<uint64_t>(volume(*block), 1) : 1, warpSize);
  uint64_t fitting = registerFile / threads / kernel.minResidentBlocks / 8 * 8;
  return std::min(fitting, alignUp(kernel.maxRegisters.value_or(255), 8));
}

Program load(const runtime::CodeImage &image, const StatementListener &listener) {
  ModuleSyntax syntax = parse(image);
  std::optional<Target> target = findTarget(syntax.target);
  if (!target)
    refuseAt(image.name, syntax.targetPosition, concat("unknown target '", syntax.target, "'"));
  Program program{.name = std::string(image.name),
                  .target = std::string(syntax.target),
                  .laneCount = warpSize,
                  .limits = target->limits,
                  .sourceFiles = syntax.sourceFiles};
  // PTX runs on later chips too, and then has their shared memory.
  if (std::optional<Target> chip = findTarget(image.target)) {
    program.target = image.target;
    program.limits = target->limits = chip->limits;
  }

  for (FunctionSyntax &function : syntax.functions)
    sinkUnpacking(function);
  Symbols symbols(syntax, program, *target);
  std::vector<Uses> uses(syntax.functions.size());
  program.functions.resize(syntax.functions.size());
  for (uint32_t index = 0; index < syntax.functions.size(); ++index) {
    const FunctionSyntax &function = syntax.functions[index];
    if (!function.hasBody)
      continue;
    FunctionBuilder builder(symbols, function, program.functions[index], uses[index]);
    for (const Statement &statement : function.statements) {
      builder.startStatement();
      uint32_t first = program.functions[index].code.size();
      Decoded decoded = decodeStatement(builder, statement);
      if (listener)
        listener(index, program.functions[index], first, statement, std::move(decoded));
    }
    builder.finish();
    analyzeControlFlow(program.functions[index]);
    if (function.isKernel)
      program.kernels[std::string(function.name)] = {
          .function = index,
          .position = function.position,
          .parameters = builder.kernelParameters(),
          .requiredBlock = function.requiredBlock,
          .maxThreads = function.maxBlock ? volume(*function.maxBlock) : UINT64_MAX,
          .cluster = function.cluster,
          .registersPerThread = registersPerThread(function)};
  }
  for (auto &[name, kernel] : program.kernels)
    symbols.layOutShared(kernel, reachableShared(syntax, uses, kernel.function));
  program.numberLines();
  return program;
}

void describe(const runtime::CodeImage &image, std::string &target,
              std::vector<EntryPoint> &entries) {
  ModuleSyntax syntax = parse(image);
  target = syntax.target;
  entries.clear();
  for (const FunctionSyntax &function : syntax.functions) {
    if (!function.isKernel || !function.hasBody)
      continue;
    EntryPoint entry{std::string(function.name), {}, function.requiredBlock};
    for (const Variable *parameter : function.parameters)
      entry.parameters.push_back({std::string(parameter->type.name),
                                  static_cast<uint32_t>(parameter->bytes()),
                                  parameter->position.line});
    entries.push_back(std::move(entry));
  }
}

} // namespace heddle::sim::ptx
