// A device as JAX has it: memory that is counted, and work that can be awaited.
//
// Everything goes to a GPU's default stream, so each buffer is ready for whatever is queued after
// it, and memory can be released as soon as nothing on the host names it. On the simulator, work
// is done when it has been queued.
#pragma once

#include "host/launch/Placement.h"
#include "host/pjrt/Abi.h"

#include <atomic>
#include <deque>
#include <mutex>
#include <unordered_map>

namespace heddle::host::pjrt {

class Device;
class Communicators;

/// A `PJRT_Memory`. Each device has one.
struct MemorySpace {
  const void *functions;
  Device *device;
  std::map<const void *, std::shared_ptr<void>> userData = {};
};

/// How the message of a failed allocation starts.
constexpr std::string_view outOfMemory = "error: out of memory on ";

class Device final : public runtime::Allocator, public std::enable_shared_from_this<Device> {
public:
  Device(Placement placement, int id);
  ~Device() override;

  Status allocate(uint64_t bytes, uint64_t &address) override;
  Status release(uint64_t address) override;
  struct Statistics {
    int64_t inUse = 0, peak = 0, allocations = 0, largest = 0;
  };
  Statistics statistics();

  /// Queues a copy. The host's bytes may change as soon as this returns.
  void copyIn(uint64_t address, std::span<const std::byte> from);
  /// Waits for the copy.
  void copyOut(std::span<std::byte> to, uint64_t address);

  /// A number for all the work that has been queued so far.
  uint64_t mark() { return placement.simulated ? 0 : ++queued; }
  bool isDone(uint64_t mark) const { return done >= mark; }
  Status await(uint64_t mark);
  /// Calls `action` now, or later on another thread.
  void whenDone(uint64_t mark, std::function<void(const Status &)> action);

  runtime::Device &driver() const { return *placement.device; }

  const Placement placement;
  const int id;
  const std::string name, kind;
  std::array<Attribute, 2> attributes;
  MemorySpace memory;
  /// For lists of one.
  Device *const self = this;
  MemorySpace *const onlyMemory = &memory;

private:
  std::mutex mutex;
  std::unordered_map<uint64_t, uint64_t> sizes;
  Statistics counts;
  std::atomic<uint64_t> queued = 0, done = 0;
  /// What queued copies still read, after the mark of each.
  std::deque<std::pair<uint64_t, std::vector<std::byte>>> staged;
  uint64_t stagedBytes = 0;
  /// A thread works through these for as long as there are any.
  std::deque<std::pair<uint64_t, std::function<void(const Status &)>>> waiting;
};

struct Client {
  /// Opens what HEDDLE_DEVICE, HEDDLE_TARGET and HEDDLE_SIM_DEVICES ask for.
  Client();
  Device &device(int id) const;

  std::vector<std::shared_ptr<Device>> owned;
  std::vector<Device *> devices;
  std::vector<MemorySpace *> memories;
  /// Changes with anything that changes the code of a program, since JAX's cache is keyed on it.
  std::string version;
  std::shared_ptr<Communicators> communicators;
};

} // namespace heddle::host::pjrt
