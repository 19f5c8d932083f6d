// Depthwise and narrow grouped convolutions on packed patches, with a lane for each channel.
//
// A GEMM would have fewer columns than a vector has lanes. This fills them from neighbouring
// groups.

#include "phi/kernels/cpu/conv/depthwise/packed.h"

#include "phi/kernels/common/conv/pieces.h"
#include "phi/kernels/cpu/conv/candidates.h"
#include "phi/kernels/cpu/conv/tiled_filter_grad.h"

namespace phi::inline v1::cpu {
namespace {

// How many pixels, or taps, are summed at once.
template <int kGroup>
constexpr int kBatch = std::clamp(kRegisters * 3 / 4 / kGroup, 1, 8);

template <int kGroup>
class DepthwisePacked final : public DepthwisePackedBase<kGroup> {
 public:
  using Work = TiledConv::Work;

  DepthwisePacked(const ConvProblem& given, int threads)
      : DepthwisePackedBase<kGroup>(given, threads) {
    ForEachIndex(this->tiling.phases(), [&](const BoxDims& phase) {
      for (Site& tap : taps_.emplace_back(this->tiling.TapsOf(phase, this->patch_strides)))
        tap.result *= kGroup * kLanes;
    });
  }

  void Compute(const Work& work) const override {
    // A vector's weights stay in the first-level cache for so many pixels.
    constexpr std::size_t kPixels = 16 * kBatch<kGroup>;
    for (std::size_t phase = 0; phase < taps_.size(); ++phase) {
      for (std::span<const Site> rest = work.sites[phase]; !rest.empty();) {
        const std::span<const Site> sites = rest.first(std::min(kPixels, rest.size()));
        const std::size_t batched = sites.size() / kBatch<kGroup> * kBatch<kGroup>;
        for (std::int64_t channel = 0; channel < work.channels.end; channel += kLanes) {
          SumPixels<kBatch<kGroup>>(work, sites.first(batched), taps_[phase], channel);
          SumPixels<1>(work, sites.subspan(batched), taps_[phase], channel);
        }
        rest = rest.subspan(sites.size());
      }
    }
  }

  double BoxCycles() const override {
    return Times(Volume(this->tiling.extents()), CeilDiv(this->slab_results, kLanes)) *
           (Times(this->problem.shape.taps(), std::max(0.6 * kGroup, 1.5)) +
            Times(this->conv.phases(), 3 + 2 * kGroup));
  }

 private:
  template <int kPixels>
  [[gnu::noinline]] void SumPixels(const Work& work, std::span<const Site> sites,
                                   std::span<const Site> taps, std::int64_t channel) const {
    const float* const filter = this->SlabFilter(work) + channel / kLanes * this->vector_size;
    const float* const patch = static_cast<const float*>(work.patch) + channel;
    float* const tile = static_cast<float*>(work.tile) + channel;
    for (; !sites.empty(); sites = sites.subspan(kPixels)) {
      Vec sums[kPixels][kGroup] = {};
      for (const Site& tap : taps)
        AddTap(patch + tap.source, sites.data(), filter + tap.result, sums);
      Unroll<kPixels>([&](auto pixel) __attribute__((always_inline)) {
        Vec sum = sums[pixel][0];
        Unroll<kGroup - 1>([&](auto swap) __attribute__((always_inline)) {
          sum += SwapLanes<swap + 1>(sums[pixel][swap + 1]);
        });
        Store(tile + sites[pixel].result, sum);
      });
    }
  }

  // Holds whichever factors are fewer, and goes through the others.
  template <int kPixels>
  PHI_INLINE static void AddTap(const float* patch, const Site* sites, const float* weights,
                                Vec (&sums)[kPixels][kGroup]) {
    constexpr bool kHoldsInputs = kPixels < kGroup;
    constexpr int kHeld = kHoldsInputs ? kPixels : kGroup;
    const auto input = [&](int pixel) { return LoadOnce(patch + sites[pixel].source); };
    const auto weight = [&](int swap) { return LoadOnce(weights + swap * kLanes); };
    Vec held[kHeld];
#pragma GCC unroll 8
    for (int i = 0; i < kHeld; ++i) held[i] = kHoldsInputs ? input(i) : weight(i);
#pragma GCC unroll 8
    for (int j = 0; j < kPixels * kGroup / kHeld; ++j) {
      const Vec other = kHoldsInputs ? weight(j) : input(j);
#pragma GCC unroll 8
      for (int i = 0; i < kHeld; ++i) {
        Vec& sum = kHoldsInputs ? sums[i][j] : sums[j][i];
        sum = MultiplyAdd(held[i], other, sum);
      }
    }
  }

  /// For each phase: offsets in the patch and in a vector's weights.
  std::vector<std::vector<Site>> taps_;
};

// The same filter, as if each input channel were repeated for every output channel that it feeds.
ConvProblem WithRepeatedInputs(ConvProblem problem) {
  problem.shape.groups *= problem.shape.out_channels / problem.shape.in_channels;
  problem.shape.in_channels = problem.shape.out_channels;
  return problem;
}

template <int kGroup>
class DepthwisePackedFilterGrad final : public TiledFilterGrad {
 public:
  DepthwisePackedFilterGrad(const ConvProblem& given, int threads)
      : TiledFilterGrad(given, threads),
        repeated_(WithRepeatedInputs(given)),
        multiplier_(given.shape.out_channels / given.shape.in_channels),
        vector_size_(given.shape.taps() * kGroup * kLanes) {
    patch_pitch = panel_width = SlabChannels(repeated_);
    blocks = CeilDiv(given.shape.out_channels, patch_pitch);
    sums_size = patch_pitch / kLanes * vector_size_;
    reads_tile_in_place = given.dtype == DType::kFloat32 && given.output.strides.channel == 1 &&
                          given.shape.out_channels == patch_pitch;
    Cut([&] {
      return (Volume(tiling.patch_sizes()) + Volume(tiling.tile_sizes())) * patch_pitch *
                 std::int64_t{sizeof(float)} <=
             CoreCacheBytes() / 2;
    });
    taps_ = tiling.TapsOf({}, patch_strides);
    scratch_bytes = Volume(tiling.extents()) * std::int64_t{sizeof(Site)};
  }

  Block BlockAt(std::int64_t index) const override {
    const Range outputs{index * patch_pitch,
                        std::min((index + 1) * patch_pitch, problem.shape.out_channels)};
    return {{outputs.begin / multiplier_, CeilDiv(outputs.end, multiplier_)}, outputs};
  }

  double BoxCycles() const override {
    return Times(patch_pitch / kLanes) *
           (Times(Volume(tiling.extents()), taps_.size(), std::max(0.7 * kGroup, 1.1)) +
            Times(Volume(tiling.patch_sizes()), multiplier_ > 1 ? 2 : 0) +
            WaitCycles(problem, tiling, tasks));
  }

  void Accumulate(const Work& work) const override {
    // Their sums are added up apart, which keeps the rounding error of a long sum small.
    constexpr std::size_t kPixels = 256;
    static constexpr auto kSumTaps = []<int... kIndex>(std::integer_sequence<int, kIndex...>) {
      return std::array{SumTaps<kIndex + 1>...};
    }
    (std::make_integer_sequence<int, kTapBatch>{});
    const std::span<const Site> sites =
        tiling.ListSites(work.box, {}, patch_strides,
                         reads_tile_in_place ? PixelDims(problem.output.strides)
                                             : PackedStrides(work.box.sizes, panel_width),
                         static_cast<Site*>(work.scratch));
    if (multiplier_ > 1) RepeatInputs(work);
    const std::int64_t batch = EvenPart(std::ssize(taps_), kTapBatch);
    for (std::size_t first = 0; first < sites.size(); first += kPixels) {
      for (std::int64_t channel = 0; channel < work.block.outputs.end - work.block.outputs.begin;
           channel += kLanes) {
        for (std::int64_t tap = 0; tap < std::ssize(taps_); tap += batch) {
          kSumTaps[std::min(batch, std::ssize(taps_) - tap) - 1](
              static_cast<const float*>(work.patch) + channel,
              static_cast<const float*>(work.tile) + channel,
              sites.subspan(first, std::min(kPixels, sites.size() - first)), &taps_[tap],
              static_cast<float*>(work.sums) + channel / kLanes * vector_size_ +
                  tap * kGroup * kLanes);
        }
      }
    }
  }

  void StoreBlock(const Block& block, void* sums, const ConvArgs& args) const override {
    const auto* from = static_cast<const float*>(sums);
    WithFloatType(problem.dtype, [&]<class T>(T) {
      for (std::int64_t channel = block.outputs.begin; channel < block.outputs.end;
           channel += kLanes, from += vector_size_)
        ForEachWeight<kGroup>(repeated_, channel, [&](std::int64_t offset, std::int64_t index) {
          static_cast<T*>(args.result)[offset] = Convert<T>(from[index]);
        });
    });
  }

 private:
  static constexpr int kTapBatch = kGroup == 1 ? 9 : kBatch<kGroup>;

  // In the patch, which is a copy. The last vector comes first, so that none is read once written.
  void RepeatInputs(const Work& work) const {
    auto* const patch = static_cast<float*>(const_cast<void*>(work.patch));
    const std::int64_t size = Volume(tiling.patch_sizes()) * patch_pitch;
    const auto [inputs, outputs] = work.block;
    for (std::int64_t place = RoundUp(outputs.end - outputs.begin, kLanes) - kLanes; place >= 0;
         place -= kLanes) {
      const std::int64_t first = (outputs.begin + place) / multiplier_;
      IntVec lanes;
      for (int lane = 0; lane < kLanes; ++lane)
        lanes[lane] = static_cast<int>((outputs.begin + place + lane) / multiplier_ - first);
      const float* const from = patch + (first - inputs.begin);
      for (std::int64_t pixel = 0, pitch = patch_pitch; pixel < size; pixel += pitch)
        Store(patch + place + pixel, isa::Permute(Load(from + pixel), lanes));
    }
  }

  template <int kTaps>
  static void SumTaps(const float* patch, const float* tile, std::span<const Site> sites,
                      const Site* taps, float* totals) {
    const float* windows[kTaps];
    Unroll<kTaps>([&](auto tap) { windows[tap] = patch + taps[tap].source; });
    Vec sums[kTaps][kGroup] = {};
    for (const Site& site : sites) {
      Vec grads[kGroup];
      Unroll<kGroup>([&](auto swap) { grads[swap] = SwapLanes<swap>(Load(tile + site.result)); });
#pragma GCC unroll 9
      for (int tap = 0; tap < kTaps; ++tap) {
        const Vec input = LoadOnce(windows[tap] + site.source);
#pragma GCC unroll 8
        for (int swap = 0; swap < kGroup; ++swap)
          sums[tap][swap] = MultiplyAdd(input, grads[swap], sums[tap][swap]);
      }
    }
#pragma GCC unroll 32
    for (int i = 0; i < kTaps * kGroup; ++i)
      Store(totals + i * kLanes, Load(totals + i * kLanes) + sums[i / kGroup][i % kGroup]);
  }

  ConvProblem repeated_;
  std::int64_t multiplier_;
  std::int64_t vector_size_;
  std::vector<Site> taps_;
};

template <int kGroup = 1>
ConvOffer OfferForGroup(const ConvProblem& problem, int threads) {
  if constexpr (kGroup == kLanes) {
    return ConvOffer::Decline("a group is not a power of two, narrower than a vector");
  } else {
    if (problem.shape.group_in_channels() != kGroup)
      return OfferForGroup<2 * kGroup>(problem, threads);
    if (problem.pass == ConvPass::kFilterGrad)
      return OfferFilterGrad(std::make_shared<DepthwisePackedFilterGrad<kGroup>>(problem, threads));
    if (const char* obstacle = TiledConvObstacle(problem)) return ConvOffer::Decline(obstacle);
    if constexpr (kGroup == 1) {
      return OfferTiledConv(MakeDepthwise(problem, threads));
    } else {
      return OfferTiledConv(std::make_shared<DepthwisePacked<kGroup>>(problem, threads));
    }
  }
}

// The filter gradient for one input of every group is that of a depthwise filter with a multiplier.
ConvOffer OfferByInput(const ConvProblem& problem, int threads) {
  const std::int64_t inputs = problem.shape.group_in_channels();
  ConvPiece piece{problem};
  piece.problem.shape.in_channels = piece.problem.input.sizes.channel = problem.shape.groups;
  piece.problem.input.strides.channel *= inputs;
  piece.problem.filter.sizes.channel = 1;
  std::vector<ConvPiece> pieces(inputs, piece);
  for (std::int64_t i = 0; i < inputs; ++i) {
    pieces[i].input = i * problem.input.strides.channel;
    pieces[i].filter = i * problem.filter.strides.channel;
  }
  return OfferPieces(pieces, [&](const ConvProblem& each) { return OfferForGroup(each, threads); });
}

}  // namespace

ConvOffer OfferDepthwisePacked(const ConvProblem& problem, Context& context) {
  if (problem.dtype == DType::kFloat64) return ConvOffer::Decline("it computes in float32");
  const ConvShape& shape = problem.shape;
  const int threads = context.options().threads;
  const std::int64_t inputs = shape.group_in_channels();
  const bool is_even = shape.in_channels == shape.out_channels;
  if (problem.pass == ConvPass::kFilterGrad && shape.groups > 1 && inputs < kLanes &&
      !(is_even && std::has_single_bit<std::uint64_t>(inputs)))
    return OfferByInput(problem, threads);
  if (is_even) return OfferForGroup(problem, threads);
  return ConvOffer::Decline("the input and the output differ in channels");
}

}  // namespace phi::inline v1::cpu
