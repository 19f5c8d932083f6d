// Large 16-bit depthwise filters as products with Toeplitz matrices, on mma.sync.
//
// From 25 taps on, the tensor cores are ahead even though most of each matrix is zeros.
#include "phi/kernels/gpu/arch/mma.cuh"
#include "phi/kernels/gpu/conv/depthwise/toeplitz.h"
#include "phi/kernels/gpu/conv/epilogue.cuh"
#include "phi/kernels/gpu/conv/nan_repair/alarm.cuh"
#include "phi/kernels/gpu/window/shared_tile.cuh"

namespace phi::inline v1::gpu {
namespace {

using Params = ToeplitzParams;
constexpr int kSide = Params::kSide;

// Word i of a filter row holds its taps i - 1 and i, which is how a lane needs them.
__device__ __forceinline__ void LoadWeights(const Params& params, int first_channel,
                                            std::uint32_t* words) {
  const int taps = params.row_words.value - 2;
#pragma unroll 4
  for (int index = threadIdx.x;
       index < params.job_channels.value * params.taps_high.value * params.row_words.value;
       index += Params::kThreads) {
    int channel = index;
    const int tap = params.row_words.Split(channel);
    const int row = params.taps_high.Split(channel);
    const auto [channel_stride, row_stride, tap_stride] = params.filter_strides;
    const std::uint16_t* from =
        static_cast<const std::uint16_t*>(params.filter) + params.first_tap +
        min(first_channel + channel, params.channels - 1) * channel_stride + row * row_stride;
    words[index] = __byte_perm(tap >= 1 && tap <= taps ? from[(tap - 1) * tap_stride] : 0,
                               tap < taps ? from[tap * tap_stride] : 0, 0x5410);
  }
}

// A warp computes one row of squares of one channel.
template <class T, int kSquares, int kBlocks>
__device__ __forceinline__ void ComputeSquares(const Params& params, int task, const IntDims& box,
                                               const std::byte* patch, const std::uint32_t* words,
                                               std::byte* tile) {
  const int lane = threadIdx.x % kWarpSize;
  const int channel = params.job_channels.Split(task);
  const int first_row = params.squares.Split(task) * kSide;
  const int item = task;

  // Band i meets the inputs 8 * (i - 1) on from a column's own.
  int bands[2 * kBlocks + 1];
#pragma unroll
  for (int i = 0; i <= 2 * kBlocks; ++i)
    bands[i] = min(static_cast<unsigned>(8 * (i - 1) + lane % 4 * 2 - lane / 4 - params.lead + 1),
                   params.row_words.value - 1U);
  // Filter rows that meet only padding are skipped.
  const int top = box[2] * params.patch.steps[2] + params.patch.shifts[2] + first_row;
  const int begin = max(0, 1 - kSide - top);
  const int end = min(params.taps_high.value, params.patch.sizes[2] - top);
  std::uint32_t inputs = SharedAddress(patch) + item * params.patch.pitches[0] +
                         (first_row + begin + lane % 16) * params.patch.pitches[2] +
                         lane / 16 * params.patch.line_bytes + channel * kVecBytes;
  words += (channel * params.taps_high.value + begin) * params.row_words.value;

  const float bias = BiasOf<T>(
      params.epilogue, min(box[3] * params.job_channels.value + channel, params.channels - 1));
  Pack<float, kSquares* 8> sums = {};
#pragma unroll 2
  for (int row = begin; row < end;
       ++row, inputs += params.patch.pitches[2], words += params.row_words.value) {
    std::uint32_t b[2 * kBlocks + 1];
#pragma unroll
    for (int i = 0; i <= 2 * kBlocks; ++i) b[i] = words[bands[i]];
#pragma unroll
    for (int i = 0; i < kSquares + kBlocks - 1; ++i) {
      const Fragment a = LoadMatrices(inputs + 2 * i * params.patch.line_bytes);
#pragma unroll
      for (int block = 0; block < kBlocks; ++block) {
        if (i < block || i - block >= kSquares) continue;
        MultiplyAdd<T>(a, b[2 * block + 1], b[2 * block + 2], &sums[(i - block) * 8]);
        MultiplyAdd<T>(a, b[2 * block], b[2 * block + 1], &sums[(i - block) * 8 + 4]);
      }
    }
  }

  tile += item * params.tile.pitches[0] + (first_row + lane / 4) * params.tile.pitches[2] +
          channel * kVecBytes + lane % 4 * 4;
  const auto place = [&](int sum) {
    return tile + sum / 4 * params.tile.line_bytes + sum % 4 / 2 * 8 * params.tile.pitches[2];
  };
#pragma unroll
  for (float& sum : sums.elements) sum += bias;
  if (params.epilogue.residual != nullptr) {
#pragma unroll
    for (int i = 0; i < kSquares * 8; ++i) sums[i] += Widen(LoadPack<Pack<T, 2>>(place(i)))[i % 2];
  }
  Activate(params.epilogue, sums);
  NanProbe<T> probe;
#pragma unroll
  for (int i = 0; i < kSquares * 8; i += 2) {
    const std::uint32_t pair = NarrowPair<T>(sums[i], sums[i + 1]);
    StorePack(place(i), pair);
    probe.Take(pair);
  }
  probe.Report(params.epilogue.alarm);
}

template <class T, int kSquares, int kBlocks>
__global__ void __launch_bounds__(Params::kThreads, 3)
    Toeplitz(const __grid_constant__ Params params) {
  constexpr int kWidth = kSquares * kSide;
  extern __shared__ __align__(kVecBytes) std::byte shared[];
  std::byte* const tile = shared + params.patch.bytes();
  auto* const words = reinterpret_cast<std::uint32_t*>(tile + params.tile.bytes());
  int first = blockIdx.x;
  const int job = params.jobs.Split(first);
  AwaitPriorKernels();
#pragma unroll 1
  for (int index = first; index < params.boxes.count; index += params.jobs.Divide(gridDim.x)) {
    IntDims box = params.boxes.Split(index);
    const int left = box[3] * kWidth;
    box[3] = job;
    const auto mover = [&](const SharedTile& shared_tile, int start, int count, std::byte* memory) {
      return MoverOf<T>(shared_tile, box, start, count, memory,
                        {static_cast<int>(threadIdx.x), Params::kThreads});
    };
    const int results = min(kWidth, params.result_width - left);
    mover(params.patch, left - params.margin,
          min(kWidth + (kBlocks - 1) * kSide, params.source_width - left + params.margin), shared)
        .template Load<4>();
    if (index == first) LoadWeights(params, job * params.job_channels.value, words);
    if (params.epilogue.residual != nullptr) {
      __syncthreads();  // The last tile is still being stored.
      mover(params.residual, left, results, tile).template Load<1>();
    }
    AwaitCopies();
    __syncthreads();
#pragma unroll 1
    for (int task = threadIdx.x / kWarpSize;
         task < params.job_channels.value * params.squares.value * params.tile.extents[0];
         task += Params::kThreads / kWarpSize)
      ComputeSquares<T, kSquares, kBlocks>(params, task, box, shared, words, tile);
    __syncthreads();
    mover(params.tile, left, results, tile).Store();
  }
}

template <class T, int kBlocks>
KernelFunction<Params> FunctionOf(int squares) {
  return squares == 1   ? Toeplitz<T, 1, kBlocks>
         : squares == 2 ? Toeplitz<T, 2, kBlocks>
                        : Toeplitz<T, 4, kBlocks>;
}

}  // namespace

KernelFunction<Params> ToeplitzFunction(DType dtype, int squares, int blocks) {
  if (dtype == DType::kFloat16)
    return blocks == 2 ? FunctionOf<Float16, 2>(squares) : FunctionOf<Float16, 3>(squares);
  return blocks == 2 ? FunctionOf<BFloat16, 2>(squares) : FunctionOf<BFloat16, 3>(squares);
}

}  // namespace phi::inline v1::gpu
