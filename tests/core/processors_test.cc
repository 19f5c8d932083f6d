#include "phi/core/processors.h"

#include <gtest/gtest.h>
#include <unistd.h>

#include <fstream>
#include <latch>

namespace phi::testing {
namespace {

namespace fs = std::filesystem;

class Quota : public ::testing::Test {
 protected:
  ~Quota() override { fs::remove_all(root_); }

  void Write(const fs::path& file, const char* text) const {
    fs::create_directories((root_ / file).parent_path());
    std::ofstream(root_ / file) << text << '\n';
  }

  fs::path root_ = fs::path(::testing::TempDir()) / ("phi_cgroup_" + std::to_string(getpid()));
};

TEST_F(Quota, IsTheTightestOnTheWayToTheGroup) {
  EXPECT_EQ(CpuQuota(root_), std::nullopt);
  Write("proc/self/cgroup", "0::/pod/app");
  Write("sys/fs/cgroup/pod/app/cpu.max", "max 100000");
  EXPECT_EQ(CpuQuota(root_), std::nullopt);
  Write("sys/fs/cgroup/pod/cpu.max", "250000 100000");
  EXPECT_EQ(CpuQuota(root_), 2.5);
  Write("sys/fs/cgroup/pod/app/cpu.max", "25000 50000");
  EXPECT_EQ(CpuQuota(root_), 0.5);
}

TEST_F(Quota, IsFoundInAContainerOfEitherVersion) {
  Write("proc/self/cgroup", "5:cpuset:/other\n4:cpu,cpuacct:/docker/abc");
  Write("sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000");
  Write("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "-1");
  EXPECT_EQ(CpuQuota(root_), std::nullopt);
  Write("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "400000");
  EXPECT_EQ(CpuQuota(root_), 4);
  Write("proc/self/cgroup", "0::/");
  Write("sys/fs/cgroup/cpu.max", "300000 100000");
  EXPECT_EQ(CpuQuota(root_), 3);
}

cpu_set_t MaskOf(pthread_t thread) {
  cpu_set_t mask;
  EXPECT_EQ(pthread_getaffinity_np(thread, sizeof(mask), &mask), 0);
  return mask;
}

TEST(WakeElsewhere, LeavesOutTheCallersProcessorOnlyDuringTheCall) {
  const cpu_set_t all = MaskOf(pthread_self());
  if (CPU_COUNT(&all) < 2) GTEST_SKIP() << "it needs two processors";
  cpu_set_t here = {};
  CPU_SET(sched_getcpu(), &here);
  cpu_set_t others;
  CPU_XOR(&others, &all, &here);
  std::latch done(1);
  std::array<std::thread, 2> threads;
  threads[0] = std::thread([&] { done.wait(); });
  pthread_setaffinity_np(pthread_self(), sizeof(here), &here);
  threads[1] = std::thread([&] { done.wait(); });
  const auto have = [&](const std::array<cpu_set_t, 2>& expected) {
    return std::ranges::equal(threads, expected, [](std::thread& thread, const cpu_set_t& mask) {
      const cpu_set_t own = MaskOf(thread.native_handle());
      return CPU_EQUAL(&own, &mask);
    });
  };
  bool was_left_out = false;
  std::array<cpu_set_t, 2> scratch;
  WakeElsewhere(threads, scratch, [&] { was_left_out = have({others, here}); });
  EXPECT_TRUE(was_left_out);
  EXPECT_TRUE(have({all, here}));
  done.count_down();
  for (std::thread& thread : threads) thread.join();
  pthread_setaffinity_np(pthread_self(), sizeof(all), &all);
}

}  // namespace
}  // namespace phi::testing
