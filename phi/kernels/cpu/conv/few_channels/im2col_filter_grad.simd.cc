// The filter gradient of a few input channels, where the output is channels-first.
//
// Copying the input's windows out costs less than transposing the output, whose channels are then
// the rows of a product as they lie.
#include "phi/kernels/common/conv/swap_images.h"
#include "phi/kernels/cpu/conv/candidates.h"
#include "phi/kernels/cpu/conv/fallback.h"
#include "phi/kernels/cpu/conv/tiled_filter_grad.h"
#include "phi/kernels/cpu/gemm/microkernel.h"
#include "phi/kernels/cpu/window/pack_block.h"

namespace phi::inline v1::cpu {
namespace {

class Im2colFilterGrad final : public TiledFilterGrad {
 public:
  Im2colFilterGrad(const ConvProblem& given, int threads)
      : TiledFilterGrad(given, threads),
        width_(RoundUp(given.shape.taps() * given.shape.in_channels, kLanes)) {
    blocks = 1;
    block_inputs = patch_pitch = given.shape.in_channels;
    panel_width = given.shape.out_channels;
    reads_tile_in_place = true;
    sums_size = panel_width * width_ + kLanes;  // The last tap is read as a whole vector.
    const std::int64_t room = CoreCacheBytes() / kFloatBytes / 3;
    // Whole rows make each channel of a box one run of memory.
    if (given.shape.axes[2].output * width_ <= room / 2) tiling.KeepWhole(3);
    Cut([&] {
      return Volume(tiling.extents()) * width_ + Volume(tiling.patch_sizes()) * patch_pitch <= room;
    });
    const BoxDims extents = tiling.extents();
    // The last window is copied in whole vectors too.
    windows_bytes_ = (Volume(extents) * width_ + kLanes) * kFloatBytes;
    scratch_bytes =
        windows_bytes_ + Volume(extents) / extents.back() * std::int64_t{sizeof(Segment)};
    for (std::int64_t row = 0; row < panel_width; ++row)
      rows_.push_back({row * given.output.strides.channel, row * width_});
    ListMoves();
  }

  double BoxCycles() const override {
    const std::int64_t cells = Volume(tiling.extents());
    return Times(cells, moves_.size(), 4) +
           ProductCycles<float>(panel_width, width_, Times(cells), 1);
  }

  void Accumulate(const Work& work) const override {
    auto* const windows = static_cast<float*>(work.scratch);
    auto* const segments = BufferAt<Segment>(work.scratch, windows_bytes_);
    Segment* end = segments;
    const BoxDims steps = tiling.CellSteps(patch_strides);
    const BoxDims& sizes = work.box.sizes;
    std::int64_t pixels = 0;
    ForEachIndex({sizes[0], sizes[1], sizes[2], 1}, [&](const BoxDims& line) {
      Im2col(static_cast<const float*>(work.patch) + Dot(line, steps), steps[3], sizes[3],
             windows + pixels * width_);
      const std::int64_t start = Dot(line, PixelDims(problem.output.strides));
      if (end == segments || end[-1].a + end[-1].length != start) *end++ = {start, pixels, 0};
      end[-1].length += sizes[3];
      pixels += sizes[3];
    });
    const std::int64_t panel = PanelWidth<float>(width_);
    Multiply<float>({.a = static_cast<const float*>(work.tile),
                     .a_step = 1,
                     .b = windows,
                     .panel_width = panel,
                     .panel_stride = panel,
                     .c = static_cast<float*>(work.sums),
                     .columns = width_,
                     .rows = rows_,
                     .segments = {segments, end},
                     .adds_to_c = true,
                     .b_step = width_});
  }

  void StoreBlock(const Block& /*block*/, void* sums, const ConvArgs& args) const override {
    UnpackBlock(SumsLayout(), sums, args.result);
  }

  double StoreCycles() const override { return MoveCycles(SumsLayout(), true); }

 private:
  BlockLayout SumsLayout() const {
    const ConvDims& strides = problem.filter.strides;
    BlockLayout layout{problem.dtype, block_inputs, strides.channel,
                       PixelDims(problem.filter.sizes), PixelDims(strides)};
    layout.scratch_strides = PackedStrides(layout.sizes, block_inputs);
    layout.scratch_strides[0] = width_;
    return layout;
  }

  // Each move is a whole vector, and the next one overwrites what it copied too much.
  void ListMoves() {
    std::vector<Site> taps = tiling.TapsOf({}, patch_strides);
    std::ranges::sort(taps, {}, &Site::result);
    for (std::int64_t column = 0; column < width_; ++column) {
      const std::int64_t tap = std::min(column / block_inputs, std::ssize(taps) - 1);
      const Site next{taps[tap].source + column - tap * block_inputs, column};
      if (moves_.empty() || column == moves_.back().result + kLanes ||
          next.source - column != moves_.back().source - moves_.back().result)
        moves_.push_back(next);
    }
  }

  void Im2col(const float* from, std::int64_t step, std::int64_t count, float* to) const {
    const auto [moves, width] = std::pair(std::span(moves_), width_);
    for (; count > 0; --count, from += step, to += width) {
      for (const Site move : moves) Store(to + move.result, Load(from + move.source));
    }
  }

  /// Of a window, in whole vectors.
  std::int64_t width_;
  std::int64_t windows_bytes_;
  std::vector<Site> rows_;
  std::vector<Site> moves_;
};

}  // namespace

ConvOffer OfferIm2colFilterGrad(const ConvProblem& problem, Context& context) {
  const ConvShape& shape = problem.shape;
  if (problem.pass != ConvPass::kFilterGrad || problem.dtype != DType::kFloat32 ||
      shape.groups != 1)
    return ConvOffer::Decline("it computes float32 filter gradients with one group");
  if (shape.out_channels < shape.in_channels && CanSwapImages(shape))
    return OfferSwappedAndRepaired(problem, context, OfferIm2colFilterGrad);
  if (problem.output.strides.spatial[2] != 1 || problem.output.order() != ChannelOrder::kFirst)
    return ConvOffer::Decline("the image with more channels is not channels-first");
  if (Times(problem.filter.elements(), kFloatBytes) > Times(CoreCacheBytes()) / 2)
    return ConvOffer::Decline("its sums would not stay in a core's cache");
  return OfferFilterGrad(std::make_shared<Im2colFilterGrad>(problem, context.options().threads));
}

}  // namespace phi::inline v1::cpu
