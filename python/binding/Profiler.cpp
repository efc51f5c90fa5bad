// What heddle/profiler.py is made of.
#include "host/Checks.h"
#include "host/Environment.h"
#include "host/profiler/Recorder.h"
#include "python/binding/Kernel.h"

#include <nanobind/stl/function.h>
#include <nanobind/stl/string.h>

namespace nb = nanobind;

namespace heddle::python {

/// A script that knows nothing of Heddle is recorded from the first use of this module to its exit.
static void recordForEnvironment() {
  if (!host::environmentVariable("HEDDLE_PROFILE").empty())
    host::recorder().choose(Probes::Layouts);
  else if (!host::environmentVariable("HEDDLE_TRACE").empty())
    host::recorder().choose(host::environmentFlag("HEDDLE_TRACE_LOOPS") ? Probes::Loops
                                                                        : Probes::Scopes);
  else
    return;
  nb::module_::import_("atexit").attr("register")(nb::cpp_function(
      [] { nb::module_::import_("heddle.profiler").attr("_report_for_environment")(); }));
}

void bindProfiler(nb::module_ &module) {
  nb::enum_<Probes>(module, "Probes")
      .value("NONE", Probes::None)
      .value("LAYOUTS", Probes::Layouts)
      .value("SCOPES", Probes::Scopes)
      .value("LOOPS", Probes::Loops);
  module.def("probes", [] { return host::recorder().probes(); });
  module.def("choose_probes", [](Probes probes) { host::recorder().choose(probes); });
  module.def("probes_key", [] {
    CompileOptions options;
    host::addProbes(options);
    return nb::repr(nb::make_tuple(options.probes, options.disabled.size()));
  });
  module.def("take_profile", [](const host::SourceReader &read) {
    host::ProfileReport report = host::reportProfile(host::recorder().takeProfiles(), read);
    return nb::make_tuple(report.table, report.page, report.json);
  });
  module.def("take_trace", [] {
    host::TraceReport report = host::recorder().takeTrace();
    return nb::make_tuple(report.json, report.notes);
  });
  recordForEnvironment();
}

} // namespace heddle::python
