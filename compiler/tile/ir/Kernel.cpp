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

int numWarpsOf(Operation *op) {
  auto count = nearest<IntegerAttr>(op, numWarpsAttr);
  return count ? int(count.getInt()) : 4;
}

int numStagesOf(Operation *op) {
  auto count = nearest<IntegerAttr>(op, numStagesAttr);
  return count ? std::max(1, int(count.getInt())) : 3;
}

int matrixSideOf(Operation *op) {
  auto side = nearest<IntegerAttr>(op, matrixSideAttr);
  return side ? int(side.getInt()) : 0;
}

ThreadBits threadBitsOf(Operation *op) {
  return {llvm::Log2_32(chipOf(op).warpSize), llvm::Log2_32(numWarpsOf(op))};
}

static constexpr std::array<StringLiteral, size_t(Feature::Forwarding) + 1> featureNames = {
    "copy-engine",
    "bulk-stores",
    "specialized-warps",
    "persistent-blocks",
    "clusters",
    "overlap",
    "ping-pong",
    "matrix-stores",
    "packed-math",
    "warp-reductions",
    "vector-atomics",
    "cache-hints",
    "peeling",
    "unrolling",
    "ranges",
    "sinking",
    "near-accesses",
    "direct-loads",
    "register-transposes",
    "gathering-producers",
    "extra-stages",
    "apart-arrays",
    "prefetching",
    "rematerialization",
    "repeated-loads",
    "swapped-operands",
    "tensor-memory",
    "scaled-instructions",
    "held-operands",
    "work-stealing",
    "extra-warps",
    "forwarding"};

bool isEnabled(Operation *op, Feature feature) {
  auto disabled = nearest<ArrayAttr>(op, disabledAttr);
  return !disabled ||
         !llvm::is_contained(disabled.getAsValueRange<StringAttr>(), featureNames[int(feature)]);
}

static LogicalResult verifyDisabled(Operation *op, Attribute value) {
  auto list = dyn_cast<ArrayAttr>(value);
  if (!list)
    return op->emitError() << disabledAttr << " must be a list of names";
  for (Attribute entry : list)
    if (auto name = dyn_cast<StringAttr>(entry);
        !name || !llvm::is_contained(featureNames, name.getValue()))
      return op->emitError("cannot disable ")
             << entry << "; the features are " << llvm::join(featureNames, ", ");
  return success();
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
  } else if (name == numWarpsAttr || name == numStagesAttr || name == sharedBytesAttr ||
             name == clusterAttr || name == registersAttr || name == matrixSideAttr ||
             name == instructionAttr) {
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
