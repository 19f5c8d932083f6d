#include "phi/kernels/gpu/conv/igemm_sliced_k/kernel.h"

#include "phi/kernels/gpu/arch/cluster.cuh"
#include "phi/kernels/gpu/arch/mma.cuh"
#include "phi/kernels/gpu/conv/epilogue.cuh"

namespace phi::inline v1::gpu::sliced_k {
namespace {

constexpr int kStripPixels = kSquare / kSquareStrips;

using Sums = Pack<float, kRun>;

using Halves = Pack<float4, 2>;

/// In halves, so that a warp's accesses are free of bank conflicts.
struct Strip {
  float4 halves[2][kWarpSize];
};

__device__ __forceinline__ Sums Total(const Strip* strips, int count, int lane) {
  Sums total = {};
#pragma unroll 2
  for (int i = 0; i < count; ++i) {
    const auto more = BitCast<Sums>(Halves{{strips[i].halves[0][lane], strips[i].halves[1][lane]}});
#pragma unroll
    for (int k = 0; k < kRun; ++k) total[k] += more[k];
  }
  return total;
}

/// A run in a tensor. Its first `count` channels exist, and the others count as zeros.
struct Site {
  /// Has the compiler work it out here, and not after the wait for the kernel before.
  __device__ __forceinline__ void Pin() { asm volatile("" : "+r"(offset), "+r"(count)); }

  int offset;
  int count;
};

template <bool kHasVecs>
__device__ __forceinline__ Fragment LoadRun(const Operand& operand, const Site& site) {
  const auto* from = static_cast<const std::uint16_t*>(operand.data) + site.offset;
  if constexpr (kHasVecs) {
    return site.count > 0 ? LoadPack<Fragment>(from) : Fragment{};
  } else {
    Pack<std::uint16_t, kRun> run;
#pragma unroll
    for (int i = 0; i < kRun; ++i, StepBy(from, std::int64_t{operand.channel} * sizeof(*from)))
      run[i] = i < site.count ? *from : 0;
    return BitCast<Fragment>(run);
  }
}

/// A pixel or a channel of the result, and how many of the tile's there are from it on.
struct Index {
  __device__ Index operator+(int count) const { return {value + count, left - count}; }

  int value;
  int left;
};

/// A place in the result.
struct Place {
  /// Of a thread's run in a strip of the block's tile.
  __device__ static Place Of(const Params& params, int strip, int lane) {
    const int square = strip / kSquareStrips;
    const int pixel = blockIdx.y * params.tile_pixels;
    const int channel = (blockIdx.x >> params.cluster_log2) * params.tile_channels;
    return {Index{pixel, min(params.tile_pixels, params.pixels - pixel)} +
                ((square >> params.across_log2) * kSquare + strip % kSquareStrips * kStripPixels +
                 lane / kStepRuns),
            Index{channel, min(params.tile_channels, params.channels - channel)} +
                ((square & ((1 << params.across_log2) - 1)) * kSquare + lane % kStepRuns * kRun)};
  }

  __device__ int count() const { return pixel.left > 0 ? channel.left : 0; }
  __device__ Site In(const Params& params, const Operand& image) const {
    int item = pixel.value;
    const unsigned own = params.item_pixels.Split(item);
    return {static_cast<int>(own * image.pixel + static_cast<unsigned>(item) * image.outer +
                             blockIdx.z * image.group +
                             static_cast<unsigned>(channel.value) * image.channel),
            count()};
  }

  Index pixel;
  Index channel;
};

/// A thread's runs of one step.
template <class Run>
struct Step {
  Run source[kSquareStrips];
  Run filter[kSquareStrips];
};

/// A warp's square. The order of a sum's terms is free, so a thread feeds the tensor cores with
/// whole runs. Its columns are dealt out so that its sums are whole runs too.
template <class T, bool kSourceHasVecs, bool kFilterHasVecs>
class Square {
 public:
  __device__ Square(const Params& params, int square, int lane)
      : params_(params), corner_(Place::Of(params, square * kSquareStrips, 0)), lane_(lane) {
    // Each lane finds one pixel's window, and hands it to those who read it.
    const Index pixel = corner_.pixel + lane;
    int item = pixel.value;
    unsigned offset = blockIdx.z * params.source.group;
    unsigned outside = pixel.left > 0 ? 0 : ~0U;
#pragma unroll
    for (int dim = kConvAxes - 1; dim >= 0; --dim) {
      const Axis& axis = params.axes[dim];
      unsigned at = axis.positions.Split(item) * axis.stride + axis.origin;
      offset += at * axis.source_stride;
#pragma unroll 1
      for (int tap = 0; tap < axis.taps.value; ++tap, at += axis.dilation)
        outside |= unsigned{at >= axis.size} << (axis.first_bit + tap);
    }
    offset += item * static_cast<unsigned>(params.source.outer);
    const int row = lane / kStepRuns;
#pragma unroll
    for (int i = 0; i < kSquareStrips; ++i) {
      windows_[i] = __shfl_sync(~0U, offset, i * kStripPixels + row);
      outside_[i] = __shfl_sync(~0U, outside, i * kStripPixels + row);
    }
    const Index channel = corner_.channel + (row / 2 * kRun + row % 2);
    weights_ = WeightsOf(channel);
    channels_left_ = channel.left;
  }

  __device__ bool exists() const { return corner_.count() > 0; }

  __device__ __forceinline__ void PrefetchFilter(int first, int end) const {
    const Index channel = corner_.channel + lane_;
    if (corner_.pixel.value > 0 || channel.left <= 0) return;
#pragma unroll 1
    for (int run = first; run < end; run += kStepRuns)
      PrefetchToL2(static_cast<const T*>(params_.filter.data) +
                   static_cast<int>(WeightsOf(channel) + TermsOf(run).filter));
  }

  __device__ __forceinline__ Step<Site> Locate(int first, int end) const {
    const int run = first + lane_ % kStepRuns;
    const Terms terms = TermsOf(run);
    const int count = run < end ? terms.count : 0;
    Step<Site> sites;
#pragma unroll
    for (int i = 0; i < kSquareStrips; ++i) {
      sites.source[i] = {static_cast<int>(windows_[i] + terms.source),
                         (outside_[i] & terms.taps) == 0 ? count : 0};
      sites.filter[i] = {static_cast<int>(weights_ + 2U * i * params_.filter.outer + terms.filter),
                         2 * i < channels_left_ ? count : 0};
    }
    return sites;
  }

  __device__ __forceinline__ Step<Fragment> Load(const Step<Site>& sites) const {
    Step<Fragment> factors;
#pragma unroll
    for (int i = 0; i < kSquareStrips; ++i) {
      factors.source[i] = LoadRun<kSourceHasVecs>(params_.source, sites.source[i]);
      factors.filter[i] = LoadRun<kFilterHasVecs>(params_.filter, sites.filter[i]);
    }
    return factors;
  }

  __device__ __forceinline__ void Add(const Step<Fragment>& factors) {
#pragma unroll
    for (int word = 0; word < 4; word += 2) {
#pragma unroll
      for (int i = 0; i < kSquareStrips; i += 2) {
        const Fragment& upper = factors.source[i];
        const Fragment& lower = factors.source[i + 1];
#pragma unroll
        for (int j = 0; j < kSquareStrips; ++j) {
          MultiplyAdd<T>({upper[word], lower[word], upper[word + 1], lower[word + 1]},
                         factors.filter[j][word], factors.filter[j][word + 1], sums_[i / 2][j]);
        }
      }
    }
  }

  __device__ __forceinline__ void Store(int strip, Strip& to) {
#pragma unroll
    for (int i = 0; i < kRun; i += 4)
      to.halves[i / 4][lane_] = {At(strip, i), At(strip, i + 1), At(strip, i + 2),
                                 At(strip, i + 3)};
  }

 private:
  /// A run of every window: its offsets, a bit for its tap on each axis, and its channels.
  struct Terms {
    unsigned source;
    unsigned filter;
    unsigned taps;
    int count;
  };

  __device__ __forceinline__ Terms TermsOf(int run) const {
    const unsigned channel = params_.tap_runs.Split(run) * kRun;
    Terms terms = {kSourceHasVecs ? channel : channel * params_.source.channel,
                   kFilterHasVecs ? channel : channel * params_.filter.channel, 0,
                   static_cast<int>(params_.source_channels - channel)};
#pragma unroll
    for (int dim = kConvAxes - 1; dim >= 0; --dim) {
      const Axis& axis = params_.axes[dim];
      const unsigned tap = dim > 0 ? axis.taps.Split(run) : run;
      terms.source += tap * axis.dilation * axis.source_stride;
      terms.filter += tap * axis.filter_stride;
      terms.taps |= 1U << ((axis.first_bit + tap) % kMaxAxisTaps);
    }
    return terms;
  }

  __device__ unsigned WeightsOf(const Index& channel) const {
    return blockIdx.z * params_.filter.group +
           static_cast<unsigned>(channel.value) * params_.filter.outer;
  }

  __device__ __forceinline__ float& At(int strip, int channel) {
    return sums_[strip / 2][channel / 2][strip % 2 * 2 + channel % 2];
  }

  const Params& params_;
  Place corner_;
  int lane_;
  /// For this thread's pixel of each strip: where its window starts, and the taps in the padding.
  unsigned windows_[kSquareStrips];
  unsigned outside_[kSquareStrips];
  unsigned weights_;
  int channels_left_;
  float sums_[kSquareStrips / 2][kSquareStrips][4] = {};
};

struct Shared {
  /// [strip][slice], and [turn][rank].
  Strip of_slices[kWarps * kSquareStrips];
  Strip of_ranks[kMaxSharedSquares * kSquareStrips];
  Fragment residuals[kWarps * kSquareStrips][kWarpSize];
  float biases[kWarps * kSquare];
  Inbox inboxes[kWarps];
};
static_assert(sizeof(Shared) <= kSharedBytes);

/// Adds up the slices' strips, and stores them. A cluster deals the strips out to its blocks, and a
/// block's warps take turns at its share.
template <class T>
class Finisher {
 public:
  __device__ Finisher(const Params& params, Shared& shared, int warp, int lane)
      : params_(params), shared_(shared), warp_(warp), lane_(lane) {
    if (cluster() > 1) {
      if (lane == 0) shared.inboxes[warp].Open(cluster() * sizeof(Strip));
      ArriveAtCluster();
    }
    first_site_ = PlaceOf(warp).In(params, params.result);
    first_site_.Pin();
  }

  __device__ int cluster() const { return 1 << params_.cluster_log2; }
  __device__ int rank() const { return blockIdx.x & (cluster() - 1); }

  __device__ __forceinline__ void FetchAddends() {
    const Index channel = Place::Of(params_, 0, 0).channel + threadIdx.x;
    if (params_.epilogue.bias != nullptr && channel.left > 0) {
      bias_ = static_cast<const T*>(
          params_.epilogue.bias)[(blockIdx.z * params_.channels + channel.value) *
                                 params_.epilogue.bias_stride];
    }
    const Operand& residual = params_.residual;
#pragma unroll 1
    for (int turn = warp_; residual.data != nullptr && IsTurn(turn); turn += kWarps) {
      const Site site = PlaceOf(turn).In(params_, residual);
      Fragment& to = shared_.residuals[turn][lane_];
      if (!residual.has_vecs) {
        StorePack(&to, LoadRun<false>(residual, site));
      } else if (site.count > 0) {
        CopyVecAsync(&to, static_cast<const T*>(residual.data) + site.offset);
      }
    }
  }

  /// The whole block must call it, once its slices' strips are stored.
  __device__ __forceinline__ void Finish() const {
    shared_.biases[threadIdx.x] = static_cast<float>(bias_);
    AwaitCopies();
    __syncthreads();
    if (cluster() > 1) SendStrips();
    const Strip* const parts = cluster() > 1 ? shared_.of_ranks : shared_.of_slices;
    const int count = cluster() > 1 ? cluster() : params_.slices;
    Site site = first_site_;
#pragma unroll 1
    for (int turn = warp_; IsTurn(turn);) {
      if (site.count > 0) {
        if (cluster() > 1) shared_.inboxes[turn].Await();
        Store(site, Finished(turn, Total(parts + turn * count, count, lane_)));
      }
      if (IsTurn(turn += kWarps)) site = PlaceOf(turn).In(params_, params_.result);
    }
  }

 private:
  __device__ int strips() const { return kSquareStrips << params_.squares_log2; }
  __device__ bool IsTurn(int turn) const { return turn * cluster() < strips(); }
  __device__ Place PlaceOf(int turn) const {
    return Place::Of(params_, turn * cluster() + rank(), lane_);
  }

  __device__ __forceinline__ void SendStrips() const {
#pragma unroll 1
    for (int strip = warp_; strip < strips(); strip += kWarps) {
      if (Place::Of(params_, strip, 0).count() <= 0) continue;
      const int turn = strip >> params_.cluster_log2;
      const auto total =
          BitCast<Halves>(Total(shared_.of_slices + strip * params_.slices, params_.slices, lane_));
      Strip& to = shared_.of_ranks[turn * cluster() + rank()];
#pragma unroll
      for (int i = 0; i < 2; ++i)
        shared_.inboxes[turn].Send(strip & (cluster() - 1), to.halves[i][lane_], total[i]);
    }
  }

  __device__ __forceinline__ Pack<T, kRun> Finished(int turn, Sums sums) const {
    const int column = PlaceOf(turn).channel.value - Place::Of(params_, 0, 0).channel.value;
    const auto biases = LoadPack<Sums>(shared_.biases + column);
    const auto residuals = Widen(params_.residual.data != nullptr
                                     ? LoadPack<Pack<T, kRun>>(&shared_.residuals[turn][lane_])
                                     : Pack<T, kRun>{});
#pragma unroll
    for (int i = 0; i < kRun; ++i) sums[i] = sums[i] + biases[i] + residuals[i];
    Activate(params_.epilogue, sums);
    return Narrow<T>(sums);
  }

  __device__ __forceinline__ void Store(const Site& site, const Pack<T, kRun>& run) const {
    T* const to = static_cast<T*>(params_.result.data) + site.offset;
    if (params_.result.has_vecs) return StorePack(to, run);
#pragma unroll
    for (int i = 0; i < kRun; ++i) {
      if (i < site.count) to[i * params_.result.channel] = run[i];
    }
  }

  const Params& params_;
  Shared& shared_;
  int warp_;
  int lane_;
  Site first_site_;
  /// Of the tile's channel that has this thread's index.
  T bias_ = {};
};

template <class T, bool kSourceHasVecs, bool kFilterHasVecs>
__global__ void __launch_bounds__(kWarps* kWarpSize, kResidentBlocks)
    IgemmSlicedK(const __grid_constant__ Params params) {
  // The steps in flight. Gathers take too many registers for two.
  constexpr int kDepth = kSourceHasVecs && kFilterHasVecs ? 2 : 1;
  extern __shared__ Shared shared[];
  const int lane = threadIdx.x % kWarpSize;
  const int warp = threadIdx.x / kWarpSize;
  const int own = warp & ((1 << params.squares_log2) - 1);
  const int slice = warp >> params.squares_log2;
  Finisher<T> finisher(params, *shared, warp, lane);
  Square<T, kSourceHasVecs, kFilterHasVecs> square(params, own, lane);
  const bool has_slice = slice < params.slices && square.exists();
  int first = (finisher.rank() * params.slices + slice) * params.slice_runs;
  const int end = has_slice ? min(first + params.slice_runs, params.window_runs) : 0;
  Step<Site> sites[kDepth];
#pragma unroll
  for (int i = 0; i < kDepth; ++i) {
    sites[i] = square.Locate(first + i * kStepRuns, end);
#pragma unroll
    for (int k = 0; k < kSquareStrips; ++k) {
      sites[i].source[k].Pin();
      sites[i].filter[k].Pin();
    }
  }
  if (kFilterHasVecs) square.PrefetchFilter(first, end);
  if (finisher.cluster() > 1) AwaitCluster();
  AwaitPriorKernels();

  Step<Fragment> ring[kDepth];
#pragma unroll
  for (int i = 0; i < kDepth; ++i) ring[i] = square.Load(sites[i]);
  finisher.FetchAddends();
#pragma unroll 1
  while (first < end) {
#pragma unroll
    for (int i = 0; i < kDepth && first < end; ++i, first += kStepRuns) {
      square.Add(ring[i]);
      if (const int next = first + kDepth * kStepRuns; next < end)
        ring[i] = square.Load(square.Locate(next, end));
    }
  }
#pragma unroll
  for (int i = 0; i < kSquareStrips && has_slice; ++i)
    square.Store(i, shared->of_slices[(own * kSquareStrips + i) * params.slices + slice]);
  finisher.Finish();
}

template <class T>
KernelFunction<Params> FunctionOf(bool source_has_vecs, bool filter_has_vecs) {
  if (source_has_vecs)
    return filter_has_vecs ? IgemmSlicedK<T, true, true> : IgemmSlicedK<T, true, false>;
  return filter_has_vecs ? IgemmSlicedK<T, false, true> : IgemmSlicedK<T, false, false>;
}

}  // namespace

KernelFunction<Params> FunctionOf(DType dtype, bool source_has_vecs, bool filter_has_vecs) {
  return dtype == DType::kFloat16 ? FunctionOf<Float16>(source_has_vecs, filter_has_vecs)
                                  : FunctionOf<BFloat16>(source_has_vecs, filter_has_vecs);
}

}  // namespace phi::inline v1::gpu::sliced_k
