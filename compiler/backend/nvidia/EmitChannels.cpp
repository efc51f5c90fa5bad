// TMA, mbarriers, named and cluster barriers, and registers that change hands.
#include "compiler/backend/nvidia/InlinePtx.h"
#include "compiler/backend/nvidia/PtxEmitter.h"

namespace heddle::nvidia {

/// `[map, {x, y}]`
static std::string tensorOperand(InlinePtx &ptx, const BoxCopy &box) {
  std::string text = "[" + ptx.input(box.map) + ", ";
  return text + ptx.inputs(box.coordinates) + "]";
}

static std::string bulkCopy(const BoxCopy &box, bool reduces = false) {
  if (box.picksRows)
    return "cp.async.bulk.tensor.2d";
  return (reduces ? "cp.reduce.async.bulk.tensor." : "cp.async.bulk.tensor.") +
         std::to_string(box.coordinates.size()) + "d";
}

void PtxEmitter::initMbarrier(ThreadBuilder &b, Address mbarrier, int arrivals) const {
  InlinePtx ptx(b);
  ptx.emit("mbarrier.init.shared::cta.b64 " + ptx.address(mbarrier) + ", " +
           std::to_string(arrivals) + ";");
}

void PtxEmitter::waitForMbarrier(ThreadBuilder &b, Address mbarrier, Value parity) const {
  InlinePtx ptx(b);
  std::string text = std::string("{\n\t.reg .pred done;\n\tpoll:\n\tmbarrier.") +
                     (chip.generation >= 90 ? "try" : "test") +
                     "_wait.parity.shared::cta.b64 done, " + ptx.address(mbarrier);
  ptx.emit(text + ", " + ptx.input(parity) + ";\n\t@!done bra poll;\n\t}");
}

void PtxEmitter::expectBytes(ThreadBuilder &b, Address mbarrier, Value bytes) const {
  InlinePtx ptx(b);
  std::string text =
      "mbarrier.arrive.expect_tx" + spaceOf(mbarrier) + ".b64 _, " + ptx.address(mbarrier);
  std::optional<int64_t> fixed = getConstantIntValue(bytes);
  ptx.emit(text + ", " + (fixed ? std::to_string(*fixed) : ptx.input(bytes)) + ";");
}

void PtxEmitter::arrive(ThreadBuilder &b, Address mbarrier, Value predicate, Value block) const {
  if (block)
    mbarrier.pointer = addressInBlock(b, mbarrier.pointer, block);
  InlinePtx ptx(b);
  std::string text = ptx.guard(predicate) + "mbarrier.arrive" + spaceOf(mbarrier);
  ptx.emit(text + ".b64 _, " + ptx.address(mbarrier) + ";");
}

void PtxEmitter::prefetchMap(ThreadBuilder &b, Value map) const {
  InlinePtx ptx(b);
  ptx.emit("prefetch.tensormap " + ptx.address({map}) + ";");
}

void PtxEmitter::startTmaLoad(ThreadBuilder &b, const BoxCopy &box, Address mbarrier,
                              bool multicast) const {
  Value policy = cachePolicy(b, box.eviction);
  Value ranks = multicast ? b.i32(0b11) : box.ranks;
  InlinePtx ptx(b);
  // A chip without multicast would reach a cluster's memory by a call.
  std::string text = bulkCopy(box) + ".shared::" + (chip.clusterBlocks > 1 ? "cluster" : "cta") +
                     ".global" + (box.picksRows ? ".tile::gather4" : "") +
                     ".mbarrier::complete_tx::bytes" + (ranks ? ".multicast::cluster" : "") +
                     (isInCluster(mbarrier) ? ".cta_group::2" : "") +
                     (policy ? ".L2::cache_hint " : " ");
  text += ptx.address(box.shared) + ", ";
  text += tensorOperand(ptx, box) + ", ";
  text += ptx.address(mbarrier);
  if (ranks)
    text += ", " + ptx.input(b.resize(ranks, b.getI16Type()));
  ptx.emit(text + (policy ? ", " + ptx.input(policy) : "") + ";");
}

void PtxEmitter::startTmaStores(ThreadBuilder &b, ArrayRef<BoxCopy> boxes,
                                tile::AtomicKind kind) const {
  bool reduces = kind != tile::AtomicKind::Store;
  // The map's type says whether a minimum has a sign.
  std::string update = reduces ? "." + stringifyAtomicKind(kind).ltrim('u').str() : "";
  for (const BoxCopy &box : boxes) {
    Value policy = cachePolicy(b, box.eviction);
    InlinePtx ptx(b);
    std::string text = bulkCopy(box, reduces) + ".global.shared::cta" + update +
                       (box.picksRows ? ".tile::scatter4" : "") + ".bulk_group" +
                       (policy ? ".L2::cache_hint " : " ");
    text += tensorOperand(ptx, box) + ", ";
    text += ptx.address(box.shared);
    ptx.emit(text + (policy ? ", " + ptx.input(policy) : "") + ";");
  }
  InlinePtx(b).emit("cp.async.bulk.commit_group;");
}

void PtxEmitter::waitForTmaStores(ThreadBuilder &b, bool written, int pending) const {
  InlinePtx(b).emit(
      llvm::formatv("cp.async.bulk.wait_group{0} {1};", written ? "" : ".read", pending));
}

void PtxEmitter::startCancel(ThreadBuilder &b, Address answer, Address mbarrier,
                             bool multicast) const {
  InlinePtx ptx(b);
  std::string text =
      "clusterlaunchcontrol.try_cancel.async.shared::cta.mbarrier::complete_tx::bytes";
  text += (multicast ? ".multicast::cluster::all.b128 " : ".b128 ") + ptx.address(answer);
  ptx.emit(text + ", " + ptx.address(mbarrier) + ";");
}

Registers PtxEmitter::readCancelled(ThreadBuilder &b, Address answer) const {
  InlinePtx ptx(b);
  ptx.results({b.integer(b.getI1Type(), 0), b.i32(0), b.i32(0), b.i32(0)}, /*keep=*/false);
  return ptx.emit("{\n\t.reg .b128 answer;\n\tld.shared.b128 answer, " + ptx.address(answer) +
                  ";\n\tclusterlaunchcontrol.query_cancel.is_canceled.pred.b128 $0, answer;\n\t@$0 "
                  "clusterlaunchcontrol.query_cancel.get_first_ctaid.v4.b32.b128 {$1, $2, $3, _}, "
                  "answer;\n\t}");
}

Value PtxEmitter::electLane(ThreadBuilder &b) const {
  InlinePtx ptx(b);
  ptx.results(b.integer(b.getI1Type(), 0), /*keep=*/false);
  return ptx.emit("elect.sync _|$0, 0xffffffff;")[0];
}

void PtxEmitter::setRegisters(ThreadBuilder &b, int count, bool grows) const {
  InlinePtx(b).emit(
      llvm::formatv("setmaxnreg.{0}.sync.aligned.u32 {1};", grows ? "inc" : "dec", count));
}

void PtxEmitter::synchronizeWarp(ThreadBuilder &b) const {
  InlinePtx(b).emit("bar.warp.sync 0xffffffff;");
}

void PtxEmitter::namedBarrier(ThreadBuilder &b, Value barrier, int threads, bool waits) const {
  InlinePtx ptx(b);
  std::optional<int64_t> fixed = getConstantIntValue(barrier);
  ptx.emit((waits ? "bar.sync " : "bar.arrive ") +
           (fixed ? std::to_string(*fixed) : ptx.input(barrier)) + ", " + std::to_string(threads) +
           ";");
}

void PtxEmitter::clusterBarrier(ThreadBuilder &b) const {
  InlinePtx(b).emit("barrier.cluster.arrive.aligned;\n\tbarrier.cluster.wait.aligned;");
}

} // namespace heddle::nvidia
