#pragma once

#include <algorithm>
#include <limits>
#include <map>

#include "phi/kernels/common/conv/problem.h"

namespace phi::inline v1::gpu {

/// Keeps the cheapest design of each family, so that tuning times designs that really differ.
template <class Design>
class Shortlist {
 public:
  void Consider(int family, double cost, const Design& design) {
    const auto [entry, is_new] = best_.try_emplace(family, cost, design);
    if (cost < entry->second.first) entry->second = {cost, design};
    least_ = std::min(least_, cost);
  }

  /// Whether a design that costs at least `bound` could still be offered.
  bool MayTake(int family, double bound, bool tuning) const {
    if (!tuning) return bound < least_;
    const auto entry = best_.find(family);
    return entry == best_.end() || bound < entry->second.first;
  }

  /// What `build` offers for a design and its cost, cheapest first: one, or several for tuning.
  template <class Build>
  ConvOffer Offer(bool tuning, std::string reason_for_none, const Build& build) const {
    constexpr std::size_t kMaxToTime = 16;
    std::multimap<double, Design> sorted;
    for (const auto& [family, entry] : best_) sorted.insert(entry);
    ConvOffer offer = ConvOffer::Decline(std::move(reason_for_none));
    for (const auto& [cost, design] : sorted) {
      const ConvOffer built = build(design, cost);
      if (offer.kernels.empty()) offer.estimate = built.estimate;
      offer.kernels.push_back(built.kernels.front());
      if (!tuning || offer.kernels.size() == kMaxToTime) break;
    }
    return offer;
  }

 private:
  std::map<int, std::pair<double, Design>> best_;
  double least_ = std::numeric_limits<double>::infinity();
};

}  // namespace phi::inline v1::gpu
