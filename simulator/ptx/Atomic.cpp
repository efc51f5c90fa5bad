// `atom` and `red`, and the reductions of TMA.
#include "simulator/Accesses.h"
#include "simulator/ptx/Instructions.h"

#include <mutex>

namespace heddle::sim::ptx {
namespace {

struct Row {
  /// For `findIntegerUpdate`.
  std::string_view update;
  std::string_view types;
};

const Row &rowOf(std::string_view operation) {
  constexpr std::string_view ordered = "u32 u64 s32 s64 f16 bf16 f16x2 bf16x2";
  constexpr std::string_view bitwise = "b32 b64 u32 u64 s32 s64";
  static const NameMap<Row> rows = {
      {"add", {"add", "u32 u64 s32 s64 f32 f64 f16 bf16 f16x2 bf16x2"}},
      {"min", {"umin", ordered}},
      {"max", {"umax", ordered}},
      {"and", {"and", bitwise}},
      {"or", {"or", bitwise}},
      {"xor", {"xor", bitwise}},
      {"inc", {"uinc_wrap", "u32"}},
      {"dec", {"udec_wrap", "u32"}},
      {"exch", {"xchg", "b32 b64 b128"}},
      {"cas", {"cmpxchg", "b16 b32 b64 b128"}}};
  return rows.at(operation);
}

Update updateOf(std::string_view operation, const Type &type, bool global) {
  // Each operation that takes a signed type has the same name in LLVM.
  if (!type.isFloat())
    return findIntegerUpdate(type.isSigned() ? operation : rowOf(operation).update, type.bits);
  // The adder in front of global memory has no single-precision subnormals.
  auto flush = [flushes = global && type.is("f32")](uint64_t bits) {
    return flushes ? float32.flush(bits) : bits;
  };
  return [=, adds = operation == "add", isMax = operation == "max"](auto old, auto b, auto) {
    uint64_t packed = 0;
    for (unsigned shift = 0; shift < type.bits; shift += type.elementBits()) {
      double x = type.format.decode(flush(old >> shift));
      double y = type.format.decode(flush(b >> shift));
      double result = adds ? x + y : chooseExtreme(x, y, isMax, /*propagatesNan=*/false);
      packed |= flush(type.format.encode(result)) << shift;
    }
    return packed;
  };
}

struct Atomic {
  Type type;
  bool compares;
  Update inShared, inGlobal;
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
      bool changed = type.bits == 128 ? swapPair(warp, lane, located.pointers[lane])
                                      : updateElements(warp, lane, located.pointers[lane],
                                                       hasLane(located.global, lane));
      // A lock that is taken, or a counter that is only being read.
      if (!changed && !old.empty())
        warp.notePoll();
      if (!changed && compares)
        writers &= ~laneBit(lane);
    }
    if (checks::Checker *checker = warp.checker())
      checker->update(warp, located, access.bytes, semantics, writers);
  }

private:
  bool updateElements(Warp &warp, unsigned lane, std::byte *pointer, bool global) const {
    bool wide = type.isWide();
    bool changed = false;
    std::array<uint64_t, 8> found;
    for (size_t i = 0; i < b.size(); ++i, pointer += type.bytes())
      std::tie(found[i], changed) = updateAtomically(
          pointer, type.bits, global ? inGlobal : inShared, warp.read(c[i], wide, lane),
          warp.read(b[i], wide, lane) & lowBitsMask(type.bits));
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
    Pair updated = !compares || found == read(b) ? read(c) : found;
    writeAs(pointer, updated);
    for (size_t i = 0; i < old.size(); ++i)
      warp.write(old[i], true, lane, found[i]);
    return updated != found;
  }
};

} // namespace

void decodeAtomic(Decoder &decoder) {
  bool returnsOld = decoder.statement.opcode == "atom";
  std::string_view operation = decoder.expect(returnsOld ? "add min max and or xor inc dec exch cas"
                                                         : "add min max and or xor inc dec");
  Type type = decoder.takeType(rowOf(operation).types);
  Atomic atomic{type, operation == "cas", updateOf(operation, type, /*global=*/false),
                updateOf(operation, type, /*global=*/true)};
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
  atomic.c = atomic.compares ? decoder.sources(type, 1) : atomic.b;
  takeCacheHints(decoder);
  atomic.access = {Access::Atomic, space, count * type.bytes()};
  decoder.emit(std::move(atomic));
}

bool reduceInto(std::string_view operation, const Type &type, std::byte *to,
                std::span<const std::byte> from) {
  if (!isAmong(type.name, rowOf(operation).types))
    return false;
  Update update = updateOf(operation, type, /*global=*/true);
  for (size_t offset = 0; offset < from.size(); offset += type.bytes()) {
    uint64_t value = 0;
    std::memcpy(&value, &from[offset], type.bytes());
    updateAtomically(to + offset, type.bits, update, value, value);
  }
  return true;
}

} // namespace heddle::sim::ptx
