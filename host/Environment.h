// What surrounds the process: Heddle's variables, and where its files and NVIDIA's are.
#pragma once

#include "compiler/backend/nvidia/Toolkit.h"

#include <filesystem>

namespace heddle::host {

/// Empty if it is not set.
std::string environmentVariable(const char *name);

/// Whether a switch such as HEDDLE_EXPLAIN is set to anything but 0.
bool environmentFlag(const char *name);

/// A whole number such as HEDDLE_SIM_SMS, or `otherwise` if it is not set.
uint64_t environmentCount(const char *name, uint64_t otherwise);

/// The names in a list such as HEDDLE_DISABLE, which has commas between them.
std::vector<std::string> environmentList(const char *name);

/// Differs between any two builds of the compiler.
const std::string &buildId();

/// Changes when a file does.
std::string stampOf(const std::string &path);

/// The shared library that holds the compiler.
std::filesystem::path libraryPath();

/// Python knows where Triton is. The command leaves `tritonPackage` empty, and then the likely
/// virtual environments are searched.
nvidia::Toolkit findToolkit(const std::string &tritonPackage = {});
/// The folder of ocml.bc and ockl.bc: `$HEDDLE_AMD_LIBRARIES`, else Triton's, else ROCm's. Empty if
/// there is none.
std::string findAmdLibraries(const std::string &tritonPackage = {});

} // namespace heddle::host
