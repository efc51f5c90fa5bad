#include "compiler/thread/ThreadBuilder.h"

namespace heddle::thread {

Type registerType(Type type) {
  if (auto buffer = dyn_cast<tile::BufferType>(type))
    return buffer.isInTensorMemory() ? Type(IntegerType::get(type.getContext(), 32))
                                     : LLVM::LLVMPointerType::get(type.getContext(), 3);
  type = getElementTypeOrSelf(type);
  return type.isFloat(8) ? IntegerType::get(type.getContext(), 8) : type;
}

Bits laneHolding(const Layout &layout, Bits element) {
  Bits lane = 0;
  for (auto [bit, basis] : llvm::enumerate(layout.bases(Layout::Lane)))
    lane |= Bits((element & basis) != 0) << bit;
  return lane;
}

ThreadBuilder::ThreadBuilder(gpu::GPUFuncOp function)
    : ImplicitLocOpBuilder(function.getLoc(), function.getContext()), entry(&function.front()) {
  setInsertionPointToEnd(entry);
  thread = arith::IndexCastUIOp::create(*this, getI32Type(),
                                        gpu::ThreadIdOp::create(*this, gpu::Dimension::x));
}

Value ThreadBuilder::constant(TypedAttr value) {
  if (auto real = dyn_cast<FloatAttr>(value); real && real.getType().isFloat(8))
    value = getIntegerAttr(getI8Type(), real.getValue().bitcastToAPInt());
  Value &made = constants[value];
  if (!made) {
    InsertionGuard guard(*this);
    setInsertionPointToStart(entry);
    made = arith::ConstantOp::create(*this, entry->getParentOp()->getLoc(), value);
  }
  return made;
}

Value ThreadBuilder::integer(Type type, int64_t value) {
  APInt bits = APInt(64, value).sextOrTrunc(type.getIntOrFloatBitWidth());
  return constant(getIntegerAttr(type, bits));
}

Value ThreadBuilder::compare(arith::CmpIPredicate predicate, Value x, int64_t y) {
  return arith::CmpIOp::create(*this, predicate, x, integer(x.getType(), y));
}

Value ThreadBuilder::select(Value condition, Value yes, Value no) {
  return !condition || yes == no ? yes : arith::SelectOp::create(*this, condition, yes, no);
}

Value ThreadBuilder::both(Value x, Value y) {
  return x && y ? arith::AndIOp::create(*this, x, y) : (x ? x : y);
}

Value ThreadBuilder::bitcast(Value value, Type type) {
  if (value.getType() == type)
    return value;
  if (isa<LLVM::LLVMPointerType>(type))
    return LLVM::IntToPtrOp::create(*this, type, value);
  if (isa<LLVM::LLVMPointerType>(value.getType()))
    return LLVM::PtrToIntOp::create(*this, type, value);
  return createOrFold<LLVM::BitcastOp>(type, value);
}

Value ThreadBuilder::resize(Value value, Type type) {
  if (value.getType() == type)
    return value;
  if (value.getType().getIntOrFloatBitWidth() < type.getIntOrFloatBitWidth())
    return createOrFold<arith::ExtUIOp>(type, value);
  return createOrFold<arith::TruncIOp>(type, value);
}

Value ThreadBuilder::advance(Value pointer, Value count, int scale) {
  if (tile::isAllZeroBits(count))
    return pointer;
  return LLVM::GEPOp::create(*this, pointer.getType(), LLVM::LLVMArrayType::get(getI8Type(), scale),
                             pointer, count);
}

Value ThreadBuilder::variable(Value initial) {
  ImplicitLocOpBuilder top(getLoc(), thread.getDefiningOp());
  Value address = LLVM::AllocaOp::create(top, LLVM::LLVMPointerType::get(getContext()),
                                         initial.getType(), i32(1));
  LLVM::StoreOp::create(*this, initial, address);
  return address;
}

void ThreadBuilder::when(Value predicate, function_ref<void()> body) {
  if (!predicate)
    return body();
  auto branch = scf::IfOp::create(*this, predicate, /*withElseRegion=*/false);
  InsertionGuard guard(*this);
  setInsertionPoint(branch.thenYield());
  body();
}

Value ThreadBuilder::choose(Value predicate, Value otherwise, function_ref<Value()> body) {
  auto yes = [&] { return Registers{body()}; };
  return predicate ? branch(predicate, yes, [&] { return Registers{otherwise}; })[0] : body();
}

Registers ThreadBuilder::branch(Value predicate, function_ref<Registers()> yes,
                                function_ref<Registers()> no) {
  auto buildYes = [&](OpBuilder &, Location) { scf::YieldOp::create(*this, yes()); };
  auto buildNo = [&](OpBuilder &, Location) { scf::YieldOp::create(*this, no()); };
  return scf::IfOp::create(*this, predicate, buildYes, buildNo).getResults();
}

Value ThreadBuilder::blockId(gpu::Dimension axis) {
  return arith::IndexCastUIOp::create(*this, getI32Type(), gpu::BlockIdOp::create(*this, axis));
}

Value ThreadBuilder::apply(ArrayRef<Bits> bases, Value index) {
  // Bits that move by the same distance take one mask and one shift.
  std::map<int, Bits> movedBy;
  for (auto [from, basis] : llvm::enumerate(bases))
    for (Bits to : splitBits(basis))
      movedBy[std::countr_zero(to) - int(from)] |= Bits(1) << from;
  Value result;
  for (auto [distance, bits] : movedBy) {
    Value part = mask(index ? index : thread, bits);
    if (distance > 0)
      part = arith::ShLIOp::create(*this, part, i32(distance));
    else if (distance < 0)
      part = shiftRight(part, -distance);
    result = result ? arith::XOrIOp::create(*this, result, part) : part;
  }
  return result ? result : i32(0);
}

Value ThreadBuilder::coordinate(const Layout &layout, const Shape &shape, unsigned dim) {
  return apply(llvm::map_to_vector(layout.threadBases(),
                                   [&](Bits basis) { return shape.coordinate(basis, dim); }));
}

Value ThreadBuilder::isFirstCopy(const Layout &layout) {
  Bits copies = layout.redundantThreads();
  return copies ? equals(mask(thread, copies), 0) : Value();
}

Value ThreadBuilder::selectByThread(const Layout &layout, Bits bits,
                                    function_ref<Value(Bits)> choice) {
  if (!bits)
    return choice(0);
  Bits bit = std::bit_floor(bits);
  Value low = selectByThread(layout, bits ^ bit, choice);
  Value high = selectByThread(layout, bits ^ bit, [&](Bits rest) { return choice(rest | bit); });
  if (low == high)
    return low;
  BitList bases = layout.threadBases();
  Value isSet = mask(thread, int64_t(1) << (llvm::find(bases, bit) - bases.begin()));
  return select(compare(arith::CmpIPredicate::ne, isSet, 0), high, low);
}

Type ThreadBuilder::wordType(Type element, size_t count) {
  size_t bytes = tile::elementBytes(element);
  return getIntegerType(8 * std::max(bytes, std::min<size_t>(4, bytes * count)));
}

Value ThreadBuilder::toVector(ArrayRef<Value> values) {
  if (values.size() == 1)
    return values[0];
  Value vector =
      LLVM::PoisonOp::create(*this, VectorType::get(int64_t(values.size()), values[0].getType()));
  for (auto [index, value] : llvm::enumerate(values))
    vector = LLVM::InsertElementOp::create(*this, vector, value, i32(int64_t(index)));
  return vector;
}

Registers ThreadBuilder::fromVector(Value vector) {
  auto type = dyn_cast<VectorType>(vector.getType());
  if (!type)
    return {vector};
  return llvm::map_to_vector<4>(llvm::seq(type.getNumElements()), [&](int64_t index) -> Value {
    return LLVM::ExtractElementOp::create(*this, vector, i32(index));
  });
}

Type ThreadBuilder::structOf(ArrayRef<Type> fields) {
  return fields.size() == 1 ? fields[0] : LLVM::LLVMStructType::getLiteral(getContext(), fields);
}

Registers ThreadBuilder::fromStruct(Value value) {
  auto type = dyn_cast<LLVM::LLVMStructType>(value.getType());
  if (!type)
    return {value};
  return llvm::map_to_vector<4>(llvm::seq(std::ssize(type.getBody())), [&](int64_t index) -> Value {
    return LLVM::ExtractValueOp::create(*this, value, index);
  });
}

Value ThreadBuilder::packWord(ArrayRef<Value> elements, Type word) {
  Value source = unpackedFrom.lookup(elements[0]).first;
  if (source && source.getType() == word &&
      llvm::all_of(llvm::enumerate(elements), [&](auto element) {
        return unpackedFrom.lookup(element.value()) == std::pair(source, element.index());
      }))
    return source;
  if (llvm::all_of(elements, tile::isAllZeroBits))
    return integer(word, 0);
  Registers stored(elements);
  for (Value &element : stored)
    if (element.getType().isInteger())
      element = resize(element, getIntegerType(8 * tile::elementBytes(element)));
  return bitcast(toVector(stored), word);
}

Registers ThreadBuilder::pack(ArrayRef<Value> elements) {
  Type word = wordType(elements[0].getType(), elements.size());
  size_t perWord = tile::elementBytes(word) / tile::elementBytes(elements[0]);
  assert(elements.size() % perWord == 0 && "the elements must fill whole words");
  Registers words;
  for (; !elements.empty(); elements = elements.drop_front(perWord))
    words.push_back(packWord(elements.take_front(perWord), word));
  return words;
}

Registers ThreadBuilder::unpack(ArrayRef<Value> words, Type element) {
  Type stored = element.isInteger() ? getIntegerType(8 * tile::elementBytes(element)) : element;
  int perWord = tile::elementBytes(words[0]) / tile::elementBytes(element);
  Registers elements;
  for (Value word : words) {
    Registers parts =
        fromVector(bitcast(word, perWord > 1 ? VectorType::get(perWord, stored) : stored));
    for (auto [index, part] : llvm::enumerate(parts))
      unpackedFrom[elements.emplace_back(resize(part, element))] = {word, index};
  }
  return elements;
}

} // namespace heddle::thread
