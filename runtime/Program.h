// A bundle that is loaded on a device: one target's plans, images and constants.
#pragma once

#include "runtime/Arithmetic.h"
#include "runtime/Batch.h"
#include "runtime/Call.h"

#include <atomic>
#include <unordered_map>

namespace heddle::runtime {

/// A deferred image, once it is compiled.
struct LateKernel {
  Image image;
  std::array<uint32_t, 3> block = {};
  uint32_t sharedBytes = 0;
};

struct LoadOptions {
  /// Compiles the kernel of a deferred image. Without it, a call that reaches one fails.
  std::function<Status(const TargetCode &code, const std::string &kernel, LateKernel &late)>
      compile;
  /// For the constants. Null stands for the device's own.
  std::shared_ptr<Allocator> allocator;
  void *stream = nullptr;
};

/// Refuses a plan with a step that names something that does not exist.
Status verifyPlan(const Function &function, const TargetCode &code);

/// The most shared memory that a launch of these verified plans needs, before any that a caller
/// adds. Deferred kernels do not count.
uint64_t sharedBytesNeeded(const TargetCode &code);

/// It must not outlive its device. Any number of threads may call it at once.
class Program {
public:
  /// Takes the last of the bundle's targets that the device can run and has the shared memory for,
  /// so a bundle lists them from the most portable to the most specific.
  static Status load(Device &device, Bundle bundle, std::unique_ptr<Program> &program,
                     const LoadOptions &options = {});
  ~Program();

  std::span<const Function> functions() const { return code.functions; }
  /// An empty name stands for the only function, or else for `main`.
  Status findFunction(std::string_view name, const Function *&function) const;

  /// Queues the function's launches on the call's stream. Arrays must be in the device's memory.
  /// After a failure, all that was allocated is released.
  Status call(const Function &function, const Call &call) const;

  /// As `call`, but arrays marked `needsCopy` go to the device first. A kernel's come back
  /// afterwards, as do results so marked, and it waits for that.
  Status callWithCopies(const Function &function, const Call &call) const;

  /// Fills in the results' shapes and sizes, and gives the call's workspace the requests that a run
  /// would. It touches neither the device nor any array.
  Status rehearse(const Function &function, const Call &call) const;

  /// Compiles and loads the kernel first, if it was deferred.
  Status usage(const step::LaunchKernel &launch, KernelUsage &usage) const;

  Device &device;
  const TargetCode code;
  /// For each parameter of a function, the `DLTensor` that a library has bound to it, or null.
  std::map<const Function *, std::vector<const void *>> weights;

  // The rest is for the interpreter.

  struct Slot {
    CodeImage image;
    std::unique_ptr<Module> module;
    LateKernel late;
    std::atomic<bool> ready = false;
  };
  /// Compiles and loads the image first, if it was deferred.
  Status findImage(uint32_t image, const Slot *&slot) const;
  const PackedStep *packedSteps(const Function &function) const;
  const Region &constant(uint32_t index) const { return constants[index]; }
  /// A model's calls keep naming the same arrays, so maps are remembered.
  Status encodeTensorMap(const TensorView &view, TensorMap &map) const;
  GraphCache &graphs() const { return graphCache; }

private:
  struct HashView {
    size_t operator()(const TensorView &view) const {
      return view.address ^ (view.extents[0] * 31 + view.extents[1]) << 32;
    }
  };

  Program(Device &device, TargetCode code, LoadOptions options);
  Status loadImages();
  Status loadImage(const Image &image, Slot &slot) const;
  Status loadConstants();

  LoadOptions options;
  std::vector<std::vector<PackedStep>> packed;
  uint64_t constantMemory = 0;
  std::vector<Region> constants;
  mutable std::vector<Slot> slots;
  /// After `slots`, so that graphs are destroyed before their modules.
  mutable GraphCache graphCache;
  mutable std::unordered_map<TensorView, TensorMap, HashView> maps;
  mutable std::mutex slotsMutex, mapsMutex;
};

} // namespace heddle::runtime
