// Turns a bug in the compiler into an error with a reproducer.
#pragma once

#include "host/compile/Job.h"
#include "host/process/Waiting.h"

namespace heddle::host {

/// For one part of the job, starting now.
Deadline deadlineOf(const Job &job);

/// Does a part of the job, in which an exception or a fatal error of LLVM's becomes an internal
/// error too. The diagnostics of one name a new folder that holds what it takes to reproduce it.
/// What such a compilation held is never freed. An interrupt or a timeout leaves the work to end by
/// itself, on a copy of the job.
CompileResult recovering(const Job &job, const std::function<CompileResult(const Job &)> &work);

/// Extends that to signals, such as a segmentation fault. Only a program that owns its process
/// calls this: the library installs no handlers.
void recoverFromSignals();

/// A word that a shell takes as it is.
std::string quoteForShell(std::string_view word);

} // namespace heddle::host
