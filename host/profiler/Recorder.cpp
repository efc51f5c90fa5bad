#include "host/profiler/Recorder.h"

#include "simulator/Grid.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/JSON.h"

namespace heddle::host {

sim::Counters KernelProfile::total() const {
  sim::Counters sum;
  for (const auto &[line, counters] : lines)
    sum += counters;
  return sum;
}

KernelProfile &Recorder::profileOf(const runtime::CodeImage &image, std::string_view kernel) {
  for (KernelProfile &each : profiles)
    if (each.name == kernel && each.assembly == image.text)
      return each;
  profiles.push_back({std::string(kernel), std::string(image.target), std::string(image.text)});
  return profiles.back();
}

void Recorder::addProfile(const runtime::CodeImage &image, std::string_view kernel,
                          const sim::Profile &lines) {
  std::scoped_lock lock(mutex);
  KernelProfile &profile = profileOf(image, kernel);
  ++profile.launches;
  for (const auto &[line, counters] : lines)
    profile.lines[line] += counters;
}

void Recorder::addEstimate(const runtime::CodeImage &image, const std::string &gpu,
                           const sim::timing::Estimate &estimate) {
  std::scoped_lock lock(mutex);
  KernelProfile &profile = profileOf(image, estimate.kernel);
  profile.gpu = gpu;
  ++profile.estimates;
  profile.microseconds += estimate.microseconds;
  for (const auto &[line, activities] : estimate.lines) {
    profile.lines.try_emplace(line);
    for (auto [sum, part] : llvm::zip(profile.times[line], activities))
      sum += part;
  }
  if (estimate.microseconds > profile.longest.microseconds)
    profile.longest = estimate;
}

std::vector<KernelProfile> Recorder::takeProfiles() {
  std::scoped_lock lock(mutex);
  return std::exchange(profiles, {});
}

runtime::Status Recorder::trace(const sim::probes::Request &request, bool simulated) {
  KernelTrace trace{std::string(request.kernel), std::make_unique<std::string>(request.image.text),
                    request.launch.grid, simulated};
  runtime::CodeImage image = request.image;
  image.text = *trace.assembly;
  HEDDLE_PROPAGATE(
      launchTimed({request.device, image, request.kernel, request.launch, request.assemble},
                  simulated, trace.timeline));
  std::scoped_lock lock(mutex);
  std::erase_if(traces, [&](const KernelTrace &each) {
    return each.name == trace.name && *each.assembly == image.text;
  });
  traces.push_back(std::move(trace));
  return {};
}

/// The compiler writes a label in hexadecimal.
static std::string decodeLabel(llvm::StringRef label) {
  std::string name;
  return llvm::json::fixUTF8(llvm::tryGetFromHex(label, name) ? name : label);
}

TraceReport Recorder::takeTrace() {
  using sim::probes::Timeline;
  std::scoped_lock lock(mutex);
  TraceReport report;
  llvm::raw_string_ostream os(report.json);
  llvm::json::OStream json(os);
  json.objectBegin();
  json.attribute("otherData", llvm::json::Object{{"format", "heddle-trace"}, {"version", 1}});
  json.attributeBegin("traceEvents");
  json.arrayBegin();
  uint32_t firstProcess = 1;
  for (const auto &[name, assembly, grid, simulated, timeline] : std::exchange(traces, {})) {
    const char *unit = simulated ? "instructions" : "cycles";
    auto label = [&](const char *what, const Timeline::Span &span, const std::string &text) {
      json.value(llvm::json::Object{{"ph", "M"},
                                    {"name", what},
                                    {"pid", firstProcess + span.block},
                                    {"tid", span.warp + 1},
                                    {"args", llvm::json::Object{{"name", text}}}});
    };
    const Timeline::Span *previous = nullptr;
    for (const Timeline::Span &span : timeline.spans) {
      bool isNewBlock = !previous || previous->block != span.block;
      if (isNewBlock)
        label("process_name", span,
              concat(name, ", ", sim::describeBlock(sim::coordinatesOf(span.block, grid)), ", in ",
                     unit));
      if (isNewBlock || previous->warp != span.warp)
        label("thread_name", span, concat("warp ", span.warp));
      json.value(llvm::json::Object{{"ph", "X"},
                                    {"name", decodeLabel(span.label)},
                                    {"cat", unit},
                                    {"pid", firstProcess + span.block},
                                    {"tid", span.warp + 1},
                                    {"ts", span.start},
                                    {"dur", span.length}});
      previous = &span;
    }
    firstProcess += timeline.blocks;

    std::string &notes = report.notes;
    if (timeline.spans.empty()) {
      notes += concat("note: '", name, "' ran no scope; name some, or trace its loops\n");
      continue;
    }
    notes +=
        concat("note: traced ", timeline.blocks, " of ", sim::volume(grid), " blocks of '", name,
               "'; a viewer's microseconds are ", unit, simulated ? ", not time" : "", "\n");
    if (timeline.isTruncated)
      notes += concat("note: a warp of '", name, "' is cut off after ",
                      Timeline::maxMarksPerWarp / 2, " scopes\n");
  }
  json.arrayEnd();
  json.attributeEnd();
  json.objectEnd();
  return report;
}

Recorder &recorder() {
  static Recorder instance;
  return instance;
}

} // namespace heddle::host
