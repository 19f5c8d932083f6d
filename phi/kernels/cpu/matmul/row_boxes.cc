#include "phi/kernels/cpu/matmul/row_boxes.h"

#include <cstring>

#include "phi/kernels/cpu/copy/copy_tile.h"

namespace phi::inline v1::cpu {

RowBoxes::RowBoxes(const Contraction& problem, std::int64_t most_rows)
    : images_(problem.rows[2].size), image_step_(problem.rows[2].step) {
  for (int i = 0; i < kWindowAxes; ++i) {
    const ContractionDim& outputs = problem.rows[i];
    const ContractionDim& taps = problem.terms[1 + i];
    axes_[i] = problem.is_windowed ? Axis{outputs, problem.window[i], outputs.step.position[i],
                                          taps.size, taps.step.position[i]}
                                   : Axis{outputs, {outputs.size, outputs.step.a}};
  }
  // Windows of several lines share most of their source only if the box has several lines too.
  const std::int64_t lines =
      axes_[1].taps > 1 ? std::min<std::int64_t>(axes_[1].outputs.size, 4) : 1;
  most_rows = std::min(most_rows, kMaxRows);
  axes_[0].extent = EvenPart(axes_[0].outputs.size, CeilDiv(most_rows, lines));
  axes_[1].extent = EvenPart(axes_[1].outputs.size, most_rows / axes_[0].extent);
}

bool RowBoxes::Fits(std::int64_t pixel_bytes) const {
  constexpr std::int64_t kMaxBytes = 4 << 20;
  return axes_[1].span(axes_[1].extent) <= kMaxBytes / pixel_bytes / patch_width();
}

std::vector<std::int64_t> RowBoxes::TapPixels() const {
  std::vector<std::int64_t> pixels;
  for (std::int64_t y = 0; y < axes_[1].taps; ++y) {
    for (std::int64_t x = 0; x < axes_[0].taps; ++x)
      pixels.push_back(y * axes_[1].dilation * patch_width() + x * axes_[0].dilation);
  }
  return pixels;
}

std::span<const BoxRow> RowBoxes::Load(std::int64_t box, const Offsets& origin,
                                       const Channels& channels, std::int8_t* patch,
                                       std::int64_t pitch, Rows& rows) const {
  std::array<std::int64_t, kWindowAxes> counts;
  std::array<Range, kWindowAxes> inside;
  Offsets corner = origin;
  std::int64_t source = 0;
  bool meets_padding = false;
  for (int i = 0; i < kWindowAxes; ++i) {
    const Axis& axis = axes_[i];
    const std::int64_t first = box % axis.boxes() * axis.extent;
    box /= axis.boxes();
    counts[i] = std::min(axis.extent, axis.outputs.size - first);
    corner = corner.After(axis.outputs.step, first);
    const std::int64_t start = first * axis.stride - axis.source.padding;
    inside[i] = Inside(start, 1, axis.span(counts[i]), axis.source.size);
    meets_padding |= inside[i].end - inside[i].begin < axis.span(counts[i]);
    if (inside[i].begin < inside[i].end) source += (start + inside[i].begin) * axis.source.stride;
  }
  corner = corner.After(image_step_, box);
  source += box * image_step_.a;

  if (meets_padding) std::memset(patch, 0, patch_pixels() * pitch);
  for (std::int64_t y = inside[1].begin; y < inside[1].end && inside[0].begin < inside[0].end;
       ++y, source += axes_[1].source.stride) {
    CopyTile(1, TileAt(channels.a + source, axes_[0].source.stride, channels.stride),
             TileAt(patch + (y * patch_width() + inside[0].begin) * pitch, pitch),
             inside[0].end - inside[0].begin, channels.count);
  }

  BoxRow* row = rows.data();
  for (std::int64_t y = 0; y < counts[1]; ++y) {
    const Offsets line = corner.After(axes_[1].outputs.step, y);
    for (std::int64_t x = 0; x < counts[0]; ++x) {
      const Offsets place = line.After(axes_[0].outputs.step, x);
      *row++ = {y * axes_[1].stride * patch_width() + x * axes_[0].stride, place.c,
                place.row_scale};
    }
  }
  return {rows.data(), row};
}

}  // namespace phi::inline v1::cpu
