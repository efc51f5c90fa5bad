// `tile.print`, in the format of Triton's `device_print`.
#include "compiler/thread/Lowering.h"

namespace heddle::thread {

using namespace tile;

/// The conversion for printf, and the value as it expects it.
static std::pair<std::string, Value> formatOf(ThreadBuilder &b, PrintOp op, Value value) {
  Type type = value.getType();
  if (op.getHex() || !type.isIntOrFloat())
    return {"0x%0" + std::to_string(2 * elementBytes(type)) + "llx",
            b.resize(b.pack(value)[0], b.getI64Type())};
  if (!type.isInteger())
    return {"%f", type.isF64() ? value : arith::ExtFOp::create(b, b.getF64Type(), value)};
  if (op.getIsSigned() && !type.isInteger(64))
    value = arith::ExtSIOp::create(b, b.getI64Type(), value);
  return {op.getIsSigned() ? "%lld" : "%llu", b.resize(value, b.getI64Type())};
}

void lowerPrint(Lowering &l, PrintOp op) {
  ThreadBuilder &b = l.b;
  Value value = op.getValue();
  bool isTile = value && tileOf(value);
  std::string label;
  for (char c : op.getLabel())
    label.append(c == '%' ? 2 : 1, c);

  auto printElement = [&](Bits element) {
    std::string format = "pid (%u, %u, %u)";
    SmallVector<Value> arguments;
    for (gpu::Dimension axis : {gpu::Dimension::x, gpu::Dimension::y, gpu::Dimension::z})
      arguments.push_back(b.blockId(axis));
    SmallVector<std::string> position;
    for (unsigned dim = 0; isTile && dim < shapeOf(value).rank(); ++dim) {
      Shape shape = shapeOf(value);
      position.push_back("%" + std::to_string(std::to_string(shape.extent(dim) - 1).size()) + "u");
      arguments.push_back(
          b.add(b.coordinate(layoutOf(value), shape, dim), shape.coordinate(element, dim)));
    }
    format += (value ? " idx (" + llvm::join(position, ", ") + ")" : "") + label;
    if (value) {
      auto [conversion, shown] =
          formatOf(b, op, isTile ? l.element(value, element) : l.scalar(value));
      format += conversion;
      arguments.push_back(shown);
    }
    gpu::PrintfOp::create(b, format + "\n", arguments);
  };
  if (!isTile)
    return b.when(b.equals(b.threadId(), 0), [&] { printElement(0); });
  b.when(b.isFirstCopy(layoutOf(value)),
         [&] { llvm::for_each(span(layoutOf(value).bases(Layout::Register)), printElement); });
}

} // namespace heddle::thread
