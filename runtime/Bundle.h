// The compiler's one artifact: code images, and the plans that say how to launch them.
//
// A plan is a list of steps that the runtime takes in order. Each step yields one 64-bit integer,
// which later steps name by the step's index. This plan checks that `n` is a multiple of 16, and
// launches `scale(x, n)` on the caller's grid:
//
//   0 ReadArgument 0        4 Constant 0            8 ReadGeometry GridY
//   1 ReadArgument 1        5 Equal 3, 4            9 ReadGeometry GridZ
//   2 Constant 16           6 Require 5             ...
//   3 Remainder 1, 2        7 ReadGeometry GridX    LaunchKernel "scale", grid 7 8 9, with 0 and 1
#pragma once

#include "runtime/Device.h"

#include <variant>
#include <vector>

namespace heddle::runtime {

/// Raised whenever the encoding or the meaning of a step changes.
constexpr uint32_t bundleVersion = 1;

namespace step {

/// The index of an earlier step.
using Value = uint32_t;

struct Constant {
  int64_t value = 0;
};

/// A scalar's bits, or an array's address.
struct ReadArgument {
  uint32_t parameter = 0;
};

struct ReadExtent {
  uint32_t parameter = 0;
  uint32_t dimension = 0;
};

/// What the caller asked for beside the arguments.
struct ReadGeometry {
  enum Field : uint8_t { GridX, GridY, GridZ, BlockX, BlockY, BlockZ, SharedBytes };
  Field field = GridX;
};

/// Signed, and wrapping. A comparison yields 0 or 1.
struct Arithmetic {
  enum Operator : uint8_t { Add, Multiply, Remainder, Equal, Less, Or };
  Operator op = Add;
  Value lhs = 0;
  Value rhs = 0;
};

/// Ends the call if `condition` is zero. The message is `text[0] values[0] text[1] ...`.
struct Require {
  Value condition = 0;
  Status::Code code = Status::Fault;
  std::vector<std::string> text;
  std::vector<Value> values;
};

/// Does nothing if the grid is empty.
struct LaunchKernel {
  /// The low `bytes` bytes of a value.
  struct Operand {
    Value value = 0;
    uint32_t bytes = 0;
  };
  uint32_t image = 0;
  std::string symbol;
  std::array<Value, 3> grid = {};
  std::array<Value, 3> block = {};
  Value sharedBytes = 0;
  std::vector<Operand> operands;
};

} // namespace step

/// A step's position in this list is its code in a bundle, so new kinds go at the end.
using Step = std::variant<step::Constant, step::ReadArgument, step::ReadExtent, step::ReadGeometry,
                          step::Arithmetic, step::Require, step::LaunchKernel>;

/// One parameter of a function, as its source declares it.
struct Parameter {
  enum Kind : uint8_t {
    Scalar,
    /// An address alone.
    Pointer,
    /// An address with the extents of `shape`.
    ShapedArray,
    /// PTX does not tell a pointer from a 64-bit integer.
    ScalarOrPointer,
  };
  Kind kind = Scalar;
  /// The scalar's or the elements' type as MLIR spells it, "b32" and the like for plain bits, or
  /// empty for a pointer to anything.
  std::string type;
  /// An extent of -1 is known only at the call.
  std::vector<int64_t> shape;
  /// "file:line:col".
  std::string location;
};

struct Function {
  std::string name;
  std::string location;
  std::vector<Parameter> parameters;
  std::vector<Step> plan;
};

/// A `CodeImage` that owns its bytes.
struct Image {
  std::string name;
  std::string text;
  std::string binary;
};

/// Plans differ between targets as much as code does, so each target has its own.
struct TargetCode {
  std::string target;
  std::vector<Image> images;
  std::vector<Function> functions;
};

struct Bundle {
  std::vector<TargetCode> targets;
};

/// The encoding is "HEDDLE\0\0", the version in four little-endian bytes, then the bundle in CBOR.
std::string encode(const Bundle &bundle);
Status decode(std::string_view bytes, Bundle &bundle);

} // namespace heddle::runtime
