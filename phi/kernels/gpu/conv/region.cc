#include "phi/kernels/gpu/conv/region.h"

#include "phi/core/arithmetic.h"

namespace phi::inline v1::gpu {
namespace {

// A region this large fits in no shared memory, and its sizes still fit in an int.
constexpr std::int64_t kTooManyBytes = 1 << 24;
constexpr std::int64_t kMostWindow = 4096;

Region Shaped(BoxDims extents, std::int64_t interleave, int atoms, bool half_atoms) {
  Region region{};
  const std::int64_t pixel_bytes = half_atoms ? kAtomBytes / 2 : kAtomBytes;
  if (static_cast<double>(extents[0] * extents[1]) * static_cast<double>(extents[2] * extents[3]) *
          atoms >
      kTooManyBytes / kAtomBytes) {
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
  region.columns = Divisor(atoms * extents[3]);
  region.pixels = BoxDivisor(extents);
  return region;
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

bool Region::Reaches(const ConvTensor& tensor) {
  return tensor.span() <= INT32_MAX / 2 &&
         std::ranges::max(PixelDims(tensor.sizes)) <= INT32_MAX / 4;
}

Region Region::Over(const ConvTensor& tensor, DType dtype, std::int64_t channel_step) const {
  Region region = *this;
  region.sizes = ToInts(PixelDims(tensor.sizes));
  region.strides = ToInts(PixelDims(tensor.strides));
  region.channel_stride = static_cast<int>(tensor.strides.channel);
  const auto are_multiples = [&](int unit, std::int64_t also) {
    for (int dim = 0; dim < kBoxDims - 1; ++dim) {
      if (region.sizes[dim] > 1 && region.strides[dim] % unit != 0) return false;
    }
    return also % unit == 0;
  };
  const int atom_elements = kAtomBytes / SizeOf(dtype);
  BoxDims item_sizes = {extents[0], extents[1], extents[2], extents[3]};
  region.access = Access::kElements;
  region.alignment = 1;
  if (pitches[3] == kAtomBytes && region.channel_stride == 1 &&
      are_multiples(atom_elements,
                    std::gcd(std::gcd(channel_step, tensor.sizes.channel), region.strides[3]))) {
    region.access = Access::kAtoms;
    region.alignment = kAtomBytes;
  } else if (region.strides[3] == 1 &&
             are_multiples(2, std::gcd(region.sizes[3],
                                       tensor.sizes.channel == 1 ? 0 : region.channel_stride))) {
    region.access = Access::kPixelPairs;
    region.alignment = 2 * SizeOf(dtype);
    const bool may_start_odd =
        shifts[3] % 2 != 0 || (steps[3] % 2 != 0 && steps[3] < region.sizes[3]);
    item_sizes[3] = CeilDiv(extents[3] + (may_start_odd ? 1 : 0), 2);
  }
  region.items = BoxDivisor(item_sizes);
  return region;
}

void Region::Bind(const void* pointer) {
  data = static_cast<std::byte*>(const_cast<void*>(pointer));
  if (IsAligned(pointer, alignment)) return;
  access = Access::kElements;
  items = pixels;
}

double Region::MoveCost() const {
  const double rows = extents[0] * extents[1] * extents[2] * atoms.value;
  if (access == Access::kAtoms) return rows * extents[3] * (atoms.value == 1 ? 32 : 16);
  // A row that is not whole also pays for the sectors that it shares at its ends.
  const int ends = channel_stride != 1 && extents[3] < sizes[3] ? 12 : 2;
  return rows * (extents[3] + ends) * (access == Access::kPixelPairs ? 36 : 60);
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
        const std::int64_t extent = CeilDiv(units, CeilDiv(units, most));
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
