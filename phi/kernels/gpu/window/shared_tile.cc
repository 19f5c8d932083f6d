#include "phi/kernels/gpu/window/shared_tile.h"

#include "phi/core/arithmetic.h"

namespace phi::inline v1::gpu {
namespace {

// A region this large fits in no shared memory, and its sizes still fit in an int.
constexpr std::int64_t kTooManyBytes = 1 << 24;

Region Shaped(BoxDims extents, std::int64_t interleave, int atoms, bool half_atoms) {
  Region region{};
  const std::int64_t pixel_bytes = half_atoms ? kAtomBytes / 2 : kAtomBytes;
  if (static_cast<double>(extents[0] * extents[1]) * static_cast<double>(extents[2] * extents[3]) *
          atoms >
      kTooManyBytes) {
    extents = {1, 1, 1, kTooManyBytes / kAtomBytes};
    atoms = 1;
  }
  const std::int64_t phase_bytes = CeilDiv(extents[3], interleave) * pixel_bytes;
  const std::int64_t line_bytes = (CeilDiv(phase_bytes * interleave, kAtomBytes) | 1) * kAtomBytes;
  region.extents = ToInts(extents);
  region.pitches = ToInts({line_bytes * atoms * extents[2] * extents[1],
                           line_bytes * atoms * extents[2], line_bytes * atoms, pixel_bytes});
  region.phase_bytes = static_cast<int>(phase_bytes);
  region.line_bytes = static_cast<int>(line_bytes);
  region.interleave = Divisor(interleave);
  region.atoms = Divisor(atoms);
  region.rows = BoxDivisor({extents[0], extents[1], extents[2], 1});
  return region;
}

void SetAccess(Region& region, Region::Access access, int alignment, std::int64_t row_items) {
  region.access = access;
  region.alignment = alignment;
  region.row_items = Divisor(row_items);
  region.columns = Divisor(row_items * region.atoms.value);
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

Region Region::Patch(const Tiling& tiling, int atoms, bool half_atoms) {
  BoxDims extents = tiling.patch_sizes();
  if (half_atoms) extents[3] = RoundUp(extents[3], 2);
  Region region = Shaped(extents, half_atoms ? 1 : tiling[3].stride, atoms, half_atoms);
  for (int dim = 0; dim < kBoxDims; ++dim) {
    region.steps[dim] = static_cast<int>(tiling[dim].extent * tiling[dim].stride);
    region.shifts[dim] = static_cast<int>(tiling[dim].offsets.front());
  }
  return region;
}

Region Region::Tile(const Tiling& tiling, int atoms, bool half_atoms) {
  Region region = Shaped(tiling.tile_sizes(), tiling[3].period, atoms, half_atoms);
  region.steps = region.extents;
  return region;
}

Region Region::Plain(const BoxDims& extents, int atoms) {
  Region region = Shaped(extents, 1, atoms, false);
  region.steps = region.extents;
  return region;
}

bool Region::Reaches(const ConvTensor& tensor) {
  return tensor.span() <= INT32_MAX / 2 &&
         std::ranges::max(PixelDims(tensor.sizes)) <= INT32_MAX / 4;
}

Region Region::Over(const ConvTensor& tensor, DType dtype, std::int64_t channel_step) const {
  Region region = *this;
  region.sizes = ToInts(PixelDims(tensor.sizes));
  region.strides = ToInts(PixelDims(tensor.strides));
  region.channel_stride = static_cast<int>(tensor.strides.channel);
  region.element_bytes = SizeOf(dtype);
  const auto are_multiples = [&](int unit, std::int64_t also) {
    for (int dim = 0; dim < kBoxDims - 1; ++dim) {
      if (region.sizes[dim] > 1 && region.strides[dim] % unit != 0) return false;
    }
    return also % unit == 0;
  };
  const int atom_elements = kAtomBytes / SizeOf(dtype);

  if (pitches[3] == kAtomBytes && region.channel_stride == 1 &&
      are_multiples(atom_elements,
                    std::gcd(std::gcd(channel_step, tensor.sizes.channel), region.strides[3]))) {
    SetAccess(region, Access::kAtoms, kAtomBytes, extents[3]);
  } else if (region.strides[3] == 1 &&
             are_multiples(2, std::gcd(region.sizes[3],
                                       tensor.sizes.channel == 1 ? 0 : region.channel_stride))) {
    const bool may_start_odd =
        shifts[3] % 2 != 0 || (steps[3] % 2 != 0 && steps[3] < region.sizes[3]);
    SetAccess(region, Access::kPixelPairs, 2 * SizeOf(dtype),
              CeilDiv(extents[3] + (may_start_odd ? 1 : 0), 2));
  } else {
    SetAccess(region, Access::kElements, 1, extents[3]);
  }
  return region;
}

void Region::Bind(const void* pointer) {
  data = static_cast<std::byte*>(const_cast<void*>(pointer));
  if (!IsAligned(pointer, alignment)) SetAccess(*this, Access::kElements, 1, extents[3]);
}

double Region::MoveCost(std::int64_t tensor_channels) const {
  const double lines = rows.count * atoms.value;
  const double setup = 60.0 * columns.value;
  if (channel_stride == 1) {
    // A part of each pixel makes short accesses, and an odd part splits sectors.
    const bool is_part = atoms.value * kAtomBytes / 2 < tensor_channels;
    const double scatter = is_part ? (atoms.value % 2 == 0 ? 16.0 : 120.0) / atoms.value : 0;
    return setup + lines * extents[3] * ((access == Access::kAtoms ? 24 : 48) + scatter);
  }
  // A row that is not whole also pays for the sectors that it shares at its ends.
  return setup + lines * (extents[3] + (extents[3] < sizes[3] ? 12 : 2)) *
                     (access == Access::kPixelPairs ? 28 : 44);
}

const char* RegionObstacle(const ConvProblem& problem) {
  if (problem.dtype == DType::kFloat64) return "it computes in float32";
  for (const ConvTensor& tensor : {problem.input, problem.filter, problem.output,
                                   problem.epilogue.residual.value_or(problem.output)}) {
    if (!Region::Reaches(tensor)) return "a tensor is too large for 32-bit offsets";
  }
  for (const ConvAxis& axis : problem.shape.axes) {
    if (std::max({axis.window(), axis.padding, axis.stride * 64}) > kMostWindow)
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
