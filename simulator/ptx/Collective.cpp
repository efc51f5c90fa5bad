// What the lanes of a warp, and the warps of a block, do together.
#include "simulator/Block.h"
#include "simulator/checks/Checker.h"
#include "simulator/ptx/Instructions.h"

namespace heddle::sim::ptx {
namespace {

/// Takes the member mask. The instruction converges the lanes that each executing lane names there,
/// and then calls `finish(warp, lane, convergence, partners)` for each, with those that came.
template <typename Finish>
void emitCollective(Decoder &decoder, Finish finish, Register offered = {}, bool wide = false) {
  decoder.emit([=, mask = decoder.source(b32)](Warp &warp, LaneMask lanes) {
    const uint32_t *masks = warp.values(mask);
    LaneMask named = 0;
    for (unsigned lane : EachLane(lanes)) {
      if (!hasLane(masks[lane], lane))
        warp.fault(lane, concat("the lane is not in its own member mask, ", hex(masks[lane])));
      named |= masks[lane];
    }
    // Groups with different masks go together only when none of them has to wait.
    if ((named & warp.liveLanes() & ~lanes) != 0) {
      LaneMask group = warp.agreeing(lanes, mask, /*wide=*/false);
      if (group != lanes)
        warp.isolate(group);
      lanes = group;
      named = masks[firstLane(group)];
    }
    if (const Convergence *convergence = warp.converge(lanes, named, offered, wide))
      for (unsigned lane : EachLane(lanes))
        finish(warp, lane, *convergence, convergence->lanes & masks[lane]);
  });
}

void decodeShuffle(Decoder &decoder) {
  decoder.expect("sync");
  char mode = decoder.expect("up down bfly idx")[0];
  decoder.takeType("b32");
  auto [to, inRange] = decoder.destinationAndPredicate(b32);
  Register value = decoder.source(b32);
  Register selector = decoder.source(b32);
  Register bounds = decoder.source(b32);
  auto finish = [=](Warp &warp, unsigned lane, const Convergence &convergence, LaneMask partners) {
    auto self = static_cast<int>(lane);
    auto step = static_cast<int>(warp.values(selector)[lane] % warpSize);
    auto segment = static_cast<int>(warp.values(bounds)[lane] / 256 % warpSize);
    int limit =
        (self & segment) | (static_cast<int>(warp.values(bounds)[lane] % warpSize) & ~segment);
    int from = (self & segment) | (step & ~segment);
    if (mode == 'b')
      from = self ^ step;
    else if (mode != 'i')
      from = mode == 'u' ? self - step : self + step;
    bool valid = mode == 'u' ? from >= limit : from <= limit;
    from = valid ? from : self;
    warp.values(to)[lane] = hasLane(partners, from) ? convergence.values[from] : poisonWord;
    if (inRange)
      warp.values(inRange)[lane] = valid;
  };
  emitCollective(decoder, finish, value);
}

/// Those of `partners` whose offer, under `mask`, is `value`.
LaneMask offering(const Convergence &convergence, LaneMask partners, uint64_t value,
                  uint64_t mask = UINT64_MAX) {
  LaneMask found = 0;
  for (unsigned lane : EachLane(partners))
    found |= (convergence.values[lane] & mask) == value ? laneBit(lane) : 0;
  return found;
}

void decodeVote(Decoder &decoder) {
  decoder.expect("sync");
  std::string_view mode = decoder.expect("all any uni ballot");
  bool isBallot = mode == "ballot";
  Register to = decoder.destination(decoder.takeType(isBallot ? "b32" : "pred"));
  Register vote = decoder.source(predicateType);
  auto finish = [=, ifAll = mode != "any", ifNone = mode == "uni"](
                    Warp &warp, unsigned lane, const Convergence &convergence, LaneMask partners) {
    LaneMask yes = offering(convergence, partners, 1, 1);
    bool passes = ifAll ? yes == partners || (ifNone && yes == 0) : yes != 0;
    warp.values(to)[lane] = isBallot ? yes : passes;
  };
  emitCollective(decoder, finish, vote);
}

void decodeMatch(Decoder &decoder) {
  decoder.expect("sync");
  bool needsAll = decoder.expect("any all") == "all";
  Type type = decoder.takeType("b32 b64");
  auto [to, allSame] = decoder.destinationAndPredicate(b32);
  Register value = decoder.source(type);
  auto finish = [=](Warp &warp, unsigned lane, const Convergence &convergence, LaneMask partners) {
    LaneMask same = offering(convergence, partners, convergence.values[lane]);
    warp.values(to)[lane] = needsAll && same != partners ? 0 : same;
    if (allSame)
      warp.values(allSame)[lane] = same == partners;
  };
  emitCollective(decoder, finish, value, type.isWide());
}

void decodeReduce(Decoder &decoder) {
  decoder.expect("sync");
  Type type = decoder.takeType("u32 s32 b32 f32");
  decoder.requireCapability(type.isFloat() ? 100 : 80);
  uint32_t kept = type.isFloat() && decoder.take("abs") ? INT32_MAX : UINT32_MAX;
  Register to = decoder.destination(type);
  Register value = decoder.source(type);
  auto finish = [=, combine = takeCombiner(decoder, type)](
                    Warp &warp, unsigned lane, const Convergence &convergence, LaneMask partners) {
    uint32_t result = convergence.values[firstLane(partners)] & kept;
    for (unsigned other : EachLane(partners & (partners - 1)))
      result = combine(result, convergence.values[other] & kept);
    warp.values(to)[lane] = result;
  };
  emitCollective(decoder, finish, value);
}

void decodeElect(Decoder &decoder) {
  decoder.requireCapability(90);
  decoder.expect("sync");
  auto [leader, elected] = decoder.destinationAndPredicate(b32);
  if (!elected)
    decoder.refuse("expected two results, as in 'd|p'");
  emitCollective(decoder, [=](Warp &warp, unsigned lane, const Convergence &, LaneMask partners) {
    warp.values(leader)[lane] = firstLane(partners);
    warp.values(elected)[lane] = lane == firstLane(partners);
  });
}

void decodeActiveMask(Decoder &decoder) {
  decoder.emit([to = decoder.destination(decoder.takeType("b32"))](Warp &warp, LaneMask lanes) {
    for (unsigned lane : EachLane(lanes))
      warp.values(to)[lane] = lanes;
  });
}

void emitArrival(Decoder &decoder, bool waits, bool votes, bool aligned) {
  Register barrier = decoder.source(b32);
  bool hasCount = !waits || decoder.operandsLeft() > (votes ? 1 : 0);
  Register count = hasCount ? decoder.source(b32) : Register();
  Register vote = votes ? decoder.source(predicateType) : Register();
  decoder.emit([=](Warp &warp, LaneMask lanes) {
    unsigned lane = firstLane(lanes);
    Arrival arrival{warp.values(barrier)[lane], count ? warp.values(count)[lane] : 0, waits,
                    vote ? warp.test(vote) & lanes : 0, aligned};
    if (arrival.barrier >= Block::barrierCount)
      warp.fault(lane, concat("there is no barrier ", arrival.barrier));
    if (count && (arrival.threads == 0 || arrival.threads % warpSize != 0))
      warp.fault(lane, concat("a barrier counts whole warps, not ", arrival.threads, " threads"));
    warp.arrive(lanes, arrival);
  });
}

void decodeBarrier(Decoder &decoder) {
  if (decoder.statement.opcode == "bar" && decoder.take("warp")) {
    decoder.expect("sync");
    emitCollective(decoder, [](Warp &warp, unsigned lane, const Convergence &, LaneMask partners) {
      if (warp.checker() && lane == firstLane(partners))
        warp.checker()->order.synchronizeLanes(warp);
    });
    return;
  }
  if (decoder.take("cluster"))
    return decodeClusterBarrier(decoder);
  decoder.ignore("cta");
  bool aligned = decoder.take("aligned") || decoder.statement.opcode == "bar";
  std::string_view kind = decoder.expect("sync arrive red");
  if (kind != "red")
    return emitArrival(decoder, /*waits=*/kind == "sync", /*votes=*/false, aligned);
  std::string_view op = decoder.expect("popc and or");
  Register to = decoder.destination(decoder.takeType(op == "popc" ? "u32" : "pred"));
  emitArrival(decoder, /*waits=*/true, /*votes=*/true, aligned);
  decoder.emit([to, counts = op == "popc", needsAll = op == "and"](Warp &warp, LaneMask lanes) {
    Tally tally = warp.barrierTally();
    bool passes = needsAll ? tally.yes == tally.voters : tally.yes != 0;
    for (unsigned lane : EachLane(lanes))
      warp.values(to)[lane] = counts ? tally.yes : passes;
  });
}

} // namespace

Combiner takeCombiner(Decoder &decoder, const Type &type) {
  if (type.kind == Type::Bits)
    return decoder.expectFrom<Combiner>(
        {{"and", std::bit_and<>()}, {"or", std::bit_or<>()}, {"xor", std::bit_xor<>()}});
  std::string_view op = decoder.expect(type.isFloat() ? "min max" : "add min max");
  if (op == "add")
    return std::plus<>();
  if (type.isFloat())
    return [isMax = op == "max", propagatesNan = decoder.take("NaN")](uint32_t a, uint32_t b) {
      return toStorage(canonical(
          chooseExtreme(fromStorage<float>(a), fromStorage<float>(b), isMax, propagatesNan)));
    };
  return [isMax = op == "max", bias = type.isSigned() ? 1U << 31 : 0U](uint32_t a, uint32_t b) {
    return (a + bias < b + bias) == isMax ? b : a;
  };
}

void addCollectiveInstructions(InstructionSet &set) {
  set["shfl"] = decodeShuffle;
  set["vote"] = decodeVote;
  set["match"] = decodeMatch;
  set["redux"] = decodeReduce;
  set["elect"] = decodeElect;
  set["activemask"] = decodeActiveMask;
  set["bar"] = set["barrier"] = decodeBarrier;
}

} // namespace heddle::sim::ptx
