// Turns a function of scalars into an instruction on registers:
//
//   lanewise([](int16_t a, int16_t b) { return a < b; }, predicate, x, y)
//
// The function's own types say how each register is read and written. It runs on every lane, so
// that the loop vectorises, and must be harmless on any input; only executing lanes are written.
#pragma once

#include "simulator/Warp.h"

#include <type_traits>

namespace heddle::sim {

template <typename T>
using Storage = std::conditional_t<sizeof(T) == 8, uint64_t, uint32_t>;

/// Calls `visit` with a zero of the host's type for a register of that width.
auto withStorage(bool wide, auto visit) { return wide ? visit(uint64_t{}) : visit(uint32_t{}); }

template <typename T>
T fromStorage(Storage<T> bits) {
  if constexpr (std::is_floating_point_v<T>)
    return std::bit_cast<T>(bits);
  else if constexpr (std::is_same_v<T, bool>)
    return (bits & 1) != 0;
  else
    return static_cast<T>(bits);
}

template <typename T>
Storage<T> toStorage(T value) {
  if constexpr (std::is_floating_point_v<T>)
    return std::bit_cast<Storage<T>>(value);
  else
    return static_cast<Storage<T>>(value);
}

namespace detail {

template <typename Bits>
[[gnu::noinline]] void blend(Bits *to, const Bits *from, uint32_t lanes) {
  for (unsigned lane : EachLane(lanes))
    to[lane] = from[lane];
}

template <typename Op, typename Signature>
struct Lanewise;

template <typename Op, typename... T>
auto callOperator() {
  if constexpr (sizeof...(T) == 0)
    return &Op::operator();
  else
    return &Op::template operator()<T...>;
}

template <typename Op, typename Result, typename... Arguments>
struct Lanewise<Op, Result (Op::*)(Arguments...) const> {
  Op op;
  Register destination;
  std::array<Register, sizeof...(Arguments)> sources;

  [[gnu::always_inline]] void operator()(Warp &warp, LaneMask lanes) const {
    run(warp, lanes, std::index_sequence_for<Arguments...>());
  }

  template <size_t... Index>
  [[gnu::always_inline]] void run(Warp &warp, LaneMask lanes, std::index_sequence<Index...>) const {
#pragma clang loop unroll(disable)
    for (size_t base = 0; lanes != 0; base += laneChunk, lanes >>= laneChunk) {
      std::array<Storage<Result>, laneChunk> results;
      for (size_t lane = 0; lane < laneChunk; ++lane)
        results[lane] = toStorage<Result>(op(fromStorage<Arguments>(
            warp.values<Storage<Arguments>>(sources[Index])[base + lane])...));
      Storage<Result> *to = warp.values<Storage<Result>>(destination) + base;
      if (static_cast<uint32_t>(lanes) == UINT32_MAX)
        std::memcpy(to, results.data(), sizeof results);
      else
        blend(to, results.data(), static_cast<uint32_t>(lanes));
    }
  }
};

} // namespace detail

/// `T` is given if `op` is a template.
template <typename... T, typename Op, std::same_as<Register>... Sources>
Action lanewise(Op op, Register destination, Sources... sources) {
  using Body = detail::Lanewise<Op, decltype(detail::callOperator<Op, T...>())>;
  static_assert(sizeof...(Sources) == std::tuple_size_v<decltype(Body::sources)>);
  return Action::vectorized(Body{op, destination, {sources...}});
}

inline Action copyAction(bool wide, Register to, Register from) {
  return withStorage(wide,
                     [&]<typename T>(T) { return lanewise([](T a) { return a; }, to, from); });
}

} // namespace heddle::sim
