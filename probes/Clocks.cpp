// Turns the marks in PTX into reads of the clock. Each warp keeps its first marks in shared
// memory that no other block could have used, and writes the rest straight to the buffer.
#include "probes/Recording.h"
#include "probes/Rewriter.h"
#include "simulator/Grid.h"
#include "simulator/ptx/Target.h"

#include <algorithm>

namespace heddle::sim::probes {
namespace {

/// A warp has `slots` for marks, of which the first `kept` are in shared memory until it exits.
/// An untimed warp has none. Lanes all write the same, so any may be idle.
constexpr std::string_view prologue = R"(
  .reg .b32 %heddle_count, %heddle_kept, %heddle_slots, %heddle_shared; .reg .b64 %heddle_global;
  { .reg .b32 %warp, %x, %n; .reg .b64 %block, %wide; .reg .pred %timed;
  mov.u32 %warp, %tid.z; mov.u32 %n, %ntid.y; mov.u32 %x, %tid.y; mad.lo.u32 %warp, %warp, %n, %x;
  mov.u32 %n, %ntid.x; mov.u32 %x, %tid.x; mad.lo.u32 %warp, %warp, %n, %x; shr.u32 %warp, %warp, 5;
  mov.u32 %x, %ctaid.z; mov.u32 %n, %ctaid.y; mad.lo.u32 %x, %x, {{rows}}, %n;
  mov.u32 %n, %ctaid.x; cvt.u64.u32 %wide, %n; mad.wide.u32 %block, %x, {{columns}}, %wide;
  setp.lt.u64 %timed, %block, {{blocks}}; mov.u32 %heddle_count, 0;
  selp.u32 %heddle_kept, {{kept}}, 0, %timed; selp.u32 %heddle_slots, {{slots}}, 0, %timed;
  mov.u32 %x, heddle_marks; add.u32 %x, %x, {{offset}}; mad.lo.u32 %heddle_shared, %warp, {{kept}} * 8, %x;
  cvt.u32.u64 %x, %block; mad.lo.u32 %x, %x, {{warps}}, %warp;
  mad.wide.u32 %heddle_global, %x, {{slots}} * 8, {{buffer}}; })";

constexpr std::string_view readClock = R"({
  .reg .b32 %now, %smem; .reg .b64 %gmem; .reg .pred %inSmem, %inGmem; mov.u32 %now, %clock;
  setp.lt.u32 %inSmem, %heddle_count, %heddle_kept; setp.ge.u32 %inGmem, %heddle_count, %heddle_kept;
  setp.lt.and.u32 %inGmem, %heddle_count, %heddle_slots, %inGmem;
  mad.lo.u32 %smem, %heddle_count, 8, %heddle_shared; @%inSmem st.shared.v2.u32 [%smem], { {{tag}}, %now};
  mad.wide.u32 %gmem, %heddle_count, 8, %heddle_global; @%inGmem st.global.v2.u32 [%gmem], { {{tag}}, %now};
  add.u32 %heddle_count, %heddle_count, 1; } )";
constexpr int64_t instructionsPerMark = 9;

constexpr std::string_view epilogue = R"({
  .reg .b32 %heddle_left, %smem, %tag, %now; .reg .b64 %gmem; .reg .pred %isDone;
  mov.u32 %heddle_left, 0; {{guard}}min.u32 %heddle_left, %heddle_count, %heddle_kept;
again:
  setp.eq.u32 %isDone, %heddle_left, 0; @%isDone bra done; sub.u32 %heddle_left, %heddle_left, 1;
  mad.lo.u32 %smem, %heddle_left, 8, %heddle_shared; ld.shared.v2.u32 {%tag, %now}, [%smem];
  mad.wide.u32 %gmem, %heddle_left, 8, %heddle_global; st.global.v2.u32 [%gmem], {%tag, %now};
  bra again;
done: } )";

/// What a block can add without lowering the number of blocks that a multiprocessor holds.
uint32_t spareSharedBytes(const ptx::ModuleSyntax &syntax, uint32_t used, uint32_t threads) {
  constexpr uint32_t maxResidentThreads = 2048;
  std::optional<ptx::Target> target = ptx::findTarget(syntax.target);
  auto isStatic = [](const ptx::Variable &variable) {
    return variable.space == Space::Shared && !variable.isExtern;
  };
  if (!target || used > target->limits.sharedBytes ||
      std::ranges::any_of(syntax.variables, isStatic))
    return 0;
  uint32_t all = target->limits.sharedBytes + sharedBase;
  uint32_t resident = std::clamp(maxResidentThreads / threads, 1U, all / (used + sharedBase));
  // It is given out in units of 128 bytes.
  return std::max(all / resident / 128 * 128, used + sharedBase) - used - sharedBase;
}

/// Returns the labels.
std::vector<std::string_view> addProbes(Rewriter &rewriter, const ptx::FunctionSyntax &kernel) {
  std::vector<std::string_view> labels;
  std::string_view body = kernel.body;
  for (size_t at = 0; (at = body.find("// heddle.", at + 1)) != std::string_view::npos;) {
    std::string_view line = body.substr(at, body.find_first_of("\r\n", at) - at);
    if (line.starts_with(beginMark)) {
      rewriter.insert(line.data(), readClock, {{"tag", concat(firstLabelTag + labels.size())}});
      labels.push_back(line.substr(beginMark.size()));
    } else if (line.starts_with(endMark)) {
      rewriter.insert(line.data(), readClock, {{"tag", concat(endTag)}});
    }
  }
  for (const ptx::Statement &statement : kernel.statements)
    if (statement.is("ret exit"))
      rewriter.insert(rewriter.textOf(statement).data(), epilogue, {{"guard", guardOf(statement)}});
  rewriter.insert(&body.back(), epilogue, {{"guard", ""}});
  return labels;
}

} // namespace

void recordPtx(const Request &request, Recording &recording) {
  const runtime::Launch &launch = request.launch;
  recording.makeRoom(launch, ptx::warpSize);
  recording.instructionsPerMark = instructionsPerMark;
  uint32_t warps = recording.warps;
  Rewriter rewriter(request, recording.bytes().size());
  const ptx::ModuleSyntax &syntax = rewriter.syntax;
  const ptx::FunctionSyntax &kernel = syntax.functions[syntax.functionIndices.at(request.kernel)];

  uint32_t offset = alignUp(launch.dynamicSharedBytes, sizeof(Mark));
  recording.marksInShared = std::min<uint32_t>(
      spareSharedBytes(syntax, offset, warps * ptx::warpSize) / warps / sizeof(Mark),
      Timeline::maxMarksPerWarp);
  // Every external array starts where dynamic shared memory does.
  rewriter.insert(syntax.headerEnd, " .extern .shared .align 8 .b8 heddle_marks[];");
  rewriter.insert(kernel.body.data() + 1, prologue,
                  {{"columns", concat(launch.grid[0])},
                   {"rows", concat(launch.grid[1])},
                   {"blocks", concat(recording.blocks)},
                   {"warps", concat(warps)},
                   {"kept", concat(recording.marksInShared)},
                   {"slots", concat(Timeline::maxMarksPerWarp)},
                   {"offset", concat(offset)}});
  recording.labels = addProbes(rewriter, kernel);
  rewriter.run(recording.bytes(), offset + recording.marksInShared * warps * sizeof(Mark));
}

} // namespace heddle::sim::probes
