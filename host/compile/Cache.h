// A folder of results that any number of processes share.
//
// An entry is written under a name of its own and then renamed, so no reader sees half of one, and
// it starts with a digest, so that damage reads as a miss. The entries that were used longest ago
// go when the folder outgrows its limit, and with them whatever a killed process left.
#pragma once

#include <optional>
#include <string>

namespace heddle::host {

/// The key may be of any length. To it is added which build of Heddle this is.
std::optional<std::string> readCache(std::string_view key);
/// A cache that cannot be written only makes Heddle slower, so this never fails.
void writeCache(std::string_view key, std::string_view value);

} // namespace heddle::host
