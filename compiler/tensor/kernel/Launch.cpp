#include "compiler/tensor/kernel/Launch.h"

#include "compiler/plan/ir/Plan.h"
#include "compiler/tensor/analysis/Form.h"
#include "compiler/tensor/analysis/Uses.h"
#include "compiler/tensor/kernel/KernelWriter.h"

namespace heddle::fused {

namespace {

class Library {
public:
  explicit Library(func::FuncOp function) : b(function) {}

  func::FuncOp add(OwningOpRef<func::FuncOp> kernel, bool isFallback) {
    constexpr auto flags = OperationEquivalence::IgnoreLocations;
    llvm::hash_code hash = 0;
    kernel->walk([&](Operation *op) {
      hash = hash_combine(
          hash, OperationEquivalence::computeHash(op, OperationEquivalence::ignoreHashValue,
                                                  OperationEquivalence::ignoreHashValue, flags));
    });
    SmallVector<func::FuncOp, 1> &alike = kernels[hash];
    auto *known = llvm::find_if(alike, [&](func::FuncOp other) {
      return OperationEquivalence::isRegionEquivalentTo(&other.getBody(), &kernel->getBody(),
                                                        flags);
    });
    if (known == alike.end()) {
      known = &alike.emplace_back(kernel.release());
      known->setName(llvm::formatv("{0}_{1}", known->getName(), count++).str());
      (*known)->setAttr(plan::fallbackAttr, b.getUnitAttr());
      b.insert(*known);
    }
    if (!isFallback)
      (*known)->removeAttr(plan::fallbackAttr);
    return *known;
  }

private:
  OpBuilder b;
  std::unordered_map<size_t, SmallVector<func::FuncOp, 1>> kernels;
  size_t count = 0;
};

/// A map's kernels, before they have a place in the module.
struct Draft {
  MapOp map;
  Launch launch = {};
  SmallVector<OwningOpRef<func::FuncOp>, 1> kernels = {};

  LogicalResult write() {
    if (llvm::any_of(map.getExtents(), [](Value extent) { return isZeroInteger(extent); }))
      return success();
    ImplicitLocOpBuilder host(map.getLoc(), map);
    for (Assumptions assumptions : {Assumptions{true, true}, {true, false}, {false, false}}) {
      KernelWriter writer(map, assumptions);
      if (assumptions.isAligned && !writer.assumesAlignment())
        continue;
      OwningOpRef<func::FuncOp> kernel = writer.write();
      if (!kernel)
        return failure();
      Value condition = writer.emitCondition(host);
      if (matchPattern(condition, m_Zero()))
        continue;
      launch.blocks = writer.emitBlocks(host);
      launch.variants.push_back({nullptr, writer.arguments, condition});
      kernels.push_back(std::move(kernel));
      if (matchPattern(condition, m_One()))
        break;
    }
    return success();
  }

  bool canJoin(Draft &other) {
    Strategy ours = strategyOf(map), theirs = strategyOf(other.map);
    return kernels.size() == 1 && other.kernels.size() == 1 && ours.warps == theirs.warps &&
           ours.stages == theirs.stages && getConstantIntValue(launch.blocks) &&
           getConstantIntValue(other.launch.blocks);
  }

  /// Makes the first blocks of its kernel do the work of an earlier map's.
  void join(Draft &earlier) {
    func::FuncOp kernel = *kernels[0];
    SmallVector<Value> &arguments = launch.variants[0].arguments;
    Block &own = kernel.front(), &other = earlier.kernels[0]->front();
    for (auto [parameter, argument] :
         llvm::zip(other.getArguments(), earlier.launch.variants[0].arguments)) {
      size_t place = llvm::find(arguments, argument) - arguments.begin();
      if (place == arguments.size() || own.getArgument(place).getType() != parameter.getType()) {
        place = arguments.size();
        arguments.push_back(argument);
        (void)kernel.insertArgument(place, parameter.getType(),
                                    earlier.kernels[0]->getArgAttrDict(parameter.getArgNumber()),
                                    parameter.getLoc());
      }
      parameter.replaceAllUsesWith(own.getArgument(place));
    }

    int64_t before = *getConstantIntValue(earlier.launch.blocks);
    SmallVector<tile::ProgramIdOp> ids = opsIn<tile::ProgramIdOp>(kernel);
    auto b = ImplicitLocOpBuilder::atBlockBegin(map.getLoc(), &own);
    Value id = tile::ProgramIdOp::create(b, 0);
    Value count = arith::ConstantIntOp::create(b, before, /*width=*/32);
    auto choice =
        scf::IfOp::create(b, arith::CmpIOp::create(b, arith::CmpIPredicate::ult, id, count),
                          /*withElseRegion=*/true);
    Block *first = choice.thenBlock(), *second = choice.elseBlock();
    first->getOperations().splice(first->begin(), other.getOperations(), other.begin(),
                                  std::prev(other.end()));
    second->getOperations().splice(second->begin(), own.getOperations(),
                                   std::next(choice->getIterator()), std::prev(own.end()));
    b.setInsertionPointToStart(second);
    Value later = arith::SubIOp::create(b, id, count);
    for (tile::ProgramIdOp old : ids)
      old.replaceAllUsesWith(later);
    b.setInsertionPoint(map);
    launch.blocks = createIndex(b, before + *getConstantIntValue(launch.blocks));
    earlier.kernels.clear();
    earlier.launch = {.isWithNext = true};
  }
};

} // namespace

FailureOr<Launches> writeKernels(func::FuncOp function) {
  Library library(function);
  Launches launches;
  ByForm<std::pair<MapOp, SmallVector<Value>>> firsts;
  for (MapOp map : opsIn<MapOp>(function)) {
    if (launches.contains(map))
      continue;
    SmallVector<MapOp> members = launchOf(map);
    Form form(members);
    auto [first, isNew] = firsts.try_emplace(std::move(form.code), map, form.tensors.getArrayRef());
    if (!isNew) {
      IRMapping tensors;
      tensors.map(first->second.second, form.tensors);
      for (auto [earlier, member] : llvm::zip(launchOf(first->second.first), members)) {
        Launch launch = launches[earlier];
        for (Launch::Variant &variant : launch.variants)
          for (Value &argument : variant.arguments)
            argument = tensors.lookupOrDefault(argument);
        launches[member] = launch;
      }
      continue;
    }
    SmallVector<Draft, 1> drafts;
    for (MapOp member : members) {
      if (failed(drafts.emplace_back(Draft{member}).write()))
        return failure();
      if (drafts.size() > 1 && drafts.back().canJoin(drafts.end()[-2]))
        drafts.back().join(drafts.end()[-2]);
    }
    for (Draft &draft : drafts) {
      for (auto [number, variant] : llvm::enumerate(draft.launch.variants))
        variant.kernel = library.add(std::move(draft.kernels[number]), number > 0);
      launches[draft.map] = draft.launch;
    }
  }
  return launches;
}

} // namespace heddle::fused
