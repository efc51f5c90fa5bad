// The simulator's one entry for C, which heddle.h declares.
#include "runtime/Api.h"

#include "simulator/Simulator.h"

using namespace heddle;

HeddleStatus heddleOpenSimulator(const HeddleContext *context, int check, HeddleDevice **device) {
  return runtime::guarded(context, [&](const HeddleContext &) {
    std::unique_ptr<sim::Simulator> simulator = sim::createSimulator();
    simulator->setOptions({.check = check != 0});
    *device = reinterpret_cast<HeddleDevice *>(static_cast<runtime::Device *>(simulator.release()));
    return runtime::Status();
  });
}
