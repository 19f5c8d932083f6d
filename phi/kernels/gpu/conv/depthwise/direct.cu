// Depthwise convolutions with too many phases or taps for a patch, such as an upsampling by 16. A
// thread computes one element, and neighbouring threads take neighbours in the larger image.
#include "phi/core/arithmetic.h"
#include "phi/kernels/gpu/conv/candidates.h"
#include "phi/kernels/gpu/conv/epilogue.cuh"
#include "phi/kernels/gpu/window/window_axis.cuh"

namespace phi::inline v1::gpu {
namespace {

constexpr int kThreads = 256;
constexpr int kSide = 3;

struct Params {
  void Bind(const ConvImages& images) {
    source = images.source;
    tiled = const_cast<void*>(images.tiled);
  }

  /// The result's elements, or those of all the parts of a filter gradient.
  int elements;
  /// An index is [item or part][pixel or tap][channel], or has the last two swapped.
  bool channels_last;
  Divisor channels;
  Divisor pixel_count;
  BoxDivisor pixels;
  /// A filter gradient's parts take the output's rows in turn.
  BoxDivisor rows;
  int parts;
  std::array<WindowAxis, kConvAxes> axes;
  TensorStrides source_strides;
  TensorStrides tiled_strides;
  TensorStrides residual_strides;
  /// Its pixel's first dim is the channel.
  TensorStrides filter_strides;

  const void* source;
  void* tiled;
  Epilogue epilogue;
  const void* filter;
  void* workspace;
};

template <class T>
__device__ __forceinline__ float At(const void* tensor, int offset) {
  return static_cast<float>(static_cast<const T*>(tensor)[offset]);
}

// The loads of a square of taps are in flight together.
template <class T>
__device__ __forceinline__ float SumWindow(const Params& params, const IntDims& at, int channel) {
  const auto& [deep, down, across] = params.axes;
  float sum = 0;
#pragma unroll 1
  for (int z = 0; z < deep.taps; ++z) {
    const unsigned depth = deep.InputOf(at[1], z);
#pragma unroll 1
    for (int top = 0; top < down.taps && depth < deep.input; top += kSide) {
#pragma unroll 1
      for (int left = 0; left < across.taps; left += kSide) {
        T inputs[kSide * kSide] = {};
        T weights[kSide * kSide] = {};
#pragma unroll
        for (int i = 0; i < kSide * kSide; ++i) {
          const int y = top + i / kSide;
          const int x = left + i % kSide;
          const unsigned row = down.InputOf(at[2], y);
          const unsigned column = across.InputOf(at[3], x);
          const T* const input =
              static_cast<const T*>(params.source) +
              params.source_strides.Of(
                  {at[0], static_cast<int>(depth), static_cast<int>(row), static_cast<int>(column)},
                  channel);
          const T* const weight = static_cast<const T*>(params.filter) +
                                  params.filter_strides.Of({channel, z, y, x}, 0);
          if ((y < down.taps) & (x < across.taps) & (row < down.input) & (column < across.input)) {
            inputs[i] = *input;
            weights[i] = *weight;
          }
        }
#pragma unroll
        for (int i = 0; i < kSide * kSide; ++i)
          sum += static_cast<float>(inputs[i]) * static_cast<float>(weights[i]);
      }
    }
  }
  return sum;
}

template <class T>
__device__ __forceinline__ float SumOverWindows(const Params& params, const IntDims& at,
                                                int channel) {
  float sum = 0;
  params.axes[0].ForEachWindow(at[1], [&](int z, int z_tap) {
    params.axes[1].ForEachWindow(at[2], [&](int y, int y_tap) {
      params.axes[2].ForEachWindow(at[3], [&](int x, int x_tap) {
        sum += At<T>(params.source, params.source_strides.Of({at[0], z, y, x}, channel)) *
               At<T>(params.filter, params.filter_strides.Of({channel, z_tap, y_tap, x_tap}, 0));
      });
    });
  });
  return sum;
}

// `tap` has the part in its first dim.
template <class T>
__device__ __forceinline__ float SumTap(const Params& params, const IntDims& tap, int channel) {
  const auto& axes = params.axes;
  float sum = 0;
  for (int index = tap[0]; index < params.rows.count; index += params.parts) {
    const IntDims at = params.rows.Split(index);
    const unsigned depth = axes[0].InputOf(at[1], tap[1]);
    const unsigned row = axes[1].InputOf(at[2], tap[2]);
    if (depth >= axes[0].input || row >= axes[1].input) continue;
    const int inputs = params.source_strides.Of(
        {at[0], static_cast<int>(depth), static_cast<int>(row), 0}, channel);
    const int grads = params.tiled_strides.Of(at, channel);
#pragma unroll 8
    for (int x = 0; x < axes[2].output; ++x) {
      if (const unsigned column = axes[2].InputOf(x, tap[3]); column < axes[2].input)
        sum += At<T>(params.source, inputs + column * params.source_strides.pixel[3]) *
               At<T>(params.tiled, grads + x * params.tiled_strides.pixel[3]);
    }
  }
  return sum;
}

template <class T, ConvPass kPass>
__global__ void __launch_bounds__(kThreads) DepthwiseDirect(const __grid_constant__ Params params) {
  int index = blockIdx.x * kThreads + threadIdx.x;
  AwaitPriorKernels();
  if (index >= params.elements) return;
  int channel = params.channels_last ? params.channels.Split(index) : 0;
  const int pixel = params.pixel_count.Split(index);
  if (!params.channels_last) channel = params.channels.Split(index);
  IntDims at = params.pixels.Split(pixel);
  at[0] = index;
  if constexpr (kPass == ConvPass::kFilterGrad) {
    static_cast<float*>(
        params.workspace)[(index * params.channels.value + channel) * params.pixel_count.value +
                          pixel] = SumTap<T>(params, at, channel);
  } else {
    const float sum = kPass == ConvPass::kForward ? SumWindow<T>(params, at, channel)
                                                  : SumOverWindows<T>(params, at, channel);
    static_cast<T*>(params.tiled)[params.tiled_strides.Of(at, channel)] =
        Finish<T>(params.epilogue, sum, channel, params.residual_strides.Of(at, channel));
  }
}

template <class T>
KernelFunction<Params> FunctionOf(ConvPass pass) {
  using enum ConvPass;
  return pass == kForward     ? DepthwiseDirect<T, kForward>
         : pass == kInputGrad ? DepthwiseDirect<T, kInputGrad>
                              : DepthwiseDirect<T, kFilterGrad>;
}

// A thread's loads come one after another, however idle the GPU is.
double Cycles(const ConvProblem& problem, std::int64_t part_rows) {
  const auto& [z, y, x] = problem.shape.axes;
  const int processors = CurrentDeviceLimits().processors;
  if (problem.pass == ConvPass::kForward) {
    const double squares = Times(z.taps, CeilDiv(y.taps, kSide), CeilDiv(x.taps, kSide));
    // With the channels last, neighbouring threads share no weights.
    const double square_cycles = problem.input.order() == ChannelOrder::kLast ? 3 : 1.9;
    return Overlapped(1100 + 450 * squares, (1.2 + square_cycles * squares) *
                                                Times(problem.output.elements()) / processors);
  }
  const double taps = Times(problem.shape.taps());
  const double work = 0.16 * Flops(problem);
  // Finding a result's windows takes a while, even if it has none.
  if (problem.pass == ConvPass::kInputGrad)
    return 3500 + 40 * taps + std::max(work, 1.8 * Times(problem.input.elements())) / processors;
  // With the channels first, only the threads of one channel's taps share their sectors.
  const double gathers =
      problem.input.order() == ChannelOrder::kLast ? 0 : 2.5 * Times(problem.output.elements());
  return 3500 + Times(100, part_rows, x.output + 8) + (work + gathers) / processors;
}

}  // namespace

ConvOffer OfferDepthwiseDirect(const ConvProblem& problem, Context& /*context*/) {
  constexpr std::int64_t kThreadsToFill = 1 << 20;
  if (const char* obstacle = DepthwiseObstacle(problem)) return ConvOffer::Decline(obstacle);
  if (std::max(problem.output.elements(), problem.filter.elements()) > INT32_MAX / 2)
    return ConvOffer::Decline("a tensor is too large for 32-bit indices");
  const bool filter_grad = problem.pass == ConvPass::kFilterGrad;
  const ConvTensor& result = problem.result();
  BoxDims rows = PixelDims(problem.output.sizes);
  rows.back() = 1;
  const std::int64_t parts = filter_grad ? std::min({CeilDiv(kThreadsToFill, result.elements()),
                                                     Volume(rows), SplitK::MostParts(problem)})
                                         : 1;
  const Params params{.elements = static_cast<int>(parts * result.elements()),
                      .channels_last = problem.input.order() == ChannelOrder::kLast,
                      .channels = Divisor(problem.shape.groups),
                      .pixel_count = Divisor(result.sizes.pixels()),
                      .pixels = BoxDivisor(PixelDims(result.sizes)),
                      .rows = BoxDivisor(rows),
                      .parts = static_cast<int>(parts),
                      .axes = WindowAxis::AllOf(problem.shape),
                      .source_strides = TensorStrides(problem.source().strides),
                      .tiled_strides = TensorStrides(TiledImage(problem).strides),
                      .residual_strides = TensorStrides(problem.residual().strides),
                      .filter_strides = TensorStrides(problem.filter.strides)};
  const KernelFunction<Params> function = WithFloatType(problem.dtype, [&]<class T>(T) {
    return FunctionOf<std::conditional_t<std::same_as<T, double>, float, T>>(problem.pass);
  });
  const double cycles = Cycles(problem, CeilDiv(Volume(rows), parts));
  LaunchedKernel kernel(
      problem, params, Launch<Params>(function, Grid(CeilDiv(params.elements, kThreads)), kThreads),
      cycles, "");
  if (filter_grad) kernel.ReduceParts(problem, parts);
  return kernel.Offer();
}

}  // namespace phi::inline v1::gpu
