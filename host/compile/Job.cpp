#include "host/compile/Job.h"

#include <nlohmann/json.hpp>

using nlohmann::json;

// NOLINTBEGIN(readability-identifier-naming): the library's hooks.
namespace heddle {
// The cache is keyed on these, so the list must be whole.
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(CompileOptions, target, entry, numWarps, numStages, allowTf32,
                                   flushSubnormals, fuseMultiplyAdd, maxRegisters, flushInLibrary,
                                   wavesPerEu, matrixSide, libraries, disabled, tuned,
                                   deferFallbacks, onlyKernel, probes, stopAfter, keepLevels)
} // namespace heddle

namespace heddle::host {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Job, source, fileName, options, assemblers, makesBinary)
// NOLINTEND(readability-identifier-naming)

std::string encode(const Job &job) {
  std::string bytes;
  json::to_cbor(json(job), bytes);
  return bytes;
}

Job decodeJob(std::string_view bytes) { return json::from_cbor(bytes); }

} // namespace heddle::host
