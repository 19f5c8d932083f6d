// Launching a CUDA kernel from plain C++.
#pragma once

#include <cuda_runtime_api.h>

#include <cstddef>
#include <cstdint>

#include "phi/core/device.h"

namespace phi::inline v1::gpu {

struct DeviceLimits {
  /// Major * 10 + minor.
  int architecture;
  int processors;
  int shared_bytes_per_block;
  int shared_bytes_per_processor;
};

DeviceLimits CurrentDeviceLimits();

/// The address of a __global__ function whose one parameter is a `Params`.
template <class Params>
using KernelFunction = void (*)(Params);

class UntypedLaunch {
 protected:
  UntypedLaunch() = default;
  UntypedLaunch(const void* function, dim3 grid, int threads, int shared_bytes, int cluster);
  bool Enqueue(Stream stream, const void* params, bool is_cooperative = false) const;

 private:
  const void* function_ = nullptr;
  dim3 grid_;
  int threads_ = 0;
  int shared_bytes_ = 0;
  int cluster_ = 1;
  bool starts_early_ = false;
};

/// A kernel and its grid. The kernel must call AwaitPriorKernels before it touches global memory.
template <class Params>
class Launch : UntypedLaunch {
 public:
  Launch() = default;
  /// A `cluster` of more than one block needs HasClusters.
  Launch(KernelFunction<Params> function, dim3 grid, int threads, int shared_bytes = 0,
         int cluster = 1)
      : UntypedLaunch(reinterpret_cast<const void*>(function), grid, threads, shared_bytes,
                      cluster) {}

  void operator()(Stream stream, const Params& params) const { Enqueue(stream, &params); }
  /// So that all its blocks run at once. False if the stream has too few multiprocessors for that.
  bool TryCooperative(Stream stream, const Params& params) const {
    return Enqueue(stream, &params, /*is_cooperative=*/true);
  }
};

/// A one-dimensional grid. Throws if CUDA cannot launch so many blocks.
dim3 Grid(std::int64_t blocks);

/// How many blocks of a kernel one multiprocessor holds at a time.
int ResidentBlocks(const void* function, int threads, int shared_bytes);

/// Whether the kernel was compiled for a GPU that has clusters.
bool HasClusters(const void* function);

/// For a kernel that, unless it is compiled for sm_90a, is a stub that allows fewer `threads`.
bool HasHopperCode(const void* function, int threads);

#ifdef __CUDACC__
__device__ __forceinline__ void LetNextKernelStart() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.launch_dependents;");
#endif
}

/// With programmatic dependent launch (PDL), a kernel starts while the one before it drains, and
/// waits for it here.
__device__ __forceinline__ void AwaitPriorKernels() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
  LetNextKernelStart();
}
#endif

}  // namespace phi::inline v1::gpu
