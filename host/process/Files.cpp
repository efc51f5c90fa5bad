#include "host/process/Files.h"

#include "host/Failure.h"

#include <atomic>
#include <cstring>
#include <fstream>
#include <iostream>
#include <unistd.h>

namespace fs = std::filesystem;

namespace heddle::host {

std::string readFile(const std::string &path, std::string_view location, uint64_t limit) {
  auto allow = [&](uint64_t size) {
    if (size > limit)
      refuse(location, "'", path, "' is larger than the limit of ", limit, " bytes");
    return size;
  };
  std::error_code sizeUnknown;
  std::string bytes;
  if (uint64_t size = fs::file_size(path, sizeUnknown); !sizeUnknown)
    bytes.reserve(allow(size));
  std::ifstream opened;
  if (path != "-")
    opened.open(path, std::ios::binary);
  std::istream &file = path == "-" ? std::cin : opened;
  std::array<char, 1 << 16> chunk;
  while (file.read(chunk.data(), chunk.size()) || file.gcount() > 0) {
    allow(bytes.size() + file.gcount());
    bytes.append(chunk.data(), file.gcount());
  }
  if (!file.eof() || (path != "-" && !opened.is_open()))
    refuse(location, "cannot read '" + path + "': " + std::strerror(errno));
  return bytes;
}

static void writeAll(std::ostream &&out, std::string_view bytes, const fs::path &name) {
  if (!(out << bytes << std::flush))
    refuse({}, "cannot write '" + name.string() + "': " + std::strerror(errno));
}

OutputFiles::~OutputFiles() {
  std::error_code alreadyFailing;
  for (const Pending &file : pending)
    fs::remove(file.temporary, alreadyFailing);
}

void OutputFiles::write(const fs::path &path, std::string_view bytes) {
  if (path == "-")
    return writeAll(std::ostream(std::cout.rdbuf()), bytes, "<stdout>");
  // A pipe or a device such as /dev/null must be written to, never replaced.
  if (fs::exists(path) && !fs::is_regular_file(path))
    return writeAll(std::ofstream(path, std::ios::binary), bytes, path);
  fs::path resolved = fs::weakly_canonical(fs::absolute(path));
  static std::atomic<uint64_t> count;
  fs::path temporary = resolved.parent_path() / concat(".heddle-", getpid(), "-", count++);
  pending.push_back({temporary, resolved});
  writeAll(std::ofstream(temporary, std::ios::binary), bytes, path);
}

void OutputFiles::commit() {
  for (const Pending &file : pending)
    fs::rename(file.temporary, file.path);
  pending.clear();
}

} // namespace heddle::host
