#include "simulator/timing/Dispatch.h"

#include "simulator/Grid.h"

#include <algorithm>
#include <cmath>
#include <queue>
#include <ranges>

namespace heddle::sim::timing {
namespace {

/// With this many waves, the order of the clusters no longer matters.
constexpr uint64_t maxDealtClusters = 1 << 20;

/// Takes a cluster's work from the nearest that was run, along whichever axis predicts best.
class Predictor {
public:
  Predictor(const Extent &grid, const Works &works) : grid(grid), works(works) {
    double least = INFINITY;
    for (unsigned candidate = 0; candidate <= grid.size(); ++candidate) {
      std::vector<Sample> sorted;
      for (auto [index, work] : works)
        sorted.push_back({positionOf(index, candidate), index, work});
      std::ranges::sort(sorted, {},
                        [](const Sample &s) { return std::pair(s.position, scramble(s.index)); });
      if (sorted.front().position == sorted.back().position)
        continue;
      double roughness = 0;
      for (size_t i = 1; i < sorted.size(); ++i)
        roughness += std::abs(sorted[i].work - sorted[i - 1].work);
      if (roughness < least)
        std::tie(least, axis, samples) = std::tuple(roughness, candidate, std::move(sorted));
    }
  }

  Load::Cluster predict(uint64_t index) const {
    if (auto known = works.find(index); known != works.end())
      return {index, known->second};
    uint64_t position = positionOf(index, axis);
    auto nearest = std::ranges::lower_bound(samples, position, {}, &Sample::position);
    if (nearest == samples.end() ||
        (nearest != samples.begin() &&
         position - nearest[-1].position < nearest->position - position))
      --nearest;
    auto alike = std::ranges::equal_range(samples, nearest->position, {}, &Sample::position);
    const Sample &chosen = alike[scramble(index) % std::ssize(alike)];
    return {chosen.index, chosen.work};
  }

private:
  struct Sample {
    uint64_t position, index;
    double work;
  };

  /// Samples at one position are taken in no order, or they would follow another axis.
  static uint32_t scramble(uint64_t index) { return index * 0x9e3779b97f4a7c15 >> 40; }

  /// The last axis is the order of dispatch.
  uint64_t positionOf(uint64_t index, unsigned along) const {
    return along < grid.size() ? coordinatesOf(index, grid)[along] : index;
  }

  const Extent &grid;
  const Works &works;
  unsigned axis = 0;
  std::vector<Sample> samples;
};

Load dealInTurn(uint64_t count, const Works &works, uint64_t places, uint64_t resident,
                double bunching) {
  Load load;
  auto sample = works.begin();
  auto add = [&](double copies) {
    load.clusters.push_back({sample->first, sample->second, copies});
    if (++sample == works.end())
      sample = works.begin();
  };
  uint64_t wave = places * resident, last = count < wave ? 0 : count % wave;
  for (uint64_t first = 0; first < count - last; first += places)
    add(double(std::min(places, count - first)));
  if (last == 0)
    return load;

  // Each free slot is as likely as any other to get a cluster of the last wave.
  double chance = double(last) / double(wave), mean = chance * double(resident);
  double most = std::clamp(std::round(mean + bunching * std::sqrt(mean * (1 - chance))),
                           std::ceil(mean), double(std::min(resident, last)));
  for (unsigned i = 0; i < most; ++i)
    add(double(last) / most);
  return load;
}

} // namespace

bool isEven(const Works &works) {
  auto [least, most] = std::ranges::minmax(std::views::values(works));
  return most <= 1.02 * least;
}

Load dispatch(const Extent &grid, const Works &works, uint64_t places, uint64_t resident,
              double bunching) {
  uint64_t count = volume(grid);
  if (isEven(works) || count > maxDealtClusters) {
    Load load = dealInTurn(count, works, places, resident, bunching);
    load.isEven = isEven(works);
    return load;
  }

  Predictor predictor(grid, works);
  std::vector<std::vector<Load::Cluster>> dealt(places);
  std::vector<double> totals(places);
  // The first wave is dealt in turn. After it, the least busy has room first.
  using Room = std::pair<double, uint64_t>;
  std::priority_queue<Room, std::vector<Room>, std::greater<>> rooms;
  double total = 0;
  for (uint64_t index = 0; index < count; ++index) {
    uint64_t place = index % places;
    if (index >= places * resident) {
      place = rooms.top().second;
      rooms.pop();
    }
    double work = dealt[place].emplace_back(predictor.predict(index)).work;
    totals[place] += work;
    total += work;
    if (dealt[place].size() >= resident)
      rooms.emplace(totals[place], place);
  }
  auto busiest = std::ranges::max_element(totals);
  Load load{std::move(dealt[busiest - totals.begin()]), /*isEven=*/false};
  for (Load::Cluster &cluster : load.clusters)
    cluster.copies = total / *busiest;
  return load;
}

} // namespace heddle::sim::timing
