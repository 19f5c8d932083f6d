#include "tests/simulated/simulated_gpu.h"

#include <cuda.h>
#include <cuda_runtime_api.h>
#include <dlfcn.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <map>
#include <span>

namespace phi::testing {
namespace {

constexpr int kDefaultSharedBytes = 48 << 10;
constexpr int kReservedSharedBytes = 1 << 10;

GpuModel gpu;
std::int64_t launches = 0;
std::map<const void*, int> raised_shared_bytes;

int SharedBytesAllowed(const void* function) {
  const auto raised = raised_shared_bytes.find(function);
  return raised != raised_shared_bytes.end() ? raised->second : kDefaultSharedBytes;
}

CUresult EncodeTensorMap(CUtensorMap*, CUtensorMapDataType, cuuint32_t rank, void*,
                         const cuuint64_t* sizes, const cuuint64_t* strides, const cuuint32_t* box,
                         const cuuint32_t* steps, CUtensorMapInterleave, CUtensorMapSwizzle,
                         CUtensorMapL2promotion, CUtensorMapFloatOOBfill) {
  EXPECT_GE(gpu.architecture, 90) << "this GPU has no TMA";
  for (cuuint32_t dim = 0; dim < rank; ++dim) {
    EXPECT_TRUE(sizes[dim] >= 1 && sizes[dim] <= 1ULL << 32) << sizes[dim];
    EXPECT_TRUE(box[dim] >= 1 && box[dim] <= 256) << box[dim];
    EXPECT_TRUE(steps[dim] >= 1 && steps[dim] <= 8) << steps[dim];
    if (dim > 0) {
      EXPECT_TRUE(strides[dim - 1] % 16 == 0 && strides[dim - 1] < 1ULL << 40) << strides[dim - 1];
    }
  }
  return CUDA_SUCCESS;
}

CUresult EncodeIm2col(CUtensorMap*, CUtensorMapDataType, cuuint32_t rank, void*,
                      const cuuint64_t* sizes, const cuuint64_t* strides, const int* lower,
                      const int* upper, cuuint32_t, cuuint32_t, const cuuint32_t* steps,
                      CUtensorMapInterleave, CUtensorMapSwizzle, CUtensorMapL2promotion,
                      CUtensorMapFloatOOBfill) {
  EXPECT_EQ(rank, 4);
  for (int axis = 0; axis < 2; ++axis) {
    EXPECT_TRUE(std::in_range<std::int8_t>(lower[axis]) && std::in_range<std::int8_t>(upper[axis]));
    EXPECT_LT(lower[axis], static_cast<std::int64_t>(sizes[axis + 1]) + upper[axis]);
  }
  const std::array<cuuint32_t, 4> box = {1, 1, 1, 1};
  return EncodeTensorMap(nullptr, {}, rank, nullptr, sizes, strides, box.data(), steps, {}, {}, {},
                         {});
}

CUresult BindTensorMap(CUtensorMap*, void* data) {
  EXPECT_EQ(reinterpret_cast<std::uintptr_t>(data) % 16, 0);
  return CUDA_SUCCESS;
}

CUresult GetContext(CUcontext* context) {
  *context = nullptr;
  return CUDA_SUCCESS;
}

template <class T>
cudaError_t Answer(T* to, T value) {
  *to = value;
  return cudaSuccess;
}

}  // namespace

void Simulate(const GpuModel& model) {
  gpu = model;
  raised_shared_bytes.clear();
}

std::int64_t SimulatedLaunches() { return launches; }

// NOLINTBEGIN(readability-identifier-naming,bugprone-reserved-identifier): the linker's names.
extern "C" {

void* __real_dlopen(const char* file, int mode);
void* __wrap_dlopen(const char* /*file*/, int mode) {
  return __real_dlopen("/simulated/none", mode);
}

cudaError_t __wrap_cudaGetDeviceCount(int* count) { return Answer(count, 1); }
cudaError_t __wrap_cudaGetDevice(int* device) { return Answer(device, 0); }
cudaError_t __wrap_cudaSetDevice(int) { return cudaSuccess; }
cudaError_t __wrap_cudaMemsetAsync(void*, int, std::size_t, cudaStream_t) { return cudaSuccess; }

cudaError_t __wrap_cudaGetDriverEntryPointByVersion(const char* name, void** function, unsigned,
                                                    unsigned long long, void*) {
  const std::string_view wanted = name;
  // The other functions on contexts are never called.
  return Answer(function,
                wanted == "cuTensorMapEncodeTiled"      ? reinterpret_cast<void*>(EncodeTensorMap)
                : wanted == "cuTensorMapEncodeIm2col"   ? reinterpret_cast<void*>(EncodeIm2col)
                : wanted == "cuTensorMapReplaceAddress" ? reinterpret_cast<void*>(BindTensorMap)
                                                        : reinterpret_cast<void*>(GetContext));
}

cudaError_t __wrap_cudaDeviceGetAttribute(int* value, cudaDeviceAttr attribute, int) {
  const std::map<cudaDeviceAttr, int> values = {
      {cudaDevAttrComputeCapabilityMajor, gpu.architecture / 10},
      {cudaDevAttrComputeCapabilityMinor, gpu.architecture % 10},
      {cudaDevAttrClockRate, 1'980'000},
      {cudaDevAttrMemoryClockRate, 2'619'000},
      {cudaDevAttrGlobalMemoryBusWidth, 5120},
      {cudaDevAttrMultiProcessorCount, gpu.processors},
      {cudaDevAttrMaxSharedMemoryPerBlockOptin, gpu.shared_bytes_per_block},
      {cudaDevAttrMaxSharedMemoryPerMultiprocessor, gpu.shared_bytes_per_processor}};
  return Answer(value, values.at(attribute));
}

// The default build has code for Hopper, and Ampere's PTX for every other GPU.
cudaError_t __wrap_cudaFuncGetAttributes(cudaFuncAttributes* attributes, const void*) {
  *attributes = {};
  return Answer(&attributes->ptxVersion, gpu.architecture == 90 ? 90 : 80);
}

cudaError_t __wrap_cudaFuncSetAttribute(const void* function, cudaFuncAttribute, int bytes) {
  EXPECT_LE(bytes, gpu.shared_bytes_per_block);
  return Answer(&raised_shared_bytes[function], bytes);
}

// Registers are not known here, so they set no limit.
cudaError_t __wrap_cudaOccupancyMaxActiveBlocksPerMultiprocessor(int* blocks, const void* function,
                                                                 int threads,
                                                                 std::size_t shared_bytes) {
  const auto bytes = static_cast<int>(shared_bytes);
  return Answer(blocks,
                bytes > SharedBytesAllowed(function)
                    ? 0
                    : std::min(gpu.threads_per_processor / threads,
                               gpu.shared_bytes_per_processor / (bytes + kReservedSharedBytes)));
}

cudaError_t __wrap_cudaLaunchKernelExC(const cudaLaunchConfig_t* config, const void* function,
                                       void**) {
  ++launches;
  const dim3 grid = config->gridDim;
  EXPECT_NE(function, nullptr);
  EXPECT_TRUE(grid.x >= 1 && grid.x <= INT32_MAX) << grid.x;
  EXPECT_TRUE(std::min(grid.y, grid.z) >= 1 && std::max(grid.y, grid.z) <= 65535);
  EXPECT_TRUE(config->blockDim.x >= 1 && config->blockDim.x <= 1024) << config->blockDim.x;
  bool starts_early = false;
  for (const auto& attribute : std::span(config->attrs, config->numAttrs)) {
    starts_early |= attribute.id == cudaLaunchAttributeProgrammaticStreamSerialization;
    if (attribute.id == cudaLaunchAttributeClusterDimension) {
      const unsigned cluster = attribute.val.clusterDim.x;
      EXPECT_TRUE(gpu.architecture == 90 && cluster <= 8 && grid.x % cluster == 0) << cluster;
    } else if (attribute.id == cudaLaunchAttributeCooperative) {
      int blocks = 0;
      __wrap_cudaOccupancyMaxActiveBlocksPerMultiprocessor(
          &blocks, function, static_cast<int>(config->blockDim.x), config->dynamicSmemBytes);
      EXPECT_LE(grid.x, blocks * gpu.processors);
    }
  }
  EXPECT_LE(config->dynamicSmemBytes, SharedBytesAllowed(function));
  EXPECT_EQ(starts_early, gpu.architecture == 90) << "only Hopper's code waits for PDL";
  return cudaSuccess;
}

}  // extern "C"
// NOLINTEND(readability-identifier-naming,bugprone-reserved-identifier)

}  // namespace phi::testing
