#include "compiler/instrument/Passes.h"
#include "compiler/tile/ir/Kernel.h"

#include "llvm/ADT/StringSet.h"
#include "llvm/Support/JSON.h"

namespace heddle::instrument {

/// The tiles that say most about a line's cost.
static bool isPrincipal(Operation *op) {
  return isa<tile::AccessInterface, tile::DotOp, tile::SharedLoadOp>(op);
}

static std::string describeTile(RankedTensorType type) {
  std::string text;
  llvm::raw_string_ostream os(text);
  llvm::interleave(type.getShape(), os, "x");
  if (isa<LLVM::LLVMPointerType>(type.getElementType()))
    os << " pointers";
  else
    os << " " << type.getElementType();
  return text;
}

std::string describeTiles(ModuleOp module, function_ref<std::string(StringRef)> symbolOf) {
  std::string comments;
  llvm::StringSet<> seen;
  auto describe = [&](Operation *op, RankedTensorType type) {
    FileLineColLoc line = tile::sourceLine(op->getLoc());
    if (!type || !type.getEncoding() || !line)
      return;
    const Layout &layout = tile::layoutOf(type);
    llvm::json::Object tile{{"kernel", symbolOf(op->getParentOfType<func::FuncOp>().getName())},
                            {"file", llvm::json::fixUTF8(line.getFilename())},
                            {"line", line.getLine()},
                            {"shape", llvm::json::Array(type.getShape())},
                            {"register", llvm::json::Array(layout.bases(Layout::Register))},
                            {"lane", llvm::json::Array(layout.bases(Layout::Lane))},
                            {"warp", llvm::json::Array(layout.bases(Layout::Warp))},
                            {"offset", llvm::json::Array(layout.bases(Layout::Offset))}};
    auto print = [&] {
      return llvm::formatv("{0}", llvm::json::Value(llvm::json::Object(tile))).str();
    };
    if (!seen.insert(print()).second)
      return;
    tile["op"] = isa<tile::AllocOp>(op) ? "shared" : op->getName().stripDialect();
    tile["type"] = describeTile(type);
    tile["bytes"] = tile::elementBytes(type);
    comments += "heddle.tile " + print() + "\n";
  };
  for (bool principal : {true, false})
    module.walk([&](Operation *op) {
      if (isPrincipal(op) != principal || isa<tile::SplatOp, arith::ConstantOp, tile::StageOp>(op))
        return;
      if (auto access = dyn_cast<tile::AccessInterface>(op))
        describe(op, access.getTile());
      for (Value result : op->getResults())
        if (!isa<tile::BlockType>(result.getType()))
          describe(op, tile::tileOf(result));
    });
  return comments;
}

} // namespace heddle::instrument
