#include "pool_window.h"

#include <algorithm>

namespace example {
namespace {

constexpr int kThreads = 256;

__global__ void Pool(Pooling pooling, const float* x, float* out) {
  for (std::int64_t i = std::int64_t{blockIdx.x} * kThreads + threadIdx.x; i < pooling.results;
       i += std::int64_t{gridDim.x} * kThreads)
    out[i] = pooling.Result(x, i);
}

}  // namespace

const char* LaunchPooling(const Pooling& pooling, const float* x, float* out, void* stream) {
  const auto blocks =
      static_cast<unsigned>(std::min<std::int64_t>(pooling.results / kThreads + 1, 1 << 20));
  Pool<<<blocks, kThreads, 0, static_cast<cudaStream_t>(stream)>>>(pooling, x, out);
  const cudaError_t status = cudaGetLastError();
  return status == cudaSuccess ? nullptr : cudaGetErrorString(status);
}

}  // namespace example
