// Loads, stores and fences.
#include "simulator/Accesses.h"
#include "simulator/ptx/Instructions.h"

namespace heddle::sim::ptx {
namespace {

constexpr std::string_view memoryTypes =
    "b8 b16 b32 b64 b128 u8 u16 u32 u64 s8 s16 s32 s64 f32 f64";

void decodeLoadOrStore(Decoder &decoder) {
  bool stores = decoder.statement.opcode == "st";
  checks::Semantics semantics;
  if (decoder.has(stores ? "volatile relaxed release" : "volatile relaxed acquire"))
    semantics = decoder.takeSemantics({});
  bool polls = !stores && (semantics.isStrong() || decoder.take("cv"));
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

  auto [address, registers] = decoder.addressAndData(stores, space, type, count, Decoder::AtLeast);
  takeCacheHints(decoder);
  Access access{stores ? Access::Store : Access::Load, space, count * type.bytes()};

  Action action = withUnsignedType(type.bits, [&]<typename T>(T) -> Action {
    auto *move = stores            ? storeLanes<T>
                 : type.isSigned() ? loadLanes<std::make_signed_t<T>>
                                   : loadLanes<T>;
    return [=](Warp &warp, LaneMask lanes) {
      move(warp, lanes, locate(warp, lanes, address, access), registers, access.bytes, semantics);
      if (polls)
        warp.notePoll();
    };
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
  decoder.addressIn(decoder.takeSpace());
  if (decoder.statement.is("applypriority discard"))
    decoder.immediate();
  decoder.emitNothing();
}

void decodeTensorMapFence(Decoder &decoder) {
  if (decoder.takeSemantics({}).releases) {
    decoder.emit([](Warp &warp, LaneMask) {
      if (checks::Checker *checker = warp.checker())
        checker->tensorMaps.release(warp);
    });
    return;
  }
  Address map = decoder.addressIn(Space::Generic);
  decoder.immediate();
  decoder.emitEachLane([map](Warp &warp, unsigned lane) {
    if (checks::Checker *checker = warp.checker())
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
  if (decoder.take("proxy"))
    return decodeProxyFence(decoder);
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
