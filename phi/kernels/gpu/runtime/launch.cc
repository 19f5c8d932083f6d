#include "phi/kernels/gpu/runtime/launch.h"

#include <array>

#include "phi/core/cuda/status.h"

namespace phi::inline v1::gpu {
namespace {

constexpr int kDefaultSharedBytes = 48 << 10;

// Always the device's limit, since plans with different needs share a function.
cudaFuncAttributes LoadFunction(const void* function, int shared_bytes) {
  const cuda::RelaxedCapture relaxed;
  cudaFuncAttributes attributes{};
  cuda::Check(cudaFuncGetAttributes(&attributes, function), "load a kernel");
  const auto fixed_bytes = static_cast<int>(attributes.sharedSizeBytes);
  if (shared_bytes + fixed_bytes > kDefaultSharedBytes) {
    cuda::Check(cudaFuncSetAttribute(function, cudaFuncAttributeMaxDynamicSharedMemorySize,
                                     CurrentDeviceLimits().shared_bytes_per_block - fixed_bytes),
                "raise a kernel's shared memory");
  }
  return attributes;
}

}  // namespace

DeviceLimits CurrentDeviceLimits() {
  int device = 0;
  cuda::Check(cudaGetDevice(&device), "find a GPU");
  const auto get = [&](cudaDeviceAttr attribute) {
    int value = 0;
    cuda::Check(cudaDeviceGetAttribute(&value, attribute, device), "describe the GPU");
    return value;
  };
  return {10 * get(cudaDevAttrComputeCapabilityMajor) + get(cudaDevAttrComputeCapabilityMinor),
          get(cudaDevAttrMultiProcessorCount), get(cudaDevAttrMaxSharedMemoryPerBlockOptin),
          get(cudaDevAttrMaxSharedMemoryPerMultiprocessor)};
}

UntypedLaunch::UntypedLaunch(const void* function, dim3 grid, int threads, int shared_bytes,
                             int cluster)
    : function_(function),
      grid_(grid),
      threads_(threads),
      shared_bytes_(shared_bytes),
      cluster_(cluster),
      // Code that was compiled for an older GPU does not wait, whatever it runs on.
      starts_early_(LoadFunction(function, shared_bytes).ptxVersion >= 90) {}

bool UntypedLaunch::Enqueue(Stream stream, const void* params, bool is_cooperative) const {
  std::array<cudaLaunchAttribute, 3> attributes{};
  cudaLaunchConfig_t config = {grid_, dim3(threads_), static_cast<std::size_t>(shared_bytes_),
                               static_cast<cudaStream_t>(stream), attributes.data()};
  const auto add = [&](cudaLaunchAttributeID id) -> cudaLaunchAttributeValue& {
    attributes[config.numAttrs].id = id;
    return attributes[config.numAttrs++].val;
  };
  if (starts_early_)
    add(cudaLaunchAttributeProgrammaticStreamSerialization).programmaticStreamSerializationAllowed =
        1;
  if (cluster_ > 1)
    add(cudaLaunchAttributeClusterDimension).clusterDim = {static_cast<unsigned>(cluster_), 1, 1};
  if (is_cooperative) add(cudaLaunchAttributeCooperative).cooperative = 1;
  void* argument = const_cast<void*>(params);
  if (cudaLaunchKernelExC(&config, function_, &argument) == cudaSuccess) return true;
  // The limit on shared memory may have been raised in another CUDA context than this one.
  cudaGetLastError();
  LoadFunction(function_, shared_bytes_);
  const cudaError_t status = cudaLaunchKernelExC(&config, function_, &argument);
  if (status == cudaErrorCooperativeLaunchTooLarge) {
    cudaGetLastError();
    return false;
  }
  cuda::Check(status, "launch a kernel");
  return true;
}

dim3 Grid(std::int64_t blocks) {
  if (blocks > INT32_MAX)
    Reject("the problem needs ", blocks, " thread blocks, and CUDA allows ", INT32_MAX);
  return {static_cast<unsigned>(blocks)};
}

int ResidentBlocks(const void* function, int threads, int shared_bytes) {
  LoadFunction(function, shared_bytes);
  int blocks = 0;
  cuda::Check(
      cudaOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, function, threads, shared_bytes),
      "size a grid");
  return blocks;
}

bool HasClusters(const void* function) { return LoadFunction(function, 0).ptxVersion >= 90; }

bool HasHopperCode(const void* function, int threads) {
  return CurrentDeviceLimits().architecture == 90 && ResidentBlocks(function, threads, 0) > 0;
}

}  // namespace phi::inline v1::gpu
