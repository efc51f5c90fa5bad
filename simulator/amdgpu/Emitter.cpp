#include "simulator/amdgpu/Emitter.h"

namespace heddle::sim::amdgpu {

constexpr uint32_t maxRegisterBytes = 256 << 20;

Shape shapeOf(std::span<const Part> value) {
  Shape shape;
  for (const Part &part : value)
    shape.push_back(part.type);
  return shape;
}

unsigned bitsOf(std::span<const Scalar> shape) {
  unsigned bits = 0;
  for (Scalar type : shape)
    bits += type.bits;
  return bits;
}

std::vector<Register> registersOf(std::span<const Part> value) {
  std::vector<Register> registers;
  for (const Part &part : value)
    registers.push_back(part.reg);
  return registers;
}

Part Emitter::fresh(Scalar type) {
  if (function.registerBytes > maxRegisterBytes)
    refuse("this function has more values than the simulator can hold");
  Part part{type, {function.registerBytes}};
  function.registerBytes += chip.laneCount * (type.isWide() ? sizeof(uint64_t) : sizeof(uint32_t));
  return part;
}

Value Emitter::fresh(std::span<const Scalar> shape) {
  Value value;
  for (Scalar type : shape)
    value.push_back(fresh(type));
  return value;
}

Part Emitter::constant(Scalar type, uint64_t bits) {
  bits &= type.mask();
  Register &reg = constants[{type.isWide(), bits}];
  if (!reg) {
    reg = fresh(type).reg;
    function.presets.push_back({reg, type.isWide(), bits});
  }
  return {type, reg, bits};
}

Part Emitter::preset(Scalar type, LaneValue compute) {
  Part part = fresh(type);
  function.presets.push_back({part.reg, type.isWide(), 0, std::move(compute)});
  return part;
}

Part Emitter::reserveLocal(uint64_t bytes, uint64_t alignment) {
  uint64_t start = alignUp(function.localBytes, alignment);
  if (bytes > maxLocalBytes || start + bytes > maxLocalBytes || alignment > maxLocalBytes)
    refuse(concat("a thread needs more than ", maxLocalBytes, " bytes of private memory"));
  function.localBytes = start + bytes;
  function.localAlignment = std::max<uint32_t>(function.localAlignment, alignment);
  return preset(i32,
                [start](const Warp &warp, unsigned) { return warp.frame()->localBase + start; });
}

Instruction &Emitter::emit(Action action, Operands operands) {
  return function.code.emplace_back(
      Instruction{.action = std::move(action), .origin = origin, .operands = std::move(operands)});
}

Value Emitter::regroup(std::span<const Part> value, std::span<const Scalar> shape) {
  Value result;
  unsigned taken = 0;
  for (Scalar type : shape) {
    Part gathered = constant(type, 0);
    for (unsigned filled = 0; filled < type.bits && !value.empty();) {
      const Part &from = value.front();
      unsigned count = std::min(from.type.bits - taken, type.bits - filled);
      uint64_t mask = UINT64_MAX >> (64 - count);
      if (gathered.known && from.known) {
        gathered = constant(type, *gathered.known | (*from.known >> taken & mask) << filled);
      } else if (filled == 0 && count == from.type.bits && from.type.isWide() == type.isWide()) {
        gathered = {type, from.reg};
      } else {
        gathered = withStorage(type.isWide(), [&]<typename To>(To) {
          return withStorage(from.type.isWide(), [&]<typename From>(From) {
            auto insert = [=](To into, From bits) -> To {
              return into | (static_cast<To>(bits >> taken) & static_cast<To>(mask)) << filled;
            };
            return assist(type, insert, gathered, from);
          });
        });
        last().operands.flow = Flow::Selects;
      }
      filled += count;
      taken = (taken + count) % from.type.bits;
      value = value.subspan(taken == 0 ? 1 : 0);
    }
    result.push_back(gathered);
  }
  return result;
}

Value Emitter::regroup(std::span<const Part> value, Scalar type) {
  return regroup(value, Shape(alignUp(bitsOf(shapeOf(value)), type.bits) / type.bits, type));
}

} // namespace heddle::sim::amdgpu
