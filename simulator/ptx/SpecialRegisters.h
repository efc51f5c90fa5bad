// `%tid` and the other registers that are fixed for the life of a thread.
#pragma once

#include "simulator/Program.h"

namespace heddle::sim::ptx {

/// What gives a lane's value; empty if there is no such register.
std::function<uint64_t(const Warp &, unsigned lane)>
findSpecialRegister(std::string_view name, std::string_view component);

} // namespace heddle::sim::ptx
