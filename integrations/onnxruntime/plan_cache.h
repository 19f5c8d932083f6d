// The plans of a group of nodes, by the shapes that they were made for.
#pragma once

#include <deque>
#include <list>
#include <mutex>
#include <optional>

#include "phi/phi.h"

namespace phi::ort {

/// Keeps the most recently used. Planning can take as long as a small run, so it makes room for one
/// more whenever a shape comes back too late, as the lengths of sentences do. Safe to share between
/// threads.
class PlanCache {
 public:
  std::optional<GraphPlan> Find(const std::string& key);
  void Insert(std::string key, const GraphPlan& plan);

 private:
  struct Entry {
    std::string key;
    GraphPlan plan;
    std::size_t bytes;
  };

  std::mutex mutex_;
  std::size_t capacity_ = GraphOptions().cache_capacity;
  /// Both have the latest first.
  std::list<Entry> entries_;
  std::deque<std::size_t> dropped_hashes_;
};

}  // namespace phi::ort
