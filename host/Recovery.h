// A bug in the compiler must not take its process with it, which may be a user's Python.
#pragma once

#include "host/Job.h"
#include "host/Waiting.h"

namespace heddle::host {

/// For one part of the job, starting now.
Deadline deadlineOf(const Job &job);

/// Does a part of the job, in which a crash becomes an internal error too. The diagnostics of one
/// name a new folder that holds what it takes to reproduce it. What a crashed compilation held is
/// never freed. An interrupt or a timeout leaves the work to end by itself, on a copy of the job.
CompileResult recovering(const Job &job, const std::function<CompileResult(const Job &)> &work);

/// A word that a shell takes as it is.
std::string quoteForShell(std::string_view word);

} // namespace heddle::host
