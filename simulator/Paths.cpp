#include "simulator/Paths.h"

namespace heddle::sim {

using State = Path::State;

static bool waitsAt(const Path &path, uint64_t join) {
  return path.state == State::Joining && path.joins.back().id == join;
}

static void merge(Path &into, const Path &from) {
  into.lanes |= from.lanes;
  auto firstOwn =
      std::ranges::mismatch(into.joins, from.joins, {}, &Path::Join::id, &Path::Join::id);
  into.joins.erase(firstOwn.in1, into.joins.end());
}

bool PathSet::takeReady(Path &path) {
  auto last = std::ranges::find(paths.rbegin(), paths.rend(), State::Ready, &Path::state);
  if (last == paths.rend())
    return false;
  path = std::move(*last);
  paths.erase(std::next(last).base());
  return true;
}

void PathSet::settle(LaneMask liveLanes, const PerLane<uint64_t> &offered) {
  while (completeConvergence(liveLanes, offered) || completeJoin()) {
  }
}

bool PathSet::completeJoin() {
  for (const Path &path : paths) {
    if (path.state != State::Joining)
      continue;
    uint64_t id = path.joins.back().id;
    auto isOnItsWay = [=](const Path &other) {
      return !waitsAt(other, id) && std::ranges::count(other.joins, id, &Path::Join::id) != 0;
    };
    if (std::ranges::none_of(paths, isOnItsWay)) {
      leaveJoin(id);
      return true;
    }
  }
  return false;
}

bool PathSet::completeConvergence(LaneMask liveLanes, const PerLane<uint64_t> &offered) {
  for (const Path &path : paths) {
    if (path.state != State::Converging)
      continue;
    auto attends = [awaited = path.awaited](const Path &other) {
      return other.state == State::Converging && other.awaited == awaited;
    };
    LaneMask present = 0;
    for (const Path &other : paths)
      present |= attends(other) ? other.lanes : 0;
    if ((path.awaited & liveLanes & ~present) != 0)
      continue;
    auto convergence = std::make_shared<const Convergence>(Convergence{present, offered});
    release([&](Path &other) {
      if (attends(other))
        other.convergence = convergence;
      return attends(other);
    });
    return true;
  }
  return false;
}

bool PathSet::abandonJoin() {
  // The innermost, so that the lanes can still converge at the joins around it.
  const Path *chosen = nullptr;
  for (const Path &path : paths)
    if (path.state == State::Joining && (!chosen || path.joins.size() > chosen->joins.size()))
      chosen = &path;
  if (!chosen)
    return false;
  leaveJoin(chosen->joins.back().id);
  return true;
}

void PathSet::leaveJoin(uint64_t id) {
  release([=](Path &path) {
    if (!waitsAt(path, id))
      return false;
    path.joins.pop_back();
    return true;
  });
}

bool PathSet::wake(State state, bool timedOut) {
  if (count(state) == 0)
    return false;
  release([=](Path &path) {
    if (path.state == state)
      path.timedOut = timedOut;
    return path.state == state;
  });
  return true;
}

void PathSet::release(const std::function<bool(Path &)> &choose) {
  PerLane<Path *> released;
  auto releasedEnd = released.begin();
  for (Path &path : paths) {
    if (!choose(path))
      continue;
    path.state = State::Ready;
    auto twin = std::find_if(released.begin(), releasedEnd, [&](const Path *other) {
      return other->pc == path.pc && other->frame == path.frame;
    });
    if (twin == releasedEnd) {
      *releasedEnd++ = &path;
    } else {
      merge(**twin, path);
      path.lanes = 0;
    }
  }
  std::erase_if(paths, [](const Path &path) { return path.lanes == 0; });
}

} // namespace heddle::sim
