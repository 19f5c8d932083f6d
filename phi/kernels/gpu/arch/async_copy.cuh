// Copies to shared memory that a thread does not wait for, and the barriers that tell their end.
#pragma once

#include "phi/kernels/gpu/arch/pack.cuh"
#include "phi/kernels/gpu/arch/tma.h"

namespace phi::inline v1::gpu {

__device__ __forceinline__ std::uint32_t SharedAddress(const void* pointer) {
  return static_cast<std::uint32_t>(__cvta_generic_to_shared(pointer));
}

/// Whole vecs, at a SharedAddress. Left to itself, the compiler may move them word by word.
template <class P>
__device__ __forceinline__ void StoreShared(std::uint32_t to, const P& pack) {
  const auto vecs = BitCast<Pack<uint4, sizeof(P) / kVecBytes>>(pack);
#pragma unroll
  for (const uint4& vec : vecs.elements) {
    asm volatile("st.shared.v4.u32 [%0], {%1, %2, %3, %4};" ::"r"(to), "r"(vec.x), "r"(vec.y),
                 "r"(vec.z), "r"(vec.w)
                 : "memory");
    to += kVecBytes;
  }
}
template <class P>
__device__ __forceinline__ P LoadShared(std::uint32_t from) {
  Pack<uint4, sizeof(P) / kVecBytes> vecs;
#pragma unroll
  for (uint4& vec : vecs.elements) {
    asm volatile("ld.shared.v4.u32 {%0, %1, %2, %3}, [%4];"
                 : "=r"(vec.x), "=r"(vec.y), "=r"(vec.z), "=r"(vec.w)
                 : "r"(from)
                 : "memory");
    from += kVecBytes;
  }
  return BitCast<P>(vecs);
}

/// Writes 16 bytes: the first `bytes` of them from `from`, and then zeros.
__device__ __forceinline__ void CopyBytesAsync(void* to, const void* from, int bytes) {
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(SharedAddress(to)), "l"(from),
               "r"(bytes)
               : "memory");
}

/// The same, where another copy is about to read the same sector.
__device__ __forceinline__ void CopyBytesThroughL1Async(void* to, const void* from, int bytes) {
  asm volatile("cp.async.ca.shared.global [%0], [%1], 16, %2;" ::"r"(SharedAddress(to)), "l"(from),
               "r"(bytes)
               : "memory");
}

/// Copies 4, 8 or 16 bytes. Unless the piece `exists`, they are zeros.
template <int kBytes>
__device__ __forceinline__ void CopyPieceAsync(void* to, const void* from, bool exists) {
#define PHI_COPY(cache)                                                           \
  asm volatile("{ .reg .pred skip; setp.eq.b32 skip, %3, 0; cp.async." cache      \
               ".shared.global [%0], [%1], %2, skip; }" ::"r"(SharedAddress(to)), \
               "l"(from), "n"(kBytes), "r"(int{exists})                           \
               : "memory")
  if constexpr (kBytes == kVecBytes) {
    PHI_COPY("cg");
  } else {
    PHI_COPY("ca");
  }
#undef PHI_COPY
}

__device__ __forceinline__ void PrefetchToL2(const void* from) {
  asm volatile("prefetch.global.L2 [%0];" ::"l"(from));
}

/// A run of whole, aligned vecs. Before Hopper it does nothing.
__device__ __forceinline__ void PrefetchRunToL2(const void* from, int bytes) {
#if __CUDA_ARCH__ >= 900
  asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"(from), "r"(bytes));
#endif
}

__device__ __forceinline__ void CopyVecAsync(void* to, const void* from, bool exists = true) {
  CopyPieceAsync<kVecBytes>(to, from, exists);
}

__device__ __forceinline__ void AwaitCopies() { asm volatile("cp.async.wait_all;" ::: "memory"); }

__device__ __forceinline__ void CommitCopies() {
  asm volatile("cp.async.commit_group;" ::: "memory");
}
/// Until all but the last `kPending` commits have landed.
template <int kPending>
__device__ __forceinline__ void AwaitCommittedCopies() {
  asm volatile("cp.async.wait_group %0;" ::"n"(kPending) : "memory");
}

/// Lets TMA and warpgroup products see what this thread wrote to shared memory.
__device__ __forceinline__ void PublishSharedMemory() {
#if __CUDA_ARCH__ >= 900
  asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
#endif
}

#if __CUDA_ARCH__ >= 900
/// True for one lane of a whole warp. The compiler then keeps its values in uniform registers.
__device__ __forceinline__ bool IsElected() {
  std::uint32_t is_elected;
  asm volatile("{ .reg .pred p; elect.sync _|p, 0xffffffff; selp.u32 %0, 1, 0, p; }"
               : "=r"(is_elected));
  return is_elected != 0;
}

/// Starts the copy of a box to a tensor. What lies outside the tensor is dropped.
__device__ __forceinline__ void StoreBoxAsync(const TensorMap& map,
                                              const std::array<int, TensorMap::kRank>& at,
                                              const void* from) {
  asm volatile(
      "cp.async.bulk.tensor.5d.global.shared::cta.bulk_group [%0, {%1, %2, %3, %4, %5}], [%6]; "
      "cp.async.bulk.commit_group;" ::"l"(&map),
      "r"(at[0]), "r"(at[1]), "r"(at[2]), "r"(at[3]), "r"(at[4]), "r"(SharedAddress(from))
      : "memory");
}

/// Until all but this thread's last `kPending` boxes have left shared memory.
template <int kPending>
__device__ __forceinline__ void AwaitBoxReads() {
  asm volatile("cp.async.bulk.wait_group.read %0;" ::"n"(kPending) : "memory");
}
__device__ __forceinline__ void AwaitBoxStores() {
  asm volatile("cp.async.bulk.wait_group 0;" ::: "memory");
}

/// Lives in shared memory. A round ends when all have arrived and their copies have landed.
class Barrier {
 public:
  __device__ void Reset(int arrivals) {
    asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(address()), "r"(arrivals)
                 : "memory");
  }

  __device__ void Arrive() {
    asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(address()) : "memory");
  }

  /// Arrives, and has the round wait for so many bytes more.
  __device__ void Expect(int bytes) {
    asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(address()),
                 "r"(bytes)
                 : "memory");
  }

  /// For the end of the round of that parity. A new barrier has just ended an odd round.
  __device__ void Await(std::uint32_t parity) {
    asm volatile(
        "{ .reg .pred done; again: mbarrier.try_wait.parity.shared::cta.b64 done, [%0], %1; @!done "
        "bra again; }" ::"r"(address()),
        "r"(parity)
        : "memory");
  }

  /// Each arrives, and starts a copy.
  __device__ void Copy(void* to, const void* from, int bytes) {
    Expect(bytes);
    asm volatile(
        "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];" ::
            "r"(SharedAddress(to)),
        "l"(from), "r"(bytes), "r"(address())
        : "memory");
  }
  __device__ void Copy(void* to, const TensorMap& map, const std::array<int, TensorMap::kRank>& at,
                       int bytes) {
    Expect(bytes);
    asm volatile(
        "cp.async.bulk.tensor.5d.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1, "
        "{%2, %3, %4, %5, %6}], [%7];" ::"r"(SharedAddress(to)),
        "l"(&map), "r"(at[0]), "r"(at[1]), "r"(at[2]), "r"(at[3]), "r"(at[4]), "r"(address())
        : "memory");
  }

  /// In im2col mode. `at` is the channel, where the first window starts, and its image.
  __device__ void CopyTap(void* to, const TensorMap& map, const std::array<int, 4>& at,
                          std::uint16_t tap_x, std::uint16_t tap_y, int bytes) {
    Expect(bytes);
    asm volatile(
        "cp.async.bulk.tensor.4d.shared::cluster.global.im2col.mbarrier::complete_tx::bytes [%0], "
        "[%1, {%2, %3, %4, %5}], [%6], {%7, %8};" ::"r"(SharedAddress(to)),
        "l"(&map), "r"(at[0]), "r"(at[1]), "r"(at[2]), "r"(at[3]), "r"(address()), "h"(tap_x),
        "h"(tap_y)
        : "memory");
  }

 private:
  __device__ std::uint32_t address() const { return SharedAddress(&state_); }

  std::uint64_t state_;
};

/// One side's place in a ring of buffers.
struct RingCursor {
  __device__ void Advance(int stages) {
    if (++stage == stages) {
      stage = 0;
      parity ^= 1;
    }
  }

  int stage = 0;
  std::uint32_t parity = 0;
};

/// The barriers of a ring of buffers that one thread fills and others read.
template <int kMaxStages>
struct Ring {
  __device__ void Reset(int copies, int readers) {
    for (int stage = 0; stage < kMaxStages; ++stage) {
      full[stage].Reset(copies);
      free[stage].Reset(readers);
    }
  }

  __device__ void AwaitFree(const RingCursor& cursor) {
    free[cursor.stage].Await(cursor.parity ^ 1);
  }
  __device__ void AwaitFull(const RingCursor& cursor) { full[cursor.stage].Await(cursor.parity); }

  Barrier full[kMaxStages];
  Barrier free[kMaxStages];
};
#endif

}  // namespace phi::inline v1::gpu
