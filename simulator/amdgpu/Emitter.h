// Writes one function of the machine. It and the instruction families use none of LLVM's classes.
//
// A value is a list of scalars, each in a register of its own that is assigned once:
//
//   <4 x half>           four parts of 16 bits
//   { i32, i1 }          two parts
//   ptr addrspace(8)     two parts of 64 bits, as is an i128
//
// So taking a vector apart, or putting one together, only rearranges a list and costs nothing at
// run time. The spare bits of a register are zero.
#pragma once

#include "simulator/Lanewise.h"
#include "simulator/amdgpu/Chip.h"

#include <span>

namespace heddle::sim::amdgpu {

struct Scalar {
  enum Kind : uint8_t { Integer, Float, Bfloat };
  uint8_t bits = 32;
  Kind kind = Integer;

  bool operator==(const Scalar &) const = default;
  bool isWide() const { return bits > 32; }
  uint64_t mask() const { return UINT64_MAX >> (64 - bits); }
};

constexpr Scalar i1{1}, i8{8}, i16{16}, i32{32}, i64{64};
constexpr Scalar f16{16, Scalar::Float}, f32{32, Scalar::Float}, f64{64, Scalar::Float};

struct Part {
  Scalar type;
  Register reg;
  /// Its bits, if it is a constant.
  std::optional<uint64_t> known;

  uint64_t read(const Warp &warp, unsigned lane) const {
    return warp.read(reg, type.isWide(), lane);
  }
  void write(const Warp &warp, unsigned lane, uint64_t value) const {
    warp.write(reg, type.isWide(), lane, value & type.mask());
  }
};

using Value = std::vector<Part>;
using Shape = std::vector<Scalar>;

Shape shapeOf(std::span<const Part> value);
unsigned bitsOf(std::span<const Scalar> shape);
std::vector<Register> registersOf(std::span<const Part> value);

class Emitter {
public:
  Emitter(const Program &program, const Chip &chip, Function &function)
      : program(program), chip(chip), function(function) {}

  Part fresh(Scalar type);
  Value fresh(std::span<const Scalar> shape);
  Part constant(Scalar type, uint64_t bits);
  /// Set for each lane when the function is entered.
  Part preset(Scalar type, LaneValue compute);
  /// Returns its address in each lane's local memory.
  Part reserveLocal(uint64_t bytes, uint64_t alignment);

  Instruction &emit(Action action, Operands operands = {});
  Instruction &last() const { return function.code.back(); }

  /// An instruction that applies `op` in each lane: see Lanewise.h.
  template <typename Op, std::same_as<Part>... Parts>
  Part compute(Scalar type, Op op, const Parts &...parts) {
    Part result = fresh(type);
    emit(lanewise(op, result.reg, parts.reg...), {{parts.reg...}, {result.reg}});
    return result;
  }
  /// The same for a step that is no instruction on a GPU, and is not counted.
  template <typename Op, std::same_as<Part>... Parts>
  Part assist(Scalar type, Op op, const Parts &...parts) {
    Part result = compute(type, op, parts...);
    last().counted = false;
    return result;
  }

  void move(const Part &to, const Part &from) {
    emit(copyAction(to.type.isWide(), to.reg, from.reg), {{from.reg}, {to.reg}, {}, Flow::Moves})
        .counted = false;
  }
  /// Truncates, or extends with zeros.
  Part resize(const Part &part, Scalar type) { return regroup({&part, 1}, {&type, 1})[0]; }
  /// The same bits, cut into other parts. Bits past the end of `value` are zero.
  Value regroup(std::span<const Part> value, std::span<const Scalar> shape);
  /// The same, into as many of one type as it takes.
  Value regroup(std::span<const Part> value, Scalar type);

  [[noreturn]] void refuse(std::string_view message) const {
    program.fail(origin, message, runtime::Status::Refused);
  }

  const Program &program;
  const Chip &chip;
  Function &function;
  /// Where the instruction that is being translated came from.
  Origin origin;
  /// Whether f32 arithmetic takes subnormals for zero.
  bool flushes = false;
  /// The mode in which f16 and 8-bit floats overflow to their largest number, if this is a kernel
  /// that can set it.
  std::optional<Part> saturates;
  /// Whether direct loads are grouped by marks, and not counted one by one.
  bool usesMarks = false;

private:
  std::map<std::pair<bool, uint64_t>, Register> constants;
};

} // namespace heddle::sim::amdgpu
