// The word of the workspace through which a kernel calls for the repair of nan_repair.h.
//
// Nothing clears it beforehand, which would take a launch. Whatever the workspace held is most
// unlikely to look like an alarm, and then costs only a search that finds nothing.
#pragma once

#include "phi/kernels/gpu/arch/pack.cuh"
#include "phi/kernels/gpu/runtime/launch.h"

namespace phi::inline v1::gpu {

/// Its low half counts the blocks that have heard it.
inline constexpr std::uint64_t kRaisedAlarm = std::uint64_t{0xffa1a7d3} << 32;

__device__ __forceinline__ void RaiseAlarmIf(bool condition, std::uint64_t* alarm) {
  if (condition && alarm != nullptr) *alarm = kRaisedAlarm;
}

/// Takes the place of AwaitPriorKernels. The last block to hear the alarm turns it off.
__device__ __forceinline__ bool AwaitAlarm(std::uint64_t* alarm) {
  LetNextKernelStart();
  AwaitPriorKernels();
  if (*alarm >> 32 != kRaisedAlarm >> 32) return false;
  __syncthreads();
  if (threadIdx.x == 0 &&
      atomicAdd(reinterpret_cast<unsigned long long*>(alarm), 1) == kRaisedAlarm + gridDim.x - 1)
    *alarm = 0;
  return true;
}

/// Notices a NaN among pairs of 16-bit floats, at one instruction a pair.
template <class T>
class NanProbe {
 public:
  __device__ __forceinline__ void Take(std::uint32_t pair) {
    largest_ = __hmax2_nan(largest_, BitCast<Pair>(pair));
  }
  template <class Pairs>
  __device__ __forceinline__ void TakeAll(const Pairs& pairs) {
#pragma unroll
    for (const std::uint32_t pair : BitCast<Pack<std::uint32_t, sizeof(Pairs) / 4>>(pairs).elements)
      Take(pair);
  }
  __device__ __forceinline__ void Report(std::uint64_t* alarm) const {
    RaiseAlarmIf(!__hbeq2(largest_, largest_), alarm);
  }

 private:
  using Pair = std::conditional_t<std::same_as<T, Float16>, __half2, __nv_bfloat162>;

  Pair largest_ = BitCast<Pair>(0U);
};

}  // namespace phi::inline v1::gpu
