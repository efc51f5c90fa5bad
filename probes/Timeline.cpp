// From readings of the clock to spans.
#include "probes/Recording.h"
#include "simulator/Grid.h"

#include <algorithm>

namespace heddle::sim::probes {

void Recording::makeRoom(const runtime::Launch &launch, unsigned laneCount) {
  warps = std::clamp<uint64_t>(alignUp(volume(launch.block), laneCount) / laneCount, 1,
                               Timeline::maxWarps);
  blocks = std::clamp<uint64_t>(volume(launch.grid), 1, Timeline::maxWarps / warps);
  marks.resize(size_t{blocks} * warps * Timeline::maxMarksPerWarp);
}

static void addSpans(Timeline &timeline, const Recording &recording, uint32_t block,
                     bool countsInstructions) {
  int64_t overhead = countsInstructions ? recording.instructionsPerMark : 0;
  unsigned unused = countsInstructions ? 0 : 32 - recording.clockBits;
  size_t firstSpan = timeline.spans.size();
  std::optional<uint32_t> origin;
  for (uint32_t warp = 0; warp < recording.warps; ++warp) {
    const Mark *marks =
        &recording.marks[(size_t{block} * recording.warps + warp) * Timeline::maxMarksPerWarp];
    std::vector<size_t> open;
    int64_t now = 0;
    uint32_t index = 0;
    for (; index < Timeline::maxMarksPerWarp && marks[index].tag != 0; ++index) {
      auto [tag, clock] = marks[index];
      origin = origin.value_or(clock);
      now += index == 0 ? static_cast<int32_t>((clock - *origin) << unused) >> unused
                        : ((clock - marks[index - 1].clock) << unused >> unused) - overhead;
      for (size_t span : open)
        timeline.spans[span].length = now - timeline.spans[span].start;
      if (tag - firstLabelTag < recording.labels.size()) {
        open.push_back(timeline.spans.size());
        timeline.spans.push_back({recording.labels[tag - firstLabelTag], block, warp, now, 0});
      } else if (!open.empty()) {
        open.pop_back();
      }
    }
    timeline.isTruncated |= index == Timeline::maxMarksPerWarp;
  }
  std::span spans = std::span(timeline.spans).subspan(firstSpan);
  if (spans.empty())
    return;
  int64_t earliest = std::ranges::min(spans, {}, &Timeline::Span::start).start;
  for (Timeline::Span &span : spans)
    span.start -= earliest;
}

runtime::Status launchTimed(const Request &request, bool countsInstructions, Timeline &timeline) {
  return guarded([&] {
    Recording recording;
    (request.image.target.starts_with("gfx") ? recordLlvmIr : recordPtx)(request, recording);
    timeline.blocks = recording.blocks;
    timeline.marksInShared = recording.marksInShared;
    for (uint32_t block = 0; block < recording.blocks; ++block)
      addSpans(timeline, recording, block, countsInstructions);
  });
}

} // namespace heddle::sim::probes
