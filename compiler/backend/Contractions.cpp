// A `vector.contract` on values that are the same in every lane is one matmul that a whole warp
// computes. Each lane then needs only its fragments.
//
// A matmul's result, and what is computed from it, is *held*: each lane has its elements of the
// accumulator's fragments. Any other vector is recomputed, element by element, wherever a lane
// needs it, which ends in loads.
#include "compiler/backend/Passes.h"

#include "compiler/backend/LaneUniformity.h"
#include "compiler/tile/ir/Kernel.h"

#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

namespace heddle::backend {

namespace {

/// Why a kernel's matmuls stay with single threads.
struct Obstacle {
  Location location;
  std::string reason;
};

/// Along one dimension: a part that depends on the lane, which may be null, plus a constant.
struct Coordinate {
  Value lane;
  int64_t offset = 0;
  auto key() const { return std::pair(lane.getAsOpaquePointer(), offset); }
};
using Place = SmallVector<Coordinate, 2>;
using Scalars = SmallVector<Value>;

int64_t fieldOf(DotBits bits, DotDim dim) {
  return int64_t(bits >> (dim * dotFieldBits) & ((1 << dotFieldBits) - 1));
}

/// A scalar or a vector, with elements of another width.
Value castTo(ImplicitLocOpBuilder &b, Value x, Type element) {
  Type from = getElementTypeOrSelf(x);
  if (from == element)
    return x;
  auto vector = dyn_cast<VectorType>(x.getType());
  Type type = vector ? vector.clone(element) : element;
  bool widens = from.getIntOrFloatBitWidth() < element.getIntOrFloatBitWidth();
  if (element.isInteger())
    return widens ? Value(arith::ExtSIOp::create(b, type, x)) : arith::TruncIOp::create(b, type, x);
  return widens ? Value(arith::ExtFOp::create(b, type, x)) : arith::TruncFOp::create(b, type, x);
}

class Distributor {
public:
  Distributor(gpu::GPUFuncOp kernel, const Chip &chip, bool allowTf32, const WarpOps &ops)
      : kernel(kernel), chip(chip), warpOps(ops), allowTf32(allowTf32),
        uniformity(kernel, chip.warpSize), b(kernel.getLoc(), kernel.getContext()),
        model(*smallest(MatrixInput::F16)) {}

  /// After an obstacle, the kernel is left half rewritten.
  std::optional<Obstacle> run() {
    kernel.walk([&](vector::ContractionOp op) { hold(op); });
    SmallVector<Operation *> ops;
    kernel.walk<WalkOrder::PreOrder>([&](Operation *op) {
      if (touched.contains(op))
        ops.push_back(op);
    });
    b.setInsertionPointToStart(&kernel.front());
    requireWholeWarps();
    lane = gpu::LaneIdOp::create(b, IntegerAttr());
    for (Operation *op : ops)
      if (!obstacle)
        rewrite(op);
    for (Operation *op : llvm::reverse(ops))
      if (!obstacle && !isa<scf::ForOp, scf::YieldOp>(op))
        op->erase();
    return obstacle;
  }

private:
  /// Keeps the first obstacle. The current op's rewriting goes on, with any values of the right
  /// types.
  void refuse(Location location, const Twine &reason) {
    if (!obstacle)
      obstacle = {location, reason.str()};
  }

  const MatrixInstruction *smallest(MatrixInput input) const {
    for (const MatrixInstruction &instruction : llvm::reverse(chip.matrixInstructions))
      if (instruction.input == input && !instruction.isGroup())
        return &instruction;
    return nullptr;
  }

  void hold(Value value) {
    auto type = dyn_cast<VectorType>(value.getType());
    if (!type || type.getRank() != 2)
      return refuse(value.getLoc(), "this is not a matrix");
    if (!shapes.try_emplace(value, type).second)
      return;
    if (Operation *op = value.getDefiningOp())
      touch(op);
    for (OpOperand &use : value.getUses()) {
      Operation *user = use.getOwner();
      touch(user);
      auto loop = dyn_cast<scf::ForOp>(isa<scf::YieldOp>(user) ? user->getParentOp() : user);
      if (loop) {
        unsigned number =
            use.getOperandNumber() - (loop == user ? loop.getNumControlOperands() : 0);
        touch(loop.getBody()->getTerminator());
        hold(loop.getRegionIterArg(number));
        hold(loop.getResult(number));
      } else if (isa<vector::ContractionOp>(user) || isElementwise(user)) {
        hold(user->getResult(0));
      } else if (!isa<vector::TransferWriteOp>(user)) {
        refuse(user->getLoc(), "this op needs a whole matmul in each thread");
      }
    }
  }

  void touch(Operation *op) {
    if (touched.insert(op).second && !uniformity.isConverged(op))
      refuse(op->getLoc(), "the lanes of a warp may not reach this op together");
  }

  static bool isElementwise(Operation *op) {
    return op->hasTrait<OpTrait::Elementwise>() && op->getNumResults() == 1;
  }

  void requireWholeWarps() {
    if (std::optional<ArrayRef<int32_t>> block = kernel.getKnownBlockSize()) {
      if ((*block)[0] % chip.warpSize)
        refuse(kernel.getLoc(), "its blocks are not rows of whole warps");
      return;
    }
    Value rest = arith::RemUIOp::create(b, gpu::BlockDimOp::create(b, gpu::Dimension::x),
                                        index(chip.warpSize));
    cf::AssertOp::create(b, arith::CmpIOp::create(b, arith::CmpIPredicate::eq, rest, index(0)),
                         "a block's x extent must be whole warps for vector.contract");
  }

  /// The type that the user wrote, since `unpack` changes those of a loop's values.
  VectorType typeOf(Value value) {
    return shapes.lookup_or(value, cast<VectorType>(value.getType()));
  }

  Value index(int64_t value) { return arith::ConstantIndexOp::create(b, value); }
  Value zero(Type type) { return arith::ConstantOp::create(b, b.getZeroAttr(type)); }

  Value valueOf(Coordinate at) {
    return at.lane ? b.createOrFold<arith::AddIOp>(at.lane, index(at.offset)) : index(at.offset);
  }

  /// Equal bases give the same value, so that a held element can be found by its place.
  Value lanePart(const Fragment &fragment, DotDim dim) {
    auto bases = llvm::map_to_vector(fragment.lanes, [&](DotBits e) { return fieldOf(e, dim); });
    Value &part = laneParts[bases];
    if (part)
      return part;
    OpBuilder::InsertionGuard guard(b);
    b.setInsertionPointAfterValue(lane);
    part = index(0);
    for (auto [bit, basis] : llvm::enumerate(bases)) {
      Value set = arith::ShRUIOp::create(b, lane, index(int64_t(bit)));
      set = b.createOrFold<arith::MulIOp>(arith::AndIOp::create(b, set, index(1)), index(basis));
      part = b.createOrFold<arith::AddIOp>(part, set);
    }
    reach[part] = llvm::sum_of(bases);
    return part;
  }

  /// Where each register of a fragment lies, if the instruction's corner is at `row` and `column`.
  SmallVector<Place> placesOf(const Fragment &fragment, DotDim down, DotDim across, int64_t row,
                              int64_t column) {
    SmallVector<Place> places{
        {{lanePart(fragment, down), row}, {lanePart(fragment, across), column}}};
    for (DotBits basis : fragment.registers)
      for (Place place : llvm::to_vector(places)) {
        place[0].offset += fieldOf(basis, down);
        place[1].offset += fieldOf(basis, across);
        places.push_back(place);
      }
    return places;
  }

  /// The places of a held matrix's registers, padded to whole instructions.
  SmallVector<Place> placesOf(VectorType type) {
    SmallVector<Place> places;
    for (int64_t row = 0; row < type.getDimSize(0); row += model.m)
      for (int64_t column = 0; column < type.getDimSize(1); column += model.n)
        places.append(placesOf(model.c, DimM, DimN, row, column));
    return places;
  }

  /// Whether a place lies within the vector, and is not padding.
  Value isInside(ArrayRef<int64_t> shape, const Place &place) {
    Value inside = arith::ConstantIntOp::create(b, 1, 1);
    for (auto [at, extent] : llvm::zip(place, shape))
      if (at.lane && at.offset + reach.lookup(at.lane) >= extent)
        inside = both(inside, below(valueOf(at), index(extent)));
    return inside;
  }
  Value below(Value x, Value limit) {
    return b.createOrFold<arith::CmpIOp>(arith::CmpIPredicate::ult, x, limit);
  }
  Value both(Value x, Value y) { return b.createOrFold<arith::AndIOp>(y, x); }

  Value uniform(Value scalar) {
    if (!uniformity.isUniform(scalar))
      refuse(scalar.getLoc(), "this value may differ between the lanes of a warp");
    return scalar;
  }

  /// Whether each lane can do its part of a transfer. If not, that is an obstacle.
  bool canSplit(VectorTransferOpInterface op) {
    auto type = dyn_cast<MemRefType>(uniform(op.getBase()).getType());
    if (!type || op.getMask() || isa<VectorType>(type.getElementType()))
      refuse(op.getLoc(), "this is not an unmasked access to a memref of scalars");
    return !obstacle;
  }

  /// The indices in memory of a transfer's element, and whether it is to be touched.
  std::pair<Scalars, Value> address(VectorTransferOpInterface op, VectorType vector,
                                    const Place &place) {
    Scalars indices = llvm::map_to_vector(op.getIndices(), [&](Value i) { return uniform(i); });
    Value wanted = isInside(vector.getShape(), place);
    for (auto [dim, expression] : llvm::enumerate(op.getPermutationMap().getResults()))
      if (auto along = dyn_cast<AffineDimExpr>(expression)) {
        Value &i = indices[along.getPosition()];
        i = arith::AddIOp::create(b, i, valueOf(place[dim]));
        if (!op.isDimInBounds(dim))
          wanted = both(wanted,
                        below(i, b.createOrFold<memref::DimOp>(op.getBase(), along.getPosition())));
      }
    return {indices, wanted};
  }

  Value element(Value value, const Place &place) {
    if (!isa<VectorType>(value.getType()))
      return uniform(value);
    if (auto found = held.find(value); found != held.end()) {
      for (auto [other, scalar] : llvm::zip(placesOf(shapes.lookup(value)), found->second))
        if (other[0].key() == place[0].key() && other[1].key() == place[1].key())
          return scalar;
      if (place[0].lane != lanePart(model.c, DimM) || place[1].lane != lanePart(model.c, DimN))
        refuse(value.getLoc(), "a later matmul needs this one's elements in other lanes");
      return zero(getElementTypeOrSelf(value));
    }
    SmallVector<std::pair<void *, int64_t>> key{{value.getAsOpaquePointer(), 0}};
    for (Coordinate at : place)
      key.push_back(at.key());
    Value &known = recomputed[key];
    if (!known) {
      // A load must stay where the user's was, among the stores.
      OpBuilder::InsertionGuard guard(b);
      b.setInsertionPointAfterValue(value);
      known = recompute(value, place);
    }
    return known;
  }

  Value recompute(Value value, const Place &place) {
    Operation *op = value.getDefiningOp();
    if (SplatElementsAttr splat; matchPattern(value, m_Constant(&splat)))
      return arith::ConstantOp::create(b, splat.getSplatValue<TypedAttr>());
    if (op && isElementwise(op))
      return applyAt(op, place);
    if (auto read = dyn_cast_or_null<vector::TransferReadOp>(op);
        read && uniformity.isConverged(op) && canSplit(read)) {
      auto [indices, wanted] = address(read, read.getVectorType(), place);
      auto load = [&](OpBuilder &in, Location at) {
        scf::YieldOp::create(in, at,
                             memref::LoadOp::create(in, at, read.getBase(), indices).getResult());
      };
      auto pad = [&](OpBuilder &in, Location at) {
        scf::YieldOp::create(in, at, uniform(read.getPadding()));
      };
      return scf::IfOp::create(b, wanted, load, pad).getResult(0);
    }
    if (auto turn = dyn_cast_or_null<vector::TransposeOp>(op)) {
      Place from(place.size());
      for (auto [at, dim] : llvm::zip(place, turn.getPermutation()))
        from[dim] = at;
      return element(turn.getVector(), from);
    }
    if (auto spread = dyn_cast_or_null<vector::BroadcastOp>(op)) {
      auto type = dyn_cast<VectorType>(spread.getSourceType());
      Place from(ArrayRef(place).take_back(type ? type.getRank() : 0));
      for (auto [dim, at] : llvm::enumerate(from))
        if (type.getDimSize(dim) == 1)
          at = {};
      return element(spread.getSource(), from);
    }
    refuse(value.getLoc(), "a lane cannot compute its part of this vector alone");
    return zero(getElementTypeOrSelf(value));
  }

  Value applyAt(Operation *op, const Place &place) {
    Scalars operands =
        llvm::map_to_vector(op->getOperands(), [&](Value x) { return element(x, place); });
    Operation *copy = b.clone(*op);
    copy->setOperands(operands);
    copy->getResult(0).setType(getElementTypeOrSelf(op->getResult(0)));
    return copy->getResult(0);
  }

  /// An operand before it was extended to the accumulator's type.
  static Value narrowest(Value operand) {
    while (isa_and_nonnull<arith::ExtFOp, arith::ExtSIOp>(operand.getDefiningOp()))
      operand = operand.getDefiningOp()->getOperand(0);
    return operand;
  }

  struct Choice {
    MatrixInput input;
    Type operand, accumulator;
  };

  std::optional<Choice> choose(vector::ContractionOp op, Type left, Type right) {
    Type result = getElementTypeOrSelf(op.getResultType()), i32 = b.getI32Type(),
         f32 = b.getF32Type();
    auto within = [&](unsigned bits) {
      return std::max(left.getIntOrFloatBitWidth(), right.getIntOrFloatBitWidth()) <= bits &&
             result.getIntOrFloatBitWidth() <= 32;
    };
    if (result.isInteger() && left.isInteger() && within(8))
      return Choice{MatrixInput::Int8, b.getI8Type(), i32};
    if (isa<FloatType>(result) && isa<FloatType>(left) && within(32)) {
      if (left == right && left.isF16())
        return Choice{MatrixInput::F16, left, f32};
      if (left == right && left.isBF16())
        return Choice{MatrixInput::BF16, left, f32};
      if (allowTf32 && smallest(MatrixInput::TF32))
        return Choice{MatrixInput::TF32, f32, f32};
      if (smallest(MatrixInput::F32))
        return Choice{MatrixInput::F32, f32, f32};
    }
    StringRef advice = smallest(MatrixInput::TF32) ? "; f32 needs --allow-tf32" : "";
    refuse(op.getLoc(), "no matrix instruction is exact for these types" + advice);
    return std::nullopt;
  }

  void multiply(vector::ContractionOp op) {
    SmallVector<AffineMap> maps = op.getIndexingMapsArray();
    std::array operands{narrowest(op.getLhs()), narrowest(op.getRhs())};
    AffineExpr m = maps[2].getResult(0), n = maps[2].getResult(1);
    if (!maps[0].getResultPosition(m)) {
      std::swap(maps[0], maps[1]);
      std::swap(operands[0], operands[1]);
    }
    if (op.getKind() != vector::CombiningKind::ADD || op.isMasked() || maps[0].getNumDims() != 3 ||
        maps[0].getNumResults() != 2 || maps[1].getNumResults() != 2 ||
        maps[0].getResultPosition(n) || maps[1].getResultPosition(m))
      return refuse(op.getLoc(),
                    "this is not a matmul of two matrices that adds to its accumulator");
    std::optional<Choice> choice =
        choose(op, getElementTypeOrSelf(operands[0]), getElementTypeOrSelf(operands[1]));
    if (!choice)
      return;
    const MatrixInstruction &mma = *smallest(choice->input);
    std::array<size_t, 2> outer{*maps[0].getResultPosition(m), *maps[1].getResultPosition(n)};
    int64_t depth = typeOf(operands[0]).getDimSize(1 - outer[0]);

    // Padding along K must be zero. Along M or N it only reaches padding.
    auto fragment = [&](int side, int64_t corner, int64_t k) {
      Scalars elements;
      for (Place place : placesOf(side ? mma.b : mma.a, side ? DimN : DimM, DimK, corner, k)) {
        Value inside = below(valueOf(place[1]), index(depth));
        if (outer[side])
          std::swap(place[0], place[1]);
        Value x = castTo(b, element(operands[side], place), choice->operand);
        elements.push_back(
            k + mma.k <= depth ? x : arith::SelectOp::create(b, inside, x, zero(choice->operand)));
      }
      return elements;
    };

    SmallVector<Place> places = placesOf(typeOf(op));
    size_t registers = 1 << model.c.registers.size();
    Scalars results;
    for (ArrayRef<Place> rest = places; !rest.empty(); rest = rest.drop_front(registers)) {
      Scalars totals;
      for (const Place &place : rest.take_front(registers))
        totals.push_back(castTo(b, element(op.getAcc(), place), choice->accumulator));
      for (int64_t k = 0; k < depth; k += mma.k) {
        Scalars left = fragment(0, rest[0][0].offset, k), right = fragment(1, rest[0][1].offset, k);
        totals = warpOps.multiply(b, mma, left, right, totals);
      }
      for (Value total : totals)
        results.push_back(castTo(b, total, getElementTypeOrSelf(op.getResultType())));
    }
    held[op] = results;
  }

  /// A loop carries a held matrix as a vector of its registers.
  void pack(OpOperand &use, VectorType type) {
    Scalars registers;
    for (const Place &place : placesOf(type))
      registers.push_back(element(use.get(), place));
    use.set(vector::FromElementsOp::create(
        b, VectorType::get(std::ssize(registers), type.getElementType()), registers));
  }

  void unpack(Value value, VectorType packed) {
    OpBuilder::InsertionGuard guard(b);
    b.setInsertionPointAfterValue(value);
    value.setType(packed);
    for (int64_t i = 0; i < packed.getNumElements(); ++i)
      held[value].push_back(vector::ExtractOp::create(b, value, i));
  }

  void rewrite(Operation *op) {
    b.setLoc(op->getLoc());
    b.setInsertionPoint(op);
    if (auto loop = dyn_cast<scf::ForOp>(op)) {
      for (OpOperand &first : loop.getInitArgsMutable())
        if (VectorType type = shapes.lookup(loop.getTiedLoopResult(&first))) {
          pack(first, type);
          auto packed = cast<VectorType>(first.get().getType());
          unpack(loop.getTiedLoopRegionIterArg(&first), packed);
          unpack(loop.getTiedLoopResult(&first), packed);
        }
    } else if (isa<scf::YieldOp>(op)) {
      for (auto [next, result] : llvm::zip(op->getOpOperands(), op->getParentOp()->getResults()))
        if (VectorType type = shapes.lookup(result))
          pack(next, type);
    } else if (auto write = dyn_cast<vector::TransferWriteOp>(op)) {
      if (canSplit(write))
        store(write);
    } else if (auto matmul = dyn_cast<vector::ContractionOp>(op)) {
      multiply(matmul);
    } else {
      Scalars registers =
          llvm::map_to_vector(placesOf(shapes.lookup(op->getResult(0))),
                              [&](const Place &place) { return applyAt(op, place); });
      held[op->getResult(0)] = registers;
    }
  }

  /// As the user wrote it, each lane stores every element, and may then read any.
  void store(vector::TransferWriteOp write) {
    Value matrix = write.getValueToStore();
    warpOps.synchronize(b);
    for (const Place &place : placesOf(shapes.lookup(matrix))) {
      auto [indices, wanted] = address(write, shapes.lookup(matrix), place);
      scf::IfOp::create(b, wanted, [&](OpBuilder &in, Location at) {
        memref::StoreOp::create(in, at, element(matrix, place), write.getBase(), indices);
        scf::YieldOp::create(in, at);
      });
    }
    warpOps.synchronize(b);
  }

  gpu::GPUFuncOp kernel;
  const Chip &chip;
  const WarpOps &warpOps;
  bool allowTf32;
  LaneUniformity uniformity;
  ImplicitLocOpBuilder b;
  /// Every instruction of one warp spreads its accumulator as this one does.
  const MatrixInstruction &model;
  std::optional<Obstacle> obstacle;
  Value lane;
  std::map<SmallVector<int64_t>, Value> laneParts;
  /// The largest value of each of those.
  DenseMap<Value, int64_t> reach;
  DenseSet<Operation *> touched;
  DenseMap<Value, VectorType> shapes;
  DenseMap<Value, Scalars> held;
  std::map<SmallVector<std::pair<void *, int64_t>>, Value> recomputed;
};

/// Upstream lowers a thread's own matmul only if its operands have its accumulator's type.
void extendOperands(vector::ContractionOp op) {
  ImplicitLocOpBuilder b(op.getLoc(), op);
  for (OpOperand *operand : {&op.getLhsMutable(), &op.getRhsMutable()})
    operand->set(castTo(b, operand->get(), getElementTypeOrSelf(op.getResultType())));
}

} // namespace

void distributeContractions(gpu::GPUModuleOp module, bool allowTf32, const WarpOps &ops) {
  for (auto kernel : module.getOps<gpu::GPUFuncOp>()) {
    if (!kernel.isKernel() || !tile::containsOp<vector::ContractionOp>(kernel))
      continue;
    OwningOpRef<gpu::GPUFuncOp> copy = kernel.clone();
    if (auto obstacle = Distributor(*copy, tile::chipOf(kernel), allowTf32, ops).run()) {
      kernel.walk(extendOperands);
      emitWarning(obstacle->location)
          << "each thread computes the matmuls of '" << kernel.getName()
          << "' alone, without matrix instructions: " << obstacle->reason;
    } else {
      kernel.getBody().takeBody(copy->getBody());
    }
  }
}

} // namespace heddle::backend
