// What surrounds the process: Heddle's variables, and where its files and Triton's are.
#pragma once

#include <filesystem>
#include <vector>

namespace heddle::host {

/// Empty if it is not set.
std::string environmentVariable(const char *name);

/// Whether a switch such as HEDDLE_EXPLAIN is set to anything but 0.
bool environmentFlag(const char *name);

/// A whole number such as HEDDLE_SIM_SMS, or `otherwise` if it is not set.
uint64_t environmentCount(const char *name, uint64_t otherwise);

/// HEDDLE_TIMEOUT in seconds, or 0 for no limit.
double environmentTimeout();

/// The names in a list such as HEDDLE_DISABLE, which has commas between them.
std::vector<std::string> environmentList(const char *name);

/// Differs between any two builds of the compiler.
const std::string &buildId();

/// Changes when a file does.
std::string stampOf(const std::string &path);

/// The shared library that holds the compiler.
std::filesystem::path libraryPath();

/// Where Python's packages are likely to be.
std::vector<std::filesystem::path> packageFolders();

} // namespace heddle::host
