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

namespace heddle::runtime {

/// Raised whenever the encoding or the meaning of a step changes. Each version so far only adds
/// steps.
constexpr uint32_t bundleVersion = 3;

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

/// What the caller asked for beside the arguments, and what the device has.
struct ReadGeometry {
  enum Field : uint8_t {
    GridX,
    GridY,
    GridZ,
    BlockX,
    BlockY,
    BlockZ,
    SharedBytes,
    Multiprocessors
  };
  Field field = GridX;
};

/// Wrapping, and signed unless the name says otherwise. A comparison yields 0 or 1.
struct Arithmetic {
  enum Operator : uint8_t {
    Add,
    Multiply,
    Remainder,
    Equal,
    Less,
    Or,
    Subtract,
    Divide,
    DivideUp,
    DivideDown,
    DivideUnsigned,
    RemainderUnsigned,
    LessUnsigned,
    And,
    Xor,
    ShiftLeft,
    ShiftRight,
    ShiftRightUnsigned,
  };
  Operator op = Add;
  Value lhs = 0;
  Value rhs = 0;
  /// The result is cut to this width. Its sign is then extended, unless one bit is all it has.
  uint8_t bits = 64;
};

/// Ends the call if `condition` is zero. The message is `text[0] values[0] text[1] ...`.
struct Require {
  Value condition = 0;
  Status::Code code = Status::Fault;
  std::vector<std::string> text;
  /// A `ReadRank` step is shown as its parameter's shape, if its position here is in `shapes`.
  std::vector<Value> values;
  std::vector<uint32_t> shapes;
};

/// Does nothing if the grid is empty.
struct LaunchKernel {
  /// The low `bytes` bytes of a value, or the 128 of an `EncodeTensorMap`.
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

struct Select {
  Value condition = 0;
  Value ifTrue = 0;
  Value ifFalse = 0;
};

/// Goes on at `target` if `unless` is zero.
struct Jump {
  uint32_t target = 0;
  Value unless = 0;
};

/// Overwrites what a `Constant` yielded. This is how a branch has results, and a loop carries
/// values.
struct Assign {
  Value variable = 0;
  Value value = 0;
};

struct ReadRank {
  uint32_t parameter = 0;
};

/// A `ReadExtent` of a computed dimension. It is 1 if the argument lacks that dimension.
struct ReadExtentAt {
  uint32_t parameter = 0;
  Value dimension = 0;
};

/// The block size or the shared bytes of a deferred image's kernel, which it compiles if need be.
struct ReadKernel {
  uint32_t image = 0;
  ReadGeometry::Field field = ReadGeometry::BlockX;
};

/// The address of one of the target's constants.
struct FindConstant {
  uint32_t constant = 0;
};

/// Yields zero if it is asked for no bytes.
struct Allocate {
  Value bytes = 0;
};

struct Release {
  Value address = 0;
};

struct AddExtent {
  uint32_t result = 0;
  Value extent = 0;
};

/// Yields the address of a result whose extents have all been added.
struct PlaceResult {
  uint32_t result = 0;
  uint32_t elementBytes = 0;
  /// The donated parameter whose memory it takes, or -1.
  int32_t over = -1;
};

struct Copy {
  Value to = 0;
  Value from = 0;
  Value bytes = 0;
};

struct Clear {
  Value address = 0;
  Value bytes = 0;
};

/// Waits for the stream, and yields up to 8 bytes of the device's memory.
struct ReadMemory {
  Value address = 0;
  uint32_t bytes = 0;
};

/// The fields are those of `TensorView`, but the strides start with dimension 1.
struct EncodeTensorMap {
  Value address = 0;
  std::vector<Value> extents;
  std::vector<Value> strides;
  std::vector<uint32_t> box;
  uint32_t elementBytes = 0;
  uint32_t swizzleBytes = 0;
};

/// Yields 1 if the call says which allocations two arrays lie in, and those share no byte.
struct AreApart {
  uint32_t first = 0;
  uint32_t second = 0;
};

/// Tells the caller, if it collects notes, why the call takes a slower variant. The text is whole
/// lines.
struct Note {
  Value unless = 0;
  std::string text;
};

/// Has the caller do something that only it can, such as a collective, in the stream's order.
struct CallHost {
  /// Its meaning is the caller's.
  uint32_t number = 0;
  /// The arrays that it reads, and then those that it writes.
  std::vector<Value> addresses;
};

} // namespace step

/// A step's position in this list is its code in a bundle, so new kinds go at the end.
using Step =
    std::variant<step::Constant, step::ReadArgument, step::ReadExtent, step::ReadGeometry,
                 step::Arithmetic, step::Require, step::LaunchKernel, step::Select, step::Jump,
                 step::Assign, step::ReadRank, step::ReadExtentAt, step::ReadKernel,
                 step::FindConstant, step::Allocate, step::Release, step::AddExtent,
                 step::PlaceResult, step::Copy, step::Clear, step::ReadMemory,
                 step::EncodeTensorMap, step::AreApart, step::Note, step::CallHost>;

/// One parameter or result of a function, as its source declares it.
struct Parameter {
  enum Kind : uint8_t {
    Scalar,
    /// An address alone.
    Pointer,
    /// An address with the extents of `shape`.
    ShapedArray,
    /// PTX does not tell a pointer from a 64-bit integer.
    ScalarOrPointer,
    /// An address with any number of extents.
    UnrankedArray,
  };
  Kind kind = Scalar;
  /// The scalar's or the elements' type as MLIR spells it, "b32" and the like for plain bits, or
  /// empty for a pointer to anything.
  std::string type;
  /// An extent of -1 is known only at the call.
  std::vector<int64_t> shape;
  /// "file:line:col".
  std::string location;
  /// Empty if the source gives none.
  std::string name;

  bool hasShape() const { return kind == ShapedArray || kind == UnrankedArray; }
};

struct Function {
  std::string name;
  std::string location;
  std::vector<Parameter> parameters;
  std::vector<Step> plan;
  std::vector<Parameter> results;
  /// A kernel, as opposed to a tensor program.
  bool takesGrid = true;
  /// If not zero, the only block size that a caller may ask for.
  std::array<uint32_t, 3> block = {};

  /// The plan's steps of one kind, in order.
  template <typename Kind>
  std::vector<const Kind *> stepsOf() const {
    std::vector<const Kind *> found;
    for (const Step &step : plan)
      if (const auto *each = std::get_if<Kind>(&step))
        found.push_back(each);
    return found;
  }
};

/// A `CodeImage` that owns its bytes.
struct Image {
  std::string name;
  std::string text;
  std::string binary;
  /// It holds no code yet, and `name` is that of the one kernel which it will hold.
  bool deferred = false;
};

/// Plans differ between targets as much as code does, so each target has its own.
struct TargetCode {
  std::string target;
  std::vector<Image> images;
  std::vector<Function> functions;
  /// Read-only data for the device.
  std::vector<std::string> constants;
  /// What the compiler needs in order to make the deferred images. The runtime does not read it.
  std::string recipe;
};

struct Bundle {
  std::vector<TargetCode> targets;
};

/// The encoding is "HEDDLE\0\0", the version in four little-endian bytes, then the bundle in CBOR.
std::string encode(const Bundle &bundle);
Status decode(std::string_view bytes, Bundle &bundle);

} // namespace heddle::runtime
