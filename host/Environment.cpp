#include "host/Environment.h"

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

fs::path libraryPath() {
  static const char anchor = 0;
  Dl_info info = {};
  dladdr(&anchor, &info);
  return fs::weakly_canonical(info.dli_fname);
}

nvidia::Toolkit findToolkit(const std::string &tritonPackage) {
  if (!tritonPackage.empty())
    return nvidia::Toolkit({tritonPackage});

  // The library is in site-packages/heddle when installed, and in build/lib in a checkout.
  fs::path above = libraryPath().parent_path().parent_path();
  std::vector<std::string> packages = {above / "triton"};
  for (const fs::path &environment :
       {fs::path(environmentVariable("VIRTUAL_ENV")), above.parent_path() / ".venv"}) {
    std::error_code absent;
    if (!environment.empty())
      for (const fs::path &python : fs::directory_iterator(environment / "lib", absent))
        packages.push_back(python / "site-packages" / "triton");
  }
  return nvidia::Toolkit(packages);
}

} // namespace heddle::host
