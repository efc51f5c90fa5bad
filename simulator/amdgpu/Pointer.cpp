// Address spaces and buffer resources.
#include "simulator/amdgpu/Pointer.h"

namespace heddle::sim::amdgpu {

constexpr unsigned addressBits = 48;
constexpr uint32_t wordBytes = 4;

Pointer Pointer::from(Emitter &emitter, std::span<const Part> value, unsigned addressSpace) {
  Address address{value[0].reg, value[0].type.isWide()};
  switch (addressSpace) {
  case Flat:
  case Constant:
    return {Space::Generic, address};
  case Global:
    return {Space::Global, address};
  case Lds:
    // LDS starts at 0, and the machine's shared memory does not.
    return Pointer{Space::Shared, address}.plus(sharedBase);
  case Private:
    return {Space::Local, address};
  case FatPointer:
    return intoBuffer(emitter, value.subspan(1), value[0], emitter.constant(i32, 0));
  default:
    emitter.refuse(concat("the simulator cannot access address space ", addressSpace));
  }
}

Pointer Pointer::intoBuffer(Emitter &emitter, std::span<const Part> resource, const Part &offset,
                            const Part &scalarOffset) {
  auto sum = [](uint64_t base, uint32_t a, uint32_t b) {
    return base % (uint64_t{1} << addressBits) + a + b;
  };
  return {Space::Global,
          {emitter.assist(i64, sum, resource[0], offset, scalarOffset).reg, /*wide=*/true},
          Bounds{resource[0].reg, resource[1].reg, offset.reg, scalarOffset.reg, emitter.chip.bit}};
}

Pointer Pointer::plus(uint64_t bytes) const {
  Pointer moved = *this;
  moved.address.offset += bytes;
  return moved;
}

/// The size against which the hardware checks offsets.
static uint64_t sizeOf(const Warp &warp, unsigned lane, const Pointer::Bounds &bounds) {
  uint64_t range = warp.values<uint64_t>(bounds.range)[lane];
  uint32_t flags = range >> 32;
  constexpr uint32_t addsLane = 1 << 23;
  if (warp.values<uint64_t>(bounds.base)[lane] >> 63 != 0 || (flags & addsLane) != 0)
    warp.fault(lane, "the simulator does not support swizzled buffers");
  unsigned format = flags >> 15 & 15;
  unsigned boundsMode = flags >> 28 & 3;
  if ((bounds.chip & cdna) != 0 ? format == 0 : boundsMode < 2)
    warp.fault(lane,
               concat("the flags ", hex(flags), " do not describe a raw buffer on this chip"));
  uint32_t size = range;
  return (bounds.chip & rdna) != 0 && boundsMode == 2 && size != 0 ? UINT64_MAX : size;
}

void Pointer::reach(Warp &warp, LaneMask lanes, Access access,
                    const std::function<void(LaneMask, const Located &, uint32_t)> &visit) const {
  access.space = space;
  if (!bounds)
    return visit(lanes, locate(warp, lanes, address, access), access.bytes);
  const uint32_t unit =
      access.kind == Access::Atomic ? access.bytes : std::min(access.bytes, wordBytes);
  std::array<LaneMask, sizeof(Chunk) / wordBytes + 1> byUnits = {};
  for (unsigned lane : EachLane(lanes)) {
    auto unitsAt = [&, size = sizeOf(warp, lane, *bounds)](uint64_t offset) {
      return std::min<uint64_t>(size - std::min(size, offset), access.bytes) / unit;
    };
    uint64_t offset = warp.values(bounds->offset)[lane] + address.offset;
    uint64_t units = unitsAt(offset);
    if (uint32_t more = warp.values(bounds->scalarOffset)[lane];
        more != 0 && unitsAt(offset + more) != units)
      warp.fault(lane, "the scalar offset takes this access out of its buffer, and the hardware "
                       "need not check that offset");
    byUnits[units] |= laneBit(lane);
  }
  for (uint32_t units = 1; units < byUnits.size(); ++units) {
    access.bytes = units * unit;
    if (byUnits[units] != 0)
      visit(byUnits[units], locate(warp, byUnits[units], address, access), access.bytes);
  }
}

/// The flat address of a space's address 0.
static uint64_t windowOfSpace(unsigned space) {
  return space == Lds ? windowOf(Space::Shared) + sharedBase : windowOf(Space::Local);
}

Value castAddressSpace(Emitter &emitter, const Value &pointer, unsigned from, unsigned to) {
  auto isFlat = [](unsigned space) {
    return space == Flat || space == Global || space == Constant;
  };
  auto isWindow = [](unsigned space) { return space == Lds || space == Private; };
  if (isFlat(from) && isFlat(to))
    return pointer;
  if (from == Resource && to == FatPointer && pointer.size() == 2)
    return {emitter.constant(i32, 0), pointer[0], pointer[1]};
  // In a window, null has every bit set.
  auto widen = [window = windowOfSpace(from)](uint32_t a) {
    return a == UINT32_MAX ? 0 : window + a;
  };
  auto narrow = [window = windowOfSpace(to)](uint64_t a) -> uint32_t {
    return a == 0 ? UINT32_MAX : a - window;
  };
  if (!(isWindow(from) && to == Flat) && !(from == Flat && isWindow(to)))
    emitter.refuse(concat("the simulator cannot cast from address space ", from, " to ", to));
  Value result;
  for (const Part &part : pointer)
    result.push_back(to == Flat ? emitter.compute(i64, widen, part)
                                : emitter.compute(i32, narrow, part));
  return result;
}

static Value makeResource(Emitter &emitter, const Operation &op) {
  Part base = emitter.resize(op[0], {addressBits});
  Value resource = emitter.regroup(Value{base, op[1], emitter.resize(op[2], i32), op[3]}, i64);
  return op.result.size() == 2 ? resource
                               : castAddressSpace(emitter, resource, Resource, FatPointer);
}

/// Its last operands are a resource, two offsets and the bits that steer caches.
static Pointer bufferOf(Emitter &emitter, const Operation &op) {
  size_t first = op.operands.size() - 4;
  return Pointer::intoBuffer(emitter, emitter.regroup(op.operands[first], i64), op[first + 1],
                             op[first + 2]);
}

static Manner mannerOf(const Operation &op) {
  bool isVolatile = op.immediate(op.operands.size() - 1) >> 31 != 0;
  return {1, {isVolatile ? checks::Scope::Device : checks::Scope::None}};
}

void addBufferOperations(OperationSet &set) {
  set["amdgcn.make.buffer.rsrc"] = {makeResource};
  for (std::string_view family : {"amdgcn.raw.ptr.buffer.", "amdgcn.raw.buffer."}) {
    set[concat(family, "load")] = {[](Emitter &emitter, const Operation &op) {
      return emitLoad(emitter, bufferOf(emitter, op), op.result, mannerOf(op));
    }};
    set[concat(family, "store")] = {effect([](Emitter &emitter, const Operation &op) {
      emitStore(emitter, bufferOf(emitter, op), op.operands[0], mannerOf(op));
    })};
    auto addAtomic = [&](std::string_view name, std::string_view as) {
      set[concat(family, "atomic.", name)] = {[as](Emitter &emitter, const Operation &op) {
        return emitAtomic(emitter, bufferOf(emitter, op), as, op.operands[0],
                          op.operands[as == "cmpxchg" ? 1 : 0], {checks::Scope::Device});
      }};
    };
    for (const char *name :
         {"add", "sub", "and", "or", "xor", "umin", "umax", "fadd", "fmin", "fmax"})
      addAtomic(name, name);
    addAtomic("smin", "min");
    addAtomic("smax", "max");
    addAtomic("inc", "uinc_wrap");
    addAtomic("dec", "udec_wrap");
    addAtomic("swap", "xchg");
    addAtomic("cmpswap", "cmpxchg");
  }
  for (auto [name, space] : {std::pair{"shared", Space::Shared}, {"private", Space::Local}})
    set[concat("amdgcn.is.", name)] = {[space](Emitter &emitter, const Operation &op) {
      return Value{emitter.compute(i1, [space](uint64_t a) { return spaceOf(a) == space; }, op[0])};
    }};
}

} // namespace heddle::sim::amdgpu
