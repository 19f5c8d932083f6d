#include "phi/kernels/gpu/window/shared_tile.h"

#include "phi/core/arithmetic.h"

namespace phi::inline v1::gpu {
namespace {

// A shared tile this large fits in no shared memory, and its sizes still fit in an int.
constexpr std::int64_t kTooManyBytes = 1 << 24;

SharedTile Shaped(BoxDims extents, std::int64_t interleave, int vecs, bool half_vecs) {
  SharedTile shared_tile{};
  const std::int64_t pixel_bytes = half_vecs ? kVecBytes / 2 : kVecBytes;
  if (static_cast<double>(extents[0] * extents[1]) * static_cast<double>(extents[2] * extents[3]) *
          vecs >
      kTooManyBytes) {
    extents = {1, 1, 1, kTooManyBytes / kVecBytes};
    vecs = 1;
  }
  const std::int64_t phase_bytes = CeilDiv(extents[3], interleave) * pixel_bytes;
  const std::int64_t line_bytes = (CeilDiv(phase_bytes * interleave, kVecBytes) | 1) * kVecBytes;
  shared_tile.extents = ToInts(extents);
  shared_tile.pitches = ToInts({line_bytes * vecs * extents[2] * extents[1],
                                line_bytes * vecs * extents[2], line_bytes * vecs, pixel_bytes});
  shared_tile.phase_bytes = static_cast<int>(phase_bytes);
  shared_tile.line_bytes = static_cast<int>(line_bytes);
  shared_tile.interleave = Divisor(interleave);
  shared_tile.vecs = Divisor(vecs);
  shared_tile.rows = BoxDivisor({extents[0], extents[1], extents[2], 1});
  return shared_tile;
}

void SetAccess(SharedTile& shared_tile, SharedTile::Access access, int alignment,
               std::int64_t row_items) {
  shared_tile.access = access;
  shared_tile.alignment = alignment;
  shared_tile.row_items = Divisor(row_items);
  shared_tile.columns = Divisor(row_items * shared_tile.vecs.value);
}

}  // namespace

IntDims ToInts(const BoxDims& dims) {
  IntDims ints;
  std::ranges::copy(dims, ints.begin());
  return ints;
}

BoxDivisor BoxesOf(const Tiling& tiling) {
  BoxDims counts;
  std::ranges::transform(tiling.cells(), tiling.extents(), counts.begin(), CeilDiv);
  return BoxDivisor(counts);
}

SharedTile SharedTile::Patch(const Tiling& tiling, int vecs, bool half_vecs) {
  BoxDims extents = tiling.patch_sizes();
  if (half_vecs) extents[3] = RoundUp(extents[3], 2);
  SharedTile shared_tile = Shaped(extents, half_vecs ? 1 : tiling[3].stride, vecs, half_vecs);
  for (int dim = 0; dim < kBoxDims; ++dim) {
    shared_tile.steps[dim] = static_cast<int>(tiling[dim].extent * tiling[dim].stride);
    shared_tile.shifts[dim] = static_cast<int>(tiling[dim].offsets.front());
  }
  return shared_tile;
}

SharedTile SharedTile::Tile(const Tiling& tiling, int vecs, bool half_vecs) {
  SharedTile shared_tile = Shaped(tiling.tile_sizes(), tiling[3].period, vecs, half_vecs);
  shared_tile.steps = shared_tile.extents;
  return shared_tile;
}

SharedTile SharedTile::Plain(const BoxDims& extents, int vecs) {
  SharedTile shared_tile = Shaped(extents, 1, vecs, false);
  shared_tile.steps = shared_tile.extents;
  return shared_tile;
}

bool SharedTile::Reaches(const ConvTensor& tensor) {
  return tensor.span() <= INT32_MAX / 2 &&
         std::ranges::max(PixelDims(tensor.sizes)) <= INT32_MAX / 4;
}

SharedTile SharedTile::Over(const ConvTensor& tensor, DType dtype,
                            std::int64_t channel_step) const {
  SharedTile shared_tile = *this;
  shared_tile.sizes = ToInts(PixelDims(tensor.sizes));
  shared_tile.strides = ToInts(PixelDims(tensor.strides));
  shared_tile.channel_stride = static_cast<int>(tensor.strides.channel);
  shared_tile.element_bytes = SizeOf(dtype);
  const auto are_multiples = [&](int unit, std::int64_t also) {
    for (int dim = 0; dim < kBoxDims - 1; ++dim) {
      if (shared_tile.sizes[dim] > 1 && shared_tile.strides[dim] % unit != 0) return false;
    }
    return also % unit == 0;
  };
  const int vec_elements = kVecBytes / SizeOf(dtype);

  if (pitches[3] == kVecBytes && shared_tile.channel_stride == 1 &&
      are_multiples(vec_elements, std::gcd(std::gcd(channel_step, tensor.sizes.channel),
                                           shared_tile.strides[3]))) {
    SetAccess(shared_tile, Access::kVecs, kVecBytes, extents[3]);
  } else if (shared_tile.strides[3] == 1 &&
             are_multiples(2,
                           std::gcd(shared_tile.sizes[3],
                                    tensor.sizes.channel == 1 ? 0 : shared_tile.channel_stride))) {
    const bool may_start_odd =
        shifts[3] % 2 != 0 || (steps[3] % 2 != 0 && steps[3] < shared_tile.sizes[3]);
    SetAccess(shared_tile, Access::kPixelPairs, 2 * SizeOf(dtype),
              CeilDiv(extents[3] + (may_start_odd ? 1 : 0), 2));
  } else {
    SetAccess(shared_tile, Access::kElements, 1, extents[3]);
  }
  return shared_tile;
}

void SharedTile::Bind(const void* pointer) {
  data = static_cast<std::byte*>(const_cast<void*>(pointer));
  if (!IsAligned(pointer, alignment)) SetAccess(*this, Access::kElements, 1, extents[3]);
}

double SharedTile::MoveCost(std::int64_t tensor_channels) const {
  const double lines = rows.count * vecs.value;
  const double setup = 60.0 * columns.value;
  if (channel_stride == 1) {
    // A part of each pixel makes short accesses, and an odd part splits sectors.
    const bool is_part = vecs.value * kVecBytes / 2 < tensor_channels;
    const double scatter = is_part ? (vecs.value % 2 == 0 ? 16.0 : 120.0) / vecs.value : 0;
    return setup + lines * extents[3] * ((access == Access::kVecs ? 24 : 48) + scatter);
  }
  // A row that is not whole also pays for the sectors that it shares at its ends.
  return setup + lines * (extents[3] + (extents[3] < sizes[3] ? 12 : 2)) *
                     (access == Access::kPixelPairs ? 28 : 44);
}

const char* SharedTileObstacle(const ConvProblem& problem) {
  if (problem.dtype == DType::kFloat64) return "it computes in float32";
  for (const ConvTensor& tensor :
       {problem.input, problem.filter, problem.output, problem.residual()}) {
    if (!SharedTile::Reaches(tensor)) return "a tensor is too large for 32-bit offsets";
  }
  for (const ConvAxis& axis : problem.shape.axes) {
    if (std::max({axis.window(), axis.padding, axis.stride * 64}) > kMaxWindow)
      return "a window, padding or stride is too large";
  }
  return nullptr;
}

std::vector<BoxDims> CandidateExtents(const BoxDims& cells, std::int64_t most_cells,
                                      std::int64_t width_step) {
  std::vector<BoxDims> boxes = {{1, 1, 1, 1}};
  for (int dim = kBoxDims - 1; dim >= 0; --dim) {
    const std::int64_t step = dim == kBoxDims - 1 ? width_step : 1;
    const std::int64_t units = CeilDiv(cells[dim], step);
    for (BoxDims box : std::exchange(boxes, {})) {
      const std::int64_t room = most_cells / Volume(box) / step;
      // Batch items share a box only if each is whole.
      const bool may_grow =
          dim > 0 || (box[1] == cells[1] && box[2] == cells[2] && box[3] >= cells[3]);
      for (std::int64_t most = may_grow ? std::min(units, room) : 1; most >= 1;) {
        const std::int64_t extent = EvenPart(units, most);
        box[dim] = extent * step;
        boxes.push_back(box);
        // Down by a quarter, without stepping over a power of two.
        most = std::max(extent * 3 / 4,
                        static_cast<std::int64_t>(std::bit_floor<std::uint64_t>(extent - 1)));
      }
    }
  }
  return boxes;
}

}  // namespace phi::inline v1::gpu
