// A context's bounded cache of plans, which are opaque to the core. Internal.
#pragma once

#include <cstdint>
#include <list>
#include <memory>
#include <span>
#include <unordered_map>
#include <vector>

namespace phi::inline v1 {

/// Evicts the plan that was used least recently. A hit allocates nothing.
class PlanCache {
 public:
  using Key = std::span<const std::uint64_t>;

  explicit PlanCache(std::size_t capacity) : capacity_(capacity) {}

  /// Null on a miss. Valid until the next Insert.
  const void* Find(Key key);
  void Insert(Key key, std::shared_ptr<const void> plan);
  std::size_t size() const { return entries_.size(); }

  /// Space in which to build a key of up to `words` words.
  std::uint64_t* KeyBuffer(std::size_t words) {
    if (key_buffer_.size() < words) key_buffer_.resize(words);
    return key_buffer_.data();
  }

 private:
  struct Entry {
    std::vector<std::uint64_t> key;
    std::shared_ptr<const void> plan;
  };
  struct KeyHash {
    std::size_t operator()(Key key) const;
  };
  struct KeyEqual {
    bool operator()(Key a, Key b) const;
  };

  std::size_t capacity_;
  std::list<Entry> entries_;  // Most recently used first.
  std::unordered_map<Key, std::list<Entry>::iterator, KeyHash, KeyEqual> index_;
  std::vector<std::uint64_t> key_buffer_;
};

}  // namespace phi::inline v1
