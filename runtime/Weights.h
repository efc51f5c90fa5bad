// The tensors of a safetensors file, which go to a device when a program first binds them.
#pragma once

#include "runtime/Elements.h"

#include <dlpack/dlpack.h>
#include <filesystem>

namespace heddle::runtime {

class Weights {
public:
  Weights(Device &device, std::unique_ptr<Allocator> allocator)
      : device(device), allocator(std::move(allocator)) {}
  ~Weights();

  /// Reads the header of one file, or those of the shards that an index lists.
  Status open(const std::filesystem::path &path);
  /// Refuses a tensor that does not suit the parameter. The result has no device yet.
  Status load(const std::string &name, const Parameter &declared, void *stream, DLTensor *&tensor);

  Device &device;

private:
  struct Entry {
    std::filesystem::path file;
    const ElementType *element = nullptr;
    std::vector<int64_t> shape;
    uint64_t offset = 0, bytes = 0;
    DLTensor tensor = {};
  };

  Status openShard(const std::filesystem::path &path);
  Status copyIn(const Entry &entry, uint64_t address, void *stream);

  std::unique_ptr<Allocator> allocator;
  std::filesystem::path origin;
  std::map<std::string, Entry> entries;
};

} // namespace heddle::runtime
