// A result with few channels, such as an RGB image.
//
// Its channels would leave most of a vector idle. So each source pixel is multiplied by all of the
// taps at once, which fills the vectors, and each result pixel then adds up its taps' products.
#include "phi/kernels/cpu/conv/candidates.h"
#include "phi/kernels/cpu/conv/tiled_conv.h"
#include "phi/kernels/cpu/gemm/microkernel.h"
#include "phi/kernels/cpu/window/pack_block.h"

namespace phi::inline v1::cpu {
namespace {

constexpr int kMaxChannels = 4;
using Pixel [[gnu::vector_size(kMaxChannels * sizeof(float))]] = float;

class GemmCol2im final : public TiledConv {
 public:
  GemmCol2im(const ConvProblem& given, int threads)
      : TiledConv(given, threads),
        columns_(given.shape.taps() * conv.result_channels),
        width_(PanelWidth<float>(columns_)),
        pitch_(RoundUp(columns_, kLanes)),
        group_size_(RoundUp(columns_, width_) * conv.source_channels) {
    block_results = conv.result_channels;
    tile_pitch = kMaxChannels;
    // Padding has products of zero, so it needs no patch.
    reads_in_place = given.dtype == DType::kFloat32 && conv.source.channel == 1;

    filter_parts = conv.groups * CeilDiv(conv.source_channels, kLanes);
    filter_bytes = conv.groups * group_size_ * std::int64_t{sizeof(float)};
    tiling.KeepDense();
    Cut([&] {
      const std::int64_t floats =
          Volume(tiling.patch_sizes()) * ((reads_in_place ? 0 : patch_pitch) + pitch_) +
          Volume(tiling.tile_sizes()) * 2 * kMaxChannels;
      return floats * std::int64_t{sizeof(float)} <=
             CoreCacheBytes() * (reads_in_place ? 2 : 3) / 4;
    });
    source_strides_ = patch_strides;
    // The sites are to point into the products, and not into the patch.
    patch_strides = PackedStrides(tiling.patch_sizes(), pitch_);
    const std::int64_t pixels = Volume(tiling.patch_sizes());
    products_size_ = pixels * pitch_ + kLanes;
    scratch_bytes =
        products_size_ * std::int64_t{sizeof(float)} + pixels * std::int64_t{sizeof(Site)};
    ForEachIndex(tiling.phases(), [&](const BoxDims& phase) {
      auto& offsets = offsets_.emplace_back();
      for (const Site& tap : tiling.TapsOf(phase, patch_strides))
        offsets.push_back(tap.source + tap.result * conv.result_channels);
    });
  }

  // A part is one vector's worth of source channels.
  void PackFilter(std::int64_t part, const void* filter, void* packed) const override {
    const std::int64_t sources = conv.source_channels;
    const std::int64_t group = part / CeilDiv(sources, kLanes);
    const std::int64_t first = part % CeilDiv(sources, kLanes) * kLanes;
    BoxDims taps = PixelDims(problem.filter.sizes);
    taps[0] = 1;
    WithFloatType(problem.dtype, [&]<class T>(T) {
      for (std::int64_t source = first; source < std::min(first + kLanes, sources); ++source) {
        const T* from = static_cast<const T*>(filter) + group * conv.filter_group +
                        source * conv.filter.channel;
        float* row = static_cast<float*>(packed) + group * group_size_ + source * width_;
        std::int64_t column = 0;
        ForEachIndex(taps, [&](const BoxDims& tap) {
          for (std::int64_t channel = 0; channel < conv.result_channels; ++channel) {
            if (column == width_) std::tie(row, column) = std::pair(row + sources * width_, 0);
            row[column++] = Convert<float>(
                from[Dot(tap, PixelDims(conv.filter)) + channel * conv.filter.outer]);
          }
        });
        std::fill(row + column, row + width_, 0.0F);
      }
    });
  }

  double PackingCycles() const override { return Times(problem.filter.elements(), 4); }

  double BoxCycles() const override {
    const std::int64_t pixels = Volume(tiling.patch_sizes());
    const std::int64_t cells = Volume(tiling.extents());
    std::int64_t inside = 1;
    for (int dim = 0; dim < kBoxDims; ++dim)
      inside *= std::min(tiling.patch_sizes()[dim], tiling[dim].source_size);
    return ProductCycles<float>(inside, columns_, Times(conv.source_channels), 1) +
           Times(pixels - inside, pitch_ / kLanes) + Times(pixels, 10) +
           Times(cells, 2 * problem.shape.taps() + 6 * conv.phases()) +
           FarCycles(products_size_ * kFloatBytes);
  }

  void Compute(const Work& work) const override {
    auto* const products = static_cast<float*>(work.scratch);
    auto* const rows = reinterpret_cast<Site*>(products + products_size_);
    // The patch's positions, and those of them that are in the image.
    BoxDims sizes;
    std::array<Range, kBoxDims> inside;
    for (int dim = 0; dim < kBoxDims; ++dim) {
      const TiledAxis::Run run =
          tiling[dim].RunOf(0, work.box.first_cell[dim], work.box.cells[dim]);
      sizes[dim] = run.count;
      inside[dim] = Inside(run.source, 1, run.count, tiling[dim].source_size);
    }
    Site* row = rows;
    ForEachIndex(sizes, [&](const BoxDims& at) {
      if (std::ranges::equal(at, inside, [](std::int64_t i, Range range) {
            return i >= range.begin && i < range.end;
          })) {
        *row++ = {Dot(at, source_strides_), Dot(at, patch_strides)};
      } else {
        std::fill_n(products + Dot(at, patch_strides), pitch_, 0.0F);
      }
    });
    MultiplyPixels(work, {rows, row}, products);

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
  void MultiplyPixels(const Work& work, std::span<const Site> rows, float* products) const {
    constexpr std::int64_t kFloat = sizeof(float);
    const Segment channels{0, 0, conv.source_channels};
    const std::int64_t panel_size = conv.source_channels * width_;
    GemmArgs<float> product{static_cast<const float*>(work.patch),
                            1,
                            static_cast<const float*>(work.filter) + work.slab * group_size_,
                            width_,
                            panel_size,
                            products,
                            columns_,
                            rows,
                            {&channels, 1}};
    // As many panels at a time as stay in the cache.
    const std::int64_t step =
        std::max<std::int64_t>(CoreCacheBytes() / 6 / (panel_size * kFloat), 1) * width_;
    if (step >= columns_ && reads_in_place) {
      // Each few pixels are fetched while those before them are multiplied.
      constexpr std::size_t kPixels = 8 * kMicrokernelRows;
      for (; !rows.empty(); rows = rows.subspan(product.rows.size())) {
        product.rows = rows.first(std::min(kPixels, rows.size()));
        product.upcoming = product.a + rows[std::min(kPixels, rows.size() - 1)].source;
        product.upcoming_bytes = std::ssize(product.rows) * source_strides_.back() * kFloat;
        Multiply(product);
      }
      return;
    }
    for (std::int64_t column = 0; column < columns_; column += step, product.c += step) {
      product.columns = std::min(step, columns_ - column);
      const float* const next = product.b + CeilDiv(product.columns, width_) * panel_size;
      product.upcoming = next;
      product.upcoming_bytes =
          std::min(step, columns_ - column - product.columns) * conv.source_channels * kFloat;
      Multiply(product);
      product.b = next;
    }
  }

  /// One for each tap and result channel.
  std::int64_t columns_;
  std::int64_t width_;
  /// From one pixel's products to the next.
  std::int64_t pitch_;
  std::int64_t group_size_;
  std::int64_t products_size_;
  /// Of the patch, or of the source itself.
  BoxDims source_strides_;
  /// For each phase: where its taps' products lie, from a site.
  std::vector<std::vector<std::int64_t>> offsets_;
};

}  // namespace

ConvOffer OfferGemmCol2im(const ConvProblem& problem, Context& context) {
  if (const char* obstacle = TiledConvObstacle(problem)) return ConvOffer::Decline(obstacle);
  if (problem.dtype == DType::kFloat64) return ConvOffer::Decline("it computes in float32");
  const PhasedConv conv(problem);
  if (conv.result_channels > std::min(kMaxChannels, kLanes - 1))
    return ConvOffer::Decline("the result has enough channels to fill a vector");
  // A box's patch has all the pixels that its windows span.
  if (std::ranges::any_of(problem.shape.axes,
                          [](const ConvAxis& axis) { return axis.window() > 1 << 12; }))
    return ConvOffer::Decline("one window is too large for a task's scratch");
  return OfferTiledConv(std::make_shared<GemmCol2im>(problem, context.options().threads));
}

}  // namespace phi::inline v1::cpu
