#include "compiler/tensor/Passes.h"
#include "compiler/tensor/analysis/Nest.h"
#include "compiler/tensor/analysis/Uses.h"
#include "compiler/tensor/transforms/Motion.h"

namespace heddle::fused {
#define GEN_PASS_DEF_SHARELAUNCHES
#include "compiler/tensor/Passes.h.inc"

namespace {

/// A kernel takes as long to compile as its members together, and is less likely to recur.
constexpr size_t maxMembers = 4, maxDistance = 8;
/// A kernel that reads no more elements than this takes about as long as its launch.
constexpr int64_t fewElements = 1 << 17;

/// What maps must have in common to share a launch.
struct Likeness {
  /// A small map has no depth.
  Kind kind = Kind::Elementwise;
  int64_t depth = 0;
  /// Of a matmul.
  SetVector<Value> operands = {};

  bool matches(const Likeness &other) const {
    return kind == other.kind && depth == other.depth &&
           (!depth || llvm::any_of(operands, [&](Value x) { return other.operands.contains(x); }));
  }
};

std::optional<Likeness> likenessOf(MapOp map) {
  Nest nest(map);
  int64_t count = nest.countOf(nest.all).constant().value_or(0), depth = 1;
  for (Operation *reduction : nest.reductions)
    depth = std::max(depth, lengthOf(reduction).value_or(INT32_MAX));
  if (!count || count > INT32_MAX || depth >= INT32_MAX || map.getStrategy() ||
      tile::containsOp<scf::ForOp>(map) ||
      !llvm::all_of(inputsOf(map), [](Value input) { return countOf(input); }))
    return std::nullopt;
  bool streams = !nest.multiplies() && nest.kind != Kind::Sort && nest.kind != Kind::Scan;
  if (streams && (nest.columns ? std::max(count, depth) : count * depth) <= fewElements)
    return Likeness();

  // A matmul that fills the chip gains nothing, and would lose its persistent blocks.
  ReduceOp dot = onlyReduce(nest.reductions);
  int64_t rows = std::max<int64_t>(*nest.countOf(nest.rows).constant(), 1);
  int64_t multiprocessors = tile::chipOf(map).multiprocessors;
  if (!dot || !dotOperandsOf(dot) ||
      !(nest.kind == Kind::Matmul ? rows <= 64 && count / rows <= 128 * multiprocessors
                                  : streams && !nest.columns && count <= 128 * multiprocessors))
    return std::nullopt;
  return Likeness{nest.kind, depth, inputsOf(dot)};
}

void shareLaunches(Block *block) {
  DenseMap<Operation *, Likeness> likenesses;
  for (MapOp map : block->getOps<MapOp>())
    if (std::optional<Likeness> likeness = likenessOf(map))
      likenesses[map] = *likeness;

  SmallVector<SmallVector<Operation *>> groups;
  for (MapOp map : llvm::to_vector(block->getOps<MapOp>())) {
    if (!likenesses.contains(map))
      continue;
    Likeness own = likenesses[map];
    likenesses.erase(map);
    SmallVector<Operation *> &group = groups.emplace_back(1, map);
    size_t distance = 0;
    for (Operation *op = map->getNextNode();
         op && distance < maxDistance && group.size() < maxMembers; op = op->getNextNode()) {
      distance += isa<MapOp>(op);
      if (op->getNumRegions() && !isa<MapOp>(op))
        break;
      if (likenesses.contains(op) && own.matches(likenesses[op]) && bringTogether(group, op)) {
        group.push_back(op);
        likenesses.erase(op);
      }
    }
  }
  // A later group may have drawn a member of an earlier one away.
  for (ArrayRef<Operation *> group : groups)
    for (auto [before, member] : llvm::zip(group, group.drop_front()))
      cast<MapOp>(member).setJoins(member->getPrevNode() == before);
}

struct ShareLaunches : impl::ShareLaunchesBase<ShareLaunches> {
  void runOnOperation() override { llvm::for_each(hostBlocksOf(getOperation()), shareLaunches); }
};

} // namespace
} // namespace heddle::fused
