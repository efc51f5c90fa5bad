// A compiled program, loaded on the devices that it runs on.
#pragma once

#include "host/launch/Checks.h"
#include "host/pjrt/Buffer.h"
#include "host/pjrt/Collectives.h"
#include "host/pjrt/Plugin.h"
#include "runtime/Program.h"

namespace heddle::host::pjrt {

/// Any number of threads may execute it at once.
class Executable {
public:
  /// A parameter or a result, as one device has it.
  struct Array {
    /// As MLIR spells it.
    std::string type;
    std::vector<int64_t> extents;
    /// An `xla.OpSharding`, which only JAX reads. Empty in a program for one device.
    std::vector<char> sharding;
    bool isDonated = false;
  };
  struct Description {
    std::string name;
    /// The id of each partition's device.
    std::vector<int> devices;
    std::vector<Array> parameters, results;
    std::vector<HostCall> hostCalls;
  };

  /// Loads the program whose ticket this module holds.
  static std::unique_ptr<Executable> ofModule(const Client &client, std::string_view module);
  static std::unique_ptr<Executable> deserialize(const Client &client, std::string_view bytes);
  std::string serialize() const;

  /// Queues the program. Both lists are by partition. A donated argument is deleted, unless its
  /// index is among those `kept`.
  void execute(Buffer *const *const *arguments, size_t numArguments, Buffer **const *results,
               std::span<const int64_t> kept) const;

  /// In bytes, on one device.
  struct Footprint {
    int64_t code = 0, arguments = 0, results = 0, aliased = 0, temporaries = 0;
  };
  Footprint footprint() const;

  const Description description;
  std::vector<Device *> devices;
  std::vector<std::shared_ptr<const Shape>> resultShapes;

private:
  Executable(const Client &client, Description described, runtime::TargetCode code,
             Callbacks callbacks);

  struct Partition {
    std::shared_ptr<Device> device;
    std::shared_ptr<runtime::Program> program;
    /// A GPU's are fixed with the code. The simulator's follow the environment.
    Checks checks;
    /// The last argument of a program for several devices.
    std::shared_ptr<Memory> number;
  };
  using Memories = std::vector<std::shared_ptr<Memory>>;
  Memories takeArguments(const Partition &partition, std::span<Buffer *const> arguments,
                         std::span<const int64_t> kept) const;
  /// Gives the memory of the results.
  Memories run(size_t partition, const Memories &arguments, const Checks &checks,
               Rendezvous *rendezvous) const;
  Status callHost(size_t partition, uint32_t number, std::span<const uint64_t> addresses,
                  Rendezvous *rendezvous) const;
  void runEverywhere(std::vector<Memories> &arrays, const Checks *checks) const;
  const runtime::Function &function() const { return partitions[0].program->functions()[0]; }

  std::string version;
  std::vector<Partition> partitions;
  std::vector<uint64_t> parameterBytes;
  /// For each result, the parameter whose memory it takes, or -1.
  std::vector<int> donors;
  bool hasLoops = false;
  Callbacks callbacks;
  std::shared_ptr<Communicators> communicators;
};

} // namespace heddle::host::pjrt
