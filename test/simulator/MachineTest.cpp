// The machine without the PTX loader, and with wider warps than PTX has.
#include "simulator/Block.h"
#include "simulator/Lanewise.h"

#include <gtest/gtest.h>

namespace heddle::sim {
namespace {

TEST(Machine, RunsWarpsOfSixtyFourLanes) {
  constexpr uint32_t registerBytes = 4 * 64;
  Register thread{0};
  Register skips{registerBytes};
  std::vector<uint32_t> values;
  std::vector<LaneMask> masks;

  Function function{.name = "k", .registerBytes = 2 * registerBytes};
  function.presets.push_back(
      {.reg = thread, .compute = [](const Warp &, unsigned lane) { return lane; }});
  std::vector<Instruction> &code = function.code;
  code.push_back({lanewise([](uint32_t t) { return t % 3 == 0; }, skips, thread)});
  code.push_back({.action = [](Warp &warp, LaneMask lanes) { warp.branch(lanes, 3); },
                  .guard = skips,
                  .targets = {3}});
  code.push_back({lanewise([](uint32_t t) { return 2 * t; }, thread, thread)});
  code.push_back({[&](Warp &warp, LaneMask lanes) {
    masks.push_back(lanes);
    values.assign(warp.values(thread), warp.values(thread) + 60);
    warp.leave();
  }});
  analyzeControlFlow(function);
  Program program{
      .laneCount = 64, .limits = {64, 0, {64, 1, 1}, {1, 1, 1}}, .kernels = {{"k", {}}}};
  program.functions.push_back(std::move(function));

  std::vector<Warning> warnings;
  Grid grid = prepareGrid(program, "k", {.block = {60, 1, 1}}, {});
  Tallies tallies(grid);
  runGrid(grid, tallies, warnings);
  EXPECT_EQ(masks, std::vector{lowLanes(60)});
  EXPECT_EQ(tallies.byLine[0].warpInstructions, 4U);
  for (uint32_t lane = 0; lane < 60; ++lane)
    EXPECT_EQ(values.at(lane), lane % 3 == 0 ? lane : 2 * lane);
}

} // namespace
} // namespace heddle::sim
