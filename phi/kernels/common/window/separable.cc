#include "phi/kernels/common/window/separable.h"

namespace phi::inline v1 {

Separable::Separable(const Problem& problem, bool transposed) : dtype(problem.dtype) {
  const auto take = [&](const auto& geometry) {
    const Image& image = geometry.image;
    channels = image.channels_innermost ? image.channels() : 1;
    planes = image.samples() * (image.channels_innermost ? 1 : image.channels());
    AxisTaps* next = axes + kSeparableAxes - geometry.axes.size();
    for (const auto& axis : geometry.axes) *next++ = {axis, transposed};
  };
  if (problem.attributes.contains("kernel_size")) {
    const PoolGeometry pool(problem.inputs[0], problem.attributes);
    takes_max = pool.takes_max;
    take(pool);
  } else {
    take(ResampleGeometry(problem.inputs[0], problem.attributes));
  }
  skips_rows = std::ranges::any_of(std::span(axes, 2), [](const AxisTaps& axis) {
    return axis.MeanTaps() * Times(axis.results()) < 0.9 * Times(axis.sources());
  });
  for (int axis = 0; axis < kSeparableAxes; ++axis) {
    table_starts[axis + 1] =
        CheckedAdd(table_starts[axis], axes[axis].table_bytes(SizeOf(ComputeDType(dtype))));
  }
}

const std::vector<std::string_view>& SeparableOps() {
  static const std::vector<std::string_view> kOps = {"pool1d",
                                                     "pool1d_grad",
                                                     "pool2d",
                                                     "pool2d_grad",
                                                     "pool3d",
                                                     "pool3d_grad",
                                                     "max_pool1d_with_index",
                                                     "max_pool1d_with_index_grad",
                                                     "max_pool2d_with_index",
                                                     "max_pool2d_with_index_grad",
                                                     "max_pool3d_with_index",
                                                     "max_pool3d_with_index_grad",
                                                     "nearest_interp",
                                                     "nearest_interp_grad",
                                                     "linear_interp",
                                                     "linear_interp_grad",
                                                     "bilinear_interp",
                                                     "bilinear_interp_grad",
                                                     "trilinear_interp",
                                                     "trilinear_interp_grad",
                                                     "bicubic_interp",
                                                     "bicubic_interp_grad"};
  return kOps;
}

}  // namespace phi::inline v1
