// What the estimates of the int8 kernels share.
#pragma once

#include "phi/kernels/common/matmul/contraction.h"
#include "phi/kernels/gpu/runtime/estimate.h"

namespace phi::inline v1::gpu {

/// The least that any kernel must move.
inline double Int8Bytes(const Contraction& problem) {
  double a = Times(problem.batch.size(), problem.rows.size(), problem.terms.size());
  for (int i = 0; problem.is_windowed && i < kWindowAxes; ++i) {
    const double taps = Times(problem.rows[i].size, problem.terms[i + 1].size);
    a *= std::min(Times(problem.window[i].size) / taps, 1.0);
  }
  return a + Times(problem.batch.size(), problem.columns.size, problem.terms.size()) +
         Times(problem.results(), SizeOf(problem.result_dtype));
}

/// Of a kernel that takes `start` seconds, and then works for `cycles` while `bytes` pass.
inline double Int8Seconds(double start, double cycles, double bytes) {
  const Speeds speeds = Speeds::Current();
  return start + Overlapped(cycles / speeds.cycles_per_second, bytes / speeds.bytes_per_second);
}

}  // namespace phi::inline v1::gpu
