// What schedules share: loops that carry more, work for a later iteration, and dots left running.
#pragma once

#include "compiler/tile/analysis/Slice.h"

namespace heddle::tile {

/// Replaces the loop by one that also carries a value, unchanged until `passOn` says otherwise.
BlockArgument carry(scf::ForOp &loop, Value initial);
void passOn(BlockArgument carried, Value next);
/// Whether the loop has a first iteration.
Value runsAtAll(ImplicitLocOpBuilder &b, scf::ForOp loop);

/// Masks the whole of a load unless the condition holds.
LoadOp onlyIf(LoadOp load, Value condition);

/// Starts some of a loop's work `distance` iterations early.
class RunAhead {
public:
  /// Builds that work for one iteration, if it exists. The mapping has its values.
  using Start = function_ref<void(IRMapping &, Value exists)>;

  RunAhead(ImplicitLocOpBuilder &b, scf::ForOp &loop, Lookahead lookahead, int distance)
      : b(b), loop(loop), lookahead(std::move(lookahead)), distance(distance) {}

  /// Starts the first iterations before the loop, which is replaced.
  void prime(Start start);
  /// Starts one more, at the builder's place in the body.
  void advance(Start start);

private:
  Value steps(int count);
  Value hasIterations(Value iteration, int count);
  SmallVector<Value> issue(Value iteration, int ahead, ValueRange state, Value exists, Start start);

  ImplicitLocOpBuilder &b;
  scf::ForOp &loop;
  Lookahead lookahead;
  int distance;
  SmallVector<BlockArgument> carried;
};

/// Starts the loop's `tile.prefetch` loads an iteration early, but for those that give the address
/// of another early load. Returns whether it moved any, in which case the loop is a new one.
bool prefetchLoads(scf::ForOp &loop);

/// Whether a dot reads only buffers that outlive the iteration.
bool readsLastingBuffers(DotOp dot, scf::ForOp loop);

/// If each of the loop's warpgroup MMAs only adds to a carried tile, lets it run until the next
/// iteration's has started. The waits then end the body, and one more follows the loop.
bool keepDotsInFlight(scf::ForOp loop);

} // namespace heddle::tile
