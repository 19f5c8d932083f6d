// Depthwise convolutions whose windows lie far apart, on channels-first images: the gradient of an
// upsampling by 4 or more, say. Windows share so little that a patch would be mostly moved and not
// used, so a few lanes read each window's rows straight from the image.
#include <numeric>

#include "phi/core/arithmetic.h"
#include "phi/kernels/gpu/arch/async_copy.cuh"
#include "phi/kernels/gpu/conv/candidates.h"
#include "phi/kernels/gpu/conv/epilogue.cuh"
#include "phi/kernels/gpu/conv/launched_kernel.h"
#include "phi/kernels/gpu/conv/layout/staging.h"
#include "phi/kernels/gpu/window/shared_tile.h"

namespace phi::inline v1::gpu {
namespace {

constexpr int kThreads = 256;
constexpr int kResultsPerTeam = 4;
constexpr std::int64_t kMinStride = 4;
constexpr std::int64_t kMaxTaps = 64 * 64;

struct Params {
  struct Axis {
    int input;
    int taps;
    int stride;
    int padding;
    int filter_stride;
  };

  void Bind(const ConvImages& images) {
    source = images.source;
    result = const_cast<void*>(images.tiled);
  }

  Axis y;
  Axis x;
  Divisor x_taps;
  Divisor result_width;
  int result_pixels;
  Divisor plane_blocks;
  Divisor channels;
  int filter_channel_stride;
  /// The lanes of a team take a vector of each row of one window.
  int team_log2;

  const void* source;
  void* result;
  Epilogue epilogue;
  const void* filter;
  void* workspace;
};

// A vector lies either all inside the image or all outside it.
template <class T, int kVector>
__global__ void __launch_bounds__(kThreads)
    DepthwiseLargeStride(const __grid_constant__ Params params) {
  extern __shared__ __align__(kVecBytes) float weights[];
  const auto& [y, x] = std::tie(params.y, params.x);
  int plane = blockIdx.x;
  const int teams = kThreads >> params.team_log2;
  const int first_pixel = params.plane_blocks.Split(plane) * teams * kResultsPerTeam +
                          (threadIdx.x >> params.team_log2);
  int item = plane;
  const int channel = params.channels.Split(item);
  const int tap = (threadIdx.x & ((1 << params.team_log2) - 1)) * kVector;
  AwaitPriorKernels();
  for (int index = threadIdx.x; index < y.taps * x.taps; index += kThreads) {
    int row = index;
    const int column = params.x_taps.Split(row);
    weights[index] = static_cast<float>(
        static_cast<const T*>(params.filter)[channel * params.filter_channel_stride +
                                             row * y.filter_stride + column * x.filter_stride]);
  }
  __syncthreads();

  const T* const image = static_cast<const T*>(params.source) + plane * y.input * x.input;
#pragma unroll 1
  for (int turn = 0, pixel = first_pixel; turn < kResultsPerTeam; ++turn, pixel += teams) {
    int top = pixel;
    const int left = params.result_width.Split(top) * x.stride - x.padding + tap;
    top = top * y.stride - y.padding;
    const bool reads =
        pixel < params.result_pixels && tap < x.taps && static_cast<unsigned>(left) < x.input;
    const int end = reads ? min(y.taps, y.input - top) : 0;
    float sum = 0;
#pragma unroll 8
    for (int row = max(0, -top); row < end; ++row) {
      const auto inputs = Widen(LoadPack<Pack<T, kVector>>(image + ((top + row) * x.input + left)));
      const auto taps = LoadPack<Pack<float, kVector>>(weights + row * x.taps + tap);
#pragma unroll
      for (int i = 0; i < kVector; ++i) sum += inputs[i] * taps[i];
    }
    for (int distance = 1; distance < 1 << params.team_log2; distance *= 2)
      sum += __shfl_xor_sync(~0U, sum, distance);
    const int offset = plane * params.result_pixels + pixel;
    if (tap == 0 && pixel < params.result_pixels)
      static_cast<T*>(params.result)[offset] = Finish<T>(params.epilogue, sum, channel, offset);
  }
}

template <class T>
KernelFunction<Params> FunctionOf(std::int64_t vector) {
  return vector == 4 ? DepthwiseLargeStride<T, 4> : DepthwiseLargeStride<T, 2>;
}

ConvOffer Offer(const ConvProblem& problem, std::int64_t vector) {
  const auto& [z, y, x] = problem.shape.axes;
  const ConvDims& strides = problem.filter.strides;
  const auto axis = [](const ConvAxis& of, std::int64_t filter_stride) {
    const auto [input, taps, stride, padding] = ToInts({of.input, of.taps, of.stride, of.padding});
    return Params::Axis{input, taps, stride, padding, static_cast<int>(filter_stride)};
  };
  const auto team_log2 = static_cast<int>(std::bit_width<std::uint64_t>(x.taps / vector - 1));
  const Params params{.y = axis(y, strides.spatial[1]),
                      .x = axis(x, strides.spatial[2]),
                      .x_taps = Divisor(x.taps),
                      .result_width = Divisor(x.output),
                      .result_pixels = static_cast<int>(y.output * x.output),
                      .plane_blocks = Divisor(
                          CeilDiv(y.output * x.output, (kThreads >> team_log2) * kResultsPerTeam)),
                      .channels = Divisor(problem.shape.groups),
                      .filter_channel_stride = static_cast<int>(strides.outer),
                      .team_log2 = team_log2};
  const KernelFunction<Params> function =
      WithNarrowFloatType(problem.dtype, [&]<class T>(T) { return FunctionOf<T>(vector); });
  return LaunchedKernel(
             problem, params,
             Launch<Params>(
                 function,
                 Grid(problem.shape.batch * problem.shape.groups * params.plane_blocks.value),
                 kThreads, static_cast<int>(problem.shape.taps() * sizeof(float))),
             Flops(problem) * 0.022 / CurrentDeviceLimits().processors, "")
      .Offer();
}

}  // namespace

ConvOffer OfferDepthwiseLargeStride(const ConvProblem& problem, Context& context) {
  if (const char* obstacle = DepthwiseObstacle(problem)) return ConvOffer::Decline(obstacle);
  const auto& [z, y, x] = problem.shape.axes;
  if (problem.pass != ConvPass::kForward || !z.is_trivial() || x.stride < kMinStride ||
      y.dilation > 1 || x.dilation > 1)
    return ConvOffer::Decline(
        "it takes forward passes with a stride of 4 or more, and no depth or dilation");
  const std::int64_t vector =
      std::gcd(std::gcd(std::gcd(x.input, x.taps), std::gcd(x.stride, x.padding)), 4);
  if (vector == 1 || x.taps > vector * kWarpSize || problem.shape.taps() > kMaxTaps ||
      !problem.input.IsPacked(ChannelOrder::kFirst))
    return ConvOffer::Decline(
        "the rows of a window are not a few whole vectors of a packed channels-first image");
  return OfferStaged(
      problem, context,
      {ChannelOrder::kFirst, std::nullopt, ChannelOrder::kFirst, /*fuses_epilogue=*/true},
      [&](const ConvProblem& staged) { return Offer(staged, vector); });
}

}  // namespace phi::inline v1::gpu
