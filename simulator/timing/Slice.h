// The part of a kernel that decides its branches and its addresses. The rest need not run.
#pragma once

#include "simulator/timing/Code.h"

namespace heddle::sim::timing {

class Recorder;

class Slice {
public:
  explicit Slice(const Code &code);

  /// Adds an operation, and those that compute its operands. Which stores are needed shows
  /// only at run time, so a `Recorder` asks for them.
  void add(uint32_t operation);
  bool readsSharedMemory() const { return readsShared; }
  /// Whether a block's course may depend on other blocks, and does so again and again.
  bool listensToOtherBlocks() const { return listens; }
  bool drawsWorkInLoop() const { return drawsWork; }

  /// A program that runs the slice and shows every operation to the recorder.
  Program build(Recorder &recorder) const;

private:
  void need(uint32_t reg);
  void needOperandsOfEvent(uint32_t operation);
  void addAll(bool (*matches)(const Operation &));
  void addCompanions(uint32_t operation);
  void close();
  uint32_t effortOf(const BasicBlock &block) const;
  Function buildFunction(uint32_t index, Recorder &recorder) const;

  const Code &code;
  std::vector<bool> runs, needed;
  std::vector<uint32_t> worklist;
  std::vector<bool (*)(const Operation &)> addedFamilies;
  bool readsShared = false, listens = false, drawsWork = false;
};

} // namespace heddle::sim::timing
