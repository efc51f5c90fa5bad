// The families of operations, one to a file. An instruction goes by its opcode and predicate, as in
// "icmp slt", and an intrinsic by its name without "llvm." and its types, as in "amdgcn.readlane".
#pragma once

#include "simulator/Floats.h"
#include "simulator/amdgpu/Emitter.h"

namespace heddle::sim::amdgpu {

/// LLVM's verifier has passed it, so its operands are as LLVM defines them.
struct Operation {
  std::vector<Value> operands;
  Shape result;

  /// An operand that is one scalar.
  const Part &operator[](size_t index) const { return operands[index][0]; }
  /// An operand that LLVM requires to be a constant.
  uint64_t immediate(size_t index) const { return (*this)[index].known.value(); }
  /// The parts of all the operands, in order.
  Value flat() const;
};

/// Emits an operation, and returns its result.
using Handler = std::function<Value(Emitter &, const Operation &)>;

struct Definition {
  Handler handler;
  Chips chips = anyChip;
};

using OperationSet = std::map<std::string, Definition, std::less<>>;

void addIntegerOperations(OperationSet &set);
void addFloatOperations(OperationSet &set);
void addConversions(OperationSet &set);
void addLaneOperations(OperationSet &set);
void addBufferOperations(OperationSet &set);
void addDirectLoads(OperationSet &set);
void addMatrixOperations(OperationSet &set);
void addWaveOperations(OperationSet &set);
/// These go by their whole names.
void addHostCalls(OperationSet &set);

const OperationSet &allOperations();

/// Inline assembly, of which only barriers, waits, hints and reads of the real time or the compute
/// unit's number are known. Returns what such a read writes to `$0`.
Value emitAssembly(Emitter &emitter, std::string_view text);

/// Emits an operation on scalars by its name.
Part apply(Emitter &emitter, std::string_view name, Scalar result, const Value &operands);

/// Applies `scalar` to each element of vectors. An operand that is no vector serves them all.
Handler elementwise(std::function<Part(Emitter &, Scalar result, const Value &operands)> scalar);

/// For an operation without a result.
Handler effect(std::function<void(Emitter &, const Operation &)> emit);

/// Waits until at most `count` of the wave's direct loads are outstanding. The hardware also counts
/// its other accesses to global memory, but the back end is free to move, merge and drop those, so
/// a program that counts on them is not safe.
void emitLoadWait(Emitter &emitter, uint64_t count);

FloatFormat formatOf(Scalar type);

/// Changes a float's format, rounding to the nearest. It counts as no instruction.
Part convertFloat(Emitter &emitter, const Part &from, Scalar to);

/// Lets a parameter pack be as long as an index sequence.
template <typename T, size_t>
using Each = T;

} // namespace heddle::sim::amdgpu
