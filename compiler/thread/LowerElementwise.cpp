// Ops that treat each element alone become one scalar op, or one copy of a body, per register.
#include "compiler/thread/Float8.h"
#include "compiler/thread/Lowering.h"

namespace heddle::thread {

using namespace tile;

namespace {

bool isFloat8(Type type) { return getElementTypeOrSelf(type).isFloat(8); }

Value castFloat(ThreadBuilder &b, Value value, Type to) {
  if (value.getType() == to)
    return value;
  if (elementBytes(value) < 4 && elementBytes(to) < 4)
    return arith::TruncFOp::create(b, to, castFloat(b, value, b.getF32Type()));
  return arith::ExtFOp::create(b, to, value);
}

/// Conversion instructions take two values.
void lowerInPairs(Lowering &l, Operation *op, function_ref<Registers(Registers)> convert) {
  ArrayRef<Value> source = l[op->getOperand(0)];
  Registers result;
  for (size_t i = 0; i < source.size(); i += 2)
    result.append(convert({source[i], source[std::min(i + 1, source.size() - 1)]}));
  result.resize(source.size());
  l.define(op->getResult(0), result);
}

void lowerWiden(Lowering &l, arith::ExtFOp op) {
  Type from = getElementTypeOrSelf(op.getIn()), to = getElementTypeOrSelf(op);
  lowerInPairs(l, op, [&](const Registers &pair) {
    Registers halves = l.emitter.widenToHalf(l.b, pair, from);
    if (halves.empty())
      halves = {widenFloat8(l.b, pair[0], from), widenFloat8(l.b, pair[1], from)};
    return Registers{castFloat(l.b, halves[0], to), castFloat(l.b, halves[1], to)};
  });
}

/// Converting a word to f32 is many times as fast as converting anything to a half float. No
/// integer that f32 would round stays finite in f16, so this rounds once.
bool convertsThroughSingle(Operation *op) {
  Type to = getElementTypeOrSelf(op->getResult(0));
  return isa<arith::SIToFPOp, arith::UIToFPOp>(op) && isEnabled(op, Feature::PackedMath) &&
         elementBytes(op->getOperand(0)) <= (to.isF16() ? 4 : (to.isBF16() ? 2 : 0)) &&
         chipOf(op).convertsWordsFast;
}

void lowerIntegerToHalf(Lowering &l, Operation *op) {
  ThreadBuilder &b = l.b;
  lowerInPairs(l, op, [&](Registers pair) {
    bool isSigned = isa<arith::SIToFPOp>(op);
    for (Value &value : pair) {
      if (elementBytes(value) < 4)
        value = l.emitter.pin(b, isSigned ? arith::ExtSIOp::create(b, b.getI32Type(), value)
                                          : b.resize(value, b.getI32Type()));
      value = isSigned ? Value(arith::SIToFPOp::create(b, b.getF32Type(), value))
                       : arith::UIToFPOp::create(b, b.getF32Type(), value);
    }
    return l.emitter.narrowFromFloat(b, pair, getElementTypeOrSelf(op->getResult(0)), false);
  });
}

/// Quantised weights are a few bits of a word. Put into the fraction of a power of two, a pair of
/// them needs no conversion, only a subtraction. Returns whether the op is of that kind.
bool lowerFieldsToHalves(Lowering &l, Operation *op) {
  ThreadBuilder &b = l.b;
  auto half = dyn_cast<FloatType>(getElementTypeOrSelf(op->getResult(0)));
  auto field = isa<arith::SIToFPOp, arith::UIToFPOp>(op)
                   ? op->getOperand(0).getDefiningOp<arith::AndIOp>()
                   : nullptr;
  APInt mask;
  if (!field || half.getWidth() != 16 || elementBytes(field) < 2 ||
      !isEnabled(op, Feature::PackedMath) || !matchPattern(field.getRhs(), m_ConstantInt(&mask)) ||
      !mask.isIntN(half.getFPMantissaWidth() - 1))
    return false;
  auto twice = [&](const APInt &bits) { return b.i32(int64_t(bits.getZExtValue()) * 0x10001); };
  Value bias = twice(
      APFloat(half.getFloatSemantics(), 1 << (half.getFPMantissaWidth() - 1)).bitcastToAPInt());
  Type pair = VectorType::get(2, half), word = b.getIntegerType(16);
  Registers results;
  for (ArrayRef<Value> rest = l[field.getLhs()]; !rest.empty(); rest = rest.drop_front(2)) {
    Value both = b.pack({b.resize(rest[0], word), b.resize(rest[1], word)})[0];
    both = arith::OrIOp::create(b, arith::AndIOp::create(b, both, twice(mask)), bias);
    both = arith::SubFOp::create(b, b.bitcast(both, pair), b.bitcast(bias, pair));
    results.append(b.unpack(b.bitcast(both, b.getI32Type()), half));
  }
  l.define(op->getResult(0), results);
  return true;
}

void lowerNarrow(Lowering &l, NarrowOp op) {
  ThreadBuilder &b = l.b;
  Type from = getElementTypeOrSelf(op.getSource()), to = getElementTypeOrSelf(op);
  bool towardZero = op.getTowardZero();
  if (elementBytes(from) <= elementBytes(to) || !(towardZero || isFloat8(to))) {
    l.refuse(op) << "cannot round " << from << " to " << to << " in this way";
    return;
  }
  lowerInPairs(l, op, [&](Registers pair) {
    for (Value &value : pair)
      value = from.isF64() ? truncateFloat(b, value, b.getF32Type(), /*toOdd=*/!towardZero)
                           : castFloat(b, value, b.getF32Type());
    Registers narrow = to.isF32() ? pair : l.emitter.narrowFromFloat(b, pair, to, towardZero);
    if (narrow.empty())
      for (Value value : pair)
        narrow.push_back(isFloat8(to) ? narrowToFloat8(b, value, to, towardZero)
                                      : truncateFloat(b, value, to));
    return narrow;
  });
}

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
  auto module = l.b.threadId().getDefiningOp()->getParentOfType<gpu::GPUModuleOp>();
  auto type = LLVM::LLVMFunctionType::get(registerType(op.getType()),
                                          llvm::to_vector(arguments.getTypes()));
  Operation *callee = module.lookupSymbol(op.getSymbol());
  if (!callee) {
    auto b = ImplicitLocOpBuilder::atBlockBegin(l.b.getLoc(), module.getBody());
    callee = LLVM::LLVMFuncOp::create(b, op.getSymbol(), type);
  }
  auto function = dyn_cast<LLVM::LLVMFuncOp>(callee);
  if (!function || function.getFunctionType() != type)
    l.refuse(op) << "names " << op.getSymbolAttr() << ", which already has another type";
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
  if (isa<math::AbsFOp, arith::NegFOp>(op) && isFloat8(op->getOperand(0).getType())) {
    Value changed = isa<math::AbsFOp>(op) ? b.mask(in[0], 0x7F) : b.add(in[0], 0x80);
    if (hasNegativeZero(getElementTypeOrSelf(op->getOperand(0))))
      return {changed};
    return {b.select(b.compare(arith::CmpIPredicate::eq, b.mask(in[0], 0x7F), 0), in[0], changed)};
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
  for (auto [result, values] : llvm::zip(op.getResults(), results))
    l.define(result, values);
}

void copyAsItIs(Lowering &l, Operation *op) {
  IRMapping mapping;
  for (Value operand : op->getOperands())
    mapping.map(operand, l.scalar(operand));
  Operation *copy = l.b.clone(*op, mapping);
  copy->setLoc(l.b.getLoc());
  for (auto [result, value] : llvm::zip(op->getResults(), copy->getResults()))
    l.define(result, {value});
}

} // namespace

bool lowerElementwise(Lowering &l, Operation *op) {
  if (auto map = dyn_cast<MapOp>(op)) {
    lowerMap(l, map);
    return true;
  }
  if (isa<LLVM::LLVMDialect>(op->getDialect()) && !op->getNumRegions()) {
    copyAsItIs(l, op);
    return true;
  }
  if (!op->hasTrait<OpTrait::Elementwise>() && !isa<arith::ArithDialect>(op->getDialect()))
    return false;
  for (Value value : llvm::concat<Value>(op->getOperands(), op->getResults())) {
    Type type = getElementTypeOrSelf(value);
    bool movesBits = isa<arith::BitcastOp, arith::SelectOp>(op);
    bool knowsFloat8 = isa<arith::ExtFOp, NarrowOp, math::AbsFOp, arith::NegFOp>(op);
    if (isa<FloatType>(type) && !isa<Float16Type, BFloat16Type, Float32Type, Float64Type>(type) &&
        !(type.isFloat(8) && (movesBits || (knowsFloat8 && isSupportedFloat8(type))))) {
      l.refuse(op) << "is not supported on " << type;
      return true;
    }
  }
  if (auto select = dyn_cast<arith::SelectOp>(op); select && lowerMasking(l, select))
    return true;
  if (auto narrow = dyn_cast<NarrowOp>(op)) {
    lowerNarrow(l, narrow);
    return true;
  }
  if (auto widen = dyn_cast<arith::ExtFOp>(op); widen && isFloat8(widen.getIn().getType())) {
    lowerWiden(l, widen);
    return true;
  }

  size_t count = tileOf(op->getResult(0)) ? layoutOf(op->getResult(0)).numRegisters() : 1;
  if (count > 1 && lowerFieldsToHalves(l, op))
    return true;
  if (count > 1 && convertsThroughSingle(op)) {
    lowerIntegerToHalf(l, op);
    return true;
  }
  if (count > 1 && canPack(op)) {
    lowerPacked(l, op);
    return true;
  }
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
  for (auto [result, values] : llvm::zip(op->getResults(), results))
    l.define(result, values);
  return true;
}

} // namespace heddle::thread
