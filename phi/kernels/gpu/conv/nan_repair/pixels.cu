// Computes again, one product at a time, the NaNs of a forward pass or an input gradient.
#include "phi/core/arithmetic.h"
#include "phi/kernels/common/window/phases.h"
#include "phi/kernels/gpu/conv/epilogue.cuh"
#include "phi/kernels/gpu/conv/nan_repair/alarm.cuh"
#include "phi/kernels/gpu/conv/nan_repair/nan_repair.h"
#include "phi/kernels/gpu/window/window_axis.cuh"

namespace phi::inline v1::gpu {
namespace {

constexpr int kThreads = 1024;
/// A thread's channels share its index arithmetic, and their loads are in flight together.
constexpr int kRun = 8;

struct Params {
  void Bind(const ConvImages& images) {
    source = images.source;
    result = const_cast<void*>(images.tiled);
  }

  int runs;
  bool channels_last;
  Divisor pixel_runs;
  Divisor pixel_count;
  BoxDivisor pixels;
  int channels;
  Divisor group_results;
  int group_sources;
  bool is_input_grad;
  std::array<WindowAxis, kConvAxes> axes;
  TensorStrides source_strides;
  TensorStrides result_strides;
  TensorStrides residual_strides;
  /// Its first dim steps over result channels, and its channel over source channels.
  TensorStrides filter_strides;
  int filter_group_stride;

  const void* source;
  void* result;
  Epilogue epilogue;
  const void* filter;
  void* workspace;
};

// Calls visit(source position, tap) for each tap of a window from `kDim` on, until it returns
// false.
template <int kDim = 1, class Visit>
__device__ __forceinline__ bool ForEachTap(const Params& params, IntDims at, IntDims tap,
                                           const Visit& visit) {
  if constexpr (kDim == kBoxDims) {
    return visit(at, tap);
  } else {
    const WindowAxis& axis = params.axes[kDim - 1];
    const int position = at[kDim];
#pragma unroll 1
    for (tap[kDim] = 0; tap[kDim] < axis.taps; ++tap[kDim]) {
      const unsigned source = params.is_input_grad ? axis.WindowOf(position, tap[kDim])
                                                   : axis.InputOf(position, tap[kDim]);
      if (source >= (params.is_input_grad ? axis.output : axis.input)) continue;
      at[kDim] = static_cast<int>(source);
      if (!ForEachTap<kDim + 1>(params, at, tap, visit)) return false;
    }
    return true;
  }
}

template <class T>
__device__ __forceinline__ void RepairRun(const Params& params, const IntDims& at, int first) {
  using Real = ComputeType<T>;
  const auto read = [](const void* tensor, int offset) {
    return static_cast<Real>(static_cast<const T*>(tensor)[offset]);
  };
  // A sum that is not wanted starts as NaN, and so is finished.
  Real sums[kRun];
  int sources[kRun];
  int weights[kRun];
  bool is_open = false;
#pragma unroll
  for (int i = 0; i < kRun; ++i) {
    int group = min(first + i, params.channels - 1);
    const bool is_nan = isnan(read(params.result, params.result_strides.Of(at, group)));
    sums[i] = is_nan && first + i < params.channels ? 0 : NAN;
    is_open |= is_nan;
    weights[i] = params.group_results.Split(group) * params.filter_strides.pixel[0];
    weights[i] += group * params.filter_group_stride;
    sources[i] = group * params.group_sources * params.source_strides.channel;
  }
  if (!is_open) return;
  is_open = ForEachTap(params, at, {}, [&](const IntDims& from, const IntDims& tap) {
#pragma unroll 1
    for (int channel = 0; channel < params.group_sources; ++channel) {
      const int source = params.source_strides.Of(from, channel);
      const int weight = params.filter_strides.Of(tap, channel);
      bool goes_on = false;
#pragma unroll
      for (int i = 0; i < kRun; ++i) {
        sums[i] +=
            read(params.source, source + sources[i]) * read(params.filter, weight + weights[i]);
        goes_on |= !isnan(sums[i]);
      }
      if (!goes_on) return false;
    }
    return true;
  });
  if (!is_open) return;
#pragma unroll
  for (int i = 0; i < kRun; ++i) {
    if (isnan(sums[i])) continue;
    static_cast<T*>(params.result)[params.result_strides.Of(at, first + i)] =
        Finish<T>(params.epilogue, sums[i], first + i, params.residual_strides.Of(at, first + i));
  }
}

template <class T>
__global__ void __launch_bounds__(kThreads) RepairPixels(const __grid_constant__ Params params) {
  if (!AwaitAlarm(params.epilogue.alarm)) return;
#pragma unroll 1
  for (int index = blockIdx.x * kThreads + threadIdx.x; index < params.runs;
       index += gridDim.x * kThreads) {
    int item = index;
    int run = params.channels_last ? params.pixel_runs.Split(item) : 0;
    IntDims at = params.pixels.Split(params.pixel_count.Split(item));
    if (!params.channels_last) run = params.pixel_runs.Split(item);
    at[0] = item;
    RepairRun<T>(params, at, run * kRun);
  }
}

}  // namespace

std::shared_ptr<const ConvKernel> MakePixelRepair(const ConvProblem& problem) {
  const PhasedConv conv(problem);
  const ConvTensor& result = problem.result();
  const std::int64_t pixel_runs = CeilDiv(result.sizes.channel, kRun);
  const Params params{.runs = static_cast<int>(Volume(PixelDims(result.sizes)) * pixel_runs),
                      .channels_last = result.order() == ChannelOrder::kLast,
                      .pixel_runs = Divisor(pixel_runs),
                      .pixel_count = Divisor(result.sizes.pixels()),
                      .pixels = BoxDivisor(PixelDims(result.sizes)),
                      .channels = static_cast<int>(result.sizes.channel),
                      .group_results = Divisor(conv.result_channels),
                      .group_sources = static_cast<int>(conv.source_channels),
                      .is_input_grad = problem.pass == ConvPass::kInputGrad,
                      .axes = WindowAxis::AllOf(problem.shape),
                      .source_strides = TensorStrides(conv.source),
                      .result_strides = TensorStrides(conv.result),
                      .residual_strides = TensorStrides(problem.residual().strides),
                      .filter_strides = TensorStrides(conv.filter),
                      .filter_group_stride = static_cast<int>(conv.filter_group)};
  const Launch<Params> launch(
      WithFloatType(problem.dtype,
                    []<class T>(T) { return KernelFunction<Params>{RepairPixels<T>}; }),
      Grid(
          std::min<std::int64_t>(CeilDiv(params.runs, kThreads), CurrentDeviceLimits().processors)),
      kThreads);
  return std::make_shared<LaunchedKernel<Params>>(problem, params, launch, /*cycles=*/0, "");
}

}  // namespace phi::inline v1::gpu
