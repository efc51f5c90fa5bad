// What surrounds the process: Heddle's variables, and where its files and NVIDIA's are.
#pragma once

#include "compiler/backend/nvidia/Toolkit.h"

#include <filesystem>

namespace heddle::host {

/// Empty if it is not set.
std::string environmentVariable(const char *name);

/// Whether a switch such as HEDDLE_EXPLAIN is set to anything but 0.
bool environmentFlag(const char *name);

/// The shared library that holds the compiler.
std::filesystem::path libraryPath();

/// Python knows where Triton is. The command leaves `tritonPackage` empty, and then the likely
/// virtual environments are searched.
nvidia::Toolkit findToolkit(const std::string &tritonPackage = {});

} // namespace heddle::host
