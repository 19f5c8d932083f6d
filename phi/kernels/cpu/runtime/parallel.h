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
/// cache, and then helps the others, since processors that are shared do not run equally fast. It
/// helps from the far end, because neighbouring items often share operands.
class ItemQueues {
 public:
  static constexpr std::int64_t kBytesPerTask = 64;

  ItemQueues(void* memory, int tasks, std::int64_t count)
      : queues_(static_cast<Queue*>(memory)), tasks_(tasks) {
    for (int task = 0; task < tasks; ++task)
      std::construct_at(queues_ + task, Share(count, tasks, task));
  }

  /// Each task calls it once.
  template <class Visit>
  void Drain(int task, const Visit& visit) const {
    for (int turn = 0; turn < tasks_; ++turn) {
      Queue& queue = queues_[(task + turn) % tasks_];
      while (queue.Claim())
        visit(turn == 0 ? queue.begin++ : queue.end.fetch_sub(1, std::memory_order_relaxed) - 1);
    }
  }

 private:
  struct alignas(kBytesPerTask) Queue {
    explicit Queue(Range range)
        : unclaimed(range.end - range.begin), begin(range.begin), end(range.end) {}

    bool Claim() {
      return unclaimed.load(std::memory_order_relaxed) > 0 &&
             unclaimed.fetch_sub(1, std::memory_order_relaxed) > 0;
    }

    std::atomic<std::int64_t> unclaimed;
    std::int64_t begin;
    std::atomic<std::int64_t> end;
  };

  Queue* queues_;
  int tasks_;
};

template <class T>
T* BufferAt(void* memory, std::int64_t offset) {
  return reinterpret_cast<T*>(Advance(memory, offset));
}

/// A workspace that starts with the tasks' queues, and then has each task's scratch.
class TaskScratch {
 public:
  TaskScratch() = default;
  TaskScratch(int tasks, const WorkspaceLayout& each)
      : tasks_(tasks),
        queue_bytes_(RoundUp(tasks * ItemQueues::kBytesPerTask, WorkspaceLayout::kAlignment)),
        task_bytes_(static_cast<std::int64_t>(each.size())) {}

  std::int64_t bytes() const { return queue_bytes_ + tasks_ * task_bytes_; }

  std::byte* Of(void* workspace, int task) const {
    return Advance(workspace, queue_bytes_ + task * task_bytes_);
  }

  /// Calls body(item, scratch) for each of [0, items).
  template <class Body>
  void ForEach(Context& context, void* workspace, std::int64_t items, const Body& body) const {
    // Claiming an item costs more than a tiny one does.
    const std::int64_t grain = std::max<std::int64_t>(items / (256 * tasks_), 1);
    const ItemQueues queues(workspace, tasks_, CeilDiv(items, grain));
    ParallelRanges(context, tasks_, tasks_, [&](int task, Range /*own*/) {
      queues.Drain(task, [&](std::int64_t claim) {
        for (std::int64_t item = claim * grain; item < std::min((claim + 1) * grain, items); ++item)
          body(item, Of(workspace, task));
      });
    });
  }

 private:
  int tasks_ = 1;
  std::int64_t queue_bytes_ = 0;
  std::int64_t task_bytes_ = 0;
};

}  // namespace phi::inline v1::cpu
