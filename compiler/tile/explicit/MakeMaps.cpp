#include "compiler/tile/analysis/Ties.h"
#include "compiler/tile/explicit/Passes.h"
#include "compiler/tile/transforms/Rearrange.h"
#include "compiler/tile/transforms/Variants.h"

namespace heddle::tile {
#define GEN_PASS_DEF_MAKEMAPS
#include "compiler/tile/explicit/Passes.h.inc"

namespace {

constexpr int mapBytes = 128;

/// The copies that may go through a map.
SmallVector<Operation *> copiesThrough(Value map) {
  SmallVector<Operation *> copies;
  for (Worklist values(map); Value value = values.next();)
    for (OpOperand &use : value.getUses()) {
      Operation *user = use.getOwner();
      if (isa<TmaLoadOp, TmaStoreOp>(user))
        copies.push_back(user);
      else if (auto role = dyn_cast<RoleOp>(user))
        values.insert(role.getBody()->getArgument(use.getOperandNumber()));
      else if (isa<WindowOp, RowsOp, arith::SelectOp>(user))
        values.insert(user->getResult(0));
      else if (std::optional<Tie> tie = tieFedBy(use))
        values.insert_range(tie->values);
    }
  return copies;
}

/// Only a load of floats can tell the fills apart.
bool fillMatters(DescribeOp op) {
  return isa<FloatType>(op.getElement()) && !isAllZeroBits(MapArray(op.getArray()).fillsWithNan) &&
         llvm::any_of(copiesThrough(op), llvm::IsaPred<TmaLoadOp>);
}

/// Under a branch, the operands may be ones that no map can hold.
bool suitsHost(DescribeOp op, Uniformity &isUniform) {
  auto updates = [](Operation *copy) {
    auto store = dyn_cast<TmaStoreOp>(copy);
    return store && store.getKind() != AtomicKind::Store;
  };
  return isa<func::FuncOp>(op->getParentOp()) && llvm::all_of(op.getArray(), std::ref(isUniform)) &&
         llvm::none_of(copiesThrough(op), updates) && !op.getElement().isFloat(4) &&
         !(fillMatters(op) && matchPattern(MapArray(op.getArray()).fillsWithNan, m_One()));
}

/// One variant of a kernel, and its launches.
class Maker {
public:
  Maker(func::FuncOp kernel, bool hostMayFill) : kernel(kernel), host(kernel) {
    kernel.walk([&](DescribeOp op) {
      if (op.use_empty())
        return op.erase();
      bool onHost = suitsHost(op, host.isUniform) && (hostMayFill || !fillMatters(op));
      (onHost ? byHost : byKernel).push_back(op);
    });
  }

  /// Sends the launches that want NaN from one of the host's maps to a copy, and returns that or
  /// null.
  func::FuncOp divert(SymbolTable &symbols) {
    Value any;
    for (DescribeOp op : llvm::make_filter_range(byHost, fillMatters)) {
      Value wants = host.valueOf(MapArray(op.getArray()).fillsWithNan);
      any = any ? host.apply<arith::OrIOp>(any, wants) : wants;
    }
    if (!any)
      return {};
    any = host.compare(arith::CmpIPredicate::ne, any, host.constant(0));
    func::FuncOp filling = makeFallback(kernel, symbols, "_nan");
    for (plan::LaunchOp launch : plan::launchesOf(kernel))
      launchInstead(launch, holdAt(launch, host, any), filling);
    return filling;
  }

  void make() {
    for (plan::LaunchOp launch : plan::launchesOf(kernel)) {
      ImplicitLocOpBuilder b(launch.getLoc(), launch);
      auto extra =
          llvm::map_to_vector(byHost, [&](DescribeOp op) { return encode(b, launch, op); });
      if (!byKernel.empty())
        extra.push_back(allocateSlots(b, launch));
      launch.getArgumentsMutable().append(extra);
    }
    for (DescribeOp op : byHost)
      replaceOp(op, addMapParameter(kernel));
    if (byKernel.empty())
      return;
    Value slots = addParameter(kernel, globalPointerType(kernel.getContext()));
    for (auto [index, op] : llvm::enumerate(byKernel))
      write(op, slots, int(index));
  }

private:
  Value encode(ImplicitLocOpBuilder &b, plan::LaunchOp launch, DescribeOp op) {
    MapArray array(op.getArray());
    int bytes = elementBytes(op.getElement());
    SmallVector<Value> view{host.valueOf(array.base)};
    for (Value extent : llvm::reverse(array.extents))
      view.push_back(host.valueOf(extent));
    for (Value stride : llvm::reverse(array.strides.drop_back()))
      view.push_back(host.apply<arith::MulIOp>(host.valueOf(stride), host.constant(bytes)));
    view = valuesAt(b, launch, host, view);
    size_t rank = array.extents.size();
    return plan::TensorMapOp::create(
        b, op.getLoc(), plan::TensorMapType::get(b.getContext()),
        LLVM::IntToPtrOp::create(b, globalPointerType(b.getContext()), view[0]),
        ArrayRef(view).slice(1, rank), ArrayRef(view).drop_front(1 + rank),
        llvm::to_vector(llvm::reverse(op.getBox())), bytes, op.getSwizzleBytes());
  }

  /// A slot for each map of each program, after an address that is a multiple of their size.
  Value allocateSlots(ImplicitLocOpBuilder &b, plan::LaunchOp launch) {
    Value bytes = plan::constant(b, mapBytes * int64_t(byKernel.size()));
    for (Value extent : launch.getGrid())
      bytes = arith::MulIOp::create(b, bytes, extent);
    Value memory =
        plan::AllocateOp::create(b, arith::AddIOp::create(b, bytes, plan::constant(b, mapBytes)));
    ImplicitLocOpBuilder after = b;
    after.setInsertionPointAfter(launch);
    plan::ReleaseOp::create(after, memory);
    return memory;
  }

  void write(DescribeOp op, Value slots, int index) {
    ImplicitLocOpBuilder b(op.getLoc(), op);
    if (auto role = op->getParentOfType<RoleOp>())
      slots = role.capture(slots);
    auto wide = [&](Value value) { return arith::ExtUIOp::create(b, b.getI64Type(), value); };
    Value slot = plan::constant(b, index);
    for (int axis : {2, 1, 0})
      slot = arith::AddIOp::create(
          b, arith::MulIOp::create(b, slot, wide(NumProgramsOp::create(b, axis))),
          wide(ProgramIdOp::create(b, axis)));
    Value address = arith::AddIOp::create(b, PointerCastOp::create(b, b.getI64Type(), slots),
                                          plan::constant(b, mapBytes - 1));
    address = arith::AndIOp::create(b, address, plan::constant(b, -mapBytes));
    address = arith::AddIOp::create(b, address,
                                    arith::MulIOp::create(b, slot, plan::constant(b, mapBytes)));
    Value map = PointerCastOp::create(b, op.getType(), address);
    auto bytes = RankedTensorType::get({mapBytes}, b.getI8Type());
    Value draft = AllocOp::create(b, BufferType::get(bytes, rowMajorLayout(bytes)));
    WriteMapOp::create(b, map, draft, op.getArray(), op.getBox(), op.getElement(),
                       op.getSwizzleBytes());
    replaceOp(op, map);
  }

  func::FuncOp kernel;
  HostCode host;
  SmallVector<DescribeOp> byHost, byKernel;
};

struct MakeMaps : impl::MakeMapsBase<MakeMaps> {
  void runOnOperation() override {
    SymbolTable symbols(getOperation());
    for (auto kernel : llvm::to_vector(getOperation().getOps<func::FuncOp>())) {
      Maker maker(kernel, /*hostMayFill=*/true);
      func::FuncOp filling = maker.divert(symbols);
      maker.make();
      if (filling)
        Maker(filling, /*hostMayFill=*/false).make();
    }
  }
};

} // namespace
} // namespace heddle::tile
