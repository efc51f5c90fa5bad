// A thread block sorts a short row, or a run of a long one, and further launches merge the runs.
//
// Most orders compare one key of at most 32 bits. Such a key and its element's place are then one
// integer of 64 bits. Those are all different, so their order is stable, and only they are moved.
#include "compiler/frontend/arrays/Algorithms.h"

namespace heddle::frontend {

namespace {

/// The longest run that a thread block sorts: of integers, and of anything else.
constexpr int64_t longestRun = 4096, longestGeneralRun = 1024;

/// The function of an element that an order compares, if it has that form.
class Key {
public:
  Key(ProgramBuilder &b, TypeRange types, Less less) : b(b) {
    region = b.pairRegion(types, [&](Index x, Index y) { return Scalars{less(x, y), less(y, x)}; });
    Block &block = region->front();
    Operation *one = block.back().getOperand(0).getDefiningOp();
    Operation *other = block.back().getOperand(1).getDefiningOp();
    if (!isa_and_nonnull<arith::CmpIOp, arith::CmpFOp>(one) || !other ||
        one->getName() != other->getName() || one->getOperand(0) != other->getOperand(1) ||
        one->getOperand(1) != other->getOperand(0) || Scalar(&b, one->getOperand(0)).width() > 32)
      return;
    StringRef relation = isa<arith::CmpIOp>(one)
                             ? stringifyEnum(cast<arith::CmpIOp>(one).getPredicate())
                             : stringifyEnum(cast<arith::CmpFOp>(one).getPredicate());
    falls = relation.ends_with("gt");
    isUnsigned = isa<arith::CmpIOp>(one) && relation.starts_with("u");
    if ((falls || relation.ends_with("lt")) &&
        collect(one->getOperand(0), block.getNumArguments() / 2))
      value = one->getOperand(0);
  }

  explicit operator bool() const { return bool(value); }

  /// As an i32 that rises with the order.
  Scalar of(Index element) const {
    IRMapping mapping;
    mapping.map(region->getArguments(), valuesOf(element));
    for (Operation *op : ops)
      mapping.map(op->getResult(0), b.simplify(b.clone(*op, mapping)));
    Scalar key(&b, mapping.lookup(value), isUnsigned);
    if (key.isFloat())
      key = totalOrder(key.eq(0).select(0, key));
    key = isUnsigned && key.width() == 32 ? (key ^ INT32_MIN).to(b.getI32Type())
                                          : key.to(b.getI32Type());
    return falls ? ~key : key;
  }

private:
  bool collect(Value part, size_t arguments) {
    Operation *op = part.getDefiningOp();
    if (!op)
      return cast<BlockArgument>(part).getArgNumber() < arguments;
    if (op->getParentRegion() != region.get() || ops.contains(op))
      return true;
    return !op->getNumRegions() && op->getNumResults() == 1 &&
           llvm::all_of(op->getOperands(), [&](Value x) { return collect(x, arguments); }) &&
           ops.insert(op);
  }

  ProgramBuilder &b;
  std::unique_ptr<Region> region;
  SetVector<Operation *> ops;
  Value value;
  bool falls = false, isUnsigned = false;
};

/// Sorts integers along their last dimension.
class IntegerSort {
public:
  /// It must give distinct integers for the places up to the end of the last run, too.
  using Element = std::function<Scalar(Index row, Scalar place)>;
  IntegerSort(ProgramBuilder &b, Index rows) : b(b), rows(rows) {}

  /// At least the `wanted` least of each row.
  Array run(int64_t length, int64_t wanted, const Element &element) {
    auto kept = int64_t(llvm::PowerOf2Ceil(std::max<int64_t>(wanted, 2)));
    if (length <= longestRun) {
      Scalar padded = b.index(int64_t(llvm::PowerOf2Ceil(length)));
      Array whole =
          b.map(joined(rows, padded), [&](Index i) { return element(i.drop_back(), i.back()); });
      return b.sort(whole, std::max<int64_t>(wanted, 2), nullptr)[0];
    }
    if (4 * kept > longestRun)
      return merge(runsOf(length, longestRun, longestRun, element));
    // Each run puts forward its least. Shorter runs share the work among more thread blocks.
    int64_t run = 8 * kept > longestRun ? longestRun : longestRun / 2;
    Array least = runsOf(length, run, kept, element);
    return this->run(*least.shape().back().constant(), wanted, [&](Index row, Scalar place) {
      return least.readOr(joined(row, place), INT64_MAX);
    });
  }

private:
  /// The first of each sorted run, end to end.
  Array runsOf(int64_t length, int64_t run, int64_t kept, const Element &element) {
    int64_t count = llvm::divideCeilSigned(length, run);
    Array runs = b.map(joined(rows, b.indices({count, run})), [&](Index i) {
      return element(i.drop_back(2), i.drop_back().back() * run + i.back());
    });
    return b.reshape(b.sort(runs, kept, nullptr)[0], joined(rows, b.index(count * kept)));
  }

  /// An element's place among several runs is the number of lesser ones in each.
  Array merge(Array keys) {
    constexpr int64_t mostWays = 8;
    Scalars shape = keys.shape();
    int64_t length = *shape.back().constant();
    for (int64_t run = longestRun; run < length; run *= mostWays) {
      int64_t ways = std::min(mostWays, llvm::divideCeilSigned(length, run));
      Array places = b.map(shape, [&](Index i) {
        Scalar own = keys(i), start = i.back() / (run * mostWays) * (run * mostWays);
        Scalars none(ways, b.constant(b.getI32Type(), 0));
        Scalars counts =
            b.loop(b.index(std::bit_width(uint64_t(run))), none, [&](Scalar turn, Index found) {
              Scalar step = (b.index(run / 2) >> turn).max(1).to(b.getI32Type());
              Scalars next;
              for (auto [way, count] : llvm::enumerate(found)) {
                Scalar last = start + int64_t(way) * run + (count + step - 1).to(b.getIndexType());
                Scalar other = keys.readOr(joined(i.drop_back(), last), INT64_MAX);
                next.push_back((other < own).select(count + step, count));
              }
              return next;
            });
        for (Scalar count : counts)
          start = start + count.to(b.getIndexType());
        return b.linearize(joined(i.drop_back(), start), shape);
      });
      keys = b.scatter(b.empty(shape, keys.element()), places, keys);
    }
    return keys;
  }

  ProgramBuilder &b;
  Scalars rows;
};

Arrays sortByKey(ArrayRef<Array> sources, int64_t dim, const Key &key, int64_t wanted) {
  ProgramBuilder &b = *sources[0].builder;
  Scalars shape = sources[0].shape();
  SmallVector<int64_t> others = otherDims(std::ssize(shape), dim);
  auto element = [&](Index row, Scalar place) {
    Scalars at = inserted(row, dim, place);
    Scalar own = (place < shape[dim]).select(key.of(readAllOrZero(sources, at)), INT32_MAX);
    return own.to(b.getI64Type()) << 32 | place.to(b.getI64Type());
  };
  Array sorted = IntegerSort(b, pick(shape, others)).run(*shape[dim].constant(), wanted, element);
  return b.generate(with(shape, dim, b.index(wanted)), [&](Index i) {
    Scalar place = sorted(joined(pick(i, others), i[dim])) & INT32_MAX;
    return readAll(sources, with(i, dim, place.to(b.getIndexType()).min(shape[dim] - 1)));
  });
}

/// Sorts each run of a row. An element has its place in the run, or one beyond that if it is
/// padding.
Arrays sortRuns(ArrayRef<Array> sources, int64_t dim, Less less, int64_t run) {
  ProgramBuilder &b = *sources[0].builder;
  Scalars shape = sources[0].shape();
  bool isOneRun = (shape[dim] <= run).is(1);
  Scalars runs = joined(with(shape, dim, shape[dim].ceilDiv(run)), b.index(run));
  Arrays elements = b.generate(runs, [&](Index i) {
    Scalar place = i[dim] * run + i.back();
    Scalar number = (place < shape[dim]).select(i.back(), i.back() + run).to(b.getI32Type());
    return joined(readAllOrZero(sources, with(i.drop_back(), dim, place)), number);
  });
  Arrays sorted = b.sort(elements, isOneRun ? *shape[dim].constant() : run, [&](Index x, Index y) {
    Scalar isEarlier = x.back() < y.back();
    Scalar inverts = less(isEarlier.selectEach(y.drop_back(), x.drop_back()),
                          isEarlier.selectEach(x.drop_back(), y.drop_back()));
    return (inverts & (x.back().max(y.back()) < run)) ^ isEarlier;
  });
  return b.generate(shape, [&](Index i) {
    return readAll(ArrayRef(sorted).drop_back(),
                   isOneRun ? joined(with(i, dim, b.index(0)), i[dim])
                            : joined(with(i, dim, i[dim] / run), i[dim] % run));
  });
}

/// Merges pairs of sorted runs. Each place searches for how many of the elements before it come
/// from the left run, and so takes some element whatever the comparator does.
Arrays mergePairs(ArrayRef<Array> runs, int64_t dim, Less less, Scalar span, Scalar number) {
  ProgramBuilder &b = *runs[0].builder;
  Scalars shape = runs[0].shape();
  Scalar length = shape[dim];
  Scalar steps = number + 1, pair = span * 2;
  return b.generate(shape, [&](Index i) {
    auto at = [&](Scalar place) { return readAllOrZero(runs, with(i, dim, place)); };
    Scalar before = i[dim] & (pair - 1), left = i[dim] - before;
    Scalar right = (left + span).min(length), end = (left + pair).min(length);
    Scalars range{(before - (end - right)).max(0), before.min(right - left)};
    range = b.loop(steps, range, [&](Scalar, Index r) {
      Scalar middle = (r[0] + r[1]) >> 1;
      Scalar tooMany = less(at(right + before - 1 - middle), at(left + middle)) | r[0].eq(r[1]);
      return tooMany.selectEach(Scalars{r[0], middle}, Scalars{middle + 1, r[1]});
    });
    Scalar l = left + range[0], r = right + before - range[0];
    return ((r < end) & ((l >= right) | less(at(r), at(l)))).selectEach(at(r), at(l));
  });
}

} // namespace

Scalar totalOrder(Scalar x) {
  if (!x.isFloat())
    return x;
  Scalar bits = x.bitsAs(x.builder->getIntegerType(x.width()));
  return (bits < 0).select(bits ^ llvm::maxIntN(x.width()), bits);
}

Arrays sort(ArrayRef<Array> sources, int64_t dim, Less less, SortOptions options) {
  ProgramBuilder &b = *sources[0].builder;
  Scalar length = b.commonShape(sources)[dim];
  std::optional<int64_t> known = length.constant();
  if ((known && *known <= 1) || sources[0].isEmpty() || b.hasRefused)
    return Arrays(sources);
  int64_t run = 1;
  if (!options.captures) {
    if (Key key(b, elementsOf(sources), less); key && known && *known < INT32_MAX - longestRun)
      return sortByKey(sources, dim, key, std::clamp<int64_t>(options.wanted, 1, *known));
    run =
        std::min<int64_t>(llvm::PowerOf2Ceil(known.value_or(longestGeneralRun)), longestGeneralRun);
  }
  State state{run > 1 ? sortRuns(sources, dim, less, run) : Arrays(sources),
              b.indices({run, std::countr_zero(uint64_t(run))})};
  auto goesOn = [&](const State &s) { return std::pair(s.indices[0] < length, s); };
  auto step = [&](const State &s) {
    return State{mergePairs(s.arrays, dim, less, s.indices[0], s.indices[1]),
                 {s.indices[0] * 2, s.indices[1] + 1}};
  };
  return goesOn(state).first.is(0) ? state.arrays : b.whileLoop(state, goesOn, step).arrays;
}

} // namespace heddle::frontend
