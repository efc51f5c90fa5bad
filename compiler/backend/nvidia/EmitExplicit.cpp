// What only a kernel's author asks for: more ways to use an mbarrier, other blocks' shared
// memory, and tensor maps written here.
#include "compiler/backend/nvidia/InlinePtx.h"
#include "compiler/backend/nvidia/PtxEmitter.h"
#include "compiler/tile/ir/Explicit.h"

#include <variant>

namespace heddle::nvidia {

void PtxEmitter::invalidateMbarrier(ThreadBuilder &b, Address mbarrier) const {
  InlinePtx ptx(b);
  ptx.emit("mbarrier.inval.shared::cta.b64 " + ptx.address(mbarrier) + ";");
}

void PtxEmitter::arriveTimes(ThreadBuilder &b, Address mbarrier, int count) const {
  // Before Hopper, only an arrival that cannot end the phase takes a count.
  InlinePtx ptx(b);
  std::string operands = spaceOf(mbarrier) + ".b64 _, " + ptx.address(mbarrier), text;
  if (count > 1 && chip.generation >= 90)
    operands += ", " + std::to_string(count);
  else if (count > 1)
    text = llvm::formatv("mbarrier.arrive.noComplete{0}, {1};\n\t", operands, count - 1);
  ptx.emit(text + "mbarrier.arrive" + operands + ";");
}

void PtxEmitter::arriveAfterCopies(ThreadBuilder &b, Address mbarrier, bool counts) const {
  InlinePtx ptx(b);
  ptx.emit(llvm::formatv("cp.async.mbarrier.arrive{0}.shared::cta.b64 {1};", counts ? ".noinc" : "",
                         ptx.address(mbarrier)));
}

Value PtxEmitter::addressInBlock(ThreadBuilder &b, Value pointer, Value rank) const {
  InlinePtx ptx(b);
  ptx.results(b.i32(0), /*keep=*/false);
  std::string text = "mapa.shared::cluster.u32 $0, " + ptx.input(pointer);
  return ptx.emitPure(text + ", " + ptx.input(rank) + ";")[0];
}

Value PtxEmitter::loadFromCluster(ThreadBuilder &b, Value address, Type word) const {
  InlinePtx ptx(b);
  ptx.results(b.integer(word, 0), /*keep=*/false);
  return ptx.emit(llvm::formatv("ld.shared::cluster.u{0} $0, {1};", word.getIntOrFloatBitWidth(),
                                ptx.address({address})))[0];
}

/// The codes of `tensormap.replace`.
static int elementCode(Type type) {
  int bytes = tile::elementBytes(type);
  if (type.isFloat(4))
    return 14;
  if (isa<FloatType>(type) && bytes > 1)
    return type.isBF16() ? 10 : (bytes == 2 ? 6 : (bytes == 4 ? 7 : 9));
  return bytes / 2 + (bytes >= 4 && !type.isUnsignedInteger());
}

void PtxEmitter::writeMap(ThreadBuilder &b, tile::WriteMapOp op, Value slot, Value draft,
                          ValueRange values) const {
  tile::MapArray array(values);
  auto replace = [&](StringRef field, std::optional<size_t> dim, std::variant<Value, int> value) {
    InlinePtx ptx(b);
    Value *dynamic = std::get_if<Value>(&value);
    std::string text =
        llvm::formatv("tensormap.replace.tile.{0}.shared::cta.b1024.b{1} {2}, ", field,
                      dynamic ? 8 * tile::elementBytes(*dynamic) : 32, ptx.address({draft}));
    text += dim ? std::to_string(*dim) + ", " : "";
    ptx.emit(text + (dynamic ? ptx.input(*dynamic) : std::to_string(std::get<int>(value))) + ";");
  };

  LLVM::StoreOp::create(b, b.i32(0), b.advance(draft, b.threadId(), 4));
  synchronizeWarp(b);
  b.when(b.compare(arith::CmpIPredicate::eq, b.threadId(), 0), [&] {
    size_t last = array.extents.size() - 1;
    replace("global_address", {}, array.base);
    replace("rank", {}, int(last));
    replace("elemtype", {}, elementCode(op.getElement()));
    replace("swizzle_mode", {}, int(std::bit_width(op.getSwizzleBytes() / 32)));
    Value bytes = b.integer(b.getI64Type(), tile::elementBytes(op.getElement()));
    for (size_t dim = 0; dim <= last; ++dim) {
      replace("box_dim", dim, int(op.getBox()[last - dim]));
      // The array is described in bytes, and the map counts 4-bit floats.
      Value extent = array.extents[last - dim];
      replace("global_dim", dim,
              !dim && op.getElement().isFloat(4) ? b.add(extent, extent) : extent);
      replace("element_stride", dim, 1);
      if (dim)
        replace("global_stride", dim - 1, b.multiply(array.strides[last - dim], bytes));
    }
    if (isa<FloatType>(op.getElement()) && tile::elementBytes(op.getElement()) > 1)
      b.when(array.fillsWithNan, [&] { replace("fill_mode", {}, 1); });
  });
  synchronizeWarp(b);
  InlinePtx ptx(b);
  std::string to = ptx.address({slot}), from = ptx.address({draft});
  // The empty group is Triton's cure for a fence that some releases of ptxas leave out.
  ptx.emit(
      "tensormap.cp_fenceproxy.global.shared::cta.tensormap::generic.release.gpu.sync.aligned " +
      to + ", " + from + ", 128;\n\tfence.proxy.tensormap::generic.acquire.gpu " + to +
      ", 128;\n\tcp.async.bulk.commit_group;\n\tcp.async.bulk.wait_group.read 0;");
}

} // namespace heddle::nvidia
