// The threads of the contexts that were given no parallel-for. Internal.
#pragma once

#include <array>
#include <atomic>
#include <functional>
#include <memory>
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
  /// Seat s of n has tasks s, s + n, and so on. The round keeps a slow thread from claiming its
  /// neighbours' tasks of the next run.
  struct alignas(8) Tasks {
    unsigned round;
    int unclaimed;
  };
  struct alignas(64) Seat {
    std::atomic<Tasks> tasks = Tasks{};
  };

  /// One caller's run. The caller has seat 0.
  struct Job {
    void Post(int count, const std::function<void(int)>& body);
    void Work(int own_seat);

    std::atomic_flag is_taken;
    std::vector<Seat> seats;
    const std::function<void(int)>* task = nullptr;
    std::atomic<unsigned> round = 0;
    alignas(64) std::atomic<int> unfinished = 0;
  };

  static constexpr int kMaxJobs = 8;

  void Work(int worker);

  std::array<Job, kMaxJobs> jobs_;
  /// Changes whenever there is news for the workers.
  alignas(64) std::atomic<int> signal_ = 0;
  std::atomic<bool> is_stopping_ = false;
  int worker_count_;
  int fork_depth_;
  std::unique_ptr<std::vector<std::thread>> workers_;
};

}  // namespace phi::inline v1
