// Writes a map as a tile kernel, by running its scalar body on tiles.
//
// Each index is bound to an axis of the block's tile, or to a scalar. A value is then a tile along
// the axes of what it is computed from: a row's maximum has one dimension, and a bias another.
// Everything is written when first needed, so that an epilogue's loads follow the matmul's loop.
#pragma once

#include "compiler/tensor/analysis/Strategy.h"
#include "compiler/tensor/kernel/TileBuilder.h"

#include "llvm/Support/SaveAndRestore.h"

namespace heddle::fused {

/// What a kernel may take for granted, since its launch tests it.
struct Assumptions {
  /// Positions fit in 32 bits.
  bool isNarrow = true;
  /// Rows of dynamic length are whole vectors.
  bool isAligned = false;
};

class KernelWriter {
public:
  KernelWriter(MapOp map, Assumptions assumptions);
  /// The kernel belongs to no module yet. It is null after an error.
  OwningOpRef<func::FuncOp> write();

  /// For each parameter: a tensor or a scalar of the host.
  SmallVector<Value> arguments;
  /// Whether the assumptions hold, and the size of the grid, as new values of the host.
  Value emitCondition(ImplicitLocOpBuilder &host);
  Value emitBlocks(ImplicitLocOpBuilder &host);
  bool assumesAlignment() const { return !alignments.empty(); }

private:
  // KernelWriter.cpp: the block's place, its parameters, and its results.
  void findAlignments();
  void placeBlock();
  void storeResults();
  Value parameter(Value host, Type type);
  /// Gives stand-ins for the op's results, so that the writing can come to its end.
  Tiles refuse(Operation *op, const Twine &what);
  Type lowered(Type type) { return type.isIndex() ? b.getI64Type() : type; }
  /// Whether 32 bits hold the index. For a dynamic one, that becomes an assumption.
  bool fits(const Index &index);
  void assumeSmall(const Index &index);

  // Expressions.cpp: values at the indices that are bound.
  Tile evaluate(Value value);
  Tiles evaluate(ValueRange values);
  /// Without asking the algebra what an index is.
  Tile evaluateAsGiven(Value value);
  Tiles compute(Operation *op);
  Tiles computeElementwise(Operation *op);
  Tile load(LoadOp op);
  Tile loadOnce(LoadOp op, const Index &position);
  Tile findLoadedKeys(LoadOp op, const Index &position);
  Tile evaluate(const Index &index, Type type);
  /// The atoms that one index has needed so far, which its divisions share.
  using AtomTiles = DenseMap<std::pair<unsigned, Type>, Tile>;
  Tile address(Value tensor, const Index &position, AtomTiles atoms = AtomTiles());
  Tile evaluate(const Index &index, Type type, AtomTiles &atoms);
  /// The index's terms, summed for each set of axes, fewest first.
  Tiles termsOf(const Index &index, Type type, AtomTiles &atoms);
  Tile evaluate(const Algebra::Atom &atom, Type type, AtomTiles &atoms);
  Value scalar(const Index &index) { return evaluate(index, indexType).value; }

  // Loops.cpp: whatever sweeps an axis.
  using Step = function_ref<Tiles(ArrayRef<Tile>)>;
  void bind(Axis axis, Value variable, Value origin, Value limit);
  Value limitOf(Axis axis, const Index &extent);
  Tiles sweep(Axis axis, Value variable, Value from, Value to, Value limit, ArrayRef<Tile> carried,
              Step step, int64_t stride = 1);
  Tiles sweep(Axis axis, Value variable, const Index &extent, ArrayRef<Tile> carried, Step step);
  /// Evaluates, in front of a loop, what it takes from outside.
  void prepare(Operation *loop);
  Axes axesOf(Operation *op);
  Tile filled(TypedAttr value, Axes axes) { return {b.spread(b.constant(value), axes), axes}; }
  Tiles combine(Operation *op, ArrayRef<Tile> earlier, ArrayRef<Tile> later);
  Tile reduceFromNeutral(ReduceOp op, Axis axis, TypedAttr neutral);
  Tiles reduceInOrder(ReduceOp op, Axis axis);
  Tiles reduce(ReduceOp op);
  /// Of each pair, the first operand is the one with the rows.
  Tiles multiply(ReduceOp op, Axis axis, ArrayRef<std::array<Value, 2>> dots);
  /// Adds the matmul of attention's weights and its values, as a result of `op`.
  Tile addWeighted(Tile weights, Value values, Tile sum, Operation *op, unsigned result);
  Tiles repeat(scf::ForOp op);

  // Band.cpp
  struct Band {
    Index extent;
    SmallVector<Value> firsts = {}, limits = {};
    Value part = {};
    int64_t parts = 1;
    /// Where one of these is true, no tile may be skipped.
    SetVector<Value> exceptions = {};
  };
  /// The keys that any row of the block sees, and among them the whole tiles that every row sees.
  struct Span {
    Tile from, plainFrom, plainTo, to;
  };
  using BandStep = function_ref<Tiles(ArrayRef<Tile>, bool isEdge)>;
  Tile clampTo(Tile bound, const Index &extent);
  /// Its first call must come before the loops.
  Tile evaluateBound(Value bound, const Index &extent);
  std::pair<Tile, Tile> extremesOf(Value bound, const Index &extent);
  Tile isWithin(const Band &band, Tile key);
  Tile isWithin(BoundOp op);
  Span spanOf(const Band &band);
  Tiles sweepBand(const Band &band, const Span &span, Value key, Value base, ArrayRef<Tile> carried,
                  BandStep step);
  /// All of a reduction's steps, but for those that its bounds make neutral.
  Tiles sweepSteps(ReduceOp op, Axis axis, ArrayRef<Tile> carried, Step step);

  // OnlineSoftmax.cpp
  Tiles attend(AttendOp op);
  Tiles attendToTile(AttendOp op, const Band &band, ArrayRef<Tile> state, bool isEdge);
  Tiles addRest(AttendOp op, const Band &band, ArrayRef<Tile> state, Tile from);
  Tile addValues(AttendOp op, Tile weights, Tile sum);

  // Rows.cpp: each also stores the results.
  void scan(ScanOp op);
  void sort(SortOp op);

  MapOp map;
  Nest nest;
  Strategy strategy;
  Assumptions assumptions;
  TileBuilder b;
  Type indexType;
  func::FuncOp kernel;
  bool hasFailed = false;

  /// Here the map's indices are functions of three variables, which are this block's arguments.
  Algebra algebra;
  Block sides;
  Value batchVariable, rowVariable, columnVariable;
  Index batches, rows, columns;
  /// A copy is restored at the end of each loop.
  DenseMap<Value, Tile> known;
  DenseMap<Value, Tile> bounds;
  /// The variable that each axis was last bound to, and its tile.
  std::array<Value, NumAxes> variables, coordinates;
  /// The keys that matmuls have loaded in this step, which may also be its values.
  SmallVector<std::pair<LoadOp, Tile>> loadedKeys;
  /// In a loop whose elements end at different times: those that still run.
  Tile running;

  DenseMap<std::pair<Value, Type>, Value> parameters;
  SmallVector<Index> assumedSmall;
  llvm::MapVector<Value, int64_t> alignments;
};

} // namespace heddle::fused
