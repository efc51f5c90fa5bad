#include "host/targets/Target.h"

#include "compiler/chip/Chip.h"

namespace heddle::host {

std::span<const Target *const> allTargets() {
  static const std::array targets = {&nvidiaTarget(), &amdTarget(), &ascendTarget()};
  return targets;
}

const Target &targetOf(std::string_view chip) {
  for (const Target *target : allTargets())
    if (chip.starts_with(target->traits.prefix))
      return *target;
  return *allTargets().front();
}

Status cannotRun(const Target &target) {
  return runtime::refusal({}, "Heddle compiles for ", target.traits.vendor,
                          "'s chips, but has no runtime, library or simulator for them; "
                          "emit asm or an object file");
}

Status Target::openDevice(int, std::unique_ptr<runtime::Device> &) const {
  return cannotRun(*this);
}

std::vector<std::string> knownTargets() {
  std::vector<std::string> names;
  for (const Chip &chip : allChips())
    names.push_back(chip.name.str());
  return names;
}

static const Chip &chipNamed(std::string_view name) {
  if (const Chip *chip = findChip(name))
    return *chip;
  refuseUsage("unknown target '", name, "'; the targets are ", runtime::listNames(knownTargets()));
}

std::string resolveTarget(std::string_view name) { return chipNamed(name).name.str(); }

std::string architectureOf(std::string_view name) { return chipNamed(name).architecture().str(); }

ChipTraits describeChip(std::string_view name) {
  const Chip &chip = chipNamed(name);
  const Target &target = targetOf(name);
  ChipTraits described{target.traits, chip.name.str()};
  described.warpSize = chip.warpSize;
  described.sharedBytes = described.defaultSharedBytes = chip.sharedBytes;
  described.reservedSharedBytes = chip.reservedSharedBytes;
  target.describe(chip.name, described);
  return described;
}

} // namespace heddle::host
