#include "phi/kernels/gpu/arch/tma.h"

#include "phi/core/cuda/status.h"

namespace phi::inline v1::gpu {
namespace {

void Check(CUresult status) {
  if (status != CUDA_SUCCESS)
    throw DeviceError(
        StrCat("CUDA failed to describe a tensor: driver error ", static_cast<int>(status)));
}

}  // namespace

TensorMap::TensorMap(int element_bytes, std::int64_t width,
                     const std::array<Dim, kRank - 1>& outer) {
  static auto* const kEncode = PHI_DRIVER_FUNCTION(cuTensorMapEncodeTiled);
  std::array<cuuint64_t, kRank> sizes = {static_cast<cuuint64_t>(width)};
  std::array<cuuint64_t, kRank - 1> strides = {};
  std::array<cuuint32_t, kRank> spans = {static_cast<cuuint32_t>(kLineBytes / element_bytes)};
  std::array<cuuint32_t, kRank> steps = {1};
  for (int dim = 1; dim < kRank; ++dim) {
    const auto& [size, stride, count, step] = outer[dim - 1];
    sizes[dim] = size;
    strides[dim - 1] = stride * element_bytes;
    spans[dim] = static_cast<cuuint32_t>(count * step);
    steps[dim] = static_cast<cuuint32_t>(step);
  }
  Check(kEncode(&map_,
                element_bytes == 1 ? CU_TENSOR_MAP_DATA_TYPE_UINT8 : CU_TENSOR_MAP_DATA_TYPE_UINT16,
                kRank, nullptr, sizes.data(), strides.data(), spans.data(), steps.data(),
                CU_TENSOR_MAP_INTERLEAVE_NONE, CU_TENSOR_MAP_SWIZZLE_128B,
                CU_TENSOR_MAP_L2_PROMOTION_L2_128B, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE));
}

void TensorMap::Bind(const void* data) {
  static auto* const kReplace = PHI_DRIVER_FUNCTION(cuTensorMapReplaceAddress);
  Check(kReplace(&map_, const_cast<void*>(data)));
}

}  // namespace phi::inline v1::gpu
