#include "compiler/tile/tensor_memory/Slots.h"

#include "llvm/ADT/EquivalenceClasses.h"

namespace heddle::tile {

namespace {

/// Follows each dot's result into the dots that add to it, and through control flow.
SmallVector<Accumulator> findAccumulators(ArrayRef<DotOp> dots, bool carries) {
  llvm::EquivalenceClasses<Value> classes;
  Worklist values;
  for (DotOp dot : dots)
    values.insert(dot);
  SmallVector<Tie> ties;
  while (Value value = values.next()) {
    classes.insert(value);
    if (!carries)
      continue;
    auto reaches = [&](Value next) {
      classes.unionSets(value, next);
      return values.insert(next);
    };
    for (OpOperand &use : value.getUses()) {
      Operation *user = use.getOwner();
      auto dot = dyn_cast<DotOp>(user);
      if (isa<DotWaitOp>(user) || (usesTensorMemory(dot) && &use == &dot.getCMutable()))
        reaches(user->getResult(0));
      if (std::optional<Tie> tie = tieFedBy(use); tie && llvm::count_if(tie->values, reaches))
        ties.push_back(*tie);
    }
  }

  llvm::MapVector<Value, Accumulator> found;
  for (DotOp dot : dots)
    found[classes.getLeaderValue(dot)].dots.push_back(dot);
  // The columns can take only one tile past each branch.
  DenseSet<std::pair<Value, Operation *>> taken;
  for (const Tie &tie : ties)
    if (Value leader = classes.getLeaderValue(tie.values[0]);
        taken.insert({leader, tie.sources[0]->getOwner()}).second)
      found[leader].ties.push_back(tie);
  return llvm::to_vector(llvm::make_second_range(found));
}

/// Gives each tenant the first slot that is free for all of its life.
class Packer {
public:
  Packer(func::FuncOp kernel, Packing packing) : packing(packing) {
    int count = 0;
    kernel->walk([&](Operation *op, const WalkStage &stage) {
      ranges.try_emplace(op, count, count).first->second.second = count;
      ++count;
    });
  }

  SmallVector<Slot, 2> pack(ArrayRef<Accumulator> tenants, function_ref<BufferType(DotOp)> typeOf) {
    SmallVector<Slot, 2> slots;
    for (const Accumulator &tenant : tenants) {
      auto *slot = llvm::find_if(slots, [&, life = lifeOf(tenant)](const Slot &each) {
        return llvm::all_of(each.tenants, [&](const Accumulator &other) {
          return life.second < lifeOf(other).first || lifeOf(other).second < life.first;
        });
      });
      if (slot == slots.end())
        slot = &slots.emplace_back();
      slot->tenants.push_back(tenant);
      slot->columns = std::max(slot->columns, columnsOf(typeOf(tenant.dots[0])));
    }
    return slots;
  }

private:
  using Range = std::pair<int, int>;

  Range lifeOf(const Accumulator &tenant) const {
    Range life{INT_MAX, 0};
    auto cover = [&](Operation *op) {
      auto [first, last] = ranges.at(op);
      life = {std::min(life.first, first), std::max(life.second, last)};
    };
    for (DotOp dot : tenant.dots) {
      Operation *loop = loopAround(dot);
      cover(loop && packing == Packing::Apart ? loop : dot);
    }
    for (const Tie &tie : tenant.ties)
      cover(definerOf(tie.values[0]));
    return life;
  }

  Packing packing;
  DenseMap<Operation *, Range> ranges;
};

} // namespace

BufferType tensorScalesFor(Value scales) {
  return BufferType::get(tileOf(scales), tensorScalesLayout(shapeOf(scales)));
}

Slots::Slots(func::FuncOp kernel, Packing packing) {
  SmallVector<DotOp> dots;
  SmallVector<Accumulator> computed;
  kernel.walk([&](DotOp dot) {
    if (!usesTensorMemory(dot))
      return;
    dots.push_back(dot);
    if (!isa<BufferType>(dot.getA().getType()))
      computed.push_back({{dot}});
    for (Value scales : dot.getScales())
      scaleColumns += scaleStages * columnsOf(tensorScalesFor(scales));
  });
  Packer packer(kernel, packing);
  accumulators = packer.pack(findAccumulators(dots, packing != Packing::Alone), [](DotOp dot) {
    return tensorBufferFor(dot.getType(), /*packed=*/false);
  });
  operands = packer.pack(
      computed, [](DotOp dot) { return tensorBufferFor(tileOf(dot.getA()), /*packed=*/true); });
}

int Slots::columns() const {
  int total = scaleColumns;
  for (const Slot &slot : llvm::concat<const Slot>(accumulators, operands))
    total += slot.columns;
  return total;
}

} // namespace heddle::tile
