#include "compiler/tile/transforms/PersistBlocks.h"

#include "compiler/plan/ir/Plan.h"
#include "compiler/tile/analysis/Allocation.h"
#include "compiler/tile/analysis/HostCode.h"
#include "compiler/tile/ir/TensorMemory.h"
#include "compiler/tile/transforms/Passes.h"
#include "compiler/tile/transforms/ProgramOrder.h"
#include "compiler/tile/transforms/StealPrograms.h"

#include <list>

namespace heddle::tile {
#define GEN_PASS_DEF_PERSISTBLOCKS
#include "compiler/tile/transforms/Passes.h.inc"

namespace {

using namespace arith;

template <typename Op>
bool any(Operation *root, function_ref<bool(Op)> test) {
  return root->walk([&](Op op) { return WalkResult(failure(test(op))); }).wasInterrupted();
}

/// Starting a short program takes longer than an uneven share of them loses.
bool isShort(ProducerOp producer) {
  constexpr uint64_t mostIterations = 8;
  return !any<LoopLikeOpInterface>(producer, [](LoopLikeOpInterface loop) {
    std::optional<APInt> count = loop.getStaticTripCount();
    return !count || count->ugt(mostIterations);
  });
}

bool isUnpredictable(ProducerOp producer) {
  return !isShort(producer) &&
         any<Operation *>(producer,
                          llvm::IsaPred<LoadOp, scf::IfOp, scf::WhileOp, scf::IndexSwitchOp>);
}

} // namespace

StringRef obstacleToPersisting(func::FuncOp kernel, ProducerOp producer) {
  if (!isEnabled(kernel, Feature::PersistentBlocks))
    return "that is disabled";
  if (producer.getSingleWarp() && producer.getBlocks() > 1)
    return "a crowd of blocks hides the start of each";
  if (any<AtomicOp>(kernel,
                    [](AtomicOp op) {
                      return op.getOrdering() == Ordering::Acquire ||
                             op.getOrdering() == Ordering::Both || !op.use_empty();
                    }) ||
      any<LoadOp>(kernel, [](LoadOp op) { return op.getIsVolatile(); }))
    return "its programs may wait for one another";
  if (isUnpredictable(producer) && !(chipOf(kernel).stealsWork && producer.getBlocks() == 1 &&
                                     isEnabled(kernel, Feature::WorkStealing)))
    return "its programs' work is not known in advance, so the hardware shares it out better";
  int64_t bytes = allocateShared(kernel, /*repeats=*/true).totalBytes +
                  (isUnpredictable(producer) ? stealingBytes : 0);
  if (blocksThatFit(chipOf(kernel), bytes) < producer.getBlocks())
    return "its last buffers need the rings' memory";
  return {};
}

namespace {

/// A cluster starts a microsecond later, and gains only where the consumers outrun the L2 cache:
/// with two blocks on a multiprocessor, each with a large tile of its own.
bool isHungry(func::FuncOp kernel, ProducerOp producer) {
  constexpr int leastAccumulators = 128;
  auto isLarge = [&](Operation *op) {
    auto dot = dyn_cast<TensorDotOp>(op);
    return (dot || isa<DotOp>(op)) &&
           tileOf(dot ? Value(dot.getAccumulator()) : op->getResult(0)).getNumElements() >=
               leastAccumulators * numWarpsOf(kernel) * chipOf(kernel).warpSize;
  };
  return producer.getBlocks() > 1 && any<Operation *>(kernel, isLarge);
}

/// Two blocks can share stages only if both take the same number of them.
bool canPair(func::FuncOp kernel, ProducerOp producer, const DenseSet<Value> &channels) {
  Uniformity isUniform;
  return chipOf(kernel).clusterBlocks > 1 && isEnabled(kernel, Feature::Clusters) &&
         isHungry(kernel, producer) &&
         !any<Operation *>(
             producer,
             llvm::IsaPred<LoadOp, AsyncCopyOp, scf::IfOp, scf::WhileOp, scf::IndexSwitchOp>) &&
         !any<ReleaseOp>(kernel,
                         [&](ReleaseOp op) {
                           return op.getAfterLoads() && channels.contains(op.getChannel());
                         }) &&
         !any<scf::ForOp>(producer, [&](scf::ForOp loop) {
           return !llvm::all_of(loop->getOperands().take_front(3), std::ref(isUniform));
         });
}

/// The one axis of the grid along which the lengths of the loops change, if there is one.
std::optional<unsigned> findUnevenAxis(ProducerOp producer) {
  SetVector<Value> values;
  producer.walk([&](scf::ForOp loop) { values.insert_range(loop->getOperands().take_front(3)); });
  llvm::SmallSetVector<unsigned, 3> axes;
  for (size_t i = 0; i < values.size(); ++i)
    if (auto id = values[i].getDefiningOp<ProgramIdOp>())
      axes.insert(id.getAxis());
    else if (Operation *op = values[i].getDefiningOp())
      values.insert_range(op->getOperands());
  return axes.size() == 1 ? std::optional(axes[0]) : std::nullopt;
}

/// Runs some ops for each of a block's programs.
class ProgramLoop {
public:
  ProgramLoop(Block::iterator begin, Block::iterator end, ArrayRef<Value> grid,
              std::optional<unsigned> unevenAxis)
      : b(begin->getLoc(), &*begin) {
    ProgramOrder order(b, grid, unevenAxis);
    rank = AndIOp::create(b, ProgramIdOp::create(b, 0), number(1));
    loop = scf::ForOp::create(b, number(0), order.rounds, number(1));
    b.setInsertionPointToStart(loop.getBody());
    std::array<Value, 3> ids = order.idsIn(loop.getInductionVar());
    programs = order.programs;
    program = order.program;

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
      TypeSwitch<Operation *>(op).Case<CommitOp, ReleaseOp>([&](auto mbarrier) {
        if (channels.contains(mbarrier.getChannel()))
          mbarrier.getPartnerMutable().assign(partner);
      });
    });
    loop.walk([&](TmaLoadOp load) {
      if (!channels.contains(load.getChannel()))
        return;
      auto window = load.getWindow().getDefiningOp<WindowOp>();
      SetVector<Value> place(llvm::from_range, window.getCoordinates());
      Value same = paired;
      if (window.getFits())
        place.insert(window.getFits());
      // The same code gives the same coordinates from the same inputs, which are compared before
      // the load's loop.
      Operation *inner = load->getParentOp() == loop ? load : load->getParentOp();
      for (size_t i = 0; i < place.size(); ++i) {
        Value value = place[i];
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

  /// Whether a carried value starts and steps alike in every program.
  bool isSameForAll(BlockArgument carried) {
    auto owner = cast<scf::ForOp>(carried.getOwner()->getParentOp());
    auto step = owner.getTiedLoopYieldedValue(carried)->get().getDefiningOp<AddIOp>();
    return step && step.getLhs() == carried && isUniform(step.getRhs()) &&
           isUniform(owner.getTiedLoopInit(carried)->get());
  }

  /// What a scalar is in the partner's program, at the same iteration. Null if that is not known.
  Value forPartner(Value value) {
    if (auto found = ofPartner.find(value); found != ofPartner.end())
      return found->second;
    Operation *op = value.getDefiningOp();
    if (loop.isDefinedOutsideOfLoop(value) || scf::getForInductionVarOwner(value))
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
  scf::ForOp loop;
  Value programs, program, rank;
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

void persist(func::FuncOp kernel, ProducerOp producer) {
  if (isUnpredictable(producer)) {
    kernel.emitRemark("blocks are persistent, and take over programs that have yet to start");
    return stealPrograms(producer, programOfEachRole(kernel, producer));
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
  std::list<ProgramLoop> loops;
  for (auto ops : programOfEachRole(kernel, producer))
    loops.emplace_back(ops.begin(), ops.end(), grid, unevenAxis);
  if (!pairs)
    return;
  for (ProgramLoop &loop : loops)
    loop.pair(channels);
  for (OpenChannelOp open : kernel.getOps<OpenChannelOp>())
    open.setPaired(channels.contains(open.getChannel()));
  // No block may mbarrier one that has not opened its channels, or that has ended.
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
} // namespace heddle::tile
