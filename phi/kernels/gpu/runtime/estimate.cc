#include "phi/kernels/gpu/runtime/estimate.h"

#include <cmath>

#include <map>
#include <mutex>

#include "phi/core/cuda/status.h"
#include "phi/kernels/gpu/runtime/launch.h"

namespace phi::inline v1::gpu {
namespace {

Speeds SpeedsOf(int device) {
  // The share of the memory's rate that a copy reaches, and of the top clock that load leaves.
  constexpr double kMemoryEfficiency = 0.9;
  constexpr double kSustainedClock = 0.88;
  const auto get = [&](cudaDeviceAttr attribute) {
    int value = 0;
    cuda::Check(cudaDeviceGetAttribute(&value, attribute, device), "describe the GPU");
    return value;
  };
  const DeviceLimits limits = CurrentDeviceLimits();
  // The data-centre GPUs have minor version 0, and far more tensor and float64 units.
  const bool is_data_centre = limits.architecture % 10 == 0 && limits.architecture < 120;
  return {.processors = limits.processors,
          .cycles_per_second = kSustainedClock * 1e3 * get(cudaDevAttrClockRate),
          .bytes_per_second = kMemoryEfficiency * 2e3 * get(cudaDevAttrMemoryClockRate) *
                              get(cudaDevAttrGlobalMemoryBusWidth) / 8,
          .tensor_flops = !is_data_centre            ? 512.0
                          : limits.architecture < 90 ? 2048.0
                                                     : 4096.0,
          .float_flops = limits.architecture == 80 ? 128.0 : 256.0,
          .double_flops = is_data_centre ? 128.0 : 4.0};
}

}  // namespace

// The driver can take milliseconds to tell a clock rate.
Speeds Speeds::Current() {
  static std::mutex mutex;
  static std::map<int, Speeds> known;
  int device = 0;
  cuda::Check(cudaGetDevice(&device), "find a GPU");
  const std::lock_guard lock(mutex);
  if (!known.contains(device)) known[device] = SpeedsOf(device);
  return known[device];
}

double Speeds::FlopsPerSecond(DType dtype, bool allow_tf32) const {
  const double flops = IsHalf(dtype)              ? tensor_flops
                       : dtype == DType::kFloat64 ? double_flops
                       : allow_tf32               ? tensor_flops / 2
                                                  : float_flops;
  return flops * processors * cycles_per_second;
}

double Speeds::KernelSeconds(double cycles, double bytes) const {
  return kLaunchSeconds + Overlapped(cycles / cycles_per_second, 1.2 * bytes / bytes_per_second);
}

double Speeds::PassSeconds(double bytes) const { return 3e-6 + 1.3 * bytes / bytes_per_second; }

double Speeds::SumSeconds(double terms) const {
  return 2.6 * std::min(terms, kLongestSum) / cycles_per_second;
}

double Overlapped(double a, double b) { return std::cbrt(a * a * a + b * b * b); }

}  // namespace phi::inline v1::gpu
