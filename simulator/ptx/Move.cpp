// Moves between registers, and between the address spaces' views of an address.
#include "simulator/Block.h"
#include "simulator/ptx/Instructions.h"

#include <chrono>

namespace heddle::sim::ptx {
namespace {

/// `mov.b64 d, {a, b}` and `mov.b64 {a, b}, d`.
void decodeRepack(Decoder &decoder, const Type &type, size_t count, bool packs) {
  if ((count != 2 && count != 4) || type.bits / count < 8)
    decoder.refuse(concat("a .", type.name, " cannot be split into ", count, " parts"));
  Type part = bitsType(type.bits / count);
  std::vector<Register> to =
      packs ? decoder.destinations(type, 1) : decoder.destinations(part, count);
  std::vector<Register> from = packs ? decoder.sources(part, count) : decoder.sources(type, 1);
  // A 128-bit register is two words.
  const std::vector<Register> &words = packs ? to : from;
  const std::vector<Register> &parts = packs ? from : to;
  if (packs && type.bits == 32 && count == 2) {
    decoder.emitHelper(lanewise([](uint16_t low, uint32_t high) { return high << 16 | low; }, to[0],
                                from[0], from[1]));
    return;
  }
  decoder.emitHelper([=, wide = type.bits >= 64, bits = part.bits](Warp &warp, LaneMask lanes) {
    for (size_t i = 0; i < count; ++i) {
      Register word = words[i * bits / 64];
      unsigned shift = i * bits % 64;
      for (unsigned lane : EachLane(lanes)) {
        if (packs) {
          uint64_t below = shift == 0 ? 0 : warp.read(word, wide, lane);
          warp.write(word, wide, lane,
                     below | (warp.read(parts[i], bits == 64, lane) & lowBitsMask(bits)) << shift);
        } else {
          warp.write(parts[i], bits == 64, lane,
                     warp.read(word, wide, lane) >> shift & lowBitsMask(bits));
        }
      }
    }
  });
}

/// The global timer is the host's. There are no cycles, so a clock counts the warp's instructions.
bool decodeClock(Decoder &decoder, const Type &type, Register to) {
  std::string_view name = decoder.peek().name;
  if (!isAmong(name, "%clock %clock64 %clock_hi %globaltimer %globaltimer_lo %globaltimer_hi"))
    return false;
  decoder.next();
  decoder.emit([to, wide = type.isWide(), isClock = name.starts_with("%clock"),
                shift = name.ends_with("_hi") ? 32 : 0](Warp &warp, LaneMask lanes) {
    std::chrono::nanoseconds now = std::chrono::steady_clock::now().time_since_epoch();
    for (unsigned lane : EachLane(lanes))
      warp.write(to, wide, lane, (isClock ? warp.instructionCount() : now.count()) >> shift);
  });
  return true;
}

/// Emits helpers, since moves are left out of the count: the assembler removes most of them.
void decodeMove(Decoder &decoder) {
  Type type = decoder.takeType("pred b16 b32 b64 b128 u16 u32 u64 s16 s32 s64 f32 f64");
  const std::vector<Operand> &operands = decoder.statement.operands;
  for (size_t i = 0; i < operands.size(); ++i)
    if (operands[i].kind == Operand::Vector && operands[i].items.size() != 1)
      return decodeRepack(decoder, type, operands[i].items.size(), /*packs=*/i != 0);
  std::vector<Register> to = decoder.destinations(type, 1);
  if (decodeClock(decoder, type, to[0]))
    return;
  std::vector<Register> from = decoder.sources(type, 1);
  for (size_t i = 0; i < to.size(); ++i)
    decoder.emitHelper(copyAction(type.bits >= 64, to[i], from[i]));
}

Space expectSpace(Decoder &decoder) {
  Space space = decoder.takeSpace();
  if (space == Space::Generic)
    decoder.refuse("expected a state space");
  return space;
}

void decodeConvertAddress(Decoder &decoder) {
  uint64_t window = windowOf(expectSpace(decoder));
  decoder.takeType("u64");
  uint64_t shift = decoder.take("to") ? -window : window;
  decoder.emitLanewise([shift](uint64_t address) { return address + shift; }, b64, b64);
}

void decodeIsInSpace(Decoder &decoder) {
  Space space = expectSpace(decoder);
  Register result = decoder.destination(predicateType);
  decoder.emitEachLane([=, from = decoder.source(b64)](Warp &warp, unsigned lane) {
    uint64_t address = warp.read(from, /*wide=*/true, lane);
    warp.values(result)[lane] = windowOf(spaceOf(address)) == windowOf(space) &&
                                (space != Space::Shared || rankOf(address) == warp.block.rank);
  });
}

/// There are no caches, so every policy is the same.
void decodeCreatePolicy(Decoder &decoder) {
  std::string_view kind = decoder.expect("fractional range cvt");
  decoder.ignore("global L2 L2::evict_last L2::evict_normal L2::evict_first L2::evict_unchanged");
  decoder.takeType("b64");
  Register to = decoder.destination(b64);
  if (kind == "range") {
    decoder.addressIn(Space::Global);
    decoder.source(b32);
    decoder.source(b32);
  } else if (decoder.operandsLeft() != 0) {
    decoder.source(kind == "cvt" ? b64 : f32);
  }
  decoder.emit(copyAction(/*wide=*/true, to, decoder.builder.constant(0, /*wide=*/true)));
}

} // namespace

void addMoveInstructions(InstructionSet &set) {
  set["mov"] = decodeMove;
  set["cvta"] = decodeConvertAddress;
  set["isspacep"] = decodeIsInSpace;
  set["createpolicy"] = decodeCreatePolicy;
}

} // namespace heddle::sim::ptx
