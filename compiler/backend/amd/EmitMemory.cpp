// Global accesses, atomics, direct loads to LDS, and barriers.
#include "compiler/backend/Atomics.h"
#include "compiler/backend/amd/AmdEmitter.h"

namespace heddle::amd {

using namespace tile;

namespace {

/// No buffer is larger than this, and a masked lane is given the offset after it.
constexpr int64_t bufferBytes = INT32_MAX, outside = INT32_MIN;
/// What the instruction itself can add to the offset.
constexpr int64_t immediateMask = 0xFFF;
constexpr std::array<StringRef, 3> scopes = {"workgroup", "agent", ""};

bool isStreaming(MemoryHints hints) {
  return hints.caching == Caching::Streaming || hints.eviction == Eviction::First;
}

/// LLVM's volatile accesses pass every cache that is not coherent.
bool isVolatile(MemoryHints hints) { return hints.isVolatile || hints.caching == Caching::Bypass; }

Value flatPointer(ThreadBuilder &b, Address at) {
  if (at.threadOffset)
    at.pointer = b.advance(at.pointer, b.add(at.threadOffset, at.warpOffset));
  return b.pointerTo(at);
}

unsigned bytesOf(ArrayRef<Value> words) { return words.size() * elementBytes(words[0]); }

/// `s_waitcnt` on CDNA. The largest counts wait for nothing.
void waitFor(ThreadBuilder &b, int loads, int ldsAccesses) {
  constexpr int exports = 7 << 4;
  intrinsic(b, "s.waitcnt", {},
            b.i32((loads & 15) | exports | ldsAccesses << 8 | loads >> 4 << 14));
}
constexpr int maxLoads = 63, maxLdsAccesses = 15;

/// Keeps the compiler from moving accesses across, and costs no instruction.
void betweenFences(ThreadBuilder &b, function_ref<void()> body) {
  LLVM::FenceOp::create(b, LLVM::AtomicOrdering::release, "wavefront");
  body();
  LLVM::FenceOp::create(b, LLVM::AtomicOrdering::acquire, "wavefront");
}

/// Where a direct load without a buffer finds its zeros.
Value addressOfZeros(ThreadBuilder &b) {
  constexpr StringLiteral name = "heddle_zeros";
  auto module = b.threadId().getDefiningOp()->getParentOfType<gpu::GPUModuleOp>();
  if (!module.lookupSymbol(name)) {
    auto top = ImplicitLocOpBuilder::atBlockBegin(b.getLoc(), module.getBody());
    auto type = VectorType::get(4, b.getI32Type());
    LLVM::GlobalOp::create(top, type, /*isConstant=*/true, LLVM::Linkage::Internal, name,
                           b.getZeroAttr(type), /*alignment=*/16, /*addrSpace=*/1);
  }
  return LLVM::AddressOfOp::create(b, globalPointerType(b.getContext()), name);
}

} // namespace

Value AmdEmitter::advanceWide(ThreadBuilder &b, Value pointer, Value count, int scale) const {
  return b.advance(pointer, count, scale);
}

// Assembly would take a scalar out of the scalar registers.
Value AmdEmitter::pin(ThreadBuilder &, Value value) const { return value; }

SmallVector<Value> AmdEmitter::bufferOperands(ThreadBuilder &b, Address at, Value predicate,
                                              int64_t maxImmediate) const {
  // Raw, with 32-bit elements; and on RDNA, with offsets checked against the size.
  int64_t flags = isCdna() ? 0x27000 : 0x31027000;
  Value size = b.select(at.warpPredicate, b.i32(bufferBytes), b.i32(0));
  if (at.size)
    size = at.warpPredicate ? arith::MinUIOp::create(b, at.size, size) : at.size;
  size = b.resize(size, b.getI64Type());
  // The scalar offset is not checked against the size.
  Value &rest = at.size ? at.threadOffset : at.warpOffset;
  rest = b.add(rest, at.offset & ~maxImmediate);
  Value resource = intrinsic(b, "make.buffer.rsrc", LLVM::LLVMPointerType::get(b.getContext(), 8),
                             {at.pointer, b.integer(b.getI16Type(), 0), size, b.i32(flags)});
  return {resource,
          b.add(b.select(predicate, at.threadOffset, b.i32(outside)), at.offset & maxImmediate),
          at.warpOffset};
}

Value AmdEmitter::cacheBits(ThreadBuilder &b, MemoryHints hints) const {
  int nonTemporal = chip.generation >= 1200 ? 1 : 2;
  return b.i32(isStreaming(hints) ? nonTemporal : 0);
}

Registers AmdEmitter::loadGlobal(ThreadBuilder &b, Address from, Value predicate,
                                 ArrayRef<Value> fill, MemoryHints hints) const {
  Value otherwise = b.toVector(fill), wanted = b.both(predicate, from.warpPredicate);
  if (!from.threadOffset || isVolatile(hints))
    return b.fromVector(b.choose(wanted, otherwise, [&] {
      return LLVM::LoadOp::create(b, otherwise.getType(), flatPointer(b, from), bytesOf(fill),
                                  isVolatile(hints), isStreaming(hints));
    }));
  SmallVector<Value> operands = bufferOperands(b, from, predicate, immediateMask);
  operands.push_back(cacheBits(b, hints));
  Registers words =
      b.fromVector(intrinsic(b, "raw.ptr.buffer.load", otherwise.getType(), operands));
  for (auto [word, instead] : llvm::zip(words, fill))
    if (!isAllZeroBits(instead))
      word = b.select(wanted, word, instead);
  return words;
}

void AmdEmitter::storeGlobal(ThreadBuilder &b, Address to, Value predicate, ArrayRef<Value> words,
                             MemoryHints hints) const {
  Value data = b.toVector(words);
  if (!to.threadOffset || isVolatile(hints))
    return b.when(b.both(predicate, to.warpPredicate), [&] {
      LLVM::StoreOp::create(b, data, flatPointer(b, to), bytesOf(words), isVolatile(hints),
                            isStreaming(hints));
    });
  SmallVector<Value> operands = {data};
  operands.append(bufferOperands(b, to, predicate, immediateMask));
  operands.push_back(cacheBits(b, hints));
  intrinsic(b, "raw.ptr.buffer.store", {}, operands);
}

Value AmdEmitter::atomic(ThreadBuilder &b, AtomicOp op, Address at, Value predicate, Value value,
                         Value expected) const {
  if (!backend::isAtomicDefined(op))
    return {};
  return backend::atomicInLlvm(b, op, flatPointer(b, at), b.both(predicate, at.warpPredicate),
                               value, expected, scopes);
}

Registers AmdEmitter::addVector(ThreadBuilder &b, AtomicOp op, Address at, Value predicate,
                                ArrayRef<Value> values) const {
  if (!isa<Float16Type, BFloat16Type>(values[0].getType()))
    return {};
  return b.fromVector(atomic(b, op, at, predicate, b.toVector(values), {}));
}

// The instruction's own offset would move both ends, so it is not used.
void AmdEmitter::startLaneCopy(ThreadBuilder &b, Address to, Address from, int bytes,
                               Value predicate, MemoryHints hints) const {
  Value lds = b.pointerTo(to), size = b.i32(bytes), caching = cacheBits(b, hints);
  if (!from.threadOffset) {
    Value source =
        predicate ? b.select(predicate, b.pointerTo(from), addressOfZeros(b)) : b.pointerTo(from);
    intrinsic(b, "global.load.lds", {}, {source, lds, size, b.i32(0), caching});
    return;
  }
  SmallVector<Value> buffer = bufferOperands(b, from, predicate, /*maxImmediate=*/0);
  intrinsic(b, "raw.ptr.buffer.load.lds", {},
            {buffer[0], lds, size, buffer[1], buffer[2], b.i32(0), caching});
}

void AmdEmitter::waitForLaneCopies(ThreadBuilder &b, int pending) const {
  waitFor(b, std::min(pending, maxLoads), maxLdsAccesses);
}

// This is what LLVM makes of a workgroup's fences on CDNA, less its wait for every direct load.
void AmdEmitter::barrier(ThreadBuilder &b) const {
  if (!isCdna())
    return Emitter::barrier(b);
  betweenFences(b, [&] {
    waitFor(b, maxLoads, 0);
    intrinsic(b, "s.barrier", {}, {});
  });
}

void AmdEmitter::synchronizeWarp(ThreadBuilder &b) const {
  betweenFences(b, [&] { intrinsic(b, "wave.barrier", {}, {}); });
}

Registers AmdEmitter::loadColumn(ThreadBuilder &b, Value row) const {
  Value column = intrinsic(b, "ds.read.tr16.b64", VectorType::get(4, b.getI16Type()), row);
  return b.fromVector(b.bitcast(column, VectorType::get(2, b.getI32Type())));
}

} // namespace heddle::amd
