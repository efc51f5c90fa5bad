// What a target's plans need on a device: its images, its constants, and tensor maps.
#pragma once

#include "runtime/Arithmetic.h"
#include "runtime/Batch.h"

#include <atomic>
#include <functional>
#include <mutex>
#include <optional>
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

/// Any number of threads may use it at once, once its images and its constants are loaded.
class LoadedCode {
public:
  LoadedCode(Device &device, TargetCode code, LoadOptions options);
  ~LoadedCode();
  Status loadImages();
  Status loadConstants();

  struct Slot {
    CodeImage image;
    std::unique_ptr<Module> module;
    LateKernel late;
    std::atomic<bool> ready = false;
  };
  /// Compiles and loads the image first, if it was deferred.
  Status findImage(uint32_t image, const Slot *&slot) const;
  const PackedStep *packedSteps(const Function &function) const {
    return packed[&function - code.functions.data()].data();
  }
  const Region &constant(uint32_t index) const { return constants[index]; }
  /// A model's calls keep naming the same arrays, so maps are remembered.
  Status encodeTensorMap(const TensorView &view, TensorMap &map) const;

  GraphCache &graphs() const { return graphCache; }

  Device &device;
  const TargetCode code;

private:
  struct HashView {
    size_t operator()(const TensorView &view) const {
      return view.address ^ (view.extents[0] * 31 + view.extents[1]) << 32;
    }
  };

  Status loadImage(const Image &image, Slot &slot) const;

  LoadOptions options;
  std::vector<std::vector<PackedStep>> packed;
  uint64_t constantMemory = 0;
  std::vector<Region> constants;
  mutable std::vector<Slot> slots;
  /// It ends before the modules do.
  mutable GraphCache graphCache;
  mutable std::unordered_map<TensorView, TensorMap, HashView> maps;
  mutable std::mutex slotsMutex, mapsMutex;
};

} // namespace heddle::runtime
