#include "compiler/frontend/Reader.h"

#include "compiler/frontend/Limits.h"
#include "compiler/frontend/Malformed.h"
#include "compiler/frontend/Passes.h"

#include "mlir/Bytecode/BytecodeReader.h"
#include "mlir/IR/Verifier.h"
#include "mlir/Parser/Parser.h"
#include "llvm/Support/MemoryBufferRef.h"

namespace heddle {

namespace {

/// Every call is inlined, so a short file can stand for a huge or an endless program.
class Inlining {
public:
  LogicalResult check(ModuleOp module) {
    auto fits = [&](FunctionOpInterface function) -> WalkResult {
      return LogicalResult(measure(function, 0));
    };
    return failure(module.walk(fits).wasInterrupted());
  }

private:
  struct Size {
    size_t ops = 0;
    size_t depth = 0;
  };

  /// A recursive call counts as one op: whether it is allowed depends on the level.
  FailureOr<Size> measure(Operation *function, size_t callers) {
    auto [known, isNew] = sizes.try_emplace(function);
    if (!isNew)
      return known->second;
    Size size;
    WalkResult walked = function->walk([&](Operation *op) -> WalkResult {
      FailureOr<Size> inner = Size();
      if (Operation *callee = calleeOf(op)) {
        inner = callers < limits::nesting ? measure(callee, callers + 1) : Size{0, callers};
        if (failed(inner))
          return failure();
        size.depth = std::max(size.depth, inner->depth + 1);
      }
      size.ops += inner->ops + 1;
      if (size.depth > limits::nesting)
        return emitError(op->getLoc()) << "calls nest more than " << limits::nesting << " deep";
      if (size.ops > limits::operations)
        return emitError(function->getLoc())
               << "with its calls inlined, this function has more than " << limits::operations
               << " operations; use a loop for what repeats, or split the program";
      return success();
    });
    return walked.wasInterrupted() ? FailureOr<Size>() : sizes[function] = size;
  }

  Operation *calleeOf(Operation *op) {
    for (StringRef key : {"callee", "decomposition"})
      if (auto name = op->getAttrOfType<FlatSymbolRefAttr>(key))
        return symbols.lookupNearestSymbolFrom(op, name);
    return nullptr;
  }

  SymbolTableCollection symbols;
  DenseMap<Operation *, Size> sizes;
};

constexpr StringLiteral throughPython =
    "; in Python, heddle.compile and heddle.export take this file's path";

class Reader {
public:
  Reader(StringRef fileName, MLIRContext &context) : fileName(fileName), context(context) {}

  OwningOpRef<ModuleOp> readText(StringRef source) {
    if (source.starts_with("\xFF\xFE") || source.starts_with("\xFE\xFF")) {
      emitError(place("")) << "this file is UTF-16; save it as UTF-8";
      return {};
    }
    // A zip file, or a FlatBuffer, which starts with a small offset.
    bool isArchive = source.starts_with("PK\3\4");
    if (isArchive || (source.take_front(4).contains('\0') && source.contains("StableHLO"))) {
      emitError(place("")) << "the command cannot read what "
                           << (isArchive ? "torch.export saves" : "jax.export serialises")
                           << throughPython;
      return {};
    }
    source.consume_front("\xEF\xBB\xBF");
    Survey survey(source);
    if (!survey.flaw.empty()) {
      emitError(place(source.take_front(survey.offset))) << survey.flaw;
      return {};
    }
    std::string text = source.str();
    frontend::packBooleanConstants(text);
    std::string careful = withCarefulOps(text);
    OwningOpRef<ModuleOp> module;
    if (careful.empty() || parse(careful))
      module = parse(text);
    if (!module && !survey.open.empty())
      emitError(place(source.take_front(survey.open.back())))
          << "the file ends before this '" << source.substr(survey.open.back(), 1)
          << "' is closed; if it was truncated, copy or export it again";
    return module;
  }

  OwningOpRef<ModuleOp> readBytecode(StringRef source) {
    std::string reason;
    {
      ScopedDiagnosticHandler keepFirst(&context, [&](Diagnostic &diagnostic) {
        if (reason.empty())
          reason = diagnostic.str();
      });
      if (OwningOpRef<ModuleOp> module = parse(source))
        return module;
    }
    // Bytecode names its dialects in a table of C strings.
    auto names = [&](StringRef dialect) { return source.contains(dialect.str() + '\0'); };
    if (names("vhlo") || names("stablehlo") || source.take_front(32).contains("StableHLO"))
      emitError(place("")) << "the command cannot read StableHLO bytecode" << throughPython
                           << ", or stablehlo-translate --deserialize writes it as text";
    else
      emitError(place("")) << "this MLIR bytecode is truncated, damaged, or of a dialect or a "
                              "version that Heddle lacks ("
                           << reason << "); copy it again, or save the program as text";
    return {};
  }

private:
  OwningOpRef<ModuleOp> parse(StringRef source) {
    return parseSourceString<ModuleOp>(source, {&context, /*verifyAfterParse=*/false}, fileName);
  }

  Location place(StringRef before) const {
    return FileLineColLoc::get(&context, fileName, before.count('\n') + 1,
                               before.size() - before.rfind('\n'));
  }

  StringRef fileName;
  MLIRContext &context;
};

} // namespace

OwningOpRef<ModuleOp> readModule(StringRef source, StringRef fileName, MLIRContext &context) {
  Reader reader(fileName, context);
  if (source.size() > limits::sourceBytes) {
    emitError(FileLineColLoc::get(&context, fileName, 1, 1))
        << "this program is larger than the limit of " << limits::sourceBytes << " bytes";
    return {};
  }
  OwningOpRef<ModuleOp> module = isBytecode(llvm::MemoryBufferRef(source, fileName))
                                     ? reader.readBytecode(source)
                                     : reader.readText(source);
  if (!module || failed(checkElements(*module)) || failed(verify(*module)) ||
      failed(Inlining().check(*module)))
    return {};
  return module;
}

} // namespace heddle
