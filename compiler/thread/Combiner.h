// What reductions and scans share: they work on one element of every source at once.
#pragma once

#include "compiler/thread/Lowering.h"

namespace heddle::thread {

using Tuple = Registers;
/// A thread's tuples, by the element that thread 0 has in their place.
using Tuples = std::map<Bits, Tuple>;

class Combiner {
public:
  Combiner(Lowering &lowering, Region &region) : l(lowering), body(region.front()) {}

  Tuples read(ValueRange sources) const {
    Tuples tuples;
    for (Bits element : span(tile::layoutOf(sources[0]).bases(Layout::Register)))
      for (Value source : sources)
        tuples[element].push_back(l.element(source, element));
    return tuples;
  }

  Tuple operator()(Tuple earlier, const Tuple &later) const {
    earlier.append(later);
    return l.lowerBlock(body, earlier);
  }

  Tuple select(Value condition, Tuple yes, const Tuple &no) const {
    for (auto [value, otherwise] : llvm::zip(yes, no))
      value = l.b.select(condition, value, otherwise);
    return yes;
  }

  Tuple shuffle(Shuffle kind, Tuple tuple, Value lane) const {
    for (Value &value : tuple)
      value = l.shuffle(kind, value, lane);
    return tuple;
  }

private:
  Lowering &l;
  Block &body;
};

} // namespace heddle::thread
