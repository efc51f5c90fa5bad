// What the checker remembers of one execution of a memory instruction.
#pragma once

#include "simulator/Memory.h"

#include <utility>

namespace heddle::sim::checks {

/// The threads to which an access is atomic, or a fence applies. A plain access has none.
enum class Scope : uint8_t { None, Block, Cluster, Device };

struct Semantics {
  Scope scope = Scope::None;
  bool acquires = false;
  bool releases = false;

  /// Whether another thread may be watching the access, or be watched by it.
  bool isStrong() const { return scope != Scope::None; }
};

/// What makes the access. All but a thread go on in the background, until a wait.
enum class Engine : uint8_t { Thread, Copy, Mma, Tma, TensorCore };

struct Event {
  const Instruction *instruction = nullptr;
  uint64_t cluster = 0;
  /// Its `Warp::id`.
  uint32_t warp = 0;
  /// It is over at this time of this agent: see `Clock`.
  uint32_t agent = 0;
  uint32_t time = 0;
  /// The size of the `History` when it began.
  uint32_t since = 0;
  /// The lanes whose part nobody has waited for yet.
  LaneMask pending = 0;
  Access::Kind kind = Access::Load;
  Engine engine = Engine::Thread;
  Scope scope = Scope::None;
  /// If it is a store: the load by which its lanes had read the same bytes, as in `x += 1`.
  const Instruction *updates = nullptr;
  uint32_t owners = 0;
};

/// Shares an event. There is one for each granule accessed, so std::shared_ptr's second word and
/// atomic count would be much of the checker's cost.
class EventRef {
public:
  EventRef() = default;
  explicit EventRef(const Event &initial) : event(new Event(initial)) { event->owners = 1; }
  EventRef(const EventRef &other) : event(other.event) {
    if (event)
      ++event->owners;
  }
  EventRef(EventRef &&other) noexcept : event(std::exchange(other.event, nullptr)) {}
  EventRef &operator=(EventRef other) noexcept {
    std::swap(event, other.event);
    return *this;
  }
  ~EventRef() {
    if (event && --event->owners == 0)
      delete event;
  }

  Event &operator*() const { return *event; }
  Event *operator->() const { return event; }

private:
  Event *event = nullptr;
};

} // namespace heddle::sim::checks
