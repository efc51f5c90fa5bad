// Bundles inside shared libraries and object files.
#pragma once

#include "runtime/Bundle.h"

namespace heddle::host {

/// Compiles an `Interface`'s source with the system's C compiler, which is `$CC` or else `cc`.
/// With a `soname` the result is a shared library, and without it an object file.
std::string wrapBundle(const runtime::Bundle &bundle, const std::string &source,
                       const std::string &soname);

/// Reads the file's bytes, and runs none of its code. `fileName` is for messages.
runtime::Bundle unwrapBundle(std::string_view file, const std::string &fileName);

} // namespace heddle::host
