#include "compiler/tensor/analysis/Strategy.h"

#include "compiler/tile/ir/Kernel.h"

namespace heddle::fused {

constexpr std::array<std::pair<const char *, int64_t Strategy::*>, 6> fields = {
    {{"rows", &Strategy::rows},
     {"columns", &Strategy::columns},
     {"depth", &Strategy::depth},
     {"warps", &Strategy::warps},
     {"stages", &Strategy::stages},
     {"splits", &Strategy::splits}}};

Strategy Strategy::with(const StrategyFields &given) const {
  Strategy result = *this;
  for (auto [name, field] : fields)
    if (given.contains(name))
      result.*field = given.at(name);
  return result;
}

StrategyFields Strategy::toFields() const {
  StrategyFields all;
  for (auto [name, field] : fields)
    all[name] = this->*field;
  return all;
}

Strategy strategyOf(MapOp map) {
  Strategy result;
  for (auto [name, field] : fields)
    if (auto value = map.getStrategy() ? map.getStrategy()->getAs<IntegerAttr>(name) : nullptr)
      result.*field = value.getInt();
  return result;
}

DictionaryAttr Strategy::toAttribute(MLIRContext *context) const {
  Builder b(context);
  NamedAttrList list;
  for (auto [name, field] : fields)
    list.set(name, b.getI64IntegerAttr(this->*field));
  return list.getDictionary(context);
}

std::string Strategy::toString() const {
  SmallVector<std::string> parts;
  for (auto [name, field] : fields)
    parts.push_back(llvm::formatv("{0}={1}", name, this->*field));
  return llvm::join(parts, ",");
}

namespace {

using llvm::divideCeilSigned;

/// What the model takes a dynamic size to be, and the one dynamic size of a whole reduction.
constexpr int64_t typicalSize = 1024, typicalTotal = 1 << 22;
/// The elements that one block streams in about the time that a second launch costs.
constexpr int64_t longRow = 1 << 17;
/// The fewest adjacent elements that are worth loading at once.
constexpr int64_t fewestAdjacent = 32;
/// The longest row that a block keeps in registers.
constexpr int64_t maxResidentRow = 1 << 14;
constexpr int64_t minProductTile = 16, maxTile = 1 << 16, maxElementsPerThread = 512;

int64_t estimate(const Index &size) {
  double total = 0;
  for (const auto &[product, coefficient] : size.terms)
    total += double(coefficient) * std::pow(typicalSize, product.size());
  return int64_t(std::clamp(total, 1.0, 0x1p40));
}

int64_t cover(int64_t size, int64_t most, int64_t least = 1) {
  return std::max(least, std::min<int64_t>(llvm::PowerOf2Ceil(size), most));
}

/// Enumerates strategies for one kernel, and estimates their times in cycles.
class Model {
public:
  explicit Model(Nest &nest)
      : nest(nest), chip(tile::chipOf(nest.map)), batch(estimate(nest.countOf(nest.batch))),
        rows(estimate(nest.countOf(nest.rows))), columns(estimate(nest.countOf(nest.columns))) {
    for (Operation *reduction : nest.reductions) {
      Index extent = nest.algebra.of(reduction->getOperand(0));
      bool isTotal = !extent.constant() && nest.countOf(nest.all).constant() && !nest.columns;
      depth =
          std::max(depth, isTotal ? std::max(typicalTotal / rows, typicalSize) : estimate(extent));
      isDepthKnown &= extent.constant().has_value();
    }
    if (nest.multiplies()) {
      findInstruction();
      // Factors that wait in registers take the room of half the sums.
      sumsPerThread =
          (instruction && hasRings() && !isExactInstruction() ? 128
                                                              : 256 / std::max<int64_t>(bytes, 4)) /
          (hasHeavyEpilogue() ? 2 : 1);
    }
  }

  SmallVector<Strategy> candidates(const StrategyFields &fixed) {
    SmallVector<Strategy> all;
    auto add = [&](Strategy s) {
      // What follows from the tile follows from the user's.
      s = s.with(fixed);
      s.warps = warpsFor(s);
      s.stages = !nest.multiplies() ? 1 : (!hasRings() ? 2 : (nest.kind == Kind::Matmul ? 4 : 3));
      while (s.stages > 1 && sharedBytes(s) > chip.sharedBytes)
        --s.stages;
      if (s = s.with(fixed); !llvm::is_contained(all, s))
        all.push_back(s);
    };
    if (nest.multiplies()) {
      listProducts(add);
      std::ranges::stable_sort(all, {}, [&](const Strategy &s) { return cycles(s); });
      return all;
    }
    // Streaming is bound by memory, so a rule does as well as a model. The rest are for a tuner.
    for (int64_t elements : {1024, 2048, 512, 4096, 256})
      add(stream(elements));
    return all;
  }

  std::string explain(const Strategy &s, ArrayRef<Strategy> ranked) {
    bool isKnown = isDepthKnown && nest.countOf(nest.all).constant();
    std::string text = llvm::formatv("{0} block{1} for {2} multiprocessors", blocks(s),
                                     blocks(s) == 1 ? "" : "s", chip.multiprocessors);
    if (!isKnown)
      text += llvm::formatv(", if a dynamic size is {0}", typicalSize);
    if (nest.multiplies())
      text += llvm::formatv("; an estimated {0} cycles", int64_t(cycles(s)));
    if (nest.multiplies() && ranked.size() > 1)
      text += llvm::formatv(", where the {0} strategies that fit take {1} to {2}", ranked.size(),
                            int64_t(cycles(ranked.front())), int64_t(cycles(ranked.back())));
    if (s.splits > 1)
      text += "; the reduction is split, since there are too few tiles to fill the chip";
    else if (nest.isReduction() && nest.columns)
      text += s.depth >= depth && s.columns >= columns && isDepthKnown
                  ? "; a row stays in registers"
                  : "; a row may not fit in registers, so each reduction sweeps it";
    return text;
  }

  std::string findMisfit(const Strategy &s) {
    if (!llvm::all_of(std::array{s.rows, s.columns, s.depth, s.warps},
                      [](int64_t n) { return n > 0 && n <= maxTile && llvm::isPowerOf2_64(n); }))
      return llvm::formatv("rows, columns, depth and warps must be powers of two up to {0}",
                           maxTile);
    if (s.stages < 1 || s.stages > 16 || s.splits < 1 || s.splits > maxTile)
      return llvm::formatv("there must be 1 to 16 stages and 1 to {0} splits", maxTile);
    if (s.warps * chip.warpSize > chip.maxThreads)
      return llvm::formatv("a block has at most {0} threads", chip.maxThreads);
    if (s.splits > 1 && !canSplit())
      return "only a kernel with one reduction, and one result for each, can be split";
    if (nest.multiplies() && std::min({s.rows, s.columns, s.depth}) < minProductTile)
      return llvm::formatv("each side of a product's tile must be at least {0}", minProductTile);
    if (s.rows * std::max(s.columns, s.depth) > maxElementsPerThread * s.warps * chip.warpSize)
      return llvm::formatv("a thread would hold more than {0} elements", maxElementsPerThread);
    if (nest.multiplies() && sharedBytes(s) > chip.sharedBytes)
      return llvm::formatv("it needs {0} bytes of shared memory, and {1} has {2}", sharedBytes(s),
                           chip.name, chip.sharedBytes);
    return {};
  }

private:
  bool canSplit() const {
    return nest.reductions.size() == 1 && nest.kind != Kind::Attention &&
           (nest.kind == Kind::Matmul || !nest.columns) && !nest.map.getInto();
  }

  /// Without them, what runs ahead waits in registers.
  bool hasRings() const {
    return chip.asyncCopies != AsyncCopies::None && chip.maxAsyncCopyBytes == chip.vectorBytes;
  }

  int64_t blocks(const Strategy &s) const {
    double count = double(batch) * double(s.splits) * double(divideCeilSigned(rows, s.rows)) *
                   double(nest.isReduction() ? 1 : divideCeilSigned(columns, s.columns));
    return int64_t(std::min(count, 0x1p40));
  }

  int64_t warpsFor(const Strategy &s) const {
    int64_t elements = s.rows * std::max(s.columns, nest.kind == Kind::Matmul ? 1 : s.depth);
    if (nest.kind == Kind::Attention)
      return elements > (instruction ? 128 * 64 : 64 * 64) ? 8 : 4;
    if (nest.kind == Kind::Matmul)
      return elements > (instruction ? sumsPerThread : 32) * 4 * chip.warpSize ? 8 : 4;
    return std::max(cover(elements / 128, 4), cover(elements / 512, 16));
  }

  /// A tile of about this many elements, as long as it can be along what is contiguous.
  Strategy stream(int64_t elements) const {
    Strategy s;
    switch (nest.kind) {
    case Kind::Transpose:
      s.columns = cover(columns, 2 * elements / cover(rows, fewestAdjacent));
      s.rows = cover(rows, 4 * elements / std::max<int64_t>(s.columns, 1));
      s.columns = cover(columns, 4 * elements / std::max<int64_t>(s.rows, 64));
      break;
    case Kind::RowReduction: {
      bool isResident = nest.columns && isDepthKnown && depth <= maxResidentRow;
      s.depth = cover(depth, isResident ? maxResidentRow : (isDepthKnown ? 4 : 1) * elements);
      s.columns = cover(columns, std::max(s.depth, elements));
      s.rows = cover(rows, elements / std::max(s.depth, s.columns));
      break;
    }
    case Kind::ColumnReduction:
      // A thread sweeps its own elements if there are enough of them, and needs no other thread.
      s.rows = cover(rows, depth <= 32 ? elements / 2 : elements / 16);
      if (nest.columns && blocks(s) < chip.multiprocessors)
        s.rows = std::min(s.rows, fewestAdjacent);
      s.depth = depth <= 32 && s.rows >= 128 ? 1 : cover(depth, 2 * elements / s.rows);
      s.columns = cover(columns, 2 * elements / s.rows);
      break;
    default:
      // A row of 768 is three whole tiles of 256.
      int64_t whole = nest.rows && columns % 64 == 0 ? columns & -columns : columns;
      s.columns =
          cover(whole, nest.rows && !nest.countOf(nest.columns).constant() ? 256 : elements);
      s.rows = cover(rows, elements / s.columns);
    }
    if (canSplit() && blocks(s) < chip.multiprocessors && depth * s.rows >= longRow)
      s.splits = std::max<int64_t>(
          1, std::min(2 * chip.multiprocessors / blocks(s), depth / (4 * s.depth)));
    return s;
  }

  void findInstruction() {
    Operation *outer = nest.reductions[0];
    Type type = isa<AttendOp>(outer) ? yielded(outer->getRegion(0))[1].getType()
                                     : (*factorsOf(cast<ReduceOp>(outer)))[0].getType();
    // 8-bit floats that are summed in full are multiplied as f16.
    bytes = type.isFloat(8) && precisionOfProduct(outer) != array::Precision::ShortSums
                ? 2
                : bytesOf(type);
    auto take = [&](MatrixInput input) {
      for (bool group : {true, false})
        if (!instruction)
          instruction = chip.findMatrixInstruction(input, group);
    };
    if (type.isInteger(8))
      take(MatrixInput::Int8);
    if (isa<FloatType>(type) && bytes <= 2)
      take(MatrixInput::F16);
    if (type.isF32() && precisionOfProduct(outer) == array::Precision::Tf32)
      take(MatrixInput::TF32);
    if (type.isF64() || type.isF32())
      take(type.isF32() ? MatrixInput::F32 : MatrixInput::F64);
    if (!instruction)
      bytes = std::max<int64_t>(bytes, 4);
  }

  bool isExactInstruction() const {
    return instruction &&
           llvm::is_contained({MatrixInput::F32, MatrixInput::F64}, instruction->input);
  }

  /// A whole second tile and the temporaries of a math function do not fit beside the most sums.
  bool hasHeavyEpilogue() {
    Block &body = *nest.map.getBody();
    return nest.kind == Kind::Matmul &&
           llvm::any_of(body,
                        [](Operation &op) { return isa<math::MathDialect>(op.getDialect()); }) &&
           llvm::any_of(body.getOps<LoadOp>(), [&](LoadOp load) {
             return nest.dependence.of(load) & nest.rows && nest.dependence.of(load) & nest.columns;
           });
  }

  void listProducts(function_ref<void(Strategy)> add) const {
    bool isAttention = nest.kind == Kind::Attention;
    int64_t mostSums = sumsPerThread * 8 * chip.warpSize / (isAttention ? 2 : 1);
    int64_t step =
        !instruction ? 16
                     : std::max<int64_t>((instruction->isGroup() || !hasRings() ? 128 : 64) / bytes,
                                         minProductTile);
    for (int64_t m : {128, 256, 64, 32, 16})
      for (int64_t n : {256, 128, 64, 32, 16})
        for (int64_t k : isAttention ? SmallVector<int64_t>{instruction ? 64 : 32, 16}
                                     : SmallVector<int64_t>{step})
          for (int64_t splits = 1; splits <= (canSplit() ? 64 : 1); splits *= 2) {
            Strategy s{cover(rows, m, minProductTile), cover(columns, n, minProductTile),
                       cover(depth, k, minProductTile)};
            if (s.rows * s.columns <= mostSums && (!isAttention || m <= (instruction ? 128 : 64)) &&
                (splits == 1 || (blocks(s) < chip.multiprocessors && depth / splits >= 4 * k))) {
              s.splits = splits;
              add(s);
            }
          }
  }

  /// What one step of the outer reduction loads, or else what is loaded once for all its steps.
  int64_t loadedBytes(const Strategy &s, bool eachStep) {
    Operation *outer = nest.reductions[0];
    Variables step = nest.dependence.of(outer->getRegion(0).getArgument(0));
    int64_t total = 0;
    for (LoadOp load : opsIn<LoadOp>(outer)) {
      Variables variables = nest.dependence.of(load);
      Operation *loop = load->getParentOp();
      int64_t elements = (variables & nest.rows ? s.rows : 1) *
                         (variables & nest.columns ? s.columns : 1) *
                         (variables & step ? s.depth : 1) *
                         (loop == outer ? 1 : headTileOf(nest.algebra.of(loop->getOperand(0))));
      total += bool(variables & step) == eachStep ? elements * bytesOf(load.getType()) : 0;
    }
    return total;
  }

  /// The rings, and unless they hold plain windows on the factors, one more copy of each factor.
  int64_t sharedBytes(const Strategy &s) {
    int64_t factors = (s.rows + s.columns) * s.depth * bytes, step = loadedBytes(s, true);
    bool isPlain = nest.kind == Kind::Matmul && step == factors &&
                   llvm::none_of(opsIn<LoadOp>(nest.reductions[0]),
                                 [](LoadOp load) { return bool(load.getGuard()); });
    if (!hasRings())
      return std::max(step, factors) + loadedBytes(s, false);
    return s.stages * step + loadedBytes(s, false) + (isPlain ? 0 : factors);
  }

  /// A multiprocessor's rates are rough, and only their ratios matter.
  double cycles(const Strategy &s) {
    constexpr double loadedPerCycle = 80, storedPerCycle = 16, startUp = 1000, launch = 5000;
    bool isGroup = instruction && instruction->isGroup() && s.rows >= instruction->m;
    double productsPerCycle =
        (!instruction ? 400 : (isExactInstruction() ? 512 : (isGroup ? 4096 : 2048))) /
        double(bytes);
    double width = double(s.columns);
    for (ReduceOp score : opsIn<ReduceOp>(nest.reductions[0]))
      width += double(estimate(nest.algebra.of(score.getExtent()))) + productsPerCycle / 16;
    double step = double(s.rows * s.depth) * width / productsPerCycle +
                  double(loadedBytes(s, true)) / loadedPerCycle + (s.stages > 1 ? 40 : 500);
    double stored = double(s.rows * s.columns) * (s.splits > 1 ? 12 : 2) / storedPerCycle;
    double block = startUp + stored + step * double(divideCeilSigned(depth, s.splits * s.depth));
    return block * double(divideCeilSigned(blocks(s), chip.multiprocessors)) +
           (s.splits > 1 ? launch : 0);
  }

  Nest &nest;
  const Chip &chip;
  int64_t batch, rows, columns, depth = 1;
  bool isDepthKnown = true;
  /// Of a product: the size of a factor's element, and what multiplies, if not scalar units.
  int64_t bytes = 4, sumsPerThread = 0;
  const MatrixInstruction *instruction = nullptr;
};

} // namespace

SmallVector<Strategy> rankStrategies(Nest &nest, const StrategyFields &fixed) {
  // The model divides by these.
  if (llvm::any_of(llvm::make_second_range(fixed), [](int64_t n) { return n < 1 || n > maxTile; }))
    return {Strategy().with(fixed)};
  Model model(nest);
  SmallVector<Strategy> all = model.candidates(fixed);
  auto fitting =
      llvm::filter_to_vector(all, [&](const Strategy &s) { return model.findMisfit(s).empty(); });
  return fitting.empty() ? SmallVector<Strategy>{all[0]} : fitting;
}

std::string explain(Nest &nest, const Strategy &strategy, ArrayRef<Strategy> ranked) {
  return Model(nest).explain(strategy, ranked);
}

std::string findMisfit(Nest &nest, const Strategy &strategy) {
  return Model(nest).findMisfit(strategy);
}

bool areFewAndLong(const Nest &nest, const Index &rows, const Index &length) {
  int64_t perBlock =
      nest.kind == Kind::ColumnReduction ? std::min(estimate(rows), fewestAdjacent) : 1;
  return estimate(rows) / perBlock < tile::chipOf(nest.map).multiprocessors / 2 &&
         perBlock * (length.constant() || rows != 1 ? estimate(length) : typicalTotal) >= longRow;
}

int64_t headTileOf(const Index &extent) {
  return cover(extent.constant().value_or(64), 256, minProductTile);
}

} // namespace heddle::fused
