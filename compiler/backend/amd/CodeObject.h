// From a kernel's final LLVM IR to what an AMD GPU runs. This header names no LLVM type.
#pragma once

#include "compiler/backend/Backends.h"
#include "runtime/Device.h"

namespace heddle::amd {

enum class Output : uint8_t { Assembly, CodeObject };

/// Only a kernel that prints needs a library, which is "ockl". Errors are reported
/// at the start of `fileName`.
runtime::Status generate(std::string_view llvmIr, std::string_view fileName,
                         std::string_view target, const DeviceLibraries &libraries, Output kind,
                         std::string &output);

} // namespace heddle::amd
