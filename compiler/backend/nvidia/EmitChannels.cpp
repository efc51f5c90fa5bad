// TMA, mbarriers, clusters, named barriers, and registers that change hands.
//
// What is inline PTX here either has no NVVM op, or is worse as one. NVVM's ops for mbarriers and
// TMA copies take pointers and no predicate, which costs a kernel up to 200 more instructions.
#include "compiler/backend/nvidia/PtxEmitter.h"

#include "mlir/Dialect/LLVMIR/NVVMDialect.h"

namespace heddle::nvidia {

/// Whether it comes from `addressInBlock`.
static bool isInCluster(Address address) { return address.pointer.getType().isInteger(); }

/// The suffixes of an instruction on this mbarrier.
static std::string spaceOf(Address mbarrier) {
  return isInCluster(mbarrier) ? ".shared::cluster.b64" : ".shared::cta.b64";
}

static std::string constantOrInput(InlinePtx &ptx, Value value) {
  std::optional<int64_t> fixed = getConstantIntValue(value);
  return fixed ? ptx.input(*fixed) : ptx.input(value);
}

/// For the second-level cache. Null for the normal one.
static Value cachePolicy(ThreadBuilder &b, tile::Eviction eviction) {
  if (eviction == tile::Eviction::Normal)
    return {};
  return InlinePtx(b).compute("createpolicy.fractional.L2::evict_" + stringifyEviction(eviction) +
                                  ".b64",
                              b.getI64Type(), "1.0");
}

/// `[map, {x, y}]`
static std::string tensorOperand(InlinePtx &ptx, const BoxCopy &box) {
  std::string text = "[" + ptx.input(box.map) + ", ";
  return text + ptx.input(box.coordinates) + "]";
}

static std::string tmaCopy(const BoxCopy &box, bool reduces = false) {
  return llvm::formatv("cp.{0}async.bulk.tensor.{1}d", reduces ? "reduce." : "",
                       box.picksRows ? 2 : box.coordinates.size());
}

void PtxEmitter::initMbarrier(Address mbarrier, int arrivals) {
  InlinePtx(b).run("mbarrier.init.shared::cta.b64", mbarrier, arrivals);
}

void PtxEmitter::invalidateMbarrier(Address mbarrier) {
  InlinePtx(b).run("mbarrier.inval.shared::cta.b64", mbarrier);
}

void PtxEmitter::waitForMbarrier(Address mbarrier, Value parity) {
  InlinePtx ptx(b);
  StringRef verb = chip.generation >= 90 ? "try" : "test";
  std::string test =
      ptx.spell("mbarrier." + verb + "_wait.parity.shared::cta.b64", "done", mbarrier, parity);
  ptx.emit("{\n\t.reg .pred done;\n\tpoll:\n\t" + test + "\n\t@!done bra poll;\n\t}");
}

void PtxEmitter::expectBytes(Address mbarrier, Value bytes) {
  InlinePtx ptx(b);
  std::string place = ptx.input(mbarrier);
  ptx.run("mbarrier.arrive.expect_tx" + spaceOf(mbarrier), "_", place, constantOrInput(ptx, bytes));
}

void PtxEmitter::arrive(Address mbarrier, Value predicate, Value rank) {
  if (rank)
    mbarrier.pointer = addressInBlock(mbarrier.pointer, rank);
  InlinePtx ptx(b);
  ptx.run(ptx.guard(predicate) + "mbarrier.arrive" + spaceOf(mbarrier), "_", mbarrier);
}

void PtxEmitter::arriveTimes(Address mbarrier, int count) {
  // Before Hopper, only an arrival that cannot end the phase takes a count.
  bool counts = count > 1 && chip.generation >= 90;
  if (count > 1 && !counts)
    InlinePtx(b).run("mbarrier.arrive.noComplete" + spaceOf(mbarrier), "_", mbarrier, count - 1);
  InlinePtx(b).run("mbarrier.arrive" + spaceOf(mbarrier), "_", mbarrier,
                   counts ? std::to_string(count) : "");
}

void PtxEmitter::arriveAfterCopies(Address mbarrier, bool counts) {
  NVVM::CpAsyncMBarrierArriveOp::create(b, b.pointerTo(mbarrier), /*noinc=*/counts);
}

void PtxEmitter::prefetchMap(Value map) { InlinePtx(b).run("prefetch.tensormap", Address{map}); }

void PtxEmitter::startTmaLoad(const BoxCopy &box, Address mbarrier) {
  Value policy = cachePolicy(b, box.eviction);
  // A chip without multicast would reach a cluster's memory by a call.
  std::string name = tmaCopy(box) + ".shared::" + (chip.clusterBlocks > 1 ? "cluster" : "cta") +
                     ".global" + (box.picksRows ? ".tile::gather4" : "") +
                     ".mbarrier::complete_tx::bytes" + (box.ranks ? ".multicast::cluster" : "") +
                     (isInCluster(mbarrier) ? ".cta_group::2" : "") +
                     (policy ? ".L2::cache_hint" : "");
  InlinePtx ptx(b);
  std::string to = ptx.input(box.shared), from = tensorOperand(ptx, box),
              full = ptx.input(mbarrier);
  ptx.run(name, to, from, full, box.ranks ? b.resize(box.ranks, b.getI16Type()) : Value(), policy);
}

void PtxEmitter::startTmaStores(ArrayRef<BoxCopy> boxes, tile::AtomicKind kind) {
  bool reduces = kind != tile::AtomicKind::Store;
  // The map's type says whether a minimum has a sign.
  std::string update = reduces ? "." + stringifyAtomicKind(kind).ltrim('u').str() : "";
  for (const BoxCopy &box : boxes) {
    Value policy = cachePolicy(b, box.eviction);
    InlinePtx ptx(b);
    std::string name = tmaCopy(box, reduces) + ".global.shared::cta" + update +
                       (box.picksRows ? ".tile::scatter4" : "") + ".bulk_group" +
                       (policy ? ".L2::cache_hint" : "");
    ptx.run(name, tensorOperand(ptx, box), box.shared, policy);
  }
  NVVM::CpAsyncBulkCommitGroupOp::create(b);
}

void PtxEmitter::waitForTmaStores(bool written, int pending) {
  NVVM::CpAsyncBulkWaitGroupOp::create(b, pending, /*read=*/written ? nullptr : b.getUnitAttr());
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

void PtxEmitter::writeMap(tile::WriteMapOp op, Value slot, Value draft, ValueRange values) {
  tile::MapArray array(values);
  auto replace = [&](StringRef field, std::optional<size_t> dim, auto value) {
    StringRef bits = field == "global_address" || field == "global_stride" ? "64" : "32";
    InlinePtx(b).run("tensormap.replace.tile." + field + ".shared::cta.b1024.b" + bits,
                     Address{draft}, dim ? std::to_string(*dim) : "", value);
  };

  LLVM::StoreOp::create(b, b.i32(0), b.advance(draft, b.threadId(), 4));
  synchronizeWarp();
  b.when(b.equals(b.threadId(), 0), [&] {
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
  synchronizeWarp();
  InlinePtx ptx(b);
  std::string to = ptx.input(Address{slot}), from = ptx.input(Address{draft});
  // The empty group is Triton's cure for a fence that some releases of ptxas leave out.
  ptx.emit(
      "tensormap.cp_fenceproxy.global.shared::cta.tensormap::generic.release.gpu.sync.aligned " +
      to + ", " + from + ", 128;\n\tfence.proxy.tensormap::generic.acquire.gpu " + to +
      ", 128;\n\tcp.async.bulk.commit_group;\n\tcp.async.bulk.wait_group.read 0;");
}

void PtxEmitter::clusterBarrier() {
  NVVM::ClusterArriveOp::create(b, /*aligned=*/b.getUnitAttr());
  NVVM::ClusterWaitOp::create(b, /*aligned=*/b.getUnitAttr());
}

Value PtxEmitter::addressInBlock(Value pointer, Value rank) {
  return InlinePtx(b).compute("mapa.shared::cluster.u32", b.getI32Type(), pointer, rank);
}

Value PtxEmitter::loadFromCluster(Value address, Type word) {
  InlinePtx ptx(b);
  return ptx.run("ld.shared::cluster.u" + Twine(word.getIntOrFloatBitWidth()), ptx.result(word),
                 Address{address})[0];
}

void PtxEmitter::startCancel(Address answer, Address mbarrier, bool multicast) {
  StringRef name = "clusterlaunchcontrol.try_cancel.async.shared::cta.mbarrier::complete_tx::bytes";
  InlinePtx(b).run(name + (multicast ? ".multicast::cluster::all.b128" : ".b128"), answer,
                   mbarrier);
}

Registers PtxEmitter::readCancelled(Address answer) {
  InlinePtx ptx(b);
  ptx.results({b.boolean(false), b.i32(0), b.i32(0), b.i32(0)}, /*keep=*/false);
  return ptx.emit("{\n\t.reg .b128 answer;\n\tld.shared.b128 answer, " + ptx.input(answer) +
                  ";\n\tclusterlaunchcontrol.query_cancel.is_canceled.pred.b128 $0, answer;\n\t@$0 "
                  "clusterlaunchcontrol.query_cancel.get_first_ctaid.v4.b32.b128 {$1, $2, $3, _}, "
                  "answer;\n\t}");
}

Value PtxEmitter::electLane() { return NVVM::ElectSyncOp::create(b, b.getI1Type(), Value()); }

void PtxEmitter::setRegisters(int count, bool grows) {
  using enum NVVM::SetMaxRegisterAction;
  NVVM::SetMaxRegisterOp::create(b, count, grows ? increase : decrease);
}

void PtxEmitter::synchronizeWarp() { NVVM::SyncWarpOp::create(b, b.i32(-1)); }

void PtxEmitter::namedBarrier(Value barrier, int threads, bool waits) {
  InlinePtx ptx(b);
  ptx.run(waits ? "bar.sync" : "bar.arrive", constantOrInput(ptx, barrier), threads);
}

} // namespace heddle::nvidia
