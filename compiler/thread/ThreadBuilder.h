// Builds the code of one thread.
#pragma once

#include "compiler/layout/Layout.h"
#include "compiler/tile/ir/Tile.h"

namespace heddle::thread {

/// A thread's elements of a tile, by register. A scalar or a buffer's address is one value.
using Registers = SmallVector<Value, 4>;

/// A pointer and a constant that an instruction can add for free.
struct Address {
  Value pointer;
  int64_t offset = 0;
  /// The rest is for a buffer access, whose pointer is the same in a whole warp. The offsets are
  /// 32-bit counts of bytes that are added too. The warp shares the predicate and the size, and
  /// either may be null. The offsets end at the size, and with one there is no `warpOffset`. What
  /// the predicate or the size rules out reads as zero.
  Value threadOffset, warpOffset, warpPredicate, size;
};

/// The type of the register for a scalar, or for an element of a tile. An 8-bit float is an i8.
Type registerType(Type type);

/// An FNUZ type has no infinity, and its only NaN has the bits of a negative zero.
inline bool hasNegativeZero(Type float8) {
  return !isa<Float8E4M3FNUZType, Float8E5M2FNUZType>(float8);
}
/// The first lane that holds an element.
Bits laneHolding(const Layout &layout, Bits element);

class ThreadBuilder : public ImplicitLocOpBuilder {
public:
  explicit ThreadBuilder(gpu::GPUFuncOp function);

  gpu::GPUModuleOp module() const {
    return entry->getParent()->getParentOfType<gpu::GPUModuleOp>();
  }
  /// For the declarations that the code needs.
  ImplicitLocOpBuilder atModule() { return atBlockBegin(getLoc(), module().getBody()); }

  Value constant(TypedAttr value);
  Value integer(Type type, int64_t value);
  Value i32(int64_t value) { return integer(getI32Type(), value); }
  Value boolean(bool value) { return integer(getI1Type(), value); }
  Value add(Value x, Value y) { return createOrFold<arith::AddIOp>(x, y); }
  Value add(Value x, int64_t y) { return y ? add(x, integer(x.getType(), y)) : x; }
  Value multiply(Value x, Value y) { return createOrFold<arith::MulIOp>(x, y); }
  Value mask(Value x, int64_t bits) {
    return arith::AndIOp::create(*this, x, integer(x.getType(), bits));
  }
  Value flip(Value x, Value bits) { return createOrFold<arith::XOrIOp>(x, bits); }
  Value shiftRight(Value x, int64_t count) { return arith::ShRUIOp::create(*this, x, i32(count)); }
  Value compare(arith::CmpIPredicate predicate, Value x, int64_t y);
  Value equals(Value x, int64_t y) { return compare(arith::CmpIPredicate::eq, x, y); }
  Value select(Value condition, Value yes, Value no);
  /// A null predicate is true.
  Value both(Value x, Value y);
  Value negate(Value predicate) { return arith::XOrIOp::create(*this, predicate, boolean(true)); }
  Value bitcast(Value value, Type type);
  /// Zero-extends or truncates.
  Value resize(Value value, Type type);
  Value toI32(Value integer) { return resize(integer, getI32Type()); }
  Value loadI32(Value pointer) { return LLVM::LoadOp::create(*this, getI32Type(), pointer); }
  Value advance(Value pointer, Value count, int scale = 1);
  Value pointerTo(Address address) { return advance(address.pointer, i32(address.offset)); }
  /// The address of a value that changes, which LLVM then keeps in a register.
  Value variable(Value initial);
  /// Builds `body` under a predicate, which may be null.
  void when(Value predicate, function_ref<void()> body);

  /// What `body` builds if the predicate holds, which may be null, and else `otherwise`.
  Value choose(Value predicate, Value otherwise, function_ref<Value()> body);
  /// What one of the two builds.
  Registers branch(Value predicate, function_ref<Registers()> yes, function_ref<Registers()> no);

  Value blockId(gpu::Dimension axis);
  Value threadId() const { return thread; }
  /// Threads count from zero in each role.
  void setThreadId(Value id) { thread = id; }
  /// The XOR of the bases that the bits of `index` select, which is the thread's number if null.
  Value apply(ArrayRef<Bits> bases, Value index = {});
  /// The part of a coordinate that depends on the thread.
  Value coordinate(const Layout &layout, const Shape &shape, unsigned dim);
  /// Whether the thread holds the first copy of its elements. Null if there are no copies.
  Value isFirstCopy(const Layout &layout);
  /// Picks `choice(e)`, where e is the part of the thread's elements' index that lies in `bits`.
  Value selectByThread(const Layout &layout, Bits bits, function_ref<Value(Bits)> choice);

  /// Elements as the integers of up to 32 bits, or 64 for such elements, that hold them in memory.
  Registers pack(ArrayRef<Value> elements);
  Registers unpack(ArrayRef<Value> words, Type element);
  Type wordType(Type element, size_t count);
  Value toVector(ArrayRef<Value> values);
  Registers fromVector(Value vector);
  /// An op yields several values as one struct. A single value stands for itself.
  Type structOf(ArrayRef<Type> fields);
  Registers fromStruct(Value value);

private:
  Value packWord(ArrayRef<Value> elements, Type word);

  Block *entry;
  Value thread;
  DenseMap<Attribute, Value> constants;
  /// The word and the position that an element came from, so that packing it again is free.
  DenseMap<Value, std::pair<Value, size_t>> unpackedFrom;
};

} // namespace heddle::thread
