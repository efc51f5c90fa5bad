#include "compiler/tile/transforms/PersistBlocks.h"

#include "compiler/plan/ir/Plan.h"
#include "compiler/tile/analysis/Allocation.h"
#include "compiler/tile/analysis/HostCode.h"
#include "compiler/tile/ir/TensorMemory.h"
#include "compiler/tile/transforms/Passes.h"
#include "compiler/tile/transforms/ProgramOrder.h"

namespace heddle::tile {
#define GEN_PASS_DEF_PERSISTBLOCKS
#include "compiler/tile/transforms/Passes.h.inc"

namespace {

using namespace arith;

/// The shared memory that `stealPrograms` takes.
constexpr int64_t stealingBytes = 128;

/// Short programs gain more by skipping a block's start than they lose by being shared out
/// unevenly.
bool isShort(ProducerOp producer) {
  constexpr uint64_t mostIterations = 8;
  return !anyOp(producer, [](LoopLikeOpInterface loop) {
    std::optional<APInt> count = loop.getStaticTripCount();
    return !count || count->ugt(mostIterations);
  });
}

bool isUnpredictable(ProducerOp producer) {
  return !isShort(producer) &&
         containsOp<LoadOp, scf::IfOp, scf::WhileOp, scf::IndexSwitchOp>(producer);
}

/// Whether it may be how one program waits for another, which would hang if that had yet to start.
bool mayBeWait(Operation *op) {
  if (auto atomic = dyn_cast<AtomicOp>(op))
    return llvm::is_contained({Ordering::Acquire, Ordering::Both}, atomic.getOrdering()) ||
           !op->use_empty();
  return isa<LoadOp>(op) && cast<LoadOp>(op).getIsVolatile();
}

/// A cluster starts a microsecond later, and gains only where the consumers outrun the L2 cache:
/// with two blocks on a multiprocessor, each with a large tile of its own.
bool isBoundByL2(func::FuncOp kernel, ProducerOp producer) {
  constexpr int leastAccumulators = 128;
  auto isLarge = [&](Operation *op) {
    auto dot = dyn_cast<TensorDotOp>(op);
    return (dot || isa<DotOp>(op)) &&
           tileOf(dot ? Value(dot.getAccumulator()) : op->getResult(0)).getNumElements() >=
               leastAccumulators * numWarpsOf(kernel) * chipOf(kernel).warpSize;
  };
  return producer.getBlocks() > 1 && anyOp(kernel, isLarge);
}

/// Two blocks can share stages only if both take the same number of them.
bool canPair(func::FuncOp kernel, ProducerOp producer, const DenseSet<Value> &channels) {
  Uniformity isUniform;
  auto isUneven = [&](scf::ForOp loop) {
    return !llvm::all_of(loop->getOperands().take_front(3), std::ref(isUniform));
  };
  auto isReadByThreads = [&](ReleaseOp op) {
    return op.getAfterLoads() && channels.contains(op.getChannel());
  };
  return chipOf(kernel).clusterBlocks > 1 && isEnabled(kernel, Feature::Clusters) &&
         isBoundByL2(kernel, producer) &&
         !containsOp<LoadOp, AsyncCopyOp, scf::IfOp, scf::WhileOp, scf::IndexSwitchOp>(producer) &&
         !anyOp(kernel, isReadByThreads) && !anyOp(producer, isUneven);
}

/// The one axis of the grid along which the lengths of the loops change, if there is one.
std::optional<unsigned> findUnevenAxis(ProducerOp producer) {
  Worklist values;
  producer.walk([&](scf::ForOp loop) { values.insert_range(loop->getOperands().take_front(3)); });
  llvm::SmallSetVector<unsigned, 3> axes;
  while (Value value = values.next())
    if (auto id = value.getDefiningOp<ProgramIdOp>())
      axes.insert(id.getAxis());
    else if (Operation *op = value.getDefiningOp())
      values.insert_range(op->getOperands());
  return axes.size() == 1 ? std::optional(axes[0]) : std::nullopt;
}

/// Runs some ops for each of a block's programs.
class ProgramLoop : ProgramOrder {
public:
  ProgramLoop(Block::iterator begin, Block::iterator end, ArrayRef<Value> grid,
              std::optional<unsigned> unevenAxis)
      : ProgramOrder(&*begin, grid, unevenAxis), b(loop.getLoc(), loop) {
    rank = AndIOp::create(b, ProgramIdOp::create(b, 0), number(1));
    Block body;
    body.getOperations().splice(body.end(), loop->getBlock()->getOperations(), begin, end);
    body.walk([&](Operation *op) {
      if (auto id = dyn_cast<ProgramIdOp>(op))
        id.replaceAllUsesWith(ids[id.getAxis()]);
      else if (auto count = dyn_cast<NumProgramsOp>(op))
        count.replaceAllUsesWith(grid[count.getAxis()]);
    });
    loop.getBody()->getOperations().splice(loop.getBody()->getTerminator()->getIterator(),
                                           body.getOperations());
  }

  /// A cluster's blocks take programs that differ in the lowest bit. The last may have no partner.
  void pair(const DenseSet<Value> &channels) {
    b.setInsertionPointAfterValue(program);
    Value other = XOrIOp::create(b, program, number(1));
    Value paired = CmpIOp::create(b, CmpIPredicate::ult, other, programs);
    ofPartner[program] = SelectOp::create(b, paired, other, program);
    Value partner = XOrIOp::create(b, rank, ExtUIOp::create(b, b.getI32Type(), paired));
    loop.walk([&](Operation *op) {
      TypeSwitch<Operation *>(op).Case<CommitOp, ReleaseOp>([&](auto step) {
        if (channels.contains(step.getChannel()))
          step.getPartnerMutable().assign(partner);
      });
    });
    loop.walk([&](TmaLoadOp load) {
      if (!channels.contains(load.getChannel()))
        return;
      auto window = load.getWindow().getDefiningOp<WindowOp>();
      Worklist place(window.getCoordinates());
      Value same = paired;
      if (window.getFits())
        place.insert(window.getFits());
      // The same code gives the same coordinates from the same inputs, which are compared before
      // the load's loop.
      Operation *inner = load->getParentOp() == loop ? load : load->getParentOp();
      while (Value value = place.next()) {
        Operation *source = value.getDefiningOp();
        if (source && inner->isAncestor(source) && !source->getNumRegions()) {
          place.insert_range(source->getOperands());
          continue;
        }
        Value theirs = forPartner(value);
        if (!theirs)
          return;
        b.setInsertionPoint(inner);
        if (theirs != value)
          same = AndIOp::create(b, same, areEqual(value, theirs));
      }
      b.setInsertionPoint(load);
      if (window.getFits())
        same = AndIOp::create(b, same, window.getFits());
      load.getSharedMutable().assign(same);
    });
  }

private:
  Value number(int value) { return ConstantIntOp::create(b, value, 32); }

  Value areEqual(Value x, Value y) {
    auto asInteger = [&](Value value) -> Value {
      return value.getType().isInteger() ? value : PointerCastOp::create(b, b.getI64Type(), value);
    };
    return CmpIOp::create(b, CmpIPredicate::eq, asInteger(x), asInteger(y));
  }

  /// Whether a loop's argument starts and steps alike in every program, as its counter does.
  bool isSameForAll(BlockArgument carried) {
    auto owner = cast<scf::ForOp>(carried.getOwner()->getParentOp());
    if (carried == owner.getInductionVar())
      return true;
    auto step = owner.getTiedLoopYieldedValue(carried)->get().getDefiningOp<AddIOp>();
    return step && step.getLhs() == carried && isUniform(step.getRhs()) &&
           isUniform(owner.getTiedLoopInit(carried)->get());
  }

  /// What a scalar is in the partner's program, at the same iteration. Null if that is not known.
  Value forPartner(Value value) {
    if (auto found = ofPartner.find(value); found != ofPartner.end())
      return found->second;
    Operation *op = value.getDefiningOp();
    if (loop.isDefinedOutsideOfLoop(value))
      return value;
    if (!op)
      return isSameForAll(cast<BlockArgument>(value)) ? value : Value();
    if (isa<scf::ForOp>(op))
      return {};
    IRMapping mapping;
    for (Value input : op->getOperands()) {
      Value theirs = forPartner(input);
      if (!theirs)
        return ofPartner[value] = {};
      mapping.map(input, theirs);
    }
    if (llvm::all_of(op->getOperands(),
                     [&](Value input) { return mapping.lookup(input) == input; }))
      return ofPartner[value] = value;
    b.setInsertionPointAfter(op);
    b.clone(*op, mapping);
    return ofPartner[value] = mapping.lookup(value);
  }

  ImplicitLocOpBuilder b;
  Value rank;
  DenseMap<Value, Value> ofPartner;
  Uniformity isUniform;
};

/// As many blocks as run at once, in whole clusters. The caller's grid goes in as arguments.
void relaunch(plan::LaunchOp launch, int blocksPerProcessor, int clusterBlocks) {
  ImplicitLocOpBuilder b(launch.getLoc(), launch);
  auto number = [&](int64_t value) { return plan::constant(b, value); };
  Value programs = number(1);
  for (Value extent : launch.getGrid()) {
    programs = MulIOp::create(b, programs, extent);
    launch.getArgumentsMutable().append(TruncIOp::create(b, b.getI32Type(), extent).getResult());
  }
  Value resident = MulIOp::create(b, plan::MultiprocessorsOp::create(b, b.getI64Type()),
                                  number(blocksPerProcessor));
  Value wanted = AddIOp::create(b, programs, number(clusterBlocks - 1));
  Value blocks = MinSIOp::create(b, wanted, MaxSIOp::create(b, resident, number(clusterBlocks)));
  launch->setOperands(0, 3,
                      {AndIOp::create(b, blocks, number(-clusterBlocks)), number(1), number(1)});
}

/// What each role does for one program, the producer first. The rest happens once in a block.
SmallVector<llvm::iterator_range<Block::iterator>> programOfEachRole(func::FuncOp kernel,
                                                                     ProducerOp producer) {
  auto isOnce = [](Operation &op) {
    return TypeSwitch<Operation *, bool>(&op)
        .Case([](TakeTurnOp take) { return take.getEnds(); })
        .Case([](PassTurnOp pass) { return pass.getBegins(); })
        .Default(llvm::IsaPred<TmaWaitOp, CloseTensorMemoryOp, func::ReturnOp>);
  };
  Block::iterator begin = std::next(producer->getIterator()), end = kernel.front().end();
  if (isa<PassTurnOp>(*begin) && isOnce(*begin))
    ++begin;
  while (isOnce(*std::prev(end)))
    --end;
  Block::iterator filled = producer.getBody()->end();
  while (isa<AsyncCommitOp, AsyncWaitOp>(*std::prev(filled)))
    --filled;
  SmallVector<llvm::iterator_range<Block::iterator>> roles{{producer.getBody()->begin(), filled},
                                                           {begin, end}};
  // An issuer ends with three steps on a channel of its own.
  for (IssuerOp issuer : kernel.getOps<IssuerOp>())
    roles.push_back(llvm::drop_end(*issuer.getBody(), 3));
  return roles;
}

/// Persistence by cluster launch control, for programs whose work is not known in advance. The grid
/// stays the user's. Once the producer has loaded all of a program, it cancels a block that has not
/// started, and a channel brings that block's ids to every role.
void stealPrograms(func::FuncOp kernel, ProducerOp producer) {
  constexpr int stages = 2;
  ImplicitLocOpBuilder b = builderAtTop(kernel);
  auto answer = BufferType::get(RankedTensorType::get({2}, b.getI64Type()), Layout::shared({1}));
  Value ring = AllocOp::create(b, answer.withStages(stages));
  int readers = numWarpsOf(kernel) + int(llvm::range_size(kernel.getOps<IssuerOp>())) +
                (copiesTiles(producer) ? warpsOf(producer) : 1);
  Value channel = openChannel(b, stages, /*commits=*/1, /*releases=*/readers).getChannel();

  for (auto ops : programOfEachRole(kernel, producer)) {
    b.setInsertionPoint(&*ops.begin());
    SmallVector<Value> first;
    for (int axis = 0; axis < 3; ++axis)
      first.push_back(ProgramIdOp::create(b, axis));
    auto loop = scf::WhileOp::create(
        b, ValueRange(first).getTypes(), first, [](OpBuilder &, Location, ValueRange) {},
        [](OpBuilder &inside, Location at, ValueRange ids) {
          scf::YieldOp::create(inside, at, ids);
        });
    Block *body = loop.getBeforeBody();
    body->getOperations().splice(body->end(), loop->getBlock()->getOperations(), ops.begin(),
                                 ops.end());
    body->walk([&](ProgramIdOp id) { id.replaceAllUsesWith(body->getArgument(id.getAxis())); });

    b.setInsertionPointToEnd(body);
    if (loop->getParentOp() == producer) {
      Value index = ReserveOp::create(b, channel);
      CancelOp::create(b, stageOf(b, ring, index), channel, index);
      CommitOp::create(b, channel, index, Value());
    }
    Value index = ReceiveOp::create(b, channel);
    auto next = CancelledOp::create(b, stageOf(b, ring, index));
    ReleaseOp::create(b, channel, index, Value(), /*after_loads=*/true, /*fences=*/true);
    scf::ConditionOp::create(b, next.getSucceeded(), next.getResults().drop_front());
  }
}

void persist(func::FuncOp kernel, ProducerOp producer) {
  if (isUnpredictable(producer)) {
    kernel.emitRemark("blocks are persistent, and take over programs that have yet to start");
    return stealPrograms(kernel, producer);
  }
  DenseSet<Value> channels;
  producer.walk([&](ReserveOp reserve) {
    if (reserve->getParentOp() != producer)
      channels.insert(reserve.getChannel());
  });
  bool pairs = canPair(kernel, producer, channels);
  std::optional<unsigned> unevenAxis = findUnevenAxis(producer);
  kernel.emitRemark("blocks are persistent, ")
      << producer.getBlocks() << " on each multiprocessor"
      << (pairs ? ", in clusters of two that fetch once what both load" : "")
      << (unevenAxis ? ", and take long programs together with short ones" : "");
  for (plan::LaunchOp launch : plan::launchesOf(kernel))
    relaunch(launch, int(producer.getBlocks()), pairs ? 2 : 1);
  SmallVector<Value> grid;
  for (int axis = 0; axis < 3; ++axis)
    grid.push_back(addParameter(kernel, IntegerType::get(kernel.getContext(), 32)));
  SmallVector<ProgramLoop, 0> loops;
  for (auto ops : programOfEachRole(kernel, producer))
    loops.emplace_back(ops.begin(), ops.end(), grid, unevenAxis);
  if (!pairs)
    return;
  for (ProgramLoop &loop : loops)
    loop.pair(channels);
  for (OpenChannelOp open : kernel.getOps<OpenChannelOp>())
    open.setPaired(channels.contains(open.getChannel()));
  // No block may arrive at the mbarriers of one that has not opened its channels, or has ended.
  BarrierOp opened = *kernel.getOps<BarrierOp>().begin();
  for (Operation *place : {opened.getOperation(), kernel.front().getTerminator()}) {
    ImplicitLocOpBuilder b(kernel.getLoc(), place);
    ClusterBarrierOp::create(b);
  }
  opened.erase();
}

struct PersistBlocks : impl::PersistBlocksBase<PersistBlocks> {
  void runOnOperation() override {
    for (func::FuncOp kernel : getOperation().getOps<func::FuncOp>()) {
      ProducerOp producer = producerOf(kernel);
      if (!producer)
        continue;
      if (StringRef obstacle = obstacleToPersisting(kernel, producer); !obstacle.empty())
        kernel.emitRemark("blocks are not persistent: ") << obstacle;
      else
        persist(kernel, producer);
    }
  }
};

} // namespace

StringRef obstacleToPersisting(func::FuncOp kernel, ProducerOp producer) {
  if (!isEnabled(kernel, Feature::PersistentBlocks))
    return "that is disabled";
  if (producer.getSingleWarp() && producer.getBlocks() > 1)
    return "a crowd of blocks hides the start of each";
  if (anyOp(kernel, mayBeWait))
    return "its programs may wait for one another";
  if (isUnpredictable(producer) && !(chipOf(kernel).stealsWork && producer.getBlocks() == 1 &&
                                     isEnabled(kernel, Feature::WorkStealing)))
    return "its programs' work is not known in advance, so the hardware shares it out better";
  if (residentBlocks(kernel, isUnpredictable(producer) ? stealingBytes : 0, /*repeats=*/true) <
      producer.getBlocks())
    return "its last buffers need the rings' memory";
  return {};
}

} // namespace heddle::tile
