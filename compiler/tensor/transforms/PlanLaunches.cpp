// From tensors, which are values, to buffers, which have owners.
//
// A block owns what it allocates, and releases it after its last use. A tensor that crosses the
// edge of a region goes with its ownership and its dynamic sizes. So a loop hands its buffers round
// without copying, and only a tensor that is still needed where it came from is copied. What a loop
// only scatters into never changes hands: the loop works in its memory, as one scatter would.
#include "compiler/tensor/Passes.h"
#include "compiler/tensor/analysis/Nest.h"
#include "compiler/tensor/analysis/Uses.h"
#include "compiler/tensor/kernel/Launch.h"
#include "compiler/tensor/kernel/TileBuilder.h"
#include "compiler/tensor/transforms/Signature.h"
#include "compiler/tile/analysis/Aliasing.h"

namespace heddle::fused {
#define GEN_PASS_DEF_PLANLAUNCHES
#include "compiler/tensor/Passes.h.inc"

namespace {

bool isTensor(Value value) { return isa<TensorType>(value.getType()); }

/// Shapes and their errors come before the launches, as far as the next wait for the device. So a
/// call that fails has written nothing, and a result's shape is known when its kernel starts.
void hoistShapes(Block *block) {
  Operation *firstMap = nullptr;
  for (Operation &op : llvm::make_early_inc_range(block->without_terminator()))
    if (isa<MapOp, array::LaunchOp>(op))
      firstMap = firstMap ? firstMap : &op;
    else if (op.getNumRegions() || isa<tensor::ExtractOp>(op))
      firstMap = nullptr;
    else if (firstMap && llvm::none_of(op.getOperands(), [&](Value operand) {
               Operation *source = operand.getDefiningOp();
               return source && source->getBlock() == block && !source->isBeforeInBlock(firstMap);
             }))
      op.moveBefore(firstMap);
}

/// A result that is written over a donated argument has a parameter of its own, and a kernel keeps
/// no order between those. Other warps may hold copies of an element, and read it later.
void awaitLoadsInPlace(func::FuncOp kernel, ArrayRef<Value> arguments) {
  kernel.walk([&](tile::StoreOp store) {
    auto isShared = [&](Value parameter) {
      return llvm::count(arguments, arguments[cast<BlockArgument>(parameter).getArgNumber()]) > 1;
    };
    if (llvm::any_of(tile::originsOf(store.getAddress()).parameters, isShared) &&
        !isa_and_nonnull<tile::BarrierOp>(store->getPrevNode())) {
      ImplicitLocOpBuilder b(store.getLoc(), store);
      tile::BarrierOp::create(b);
    }
  });
}

class Planner {
public:
  Planner(func::FuncOp function, const Launches &launches)
      : function(function), launches(launches), b(function.getLoc(), function),
        signature(b, function) {}

  void plan() {
    Block *body = &function.front();
    for (BlockArgument argument : function.getArguments()) {
      if (!isTensor(argument)) {
        scalars.map(argument, signature.parameterOf(argument));
        continue;
      }
      sizes[argument] = signature.checkedSizes(argument);
      buffers[argument] = {plan::AddressOp::create(b, signature.parameterOf(argument))};
    }
    planBlock(body);
    for (OpOperand &result : body->getTerminator()->getOpOperands())
      finishResult(result);
    for (BlockArgument argument : function.getArguments())
      if (isDonated(argument) && !donors.contains(argument) && countOf(argument).value_or(2) > 1)
        emitWarning(argument.getLoc(), "the donation of argument ")
            << argument.getArgNumber()
            << " is not used: it has no result of its size, or is still read elsewhere while that "
               "result is written; do not donate it, or finish with it before making the result";
  }

private:
  struct Buffer {
    Value address;
    /// The block that may overwrite it. Null for an argument or a constant.
    Block *owner = nullptr;
    /// It is the caller's, or that of a block further out. So it is never released, and never
    /// leaves its block.
    bool isLent = false;
    /// It may be more than the tensor needs.
    Value bytes;
  };

  Buffer &bufferOf(Value tensor) { return buffers[withoutReshapes(tensor)]; }
  Value host(Value value) {
    return isTensor(value) ? bufferOf(value).address : scalars.lookup(value);
  }

  Value bytesIn(Value tensor) {
    Value bytes = plan::constant(b, bytesOf(tensor.getType()));
    for (Value size : sizes[tensor])
      bytes = b.createOrFold<arith::MulIOp>(size, bytes);
    return bytes;
  }

  /// A tensor's sizes, from those that its type leaves open.
  SmallVector<Value> complete(Value tensor, ValueRange dynamic) {
    auto next = dynamic.begin();
    return llvm::map_to_vector(cast<ShapedType>(tensor.getType()).getShape(), [&](int64_t size) {
      return ShapedType::isDynamic(size) ? *next++ : plan::constant(b, size);
    });
  }

  SmallVector<Value> hosts(ValueRange values) {
    return llvm::map_to_vector(values, [&](Value value) { return host(value); });
  }

  /// Takes back the release of the smallest buffer that is large enough, but not twice as large.
  Buffer allocate(Value bytes, Block *owner) {
    Index needed = algebra.ofSizes(bytes)[0];
    auto best = released.end();
    for (auto each = released.begin(); each != released.end(); ++each)
      if (Index held = algebra.of(each->second.bytes);
          each->first->getBlock() == b.getBlock() && algebra.isAtMost(needed, held) &&
          algebra.isAtMost(held, needed * 2) &&
          (best == released.end() || algebra.isAtMost(held, algebra.of(best->second.bytes))))
        best = each;
    if (best == released.end())
      return {plan::AllocateOp::create(b, bytes), owner, false, bytes};
    Buffer buffer = best->second;
    buffer.owner = owner;
    best->first->erase();
    released.erase(best);
    return buffer;
  }

  void release(Value tensor) {
    if (sharedFrom)
      return unreleased.push_back(tensor);
    Buffer &buffer = buffers[tensor];
    if (!std::exchange(buffer.owner, nullptr) || buffer.isLent)
      return;
    released.emplace_back(plan::ReleaseOp::create(b, buffer.address), buffer);
  }

  /// The use by which the function returns a tensor, or what later scatters make of it in place.
  OpOperand *findReturn(Value tensor) {
    for (OpOperand &use : tensor.getUses()) {
      Operation *user = use.getOwner();
      if (isa<func::ReturnOp>(user))
        return &use;
      for (Value result : user->getResults())
        if (isa<array::ReshapeOp>(user) ||
            (destinationOf(result) == &use && mayOverwrite(user, withoutReshapes(tensor))))
          if (OpOperand *found = findReturn(result))
            return found;
    }
    return nullptr;
  }

  /// The sizes with which a tensor is returned, if they are known by now.
  std::optional<SmallVector<Value>> returnedSizes(Value returned) {
    if (sizes.contains(returned))
      return sizes[returned];
    if (OpOperand *destination = destinationOf(returned))
      return returnedSizes(destination->get());
    ValueRange given = returned.getDefiningOp<array::ReshapeOp>().getSizes();
    if (!llvm::all_of(given, [&](Value size) { return scalars.contains(size); }))
      return std::nullopt;
    return complete(returned, hosts(given));
  }

  /// An argument whose memory the caller has given up, and that can hold a tensor from `op` on.
  BlockArgument findDonor(unsigned result, Value tensor, Operation *op) {
    auto map = dyn_cast<MapOp>(op);
    OpOperand *destination = destinationOf(tensor);
    for (BlockArgument argument : function.getArguments()) {
      if (!isDonated(argument, result) || donors.contains(argument) ||
          bytesOf(argument.getType()) != bytesOf(tensor.getType()) ||
          algebra.of(bytesIn(argument)) != algebra.of(bytesIn(tensor)))
        continue;
      Operation *last = lastUse(argument, op->getBlock());
      bool isUpdated = isa<func::ReturnOp>(op)
                           ? withoutReshapes(tensor) == argument
                           : destination && withoutReshapes(destination->get()) == argument;
      if (!last || last->isBeforeInBlock(sharedFrom ? sharedFrom : op) ||
          (last == op &&
           (isUpdated ? mayOverwrite(op, argument) && llvm::count(op->getOperands(), argument) < 2
                      : map && readsOnlyInPlace(map, argument)))) {
        donors.insert(argument);
        return argument;
      }
    }
    return {};
  }

  /// Memory for a new tensor: the caller's, if the tensor is on its way to being returned.
  Buffer place(Value tensor) {
    OpOperand *result = findReturn(tensor);
    auto shape = result ? returnedSizes(result->get()) : std::nullopt;
    if (!shape)
      return allocate(bytesIn(tensor), tensor.getParentBlock());
    unsigned index = result->getOperandNumber();
    BlockArgument donor = findDonor(index, tensor, tensor.getDefiningOp());
    Value address = signature.result(index, *shape, donor);
    placedResults.insert(index);
    return {donor ? host(donor) : address, tensor.getParentBlock(), /*isLent=*/true};
  }

  void finishResult(OpOperand &result) {
    unsigned index = result.getOperandNumber();
    if (placedResults.contains(index))
      return;
    Value tensor = result.get();
    BlockArgument donor = findDonor(index, tensor, result.getOwner());
    Value address = signature.result(index, sizes[tensor], donor);
    if (!donor || host(donor) != host(tensor))
      plan::CopyOp::create(b, address, host(tensor), bytesIn(tensor));
  }

  void launch(const Launch &launch, ArrayRef<Launch::Variant> variants) {
    if (variants.empty())
      return;
    OpBuilder::InsertionGuard guard(b);
    if (variants.size() > 1) {
      auto choice = scf::IfOp::create(b, host(variants[0].condition), /*withElseRegion=*/true);
      b.setInsertionPointToStart(choice.elseBlock());
      this->launch(launch, variants.drop_front());
      b.setInsertionPointToStart(choice.thenBlock());
    }
    func::FuncOp kernel = variants[0].kernel;
    SmallVector<Value> arguments;
    for (auto [value, type] : llvm::zip(variants[0].arguments, kernel.getArgumentTypes()))
      arguments.push_back(castInteger(b, host(value), type));
    awaitLoadsInPlace(kernel, arguments);
    Value one = plan::constant(b, 1);
    plan::LaunchOp::create(b, kernel.getName(), host(launch.blocks), one, one, arguments);
  }

  /// The memory in which an op makes a result of what an operand holds: the operand's, or a copy.
  Buffer takeOver(Value result, OpOperand &destination) {
    Operation *op = destination.getOwner();
    Value into = withoutReshapes(destination.get());
    sizes[result] = SmallVector<Value>(sizes[destination.get()]);
    if (buffers[into].owner == op->getBlock() && mayOverwrite(op, into)) {
      Buffer buffer = buffers[into];
      buffers[into].owner = nullptr;
      return buffer;
    }
    Buffer buffer = place(result);
    if (buffer.address != host(into) && !into.getDefiningOp<tensor::EmptyOp>())
      plan::CopyOp::create(b, buffer.address, host(into), bytesIn(result));
    return buffer;
  }

  void planMap(MapOp map) {
    const Launch &own = launches.at(map);
    if (own.isWithNext && !sharedFrom)
      sharedFrom = map;
    for (OpResult result : map->getResults()) {
      if (OpOperand *destination = destinationOf(result)) {
        buffers[result] = takeOver(result, *destination);
        continue;
      }
      sizes[result] = llvm::map_to_vector(map.dimsOf(result.getResultNumber()),
                                          [&](int64_t dim) { return host(map.getExtents()[dim]); });
      buffers[result] = place(result);
    }
    if (own.isWithNext)
      return;
    launch(own, own.variants);
    sharedFrom = nullptr;
    for (Value tensor : std::exchange(unreleased, {}))
      release(tensor);
  }

  void planLaunch(array::LaunchOp op) {
    SmallVector<Value> arguments = hosts(op.getInputs()), grid = hosts(op.getGrid());
    for (Value result : op.getResults())
      arguments.push_back((buffers[result] = takeOver(result, *destinationOf(result))).address);
    grid.resize(3, plan::constant(b, 1));
    auto kernel = SymbolTable::lookupNearestSymbolFrom<func::FuncOp>(op, op.getKernelAttr());
    for (auto [value, type] : llvm::zip(arguments, kernel.getArgumentTypes()))
      value = castInteger(b, value, type);
    plan::LaunchOp::create(b, op.getKernel(), grid[0], grid[1], grid[2], arguments);
  }

  /// Finds the memory for the results that a loop makes in place, and lends it to its regions.
  void lendToLoop(Operation *op) {
    for (OpResult result : op->getResults())
      if (OpOperand *destination = destinationOf(result)) {
        Buffer buffer = lent[result] = takeOver(result, *destination);
        lentUses[destination] = buffer.address;
        for (auto [argument, end] : roundOf(result)) {
          lent[argument] = {buffer.address, argument.getOwner(), /*isLent=*/true};
          lentUses[end] = buffer.address;
        }
      }
  }

  /// What an op or a terminator passes across the edge of a region.
  SmallVector<Value> handOver(Operation *op) {
    SmallVector<Value> passed;
    for (OpOperand &use : op->getOpOperands()) {
      Value value = use.get();
      if (!isTensor(value)) {
        passed.push_back(host(value));
        continue;
      }
      Buffer &buffer = bufferOf(value);
      if (Value address = lentUses.lookup(&use)) {
        passed.push_back(address);
      } else if (buffer.owner == op->getBlock() && !buffer.isLent &&
                 mayOverwrite(op, withoutReshapes(value))) {
        buffer.owner = nullptr;
        passed.push_back(buffer.address);
      } else {
        passed.push_back(allocate(bytesIn(value), nullptr).address);
        plan::CopyOp::create(b, passed.back(), host(value), bytesIn(value));
      }
      for (auto [dim, size] : llvm::enumerate(sizes[value]))
        if (cast<ShapedType>(value.getType()).isDynamicDim(dim))
          passed.push_back(size);
    }
    return passed;
  }

  SmallVector<Type> passedTypes(TypeRange types) {
    SmallVector<Type> passed;
    for (Type type : types)
      if (auto tensor = dyn_cast<TensorType>(type)) {
        passed.push_back(tile::globalPointerType(b.getContext()));
        passed.append(tensor.getNumDynamicDims(), b.getI64Type());
      } else {
        passed.push_back(type.isIndex() ? b.getI64Type() : type);
      }
    return passed;
  }

  void receive(ValueRange values, ValueRange passed) {
    for (Value value : values) {
      size_t count = passedTypes(value.getType()).size();
      if (isTensor(value)) {
        sizes[value] = complete(value, passed.slice(1, count - 1));
        buffers[value] = lent.contains(value)
                             ? lent[value]
                             : Buffer{passed[0], value.getParentBlock(), false, bytesIn(value)};
      } else {
        scalars.map(value, passed[0]);
      }
      passed = passed.drop_front(count);
    }
  }

  /// The same op with tensors as addresses and sizes: scalar arithmetic, or control flow.
  void planLike(Operation *op) {
    lendToLoop(op);
    OperationState state(b.getLoc(), op->getName(), handOver(op), passedTypes(op->getResultTypes()),
                         op->getAttrDictionary().getValue());
    for (unsigned count = op->getNumRegions(); count--;)
      state.addRegion();
    Operation *made = b.create(state);
    for (auto [region, copy] : llvm::zip(op->getRegions(), made->getRegions())) {
      if (region.empty())
        continue;
      OpBuilder::InsertionGuard guard(b);
      SmallVector<Type> types = passedTypes(region.getArgumentTypes());
      Block *block =
          b.createBlock(&copy, {}, types, SmallVector<Location>(types.size(), b.getLoc()));
      receive(region.getArguments(), block->getArguments());
      planBlock(&region.front());
    }
    receive(op->getResults(), made->getResults());
  }

  void planOp(Operation *op) {
    TypeSwitch<Operation *>(op)
        .Case([&](MapOp map) { planMap(map); })
        .Case([&](array::LaunchOp launch) { planLaunch(launch); })
        .Case([&](array::ReshapeOp reshape) {
          sizes[reshape] = complete(reshape, hosts(reshape.getSizes()));
        })
        .Case([&](tensor::EmptyOp empty) {
          sizes[empty] = complete(empty, hosts(empty.getDynamicSizes()));
          auto isDestination = [](OpOperand &use) {
            return llvm::any_of(use.getOwner()->getResults(),
                                [&](Value result) { return destinationOf(result) == &use; });
          };
          if (!llvm::all_of(op->getUses(), isDestination))
            buffers[empty] = allocate(bytesIn(empty), op->getBlock());
        })
        .Case([&](arith::ConstantOp constant) {
          if (auto elements = dyn_cast<ElementsAttr>(constant.getValue())) {
            sizes[constant] = complete(constant, {});
            buffers[constant] = {plan::ConstantOp::create(b, elements)};
          } else {
            scalars.map(constant.getResult(),
                        constant.getType().isIndex()
                            ? plan::constant(b, *getConstantIntValue(constant.getResult()))
                            : b.clone(*op)->getResult(0));
          }
        })
        .Case([&](tensor::DimOp dim) {
          scalars.map(dim.getResult(), sizes[dim.getSource()][*dim.getConstantIndex()]);
        })
        .Case([&](tensor::ExtractOp read) {
          scalars.map(read.getResult(),
                      Value(plan::ReadOp::create(b, read.getType(), host(read.getTensor()))));
        })
        .Case([&](array::CallHostOp call) {
          SmallVector<Value> addresses = hosts(call.getSources());
          for (Value result : call.getTensors()) {
            sizes[result] = complete(result, {});
            buffers[result] = place(result);
            addresses.push_back(host(result));
          }
          plan::CallHostOp::create(b, call.getNumber(), addresses);
        })
        .Case([&](array::AssertOp check) {
          plan::RequireOp::create(b, host(check.getCondition()), plan::Failure::Fault,
                                  check.getMessage(), hosts(check.getValues()));
        })
        .Case<arith::IndexCastOp, arith::IndexCastUIOp>([&](auto cast) {
          scalars.map(cast.getResult(),
                      castInteger(b, host(cast.getIn()), passedTypes(cast.getType())[0],
                                  isa<arith::IndexCastOp>(op)));
        })
        .Default([&](Operation *) { planLike(op); });
  }

  void planBlock(Block *block) {
    DenseMap<Operation *, SmallVector<Value>> dying;
    auto schedule = [&](ValueRange values) {
      for (Value value : values)
        if (isTensor(value) && withoutReshapes(value) == value) {
          if (Operation *last = lastUse(value, block))
            dying[last].push_back(value);
          else
            release(value);
        }
    };
    schedule(block->getArguments());
    for (Operation &op : block->without_terminator()) {
      b.setLoc(op.getLoc());
      planOp(&op);
      schedule(op.getResults());
      for (Value tensor : dying.lookup(&op))
        release(tensor);
    }
    // What the function still owns at its return, the runtime releases.
    Operation *end = block->getTerminator();
    if (isa<func::ReturnOp>(end))
      return;
    SmallVector<Value> passed = handOver(end);
    for (Value tensor : dying.lookup(end))
      release(tensor);
    b.create(b.getLoc(), end->getName().getIdentifier(), passed);
  }

  func::FuncOp function;
  const Launches &launches;
  ImplicitLocOpBuilder b;
  Signature signature;
  Algebra algebra;

  IRMapping scalars;
  DenseMap<Value, SmallVector<Value>> sizes;
  /// Of each tensor that is no reshape.
  std::map<Value, Buffer, decltype([](Value x, Value y) { return x.getImpl() < y.getImpl(); })>
      buffers;
  SmallVector<std::pair<Operation *, Buffer>> released;
  DenseMap<Value, Buffer> lent;
  DenseMap<OpOperand *, Value> lentUses;
  /// The first of the maps whose shared launch is yet to come, and what that still needs.
  Operation *sharedFrom = nullptr;
  SmallVector<Value> unreleased;
  DenseSet<Value> donors;
  DenseSet<unsigned> placedResults;
};

struct PlanLaunches : impl::PlanLaunchesBase<PlanLaunches> {
  void runOnOperation() override {
    for (func::FuncOp function : llvm::to_vector(getOperation().getOps<func::FuncOp>())) {
      if (function->hasAttr(tile::kernelAttr))
        continue;
      FailureOr<Launches> launches = writeKernels(function);
      if (failed(launches))
        return signalPassFailure();
      llvm::for_each(hostBlocksOf(function), hoistShapes);
      Planner(function, *launches).plan();
      function.erase();
    }
  }
};

} // namespace
} // namespace heddle::fused
