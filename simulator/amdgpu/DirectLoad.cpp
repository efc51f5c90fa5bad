// Loads from global memory straight to LDS, and the transposing loads from LDS.
#include "simulator/amdgpu/Pointer.h"
#include "simulator/checks/Checker.h"

namespace heddle::sim::amdgpu {
namespace {

// The counter is the wave's, whichever lanes execute.

void commit(Warp &warp) { warp.copies.commit(warp, warp.allLanes()); }

void await(Warp &warp, uint64_t pendingGroups) {
  warp.copies.wait(warp, warp.allLanes(), pendingGroups);
  if (checks::Checker *checker = warp.checker())
    checker->order.synchronizeLanes(warp);
}

/// Each lane has its own source. The destinations follow one another from the first lane's pointer,
/// which the hardware holds in a scalar register.
struct DirectLoad {
  Pointer from;
  Pointer to;
  /// For the address of each lane's destination.
  Register scratch;
  uint32_t bytes;
  bool commits;

  void operator()(Warp &warp, LaneMask lanes) const {
    uint32_t base = to.address.of(warp, firstLane(lanes));
    for (unsigned lane : EachLane(lanes))
      warp.values(scratch)[lane] = base + lane * std::bit_ceil(bytes);
    Located destinations =
        locate(warp, lanes, {scratch}, {Access::Store, Space::Shared, bytes, sizeof(uint32_t)});
    Located sources;
    PerLane<uint32_t> sizes = {};
    from.reach(warp, lanes, {Access::Load, from.space, bytes, 1},
               [&](LaneMask some, const Located &at, uint32_t reached) {
                 sources.global |= at.global;
                 for (unsigned lane : EachLane(some)) {
                   sources.pointers[lane] = at.pointers[lane];
                   sizes[lane] = reached;
                 }
               });
    warp.copies.start(warp, lanes, destinations, sources, bytes, sizes);
    if (commits)
      commit(warp);
  }
};

/// The operands are a source, a destination, a size, a buffer's two offsets, an offset for both
/// ends and the bits that steer caches.
Value emitDirectLoad(Emitter &emitter, const Operation &op) {
  uint64_t bytes = op.immediate(2);
  if (bytes != 4 && !(emitter.chip.bit == gfx950 && (bytes == 12 || bytes == 16)))
    emitter.refuse(concat("the simulator does not support a direct load of ", bytes, " bytes on ",
                          emitter.chip.name));
  const Value &source = op.operands[0];
  Pointer from = op.operands.size() == 7
                     ? Pointer::intoBuffer(emitter, emitter.regroup(source, i64), op[3], op[4])
                     : Pointer::from(emitter, source, source.size() == 1 ? Global : FatPointer);
  int64_t offset = static_cast<int32_t>(op.immediate(op.operands.size() - 2));
  emitter.emit(
      DirectLoad{from.plus(offset), Pointer::from(emitter, op.operands[1], Lds).plus(offset),
                 emitter.fresh(i32).reg, static_cast<uint32_t>(bytes), !emitter.usesMarks});
  return {};
}

/// Each lane addresses 8 bytes. Those of 16 lanes make a matrix with rows of 16 elements, and each
/// lane gets a column.
Handler transposingLoad(Scalar element) {
  return [element](Emitter &emitter, const Operation &op) {
    constexpr uint32_t bytes = 8;
    constexpr unsigned columns = 16;
    Value column = emitter.fresh(Shape(8 * bytes / element.bits, element));
    Address address = Pointer::from(emitter, op.operands[0], Lds).address;
    Access access{Access::Load, Space::Shared, bytes, bytes,
                  emitter.chip.banking(Access::Load, bytes)};
    auto body = [=](Warp &warp, LaneMask lanes) {
      if (!warp.convergeAll(lanes))
        return;
      Located located = locate(warp, lanes, address, access);
      if (checks::Checker *checker = warp.checker())
        checker->load(warp, located, bytes, {}, /*spreads=*/true);
      size_t count = column.size();
      for (size_t row = 0; row < count; ++row) {
        for (unsigned lane : EachLane(lanes)) {
          size_t owner = lane / columns * columns + (row * columns + lane % columns) / count;
          column[row].write(
              warp, lane, readAs<uint64_t>(located.pointers[owner]) >> lane % count * element.bits);
        }
      }
    };
    emitter.emit(body, {{}, registersOf(column), address.base, Flow::Loads});
    return emitter.regroup(column, op.result);
  };
}

} // namespace

void emitLoadWait(Emitter &emitter, uint64_t count) {
  emitter.emit([count, usesMarks = emitter.usesMarks](Warp &warp, LaneMask) {
    if (usesMarks && count != 0)
      return;
    if (usesMarks)
      commit(warp);
    await(warp, count);
  });
}

void addDirectLoads(OperationSet &set) {
  for (const char *name :
       {"global.load.lds", "load.to.lds", "raw.ptr.buffer.load.lds", "raw.buffer.load.lds"})
    set[concat("amdgcn.", name)] = {emitDirectLoad, cdna};
  set["amdgcn.asyncmark"] = {effect([](Emitter &emitter, const Operation &) {
    emitter.emit([](Warp &warp, LaneMask) { commit(warp); }).counted = false;
  })};
  set["amdgcn.wait.asyncmark"] = {effect([](Emitter &emitter, const Operation &op) {
    // LLVM 22 does not know this one, so its verifier has not looked at the operands.
    if (op.operands.size() != 1 || op.operands[0].size() != 1 || !op[0].known)
      emitter.refuse("a wait for marks takes one constant");
    emitter.emit([count = op.immediate(0)](Warp &warp, LaneMask) { await(warp, count); });
  })};
  set["amdgcn.ds.read.tr16.b64"] = {transposingLoad(i16), gfx950};
  set["amdgcn.ds.read.tr8.b64"] = {transposingLoad(i8), gfx950};
}

} // namespace heddle::sim::amdgpu
