// Estimates of a kernel's time, by which one is chosen.
//
// They count bytes, arithmetic, waves and launches, at the rates of the GPU at hand. The factors
// here and in the planners were measured on an H100, over the tuning half of the census.
#pragma once

#include "phi/core/arithmetic.h"
#include "phi/core/dtype.h"

namespace phi::inline v1::gpu {

/// What it adds to a stream to start one more kernel, while the one before it drains.
inline constexpr double kLaunchSeconds = 1.1e-6;

/// The current GPU's peak rates.
struct Speeds {
  static Speeds Current();

  /// Of matrix products, on tensor cores where the dtype may use them.
  double FlopsPerSecond(DType dtype, bool allow_tf32) const;
  /// Of a kernel in which a multiprocessor works for `cycles`, while `bytes` pass through memory.
  double KernelSeconds(double cycles, double bytes) const;
  /// Of a kernel that only moves or adds so many bytes, such as a change of layout.
  double PassSeconds(double bytes) const;
  /// The least that a library takes over a sum of so many terms, however few sums there are.
  double SumSeconds(double terms) const;

  int processors;
  double cycles_per_second;
  double bytes_per_second;
  /// A multiprocessor's operations in a cycle: on tensor cores in 16 bits, and without them.
  double tensor_flops;
  double float_flops;
  double double_flops;
};

/// Libraries share a longer sum out among thread blocks.
inline constexpr double kLongestSum = 2048;

/// A cluster must fit in one group of multiprocessors, which leaves some over.
inline int ProcessorsForClusters(int processors, int cluster) {
  return cluster > 2 ? std::max(processors * 10 / 11, 1) : processors;
}

/// The time of two things that run at once, and hinder each other a little.
double Overlapped(double a, double b);

}  // namespace phi::inline v1::gpu
