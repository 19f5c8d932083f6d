// The threads of the contexts that were given no parallel-for. Internal.
#pragma once

#include <sched.h>

#include <array>
#include <atomic>
#include <chrono>
#include <functional>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

namespace phi::inline v1 {

/// A task goes to the same thread on every run, since its operands are likely to be in that core's
/// cache. A thread that finishes takes what others have not begun. Several callers may run at once.
/// Each works on its own tasks too, so it finishes however busy the workers are.
class ThreadPool {
 public:
  /// The process's one pool of this size. It is never destroyed, so a call may outlast main().
  static std::shared_ptr<ThreadPool> Shared(int worker_count);

  explicit ThreadPool(int worker_count);
  ~ThreadPool();
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;

  /// Its workers stayed behind in a parent process.
  bool is_inherited() const;
  void Run(int count, const std::function<void(int)>& task);

 private:
  /// One thread's share of a run: tasks `first`, `first + step` and so on.
  ///
  /// A line takes up to 0.3 us to pass between cores, and a network's steps may take a few. So a
  /// thread polls its own seats, and one line tells it all that there is to tell.
  struct alignas(64) Seat {
    void Post(const std::function<void(int)>& body, int count, int index, int seats);
    /// Runs the tasks that no thread has begun, and says whether there were any.
    bool Work();

    std::atomic<int> unclaimed = 0;
    std::atomic<int> unfinished = 0;
    int first = 0;
    int step = 0;
    std::atomic<const std::function<void(int)>*> task = nullptr;
  };

  /// One caller's run. The caller has seat 0.
  struct Job {
    std::vector<Seat> seats;
    alignas(64) std::atomic_flag is_taken;
  };

  using Time = std::chrono::steady_clock::time_point;

  static constexpr int kMaxJobs = 8;

  void Work(int worker);
  void WakeWorkers();
  void Ring();

  std::array<Job, kMaxJobs> jobs_;
  /// When a worker last went to sleep, or zero if all have been woken since.
  alignas(64) std::atomic<Time> bedtime_ = Time();
  /// They wait for it to change.
  std::atomic<int> alarm_ = 0;
  /// For WakeElsewhere.
  std::mutex masks_mutex_;
  std::vector<cpu_set_t> masks_;
  alignas(64) std::atomic<bool> is_stopping_ = false;
  int worker_count_;
  int fork_depth_;
  std::unique_ptr<std::vector<std::thread>> workers_;
};

}  // namespace phi::inline v1
