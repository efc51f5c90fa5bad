// An image as the timing model reads it: the operations that a kernel can reach, in basic blocks.
#pragma once

#include "simulator/timing/Operation.h"

namespace heddle::sim::timing {

struct Image {
  /// Throws a located Error if the simulator refuses the PTX.
  explicit Image(const runtime::CodeImage &image);
  Image(const Image &) = delete;
  Image &operator=(const Image &) = delete;

  std::string text;
  Program program;
  /// For each function.
  std::vector<std::vector<Operation>> operations;
};

struct BasicBlock {
  uint32_t function = 0;
  /// Its operations.
  uint32_t begin = 0, end = 0;
  /// How many of them leave an event in a trace.
  uint32_t slots = 0;
  bool startsLoop = false;
  bool isInLoop = false;
};

/// A kernel and the functions that it may call. Operations and registers are numbered across them.
class Code {
public:
  static constexpr uint32_t none = UINT32_MAX;
  static constexpr uint32_t joinedBytes = 16;

  Code(const Image &image, const Kernel &kernel);

  uint32_t registerOf(uint32_t function, Register reg) const;

  /// The most columns of tensor memory that a block may hold.
  uint32_t tensorColumns() const;
  bool has(Kind kind) const;

  /// Whether an earlier operation does its work.
  bool isJoined(uint32_t id) const { return joinedWith[id] < id; }

  const Program &program;
  std::vector<const Operation *> operations;
  std::vector<BasicBlock> blocks;

  /// By operation. `slotOf` is its place among its basic block's events, or `none`.
  std::vector<uint32_t> blockOf, slotOf;
  /// `ptxas` joins loads of neighbouring words of shared memory. This is the first of those that
  /// make up 16 bytes with the operation, or else `none`.
  std::vector<uint32_t> joinedWith;
  /// Numbers the operations that may touch global memory.
  std::vector<uint32_t> walkOf;
  uint32_t walkCount = 0;
  std::vector<std::vector<uint32_t>> reads, writes;
  /// By register: the operations that write it, and those that read it.
  std::vector<std::vector<uint32_t>> writers, readers;

private:
  void addFunction(uint32_t index, const std::vector<Operation> &ops);
  void joinLoads(const BasicBlock &block);
  std::optional<uint64_t> constantIn(uint32_t function, Register reg) const;

  std::vector<uint32_t> firstRegister;
};

} // namespace heddle::sim::timing
