#include "phi/kernels/gpu/arch/tma.h"

#include <utility>

#include "phi/core/cuda/status.h"

namespace phi::inline v1::gpu {
namespace {

void Check(CUresult status) {
  if (status != CUDA_SUCCESS)
    throw DeviceError(
        StrCat("CUDA failed to describe a tensor: driver error ", static_cast<int>(status)));
}

CUtensorMapSwizzle SwizzleOf(int line_bytes) {
  return line_bytes == 64 ? CU_TENSOR_MAP_SWIZZLE_64B : CU_TENSOR_MAP_SWIZZLE_128B;
}

// Where the last window starts, from the axis's last position.
std::int64_t UpperCorner(const TensorMap::WindowDim& axis) {
  return axis.first + (axis.windows - 1) * axis.step - (axis.size - 1);
}

}  // namespace

TensorMap::TensorMap(int element_bytes, std::int64_t width, const std::array<Dim, kRank - 1>& outer,
                     int line_bytes) {
  static auto* const kEncode = PHI_DRIVER_FUNCTION(cuTensorMapEncodeTiled);
  std::array<cuuint64_t, kRank> sizes = {static_cast<cuuint64_t>(width)};
  std::array<cuuint64_t, kRank - 1> strides = {};
  std::array<cuuint32_t, kRank> spans = {static_cast<cuuint32_t>(line_bytes / element_bytes)};
  std::array<cuuint32_t, kRank> steps = {1};
  for (int dim = 1; dim < kRank; ++dim) {
    const auto& [size, stride, count, step] = outer[dim - 1];
    sizes[dim] = size;
    strides[dim - 1] = stride * element_bytes;
    spans[dim] = static_cast<cuuint32_t>(count * step);
    steps[dim] = static_cast<cuuint32_t>(step);
  }
  const CUtensorMapDataType type = element_bytes == 1   ? CU_TENSOR_MAP_DATA_TYPE_UINT8
                                   : element_bytes == 2 ? CU_TENSOR_MAP_DATA_TYPE_UINT16
                                                        : CU_TENSOR_MAP_DATA_TYPE_TFLOAT32;
  Check(kEncode(&map_, type, kRank, nullptr, sizes.data(), strides.data(), spans.data(),
                steps.data(), CU_TENSOR_MAP_INTERLEAVE_NONE, SwizzleOf(line_bytes),
                CU_TENSOR_MAP_L2_PROMOTION_L2_128B, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE));
}

bool TensorMap::WindowDim::Fits(std::int64_t reach) const {
  return size > 0 && step <= kMaxStep && std::in_range<std::int8_t>(first) &&
         std::in_range<std::int8_t>(UpperCorner(*this)) && std::in_range<std::uint8_t>(reach);
}

TensorMap::TensorMap(std::int64_t channels, const std::array<WindowDim, 2>& axes,
                     std::int64_t images, std::int64_t image_stride, int pixels, int line_bytes) {
  static auto* const kEncode = PHI_DRIVER_FUNCTION(cuTensorMapEncodeIm2col);
  std::array<cuuint64_t, 4> sizes = {static_cast<cuuint64_t>(channels), 0, 0,
                                     static_cast<cuuint64_t>(images)};
  std::array<cuuint64_t, 3> strides = {0, 0, static_cast<cuuint64_t>(image_stride)};
  std::array<cuuint32_t, 4> steps = {1, 1, 1, 1};
  std::array<int, 2> lower = {};
  std::array<int, 2> upper = {};
  for (int i = 0; i < 2; ++i) {
    sizes[i + 1] = axes[i].size;
    strides[i] = axes[i].stride;
    steps[i + 1] = static_cast<cuuint32_t>(axes[i].step);
    lower[i] = static_cast<int>(axes[i].first);
    upper[i] = static_cast<int>(UpperCorner(axes[i]));
  }
  Check(kEncode(&map_, CU_TENSOR_MAP_DATA_TYPE_UINT8, sizes.size(), nullptr, sizes.data(),
                strides.data(), lower.data(), upper.data(), line_bytes, pixels, steps.data(),
                CU_TENSOR_MAP_INTERLEAVE_NONE, SwizzleOf(line_bytes),
                CU_TENSOR_MAP_L2_PROMOTION_L2_128B, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE));
}

void TensorMap::Bind(const void* data) {
  static auto* const kReplace = PHI_DRIVER_FUNCTION(cuTensorMapReplaceAddress);
  Check(kReplace(&map_, const_cast<void*>(data)));
}

}  // namespace phi::inline v1::gpu
