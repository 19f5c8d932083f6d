// How many processors this process may keep busy. Internal.
#pragma once

#include <filesystem>
#include <optional>

namespace phi::inline v1 {

/// The processors' worth of time that the tightest control group of this process allows, if any.
/// `root` holds proc/ and sys/.
std::optional<double> CpuQuota(const std::filesystem::path& root);

/// Those of this thread's affinity mask, and no more than the quota.
int UsableProcessorCount();

}  // namespace phi::inline v1
