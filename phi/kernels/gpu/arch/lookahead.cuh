// For kernels whose blocks load, compute and store in turn, and so leave memory idle part of the
// time.
#pragma once

#include "phi/kernels/gpu/arch/async_copy.cuh"

namespace phi::inline v1::gpu {

/// Where a grid sweeps a tensor in order, each block starts a later one's share on its way to L2.
/// That stays coherent with earlier kernels' writes, so it need not wait for them.
__device__ __forceinline__ void PrefetchAhead(const void* tensor, std::int64_t bytes) {
  // About what memory gives in one latency. From 4 MiB on, lines are evicted before their use.
  constexpr std::int64_t kDistance = 5 << 18;
  constexpr float kMostShare = 256 << 10;
  if (threadIdx.x != 0 || bytes <= kDistance) return;
  const float share = __fdividef(static_cast<float>(bytes), static_cast<float>(gridDim.x));
  const auto start_of = [&](unsigned block) {
    const auto offset = static_cast<std::int64_t>(static_cast<float>(block) * share) + kDistance;
    return (reinterpret_cast<std::uintptr_t>(tensor) + min(offset, bytes)) / kVecBytes * kVecBytes;
  };
  const std::uintptr_t start = start_of(blockIdx.x);
  if (const std::uintptr_t end = start_of(blockIdx.x + 1); end > start && share <= kMostShare)
    PrefetchRunToL2(reinterpret_cast<const void*>(start), static_cast<int>(end - start));
}

}  // namespace phi::inline v1::gpu
