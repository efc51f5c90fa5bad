#include "host/compile/Cache.h"

#include "host/process/Environment.h"

#include "llvm/ADT/SmallString.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/BLAKE3.h"
#include "llvm/Support/CachePruning.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/Path.h"
#include "llvm/Support/raw_ostream.h"

#include <atomic>
#include <utime.h>

namespace fs = std::filesystem;

namespace heddle::host {

/// The first line of an entry, and the version of its format.
static constexpr std::string_view heading = "heddle cache 1\n";

static std::string digest(std::string_view first, std::string_view second) {
  llvm::BLAKE3 hasher;
  hasher.update(first);
  hasher.update(second);
  return llvm::toHex(hasher.final(), /*LowerCase=*/true);
}

/// Empty if there is no cache.
static fs::path entryFor(std::string_view key) {
  llvm::SmallString<128> folder;
  if (const char *chosen = std::getenv("HEDDLE_CACHE_DIR"))
    folder = chosen;
  else if (llvm::sys::path::cache_directory(folder))
    folder += "/heddle/bundles";
  // LLVM prunes only files with this prefix.
  return folder.empty() ? "" : fs::path(folder.c_str()) / ("llvmcache-" + digest(buildId(), key));
}

/// The digest covers the name, so that an entry is of use under no other.
static std::string seal(const fs::path &entry, std::string_view value) {
  return std::string(heading) + digest(entry.filename().string(), value);
}

std::optional<std::string> readCache(std::string_view key) {
  fs::path entry = entryFor(key);
  auto file = llvm::MemoryBuffer::getFile(entry.string(), false, false, /*IsVolatile=*/true);
  if (!file)
    return std::nullopt;
  llvm::StringRef contents = (*file)->getBuffer();
  llvm::StringRef value = contents.substr(seal(entry, "").size());
  if (!contents.starts_with(seal(entry, value)))
    return std::nullopt;
  utime(entry.c_str(), nullptr);
  return value.str();
}

void writeCache(std::string_view key, std::string_view value) {
  llvm::CachePruningPolicy policy{.Interval = std::chrono::seconds(0),
                                  .Expiration = std::chrono::days(30),
                                  .MaxSizeBytes = environmentCount("HEDDLE_CACHE_BYTES", 1 << 30)};
  fs::path entry = entryFor(key);
  if (entry.empty() || policy.MaxSizeBytes == 0 ||
      llvm::sys::fs::create_directories(entry.parent_path().string()))
    return;
  llvm::consumeError(llvm::writeToOutput(entry.string(), [&](llvm::raw_ostream &out) {
    auto &file = static_cast<llvm::raw_fd_ostream &>(out << seal(entry, value) << value);
    // The stream would end the process over a full disk.
    file.flush();
    std::error_code error = file.error();
    file.clear_error();
    return llvm::errorCodeToError(error);
  }));
  // Pruning looks at every entry, and op-by-op JAX makes thousands of small ones.
  static std::atomic<uint64_t> unpruned = 0;
  if ((unpruned += value.size()) < policy.MaxSizeBytes / 64)
    policy.Interval = std::chrono::minutes(1);
  else
    unpruned = 0;
  (void)llvm::pruneCache(entry.parent_path().string(), policy);
}

} // namespace heddle::host
