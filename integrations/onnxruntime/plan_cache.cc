#include "integrations/onnxruntime/plan_cache.h"

namespace phi::ort {
namespace {

/// Of the plans that are kept beyond the usual few.
constexpr std::size_t kMaxExtraBytes = 64 << 20;
constexpr std::size_t kMaxRemembered = 1024;

}  // namespace

std::optional<GraphPlan> PlanCache::Find(const std::string& key) {
  const std::scoped_lock lock(mutex_);
  const auto found = std::ranges::find(entries_, key, &Entry::key);
  if (found == entries_.end()) return std::nullopt;
  entries_.splice(entries_.begin(), entries_, found);
  return found->plan;
}

void PlanCache::Insert(std::string key, const GraphPlan& plan) {
  const std::hash<std::string> hash;
  const std::scoped_lock lock(mutex_);
  if (std::erase(dropped_hashes_, hash(key)) > 0) ++capacity_;
  entries_.push_front({std::move(key), plan, plan.own_bytes()});
  std::size_t kept = 0;
  std::size_t extra_bytes = 0;
  for (const Entry& entry : entries_) {
    if (kept >= GraphOptions().cache_capacity) extra_bytes += entry.bytes;
    if (extra_bytes > kMaxExtraBytes) capacity_ = kept;
    if (kept == capacity_) break;
    ++kept;
  }
  for (; entries_.size() > kept; entries_.pop_back())
    dropped_hashes_.push_front(hash(entries_.back().key));
  dropped_hashes_.resize(std::min(dropped_hashes_.size(), kMaxRemembered));
}

}  // namespace phi::ort
