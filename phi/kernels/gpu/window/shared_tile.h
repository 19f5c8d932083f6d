// A box's part of an image, as it lies in shared memory.
//
// Whatever the tensor's layout, a pixel's channels are kept in vectors (vecs) of 16 bytes. A line
// holds one vector of each pixel of a row. Where cells are s pixels apart, the line has the pixels
// 0, s, 2s,
// ... first, then 1, s + 1, ..., so that neighbouring cells always read neighbouring vectors. A
// line is an odd number of vectors long, which keeps the other direction free of bank conflicts
// too.
#pragma once

#include <vector>

#include "phi/kernels/common/window/tiling.h"
#include "phi/kernels/gpu/arch/divisor.h"
#include "phi/kernels/gpu/arch/sizes.h"
#include "phi/kernels/gpu/conv/launched_kernel.h"

namespace phi::inline v1::gpu {

using IntDims = std::array<int, kBoxDims>;

IntDims ToInts(const BoxDims& dims);

/// Splits a row-major index into its four dims.
struct BoxDivisor {
  BoxDivisor() = default;
  explicit BoxDivisor(const BoxDims& sizes)
      : count(static_cast<int>(Volume(sizes))),
        inner{Divisor(sizes[1]), Divisor(sizes[2]), Divisor(sizes[3])} {}

#ifdef __CUDACC__
  __device__ __forceinline__ IntDims Split(int index) const {
    const int x = inner[2].Split(index);
    const int y = inner[1].Split(index);
    const int z = inner[0].Split(index);
    return {index, z, y, x};
  }
#endif

  int count;
  std::array<Divisor, kConvAxes> inner;
};

/// The numbering of a tiling's boxes.
BoxDivisor BoxesOf(const Tiling& tiling);

struct SharedTile {
  /// How a thread moves its part.
  enum class Access : std::uint8_t { kVecs, kPixelPairs, kElements };

  /// What a box reads. With `half_vecs`, a pixel has 8 bytes and a vector spans two pixels.
  static SharedTile Patch(const Tiling& tiling, int vecs, bool half_vecs = false);
  /// What a box computes.
  static SharedTile Tile(const Tiling& tiling, int vecs, bool half_vecs = false);

  /// A box of a tensor itself.
  static SharedTile Plain(const BoxDims& extents, int vecs);

  /// Whether a tensor's offsets fit in 32 bits.
  static bool Reaches(const ConvTensor& tensor);
  /// `channel_step` divides the first channel, and the count, of every part that will be moved.
  SharedTile Over(const ConvTensor& tensor, DType dtype, std::int64_t channel_step) const;
  /// Falls back to single elements if `pointer` is misaligned.
  void Bind(const void* pointer);

  PHI_INLINE int bytes() const { return extents[0] * pitches[0]; }
  /// An estimate of the instructions that moving it takes, summed over threads.
  double MoveCost(std::int64_t tensor_channels) const;

  /// In bytes, for a position on the host or the device.
  PHI_INLINE int Offset(const IntDims& at, int vec) const {
#ifdef __CUDA_ARCH__
    const int cell = interleave.Divide(at[3]);
#else
    const int cell = at[3] / interleave.value;
#endif
    return at[0] * pitches[0] + at[1] * pitches[1] + at[2] * pitches[2] + cell * pitches[3] +
           (at[3] - cell * interleave.value) * phase_bytes + vec * line_bytes;
  }

  IntDims extents;
  /// Box b starts at position b * steps + shifts.
  IntDims steps;
  IntDims shifts;
  IntDims pitches;
  int phase_bytes;
  int line_bytes;
  Divisor interleave;
  Divisor vecs;

  std::byte* data;
  IntDims sizes;
  IntDims strides;
  int channel_stride;
  int element_bytes;
  Access access;
  int alignment;
  /// [batch, depth, height, 1].
  BoxDivisor rows;
  /// The pixels, or pairs of pixels, of one line, and of all the lines of one row.
  Divisor row_items;
  Divisor columns;
};

/// The shared tiles of one box.
struct SharedTiles {
  void Bind(const ConvImages& images) {
    patch.Bind(images.source);
    tile.Bind(images.tiled);
    residual.Bind(images.residual);
  }

  SharedTile patch;
  SharedTile tile;
  SharedTile residual;
};

/// The largest window or padding that SharedTileObstacle lets through.
inline constexpr std::int64_t kMaxWindow = 4096;

/// Why the kernels that work on shared tiles cannot take the problem, or null.
const char* SharedTileObstacle(const ConvProblem& problem);

/// The extents worth trying for `cells`, with at most `most_cells` in a box. Each width is a
/// multiple of `width_step`.
std::vector<BoxDims> CandidateExtents(const BoxDims& cells, std::int64_t most_cells,
                                      std::int64_t width_step);

}  // namespace phi::inline v1::gpu
