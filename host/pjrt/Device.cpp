#include "host/pjrt/Device.h"

#include "host/compile/Compile.h"
#include "host/launch/Checks.h"
#include "host/pjrt/Collectives.h"
#include "host/process/Environment.h"
#include "host/process/Waiting.h"

#include <iostream>
#include <thread>

namespace heddle::host::pjrt {

/// Copies that hold more of the host's memory than this are awaited.
static constexpr uint64_t mostStagedBytes = 256 << 20, leastStagedBytes = 4096;
static constexpr uint64_t mostSimulatedDevices = 256;

static const struct {
  Header header{sizeof(*this)};
  size_t instanceSize = sizeof(MemorySpace);
  void *(*get)(MemorySpace *, const void *) = [](MemorySpace *memory, const void *key) {
    return memory->userData[key].get();
  };
  void (*set)(MemorySpace *, const void *, void *, void (*)(void *)) =
      [](MemorySpace *memory, const void *key, void *data, void (*destroy)(void *)) {
        memory->userData[key] = {data, destroy ? destroy : +[](void *) {}};
      };
} memoryFunctions;

Device::Device(Placement place, int id)
    : placement(std::move(place)), id(id), name(concat("HeddleDevice(id=", id, ")")),
      kind(placement.device->name()), memory{&memoryFunctions, this} {
  using namespace std::literals;
  attributes = {
      {{.name = "target"sv, .value = placement.target},
       {.name = "driver"sv,
        .value = placement.simulated ? "sim"sv : targetOf(placement.target).traits.platform}}};
}

Device::~Device() {
  if (!staged.empty())
    (void)driver().synchronize(nullptr);
}

Status Device::allocate(uint64_t bytes, uint64_t &address) {
  if (Status status = driver().allocateOn(nullptr, bytes, address); status.failed()) {
    if (status.code == Status::Refused)
      status.message =
          concat(outOfMemory, name, ", which was asked for ", bytes, " bytes\n", status.message);
    return status;
  }
  std::scoped_lock lock(mutex);
  sizes[address] = bytes;
  ++counts.allocations;
  counts.peak = std::max(counts.peak, counts.inUse += int64_t(bytes));
  counts.largest = std::max(counts.largest, int64_t(bytes));
  return {};
}

Status Device::release(uint64_t address) {
  {
    std::scoped_lock lock(mutex);
    counts.inUse -= int64_t(sizes.extract(address).mapped());
  }
  return driver().releaseOn(nullptr, address);
}

Device::Statistics Device::statistics() {
  std::scoped_lock lock(mutex);
  return counts;
}

void Device::copyIn(uint64_t address, std::span<const std::byte> from) {
  if (from.empty())
    return;
  if (placement.simulated || from.size() > mostStagedBytes) {
    check(driver().copyIn(address, from, nullptr));
    return check(await(mark()));
  }
  std::vector copy(from.begin(), from.end());
  check(driver().copyIn(address, copy, nullptr));
  std::unique_lock lock(mutex);
  staged.emplace_back(mark(), std::move(copy));
  if ((stagedBytes += std::max(from.size(), leastStagedBytes)) <= mostStagedBytes)
    return;
  lock.unlock();
  check(await(mark()));
}

void Device::copyOut(std::span<std::byte> to, uint64_t address) {
  if (!to.empty())
    check(driver().copyOut(to, address, nullptr));
  check(await(mark()));
}

Status Device::await(uint64_t mark) {
  if (isDone(mark))
    return {};
  uint64_t reached = queued;
  HEDDLE_PROPAGATE(driver().synchronize(nullptr));
  std::scoped_lock lock(mutex);
  done = std::max<uint64_t>(done, reached);
  for (; !staged.empty() && isDone(staged.front().first); staged.pop_front())
    stagedBytes -= std::max(staged.front().second.size(), leastStagedBytes);
  return {};
}

void Device::whenDone(uint64_t mark, std::function<void(const Status &)> action) {
  if (isDone(mark))
    return action({});
  std::scoped_lock lock(mutex);
  waiting.emplace_back(mark, std::move(action));
  if (waiting.size() > 1)
    return;
  std::thread([this, alive = shared_from_this(), busy = std::make_unique<Busy>()] {
    for (std::unique_lock own(mutex); !waiting.empty(); waiting.pop_front()) {
      auto [next, finish] = std::move(waiting.front());
      own.unlock();
      finish(await(next));
      own.lock();
    }
  }).detach();
}

Client::Client() : communicators(std::make_shared<Communicators>()) {
  Placement first = place("auto", requestedTarget({}));
  std::cerr << first.warning;
  Checks().applyTo(*first.device);
  std::vector placements{first};
  if (first.simulated) {
    uint64_t count = environmentCount("HEDDLE_SIM_DEVICES", 1);
    if (count < 1 || count > mostSimulatedDevices)
      refuseUsage("HEDDLE_SIM_DEVICES must be from 1 to ", mostSimulatedDevices);
    placements.resize(count, first);
  } else {
    try {
      while (true)
        placements.push_back(place(std::string(targetOf(first.target).traits.platform),
                                   first.target, int(placements.size())));
    } catch (const Failure &) {
      // That was past the last GPU, or one that needs other code than the first.
    }
  }
  for (Placement &placement : placements) {
    owned.push_back(std::make_shared<Device>(std::move(placement), int(owned.size())));
    devices.push_back(owned.back().get());
    memories.push_back(&owned.back()->memory);
  }
  Job job{.options = {.target = first.target}};
  addEnvironment(job);
  version = "Heddle " + buildId() + " for " + first.target + " on " + first.device->name() + ", " +
            std::to_string(std::hash<std::string>()(encode(job) + stampOfTools(job)));
}

Device &Client::device(int id) const {
  if (id < 0 || id >= std::ssize(devices))
    refuse({}, "there is no device ", id, " among Heddle's ", devices.size());
  return *devices[id];
}

} // namespace heddle::host::pjrt
