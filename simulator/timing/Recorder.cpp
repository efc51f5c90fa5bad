#include "simulator/timing/Recorder.h"

#include "simulator/ptx/Mbarrier.h"
#include "simulator/ptx/MmaDescriptor.h"
#include "simulator/ptx/TensorMap.h"

#include <algorithm>
#include <ranges>

namespace heddle::sim::timing {

constexpr unsigned rememberedLinesLog2 = 16;
constexpr unsigned sectorsPerLine = lineBytes / sectorBytes;
/// The most basic blocks that a warp may visit. A trace of this many takes gigabytes.
constexpr size_t maxVisits = size_t{1} << 24;

/// An operation, and what is worked out for it once.
struct Recorder::Site {
  const Operation &op;
  uint32_t id;
  bool runs;
  bool usesL1 = (op.kind == Kind::Load || op.kind == Kind::Copy) && !op.has("cg") && !op.isStrong();
  bool arrives = op.has("arrive arrive_drop");
  bool expectsBytes = op.has("expect_tx");
  bool completesBytes = op.has("complete_tx");
  bool countsCopies = op.has("noinc");
  bool hasToken = !op.has("parity");
  bool multicasts = op.has("multicast::cluster multicast::cluster::all");
  bool gathers = op.has("tile::gather4 tile::scatter4");
  bool readsShared = op.has("cp");
  bool votes = op.kind == Kind::Barrier && op.has("red");
  bool invalidates = op.has("inval");
  /// The array of its last access, and the bank conflicts as last counted.
  AddressRange array;
  uint64_t executions = 0;
  unsigned passes = 0;
};

Recorder::Session::Session(const Code &code, const Cluster &cluster, bool keepsEvents) {
  trace.walks.resize(code.walkCount);
  trace.warps.resize(keepsEvents ? cluster.grid.warpsPerCluster() : 0);
  firstSlots.resize(trace.warps.size() * code.blocks.size());
}

void Recorder::forgetCaches() {
  l1Clock += caches.l1Bytes + 1;
  l2Clock += caches.l2Bytes + 1;
}

void Recorder::restoreMemory() {
  for (const auto &[place, bytes] : std::views::reverse(overwritten))
    std::ranges::copy(bytes, place);
  overwritten.clear();
}

Action Recorder::visit(uint32_t block, uint32_t cost) {
  const BasicBlock &visited = code.blocks[block];
  const Schedule::Block &steps = schedule.blocks[block];
  return [this, block, cost, &visited, &steps](Warp &warp, LaneMask lanes) {
    requireStores();
    Trace &trace = session->trace;
    trace.work += steps.work;
    trace.steps += steps.end - steps.begin;
    effort += cost;
    if (!trace.warps.empty()) {
      WarpTrace &own = trace.warps[warp.id];
      if (own.visits.size() == maxVisits)
        warp.fault(firstLane(lanes), "a block runs too long to be estimated; check that its loops "
                                     "end, or estimate a smaller problem");
      own.visits.push_back(block);
      session->firstSlots[warp.id * code.blocks.size() + block] = own.slots.size();
      own.slots.resize(own.slots.size() + visited.slots);
    }
    // Warps keep abreast on a GPU, which decides what they find in L1.
    if (visited.startsLoop && lanes == warp.liveLanes() && std::exchange(hasWalked, false))
      warp.endTurn();
  };
}

Event *Recorder::addEvent(const Warp &warp, const Site &site) {
  if (session->trace.warps.empty())
    return nullptr;
  WarpTrace &own = session->trace.warps[warp.id];
  uint32_t &slot =
      own.slots[session->firstSlots[warp.id * code.blocks.size() + code.blockOf[site.id]] +
                code.slotOf[site.id]];
  own.events.push_back({.next = slot});
  slot = own.events.size() - 1;
  return &own.events.back();
}

Action Recorder::observe(uint32_t operation, bool runs) {
  auto site = std::make_shared<Site>(Site{*code.operations[operation], operation, runs});
  return [this, site](Warp &warp, LaneMask lanes) {
    auto eachLane = [&](auto observeLane) {
      for (unsigned lane : EachLane(lanes))
        (this->*observeLane)(warp, lane, *site);
    };
    switch (site->op.kind) {
    case Kind::Load:
    case Kind::Store:
    case Kind::Atomic:
      return observeAccess(warp, lanes & site->op.lanes, *site);
    case Kind::Copy:
      return observeCopy(warp, lanes, *site);
    case Kind::TmaLoad:
    case Kind::TmaStore:
      return eachLane(&Recorder::observeTma);
    case Kind::TensorWork:
      return eachLane(&Recorder::observeTensorWork);
    case Kind::TensorCommit:
    case Kind::Cancel:
      return eachLane(&Recorder::observeLateArrival);
    case Kind::TensorMap:
      return observeTensorMap(warp, lanes, *site);
    case Kind::MbarrierInit:
    case Kind::MbarrierArrive:
    case Kind::MbarrierAfterCopies:
    case Kind::MbarrierWait:
      return observeMbarrier(warp, lanes, *site);
    case Kind::Barrier:
    case Kind::ClusterArrive:
    case Kind::ClusterWait:
      return observeBarrier(warp, lanes, *site);
    default:
      addEvent(warp, *site);
    }
  };
}

static Space spaceAt(const Warp &warp, unsigned lane, const Place &place) {
  Space space = place.space == Space::Generic ? spaceOf(place.address.of(warp, lane)) : place.space;
  return space == Space::Cluster ? Space::Shared : space;
}

/// The offset in the cluster's shared memory, which may be out of bounds.
static size_t sharedOffset(const Warp &warp, uint64_t address) {
  auto low = static_cast<uint32_t>(address);
  const Cluster &cluster = warp.cluster;
  return size_t{rankOf(low)} * (cluster.sharedMemory().size() / cluster.size()) +
         low % (1U << rankShift) - sharedBase;
}

void Recorder::noteSharedBytes(const Warp &warp, uint64_t address, uint32_t bytes, const Site &site,
                               bool reads, bool writes) {
  if (!tracksSharedStores)
    return;
  std::vector<uint32_t> &stores = session->skippedStores;
  stores.resize(warp.cluster.sharedMemory().size() / 4, Code::none);
  size_t offset = sharedOffset(warp, address);
  size_t end = std::min((offset + bytes + 3) / 4, stores.size());
  for (size_t word = offset / 4; word < end; ++word) {
    if (reads && site.runs && stores[word] != Code::none)
      missingStores.insert(stores[word]);
    // A store to a part of a word leaves the rest as it was.
    if (writes && (!site.runs || bytes >= 4))
      stores[word] = site.runs ? Code::none : site.id;
  }
}

void Recorder::observeAccess(Warp &warp, LaneMask lanes, Site &site) {
  if (lanes == 0)
    return;
  const Operation &op = site.op;
  Space space = spaceAt(warp, firstLane(lanes), op.places[0]);
  if (space == Space::Global)
    return void(observeGlobal(warp, lanes, site));
  if (space == Space::Shared)
    return observeShared(warp, lanes, site);
  // Local memory is interleaved by lane, and taken to stay in L1.
  if (Event *event = addEvent(warp, site))
    event->passes = (op.bytes + 3) / 4;
}

void Recorder::observeShared(Warp &warp, LaneMask lanes, Site &site) {
  const Operation &op = site.op;
  const Address &address = op.places[0].address;
  if (tracksSharedStores && (site.runs || op.kind != Kind::Load))
    for (unsigned lane : EachLane(lanes))
      noteSharedBytes(warp, address.of(warp, lane), op.bytes, site, op.kind != Kind::Store,
                      op.kind != Kind::Load);
  if (Event *event = code.isJoined(site.id) ? nullptr : addEvent(warp, site))
    event->passes = countSharedPasses(warp, lanes, site);
}

unsigned Recorder::countSharedPasses(const Warp &warp, LaneMask lanes, Site &site) const {
  const Operation &op = site.op;
  const Address &address = op.places[0].address;
  // An operation's conflicts seldom change, so they are counted now and then.
  constexpr unsigned period = 17;
  if (site.executions++ < period || site.executions % period == 0) {
    PerLane<std::byte *> pointers;
    uint64_t bases = 0;
    for (unsigned lane : EachLane(lanes)) {
      pointers[lane] = hostPointer(address.of(warp, lane));
      bases |= address.of(warp, lane) - address.offset;
    }
    if (code.joinedWith[site.id] == Code::none)
      site.passes = countPasses(pointers, lanes, op.bytes);
    else if (bases % Code::joinedBytes == 0)
      site.passes = countPasses(pointers, lanes, Code::joinedBytes);
    else // They are not aligned, so `ptxas` has not joined them after all.
      site.passes = countPasses(pointers, lanes, op.bytes) * Code::joinedBytes / op.bytes;
    // An atomic reads and writes, and lanes with one address take turns.
    if (op.kind == Kind::Atomic)
      site.passes =
          2 * std::max<unsigned>(site.passes,
                                 std::popcount(warp.agreeing(lanes, address.base, address.wide)));
  }
  return site.passes;
}

void Recorder::observeCopy(Warp &warp, LaneMask lanes, Site &site) {
  const Operation &op = site.op;
  if (tracksSharedStores)
    for (unsigned lane : EachLane(lanes))
      noteSharedBytes(warp, op.places[0].address.of(warp, lane), op.bytes, site, false, true);
  LaneMask writing = lanes;
  if (op.skipsSource)
    lanes &= ~warp.test(op.skipsSource);
  if (op.sourceBytes) {
    const uint32_t *sizes = warp.values(op.sourceBytes);
    for (unsigned lane = 0; lane < laneChunk; ++lane)
      lanes &= ~(static_cast<LaneMask>(sizes[lane] == 0) << lane);
  }
  Event *event = lanes != 0 ? observeGlobal(warp, lanes, site) : addEvent(warp, site);
  if (!event)
    return;
  unsigned passes = countSharedPasses(warp, writing, site);
  if (lanes == 0)
    event->passes = passes;
  else
    event->conflicts = passes - std::min(passes, op.bytes / 4);
}

void Recorder::noteWalk(const Warp &warp, const Site &site, uint64_t address) {
  hasWalked = true;
  if (site.runs && site.op.kind != Kind::Store)
    for (const auto &[store, array] : session->skippedGlobalStores)
      if (array.holds(address, 1))
        missingStores.insert(store);
  Walk &walk = session->trace.walks[code.walkOf[site.id]];
  if (warp.id < walk.warpId) {
    walk = {.warpId = warp.id,
            .start = address,
            .length = 1,
            .array = warp.grid.regions.find(address),
            .stores = site.op.isAny({Kind::Store, Kind::TmaStore}),
            .updates = site.op.kind == Kind::Atomic,
            .newBytes = walk.newBytes};
    if (site.runs && site.op.kind != Kind::Store)
      decidingArrays.insert(walk.array.begin);
    if (!site.runs && site.op.kind == Kind::Store)
      session->skippedGlobalStores[site.id] = walk.array;
  } else if (warp.id == walk.warpId && !walk.hasTurned) {
    if (walk.length == 1)
      walk.stride = static_cast<int64_t>(address - walk.start);
    walk.hasTurned = address != walk.start + walk.length * walk.stride;
    walk.length += walk.hasTurned ? 0 : 1;
  }
}

Recorder::Line &Recorder::lineAt(uint64_t address) {
  lines.resize(size_t{1} << rememberedLinesLog2);
  Line &line = lines[address * 0x9e3779b97f4a7c15 >> (64 - rememberedLinesLog2)];
  if (line.address != address)
    line = {address};
  if (l1Clock - line.inL1Since > caches.l1Bytes)
    line.inL1 = 0;
  if (l2Clock - line.inL2Since > caches.l2Bytes)
    line.inL2 = line.written = 0;
  line.inL1Since = l1Clock;
  line.inL2Since = l2Clock;
  return line;
}

void Recorder::noteNewSectors(const Site &site, Event &event, unsigned sectors) {
  event.newSectors += sectors;
  session->trace.walks[code.walkOf[site.id]].newBytes += sectors * sectorBytes;
  l2Clock += sectors * sectorBytes * caches.crowding[code.walkOf[site.id]];
}

Event *Recorder::observeGlobal(Warp &warp, LaneMask lanes, Site &site) {
  const Operation &op = site.op;
  const Address &address = op.places.back().address;
  Access access{op.kind == Kind::Store    ? Access::Store
                : op.kind == Kind::Atomic ? Access::Atomic
                                          : Access::Load,
                op.places.back().space, op.kind == Kind::Copy ? 1 : op.bytes};
  noteWalk(warp, site, address.of(warp, firstLane(lanes)));
  if (site.runs && access.kind != Access::Load)
    for (unsigned lane : EachLane(lanes))
      saveMemory(locateOne(warp, lane, address.of(warp, lane), access), op.bytes);
  Event *event = addEvent(warp, site);
  if (!event)
    return nullptr;

  // The lines that the lanes touch, each with a bit for each sector.
  std::array<uint64_t, laneChunk> touched;
  std::array<uint8_t, laneChunk> sectors = {};
  unsigned count = 0, at = 0;
  uint64_t highest = 0;
  const uint64_t *bases = warp.values<uint64_t>(address.base);
  for (unsigned lane : EachLane(lanes)) {
    uint64_t byte = address.wide ? bases[lane] + address.offset : address.of(warp, lane);
    uint64_t line = byte / lineBytes;
    if (count == 0 || touched[at] != line) {
      at = line > highest ? count : std::find(&touched[0], &touched[count], line) - &touched[0];
      highest = std::max(highest, line);
      touched[at] = line;
      count += at == count ? 1 : 0;
      if (!site.array.holds(byte, access.bytes)) {
        locateOne(warp, lane, byte, access);
        site.array = warp.grid.regions.find(byte);
      }
    }
    sectors[at] |= 1 << byte / sectorBytes % sectorsPerLine;
  }

  event->isGlobal = true;
  event->usesL1 = site.usesL1;
  event->passes = count;
  event->bytes = static_cast<int32_t>(std::popcount(lanes) * op.bytes);
  effort += count;
  uint64_t lastPage = 0;
  for (unsigned i = 0; i < count; ++i) {
    Line &line = lineAt(touched[i]);
    unsigned missing = sectors[i] & ~(site.usesL1 ? line.inL1 : 0);
    if (missing == 0)
      continue;
    if (site.usesL1) {
      l1Clock += line.inL1 == 0 ? lineBytes : 0;
      line.inL1 |= missing;
    }
    ++event->requests;
    event->sectors += std::popcount(missing);
    // DRAM is read two sectors at a time.
    if (op.kind != Kind::Store)
      missing |= (missing & 0b0101) << 1 | (missing & 0b1010) >> 1;
    uint8_t &known = op.kind == Kind::Store ? line.written : line.inL2;
    noteNewSectors(site, *event, std::popcount(missing & ~known));
    if (uint64_t page = touched[i] * lineBytes / dramPageBytes; (missing & ~known) != 0)
      event->newPages += std::exchange(lastPage, page) != page ? 1 : 0;
    known |= missing;
    line.inL2 |= missing;
  }
  return event;
}

namespace {

/// The part of a TMA copy that is inside the tensor, as rows.
struct Box {
  uint64_t start = 0;
  uint64_t rows = 1;
  uint64_t rowBytes = 0;
  /// With the part that is outside.
  uint32_t bytes = 0;
  /// From one row to the next.
  uint64_t pitch = 0;
};

Box findBox(const Warp &warp, unsigned lane, const Operation &op, bool gathers) {
  const Place &global = op.places[op.kind == Kind::TmaLoad ? 1 : 0];
  uint64_t address = global.address.of(warp, lane);
  if (op.rank == 0) {
    uint32_t bytes = warp.values(op.sources[0])[lane];
    return {address, 1, bytes, bytes};
  }
  using ptx::TensorMap;
  std::byte *place = TensorMap::locate(warp, lane, address + windowOf(global.space), Access::Load);
  TensorMap map = TensorMap::read(warp, lane, place, gathers ? 2 : op.rank);
  // Where the box enters the tensor along a dimension, and how much of it is inside.
  auto clip = [&](size_t coordinate, size_t dimension) {
    int64_t corner = static_cast<int32_t>(warp.values(op.sources[coordinate])[lane]);
    int64_t low = std::max<int64_t>(corner, 0);
    int64_t high = std::min<int64_t>(corner + map.box[dimension], map.extents[dimension]);
    return std::pair<uint64_t, uint64_t>(low, std::max<int64_t>(high - low, 0));
  };
  auto [left, width] = clip(0, 0);
  Box box{map.address + left * map.elementBits() / 8, gathers ? 0U : 1U,
          width * map.elementBits() / 8, map.rowBytes()};
  for (size_t i = 1; i < op.rank; ++i) {
    size_t dimension = gathers ? 1 : i;
    auto [low, inside] = clip(i, dimension);
    if (gathers) {
      // The first row that is inside stands for all.
      box.start += box.rows == 0 && inside != 0 ? low * map.strides[0] : 0;
      box.rows += inside;
      continue;
    }
    box.start += low * map.strides[i - 1];
    box.bytes *= map.box[i];
    if (box.pitch == 0 && inside > 1)
      box.pitch = map.strides[i - 1];
    box.rows *= inside;
  }
  if (gathers) {
    box.bytes *= TensorMap::gatheredRows;
    box.pitch = dramPageBytes;
  }
  return box;
}

} // namespace

void Recorder::observeTma(Warp &warp, unsigned lane, Site &site) {
  const Operation &op = site.op;
  bool loads = op.kind == Kind::TmaLoad;
  Box box = findBox(warp, lane, op, site.gathers);
  bool isEmpty = box.rows * box.rowBytes == 0;
  if (!isEmpty)
    noteWalk(warp, site, box.start);

  uint32_t ranks = 0, mbarrier = 0;
  if (loads) {
    uint32_t to = op.places[0].address.of(warp, lane);
    mbarrier = op.places[2].address.of(warp, lane);
    ranks = site.multicasts
                ? static_cast<uint16_t>(warp.values(op.sources[std::max(op.rank, 1U)])[lane])
                : 1U << rankOf(to);
    for (unsigned rank : EachLane(ranks)) {
      noteSharedBytes(warp, addressInBlock(to, rank), box.bytes, site, false, true);
      // A copy that is skipped arrives at once.
      if (!site.runs)
        ptx::Mbarrier(warp, lane, ptx::mbarrierOfCopy(mbarrier, rank, op.pairs), Space::Cluster)
            .expectBytes(-int64_t{box.bytes});
    }
  }

  Event *event = addEvent(warp, site);
  if (!event)
    return;
  auto clamp = [](uint64_t count) { return std::min<uint64_t>(count, UINT16_MAX); };
  *event = {.next = event->next,
            .object = mbarrier,
            .bytes = static_cast<int32_t>(box.bytes),
            .count = ranks,
            .isGlobal = true};
  if (isEmpty)
    return;
  event->requests = clamp(box.rows * alignUp(box.rowBytes, lineBytes) / lineBytes);
  event->sectors = clamp(box.rows * sectorsFor(box.rowBytes));
  // A box is remembered as a whole, under an address that no line has.
  if (Line &line = lineAt(~box.start); std::exchange(loads ? line.inL2 : line.written, 1) == 0) {
    noteNewSectors(site, *event, event->sectors);
    uint64_t rowsPerPage = dramPageBytes / std::clamp<uint64_t>(box.pitch, 1, dramPageBytes);
    event->newPages = clamp((box.rows + rowsPerPage - 1) / rowsPerPage);
  }
}

void Recorder::observeTensorMap(Warp &warp, LaneMask lanes, const Site &site) {
  const std::vector<Place> &places = site.op.places;
  constexpr uint32_t bytes = ptx::TensorMap::bytes;
  for (unsigned lane : EachLane(places.size() > 1 ? lanes & 1 : lanes)) {
    if (spaceAt(warp, lane, places[0]) == Space::Global)
      saveMemory(ptx::TensorMap::locate(warp, lane, places[0].address.of(warp, lane), Access::Store,
                                        Space::Global),
                 bytes);
    if (spaceAt(warp, lane, places.back()) == Space::Shared)
      noteSharedBytes(warp, places.back().address.of(warp, lane), bytes, site, true, false);
  }
}

void Recorder::observeMbarrier(Warp &warp, LaneMask lanes, const Site &site) {
  const Operation &op = site.op;
  if (op.kind == Kind::MbarrierWait)
    lanes &= -lanes & warp.test(op.writes[0]);
  if (session->trace.warps.empty() || site.invalidates)
    return;
  Event *event = nullptr;
  for (unsigned lane : EachLane(lanes)) {
    uint32_t object = op.places[0].address.of(warp, lane);
    if (!event || event->object != object)
      event = addEvent(warp, site);
    event->object = object;
    bool isWide = op.kind == Kind::MbarrierWait && site.hasToken;
    auto value =
        static_cast<uint32_t>(op.sources.empty() ? 1 : warp.read(op.sources[0], isWide, lane));
    if (op.kind == Kind::MbarrierAfterCopies) {
      event->count += site.countsCopies ? 1 : 0;
    } else if (op.kind != Kind::MbarrierArrive) {
      event->count = value;
    } else if (site.expectsBytes || site.completesBytes) {
      event->bytes += static_cast<int32_t>(site.expectsBytes ? value : -value);
      event->count += site.arrives ? 1 : 0;
    } else {
      event->count += value;
    }
  }
}

void Recorder::observeTensorWork(Warp &warp, unsigned lane, const Site &site) {
  Event *event = addEvent(warp, site);
  if (!event)
    return;
  const Operation &op = site.op;
  if (!op.descriptor) {
    event->passes = site.readsShared ? op.m * op.k / 8 / lineBytes : 0;
    event->bytes = static_cast<int32_t>(TensorMemory::lanes * op.k / 8);
    return;
  }
  uint32_t bits = warp.values(op.descriptor)[lane];
  unsigned blocks = op.pairs ? 2 : 1;
  unsigned rows = ptx::MmaDescriptor::rowsOf(bits) / blocks,
           columns = ptx::MmaDescriptor::columnsOf(bits);
  // One block with 64 rows leaves half of the tensor core idle, where a pair splits the columns.
  event->count = (op.pairs ? rows : TensorMemory::lanes) * columns;
  // A row of an operand has 32 bytes. Each block of a pair reads half of B for both.
  event->passes = ((op.hasAInRegisters ? 0 : rows) + columns / blocks) * sectorBytes / lineBytes;
}

void Recorder::observeLateArrival(Warp &warp, unsigned lane, const Site &site) {
  const Operation &op = site.op;
  uint32_t mbarrier = op.places.back().address.of(warp, lane);
  LaneMask ranks = laneBit(rankOf(mbarrier) % warp.cluster.size());
  if (site.multicasts)
    ranks = lowLanes(warp.cluster.size()) &
            (op.kind == Kind::Cancel ? UINT16_MAX : warp.values(op.sources[0])[lane]);
  for (unsigned rank : EachLane(ranks))
    if (Event *event = addEvent(warp, site))
      event->object = addressInBlock(mbarrier, rank);
}

void Recorder::observeBarrier(Warp &warp, LaneMask lanes, const Site &site) {
  // Lanes may come by several paths, and the warp arrives once.
  Event *event = hasLane(lanes, firstLane(warp.liveLanes())) ? addEvent(warp, site) : nullptr;
  if (!event || site.op.kind != Kind::Barrier)
    return;
  const std::vector<Register> &sources = site.op.sources;
  event->object = warp.values(sources[0])[firstLane(lanes)];
  if (sources.size() > (site.votes ? 2 : 1))
    event->count = warp.values(sources[1])[firstLane(lanes)] / laneChunk;
}

} // namespace heddle::sim::timing
