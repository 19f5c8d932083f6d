// A result with few channels, such as an RGB image.
//
// Its channels would leave most of a vector idle. So each source pixel is multiplied by all of the
// taps at once, which fills the vectors, and each result pixel then adds up its taps' products.
#include "phi/kernels/cpu/simd/brick.h"
#include "phi/kernels/cpu/simd/conv_algorithms.h"
#include "phi/kernels/cpu/simd/gather_kernel.h"
#include "phi/kernels/cpu/simd/product.h"

namespace phi::inline v1::cpu {
namespace {

constexpr int kMostChannels = 4;
using Pixel [[gnu::vector_size(kMostChannels * sizeof(float))]] = float;

class TapProducts final : public GatherAlgorithm {
 public:
  TapProducts(const ConvProblem& given, int threads)
      : GatherAlgorithm(given, threads),
        columns_(given.shape.taps() * gather.result_channels),
        width_(PanelWidth<float>(columns_)),
        pitch_(RoundUp(columns_, kLanes)),
        group_size_(RoundUp(columns_, width_) * gather.source_channels) {
    block_results = gather.result_channels;
    tile_pitch = kMostChannels;

    filter_parts = gather.groups * CeilDiv(gather.source_channels, kLanes);
    filter_bytes = gather.groups * group_size_ * std::int64_t{sizeof(float)};
    tiling.KeepDense();
    Cut([&] {
      const std::int64_t floats = Volume(tiling.patch_sizes()) * (patch_pitch + pitch_) +
                                  Volume(tiling.tile_sizes()) * 2 * kMostChannels;
      return floats * std::int64_t{sizeof(float)} <= CoreCacheBytes() * 3 / 4;
    });
    // The sites are to point into the products, and not into the patch.
    patch_strides = PackedStrides(tiling.patch_sizes(), pitch_);
    const std::int64_t pixels = Volume(tiling.patch_sizes());
    products_size_ = pixels * pitch_ + kLanes;
    scratch_bytes =
        products_size_ * std::int64_t{sizeof(float)} + pixels * std::int64_t{sizeof(Site)};
    ForEachIndex(tiling.phases(), [&](const BoxDims& phase) {
      auto& offsets = offsets_.emplace_back();
      for (const Site& tap : tiling.TapsOf(phase, patch_strides))
        offsets.push_back(tap.source + tap.result * gather.result_channels);
    });
  }

  // A part is one vector's worth of source channels.
  void PackFilter(std::int64_t part, const void* filter, void* packed) const override {
    const std::int64_t sources = gather.source_channels;
    const std::int64_t group = part / CeilDiv(sources, kLanes);
    const std::int64_t first = part % CeilDiv(sources, kLanes) * kLanes;
    BoxDims taps = PixelDims(problem.filter.sizes);
    taps[0] = 1;
    WithFloatType(problem.dtype, [&]<class T>(T) {
      for (std::int64_t source = first; source < std::min(first + kLanes, sources); ++source) {
        const T* from = static_cast<const T*>(filter) + group * gather.filter_group +
                        source * gather.filter.channel;
        float* row = static_cast<float*>(packed) + group * group_size_ + source * width_;
        std::int64_t column = 0;
        ForEachIndex(taps, [&](const BoxDims& tap) {
          for (std::int64_t channel = 0; channel < gather.result_channels; ++channel) {
            if (column == width_) std::tie(row, column) = std::pair(row + sources * width_, 0);
            row[column++] = Convert<float>(
                from[Dot(tap, PixelDims(gather.filter)) + channel * gather.filter.outer]);
          }
        });
        std::fill(row + column, row + width_, 0.0F);
      }
    });
  }

  void Compute(const Work& work) const override {
    auto* const products = static_cast<float*>(work.scratch);
    auto* const rows = reinterpret_cast<Site*>(products + products_size_);
    Site* row = rows;
    BoxDims sizes;
    for (int dim = 0; dim < kBoxDims; ++dim)
      sizes[dim] = tiling[dim].RunOf(0, 0, work.box.cells[dim]).count;
    const BoxDims pixel_strides = PackedStrides(tiling.patch_sizes(), 1);
    ForEachIndex(sizes, [&](const BoxDims& at) {
      *row++ = {Dot(at, pixel_strides) * patch_pitch, Dot(at, pixel_strides) * pitch_};
    });
    const Segment channels{0, 0, gather.source_channels};
    const float* filter = static_cast<const float*>(work.filter) + work.slab * group_size_;
    const std::int64_t panel_size = gather.source_channels * width_;
    // As many panels at a time as stay in the cache.
    const std::int64_t step =
        std::max<std::int64_t>(CoreCacheBytes() / 6 / (panel_size * std::int64_t{sizeof(float)}),
                               1) *
        width_;
    for (std::int64_t column = 0; column < columns_; column += step) {
      const float* panels = filter + column / width_ * panel_size;
      const std::int64_t count = std::min(step, columns_ - column);
      const std::int64_t upcoming =
          std::min(step, columns_ - column - count) * gather.source_channels;
      Multiply<float>({static_cast<const float*>(work.patch),
                       1,
                       panels,
                       width_,
                       panel_size,
                       products + column,
                       count,
                       {rows, row},
                       {&channels, 1},
                       false,
                       panels + CeilDiv(count, width_) * panel_size,
                       upcoming * std::int64_t{sizeof(float)}});
    }

    for (std::size_t phase = 0; phase < offsets_.size(); ++phase) {
      for (const Site& site : work.sites[phase]) {
        Pixel sum = {};
        for (const std::int64_t offset : offsets_[phase])
          sum += LoadBits<Pixel>(products + site.source + offset);
        std::memcpy(static_cast<float*>(work.tile) + site.result, &sum, sizeof(sum));
      }
    }
  }

 private:
  /// One for each tap and result channel.
  std::int64_t columns_;
  std::int64_t width_;
  /// From one pixel's products to the next.
  std::int64_t pitch_;
  std::int64_t group_size_;
  std::int64_t products_size_;
  /// For each phase: where its taps' products lie, from a site.
  std::vector<std::vector<std::int64_t>> offsets_;
};

}  // namespace

ConvOffer OfferTapProducts(const ConvProblem& problem, Context& context) {
  if (const char* obstacle = GatherObstacle(problem)) return ConvOffer::Decline(obstacle);
  if (problem.dtype == DType::kFloat64) return ConvOffer::Decline("it computes in float32");
  const ConvGather gather(problem);
  if (gather.result_channels > std::min(kMostChannels, kLanes - 1))
    return ConvOffer::Decline("the result has enough channels to fill a vector");
  for (const ConvAxis& axis : problem.shape.axes) {
    if (axis.dilation > 2 || (axis.stride > 1 && problem.pass == ConvPass::kForward))
      return ConvOffer::Decline("most of the products would go unused");
  }
  return OfferGather(std::make_shared<TapProducts>(problem, context.options().threads));
}

}  // namespace phi::inline v1::cpu
