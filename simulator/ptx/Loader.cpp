#include "simulator/ptx/Loader.h"

#include "simulator/Grid.h"
#include "simulator/ptx/Instructions.h"

namespace heddle::sim::ptx {

static const InstructionSet &instructionSet() {
  static const InstructionSet set = [] {
    InstructionSet all = {{"cvt", decodeConvert},
                          {"atom", decodeAtomic},
                          {"red", decodeAtomic},
                          {"cp", decodeAsyncCopy},
                          {"mbarrier", decodeMbarrier},
                          {"tensormap", decodeTensorMap},
                          {"wgmma", decodeWarpgroup},
                          {"tcgen05", decodeTcgen05},
                          {"clusterlaunchcontrol", decodeLaunchControl}};
    for (auto addFamily :
         {addIntegerInstructions, addBitInstructions, addFloatInstructions, addCompareInstructions,
          addMoveInstructions, addMemoryInstructions, addControlInstructions,
          addCollectiveInstructions, addClusterInstructions, addMatrixInstructions})
      addFamily(all);
    return all;
  }();
  return set;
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
  program.functions.resize(syntax.functions.size());
  for (uint32_t index = 0; index < syntax.functions.size(); ++index) {
    const FunctionSyntax &function = syntax.functions[index];
    if (!function.hasBody)
      continue;
    FunctionBuilder builder(symbols, function, program.functions[index]);
    for (const Statement &statement : function.statements) {
      builder.startStatement();
      uint32_t first = builder.function.code.size();
      Decoder decoder(builder, statement);
      if (!instructionSet().contains(statement.opcode))
        symbols.refuse(statement.origin.position,
                       concat("unknown instruction '", decoder.spelling(), "'"));
      instructionSet().at(statement.opcode)(decoder);
      Decoded decoded = decoder.finish();
      if (listener)
        listener(index, builder.function, first, statement, std::move(decoded));
    }
    builder.finish();
    if (function.isKernel)
      program.kernels[std::string(function.name)] = {
          .function = index,
          .position = function.position,
          .parameters = builder.parameters,
          .requiredBlock = function.requiredBlock,
          .maxThreads = function.maxBlock ? volume(*function.maxBlock) : UINT64_MAX,
          .cluster = function.cluster,
          .registersPerThread = registersPerThread(function)};
  }
  program.layOutShared(sharedBase);
  for (const auto &[name, kernel] : program.kernels)
    symbols.requireSharedToFit(kernel);
  program.numberLines();
  return program;
}

} // namespace heddle::sim::ptx

namespace heddle::sim {

runtime::Status describePtx(const runtime::CodeImage &image, std::string &target,
                            std::vector<EntryPoint> &entries) {
  return guarded([&] {
    ptx::ModuleSyntax syntax = ptx::parse(image);
    target = syntax.target;
    entries.clear();
    for (const ptx::FunctionSyntax &function : syntax.functions) {
      if (!function.isKernel || !function.hasBody)
        continue;
      entries.push_back({std::string(function.name), {}, function.requiredBlock});
      for (const ptx::Variable *parameter : function.parameters)
        entries.back().parameters.emplace_back(std::string(parameter->type.name),
                                               parameter->bytes(), parameter->position.line);
    }
  });
}

} // namespace heddle::sim
