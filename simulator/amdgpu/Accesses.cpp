// LLVM's instructions on addresses and memory.
#include "simulator/amdgpu/Translator.h"

#include <llvm/IR/GetElementPtrTypeIterator.h>
#include <llvm/IR/IntrinsicInst.h>

namespace heddle::sim::amdgpu {

Value Translator::offsetPointer(const llvm::GEPOperator &op) {
  if (op.getPointerAddressSpace() == Resource || op.getSourceElementType()->isScalableTy())
    emitter.refuse("the simulator does not support arithmetic on this pointer");
  // Either the base or an index may be one scalar for a whole vector.
  Value base = valueOf(op.getPointerOperand());
  Value result;
  for (size_t i = 0, count = shapeOf(op.getType()).size(); i < count; ++i)
    result.push_back(base[i % base.size()]);
  size_t step = shapeOf(op.getType()->getScalarType()).size();
  for (auto type = llvm::gep_type_begin(op); type != llvm::gep_type_end(op); ++type) {
    Value indices = valueOf(type.getOperand());
    if (type.getOperand()->getType()->getScalarSizeInBits() > 64)
      emitter.refuse("the simulator does not support an index of more than 64 bits");
    for (size_t i = 0; i < result.size(); i += step) {
      Part &address = result[i];
      Part index = indices[i / step % indices.size()];
      uint64_t scale =
          type.isStruct() ? 1 : type.getSequentialElementStride(layout).getFixedValue();
      if (type.isStruct())
        index = emitter.constant(
            i64, layout.getStructLayout(type.getStructType())->getElementOffset(*index.known));
      address = withStorage(address.type.isWide(), [&]<typename T>(T) {
        auto body = [sign = static_cast<T>(uint64_t{1} << (index.type.bits - 1)),
                     scale = static_cast<T>(scale)](T a, T b) -> T {
          return a + ((b ^ sign) - sign) * scale;
        };
        return emitter.compute(address.type, body, address, emitter.resize(index, address.type));
      });
      // A constant goes in the offset field of the access.
      emitter.last().counted = !index.known;
    }
  }
  return result;
}

Pointer Translator::pointerOf(const llvm::Value *value) {
  return Pointer::from(emitter, valueOf(value), value->getType()->getPointerAddressSpace());
}

checks::Semantics Translator::semanticsOf(llvm::AtomicOrdering ordering, llvm::SyncScope::ID scope,
                                          bool isVolatile) {
  using checks::Scope;
  if (ordering == llvm::AtomicOrdering::NotAtomic)
    return {isVolatile ? Scope::Device : Scope::None};
  llvm::StringRef name = source.getContext().getSyncScopeName(scope).value_or("");
  bool isNarrow = name.starts_with("workgroup") || name.starts_with("wavefront") ||
                  name.starts_with("singlethread");
  return {isNarrow ? Scope::Block : Scope::Device, llvm::isAcquireOrStronger(ordering),
          llvm::isReleaseOrStronger(ordering)};
}

void Translator::forEachMember(
    llvm::Type *type, const Pointer &pointer, Manner manner,
    llvm::function_ref<void(llvm::Type *, const Pointer &, const Manner &)> visit) {
  if (shapeOf(type).empty())
    return;
  if (!type->isAggregateType())
    return visit(type, pointer, manner);
  auto *structure = llvm::dyn_cast<llvm::StructType>(type);
  for (unsigned i = 0; llvm::Type *member = llvm::ExtractValueInst::getIndexedType(type, i); ++i) {
    uint64_t offset = structure ? layout.getStructLayout(structure)->getElementOffset(i)
                                : i * layout.getTypeAllocSize(member);
    forEachMember(
        member, pointer.plus(offset),
        {static_cast<uint32_t>(llvm::MinAlign(manner.alignment, offset)), manner.semantics}, visit);
  }
}

Value Translator::load(const Pointer &pointer, llvm::Type *type, const Manner &manner) {
  Value value;
  forEachMember(type, pointer, manner,
                [&](llvm::Type *member, const Pointer &at, const Manner &how) {
                  llvm::append_range(value, emitLoad(emitter, at, shapeOf(member), how));
                });
  return value;
}

static uint32_t bytesOf(llvm::MaybeAlign alignment) {
  return std::min<uint64_t>(alignment.valueOrOne().value(), sizeof(Chunk));
}

std::optional<Value> Translator::access(const llvm::Instruction &instruction) {
  auto mannerOf = [&](const auto &op) {
    return Manner{bytesOf(op.getAlign()),
                  semanticsOf(op.getOrdering(), op.getSyncScopeID(), op.isVolatile())};
  };
  if (auto *op = llvm::dyn_cast<llvm::LoadInst>(&instruction))
    return load(pointerOf(op->getPointerOperand()), op->getType(), mannerOf(*op));
  if (auto *op = llvm::dyn_cast<llvm::StoreInst>(&instruction)) {
    Value rest = valueOf(op->getValueOperand());
    forEachMember(op->getValueOperand()->getType(), pointerOf(op->getPointerOperand()),
                  mannerOf(*op), [&](llvm::Type *member, const Pointer &at, const Manner &how) {
                    auto end = rest.begin() + std::ssize(shapeOf(member));
                    emitStore(emitter, at, {rest.begin(), end}, how);
                    rest.erase(rest.begin(), end);
                  });
    return Value{};
  }
  if (auto *op = llvm::dyn_cast<llvm::AtomicRMWInst>(&instruction)) {
    Value value = valueOf(op->getValOperand());
    return emitAtomic(emitter, pointerOf(op->getPointerOperand()),
                      llvm::AtomicRMWInst::getOperationName(op->getOperation()), value, value,
                      mannerOf(*op).semantics);
  }
  if (auto *op = llvm::dyn_cast<llvm::AtomicCmpXchgInst>(&instruction)) {
    Value expected = valueOf(op->getCompareOperand());
    Part old = emitAtomic(emitter, pointerOf(op->getPointerOperand()), "cmpxchg",
                          valueOf(op->getNewValOperand()), expected,
                          semanticsOf(op->getMergedOrdering(), op->getSyncScopeID()))[0];
    return Value{old, apply(emitter, "icmp eq", i1, {old, expected[0]})};
  }
  if (auto *op = llvm::dyn_cast<llvm::FenceInst>(&instruction)) {
    emitFence(emitter, semanticsOf(op->getOrdering(), op->getSyncScopeID()));
    return Value{};
  }
  if (auto *op = llvm::dyn_cast<llvm::AllocaInst>(&instruction)) {
    if (!op->isStaticAlloca() || op->getAddressSpace() != Private ||
        op->getAllocatedType()->isScalableTy())
      emitter.refuse("the simulator supports only a fixed alloca in address space 5, at the entry");
    std::optional<llvm::TypeSize> bytes = op->getAllocationSize(layout);
    return Value{
        emitter.reserveLocal(bytes ? bytes->getFixedValue() : UINT64_MAX, op->getAlign().value())};
  }
  return std::nullopt;
}

void Translator::fillOrCopy(const llvm::CallInst &call) {
  constexpr uint64_t maxBytes = 16 << 10;
  const auto &op = llvm::cast<llvm::MemIntrinsic>(call);
  auto *length = llvm::dyn_cast<llvm::ConstantInt>(op.getLength());
  if (!length || length->getValue().ugt(maxBytes))
    emitter.refuse(
        concat("the simulator copies or fills only a constant number of bytes, up to ", maxBytes));
  if (length->isZero())
    return;
  Shape shape(length->getZExtValue(), i8);
  auto *copy = llvm::dyn_cast<llvm::MemTransferInst>(&op);
  Value bytes = copy ? emitLoad(emitter, pointerOf(copy->getRawSource()), shape,
                                {bytesOf(copy->getSourceAlign())})
                     : Value(shape.size(), valueOf(op.getArgOperand(1))[0]);
  emitStore(emitter, pointerOf(op.getRawDest()), bytes, {bytesOf(op.getDestAlign())});
}

} // namespace heddle::sim::amdgpu
