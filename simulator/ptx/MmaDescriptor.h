// The instruction descriptor of `tcgen05.mma`, which gives its shape and types at run time.
#pragma once

#include "simulator/ptx/SharedMatrix.h"

namespace heddle::sim::ptx {

/// Those from `MxF8F6F4` on have block scales.
enum class MmaKind : uint8_t { F16, Tf32, F8F6F4, I8, MxF8F6F4, MxF4, MxF4NvF4 };

/// What the instruction's own text says.
struct MmaForm {
  MmaKind kind = MmaKind::F16;
  bool pairs = false;
  /// How many scales each row has; 0 for none.
  unsigned blocks = 0;
};

struct MmaDescriptor {
  enum Accumulator : uint8_t { F16, F32, S32 };

  struct Operand : OperandFormat {
    /// The byte of a word at which its scales start.
    unsigned scaleByte = 0;
  };

  /// These two fields are in the same place for every kind.
  static constexpr unsigned rowsOf(uint32_t bits) { return (bits >> 24 & 31) << 4; }
  static constexpr unsigned columnsOf(uint32_t bits) { return (bits >> 17 & 63) << 3; }

  /// Returns what is wrong with the bits; empty if nothing is.
  std::string decode(const MmaForm &form, uint32_t bits);

  unsigned m = 0, n = 0, k = 0;
  Operand a, b;
  Accumulator accumulator = F32;
  MatrixElement scale = MatrixElement::UE8M0;
  bool negates = false;
  bool saturates = false;
};

} // namespace heddle::sim::ptx
