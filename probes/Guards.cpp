// Bounds checks and bounded loops. A trap would take the record down with the context, so a stray
// access is skipped, and a thread that has looped for too long exits.
#include "probes/Rewriter.h"
#include "simulator/Async.h"
#include "simulator/Grid.h"
#include "simulator/ptx/Target.h"

#include <algorithm>
#include <utility>

namespace heddle::sim::probes {
namespace {

using ptx::Operand;
using ptx::Statement;

/// The buffer, before the begin and end of each region. The offsets are in the code below.
struct Record {
  /// Of the first fault, counting from 1.
  uint32_t site = 0;
  /// Of an access; for a loop, whether it was the wait that ran out.
  uint32_t bytes = 0;
  uint64_t address = 0;
  Extent block = {};
  uint32_t thread = 0;
  /// On the global timer. Every loop ends then.
  uint64_t deadline = UINT64_MAX;
  uint64_t regionCount = 0;
};

constexpr std::string_view declarations = R"(
.func (.reg .b32 %ok) heddle_allows(.reg .b64 %at, .reg .b32 %bytes, .reg .b32 %alignment,
                                    .reg .b32 %site);
.func (.reg .b64 %began) heddle_loops(.reg .b64 %since, .reg .b32 %site);
)";

/// After a fault, loops get a second to end: one may depend on the access that was skipped.
constexpr std::string_view definitions = R"(
.func heddle_records(.reg .b32 %site, .reg .b32 %bytes, .reg .b64 %at) {
  .reg .b64 %record, %now; .reg .b32 %x, %y, %z, %t, %n; .reg .pred %p;
  mov.u64 %record, {{buffer}};
  atom.global.cas.b32 %x, [%record], 0, %site; setp.ne.u32 %p, %x, 0; @%p ret;
  st.global.u32 [%record+4], %bytes; st.global.u64 [%record+8], %at;
  mov.u32 %t, %tid.z; mov.u32 %n, %ntid.y; mov.u32 %x, %tid.y; mad.lo.u32 %t, %t, %n, %x;
  mov.u32 %n, %ntid.x; mov.u32 %x, %tid.x; mad.lo.u32 %t, %t, %n, %x;
  mov.u32 %x, %ctaid.x; mov.u32 %y, %ctaid.y; mov.u32 %z, %ctaid.z;
  st.global.v4.u32 [%record+16], {%x, %y, %z, %t};
  mov.u64 %now, %globaltimer; add.u64 %now, %now, 1000000000; red.global.min.u64 [%record+32], %now;
  ret;
}
.func (.reg .b32 %ok) heddle_allows(.reg .b64 %at, .reg .b32 %bytes, .reg .b32 %alignment,
                                    .reg .b32 %site) {
  .reg .b64 %next, %left, %end, %low, %high; .reg .b32 %x; .reg .pred %p, %inside;
  mov.u32 %ok, 1;
  isspacep.global %p, %at; setp.ne.and.u32 %p, %bytes, 0, %p; @!%p ret;
  cvt.u32.u64 %x, %at; rem.u32 %x, %x, %alignment; setp.ne.u32 %p, %x, 0; @%p bra stray;
  cvt.u64.u32 %end, %bytes; add.u64 %end, %end, %at; setp.lt.u64 %p, %end, %at; @%p bra stray;
  {{variables}}
  mov.u64 %next, {{buffer}}; ld.global.u64 %left, [%next+40];
again:
  setp.eq.u64 %p, %left, 0; @%p bra stray;
  ld.global.v2.u64 {%low, %high}, [%next+48];
  setp.ge.u64 %inside, %at, %low; setp.le.and.u64 %inside, %end, %high, %inside; @%inside ret;
  add.u64 %next, %next, 16; sub.u64 %left, %left, 1; bra again;
stray:
  call heddle_records, (%site, %bytes, %at); mov.u32 %ok, 0; ret;
}
.func (.reg .b64 %began) heddle_loops(.reg .b64 %since, .reg .b32 %site) {
  .reg .b64 %record, %now, %deadline, %x; .reg .b32 %waited; .reg .pred %p;
  mov.u64 %record, {{buffer}}; mov.u64 %now, %globaltimer;
  ld.volatile.global.u64 %deadline, [%record+32];
  setp.eq.u64 %p, %deadline, -1; add.u64 %x, %now, {{launch}}; @%p red.global.min.u64 [%record+32], %x;
  setp.eq.u64 %p, %since, 0; selp.u64 %began, %now, %since, %p;
  sub.u64 %x, %now, %began; setp.gt.s64 %p, %x, {{wait}}; selp.u32 %waited, 1, 0, %p;
  setp.gt.or.u64 %p, %now, %deadline, %p; @!%p ret;
  call heddle_records, (%site, %waited, %now); exit;
}
)";

constexpr std::string_view insideVariable =
    "mov.u64 %low, {{name}}; cvta.global.u64 %low, %low; add.u64 %high, %low, {{bytes}};"
    "setp.ge.u64 %inside, %at, %low; setp.le.and.u64 %inside, %end, %high, %inside; @%inside ret;";

/// It takes the place of the access's guard.
constexpr std::string_view beforeAccess = R"({
  .reg .b64 %heddle_at; .reg .b32 %heddle_bytes, %heddle_ok; .reg .pred %heddle_go;
  add.u64 %heddle_at, {{base}}, {{offset}}; {{size}}; mov.u32 %heddle_ok, 0;
  {{guard}}call (%heddle_ok), heddle_allows, (%heddle_at, %heddle_bytes, {{alignment}}, {{site}});
  setp.ne.u32 %heddle_go, %heddle_ok, 0; @%heddle_go )";

/// `%heddle_since` is when the thread began to wait, and 0 outside a wait.
constexpr std::string_view beforeLoop =
    "{{guard}}call (%heddle_since), heddle_loops, (%heddle_since, {{site}}); ";
constexpr std::string_view endWait = " mov.u64 %heddle_since, 0; ";

bool polls(const Statement &statement) {
  return statement.is("nanosleep atom") || statement.has("try_wait test_wait") ||
         (statement.opcode == "ld" && statement.has("volatile relaxed acquire cv"));
}

std::string nanoseconds(double seconds) {
  constexpr double never = 1e9;
  return concat(static_cast<int64_t>((seconds > 0 ? std::min(seconds, never) : never) * 1e9));
}

class GuardedLaunch {
public:
  GuardedLaunch(const Request &request, const Guards &guards)
      : request(request), guards(guards), words(sizeof(Record) / sizeof(uint64_t)),
        rewriter(request, sizeof(Record) + request.launch.regions.size() * sizeof(AddressRange)) {}

  void run() {
    for (const ptx::FunctionSyntax &function : rewriter.syntax.functions) {
      if (!function.hasBody || (function.isKernel && function.name != request.kernel))
        continue;
      rewriter.insert(function.body.data() + 1, concat(".reg .b64 %heddle_since;", endWait));
      boundLoops(function);
      if (guards.checksBounds)
        for (const Statement &statement : function.statements)
          guardAccess(statement);
    }
    addFunctions();

    writeAs(words.data(), Record{.regionCount = request.launch.regions.size()});
    for (const runtime::Region &region : request.launch.regions)
      words.insert(words.end(), {region.address, region.address + region.bytes});
    rewriter.run(std::as_writable_bytes(std::span(words)), request.launch.dynamicSharedBytes);
    if (auto record = readAs<Record>(words.data()); record.site != 0)
      report(record);
  }

private:
  struct Site {
    Origin origin;
    /// "load" and so on; empty for a loop.
    std::string_view access;
    uint32_t alignment = 1;
  };

  std::string addSite(Site site) {
    sites.push_back(site);
    return concat(sites.size());
  }

  const ptx::Variable *declarationOf(std::string_view name) const {
    std::string_view run = name.substr(0, name.find_last_not_of("0123456789") + 1);
    for (const ptx::Variable &variable : rewriter.syntax.variables)
      if (variable.name == (variable.runLength ? run : name))
        return &variable;
    return nullptr;
  }

  void boundLoops(const ptx::FunctionSyntax &function) {
    const std::vector<Statement> &code = function.statements;
    // A loop that holds another is no wait, whatever the inner one does.
    std::optional<size_t> lastLoop;
    for (size_t index = 0; index < code.size(); ++index) {
      const Statement &branch = code[index];
      if (branch.opcode != "bra" || branch.operands.empty())
        continue;
      const uint32_t *target =
          function.lookUp(&ptx::Scope::labels, branch.operands[0].name, branch.scope);
      if (!target || *target > index)
        continue;
      bool waits =
          std::exchange(lastLoop, index) < *target && std::any_of(&code[*target], &branch, polls);
      std::string_view text = rewriter.textOf(branch);
      rewriter.insert(text.data(), concat(waits ? "" : endWait, beforeLoop, waits ? "" : endWait),
                      {{"guard", guardOf(branch)}, {"site", addSite({branch.origin})}});
      if (waits)
        rewriter.insert(text.end(), endWait);
    }
  }

  /// Code that sets `%heddle_bytes` to what a copy reads, which an operand after its size may cut.
  std::string sizeOfCopy(const Statement &copy) const {
    size_t count = copy.operands.size() - (copy.has("L2::cache_hint") ? 1 : 0);
    const Operand &size = copy.operands.at(copy.has("bulk") ? 2 : count - 1);
    const ptx::Variable *declared = size.isLiteral() ? nullptr : declarationOf(size.name);
    if (declared && declared->type.kind == ptx::Type::Predicate) {
      uint64_t whole = copy.operands.at(2).value;
      return concat("selp.u32 %heddle_bytes, ", size.negated ? whole : 0, ", ",
                    size.negated ? 0 : whole, ", ", size.name);
    }
    return concat("mov.u32 %heddle_bytes, ", size.isLiteral() ? concat(size.value) : size.name);
  }

  void guardAccess(const Statement &statement) {
    std::string_view opcode = statement.opcode;
    Site site{statement.origin, opcode == "st" ? "store" : opcode[0] == 'l' ? "load" : "atomic"};
    auto address = std::ranges::find(statement.operands, Operand::Memory, &Operand::kind);
    std::string size;
    if (opcode == "cp" && statement.has("global") && !statement.has("tensor prefetch")) {
      bool stores = statement.has("bulk_group");
      site.access = stores ? "store" : "load";
      site.alignment = statement.has("bulk") ? chunkBytes : statement.operands.at(2).value;
      address = statement.operands.begin() + (stores ? 0 : 1);
      size = sizeOfCopy(statement);
    } else if (ptx::isAmong(opcode, "ld ldu st atom red") &&
               !statement.has("shared shared::cta shared::cluster local const param param::entry "
                              "param::func")) {
      for (std::string_view word : statement.modifiers) {
        if (std::optional<ptx::Type> type = ptx::findType(word))
          site.alignment *= type->bytes();
        else if (ptx::isAmong(word, "v2 v4 v8"))
          site.alignment *= word[1] - '0';
      }
      size = concat("mov.u32 %heddle_bytes, ", site.alignment);
    }
    if (size.empty() || address == statement.operands.end() || address->items.empty())
      return;
    const Operand &base = address->items[0];
    // A variable's name with a constant offset is the assembler's to check.
    if (const ptx::Variable *declared = declarationOf(base.name); declared && declared->space)
      return;
    std::string_view text = rewriter.textOf(statement);
    rewriter.replace(text.data(), opcode.data() - text.data(), beforeAccess,
                     {{"base", std::string(base.isLiteral() ? "0" : base.name)},
                      {"offset", hex(base.value)},
                      {"size", size},
                      {"guard", guardOf(statement)},
                      {"alignment", concat(site.alignment)},
                      {"site", addSite(site)}});
    rewriter.insert(text.end(), "}");
  }

  void addFunctions() {
    // They follow the last function, and so every variable that code can name.
    const char *last = rewriter.syntax.headerEnd;
    for (const ptx::FunctionSyntax &function : rewriter.syntax.functions)
      if (function.hasBody)
        last = std::max(last, function.body.end());
    std::string variables;
    for (const ptx::Variable &variable : rewriter.syntax.variables)
      if (variable.space == Space::Global && variable.name.data() < last &&
          rewriter.syntax.globals.variables.contains(variable.name))
        variables += fill(insideVariable, {{"name", std::string(variable.name)},
                                           {"bytes", concat(variable.bytes())}});
    rewriter.insert(rewriter.syntax.headerEnd, declarations);
    rewriter.insert(last, definitions,
                    {{"variables", variables},
                     {"wait", nanoseconds(guards.waitSeconds)},
                     {"launch", nanoseconds(guards.launchSeconds)}});
  }

  [[noreturn]] void report(const Record &record) const {
    const Site &site = sites.at(record.site - 1);
    std::string problem = record.bytes != 0 ? "hang: this wait has gone on for too long"
                                            : "timeout: the launch has run out of time";
    if (!site.access.empty()) {
      RegionMap regions({request.launch.regions.begin(), request.launch.regions.end()});
      problem =
          concat(record.address % site.alignment != 0 ? "misaligned" : "out-of-bounds", " global ",
                 site.access, " of ", record.bytes, " bytes at ", regions.describe(record.address));
    }
    Program program{.name = std::string(request.image.name),
                    .sourceFiles = rewriter.syntax.sourceFiles};
    program.fail(site.origin,
                 concat(problem, " (kernel '", request.kernel, "', ", describeBlock(record.block),
                        ", warp ", record.thread / ptx::warpSize, ", lane ",
                        record.thread % ptx::warpSize, ")"));
  }

  const Request &request;
  const Guards &guards;
  std::vector<uint64_t> words;
  Rewriter rewriter;
  std::vector<Site> sites;
};

} // namespace

runtime::Status launchGuarded(const Request &request, const Guards &guards) {
  return guarded([&] { GuardedLaunch(request, guards).run(); });
}

} // namespace heddle::sim::probes
