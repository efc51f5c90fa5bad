// A libnccl.so.2 for the mock driver's GPUs. NVIDIA's own header declares these functions, so this
// file also checks the plug-in's copy of their names, signatures and constants.
//
// It keeps to the rules of NCCL's manual for one thread that drives several GPUs: the calls of all
// ranks stand in one group, they agree, and each send has its receive. NCCL would hang otherwise.
#include <algorithm>
#include <cstring>
#include <cuda.h>
#include <iostream>
#include <map>
#include <nccl.h>
#include <set>
#include <utility>
#include <vector>

// NOLINTNEXTLINE(readability-identifier-naming): nccl.h chose this name.
struct ncclComm {
  /// That of rank 0 stands for the clique.
  ncclComm *first;
  int rank, size;
};

namespace {

struct Call {
  std::string name;
  const void *from;
  void *to;
  size_t count;
  ncclDataType_t type;
  int reductionOrPeer;
  ncclComm_t communicator;

  size_t bytes() const { return count * (type == ncclUint8 ? 1 : 4); }
};
thread_local std::vector<Call> group;
thread_local bool isInGroup = false;

ncclResult_t add(Call call, cudaStream_t stream) {
  if (!isInGroup || stream || !call.communicator)
    return ncclInvalidUsage;
  if (call.type != ncclUint8 && call.type != ncclInt32 && call.type != ncclFloat32)
    return ncclInvalidArgument;
  group.push_back(std::move(call));
  return ncclSuccess;
}

template <typename Number>
void reduce(const std::vector<Call> &ranks, const Call &own, size_t first) {
  for (size_t i = 0; i < own.count; ++i) {
    Number &total = static_cast<Number *>(own.to)[i];
    for (const Call &rank : ranks) {
      Number x = static_cast<const Number *>(rank.from)[first + i];
      total = &rank == ranks.data()            ? x
              : own.reductionOrPeer == ncclSum ? total + x
              : own.reductionOrPeer == ncclMax ? std::max(total, x)
              : own.reductionOrPeer == ncclMin ? std::min(total, x)
                                               : total * x;
    }
  }
}

bool runCollective(std::vector<Call> ranks) {
  std::ranges::sort(ranks, {}, [](const Call &call) { return call.communicator->rank; });
  for (int rank = 0; const Call &own : ranks)
    if (own.communicator->rank != rank++ || own.communicator->size != std::ssize(ranks) ||
        std::tie(own.name, own.count, own.type, own.reductionOrPeer) !=
            std::tie(ranks[0].name, ranks[0].count, ranks[0].type, ranks[0].reductionOrPeer))
      return false;
  for (const Call &own : ranks)
    if (own.name == "ncclAllGather")
      for (const Call &other : ranks)
        std::memcpy(static_cast<char *>(own.to) + other.communicator->rank * own.bytes(),
                    other.from, own.bytes());
    else
      (own.type == ncclFloat32
           ? reduce<float>
           : reduce<int32_t>)(ranks, own,
                              own.name == "ncclAllReduce" ? 0 : own.communicator->rank * own.count);
  return true;
}

bool runTransfers(std::vector<Call> calls) {
  while (!calls.empty()) {
    auto send = std::ranges::find(calls, "ncclSend", &Call::name);
    auto receive = std::ranges::find_if(calls, [&](const Call &call) {
      return send != calls.end() && call.name == "ncclRecv" && call.bytes() == send->bytes() &&
             call.reductionOrPeer == send->communicator->rank &&
             send->reductionOrPeer == call.communicator->rank;
    });
    if (receive == calls.end())
      return false;
    std::memcpy(receive->to, send->from, send->bytes());
    calls.erase(std::max(send, receive));
    calls.erase(std::min(send, receive));
  }
  return true;
}

} // namespace

const char *ncclGetErrorString(ncclResult_t) { return "the mock of NCCL refuses"; }

ncclResult_t ncclCommInitAll(ncclComm_t *communicators, int count, const int *devices) {
  if (isInGroup || std::ssize(std::set(devices, devices + count)) != count)
    return ncclInvalidUsage;
  for (int rank = 0; rank < count; ++rank) {
    communicators[rank] = new ncclComm{nullptr, rank, count};
    communicators[rank]->first = communicators[0];
  }
  return ncclSuccess;
}

ncclResult_t ncclCommDestroy(ncclComm_t communicator) {
  delete communicator;
  return ncclSuccess;
}

ncclResult_t ncclGroupStart() {
  return std::exchange(isInGroup, true) ? ncclInvalidUsage : ncclSuccess;
}

ncclResult_t ncclGroupEnd() {
  if (!std::exchange(isInGroup, false))
    return ncclInvalidUsage;
  // The mock driver's kernels run only now, as what is ahead of this group in the stream.
  cuStreamSynchronize(nullptr);
  std::map<ncclComm_t, std::vector<Call>> cliques;
  for (Call &call : std::exchange(group, {}))
    cliques[call.communicator->first].push_back(call);
  for (const auto &[first, calls] : cliques) {
    std::cerr << "mock: " << calls[0].name << "\n";
    if (!(calls[0].from && calls[0].to ? runCollective(calls) : runTransfers(calls)))
      return ncclInvalidUsage;
  }
  return ncclSuccess;
}

ncclResult_t ncclAllReduce(const void *from, void *to, size_t count, ncclDataType_t type,
                           ncclRedOp_t reduction, ncclComm_t communicator, cudaStream_t stream) {
  return add({__func__, from, to, count, type, reduction, communicator}, stream);
}

ncclResult_t ncclReduceScatter(const void *from, void *to, size_t countOfEach, ncclDataType_t type,
                               ncclRedOp_t reduction, ncclComm_t communicator,
                               cudaStream_t stream) {
  return add({__func__, from, to, countOfEach, type, reduction, communicator}, stream);
}

ncclResult_t ncclAllGather(const void *from, void *to, size_t countOfEach, ncclDataType_t type,
                           ncclComm_t communicator, cudaStream_t stream) {
  return add({__func__, from, to, countOfEach, type, 0, communicator}, stream);
}

ncclResult_t ncclSend(const void *from, size_t count, ncclDataType_t type, int peer,
                      ncclComm_t communicator, cudaStream_t stream) {
  return add({__func__, from, nullptr, count, type, peer, communicator}, stream);
}

ncclResult_t ncclRecv(void *to, size_t count, ncclDataType_t type, int peer,
                      ncclComm_t communicator, cudaStream_t stream) {
  return add({__func__, nullptr, to, count, type, peer, communicator}, stream);
}
