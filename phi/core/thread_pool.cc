#include "phi/core/thread_pool.h"

#include <sched.h>
#include <unistd.h>

#include <chrono>
#include <system_error>

namespace phi::inline v1 {
namespace {

// Waking a sleeping thread costs about as much as a small op, so poll across the gap between ops.
void AwaitChange(const std::atomic<int>& value, int old) {
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::microseconds(200);
  while (value.load(std::memory_order_acquire) == old) {
    if (std::chrono::steady_clock::now() > deadline) return value.wait(old);
  }
}

}  // namespace

int UsableProcessorCount() {
  cpu_set_t usable;
  return sched_getaffinity(0, sizeof(usable), &usable) == 0 ? CPU_COUNT(&usable) : 1;
}

ThreadPool::ThreadPool(int worker_count)
    : process_(getpid()), workers_(std::make_unique<std::vector<std::thread>>()) {
  workers_->reserve(worker_count);
  try {
    for (int i = 0; i < worker_count; ++i) workers_->emplace_back([this] { Work(); });
  } catch (const std::system_error&) {
    // Fewer workers give the same results.
  }
}

ThreadPool::~ThreadPool() {
  if (getpid() != process_) {
    // The workers stayed behind in the parent process, so they can be neither joined nor destroyed.
    [[maybe_unused]] const auto* abandoned = workers_.release();
    return;
  }
  unclaimed_ = kStop;
  unclaimed_.notify_all();
  for (std::thread& worker : *workers_) worker.join();
}

void ThreadPool::Run(int count, const std::function<void(int)>& task) {
  task_ = &task;
  unfinished_ = count;
  unclaimed_ = count;
  unclaimed_.notify_all();
  RunUnclaimedTasks();
  for (int left = unfinished_; left != 0; left = unfinished_) AwaitChange(unfinished_, left);
}

void ThreadPool::Work() {
  while (unclaimed_ != kStop) {
    RunUnclaimedTasks();
    AwaitChange(unclaimed_, 0);
  }
}

void ThreadPool::RunUnclaimedTasks() {
  for (int left = unclaimed_; left > 0;) {
    if (!unclaimed_.compare_exchange_weak(left, left - 1)) continue;
    (*task_)(left - 1);
    if (--unfinished_ == 0) unfinished_.notify_one();
    left = unclaimed_;
  }
}

}  // namespace phi::inline v1
