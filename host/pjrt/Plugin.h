// The PJRT plug-in, as the Python package sees it.
//
// PJRT hands a plug-in versioned bytecode, which only jaxlib can read. So the package compiles a
// program first, and stages the result here. What JAX then gives `PJRT_Client_Compile` is a module
// with the same signature and the staged program's ticket.
#pragma once

#include "host/Failure.h"
#include "host/launch/Estimator.h"

namespace heddle::host::pjrt {

/// A `PJRT_Api`.
const void *api();

/// Runs one of a program's Python callbacks on arrays in the host's memory, and fills the outputs.
using Callbacks = std::function<Status(uint32_t number, std::span<const std::string> inputs,
                                       std::vector<std::string> &outputs)>;

/// `description` is an `Executable::Description` in JSON. The ticket is good for one compilation.
std::string stage(std::string_view description, runtime::TargetCode code, Callbacks callbacks);

/// What an execution asks of Python.
struct Hooks {
  /// Shows the checker's warnings. It may fail the call.
  Status (*warn)(std::span<const std::string> warnings);
  /// After a failure: whether Ctrl-C caused it, and will be raised as soon as the call is back.
  bool (*raisesInterrupt)();
  /// That of the calling thread, if it is estimating.
  std::shared_ptr<Estimator> (*findEstimator)();
};
void setHooks(Hooks hooks);

/// Keeps the memory of a buffer whose address was asked for, even past its deletion.
std::shared_ptr<const void> share(uint64_t address);

} // namespace heddle::host::pjrt
