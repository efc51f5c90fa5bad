// Loads, stores, atomics and fences.
#include "simulator/amdgpu/Pointer.h"
#include "simulator/checks/Checker.h"

#include <algorithm>
#include <atomic>
#include <cmath>

namespace heddle::sim::amdgpu {
namespace {

/// One instruction's worth of an access: up to 16 bytes, in parts of one size.
struct Piece {
  Pointer pointer;
  Access access;
  Value parts;
  checks::Semantics semantics;

  bool isStrong() const { return semantics.scope != checks::Scope::None; }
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
         {parts.begin(), parts.begin() + std::ssize(parts.first(count))},
         manner.semantics});
    pointer = pointer.plus(bytes);
    parts = parts.subspan(count);
  }
  return pieces;
}

/// Calls `visit` with a zero of the host's type for a part in memory.
template <typename Visit>
Action withElement(const Piece &piece, Visit visit) {
  unsigned bits = piece.parts[0].type.bits;
  if (bits <= 16)
    return bits == 8 ? visit(uint8_t{}) : visit(uint16_t{});
  return bits == 32 ? visit(uint32_t{}) : visit(uint64_t{});
}

template <typename T>
void load(const Piece &piece, Warp &warp, LaneMask lanes) {
  if (piece.pointer.bounds)
    for (const Part &part : piece.parts)
      for (unsigned lane : EachLane(lanes))
        warp.values<Storage<T>>(part.reg)[lane] = 0;
  piece.pointer.reach(
      warp, lanes, piece.access, [&](LaneMask some, const Located &at, uint32_t bytes) {
        if (checks::Checker *checker = warp.checker())
          checker->load(warp, at, bytes, piece.semantics);
        for (size_t offset = 0; offset < bytes; offset += sizeof(T)) {
          auto *values = warp.values<Storage<T>>(piece.parts[offset / sizeof(T)].reg);
          for (unsigned lane : EachLane(some))
            values[lane] = offset + sizeof(T) <= bytes
                               ? readAs<T>(at.pointers[lane] + offset)
                               : readAs<uint32_t>(at.pointers[lane] + offset);
        }
      });
  if (piece.isStrong()) {
    std::atomic_thread_fence(std::memory_order_acquire);
    warp.notePoll();
  }
}

template <typename T>
void store(const Piece &piece, Warp &warp, LaneMask lanes) {
  piece.pointer.reach(
      warp, lanes, piece.access, [&](LaneMask some, const Located &at, uint32_t bytes) {
        auto writeAll = [&](auto placeOf) {
          for (size_t offset = 0; offset < bytes; offset += sizeof(T)) {
            const auto *values = warp.values<Storage<T>>(piece.parts[offset / sizeof(T)].reg);
            for (unsigned lane : EachLane(some))
              offset + sizeof(T) <= bytes ? writeAs<T>(placeOf(lane) + offset, values[lane])
                                          : writeAs<uint32_t>(placeOf(lane) + offset, values[lane]);
          }
        };
        if (checks::Checker *checker = warp.checker()) {
          std::array<std::byte, maxLanes * sizeof(Chunk)> values;
          writeAll([&](size_t lane) { return &values[lane * bytes]; });
          checker->store(warp, at, bytes, piece.semantics, values.data());
        }
        if (piece.isStrong())
          std::atomic_thread_fence(std::memory_order_release);
        writeAll([&](size_t lane) { return at.pointers[lane]; });
      });
}

/// Gives the new bits from the old ones, an operand and what a compare-and-swap expects.
using Update = std::function<uint64_t(uint64_t, uint64_t, uint64_t)>;

Update findUpdate(std::string_view name, Scalar type) {
  auto real = [format = formatOf(type)](double (*op)(double, double)) -> Update {
    return [=](uint64_t a, uint64_t b, uint64_t) {
      return format.encode(op(format.decode(a), format.decode(b)));
    };
  };
  uint64_t sign = uint64_t{1} << (type.bits - 1);
  const std::map<std::string_view, Update> updates = {
      {"xchg", [](auto, auto b, auto) { return b; }},
      {"cmpxchg", [](auto a, auto b, auto expected) { return a == expected ? b : a; }},
      {"add", [](auto a, auto b, auto) { return a + b; }},
      {"sub", [](auto a, auto b, auto) { return a - b; }},
      {"and", [](auto a, auto b, auto) { return a & b; }},
      {"nand", [](auto a, auto b, auto) { return ~(a & b); }},
      {"or", [](auto a, auto b, auto) { return a | b; }},
      {"xor", [](auto a, auto b, auto) { return a ^ b; }},
      {"min", [sign](auto a, auto b, auto) { return std::min(a ^ sign, b ^ sign) ^ sign; }},
      {"max", [sign](auto a, auto b, auto) { return std::max(a ^ sign, b ^ sign) ^ sign; }},
      {"umin", [](auto a, auto b, auto) { return std::min(a, b); }},
      {"umax", [](auto a, auto b, auto) { return std::max(a, b); }},
      {"uinc_wrap", [](auto a, auto b, auto) { return a >= b ? 0 : a + 1; }},
      {"udec_wrap", [](auto a, auto b, auto) { return a == 0 || a > b ? b : a - 1; }},
      {"fadd", real([](double a, double b) { return a + b; })},
      {"fsub", real([](double a, double b) { return a - b; })},
      {"fmin", real([](double a, double b) { return std::fmin(a, b); })},
      {"fmax", real([](double a, double b) { return std::fmax(a, b); })},
      {"fminimum", real([](double a, double b) { return std::isnan(b) ? b : std::min(a, b); })},
      {"fmaximum", real([](double a, double b) { return std::isnan(b) ? b : std::max(a, b); })}};
  auto found = updates.find(name);
  return found == updates.end() ? nullptr : found->second;
}

struct Atomic {
  Piece piece;
  Update update;
  Value expected;
  Value old;
  bool compares;

  template <typename T>
  void run(Warp &warp, LaneMask lanes) const {
    for (const Part &part : old)
      for (unsigned lane : EachLane(lanes))
        part.write(warp, lane, 0);
    piece.pointer.reach(
        warp, lanes, piece.access, [&](LaneMask some, const Located &at, uint32_t bytes) {
          LaneMask changed = 0;
          for (unsigned lane : EachLane(some)) {
            for (size_t i = 0; i < old.size(); ++i) {
              std::atomic_ref<T> place(reinterpret_cast<T *>(at.pointers[lane])[i]);
              T found = place.load();
              T next = 0;
              do
                next = update(found, piece.parts[i].read(warp, lane), expected[i].read(warp, lane));
              while (!place.compare_exchange_weak(found, next));
              old[i].write(warp, lane, found);
              changed |= next != found ? laneBit(lane) : 0;
            }
          }
          if (changed != some)
            warp.notePoll();
          if (checks::Checker *checker = warp.checker())
            checker->update(warp, at, bytes, piece.semantics, compares ? changed : some);
        });
  }
};

} // namespace

Value emitLoad(Emitter &emitter, const Pointer &pointer, const Shape &shape, const Manner &manner) {
  Value loaded = emitter.fresh(storedAs(shape));
  for (const Piece &piece : cut(emitter.chip, Access::Load, pointer, loaded, manner)) {
    Action action = withElement(piece, [&]<typename T>(T) -> Action {
      return [piece](Warp &warp, LaneMask lanes) { load<T>(piece, warp, lanes); };
    });
    emitter.emit(std::move(action),
                 {{}, registersOf(piece.parts), pointer.address.base, Flow::Loads});
  }
  return emitter.regroup(loaded, shape);
}

void emitStore(Emitter &emitter, const Pointer &pointer, const Value &value, const Manner &manner) {
  Value stored = emitter.regroup(value, storedAs(shapeOf(value)));
  for (const Piece &piece : cut(emitter.chip, Access::Store, pointer, stored, manner)) {
    Action action = withElement(piece, [&]<typename T>(T) -> Action {
      return [piece](Warp &warp, LaneMask lanes) { store<T>(piece, warp, lanes); };
    });
    emitter.emit(std::move(action), {registersOf(piece.parts), {}, pointer.address.base});
  }
}

Value emitAtomic(Emitter &emitter, const Pointer &pointer, std::string_view name,
                 const Value &value, const Value &expected, checks::Semantics semantics) {
  Shape shape = shapeOf(value);
  uint32_t bytes = bitsOf(shape) / 8;
  Atomic atomic{{pointer, {Access::Atomic, pointer.space, bytes}, value, semantics},
                findUpdate(name, shape[0]),
                expected,
                emitter.fresh(shape),
                name == "cmpxchg"};
  if (!atomic.update || bytes > sizeof(uint64_t) || !std::has_single_bit(bytes) ||
      storedAs(shape) != shape)
    emitter.refuse(
        concat("the simulator does not support an atomic ", name, " of ", bytes, " bytes"));
  Action action = withElement(atomic.piece, [&]<typename T>(T) -> Action {
    return [atomic](Warp &warp, LaneMask lanes) { atomic.run<T>(warp, lanes); };
  });
  emitter.emit(std::move(action),
               {registersOf(value), registersOf(atomic.old), pointer.address.base, Flow::Loads});
  return atomic.old;
}

void emitFence(Emitter &emitter, checks::Semantics semantics) {
  emitter.emit([semantics](Warp &warp, LaneMask) {
    if (semantics.scope == checks::Scope::Device)
      std::atomic_thread_fence(std::memory_order_seq_cst);
    if (checks::Checker *checker = warp.checker()) {
      // Lanes run in step, so all that they need is that the compiler keeps the order.
      checker->order.synchronizeLanes(warp);
      if (semantics.scope != checks::Scope::None)
        checker->order.fence(warp, semantics);
    }
  });
}

} // namespace heddle::sim::amdgpu
