// A filter gradient as an implicit GEMM whose rows are (tap, input channel), and whose terms are
// pixels.
//
// It serves any shape. Vectors run along the channels of whichever image has enough of them. A
// pair of bfloat16s is the same pixel of two samples, which suits every window.
#include "phi/kernels/common/conv/swap_images.h"
#include "phi/kernels/cpu/conv/candidates.h"
#include "phi/kernels/cpu/conv/fallback.h"
#include "phi/kernels/cpu/conv/tiled_filter_grad.h"
#include "phi/kernels/cpu/gemm/pairs.h"
#include "phi/kernels/cpu/window/pack_block.h"

namespace phi::inline v1::cpu {
namespace {

// Whether the product can read the input as it lies, about as fast as it would a copy.
bool SuitsTheProduct(const ConvProblem& problem, const Tiling& tiling) {
  if (IsHalf(problem.dtype) || tiling.has_padding()) return false;
  // A few channels are read one at a time anyway, so their layout does not matter.
  if (problem.shape.group_in_channels() < kLanes) return true;
  // Each channel is then a row of the product.
  if (problem.input.order() == ChannelOrder::kFirst) return problem.shape.is_pointwise();
  // Pixels that lie a multiple of this apart share too few of the cache's sets.
  constexpr std::int64_t kAliasingStep = 128;
  return problem.input.strides.channel == 1 &&
         problem.input.strides.spatial[2] * problem.shape.axes[2].stride % kAliasingStep != 0;
}

template <class Real, Terms kKind = Terms::kReals>
class DirectFilterGrad final : public TiledFilterGrad {
 public:
  DirectFilterGrad(const ConvProblem& given, int threads)
      : TiledFilterGrad(given, threads),
        inputs_(given.shape.group_in_channels()),
        outputs_(given.shape.group_out_channels()) {
    const std::int64_t room = CoreCacheBytes() / std::int64_t{sizeof(Real)};
    const std::int64_t taps = given.shape.taps();
    if (kPairs) pairing = Pairing::kOuter;
    panel_width = PanelWidth<Real>(outputs_);
    // Tiles take a channel's pixels side by side, so they would transpose a patch for each tap.
    const bool is_on_tiles = kPairs && MayUseAmx();
    pairs_planes_ = is_on_tiles && given.shape.is_pointwise() &&
                    given.input.strides.spatial[2] == 1 && given.input.strides.channel != 1;
    has_planes_ = pairs_planes_ || (is_on_tiles && taps > 1 && given.shape.axes[2].stride == 1);
    reads_patch_in_place = pairs_planes_ || SuitsTheProduct(given, tiling);
    // Each block loads its own channels of both images, so a block about as wide as long loads
    // least. Channels that are read where they lie cost less than those that are copied.
    const std::int64_t inputs_per_output = reads_patch_in_place && !kPairs ? 3 : 1;
    const auto block_size = [&] { return taps * block_inputs * panels * panel_width; };
    const auto input_vectors = CeilDiv(inputs_, kLanesOf<Real>);
    block_inputs = inputs_;
    panels = CeilDiv(outputs_, panel_width);
    const auto count_blocks = [&] {
      return given.shape.groups * CeilDiv(inputs_, block_inputs) *
             CeilDiv(outputs_, panels * panel_width);
    };
    // Tasks that split the pixels must add their sums afterwards, which a large filter makes dear,
    // and the more so the more cores they come from.
    const auto is_uneven = [&] {
      const std::int64_t sharers = std::max<std::int64_t>(CeilDiv(tasks, count_blocks()), 2);
      return block_size() > room / 48 && !SharesEvenly(count_blocks(), tasks) &&
             given.filter.elements() * sharers * std::max(tasks, 4) >
                 given.input.elements() + given.output.elements();
    };
    while ((block_size() > room / 3 || is_uneven()) &&
           (panels > 1 || block_inputs > kLanesOf<Real>)) {
      if (panels > 1 && (panels * panel_width * inputs_per_output > block_inputs ||
                         block_inputs <= kLanesOf<Real>)) {
        panels = EvenPart(CeilDiv(outputs_, panel_width), panels - 1);
      } else {
        block_inputs =
            EvenPart(input_vectors, CeilDiv(block_inputs, kLanesOf<Real>) - 1) * kLanesOf<Real>;
      }
    }
    blocks = count_blocks();
    sums_size = block_size();
    // The product steps from pixel to pixel, which a pitch of a power of two would keep in a few
    // cache sets.
    patch_pitch = block_inputs % 64 == 0 ? block_inputs + 16 : block_inputs;
    reads_tile_in_place = !IsHalf(given.dtype) && outputs_ == panels * panel_width &&
                          given.shape.groups == 1 && given.output.IsPacked(ChannelOrder::kLast);
    // Whole rows make a box one range of memory, which can be fetched ahead.
    const std::int64_t row_size =
        given.shape.axes[2].output * outputs_ +
        given.shape.axes[2].input * inputs_ * taps / given.shape.axes[2].taps;
    if (reads_tile_in_place && row_size <= room / 6) tiling.KeepWhole(3);
    const auto box_size = [&] {
      return CachedPixels(tiling, given.shape, reads_patch_in_place) * patch_pitch *
                 (has_planes_ && !pairs_planes_ ? 2 : 1) +
             Volume(tiling.tile_sizes()) * panels * panel_width;
    };
    const std::int64_t box_room = room * 2 / 5;
    if constexpr (kPairs) {
      BoxDims extents = tiling.extents();
      const std::int64_t fitting = box_room / (box_size() / extents[0]);
      extents[0] = std::min(
          extents[0], 2 * EvenPart(CeilDiv(extents[0], 2), std::max<std::int64_t>(fitting, 1)));
      tiling.SetExtents(extents);
      tiling.KeepWhole(0);
    }
    Cut([&] { return box_size() / (kPairs ? 2 : 1) <= box_room; });
    strides_ = has_planes_ ? PackedStrides(tiling.patch_sizes(), 1) : patch_strides;
    // An odd number of cache lines spreads the planes over the cache's sets.
    channel_step_ =
        has_planes_ ? (CeilDiv(Volume(Paired(tiling.patch_sizes(), pairing)), kLanes) | 1) * kLanes
        : reads_patch_in_place ? given.input.strides.channel
                               : 1;
    taps_ = tiling.TapsOf({}, strides_);
    // Parts of the result's rows stay in the cache less well than packed sums do, which matters
    // once many boxes add to them.
    sums_in_place = splits == 1 && !IsHalf(given.dtype) && taps == 1 &&
                    given.filter.strides.outer == 1 &&
                    (tiling.boxes() <= 2 || panels * panel_width >= outputs_);
    const BoxDims extents = tiling.extents();
    planes_bytes_ = has_planes_ ? RoundUp(block_inputs, kLanes) * channel_step_ * kFloatBytes : 0;
    scratch_bytes = planes_bytes_ + taps * block_inputs * std::int64_t{sizeof(Site)} +
                    Volume(extents) / extents.back() * std::int64_t{sizeof(Segment)};
  }

  double BoxCycles() const override {
    const BoxDims extents = Paired(tiling.extents(), pairing);
    const std::int64_t rows = std::ssize(taps_) * block_inputs;
    const double transposed = !kPairs || pairs_planes_ ? Times(planes_bytes_ / kFloatBytes) / 2
                              : has_planes_            ? Times(planes_bytes_ / kFloatBytes)
                                                       : Times(rows, Volume(extents));
    return Times(rows, 2) + transposed * 5 / kLanes +
           CyclesAs<kKind, Real>(rows, std::min(panels * panel_width, outputs_),
                                 Times(Volume(extents)),
                                 taps_.size() == 1 ? 1 : Times(Volume(extents) / extents.back()));
  }

  void Accumulate(const Work& work) const override {
    auto* const rows = reinterpret_cast<Site*>(Advance(work.scratch, planes_bytes_));
    Site* row = rows;
    const std::int64_t sums_pitch =
        sums_in_place ? problem.filter.strides.channel : panels * panel_width;
    for (const Site& tap : taps_) {
      for (std::int64_t channel = 0; channel < work.block.inputs.end - work.block.inputs.begin;
           ++channel)
        *row++ = {tap.source + channel * channel_step_,
                  (tap.result * block_inputs + channel) * sums_pitch};
    }
    const BoxDims steps = tiling.CellSteps(strides_);
    const BoxDims sizes = Paired(work.box.sizes, pairing);
    auto* const segments = reinterpret_cast<Segment*>(row);
    Segment* end = segments;
    const BoxDims pixel_steps =
        PackedStrides(reads_tile_in_place ? PixelDims(problem.output.sizes) : sizes, 1);
    ForEachIndex({sizes[0], sizes[1], sizes[2], 1}, [&](const BoxDims& cell) {
      const Segment next{Dot(cell, steps), Dot(cell, pixel_steps), 0};
      if (end == segments || end[-1].a + end[-1].length * steps.back() != next.a ||
          end[-1].b_row + end[-1].length != next.b_row)
        *end++ = next;
      end[-1].length += sizes[3];
    });
    GemmArgs<Real> product{static_cast<const Real*>(has_planes_ ? Planes(work) : work.patch),
                           steps.back(),
                           static_cast<const Real*>(work.tile),
                           panel_width,
                           Volume(sizes) * panel_width,
                           static_cast<Real*>(work.sums),
                           work.block.outputs.end - work.block.outputs.begin,
                           {rows, row},
                           {segments, end},
                           work.adds,
                           work.upcoming.start,
                           work.upcoming.bytes};
    product.ends_exactly = sums_in_place;
    product.row_step = RowStepOf(product.rows);
    if (reads_tile_in_place)
      std::tie(product.panel_stride, product.b_step) = std::pair(panel_width, outputs_);
    MultiplyAs<kKind>(product);
  }

  void StoreBlock(const Block& block, void* sums, const ConvArgs& args) const override {
    UnpackBlock(LayoutOf(block), sums, ResultOf(block, args));
  }

  double StoreCycles() const override { return MoveCycles(LayoutOf(BlockAt(0)), true); }

 private:
  static constexpr bool kPairs = kKind == Terms::kBFloat16Pairs;

  BlockLayout LayoutOf(const Block& block) const {
    const ConvDims& strides = problem.filter.strides;
    const std::int64_t pitch = panels * panel_width;
    BlockLayout layout{problem.dtype, block.outputs.end - block.outputs.begin, strides.outer,
                       PixelDims(problem.filter.sizes), PixelDims(strides)};
    layout.scratch_strides = PackedStrides(layout.sizes, block_inputs * pitch);
    std::tie(layout.sizes[0], layout.strides[0], layout.scratch_strides[0]) =
        std::tuple(block.inputs.end - block.inputs.begin, strides.channel, pitch);
    return layout;
  }

  // The patch with a plane for each channel, from the image if that lies so too.
  const void* Planes(const Work& work) const {
    const std::int64_t channels = work.block.inputs.end - work.block.inputs.begin;
    if (pairs_planes_) {
      const BoxDims& sizes = work.box.sizes;
      const auto with_channels = [](const BoxDims& dims, std::int64_t channel) {
        return BoxDims{dims[0], channel, dims[1], dims[2]};
      };
      BlockLayout block{problem.dtype,
                        sizes[3],
                        1,
                        with_channels(sizes, channels),
                        with_channels(patch_strides, problem.input.strides.channel),
                        with_channels(strides_, channel_step_)};
      block.pairing = pairing;
      PackBlock(block, work.patch, work.scratch, ChannelTail::kExact);
    } else {
      PackBlock({DType::kFloat32,
                 Volume(Paired(tiling.patch_sizes(), pairing)),
                 patch_pitch,
                 {1, 1, 1, channels},
                 {0, 0, 0, 1},
                 {0, 0, 0, channel_step_}},
                work.patch, work.scratch, ChannelTail::kZeroFilled);
    }
    return work.scratch;
  }

  /// Of one group.
  std::int64_t inputs_;
  std::int64_t outputs_;

  /// The product reads planes in scratch, which are made from the patch or paired from the image.
  bool has_planes_;
  bool pairs_planes_;
  std::int64_t planes_bytes_;
  /// Of what the product reads.
  BoxDims strides_;
  std::int64_t channel_step_;
  std::vector<Site> taps_;
};

ConvOffer OfferAsGiven(const ConvProblem& problem, Context& context) {
  const int threads = context.options().threads;
  if (problem.dtype == DType::kFloat64)
    return OfferFilterGrad(std::make_shared<DirectFilterGrad<double>>(problem, threads));
  return OfferFilterGrad(std::make_shared<DirectFilterGrad<float>>(problem, threads));
}

ConvOffer OfferInPairs(const ConvProblem& problem, Context& context) {
  return OfferFilterGrad(std::make_shared<DirectFilterGrad<float, kPairsIfCompiled>>(
      problem, context.options().threads));
}

// Which image the vectors run along decides how full they are, and what must be transposed.
ConvOffer OfferEitherWay(const ConvProblem& problem, Context& context,
                         decltype(OfferAsGiven)* offer) {
  ConvOffer given = offer(problem, context);
  const ConvShape& shape = problem.shape;
  // Swapped windows may need a repair after a NaN, which is quick only for a few output channels.
  const bool is_thin = shape.out_channels < std::min<std::int64_t>(kLanes, shape.in_channels);
  if (!CanSwapImages(shape) || (shape.taps() > 1 && !is_thin)) return given;
  ConvOffer swapped = OfferSwappedAndRepaired(problem, context, offer);
  const bool is_faster = given.kernels.empty() || swapped.estimate.seconds < given.estimate.seconds;
  return !swapped.kernels.empty() && is_faster ? swapped : given;
}

}  // namespace

ConvOffer OfferDirectFilterGrad(const ConvProblem& problem, Context& context) {
  return OfferEitherWay(problem, context, OfferAsGiven);
}

ConvOffer OfferPairedFilterGrad(const ConvProblem& problem, Context& context) {
  if (problem.shape.batch == 1) return ConvOffer::Decline("it takes two samples at a time");
  return OfferEitherWay(problem, context, OfferInPairs);
}

}  // namespace phi::inline v1::cpu
