// Which processors this process may keep busy. Internal.
#pragma once

#include <sched.h>

#include <filesystem>
#include <functional>
#include <optional>
#include <span>
#include <thread>

namespace phi::inline v1 {

/// The processors' worth of time that the tightest control group of this process allows, if any.
/// `root` holds proc/ and sys/.
std::optional<double> CpuQuota(const std::filesystem::path& root);

/// Those of this thread's affinity mask, and no more than the quota.
int UsableProcessorCount();

/// Calls `wake` with this thread's processor taken out of the affinity masks of `threads`, and then
/// puts it back. A mask that has no other, or that the system will not change, is left alone.
/// `masks` is scratch, with one for each thread. Callers must take turns, and no thread may end.
void WakeElsewhere(std::span<std::thread> threads, std::span<cpu_set_t> masks,
                   const std::function<void()>& wake);

}  // namespace phi::inline v1
