// The filter gradient of small depthwise filters on channels-last images, in registers, with
// split-K.
//
// A thread keeps the filter's sums, and the open rows are those of the output gradient.
#include "phi/kernels/gpu/conv/depthwise/nhwc.cuh"

namespace phi::inline v1::gpu {
namespace {

using Params = DepthwiseNhwcParams;

// `sums` is [channel][row][column]. Segments cut the source's rows, so none is loaded twice.
template <class T, int kTaps, int kStride, int kChannels, int kColumns>
__device__ __forceinline__ void AddSegment(const Params& params, int item, int channel,
                                           float* sums) {
  constexpr DepthwiseNhwcShape kShape{kTaps, kStride, kChannels, kColumns};
  constexpr int kOpen = kShape.open_rows();
  using Source = Strip<T, kChannels, kShape.source_columns()>;
  using Grad = Strip<T, kChannels, kColumns>;
  const int left = params.strips.Split(item) * kColumns;
  const int top = params.segments.Split(item) * params.segment_rows + params.first_row;
  const int bottom = top + params.segment_rows;
  const Source source(params.source, params.source.data, item, left * kStride - params.left_padding,
                      channel);
  const Grad grad(params.tiled, params.tiled.data, item, left, channel);

  typename Source::Row rows[kStride];
  typename Grad::Row grad_row;
  const auto load = [&](int turn) {
#pragma unroll
    for (int i = 0; i < kStride; ++i)
      rows[i] = source.Load(turn < bottom ? turn * kStride - params.top_padding + i : -1);
    grad_row = grad.Load(turn < bottom ? turn : -1);
  };
  load(top);
  typename Grad::Values grads[kOpen];
#pragma unroll
  for (int age = 1; age < kOpen; ++age) grads[age - 1] = Grad::Widened(grad.Load(top - age));
#pragma unroll 1
  for (int turn = top; turn < bottom; ++turn) {
    typename Source::Values inputs[kStride];
#pragma unroll
    for (int i = 0; i < kStride; ++i) inputs[i] = Source::Widened(rows[i]);
#pragma unroll
    for (int age = kOpen - 1; age > 0; --age) grads[age] = grads[age - 1];
    grads[0] = Grad::Widened(grad_row);
    load(turn + 1);
#pragma unroll
    for (int i = 0; i < kColumns * kChannels; ++i) {
      const int c = i % kChannels;
#pragma unroll
      for (int tap = 0; tap < kTaps * kTaps; ++tap) {
        const int y = tap / kTaps;
        sums[c * kTaps * kTaps + tap] +=
            inputs[y % kStride][(i / kChannels * kStride + tap % kTaps) * kChannels + c] *
            grads[y / kStride][i];
      }
    }
  }
}

template <class T, int kTaps, int kStride, int kChannels, int kColumns>
__global__ void __launch_bounds__(Params::kThreads)
    SlideFilterGrad(const __grid_constant__ Params params) {
  constexpr int kSums = kChannels * kTaps * kTaps;
  constexpr int kPitch = kSums | 1;
  extern __shared__ float all_sums[];
  int part = blockIdx.x;
  const int first_vector = params.jobs.Split(part) * params.job_vectors.value;
  const int vectors = min(params.job_vectors.value, params.vectors.value - first_vector);
  int worker = threadIdx.x;
  const int vector = params.job_vectors.Split(worker);
  AwaitPriorKernels();

  float sums[kSums] = {};
  if (worker < params.workers && vector < vectors) {
#pragma unroll 1
    for (int task = part * params.workers + worker; task < params.tasks;
         task += params.jobs.Divide(gridDim.x) * params.workers)
      AddSegment<T, kTaps, kStride, kChannels, kColumns>(params, task,
                                                         (first_vector + vector) * kChannels, sums);
  }
#pragma unroll
  for (int i = 0; i < kSums; ++i) all_sums[threadIdx.x * kPitch + i] = sums[i];
  __syncthreads();
  float* const to = static_cast<float*>(params.workspace) +
                    (std::int64_t{part} * params.vectors.value + first_vector) * kSums;
  for (int index = threadIdx.x; index < vectors * kSums; index += Params::kThreads) {
    const float* const first = all_sums + index / kSums * kPitch + index % kSums;
    float sum = 0;
    for (int other = 0; other < params.workers; ++other)
      sum += first[other * params.job_vectors.value * kPitch];
    to[index] = sum;
  }
}

}  // namespace

KernelFunction<Params> DepthwiseNhwcFilterGradFunction(DType dtype, std::size_t shape) {
  return FunctionForShape(dtype, shape, []<class T, class Index>(T, Index) {
    constexpr DepthwiseNhwcShape kShape = kDepthwiseNhwcShapes[Index::value];
    return KernelFunction<Params>{
        SlideFilterGrad<T, kShape.taps, kShape.stride, kShape.channels, kShape.columns>};
  });
}

}  // namespace phi::inline v1::gpu
