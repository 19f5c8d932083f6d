// Cutting a product's result into blocks, and sharing them between tasks.
#pragma once

#include "phi/kernels/cpu/parallel.h"
#include "phi/kernels/funcs/contraction.h"

namespace phi::inline v1::cpu {

int TasksFor(const Contraction& problem, int threads);

struct BlockSize {
  std::int64_t rows;
  std::int64_t columns;
};

/// The largest blocks of whole `unit`s, up to `most`, that keep `tasks` about equally busy on
/// `batch` results of size `whole`.
BlockSize BlockFor(std::int64_t batch, BlockSize whole, BlockSize unit, BlockSize most, int tasks);

/// A workspace that starts with the tasks' queues, and then has each task's scratch.
class TaskScratch {
 public:
  TaskScratch() = default;
  TaskScratch(int tasks, const WorkspaceLayout& each)
      : tasks_(tasks),
        queue_bytes_(RoundUp(tasks * ItemQueues::kBytesPerTask, WorkspaceLayout::kAlignment)),
        task_bytes_(static_cast<std::int64_t>(each.size())) {}

  std::int64_t bytes() const { return queue_bytes_ + tasks_ * task_bytes_; }

  /// Calls body(item, scratch) for each of [0, items).
  template <class Body>
  void ForEach(Context& context, void* workspace, std::int64_t items, const Body& body) const {
    const ItemQueues queues(workspace, tasks_, items);
    ParallelRanges(context, tasks_, tasks_, [&](int task, Range /*own*/) {
      std::byte* scratch = Advance(workspace, queue_bytes_ + task * task_bytes_);
      queues.Drain(task, [&](std::int64_t item) { body(item, scratch); });
    });
  }

 private:
  int tasks_ = 1;
  std::int64_t queue_bytes_ = 0;
  std::int64_t task_bytes_ = 0;
};

template <class T>
T* BufferAt(void* memory, std::int64_t offset) {
  return reinterpret_cast<T*>(Advance(memory, offset));
}

/// Memory for a packed operand, which starts on a cache line.
std::shared_ptr<void> AllocateLines(Context& context, std::int64_t bytes);

}  // namespace phi::inline v1::cpu
