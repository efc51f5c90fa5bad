#include "simulator/Grid.h"

namespace heddle::sim {

static std::string describe(const Extent &extent) {
  return concat(extent[0], "x", extent[1], "x", extent[2]);
}

static bool fits(const Extent &extent, const Extent &limit) {
  return extent[0] <= limit[0] && extent[1] <= limit[1] && extent[2] <= limit[2];
}

/// Why a driver would refuse the launch; empty if it would not.
static std::string findObjection(const Program &program, const Kernel &kernel,
                                 const runtime::Launch &launch) {
  const Limits &limits = program.limits;
  std::string block = concat("a block of ", describe(launch.block), " threads");
  if (!fits(launch.block, limits.block) || volume(launch.block) == 0 ||
      volume(launch.block) > limits.threadsPerBlock)
    return concat(block, " is not possible: ", program.target, " allows 1 to ",
                  limits.threadsPerBlock, ", within ", describe(limits.block));
  if (kernel.requiredBlock && launch.block != *kernel.requiredBlock)
    return concat(block, " was asked for, but it requires ", describe(*kernel.requiredBlock));
  if (volume(launch.block) > kernel.maxThreads)
    return concat(block, " was asked for, but it allows at most ", kernel.maxThreads);
  if (!fits(launch.grid, limits.grid))
    return concat("a grid of ", describe(launch.grid), " blocks exceeds the limit of ",
                  describe(limits.grid));
  for (size_t axis = 0; axis < launch.grid.size(); ++axis)
    if (launch.grid[axis] % kernel.cluster[axis] != 0)
      return concat("a grid of ", describe(launch.grid),
                    " blocks is not made of whole clusters of ", describe(kernel.cluster));
  uint64_t sharedBytes = uint64_t{kernel.staticSharedBytes} + launch.dynamicSharedBytes;
  if (sharedBytes > limits.sharedBytes)
    return concat("it needs ", sharedBytes, " bytes of shared memory, but ", program.target,
                  " allows ", limits.sharedBytes);
  if (launch.arguments.size() != kernel.parameters.size())
    return concat("it takes ", kernel.parameters.size(), " arguments, but was given ",
                  launch.arguments.size());
  for (size_t i = 0; i < kernel.parameters.size(); ++i)
    if (launch.arguments[i].size() != kernel.parameters[i].bytes)
      return concat("parameter ", i, " has ", kernel.parameters[i].bytes,
                    " bytes, but its argument has ", launch.arguments[i].size());
  return "";
}

Extent Grid::clusters() const {
  const Extent &each = kernel.cluster;
  return {extent[0] / each[0], extent[1] / each[1], extent[2] / each[2]};
}

Extent Grid::placeOfBlock(uint64_t cluster, unsigned rank) const {
  Extent place = coordinatesOf(rank, kernel.cluster);
  Extent outer = coordinatesOf(cluster, clusters());
  for (size_t axis = 0; axis < place.size(); ++axis)
    place[axis] += outer[axis] * kernel.cluster[axis];
  return place;
}

Grid prepareGrid(const Program &program, std::string_view name, const runtime::Launch &launch,
                 Options options) {
  auto found = program.kernels.find(name);
  if (found == program.kernels.end())
    refuseAt(program.name, {1, 1}, concat("there is no kernel named '", name, "'"));
  const Kernel &kernel = found->second;
  if (std::string objection = findObjection(program, kernel, launch); !objection.empty())
    refuseAt(program.name, kernel.position, concat("cannot launch '", name, "': ", objection));

  std::vector<std::byte> parameters;
  for (size_t i = 0; i < kernel.parameters.size(); ++i) {
    parameters.resize(kernel.parameters[i].offset);
    parameters.insert(parameters.end(), launch.arguments[i].begin(), launch.arguments[i].end());
  }
  std::vector<runtime::Region> regions = program.globalRegions;
  regions.insert(regions.end(), launch.regions.begin(), launch.regions.end());
  return {program,
          kernel,
          launch.grid,
          launch.block,
          launch.dynamicSharedBytes,
          std::move(parameters),
          RegionMap(std::move(regions)),
          std::move(options)};
}

} // namespace heddle::sim
