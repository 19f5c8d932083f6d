#pragma once

#include <algorithm>
#include <chrono>
#include <cmath>
#include <functional>
#include <thread>
#include <vector>

namespace phi::benchmarks {

/// Of one call, in a burst of 15 ms.
inline double Microseconds(const std::function<void()>& run) {
  using Clock = std::chrono::steady_clock;
  // Lets another side's spinning threads go to sleep, and wakes this side's.
  std::this_thread::sleep_for(std::chrono::milliseconds(10));
  run();
  const Clock::time_point start = Clock::now();
  int count = 0;
  for (; Clock::now() - start < std::chrono::milliseconds(15); ++count) run();
  return std::chrono::duration<double, std::micro>(Clock::now() - start).count() / count;
}

inline double Median(std::vector<double> values) {
  std::ranges::sort(values);
  return values[values.size() / 2];
}

inline double GeometricMean(const std::vector<double>& values) {
  double sum = 0;
  for (const double value : values) sum += std::log(value);
  return std::exp(sum / static_cast<double>(values.size()));
}

}  // namespace phi::benchmarks
