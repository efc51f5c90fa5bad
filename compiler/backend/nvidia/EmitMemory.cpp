// Global accesses, atomics and asynchronous copies.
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
  auto access = [&](const std::string &name, auto... inputs) {
    InlinePtx ptx(b);
    return ptx.run(name + ".b" + Twine(8 * elementBytes(op)), ptx.result(word.getType()), at,
                   inputs...)[0];
  };
  Value first = access("ld" + orderWords(op, Ordering::Relaxed) + ".global");
  auto loop = scf::WhileOp::create(
      b, word.getType(), first,
      [&](OpBuilder &, Location, ValueRange seen) {
        Value next = updated(b, op.getKind(), b.unpack(seen[0], value.getType())[0], value);
        Value old = access("atom" + orderWords(op) + ".global.cas", seen[0], b.pack(next)[0]);
        scf::ConditionOp::create(
            b, arith::CmpIOp::create(b, arith::CmpIPredicate::ne, old, seen[0]), old);
      },
      [&](OpBuilder &, Location, ValueRange old) { scf::YieldOp::create(b, old); });
  return loop.getResult(0);
}

} // namespace

// Left to LLVM, the multiplication would be hoisted, and a loop would keep two registers for it,
// not one.
Value PtxEmitter::advanceWide(Value pointer, Value count, int scale) {
  return InlinePtx(b).compute("mad.wide.s32", pointer.getType(), count, scale, pointer);
}

Value PtxEmitter::pin(Value value) {
  InlinePtx ptx(b);
  ptx.results(value, /*keep=*/true);
  return ptx.emit("")[0];
}

Registers PtxEmitter::loadGlobal(Address from, Value predicate, ArrayRef<Value> fill,
                                 MemoryHints hints) {
  InlinePtx ptx(b);
  std::string to = braced(ptx.results(fill, /*keep=*/bool(predicate)));
  std::string name =
      hints.isVolatile ? "ld.volatile.global" : "ld.global" + cacheWords(hints, /*isStore=*/false);
  return ptx.run(ptx.guard(predicate) + name + shapeOf(fill), to, from);
}

void PtxEmitter::storeGlobal(Address to, Value predicate, ArrayRef<Value> words,
                             MemoryHints hints) {
  InlinePtx ptx(b);
  ptx.run(ptx.guard(predicate) + "st.global" + cacheWords(hints, /*isStore=*/true) + shapeOf(words),
          to, words);
}

Value PtxEmitter::atomic(AtomicOp op, Address at, Value predicate, Value value, Value expected) {
  using enum AtomicKind;
  AtomicKind kind = op.getKind();
  Type type = op.getType().getElementType();
  if (!isAtomicDefined(op))
    return {};
  std::string operation = atomicWords(kind, type, chip);
  if (operation.empty() && elementBytes(type) == 1)
    return atomicInLlvm(b, op, b.pointerTo(at), predicate, value, expected,
                        {"block", "device", ""});

  Value word = b.pack(value)[0], zero = b.integer(word.getType(), 0);
  if (operation.empty())
    return b.unpack(b.choose(predicate, zero, [&] { return compareAndSwapLoop(b, op, at, value); }),
                    value.getType())[0];

  bool yields = kind != Store && (onlyMoves(op) || acquires(op) || !op.use_empty());
  InlinePtx ptx(b);
  std::string result = yields ? ptx.results(zero, /*keep=*/predicate && !op.use_empty())[0] : "";
  const char *verb = kind == Load ? "ld" : (kind == Store ? "st" : (yields ? "atom" : "red"));
  std::string text =
      ptx.spell(verb + orderWords(op) + ".global" + operation, result, at,
                expected ? b.pack(expected)[0] : Value(), kind == Load ? Value() : word);
  Registers old = ptx.emit(ptx.guard(predicate) + text);
  return b.unpack(yields ? old[0] : zero, value.getType())[0];
}

Registers PtxEmitter::addVector(AtomicOp op, Address at, Value predicate, ArrayRef<Value> values) {
  Type type = values[0].getType();
  if (!type.isF32() && !type.isF16() && !(type.isBF16() && chip.generation >= 90))
    return {};
  Registers words = b.pack(values), zeros(words.size(), b.i32(0));
  bool yields = acquires(op) || !op.use_empty(), isVector = words.size() > 1;
  InlinePtx ptx(b);
  auto results = ptx.results(yields ? zeros : Registers(), /*keep=*/predicate && !op.use_empty());
  std::string name = (yields ? "atom" : "red") + orderWords(op) + ".global.add" +
                     (type.isF32() ? "" : ".noftz") +
                     (isVector ? ".v" + std::to_string(words.size()) : "") +
                     (type.isF32() ? ".f32" : (type.isF16() ? ".f16x2" : ".bf16x2"));
  std::string result = !yields ? "" : (isVector ? braced(results) : results[0]);
  std::string text =
      isVector ? ptx.spell(name, result, at, words) : ptx.spell(name, result, at, words[0]);
  Registers old = ptx.emit(ptx.guard(predicate) + text);
  return b.unpack(yields ? old : zeros, type);
}

void PtxEmitter::startCopy(Address to, Address from, int bytes, Value reads, Value enabled,
                           MemoryHints hints) {
  // Only a copy of 16 bytes can bypass the first-level cache.
  bool bypasses = bytes == 16 && hints.caching != Caching::All;
  // It takes no eviction policy. For Hopper, ptxas 12.8 to 13.4 can encode one as an illegal
  // instruction, and code for older chips runs there too.
  InlinePtx ptx(b);
  std::string name = ptx.guard(enabled) + "cp.async." + (bypasses ? "cg" : "ca") +
                     ".shared.global" + (hints.advises && bypasses ? ".L2::128B" : "");
  std::string target = ptx.input(to);
  ptx.run(name, target, from, bytes,
          reads && reads.getType().isInteger(1) ? b.negate(reads) : reads);
}

void PtxEmitter::commitCopies() { InlinePtx(b).run("cp.async.commit_group"); }

void PtxEmitter::waitForCopies(int pending) { InlinePtx(b).run("cp.async.wait_group", pending); }

void PtxEmitter::fenceAsync(bool global) {
  InlinePtx(b).emit(global ? "fence.proxy.async;" : "fence.proxy.async.shared::cta;");
}

} // namespace heddle::nvidia
