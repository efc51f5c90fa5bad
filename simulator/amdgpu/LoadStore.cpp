// Loads, stores, atomics and fences.
#include "simulator/Accesses.h"
#include "simulator/amdgpu/Pointer.h"

#include <cmath>

namespace heddle::sim::amdgpu {
namespace {

/// One instruction's worth of an access: up to 16 bytes, in parts of one size.
struct Piece {
  Pointer pointer;
  Access access;
  std::vector<Register> registers;
  checks::Semantics semantics;
};

/// The same bits in parts of one size, which the host can address.
Shape storedAs(const Shape &shape) {
  bool isPlain =
      std::ranges::all_of(shape, [&](Scalar type) { return type.bits == shape[0].bits; });
  if (isPlain && shape[0].bits >= 8 && std::has_single_bit(shape[0].bits))
    return shape;
  return Shape(alignUp(bitsOf(shape), 8) / 8, i8);
}

/// As the back end does, this cuts an access to LDS down to its alignment.
std::vector<Piece> cut(const Chip &chip, Access::Kind kind, Pointer pointer,
                       std::span<const Part> parts, const Manner &manner) {
  uint32_t partBytes = parts[0].type.bits / 8;
  uint32_t limit = sizeof(Chunk);
  if (pointer.space == Space::Shared)
    limit = std::clamp(manner.alignment, partBytes, limit);
  std::vector<Piece> pieces;
  while (!parts.empty()) {
    size_t count = std::min<size_t>(std::bit_floor(parts.size()), limit / partBytes);
    uint32_t bytes = count * partBytes;
    pieces.push_back(
        {pointer,
         {kind, pointer.space, bytes, std::min(bytes, manner.alignment), chip.banking(kind, bytes)},
         registersOf(parts.first(count)),
         manner.semantics});
    pointer = pointer.plus(bytes);
    parts = parts.subspan(count);
  }
  return pieces;
}

template <typename T>
Action load(Piece piece) {
  return [piece](Warp &warp, LaneMask lanes) {
    if (piece.pointer.bounds)
      for (Register reg : piece.registers)
        for (unsigned lane : EachLane(lanes))
          warp.values<Storage<T>>(reg)[lane] = 0;
    piece.pointer.reach(warp, lanes, piece.access, [&](LaneMask some, auto &at, uint32_t bytes) {
      loadLanes<T>(warp, some, at, piece.registers, bytes, piece.semantics);
    });
    if (piece.semantics.isStrong())
      warp.notePoll();
  };
}

template <typename T>
Action store(Piece piece) {
  return [piece](Warp &warp, LaneMask lanes) {
    piece.pointer.reach(warp, lanes, piece.access, [&](LaneMask some, auto &at, uint32_t bytes) {
      storeLanes<T>(warp, some, at, piece.registers, bytes, piece.semantics);
    });
  };
}

Update findUpdate(std::string_view name, Scalar type) {
  static const std::map<std::string_view, double (*)(double, double)> ofFloats = {
      {"fadd", [](double a, double b) { return a + b; }},
      {"fsub", [](double a, double b) { return a - b; }},
      {"fmin", [](double a, double b) { return std::fmin(a, b); }},
      {"fmax", [](double a, double b) { return std::fmax(a, b); }},
      {"fminimum", [](double a, double b) { return std::isnan(b) ? b : std::min(a, b); }},
      {"fmaximum", [](double a, double b) { return std::isnan(b) ? b : std::max(a, b); }}};
  if (!ofFloats.contains(name))
    return findIntegerUpdate(name, type.bits);
  return [op = ofFloats.at(name), format = formatOf(type)](uint64_t a, uint64_t b, uint64_t) {
    return format.encode(op(format.decode(a), format.decode(b)));
  };
}

struct Atomic {
  Pointer pointer;
  Access access;
  checks::Semantics semantics;
  Update update;
  Value operand, expected, old;
  bool compares;

  void operator()(Warp &warp, LaneMask lanes) const {
    for (const Part &part : old)
      for (unsigned lane : EachLane(lanes))
        part.write(warp, lane, 0);
    unsigned bits = old[0].type.bits;
    pointer.reach(warp, lanes, access, [&](LaneMask some, const Located &at, uint32_t bytes) {
      LaneMask changed = 0;
      for (unsigned lane : EachLane(some)) {
        for (size_t i = 0; i < old.size(); ++i) {
          auto [found, differs] =
              updateAtomically(at.pointers[lane] + i * bits / 8, bits, update,
                               operand[i].read(warp, lane), expected[i].read(warp, lane));
          old[i].write(warp, lane, found);
          changed |= differs ? laneBit(lane) : 0;
        }
      }
      if (changed != some)
        warp.notePoll();
      if (checks::Checker *checker = warp.checker())
        checker->update(warp, at, bytes, semantics, compares ? changed : some);
    });
  }
};

} // namespace

Value emitLoad(Emitter &emitter, const Pointer &pointer, const Shape &shape, const Manner &manner) {
  Value loaded = emitter.fresh(storedAs(shape));
  for (const Piece &piece : cut(emitter.chip, Access::Load, pointer, loaded, manner))
    emitter.emit(
        withUnsignedType(loaded[0].type.bits, [&]<typename T>(T) { return load<T>(piece); }),
        {{}, piece.registers, pointer.address.base, Flow::Loads});
  return emitter.regroup(loaded, shape);
}

void emitStore(Emitter &emitter, const Pointer &pointer, const Value &value, const Manner &manner) {
  Value stored = emitter.regroup(value, storedAs(shapeOf(value)));
  for (const Piece &piece : cut(emitter.chip, Access::Store, pointer, stored, manner))
    emitter.emit(
        withUnsignedType(stored[0].type.bits, [&]<typename T>(T) { return store<T>(piece); }),
        {piece.registers, {}, pointer.address.base});
}

Value emitAtomic(Emitter &emitter, const Pointer &pointer, std::string_view name,
                 const Value &value, const Value &expected, checks::Semantics semantics) {
  Shape shape = shapeOf(value);
  uint32_t bytes = bitsOf(shape) / 8;
  Update update = findUpdate(name, shape[0]);
  if (!update || bytes > sizeof(uint64_t) || !std::has_single_bit(bytes) ||
      storedAs(shape) != shape)
    emitter.refuse(
        concat("the simulator does not support an atomic ", name, " of ", bytes, " bytes"));
  Value old = emitter.fresh(shape);
  Access access{Access::Atomic, pointer.space, bytes};
  emitter.emit(Atomic{pointer, access, semantics, update, value, expected, old, name == "cmpxchg"},
               {registersOf(value), registersOf(old), pointer.address.base, Flow::Loads});
  return old;
}

void emitFence(Emitter &emitter, checks::Semantics semantics) {
  emitter.emit([semantics](Warp &warp, LaneMask) {
    if (semantics.scope == checks::Scope::Device)
      std::atomic_thread_fence(std::memory_order_seq_cst);
    if (checks::Checker *checker = warp.checker()) {
      // Lanes run in step, so all that they need is that the compiler keeps the order.
      checker->order.synchronizeLanes(warp);
      if (semantics.isStrong())
        checker->order.fence(warp, semantics);
    }
  });
}

} // namespace heddle::sim::amdgpu
