#include "simulator/amdgpu/Source.h"

#include <llvm/AsmParser/LLParser.h>
#include <llvm/IR/DebugInfo.h>
#include <llvm/IR/Verifier.h>
#include <llvm/Support/SourceMgr.h>

namespace heddle::sim::amdgpu {

constexpr Position start = {1, 1};

Source::Source(const runtime::CodeImage &image) : name(image.name), parsed(image.name, context) {
  parse(respell(withoutByteOrderMark(image.text)));
  chooseChip(image.target);
}

void Source::parse(std::string_view text) {
  llvm::SourceMgr buffers;
  buffers.AddNewSourceBuffer(llvm::MemoryBuffer::getMemBuffer(text), {});
  llvm::SMDiagnostic error;
  auto layout = [](llvm::StringRef, llvm::StringRef) {
    return llvm::Triple("amdgcn-amd-amdhsa").computeDataLayout();
  };
  // An upgrade of the debug information would abort the process if the module were broken.
  if (llvm::LLParser(text, buffers, error, &parsed, nullptr, context, nullptr, &places)
          .Run(/*UpgradeDebugInfo=*/false, layout))
    refuseAt(name,
             {static_cast<uint32_t>(std::max(error.getLineNo(), 1)),
              static_cast<uint32_t>(std::max(error.getColumnNo(), 0) + 1)},
             error.getMessage());

  std::string problems;
  llvm::raw_string_ostream stream(problems);
  bool hasBrokenDebugInfo = false;
  if (llvm::verifyModule(parsed, &stream, &hasBrokenDebugInfo)) {
    auto broken = llvm::find_if(parsed, [](const llvm::Function &function) {
      return !function.isDeclaration() && llvm::verifyFunction(function);
    });
    refuseAt(name, broken == parsed.end() ? start : positionOf(*broken),
             "invalid LLVM IR: " + llvm::StringRef(problems).rtrim().str());
  }
  if (hasBrokenDebugInfo)
    llvm::StripDebugInfo(parsed);
}

void Source::chooseChip(std::string_view requested) {
  // Later versions of LLVM name the chip in the triple, as in "amdgpu9.42-amd-amdhsa".
  llvm::StringRef architecture = parsed.getTargetTriple().getArchName();
  std::string named;
  if (architecture.consume_front("amdgpu") && architecture.contains('.'))
    named = "gfx" + architecture.split('.').first.str() + architecture.split('.').second.str();
  else if (!architecture.empty() && architecture != "amdgcn")
    refuseAt(
        name, start,
        concat("this LLVM IR is for '", parsed.getTargetTriple().str(), "', not for an AMD GPU"));
  for (const llvm::Function *kernel : kernels())
    if (llvm::Attribute cpu = kernel->getFnAttribute("target-cpu"); cpu.isValid())
      named = cpu.getValueAsString();

  if (named.empty() && requested.empty())
    throw Error(
        runtime::Status::Usage,
        diagnostic(name, start, "error", "this LLVM IR names no chip, so it needs a target"));
  if (!named.empty() && !requested.empty() && named != requested)
    refuseAt(name, start, concat("this LLVM IR is for ", named, ", not for ", requested));
  target = findChip(named.empty() ? requested : named);
  if (!target)
    refuseAt(name, start,
             concat("'", named.empty() ? requested : named, "' is no AMD target that is known"));
  for (const llvm::Function *kernel : kernels())
    if (target->laneCount != maxLanes &&
        kernel->getFnAttribute("target-features").getValueAsString().contains("+wavefrontsize64"))
      refuseAt(name, positionOf(*kernel),
               concat("the simulator runs ", target->name, " only with waves of 32 lanes"));
}

std::vector<const llvm::Function *> Source::kernels() const {
  std::vector<const llvm::Function *> found;
  for (const llvm::Function &function : parsed)
    if (function.getCallingConv() == llvm::CallingConv::AMDGPU_KERNEL && !function.isDeclaration())
      found.push_back(&function);
  return found;
}

std::vector<Kernel::Parameter> Source::parametersOf(const llvm::Function &kernel) const {
  constexpr uint64_t maxBytes = 1 << 20;
  std::vector<Kernel::Parameter> parameters;
  uint64_t end = 0;
  for (const llvm::Argument &argument : kernel.args()) {
    bool isInPlace = argument.hasByRefAttr();
    llvm::Type *type = isInPlace ? argument.getParamByRefType() : argument.getType();
    if (!type->isSized() || type->isScalableTy() ||
        end + layout().getTypeAllocSize(type) > maxBytes)
      refuseAt(name, positionOf(kernel), "this kernel's parameters cannot be passed");
    uint32_t offset =
        llvm::alignTo(end, layout().getValueOrABITypeAlignment(
                               isInPlace ? argument.getParamAlign() : std::nullopt, type));
    parameters.push_back({offset, static_cast<uint32_t>(layout().getTypeAllocSize(type))});
    end = offset + parameters.back().bytes;
  }
  return parameters;
}

static Position startOf(const llvm::FileLocRange &range) {
  return {range.Start.Line + 1, range.Start.Col + 1};
}

Position Source::positionOf(const llvm::Function &function) const {
  std::optional<llvm::FileLocRange> range = places.getFunctionLocation(&function);
  return range ? startOf(*range) : start;
}

std::optional<Position> Source::positionOf(const llvm::Instruction &instruction) const {
  std::optional<llvm::FileLocRange> range = places.getInstructionLocation(&instruction);
  return range ? std::optional(startOf(*range)) : std::nullopt;
}

} // namespace heddle::sim::amdgpu
