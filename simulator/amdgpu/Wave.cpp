// A wave's place in the launch, and its barriers, waits, clocks and hints.
#include "simulator/Cluster.h"
#include "simulator/amdgpu/Pointer.h"

#include <chrono>
#include <regex>

namespace heddle::sim::amdgpu {
namespace {

Handler preset(LaneValue compute) {
  return [compute = std::move(compute)](Emitter &emitter, const Operation &operation) {
    return Value{emitter.preset(operation.result[0], compute)};
  };
}

/// A pointer to a record that the runtime would supply. Each lane has a copy in its own memory.
Handler record(uint32_t bytes, void (*fill)(const Grid &, std::byte *)) {
  return [=](Emitter &emitter, const Operation &) {
    Part place = emitter.reserveLocal(bytes, sizeof(Chunk));
    Action write = [=](Warp &warp, LaneMask lanes) {
      for (unsigned lane : EachLane(lanes))
        fill(warp.grid, warp.localMemory(lane) + place.read(warp, lane));
    };
    emitter.emit(std::move(write)).counted = false;
    return castAddressSpace(emitter, {place}, Private, Flat);
  };
}

/// The start of an HSA dispatch packet.
void fillPacket(const Grid &grid, std::byte *packet) {
  for (size_t axis = 0; axis < 3; ++axis) {
    writeAs<uint16_t>(packet + 4 + 2 * axis, grid.blockExtent[axis]);
    writeAs<uint32_t>(packet + 12 + 4 * axis, grid.extent[axis] * grid.blockExtent[axis]);
  }
  writeAs<uint32_t>(packet + 28, grid.sharedBytes());
}

/// The hidden arguments of a code object of version 5, as far as the extents go.
void fillHiddenArguments(const Grid &grid, std::byte *arguments) {
  for (size_t axis = 0; axis < 3; ++axis) {
    writeAs<uint32_t>(arguments + 4 * axis, grid.extent[axis]);
    writeAs<uint16_t>(arguments + 12 + 2 * axis, grid.blockExtent[axis]);
    writeAs<uint16_t>(arguments + 18 + 2 * axis, 0);
    writeAs<uint64_t>(arguments + 40 + 8 * axis, 0);
  }
}

void addPlaces(OperationSet &set) {
  for (size_t axis = 0; axis < 3; ++axis) {
    std::string_view name = std::string_view("xyz").substr(axis, 1);
    set[concat("amdgcn.workitem.id.", name)] = {preset([axis](const Warp &warp, unsigned lane) {
      return coordinatesOf(warp.index * warp.laneCount + lane, warp.grid.blockExtent)[axis];
    })};
    set[concat("amdgcn.workgroup.id.", name)] = {
        preset([axis](const Warp &warp, unsigned) { return warp.block.coordinates()[axis]; })};
  }
  set["amdgcn.wave.id"] = {preset([](const Warp &warp, unsigned) { return warp.index; }), rdna4};
  set["amdgcn.wavefrontsize"] = {preset([](const Warp &warp, unsigned) { return warp.laneCount; })};
  set["amdgcn.groupstaticsize"] = {
      preset([](const Warp &warp, unsigned) { return warp.grid.kernel.staticSharedBytes; })};
  set["amdgcn.kernarg.segment.ptr"] = {
      preset([](const Warp &, unsigned) { return windowOf(Space::Parameter); })};
  set["amdgcn.dispatch.ptr"] = {record(32, fillPacket)};
  set["amdgcn.implicitarg.ptr"] = {record(64, fillHiddenArguments)};
}

void emitBarrier(Emitter &emitter) {
  emitter.emit([](Warp &warp, LaneMask lanes) { warp.arrive(lanes, {.aligned = true}); });
}

/// RDNA 4's split barrier maps to the machine's cluster barrier, since a cluster is one block here.
void emitBarrierStep(Emitter &emitter, const Operation &operation, bool waits) {
  if (operation.immediate(0) != operation[0].type.mask())
    emitter.refuse("the simulator supports only barrier -1, that of the workgroup");
  emitter.emit([waits](Warp &warp, LaneMask lanes) {
    if (waits)
      warp.cluster.wait(warp, lanes, "the workgroup's barrier");
    else
      warp.cluster.arrive(warp, lanes, /*releases=*/true);
  });
}

/// For what takes an issue slot on a GPU and changes nothing here.
void emitHint(Emitter &emitter, const Operation & = {}) {
  emitter.emit([](Warp &, LaneMask) {});
}

void emitCountedWait(Emitter &emitter, const Operation &operation) {
  uint64_t fields = operation.immediate(0);
  emitLoadWait(emitter, (fields & 15) | (fields >> 14 & 3) << 4);
}

/// There are no cycles, so a clock counts the wave's instructions. Real time ticks at 100 MHz.
Handler clock(bool isReal) {
  return [isReal](Emitter &emitter, const Operation &) {
    Part result = emitter.fresh(i64);
    emitter.emit([=](Warp &warp, LaneMask lanes) {
      std::chrono::nanoseconds now = std::chrono::steady_clock::now().time_since_epoch();
      for (unsigned lane : EachLane(lanes))
        result.write(warp, lane, isReal ? now.count() / 10 : warp.instructionCount());
    });
    return Value{result};
  };
}

} // namespace

Value emitAssembly(Emitter &emitter, std::string_view text) {
  static const std::regex statement(R"([ \t]*([^\s;]*)([^\n;]*)[^\n]*\n?)");
  static const std::regex loadCount(R"(vmcnt\((\d{1,2})\))");
  static const std::regex hint("s_nop|s_setprio|s_sleep|s_wait_[a-z]+");
  static const std::regex time(
      R"(s_memrealtime \$0|s_sendmsg_rtn_b64 \$0, sendmsg\(MSG_RTN_GET_REALTIME\))");
  static const std::regex unit(R"(s_getreg_b32 \$0, hwreg\((4, 8, 8|23, 10, 4)\))");
  Value written;
  using Matches = std::regex_iterator<std::string_view::iterator>;
  for (Matches line(text.begin(), text.end(), statement); line != Matches(); ++line) {
    std::string name = line->str(1);
    std::string rest = line->str(2);
    if (std::smatch count; name == "s_waitcnt" && std::regex_search(rest, count, loadCount))
      emitLoadWait(emitter, std::stoi(count.str(1)));
    else if (name == "s_barrier")
      emitBarrier(emitter);
    else if (std::regex_match(name, hint) || (name == "s_waitcnt" && rest.ends_with(')')))
      emitHint(emitter);
    else if (std::regex_match(name + rest, time))
      written = clock(/*isReal=*/true)(emitter, {});
    else if (std::regex_match(name + rest, unit))
      written = {emitter.preset(
          i32, [](const Warp &warp, unsigned) { return warp.cluster.index() % 16; })};
    else if (!name.empty() && !name.starts_with("//"))
      emitter.refuse(
          concat("the simulator does not support '", name, rest, "' in inline assembly"));
  }
  return written;
}

void addWaveOperations(OperationSet &set) {
  addPlaces(set);
  set["amdgcn.s.barrier"] = {effect([](Emitter &emitter, auto &) { emitBarrier(emitter); })};
  for (bool waits : {false, true})
    set[waits ? "amdgcn.s.barrier.wait" : "amdgcn.s.barrier.signal"] = {
        effect([waits](Emitter &emitter, auto &op) { emitBarrierStep(emitter, op, waits); }),
        rdna4};
  set["amdgcn.wave.barrier"] = {effect([](Emitter &emitter, auto &) {
    emitFence(emitter, {});
    emitter.last().counted = false;
  })};

  // Only CDNA has direct loads, and all other accesses are complete at once.
  Handler hint = effect(emitHint);
  set["amdgcn.s.waitcnt"] = {effect(emitCountedWait), cdna | rdna3};
  for (const char *counter : {"dscnt", "loadcnt", "storecnt", "kmcnt", "expcnt"})
    set[concat("amdgcn.s.wait.", counter)] = {hint, rdna4};
  for (const char *name : {"setprio", "nop", "sleep"})
    set[concat("amdgcn.s.", name)] = {hint};
  for (const char *name : {"amdgcn.sched.barrier", "amdgcn.sched.group.barrier", "amdgcn.iglp.opt",
                           "assume", "lifetime.start", "lifetime.end", "donothing", "sideeffect",
                           "experimental.noalias.scope.decl"})
    set[name] = {[](Emitter &, const Operation &) { return Value{}; }};
  set["freeze"] = set["expect"] = {[](Emitter &, const Operation &op) { return op.operands[0]; }};

  set["readcyclecounter"] = {clock(/*isReal=*/false)};
  set["readsteadycounter"] = {clock(/*isReal=*/true)};
  set["amdgcn.s.memtime"] = {clock(/*isReal=*/false), cdna};
  set["amdgcn.s.memrealtime"] = {clock(/*isReal=*/true), cdna};

  auto stop = [](const char *message) {
    return effect([message](Emitter &emitter, auto &) {
      Action fault = [=](Warp &warp, LaneMask lanes) { warp.fault(firstLane(lanes), message); };
      emitter.emit(std::move(fault)).fallsThrough = false;
    });
  };
  set["trap"] = set["debugtrap"] = {stop("trap")};
  set["unreachable"] = {stop("reached code that is marked unreachable")};
  set["amdgcn.endpgm"] = {effect([](Emitter &emitter, auto &) {
    emitter.emit([](Warp &warp, LaneMask lanes) { warp.exit(lanes); }).fallsThrough = false;
  })};
}

} // namespace heddle::sim::amdgpu
