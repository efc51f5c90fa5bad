// All that differs between vendors, above the compiler's shared passes.
#pragma once

#include "host/Failure.h"
#include "host/compile/Job.h"

namespace heddle::host {

/// What is the same for all of a target's chips.
struct TargetTraits {
  /// For people.
  std::string_view vendor;
  /// What the names of its chips start with, and the file extension for an image's text.
  std::string_view prefix, extension;
  /// What `--device`, Triton and PyTorch call its devices.
  std::string_view platform;
  /// What Triton calls an image's text, its assembly and its binary.
  std::string_view textKind, assemblyKind, binaryKind;
  /// Whether Heddle has a runtime and a simulator for it.
  bool runs = true;
  /// Whether the timing model covers it, and whether its devices can run a kernel with checks.
  bool hasTimingModel = false, checksOnDevice = false;
  /// The defaults of the vendor's own back end for Triton.
  int tritonStages = 2;
  std::string_view tritonDotPrecision = "ieee";
};

struct ChipTraits : TargetTraits {
  /// The chip's name in Triton, and its capability in PyTorch.
  std::string tritonArch;
  int major = 0, minor = 0;
  /// Triton's default for `max_num_imprecise_acc`.
  int tritonImpreciseAcc = 0;
  int warpSize = 0;
  /// The most that a block may have, what it has without opting in, and what the driver adds.
  int64_t sharedBytes = 0, defaultSharedBytes = 0, reservedSharedBytes = 0;
};

/// One with NCCL's API.
struct CollectiveLibrary {
  /// For people: what it is called, and what to install.
  std::string name, package;
  /// For `dlopen`, the preferred one first.
  std::vector<std::string> files;
};

/// One vendor's chips: the pipeline's tail, the toolchain, the device libraries and the driver.
class Target {
public:
  Target(const TargetTraits &traits, const Backend &backend) : traits(traits), backend(backend) {}
  virtual ~Target() = default;

  /// Fills in what the chip's description does not have.
  virtual void describe(std::string_view chip, ChipTraits &described) const {}
  /// Adds the assemblers and the device libraries. `tritonPackages` are folders that may have some.
  virtual void findTools(Job &job, std::span<const std::string> tritonPackages) const = 0;

  /// From an image's text.
  virtual std::string assemblyOf(const Job &job, std::string_view text) const {
    return std::string(text);
  }
  /// What the assembler has to say is appended to `warnings`.
  virtual std::string assemble(const Job &job, std::string_view text,
                               std::string &warnings) const = 0;
  /// The same, or nothing if there is no assembler and the driver can do without.
  virtual std::string assembleForDriver(const Job &job, std::string_view text,
                                        std::string &warnings) const {
    return assemble(job, text, warnings);
  }
  /// Adds what a library with some of this target's code needs in order to run on later chips.
  virtual void makePortable(runtime::Bundle &bundle, const Job &job, std::string &warnings) const {}

  /// The defaults are for a target that Heddle only compiles for.
  virtual Status openDevice(int ordinal, std::unique_ptr<runtime::Device> &device) const;
  virtual CollectiveLibrary findCollectives() const { return {}; }

  const TargetTraits traits;
  const Backend &backend;
};

const Target &nvidiaTarget();
const Target &amdTarget();
const Target &ascendTarget();

/// The refusal for one that Heddle only compiles for.
Status cannotRun(const Target &target);

std::span<const Target *const> allTargets();
/// Any name will do, since other compilers' code may be for a chip that Heddle does not know. One
/// that is no other target's is the first's.
const Target &targetOf(std::string_view chip);
inline const Target &targetOf(const Job &job) { return targetOf(job.options.target); }

/// The chips that `--target` takes, each vendor's oldest first.
std::vector<std::string> knownTargets();
/// The canonical name of a chip: "sm_90" is "sm_90a". Refuses one that Heddle does not have.
std::string resolveTarget(std::string_view name);
/// What the vendor's tools and a bundle call it: "sm_100" is "sm_100a".
std::string architectureOf(std::string_view name);
ChipTraits describeChip(std::string_view name);

} // namespace heddle::host
