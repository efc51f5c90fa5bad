// Letting go of Python's lock, in threads that may outlive the interpreter.
#pragma once

#include "host/process/Waiting.h"

#include <cxxabi.h>
#include <exception>
#include <nanobind/nanobind.h>
#include <optional>
#include <unistd.h>

namespace heddle::python {

[[noreturn]] inline void sleepUntilExit() {
  while (true)
    pause();
}

inline bool isMainThread() { return gettid() == getpid(); }

/// For code that may ask for the GIL. If the interpreter is ending by then, Python unwinds a daemon
/// thread's stack, which no binding survives. So such a thread sleeps until the process ends.
template <typename Code>
auto inPython(Code code) try {
  return code();
} catch (abi::__forced_unwind &) {
  sleepUntilExit();
}

/// Lets the process end while a daemon thread compiles or launches.
inline void allowForDaemonThreads() {
  Py_AtExit(host::prepareExit);
  // Triton's binding lets go of the GIL too, and there the unwinding ends in `terminate`.
  static const std::terminate_handler previous = std::set_terminate([] {
    if (!Py_IsInitialized() && !isMainThread())
      sleepUntilExit();
    previous();
  });
}

class WithoutGil {
public:
  WithoutGil() = default;
  WithoutGil(const WithoutGil &) = delete;
  WithoutGil &operator=(const WithoutGil &) = delete;
  ~WithoutGil() {
    busy.reset();
    inPython([&] { PyEval_RestoreThread(state); });
  }

private:
  std::optional<host::Busy> busy{std::in_place};
  PyThreadState *state = PyEval_SaveThread();
};

/// True if one raised, as that of Ctrl-C does. The exception stays set.
inline bool runSignalHandlers() {
  // Python runs them on its main thread alone.
  if (!isMainThread())
    return false;
  nanobind::gil_scoped_acquire locked;
  return PyErr_Occurred() || PyErr_CheckSignals() != 0;
}

} // namespace heddle::python
