#include "compiler/tensor/analysis/Strategy.h"

#include "compiler/tensor/analysis/Rates.h"
#include "compiler/tensor/analysis/Uses.h"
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
/// Memory delivers no fewer adjacent bytes than this at its full rate.
constexpr int64_t fewestAdjacentBytes = 64;
/// The longest row that a block keeps in registers.
constexpr int64_t maxResidentRow = 1 << 14;
constexpr int64_t maxTile = 1 << 16, maxElementsPerThread = 512;

int64_t estimate(const Index &size) {
  double total = 0;
  for (const auto &[product, coefficient] : size.terms)
    total += double(coefficient) * std::pow(typicalSize, product.size());
  return int64_t(std::clamp(total, 1.0, 0x1p40));
}

int64_t cover(int64_t size, int64_t most, int64_t least = 1) {
  return std::max(least, std::min<int64_t>(llvm::PowerOf2Ceil(size), most));
}

/// What one load of a kernel's outer reduction reads.
struct Stream {
  enum Side : uint8_t { Rows, Columns, Depth, Head, NumSides };
  /// Along each side: how many indices have one element, or zero if all do.
  std::array<int64_t, NumSides> sharing = {};
  int64_t bytes = 0, headTile = 1;
  std::optional<Side> adjacent;
  /// In the whole kernel.
  double elements = 1;

  int64_t along(Side side, const Strategy &s) const {
    std::array sizes = {s.rows, s.columns, s.depth, headTile};
    return sharing[side] ? divideCeilSigned(sizes[side], sharing[side]) : 1;
  }
  int64_t bytesInTile(const Strategy &s) const {
    return bytes * along(Rows, s) * along(Columns, s) * along(Depth, s) * along(Head, s);
  }
  double totalBytes() const { return elements * double(bytes); }
};

/// Enumerates strategies for one kernel, and estimates their times in cycles.
class Model {
public:
  explicit Model(Nest &nest)
      : nest(nest), chip(tile::chipOf(nest.map)), rates(ratesOf(chip)),
        batch(estimate(nest.countOf(nest.batch))), rows(estimate(nest.countOf(nest.rows))),
        columns(estimate(nest.countOf(nest.columns))) {
    for (Operation *reduction : nest.reductions) {
      Index extent = nest.algebra.of(reduction->getOperand(0));
      isDepthOfHost &= nest.algebra.boundsOf(extent).has_value();
      bool isTotal = !extent.constant() && isDepthOfHost && nest.isReduction() &&
                     nest.countOf(nest.all).constant() && !nest.columns;
      depth =
          std::max(depth, isTotal ? std::max(typicalTotal / rows, typicalSize) : estimate(extent));
      isDepthKnown &= extent.constant().has_value();
    }
    for (Operation *reduction : nest.reductions) {
      // The writer takes values that are also keys from the tile that it has.
      for (ReduceOp dot : opsIn<ReduceOp>(reduction))
        for (LoadOp load : opsIn<LoadOp>(dot))
          keys.insert(withoutReshapes(load.getSource()));
      for (LoadOp load : opsIn<LoadOp>(reduction))
        streams.push_back(describe(load, reduction));
    }
    if (SmallVector<MapOp> members = launchOf(nest.map); members.size() > 1) {
      crowd = 0;
      for (MapOp member : members) {
        Nest other(member);
        crowd += double(estimate(other.countOf(other.all))) / double(batch * rows * columns);
      }
      isShared = true;
    }
    if (nest.multiplies()) {
      findInstruction();
      // Operands that wait in registers take the room of half the accumulators.
      accumulatorsPerThread =
          (instruction && hasRings() && !isExactInstruction() ? 128
                                                              : 256 / std::max<int64_t>(bytes, 4)) /
          (hasHeavyEpilogue() ? 2 : 1);
      accumulators = std::max<int64_t>(std::ssize(nest.dots), nest.columns ? 1 : 0);
      for (ReduceOp dot : opsIn<ReduceOp>(nest.reductions[0]))
        heads.push_back(estimate(nest.algebra.of(dot.getExtent())));
    }
  }

  SmallVector<Strategy> candidates(const StrategyFields &fixed) {
    SmallVector<Strategy> all;
    auto add = [&](Strategy s) {
      // What follows from the tile follows from the user's.
      s = s.with(fixed);
      s.warps = warpsFor(s);
      s.stages = !nest.multiplies() ? 1 : (!hasRings() ? 2 : stagesFor(s));
      while (s.stages > 1 && sharedBytes(s) > chip.sharedBytes)
        --s.stages;
      if (s = s.with(fixed); !llvm::is_contained(all, s))
        all.push_back(s);
    };
    if (nest.multiplies()) {
      listMatmuls(add);
      auto timed =
          llvm::map_to_vector(all, [&](const Strategy &s) { return std::pair(cycles(s), s); });
      std::ranges::stable_sort(timed, {}, [](const auto &each) { return each.first; });
      return llvm::to_vector(llvm::make_second_range(timed));
    }
    // Streaming is bound by memory, so a rule does as well as a model. The rest are for a tuner.
    for (int64_t elements : {1024, 2048, 512, 4096, 256})
      add(withinBuffer(stream(elements)));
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
      return "only attention, or a kernel with one reduction and one result for each, can be split";
    if (nest.multiplies() &&
        std::min({s.rows, accumulators ? s.columns : minDotTile, s.depth}) < minDotTile)
      return llvm::formatv("each side of a matmul's tile must be at least {0}", minDotTile);
    if (s.rows * std::max(s.columns, s.depth) > maxElementsPerThread * s.warps * chip.warpSize)
      return llvm::formatv("a thread would hold more than {0} elements", maxElementsPerThread);
    if (nest.multiplies() && sharedBytes(s) > chip.sharedBytes)
      return llvm::formatv("it needs {0} bytes of shared memory, and {1} has {2}", sharedBytes(s),
                           chip.name, chip.sharedBytes);
    return {};
  }

private:
  Stream describe(LoadOp load, Operation *outer) {
    Stream stream{.bytes = bytesOf(load.getType())};
    Variables own = nest.dependence.of(load);
    Index position = nest.algebra.positionOf(load);
    auto addSide = [&](Stream::Side side, Variables variables, Value last, int64_t count) {
      if (!(own & variables))
        return;
      Index rest = position;
      std::optional<unsigned> shared = takeSharedIndex(nest.algebra, rest, last);
      stream.sharing[side] = shared ? *nest.algebra.atom(*shared).divisor.constant() : 1;
      stream.elements *= double(count) / double(stream.sharing[side]);
      if (shared ? position - rest == Index({*shared}, 1) : nest.algebra.runsAlong(position, last))
        stream.adjacent = side;
    };
    stream.elements = double(estimate(nest.countOf(own & nest.batch)));
    addSide(Stream::Rows, nest.rows, nest.lastIndexOf(nest.rows), rows);
    addSide(Stream::Columns, nest.columns, nest.lastIndexOf(nest.columns), columns);
    addSide(Stream::Depth, nest.dependence.of(stepOf(outer)), stepOf(outer), depth);
    if (nest.kind == Kind::Matmul && !nest.rows && !(own & nest.columns))
      stream.sharing[Stream::Rows] = 1;
    if (Operation *loop = load->getParentOp(); loop != outer && isSweep(loop)) {
      Index head = nest.algebra.of(loop->getOperand(0));
      stream.headTile = headTileOf(head);
      addSide(Stream::Head, nest.dependence.of(stepOf(loop)), stepOf(loop), estimate(head));
    } else if (!nest.dots.empty() && keys.contains(withoutReshapes(load.getSource())) &&
               columns <= 256) {
      stream.bytes = 0;
    }
    return stream;
  }

  bool canSplit() const {
    if (nest.reductions.size() != 1 || !isDepthOfHost)
      return false;
    if (nest.kind == Kind::Attention)
      return isa<AttendOp>(nest.reductions[0]) && !nest.map.getLayouts() &&
             nest.algebra.isAtMost(1, nest.algebra.of(nest.reductions[0]->getOperand(0)));
    return nest.kind == Kind::Matmul || (nest.isReduction() && !nest.columns);
  }

  /// Without them, what runs ahead waits in registers.
  bool hasRings() const {
    return chip.asyncCopies != AsyncCopies::None && chip.maxAsyncCopyBytes == chip.vectorBytes;
  }

  /// With those of the maps that share the launch.
  int64_t blocks(const Strategy &s) const {
    double count = double(batch) * double(s.splits) * double(divideCeilSigned(rows, s.rows)) *
                   double(nest.hasWholeRows() ? 1 : divideCeilSigned(columns, s.columns));
    return int64_t(std::min(count * (depth > 1 ? crowd : 1), 0x1p40));
  }

  int64_t warpsFor(const Strategy &s) const {
    int64_t elements = s.rows * std::max(s.columns, nest.kind == Kind::Matmul ? 1 : s.depth);
    if (nest.kind == Kind::Attention)
      return s.rows >= 128 || (s.rows >= 64 && !instruction && elements > 64 * 64) ? 8 : 4;
    if (nest.kind == Kind::Matmul) {
      int64_t inFourWarps = (instruction ? accumulatorsPerThread : 32) * 4 * chip.warpSize;
      return elements * accumulators > inFourWarps ? 8 : 4;
    }
    if (nest.kind == Kind::Sort)
      return cover(elements / 256, chip.maxThreads / chip.warpSize / 2);
    // Small maps can share a launch only if their blocks are alike.
    if (isShared && !isLongStream() && elements <= 4096)
      return 4;
    return std::max(cover(elements / 128, 4), cover(elements / 512, 16));
  }

  /// The warps of such a kernel move in step, so only another block can hide their arithmetic.
  bool isGradient() const {
    return nest.kind == Kind::Attention && isa<ReduceOp>(nest.reductions[0]) && accumulators;
  }

  /// A thin matmul waits for memory alone, and needs as much in flight as a large one.
  int64_t stagesFor(const Strategy &s) const {
    if (nest.kind == Kind::Attention) {
      bool fitsTwice = 2 * sharedBytes(s.with({{"stages", 2}})) < chip.sharedBytes;
      return isGradient() && usesWarpgroups(s) && s.warps == 4 && fitsTwice ? 2 : 3;
    }
    int64_t room =
        chip.sharedBytes / std::min<int64_t>(divideCeilSigned(blocks(s), chip.multiprocessors), 4);
    return rows > 64 ? 4
                     : std::clamp<int64_t>(room / std::max<int64_t>(loadedBytes(s, true), 1), 4, 6);
  }

  const Stream &largestStream() const {
    return *std::ranges::max_element(streams, {}, &Stream::totalBytes);
  }

  /// Whether it reads enough for memory's rate to matter, and in few enough rows for its latency.
  bool isLongStream() const {
    return nest.isReduction() && !nest.columns && !streams.empty() && depth >= 256 && rows > 1 &&
           largestStream().totalBytes() * crowd >= 1 << 21;
  }

  /// A vector times a matrix whose rows it sums. Memory is busy only if the blocks together have
  /// as much in flight as it delivers in the time of one load.
  Strategy streamColumns(int64_t elements) const {
    const Stream &matrix = largestStream();
    Strategy s;
    s.rows = cover(rows, fewestAdjacentBytes * std::max<int64_t>(matrix.sharing[Stream::Rows], 1) /
                             matrix.bytes);
    if (blocks(s) >= 8 * chip.multiprocessors)
      s.rows = cover(rows, 2 * s.rows);
    if (canSplit() && 4 * blocks(s) < 3 * chip.multiprocessors)
      s.splits = std::clamp<int64_t>(chip.multiprocessors / blocks(s), 1, depth / 256);
    double wanted = rates.dramBytes * rates.latency * double(elements) / 1024 / double(blocks(s));
    s.depth = 8;
    while (s.depth < depth / s.splits && s.rows * s.depth < 16 * 1024 &&
           double(matrix.bytesInTile(s)) < std::max(wanted, 4096.0))
      s.depth *= 2;
    return s;
  }

  /// Without threads, every temporary is a whole tile in one buffer. This many fit a dozen times.
  int64_t elementsInBuffer() const { return chip.sharedBytes / sizeof(float) / 12; }

  Strategy withinBuffer(Strategy s) const {
    while (chip.matrixBuffers && nest.kind != Kind::Sort &&
           s.rows * std::max(s.columns, s.depth) > elementsInBuffer())
      *std::ranges::max({&s.rows, &s.columns, &s.depth}, {}, [](int64_t *n) { return *n; }) /= 2;
    return s;
  }

  /// A tile of about this many elements, as long as it can be along what is contiguous.
  Strategy stream(int64_t elements) const {
    if (nest.kind == Kind::ColumnReduction && isLongStream())
      return streamColumns(elements);
    Strategy s;
    switch (nest.kind) {
    case Kind::Sort:
      s.depth = depth;
      s.columns = cover(columns, depth);
      s.rows = cover(rows, elements / depth);
      break;
    case Kind::Scan:
      // With few rows, each block needs a long tile to keep its share of memory busy.
      if (streams.empty() || largestStream().adjacent != Stream::Rows) {
        s.columns = cover(columns, (rows < 4 * chip.multiprocessors ? 8 : 2) * elements);
        s.rows = cover(rows, elements / s.columns);
      } else {
        s.rows = cover(rows, 2 * fewestAdjacent);
        s.columns = cover(columns, 2 * elements / s.rows);
      }
      break;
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
      // The rows of a matrix share the loads of their vector.
      if (isLongStream() &&
          llvm::any_of(streams, [](const Stream &x) { return !x.sharing[Stream::Rows]; })) {
        s.rows = cover(int64_t(double(rows) * crowd) / (4 * chip.multiprocessors), 8);
        s.depth = cover(depth, 8 * elements / s.rows);
      }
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
    // A reduction that keeps its order needs a barrier at each step, and so is far slower.
    auto reduce = canSplit() ? cast<ReduceOp>(nest.reductions[0]) : nullptr;
    bool isOrdered = reduce && !combiningOp(reduce) && isDepthKnown;
    if (reduce && blocks(s) < chip.multiprocessors &&
        depth * s.rows >= longRow / (isOrdered ? 8 : 1))
      s.splits = std::max<int64_t>(1, std::min(2 * chip.multiprocessors / blocks(s),
                                               depth / ((isOrdered ? 1 : 4) * s.depth)));
    return s;
  }

  void findInstruction() {
    Operation *outer = nest.reductions[0];
    // The matmuls of attention all have operands of one type, or else the widest counts.
    SmallVector<Value> operands;
    if (isa<AttendOp>(outer))
      operands.push_back(asMatrixOperand(yielded(outer->getRegion(0))[1]));
    for (auto [a, b] : nest.dots)
      operands.push_back(nest.kind == Kind::Matmul ? a : asMatrixOperand(b));
    for (ReduceOp dot : opsIn<ReduceOp>(outer))
      operands.push_back(dotOperandsOf(dot) ? (*dotOperandsOf(dot))[0] : dot.getResult(0));
    Type type =
        std::ranges::max(operands, {}, [](Value x) { return bytesOf(x.getType()); }).getType();
    if (nest.kind == Kind::Attention && !isa<AttendOp>(outer) && nest.dots.empty())
      outer = opsIn<ReduceOp>(outer)[0];
    // 8-bit floats that are summed in full are multiplied as f16.
    bytes =
        type.isFloat(8) && precisionOfDot(outer) != array::Precision::ShortSums ? 2 : bytesOf(type);
    auto take = [&](MatrixInput input) {
      for (bool group : {true, false})
        if (!instruction)
          instruction = chip.findMatrixInstruction(input, group);
    };
    if (type.isInteger(8))
      take(MatrixInput::Int8);
    if (isa<FloatType>(type) && bytes <= 2)
      take(MatrixInput::F16);
    if (type.isF32() && precisionOfDot(outer) == array::Precision::Tf32)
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

  /// A whole second tile and the temporaries of a math function do not fit beside the most
  /// accumulators.
  bool hasHeavyEpilogue() {
    constexpr int manyOps = 100;
    Block &body = *nest.map.getBody();
    auto isMath = [](Operation &op) { return isa<math::MathDialect>(op.getDialect()); };
    auto isWholeTile = [&](LoadOp load) {
      return nest.dependence.of(load) & nest.rows && nest.dependence.of(load) & nest.columns;
    };
    return nest.kind == Kind::Matmul &&
           (llvm::hasNItemsOrMore(body, manyOps) ||
            (llvm::any_of(body, isMath) && llvm::any_of(body.getOps<LoadOp>(), isWholeTile)));
  }

  /// The accumulators, and a step's scores beside them.
  int64_t liveElements(const Strategy &s) const {
    return s.rows * (s.columns * accumulators + s.depth * std::ssize(heads));
  }

  bool fitsRegisters(const Strategy &s) const {
    // Two vector cores share an accumulator, and the epilogue takes it in strips.
    if (chip.matrixBuffers)
      return liveElements(s) <= 4 * elementsInBuffer();
    if (nest.kind == Kind::Matmul)
      return liveElements(s) <= accumulatorsPerThread * 8 * chip.warpSize;
    return liveElements(s) <= accumulatorsPerThread * warpsFor(s) * chip.warpSize * 3 / 2;
  }

  void listMatmuls(function_ref<void(Strategy)> add) const {
    bool isAttention = nest.kind == Kind::Attention;
    int64_t step =
        !instruction ? 16
                     : std::max<int64_t>((instruction->isGroup() || !hasRings() ? 128 : 64) / bytes,
                                         minDotTile);
    SmallVector<int64_t> depths{step};
    if (isAttention)
      depths = instruction ? SmallVector<int64_t>{64, 128, 32, 16} : SmallVector<int64_t>{32, 16};
    else if (rows <= 64)
      depths = {step, 2 * step, 4 * step};
    // Only a long sweep is split, and that of attention only for few queries.
    bool maySplit = canSplit() && depth >= typicalSize && (!isAttention || rows <= 128);
    for (int64_t m : {128, 256, 64, 32, 16})
      for (int64_t n : {256, 128, 64, 32, 16})
        for (int64_t k : depths)
          for (int64_t splits : {1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 64, 128}) {
            Strategy s{cover(rows, m, minDotTile), accumulators ? cover(columns, n, minDotTile) : 1,
                       cover(depth, k, minDotTile)};
            // Each tile of attention's columns would compute the scores again.
            bool suits = !isAttention || (m <= (instruction ? 128 : 64) && n >= 128);
            if (suits && (fitsRegisters(s) || (m == 16 && n <= 128 && k == depths.back())) &&
                (splits == 1 || (maySplit && blocks(s) < 3 * chip.multiprocessors &&
                                 blocks(s) * splits <= 16 * chip.multiprocessors &&
                                 depth / splits >= (isAttention ? 2 : 4) * k))) {
              s.splits = splits;
              add(s);
            }
          }
  }

  /// What one step of the outer reduction loads, or else what is loaded once for all its steps.
  int64_t loadedBytes(const Strategy &s, bool eachStep) const {
    int64_t total = 0;
    for (const Stream &stream : streams)
      total += bool(stream.sharing[Stream::Depth]) == eachStep ? stream.bytesInTile(s) : 0;
    return total;
  }

  /// The rings, and one more copy of each operand that is not a plain window on a tensor.
  int64_t sharedBytes(const Strategy &s) const {
    auto stagedBytes = [&](Value operand, int64_t side) {
      auto load = operand.getDefiningOp<LoadOp>();
      bool isPlain = load && !load.getGuard() && bytesOf(load.getType()) == bytes;
      return isPlain && hasRings() ? 0 : side * s.depth * bytes;
    };
    int64_t staged = 0, step = loadedBytes(s, true);
    if (nest.kind == Kind::Matmul) {
      staged = stagedBytes(nest.dots[0][0], s.rows);
      for (const auto &operands : nest.dots)
        staged += stagedBytes(operands[1], s.columns);
    } else if (usesWarpgroups(s) && llvm::all_of(streams, [&](const Stream &x) {
                 return !x.bytes || x.bytes >= bytes;
               })) {
      // The weights stay in registers. The sweep for a finite mask has a short tile of its own.
      staged = 2 * minDotTile * s.columns * bytes;
    } else {
      staged = (s.rows + s.columns) * s.depth * bytes;
    }
    if (!hasRings())
      return std::max(step, staged) + loadedBytes(s, false);
    return s.stages * step + loadedBytes(s, false) + staged;
  }

  /// The elements of a step that are computed from bytes, and a few for the other operand.
  int64_t unpackedElements(const Strategy &s) const {
    int64_t total = 0;
    for (const Stream &stream : streams)
      if (nest.kind == Kind::Matmul && stream.bytes == 1 && bytes > 1 &&
          stream.sharing[Stream::Depth])
        total = s.depth * (minDotTile + (stream.sharing[Stream::Columns] ? s.columns : s.rows));
    return total;
  }

  bool usesWarpgroups(const Strategy &s) const {
    return instruction && instruction->isGroup() && s.rows >= instruction->m;
  }

  /// A closed form of the timing model. Each step takes as long as its busiest unit, and the whole
  /// kernel at least as long as memory needs.
  double cycles(const Strategy &s) const {
    constexpr double sharedBytesPerCycle = 128, scoresPerCycle = 16, scalarFlops = 200;
    bool isWgmma = usesWarpgroups(s);
    double matrixFlops = 2 * (isWgmma ? rates.wgmmaFlops : rates.mmaFlops);
    double flops = !instruction ? scalarFlops * 4 : (isExactInstruction() ? 1024 : matrixFlops);
    double width = double(s.columns * accumulators + llvm::sum_of(heads));
    double arithmetic = 2 * double(s.rows * s.depth) * width / (flops / double(bytes));

    auto loaded = double(loadedBytes(s, true));
    double readers = isWgmma ? double(s.rows) / instruction->m : std::sqrt(double(s.warps));
    double operands =
        (double(s.rows) * (isWgmma ? double(std::max<int64_t>(accumulators, 1)) : readers) +
         width * (isWgmma || s.rows > 16 ? readers : 1)) *
        double(s.depth * bytes);
    double active = double(std::min<int64_t>(blocks(s), chip.multiprocessors));
    double waves = double(divideCeilSigned(blocks(s), chip.multiprocessors));
    int64_t registers = 48 + liveElements(s) / (s.warps * chip.warpSize);
    double together =
        std::clamp<double>(double(std::min(chip.sharedBytes / std::max<int64_t>(sharedBytes(s), 1),
                                           chip.registers / (registers * s.warps * chip.warpSize))),
                           1, waves);
    if (!heads.empty())
      arithmetic += double(s.rows * s.depth) / scoresPerCycle;
    // A few warps unpack at the pace of their instructions' latency.
    arithmetic += double(unpackedElements(s)) / std::min(together * double(s.warps), 12.0) / 1.5;
    // What a block does between its instructions, others on the multiprocessor can hide.
    double pause = (heads.empty() ? (isWgmma ? 40 : 120) : 500) / together;
    if (isGradient() && isWgmma)
      pause += double(s.rows * s.depth * accumulators) / scoresPerCycle / together;
    double step = std::max(
        {std::max(arithmetic, (operands + loaded) / sharedBytesPerCycle) + pause,
         loaded / rates.loadBytes, loaded * active / rates.l2Bytes,
         rates.latency * (rows > 64 ? 0.5 : 1) / (std::max(double(s.stages) - 1, 0.7) * together)});

    double results = double(s.rows * s.columns * std::max<int64_t>(accumulators, 1));
    double ends =
        (rates.blockLatency + results * (s.splits > 1 ? 4 : 2) / rates.storeBytes) / together;
    double busy = waves * (ends + step * double(divideCeilSigned(depth, s.splits * s.depth)));
    double memory = 0;
    for (const Stream &stream : streams) {
      double adjacent =
          stream.adjacent ? double(stream.bytes * stream.along(*stream.adjacent, s)) : 0;
      memory += stream.totalBytes() * crowd / rates.dramBytes *
                (adjacent ? std::clamp(fewestAdjacentBytes / adjacent, 1.0, 2.0) : 1);
    }
    // Memory reaches its rate only if most multiprocessors ask for it.
    memory *= std::max(0.75 * chip.multiprocessors / active, 1.0);
    double parts = 4 * double(s.splits * accumulators) * double(batch * rows * columns) * crowd;
    double combining = rates.launch + rates.latency + 2 * parts / rates.dramBytes;
    return std::max(busy, memory + rates.blockLatency) + 0.05 * std::min(busy, memory) +
           (s.splits > 1 ? combining : 0);
  }

  Nest &nest;
  const Chip &chip;
  Rates rates;
  int64_t batch, rows, columns, depth = 1;
  bool isDepthKnown = true, isDepthOfHost = true;
  SmallVector<Stream> streams;
  DenseSet<Value> keys;
  /// The work of all the maps that share the launch, as a multiple of this one's.
  double crowd = 1;
  bool isShared = false;
  /// The tiles of accumulators that a block has, and the depth of each matmul in its scores.
  int64_t accumulators = 0;
  SmallVector<int64_t> heads;
  /// Of a matmul: the size of an operand's element, and what multiplies, if not scalar units.
  int64_t bytes = 4, accumulatorsPerThread = 0;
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
  return cover(extent.constant().value_or(64), 256, minDotTile);
}

} // namespace heddle::fused
