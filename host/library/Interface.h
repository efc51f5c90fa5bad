// The C side of a compiled library: its header, and the source of the functions that it exports.
#pragma once

#include "runtime/Bundle.h"

namespace heddle::host {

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

} // namespace heddle::host
