#include "host/pjrt/Collectives.h"
#include "host/process/Environment.h"
#include "host/targets/Target.h"
#include "runtime/gpu/Driver.h"

#include <cassert>

using heddle::runtime::gpu::Entry;
using heddle::runtime::gpu::SharedLibrary;

namespace heddle::host::pjrt {

/// The functions that Heddle calls, which RCCL has under the same names. A buffer is an address,
/// and each call ends with a communicator and a stream.
struct Communicators::Library : SharedLibrary {
  /// Listed so that its absence is noticed. It returns a string, so `explain` calls it by hand.
  Entry<int> describe{*this, "ncclGetErrorString"};
  Entry<void **, int, const int *> initAll{*this, "ncclCommInitAll"};
  Entry<void *> destroy{*this, "ncclCommDestroy"};
  Entry<> groupStart{*this, "ncclGroupStart"}, groupEnd{*this, "ncclGroupEnd"};
  /// The input, the output, a count, its type, and the reduction.
  Entry<uint64_t, uint64_t, size_t, int, int, void *, void *> allReduce{*this, "ncclAllReduce"},
      reduceScatter{*this, "ncclReduceScatter"};
  Entry<uint64_t, uint64_t, size_t, int, void *, void *> allGather{*this, "ncclAllGather"};
  /// The buffer, a count, its type, and the peer.
  Entry<uint64_t, size_t, int, int, void *, void *> send{*this, "ncclSend"},
      receive{*this, "ncclRecv"};
};

/// An `ncclDataType_t`, and `ncclRedOp_t`'s values.
constexpr int plainBytes = 1;
static const std::map<std::string, int> reductions = {{"add", 0}, {"maximum", 2}, {"minimum", 3}};

static Status explain(const SharedLibrary &nccl, int result, const char *function) {
  auto describe = reinterpret_cast<const char *(*)(int)>(dlsym(nccl.handle, "ncclGetErrorString"));
  return {Status::Fault, runtime::errorAt({}, function, " failed: ", describe(result),
                                          "; NCCL_DEBUG=WARN tells more")};
}

Status Communicators::open(const std::string &target) {
  CollectiveLibrary wanted = targetOf(target).findCollectives();
  std::string chosen = environmentVariable("HEDDLE_NCCL");
  std::vector<std::string> names = chosen.empty() ? wanted.files : std::vector{chosen};
  std::string reason;
  for (const std::string &name : names) {
    if (void *handle = dlopen(name.c_str(), RTLD_NOW | RTLD_LOCAL)) {
      library.reset(new Library{{handle, explain}});
      return library->missing ? runtime::refusal({}, name, " lacks ", library->missing) : Status();
    }
    reason = reason.empty() ? dlerror() : reason;
  }
  return runtime::refusal({}, "collectives need ", wanted.name, " (", reason, "); install ",
                          wanted.package, ", or set HEDDLE_NCCL to the library");
}

Communicators::~Communicators() {
  for (const auto &[devices, communicators] : byDevices)
    for (void *communicator : communicators)
      (void)library->destroy(communicator);
}

Status Communicators::queue(const HostCall &call, std::span<const Member> members) {
  // All GPUs then get the collectives of concurrent executions in one order.
  std::scoped_lock lock(mutex);
  if (!library || library->missing)
    HEDDLE_PROPAGATE(open(members[0].device->placement.target));
  std::vector<int> ordinals;
  for (const Member &member : members)
    ordinals.push_back(member.device->driver().ordinal());
  if (!byDevices.contains(ordinals)) {
    std::vector<void *> made(ordinals.size());
    HEDDLE_PROPAGATE(library->initAll(made.data(), int(made.size()), ordinals.data()));
    byDevices[ordinals] = made;
  }
  const std::vector<void *> &ranks = byDevices[ordinals];

  auto queueForRank = [&](const Member &member, void *rank) {
    if (call.kind == HostCall::AllGather)
      return library->allGather(member.input, member.output, call.inputs[0], plainBytes, rank,
                                nullptr);
    const runtime::ElementType &type = *runtime::findElementType(call.type);
    assert(type.inNccl >= 0 && "a program gathers the types that NCCL cannot reduce");
    return (call.kind == HostCall::AllReduce ? library->allReduce : library->reduceScatter)(
        member.input, member.output, call.outputs[0] / type.bytes(), type.inNccl,
        reductions.at(call.reduction), rank, nullptr);
  };
  auto queueForAll = [&]() -> Status {
    if (call.kind != HostCall::AllToAll && call.kind != HostCall::Permute) {
      for (size_t rank = 0; rank < members.size(); ++rank)
        HEDDLE_PROPAGATE(queueForRank(members[rank], ranks[rank]));
      return {};
    }
    for (auto [sender, receiver, from, to, bytes] : transfersOf(call, members)) {
      HEDDLE_PROPAGATE(library->send(from, bytes, plainBytes, receiver, ranks[sender], nullptr));
      HEDDLE_PROPAGATE(library->receive(to, bytes, plainBytes, sender, ranks[receiver], nullptr));
    }
    return {};
  };
  // One thread may speak for several ranks only within a group, which must end even on a failure.
  HEDDLE_PROPAGATE(library->groupStart());
  Status queued = queueForAll(), ended = library->groupEnd();
  return queued.failed() ? queued : ended;
}

} // namespace heddle::host::pjrt
