// What a tuning table holds. Internal.
#pragma once

#include <map>
#include <mutex>
#include <optional>

#include "phi/api/tuning_table.h"
#include "phi/core/kernel.h"

namespace phi::inline v1 {

/// By environment, and then by problem: "candidate:variant".
using TuningEntries = std::map<std::string, std::map<std::string, std::string>>;

struct TuningTable::State {
  static State& Of(TuningTable& table) { return *table.state_; }

  std::optional<std::string> Find(const Problem& problem, const ContextOptions& options);
  void Insert(const Problem& problem, const ContextOptions& options, const std::string& kernel);

  std::mutex mutex;
  TuningEntries entries;
};

/// What timings on a device depend on: "cpu", or the GPU with its driver and cuDNN.
std::string EnvironmentOf(Device device);

}  // namespace phi::inline v1
