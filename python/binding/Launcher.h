// Takes a Triton kernel's arguments to the runtime. heddle/triton/_launcher.py says where they are.
#pragma once

#include "python/binding/Calls.h"
#include "python/binding/Kernel.h"

namespace heddle::python {

/// Changes when a variable is set or removed.
uintptr_t fingerprintEnvironment();

/// Whether one of Triton's chains of hooks, or what a user has put in its place, would do anything.
bool isHooked(nanobind::handle hook);

class Launcher {
public:
  enum class Kind : uint8_t { Pointer, Integer, Boolean, Float, Descriptor };
  /// Where a value is among the arguments (an index, then one more for each tuple around it).
  using Leaf = std::tuple<std::vector<size_t>, Kind>;

  /// `locate` turns an array into a `Memory`. For an array of the class `direct`, its own methods
  /// are enough.
  Launcher(std::vector<Leaf> leaves, nanobind::object locate, nanobind::object direct,
           bool cooperative)
      : leaves(std::move(leaves)), locate(std::move(locate)), direct(std::move(direct)),
        cooperative(cooperative) {}

  /// The one whose `launch` this is, or null.
  static const Launcher *behind(nanobind::handle launch);

  struct Request {
    std::array<nanobind::handle, 3> grid;
    nanobind::handle stream;
    /// One for each of the kernel's parameters, constants included.
    std::span<PyObject *const> values;
    /// Empty, or for each value the address of its elements, or 0 if that is not known.
    std::span<const uint64_t> addresses;
    uintptr_t environment = 0;
  };
  void launch(const Kernel &kernel, const Request &request) const;

private:
  struct Arguments;
  void addPointer(nanobind::handle value, uint64_t address, Arguments &arguments) const;
  void addDescriptor(nanobind::handle descriptor, Arguments &arguments) const;

  std::vector<Leaf> leaves;
  nanobind::object locate, direct;
  bool cooperative;
  /// One in which a launch on a GPU was found to need no checks. Looking again takes too long.
  mutable uintptr_t quietEnvironment = 0;
};

} // namespace heddle::python
