#include "compiler/frontend/functions/ThreadFunctions.h"

#include "compiler/frontend/Reader.h"

#include "mlir/Dialect/DLTI/DLTI.h"
#include "mlir/Target/LLVMIR/Import.h"
#include "llvm/AsmParser/Parser.h"
#include "llvm/IR/DebugInfo.h"
#include "llvm/IR/Verifier.h"
#include "llvm/Support/Regex.h"
#include "llvm/Support/SourceMgr.h"

namespace heddle::frontend {

static OwningOpRef<ModuleOp> parseLlvm(StringRef text, StringRef file, Location user) {
  MLIRContext *context = user.getContext();
  auto at = [&](int line, int column) -> Location {
    return file.empty() ? user : FileLineColLoc::get(context, file, line, column);
  };
  llvm::LLVMContext llvmContext;
  llvm::SMDiagnostic error;
  std::unique_ptr<llvm::Module> parsed = llvm::parseAssemblyString(text.str(), error, llvmContext);
  std::string objections;
  llvm::raw_string_ostream os(objections);
  if (!parsed)
    emitError(at(error.getLineNo(), error.getColumnNo() + 1), error.getMessage());
  else if (llvm::StripDebugInfo(*parsed); llvm::verifyModule(*parsed, &os))
    emitError(at(1, 1), StringRef(objections).split('\n').first);
  if (!parsed || !objections.empty())
    return nullptr;

  // What a C compiler adds for its own target would keep the function from being inlined.
  for (llvm::Function &function : *parsed) {
    function.setComdat(nullptr);
    for (StringRef name : {"target-cpu", "target-features"})
      function.removeFnAttr(name);
    for (auto kind : {llvm::Attribute::OptimizeNone, llvm::Attribute::NoInline})
      function.removeFnAttr(kind);
  }
  context->loadDialect<LLVM::LLVMDialect, DLTIDialect>();
  OwningOpRef<ModuleOp> module =
      translateLLVMIRToModule(std::move(parsed), context, /*emitExpensiveWarnings=*/false,
                              /*dropDICompositeTypeElements=*/false, /*loadAllDialects=*/false);
  // The import keeps no lines, so a fault in the function names its call.
  if (module)
    module->walk([&](Operation *op) { op->setLoc(user); });
  return module;
}

OwningOpRef<ModuleOp> parseThreadSource(StringRef text, StringRef file, Location user) {
  text.consume_front("\xEF\xBB\xBF");
  bool isLlvm = llvm::Regex("^[ \t]*define ", llvm::Regex::Newline).match(text);
  OwningOpRef<ModuleOp> module =
      isLlvm ? parseLlvm(text, file, user) : readModule(text, file, *user.getContext());
  if (!module)
    emitError(user, "the function that is called here cannot be read");
  return module;
}

} // namespace heddle::frontend
