#include "host/compile/Recovery.h"

#include "host/process/Files.h"

#include "llvm/ADT/SmallString.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/CrashRecoveryContext.h"
#include "llvm/Support/ErrorHandling.h"
#include "llvm/Support/FileSystem.h"

#include <csetjmp>
#include <csignal>
#include <cstring>
#include <mutex>
#include <nlohmann/json.hpp>

namespace heddle::host {

namespace {

/// A limit that is meant for launches may be far less than any compilation takes.
constexpr double leastTimeoutSeconds = 3;

/// Where a fatal error of LLVM's takes this thread, and what it said.
thread_local std::jmp_buf *escape = nullptr;
thread_local std::string fatalError;

/// These handlers belong to our own copy of LLVM, which nothing else in the process sees.
void handleErrorsOfLlvm() {
  llvm::install_fatal_error_handler([](void *, const char *reason, bool) {
    fatalError = llvm::StringRef(reason).split('\n').first;
    if (escape)
      std::longjmp(*escape, 1); // NOLINT(cert-err52-cpp): LLVM cannot be unwound.
    llvm::errs() << "error: " << reason << "\n";
  });
  llvm::install_bad_alloc_error_handler([](void *, const char *, bool) { throw std::bad_alloc(); });
}

CompileResult workOnThisThread(const Job &job,
                               const std::function<CompileResult(const Job &)> &work) {
  static std::once_flag once;
  std::call_once(once, handleErrorsOfLlvm);
  // The thread is our own. A handler of signals needs this stack once the other has overflowed.
  std::array<char, 1 << 16> memory;
  stack_t stack = {.ss_sp = memory.data(), .ss_size = memory.size()}, previous = {};
  sigaltstack(&stack, &previous);
  CompileResult result;
  auto fail = [&](Status::Code status, const std::string &reason) {
    result = {status, runtime::errorAt(job.fileName + ":1:1", reason)};
  };
  const std::string crashed = "the compiler crashed: ";
  llvm::CrashRecoveryContext recovery;
  bool survived = recovery.RunSafely([&] {
    std::jmp_buf here;
    if (setjmp(here)) // NOLINT(cert-err52-cpp)
      return fail(Status::Internal, crashed + fatalError);
    escape = &here;
    try {
      result = work(job);
    } catch (const std::bad_alloc &) {
      fail(Status::Refused, "out of memory while compiling this program");
    } catch (const std::exception &error) {
      fail(Status::Internal, error.what());
    }
  });
  escape = nullptr;
  sigaltstack(&previous, nullptr);
  // The code is a shell's status for the signal.
  if (!survived)
    fail(Status::Internal, crashed + strsignal(recovery.RetCode - 128));
  // LLVM and its linker take a full disk for a fatal error, which only its text tells from a bug.
  for (int error : {ENOSPC, EDQUOT, EFBIG})
    if (std::string reason = std::strerror(error);
        result.status == Status::Internal && llvm::StringRef(result.diagnostics).contains(reason))
      fail(Status::Refused, "cannot use the temporary folder: " + reason);
  return result;
}

std::string commandFor(const CompileOptions &options) {
  std::string command =
      concat("heddle compile input.mlir --emit asm --target ", options.target, " --num-warps ",
             options.numWarps, " --num-stages ", options.numStages);
  command += options.allowTf32 ? " --allow-tf32" : "";
  command += options.flushSubnormals ? " --ftz" : "";
  command += options.entry.empty() ? "" : " --entry " + quoteForShell(options.entry);
  for (const std::string &name : options.disabled)
    command += " --disable " + quoteForShell(name);
  return command;
}

/// Gives a line that says where it is.
std::string writeReproducer(const Job &job, const std::string &diagnostics) try {
  using nlohmann::json;
  llvm::SmallString<128> made;
  if (std::error_code error = llvm::sys::fs::createUniqueDirectory("heddle-bug", made))
    throw std::system_error(error);
  // The command has no flag for some options.
  json options = json::from_cbor(encode(job))["options"];
  std::filesystem::path folder = made.c_str();
  OutputFiles files;
  files.write(folder / "input.mlir", job.source);
  files.write(folder / "run.sh", "cd \"$(dirname \"$0\")\" && " + commandFor(job.options) + "\n");
  files.write(folder / "report.txt",
              diagnostics + options.dump(2, ' ', false, json::error_handler_t::replace) + "\n");
  files.commit();
  return "note: this is a bug in Heddle; please report it with the reproducer in " +
         folder.string();
} catch (const std::runtime_error &error) {
  return "note: this is a bug in Heddle, and no reproducer could be saved: " +
         llvm::StringRef(error.what()).rtrim().str();
}

} // namespace

void recoverFromSignals() {
  llvm::CrashRecoveryContext::Enable();
  // LLVM's handler could not run on a stack that has overflowed.
  struct sigaction action = {};
  sigaction(SIGSEGV, nullptr, &action);
  action.sa_flags |= SA_ONSTACK;
  sigaction(SIGSEGV, &action, nullptr);
}

std::string quoteForShell(std::string_view word) {
  return "'" + llvm::join(llvm::split(word, '\''), "'\\''") + "'";
}

Deadline deadlineOf(const Job &job) {
  return Deadline(job.fileName + ":1:1", "the compilation",
                  job.timeoutSeconds > 0 ? std::max(job.timeoutSeconds, leastTimeoutSeconds) : 0);
}

CompileResult recovering(const Job &job, const std::function<CompileResult(const Job &)> &work) {
  auto result = std::make_shared<CompileResult>();
  Worker([job, work, result] { *result = workOnThisThread(job, work); }).wait(deadlineOf(job));
  if (result->status == Status::Internal)
    result->diagnostics += writeReproducer(job, result->diagnostics) + "\n";
  return std::move(*result);
}

} // namespace heddle::host
