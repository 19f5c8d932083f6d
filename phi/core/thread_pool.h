// The threads of a context that was given no parallel-for. Internal.
#pragma once

#include <sys/types.h>

#include <atomic>
#include <functional>
#include <memory>
#include <thread>
#include <vector>

namespace phi::inline v1 {

int UsableProcessorCount();

/// The caller works too, and waits for tasks rather than for workers. So a call finishes even if no
/// worker wakes, as in a child process after fork().
class ThreadPool {
 public:
  explicit ThreadPool(int worker_count);
  ~ThreadPool();
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;

  void Run(int count, const std::function<void(int)>& task);

 private:
  static constexpr int kStop = -1;

  void Work();
  void RunUnclaimedTasks();

  const std::function<void(int)>* task_ = nullptr;
  alignas(64) std::atomic<int> unclaimed_ = 0;
  alignas(64) std::atomic<int> unfinished_ = 0;
  pid_t process_;
  std::unique_ptr<std::vector<std::thread>> workers_;
};

}  // namespace phi::inline v1
