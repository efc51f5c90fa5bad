// A bug in the compiler must not take its process with it, which may be a user's Python.
#pragma once

#include "host/Job.h"

namespace heddle::host {

/// As `compile`, but a crash becomes an internal error too. The diagnostics of one name a new
/// folder that holds what it takes to reproduce it. What a crashed compilation held is never freed.
CompileResult compileRecovering(const Job &job);

/// A word that a shell takes as it is.
std::string quoteForShell(std::string_view word);

} // namespace heddle::host
