#include "tools/heddle/Profile.h"

#include "host/Failure.h"
#include "host/profiler/Recorder.h"

#include <fstream>
#include <iostream>
#include <sstream>

namespace heddle::cli {

void ProfileOptions::start(const std::string &file) const {
  if (byLine && file.ends_with(".py"))
    host::refuse({},
                 "to profile a script, run `HEDDLE_DEVICE=sim HEDDLE_PROFILE=profile.html python " +
                     file + "`",
                 host::Status::Usage);
  if (byLine)
    host::recorder().choose(Probes::Layouts);
  else if (!traceFile.empty())
    host::recorder().choose(tracesLoops ? Probes::Loops : Probes::Scopes);
}

/// The name comes from a location in the program, and may be of anything or of nothing.
static std::string readSource(const std::string &path) {
  std::ostringstream text;
  if (std::error_code absent; std::filesystem::is_regular_file(path, absent))
    text << std::ifstream(path).rdbuf();
  return text.str();
}

void ProfileOptions::finish(host::OutputFiles &files) const {
  if (byLine) {
    host::ProfileReport report = host::reportProfile(host::recorder().takeProfiles(), readSource);
    if (!pageFile.empty())
      files.write(pageFile, report.page);
    if (pageFile != "-")
      files.write("-", report.table);
  } else if (!traceFile.empty()) {
    host::TraceReport report = host::recorder().takeTrace();
    files.write(traceFile, report.json);
    std::cerr << report.notes;
  }
}

} // namespace heddle::cli
