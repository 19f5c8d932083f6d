// How long tasks take over items of unequal size.
#pragma once

#include <cstdint>
#include <span>

namespace phi::inline v1::cpu {

/// Whether the tasks have so few items each that their sizes matter.
constexpr bool AreFew(std::int64_t items, int tasks) {
  return tasks > 1 && items <= 24 * std::int64_t{tasks};
}

/// When the last of `tasks` equally fast ones finishes, if ItemQueues hands them these items.
double Makespan(std::span<const double> costs, int tasks);
/// That, over the time of an even share.
double Imbalance(std::span<const double> costs, int tasks);

}  // namespace phi::inline v1::cpu
