// From LLVM IR to a program, and to a description of its kernels.
#include "simulator/amdgpu/Translator.h"

namespace heddle::sim::amdgpu {

static std::optional<Extent> requiredBlock(const llvm::Function &kernel) {
  const llvm::MDNode *sizes = kernel.getMetadata("reqd_work_group_size");
  if (!sizes || sizes->getNumOperands() != 3)
    return std::nullopt;
  Extent extent = {};
  for (unsigned axis = 0; axis < extent.size(); ++axis)
    if (auto *size = llvm::mdconst::dyn_extract_or_null<llvm::ConstantInt>(sizes->getOperand(axis)))
      extent[axis] = size->getLimitedValue(UINT32_MAX);
  return extent;
}

static uint64_t maxThreads(const llvm::Function &kernel) {
  llvm::StringRef range = kernel.getFnAttribute("amdgpu-flat-work-group-size").getValueAsString();
  uint64_t most = 0;
  return llvm::to_integer(range.split(',').second.trim(), most) ? most : UINT64_MAX;
}

Program load(const runtime::CodeImage &image) {
  Source source(image);
  Program program{.name = std::string(image.name),
                  .target = std::string(source.chip().name),
                  .laneCount = source.chip().laneCount,
                  .limits = {.threadsPerBlock = 1024,
                             .sharedBytes = source.chip().ldsBytes,
                             .block = {1024, 1024, 1024},
                             .grid = {INT32_MAX, INT32_MAX, INT32_MAX}}};
  Symbols symbols(source, program);
  for (const llvm::Function *kernel : source.kernels())
    program.kernels[kernel->getName().str()] = {.function = symbols.indexOf(*kernel),
                                                .position = source.positionOf(*kernel),
                                                .parameters = source.parametersOf(*kernel),
                                                .requiredBlock = requiredBlock(*kernel),
                                                .maxThreads = maxThreads(*kernel)};
  // A call adds its callee to the list, so what no kernel reaches is never looked at.
  for (size_t index = 0; index < symbols.functions.size(); ++index)
    Translator(symbols, *symbols.functions[index + 1], program.functions.emplace_back()).run();
  program.layOutShared(/*base=*/0);
  program.numberLines();
  return program;
}

} // namespace heddle::sim::amdgpu

namespace heddle::sim {

runtime::Status describeLlvmIr(const runtime::CodeImage &image, std::string &target,
                               std::vector<EntryPoint> &entries) {
  return guarded([&] {
    amdgpu::Source source(image);
    target = source.chip().name;
    entries.clear();
    for (const llvm::Function *kernel : source.kernels()) {
      entries.push_back({kernel->getName().str(), {}, amdgpu::requiredBlock(*kernel)});
      for (auto [argument, place] : llvm::zip(kernel->args(), source.parametersOf(*kernel))) {
        const llvm::Type &type = *argument.getType();
        bool isFloat = type.isFloatingPointTy() && !type.isBFloatTy();
        const char *letter = isFloat ? "f" : type.isIntegerTy() ? "s" : "b";
        entries.back().parameters.push_back(
            {concat(letter, 8 * place.bytes), place.bytes, source.positionOf(*kernel).line});
      }
    }
  });
}

} // namespace heddle::sim
