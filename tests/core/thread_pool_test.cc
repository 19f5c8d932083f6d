// What the library's own threads cost a process, and what they take from their caller.
#include <sys/wait.h>
#include <unistd.h>

#include <barrier>
#include <cfenv>
#include <ctime>
#include <filesystem>
#include <latch>
#include <list>
#include <thread>
#ifdef __x86_64__
#include <xmmintrin.h>
#endif

#include "tests/support/array.h"

namespace phi::testing {
namespace {

using namespace std::chrono_literals;

std::ptrdiff_t ThreadCount() {
  return std::distance(std::filesystem::directory_iterator("/proc/self/task"), {});
}

// Runs `body` in two tasks that are under way at once, or gives up after a while.
template <class Body>
bool OnTwoThreads(Context& context, const Body& body) {
  std::atomic<int> started = 0;
  std::atomic<bool> met = true;
  context.RunTasks(2, [&](int /*task*/) {
    body();
    ++started;
    for (int wait = 0; started < 2 && wait < 5000; ++wait) std::this_thread::sleep_for(1ms);
    if (started < 2) met = false;
  });
  return met;
}

TEST(ThreadPool, DefaultContextsShareOne) {
  const std::ptrdiff_t before = ThreadCount();
  std::list<Context> contexts(8);
  for (Context& context : contexts) context.RunTasks(4, [](int /*task*/) {});
  EXPECT_LT(ThreadCount() - before, contexts.front().options().threads);
}

TEST(ThreadPool, ManyCallersEachGetEveryTaskRunOnce) {
  constexpr int kCallers = 12;
  std::latch start(kCallers);
  std::vector<std::jthread> callers;
  callers.reserve(kCallers);
  for (int caller = 0; caller < kCallers; ++caller) {
    callers.emplace_back([&, caller] {
      Context context;
      start.arrive_and_wait();
      for (int round = 0; round < 2000; ++round) {
        std::vector<int> runs((caller + round) % 9);
        context.RunTasks(static_cast<int>(runs.size()), [&](int task) { ++runs[task]; });
        ASSERT_EQ(std::ranges::count(runs, 1), std::ssize(runs));
      }
    });
  }
}

TEST(ThreadPool, WorkersSleepBetweenCallsThatAreFarApart) {
  constexpr int kCalls = 50;
  Context context({.threads = 2});
  const std::clock_t start = std::clock();
  for (int call = 0; call < kCalls; ++call) {
    context.RunTasks(2, [](int /*task*/) {});
    std::this_thread::sleep_for(4ms);
  }
  // Processor time, which a busy machine does not lengthen.
  EXPECT_LT(static_cast<double>(std::clock() - start) / CLOCKS_PER_SEC / kCalls, 1e-3);
}

TEST(ThreadPool, WorkersKeepTheirProcessorsWhenSeveralCallersWakeThem) {
  const auto processors_of = [](pid_t thread) {
    cpu_set_t mask;
    return sched_getaffinity(thread, sizeof(mask), &mask) == 0 ? CPU_COUNT(&mask) : 0;
  };
  std::barrier together(3);
  const auto call = [&] {
    Context context;
    for (int round = 0; round < 50; ++round) {
      std::this_thread::sleep_for(4ms);
      together.arrive_and_wait();
      context.RunTasks(2, [](int /*task*/) {});
    }
  };
  std::array callers = {std::thread(call), std::thread(call), std::thread(call)};
  for (std::thread& caller : callers) caller.join();
  Context context;
  if (context.options().threads < 2) GTEST_SKIP() << "it needs a worker";
  std::atomic<pid_t> worker = 0;
  ASSERT_TRUE(OnTwoThreads(context, [&, caller = gettid()] {
    if (gettid() != caller) worker = gettid();
  }));
  EXPECT_EQ(processors_of(worker), processors_of(0));
}

TEST(ThreadPool, LeavesItsCallerPinnedAsItEnds) {
  for (int round = 0; round < 50; ++round) {
    std::optional<Context> context(ContextOptions{.threads = 4});
    context->RunTasks(4, [](int /*task*/) {});
    std::thread([&] {
      cpu_set_t pinned = {};
      CPU_SET(sched_getcpu(), &pinned);
      ASSERT_EQ(sched_setaffinity(0, sizeof(pinned), &pinned), 0);
      std::this_thread::sleep_for(3ms);
      context.reset();
      cpu_set_t after;
      ASSERT_EQ(sched_getaffinity(0, sizeof(after), &after), 0);
      EXPECT_TRUE(CPU_EQUAL(&after, &pinned));
    }).join();
  }
}

TEST(ThreadPool, StartsAgainInAForkedChild) {
  for (const int threads : {0, 2}) {
    Context context({.threads = threads});
    if (context.options().threads < 2) continue;
    ASSERT_TRUE(OnTwoThreads(context, [] {}));
    int status = -1;
    // From the newest thread, since QEMU aborts if a child's thread takes the number of a parent's.
    std::thread([&] {
      const pid_t child = fork();
      if (child == 0) _exit(OnTwoThreads(context, [] {}) ? 0 : 1);
      waitpid(child, &status, 0);
    }).join();
    EXPECT_EQ(status, 0);
  }
}

TEST(ThreadPool, WorkersFollowTheCallersFloatingPointMode) {
  Context context({.threads = 2});
  ASSERT_TRUE(OnTwoThreads(context, [] {}));
  std::fenv_t usual;
  std::fegetenv(&usual);
  std::fesetround(FE_UPWARD);
  OnTwoThreads(context, [] { EXPECT_EQ(std::fegetround(), FE_UPWARD); });
  std::fesetenv(&usual);
#ifdef __x86_64__
  std::vector<float> values(1 << 20, 1e-30F);
  const Tensor x(values.data(), {DType::kFloat32, {std::ssize(values)}});
  for (const bool flushes : {true, false}) {
    _MM_SET_FLUSH_ZERO_MODE(flushes ? _MM_FLUSH_ZERO_ON : _MM_FLUSH_ZERO_OFF);
    OnTwoThreads(context, [&] { EXPECT_EQ(_MM_GET_FLUSH_ZERO_MODE() != 0, flushes); });
    const Tensor tiny = Multiply(context, x, 1e-10);
    EXPECT_EQ(std::count(tiny.data<float>(), tiny.data<float>() + tiny.numel(), 0.F),
              flushes ? tiny.numel() : 0);
  }
#endif
}

}  // namespace
}  // namespace phi::testing
