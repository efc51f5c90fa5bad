// A compiled library: the C functions that it exports, and the ELF file that holds its bundle.
#pragma once

#include "runtime/Bundle.h"

namespace heddle::host {

/// The C side of a library.
struct Interface {
  std::string header;
  /// It includes no header of Heddle's. It takes the bundle's bytes from `embeddedFile`.
  std::string source;
};

constexpr std::string_view embeddedFile = "heddle-embedded.bundle";
/// Where a library or an object file holds its bundle.
constexpr std::string_view bundleSection = ".heddle_bundle";

/// `name` starts each symbol, as far as C can spell it. Unless `weights` is empty, the arrays in
/// the argument of that name are bound once, and are no parameters of the C function.
Interface writeInterface(std::string_view name, std::span<const runtime::Function> functions,
                         std::string_view weights);

/// Compiles an `Interface`'s source with the system's C compiler, which is `$CC` or else `cc`.
/// With a `soname` the result is a shared library, and without it an object file.
std::string wrapBundle(const runtime::Bundle &bundle, const std::string &source,
                       const std::string &soname);

/// Reads the file's bytes, and runs none of its code. `fileName` is for messages.
runtime::Bundle unwrapBundle(std::string_view file, const std::string &fileName);

} // namespace heddle::host
