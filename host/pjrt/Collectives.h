// What the devices of one execution do together.
//
// Each device runs its plan on a thread of its own. At a collective the threads of a group wait for
// one another, and the last queues it for them all. So no GPU waits for one whose thread has
// failed.
#pragma once

#include "host/pjrt/Device.h"

#include <condition_variable>

namespace heddle::host::pjrt {

/// What a plan's `CallHost` step stands for. A collective has one input and one output.
struct HostCall {
  enum Kind : uint8_t { Callback, AllGather, AllReduce, ReduceScatter, AllToAll, Permute };
  Kind kind = Callback;
  /// Partitions, each group in the order of its ranks. One that is in no group skips the call.
  std::vector<std::vector<int>> groups;
  /// The bytes of each array.
  std::vector<uint64_t> inputs, outputs;
  /// For a reduction: the elements as MLIR spells them, and "add", "maximum" or "minimum".
  std::string type, reduction;
  /// For a permutation: the rank that each rank receives from, or -1 for zeros.
  std::vector<int> sources;
};

/// One device's part in a collective.
struct Member {
  Device *device = nullptr;
  uint64_t input = 0, output = 0;
};

/// Bytes that go from one rank's input to another's output.
struct Transfer {
  int sender, receiver;
  uint64_t from, to, bytes;
};

/// What a collective without a reduction consists of.
std::vector<Transfer> transfersOf(const HostCall &call, std::span<const Member> members);

/// Collectives among GPUs, through NCCL or RCCL. The library is found with `dlopen` when the first
/// one is queued, so that nothing else needs it.
class Communicators {
public:
  ~Communicators();
  /// Puts the collective into each member's stream.
  Status queue(const HostCall &call, std::span<const Member> members);

private:
  struct Library;
  Status open(const std::string &target);

  std::mutex mutex;
  std::shared_ptr<Library> library;
  /// By the GPUs' numbers, in the order of their ranks.
  std::map<std::vector<int>, std::vector<void *>> byDevices;
};

class Rendezvous {
public:
  Rendezvous(size_t partitions, Communicators &communicators)
      : running(partitions), communicators(communicators) {}

  /// Returns once the collective is in the stream of every device of the group.
  Status join(const HostCall &call, const std::vector<int> &group, size_t rank, Member member);
  /// Each partition's thread ends with this.
  void leave(const Status &status);
  /// The first, which is the cause of any other.
  Status failure;

private:
  struct Arrivals {
    std::vector<Member> members;
    size_t present = 0, round = 0;
  };
  void pause();

  std::mutex mutex;
  std::condition_variable changed;
  std::map<const std::vector<int> *, Arrivals> byGroup;
  /// How many threads neither wait nor have left, and how many wait.
  size_t running, waiting = 0;
  Communicators &communicators;
};

} // namespace heddle::host::pjrt
