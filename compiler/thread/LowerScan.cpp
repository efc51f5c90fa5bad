// A scan in any layout.
//
// The bits of the axis, from the lowest, fall into levels: a run of register bits, a run of lane
// bits, and so on, and last all that is left from the first warp bit. Each level scans within its
// groups, hands their totals to the next, and gets back what comes before each group.
#include "compiler/thread/Combiner.h"
#include "compiler/thread/SharedTile.h"

namespace heddle::thread {

using namespace tile;

namespace {

/// The combination of everything before some element. It is empty if nothing ever comes before,
/// and otherwise counts only where `exists`, which is always if null.
struct Prefix {
  Tuple tuple;
  Value exists;
};
using Prefixes = std::map<Bits, Prefix>;

class Scanner {
public:
  Scanner(Lowering &lowering, ScanOp op)
      : l(lowering), b(lowering.b), op(op), combine(lowering, op.getCombiner()),
        layout(layoutOf(op.getSources()[0])),
        axis(shapeOf(op.getSources()[0]).field(op.getAxis())) {}

  void run() {
    Tuples tuples = combine.read(op.getSources());
    Bits level = registerLevel(axis);
    Prefixes outer = prefixesOf(scanRegisters(tuples, level), axis & ~level);
    for (auto &[element, tuple] : tuples)
      tuple = append(outer[element & ~level], tuple);
    for (OpResult result : op.getResults())
      l.define(result, [&](Bits element) { return tuples.at(element)[result.getResultNumber()]; });
  }

private:
  Bits registerLevel(Bits bits) const {
    Bits others = bits & ~layout.mask(Layout::Register);
    return bits & ((others & -others) - 1);
  }

  /// The values of a level's bits, in the order of the scan.
  SmallVector<Bits> stepsOf(Bits level) {
    SmallVector<Bits> steps = span(splitBits(level));
    if (op.getReverse())
      std::ranges::reverse(steps);
    return steps;
  }

  /// A sum has a neutral value, which saves a select for each element that the prefix joins.
  Prefix prefixIf(Value exists, const Tuple &tuple) {
    Block &body = op.getCombiner().front();
    Operation *only = &body.front();
    if (body.getOperations().size() != 2 || !isa<arith::AddFOp, arith::AddIOp>(only) ||
        !llvm::equal(only->getOperands(), body.getArguments()) || only->use_empty())
      return {tuple, exists};
    Type type = tuple[0].getType();
    Value neutral = type.isInteger() ? b.integer(type, 0) : b.constant(b.getFloatAttr(type, -0.0));
    return {combine.select(exists, tuple, {neutral})};
  }

  Tuple append(const Prefix &prefix, const Tuple &tuple) {
    return prefix.tuple.empty()
               ? tuple
               : combine.select(prefix.exists, combine(prefix.tuple, tuple), tuple);
  }

  Prefix append(const Prefix &outer, const Prefix &inner) {
    if (outer.tuple.empty() || inner.tuple.empty())
      return outer.tuple.empty() ? inner : outer;
    Value exists = outer.exists && inner.exists
                       ? arith::OrIOp::create(b, outer.exists, inner.exists)
                       : Value();
    return {combine.select(inner.exists, append(outer, inner.tuple), outer.tuple), exists};
  }

  /// Scans in place, and returns each group's total.
  Tuples scanRegisters(Tuples &tuples, Bits level) {
    Tuples totals;
    SmallVector<Bits> steps = stepsOf(level);
    for (Bits group : llvm::make_first_range(tuples))
      if (!(group & level)) {
        for (auto [before, step] : llvm::zip(steps, llvm::drop_begin(steps)))
          tuples.at(group | step) = combine(tuples.at(group | before), tuples.at(group | step));
        totals[group] = tuples.at(group | steps.back());
      }
    return totals;
  }

  /// What comes before each tuple, along the `bits` of the axis that are still to do.
  Prefixes prefixesOf(Tuples tuples, Bits bits) {
    Bits lowest = bits & -bits;
    if (lowest & layout.mask(Layout::Lane))
      return acrossLanes(std::move(tuples), bits);
    if (lowest & layout.mask(Layout::Warp))
      return acrossWarps(tuples, bits);
    if (!bits)
      return {};
    Bits level = registerLevel(bits);
    Prefixes outer = prefixesOf(scanRegisters(tuples, level), bits & ~level), prefixes;
    for (Bits group : llvm::make_first_range(tuples)) {
      if (group & level)
        continue;
      Prefix inner;
      for (Bits step : stepsOf(level)) {
        prefixes[group | step] = append(outer[group], inner);
        inner.tuple = tuples.at(group | step);
      }
    }
    return prefixes;
  }

  Prefixes acrossLanes(Tuples tuples, Bits bits) {
    ArrayRef<Bits> lanes = layout.bases(Layout::Lane);
    size_t first = llvm::find(lanes, bits & -bits) - lanes.begin(), end = first;
    for (; end < lanes.size() && bits && lanes[end] == (bits & -bits); ++end)
      bits &= bits - 1;
    int unit = 1 << first, field = (1 << end) - unit;
    Shuffle fromEarlier = op.getReverse() ? Shuffle::Down : Shuffle::Up;
    Value place = b.mask(b.threadId(), field);
    if (op.getReverse())
      place = b.flip(place, b.i32(field));
    auto shifted = [&](const Tuple &tuple, int distance) {
      return Prefix{combine.shuffle(fromEarlier, tuple, b.i32(distance)),
                    b.compare(arith::CmpIPredicate::uge, place, distance)};
    };

    Value last =
        b.add(b.mask(b.threadId(), (l.chip.warpSize - 1) & ~field), op.getReverse() ? 0 : field);
    Prefixes prefixes;
    for (auto &[element, tuple] : tuples) {
      for (int distance = unit; distance <= field; distance *= 2)
        tuple = append(shifted(tuple, distance), tuple);
      Prefix before = shifted(tuple, unit);
      prefixes[element] = prefixIf(before.exists, before.tuple);
      if (bits)
        tuple = combine.shuffle(Shuffle::Index, tuple, last);
    }
    Prefixes outer = prefixesOf(tuples, bits);
    for (auto &[element, prefix] : prefixes)
      prefix = append(outer[element], prefix);
    return prefixes;
  }

  /// Every thread reads all the totals of its rows, scans them, and picks its own prefixes.
  Prefixes acrossWarps(const Tuples &tuples, Bits bits) {
    Bits done = axis & ~bits, threadBits = bits & ~layout.mask(Layout::Register);
    Layout totals = layout.without(done), gathered = totals.gathering(compress(bits, ~done));
    for (auto [index, buffer] : llvm::enumerate(op.getScratch()))
      SharedTile(l, buffer, totals).store([&](Bits e) {
        return tuples.at(expand(e, ~done))[index];
      });
    l.barrier();
    Tuples all;
    for (Value buffer : op.getScratch()) {
      SharedTile tile(l, buffer, gathered);
      for (Bits element : span(gathered.bases(Layout::Register)))
        all[expand(element, ~done)].push_back(tile.load(element));
    }
    scanRegisters(all, bits);

    SmallVector<Bits> steps = stepsOf(bits);
    DenseMap<Bits, Bits> before{{steps[0], steps[0]}};
    for (auto [earlier, step] : llvm::zip(steps, llvm::drop_begin(steps)))
      before[step] = earlier;
    Prefixes prefixes;
    for (Bits element : llvm::make_first_range(tuples)) {
      Tuple tuple;
      for (size_t index = 0; index < op.getScratch().size(); ++index)
        tuple.push_back(b.selectByThread(layout, threadBits, [&](Bits own) {
          return all.at((element & ~bits) | before[(element & bits) | own])[index];
        }));
      Value exists = b.selectByThread(layout, threadBits, [&](Bits own) {
        return b.boolean(((element & bits) | own) != steps[0]);
      });
      prefixes[element] = prefixIf(matchPattern(exists, m_One()) ? Value() : exists, tuple);
    }
    return prefixes;
  }

  Lowering &l;
  ThreadBuilder &b;
  ScanOp op;
  Combiner combine;
  const Layout &layout;
  Bits axis;
};

} // namespace

void lowerScan(Lowering &l, ScanOp op) {
  bool spansWarps = op.getLocalBits() != shapeOf(op.getSources()[0]).field(op.getAxis());
  if (spansWarps && op.getScratch().size() != op.getSources().size())
    l.refuse(op, "spans several warps, so it needs a buffer for each source");
  else
    Scanner(l, op).run();
}

} // namespace heddle::thread
