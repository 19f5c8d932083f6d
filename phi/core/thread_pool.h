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

/// A task goes to the same thread on every run, since its operands are likely to be in that core's
/// cache. A thread that finishes takes what others have not begun. The caller works too, so a call
/// finishes even if no worker wakes, as in a child process after fork().
class ThreadPool {
 public:
  explicit ThreadPool(int worker_count);
  ~ThreadPool();
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;

  void Run(int count, const std::function<void(int)>& task);

 private:
  /// Seat s of n has tasks s, s + n, and so on. The round keeps a slow thread from claiming its
  /// neighbours' tasks of the next run.
  struct alignas(8) Tasks {
    int round;
    int unclaimed;
  };
  struct alignas(64) Seat {
    std::atomic<Tasks> tasks = Tasks{};
  };

  static constexpr int kStop = -1;

  void Work(int seat);
  void RunRound(int own_seat, int round);

  std::vector<Seat> seats_;
  const std::function<void(int)>* task_ = nullptr;
  alignas(64) std::atomic<int> round_ = 0;
  alignas(64) std::atomic<int> unfinished_ = 0;
  pid_t process_;
  std::unique_ptr<std::vector<std::thread>> workers_;
};

}  // namespace phi::inline v1
