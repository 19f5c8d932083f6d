#pragma once

#include <algorithm>
#include <map>
#include <vector>

namespace phi::inline v1::gpu {

/// Keeps the cheapest design of each family, so that tuning times designs that really differ.
template <class Design>
class Shortlist {
 public:
  void Consider(int family, double cost, const Design& design) {
    const auto [entry, is_new] = best_.try_emplace(family, cost, design);
    if (cost < entry->second.first) entry->second = {cost, design};
  }

  /// Cheapest first: one, or several for tuning.
  std::vector<Design> Take(bool tuning) const {
    constexpr std::size_t kMostToTime = 16;
    std::multimap<double, Design> sorted;
    for (const auto& [family, entry] : best_) sorted.insert(entry);
    std::vector<Design> designs;
    for (const auto& [cost, design] : sorted) {
      if (designs.size() < (tuning ? kMostToTime : 1)) designs.push_back(design);
    }
    return designs;
  }

 private:
  std::map<int, std::pair<double, Design>> best_;
};

}  // namespace phi::inline v1::gpu
