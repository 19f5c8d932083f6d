#include "phi/core/thread_pool.h"

#include <pthread.h>

#include <algorithm>
#include <bit>
#include <chrono>
#include <map>
#include <mutex>
#include <span>
#include <system_error>

#include "phi/core/processors.h"

namespace phi::inline v1 {
namespace {

using namespace std::chrono_literals;

// Waking a sleeping thread costs about as much as a small op, and far more in a virtual machine. So
// a thread polls across the gap between two ops, giving way to any other that has work.
constexpr auto kPatience = 280us;
// The same, while other threads finish the op, since the next may follow at once.
constexpr auto kPatienceInRun = 5ms;
constexpr auto kTimeToYield = 100us;
// A worker that has been idle for so long takes tasks that their own threads have not begun.
constexpr auto kTimeToHelp = 10us;

template <class Condition>
bool Poll(std::chrono::microseconds limit, const Condition& holds) {
  if (holds()) return true;
  for (const auto start = std::chrono::steady_clock::now(); !holds();) {
    const auto waited = std::chrono::steady_clock::now() - start;
    if (waited > limit) return false;
    if (waited > kTimeToYield) std::this_thread::yield();
#ifdef __x86_64__
    __builtin_ia32_pause();  // Leaves the core to its other hardware thread.
#elif defined(__aarch64__)
    asm volatile("isb");  // It waits for some cycles, which `yield` does not.
#endif
  }
  return true;
}

// A task finds its arguments through references into its callers' frames, which lie just above it.
// Fetched together, those lines cross from the caller's core in the time of one.
void PrefetchFrames(const void* task) {
  constexpr int kLineBytes = 64;
  constexpr int kLines = 12;
  const auto start = reinterpret_cast<std::uintptr_t>(task);
  for (int line = 0; line < kLines; ++line)
    __builtin_prefetch(std::bit_cast<const void*>(start + (line - 1) * kLineBytes));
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
    : masks_(worker_count),
      worker_count_(worker_count),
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
  // Not WakeWorkers, since setting the mask of a thread that has ended would set the caller's.
  Ring();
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
  const int size = worker_count_ + 1;
  const auto seats = std::span(job->seats).first(std::clamp(count, 0, size));
  for (int seat = 0; seat < std::ssize(seats); ++seat) seats[seat].Post(task, count, seat, size);
  WakeWorkers();
  for (Seat& seat : seats) seat.Work();
  for (const Seat& seat : seats) {
    if (Poll(kPatienceInRun, [&] { return seat.unfinished == 0; })) continue;
    for (int left = seat.unfinished; left != 0; left = seat.unfinished) seat.unfinished.wait(left);
  }
  job->is_taken.clear(std::memory_order_release);
}

// Linux takes a virtual processor that has been idle for a while to be unavailable. It then queues
// a worker behind the thread that wakes it, where it waits for milliseconds.
void ThreadPool::WakeWorkers() {
  // Preventing that costs about 3 us a worker, which should be a small share of the sleep.
  constexpr auto kSleepPerWorker = 100us;
  // It writes, so that a worker that goes to sleep later sees what was posted.
  const Time bedtime = bedtime_.exchange({});
  if (bedtime == Time()) return;
  const std::unique_lock lock(masks_mutex_, std::try_to_lock);
  if (!lock || Time::clock::now() - bedtime < worker_count_ * kSleepPerWorker) return Ring();
  WakeElsewhere(*workers_, masks_, [this] { Ring(); });
}

void ThreadPool::Ring() {
  ++alarm_;
  alarm_.notify_all();
}

void ThreadPool::Work(int worker) {
  std::array<Seat*, kMaxJobs> own;
  for (int job = 0; job < kMaxJobs; ++job) {
    // A job of few tasks fills only its first seats, so each job gives those to other workers.
    const int shift = job * 3 * worker_count_ / kMaxJobs;
    own[job] = &jobs_[job].seats[1 + (worker + shift) % worker_count_];
  }
  const auto is_needed = [&] {
    return std::ranges::any_of(own, [](Seat* seat) { return seat->unclaimed > 0; }) || is_stopping_;
  };
  while (!is_stopping_) {
    Job* last = nullptr;
    for (int job = 0; job < kMaxJobs; ++job) {
      if (own[job]->Work()) last = &jobs_[job];
    }
    if (last != nullptr && !Poll(kTimeToHelp, is_needed)) {
      for (Seat& seat : last->seats) {
        if (seat.unclaimed > 0 && !is_needed()) seat.Work();
      }
    }
    if (Poll(kPatience, is_needed)) continue;
    const auto may_be_needed = [&] { return !last->is_taken.test() || is_needed(); };
    if (last != nullptr && last->is_taken.test() && Poll(kPatienceInRun, may_be_needed)) continue;
    const int alarm = alarm_;
    bedtime_.exchange(Time::clock::now());
    if (!is_needed()) alarm_.wait(alarm);
  }
}

void ThreadPool::Seat::Post(const std::function<void(int)>& body, int count, int index, int seats) {
  const int tasks = (count - 1 - index) / seats + 1;
  first = index;
  step = seats;
  task.store(&body, std::memory_order_relaxed);
  unfinished.store(tasks, std::memory_order_relaxed);
  unclaimed.store(tasks, std::memory_order_release);
}

bool ThreadPool::Seat::Work() {
  bool has_worked = false;
  for (int left = unclaimed; left > 0;) {
    PrefetchFrames(task.load(std::memory_order_relaxed));
    if (!unclaimed.compare_exchange_weak(left, left - 1)) continue;
    (*task)(first + (left - 1) * step);
    has_worked = true;
    if (--unfinished == 0) {
      unfinished.notify_one();
      break;
    }
    left = unclaimed;
  }
  return has_worked;
}

}  // namespace phi::inline v1
