#include "compiler/driver/Reader.h"

#include "compiler/driver/Limits.h"
#include "compiler/frontend/Passes.h"

#include "mlir/Bytecode/BytecodeReader.h"
#include "mlir/IR/Verifier.h"
#include "mlir/Parser/Parser.h"
#include "llvm/Support/CrashRecoveryContext.h"
#include "llvm/Support/MemoryBufferRef.h"

namespace heddle {

namespace {

/// What the brackets of a text say before it is parsed. MLIR's parser recurses into each, and
/// blames the last token for a file that was cut short.
struct Brackets {
  /// The places of those that were open where the scan stopped.
  SmallVector<size_t> open;

  explicit Brackets(StringRef text) {
    for (size_t at = 0; at < text.size() && !tooDeep(); ++at) {
      StringRef rest = text.substr(at);
      if (rest.starts_with("//")) {
        at = std::min(text.find('\n', at), text.size());
      } else if (rest.starts_with("->") || rest.starts_with("<=") || rest.starts_with(">=")) {
        ++at;
      } else if (text[at] == '"') {
        while (++at < text.size() && text[at] != '"' && text[at] != '\n')
          at += text[at] == '\\';
      } else if (StringRef("([{<").contains(text[at])) {
        open.push_back(at);
      } else if (StringRef(")]}>").contains(text[at]) && !open.empty()) {
        open.pop_back();
      }
    }
  }

  bool tooDeep() const { return open.size() > limits::nesting; }
};

/// Every call is inlined, so a short file can stand for a huge or an endless program.
class Inlining {
public:
  LogicalResult check(ModuleOp module) {
    return failure(module
                       .walk([&](FunctionOpInterface function) {
                         return WalkResult(LogicalResult(measure(function, 0)));
                       })
                       .wasInterrupted());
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

/// Some of upstream's parsers and verifiers take the types of an op's operands on trust.
bool survives(function_ref<void()> work) { return llvm::CrashRecoveryContext().RunSafely(work); }

constexpr StringLiteral malformed =
    "this op is malformed in a way that MLIR cannot describe; check its operands and their types";

LogicalResult verifyWarily(ModuleOp module) {
  LogicalResult verified = failure();
  if (survives([&] { verified = verify(module); }))
    return verified;
  module.walk([&](Operation *op) {
    if (op != module && survives([&] { (void)op->getName().verifyInvariants(op); }))
      return WalkResult::advance();
    return WalkResult(emitError(op->getLoc(), malformed));
  });
  return failure();
}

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
    Brackets brackets(source);
    if (brackets.tooDeep()) {
      emitError(place(source.take_front(brackets.open.back())))
          << "brackets nest more than " << limits::nesting << " deep";
      return {};
    }
    std::string text = source.str();
    frontend::packBooleanConstants(text);
    OwningOpRef<ModuleOp> module;
    if (!survives([&] { module = parse(text); }))
      emitError(place(beforeCrash(text))) << malformed;
    else if (!module && !brackets.open.empty())
      emitError(place(source.take_front(brackets.open.back())))
          << "the file ends before this '" << source.substr(brackets.open.back(), 1)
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
      OwningOpRef<ModuleOp> module;
      if (survives([&] { module = parse(source); }) && module)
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

  /// The lines before the first that the parser cannot get past.
  StringRef beforeCrash(StringRef text) {
    ScopedDiagnosticHandler quiet(&context, [](Diagnostic &) {});
    auto lines = llvm::to_vector(llvm::split(text, '\n'));
    auto *line = llvm::partition_point(lines, [&](StringRef last) {
      return survives([&] { parse(std::string(text.begin(), last.end())); });
    });
    return line == lines.end() ? "" : text.take_front(line->begin() - text.begin());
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
  if (!module || failed(verifyWarily(*module)) || failed(Inlining().check(*module)))
    return {};
  return module;
}

} // namespace heddle
