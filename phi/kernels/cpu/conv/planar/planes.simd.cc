#include "phi/kernels/cpu/conv/planar/planes.h"

#include "phi/kernels/cpu/runtime/estimate.h"
#include "phi/kernels/cpu/vec/memory_hints.h"

namespace phi::inline v1::cpu {

void Planes::Cut(Tiling& tiling, int sliding_dim, std::int64_t extent) {
  BoxDims extents = tiling.cells();
  std::fill_n(extents.begin(), sliding_dim, 1);
  extents[sliding_dim] = extent;
  tiling.SetExtents(extents);
}

Planes::Planes(const Tiling& tiling, int sliding_dim)
    : tiling_(tiling), sliding_dim_(sliding_dim), sizes_(tiling.extents()) {
  const TiledAxis& axis = tiling[sliding_dim];
  std::vector<std::int64_t> offsets = axis.offsets;
  if (axis.stride > 1)
    std::ranges::sort(offsets, {}, [&](std::int64_t each) { return KeyOf(each); });
  for (const std::int64_t offset : offsets) {
    Run* const last = sliding_runs_.empty() ? nullptr : &sliding_runs_.back();
    if (last != nullptr && (offset - last->offset) % axis.stride == 0 &&
        (offset - last->offset) / axis.stride <= last->halo + axis.extent) {
      last->halo = (offset - last->offset) / axis.stride;
    } else {
      sliding_runs_.push_back({offset, 0});
    }
  }
  sizes_[sliding_dim] += std::ranges::max(sliding_runs_, {}, &Run::halo).halo;
  for (int dim = 0; dim < kBoxDims; ++dim)
    counts_[dim] = dim == sliding_dim ? std::ssize(sliding_runs_) : std::ssize(tiling[dim].offsets);
  plane_strides_ = PackedStrides(counts_, RoundUp(Volume(sizes_), kLanes));
  // An odd number of lines spreads the channels over all of the cache's sets.
  constexpr std::int64_t kLine = kLineBytes / kFloatBytes;
  pitch_ = (CeilDiv(counts_[0] * plane_strides_[0], kLine) | 1) * kLine;
}

std::pair<std::int64_t, std::int64_t> Planes::KeyOf(std::int64_t offset) const {
  const TiledAxis& axis = tiling_[sliding_dim_];
  return {(offset - axis.offsets.front()) % axis.stride, offset};
}

std::int64_t Planes::PlaceOf(int dim, std::int64_t offset) const {
  const std::vector<std::int64_t>& offsets = tiling_[dim].offsets;
  if (dim != sliding_dim_)
    return (std::ranges::lower_bound(offsets, offset) - offsets.begin()) * plane_strides_[dim];
  const auto run = std::ranges::upper_bound(sliding_runs_, KeyOf(offset), {},
                                            [&](const Run& each) { return KeyOf(each.offset); }) -
                   1;
  return (run - sliding_runs_.begin()) * plane_strides_[dim] +
         (offset - run->offset) / tiling_[dim].stride * PackedStrides(sizes_, 1)[dim];
}

Planes::Run Planes::RunAt(int dim, std::int64_t index) const {
  return dim == sliding_dim_ ? sliding_runs_[index] : Run{tiling_[dim].offsets[index], 0};
}

Range Planes::InsideOf(const Box& box, int dim, const Run& run) const {
  const TiledAxis& axis = tiling_[dim];
  return Inside(box.first_cell[dim] * axis.stride + run.offset, axis.stride,
                box.cells[dim] + run.halo, axis.source_size);
}

void Planes::Clear(const Box& box, std::int64_t channels, float* patch) const {
  for (int dim = 1; dim < kBoxDims; ++dim) {
    const TiledAxis& axis = tiling_[dim];
    const std::int64_t first = box.first_cell[dim] * axis.stride;
    if (first + axis.offsets.front() < 0 ||
        first + (box.cells[dim] - 1) * axis.stride + axis.offsets.back() >= axis.source_size)
      return static_cast<void>(std::fill_n(patch, channels * pitch_, 0.0F));
  }
}

BlockLayout Planes::LayoutOf(DType dtype, const ConvDims& strides, std::int64_t channels,
                             const BoxDims& sizes) const {
  BoxDims steps = PixelDims(strides);
  for (int dim = 0; dim < kBoxDims; ++dim) steps[dim] *= sizes[dim] > 1 ? tiling_[dim].stride : 1;
  return PlanarLayout(dtype, channels, strides.channel, pitch_, sizes, steps,
                      PackedStrides(sizes_, 1));
}

void Planes::Load(const Box& box, DType dtype, const ConvDims& strides, const void* source,
                  std::int64_t channels, float* patch) const {
  ForEachIndex(counts_, [&](const BoxDims& index) {
    BoxDims sizes;
    BoxDims skipped;
    BoxDims first;
    for (int dim = 0; dim < kBoxDims; ++dim) {
      const Run run = RunAt(dim, index[dim]);
      const Range inside = InsideOf(box, dim, run);
      if (inside.begin == inside.end) return;
      sizes[dim] = inside.end - inside.begin;
      skipped[dim] = inside.begin;
      first[dim] = (box.first_cell[dim] + inside.begin) * tiling_[dim].stride + run.offset;
    }
    PackBlock(LayoutOf(dtype, strides, channels, sizes),
              Advance(source, Dot(first, PixelDims(strides)) * SizeOf(dtype)),
              patch + Dot(index, plane_strides_) + Dot(skipped, PackedStrides(sizes_, 1)),
              ChannelTail::kExact);
  });
}

double Planes::Cycles(DType dtype, const ConvDims& strides, std::int64_t channels) const {
  // Padding along the width keeps neighbouring rows from being copied as one.
  BoxDims sizes = sizes_;
  if (counts_[3] > 1 && sizes[3] > 1) --sizes[3];
  // With the channels last, each plane fetches its pixels' lines anew, and they lie apart.
  const double moving = (strides.channel == 1 && channels > 1 ? 1.6 : 1) *
                        MoveCycles(LayoutOf(dtype, strides, channels, sizes));
  // The planes overflow the first cache, so each vector waits for its line.
  return Times(count()) * (moving + Times(Volume(sizes), channels, 3.0 / kLanes));
}

}  // namespace phi::inline v1::cpu
