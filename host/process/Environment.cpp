#include "host/process/Environment.h"

#include "host/Failure.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Object/BuildID.h"
#include "llvm/Object/ObjectFile.h"

#include <cstdlib>
#include <dlfcn.h>

namespace fs = std::filesystem;

namespace heddle::host {

std::string environmentVariable(const char *name) {
  const char *value = std::getenv(name);
  return value ? value : "";
}

bool environmentFlag(const char *name) {
  std::string value = environmentVariable(name);
  return !value.empty() && value != "0";
}

uint64_t environmentCount(const char *name, uint64_t otherwise) {
  std::string text = environmentVariable(name);
  if (!text.empty() && !llvm::to_integer(text, otherwise, 10))
    refuseUsage(name, " must be a whole number, not '", text, "'");
  return otherwise;
}

double environmentTimeout() {
  std::string text = environmentVariable("HEDDLE_TIMEOUT");
  char *end = nullptr;
  double seconds = std::strtod(text.c_str(), &end);
  if (*end != '\0' || !(seconds >= 0))
    refuseUsage("HEDDLE_TIMEOUT must be a number of seconds, not '", text, "'");
  return seconds;
}

std::vector<std::string> environmentList(const char *name) {
  std::string text = environmentVariable(name);
  llvm::SmallVector<llvm::StringRef> names;
  llvm::SplitString(text, names, ", ");
  return {names.begin(), names.end()};
}

std::string stampOf(const std::string &path) {
  std::error_code absent;
  return concat(path, " ", fs::file_size(path, absent), " ",
                fs::last_write_time(path, absent).time_since_epoch().count());
}

// Read as the library is loaded, since a later build may replace the file.
static const std::string ownBuildId = [] {
  auto library = llvm::cantFail(llvm::object::ObjectFile::createObjectFile(libraryPath().string()));
  return llvm::toHex(llvm::object::getBuildID(library.getBinary()), /*LowerCase=*/true);
}();

const std::string &buildId() { return ownBuildId; }

fs::path libraryPath() {
  static const char anchor = 0;
  Dl_info info = {};
  dladdr(&anchor, &info);
  return fs::weakly_canonical(info.dli_fname);
}

std::vector<fs::path> packageFolders() {
  // The library is in site-packages/heddle/lib when installed, and in build/lib in a checkout.
  fs::path above = libraryPath().parent_path().parent_path().parent_path();
  std::vector<fs::path> folders = {above};
  for (const fs::path &environment :
       {fs::path(environmentVariable("VIRTUAL_ENV")), above / ".venv"}) {
    std::error_code absent;
    if (!environment.empty())
      for (const fs::path &python : fs::directory_iterator(environment / "lib", absent))
        folders.push_back(python / "site-packages");
  }
  return folders;
}

} // namespace heddle::host
