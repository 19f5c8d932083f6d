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

#if __CUDA_ARCH__ >= 900
/// The address of the same place in another block's shared memory.
__device__ __forceinline__ std::uint32_t InBlock(const void* shared, int rank) {
  std::uint32_t there;
  asm("mapa.shared::cluster.u32 %0, %1, %2;" : "=r"(there) : "r"(SharedAddress(shared)), "r"(rank));
  return there;
}
#endif

/// Reads the same place in another block's shared memory.
__device__ __forceinline__ uint4 LoadFromBlock([[maybe_unused]] const void* shared,
                                               [[maybe_unused]] int rank) {
  uint4 vec = {};
#if __CUDA_ARCH__ >= 900
  asm volatile("ld.shared::cluster.v4.u32 {%0, %1, %2, %3}, [%4];"
               : "=r"(vec.x), "=r"(vec.y), "=r"(vec.z), "=r"(vec.w)
               : "r"(InBlock(shared, rank)));
#endif
  return vec;
}

/// Lives in shared memory, and counts the bytes that the cluster's blocks send to this one. Unlike
/// SyncCluster, it waits for no other stores.
class Inbox {
 public:
  /// One thread calls it, before the block arrives at the cluster.
  __device__ __forceinline__ void Open([[maybe_unused]] int bytes) {
#if __CUDA_ARCH__ >= 900
    barrier_.Reset(1);
    barrier_.Expect(bytes);
    asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory");
#endif
  }

  /// Writes the same place in another block, once AwaitCluster has shown that its inbox is open.
  template <class Value>
  __device__ __forceinline__ void Send([[maybe_unused]] int rank, [[maybe_unused]] Value& place,
                                       [[maybe_unused]] const Value& value) {
#if __CUDA_ARCH__ >= 900
    const std::uint32_t to = InBlock(&place, rank);
    if constexpr (std::same_as<Value, double>) {
      asm volatile(
          "st.async.shared::cluster.mbarrier::complete_tx::bytes.f64 [%0], %1, [%2];" ::"r"(to),
          "d"(value), "r"(InBlock(this, rank))
          : "memory");
    } else if constexpr (std::same_as<Value, float>) {
      asm volatile(
          "st.async.shared::cluster.mbarrier::complete_tx::bytes.f32 [%0], %1, [%2];" ::"r"(to),
          "f"(value), "r"(InBlock(this, rank))
          : "memory");
    } else {
      asm volatile(
          "st.async.shared::cluster.mbarrier::complete_tx::bytes.v4.f32 [%0], {%1, %2, %3, %4}, "
          "[%5];" ::"r"(to),
          "f"(value.x), "f"(value.y), "f"(value.z), "f"(value.w), "r"(InBlock(this, rank))
          : "memory");
    }
#endif
  }

  __device__ __forceinline__ void Await() {
#if __CUDA_ARCH__ >= 900
    barrier_.Await(0);
#endif
  }

#if __CUDA_ARCH__ >= 900
 private:
  Barrier barrier_;
#endif
};

}  // namespace phi::inline v1::gpu
