#include "compiler/backend/amd/CodeObject.h"

#include "compiler/backend/amd/Libraries.h"

#include "lld/Common/Driver.h"
#include "llvm/ADT/ScopeExit.h"
#include "llvm/AsmParser/Parser.h"
#include "llvm/IR/IRBuilder.h"
#include "llvm/IR/IntrinsicsAMDGPU.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/SourceMgr.h"

#include <mutex>

LLD_HAS_DRIVER(elf)

/// lld would bring in every back end of LLVM. The build has it call this for the others.
extern "C" void heddleSkipTarget() {}

/// The build has LLVM call this for each temporary file. It would otherwise install handlers of the
/// process's signals, for good, to remove the file.
extern "C" bool heddleKeepFileOnSignal() { return false; }

namespace heddle::amd {

using runtime::Status;

Machine borrowMachine(StringRef chip) {
  static std::mutex mutex;
  /// Never destroyed, since a thread may still be compiling when the process exits.
  static auto &idle = *new llvm::StringMap<SmallVector<llvm::TargetMachine *>>;
  auto giveBack = [](llvm::TargetMachine *machine) {
    std::scoped_lock lock(mutex);
    idle[machine->getTargetCPU()].push_back(machine);
  };
  if (std::scoped_lock lock(mutex); !idle[chip].empty())
    return {idle[chip].pop_back_val(), giveBack};
  return {backend::createMachine("amdgcn-amd-amdhsa", chip, "").release(), giveBack};
}

static Status link(StringRef object, std::string &output) {
  auto cannotUse = [](std::error_code error) {
    return Status{Status::Refused,
                  "error: cannot use the temporary folder: " + error.message() + "\n"};
  };
  SmallString<128> folder;
  if (std::error_code error = llvm::sys::fs::createUniqueDirectory("heddle", folder))
    return cannotUse(error);
  llvm::scope_exit removeFolder([&] { (void)llvm::sys::fs::remove_directories(folder); });
  std::string input = (folder + "/kernel.o").str(), linked = (folder + "/kernel.hsaco").str(), log;
  if (llvm::Error error = llvm::writeToOutput(input, [&](raw_ostream &out) {
        out << object;
        return llvm::Error::success();
      }))
    return cannotUse(llvm::errorToErrorCode(std::move(error)));

  llvm::raw_string_ostream messages(log);
  static std::mutex oneAtATime;
  std::scoped_lock lock(oneAtATime);
  if (lld::lldMain({"ld.lld", "-shared", "--threads=1", "--no-undefined", input.c_str(), "-o",
                    linked.c_str()},
                   messages, messages, {{lld::Gnu, &lld::elf::link}})
          .retCode)
    return {Status::Internal, "error: cannot link the code object\n" + log};
  auto buffer = llvm::MemoryBuffer::getFile(linked);
  if (!buffer)
    return cannotUse(buffer.getError());
  output = (*buffer)->getBuffer();
  return {};
}

/// On RDNA 3, LLVM 22 expands a trap that ends its block, and then skips the pseudo-instructions
/// of all later blocks.
static void keepTrapsFromEndingBlocks(llvm::Module &module) {
  if (llvm::Function *trap = module.getFunction("llvm.trap"))
    for (llvm::User *call : trap->users())
      llvm::IRBuilder<>(cast<llvm::Instruction>(call)->getNextNode())
          .CreateIntrinsic(llvm::Intrinsic::amdgcn_endpgm, {});
}

Status generate(std::string_view llvmIr, std::string_view fileName, std::string_view target,
                const DeviceLibraries &libraries, Output kind, std::string &output) {
  std::string errors;
  auto report = [&](const std::string &text) {
    errors += std::string(fileName) + ":1:1: error: " + StringRef(text).rtrim().str() + "\n";
  };
  llvm::LLVMContext context;
  backend::handleErrors(context, report);
  llvm::SMDiagnostic error;
  std::unique_ptr<llvm::Module> module =
      llvm::parseAssemblyString(std::string(llvmIr), error, context);
  if (!module)
    report(error.getMessage().str());
  bool callsHost = module && llvm::any_of(*module, needsHost);
  if (std::string obstacle = callsHost ? linkHostCalls(*module, libraries, target) : "";
      !obstacle.empty())
    report(obstacle);
  if (!errors.empty())
    return {Status::Refused, errors};

  Machine machine = borrowMachine(target);
  for (llvm::Function &function : module->getFunctionDefs())
    if (!function.hasKernelCallingConv())
      function.setLinkage(llvm::GlobalValue::InternalLinkage);
  if (callsHost)
    backend::optimize(*module, *machine, backend::tilePipeline);
  // It finds which of the hardware's inputs a kernel does without.
  backend::optimize(*module, *machine, "amdgpu-attributor");
  if (target.starts_with("gfx11"))
    keepTrapsFromEndingBlocks(*module);
  output = backend::generateCode(*module, *machine,
                                 kind == Output::Assembly ? llvm::CodeGenFileType::AssemblyFile
                                                          : llvm::CodeGenFileType::ObjectFile);
  if (!errors.empty())
    return {Status::Refused, errors};
  return kind == Output::Assembly ? Status() : link(std::exchange(output, {}), output);
}

} // namespace heddle::amd
