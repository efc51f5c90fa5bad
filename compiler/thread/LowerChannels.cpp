// The copy engine, the mbarriers that go with it, and warps with roles.
#include "compiler/thread/BoxCopies.h"
#include "compiler/thread/SharedTile.h"
#include "compiler/thread/TensorMemoryEmitter.h"
#include "compiler/tile/analysis/Aliasing.h"

namespace heddle::thread {

using namespace tile;
using arith::CmpIPredicate;

namespace {

constexpr int mbarrierBytes = 8;
/// Barriers 0 and 1 are those of all threads and of all consumers.
constexpr int firstTurnBarrier = 2;

enum Mbarrier : uint8_t { Full, Free };

/// Beside a channel's address, each thread keeps the stage that it will fill and the one that it
/// will read next, each with the parity of the mbarrier's phase.
enum Part : uint8_t { Mbarriers, FillIndex, FillParity, ReadIndex, ReadParity };

Address mbarrierOf(Lowering &l, Value channel, Value index, Mbarrier which) {
  return {l.b.advance(l[channel][Mbarriers], index, 2 * mbarrierBytes), which * mbarrierBytes};
}

void lowerOpen(Lowering &l, OpenChannelOp op) {
  ThreadBuilder &b = l.b;
  Registers parts{l.scalar(op.getChannel())};
  // A new mbarrier counts as having ended a phase of parity one, so every stage starts free.
  for (int initial : {0, 1, 0, 0})
    parts.push_back(b.variable(b.i32(initial)));
  l.define(op.getChannel(), parts);
  ProducerOp producer = producerOf(op->getParentOfType<func::FuncOp>());
  int blocks = op.getPaired() ? 2 : 1,
      copiers = op.getTakesCopies() && producer ? warpsOf(producer) * l.chip.warpSize : 0;
  l.asLeader([&] {
    for (int stage = 0; stage < op.getChannel().getType().getStages(); ++stage) {
      l.as<MbarrierEmitter>().initMbarrier(b, mbarrierOf(l, op.getChannel(), b.i32(stage), Full),
                                           blocks * int(op.getCommits()) + copiers);
      l.as<MbarrierEmitter>().initMbarrier(
          b, mbarrierOf(l, op.getChannel(), b.i32(stage), Free),
          blocks * (op.getReleases() ? int(op.getReleases()) : numWarpsOf(op)));
    }
    // One fence shows every channel to the engine.
    auto later = llvm::make_range(std::next(op->getIterator()), op->getBlock()->end());
    if (llvm::none_of(later, llvm::IsaPred<OpenChannelOp>))
      l.as<TmaEmitter>().fenceAsync(b);
  });
}

/// Returns the stage's index and parity, and moves on to the next.
std::pair<Value, Value> takeStage(Lowering &l, TypedValue<BufferType> channel, Part part) {
  ThreadBuilder &b = l.b;
  Value indexAt = l[channel][part], parityAt = l[channel][part + 1];
  int stages = channel.getType().getStages();
  Value index = stages > 1 ? LLVM::LoadOp::create(b, b.getI32Type(), indexAt) : b.i32(0);
  Value parity = LLVM::LoadOp::create(b, b.getI32Type(), parityAt);
  Value wraps = b.compare(CmpIPredicate::eq, index, stages - 1);
  LLVM::StoreOp::create(b, b.select(wraps, b.i32(0), b.add(index, 1)), indexAt);
  LLVM::StoreOp::create(b, arith::XOrIOp::create(b, parity, b.resize(wraps, b.getI32Type())),
                        parityAt);
  return {index, parity};
}

bool takesCopies(Value channel) {
  return llvm::any_of(channel.getUsers(), [](Operation *user) {
    auto open = dyn_cast<OpenChannelOp>(user);
    return open && open.getTakesCopies();
  });
}

/// Whether a stage is in tensor memory, and some of the threads' accesses to it are of this kind.
template <typename... Ops>
bool isReachedBy(Value index) {
  return llvm::any_of(usersOfBuffer(index), llvm::IsaPred<Ops...>);
}

/// The party waits for a phase. A loader is one thread unless all of its threads copy.
void await(Lowering &l, Party party, Value channel, Address mbarrier, Value parity, Value index,
           bool fences = false) {
  auto wait = [&] {
    l.as<MbarrierEmitter>().waitForMbarrier(l.b, mbarrier, parity);
    if (fences)
      l.as<TmaEmitter>().fenceAsync(l.b);
    if (party == Party::Issuer || isReachedBy<TensorLoadOp, TensorStoreOp>(index))
      l.tensorMemory().fenceAfterSync(l.b);
  };
  if (party == Party::Consumers || (party == Party::Loader && takesCopies(channel)))
    wait();
  else
    l.asLeader(wait);
}

/// Has all that a warp's threads have done to a stage end before one of them arrives.
void finishAccesses(Lowering &l, Value index, bool fences, bool synchronizes) {
  if (isReachedBy<TensorLoadOp>(index))
    l.tensorMemory().waitForLoads(l.b);
  if (isReachedBy<TensorStoreOp>(index))
    l.tensorMemory().waitForStores(l.b);
  if (isReachedBy<TensorLoadOp, TensorStoreOp>(index))
    l.tensorMemory().fenceBeforeSync(l.b);
  // The arrival does not wait for loads in flight, and TMA and MMAs go through another proxy.
  if (fences)
    l.as<TmaEmitter>().fenceAsync(l.b);
  if (synchronizes)
    l.emitter.synchronizeWarp(l.b);
}

void lowerReserve(Lowering &l, ReserveOp op) {
  auto [index, parity] = takeStage(l, op.getChannel(), FillIndex);
  await(l, op.getParty(), op.getChannel(), mbarrierOf(l, op.getChannel(), index, Free), parity, op);
  l.define(op, {index});
}

/// It waits as a later reservation will: that of the last stage which must be free.
void lowerDrain(Lowering &l, DrainOp op) {
  ThreadBuilder &b = l.b;
  Value channel = op.getChannel();
  int stages = op.getChannel().getType().getStages(), ahead = stages - 1 - int(op.getPending());
  Value next =
      stages > 1 ? LLVM::LoadOp::create(b, b.getI32Type(), l[channel][FillIndex]) : b.i32(0);
  Value index = next, parity = LLVM::LoadOp::create(b, b.getI32Type(), l[channel][FillParity]);
  if (ahead) {
    Value wraps = b.compare(CmpIPredicate::uge, next, stages - ahead);
    index = b.select(wraps, b.add(next, ahead - stages), b.add(next, ahead));
    parity = arith::XOrIOp::create(b, parity, b.resize(wraps, b.getI32Type()));
  }
  await(l, op.getParty(), channel, mbarrierOf(l, channel, index, Free), parity, op);
  l.define(op, {next});
}

/// Bytes may land before they are announced, since the phase cannot end before this arrival.
void lowerCommit(Lowering &l, CommitOp op) {
  ThreadBuilder &b = l.b;
  Address full = mbarrierOf(l, op.getChannel(), l.scalar(op.getIndex()), Full);
  if (op.getParty() == Party::Issuer)
    return l.asLeader([&] { l.tensorMemory().arriveAfterMmas(b, full, /*block=*/nullptr); });
  if (op.getParty() == Party::Consumers) {
    finishAccesses(l, op.getIndex(), op.getFences(), /*synchronizes=*/true);
    Value lane = b.mask(b.threadId(), l.chip.warpSize - 1);
    return l.as<MbarrierEmitter>().arrive(b, full, b.compare(CmpIPredicate::eq, lane, 0),
                                          /*block=*/nullptr);
  }
  // An arrival that follows copies vouches for nothing else. A stage with no buffer is there to
  // order the thread's own loads.
  if (takesCopies(op.getChannel()) &&
      llvm::any_of(op.getIndex().getUsers(), llvm::IsaPred<StageOp>))
    l.as<MbarrierEmitter>().arriveAfterCopies(b, full, /*counts=*/true);
  else if (takesCopies(op.getChannel()))
    l.as<MbarrierEmitter>().arrive(b, full, /*predicate=*/nullptr, /*block=*/nullptr);
  l.asLeader([&] {
    Value bytes = b.i32(0);
    for (Operation *user : op.getIndex().getUsers())
      if (auto cancel = dyn_cast<CancelOp>(user)) {
        bytes = b.add(bytes, cancel.getAnswer().getType().getStageBytes());
      } else if (auto load = dyn_cast<TmaLoadOp>(user)) {
        auto window = load.getWindow().getDefiningOp<WindowOp>();
        Value own = b.i32(load.getBuffer().getType().getStageBytes());
        bytes = b.add(bytes, window && window.getFits()
                                 ? b.select(l.scalar(window.getFits()), own, b.i32(0))
                                 : own);
      }
    l.as<MbarrierEmitter>().expectBytes(b, full, bytes);
    // Else a partner that shares no load could release this stage again before it was seen free.
    if (op.getPartner())
      l.as<MbarrierEmitter>().arrive(b, full, /*predicate=*/nullptr, l.scalar(op.getPartner()));
  });
}

void lowerReceive(Lowering &l, ReceiveOp op) {
  auto [index, parity] = takeStage(l, op.getChannel(), ReadIndex);
  await(l, op.getParty(), op.getChannel(), mbarrierOf(l, op.getChannel(), index, Full), parity, op,
        op.getFences());
  l.define(op, {index});
}

Value rankInCluster(ThreadBuilder &b) {
  Value block = gpu::BlockIdOp::create(b, gpu::Dimension::x);
  return b.mask(arith::IndexCastUIOp::create(b, b.getI32Type(), block), 1);
}

/// One lane mbarriers for its warp, and another tells the partner.
void lowerRelease(Lowering &l, ReleaseOp op) {
  ThreadBuilder &b = l.b;
  Value index = l.scalar(op.getIndex()), lane = b.mask(b.threadId(), l.chip.warpSize - 1);
  Address free = mbarrierOf(l, op.getChannel(), index, Free);
  if (op.getParty() == Party::Issuer)
    return l.asLeader([&] {
      l.tensorMemory().arriveAfterMmas(b, free, /*block=*/nullptr);
      if (op.getPartner())
        l.tensorMemory().arriveAfterMmas(b, free, l.scalar(op.getPartner()));
    });
  Value mbarriers = b.compare(CmpIPredicate::ult, lane, op.getPartner() ? 2 : 1);
  if (!op.getIndex().getDefiningOp<ReceiveOp>())
    mbarriers = b.both(mbarriers, b.compare(CmpIPredicate::sge, index, 0));
  Value block;
  if (op.getPartner())
    block = b.select(b.compare(CmpIPredicate::eq, lane, 0), rankInCluster(b),
                     l.scalar(op.getPartner()));
  bool isAlone = l.role == Lowering::Alone;
  finishAccesses(l, op.getIndex(), op.getFences(), op.getAfterLoads() && !isAlone);
  l.as<MbarrierEmitter>().arrive(b, free, isAlone ? Value() : mbarriers, block);
}

/// One thread moves a block's elements, with the very arithmetic that the block describes.
void moveElements(Lowering &l, BlockOp op, Value buffer, bool loads) {
  ThreadBuilder &b = l.b;
  BlockDescription block = op.describe();
  Shape shape = shapeOf(buffer);
  Type word = b.wordType(registerType(tileOf(buffer)), 1);
  auto loop = scf::ForOp::create(b, b.i32(0), b.i32(tileOf(buffer).getNumElements()), b.i32(1));
  // It hardly ever runs, so it should take little code and few registers.
  loop->setAttr(
      "loop_annotation",
      LLVM::LoopAnnotationAttr::get(
          b.getContext(), {}, {}, {},
          LLVM::LoopUnrollAttr::get(b.getContext(), b.getBoolAttr(true), {}, {}, {}, {}, {}, {}),
          {}, {}, {}, {}, {}, {}, {}, {}, {}, {}, {}));
  b.setInsertionPointToStart(loop.getBody());
  Value element = loop.getInductionVar(), address = l.scalar(block.base), inside;
  auto indexAlong = [&](unsigned dim, Value first) {
    Value position =
        arith::ShRUIOp::create(b, b.mask(element, shape.field(dim)), b.i32(shape.shift(dim)));
    return b.add(l.scalar(first), b.resize(position, first.getType()));
  };
  for (const auto &term : block.terms) {
    Value sum = l.scalar(term.start);
    for (const auto &axis : term.axes) {
      Value index = indexAlong(axis.dim, axis.offset);
      if (axis.modulus)
        index = arith::RemSIOp::create(b, index, l.scalar(axis.modulus));
      sum = b.add(sum, b.multiply(index, l.scalar(axis.stride)));
    }
    address = b.advance(address, sum, elementBytes(buffer));
  }
  for (const auto &bound : block.bounds)
    inside =
        b.both(inside, arith::CmpIOp::create(b, bound.predicate, indexAlong(bound.dim, bound.first),
                                             l.scalar(bound.limit)));
  Value place = pointerToElement(l, buffer, element);
  if (loads)
    LLVM::StoreOp::create(b, l.emitter.loadGlobal(b, {address}, inside, b.integer(word, 0), {})[0],
                          place);
  else
    l.emitter.storeGlobal(b, {address}, inside, Value(LLVM::LoadOp::create(b, word, place)), {});
  b.setInsertionPointAfter(loop);
  l.as<TmaEmitter>().fenceAsync(b, /*global=*/!loads);
}

/// Has the leader run `byTma`, or move the elements itself if they fit no window.
void transfer(Lowering &l, Value buffer, Value block, bool loads, function_ref<void()> byTma) {
  auto window = block.getDefiningOp<WindowOp>();
  l.asLeader([&] {
    if (!window || !window.getFits())
      return byTma();
    auto elements = window.getBlock().getDefiningOp<BlockOp>();
    if (!elements) {
      l.refuse(window) << "needs a `tile.block` to fall back on";
      return;
    }
    OpBuilder::InsertionGuard guard(l.b);
    auto branch = scf::IfOp::create(l.b, l.scalar(window.getFits()), /*withElseRegion=*/true);
    l.b.setInsertionPoint(branch.thenYield());
    byTma();
    l.b.setInsertionPoint(branch.elseYield());
    moveElements(l, elements, buffer, loads);
  });
}

void lowerTmaLoad(Lowering &l, TmaLoadOp op) {
  ThreadBuilder &b = l.b;
  transfer(l, op.getBuffer(), op.getWindow(), /*loads=*/true, [&] {
    SmallVector<BoxCopy> boxes = boxesOf(l, op.getBuffer(), op.getWindow(), op.getEviction());
    Address full = mbarrierOf(l, op.getChannel(), l.scalar(op.getIndex()), Full);
    Value shared = l.scalar(op.getShared());
    b.when(shared ? b.negate(shared) : nullptr, [&] {
      for (const BoxCopy &box : boxes)
        l.as<TmaEmitter>().startTmaLoad(b, box, full, /*multicast=*/false);
    });
    for (size_t rank = 0; shared && rank < std::min<size_t>(2, boxes.size()); ++rank)
      b.when(b.both(shared, b.compare(CmpIPredicate::eq, rankInCluster(b), int64_t(rank))), [&] {
        for (size_t index = rank; index < boxes.size(); index += 2)
          l.as<TmaEmitter>().startTmaLoad(b, boxes[index], full, /*multicast=*/true);
      });
  });
}

void runAlone(Lowering &l, Block &body) {
  l.role = Lowering::Alone;
  l.lowerOps(body);
  l.role = Lowering::Team;
}

/// Leaves the builder on the consumers' side of the branch.
void lowerProducer(Lowering &l, ProducerOp op) {
  ThreadBuilder &b = l.b;
  RegisterShares shares = shareRegisters(op);
  int consumers = numWarpsOf(op->getParentOp()) * l.chip.warpSize;
  auto branch =
      scf::IfOp::create(b, b.compare(CmpIPredicate::uge, l.warpUniformThreadId(), consumers),
                        /*withElseRegion=*/true);
  b.setInsertionPoint(branch.thenYield());
  l.role = Lowering::Team;
  Value first = l.warpUniformThreadId();
  int issuersBegin = consumers + l.chip.warpSize;
  auto shrink = [&](int registers) {
    if (registers != shares.launched)
      l.as<RoleEmitter>().setRegisters(b, registers, /*grows=*/false);
  };
  auto issuers = llvm::to_vector(op->getParentOfType<func::FuncOp>().getOps<IssuerOp>());
  auto issue = [&] {
    for (IssuerOp issuer : issuers) {
      b.when(b.compare(CmpIPredicate::eq, first, issuersBegin), [&] {
        b.when(l.as<RoleEmitter>().electLane(b), [&] { runAlone(l, *issuer.getBody()); });
      });
      issuersBegin += l.chip.warpSize;
    }
  };
  if (hasIssuerGroup(op)) {
    issuersBegin = consumers + groupWarps * l.chip.warpSize;
    auto groups = scf::IfOp::create(b, b.compare(CmpIPredicate::uge, first, issuersBegin),
                                    /*withElseRegion=*/true);
    b.setInsertionPoint(groups.thenYield());
    int groupsOfConsumers = consumers / l.chip.warpSize / groupWarps;
    shrink(std::min(shares.launched, (groupsOfConsumers + 2) * shares.launched -
                                         groupsOfConsumers * shares.consumer - shares.producer));
    issue();
    b.setInsertionPoint(groups.elseYield());
  }
  shrink(shares.producer);
  bool isAlone = !copiesTiles(op);
  l.asTeam(b.add(b.threadId(), -consumers), warpsOf(op), /*barrier=*/0, [&] {
    l.asLeader([&] {
      SetVector<Value> maps;
      op->getParentOp()->walk([&](WindowOp each) { maps.insert(each.getMap()); });
      for (Value map : maps)
        if (isa<BlockArgument>(map) && isa<func::FuncOp>(map.getParentBlock()->getParentOp()))
          l.as<TmaEmitter>().prefetchMap(b, l.scalar(map));
      if (isAlone)
        runAlone(l, *op.getBody());
    });
    if (!isAlone)
      l.lowerOps(*op.getBody());
  });
  if (isAlone)
    issue();
  b.setInsertionPoint(branch.elseYield());
  if (shares.consumer != shares.launched)
    l.as<RoleEmitter>().setRegisters(b, shares.consumer, /*grows=*/true);
}

/// Each group waits at a barrier of its own, at which the other only arrives.
void lowerTurn(Lowering &l, bool takes, bool once) {
  ThreadBuilder &b = l.b;
  int threads = groupWarps * l.chip.warpSize;
  Value group = b.apply({1}, arith::DivUIOp::create(b, l.warpUniformThreadId(), b.i32(threads)));
  Value owner = takes ? group : arith::XOrIOp::create(b, group, b.i32(1));
  b.when(once ? b.compare(CmpIPredicate::eq, owner, 0) : nullptr, [&] {
    l.as<RoleEmitter>().namedBarrier(b, b.add(owner, firstTurnBarrier), 2 * threads,
                                     /*waits=*/takes);
  });
}

} // namespace

bool lowerChannelOp(Lowering &l, Operation *op) {
  if (isa<CancelOp, CancelledOp>(op) && !l.chip.stealsWork)
    throw Missing{"cluster launch control"};
  ThreadBuilder &b = l.b;
  bool isKnown = true;
  TypeSwitch<Operation *>(op)
      .Case([](WindowOp) { /* Each copy reads the window's operands for itself. */ })
      .Case([&](OpenChannelOp open) { lowerOpen(l, open); })
      .Case([&](ReserveOp reserve) { lowerReserve(l, reserve); })
      .Case([&](DrainOp drain) { lowerDrain(l, drain); })
      .Case([](IssuerOp) { /* The producer's warps branch to it. */ })
      .Case([&](CommitOp commit) { lowerCommit(l, commit); })
      .Case([&](ReceiveOp receive) { lowerReceive(l, receive); })
      .Case([&](ReleaseOp release) { lowerRelease(l, release); })
      .Case([&](TmaLoadOp load) { lowerTmaLoad(l, load); })
      .Case([&](CancelOp cancel) {
        l.asLeader([&] {
          l.as<ClusterEmitter>().startCancel(
              b, {l.scalar(cancel.getAnswer())},
              mbarrierOf(l, cancel.getChannel(), l.scalar(cancel.getIndex()), Full),
              /*multicast=*/bool(ranksOf(l, cancel.getAnswer())));
        });
      })
      .Case([&](CancelledOp read) {
        Registers answer = l.as<ClusterEmitter>().readCancelled(b, {l.scalar(read.getAnswer())});
        for (auto [result, value] : llvm::zip(read.getResults(), answer))
          l.define(result, {value});
      })
      .Case([&](TmaStoreOp store) {
        transfer(l, store.getBuffer(), store.getWindow(), /*loads=*/false, [&] {
          l.as<TmaEmitter>().startTmaStores(
              b, boxesOf(l, store.getBuffer(), store.getWindow(), store.getEviction()),
              store.getKind());
        });
      })
      .Case([&](TmaWaitOp wait) {
        l.as<TmaEmitter>().waitForTmaStores(b, wait.getWritten(), int(wait.getPending()));
      })
      .Case([&](ProducerOp producer) { lowerProducer(l, producer); })
      .Case([&](ClusterBarrierOp) { l.as<ClusterEmitter>().clusterBarrier(b); })
      .Case([&](TakeTurnOp take) { lowerTurn(l, /*takes=*/true, take.getEnds()); })
      .Case([&](PassTurnOp pass) { lowerTurn(l, /*takes=*/false, pass.getBegins()); })
      .Default([&](Operation *) { isKnown = false; });
  return isKnown;
}

} // namespace heddle::thread
