// Winograd's F(4x4, 3x3) over height and width: 36 products give what takes 144 directly.
// The depth axis, if there is one, stays a plain sum.
#include "phi/kernels/cpu/simd/brick.h"
#include "phi/kernels/cpu/simd/conv_algorithms.h"
#include "phi/kernels/cpu/simd/filter_grad_kernel.h"
#include "phi/kernels/cpu/simd/product.h"
#include "phi/kernels/cpu/simd/winograd_squares.h"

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
        squares_(given.shape, tiling) {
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
      const std::int64_t bytes =
          (Volume(tiling.patch_sizes()) * patch_pitch +
           kPoints * (squares_.in_patch() * patch_pitch + squares_.in_box() * width_)) *
          std::int64_t{sizeof(float)};
      return bytes <= cache / 2 ||
             (squares_.in_box() <= least_squares * 3 / 2 && bytes <= kMostScratchBytes / 2);
    });

    source_stride_ = Spread(squares_.in_patch() * patch_pitch);
    product_stride_ = Spread(squares_.in_box() * width_);
    scratch_bytes = kPoints * (source_stride_ + product_stride_) * std::int64_t{sizeof(float)} +
                    2 * squares_.in_box() * std::int64_t{sizeof(Site)};
    const std::int64_t plane = squares_.SourceIndex(0, 1, 0) * patch_pitch;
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
    if (work.is_new_patch)
      squares_.TransformPatch(work.box, static_cast<const float*>(work.patch), patch_strides,
                              sources, source_stride_);

    // The second half of the list holds each square's place in the tile.
    std::size_t count = 0;
    const std::int64_t places = squares_.in_box();
    squares_.ForEach(work.box, work.box.cells[1], [&](const BoxDims& at, std::int64_t in_plane) {
      rows[count] = {squares_.SourceIndex(at[0], at[1] * tiling[1].stride, in_plane) * patch_pitch,
                     static_cast<std::int64_t>(count) * width_};
      rows[places + count++].result = Dot(at, tile_strides);
    });
    const std::int64_t columns = work.channels.end - work.channels.begin;
    const float* matrix =
        static_cast<const float*>(work.filter) +
        (work.slab * panels_ + work.channels.begin / width_) * kPoints * matrix_size_;
    Product<float> product{.a = sources,
                           .a_step = 1,
                           .b = matrix,
                           .panel_width = width_,
                           .panel_stride = 0,
                           .c = products,
                           .columns = columns,
                           .rows = {rows, count},
                           .segments = segments_,
                           .upcoming_bytes = matrix_size_ * std::int64_t{sizeof(float)},
                           .row_step = RowStepOf({rows, count})};
    for (int point = 0; point < kPoints; ++point, product.a += source_stride_,
             product.b += matrix_size_, product.c += product_stride_) {
      product.upcoming = product.b + matrix_size_;
      Multiply(product);
    }
    for (std::size_t square = 0; square < count; ++square) {
      for (std::int64_t channel = 0; channel < columns; channel += kLanes) {
        Transform<OutputTransform>(
            products + rows[square].result + channel, {kInputs * product_stride_, product_stride_},
            static_cast<float*>(work.tile) + rows[places + square].result + channel,
            squares_.StepsIn(tile_strides));
      }
    }
  }

 private:
  std::int64_t width_;
  std::int64_t panels_;
  std::int64_t depth_;
  /// One point's weights for one panel.
  std::int64_t matrix_size_;
  Squares squares_;
  /// From one point to the next, in the transformed patch and in the products.
  std::int64_t source_stride_;
  std::int64_t product_stride_;
  std::vector<Segment> segments_;
};

}  // namespace

ConvOffer OfferWinograd(const ConvProblem& problem, Context& context) {
  if (const char* obstacle = Obstacle(problem, context.options()))
    return ConvOffer::Decline(obstacle);
  if (problem.pass == ConvPass::kFilterGrad)
    return OfferFilterGrad(MakeWinogradFilterGrad(problem, context.options().threads));
  return OfferGather(std::make_shared<Winograd>(problem, context.options().threads));
}

}  // namespace phi::inline v1::cpu
