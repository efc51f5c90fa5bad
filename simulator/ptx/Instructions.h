// The instruction set, a family to a file. Each entry reads one statement and emits its meaning.
#pragma once

#include "simulator/ptx/Decoder.h"

namespace heddle::sim::ptx {

/// By opcode: the word before the first dot.
using InstructionSet = NameMap<void (*)(Decoder &)>;

void addIntegerInstructions(InstructionSet &set);
void addBitInstructions(InstructionSet &set);
void addFloatInstructions(InstructionSet &set);
void addCompareInstructions(InstructionSet &set);
void addMoveInstructions(InstructionSet &set);
void addMemoryInstructions(InstructionSet &set);
void addControlInstructions(InstructionSet &set);
void addCollectiveInstructions(InstructionSet &set);
void addClusterInstructions(InstructionSet &set);
void addMatrixInstructions(InstructionSet &set);

// The families that have one entry.

void decodeConvert(Decoder &decoder);
void decodeAtomic(Decoder &decoder);
void decodeAsyncCopy(Decoder &decoder);
void decodeMbarrier(Decoder &decoder);
void decodeTensorMap(Decoder &decoder);
void decodeWarpgroup(Decoder &decoder);
void decodeTcgen05(Decoder &decoder);
void decodeLaunchControl(Decoder &decoder);

// What one family needs of another.

/// For the opcodes that integers and floats share.
void decodeFloatArithmetic(Decoder &decoder);

/// `cp.async.bulk`, once those words are taken.
void decodeTma(Decoder &decoder);

/// `barrier.cluster`, likewise.
void decodeClusterBarrier(Decoder &decoder);

/// A bit for each block that a lane's multicast reaches. Faults if the cluster lacks one.
LaneMask ranksOfMulticast(const Warp &warp, unsigned lane, Register mask);

/// Atomically combines the elements at `from` into those at `to`, in global memory. False if the
/// operation, such as "add", does not take that type.
bool reduceInto(std::string_view operation, const Type &type, std::byte *to,
                std::span<const std::byte> from);

using Combiner = std::function<uint32_t(uint32_t, uint32_t)>;
/// Takes the operation of a reduction of words, such as `.max`.
Combiner takeCombiner(Decoder &decoder, const Type &type);

/// A conversion with default rounding.
Action convertAction(const Type &to, Register destination, const Type &from, Register source);

/// Takes the hints about caches, which the simulator lacks, and their policy: the last operand.
void takeCacheHints(Decoder &decoder);

/// A function that the driver provides, such as `vprintf`. None for any other name or signature.
std::optional<Action> systemCall(std::string_view name, const Signature &site);

} // namespace heddle::sim::ptx
