// Depthwise filters on channels-last images, a pixel at a time with all of its taps.
//
// It shares few loads between taps, but it reads and writes in the order of memory, a few rows at
// once. So it wins where that sets the speed: with strides, many channels or few rows.
#include "phi/kernels/cpu/conv/candidates.h"
#include "phi/kernels/cpu/conv/tiled_conv.h"
#include "phi/kernels/cpu/epilogue/activation.h"
#include "phi/kernels/cpu/window/pack_block.h"

namespace phi::inline v1::cpu {
namespace {

constexpr int kStepVectors = 4;

struct Tap {
  /// Its source position, from the cell's, and the same as an offset.
  BoxDims at;
  std::int64_t source;
  std::int64_t weights;
};

// One row of one phase.
struct Row {
  std::span<const Tap> taps;
  const float* weights;
  const void* bias;
  QuickActivation activate;
  std::int64_t channels;
  std::int64_t source_step;
  std::int64_t result_step;
  std::int64_t width;
};

// A single pixel leaves out the taps that miss the image, given its source position `x`.
template <int kPixels, int kVectors, class T, class Result>
PHI_INLINE void SumVectors(const Row& row, const T* source, Result* result, std::int64_t x,
                           std::int64_t channel) {
  Vec sums[kPixels][kVectors] = {};
  for (const Tap& tap : row.taps) {
    if (kPixels == 1 &&
        static_cast<std::uint64_t>(x + tap.at[3]) >= static_cast<std::uint64_t>(row.width))
      continue;
    const float* const weights = row.weights + tap.weights + channel;
    const T* const from = source + tap.source + channel;
    Unroll<kVectors>([&](auto i) __attribute__((always_inline)) {
      const Vec weight = LoadOnce(weights + i * kLanes);
#pragma GCC unroll 4
      for (int pixel = 0; pixel < kPixels; ++pixel)
        sums[pixel][i] =
            MultiplyAdd(Load(from + pixel * row.source_step + i * kLanes), weight, sums[pixel][i]);
    });
  }
#pragma GCC unroll 16
  for (int j = 0; j < kPixels * kVectors; ++j) {
    const std::int64_t first = channel + j % kVectors * kLanes;
    Vec sum = sums[j / kVectors][j % kVectors];
    if (row.bias != nullptr) sum += Load(static_cast<const T*>(row.bias) + first);
    Store(result + j / kVectors * row.result_step + first, row.activate(sum));
  }
}

// The last vector starts early, so as not to reach past the channels.
template <int kPixels, class T, class Result>
[[gnu::noinline]] void SumPixels(const Row row, const T* source, Result* result, std::int64_t x) {
  std::int64_t channel = 0;
  for (; channel + kStepVectors * kLanes <= row.channels; channel += kStepVectors * kLanes)
    SumVectors<kPixels, kStepVectors>(row, source, result, x, channel);
  for (; channel + 2 * kLanes <= row.channels; channel += 2 * kLanes)
    SumVectors<kPixels, 2>(row, source, result, x, channel);
  for (; channel < row.channels; channel += kLanes)
    SumVectors<kPixels, 1>(row, source, result, x, std::min(channel, row.channels - kLanes));
}

class DepthwiseUnipass final : public TiledConv {
 public:
  DepthwiseUnipass(const ConvProblem& given, int threads) : TiledConv(given, threads) {
    slab_sources = slab_results = block_results = given.shape.in_channels;
    tile_pitch = RoundUp(slab_results, kLanes);
    reads_in_place = true;
    if (!given.epilogue.has_residual) FuseIfPossible(/*rounds=*/true);
    needs_sites = false;
    filter_parts = 1;
    filter_bytes = given.shape.taps() * tile_pitch * kFloatBytes;
    scratch_bytes = given.shape.taps() * std::int64_t{sizeof(Tap)};
    // A tile that nothing reads back can be of any size.
    const std::int64_t room =
        CoreCacheBytes() * (fuses_epilogue && IsQuick(given.epilogue.activation) ? 8 : 1) / 2;
    Cut([&] { return Volume(tiling.tile_sizes()) * tile_pitch * kFloatBytes <= room; });
    const BoxDims weight_strides = FilterLayout().scratch_strides;
    ForEachIndex(tiling.phases(), [&](const BoxDims& phase) {
      std::vector<Tap>& taps = taps_.emplace_back();
      for (const TiledAxis::Tap& z : tiling[1].phases[phase[1]]) {
        for (const TiledAxis::Tap& y : tiling[2].phases[phase[2]]) {
          for (const TiledAxis::Tap& x : tiling[3].phases[phase[3]]) {
            const BoxDims at = {0, z.offset, y.offset, x.offset};
            taps.push_back(
                {at, Dot(at, patch_strides), Dot({0, z.index, y.index, x.index}, weight_strides)});
          }
        }
      }
    });
  }

  void PackFilter(std::int64_t /*part*/, const void* filter, void* packed) const override {
    PackBlock(FilterLayout(), filter, packed, ChannelTail::kZeroFilled);
  }

  void Compute(const Work& work) const override {
    WithVectorType(problem.dtype, [&]<class T>(T) {
      writes_in_place ? ComputeAs<T, T>(work) : ComputeAs<T, float>(work);
    });
  }

  double BoxCycles() const override {
    const std::int64_t vectors = tile_pitch / kLanes;
    // The weights, and what neighbouring windows share, come from the second cache if they are
    // many. That costs most where each load is a whole line.
    const bool is_far = filter_bytes > 24 << 10 && sizeof(Vec) == kLineBytes;
    const double each = (is_far                    ? 2.1
                         : filter_bytes > 12 << 10 ? 1.55
                                                   : 1.2) +
                        (IsHalf(problem.dtype) ? 0.4 : 0);
    const double tap = Times(vectors / kStepVectors, kStepVectors, each) +
                       Times(CeilDiv(vectors % kStepVectors, 2), 3);
    return Times(Volume(tiling.extents())) *
           (Times(problem.shape.taps(), tap) + Times(conv.phases(), 15 + 4 * vectors));
  }
  double PackingCycles() const override { return MoveCycles(FilterLayout()); }

 private:
  template <class T, class Result>
  void ComputeAs(const Work& work) const {
    const Box& box = work.box;
    const BoxDims periods = tiling.phases();
    const TiledAxis& columns = tiling[3];
    // The cells whose windows lie in the image along the width.
    const std::int64_t first_x = box.first_cell[3] * columns.stride;
    const Range inner =
        Inside(first_x + columns.offsets.front(), columns.stride, box.cells[3],
               columns.source_size - (columns.offsets.back() - columns.offsets.front()));
    Row row{.weights = static_cast<const float*>(work.filter),
            .bias = fuses_epilogue ? work.epilogue.bias : nullptr,
            .activate =
                fuses_epilogue ? QuickActivation::Of(work.epilogue.activation) : QuickActivation(),
            .channels = slab_results,
            .source_step = columns.stride * patch_strides[3],
            .result_step = periods[3] * tile_strides[3],
            .width = columns.source_size};
    ForEachIndex({box.sizes[0], box.sizes[1], box.sizes[2], periods[3]}, [&](const BoxDims& at) {
      BoxDims cell;
      std::int64_t phase = 0;
      for (int dim = 0; dim < kBoxDims; ++dim) {
        cell[dim] = (box.first_cell[dim] + at[dim] / periods[dim]) * tiling[dim].stride;
        phase = phase * periods[dim] + at[dim] % periods[dim];
      }
      auto* const kept = static_cast<Tap*>(work.scratch);
      row.taps = {kept, std::ranges::copy_if(taps_[phase], kept, [&](const Tap& tap) {
                          return IsInside(1, cell[1] + tap.at[1]) &&
                                 IsInside(2, cell[2] + tap.at[2]);
                        }).out};
      const T* const source = static_cast<const T*>(work.args.source()) + Dot(cell, patch_strides);
      Result* const result = static_cast<Result*>(work.tile) + Dot(at, tile_strides);
      const std::int64_t count = (box.sizes[3] - at[3] + periods[3] - 1) / periods[3];
      for (std::int64_t i = 0; i < count;) {
        const bool is_pair = i >= inner.begin && i + 2 <= std::min(inner.end, count);
        (is_pair ? SumPixels<2, T, Result> : SumPixels<1, T, Result>)(row,
                                                                      source + i * row.source_step,
                                                                      result + i * row.result_step,
                                                                      first_x + i * columns.stride);
        i += is_pair ? 2 : 1;
      }
    });
  }

  bool IsInside(int dim, std::int64_t position) const {
    return position >= 0 && position < tiling[dim].source_size;
  }

  // Into [tap][channel].
  BlockLayout FilterLayout() const {
    const BoxDims taps = PixelDims({1, 0, problem.filter.sizes.spatial});
    return {problem.dtype, slab_results,           conv.filter_group,
            taps,          PixelDims(conv.filter), PackedStrides(taps, tile_pitch)};
  }

  /// For each phase.
  std::vector<std::vector<Tap>> taps_;
};

}  // namespace

ConvOffer OfferDepthwiseUnipass(const ConvProblem& problem, Context& context) {
  if (const char* obstacle = InPlaceDepthwiseObstacle(problem)) return ConvOffer::Decline(obstacle);
  if (const char* obstacle = TiledConvObstacle(problem)) return ConvOffer::Decline(obstacle);
  return OfferTiledConv(std::make_shared<DepthwiseUnipass>(problem, context.options().threads));
}

}  // namespace phi::inline v1::cpu
