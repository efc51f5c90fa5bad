#include "host/pjrt/Nccl.h"

#include "host/Compile.h"
#include "host/Environment.h"

#include <dlfcn.h>

namespace heddle::host::pjrt {

/// The functions that Heddle calls, which RCCL has under the same names. A buffer is an address,
/// and each call ends with a communicator and a stream.
struct Communicators::Library {
  template <typename... Parameters>
  struct Entry {
    Entry(Library &library, const char *symbol)
        : library(library), symbol(symbol), address(dlsym(library.handle, symbol)) {}

    Status operator()(Parameters... arguments) const {
      if (!address || !library.describe)
        return {Status::Refused, runtime::errorAt({}, library.name + " lacks " + symbol)};
      int result = reinterpret_cast<int (*)(Parameters...)>(address)(arguments...);
      if (result == 0)
        return {};
      return {Status::Fault,
              runtime::errorAt({}, std::string(symbol) + " failed: " + library.describe(result) +
                                       "; NCCL_DEBUG=WARN tells more")};
    }

    Library &library;
    const char *symbol;
    void *address;
  };

  void *handle;
  std::string name;
  const char *(*describe)(int) =
      reinterpret_cast<const char *(*)(int)>(dlsym(handle, "ncclGetErrorString"));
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

namespace {

struct DataType {
  int code;
  size_t bytes;
};
constexpr DataType plainBytes = {1, 1};

/// `ncclDataType_t` and `ncclRedOp_t`.
const std::map<std::string, DataType> dataTypes = {
    {"i8", {0, 1}},   {"ui8", {1, 1}}, {"i32", {2, 4}}, {"ui32", {3, 4}}, {"i64", {4, 8}},
    {"ui64", {5, 8}}, {"f16", {6, 2}}, {"f32", {7, 4}}, {"f64", {8, 8}},  {"bf16", {9, 2}}};
const std::map<std::string, int> reductions = {{"add", 0}, {"maximum", 2}, {"minimum", 3}};

} // namespace

Status Communicators::open(const std::string &target) {
  CollectiveLibrary wanted = targetOf(target).findCollectives();
  std::string chosen = environmentVariable("HEDDLE_NCCL");
  std::vector<std::string> names = chosen.empty() ? wanted.files : std::vector{chosen};
  std::string reason;
  for (const std::string &name : names) {
    if (void *handle = dlopen(name.c_str(), RTLD_NOW | RTLD_LOCAL)) {
      library.reset(new Library{handle, name});
      return {};
    }
    reason = reason.empty() ? dlerror() : reason;
  }
  return {Status::Refused,
          runtime::errorAt({}, "collectives need " + wanted.name + " (" + reason + "); install " +
                                   wanted.package + ", or set HEDDLE_NCCL to the library")};
}

Communicators::~Communicators() {
  for (const auto &[devices, communicators] : byDevices)
    for (void *communicator : communicators)
      (void)library->destroy(communicator);
}

Status Communicators::queue(const HostCall &call, std::span<const Member> members) {
  // All GPUs then get the collectives of concurrent executions in one order.
  std::scoped_lock lock(mutex);
  if (!library)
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
      return library->allGather(member.input, member.output, call.inputs[0], plainBytes.code, rank,
                                nullptr);
    DataType type = dataTypes.at(call.type);
    return (call.kind == HostCall::AllReduce ? library->allReduce : library->reduceScatter)(
        member.input, member.output, call.outputs[0] / type.bytes, type.code,
        reductions.at(call.reduction), rank, nullptr);
  };
  auto queueForAll = [&]() -> Status {
    if (call.kind != HostCall::AllToAll && call.kind != HostCall::Permute) {
      for (size_t rank = 0; rank < members.size(); ++rank)
        HEDDLE_PROPAGATE(queueForRank(members[rank], ranks[rank]));
      return {};
    }
    for (auto [sender, receiver, from, to, bytes] : transfersOf(call, members)) {
      HEDDLE_PROPAGATE(
          library->send(from, bytes, plainBytes.code, receiver, ranks[sender], nullptr));
      HEDDLE_PROPAGATE(
          library->receive(to, bytes, plainBytes.code, sender, ranks[receiver], nullptr));
    }
    return {};
  };
  // One thread may speak for several ranks only within a group, which must end even on a failure.
  HEDDLE_PROPAGATE(library->groupStart());
  Status queued = queueForAll(), ended = library->groupEnd();
  return queued.failed() ? queued : ended;
}

} // namespace heddle::host::pjrt
