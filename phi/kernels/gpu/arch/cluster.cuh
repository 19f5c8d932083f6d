// Hopper's clusters: thread blocks that run together and read one another's shared memory.
#pragma once

#include "phi/kernels/gpu/arch/async_copy.cuh"

namespace phi::inline v1::gpu {

/// As __syncthreads, for all the blocks of the cluster.
__device__ __forceinline__ void SyncCluster() {
#if __CUDA_ARCH__ >= 900
  asm volatile("barrier.cluster.arrive; barrier.cluster.wait;" ::: "memory");
#endif
}

/// The same in two halves. It orders no stores, so it does not wait for any.
__device__ __forceinline__ void ArriveAtCluster() {
#if __CUDA_ARCH__ >= 900
  asm volatile("barrier.cluster.arrive.relaxed;" ::: "memory");
#endif
}
__device__ __forceinline__ void AwaitCluster() {
#if __CUDA_ARCH__ >= 900
  asm volatile("barrier.cluster.wait;" ::: "memory");
#endif
}

/// Reads the same place in another block's shared memory.
__device__ __forceinline__ uint4 LoadFromBlock([[maybe_unused]] const void* shared,
                                               [[maybe_unused]] int rank) {
  uint4 vec = {};
#if __CUDA_ARCH__ >= 900
  asm volatile(
      "{ .reg .u32 there; mapa.shared::cluster.u32 there, %4, %5; "
      "ld.shared::cluster.v4.u32 {%0, %1, %2, %3}, [there]; }"
      : "=r"(vec.x), "=r"(vec.y), "=r"(vec.z), "=r"(vec.w)
      : "r"(SharedAddress(shared)), "r"(rank));
#endif
  return vec;
}

}  // namespace phi::inline v1::gpu
