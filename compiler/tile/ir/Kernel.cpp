#include "compiler/tile/ir/Kernel.h"

namespace heddle::tile {

template <typename Attr>
static Attr nearest(Operation *op, StringRef name) {
  for (; op; op = op->getParentOp())
    if (auto attr = op->getAttrOfType<Attr>(name))
      return attr;
  return {};
}

const Chip &chipOf(Operation *op) {
  auto name = nearest<StringAttr>(op, targetAttr);
  // The verifier reports an unknown name.
  const Chip *chip = name ? findChip(name.getValue()) : nullptr;
  return chip ? *chip : *findChip("sm_90a");
}

static int nearestCount(Operation *op, StringRef name, int otherwise) {
  auto count = nearest<IntegerAttr>(op, name);
  return count ? int(count.getInt()) : otherwise;
}

int numWarpsOf(Operation *op) { return nearestCount(op, numWarpsAttr, 4); }
int numStagesOf(Operation *op) { return std::max(1, nearestCount(op, numStagesAttr, 3)); }
int matrixSideOf(Operation *op) { return nearestCount(op, matrixSideAttr, 0); }

ThreadBits threadBitsOf(Operation *op) {
  return {llvm::Log2_32(chipOf(op).warpSize), llvm::Log2_32(numWarpsOf(op))};
}

bool isEnabled(Operation *op, Feature feature) {
  auto disabled = nearest<ArrayAttr>(op, disabledAttr);
  return !disabled ||
         !llvm::is_contained(disabled.getAsValueRange<StringAttr>(), stringifyFeature(feature));
}

static LogicalResult verifyDisabled(Operation *op, Attribute value) {
  auto list = dyn_cast<ArrayAttr>(value);
  if (!list)
    return op->emitError() << disabledAttr << " must be a list of names";
  auto names = llvm::map_range(llvm::seq(getMaxEnumValForFeature() + 1),
                               [](unsigned n) { return stringifyFeature(Feature(n)); });
  for (Attribute entry : list)
    if (auto name = dyn_cast<StringAttr>(entry); !name || !symbolizeFeature(name.getValue()))
      return op->emitError("cannot disable ")
             << entry << "; the features are " << llvm::join(llvm::to_vector(names), ", ");
  return success();
}

InFlightDiagnostic warnAuthor(Operation *op) {
  return nearest<UnitAttr>(op, generatedAttr) ? op->emitRemark() : op->emitWarning();
}

FileLineColLoc sourceLine(Location location) {
  FileLineColLoc found;
  // A call site lists the callee first.
  location->walk([&](Location part) {
    auto line = dyn_cast<FileLineColLoc>(part);
    if (!line)
      return WalkResult::advance();
    found = line;
    StringRef file = line.getFilename();
    return WalkResult(
        success(file.contains("/triton/language/") || file.contains("/gluon/language/")));
  });
  return found;
}

LogicalResult TileDialect::verifyOperationAttribute(Operation *op, NamedAttribute attribute) {
  StringRef name = attribute.getName();
  if (name == disabledAttr)
    return verifyDisabled(op, attribute.getValue());
  if (name == targetAttr) {
    auto target = dyn_cast<StringAttr>(attribute.getValue());
    if (!target || !findChip(target))
      return op->emitError("unknown target ") << attribute.getValue();
  } else if (llvm::is_contained({numWarpsAttr, numStagesAttr, sharedBytesAttr, clusterAttr,
                                 registersAttr, matrixSideAttr, instructionAttr, twinAttr},
                                name)) {
    auto count = dyn_cast<IntegerAttr>(attribute.getValue());
    if (!count || !count.getType().isSignlessInteger() || count.getInt() < 0)
      return op->emitError() << name << " must be a count";
    if (name == numWarpsAttr && (!llvm::isPowerOf2_64(count.getInt()) || count.getInt() > 32))
      return op->emitError("the number of warps must be a power of two up to 32, not ")
             << count.getInt();
    const Chip &chip = chipOf(op);
    if (name == numWarpsAttr && count.getInt() * chip.warpSize > chip.maxThreads)
      return op->emitError("a block on ")
             << chip.name << " has at most " << chip.maxThreads / chip.warpSize << " warps, not "
             << count.getInt();
  }
  return success();
}

} // namespace heddle::tile
