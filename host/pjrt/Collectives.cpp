#include "host/pjrt/Collectives.h"

#include <cassert>

namespace heddle::host::pjrt {

std::vector<Transfer> transfersOf(const HostCall &call, std::span<const Member> members) {
  assert(call.reduction.empty() && "only NCCL reduces; the simulator's programs gather instead");
  std::vector<Transfer> transfers;
  int size = int(members.size());
  uint64_t bytes = call.inputs[0] / (call.kind == HostCall::AllToAll ? size : 1);
  for (int receiver = 0; receiver < size; ++receiver)
    for (int sender = 0; sender < size; ++sender)
      if (call.kind != HostCall::Permute || call.sources[receiver] == sender)
        transfers.push_back(
            {sender, receiver,
             members[sender].input + (call.kind == HostCall::AllToAll ? receiver * bytes : 0),
             members[receiver].output + (call.kind == HostCall::Permute ? 0 : sender * bytes),
             bytes});
  return transfers;
}

static Status queue(const HostCall &call, std::span<const Member> members,
                    Communicators &communicators) {
  if (call.inputs[0] == 0)
    return {};
  for (size_t rank = 0; rank < call.sources.size(); ++rank)
    if (const Member &member = members[rank]; call.sources[rank] < 0)
      HEDDLE_PROPAGATE(member.device->driver().clear(member.output, call.outputs[0], nullptr));
  Device &first = *members[0].device;
  if (!first.placement.simulated)
    return communicators.queue(call, members);
  for (const Transfer &each : transfersOf(call, members))
    HEDDLE_PROPAGATE(first.driver().copyWithin(each.to, each.from, each.bytes, nullptr));
  return {};
}

void Rendezvous::pause() {
  if (--running == 0 && waiting && !failure.failed())
    failure = {Status::Fault,
               runtime::errorAt({}, "deadlock: some devices wait in a collective that the others "
                                    "never reach; give every device of an axis the same branches "
                                    "and the same number of iterations")};
  if (failure.failed())
    changed.notify_all();
}

Status Rendezvous::join(const HostCall &call, const std::vector<int> &group, size_t rank,
                        Member member) {
  std::unique_lock lock(mutex);
  if (failure.failed())
    return failure;
  Arrivals &arrivals = byGroup[&group];
  arrivals.members.resize(group.size());
  arrivals.members[rank] = member;
  if (++arrivals.present < group.size()) {
    ++waiting;
    pause();
    size_t round = arrivals.round;
    changed.wait(lock, [&] { return arrivals.round != round || failure.failed(); });
    return failure;
  }
  failure = queue(call, arrivals.members, communicators);
  arrivals.present = 0;
  ++arrivals.round;
  waiting -= group.size() - 1;
  running += group.size() - 1;
  changed.notify_all();
  return failure;
}

void Rendezvous::leave(const Status &status) {
  std::scoped_lock lock(mutex);
  if (!failure.failed())
    failure = status;
  pause();
}

} // namespace heddle::host::pjrt
