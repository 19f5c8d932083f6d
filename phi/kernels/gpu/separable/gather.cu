// Pooling, resampling and their gradients: each thread gathers the taps of one pixel of the result.
//
// A first launch tabulates each axis's taps, so that no thread of the second works out a position.
// A thread has a pack of channels, or else the same pixel of a few planes, to share each tap among.
#include "phi/kernels/common/candidate.h"
#include "phi/kernels/common/reduce/reducers.h"
#include "phi/kernels/common/window/separable_kernel.h"
#include "phi/kernels/gpu/arch/divisor.h"
#include "phi/kernels/gpu/arch/pack.cuh"
#include "phi/kernels/gpu/register.h"
#include "phi/kernels/gpu/runtime/launch.h"

namespace phi::inline v1::gpu {
namespace {

constexpr int kThreads = 256;
constexpr int kPlanesPerThread = 4;

enum class Mode : std::uint8_t { kSum, kMax, kLocate, kRoute };

struct GatherParams {
  Separable problem;
  void* tables;
  const void* source;
  void* result;
  std::int32_t* mask;
  std::int64_t planes;
  /// A thread's index is its pack of channels, column, row, slice and planes, in these radices.
  std::int64_t radices[4];
  Divisor divisors[4];
};

template <class Real>
__global__ void __launch_bounds__(kThreads) Tabulate(const __grid_constant__ GatherParams params) {
  AwaitPriorKernels();
  const std::int64_t entry = std::int64_t{blockIdx.x} * kThreads + threadIdx.x;
  if (entry < params.problem.entries()) params.problem.Tabulate<Real>(params.tables, entry);
}

/// A thread's elements of one pixel: `kWidth` channels, or one channel of so many planes.
template <int kWidth, bool kPacked>
struct Lanes {
  template <class T>
  __device__ __forceinline__ Pack<T, kWidth> Load(const T* tensor, std::int64_t pixel) const {
    const T* from = tensor + start + pixel * channels;
    if constexpr (kPacked) {
      return LoadPack<Pack<T, kWidth>>(from);
    } else {
      Pack<T, kWidth> values;
#pragma unroll
      for (int i = 0; i < kWidth; ++i) values[i] = from[(i < count ? i : 0) * plane_size];
      return values;
    }
  }

  template <class T>
  __device__ __forceinline__ void Store(T* tensor, std::int64_t pixel,
                                        const Pack<T, kWidth>& values) const {
    T* to = tensor + start + pixel * channels;
    if constexpr (kPacked) {
      StorePack(to, values);
    } else {
#pragma unroll
      for (int i = 0; i < kWidth; ++i) {
        if (i < count) to[i * plane_size] = values[i];
      }
    }
  }

  std::int64_t start;
  std::int64_t channels;
  std::int64_t plane_size;
  std::int64_t count;
};

template <class T, Mode kMode, int kWidth, bool kPacked>
__global__ void __launch_bounds__(kThreads) Gather(const __grid_constant__ GatherParams params) {
  using Real = ComputeType<T>;
  const Separable& problem = params.problem;
  std::int64_t index = std::int64_t{blockIdx.x} * kThreads + threadIdx.x;
  std::int64_t digits[4];
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    const bool is_small = (index | params.radices[i]) <= INT32_MAX;
    const std::int64_t rest =
        is_small ? params.divisors[i].Divide(static_cast<int>(index)) : index / params.radices[i];
    digits[i] = index - rest * params.radices[i];
    index = rest;
  }
  const std::int64_t plane = index * (kPacked ? 1 : kWidth);
  AwaitPriorKernels();
  if (plane >= params.planes) return;
  const auto lanes_of = [&](std::int64_t pixels) {
    const std::int64_t size = pixels * problem.channels;
    return Lanes<kWidth, kPacked>{plane * size + digits[0] * (kPacked ? kWidth : 1),
                                  problem.channels, size, params.planes - plane};
  };
  const auto sources = lanes_of(problem.source_pixels());
  const auto results = lanes_of(problem.result_pixels());
  const std::int64_t own =
      (digits[3] * params.radices[2] + digits[2]) * params.radices[1] + digits[1];
  const TapList<Real> deep = problem.ListOf<Real>(params.tables, 0, digits[3]);
  const TapList<Real> down = problem.ListOf<Real>(params.tables, 1, digits[2]);
  const TapList<Real> across = problem.ListOf<Real>(params.tables, 2, digits[1]);

  constexpr bool kAdds = kMode == Mode::kSum || kMode == Mode::kRoute;
  Pack<Real, kWidth> totals;
  Pack<std::int32_t, kWidth> places;
#pragma unroll
  for (int i = 0; i < kWidth; ++i) {
    totals[i] = kAdds ? 0 : -INFINITY;
    places[i] = INT32_MAX;
  }
  // A sum starts afresh every so many taps, and runs of them, so that a long one keeps its digits.
  constexpr int kRun = 128;
  Pack<Real, kWidth> earlier = {};
  [[maybe_unused]] int runs = 0;
  for (int z = 0; z < deep.count; ++z) {
    for (int y = 0; y < down.count; ++y) {
      const std::int64_t row =
          (std::int64_t{deep[z].source} * problem.axes[1].sources() + down[y].source) *
          problem.axes[2].sources();
      [[maybe_unused]] const Real row_weight =
          kMode == Mode::kSum ? deep[z].weight * down[y].weight : 1;
      for (int first = 0; first < across.count; first += kRun) {
        Pack<Real, kWidth> sums = {};
        for (int x = first; x < across.count && x - first < kRun; ++x) {
          const Tap<Real> tap = across[x];
          const std::int64_t pixel = row + tap.source;
          const auto values = Widen(sources.Load(static_cast<const T*>(params.source), pixel));
          if constexpr (kMode == Mode::kRoute) places = sources.Load(params.mask, pixel);
#pragma unroll
          for (int i = 0; i < kWidth; ++i) {
            if constexpr (kMode == Mode::kSum) {
              sums[i] += tap.weight * values[i];
            } else if constexpr (kMode == Mode::kRoute) {
              sums[i] += places[i] == own ? values[i] : 0;
            } else {
              using Reducer = std::conditional_t<kMode == Mode::kMax, reducers::Extreme<true>,
                                                 reducers::ArgExtreme<true>>;
              using Partial = reducers::Partial<Real, std::int32_t>;
              const Partial best =
                  Reducer::Combine(Partial{totals[i], places[i]},
                                   Partial{values[i], static_cast<std::int32_t>(pixel)});
              totals[i] = best.value;
              places[i] = best.index;
            }
          }
        }
        if constexpr (kAdds) {
          const bool starts_afresh = ++runs % kRun == 0;
#pragma unroll
          for (int i = 0; i < kWidth; ++i) {
            totals[i] += row_weight * sums[i];
            if (starts_afresh) earlier[i] += std::exchange(totals[i], 0);
          }
        }
      }
    }
  }
#pragma unroll
  for (int i = 0; i < (kAdds ? kWidth : 0); ++i) totals[i] += earlier[i];
  if (params.result != nullptr)
    results.Store(static_cast<T*>(params.result), own, Narrow<T>(totals));
  if constexpr (kMode == Mode::kLocate) results.Store(params.mask, own, places);
}

class GatherKernel final : public PlanesKernel {
 public:
  template <class T, Mode kMode>
  GatherKernel(const Separable& problem, T /*element*/,
               std::integral_constant<Mode, kMode> /*mode*/)
      : table_bytes_(problem.table_bytes()),
        tabulate_(Tabulate<ComputeType<T>>, Grid(CeilDiv(problem.entries(), kThreads)), kThreads),
        scalar_(Plan(problem, Gather<T, kMode, kPlanesPerThread, false>, 1, kPlanesPerThread)) {
    constexpr int kWidth = kVectorBytes / sizeof(T);
    if (problem.channels % kWidth == 0)
      vector_ = Plan(problem, Gather<T, kMode, kWidth, true>, kWidth, 1);
  }

  std::int64_t workspace_bytes() const override { return table_bytes_; }

  void Prepare(Context& context, void* workspace) const override {
    GatherParams params = scalar_.params;
    params.tables = workspace;
    tabulate_(context.stream(), params);
  }

  void Run(Context& context, void* workspace, std::int64_t planes, const void* source, void* result,
           std::int32_t* mask) const override {
    const Planned& planned =
        vector_ && AreAligned({source, result, mask}, kVectorBytes) ? *vector_ : scalar_;
    GatherParams params = planned.params;
    params.tables = workspace;
    params.source = source;
    params.result = result;
    params.mask = mask;
    params.planes = planes;
    planned.launch(context.stream(), params);
  }

 private:
  static constexpr int kVectorBytes = 16;

  struct Planned {
    GatherParams params;
    Launch<GatherParams> launch;
  };

  static Planned Plan(const Separable& problem, KernelFunction<GatherParams> function, int channels,
                      int planes) {
    GatherParams params{.problem = problem,
                        .radices = {problem.channels / channels, problem.axes[2].results(),
                                    problem.axes[1].results(), problem.axes[0].results()}};
    for (int i = 0; i < 4; ++i)
      params.divisors[i] = Divisor(std::min<std::int64_t>(params.radices[i], INT32_MAX));
    const std::int64_t threads =
        CeilDiv(problem.planes, planes) * problem.result_pixels() * params.radices[0];
    return {params, {function, Grid(CeilDiv(threads, kThreads)), kThreads}};
  }

  std::int64_t table_bytes_;
  Launch<GatherParams> tabulate_;
  Planned scalar_;
  std::optional<Planned> vector_;
};

template <Mode kMode>
std::unique_ptr<const PlanesKernel> MakeGather(const Separable& problem) {
  return WithFloatType(problem.dtype, [&](auto element) -> std::unique_ptr<const PlanesKernel> {
    return std::make_unique<GatherKernel>(problem, element, std::integral_constant<Mode, kMode>());
  });
}

std::shared_ptr<const Kernel> MakeSeparable(const Problem& problem, Context& /*context*/) {
  const auto fold = [](const Separable& each, bool locates) {
    if (locates) return MakeGather<Mode::kLocate>(each);
    return each.takes_max ? MakeGather<Mode::kMax>(each) : MakeGather<Mode::kSum>(each);
  };
  const auto mask_bytes =
      static_cast<std::int64_t>(std::min<std::size_t>(problem.workspace_limit / 2, 64 << 20));
  return MakeSeparableKernel(
      problem, {.fold = fold, .route = MakeGather<Mode::kRoute>, .mask_bytes = mask_bytes});
}

}  // namespace

void RegisterSeparableKernels(Registry& registry) {
  AddCandidates(registry, Backend::kGpu, "separable", SeparableOps(), kFloatDTypes, MakeSeparable);
}

}  // namespace phi::inline v1::gpu
