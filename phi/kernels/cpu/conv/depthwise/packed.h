// Convolutions whose groups fit in a vector: depthwise ones, and groups of 2, 4 or 8 channels.
//
// Each lane keeps its source channel. Within a group of G, lane c feeds result channel c ^ r in the
// r-th of G sums, so lanes are swapped once for each result and not once for each product.
#pragma once

#include "phi/kernels/cpu/conv/tiled_conv.h"
#include "phi/kernels/cpu/vec/lanes.h"

namespace phi::inline v1::cpu {

/// Channels-last, whole pixels are read in the order of memory, unless a window of them overflows
/// the first-level cache. Channels-first, a slab is one vector, unless that has too few pixels to
/// repay a box's fixed costs.
inline std::int64_t SlabChannels(const ConvProblem& problem) {
  constexpr std::int64_t kLeastBoxVectors = 256;
  constexpr std::int64_t kLeastSlabs = 8;
  const ConvShape& shape = problem.shape;
  const std::int64_t vectors = CeilDiv(shape.in_channels, kLanes);
  const std::int64_t most =
      problem.input.order() == ChannelOrder::kFirst
          ? std::min(kLeastBoxVectors / (shape.batch * shape.input_pixels()), vectors / kLeastSlabs)
      : shape.taps() <= 16 ? 160 / kLanes
      : shape.taps() <= 64 ? 96 / kLanes
                           : 1;
  return EvenPart(vectors, std::max<std::int64_t>(most, 1)) * kLanes;
}

/// What copying a box costs each vector of channels, past its instructions. No arithmetic hides the
/// wait for an image outside the caches, nor that for the second cache, at 8 cycles a line.
inline double WaitCycles(const ConvProblem& problem, const Tiling& tiling, int tasks) {
  const double patch = Times(Volume(tiling.patch_sizes()));
  const bool is_far =
      problem.source().elements() * SizeOf(problem.dtype) > tasks * CoreCacheBytes();
  const bool moves_lines =
      problem.source().strides.channel == 1 && problem.shape.groups == problem.shape.in_channels;
  return (is_far ? 2 * patch : 0) + (moves_lines ? 8.0 * sizeof(Vec) / kLineBytes *
                                                       (patch + Times(Volume(tiling.tile_sizes())))
                                                 : 0);
}

/// Calls visit(offset in the filter, index among [tap][swap][lane]) for a vector of source
/// channels.
template <int kGroup, class Visit>
void ForEachWeight(const ConvProblem& problem, std::int64_t first_channel, const Visit& visit) {
  const PhasedConv conv(problem);
  const std::int64_t lanes =
      std::min<std::int64_t>(kLanes, problem.shape.in_channels - first_channel);
  BoxDims taps = PixelDims(problem.filter.sizes);
  taps[0] = 1;
  std::int64_t index = 0;
  ForEachIndex(taps, [&](const BoxDims& tap) {
    const std::int64_t start = Dot(tap, PixelDims(conv.filter));
    for (int swap = 0; swap < kGroup; ++swap, index += kLanes) {
      for (int lane = 0; lane < lanes; ++lane) {
        const int source = lane % kGroup;
        visit(start + (first_channel + lane) / kGroup * conv.filter_group +
                  (source ^ swap) * conv.filter.outer + source * conv.filter.channel,
              index + lane);
      }
    }
  });
}

/// All of a forward pass or an input gradient but its arithmetic.
template <int kGroup>
class DepthwisePackedBase : public TiledConv {
 public:
  DepthwisePackedBase(const ConvProblem& given, int threads)
      : TiledConv(given, threads), vector_size(given.shape.taps() * kGroup * kLanes) {
    slab_sources = slab_results = block_results = patch_pitch = tile_pitch = SlabChannels(given);
    writes_in_place = CanWriteInPlace(kLanes);
    filter_parts = CeilDiv(given.shape.in_channels, kLanes);
    filter_bytes = filter_parts * vector_size * std::int64_t{sizeof(float)};
    // A large filter needs a large box, or most of its patch would be overlap.
    const std::int64_t room =
        CoreCacheBytes() / (given.shape.taps() > 64 ? 2 : 4) / std::int64_t{sizeof(float)};
    Cut([&] {
      return (Volume(tiling.patch_sizes()) + Volume(tiling.tile_sizes())) * patch_pitch <= room;
    });
  }

  void PackFilter(std::int64_t part, const void* filter, void* packed) const override {
    float* to = static_cast<float*>(packed) + part * vector_size;
    std::fill_n(to, vector_size, 0.0F);
    WithFloatType(problem.dtype, [&]<class T>(T) {
      ForEachWeight<kGroup>(problem, part * kLanes, [&](std::int64_t offset, std::int64_t index) {
        to[index] = Convert<float>(static_cast<const T*>(filter)[offset]);
      });
    });
  }

  double PackingCycles() const override { return Times(problem.filter.elements(), 3); }

  const float* SlabFilter(const Work& work) const {
    return static_cast<const float*>(work.filter) + work.slab * slab_results / kLanes * vector_size;
  }

  /// The packed weights of one vector of channels.
  std::int64_t vector_size;
};

std::shared_ptr<const TiledConv> MakeDepthwise(const ConvProblem& problem, int threads);

}  // namespace phi::inline v1::cpu
