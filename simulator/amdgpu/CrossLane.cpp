// Operations between the lanes of a wave. They act on the executing lanes, and wait for no other.
#include "simulator/amdgpu/Operations.h"

namespace heddle::sim::amdgpu {
namespace {

constexpr unsigned rowLanes = 16;

// What a lane may get in place of another's value.
constexpr unsigned keepsOld = maxLanes;
constexpr unsigned getsZero = maxLanes + 1;

/// Gives each lane the `source` of the lane that `choose(warp, executing lanes, lane)` names.
template <typename Choose>
Value gather(Emitter &emitter, const Value &source, const Value &old, Choose choose) {
  Value result = emitter.fresh(shapeOf(source));
  for (size_t i = 0; i < source.size(); ++i) {
    auto body = [=, to = result[i], from = source[i], kept = old[i]](Warp &warp, LaneMask lanes) {
      for (unsigned lane : EachLane(lanes)) {
        unsigned other = choose(warp, lanes, lane);
        uint64_t instead = other == keepsOld ? kept.read(warp, lane) : 0;
        to.write(warp, lane, other < maxLanes ? from.read(warp, other) : instead);
      }
    };
    emitter.emit(body, {{source[i].reg, old[i].reg}, {result[i].reg}, {}, Flow::MixesLanes});
  }
  return result;
}

unsigned ifExecuting(LaneMask lanes, unsigned lane, unsigned otherwise) {
  return lane < maxLanes && hasLane(lanes, lane) ? lane : otherwise;
}

unsigned inQuad(unsigned lane, unsigned selectors) {
  return lane / 4 * 4 + (selectors >> 2 * (lane % 4) & 3);
}

/// The lane that a DPP control reads, `maxLanes` for none, or nothing if the chip lacks it.
std::optional<unsigned> dppSource(const Chip &chip, unsigned control, unsigned lane) {
  unsigned row = lane / rowLanes * rowLanes;
  unsigned column = lane % rowLanes;
  unsigned count = control % rowLanes;
  if (control < 0x100)
    return inQuad(lane, control);
  if (control > 0x100 && control < 0x110)
    return column + count < rowLanes ? lane + count : maxLanes;
  if (control > 0x110 && control < 0x120)
    return column >= count ? lane - count : maxLanes;
  if (control > 0x120 && control < 0x130)
    return row + (column - count) % rowLanes;
  if (control == 0x140 || control == 0x141)
    return lane ^ (control == 0x140 ? 15 : 7);
  if (control - count == 0x150)
    return row + count;
  if (chip.isAmong(rdna))
    return control - count == 0x160 ? std::optional(lane ^ count) : std::nullopt;
  // Shifts and rotations of the whole wave by one lane, and broadcasts to the rows that follow.
  switch (control) {
  case 0x130:
    return lane + 1;
  case 0x134:
    return (lane + 1) % maxLanes;
  case 0x138:
    return lane != 0 ? lane - 1 : maxLanes;
  case 0x13c:
    return (lane - 1) % maxLanes;
  case 0x142:
    return row != 0 ? row - 1 : maxLanes;
  case 0x143:
    return lane >= 32 ? 31 : maxLanes;
  default:
    return std::nullopt;
  }
}

/// `mov.dpp` has no old value before its source.
Value updateByDpp(Emitter &emitter, const Operation &operation) {
  size_t source = operation.operands.size() - 5;
  unsigned control = operation.immediate(source + 1);
  PerLane<uint8_t> sources = {};
  for (unsigned lane = 0; lane < emitter.chip.laneCount; ++lane) {
    std::optional<unsigned> other = dppSource(emitter.chip, control, lane);
    if (!other)
      emitter.refuse(concat(emitter.chip.name, " has no DPP control ", hex(control)));
    sources[lane] = *other;
  }
  return gather(emitter, operation.operands[source], operation.operands[0],
                [sources, rows = operation.immediate(source + 2),
                 banks = operation.immediate(source + 3),
                 missing = operation.immediate(source + 4) != 0 ? getsZero : keepsOld](
                    const Warp &, LaneMask lanes, unsigned lane) {
                  bool enabled = hasLane(rows, lane / rowLanes) && hasLane(banks, lane / 4 % 4);
                  return enabled ? ifExecuting(lanes, sources[lane], missing) : keepsOld;
                });
}

Value swizzle(Emitter &emitter, const Operation &operation) {
  unsigned pattern = operation.immediate(1) & 0xffff;
  if (pattern >= 0xc000)
    emitter.refuse("the simulator does not support the rotating and FFT modes of ds.swizzle");
  return gather(emitter, operation.operands[0], operation.operands[0],
                [pattern](const Warp &, LaneMask lanes, unsigned lane) {
                  unsigned inHalf = ((lane & pattern) | pattern >> 5) ^ pattern >> 10;
                  unsigned other =
                      pattern >= 0x8000 ? inQuad(lane, pattern) : lane / 32 * 32 + inHalf % 32;
                  return ifExecuting(lanes, other, getsZero);
                });
}

unsigned laneAddressed(const Warp &warp, const Part &address, unsigned lane) {
  return address.read(warp, lane) / sizeof(uint32_t) % warp.laneCount;
}

Value pull(Emitter &emitter, const Operation &operation) {
  return gather(emitter, operation.operands[1], operation.operands[1],
                [address = operation[0]](const Warp &warp, LaneMask lanes, unsigned lane) {
                  return ifExecuting(lanes, laneAddressed(warp, address, lane), getsZero);
                });
}

/// Of several lanes that send to one, the highest wins.
Value push(Emitter &emitter, const Operation &operation) {
  return gather(emitter, operation.operands[1], operation.operands[1],
                [address = operation[0]](const Warp &warp, LaneMask lanes, unsigned lane) {
                  unsigned sender = getsZero;
                  for (unsigned other : EachLane(lanes))
                    sender = laneAddressed(warp, address, other) == lane ? other : sender;
                  return sender;
                });
}

/// Each lane reads from its own row, or with a `flip` of 16 from the other one.
Handler permuteRows(unsigned flip) {
  return [flip](Emitter &emitter, const Operation &operation) {
    return gather(
        emitter, operation.operands[1], operation.operands[0],
        [flip, low = operation[2], high = operation[3], readsIdle = operation.immediate(4) != 0,
         missing = operation.immediate(5) != 0 ? getsZero : keepsOld](
            const Warp &warp, LaneMask lanes, unsigned lane) {
          uint64_t selectors = (lane % rowLanes < 8 ? low : high).read(warp, firstLane(lanes));
          unsigned other = (lane ^ flip) / rowLanes * rowLanes + (selectors >> 4 * (lane % 8) & 15);
          return readsIdle ? other : ifExecuting(lanes, other, missing);
        });
  };
}

/// Exchanges the odd runs of `run` lanes of the first operand with the even runs of the second.
Handler swapRuns(unsigned run) {
  return [run](Emitter &emitter, const Operation &operation) {
    Value result;
    for (unsigned side = 0; side < 2; ++side) {
      auto choose = [=, readsIdle = operation.immediate(2) != 0,
                     missing = operation.immediate(3) != 0 ? getsZero : keepsOld](
                        const Warp &, LaneMask lanes, unsigned lane) {
        if (lane / run % 2 == side)
          return keepsOld;
        return readsIdle ? lane ^ run : ifExecuting(lanes, lane ^ run, missing);
      };
      result.push_back(
          gather(emitter, operation.operands[1 - side], operation.operands[side], choose)[0]);
    }
    emitter.last().counted = false;
    return result;
  };
}

/// A lane's number is a scalar, which is taken from the first lane.
unsigned laneNamed(const Warp &warp, LaneMask lanes, const Part &number) {
  return number.read(warp, firstLane(lanes)) % warp.laneCount;
}

Value readFirstLane(Emitter &emitter, const Operation &operation) {
  return gather(emitter, operation.operands[0], operation.operands[0],
                [](const Warp &, LaneMask lanes, unsigned) { return firstLane(lanes); });
}

Value readLane(Emitter &emitter, const Operation &operation) {
  return gather(emitter, operation.operands[0], operation.operands[0],
                [number = operation[1]](const Warp &warp, LaneMask lanes, unsigned) {
                  return laneNamed(warp, lanes, number);
                });
}

Value writeLane(Emitter &emitter, const Operation &operation) {
  return gather(emitter, operation.operands[0], operation.operands[2],
                [number = operation[1]](const Warp &warp, LaneMask lanes, unsigned lane) {
                  return lane == laneNamed(warp, lanes, number) ? firstLane(lanes) : keepsOld;
                });
}

Value ballot(Emitter &emitter, const Operation &operation) {
  Part result = emitter.fresh(operation.result[0]);
  if (result.type.bits < emitter.chip.laneCount)
    emitter.refuse(
        concat("a ballot on ", emitter.chip.name, " needs ", emitter.chip.laneCount, " bits"));
  emitter.emit(
      [result, vote = operation[0].reg](Warp &warp, LaneMask lanes) {
        LaneMask votes = warp.test(vote) & lanes;
        for (unsigned lane : EachLane(lanes))
          result.write(warp, lane, votes);
      },
      {{operation[0].reg}, {result.reg}, {}, Flow::MixesLanes});
  return {result};
}

/// Adds the bits of a mask that stand for earlier lanes, among the 32 from `first`.
Handler countEarlier(unsigned first) {
  return [first](Emitter &emitter, const Operation &operation) {
    Part earlier = emitter.preset(
        i32, [first](const Warp &, unsigned lane) { return lowLanes(lane) >> first; });
    auto body = [](uint32_t mask, uint32_t sum, uint32_t lanes) -> uint32_t {
      return sum + std::popcount(mask & lanes);
    };
    return Value{emitter.compute(i32, body, operation[0], operation[1], earlier)};
  };
}

} // namespace

void addLaneOperations(OperationSet &set) {
  set["amdgcn.readfirstlane"] = {readFirstLane};
  set["amdgcn.readlane"] = {readLane};
  set["amdgcn.writelane"] = {writeLane};
  set["amdgcn.ballot"] = {ballot};
  set["amdgcn.mbcnt.lo"] = {countEarlier(0)};
  set["amdgcn.mbcnt.hi"] = {countEarlier(32)};
  set["amdgcn.update.dpp"] = set["amdgcn.mov.dpp"] = {updateByDpp};
  set["amdgcn.ds.swizzle"] = {swizzle};
  set["amdgcn.ds.bpermute"] = {pull};
  set["amdgcn.ds.permute"] = {push};
  set["amdgcn.permlane16"] = {permuteRows(0), rdna};
  set["amdgcn.permlanex16"] = {permuteRows(rowLanes), rdna};
  set["amdgcn.permlane16.swap"] = {swapRuns(16), gfx950};
  set["amdgcn.permlane32.swap"] = {swapRuns(32), gfx950};
}

} // namespace heddle::sim::amdgpu
