// `atom` and `red`, on the host's own atomics, since blocks run on several threads.
#include "simulator/checks/Checker.h"
#include "simulator/ptx/FloatRules.h"
#include "simulator/ptx/Instructions.h"

#include <atomic>
#include <mutex>

namespace heddle::sim::ptx {
namespace {

enum class Operation : uint8_t {
  Add,
  Min,
  Max,
  And,
  Or,
  Xor,
  Increment,
  Decrement,
  Exchange,
  CompareAndSwap
};

struct Update {
  Operation operation;
  Type type;

  uint64_t apply(uint64_t old, uint64_t b, uint64_t c, bool global) const {
    if (type.isFloat())
      return applyToFloats(old, b, global);
    b &= lowBitsMask(type.bits);
    switch (operation) {
    case Operation::Add:
      return old + b;
    case Operation::Min:
    case Operation::Max: {
      bool isLower =
          type.isSigned() ? signExtend(old, type.bits) < signExtend(b, type.bits) : old < b;
      return isLower == (operation == Operation::Min) ? old : b;
    }
    case Operation::And:
      return old & b;
    case Operation::Or:
      return old | b;
    case Operation::Xor:
      return old ^ b;
    case Operation::Increment:
      return old >= b ? 0 : old + 1;
    case Operation::Decrement:
      return old == 0 || old > b ? b : old - 1;
    case Operation::Exchange:
      return b;
    case Operation::CompareAndSwap:
      return old == b ? c : old;
    }
    return old;
  }

  /// Returns the old value. `changed` is set if the memory now holds another.
  uint64_t perform(std::byte *pointer, uint64_t b, uint64_t c, bool global, bool &changed) const {
    if (type.bits == 16)
      return performAs<uint16_t>(pointer, b, c, global, changed);
    return type.isWide() ? performAs<uint64_t>(pointer, b, c, global, changed)
                         : performAs<uint32_t>(pointer, b, c, global, changed);
  }

private:
  template <typename T>
  uint64_t performAs(std::byte *pointer, uint64_t b, uint64_t c, bool global, bool &changed) const {
    std::atomic_ref<T> cell(*reinterpret_cast<T *>(pointer));
    T old = cell.load();
    while (true) {
      auto updated = static_cast<T>(apply(old, b, c, global));
      if (cell.compare_exchange_weak(old, updated)) {
        changed = updated != old;
        return old;
      }
    }
  }

  uint64_t applyToFloats(uint64_t old, uint64_t b, bool global) const {
    const FloatFormat &format = type.format;
    // The adder in front of global memory has no single-precision subnormals.
    auto flush = [&](uint64_t bits) {
      return global && type.is("f32") ? format.flush(bits) : bits;
    };
    uint64_t packed = 0;
    for (unsigned shift = 0; shift < type.bits; shift += type.elementBits()) {
      double x = format.decode(flush(old >> shift));
      double y = format.decode(flush(b >> shift));
      double result = operation == Operation::Add ? x + y
                                                  : chooseExtreme(x, y, operation == Operation::Max,
                                                                  /*propagatesNan=*/false);
      packed |= flush(format.encode(result)) << shift;
    }
    return packed;
  }
};

struct Atomic {
  Update update;
  Access access;
  Address address;
  /// `old` is empty for `red`; `c` repeats `b` but for a compare-and-swap.
  std::vector<Register> old;
  std::vector<Register> b;
  std::vector<Register> c;
  /// For the checker: in the simulator every atomic is sequentially consistent.
  checks::Semantics semantics;

  void operator()(Warp &warp, LaneMask lanes) const {
    Located located = locate(warp, lanes, address, access);
    LaneMask writers = lanes;
    for (unsigned lane : EachLane(lanes)) {
      bool changed = update.type.bits == 128 ? swapPair(warp, lane, located.pointers[lane])
                                             : updateElements(warp, lane, located.pointers[lane],
                                                              hasLane(located.global, lane));
      // A lock that is taken, or a counter that is only being read.
      if (!changed && !old.empty())
        warp.notePoll();
      if (!changed && update.operation == Operation::CompareAndSwap)
        writers &= ~laneBit(lane);
    }
    if (checks::Checker *checker = warp.checker())
      checker->update(warp, located, access.bytes, semantics, writers);
  }

private:
  bool updateElements(Warp &warp, unsigned lane, std::byte *pointer, bool global) const {
    bool wide = update.type.isWide();
    bool changed = false;
    std::array<uint64_t, 8> found;
    for (size_t i = 0; i < b.size(); ++i, pointer += update.type.bytes())
      found[i] = update.perform(pointer, warp.read(b[i], wide, lane), warp.read(c[i], wide, lane),
                                global, changed);
    for (size_t i = 0; i < old.size(); ++i)
      warp.write(old[i], wide, lane, found[i]);
    return changed;
  }

  bool swapPair(Warp &warp, unsigned lane, std::byte *pointer) const {
    using Pair = std::array<uint64_t, 2>;
    auto read = [&](const std::vector<Register> &halves) {
      return Pair{warp.read(halves[0], true, lane), warp.read(halves[1], true, lane)};
    };
    static std::mutex mutex;
    std::scoped_lock lock(mutex);
    auto found = readAs<Pair>(pointer);
    Pair updated = update.operation == Operation::Exchange || found == read(b) ? read(c) : found;
    writeAs(pointer, updated);
    for (size_t i = 0; i < old.size(); ++i)
      warp.write(old[i], true, lane, found[i]);
    return updated != found;
  }
};

struct Row {
  Operation operation;
  std::string_view types;
};

const Row &rowOf(std::string_view operation) {
  constexpr std::string_view ordered = "u32 u64 s32 s64 f16 bf16 f16x2 bf16x2";
  constexpr std::string_view bitwise = "b32 b64 u32 u64 s32 s64";
  static const NameMap<Row> rows = {
      {"add", {Operation::Add, "u32 u64 s32 s64 f32 f64 f16 bf16 f16x2 bf16x2"}},
      {"min", {Operation::Min, ordered}},
      {"max", {Operation::Max, ordered}},
      {"and", {Operation::And, bitwise}},
      {"or", {Operation::Or, bitwise}},
      {"xor", {Operation::Xor, bitwise}},
      {"inc", {Operation::Increment, "u32"}},
      {"dec", {Operation::Decrement, "u32"}},
      {"exch", {Operation::Exchange, "b32 b64 b128"}},
      {"cas", {Operation::CompareAndSwap, "b16 b32 b64 b128"}}};
  return rows.at(operation);
}

Update takeUpdate(Decoder &decoder, bool returnsOld) {
  const Row &row = rowOf(decoder.expect(returnsOld ? "add min max and or xor inc dec exch cas"
                                                   : "add min max and or xor inc dec"));
  return {row.operation, decoder.takeType(row.types)};
}

void decodeAtomic(Decoder &decoder) {
  bool returnsOld = decoder.statement.opcode == "atom";
  Atomic atomic{takeUpdate(decoder, returnsOld)};
  const Type &type = atomic.update.type;
  atomic.semantics = decoder.takeSemantics({checks::Scope::Device});
  if (type.isFloat() && type.elementBits() == 16)
    decoder.expect("noftz");
  unsigned count = type.isFloat() ? decoder.takeVectorLength() : 1;
  if (count * type.bytes() > 16)
    decoder.refuse("this vector is too wide");
  if (count != 1 || type.bits == 128)
    decoder.requireCapability(90);
  Space space = decoder.takeSpace();
  if (returnsOld)
    atomic.old = decoder.destinations(type, count);
  atomic.address = decoder.address(space);
  atomic.b = decoder.sources(type, count);
  atomic.c =
      atomic.update.operation == Operation::CompareAndSwap ? decoder.sources(type, 1) : atomic.b;
  takeCacheHints(decoder);
  atomic.access = {Access::Atomic, space, count * type.bytes()};
  decoder.emit(std::move(atomic));
}

} // namespace

bool reduceInto(std::string_view operation, const Type &type, std::byte *to,
                std::span<const std::byte> from) {
  const Row &row = rowOf(operation);
  if (!isAmong(type.name, row.types))
    return false;
  for (size_t offset = 0; offset < from.size(); offset += type.bytes()) {
    uint64_t value = 0;
    std::memcpy(&value, &from[offset], type.bytes());
    bool changed = false;
    Update{row.operation, type}.perform(to + offset, value, value, /*global=*/true, changed);
  }
  return true;
}

void addAtomicInstructions(InstructionSet &set) { set["atom"] = set["red"] = decodeAtomic; }

} // namespace heddle::sim::ptx
