#include "runtime/Weights.h"

#include <fstream>
#include <nlohmann/json.hpp>
#include <set>

namespace fs = std::filesystem;
using nlohmann::json;

namespace heddle::runtime {

static Status refuse(const fs::path &file, const std::string &text) {
  return {Status::Refused, errorAt(file.string(), text)};
}

/// "bf16" for "BF16".
static std::string typeOf(std::string dtype) {
  static const std::map<std::string, std::string> others = {{"BOOL", "i1"},
                                                            {"C64", "complex<f32>"},
                                                            {"F8_E4M3", "f8E4M3FN"},
                                                            {"F8_E5M2", "f8E5M2"},
                                                            {"F8_E8M0", "ui8"}};
  if (others.contains(dtype))
    return others.at(dtype);
  std::ranges::transform(dtype, dtype.begin(), [](unsigned char c) { return std::tolower(c); });
  return dtype.starts_with('u') ? "ui" + dtype.substr(1) : dtype;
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
    return refuse(path, "cannot be read");
  std::set<std::string> shards;
  for (json index = json::parse(file); const json &shard : index.at("weight_map"))
    shards.insert(shard.get<std::string>());
  for (const fs::path shard : shards)
    HEDDLE_PROPAGATE(shard.has_parent_path()
                         ? refuse(path, "a shard must lie beside it, unlike " + shard.string())
                         : openShard(path.parent_path() / shard));
  return {};
} catch (const json::exception &error) {
  return refuse(path, std::string("is not in the safetensors format: ") + error.what());
}

Status Weights::openShard(const fs::path &path) {
  // The format's own limit.
  constexpr uint64_t longestHeader = 100'000'000;
  std::error_code error;
  uint64_t size = fs::file_size(path, error), length = 0;
  std::ifstream file(path, std::ios::binary);
  if (error || !file)
    return refuse(path, "cannot be read" + (error ? ": " + error.message() : ""));
  if (!file.read(reinterpret_cast<char *>(&length), sizeof length) ||
      length > std::min(longestHeader, size - sizeof length))
    return refuse(path, "is not in the safetensors format, or is cut short");
  std::string text(length, ' ');
  file.read(text.data(), std::ssize(text));
  uint64_t start = sizeof length + length;
  for (json header = json::parse(text); const auto &[name, fields] : header.items()) {
    if (name == "__metadata__")
      continue;
    auto [first, last] = fields.at("data_offsets").get<std::pair<uint64_t, uint64_t>>();
    if (first > last || last > size - start)
      return refuse(path, "ends before its tensor '" + name + "' does; copy it again");
    entries[name] = {path, typeOf(fields.at("dtype")), fields.at("shape"), start + first,
                     last - first};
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
      return refuse(entry.file, "cannot be read to its end");
    HEDDLE_PROPAGATE(device.copyIn(address + done, std::as_bytes(std::span(piece)), stream));
    HEDDLE_PROPAGATE(device.synchronize(stream));
  }
  return {};
}

Status Weights::load(const std::string &name, const Parameter &declared, void *stream,
                     DLTensor *&tensor) {
  if (!entries.contains(name)) {
    auto near = std::ranges::find_if(entries, [&](const auto &each) {
      return each.first.ends_with('.' + name) || name.ends_with('.' + each.first);
    });
    return refuse(origin,
                  "has no tensor '" + name + "'" +
                      (near == entries.end() ? "" : ", though it has '" + near->first + "'"));
  }
  Entry &entry = entries[name];
  const ElementType *element = findElementType(entry.type);
  uint64_t bytes = 0, address = 0;
  Parameter inFile = declared;
  inFile.location = entry.file.string();
  HEDDLE_PROPAGATE(measure({0, element, entry.shape}, inFile, "'" + name + "'", bytes));
  if (declared.kind == Parameter::ShapedArray &&
      !std::ranges::equal(declared.shape, entry.shape,
                          [](int64_t wanted, int64_t has) { return wanted < 0 || wanted == has; }))
    return refuse(entry.file, "'" + name + "' must have the shape " + formatShape(declared.shape) +
                                  ", but has " + formatShape(entry.shape));
  if (bytes != entry.bytes)
    return refuse(entry.file, "the bytes of '" + name + "' do not match its shape");

  tensor = &entry.tensor;
  if (tensor->data)
    return {};
  if (bytes)
    HEDDLE_PROPAGATE(allocator->allocate(bytes, address));
  if (Status copied = copyIn(entry, address, stream); copied.code != Status::Ok) {
    (void)allocator->release(address);
    return copied;
  }
  *tensor = {.data = reinterpret_cast<void *>(address),
             .ndim = static_cast<int>(entry.shape.size()),
             .dtype = {element->code, element->bits, 1},
             .shape = entry.shape.data()};
  return {};
}

} // namespace heddle::runtime
