// Small depthwise filters on channels-last images, as a sliding window in registers.
//
// Every access is coalesced as it is, so the images need no shared memory and move at memory speed.
#include "phi/kernels/gpu/conv/depthwise/nhwc.cuh"
#include "phi/kernels/gpu/conv/epilogue.cuh"

namespace phi::inline v1::gpu {
namespace {

using Params = DepthwiseNhwcParams;

// The weights of a thread's channels. Those of a warp lie in a row if the filter is packed, and
// then come through shared memory: each load of a thread's own would touch a line for every lane.
template <class T, int kCount>
__device__ __forceinline__ const T* FetchWeights(const Params& params, int channel) {
  constexpr int kMostDirect = 18;
  const T* const filter = static_cast<const T*>(params.filter);
  const int own = channel * params.filter_strides[0];
  if constexpr (kCount > kMostDirect) {
    __shared__ T shared[Params::kThreads * kCount];
    if (params.is_filter_packed) {
      const int lane = threadIdx.x % kWarpSize;
      const int first = __shfl_sync(~0U, own, 0) + lane;
#pragma unroll
      for (int i = 0; i < kCount * kWarpSize; i += kWarpSize) {
        int index = first + i;
        shared[(threadIdx.x - lane) * kCount + lane + i] = filter[params.weights.Split(index)];
      }
      __syncwarp();
      return shared + threadIdx.x * kCount;
    }
  }
  return filter + own;
}

template <class T, int kTaps, int kChannels>
struct Weights {
  // The whole warp must call it.
  __device__ __forceinline__ Weights(const Params& params, int channel) {
    const T* const own = FetchWeights<T, kChannels * kTaps * kTaps>(params, channel);
#pragma unroll
    for (int c = 0; c < kChannels; ++c) {
      const T* filter = own + (params.first_tap + c * params.filter_strides[0]);
#pragma unroll
      for (int tap = 0; tap < kTaps * kTaps; ++tap)
        at[tap / kTaps][tap % kTaps][c] =
            static_cast<float>(filter[tap / kTaps * params.filter_strides[1] +
                                      tap % kTaps * params.filter_strides[2]]);
      bias[c] = BiasOf<T>(params.epilogue, channel + c);
    }
  }

  float at[kTaps][kTaps][kChannels];
  float bias[kChannels];
};

template <class Result>
__device__ __forceinline__ void FinishRow(const Params& params, const Result& result,
                                          const Result& residual, int y,
                                          typename Result::Values values) {
  if (params.epilogue.residual != nullptr) {
    const auto added = Result::Widened(residual.Load(y));
#pragma unroll
    for (int i = 0; i < int{sizeof(values) / sizeof(float)}; ++i) values[i] += added[i];
  }
  Activate(params.epilogue, values);
  result.Store(y, values);
}

// Turn y loads the first rows of result row y's window, which completes an earlier row.
template <class T, int kTaps, int kStride, int kChannels, int kColumns>
__global__ void __launch_bounds__(Params::kThreads) Slide(const __grid_constant__ Params params) {
  constexpr DepthwiseNhwcShape kShape{kTaps, kStride, kChannels, kColumns};
  constexpr int kOpen = kShape.open_rows();
  using Source = Strip<T, kChannels, kShape.source_columns()>;
  using Result = Strip<T, kChannels, kColumns>;
  int item = blockIdx.x * Params::kThreads + threadIdx.x;
  const bool has_task = item < params.tasks;
  const int channel = params.vectors.Split(item) * kChannels;
  const int left = params.strips.Split(item) * kColumns;
  const int top = params.segments.Split(item) * params.segment_rows;
  const int bottom = has_task ? min(top + params.segment_rows, params.tiled.height) : -kOpen;
  AwaitPriorKernels();
  const Source source(params.source, params.source.data, item, left * kStride - params.left_padding,
                      channel);
  const Result result(params.tiled, params.tiled.data, item, left, channel);
  const Result residual(params.residual, params.epilogue.residual, item, left, channel);

  typename Source::Row rows[kStride];
  const auto load = [&](int turn) {
#pragma unroll
    for (int i = 0; i < kStride; ++i)
      rows[i] =
          source.Load(turn < bottom + kOpen - 1 ? turn * kStride - params.top_padding + i : -1);
  };
  load(top);
  const Weights<T, kTaps, kChannels> weights(params, channel);
  if (!has_task) return;

  // By the turns since the row was opened.
  typename Result::Values sums[kOpen];
#pragma unroll
  for (int i = 0; i < kOpen * kColumns * kChannels; ++i)
    sums[i / (kColumns * kChannels)][i % (kColumns * kChannels)] = weights.bias[i % kChannels];
#pragma unroll 1
  for (int turn = top; turn < bottom + kOpen - 1; ++turn) {
    typename Source::Values inputs[kStride];
#pragma unroll
    for (int i = 0; i < kStride; ++i) inputs[i] = Source::Widened(rows[i]);
    load(turn + 1);
    // Each sum moves up an age as it is added to, which takes no instruction of its own.
    const auto advance = [&](bool adds) {
#pragma unroll
      for (int age = kOpen - 1; age >= 0; --age) {
#pragma unroll
        for (int i = 0; i < kColumns * kChannels; ++i) {
          const int c = i % kChannels;
          float sum = age == 0 ? weights.bias[c] : sums[max(age - 1, 0)][i];
#pragma unroll
          for (int tap = 0; tap < kStride * kTaps; ++tap) {
            if (const int y = age * kStride + tap / kTaps; adds && y < kTaps)
              sum += inputs[tap / kTaps][(i / kChannels * kStride + tap % kTaps) * kChannels + c] *
                     weights.at[y][tap % kTaps][c];
          }
          sums[age][i] = sum;
        }
      }
    };
    kStride > 1 || source.Has(turn - params.top_padding) ? advance(true) : advance(false);

    if (const int y = turn - (kOpen - 1); y >= top)
      FinishRow(params, result, residual, y, sums[kOpen - 1]);
  }
}

// In the padded result, position cell * stride + phase is the sum over the ages of
// source[cell - age] * filter[age * stride + phase]. Each turn completes a row of cells.
template <class T, int kTaps, int kStride, int kChannels, int kColumns>
__global__ void __launch_bounds__(Params::kThreads)
    SlidePhases(const __grid_constant__ Params params) {
  constexpr int kAges = DepthwiseNhwcShape{kTaps, kStride}.open_rows();
  using Source = Strip<T, kChannels, kColumns + kAges - 1>;
  using Result = Strip<T, kChannels, kColumns * kStride>;
  int item = blockIdx.x * Params::kThreads + threadIdx.x;
  const bool has_task = item < params.tasks;
  const int channel = params.vectors.Split(item) * kChannels;
  const int left = params.strips.Split(item) * kColumns + params.first_column;
  const int top = params.segments.Split(item) * params.segment_rows + params.first_row;
  const int bottom = has_task ? top + params.segment_rows : -kAges;
  AwaitPriorKernels();
  const Source source(params.source, params.source.data, item, left - (kAges - 1), channel);
  const int x = left * kStride - params.left_padding;
  const Result result(params.tiled, params.tiled.data, item, x, channel);
  const Result residual(params.residual, params.epilogue.residual, item, x, channel);
  const auto load = [&](int turn) { return source.Load(turn < bottom ? turn : -1); };
  typename Source::Row rows[kAges];
#pragma unroll
  for (int age = 0; age < kAges; ++age) rows[age] = load(top - age);
  const Weights<T, kTaps, kChannels> weights(params, channel);

  typename Source::Values inputs[kAges];
#pragma unroll
  for (int age = 1; age < kAges; ++age) inputs[age - 1] = Source::Widened(rows[age]);
#pragma unroll 1
  for (int turn = top; turn < bottom; ++turn) {
#pragma unroll
    for (int age = kAges - 1; age > 0; --age) inputs[age] = inputs[age - 1];
    inputs[0] = Source::Widened(rows[0]);
    rows[0] = load(turn + 1);
#pragma unroll
    for (int phase = 0; phase < kStride; ++phase) {
      const int y = turn * kStride + phase - params.top_padding;
      if (!result.Has(y)) continue;
      typename Result::Values sums;
#pragma unroll
      for (int i = 0; i < kColumns * kStride * kChannels; ++i) {
        const int c = i % kChannels;
        const int column = i / kChannels;
        sums[i] = weights.bias[c];
#pragma unroll
        for (int down = phase; down < kTaps; down += kStride) {
#pragma unroll
          for (int across = 0; across < kTaps; ++across) {
            const int from = column / kStride + kAges - 1 - across / kStride;
            if (across % kStride == column % kStride)
              sums[i] += inputs[down / kStride][from * kChannels + c] * weights.at[down][across][c];
          }
        }
      }
      FinishRow(params, result, residual, y, sums);
    }
  }
}

}  // namespace

KernelFunction<Params> DepthwiseNhwcFunction(DType dtype, std::size_t shape) {
  return FunctionForShape(dtype, shape, []<class T, class Index>(T, Index) {
    constexpr DepthwiseNhwcShape kShape = kDepthwiseNhwcShapes[Index::value];
    return KernelFunction<Params>{
        Slide<T, kShape.taps, kShape.stride, kShape.channels, kShape.columns>};
  });
}

KernelFunction<Params> DepthwiseNhwcPhasedFunction(DType dtype, std::size_t shape) {
  return FunctionForShape(
      dtype, shape, []<class T, class Index>(T, Index) -> KernelFunction<Params> {
        constexpr DepthwiseNhwcShape kShape = kDepthwiseNhwcShapes[Index::value];
        if constexpr (kShape.stride == 1) {
          return nullptr;
        } else {
          return SlidePhases<T, kShape.taps, kShape.stride, kShape.channels, kShape.columns>;
        }
      });
}

}  // namespace phi::inline v1::gpu
