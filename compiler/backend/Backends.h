// The back ends, for those who choose one. This header names no LLVM type.
#pragma once

#include <map>
#include <string>

namespace heddle {

class Backend;

/// The path of each device library's bitcode, by its name. It is empty if none was found.
using DeviceLibraries = std::map<std::string, std::string>;

const Backend &nvidiaBackend();
const Backend &amdBackend();
const Backend &ascendBackend();

} // namespace heddle
