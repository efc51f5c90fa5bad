// Random bits from a counter. They are those of XLA, and each is made in the kernel that uses it.
#include "compiler/frontend/stablehlo/Rules.h"

namespace heddle::frontend {

namespace {

Type word(Scalar x, unsigned width) { return x.builder->getIntegerType(width, /*isSigned=*/false); }
Scalar lowHalf(Scalar x) { return x.to(word(x, 32)); }
Scalar highHalf(Scalar x) { return lowHalf(x >> 32); }
Scalar wide(Scalar x) { return x.to(word(x, 64)); }
Scalar fromHalves(Scalar low, Scalar high) { return wide(low) | wide(high) << 32; }

/// Threefry-2x32 of 20 rounds. The key, the counter and the result have 64 bits.
Scalar threefry(Scalar key, Scalar counter) {
  constexpr std::array rotations = {13, 15, 26, 6, 17, 29, 16, 24};
  std::array keys{lowHalf(key), highHalf(key), lowHalf(key) ^ highHalf(key) ^ 0x1BD11BDA};
  Scalar x = lowHalf(counter) + keys[0], y = highHalf(counter) + keys[1];
  for (int round = 1; round <= 20; ++round) {
    int bits = rotations[(round - 1) % 8];
    x = x + y;
    y = (y << bits | y >> (32 - bits)) ^ x;
    if (int group = round / 4; round % 4 == 0)
      x = x + keys[group % 3], y = y + keys[(group + 1) % 3] + group;
  }
  return fromHalves(x, y);
}

/// Philox-4x32 of 10 rounds. The counter and the result are two halves of 64 bits.
Scalars philox(Scalar key, Index counter) {
  Scalars x{lowHalf(counter[0]), highHalf(counter[0]), lowHalf(counter[1]), highHalf(counter[1])};
  Scalar low = lowHalf(key), high = highHalf(key);
  for (int round = 0; round < 10; ++round) {
    Scalar first = wide(x[0]) * int64_t(0xD2511F53), second = wide(x[2]) * int64_t(0xCD9E8D57);
    x = {highHalf(second) ^ x[1] ^ low, lowHalf(second), highHalf(first) ^ x[3] ^ high,
         lowHalf(first)};
    low = low + int64_t(0x9E3779B9), high = high + int64_t(0xBB67AE85);
  }
  return {fromHalves(x[0], x[1]), fromHalves(x[2], x[3])};
}

/// The dimension along which two neighbours share a counter of Threefry's: the first of even size,
/// or else the longest.
int64_t pairedDim(Index shape) {
  const auto *found = llvm::find_if(shape, [](Scalar size) { return (size % 2).is(0); });
  if (found == shape.end())
    found = llvm::max_element(shape, [](Scalar x, Scalar y) { return (x < y).is(1); });
  return found - shape.begin();
}

Arrays generateBits(Op op, const Scalars &shape) {
  ProgramBuilder &b = op.b;
  Array state = op[0];
  StringRef algorithm = op.text("rng_algorithm");
  bool isThreefry = algorithm == "THREE_FRY";
  if (!isThreefry && algorithm != "PHILOX" && algorithm != "DEFAULT")
    return op.b.refuse("has the unknown algorithm {0}", algorithm);
  if (state.rank() != 1 || !state.element().isUnsignedInteger(64) ||
      !(state.size(0).is(2) || (!isThreefry && state.size(0).is(3))))
    return op.b.refuse("needs a state of two ui64, or for PHILOX three");
  Type element = op.resultElement(1);
  unsigned width = b.constant(element, 0).width();
  bool isWide = width == 64;

  auto entry = [&](int64_t place) { return state(b.index(place)); };
  // With two entries, the key is also the high half of Philox's counter.
  auto counterAfter = [&](Scalar steps) {
    Scalar low = entry(1) + wide(steps), carry = wide(low < entry(1));
    return Scalars{low, entry(state.size(0).is(3) ? 2 : 0) + carry};
  };
  int64_t perCounter = (isThreefry ? 2 : 4) >> isWide;
  std::optional<int64_t> paired;
  Scalars halves = shape;
  if (isThreefry && !isWide && !shape.empty()) {
    if (!llvm::all_of(shape, [](Scalar size) { return size.constant(); }))
      return b.refuse("needs a static shape for THREE_FRY; use PHILOX, or DEFAULT");
    paired = pairedDim(shape);
    halves[*paired] = shape[*paired].ceilDiv(2);
  }
  Array bits = b.map(shape, [&](Index i) {
    Scalar place = b.linearize(i, shape), lane = paired ? i[*paired] % 2 : place % perCounter;
    Scalars counter = counterAfter(paired ? b.linearize(with(i, *paired, i[*paired] / 2), halves)
                                          : place / perCounter);
    Scalars made = isThreefry ? Scalars{threefry(entry(0), counter[0])} : philox(entry(0), counter);
    Scalar both = (lane < perCounter / 2).select(made.front(), made.back());
    Scalar own = isWide ? both : (lane % 2).eq(0).select(lowHalf(both), highHalf(both));
    return own.to(word(own, width)).bitsAs(element);
  });
  Scalar used = paired ? b.product(halves) : b.product(shape).ceilDiv(perCounter);
  Array next = b.map(state.shape(), [&](Index i) {
    Scalars counter = counterAfter(used);
    return i[0].eq(0).select(entry(0), i[0].eq(1).select(counter[0], counter[1]));
  });
  return {next, bits};
}

} // namespace

void addHloRandomRules(Rules &rules) {
  rules.add("stablehlo.rng_bit_generator",
            [](Op op) { return generateBits(op, op.staticResultShape(1)); });
  rules.add("@stablehlo.dynamic_rng_bit_generator",
            [](Op op) { return generateBits(op, op.shapeAt(1)); });
  rules.add("stablehlo.rng", [](Op op) -> Arrays {
    return op.b.refuse("needs a hidden state, which a program does not have; use jax.random, or "
                       "rng_bit_generator");
  });
}

} // namespace heddle::frontend
