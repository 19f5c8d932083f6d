#include "phi/core/processors.h"

#include <gtest/gtest.h>
#include <unistd.h>

#include <fstream>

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

}  // namespace
}  // namespace phi::testing
