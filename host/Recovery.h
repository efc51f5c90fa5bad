// A bug in the compiler must not take its process with it, which may be a user's Python.
#pragma once

#include "host/Job.h"

#include <functional>

namespace heddle::host {

/// Does a part of the job, in which a crash becomes an internal error too. The diagnostics of one
/// name a new folder that holds what it takes to reproduce it. What a crashed compilation held is
/// never freed.
CompileResult recovering(const Job &job, const std::function<CompileResult()> &work);

/// A word that a shell takes as it is.
std::string quoteForShell(std::string_view word);

} // namespace heddle::host
