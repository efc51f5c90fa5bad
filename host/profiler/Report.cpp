// A profile as a table and as a page.
#include "host/profiler/Recorder.h"

#include "simulator/Error.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/JSON.h"
#include "llvm/Support/Path.h"

#include <set>

namespace json = llvm::json;
using heddle::sim::concat;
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
  if (20 * line.sharedBankConflicts >= total.warpInstructions)
    advice.push_back(llvm::formatv("bank conflicts: {0:N} extra passes through shared memory",
                                   line.sharedBankConflicts));
  return advice;
}

std::string shorten(llvm::StringRef text) {
  constexpr size_t width = 60;
  text = text.ltrim();
  return text.size() <= width ? text.str() : json::fixUTF8(text.take_front(width - 3)) + "...";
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
  std::string table = concat("kernel '", kernel.name, "' for ", kernel.target, ", ",
                             kernel.launches, kernel.launches == 1 ? " launch\n" : " launches\n");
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
    line["file"] = json::fixUTF8(place.file);
    line["line"] = place.line;
    line["text"] = sources.text(place);
    line["advice"] = json::Array(advise(counters, total));
    line["tiles"] = std::move(tiles[place]);
    lines.push_back(std::move(line));
  }
  return json::Object{{"name", kernel.name},
                      {"target", kernel.target},
                      {"launches", kernel.launches},
                      {"total", describe(total)},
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
