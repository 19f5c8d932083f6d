#include "phi/core/plan_cache.h"

#include <algorithm>
#include <bit>

namespace phi::inline v1 {

std::size_t PlanCache::KeyHash::operator()(Key key) const {
  // The multiplications do not depend on one another, so a word costs about two cycles.
  constexpr std::uint64_t kGoldenRatio = 0x9e3779b97f4a7c15;
  std::uint64_t hash = 0;
  for (const std::uint64_t word : key) hash = std::rotl(hash, 7) + word * kGoldenRatio;
  return hash;
}

bool PlanCache::KeyEqual::operator()(Key a, Key b) const {
  return std::equal(a.begin(), a.end(), b.begin(), b.end());
}

const void* PlanCache::Find(Key key) {
  const auto found = index_.find(key);
  if (found == index_.end()) return nullptr;
  entries_.splice(entries_.begin(), entries_, found->second);
  return found->second->plan.get();
}

void PlanCache::Insert(Key key, std::shared_ptr<const void> plan) {
  // Built aside, so that a failed allocation leaves the list and the index in step.
  std::list<Entry> fresh;
  fresh.push_back({{key.begin(), key.end()}, std::move(plan)});
  if (!index_.emplace(fresh.front().key, fresh.begin()).second) return;
  entries_.splice(entries_.begin(), fresh);
  if (entries_.size() > capacity_) {
    index_.erase(entries_.back().key);
    entries_.pop_back();
  }
}

}  // namespace phi::inline v1
