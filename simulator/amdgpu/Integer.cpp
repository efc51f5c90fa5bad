// Arithmetic, logic and comparisons on integers of up to 64 bits. Where LLVM's result is poison or
// undefined, as for a shift that is too long or a division by zero, any number is given.
#include "simulator/amdgpu/Operations.h"

#include <algorithm>

namespace heddle::sim::amdgpu {
namespace {

/// An operand, read as unsigned and as signed.
template <typename T>
struct Number {
  using Signed = std::make_signed_t<T>;
  static constexpr unsigned storageBits = 8 * sizeof(T);

  Number(T value, unsigned bits)
      : u(value), s(static_cast<Signed>(value << (storageBits - bits)) >> (storageBits - bits)),
        bits(bits) {}
  unsigned count() const { return u % storageBits; }
  T ones() const { return ~T{0} >> (storageBits - bits); }
  T saturate(__int128 value) const {
    __int128 largest = ones() >> 1;
    return static_cast<T>(std::clamp(value, -largest - 1, largest));
  }

  T u;
  Signed s;
  unsigned bits;
};

/// `op` takes the first `Count` operands, which have one type, and gives that type or a bool.
template <size_t Count, typename Op>
Handler integer(Op op) {
  return elementwise([op](Emitter &emitter, Scalar result, const Value &x) {
    return withStorage(x[0].type.isWide(), [&]<typename T>(T) {
      return [&]<size_t... I>(std::index_sequence<I...>) {
        auto body = [op, bits = unsigned{x[0].type.bits},
                     mask = static_cast<T>(result.mask())](Each<T, I>... values) {
          auto value = op(Number<T>(values, bits)...);
          if constexpr (std::is_same_v<decltype(value), bool>)
            return value;
          else
            return static_cast<T>(static_cast<T>(value) & mask);
        };
        return emitter.compute(result, body, x[I]...);
      }(std::make_index_sequence<Count>());
    });
  });
}

/// Lets an operand that was never written be dropped without a report.
Handler mayDrop(Handler handler) {
  return [handler = std::move(handler)](Emitter &emitter, const Operation &operation) {
    size_t first = emitter.function.code.size();
    Value result = handler(emitter, operation);
    for (Instruction &instruction : std::span(emitter.function.code).subspan(first))
      instruction.operands.flow = Flow::Selects;
    return result;
  };
}

Part select(Emitter &emitter, Scalar type, const Value &x) {
  return withStorage(type.isWide(), [&]<typename T>(T) {
    return emitter.compute(type, [](bool c, T a, T b) { return c ? a : b; }, x[0], x[1], x[2]);
  });
}

/// Gives the results of `name`, and then whether each differs from that of `saturating`.
Handler withOverflow(std::string_view name, std::string_view saturating) {
  return [=](Emitter &emitter, const Operation &operation) {
    size_t count = operation.operands[0].size();
    Value result(2 * count);
    for (size_t i = 0; i < count; ++i) {
      Value x = {operation.operands[0][i], operation.operands[1][i]};
      result[i] = apply(emitter, name, x[0].type, x);
      result[count + i] =
          apply(emitter, "icmp ne", i1, {result[i], apply(emitter, saturating, x[0].type, x)});
    }
    return result;
  };
}

Handler reduction(std::string_view name) {
  return [name](Emitter &emitter, const Operation &operation) {
    // A reduction of floats has an initial value before its vector.
    Value all = operation.flat();
    Part total = all[0];
    for (const Part &next : std::span(all).subspan(1))
      total = apply(emitter, name, total.type, {total, next});
    return Value{total};
  };
}

uint32_t permuteBytes(uint32_t high, uint32_t low, uint32_t selectors) {
  uint64_t bytes = uint64_t{high} << 32 | low;
  uint32_t result = 0;
  for (unsigned shift = 0; shift < 32; shift += 8) {
    unsigned selector = selectors >> shift & 0xff;
    unsigned byte = selector == 12 ? 0 : 0xff;
    if (selector < 8)
      byte = bytes >> 8 * selector & 0xff;
    else if (selector < 12)
      byte *= bytes >> (16 * (selector - 8) + 15) & 1;
    result |= byte << shift;
  }
  return result;
}

/// The sum of the products of packed elements, and an addend. The last operand asks to saturate.
Value dotProduct(Emitter &emitter, const Operation &operation, unsigned bits, bool signedA,
                 const Value &a, bool signedB, const Value &b) {
  size_t count = operation.operands.size();
  auto body = [=, saturates = operation.immediate(count - 1) != 0,
               isSigned = signedA || signedB || count == 6](uint32_t x, uint32_t y, uint32_t c) {
    int64_t sum = isSigned ? int64_t{static_cast<int32_t>(c)} : int64_t{c};
    for (unsigned shift = 0; shift < 32; shift += bits) {
      uint32_t mask = (1U << bits) - 1;
      Number<uint32_t> p(x >> shift & mask, bits);
      Number<uint32_t> q(y >> shift & mask, bits);
      sum += (signedA ? int64_t{p.s} : p.u) * (signedB ? int64_t{q.s} : q.u);
    }
    if (saturates)
      sum = std::clamp<int64_t>(sum, isSigned ? INT32_MIN : 0, isSigned ? INT32_MAX : UINT32_MAX);
    return static_cast<uint32_t>(sum);
  };
  return {emitter.compute(i32, body, emitter.regroup(a, i32)[0], emitter.regroup(b, i32)[0],
                          operation[count - 2])};
}

void addArithmetic(OperationSet &set) {
  set["add"] = {integer<2>([](auto a, auto b) { return a.u + b.u; })};
  set["sub"] = {integer<2>([](auto a, auto b) { return a.u - b.u; })};
  set["mul"] = {integer<2>([](auto a, auto b) { return a.u * b.u; })};
  set["udiv"] = {integer<2>([](auto a, auto b) { return b.u == 0 ? a.ones() : a.u / b.u; })};
  set["urem"] = {integer<2>([](auto a, auto b) { return b.u == 0 ? a.u : a.u % b.u; })};
  set["sdiv"] = {
      integer<2>([](auto a, auto b) { return b.s == 0 || b.s == -1 ? 0 - a.u : a.s / b.s; })};
  set["srem"] = {integer<2>([](auto a, auto b) { return b.s == 0 || b.s == -1 ? 0 : a.s % b.s; })};
  set["abs"] = {integer<1>([](auto a) { return a.s < 0 ? 0 - a.u : a.u; })};
  set["smin"] = {mayDrop(integer<2>([](auto a, auto b) { return std::min(a.s, b.s); }))};
  set["smax"] = {mayDrop(integer<2>([](auto a, auto b) { return std::max(a.s, b.s); }))};
  set["umin"] = {mayDrop(integer<2>([](auto a, auto b) { return std::min(a.u, b.u); }))};
  set["umax"] = {mayDrop(integer<2>([](auto a, auto b) { return std::max(a.u, b.u); }))};
  set["uadd.sat"] = {
      integer<2>([](auto a, auto b) { return a.u + std::min(b.u, a.ones() - a.u); })};
  set["usub.sat"] = {integer<2>([](auto a, auto b) { return a.u - std::min(a.u, b.u); })};
  set["sadd.sat"] = {integer<2>([](auto a, auto b) { return a.saturate(__int128{a.s} + b.s); })};
  set["ssub.sat"] = {integer<2>([](auto a, auto b) { return a.saturate(__int128{a.s} - b.s); })};
  set["uadd.with.overflow"] = {withOverflow("add", "uadd.sat")};
  set["usub.with.overflow"] = {withOverflow("sub", "usub.sat")};
  set["sadd.with.overflow"] = {withOverflow("add", "sadd.sat")};
  set["ssub.with.overflow"] = {withOverflow("sub", "ssub.sat")};
  for (unsigned bits : {4, 8, 16}) {
    for (bool isSigned : {false, true}) {
      Handler dot = [=](Emitter &emitter, const Operation &op) {
        return dotProduct(emitter, op, bits, isSigned, op.operands[0], isSigned, op.operands[1]);
      };
      set[concat(isSigned ? "amdgcn.sdot" : "amdgcn.udot", 32 / bits)] = {dot};
    }
    Handler mixedDot = [=](Emitter &emitter, const Operation &op) {
      return dotProduct(emitter, op, bits, op.immediate(0) != 0, op.operands[1],
                        op.immediate(2) != 0, op.operands[3]);
    };
    set[concat("amdgcn.sudot", 32 / bits)] = {mixedDot, rdna};
  }
}

void addBits(OperationSet &set) {
  set["and"] = {mayDrop(integer<2>([](auto a, auto b) { return a.u & b.u; }))};
  set["or"] = {mayDrop(integer<2>([](auto a, auto b) { return a.u | b.u; }))};
  set["xor"] = {integer<2>([](auto a, auto b) { return a.u ^ b.u; })};
  set["shl"] = {integer<2>([](auto a, auto b) { return a.u << b.count(); })};
  set["lshr"] = {integer<2>([](auto a, auto b) { return a.u >> b.count(); })};
  set["ashr"] = {integer<2>([](auto a, auto b) { return a.s >> b.count(); })};
  set["ctpop"] = {integer<1>([](auto a) { return std::popcount(a.u); })};
  set["ctlz"] = {integer<1>([](auto a) { return a.bits - std::bit_width(a.u); })};
  set["cttz"] = {integer<1>([](auto a) { return a.u == 0 ? a.bits : std::countr_zero(a.u); })};
  set["bswap"] = {integer<1>([](auto a) { return __builtin_bswap64(a.u) >> (64 - a.bits); })};
  set["bitreverse"] = {
      integer<1>([](auto a) { return __builtin_bitreverse64(a.u) >> (64 - a.bits); })};
  set["fshl"] = {integer<3>([](auto a, auto b, auto c) {
    unsigned count = c.u % a.bits;
    return count == 0 ? a.u : a.u << count | b.u >> (a.bits - count);
  })};
  set["fshr"] = {integer<3>([](auto a, auto b, auto c) {
    unsigned count = c.u % a.bits;
    return count == 0 ? b.u : a.u << (a.bits - count) | b.u >> count;
  })};
  set["amdgcn.perm"] = {
      mayDrop(integer<3>([](auto a, auto b, auto c) { return permuteBytes(a.u, b.u, c.u); }))};
  set["amdgcn.alignbyte"] = {integer<3>(
      [](auto a, auto b, auto c) { return (uint64_t{a.u} << 32 | b.u) >> 8 * (c.u % 4); })};
}

void addComparisons(OperationSet &set) {
  set["icmp eq"] = {integer<2>([](auto a, auto b) { return a.u == b.u; })};
  set["icmp ne"] = {integer<2>([](auto a, auto b) { return a.u != b.u; })};
  set["icmp ult"] = {integer<2>([](auto a, auto b) { return a.u < b.u; })};
  set["icmp ule"] = {integer<2>([](auto a, auto b) { return a.u <= b.u; })};
  set["icmp ugt"] = {integer<2>([](auto a, auto b) { return a.u > b.u; })};
  set["icmp uge"] = {integer<2>([](auto a, auto b) { return a.u >= b.u; })};
  set["icmp slt"] = {integer<2>([](auto a, auto b) { return a.s < b.s; })};
  set["icmp sle"] = {integer<2>([](auto a, auto b) { return a.s <= b.s; })};
  set["icmp sgt"] = {integer<2>([](auto a, auto b) { return a.s > b.s; })};
  set["icmp sge"] = {integer<2>([](auto a, auto b) { return a.s >= b.s; })};
  for (std::string_view sign : {"s", "u"}) {
    set[concat(sign, "cmp")] = {elementwise([sign](Emitter &emitter, Scalar type, const Value &x) {
      auto is = [&](const char *order) {
        return emitter.resize(apply(emitter, concat("icmp ", sign, order), i1, x), type);
      };
      return apply(emitter, "sub", type, {is("gt"), is("lt")});
    })};
  }
  set["select"] = {mayDrop(elementwise(select))};
}

} // namespace

void addIntegerOperations(OperationSet &set) {
  addArithmetic(set);
  addBits(set);
  addComparisons(set);
  for (std::string_view name :
       {"add", "mul", "and", "or", "xor", "smin", "smax", "umin", "umax", "fadd", "fmul"})
    set[concat("vector.reduce.", name)] = {reduction(name)};
  set["vector.reduce.fmin"] = {reduction("minnum")};
  set["vector.reduce.fmax"] = {reduction("maxnum")};
  set["vector.reduce.fminimum"] = {reduction("minimum")};
  set["vector.reduce.fmaximum"] = {reduction("maximum")};
}

} // namespace heddle::sim::amdgpu
