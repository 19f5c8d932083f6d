// Splitting work over a context's threads.
#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <functional>
#include <memory>

#include "phi/core/arithmetic.h"
#include "phi/core/context.h"

namespace phi::inline v1::cpu {

struct Range {
  std::int64_t begin;
  std::int64_t end;
};

/// The indices i in [0, count) for which start + i * step lies in [0, size).
inline Range Inside(std::int64_t start, std::int64_t step, std::int64_t count, std::int64_t size) {
  const std::int64_t end = start >= size ? 0 : std::min(count, CeilDiv(size - start, step));
  return {std::min(end, start >= 0 ? 0 : CeilDiv(-start, step)), end};
}

/// Part `part` of [0, count), cut into `parts` that differ in size by at most 1.
inline Range Share(std::int64_t count, std::int64_t parts, std::int64_t part) {
  const std::int64_t each = count / parts;
  const std::int64_t longer = count % parts;
  const std::int64_t begin = part * each + std::min(part, longer);
  return {begin, begin + each + (part < longer ? 1 : 0)};
}

/// Calls body(task, range) for `tasks` ranges that cover [0, count). It allocates nothing.
template <class Body>
void ParallelRanges(Context& context, int tasks, std::int64_t count, const Body& body) {
  if (tasks == 1) return body(0, Range{0, count});
  const auto task = [&](int index) { body(index, Share(count, tasks, index)); };
  context.RunTasks(tasks, std::cref(task));
}

/// Hands out [0, count). Each task starts on a range of its own, which it is likely to have in its
/// cache, and then helps the others, since processors that are shared do not run equally fast.
class ItemQueues {
 public:
  static constexpr std::int64_t kBytesPerTask = 64;

  ItemQueues(void* memory, int tasks, std::int64_t count)
      : queues_(static_cast<Queue*>(memory)), tasks_(tasks) {
    for (int task = 0; task < tasks; ++task) {
      const Range range = Share(count, tasks, task);
      std::construct_at(queues_ + task, range.begin, range.end);
    }
  }

  template <class Visit>
  void Drain(int task, const Visit& visit) const {
    for (int turn = 0; turn < tasks_; ++turn) {
      Queue& queue = queues_[(task + turn) % tasks_];
      while (queue.next.load(std::memory_order_relaxed) < queue.end) {
        if (const std::int64_t item = queue.next.fetch_add(1, std::memory_order_relaxed);
            item < queue.end)
          visit(item);
      }
    }
  }

 private:
  struct alignas(kBytesPerTask) Queue {
    Queue(std::int64_t first, std::int64_t last) : next(first), end(last) {}

    std::atomic<std::int64_t> next;
    std::int64_t end;
  };

  Queue* queues_;
  int tasks_;
};

}  // namespace phi::inline v1::cpu
