#include "simulator/Simulator.h"

#include "simulator/Grid.h"
#include "simulator/Limits.h"
#include "simulator/amdgpu/Chip.h"
#include "simulator/ptx/Loader.h"
#include "simulator/ptx/Target.h"
#include "simulator/ptx/TensorMap.h"

#include <mutex>
#include <utility>

namespace heddle::sim {
namespace {

using runtime::Status;

class CpuDevice final : public Simulator {
public:
  std::string name() const override { return "simulator"; }
  bool canRun(std::string_view target) const override {
    return ptx::findTarget(target) || amdgpu::findChip(target);
  }
  Status load(const runtime::CodeImage &image, std::unique_ptr<runtime::Module> &module) override;

  Status allocate(uint64_t bytes, uint64_t &address) override {
    return guarded([&] {
      std::scoped_lock lock(mutex);
      if (bytes > memoryLimit() - allocatedBytes)
        throw Error(Status::Refused,
                    concat("error: the simulator is out of memory: it holds ", allocatedBytes,
                           " bytes and needs ", bytes, " more, but this machine has ",
                           memoryLimit(), "; use smaller arrays\n"));
      Buffer storage(bytes + gapBytes);
      storage.poison();
      address = storage.address();
      allocations.emplace(address, std::move(storage));
      allocatedBytes += bytes;
      totals.peakDeviceBytes = std::max(totals.peakDeviceBytes, allocatedBytes);
    });
  }

  Status release(uint64_t address) override {
    std::scoped_lock lock(mutex);
    auto allocation = allocations.find(address);
    if (allocation == allocations.end())
      return {Status::Usage, concat("error: no allocation starts at ", hex(address), "\n")};
    allocatedBytes -= allocation->second.size() - gapBytes;
    allocations.erase(allocation);
    return {};
  }

  Status copyIn(uint64_t address, std::span<const std::byte> from, void *stream) override {
    return copy(hostPointer(address), from.data(), address, from.size());
  }
  Status copyOut(std::span<std::byte> to, uint64_t address, void *stream) override {
    return copy(to.data(), hostPointer(address), address, to.size());
  }
  /// A launch is complete when it returns.
  Status synchronize(void *stream) override { return {}; }
  runtime::Region storageAround(uint64_t address) const override {
    std::scoped_lock lock(mutex);
    if (auto [start, bytes] = allocationBefore(address); address - start < bytes)
      return {start, bytes};
    return Device::storageAround(address);
  }
  uint32_t multiprocessors() const override { return options().multiprocessors; }
  Status encodeTensorMap(const runtime::TensorView &view, runtime::TensorMap &map) override {
    return guarded([&] { writeAs(map.bytes.data(), ptx::TensorMap::encode(view)); });
  }

  Counters counters() const override {
    std::scoped_lock lock(mutex);
    return totals;
  }
  void resetCounters() override {
    std::scoped_lock lock(mutex);
    totals = {.peakDeviceBytes = allocatedBytes};
  }
  void setOptions(Options chosen) override {
    std::scoped_lock lock(mutex);
    settings = std::move(chosen);
  }
  std::vector<Warning> takeWarnings() override {
    std::scoped_lock lock(mutex);
    return std::exchange(warnings, {});
  }
  Profile takeProfile() override {
    std::scoped_lock lock(mutex);
    return std::exchange(profile, {});
  }

  Options options() const {
    std::scoped_lock lock(mutex);
    return settings;
  }
  void record(const Grid &grid, const Tallies &tallies, const std::vector<Warning> &found) {
    std::scoped_lock lock(mutex);
    totals.launches += volume(grid.extent) != 0 ? 1 : 0;
    for (size_t line = 0; line < tallies.byLine.size(); ++line) {
      const Counters &counters = tallies.byLine[line];
      totals += counters;
      if (grid.options.profile && counters.warpInstructions != 0)
        profile[grid.program.lines[line]] += counters;
    }
    warnings.insert(warnings.end(), found.begin(), found.end());
  }

private:
  /// After each allocation, so that a small overrun does not land in the next.
  static constexpr size_t gapBytes = Buffer::alignment;

  /// The start and the size of the last one that starts at or below `address`; zeros if none does.
  std::pair<uint64_t, uint64_t> allocationBefore(uint64_t address) const {
    auto found = allocations.lower_bound(address);
    return found == allocations.end() ? std::pair<uint64_t, uint64_t>()
                                      : std::pair(found->first, found->second.size() - gapBytes);
  }

  /// An address outside every allocation is the caller's own memory, and is taken on trust.
  Status copy(std::byte *to, const std::byte *from, uint64_t deviceAddress, size_t bytes) {
    if (bytes == 0)
      return {};
    std::scoped_lock lock(mutex);
    auto [start, size] = allocationBefore(deviceAddress);
    if (uint64_t offset = deviceAddress - start;
        start != 0 && offset < size + gapBytes && offset + bytes > size)
      return {Status::Usage, concat("error: a copy of ", bytes, " bytes at offset ", offset,
                                    " overruns an allocation of ", size, "\n")};
    std::memmove(to, from, bytes);
    return {};
  }

  mutable std::mutex mutex;
  std::map<uint64_t, Buffer, std::greater<>> allocations;
  uint64_t allocatedBytes = 0;
  Counters totals;
  Options settings;
  std::vector<Warning> warnings;
  Profile profile;
};

class LoadedModule final : public runtime::Module {
public:
  LoadedModule(CpuDevice &device, Program program) : device(device), program(std::move(program)) {}

  Status launch(std::string_view kernel, const runtime::Launch &launch) override {
    std::optional<Grid> grid;
    HEDDLE_PROPAGATE(
        guarded([&] { grid.emplace(prepareGrid(program, kernel, launch, device.options())); }));
    Tallies tallies(*grid);
    std::vector<Warning> warnings;
    Status status = guarded([&] { runGrid(*grid, tallies, warnings); });
    device.record(*grid, tallies, warnings);
    return status;
  }

private:
  CpuDevice &device;
  Program program;
};

Status CpuDevice::load(const runtime::CodeImage &image, std::unique_ptr<runtime::Module> &module) {
  return guarded([&] {
    module = std::make_unique<LoadedModule>(
        *this, amdgpu::findChip(image.target) ? amdgpu::load(image) : ptx::load(image));
  });
}

} // namespace

Counters &Counters::operator+=(const Counters &part) {
  for (auto sum : {&Counters::launches, &Counters::warpInstructions, &Counters::globalSectors,
                   &Counters::tmaBytes, &Counters::sharedBankConflicts, &Counters::matrixFlops,
                   &Counters::loopBankConflicts, &Counters::usedSectors})
    this->*sum += part.*sum;
  return *this;
}

std::unique_ptr<Simulator> createSimulator() { return std::make_unique<CpuDevice>(); }

} // namespace heddle::sim
