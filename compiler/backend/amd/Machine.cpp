#include "compiler/backend/amd/Machine.h"

#include "compiler/backend/amd/Libraries.h"

#include <mutex>

namespace heddle::amd {

static std::mutex mutex;
/// Never destroyed, since a thread may still be compiling when the process exits.
static auto &idle = *new llvm::StringMap<SmallVector<llvm::TargetMachine *>>;

Machine borrowMachine(StringRef chip) {
  auto giveBack = [](llvm::TargetMachine *machine) {
    std::scoped_lock lock(mutex);
    idle[machine->getTargetCPU()].push_back(machine);
  };
  if (std::scoped_lock lock(mutex); !idle[chip].empty())
    return {idle[chip].pop_back_val(), giveBack};
  return {backend::createMachine(triple, chip, "").release(), giveBack};
}

} // namespace heddle::amd
