// Ops that treat each element alone become one scalar op, or one copy of a body, per register.
#include "compiler/thread/Lowering.h"

namespace heddle::thread {

using namespace tile;

namespace {

/// One instruction works on, or rounds to, both halves of a register, or works on two f32.
void lowerPacked(Lowering &l, Operation *op) {
  ThreadBuilder &b = l.b;
  Type element = registerType(op->getResult(0).getType()), pair = VectorType::get(2, element);
  Registers results;
  for (size_t first = 0; first < l[op->getOperand(0)].size(); first += 2) {
    auto operands = llvm::map_to_vector(op->getOperands(), [&](Value operand) {
      ArrayRef<Value> both = ArrayRef(l[operand]).slice(first, 2);
      return elementBytes(operand) == 2 ? b.bitcast(b.pack(both)[0], pair) : b.toVector(both);
    });
    Operation *packed =
        b.create(b.getLoc(), op->getName().getIdentifier(), operands, pair, op->getAttrs());
    Value both = packed->getResult(0);
    results.append(element.isF32() ? b.fromVector(both)
                                   : b.unpack(b.bitcast(both, b.getI32Type()), element));
  }
  l.define(op->getResult(0), results);
}

bool canPack(Operation *op) {
  bool isSingle = getElementTypeOrSelf(op->getResult(0)).isF32() && chipOf(op).hasPackedSingles;
  if (elementBytes(op->getResult(0)) != 2 && !isSingle)
    return false;
  if (auto narrow = dyn_cast<arith::TruncFOp>(op))
    return elementBytes(narrow.getIn()) == 4 && !narrow.getRoundingmode();
  return isa<arith::AddFOp, arith::SubFOp, arith::MulFOp, math::FmaOp>(op) &&
         isEnabled(op, Feature::PackedMath);
}

Value callLibrary(Lowering &l, LibraryCallOp op, ValueRange arguments) {
  auto type = LLVM::LLVMFunctionType::get(registerType(op.getType()),
                                          llvm::to_vector(arguments.getTypes()));
  Operation *callee = l.b.module().lookupSymbol(op.getSymbol());
  if (!callee) {
    auto b = l.b.atModule();
    callee = LLVM::LLVMFuncOp::create(b, op.getSymbol(), type);
  }
  auto function = dyn_cast<LLVM::LLVMFuncOp>(callee);
  if (!function || function.getFunctionType() != type)
    l.refuse(op, "names ", op.getSymbolAttr(), ", which already has another type");
  return LLVM::CallOp::create(l.b, type, op.getSymbol(), arguments).getResult();
}

/// The bits of a register's number that do not change a tile's value.
Bits repeatingRegisters(Lowering &l, Value value) {
  if (!tileOf(value))
    return 0;
  Alignment alignment = l.alignment.of(value);
  Bits same = 0;
  for (auto [dim, facts] : llvm::enumerate(alignment.dims))
    same |= shapeOf(value).leading(dim, facts.constancy);
  return layoutOf(value).registerOf(same);
}

Registers lowerOne(Lowering &l, Operation *op, ValueRange in) {
  ThreadBuilder &b = l.b;
  if (auto add = dyn_cast<AddPtrOp>(op))
    return {b.advance(in[0], in[1], int(add.getScale()))};
  if (isa<PointerCastOp, arith::BitcastOp>(op))
    return {b.bitcast(in[0], registerType(op->getResult(0).getType()))};
  if (auto call = dyn_cast<LibraryCallOp>(op))
    return {callLibrary(l, call, in)};
  if (isa<math::AbsFOp, arith::NegFOp>(op) && getElementTypeOrSelf(op->getOperand(0)).isFloat(8)) {
    Value changed = isa<math::AbsFOp>(op) ? b.mask(in[0], 0x7F) : b.add(in[0], 0x80);
    if (hasNegativeZero(getElementTypeOrSelf(op->getOperand(0))))
      return {changed};
    return {b.select(b.equals(b.mask(in[0], 0x7F), 0), in[0], changed)};
  }
  Operation *copy = b.insert(op->clone(Operation::CloneOptions().cloneOperands(false)));
  copy->setLoc(b.getLoc());
  copy->setOperands(in);
  for (Value result : copy->getResults())
    result.setType(registerType(result.getType()));
  return copy->getResults();
}

void lowerMap(Lowering &l, MapOp op) {
  size_t count = layoutOf(op.getResult(0)).numRegisters(), pack = op.getPack();
  SmallVector<Registers, 1> results(op.getNumResults());
  for (size_t first = 0; first < count && !l.hasFailed(); first += pack) {
    Registers in;
    for (Value source : op.getSources())
      for (size_t reg = first; reg < first + pack; ++reg)
        in.push_back(l[source][std::min(reg, count - 1)]);
    for (auto [index, value] : llvm::enumerate(l.lowerBlock(op.getBody().front(), in)))
      if (first + index % pack < count)
        results[index / pack].push_back(value);
  }
  l.defineEach(op.getResults(), results);
}

void copyAsItIs(Lowering &l, Operation *op) {
  IRMapping mapping;
  for (Value operand : op->getOperands())
    mapping.map(operand, l.scalar(operand));
  Operation *copy = l.b.clone(*op, mapping);
  copy->setLoc(l.b.getLoc());
  l.defineAll(op->getResults(), copy->getResults());
}

} // namespace

void lowerElementwise(Lowering &l, Operation *op) {
  if (auto map = dyn_cast<MapOp>(op))
    return lowerMap(l, map);
  if (isa<LLVM::LLVMDialect>(op->getDialect()) && !op->getNumRegions())
    return copyAsItIs(l, op);
  if (!op->hasTrait<OpTrait::Elementwise>() && !isa<arith::ArithDialect>(op->getDialect()))
    return l.refuse(op, "is not supported in a tile kernel");
  for (Value value : llvm::concat<Value>(op->getOperands(), op->getResults())) {
    Type type = getElementTypeOrSelf(value);
    bool movesBits = isa<arith::BitcastOp, arith::SelectOp>(op);
    bool converts =
        isa<arith::ExtFOp, NarrowOp, math::AbsFOp, arith::NegFOp>(op) &&
        isa<Float8E4M3FNType, Float8E5M2Type, Float8E4M3FNUZType, Float8E5M2FNUZType>(type);
    if (isa<FloatType>(type) && !isa<Float16Type, BFloat16Type, Float32Type, Float64Type>(type) &&
        !(type.isFloat(8) && (movesBits || converts)))
      return l.refuse(op, "is not supported on ", type);
  }
  if (auto select = dyn_cast<arith::SelectOp>(op); select && lowerMasking(l, select))
    return;
  if (lowerCast(l, op))
    return;

  size_t count = tileOf(op->getResult(0)) ? layoutOf(op->getResult(0)).numRegisters() : 1;
  if (count > 1 && canPack(op))
    return lowerPacked(l, op);
  SmallVector<Registers, 1> results(op->getNumResults());
  // After a broadcast, many registers hold the same operands. Others are known to give one result.
  Bits repeats = repeatingRegisters(l, op->getResult(0));
  std::map<SmallVector<void *, 3>, Registers> made;
  for (size_t reg = 0; reg < count; ++reg) {
    Registers in;
    SmallVector<void *, 3> key;
    for (Value operand : op->getOperands())
      key.push_back(
          in.emplace_back(l[operand][tileOf(operand) ? reg & ~repeats : 0]).getAsOpaquePointer());
    Registers &out = made[key];
    if (out.empty())
      out = lowerOne(l, op, in);
    for (auto [result, value] : llvm::zip(results, out))
      result.push_back(value);
  }
  l.defineEach(op->getResults(), results);
}

} // namespace heddle::thread
