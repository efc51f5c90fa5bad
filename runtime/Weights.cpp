#include "runtime/Weights.h"

#include <fstream>
#include <nlohmann/json.hpp>
#include <set>

namespace fs = std::filesystem;
using nlohmann::json;

namespace heddle::runtime {

/// The runtime's type for one that safetensors spells, or null.
static const ElementType *typeOf(std::string_view dtype) {
  // Programs take these scales as their bytes.
  return findElementType(dtype == "F8_E8M0" ? "U8" : dtype, &ElementType::inSafetensors);
}

Weights::~Weights() {
  for (const auto &[name, entry] : entries)
    if (entry.tensor.data)
      (void)allocator->release(reinterpret_cast<uint64_t>(entry.tensor.data));
}

Status Weights::open(const fs::path &path) try {
  origin = path;
  if (path.extension() != ".json")
    return openShard(path);
  std::ifstream file(path);
  if (!file)
    return refusal(path.native(), "cannot be read");
  std::set<std::string> shards;
  for (json index = json::parse(file); const json &shard : index.at("weight_map"))
    shards.insert(shard.get<std::string>());
  for (const std::string &shard : shards) {
    if (fs::path(shard).has_parent_path())
      return refusal(path.native(), "a shard must lie beside it, unlike ", shard);
    HEDDLE_PROPAGATE(openShard(path.parent_path() / shard));
  }
  return {};
} catch (const json::exception &error) {
  return refusal(path.native(), "is not in the safetensors format: ", error.what());
}

Status Weights::openShard(const fs::path &path) {
  // The format's own limit.
  constexpr uint64_t longestHeader = 100'000'000;
  std::error_code error;
  uint64_t size = fs::file_size(path, error), length = 0;
  std::ifstream file(path, std::ios::binary);
  if (error || !file)
    return refusal(path.native(), "cannot be read" + (error ? ": " + error.message() : ""));
  if (!file.read(reinterpret_cast<char *>(&length), sizeof length) ||
      length > std::min(longestHeader, size - sizeof length))
    return refusal(path.native(), "is not in the safetensors format, or is cut short");
  std::string text(length, ' ');
  file.read(text.data(), std::ssize(text));
  uint64_t start = sizeof length + length;
  for (json header = json::parse(text); const auto &[name, fields] : header.items()) {
    if (name == "__metadata__")
      continue;
    auto [first, last] = fields.at("data_offsets").get<std::pair<uint64_t, uint64_t>>();
    if (first > last || last > size - start)
      return refusal(path.native(), "ends before its tensor '" + name + "' does; copy it again");
    entries[name] = {path, typeOf(fields.at("dtype").get<std::string>()), fields.at("shape"),
                     start + first, last - first};
  }
  return {};
}

Status Weights::copyIn(const Entry &entry, uint64_t address, void *stream) {
  constexpr uint64_t pieceBytes = 1 << 24;
  std::ifstream file(entry.file, std::ios::binary);
  file.seekg(static_cast<std::streamoff>(entry.offset));
  std::vector<char> piece;
  for (uint64_t done = 0; done < entry.bytes; done += piece.size()) {
    piece.resize(std::min(pieceBytes, entry.bytes - done));
    if (!file.read(piece.data(), std::ssize(piece)))
      return refusal(entry.file.native(), "cannot be read to its end");
    HEDDLE_PROPAGATE(device.copyIn(address + done, std::as_bytes(std::span(piece)), stream));
    HEDDLE_PROPAGATE(device.synchronize(stream));
  }
  return {};
}

Status Weights::load(const std::string &name, const Parameter &declared, void *stream,
                     DLTensor *&tensor) {
  if (!entries.contains(name)) {
    auto similar = std::ranges::find_if(entries, [&](const auto &each) {
      return each.first.ends_with('.' + name) || name.ends_with('.' + each.first);
    });
    return refusal(origin.native(), "has no tensor '", name, "'",
                   similar == entries.end() ? "" : ", though it has '" + similar->first + "'");
  }
  Entry &entry = entries[name];
  uint64_t bytes = 0, address = 0;
  Parameter inFile = declared;
  inFile.location = entry.file.string();
  HEDDLE_PROPAGATE(measure({0, entry.element, entry.shape}, inFile, "'" + name + "'", bytes));
  if (!fitsShape(entry.shape, declared))
    return refusal(entry.file.native(), "'", name, "' must have the shape ",
                   formatShape(declared.shape), ", but has ", formatShape(entry.shape));
  if (bytes != entry.bytes)
    return refusal(entry.file.native(), "the bytes of '" + name + "' do not match its shape");

  tensor = &entry.tensor;
  if (tensor->data)
    return {};
  if (bytes)
    HEDDLE_PROPAGATE(allocator->allocate(bytes, address));
  if (Status copied = copyIn(entry, address, stream); copied.failed()) {
    (void)allocator->release(address);
    return copied;
  }
  *tensor = {.data = reinterpret_cast<void *>(address),
             .ndim = static_cast<int>(entry.shape.size()),
             .dtype = {uint8_t(entry.element->inDlpack), entry.element->bits, 1},
             .shape = entry.shape.data()};
  return {};
}

} // namespace heddle::runtime
