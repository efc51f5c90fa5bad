// Reads one statement. An instruction takes the modifiers and operands that it understands, in any
// order, and whatever is left over is refused, so nothing can be ignored by accident.
#pragma once

#include "simulator/Lanewise.h"
#include "simulator/checks/Event.h"
#include "simulator/ptx/FunctionBuilder.h"

namespace heddle::sim::ptx {

/// For `Decoder::requireChip`.
constexpr std::string_view blackwellChips = "100 103 110 120 121";
constexpr std::string_view tcgen05Chips = "100 103 110";

struct Place {
  Address address;
  Space space = Space::Generic;
};

/// A statement's operands as its instructions see them, in order.
struct Decoded {
  Operands named;
  /// Each with the bits of its type.
  std::vector<std::pair<Register, unsigned>> sources;
  std::vector<Place> places;
};

class Decoder {
public:
  /// Whether a register may be wider than the type, as it may in `ld`, `st` and `cvt`.
  enum Width : uint8_t { Exact, AtLeast };

  Decoder(FunctionBuilder &builder, const Statement &statement);

  // Modifiers.

  bool has(std::string_view choices) const { return !findAmong(modifiers, choices).empty(); }
  bool take(std::string_view choices) { return !takeAny(choices).empty(); }
  /// The first of the statement's modifiers that is among the choices; empty if there is none.
  std::string_view takeAny(std::string_view choices);
  std::string_view expect(std::string_view choices);
  /// All of the words must be there.
  void expectAll(std::initializer_list<std::string_view> words);
  /// As `takeAny` and `expect`, where a table gives the meaning of each list of choices.
  template <typename T>
  using Table = std::initializer_list<std::pair<std::string_view, T>>;
  template <typename T>
  std::optional<T> takeFrom(Table<T> table) {
    for (std::string_view word : modifiers)
      for (const auto &[choices, meaning] : table)
        if (isAmong(word, choices) && take(word))
          return meaning;
    return std::nullopt;
  }
  template <typename T>
  T expectFrom(Table<T> table) {
    if (std::optional<T> meaning = takeFrom(table))
      return *meaning;
    std::string all;
    for (const auto &[choices, meaning] : table)
      all += concat(all.empty() ? "" : " ", choices);
    refuseMissing("modifier", all);
  }
  /// Takes every one of the choices, which make no difference here.
  void ignore(std::string_view choices);
  /// The first modifier that starts with the letter `prefix` and a digit, without the letter.
  std::string_view takeNumbered(char prefix);
  /// The first type left among the modifiers, which must be one of the choices.
  Type takeType(std::string_view choices);
  std::optional<Type> peekType() const;
  /// Generic if none is given.
  Space takeSpace();
  std::optional<Rounding> takeRounding();
  /// The memory order and the scope. `absent` stands for whichever is not given.
  checks::Semantics takeSemantics(checks::Semantics absent);
  /// 1 without `.v2`, `.v4` or `.v8`.
  unsigned takeVectorLength();
  void requireCapability(unsigned capability) const;
  /// `chips` lists capabilities, and the target must have one of them with one of the `suffixes`.
  void requireChip(std::string_view chips, std::string_view suffixes = "af") const;

  // Operands, which are taken from the left.

  size_t operandsLeft() const { return statement.operands.size() - nextOperand; }
  const Operand &peek() const;
  const Operand &next();
  Register source(const Type &type, Width width = Exact) { return source(next(), type, width); }
  Register source(const Operand &operand, const Type &type, Width width = Exact);
  Register destination(const Type &type, Width width = Exact) {
    return destination(next(), type, width);
  }
  Register destination(const Operand &operand, const Type &type, Width width = Exact);
  /// `d` or `d|p`. The second is no register if it is absent.
  std::pair<Register, Register> destinationAndPredicate(const Type &type);
  /// A vector; one element needs no braces. A 128-bit element gives two 64-bit registers.
  std::vector<Register> sources(const Type &type, size_t count, Width width = Exact) {
    return vector(type, count, width, /*written=*/false);
  }
  std::vector<Register> destinations(const Type &type, size_t count, Width width = Exact) {
    return vector(type, count, width, /*written=*/true);
  }
  uint64_t immediate();
  /// `what` is the kind of name, for the error if there is none.
  template <typename T>
  const T &lookUp(NameMap<T> Scope::*names, const Operand &operand, std::string_view what) const {
    const T *found = builder.syntax.lookUp(names, operand.name, statement.scope);
    if (!found)
      builder.symbols.refuse(operand.position, concat("unknown ", what, " '", operand.name, "'"));
    return *found;
  }
  /// An index into the statements, which `FunctionBuilder::finish` turns into one into the code.
  uint32_t label(const Operand &operand) const { return lookUp(&Scope::labels, operand, "label"); }
  /// `[base + offset]`. A variable's name may turn `space` into the one where it really lives.
  Address address(Space &space);
  Address addressIn(Space space) { return address(space); }
  /// A store's `[address], data`, or a load's `data, [address]`.
  std::pair<Address, std::vector<Register>>
  addressAndData(bool stores, Space &space, const Type &type, size_t count, Width width = Exact);
  Address addressOf(const Operand &base, Space &space);
  /// The bits of the register that the next operand names; 0 for any other operand.
  unsigned peekRegisterBits();

  // Code.

  /// The first action emitted is the one that counts as the instruction.
  Instruction &emit(Action action);
  /// A step that a GPU would not need.
  Instruction &emitHelper(Action action);
  /// For what changes nothing in the simulator, such as a prefetch.
  void emitNothing() {
    emit([](Warp &, LaneMask) {});
  }
  /// Calls `body(warp, lane)` for each executing lane in turn.
  template <typename Body>
  Instruction &emitEachLane(Body body) {
    return emit([body = std::move(body)](Warp &warp, LaneMask lanes) {
      for (unsigned lane : EachLane(lanes))
        body(warp, lane);
    });
  }
  /// Calls `body(warp)` once the whole warp is there, as `.sync.aligned` requires.
  template <typename Body>
  Instruction &emitWarpWide(Body body) {
    return emit([body = std::move(body)](Warp &warp, LaneMask lanes) {
      if (warp.convergeAll(lanes))
        body(warp);
    });
  }
  /// Takes a destination and as many sources as `op` has parameters, and applies it to each lane.
  template <typename... T, typename Op, std::same_as<Type>... Types>
  void emitLanewise(Op op, const Type &result, const Types &...types) {
    Register to = destination(result);
    std::array<Register, sizeof...(Types)> from = {source(types)...};
    emit(std::apply([&](auto... regs) { return lanewise<T...>(op, to, regs...); }, from));
  }
  /// The same for a template. It gets the first source's storage, which suits an operation whose
  /// low bits depend on neither the sign nor higher bits; or else its exact integer type.
  void emitOnStorage(auto op, const Type &result, const Type &first, const auto &...rest) {
    withStorage(first.isWide(),
                [&]<typename T>(T) { emitLanewise<T>(op, result, first, rest...); });
  }
  void emitOnIntegers(auto op, const Type &result, const Type &first, const auto &...rest) {
    withIntegerType(first, [&]<typename T>(T) { emitLanewise<T>(op, result, first, rest...); });
  }
  /// Refuses what was not taken.
  Decoded finish();

  std::string spelling() const;
  [[noreturn]] void refuse(std::string_view message) const {
    refuse(statement.origin.position, message);
  }

  FunctionBuilder &builder;
  const Statement &statement;

private:
  [[noreturn]] void refuse(Position position, std::string_view message) const;
  [[noreturn]] void refuseMissing(std::string_view what, std::string_view choices) const;
  Binding resolve(const Operand &operand, const Type &type, Width width);
  Register findSource(const Operand &operand, const Type &type, Width width);
  Address findAddress(const Operand &base, Space &space);
  std::vector<Register> vector(const Type &type, size_t count, Width width, bool written);

  std::vector<std::string_view> modifiers;
  size_t nextOperand = 0;
  Register guard;
  bool emitted = false;
  Instruction *last = nullptr;
  std::vector<Action> epilogue;
  Decoded decoded;
  Operands &named = decoded.named;
};

} // namespace heddle::sim::ptx
