#include "phi/core/thread_pool.h"

#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <limits>
#include <system_error>

namespace phi::inline v1 {
namespace {

// Waking a sleeping thread costs about as much as a small op, and far more in a virtual machine. So
// it polls across the gap between ops, and then for as long as the slowest task is likely to lag,
// but giving way to any thread that has work.
void AwaitChange(const std::atomic<int>& value, int old) {
  using namespace std::chrono_literals;
  const auto start = std::chrono::steady_clock::now();
  while (value.load(std::memory_order_acquire) == old) {
    const auto waited = std::chrono::steady_clock::now() - start;
    if (waited > 3ms) return value.wait(old);
    if (waited > 100us) std::this_thread::yield();
#ifdef __x86_64__
    __builtin_ia32_pause();  // Leaves the core to its other hardware thread.
#endif
  }
}

}  // namespace

int UsableProcessorCount() {
  cpu_set_t usable;
  return sched_getaffinity(0, sizeof(usable), &usable) == 0 ? CPU_COUNT(&usable) : 1;
}

ThreadPool::ThreadPool(int worker_count)
    : seats_(worker_count + 1),
      process_(getpid()),
      workers_(std::make_unique<std::vector<std::thread>>()) {
  workers_->reserve(worker_count);
  try {
    for (int seat = 1; seat <= worker_count; ++seat)
      workers_->emplace_back([this, seat] { Work(seat); });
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
  round_ = kStop;
  round_.notify_all();
  for (std::thread& worker : *workers_) worker.join();
}

void ThreadPool::Run(int count, const std::function<void(int)>& task) {
  task_ = &task;
  unfinished_ = count;
  const int round = round_ % std::numeric_limits<int>::max() + 1;
  const auto seats = static_cast<int>(seats_.size());
  for (int seat = 0; seat < std::min(seats, count); ++seat)
    seats_[seat].tasks.store({round, (count - 1 - seat) / seats + 1}, std::memory_order_release);
  round_ = round;
  round_.notify_all();
  RunRound(0, round);
  for (int left = unfinished_; left != 0; left = unfinished_) AwaitChange(unfinished_, left);
}

void ThreadPool::Work(int seat) {
  for (int round = round_; round != kStop; round = round_) {
    if (seats_[seat].tasks.load().round == round) RunRound(seat, round);
    AwaitChange(round_, round);
  }
}

void ThreadPool::RunRound(int own_seat, int round) {
  const auto seats = static_cast<int>(seats_.size());
  for (int turn = 0; turn < seats; ++turn) {
    const int seat = (own_seat + turn) % seats;
    std::atomic<Tasks>& tasks = seats_[seat].tasks;
    for (Tasks seen = tasks; seen.round == round && seen.unclaimed > 0;) {
      if (!tasks.compare_exchange_weak(seen, {round, seen.unclaimed - 1})) continue;
      (*task_)(seat + (seen.unclaimed - 1) * seats);
      if (--unfinished_ == 0) return unfinished_.notify_one();
      seen = tasks;
    }
  }
}

}  // namespace phi::inline v1
