// TMA, the mbarriers that go with it, and warps with roles.
#include "compiler/thread/SharedTile.h"
#include "compiler/tile/analysis/Aliasing.h"

#include "mlir/AsmParser/AsmParser.h"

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
  int commits = blocks * int(op.getCommits()) + copiers;
  int releases = blocks * (op.getReleases() ? int(op.getReleases()) : numWarpsOf(op));
  l.asLeader([&] {
    for (int stage = 0; stage < op.getChannel().getType().getStages(); ++stage)
      for (auto [which, arrivals] : {std::pair(Full, commits), {Free, releases}})
        l.as<MbarrierEmitter>().initMbarrier(mbarrierOf(l, op.getChannel(), b.i32(stage), which),
                                             arrivals);
    // One fence, after the last channel, shows all the new mbarriers to TMA.
    auto later = llvm::make_range(std::next(op->getIterator()), op->getBlock()->end());
    if (llvm::none_of(later, llvm::IsaPred<OpenChannelOp>))
      l.as<TmaEmitter>().fenceAsync();
  });
}

/// The index and the parity of the stage that the thread fills or reads next.
std::pair<Value, Value> nextStage(Lowering &l, TypedValue<BufferType> channel, Part part) {
  Value index = channel.getType().getStages() > 1 ? l.b.loadI32(l[channel][part]) : l.b.i32(0);
  return {index, l.b.loadI32(l[channel][part + 1])};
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
    l.as<MbarrierEmitter>().waitForMbarrier(mbarrier, parity);
    if (fences)
      l.as<TmaEmitter>().fenceAsync();
    if (party == Party::Issuer || isReachedBy<TensorLoadOp, TensorStoreOp>(index))
      l.emitter.tensorMemory()->fenceAfterSync();
  };
  if (party == Party::Consumers || (party == Party::Loader && takesCopies(channel)))
    wait();
  else
    l.asLeader(wait);
}

/// Ends a warp's accesses to a stage, so that one of its threads can arrive for all.
void finishAccesses(Lowering &l, Value index, bool fences, bool synchronizes) {
  if (isReachedBy<TensorLoadOp>(index))
    l.emitter.tensorMemory()->waitForLoads();
  if (isReachedBy<TensorStoreOp>(index))
    l.emitter.tensorMemory()->waitForStores();
  if (isReachedBy<TensorLoadOp, TensorStoreOp>(index))
    l.emitter.tensorMemory()->fenceBeforeSync();
  // The arrival does not wait for loads in flight, and TMA and MMAs go through another proxy.
  if (fences)
    l.as<TmaEmitter>().fenceAsync();
  if (synchronizes)
    l.emitter.synchronizeWarp();
}

/// Waits until the next stage is free or full, makes it the op's result, and moves on by one.
template <typename Op>
void takeStage(Lowering &l, Op op, Mbarrier until, bool fences) {
  ThreadBuilder &b = l.b;
  TypedValue<BufferType> channel = op.getChannel();
  Part part = until == Free ? FillIndex : ReadIndex;
  auto [index, parity] = nextStage(l, channel, part);
  Value wraps = b.equals(index, channel.getType().getStages() - 1);
  LLVM::StoreOp::create(b, b.select(wraps, b.i32(0), b.add(index, 1)), l[channel][part]);
  LLVM::StoreOp::create(b, b.flip(parity, b.toI32(wraps)), l[channel][part + 1]);
  await(l, op.getParty(), channel, mbarrierOf(l, channel, index, until), parity, op, fences);
  l.define(op, {index});
}

/// It waits as a later reservation will: that of the last stage which must be free.
void lowerDrain(Lowering &l, DrainOp op) {
  ThreadBuilder &b = l.b;
  int stages = op.getChannel().getType().getStages(), ahead = stages - 1 - int(op.getPending());
  auto [index, parity] = nextStage(l, op.getChannel(), FillIndex);
  l.define(op, {index});
  if (ahead) {
    Value wraps = b.compare(CmpIPredicate::uge, index, stages - ahead);
    index = b.select(wraps, b.add(index, ahead - stages), b.add(index, ahead));
    parity = b.flip(parity, b.toI32(wraps));
  }
  await(l, op.getParty(), op.getChannel(), mbarrierOf(l, op.getChannel(), index, Free), parity, op);
}

/// Bytes may land before they are announced, since the phase cannot end before this arrival.
void lowerCommit(Lowering &l, CommitOp op) {
  ThreadBuilder &b = l.b;
  auto &mbarriers = l.as<MbarrierEmitter>();
  Address full = mbarrierOf(l, op.getChannel(), l.scalar(op.getIndex()), Full);
  if (op.getParty() == Party::Issuer)
    return l.asLeader([&] { l.emitter.tensorMemory()->arriveAfterMmas(full); });
  if (op.getParty() == Party::Consumers) {
    finishAccesses(l, op.getIndex(), op.getFences(), /*synchronizes=*/true);
    Value lane = b.mask(b.threadId(), l.chip.warpSize - 1);
    return mbarriers.arrive(full, b.equals(lane, 0));
  }
  // An arrival after copies orders only those copies. A stage with no buffer is there to order the
  // thread's own loads, so it needs a plain arrival.
  if (takesCopies(op.getChannel()) &&
      llvm::any_of(op.getIndex().getUsers(), llvm::IsaPred<StageOp>))
    mbarriers.arriveAfterCopies(full, /*counts=*/true);
  else if (takesCopies(op.getChannel()))
    mbarriers.arrive(full);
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
    mbarriers.expectBytes(full, bytes);
    // Else a partner that shares no load could release this stage again before it was seen free.
    if (op.getPartner())
      mbarriers.arrive(full, /*predicate=*/nullptr, l.scalar(op.getPartner()));
  });
}

Value rankInCluster(ThreadBuilder &b) { return b.mask(b.blockId(gpu::Dimension::x), 1); }

/// One lane arrives for its warp, and another at the partner's mbarrier.
void lowerRelease(Lowering &l, ReleaseOp op) {
  ThreadBuilder &b = l.b;
  Value index = l.scalar(op.getIndex()), lane = b.mask(b.threadId(), l.chip.warpSize - 1);
  Address free = mbarrierOf(l, op.getChannel(), index, Free);
  if (op.getParty() == Party::Issuer)
    return l.asLeader([&] {
      l.emitter.tensorMemory()->arriveAfterMmas(free);
      if (op.getPartner())
        l.emitter.tensorMemory()->arriveAfterMmas(
            free, arith::ShLIOp::create(b, b.i32(1), l.scalar(op.getPartner())));
    });
  Value arrives = b.compare(CmpIPredicate::ult, lane, op.getPartner() ? 2 : 1);
  if (!op.getIndex().getDefiningOp<ReceiveOp>())
    arrives = b.both(arrives, b.compare(CmpIPredicate::sge, index, 0));
  Value rank;
  if (op.getPartner())
    rank = b.select(b.equals(lane, 0), rankInCluster(b), l.scalar(op.getPartner()));
  bool isAlone = l.role == Lowering::Alone;
  finishAccesses(l, op.getIndex(), op.getFences(), op.getAfterLoads() && !isAlone);
  l.as<MbarrierEmitter>().arrive(free, isAlone ? Value() : arrives, rank);
}

/// One thread moves the elements of a block access, with the very arithmetic that the op describes.
void moveElements(Lowering &l, BlockOp op, Value buffer, bool loads) {
  ThreadBuilder &b = l.b;
  BlockDescription block = op.describe();
  Shape shape = shapeOf(buffer);
  Type word = b.wordType(registerType(tileOf(buffer)), 1);
  auto loop = scf::ForOp::create(b, b.i32(0), b.i32(tileOf(buffer).getNumElements()), b.i32(1));
  // It hardly ever runs, so it should take little code and few registers.
  loop->setAttr("loop_annotation",
                parseAttribute("#llvm.loop_annotation<unroll = <disable = true>>", b.getContext()));
  b.setInsertionPointToStart(loop.getBody());
  Value element = loop.getInductionVar(), address = l.scalar(block.base), inside;
  auto indexAlong = [&](unsigned dim, Value first) {
    Value position = b.shiftRight(b.mask(element, shape.field(dim)), shape.shift(dim));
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
    LLVM::StoreOp::create(b, l.emitter.loadGlobal({address}, inside, b.integer(word, 0), {})[0],
                          place);
  else
    l.emitter.storeGlobal({address}, inside, Value(LLVM::LoadOp::create(b, word, place)), {});
  b.setInsertionPointAfter(loop);
  l.as<TmaEmitter>().fenceAsync(/*global=*/!loads);
}

/// Has the leader run `byTma`, or move the elements itself if they fit no window.
void transfer(Lowering &l, Value buffer, Value block, bool loads, function_ref<void()> byTma) {
  auto window = block.getDefiningOp<WindowOp>();
  l.asLeader([&] {
    if (!window || !window.getFits())
      return byTma();
    auto elements = window.getBlock().getDefiningOp<BlockOp>();
    if (!elements)
      return l.refuse(window, "needs a `tile.block` to fall back on");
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
        l.as<TmaEmitter>().startTmaLoad(box, full);
    });
    // The two thread blocks that share a load take turns, and each sends its boxes to both.
    for (BoxCopy &box : boxes)
      box.ranks = b.i32(0b11);
    for (size_t rank = 0; shared && rank < std::min<size_t>(2, boxes.size()); ++rank)
      b.when(b.both(shared, b.equals(rankInCluster(b), int64_t(rank))), [&] {
        for (size_t index = rank; index < boxes.size(); index += 2)
          l.as<TmaEmitter>().startTmaLoad(boxes[index], full);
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
      l.as<RoleEmitter>().setRegisters(registers, /*grows=*/false);
  };
  auto issuers = llvm::to_vector(op->getParentOfType<func::FuncOp>().getOps<IssuerOp>());
  auto issue = [&] {
    for (IssuerOp issuer : issuers) {
      b.when(b.equals(first, issuersBegin), [&] {
        b.when(l.as<RoleEmitter>().electLane(), [&] { runAlone(l, *issuer.getBody()); });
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
          l.as<TmaEmitter>().prefetchMap(l.scalar(map));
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
    l.as<RoleEmitter>().setRegisters(shares.consumer, /*grows=*/true);
}

/// Each warpgroup waits at a barrier of its own, at which the other only arrives.
void lowerTurn(Lowering &l, bool takes, bool once) {
  ThreadBuilder &b = l.b;
  int threads = groupWarps * l.chip.warpSize;
  Value group = b.apply({1}, arith::DivUIOp::create(b, l.warpUniformThreadId(), b.i32(threads)));
  Value owner = takes ? group : b.flip(group, b.i32(1));
  b.when(once ? b.equals(owner, 0) : nullptr, [&] {
    l.as<RoleEmitter>().namedBarrier(b.add(owner, firstTurnBarrier), 2 * threads,
                                     /*waits=*/takes);
  });
}

void lowerTmaStore(Lowering &l, TmaStoreOp op) {
  transfer(l, op.getBuffer(), op.getWindow(), /*loads=*/false, [&] {
    l.as<TmaEmitter>().startTmaStores(boxesOf(l, op.getBuffer(), op.getWindow(), op.getEviction()),
                                      op.getKind());
  });
}

void lowerCancel(Lowering &l, CancelOp op) {
  l.asLeader([&] {
    Address full = mbarrierOf(l, op.getChannel(), l.scalar(op.getIndex()), Full);
    l.as<ClusterEmitter>().startCancel({l.scalar(op.getAnswer())}, full,
                                       /*multicast=*/bool(ranksOf(l, op.getAnswer())));
  });
}

void lowerCancelled(Lowering &l, CancelledOp op) {
  l.defineAll(op.getResults(), l.as<ClusterEmitter>().readCancelled({l.scalar(op.getAnswer())}));
}

} // namespace

bool lowerChannelOp(Lowering &l, Operation *op) {
  // Each copy reads its window's operands for itself, and the producer's warps branch to an issuer.
  if (isa<WindowOp, IssuerOp>(op))
    return true;
  return l.dispatch(
      op, lowerOpen, lowerDrain, lowerCommit, lowerRelease, lowerTmaLoad, lowerTmaStore,
      lowerCancel, lowerCancelled, lowerProducer,
      [&](ReserveOp reserve) { takeStage(l, reserve, Free, /*fences=*/false); },
      [&](ReceiveOp receive) { takeStage(l, receive, Full, receive.getFences()); },
      [&](TmaWaitOp wait) {
        l.as<TmaEmitter>().waitForTmaStores(wait.getWritten(), int(wait.getPending()));
      },
      [&](ClusterBarrierOp) { l.as<ClusterEmitter>().clusterBarrier(); },
      [&](TakeTurnOp take) { lowerTurn(l, /*takes=*/true, take.getEnds()); },
      [&](PassTurnOp pass) { lowerTurn(l, /*takes=*/false, pass.getBegins()); });
}

} // namespace heddle::thread
