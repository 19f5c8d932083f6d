// Winograd's F(4x4, 3x3) over height and width: 36 products give what takes 144 directly.
//
// The depth axis, if there is one, stays a plain sum. With a dilation, a cell holds as many
// interleaved squares as the dilation leaves gaps.
#include "phi/kernels/cpu/simd/brick.h"
#include "phi/kernels/cpu/simd/conv_algorithms.h"
#include "phi/kernels/cpu/simd/gather_kernel.h"
#include "phi/kernels/cpu/simd/product.h"
#include "phi/kernels/cpu/simd/winograd_transforms.h"

namespace phi::inline v1::cpu {
namespace {

using namespace winograd;

class Winograd final : public GatherAlgorithm {
 public:
  Winograd(const ConvProblem& given, int threads)
      : GatherAlgorithm(given, threads),
        width_(PanelWidth<float>(gather.result_channels)),
        panels_(CeilDiv(gather.result_channels, width_)),
        depth_(given.shape.axes[0].taps),
        matrix_size_(depth_ * gather.source_channels * width_),
        row_gap_(given.shape.axes[1].dilation),
        column_gap_(given.shape.axes[2].dilation) {
    tiling.WidenCells(1, kOutputs * row_gap_);
    tiling.WidenCells(2, kOutputs * column_gap_);
    tiling.KeepDense();
    block_results = tile_pitch = width_;
    patch_pitch = RoundUp(gather.source_channels, kLanes);
    filter_parts = gather.groups * panels_;
    filter_bytes = CheckedMultiply(filter_parts * kPoints * matrix_size_, sizeof(float));
    // A filter that does not stay in the cache is fetched for each box, so then a box is worth
    // overflowing the cache for.
    const std::int64_t cache = CoreCacheBytes();
    const std::int64_t least_squares =
        filter_bytes / gather.groups <= cache / 2 ? 2 * kProductRows : 8 * kProductRows;
    Cut([&] {
      const std::int64_t bytes = (Volume(tiling.patch_sizes()) * patch_pitch +
                                  kPoints * (SourceSquares() * patch_pitch + Squares() * width_)) *
                                 std::int64_t{sizeof(float)};
      return bytes <= cache / 2 ||
             (Squares() <= least_squares * 3 / 2 && bytes <= kMostScratchBytes / 2);
    });
    // An odd number of cache lines from point to point spreads a square over the cache's sets.
    const auto spread = [](std::int64_t size) { return (CeilDiv(size, 16) | 1) * 16; };
    source_stride_ = spread(SourceSquares() * patch_pitch);
    product_stride_ = spread(Squares() * width_);
    scratch_bytes = kPoints * (source_stride_ + product_stride_) * std::int64_t{sizeof(float)} +
                    2 * Squares() * std::int64_t{sizeof(Site)};
    const std::int64_t plane = Squares() / tiling[0].extent / tiling[1].extent * patch_pitch;
    for (const auto [tap, offset] : tiling[1].phases[0])
      segments_.push_back({tiling[1].PatchIndex(offset) * plane, tap * gather.source_channels,
                           gather.source_channels});
  }

  void PackFilter(std::int64_t part, const void* filter, void* packed) const override {
    constexpr std::int64_t kSources = 16;
    alignas(64) float taps[kTaps * kTaps][kSources][kProductVectors * kLanes];
    const ConvDims& strides = gather.filter;
    const std::int64_t first = part % panels_ * width_;
    const std::int64_t channels = std::min(width_, gather.result_channels - first);
    const bool flipped = problem.pass == ConvPass::kInputGrad;
    for (std::int64_t z = 0; z < depth_; ++z) {
      for (std::int64_t start = 0; start < gather.source_channels; start += kSources) {
        const std::int64_t count = std::min(kSources, gather.source_channels - start);
        const std::int64_t offset = part / panels_ * gather.filter_group + first * strides.outer +
                                    start * strides.channel + z * strides.spatial[0];
        constexpr std::int64_t kPitch = kProductVectors * kLanes;
        LoadBrick({problem.dtype,
                   channels,
                   strides.outer,
                   {1, count, kTaps, kTaps},
                   {0, strides.channel, strides.spatial[1], strides.spatial[2]},
                   {0, kPitch, kTaps * kSources * kPitch, kSources * kPitch}},
                  Advance(filter, offset * SizeOf(problem.dtype)), taps, ChannelTail::kZeroFilled);
        for (std::int64_t source = 0; source < count; ++source) {
          float* to = static_cast<float*>(packed) + part * kPoints * matrix_size_ +
                      (z * gather.source_channels + start + source) * width_;
          const std::int64_t step = (flipped ? -kSources : kSources) * kPitch;
          for (std::int64_t channel = 0; channel < channels; channel += kLanes)
            Transform<FilterTransform>(&taps[flipped ? kTaps * kTaps - 1 : 0][source][channel],
                                       {kTaps * step, step}, to + channel,
                                       {kInputs * matrix_size_, matrix_size_});
        }
      }
    }
  }

  void Compute(const Work& work) const override {
    auto* const sources = static_cast<float*>(work.scratch);
    float* const products = sources + kPoints * source_stride_;
    auto* const rows = reinterpret_cast<Site*>(products + kPoints * product_stride_);
    if (work.is_new_patch) TransformPatch(work, sources);

    // The second half of the list holds each square's place in the tile.
    std::size_t count = 0;
    const std::int64_t places = Squares();
    ForEachSquare(work.box, work.box.cells[1], [&](const BoxDims& at, std::int64_t in_plane) {
      rows[count] = {SourceIndex(at[0], at[1] * tiling[1].stride, in_plane) * patch_pitch,
                     static_cast<std::int64_t>(count) * width_};
      rows[places + count++].result = Dot(at, tile_strides);
    });
    const std::int64_t columns = work.channels.end - work.channels.begin;
    const float* matrix =
        static_cast<const float*>(work.filter) +
        (work.slab * panels_ + work.channels.begin / width_) * kPoints * matrix_size_;
    for (int point = 0; point < kPoints; ++point, matrix += matrix_size_) {
      Multiply<float>({sources + point * source_stride_,
                       1,
                       matrix,
                       width_,
                       0,
                       products + point * product_stride_,
                       columns,
                       {rows, count},
                       segments_,
                       false,
                       matrix + matrix_size_,
                       matrix_size_ * std::int64_t{sizeof(float)}});
    }
    for (std::size_t square = 0; square < count; ++square) {
      for (std::int64_t channel = 0; channel < columns; channel += kLanes) {
        Transform<OutputTransform>(
            products + rows[square].result + channel, {kInputs * product_stride_, product_stride_},
            static_cast<float*>(work.tile) + rows[places + square].result + channel,
            {row_gap_ * tile_strides[2], column_gap_ * tile_strides[3]});
      }
    }
  }

 private:
  std::int64_t Squares() const { return Volume(tiling.extents()) * row_gap_ * column_gap_; }
  std::int64_t SourceSquares() const {
    return Squares() / tiling[1].extent * tiling[1].patch_size();
  }
  std::int64_t SourceIndex(std::int64_t item, std::int64_t plane, std::int64_t in_plane) const {
    return (item * tiling[1].patch_size() + plane) * tiling[2].extent * tiling[3].extent *
               row_gap_ * column_gap_ +
           in_plane;
  }

  // Calls visit(first pixel, index in its plane) for each square that holds a result.
  template <class Visit>
  void ForEachSquare(const Box& box, std::int64_t planes, const Visit& visit) const {
    ForEachIndex({box.cells[0], planes, 1, 1}, [&](BoxDims at) {
      std::int64_t index = 0;
      ForEachIndex({box.cells[2], box.cells[3], row_gap_, column_gap_}, [&](const BoxDims& square) {
        at[2] = square[0] * kOutputs * row_gap_ + square[2];
        at[3] = square[1] * kOutputs * column_gap_ + square[3];
        if (at[2] < box.sizes[2] && at[3] < box.sizes[3]) visit(at, index++);
      });
    });
  }

  void TransformPatch(const Work& work, float* sources) const {
    ForEachSquare(
        work.box, tiling[1].RunOf(0, 0, work.box.cells[1]).count,
        [&](const BoxDims& at, std::int64_t in_plane) {
          const float* from = static_cast<const float*>(work.patch) + Dot(at, patch_strides);
          float* to = sources + SourceIndex(at[0], at[1], in_plane) * patch_pitch;
          for (std::int64_t channel = 0; channel < patch_pitch; channel += kLanes)
            Transform<InputTransform>(from + channel,
                                      {row_gap_ * patch_strides[2], column_gap_ * patch_strides[3]},
                                      to + channel, {kInputs * source_stride_, source_stride_});
        });
  }

  std::int64_t width_;
  std::int64_t panels_;
  std::int64_t depth_;
  /// One point's weights for one panel.
  std::int64_t matrix_size_;
  std::int64_t row_gap_;
  std::int64_t column_gap_;
  /// From one point to the next, in the transformed patch and in the products.
  std::int64_t source_stride_;
  std::int64_t product_stride_;
  std::vector<Segment> segments_;
};

}  // namespace

ConvOffer OfferWinograd(const ConvProblem& problem, Context& context) {
  if (const char* obstacle = GatherObstacle(problem)) return ConvOffer::Decline(obstacle);
  if (const char* obstacle = Obstacle(problem, context.options()))
    return ConvOffer::Decline(obstacle);
  return OfferGather(std::make_shared<Winograd>(problem, context.options().threads));
}

}  // namespace phi::inline v1::cpu
