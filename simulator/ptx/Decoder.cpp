#include "simulator/ptx/Decoder.h"

#include "simulator/ptx/Operands.h"

#include <algorithm>

namespace heddle::sim::ptx {

bool isAmong(std::string_view word, std::string_view choices) {
  for (size_t start = 0; start < choices.size();) {
    size_t end = std::min(choices.find(' ', start), choices.size());
    if (choices.substr(start, end - start) == word)
      return true;
    start = end + 1;
  }
  return false;
}

std::string_view findAmong(std::span<const std::string_view> words, std::string_view choices) {
  auto found = std::ranges::find_if(words, [=](auto word) { return isAmong(word, choices); });
  return found == words.end() ? std::string_view() : *found;
}

static Flow flowOf(const Statement &statement, const Operands &named) {
  std::string_view opcode = statement.opcode;
  if (isAmong(opcode, "ld ldu atom ldmatrix"))
    return statement.has("local param param::entry param::func") ? Flow::Computes : Flow::Loads;
  if (opcode == "tcgen05" && !named.writes.empty())
    return Flow::Loads;
  if (opcode == "mov")
    return named.reads.size() == 1 && named.writes.size() == 1 ? Flow::Moves : Flow::Selects;
  if (isAmong(opcode, "selp slct and or lop3 prmt bfe bfi shl shr shf"))
    return Flow::Selects;
  if (isAmong(opcode, "shfl redux mma movmatrix"))
    return Flow::MixesLanes;
  return opcode == "wgmma" ? Flow::Asynchronous : Flow::Computes;
}

Decoder::Decoder(FunctionBuilder &builder, const Statement &statement)
    : builder(builder), statement(statement), modifiers(statement.modifiers) {
  if (statement.guard)
    guard = resolve(*statement.guard, predicateType, Exact).reg;
}

std::string_view Decoder::takeAny(std::string_view choices) {
  std::string_view word = findAmong(modifiers, choices);
  if (!word.empty())
    modifiers.erase(std::ranges::find(modifiers, word));
  return word;
}

std::string_view Decoder::expect(std::string_view choices) {
  std::string_view word = takeAny(choices);
  if (word.empty())
    refuseMissing("modifier", choices);
  return word;
}

void Decoder::expectAll(std::initializer_list<std::string_view> words) {
  for (std::string_view word : words)
    expect(word);
}

void Decoder::ignore(std::string_view choices) {
  std::erase_if(modifiers, [=](auto word) { return isAmong(word, choices); });
}

std::string_view Decoder::takeNumbered(char prefix) {
  for (std::string_view word : modifiers)
    if (word.size() > 1 && word[0] == prefix && word[1] >= '0' && word[1] <= '9')
      return takeAny(word).substr(1);
  return {};
}

std::optional<Type> Decoder::peekType() const {
  for (std::string_view word : modifiers)
    if (std::optional<Type> type = findType(word))
      return type;
  return std::nullopt;
}

Type Decoder::takeType(std::string_view choices) {
  std::optional<Type> type = peekType();
  if (!type || !isAmong(type->name, choices))
    refuseMissing("type", choices);
  take(type->name);
  return *type;
}

Space Decoder::takeSpace() {
  // A function that is no kernel has its parameters on the stack.
  Space parameters = builder.syntax.isKernel ? Space::Parameter : Space::Local;
  return takeFrom<Space>({{"global", Space::Global},
                          {"local", Space::Local},
                          {"const", Space::Constant},
                          {"shared shared::cta", Space::Shared},
                          {"shared::cluster", Space::Cluster},
                          {"param::entry", Space::Parameter},
                          {"param param::func", parameters}})
      .value_or(Space::Generic);
}

std::optional<Rounding> Decoder::takeRounding() {
  using enum Rounding;
  return takeFrom<Rounding>({{"rn", NearestEven}, {"rz", Zero}, {"rm", Down}, {"rp", Up}});
}

checks::Semantics Decoder::takeSemantics(checks::Semantics absent) {
  using checks::Scope;
  checks::Semantics semantics = absent;
  if (std::string_view order = takeAny("volatile relaxed acquire release acq_rel sc");
      !order.empty())
    semantics = {std::max(absent.scope, order == "volatile" ? Scope::Device : Scope::Block),
                 isAmong(order, "acquire acq_rel sc"), isAmong(order, "release acq_rel sc")};
  std::optional<Scope> scope = takeFrom<Scope>(
      {{"cta", Scope::Block}, {"cluster", Scope::Cluster}, {"gl gpu sys", Scope::Device}});
  semantics.scope = scope.value_or(semantics.scope);
  return semantics;
}

unsigned Decoder::takeVectorLength() {
  return takeFrom<unsigned>({{"v2", 2}, {"v4", 4}, {"v8", 8}}).value_or(1);
}

void Decoder::requireCapability(unsigned capability) const {
  if (builder.symbols.target.capability < capability)
    refuse(
        concat("it needs sm_", capability, ", and the target is ", builder.symbols.syntax.target));
}

void Decoder::requireChip(std::string_view chips, std::string_view suffixes) const {
  const Target &target = builder.symbols.target;
  if (!isAmong(concat(target.capability), chips) || suffixes.find(target.suffix) == suffixes.npos)
    refuse(concat("it needs a target such as sm_", chips.substr(0, chips.find(' ')),
                  "a, and the target is ", builder.symbols.syntax.target));
}

const Operand &Decoder::peek() const {
  if (operandsLeft() == 0)
    refuse("too few operands");
  return statement.operands[nextOperand];
}

const Operand &Decoder::next() {
  const Operand &operand = peek();
  ++nextOperand;
  return operand;
}

Binding Decoder::resolve(const Operand &operand, const Type &type, Width width) {
  if (operand.kind != Operand::Name || operand.generic)
    refuse(operand.position, "expected a register");
  Binding binding = builder.resolve(operand, statement.scope, type.isWide());
  bool fits = binding.anyWidth
                  ? type.bits <= 64
                  : binding.bits == type.bits ||
                        (width == AtLeast && binding.bits > type.bits && binding.bits <= 64);
  if (!fits || (operand.negated && type.kind != Type::Predicate) ||
      (operand.value != 0 && !binding.space))
    refuse(operand.position,
           concat("'", operand.name, "' cannot be an operand of type .", type.name));
  return binding;
}

Register Decoder::source(const Operand &operand, const Type &type, Width width) {
  return decoded.sources.emplace_back(findSource(operand, type, width), type.bits).first;
}

Register Decoder::findSource(const Operand &operand, const Type &type, Width width) {
  if (operand.isLiteral()) {
    std::optional<uint64_t> bits = literalBits(operand, type);
    if (!bits || type.bits > 64)
      refuse(operand.position, concat("this is not a constant of type .", type.name));
    return named.reads.emplace_back(builder.constant(*bits, type.isWide()));
  }
  Binding binding = resolve(operand, type, width);
  named.reads.push_back(binding.reg);
  bool narrows = binding.bits == 64 && !type.isWide();
  if (!narrows && !operand.negated && operand.value == 0)
    return binding.reg;
  Register adjusted = builder.temporary(type.bits);
  emitHelper([=, from = binding.reg, wide = type.isWide(), offset = operand.value,
              flip = uint64_t{operand.negated}](Warp &warp, LaneMask lanes) {
    for (unsigned lane : EachLane(lanes))
      warp.write(adjusted, wide, lane, (warp.read(from, wide || narrows, lane) + offset) ^ flip);
  });
  return adjusted;
}

Register Decoder::destination(const Operand &operand, const Type &type, Width width) {
  if (operand.isSink())
    return named.writes.emplace_back(builder.temporary(type.bits));
  Binding binding = resolve(operand, type, width);
  if (!binding.writable || operand.negated)
    refuse(operand.position, concat("'", operand.name, "' cannot be written"));
  named.writes.push_back(binding.reg);
  if (binding.bits != 64 || type.isWide())
    return binding.reg;
  // The instruction itself extends its result to 32 bits.
  Register narrow = builder.temporary(type.bits);
  if (type.isSigned())
    epilogue.push_back(lanewise([](int32_t a) -> int64_t { return a; }, binding.reg, narrow));
  else
    epilogue.push_back(lanewise([](uint32_t a) -> uint64_t { return a; }, binding.reg, narrow));
  return narrow;
}

std::pair<Register, Register> Decoder::destinationAndPredicate(const Type &type) {
  const Operand &operand = next();
  if (operand.kind != Operand::Pair)
    return {destination(operand, type), {}};
  return {destination(operand.items[0], type), destination(operand.items[1], predicateType)};
}

std::vector<Register> Decoder::vector(const Type &type, size_t count, Width width, bool written) {
  const Operand &operand = next();
  std::span<const Operand> items(&operand, 1);
  if (operand.kind == Operand::Vector)
    items = operand.items;
  if (items.size() != count)
    refuse(operand.position, concat("expected ", count, " elements, found ", items.size()));
  std::vector<Register> registers;
  for (const Operand &item : items) {
    registers.push_back(written ? destination(item, type, width) : source(item, type, width));
    if (type.bits == 128)
      registers.push_back({registers.back().offset + b64.bytes() * warpSize});
  }
  return registers;
}

uint64_t Decoder::immediate() {
  const Operand &operand = next();
  if (operand.kind != Operand::Integer)
    refuse(operand.position, "expected an integer constant");
  return operand.value;
}

Address Decoder::address(Space &space) {
  const Operand &operand = next();
  if (operand.kind != Operand::Memory || operand.items.size() != 1)
    refuse(operand.position, "expected an address in brackets");
  return addressOf(operand.items[0], space);
}

std::pair<Address, std::vector<Register>>
Decoder::addressAndData(bool stores, Space &space, const Type &type, size_t count, Width width) {
  if (stores)
    return {address(space), sources(type, count, width)};
  std::vector<Register> data = destinations(type, count, width);
  return {address(space), std::move(data)};
}

Address Decoder::addressOf(const Operand &base, Space &space) {
  return decoded.places.emplace_back(Place{findAddress(base, space), space}).address;
}

Address Decoder::findAddress(const Operand &base, Space &space) {
  if (base.kind == Operand::Integer)
    return {builder.constant(0, /*wide=*/true), true, base.value};
  if (base.kind != Operand::Name || base.negated || base.generic)
    refuse(base.position, "expected an address");
  Binding binding = builder.resolve(base, statement.scope, /*wide=*/true);
  if (!named.address)
    named.address = binding.reg;
  if (binding.space) {
    bool isCallParameter = space == Space::Parameter && binding.space == Space::Local;
    if (space != Space::Generic && windowOf(space) != windowOf(*binding.space) && !isCallParameter)
      refuse(base.position, concat("'", base.name, "' is in another state space"));
    space = *binding.space;
    return {binding.reg, true, base.value};
  }
  if (binding.bits != 64 && (binding.bits != 32 || space == Space::Generic))
    refuse(base.position, concat("'", base.name, "' has the wrong width for an address"));
  return {binding.reg, binding.bits == 64, base.value};
}

unsigned Decoder::peekRegisterBits() {
  const Operand &operand = peek();
  if (operand.kind != Operand::Name || operand.isSink())
    return 0;
  return builder.resolve(operand, statement.scope, /*wide=*/false).bits;
}

Instruction &Decoder::emitHelper(Action action) {
  last = &builder.function.code.emplace_back(
      Instruction{.action = std::move(action),
                  .guard = guard,
                  .guardNegated = statement.guard && statement.guard->negated,
                  .counted = false,
                  .origin = statement.origin});
  return *last;
}

Instruction &Decoder::emit(Action action) {
  Instruction &instruction = emitHelper(std::move(action));
  instruction.counted = !std::exchange(emitted, true);
  return instruction;
}

Decoded Decoder::finish() {
  if (!modifiers.empty())
    refuse(concat("the modifier '.", modifiers.front(), "' is not supported here"));
  if (operandsLeft() != 0)
    refuse(peek().position, "too many operands");
  named.flow = flowOf(statement, named);
  if (last)
    last->operands = named;
  for (Action &action : epilogue)
    emitHelper(std::move(action));
  return std::move(decoded);
}

std::string Decoder::spelling() const {
  std::string text(statement.opcode);
  for (std::string_view modifier : statement.modifiers)
    text += concat(".", modifier);
  return text;
}

void Decoder::refuse(Position position, std::string_view message) const {
  builder.symbols.refuse(position, concat("in '", spelling(), "': ", message));
}

void Decoder::refuseMissing(std::string_view what, std::string_view choices) const {
  refuse(concat("expected a ", what, " from: ", choices));
}

} // namespace heddle::sim::ptx
