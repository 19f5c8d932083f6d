#include "phi/kernels/cpu/matmul/row_boxes.h"

namespace phi::inline v1::cpu {

RowBoxes::RowBoxes(const Contraction& problem, std::int64_t most_rows, std::int64_t lines,
                   std::int64_t line_step)
    : images_(problem.rows[2].size), image_step_(problem.rows[2].step) {
  for (int i = 0; i < kWindowAxes; ++i) {
    const ContractionDim& outputs = problem.rows[i];
    const ContractionDim& taps = problem.terms[1 + i];
    axes_[i] = problem.is_windowed ? Axis{outputs, problem.window[i], outputs.step.position[i],
                                          taps.size, taps.step.position[i]}
                                   : Axis{outputs, {outputs.size, outputs.step.a}};
  }
  lines = axes_[1].taps > 1 ? std::min(axes_[1].outputs.size, lines) : 1;
  most_rows = std::min(most_rows, kMaxRows);
  axes_[0].extent = EvenPart(axes_[0].outputs.size, CeilDiv(most_rows, lines));
  const std::int64_t most_lines = most_rows / axes_[0].extent;
  axes_[1].extent =
      most_lines >= axes_[1].outputs.size
          ? axes_[1].outputs.size
          : line_step * EvenPart(CeilDiv(axes_[1].outputs.size, line_step), most_lines / line_step);
}

bool RowBoxes::Fits(std::int64_t pixel_bytes) const {
  constexpr std::int64_t kMaxBytes = 4 << 20;
  return axes_[1].span() <= kMaxBytes / pixel_bytes / patch_width();
}

std::vector<std::int64_t> RowBoxes::TapPixels() const {
  std::vector<std::int64_t> pixels;
  for (std::int64_t y = 0; y < axes_[1].taps; ++y) {
    for (std::int64_t x = 0; x < axes_[0].taps; ++x)
      pixels.push_back(y * axes_[1].patch_dilation() * patch_width() +
                       x * axes_[0].patch_dilation());
  }
  return pixels;
}

RowBoxes::Box RowBoxes::At(std::int64_t index, const Offsets& origin) const {
  Box box;
  PatchSource& source = box.source;
  source.width = patch_width();
  std::array<std::int64_t, kWindowAxes> counts;
  Offsets corner = origin;
  for (int i = 0; i < kWindowAxes; ++i) {
    const Axis& axis = axes_[i];
    const std::int64_t first = index % axis.boxes() * axis.extent;
    index /= axis.boxes();
    counts[i] = std::min(axis.extent, axis.outputs.size - first);
    corner = corner.After(axis.outputs.step, first);
    const std::int64_t pieces = axis.patch_dilation() < axis.dilation ? axis.taps : 1;
    (i == 0 ? source.across : source.down) = {
        axis.source,
        first * axis.stride - axis.source.padding,
        axis.reach(counts[i]) + (axis.taps - pieces) * axis.dilation,
        pieces,
        axis.dilation,
        axis.patch_dilation()};
  }
  corner = corner.After(image_step_, index);
  source.offset = origin.a + index * image_step_.a;

  const BoxRow step = {axes_[0].stride, axes_[0].outputs.step.c, axes_[0].outputs.step.row_scale};
  BoxRow* row = box.storage.data();
  for (std::int64_t y = 0; y < counts[1]; ++y) {
    const Offsets line = corner.After(axes_[1].outputs.step, y);
    const std::int64_t pixel = y * axes_[1].stride * source.width;
    for (std::int64_t x = 0; x < counts[0]; ++x)
      *row++ = {pixel + x * step.pixel, line.c + x * step.c, line.row_scale + x * step.row_scale};
  }
  box.count = counts[0] * counts[1];
  box.across = counts[0];
  return box;
}

}  // namespace phi::inline v1::cpu
