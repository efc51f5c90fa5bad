#include "simulator/timing/Reuse.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <set>
#include <utility>

namespace heddle::sim::timing {
namespace {

/// Addresses pass from one slice of L2 to another after this many bytes.
constexpr double sliceBytes = 512;

struct Ratio {
  double part = 0, whole = 0;
  double valueOr(double otherwise) const { return whole > 0 ? part / whole : otherwise; }
};

/// The walks that clusters have made by one operation. Two overlap if they step on the same places.
class Footprints {
public:
  explicit Footprints(const Walk &shape)
      : step(std::max<uint64_t>(std::abs(shape.stride), 1)), span(double(step * shape.length)) {}

  /// Parts of a walk: what its wave has not touched yet, and what L2 does not hold either.
  struct Novelty {
    double toWave = 1, toL2 = 1;
  };

  /// `clock` counts the bytes that were new to their wave, and `waveBytes` the last wave's.
  Novelty add(uint64_t start, uint64_t wave, double clock, double waveBytes, double l2Bytes) {
    Key key{start % step, start};
    Novelty novelty;
    auto consider = [&](const auto &entry) {
      const auto &[other, visit] = entry;
      double apart =
          other.first == key.first ? std::abs(double(other.second) - double(start)) / span : 1;
      if (visit.wave == wave)
        novelty.toWave = std::min(novelty.toWave, apart);
      // Walks of one wave go on side by side, so a whole wave passes before the next reads again.
      if (visit.wave == wave || std::max(clock - visit.clock, waveBytes) < l2Bytes)
        novelty.toL2 = std::min(novelty.toL2, apart);
    };
    auto above = visits.lower_bound(key);
    if (above != visits.end())
      consider(*above);
    if (above != visits.begin())
      consider(*std::prev(above));
    visits[key] = {wave, clock};
    return novelty;
  }

private:
  using Key = std::pair<uint64_t, uint64_t>;
  struct Visit {
    uint64_t wave;
    double clock;
  };

  uint64_t step;
  double span;
  std::map<Key, Visit> visits;
};

std::vector<Ratio> replayStarts(const Starts &starts, std::span<const Walk> typical,
                                const Crowd &crowd) {
  std::vector<Footprints> footprints(typical.begin(), typical.end());
  std::vector<Ratio> first(typical.size()), later(typical.size());
  double clock = 0, waveStart = 0, waveBytes = 0;
  for (uint64_t cluster = 0; cluster < starts.size(); ++cluster) {
    if (cluster % crowd.wave == 0)
      waveBytes = clock - std::exchange(waveStart, clock);
    for (size_t i = 0; i < typical.size(); ++i) {
      const Walk &walk = starts[cluster][i];
      Footprints::Novelty novelty;
      if (walk.exists() && typical[i].exists()) {
        novelty =
            footprints[i].add(walk.start, cluster / crowd.wave, clock, waveBytes, crowd.l2Bytes);
        Ratio &fetched = (cluster < crowd.wave ? first : later)[i];
        fetched.part += novelty.toL2;
        fetched.whole += 1;
      }
      clock += novelty.toWave * typical[i].newBytes;
    }
  }
  // A wave fetches most at its start, which may be all that was seen of the second.
  double firstShare = std::min(double(crowd.wave) / double(crowd.clusters), 1.0);
  for (size_t i = 0; i < typical.size(); ++i) {
    double atFirst = first[i].valueOr(later[i].valueOr(1)), afterwards = later[i].valueOr(atFirst);
    if (starts.size() < std::min(2 * crowd.wave, crowd.clusters))
      afterwards = std::min(afterwards, atFirst);
    if (first[i].whole + later[i].whole > 0)
      first[i] = {firstShare * atFirst + (1 - firstShare) * afterwards, 1};
  }
  return first;
}

} // namespace

std::vector<double> countPlaces(const Starts &starts, size_t walks, const Crowd &crowd,
                                uint64_t grain) {
  uint64_t running = std::min(crowd.wave, crowd.clusters);
  std::vector<double> counts;
  for (size_t i = 0; i < walks; ++i) {
    std::set<uint64_t> places;
    Ratio distinct;
    for (uint64_t cluster = 0; cluster < std::min<uint64_t>(starts.size(), running); ++cluster) {
      if (const Walk &walk = starts[cluster][i]; walk.exists()) {
        distinct.part += places.insert(walk.start / grain).second ? 1 : 0;
        distinct.whole += 1;
      }
    }
    counts.push_back(distinct.valueOr(1) * double(running));
  }
  return counts;
}

std::vector<Sharing> findSharing(std::span<const Starts> stretches, std::span<const Walk> typical,
                                 const Crowd &crowd) {
  std::vector<Ratio> seen(typical.size());
  for (const Starts &starts : stretches) {
    std::vector<Ratio> own = replayStarts(starts, typical, crowd);
    for (size_t i = 0; i < seen.size(); ++i)
      seen[i] = {seen[i].part + own[i].part, seen[i].whole + own[i].whole};
  }
  std::vector<double> places = countPlaces(stretches[0], typical.size(), crowd);
  std::vector<double> pages = countPlaces(stretches[0], typical.size(), crowd, dramPageBytes);

  // A walk that begins too late to be probed is taken to be shared as the others in its array are.
  using ArrayKey = std::pair<uint64_t, bool>;
  auto keyOf = [](const Walk &walk) { return ArrayKey(walk.array.begin, walk.stores); };
  std::map<ArrayKey, Ratio> byArray;
  for (size_t i = 0; i < typical.size(); ++i) {
    byArray[keyOf(typical[i])].part += seen[i].valueOr(0) * typical[i].newBytes;
    byArray[keyOf(typical[i])].whole += seen[i].whole > 0 ? typical[i].newBytes : 0;
  }
  std::vector<Sharing> sharing(typical.size());
  std::map<ArrayKey, double> fetchedBytes, bytesOfWave;
  for (size_t i = 0; i < typical.size(); ++i) {
    const Walk &walk = typical[i];
    sharing[i].fetched = seen[i].valueOr(byArray[keyOf(walk)].valueOr(1));
    fetchedBytes[keyOf(walk)] += sharing[i].fetched * walk.newBytes * double(crowd.clusters);
    bytesOfWave[keyOf(walk)] += places[i] * walk.newBytes;
  }

  double waves = std::max(double(crowd.clusters) / double(crowd.wave), 1.0);
  for (size_t i = 0; i < typical.size(); ++i) {
    const Walk &walk = typical[i];
    auto bytes = double(walk.array.end - walk.array.begin);
    sharing[i].ownPages = pages[i] / places[i];
    // A hash spreads the pieces, so some share a slice, and the fullest sets the pace.
    double pieces = std::max(std::min(bytes, bytesOfWave[keyOf(walk)]) / sliceBytes, 1.0);
    sharing[i].slices = std::min(pieces, 2.4 * std::sqrt(pieces));
    if (walk.newBytes == 0)
      continue;
    if (!walk.stores && std::ranges::count(crowd.cached, walk.array.begin, &AddressRange::begin)) {
      sharing[i] = {0, 0, 0, sharing[i].slices};
    } else if (bytes <= crowd.l2Bytes) {
      // It comes from DRAM once at most.
      sharing[i].fetched *= std::min(1.0, bytes / fetchedBytes[keyOf(walk)]);
      sharing[i].lateAfterwards =
          std::clamp((bytes / bytesOfWave[keyOf(walk)] - 1) / std::max(waves - 1, 1e-3),
                     sharing[i].fetched * (1 - 1 / waves), 1.0);
    }
  }
  return sharing;
}

} // namespace heddle::sim::timing
