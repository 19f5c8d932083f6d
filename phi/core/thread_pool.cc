#include "phi/core/thread_pool.h"

#include <pthread.h>

#include <algorithm>
#include <chrono>
#include <map>
#include <mutex>
#include <system_error>

namespace phi::inline v1 {
namespace {

// Waking a sleeping thread costs about as much as a small op, and far more in a virtual machine. So
// it polls across the gap between two ops, giving way to any thread that has work.
void AwaitChange(const std::atomic<int>& value, int old) {
  using namespace std::chrono_literals;
  const auto start = std::chrono::steady_clock::now();
  while (value.load(std::memory_order_acquire) == old) {
    const auto waited = std::chrono::steady_clock::now() - start;
    if (waited > 280us) return value.wait(old);
    if (waited > 100us) std::this_thread::yield();
#ifdef __x86_64__
    __builtin_ia32_pause();  // Leaves the core to its other hardware thread.
#elif defined(__aarch64__)
    asm volatile("isb");  // It waits for some cycles, which `yield` does not.
#endif
  }
}

// A child starts with a new one, since fork() copies neither the threads nor a lock's holder.
struct Process {
  static Process& Current() {
    static Process* process = [] {
      pthread_atfork(nullptr, nullptr, [] { process = new Process{process->fork_depth + 1}; });
      return new Process{0};
    }();
    return *process;
  }

  int fork_depth;
  std::mutex mutex = {};
  std::map<int, std::shared_ptr<ThreadPool>> shared_pools = {};
};

}  // namespace

std::shared_ptr<ThreadPool> ThreadPool::Shared(int worker_count) {
  Process& process = Process::Current();
  const std::scoped_lock lock(process.mutex);
  std::shared_ptr<ThreadPool>& pool = process.shared_pools[worker_count];
  if (!pool) pool = std::make_shared<ThreadPool>(worker_count);
  return pool;
}

ThreadPool::ThreadPool(int worker_count)
    : worker_count_(worker_count),
      fork_depth_(Process::Current().fork_depth),
      workers_(std::make_unique<std::vector<std::thread>>()) {
  for (Job& job : jobs_) job.seats = std::vector<Seat>(worker_count + 1);
  workers_->reserve(worker_count);
  try {
    for (int worker = 0; worker < worker_count; ++worker)
      workers_->emplace_back([this, worker] { Work(worker); });
  } catch (const std::system_error&) {
    // Fewer workers give the same results.
  }
}

ThreadPool::~ThreadPool() {
  if (is_inherited()) {
    // Threads of another process can be neither joined nor destroyed.
    [[maybe_unused]] const auto* abandoned = workers_.release();
    return;
  }
  is_stopping_ = true;
  ++signal_;
  signal_.notify_all();
  for (std::thread& worker : *workers_) worker.join();
}

bool ThreadPool::is_inherited() const { return fork_depth_ != Process::Current().fork_depth; }

void ThreadPool::Run(int count, const std::function<void(int)>& task) {
  auto* const job =
      std::ranges::find_if(jobs_, [](Job& each) { return !each.is_taken.test_and_set(); });
  if (job == jobs_.end()) {
    for (int index = 0; index < count; ++index) task(index);
    return;
  }
  job->Post(count, task);
  ++signal_;
  signal_.notify_all();
  job->Work(0);
  for (int left = job->unfinished; left != 0; left = job->unfinished)
    AwaitChange(job->unfinished, left);
  job->is_taken.clear();
}

void ThreadPool::Work(int worker) {
  for (int signal = signal_; !is_stopping_; signal = signal_) {
    for (int index = 0; index < kMaxJobs; ++index) {
      // A job of few tasks fills only its first seats, so each job gives those to other workers.
      const int shift = index * 3 * worker_count_ / kMaxJobs;
      if (jobs_[index].unfinished != 0) jobs_[index].Work(1 + (worker + shift) % worker_count_);
    }
    AwaitChange(signal_, signal);
  }
}

void ThreadPool::Job::Post(int count, const std::function<void(int)>& body) {
  task = &body;
  unfinished = count;
  const auto size = static_cast<int>(seats.size());
  const unsigned next = round + 1;
  for (int seat = 0; seat < std::min(size, count); ++seat)
    seats[seat].tasks.store({next, (count - 1 - seat) / size + 1}, std::memory_order_release);
  round = next;
}

void ThreadPool::Job::Work(int own_seat) {
  const unsigned current = round;
  if (seats[own_seat].tasks.load().round != current) return;
  const auto size = static_cast<int>(seats.size());
  for (int turn = 0; turn < size; ++turn) {
    const int seat = (own_seat + turn) % size;
    std::atomic<Tasks>& tasks = seats[seat].tasks;
    for (Tasks seen = tasks; seen.round == current && seen.unclaimed > 0;) {
      if (!tasks.compare_exchange_weak(seen, {current, seen.unclaimed - 1})) continue;
      (*task)(seat + (seen.unclaimed - 1) * size);
      if (--unfinished == 0) return unfinished.notify_one();
      seen = tasks;
    }
  }
}

}  // namespace phi::inline v1
