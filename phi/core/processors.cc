#include "phi/core/processors.h"

#include <pthread.h>

#include <algorithm>
#include <fstream>
#include <string>

namespace phi::inline v1 {
namespace {

// Without a limit, version 2 says "max" and version 1 says -1.
std::optional<double> QuotaOfGroup(const std::filesystem::path& group) {
  double quota = 0;
  double period = 0;
  if (!(std::ifstream(group / "cpu.max") >> quota >> period)) {
    std::ifstream(group / "cpu.cfs_quota_us") >> quota;
    std::ifstream(group / "cpu.cfs_period_us") >> period;
  }
  return quota > 0 && period > 0 ? std::optional(quota / period) : std::nullopt;
}

}  // namespace

std::optional<double> CpuQuota(const std::filesystem::path& root) {
  std::optional<double> least;
  std::ifstream groups(root / "proc/self/cgroup");
  for (std::string id, controllers, path; std::getline(groups, id, ':') &&
                                          std::getline(groups, controllers, ':') &&
                                          std::getline(groups, path);) {
    // Version 2 has one hierarchy, which lists no controllers.
    if (!controllers.empty() && ("," + controllers + ",").find(",cpu,") == std::string::npos)
      continue;
    // A container sees its own group at the top, whatever the path says.
    std::filesystem::path group = root / "sys/fs/cgroup" / (controllers.empty() ? "" : "cpu");
    for (const std::filesystem::path& name : std::filesystem::path(path)) {
      const std::optional<double> quota = QuotaOfGroup(group /= name.relative_path());
      if (quota && (!least || quota < least)) least = quota;
    }
  }
  return least;
}

int UsableProcessorCount() {
  static const std::optional<double> kQuota = CpuQuota("/");
  cpu_set_t mask;
  const double count = sched_getaffinity(0, sizeof(mask), &mask) == 0 ? CPU_COUNT(&mask) : 1;
  return static_cast<int>(std::clamp(kQuota.value_or(count), 1.0, count));
}

void WakeElsewhere(std::span<std::thread> threads, std::span<cpu_set_t> masks,
                   const std::function<void()>& wake) {
  const int here = sched_getcpu();
  for (std::size_t i = 0; i < threads.size(); ++i) {
    if (pthread_getaffinity_np(threads[i].native_handle(), sizeof(cpu_set_t), &masks[i]) != 0)
      CPU_ZERO(&masks[i]);
    cpu_set_t others = masks[i];
    CPU_CLR(here, &others);
    // An empty mask is refused.
    pthread_setaffinity_np(threads[i].native_handle(), sizeof(cpu_set_t), &others);
  }
  wake();
  for (std::size_t i = 0; i < threads.size(); ++i)
    pthread_setaffinity_np(threads[i].native_handle(), sizeof(cpu_set_t), &masks[i]);
}

}  // namespace phi::inline v1
