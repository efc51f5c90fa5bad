#include "host/process/Workshop.h"

#include "host/process/Files.h"

#include "llvm/ADT/SmallString.h"
#include "llvm/Support/Errno.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/Program.h"

#include <csignal>
#include <cstring>
#include <fstream>
#include <sys/wait.h>
#include <thread>

namespace heddle::host {

[[noreturn]] static void refuseFolder(const std::string &reason) {
  refuse({}, "cannot use the temporary folder: " + reason + "; make room there, or set TMPDIR");
}

Workshop::Workshop() {
  llvm::SmallString<128> made;
  if (std::error_code error = llvm::sys::fs::createUniqueDirectory("heddle", made))
    refuseFolder(error.message());
  folder = made.str();
}

Workshop::~Workshop() { (void)llvm::sys::fs::remove_directories(folder); }

static void append(const std::string &path, std::string_view bytes) {
  std::ofstream file(path, std::ios::binary | std::ios::app);
  if (!(file << bytes << std::flush))
    refuseFolder(std::strerror(errno));
}

std::string Workshop::add(std::string_view name, std::string_view bytes) const {
  std::string path = folder + "/" + std::string(name);
  append(path, bytes);
  return path;
}

/// Gives the status of `waitpid`, or -1. LLVM's wait would take over the process's alarm.
static int await(pid_t child, Deadline deadline, std::string &problem) {
  int status = 0;
  pid_t ended = 0;
  for (; !(ended = waitpid(child, &status, WNOHANG));
       std::this_thread::sleep_for(std::chrono::milliseconds(1)))
    if (Status fault = deadline.poll(); fault.failed()) {
      kill(child, SIGKILL);
      llvm::sys::RetryAfterSignal(-1, waitpid, child, &status, 0);
      throw Failure(fault);
    }
  if (ended < 0 || WIFSIGNALED(status))
    problem = ended < 0 ? std::strerror(errno) : strsignal(WTERMSIG(status));
  return ended < 0 ? -1 : status;
}

Workshop::Outcome Workshop::run(std::span<const std::string> command, const std::string &output,
                                const Deadline &deadline) const {
  std::string log = add("log", ""), problem;
  llvm::SmallVector<llvm::StringRef> words(command.begin(), command.end());
  bool didNotStart = false;
  llvm::sys::ProcessInfo child = llvm::sys::ExecuteNoWait(
      words[0], words, std::nullopt, {"", log, log}, 0, &problem, &didNotStart);
  int status = didNotStart ? -1 : await(child.Pid, deadline, problem);
  // A terminal sends its Ctrl-C to the child too.
  if (status != 0 && isInterrupted())
    throw Failure({Status::Fault, runtime::errorAt({}, "interrupted")});
  Outcome outcome{status != -1, status == 0, readFile(log, {}) + problem};
  if (outcome.succeeded)
    outcome.output = readFile(output, {});
  // A tool that meets a full disk may blame its input, or leave a short file and say nothing.
  append(output, std::string(4096, '\0'));
  return outcome;
}

} // namespace heddle::host
