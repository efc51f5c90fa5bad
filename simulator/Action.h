// What an instruction does, with its operands and options bound once by the loader.
#pragma once

#include "simulator/Lanes.h"

#include <concepts>
#include <memory>

// The build runs on any x86-64; the hot loops have a second copy for CPUs with AVX2.
#ifdef __x86_64__
#define HEDDLE_WIDE_VECTORS __attribute__((target("avx2,fma")))
#define HEDDLE_VECTOR_CLONES __attribute__((target_clones("avx2", "default")))
#define HEDDLE_HAS_WIDE_VECTORS (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"))
#else
#define HEDDLE_WIDE_VECTORS
#define HEDDLE_VECTOR_CLONES
#define HEDDLE_HAS_WIDE_VECTORS false
#endif

namespace heddle::sim {

class Block;
class Cluster;
class Warp;

/// A closure over the warp and its executing lanes, of which there is at least one. Unlike
/// std::function it is cheap to instantiate by the hundred, and can pick code for the host's CPU.
class Action {
public:
  template <std::invocable<Warp &, LaneMask> Body>
  Action(Body body) // NOLINT(google-explicit-constructor)
      : entry(call<Body>),
        body(new Body(std::move(body)), [](void *owned) { delete static_cast<Body *>(owned); }) {}

  template <typename Body>
  static Action vectorized(Body body) {
    Action action(std::move(body));
    if (HEDDLE_HAS_WIDE_VECTORS)
      action.entry = callWide<Body>;
    return action;
  }

  void operator()(Warp &warp, LaneMask lanes) const { entry(body.get(), warp, lanes); }
  /// The same action, which must not outlive this one.
  Action borrow() const { return {entry, body.get()}; }

private:
  using Entry = void (*)(const void *, Warp &, LaneMask);

  Action(Entry entry, void *borrowed) : entry(entry), body(borrowed, [](void *) {}) {}

  template <typename Body>
  static void call(const void *body, Warp &warp, LaneMask lanes) {
    (*static_cast<const Body *>(body))(warp, lanes);
  }
  template <typename Body>
  HEDDLE_WIDE_VECTORS static void callWide(const void *body, Warp &warp, LaneMask lanes) {
    (*static_cast<const Body *>(body))(warp, lanes);
  }

  Entry entry;
  std::unique_ptr<void, void (*)(void *)> body;
};

} // namespace heddle::sim
