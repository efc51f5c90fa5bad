// A profile as a table and as a page.
#include "host/profiler/Recorder.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/JSON.h"
#include "llvm/Support/Path.h"

#include <cmath>
#include <numeric>
#include <set>

namespace json = llvm::json;
namespace timing = heddle::sim::timing;
using heddle::sim::Counters;

namespace heddle::host {
namespace {

constexpr llvm::StringLiteral pageTemplate =
#include "host/profiler/Page.inc"
    ;

struct Column {
  const char *key;
  const char *heading;
  uint64_t Counters::*counter;
};
constexpr std::array<Column, 5> columns = {
    {{"warp_instructions", "instructions", &Counters::warpInstructions},
     {"used_sectors", "sectors used", &Counters::usedSectors},
     {"global_sectors", "fetched", &Counters::globalSectors},
     {"shared_bank_conflicts", "bank conflicts", &Counters::sharedBankConflicts},
     {"matrix_flops", "matrix flops", &Counters::matrixFlops}}};

class Sources {
public:
  explicit Sources(const SourceReader &read) : read(read) {}

  /// Empty past the end of the file. Control characters would drive a terminal, and become spaces.
  std::string text(const sim::SourceLine &place) {
    auto [entry, isNew] = files.try_emplace(place.file);
    if (isNew) {
      std::string all = read(place.file);
      llvm::StringRef rest = all;
      for (rest.consume_front("\xEF\xBB\xBF"); !rest.empty(); rest = rest.split('\n').second)
        entry->second.push_back(printable(rest.split('\n').first.rtrim()));
    }
    if (place.line == 0 || place.line > entry->second.size())
      return "";
    return entry->second[place.line - 1];
  }

  static std::string printable(llvm::StringRef text) {
    std::string clean = json::fixUTF8(text);
    std::ranges::replace_if(clean, [](unsigned char c) { return c < ' ' || c == 0x7f; }, ' ');
    return clean;
  }

private:
  const SourceReader &read;
  std::map<std::string, std::vector<std::string>> files;
};

/// What is worth a look on a line: waste that is large, both there and in the whole kernel.
std::vector<std::string> advise(const Counters &line, const Counters &total) {
  std::vector<std::string> advice;
  uint64_t wasted = line.globalSectors - std::min(line.usedSectors, line.globalSectors);
  if (wasted != 0 && 2 * wasted >= line.globalSectors && 10 * wasted >= total.globalSectors)
    advice.push_back(llvm::formatv(
        "uncoalesced: {0:F1} sectors are moved for each that is used; neighbouring lanes should "
        "touch neighbouring addresses",
        double(line.globalSectors) / double(line.usedSectors)));
  if (line.sharedBankConflicts != 0 && 20 * line.sharedBankConflicts >= total.warpInstructions)
    advice.push_back(llvm::formatv("bank conflicts: {0:N} extra passes through shared memory",
                                   line.sharedBankConflicts));
  return advice;
}

std::string shorten(llvm::StringRef text) {
  constexpr size_t width = 60;
  text = text.ltrim();
  return text.size() <= width ? text.str() : json::fixUTF8(text.take_front(width - 3)) + "...";
}

double sumOf(const timing::Activities &parts) { return std::reduce(parts.begin(), parts.end()); }

timing::Activities timeAt(const KernelProfile &kernel, const sim::SourceLine &place) {
  auto found = kernel.times.find(place);
  return found != kernel.times.end() ? found->second : timing::Activities();
}

/// Without the overhead of the launches, which belongs to no line.
timing::Activities totalTime(const KernelProfile &kernel) {
  timing::Activities total = {};
  for (const auto &[place, activities] : kernel.times)
    for (auto [sum, part] : llvm::zip(total, activities))
      sum += part;
  return total;
}

/// The lines that take most of the warps' time, and what on.
std::string tabulateTime(const KernelProfile &kernel) {
  if (kernel.estimates == 0)
    return "";
  std::string text = llvm::formatv("estimate for {0}: {1:F1} us, bound by {2}\n", kernel.gpu,
                                   kernel.microseconds, kernel.longest.boundBy);
  double total = sumOf(totalTime(kernel));
  for (const auto &[place, activities] : kernel.times) {
    const auto *most = llvm::max_element(activities);
    if (place.line != 0 && 10 * sumOf(activities) >= total)
      text += llvm::formatv("  {0}:{1} takes {2:P0} of the warps' time; most of that: {3}\n",
                            llvm::sys::path::filename(Sources::printable(place.file)), place.line,
                            sumOf(activities) / total,
                            timing::activityNames[most - activities.begin()]);
  }
  return text;
}

uint64_t launchesOf(const KernelProfile &kernel) {
  return std::max(kernel.launches, kernel.estimates);
}

std::string tabulate(const KernelProfile &kernel, Sources &sources) {
  using Row = std::array<std::string, columns.size() + 2>;
  auto rowOf = [](const Counters &counters, std::string place, std::string text) {
    Row row;
    row[columns.size()] = std::move(place);
    row.back() = std::move(text);
    for (auto [cell, column] : llvm::zip(row, columns))
      cell =
          counters.*column.counter ? llvm::formatv("{0:N}", counters.*column.counter).str() : ".";
    return row;
  };
  std::vector<Row> rows(1);
  llvm::transform(columns, rows[0].begin(), [](const Column &column) { return column.heading; });
  std::string notes;
  Counters total = kernel.total();
  for (const auto &[place, counters] : kernel.lines) {
    std::string file = Sources::printable(place.file);
    rows.push_back(rowOf(
        counters, place.line ? concat(llvm::sys::path::filename(file), ":", place.line) : "no line",
        shorten(sources.text(place))));
    for (const std::string &advice : advise(counters, total))
      notes += concat(file, ":", place.line, ": note: ", advice, "\n");
  }
  rows.push_back(rowOf(total, "total", ""));

  std::array<size_t, columns.size() + 1> widths = {};
  for (const Row &row : rows)
    for (auto [width, cell] : llvm::zip(widths, row))
      width = std::max(width, cell.size());
  std::string table =
      concat("kernel '", kernel.name, "' for ", kernel.target, ", ", launchesOf(kernel),
             launchesOf(kernel) == 1 ? " launch\n" : " launches\n");
  table += tabulateTime(kernel);
  // Launches that were only estimated have no counts.
  if (kernel.launches == 0)
    return table;
  for (const Row &row : rows) {
    std::string line;
    for (size_t i = 0; i < widths.size(); ++i) {
      std::string padding(widths[i] - row[i].size(), ' ');
      line += (i < columns.size() ? padding + row[i] : row[i] + padding) + "  ";
    }
    table += llvm::StringRef(line + row.back()).rtrim().str() + "\n";
  }
  return table + notes;
}

/// The layouts that the compiler left in the assembly, by line.
std::map<sim::SourceLine, json::Array> findTiles(const KernelProfile &kernel) {
  std::map<sim::SourceLine, json::Array> tiles;
  for (llvm::StringRef line : llvm::split(kernel.assembly, '\n')) {
    if (!line.consume_front("// heddle.tile ") && !line.consume_front("; heddle.tile "))
      continue;
    std::optional<json::Value> parsed = llvm::expectedToOptional(json::parse(line));
    const json::Object *tile = parsed ? parsed->getAsObject() : nullptr;
    if (tile && tile->getString("kernel") == kernel.name)
      tiles[{tile->getString("file").value_or("").str(),
             static_cast<uint32_t>(tile->getInteger("line").value_or(0))}]
          .push_back(std::move(*parsed));
  }
  return tiles;
}

json::Object describe(const Counters &counters) {
  json::Object object;
  for (const Column &column : columns)
    object[column.key] = counters.*column.counter;
  return object;
}

json::Object describeParts(std::span<const double> parts, std::span<const std::string_view> names) {
  json::Object object;
  for (auto [part, name] : llvm::zip(parts, names))
    if (part > 0)
      object[llvm::StringRef(name)] = part;
  return object;
}

void addTime(json::Object &object, const timing::Activities &microseconds) {
  object["estimated_us"] = sumOf(microseconds);
  object["warps_us"] = describeParts(microseconds, timing::activityNames);
}

json::Array percentages(std::span<const double> parts) {
  json::Array rounded;
  for (double part : parts)
    rounded.push_back(std::lround(100 * part));
  return rounded;
}

json::Value describeEstimate(const KernelProfile &kernel) {
  if (kernel.estimates == 0)
    return nullptr;
  const timing::Timeline &timeline = kernel.longest.timeline;
  json::Array warpgroups, names;
  for (const std::vector<timing::Activities> &row : timeline.warpgroups) {
    json::Array bins;
    for (const timing::Activities &bin : row)
      bins.push_back(percentages(bin));
    warpgroups.push_back(std::move(bins));
  }
  for (llvm::StringRef name : timing::activityNames)
    names.push_back(name);
  return json::Object{{"gpu", json::fixUTF8(kernel.gpu)},
                      {"estimated_us", kernel.microseconds},
                      {"bound_by", llvm::StringRef(kernel.longest.boundBy)},
                      {"busy", describeParts(kernel.longest.busy, timing::unitNames)},
                      {"activities", std::move(names)},
                      {"timeline", json::Object{{"bin_us", timeline.binMicroseconds},
                                                {"tensor_cores", percentages(timeline.tensorCores)},
                                                {"loads", percentages(timeline.loads)},
                                                {"warpgroups", std::move(warpgroups)}}}};
}

json::Object describe(const KernelProfile &kernel, Sources &sources) {
  constexpr uint32_t context = 2;
  std::map<sim::SourceLine, json::Array> tiles = findTiles(kernel);
  std::set<sim::SourceLine> shown;
  auto show = [&](const sim::SourceLine &place) {
    shown.insert(place);
    for (uint32_t line = std::max(place.line, context) - context;
         place.line != 0 && line <= place.line + context; ++line)
      if (!sources.text({place.file, line}).empty())
        shown.insert({place.file, line});
  };
  llvm::for_each(llvm::make_first_range(kernel.lines), show);
  llvm::for_each(llvm::make_first_range(tiles), show);

  Counters total = kernel.total();
  json::Array lines;
  for (const sim::SourceLine &place : shown) {
    Counters counters = kernel.lines.contains(place) ? kernel.lines.at(place) : Counters();
    json::Object line = describe(counters);
    addTime(line, timeAt(kernel, place));
    line["file"] = json::fixUTF8(place.file);
    line["line"] = place.line;
    line["text"] = sources.text(place);
    line["advice"] = json::Array(advise(counters, total));
    line["tiles"] = std::move(tiles[place]);
    lines.push_back(std::move(line));
  }
  json::Object totals = describe(total);
  addTime(totals, totalTime(kernel));
  return json::Object{{"name", kernel.name},
                      {"target", kernel.target},
                      {"launches", launchesOf(kernel)},
                      {"total", std::move(totals)},
                      {"estimate", describeEstimate(kernel)},
                      {"lines", std::move(lines)}};
}

} // namespace

ProfileReport reportProfile(std::span<const KernelProfile> kernels, const SourceReader &read) {
  Sources sources(read);
  std::vector<std::string> tables;
  json::Array described;
  for (const KernelProfile &kernel : kernels) {
    tables.push_back(tabulate(kernel, sources));
    described.push_back(describe(kernel, sources));
  }
  ProfileReport report{kernels.empty() ? "no kernel was launched\n" : llvm::join(tables, "\n")};
  llvm::raw_string_ostream(report.json)
      << json::Value(json::Object{{"version", 1}, {"kernels", std::move(described)}});
  // Only a "<" can end the element that holds the data.
  auto [before, after] = pageTemplate.split("{{profile}}");
  report.page = concat(before, llvm::join(llvm::split(report.json, '<'), "\\u003c"), after);
  return report;
}

} // namespace heddle::host
