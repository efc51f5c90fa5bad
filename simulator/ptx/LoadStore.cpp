// Loads, stores and fences.
#include "simulator/checks/Checker.h"
#include "simulator/ptx/Instructions.h"

#include <atomic>

namespace heddle::sim::ptx {
namespace {

constexpr std::string_view memoryTypes =
    "b8 b16 b32 b64 b128 u8 u16 u32 u64 s8 s16 s32 s64 f32 f64";
constexpr uint32_t maxAccessBytes = 32;

struct Movement {
  Access access;
  Address address;
  std::vector<Register> registers;
  /// Another thread may be watching, or may be watched.
  bool strong = false;
  checks::Semantics semantics;
};

void checkStore(Warp &warp, LaneMask lanes, const Movement &movement, const Located &located) {
  std::array<std::byte, size_t{maxLanes} * maxAccessBytes> values;
  size_t bytes = movement.access.bytes / movement.registers.size();
  for (size_t i = 0; i < movement.registers.size(); ++i) {
    for (unsigned lane : EachLane(lanes)) {
      uint64_t value = warp.read(movement.registers[i], bytes == sizeof value, lane);
      std::memcpy(&values[size_t{lane} * movement.access.bytes + i * bytes], &value, bytes);
    }
  }
  warp.checker()->store(warp, located, movement.access.bytes, movement.semantics, values.data());
}

template <typename T>
Action load(Movement movement) {
  return [movement = std::move(movement)](Warp &warp, LaneMask lanes) {
    Located located = locate(warp, lanes, movement.address, movement.access);
    if (checks::Checker *checker = warp.checker())
      checker->load(warp, located, movement.access.bytes, movement.semantics);
    for (size_t i = 0; i < movement.registers.size(); ++i) {
      auto *values = warp.values<Storage<T>>(movement.registers[i]);
      for (unsigned lane : EachLane(lanes))
        values[lane] = toStorage(readAs<T>(located.pointers[lane] + i * sizeof(T)));
    }
    if (movement.strong) {
      std::atomic_thread_fence(std::memory_order_acquire);
      warp.notePoll();
    }
  };
}

template <typename T>
Action store(Movement movement) {
  return [movement = std::move(movement)](Warp &warp, LaneMask lanes) {
    Located located = locate(warp, lanes, movement.address, movement.access);
    if (warp.checker())
      checkStore(warp, lanes, movement, located);
    if (movement.strong)
      std::atomic_thread_fence(std::memory_order_release);
    for (size_t i = 0; i < movement.registers.size(); ++i) {
      const auto *values = warp.values<Storage<T>>(movement.registers[i]);
      for (unsigned lane : EachLane(lanes))
        writeAs(located.pointers[lane] + i * sizeof(T), static_cast<T>(values[lane]));
    }
  };
}

/// Calls `visit` with the host's type for one register's worth of memory.
template <typename Visit>
Action withElementType(const Type &type, Visit visit) {
  if (type.bits == 8)
    return type.isSigned() ? visit(int8_t{}) : visit(uint8_t{});
  if (type.bits == 16)
    return type.isSigned() ? visit(int16_t{}) : visit(uint16_t{});
  return type.bits == 32 ? visit(uint32_t{}) : visit(uint64_t{});
}

void decodeLoadOrStore(Decoder &decoder) {
  bool stores = decoder.statement.opcode == "st";
  Movement movement;
  if (decoder.has(stores ? "volatile relaxed release" : "volatile relaxed acquire"))
    movement.semantics = decoder.takeSemantics({});
  movement.strong =
      movement.semantics.scope != checks::Scope::None || (!stores && decoder.take("cv"));
  decoder.ignore("weak mmio cta cluster gpu sys");
  decoder.ignore(stores ? "wb cg cs wt" : "ca cg cs lu nc");
  bool isParameter = decoder.has("param param::entry param::func");
  Space space = decoder.takeSpace();
  unsigned count = decoder.takeVectorLength();
  Type type = decoder.takeType(memoryTypes);
  if (count * type.bytes() > maxAccessBytes)
    decoder.refuse("this vector is too wide");
  if (count * type.bytes() == maxAccessBytes)
    decoder.requireCapability(100);

  if (!stores)
    movement.registers = decoder.destinations(type, count, Decoder::AtLeast);
  movement.address = decoder.address(space);
  if (stores)
    movement.registers = decoder.sources(type, count, Decoder::AtLeast);
  takeCacheHints(decoder);
  movement.access = {stores ? Access::Store : Access::Load, space, count * type.bytes()};

  Action action = withElementType(type, [&]<typename T>(T) {
    return stores ? store<std::make_unsigned_t<T>>(movement) : load<T>(movement);
  });
  // Parameters become operands or registers on a GPU, and cost no instruction.
  if (isParameter)
    decoder.emitHelper(std::move(action));
  else
    decoder.emit(std::move(action));
}

/// A prefetch never faults.
void decodePrefetch(Decoder &decoder) {
  decoder.ignore("L1 L2 L2::evict_last L2::evict_normal tensormap");
  Space space = decoder.takeSpace();
  decoder.address(space);
  if (decoder.statement.opcode == "applypriority" || decoder.statement.opcode == "discard")
    decoder.immediate();
  decoder.emit([](Warp &, LaneMask) {});
}

void decodeTensorMapFence(Decoder &decoder) {
  if (decoder.takeSemantics({}).releases) {
    decoder.emit([](Warp &warp, LaneMask) {
      if (checks::Checker *checker = warp.checker())
        checker->tensorMaps.release(warp);
    });
    return;
  }
  Space space = Space::Generic;
  Address map = decoder.address(space);
  decoder.immediate();
  decoder.emit([map](Warp &warp, LaneMask lanes) {
    if (checks::Checker *checker = warp.checker())
      for (unsigned lane : EachLane(lanes))
        checker->tensorMaps.acquire(warp, hostPointer(map.of(warp, lane)));
  });
}

/// The simulator's memory has one proxy, so this matters only to the checker.
void decodeProxyFence(Decoder &decoder) {
  if (decoder.take("tensormap::generic"))
    return decodeTensorMapFence(decoder);
  bool isAsync = decoder.expect("alias async async::generic").starts_with("async");
  std::string_view only =
      decoder.takeAny("global shared::cta shared::cluster "
                      "sync_restrict::shared::cta sync_restrict::shared::cluster");
  decoder.takeSemantics({});
  decoder.emit([shared = isAsync && only != "global",
                global = isAsync && (only.empty() || only == "global")](Warp &warp, LaneMask) {
    if (checks::Checker *checker = warp.checker())
      checker->order.fenceProxy(warp, shared, global);
  });
}

void decodeFence(Decoder &decoder) {
  if (decoder.take("proxy")) {
    decodeProxyFence(decoder);
    return;
  }
  decoder.ignore("mbarrier_init sync_restrict::shared::cta sync_restrict::shared::cluster");
  if (constexpr std::string_view scopes = "cta cluster gl gpu sys"; !decoder.has(scopes))
    decoder.expect(scopes);
  decoder.emit([semantics = decoder.takeSemantics({.acquires = true, .releases = true})](Warp &warp,
                                                                                         LaneMask) {
    // A block runs on one host thread, so only a fence between blocks has anything to do.
    if (semantics.scope == checks::Scope::Device)
      std::atomic_thread_fence(std::memory_order_seq_cst);
    if (checks::Checker *checker = warp.checker())
      checker->order.fence(warp, semantics);
  });
}

} // namespace

void takeCacheHints(Decoder &decoder) {
  decoder.ignore(
      "L1::evict_normal L1::evict_unchanged L1::evict_first L1::evict_last L1::no_allocate "
      "L2::evict_normal L2::evict_first L2::evict_last L2::64B L2::128B L2::256B");
  if (decoder.take("L2::cache_hint") && decoder.operandsLeft() != 0)
    decoder.source(b64);
}

void addMemoryInstructions(InstructionSet &set) {
  set["ld"] = set["ldu"] = set["st"] = decodeLoadOrStore;
  set["prefetch"] = set["prefetchu"] = set["applypriority"] = set["discard"] = decodePrefetch;
  set["fence"] = set["membar"] = decodeFence;
}

} // namespace heddle::sim::ptx
