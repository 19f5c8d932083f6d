// The gradient of a max pooling, as a gather: a thread takes a run of pixels along a row, and adds
// the gradient of each window over them to the pixel that the window's mask names.
#include <numeric>

#include "phi/kernels/gpu/arch/lookahead.cuh"
#include "phi/kernels/gpu/runtime/launch.h"
#include "phi/kernels/gpu/separable/kernels.h"
#include "phi/kernels/gpu/separable/window_cover.cuh"

namespace phi::inline v1::gpu {
namespace {

constexpr int kThreads = 256;

struct Params {
  WindowCover axes[kSeparableAxes];
  /// A thread's index is its channels, its run, its row, its slice and its plane, in these radices.
  Divisor radices[4];
  int planes;
  int channels;
  /// The elements of one plane, on either side.
  std::int64_t plane_windows;
  std::int64_t plane_elements;
  /// The pixels of one store, if the channels are first.
  int width;
  const void* grads;
  const std::int32_t* mask;
  void* result;
};

template <int kWidth, class T, int kRun>
__device__ __forceinline__ void StoreRun(T* to, std::int64_t step, int count,
                                         const Pack<T, kRun>& run) {
  const auto pieces = BitCast<Pack<Pack<T, kWidth>, kRun / kWidth>>(run);
#pragma unroll
  for (int i = 0; i < kRun / kWidth; ++i) {
    if (i < count) StorePack(to + i * step, pieces[i]);
  }
}

template <class T, int kChannels, int kRun>
__global__ void __launch_bounds__(kThreads) Route(const __grid_constant__ Params params) {
  using Real = ComputeType<T>;
  const auto& [z_axis, y_axis, x_axis] = params.axes;
  int plane = blockIdx.x * kThreads + threadIdx.x;
  const int channel = params.radices[0].Split(plane) * kChannels;
  const int x = params.radices[1].Split(plane) * kRun;
  const int y = params.radices[2].Split(plane);
  const int z = params.radices[3].Split(plane);
  const int count = min(kRun, x_axis.pixels - x);
  const int own = (z * y_axis.pixels + y) * x_axis.pixels + x;
  const int2 deep = z_axis.WindowsOver(z, z);
  const int2 down = y_axis.WindowsOver(y, y);
  const int2 across = x_axis.WindowsOver(x, x + count - 1);
  const std::int64_t windows = params.planes * params.plane_windows;
  PrefetchAhead(params.mask, windows * sizeof(std::int32_t));
  PrefetchAhead(params.grads, windows * sizeof(T));
  AwaitPriorKernels();
  if (plane >= params.planes) return;

  const std::int64_t start = plane * params.plane_windows + channel;
  Pack<Real, kRun* kChannels> sums = {};
#pragma unroll 1
  for (int slice = deep.x; slice <= deep.y; ++slice) {
#pragma unroll 1
    for (int row = down.x; row <= down.y; ++row) {
      const int window = (slice * y_axis.windows + row) * x_axis.windows + across.x;
      const std::int64_t offset = start + std::int64_t{window} * params.channels;
      const std::int32_t* mask = params.mask + offset;
      const T* from = static_cast<const T*>(params.grads) + offset;
#pragma unroll 2
      for (int left = across.y - across.x; left >= 0;
           --left, mask += params.channels, from += params.channels) {
        const auto places = LoadPack<Pack<std::int32_t, kChannels>>(mask);
        const auto grads = Widen(LoadPack<Pack<T, kChannels>>(from));
#pragma unroll
        for (int i = 0; i < kRun * kChannels; ++i) {
          if (places[i % kChannels] == own + i / kChannels) sums[i] += grads[i % kChannels];
        }
      }
    }
  }
  T* const to = static_cast<T*>(params.result) + plane * params.plane_elements +
                std::int64_t{own} * params.channels + channel;
  if (kChannels > 1 || params.width == 1) {
    StoreRun<kChannels>(to, params.channels, count, Narrow<T>(sums));
  } else if (params.width == kRun) {
    StorePack(to, Narrow<T>(sums));
  } else {
    StoreRun<kRun / 2>(to, kRun / 2, count / (kRun / 2), Narrow<T>(sums));
  }
}

template <class T>
class RouteKernel final : public PlanesKernel {
 public:
  explicit RouteKernel(const Separable& problem) : scalar_(Plan<1, kScalarRun>(problem)) {
    constexpr int kChannels = kVecBytes / sizeof(T);
    if (problem.channels % kChannels == 0) vector_ = Plan<kChannels, 2>(problem);
  }

  std::int64_t workspace_bytes() const override { return 0; }
  void Prepare(Context& /*context*/, void* /*workspace*/) const override {}

  void Run(Context& context, void* /*workspace*/, std::int64_t planes, const void* source,
           void* result, std::int32_t* mask) const override {
    const Planned& planned =
        vector_ && AreAligned({source, result, mask}, kVecBytes) ? *vector_ : scalar_;
    Params params = planned.params;
    if (!IsAligned(result, kVecBytes)) params.width = 1;
    for (std::int64_t first = 0; first < planes; first += planned.params.planes) {
      params.planes =
          static_cast<int>(std::min<std::int64_t>(planes - first, planned.params.planes));
      params.grads = static_cast<const T*>(source) + first * params.plane_windows;
      params.mask = mask + first * params.plane_windows;
      params.result = static_cast<T*>(result) + first * params.plane_elements;
      planned.launch(context.stream(), params);
    }
  }

 private:
  static constexpr int kScalarRun = 8;

  /// It takes as many planes as a 32-bit index has threads for.
  struct Planned {
    Params params;
    Launch<Params> launch;
  };

  template <int kChannels, int kRun>
  static Planned Plan(const Separable& problem) {
    constexpr std::int64_t kMaxThreads = INT32_MAX - kThreads;
    const auto& [z, y, x] = problem.axes;
    const std::int64_t runs = CeilDiv(x.results(), kRun);
    const std::int64_t threads = problem.channels / kChannels * runs * y.results() * z.results();
    if (std::max(threads, problem.source_pixels()) > kMaxThreads)
      Reject("an image of ", problem.result_pixels() * problem.channels,
             " elements is too large for a max pooling's gradient on the GPU");
    const std::int64_t planes = EvenPart(problem.planes, kMaxThreads / threads);
    const std::int64_t width = std::gcd(x.results(), kRun);
    Params params{
        .radices = {Divisor(problem.channels / kChannels), Divisor(runs), Divisor(y.results()),
                    Divisor(z.results())},
        .planes = static_cast<int>(planes),
        .channels = static_cast<int>(problem.channels),
        .plane_windows = problem.source_pixels() * problem.channels,
        .plane_elements = problem.result_pixels() * problem.channels,
        .width = problem.channels == 1 && width >= kRun / 2 ? static_cast<int>(width) : 1};
    std::ranges::transform(problem.axes, params.axes, WindowCover::Of);
    return {params,
            {Route<T, kChannels, kRun>, Grid(CeilDiv(planes * threads, kThreads)), kThreads}};
  }

  Planned scalar_;
  std::optional<Planned> vector_;
};

}  // namespace

std::unique_ptr<const PlanesKernel> MakeRoute(const Separable& problem) {
  return WithFloatType(problem.dtype, [&]<class T>(T) -> std::unique_ptr<const PlanesKernel> {
    return std::make_unique<RouteKernel<T>>(problem);
  });
}

}  // namespace phi::inline v1::gpu
