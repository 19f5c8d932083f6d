// The convolution that always applies.
//
// Every pass multiplies the matrix of windows, [pixel, tap], by a plain matrix. Here a "tap" is a
// position in the filter together with a source channel. A forward pass or an input gradient sums
// over taps, and a filter gradient over pixels. The matrix of windows is never stored: an element's
// address is the sum of a pixel's part and a tap's part.
#include "phi/core/arithmetic.h"
#include "phi/kernels/common/window/phases.h"
#include "phi/kernels/gpu/conv/candidates.h"
#include "phi/kernels/gpu/conv/epilogue.cuh"
#include "phi/kernels/gpu/conv/nan_repair/alarm.cuh"
#include "phi/kernels/gpu/conv/nan_repair/nan_repair.h"
#include "phi/kernels/gpu/conv/split_k.h"
#include "phi/kernels/gpu/runtime/launch.h"

namespace phi::inline v1::gpu {
namespace {

constexpr int kTile = 64;
constexpr int kStep = 16;
constexpr int kThreads = 256;
constexpr int kEach = 4;  // A thread sums kEach by kEach results.
constexpr int kSide = kTile / kEach;

using Phase = std::array<AxisPhase, kConvAxes>;

struct Params {
  PhasedConv conv;
  ConvDims residual;
  Epilogue epilogue;
  bool sums_pixels;
  /// Only the results that are NaN are computed, and only if the alarm is raised.
  bool repairs;
  /// The sums start here and wrap around.
  std::int64_t first_term;
  std::int64_t row_tiles;
  std::int64_t column_tiles;
  std::int64_t splits;
  std::int64_t tiles;
  std::int64_t filter_elements;
  const void* source;
  /// The filter, or the output gradient.
  const void* plain;
  void* result;
};

// A pixel's or a tap's part of an address.
struct Site {
  std::int64_t position[kConvAxes];
  std::int64_t source;
  /// A pixel's offset in the output, or a tap's in the filter.
  std::int64_t own;
  std::int64_t residual;
};

__device__ Site PixelSite(const Params& params, const Phase& phase, std::int64_t index) {
  const PhasedConv& conv = params.conv;
  Site site{};
  for (int i = kConvAxes - 1; i >= 0; --i) {
    const std::int64_t at = index % phase[i].axis.output;
    index /= phase[i].axis.output;
    site.position[i] = at * phase[i].axis.stride - phase[i].axis.padding;
    site.source += site.position[i] * conv.source.spatial[i];
    site.own += (phase[i].first + at * phase[i].step) * conv.result.spatial[i];
    site.residual += (phase[i].first + at * phase[i].step) * params.residual.spatial[i];
  }
  site.source += index * conv.source.outer;
  site.own += index * conv.result.outer;
  site.residual += index * params.residual.outer;
  return site;
}

__device__ Site TapSite(const PhasedConv& conv, const Phase& phase, std::int64_t index) {
  const std::int64_t channel = index % conv.source_channels;
  index /= conv.source_channels;
  Site site{{}, channel * conv.source.channel, channel * conv.filter.channel, 0};
  for (int i = kConvAxes - 1; i >= 0; --i) {
    const std::int64_t at = index % phase[i].axis.taps;
    index /= phase[i].axis.taps;
    site.position[i] = at * phase[i].axis.dilation;
    site.source += site.position[i] * conv.source.spatial[i];
    site.own += (phase[i].first_tap + at * phase[i].tap_step) * conv.filter.spatial[i];
  }
  return site;
}

template <class T>
class TileProduct {
 public:
  using Real = ComputeType<T>;

  struct Shared {
    Phase phase;
    Site rows[kTile];
    Site terms[kThreads];
    alignas(16) Real windows[kStep][kTile + kEach];
    alignas(16) Real plain[kStep][kTile + kEach];
  };

  __device__ TileProduct(const Params& params, Shared& shared, std::int64_t tile)
      : params_(params), conv_(params.conv), shared_(shared) {
    const auto take = [&](std::int64_t count) {
      const std::int64_t index = tile % count;
      tile /= count;
      return index;
    };
    first_column_ = take(params.column_tiles) * kTile;
    const std::int64_t phase = take(conv_.phases());
    first_row_ = take(params.row_tiles) * kTile;
    split_ = take(params.splits);
    group_ = tile;
    __syncthreads();
    if (threadIdx.x == 0) shared.phase = conv_.Phase(phase);
    __syncthreads();
    std::int64_t pixels = conv_.batch;
    std::int64_t taps = conv_.source_channels;
    for (const AxisPhase& axis : shared.phase) {
      pixels *= axis.axis.output;
      taps *= axis.axis.taps;
    }
    rows_ = (params.sums_pixels ? taps : pixels) - first_row_;
    terms_ = params.sums_pixels ? pixels : taps;
  }

  __device__ void Run() {
    if (threadIdx.x < min(rows_, std::int64_t{kTile}))
      shared_.rows[threadIdx.x] = SiteAt(!params_.sums_pixels, first_row_ + threadIdx.x);
    __syncthreads();
    const unsigned wanted = params_.repairs ? Mask([&](int i) { return HoldsNan(i); }) : ~0U;
    if (!__syncthreads_or(wanted != 0)) return;
    Real totals[kEach][kEach] = {};
    for (std::int64_t first = split_ * kThreads; first < terms_;
         first += params_.splits * kThreads) {
      const auto count = static_cast<int>(min(terms_ - first, std::int64_t{kThreads}));
      if (threadIdx.x < count)
        shared_.terms[threadIdx.x] =
            SiteAt(params_.sums_pixels, (params_.first_term + first + threadIdx.x) % terms_);
      // Summing in two levels keeps a long sum accurate.
      Real sums[kEach][kEach] = {};
      const auto is_open = [&](int i) {
        return !isnan(totals[i / kEach][i % kEach] + sums[i / kEach][i % kEach]);
      };
      for (int term = 0; term < count; term += kStep) {
        if (!__syncthreads_or(!params_.repairs || (wanted & Mask(is_open)) != 0)) return;
        Stage(term, count);
        __syncthreads();
        Multiply(sums);
      }
#pragma unroll
      for (int i = 0; i < kEach * kEach; ++i)
        totals[i / kEach][i % kEach] += sums[i / kEach][i % kEach];
    }
#pragma unroll
    for (int i = 0; i < kEach * kEach; ++i) {
      if ((wanted >> i & 1) != 0) Store(i, totals[i / kEach][i % kEach]);
    }
  }

 private:
  // Of a thread's result `i`.
  __device__ static int Row(int i = 0) { return threadIdx.x / kSide * kEach + i / kEach; }
  __device__ static int Column(int i = 0) { return threadIdx.x % kSide * kEach + i % kEach; }

  template <class Predicate>
  __device__ __forceinline__ static unsigned Mask(const Predicate& holds) {
    unsigned mask = 0;
#pragma unroll
    for (int i = 0; i < kEach * kEach; ++i) mask |= holds(i) ? 1U << i : 0;
    return mask;
  }

  __device__ Site SiteAt(bool is_pixel, std::int64_t index) const {
    return is_pixel ? PixelSite(params_, shared_.phase, index)
                    : TapSite(conv_, shared_.phase, index);
  }

  __device__ std::int64_t FilterOffset(std::int64_t column) const {
    return group_ * conv_.filter_group + column * conv_.filter.outer;
  }
  __device__ std::int64_t Channel(std::int64_t column) const {
    return group_ * conv_.result_channels + column;
  }

  __device__ void Stage(int first_term, int count) {
    const T* source = static_cast<const T*>(params_.source) +
                      group_ * conv_.source_channels * conv_.source.channel;
    // Neighbouring threads take whichever of pixels and channels are neighbours in memory.
    const bool along_terms = (conv_.source.channel == 1) != params_.sums_pixels;
#pragma unroll
    for (int i = threadIdx.x; i < kStep * kTile; i += kThreads) {
      const int step = along_terms ? i % kStep : i / kTile;
      const int lane = along_terms ? i / kStep : i % kTile;
      Real window = 0;
      Real plain = 0;
      if (first_term + step < count) {
        const Site& term = shared_.terms[first_term + step];
        const Site& row = shared_.rows[lane];
        bool inside = lane < rows_;
        for (int axis = 0; axis < kConvAxes; ++axis)
          inside = inside && static_cast<std::uint64_t>(row.position[axis] + term.position[axis]) <
                                 shared_.phase[axis].axis.input;
        if (inside) window = static_cast<Real>(source[row.source + term.source]);
        if (const std::int64_t column = first_column_ + lane; column < conv_.result_channels) {
          const std::int64_t offset =
              params_.sums_pixels ? Channel(column) * conv_.result.channel : FilterOffset(column);
          plain = static_cast<Real>(static_cast<const T*>(params_.plain)[term.own + offset]);
        }
      }
      shared_.windows[step][lane] = window;
      shared_.plain[step][lane] = plain;
    }
  }

  __device__ void Multiply(Real (&sums)[kEach][kEach]) const {
#pragma unroll
    for (int step = 0; step < kStep; ++step) {
      const auto windows = LoadPack<Pack<Real, kEach>>(&shared_.windows[step][Row()]);
      const auto plain = LoadPack<Pack<Real, kEach>>(&shared_.plain[step][Column()]);
#pragma unroll
      for (int i = 0; i < kEach * kEach; ++i)
        sums[i / kEach][i % kEach] += windows[i / kEach] * plain[i % kEach];
    }
  }

  __device__ bool Exists(int i) const {
    return Row(i) < rows_ && first_column_ + Column(i) < conv_.result_channels;
  }
  __device__ std::int64_t ResultOffset(int i) const {
    const std::int64_t column = first_column_ + Column(i);
    return shared_.rows[Row(i)].own +
           (params_.sums_pixels ? FilterOffset(column) : Channel(column) * conv_.result.channel);
  }

  __device__ bool HoldsNan(int i) const {
    return Exists(i) &&
           isnan(static_cast<Real>(static_cast<const T*>(params_.result)[ResultOffset(i)]));
  }

  __device__ void Store(int i, Real sum) const {
    if (!Exists(i)) return;
    if (params_.splits > 1) {
      static_cast<Real*>(params_.result)[split_ * params_.filter_elements + ResultOffset(i)] = sum;
      return;
    }
    const std::int64_t channel = Channel(first_column_ + Column(i));
    static_cast<T*>(params_.result)[ResultOffset(i)] =
        Finish<T>(params_.epilogue, sum, channel,
                  shared_.rows[Row(i)].residual + channel * params_.residual.channel);
  }

  const Params& params_;
  const PhasedConv& conv_;
  Shared& shared_;
  std::int64_t group_;
  std::int64_t split_;
  std::int64_t first_row_;
  std::int64_t first_column_;
  /// From first_row_ on.
  std::int64_t rows_;
  std::int64_t terms_;
};

template <class T>
__global__ void __launch_bounds__(kThreads) FallbackConv(const __grid_constant__ Params params) {
  __shared__ alignas(16) std::byte shared[sizeof(typename TileProduct<T>::Shared)];
  if (!params.repairs) {
    AwaitPriorKernels();
  } else if (!AwaitAlarm(params.epilogue.alarm)) {
    return;
  }
  for (std::int64_t tile = blockIdx.x; tile < params.tiles; tile += gridDim.x)
    TileProduct<T>(params, reinterpret_cast<typename TileProduct<T>::Shared&>(shared), tile).Run();
}

// A term whose products are not with padding, which a sum reaches late if it starts in a corner.
std::int64_t CentralTerm(const ConvProblem& problem) {
  const bool sums_pixels = problem.pass == ConvPass::kFilterGrad;
  std::int64_t term = 0;
  for (const ConvAxis& axis : problem.shape.axes) {
    const std::int64_t size = sums_pixels ? axis.output : axis.taps;
    term = term * size + size / 2;
  }
  return sums_pixels ? term : term * PhasedConv(problem).source_channels;
}

class FallbackKernel final : public ConvKernel {
 public:
  FallbackKernel(ConvProblem problem, bool repairs) : epilogue_(problem.epilogue) {
    const ConvShape& shape = problem.shape;
    params_.sums_pixels = problem.pass == ConvPass::kFilterGrad;
    params_.repairs = repairs;
    params_.first_term = repairs ? CentralTerm(problem) : 0;
    params_.conv = PhasedConv(problem);
    params_.residual = problem.residual().strides;
    std::int64_t pixels = shape.batch;
    for (const AxisPhase& phase : params_.conv.Phase(0)) pixels *= phase.axis.output;
    params_.row_tiles =
        CeilDiv(params_.sums_pixels ? shape.taps() * shape.group_in_channels() : pixels, kTile);
    params_.column_tiles = CeilDiv(params_.conv.result_channels, kTile);
    const std::int64_t tiles =
        shape.groups * params_.conv.phases() * params_.row_tiles * params_.column_tiles;
    params_.splits = 1;
    if (params_.sums_pixels && !repairs) {
      const std::int64_t wanted =
          std::min(CeilDiv(4 * CurrentDeviceLimits().processors, tiles), CeilDiv(pixels, kThreads));
      params_.splits = std::max<std::int64_t>(1, std::min(wanted, SplitK::MostParts(problem)));
    }
    if (params_.splits > 1) {
      split_k_.emplace(problem, params_.splits);
      problem.filter = split_k_->layout();
      params_.conv = PhasedConv(problem);
      params_.filter_elements = problem.filter.elements();
    }
    params_.tiles = tiles * params_.splits;
    // Every block of a repair is launched, alarm or not.
    const int max_blocks = repairs ? 2 * CurrentDeviceLimits().processors : INT32_MAX;
    launch_ = {WithFloatType(problem.dtype,
                             []<class T>(T) { return KernelFunction<Params>{FallbackConv<T>}; }),
               Grid(std::min<std::int64_t>(params_.tiles, max_blocks)), kThreads};
  }

  void Run(const ConvArgs& args) const override {
    Params params = params_;
    params.epilogue = args.Bind(epilogue_);
    params.source = params.sums_pixels ? args.input : args.source();
    params.plain = params.sums_pixels ? args.output : args.filter;
    params.result = split_k_ ? args.workspace : args.result;
    launch_(args.context.stream(), params);
    if (split_k_) split_k_->Reduce(args.context.stream(), args.workspace, args.result);
  }

  std::size_t workspace_bytes() const override { return split_k_ ? split_k_->bytes() : 0; }

 private:
  Epilogue epilogue_;
  Params params_{};
  Launch<Params> launch_;
  std::optional<SplitK> split_k_;
};

}  // namespace

ConvOffer OfferFallbackConv(const ConvProblem& problem, Context& /*context*/) {
  return ConvOffer::Accept(std::make_shared<FallbackKernel>(problem, /*repairs=*/false));
}

std::shared_ptr<const ConvKernel> MakeTileRepair(const ConvProblem& problem) {
  return std::make_shared<FallbackKernel>(problem, /*repairs=*/true);
}

}  // namespace phi::inline v1::gpu
