// What differs between chips' shared memories.
#pragma once

#include "compiler/layout/Shape.h"

namespace heddle {

/// The instructions that move a matrix between shared memory and a whole warp.
enum class MatrixMoves : uint8_t {
  None,
  /// Each lane names 16 bytes of a row, which several lanes then share.
  Rows,
  /// Each lane names four 16-bit elements of a row, and gets four of a column. They only read.
  Columns
};

/// Lanes that are served together conflict if they need different words of one bank. They are
/// neighbours, and as many as fill the banks once.
struct Banks {
  int bytes = 128;
  /// Unless this is empty, the numbers of the lanes whose 16-byte accesses go together differ by
  /// XORs of these.
  BitList wideLanes;
};

} // namespace heddle
