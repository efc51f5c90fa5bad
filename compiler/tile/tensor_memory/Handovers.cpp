#include "compiler/tile/tensor_memory/Handovers.h"

#include "compiler/tile/analysis/Aliasing.h"
#include "compiler/tile/analysis/Allocation.h"
#include "compiler/tile/analysis/Pressure.h"

namespace heddle::tile {

namespace {

using enum Party;

/// For the mbarriers that are still to come.
constexpr int64_t slackBytes = 512;
/// A thread cannot fetch more at once and still work on it.
constexpr int mostFetched = 128;

Type tileIn(Operation *access) {
  return (isa<TensorStoreOp>(access) ? access->getOperand(0) : access->getResult(0)).getType();
}

class Handovers {
public:
  Handovers(func::FuncOp kernel, Residents &residents, bool forRoles)
      : kernel(kernel), residents(residents), forRoles(forRoles), warps(numWarpsOf(kernel)),
        b(kernel.getLoc(), kernel.getContext()), isBehind(residents.accumulators.size()) {
    for (Issue &issue : residents.issues)
      for (Operation *op = issue.first; op != issue.dot->getNextNode(); op = op->getNextNode())
        issueOf[op] = &issue;
  }

  IssuerOps run(int spareColumns) {
    for (Issue &issue : residents.issues)
      classify(issue);
    for (auto [behind, resident] : llvm::zip(isBehind, residents.accumulators))
      behind |= llvm::any_of(resident.accesses, [&](Operation *op) {
        return isa<TensorStoreOp>(op) && llvm::any_of(resident.dots, [&](Operation *dot) {
                 return loopAround(dot) && loopAround(dot)->isAncestor(op);
               });
      });
    for (auto [op, issue] : issueOf)
      ops[issuerOf(*issue)].insert(op);
    auto grow = [&](Resident &resident) {
      int columns = columnsOf(resident.ring.getType());
      if (!forRoles || !resident.mayRotate || columns > spareColumns ||
          !isEnabled(kernel, Feature::Overlap))
        return;
      spareColumns -= columns;
      setStages(resident.ring, 2);
    };
    llvm::for_each(residents.accumulators, grow);
    llvm::for_each(residents.operands, grow);

    for (Resident &resident : residents.operands)
      lendTensorOperands(resident);
    for (AllocOp ring : rings)
      lendRing(ring);
    for (Issue &issue : residents.issues) {
      lendInPlace(issue);
      rotateScales(issue);
    }
    for (auto [number, resident] : llvm::enumerate(residents.accumulators))
      shareAccumulator(resident, isBehind[number]);
    if (forRoles)
      joinProducer();
    for (Issue &issue : residents.issues)
      issue.wait->erase();
    return ops;
  }

private:
  /// The buffers that a dot reads where they lie, by the op for all of which they are ready.
  using Loans = llvm::MapVector<Operation *, SmallVector<Value>>;

  unsigned issuerOf(const Issue &issue) const { return isBehind[issue.slot]; }

  /// Notes that the op is an issuer's.
  template <typename Op>
  Op by(unsigned issuer, Op op) {
    ops[issuer].insert(op);
    return op;
  }

  /// Has an issuer release a stage once its MMAs up to `last` are done.
  void releaseAfter(Operation *last, unsigned issuer, Value channel, Value index) {
    b.setInsertionPointAfter(last);
    by(issuer, ReleaseOp::create(b, channel, index, /*partner=*/Value(), /*after_loads=*/false,
                                 /*fences=*/false, Issuer));
  }

  void classify(Issue &issue) {
    isBehind[issue.slot] |= isInTensorMemory(issue.dot.getA());
    for (Value buffer : issue.buffers) {
      if (forRoles && arrivalOf(buffer))
        continue;
      Operation *span = issue.dot;
      auto alloc = withoutViews(buffer).getDefiningOp<AllocOp>();
      if (alloc && (rings.contains(alloc) || becomesRing(alloc))) {
        rings.insert(alloc);
      } else {
        while (loopAround(span) && isReadyBefore(loopAround(span), buffer))
          span = loopAround(span);
        loans[&issue][span].push_back(buffer);
      }
      isBehind[issue.slot] |= span == issue.dot && loopAround(span);
    }
  }

  bool isReadyBefore(Operation *loop, Value buffer) const {
    return !loop->isAncestor(withoutViews(buffer).getParentBlock()->getParentOp()) &&
           llvm::none_of(usersOfBuffer(allocationOf(buffer)), [&](Operation *user) {
             return loop->isAncestor(user) && isa<SharedStoreOp, AsyncCopyOp, TmaLoadOp>(user);
           });
  }

  /// An operand that each iteration stores outlives the iteration if there is room, with a second
  /// stage if there is more. Threads then go on while the dot runs.
  bool becomesRing(AllocOp alloc) {
    Operation *loop = loopAround(alloc), *next = alloc->getNextNode();
    SmallVector<Operation *> others;
    for (Operation *user : usersOfBuffer(alloc))
      if (!isa<ViewOp>(user) && (!issueOf.contains(user) || user->getBlock() != alloc->getBlock()))
        others.push_back(user);
    if (!loop || !isEnabled(kernel, Feature::Overlap) || others.size() != 1 ||
        !isa<SharedStoreOp>(others[0]) || others[0]->getBlock() != alloc->getBlock())
      return false;
    ProducerOp producer = producerOf(kernel);
    auto blocks = [&](bool repeats) {
      return std::min<int64_t>(residentBlocks(kernel, slackBytes, repeats),
                               producer ? producer.getBlocks() : 2);
    };
    std::array before = {std::max<int64_t>(blocks(false), 1), blocks(true)};
    alloc->moveBefore(loop);
    for (int stages = forRoles ? 2 : 1; stages > 0; --stages) {
      setStages(alloc, stages);
      if (blocks(false) >= before[0] && blocks(true) >= before[1])
        return true;
    }
    alloc->moveBefore(next);
    return false;
  }

  Value newChannel(int stages, int commits, int releases) {
    return openChannel(builderAtTop(kernel), stages, commits, releases).getChannel();
  }
  Value consumersChannel(int stages) {
    return newChannel(stages, /*commits=*/warps, /*releases=*/1);
  }

  /// The consumers fill a stage by `store`. Returns the stage.
  Value fill(Value channel, Value ring, Operation *first, Operation *store) {
    b.setLoc(store->getLoc());
    b.setInsertionPoint(first);
    Value index = ReserveOp::create(b, channel, Consumers);
    Value stage = stageOf(b, ring, index);
    b.setInsertionPointAfter(store);
    CommitOp::create(b, channel, index, Value(), Consumers, /*fences=*/!isInTensorMemory(ring));
    return stage;
  }

  /// An issuer has the channel's next stage from `first` to `last`. Returns its index.
  Value borrow(unsigned issuer, Value channel, Operation *first, Operation *last) {
    b.setInsertionPoint(first);
    auto receive = by(issuer, ReceiveOp::create(b, channel, /*fences=*/false, Issuer));
    releaseAfter(last, issuer, channel, receive);
    b.setInsertionPointAfter(receive);
    return receive;
  }

  /// Waits for the dots on some buffers, whose memory others may have from then on.
  void takeBack(Value channel, int pending, ArrayRef<Value> buffers) {
    DrainOp::create(b, channel, pending, Consumers);
    for (Value buffer : buffers)
      KeepOp::create(b, allocationOf(buffer));
  }

  void lendTensorOperands(Resident &resident) {
    Value channel = consumersChannel(stagesOf(resident.ring));
    for (auto [store, dot] : llvm::zip(resident.accesses, resident.dots)) {
      Operation *written = viewOf(store);
      written->setOperand(0, fill(channel, resident.ring, written, store));
      Operation *read = dot->getOperand(0).getDefiningOp();
      read->moveBefore(issueOf.at(dot)->first);
      read->setOperand(0, stageOf(b, resident.ring, borrow(/*issuer=*/1, channel, read, dot)));
    }
  }

  void lendRing(AllocOp ring) {
    SmallVector<Operation *> readers;
    Operation *store = nullptr;
    for (Operation *user : usersOfBuffer(ring))
      if (isa<SharedStoreOp>(user))
        store = user;
      else if (issueOf.contains(user))
        readers.push_back(user);
    llvm::sort(readers, std::mem_fn(&Operation::isBeforeInBlock));
    Value channel = consumersChannel(stagesOf(ring));
    // Views stand anywhere after the allocation, so each party takes its own.
    std::function<Value(Value, Value)> viewAgain = [&](Value buffer, Value stage) -> Value {
      auto view = buffer.getDefiningOp<ViewOp>();
      return view ? ViewOp::create(b, view.getType(), viewAgain(view.getSource(), stage)) : stage;
    };
    Value filled = fill(channel, ring, store, store);
    b.setInsertionPoint(store);
    store->setOperand(1, viewAgain(store->getOperand(1), filled));
    Value read = stageOf(b, ring,
                         borrow(/*issuer=*/1, channel, issueOf.at(readers.front())->first,
                                issueOf.at(readers.back())->dot));
    for (Operation *reader : readers)
      for (OpOperand &operand : reader->getOpOperands())
        if (isa<BufferType>(operand.get().getType()) && withoutViews(operand.get()) == ring)
          operand.set(viewAgain(operand.get(), read));
    b.setInsertionPointAfter(loopAround(store));
    takeBack(channel, /*pending=*/0, ring.getResult());
  }

  void lendInPlace(Issue &issue) {
    unsigned issuer = issuerOf(issue);
    b.setLoc(issue.dot.getLoc());
    for (auto &[span, buffers] : loans[&issue]) {
      bool isOwn = span == issue.dot, isBrief = isOwn && !issue.inFlight;
      // Loans that end before the next can begin share their channel.
      Value channel = isBrief ? brief[issuer] : Value();
      channel = channel ? channel : consumersChannel(isOwn && issue.inFlight ? 2 : 1);
      brief[issuer] = isBrief ? channel : brief[issuer];
      Operation *first = isOwn ? issue.first : span;
      b.setInsertionPoint(first);
      CommitOp::create(b, channel, ReserveOp::create(b, channel, Consumers), Value(), Consumers,
                       /*fences=*/!llvm::all_of(buffers, arrivalOf));
      Value index = borrow(issuer, channel, first, span);
      Operation *release = *index.user_begin();
      b.setInsertionPointAfter(isOwn ? issue.wait : release);
      takeBack(channel, isOwn && issue.inFlight, buffers);
      if (isOwn && issue.inFlight) {
        b.setInsertionPointAfter(loopAround(span));
        takeBack(channel, /*pending=*/0, buffers);
      }
    }
  }

  /// A copy may overtake an earlier dot, so the issuer waits for the stage's last reader.
  void rotateScales(Issue &issue) {
    if (issue.dot.getScales().empty())
      return;
    Value channel = newChannel(scaleStages, /*commits=*/1, /*releases=*/1);
    b.setInsertionPoint(issue.first);
    Value index = by(issuerOf(issue), ReserveOp::create(b, channel, Issuer));
    for (Value ring : llvm::to_vector(issue.dot.getScales())) {
      setStages(ring, scaleStages);
      Value stage = stageOf(b, ring, index);
      ring.replaceAllUsesExcept(stage, stage.getDefiningOp());
    }
    releaseAfter(issue.dot, issuerOf(issue), channel, index);
  }

  void shareAccumulator(Resident &resident, unsigned issuer) {
    int stages = stagesOf(resident.ring);
    Value channel = newChannel(stages, /*commits=*/1, /*releases=*/warps);
    SetVector<Operation *> uses = resident.dots;
    uses.insert_range(resident.accesses);
    SmallVector<Operation *> ordered = collectOps<Operation *>(kernel), arrivals;
    llvm::erase_if(ordered, [&](Operation *op) { return !resident.accesses.contains(op); });
    for (Operation *op : ordered)
      viewOf(op)->moveBefore(op);
    for (ArrayRef<Operation *> rest = ordered; !rest.empty();) {
      // Accesses that follow one another take one turn, if each warp keeps to its own cells.
      size_t count = 1;
      Operation *end = rest[0]->getNextNode();
      for (; !end->hasTrait<OpTrait::IsTerminator>(); end = end->getNextNode())
        if (resident.accesses.contains(end) && tileIn(end) == tileIn(rest[0]) &&
            !layoutOf(tileIn(end)).redundantThreads())
          ++count;
        else if (holdsAny(end, uses) || isa<TensorDotOp>(end))
          break;
      ArrayRef<Operation *> turn = rest.take_front(count);
      rest = rest.drop_front(count);

      // The commit comes as early as it can, but after the issuer's releases, so that a consumer
      // that has seen it knows those to have landed.
      Operation *start = turn[0];
      while (start->getPrevNode() && !holdsAny(start->getPrevNode(), uses) &&
             !isa<ProducerOp, BarrierOp>(start->getPrevNode()) &&
             !(isa<ReleaseOp>(start->getPrevNode()) && ops[issuer].contains(start->getPrevNode())))
        start = start->getPrevNode();
      b.setLoc(turn[0]->getLoc());
      b.setInsertionPoint(start);
      auto reserve = by(issuer, ReserveOp::create(b, channel, Issuer));
      by(issuer, CommitOp::create(b, channel, reserve, Value(), Issuer));
      b.setInsertionPoint(viewOf(turn[0]));
      auto receive = ReceiveOp::create(b, channel);
      Value stage = stageOf(b, resident.ring, receive);
      for (Operation *access : turn)
        viewOf(access)->setOperand(0, stage);
      // A release waits for the loads. So an epilogue first uses them up piece by piece, if the
      // issuer has another stage. So does any thread that could not hold its tile.
      bool isEpilogue = llvm::none_of(
          resident.dots, [&](Operation *dot) { return loopAround(dot) == loopAround(receive); });
      bool isLate =
          isa<TensorLoadOp>(turn.back()) &&
          ((stages > 1 && isEpilogue) || registersOf(turn.back()->getResult(0)) > mostFetched);
      b.setInsertionPoint(isLate ? endOfUse(turn.back(), end) : turn.back()->getNextNode());
      uses.insert(ReleaseOp::create(b, channel, receive, Value(), /*after_loads=*/true));
      arrivals.push_back(receive);
    }

    DenseMap<Operation *, Value> owned;
    for (Operation *dot : resident.dots) {
      Operation *place = issueOf.at(dot)->first;
      while (place->getParentOp() != kernel && !holdsAny(place->getParentOp(), resident.accesses))
        place = place->getParentOp();
      if (!owned.contains(place)) {
        b.setLoc(dot->getLoc());
        b.setInsertionPoint(place);
        owned[place] =
            stageOf(b, resident.ring, by(issuer, DrainOp::create(b, channel, stages - 1, Issuer)));
      }
      viewOf(dot)->moveBefore(dot);
      viewOf(dot)->setOperand(0, owned[place]);
      keepStages(*issueOf.at(dot), arrivals);
    }
  }

  /// After the first op that leaves a thread with less of what a load has fetched, but by `end`.
  static Operation *endOfUse(Operation *load, Operation *end) {
    DenseSet<Value> large{load->getResult(0)};
    Operation *last = load;
    for (Operation *op = load; op != end; op = op->getNextNode()) {
      auto usesLarge = [&](Operation *inner) {
        return llvm::any_of(inner->getOperands(), [&](Value v) { return large.contains(v); });
      };
      if (!anyOp(op, usesLarge))
        continue;
      last = op;
      for (Value result : op->getResults())
        if (registersOf(result) >= registersOf(load->getResult(0)) &&
            !isa<scf::SCFDialect>(op->getDialect()))
          large.insert(result);
    }
    return last->getNextNode();
  }

  /// The producer's rings are in use until the consumers have seen the dot end.
  void keepStages(const Issue &issue, ArrayRef<Operation *> arrivals) {
    Operation *seen = nullptr;
    for (Operation *outer = issue.dot; !seen && outer != kernel; outer = outer->getParentOp())
      for (Operation *op = outer; op && !seen; op = op->getNextNode())
        seen = llvm::is_contained(arrivals, op) ? op : nullptr;
    b.setInsertionPoint(seen ? seen : *kernel.getOps<CloseTensorMemoryOp>().begin());
    for (Value buffer : issue.buffers)
      if (forRoles && arrivalOf(buffer))
        KeepOp::create(b, allocationOf(buffer));
  }

  /// Each party that reads any of a producer's channel receives and releases all of its stages.
  void joinProducer() {
    struct Readers {
      SmallVector<ReceiveOp> receives;
      std::array<bool, issuerCount> issuers = {};
      bool consumers = false;
    };
    llvm::MapVector<Value, Readers> channels;
    producerOf(kernel).walk([&](ReserveOp reserve) { channels[reserve.getChannel()]; });
    kernel.walk([&](ReceiveOp receive) {
      auto *found = channels.find(receive.getChannel());
      if (found == channels.end())
        return;
      Readers &readers = found->second;
      readers.receives.push_back(receive);
      for (Operation *user : usersOfBuffer(receive))
        if (Issue *issue = issueOf.lookup(user))
          readers.issuers[issuerOf(*issue)] = true;
        else
          readers.consumers |= !isa<StageOp, ViewOp, ReleaseOp>(user);
    });
    for (auto &[channel, readers] : channels) {
      int issuers = int(llvm::count(readers.issuers, true));
      if (!issuers)
        continue;
      for (Operation *user : channel.getUsers())
        if (auto open = dyn_cast<OpenChannelOp>(user))
          open.setReleases(issuers + (readers.consumers ? warps : 0));
      for (ReceiveOp receive : readers.receives) {
        if (!readers.consumers)
          llvm::find_if(receive->getUsers(), llvm::IsaPred<ReleaseOp>)->erase();
        for (unsigned issuer = 0; issuer < issuerCount; ++issuer)
          if (readers.issuers[issuer])
            releaseAfterDots(receive, issuer);
        if (!readers.consumers)
          by(readers.issuers[0] ? 0 : 1, receive);
      }
    }
  }

  void releaseAfterDots(ReceiveOp receive, unsigned issuer) {
    SmallVector<Operation *> dots;
    for (Operation *user : usersOfBuffer(receive))
      if (Issue *issue = issueOf.lookup(user); issue && issuerOf(*issue) == issuer)
        dots.push_back(issue->dot);
    b.setLoc(receive.getLoc());
    releaseAfter(lastHolding(receive, dots), issuer, receive.getChannel(), receive);
  }

  func::FuncOp kernel;
  Residents &residents;
  bool forRoles;
  int warps;
  ImplicitLocOpBuilder b;
  /// For each slot of accumulators: whether its MMAs wait for the consumers, and so take issuer 1.
  SmallVector<bool> isBehind;
  /// For each dot, and each copy of its scales.
  DenseMap<Operation *, Issue *> issueOf;
  SetVector<AllocOp> rings;
  DenseMap<Issue *, Loans> loans;
  std::array<Value, issuerCount> brief;
  IssuerOps ops;
};

} // namespace

IssuerOps addHandovers(func::FuncOp kernel, Residents &residents, bool forRoles, int spareColumns) {
  return Handovers(kernel, residents, forRoles).run(spareColumns);
}

} // namespace heddle::tile
