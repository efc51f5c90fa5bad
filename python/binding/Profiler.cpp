// What heddle/profiler.py and heddle/timing.py are made of.
#include "host/launch/Checks.h"
#include "host/launch/Estimator.h"
#include "host/process/Environment.h"
#include "host/profiler/Recorder.h"
#include "python/binding/Kernel.h"

#include <nanobind/stl/function.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/shared_ptr.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

namespace nb = nanobind;

namespace heddle::python {

/// A script that knows nothing of Heddle is recorded from the first use of this module to its exit.
static void recordForEnvironment() {
  if (!host::environmentVariable("HEDDLE_PROFILE").empty())
    host::recorder().probes = Probes::Layouts;
  else if (!host::environmentVariable("HEDDLE_TRACE").empty())
    host::recorder().probes =
        host::environmentFlag("HEDDLE_TRACE_LOOPS") ? Probes::Loops : Probes::Scopes;
  else
    return;
  nb::module_::import_("atexit").attr("register")(nb::cpp_function(
      [] { nb::module_::import_("heddle.profiler").attr("_report_for_environment")(); }));
}

/// It is never released, since Python may be gone by the time that statics are.
static nb::handle findEstimator;

std::shared_ptr<host::Estimator> currentEstimator() {
  nb::object found = findEstimator ? findEstimator() : nb::none();
  return found.is_none() ? nullptr : nb::cast<std::shared_ptr<host::Estimator>>(found);
}

static void bindEstimator(nb::module_ &module) {
  using host::Estimator;
  nb::enum_<Estimator::Runs>(module, "Runs")
      .value("NONE", Estimator::Runs::None)
      .value("QUICK", Estimator::Runs::Quick)
      .value("ALL", Estimator::Runs::All);
  nb::class_<Estimator>(module, "Estimator")
      .def(nb::new_([](std::string gpu, Estimator::Runs runs, bool ranks, std::string triton) {
        return std::make_shared<Estimator>(
            Estimator::Settings{std::move(gpu), runs, ranks, ranks, std::move(triton)});
      }))
      .def("restart", &Estimator::restart)
      .def("microseconds", &Estimator::microseconds)
      .def("report", &Estimator::report)
      .def("json", &Estimator::json);
  module.def("describe_gpu", [](const std::string &gpu, const std::string &target) {
    sim::timing::Gpu chosen = host::chooseGpu(gpu, target);
    return nb::make_tuple(chosen.name, chosen.target, uint32_t(chosen.multiprocessors));
  });
  module.def("rates_of", &host::ratesOf);
  module.def("find_estimators_by", [](nb::callable find) { findEstimator = find.release(); });
}

void bindProfiler(nb::module_ &module) {
  nb::enum_<Probes>(module, "Probes")
      .value("NONE", Probes::None)
      .value("LAYOUTS", Probes::Layouts)
      .value("SCOPES", Probes::Scopes)
      .value("LOOPS", Probes::Loops);
  module.def("probes", [] { return host::recorder().probes.load(); });
  module.def("choose_probes", [](Probes probes) { host::recorder().probes = probes; });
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
  bindEstimator(module);
  recordForEnvironment();
}

} // namespace heddle::python
