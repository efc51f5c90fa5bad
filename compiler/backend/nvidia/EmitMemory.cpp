// Global accesses, atomics and asynchronous copies.
#include "compiler/backend/Atomics.h"
#include "compiler/backend/nvidia/InlinePtx.h"
#include "compiler/backend/nvidia/PtxEmitter.h"

namespace heddle::nvidia {

using namespace tile;

namespace {

/// `.v4.b32`
std::string shapeOf(ArrayRef<Value> words) {
  return (words.size() > 1 ? ".v" + std::to_string(words.size()) : "") + ".b" +
         std::to_string(8 * elementBytes(words[0]));
}

/// An instruction takes a cache operator or an eviction priority, but not both.
std::string cacheWords(MemoryHints hints, bool isStore) {
  constexpr std::array loads = {"", ".ca", ".cg", ".cs", ".cv"},
                       stores = {"", ".wb", ".cg", ".cs", ".wt"};
  constexpr std::array evictions = {"", ".L1::evict_first", ".L1::evict_last"};
  if (hints.caching == Caching::Normal)
    return evictions[int(hints.eviction)];
  return (isStore ? stores : loads)[int(hints.caching)];
}

bool acquires(AtomicOp op) {
  return op.getOrdering() == Ordering::Acquire || op.getOrdering() == Ordering::Both;
}

/// `.relaxed.gpu`
std::string orderWords(AtomicOp op, Ordering ordering) {
  constexpr std::array orders = {".relaxed", ".acquire", ".release", ".acq_rel"};
  constexpr std::array scopes = {".cta", ".gpu", ".sys"};
  return std::string(orders[int(ordering)]) + scopes[int(op.getScope())];
}
std::string orderWords(AtomicOp op) { return orderWords(op, op.getOrdering()); }

/// `.add.noftz.f16`, or nothing if there is no such `atom`.
std::string atomicWords(AtomicKind kind, Type type, const Chip &chip) {
  using enum AtomicKind;
  std::string bits = std::to_string(8 * elementBytes(type));
  bool isWord = elementBytes(type) >= 4;
  if (kind == Load || kind == Store)
    return ".b" + bits;
  if (kind == Cas)
    return elementBytes(type) >= 2 ? ".cas.b" + bits : "";
  if (kind == Exchange)
    return isWord ? ".exch.b" + bits : "";
  if (kind == Add && type.isBF16())
    return chip.generation >= 90 ? ".add.noftz.bf16" : "";
  if (kind == Add && isa<FloatType>(type))
    return (isWord ? ".add.f" : ".add.noftz.f") + bits;
  constexpr std::array names = {".and.b", ".or.b",  ".xor.b", ".add.u",
                                ".max.s", ".min.s", ".max.u", ".min.u"};
  return isWord && type.isInteger() ? names[int(kind)] + bits : "";
}

Value updated(ThreadBuilder &b, AtomicKind kind, Value old, Value value) {
  using enum arith::AtomicRMWKind;
  constexpr std::array integerOps = {andi, ori, xori, addi, maxs, mins, maxu, minu};
  constexpr std::array floatOps = {andi, ori, xori, addf, maxnumf, minnumf, maxnumf, minnumf};
  if (kind == AtomicKind::Exchange)
    return value;
  return arith::getReductionOp((value.getType().isInteger() ? integerOps : floatOps)[int(kind)], b,
                               b.getLoc(), old, value);
}

/// LLVM's own loop starts with a plain load, which races, and takes in a half word's neighbour.
Value compareAndSwapLoop(ThreadBuilder &b, AtomicOp op, Address at, Value value) {
  Value word = b.pack(value)[0];
  auto access = [&](const std::string &name, ArrayRef<Value> inputs) {
    InlinePtx ptx(b);
    SmallVector<std::string> operands = ptx.results(word, /*keep=*/false);
    operands.push_back(ptx.address(at));
    for (Value input : inputs)
      operands.push_back(ptx.input(input));
    return ptx.emit(name + ".b" + std::to_string(8 * elementBytes(op)) + " " +
                    llvm::join(operands, ", ") + ";")[0];
  };
  Value first = access("ld" + orderWords(op, Ordering::Relaxed) + ".global", {});
  auto loop = scf::WhileOp::create(
      b, word.getType(), first,
      [&](OpBuilder &, Location, ValueRange seen) {
        Value next = updated(b, op.getKind(), b.unpack(seen[0], value.getType())[0], value);
        Value old = access("atom" + orderWords(op) + ".global.cas", {seen[0], b.pack(next)[0]});
        scf::ConditionOp::create(
            b, arith::CmpIOp::create(b, arith::CmpIPredicate::ne, old, seen[0]), old);
      },
      [&](OpBuilder &, Location, ValueRange old) { scf::YieldOp::create(b, old); });
  return loop.getResult(0);
}

} // namespace

// Left to LLVM, the product would be hoisted, and a loop would keep two registers for it, not one.
Value PtxEmitter::advanceWide(ThreadBuilder &b, Value pointer, Value count, int scale) const {
  InlinePtx ptx(b);
  ptx.results(pointer, /*keep=*/false);
  std::string text = "mad.wide.s32 $0, " + ptx.input(count) + ", " + std::to_string(scale);
  return ptx.emitPure(text + ", " + ptx.input(pointer) + ";")[0];
}

Value PtxEmitter::pin(ThreadBuilder &b, Value value) const {
  InlinePtx ptx(b);
  ptx.results(value, /*keep=*/true);
  return ptx.emit("")[0];
}

Registers PtxEmitter::loadGlobal(ThreadBuilder &b, Address from, Value predicate,
                                 ArrayRef<Value> fill, MemoryHints hints) const {
  InlinePtx ptx(b);
  std::string to = braced(ptx.results(fill, /*keep=*/bool(predicate)));
  std::string text = ptx.guard(predicate);
  text +=
      hints.isVolatile ? "ld.volatile.global" : "ld.global" + cacheWords(hints, /*isStore=*/false);
  return ptx.emit(text + shapeOf(fill) + " " + to + ", " + ptx.address(from) + ";");
}

void PtxEmitter::storeGlobal(ThreadBuilder &b, Address to, Value predicate, ArrayRef<Value> words,
                             MemoryHints hints) const {
  InlinePtx ptx(b);
  std::string text = ptx.guard(predicate) + "st.global" + cacheWords(hints, /*isStore=*/true);
  text += shapeOf(words) + " " + ptx.address(to);
  ptx.emit(text + ", " + ptx.inputs(words) + ";");
}

Value PtxEmitter::atomic(ThreadBuilder &b, AtomicOp op, Address at, Value predicate, Value value,
                         Value expected) const {
  using enum AtomicKind;
  AtomicKind kind = op.getKind();
  Type type = op.getType().getElementType();
  if (!backend::isAtomicDefined(op))
    return {};
  std::string operation = atomicWords(kind, type, chip);
  if (operation.empty() && elementBytes(type) == 1)
    return backend::atomicInLlvm(b, op, b.pointerTo(at), predicate, value, expected,
                                 {"block", "device", ""});

  Value word = b.pack(value)[0], zero = b.integer(word.getType(), 0);
  if (operation.empty())
    return b.unpack(b.choose(predicate, zero, [&] { return compareAndSwapLoop(b, op, at, value); }),
                    value.getType())[0];

  bool yields = kind != Store && (backend::onlyMoves(op) || acquires(op) || !op.use_empty());
  InlinePtx ptx(b);
  SmallVector<std::string> operands = ptx.results(yields ? ArrayRef(zero) : ArrayRef<Value>(),
                                                  /*keep=*/predicate && !op.use_empty());
  operands.push_back(ptx.address(at));
  if (expected)
    operands.push_back(ptx.input(b.pack(expected)[0]));
  if (kind != Load)
    operands.push_back(ptx.input(word));
  const char *name = kind == Load ? "ld" : (kind == Store ? "st" : (yields ? "atom" : "red"));
  Registers old = ptx.emit(ptx.guard(predicate) + name + orderWords(op) + ".global" + operation +
                           " " + llvm::join(operands, ", ") + ";");
  return b.unpack(yields ? old[0] : zero, value.getType())[0];
}

Registers PtxEmitter::addVector(ThreadBuilder &b, AtomicOp op, Address at, Value predicate,
                                ArrayRef<Value> values) const {
  Type type = values[0].getType();
  if (!type.isF32() && !type.isF16() && !(type.isBF16() && chip.generation >= 90))
    return {};
  Registers words = b.pack(values), zeros(words.size(), b.i32(0));
  bool yields = acquires(op) || !op.use_empty(), isVector = words.size() > 1;
  InlinePtx ptx(b);
  SmallVector<std::string> operands =
      ptx.results(yields ? zeros : Registers(), /*keep=*/predicate && !op.use_empty());
  if (yields && isVector)
    operands = {braced(operands)};
  operands.push_back(ptx.address(at));
  operands.push_back(isVector ? ptx.inputs(words) : ptx.input(words[0]));
  std::string text = ptx.guard(predicate) + (yields ? "atom" : "red") + orderWords(op) +
                     ".global.add" + (type.isF32() ? "" : ".noftz") +
                     (isVector ? ".v" + std::to_string(words.size()) : "") +
                     (type.isF32() ? ".f32 " : (type.isF16() ? ".f16x2 " : ".bf16x2 "));
  Registers old = ptx.emit(text + llvm::join(operands, ", ") + ";");
  return b.unpack(yields ? old : zeros, type);
}

Value PtxEmitter::cachePolicy(ThreadBuilder &b, Eviction eviction) {
  if (eviction == Eviction::Normal)
    return {};
  InlinePtx ptx(b);
  ptx.results(b.integer(b.getI64Type(), 0), /*keep=*/false);
  return ptx.emitPure(llvm::formatv("createpolicy.fractional.L2::evict_{0}.b64 $0, 1.0;",
                                    stringifyEviction(eviction)))[0];
}

void PtxEmitter::startCopy(ThreadBuilder &b, Address to, Address from, int bytes, Value reads,
                           Value enabled, MemoryHints hints) const {
  // Only a copy of 16 bytes can bypass the first-level cache.
  bool bypasses = bytes == 16 && hints.caching != Caching::All;
  // It takes no eviction policy. For Hopper, ptxas 12.8 to 13.4 can encode one as an illegal
  // instruction, and code for older chips runs there too.
  InlinePtx ptx(b);
  std::string text = ptx.guard(enabled) + "cp.async." + (bypasses ? "cg" : "ca") +
                     ".shared.global" + (hints.advises && bypasses ? ".L2::128B " : " ");
  text += ptx.address(to) + ", ";
  text += ptx.address(from) + ", " + std::to_string(bytes);
  if (reads)
    text += ", " + ptx.input(reads.getType().isInteger(1) ? b.negate(reads) : reads);
  ptx.emit(text + ";");
}

void PtxEmitter::commitCopies(ThreadBuilder &b) const {
  InlinePtx(b).emit("cp.async.commit_group;");
}

void PtxEmitter::waitForCopies(ThreadBuilder &b, int pending) const {
  InlinePtx(b).emit("cp.async.wait_group " + std::to_string(pending) + ";");
}

void PtxEmitter::fenceAsync(ThreadBuilder &b, bool global) const {
  InlinePtx(b).emit(global ? "fence.proxy.async;" : "fence.proxy.async.shared::cta;");
}

} // namespace heddle::nvidia
